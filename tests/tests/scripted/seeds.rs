//! The seeded simulator.

use nitro_tests::simulator;

#[test]
fn five_hundred_seeds_pass() {
    let tally = simulator::run_seeds(0..500, None, 1);
    if let Some(failure) = tally.failures.first() {
        panic!("{failure}");
    }
    let expected = [
        "channel paid",
        "channel failed",
        "unwinding",
        "challenge",
        "reclaim",
        "cash-out",
        "claim",
    ];
    let money =
        ["fee", "refund", "top-up merged", "top-up dropped", "successor", "credit returned"];
    let rare = ["conclude", "eviction", "guarantee carried", "room asked"];
    for what in money.into_iter().chain(rare) {
        assert!(tally.counts.get(what) >= Some(&10), "too little of {what:?}: {:?}", tally.counts);
    }
    for what in expected {
        assert!(tally.counts.get(what) >= Some(&50), "too little of {what:?}: {:?}", tally.counts);
    }
}

/// In this seed, a hub is restored after its left neighbour has paid a cash-out, and before its right
/// neighbour has got the countersignature that pays it.
#[test]
fn a_restored_hub_that_has_collected_still_pays_the_payee() {
    let tally = simulator::run_seeds(1986..1987, Some(simulator::Loss::Restored), 1);
    assert!(tally.failures.is_empty(), "{}", tally.failures[0]);
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..8 {
        assert_eq!(simulator::run(seed, false).digest(), simulator::run(seed, true).digest());
    }
}

#[test]
fn a_wallet_that_stays_away_loses_only_what_it_has_signed() {
    let tally = simulator::run_seeds(0..100, Some(simulator::Loss::Absent), 1);
    assert!(tally.failures.is_empty(), "{}", tally.failures[0]);
    for what in ["top-up merged", "challenge", "reclaim", "claim"] {
        assert!(tally.counts.get(what) >= Some(&20), "too little of {what:?}: {:?}", tally.counts);
    }
}

#[test]
fn a_guarded_node_loses_nothing_with_its_disk_or_while_it_is_away() {
    let tally = simulator::run_seeds(0..100, Some(simulator::Loss::Guarded), 1);
    assert!(tally.failures.is_empty(), "{}", tally.failures[0]);
    for what in ["restore without the last commits", "checkpoint", "claim"] {
        assert!(tally.counts.get(what) >= Some(&10), "too little of {what:?}: {:?}", tally.counts);
    }
}

/// In this seed, a follower finalizes turn 0 while the leader is away, and so forgoes its fee.
#[test]
fn a_leader_that_was_away_keeps_a_fee_that_its_peer_gave_up() {
    simulator::run_seed(9453, Some(simulator::Loss::Guarded), false);
}

/// In these seeds, a stranger deposits into a successor that never opens.
#[test]
fn a_strangers_deposit_into_a_successor_is_not_booked_as_its_payout() {
    for seed in [43027, 65016] {
        simulator::run_seed(seed, Some(simulator::Loss::Guarded), false);
    }
}

/// In this seed, a hub deposits and then finalises an old state, which announces the wallet's top-up.
#[test]
fn a_deposit_that_an_old_state_pays_to_the_other_party_is_in_its_books() {
    simulator::run_seed(2542, Some(simulator::Loss::Absent), false);
}

/// In this seed, one commit signs a successor, takes its abort and countersigns the next update.
#[test]
fn a_successor_that_is_given_up_at_once_lets_the_ledger_go_on() {
    simulator::run_seed(16466, None, false);
}

/// In these seeds, a restored follower reads a top-up's checkpoint before its peer has answered.
#[test]
fn a_ledger_that_is_restored_from_a_checkpoint_takes_updates() {
    for seed in [177, 1442, 1589] {
        simulator::run_seed(seed, Some(simulator::Loss::Restored), false);
    }
}

/// An empty successor is paid out; a ledger is challenged after its payout; a fee is on its way back;
/// only a top-up is paid out; turn 0 is finalised after the capacity fee was signed.
#[test]
fn the_books_follow_what_the_chain_paid() {
    let absent = Some(simulator::Loss::Absent);
    for (seed, loss) in [(470, None), (901, None), (4209, None), (13469, None), (312, absent)] {
        simulator::run_seed(seed, loss, false);
    }
}

/// In this seed, a cash-out reaches a hub after a claim window has paid it the same amount.
#[test]
fn a_hub_that_has_collected_accepts_a_late_cash_out() {
    simulator::run_seed(5595, None, false);
}
