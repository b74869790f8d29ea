//! Signature sets, the chain watch and staleness.

use super::{SignatureSet, Stale, StaleEvent, Watch, staleness::Freshness};
use crate::{
    adjudicator::{BlockTimes, Evidence, OnChain, Recorded, Report, Status},
    channel::tests::{context, reloaded, report},
    *,
};

fn state(balances: [u64; 2]) -> VariablePart {
    let balances = [0, 1].map(|index| (Address([index as u8 + 1; 20]), balances[index].into()));
    VariablePart::new(Outcome::ledger(Address::ZERO, [], balances), 1, false)
}

/// What a challenge with `state` records, with this outcome left.
fn recorded(state: &VariablePart, left: &VariablePart) -> Recorded {
    Recorded { state_hash: state.hash(ChannelId::ZERO), outcome: left.outcome.clone() }
}

/// A report in which both blocks commit to `recorded`, which finalises at time 100.
fn challenged(recorded: &Recorded) -> Report {
    let status = Status { turn: 1, finalizes_at: 100, fingerprint: recorded.fingerprint() };
    let reading = OnChain { status, ..OnChain::default() };
    report(ChannelId::ZERO, reading, reading)
}

#[test]
fn a_set_takes_each_signature_only_under_its_signers_index() {
    let signers = [1, 2].map(|key| context(key).signer);
    let participants = signers.iter().map(Signer::address).collect();
    let fixed = FixedPart { participants, nonce: 0, app: Address::ZERO, challenge_duration: 1 };
    let hash = state([5, 5]).hash(fixed.id());
    let [first, second] = signers.map(|signer| signer.sign(hash));
    let mut set = SignatureSet::new(2);
    assert!(set.absorb(&fixed, hash, &[(1, first)], 0..2).is_err());
    assert!(set.absorb(&fixed, hash, &[(1, second); 3], 0..2).is_err());
    set.absorb(&fixed, hash, &[(0, first), (200, second)], 1..2).unwrap();
    assert!(!set.has(0) && !set.has(1));
    set.absorb(&fixed, hash, &[(1, second), (0, first)], 0..2).unwrap();
    assert_eq!(set.unanimous(state([5, 5])).unwrap().signatures, [first, second]);
}

#[test]
fn evidence_counts_only_if_it_matches_the_fingerprint() {
    let [real, other] = [state([3, 7]), state([10, 0])].map(|it| recorded(&it, &it));
    let mut watch = Watch::default();
    let shown = |it: &Recorded| Report {
        evidence: vec![Evidence::Remainder(it.clone())],
        ..challenged(&real)
    };
    watch.observe(&shown(&other), Vec::new());
    assert!(watch.latest.is_unexplained());
    watch.observe(&shown(&real), Vec::new());
    watch.observe(&shown(&other), Vec::new());
    assert_eq!(watch.latest.recorded, Some(real));
}

#[test]
fn a_hidden_payout_is_worked_out_from_a_state_that_we_signed() {
    let left = recorded(&state([3, 7]), &state([0, 7]));
    let mut watch = Watch::default();
    watch.observe(&challenged(&left), vec![state([3, 7])]);
    assert_eq!(watch.latest.recorded, Some(left));
}

#[test]
fn each_block_finalises_by_its_own_time() {
    let mut watch = Watch::default();
    watch.observe(&challenged(&recorded(&state([3, 7]), &state([3, 7]))), vec![state([3, 7])]);
    for (latest, confirmed, finalized) in
        [(99, 90, [false; 2]), (100, 99, [true, false]), (110, 100, [true; 2])]
    {
        watch.advance(Some(BlockTimes { latest, confirmed }));
        let readings = [&watch.latest, &watch.confirmed];
        assert_eq!(readings.map(|reading| reading.final_record().is_some()), finalized);
    }
}

#[test]
fn a_renewal_stays_due_through_a_restart_and_a_second_loss() {
    let mut stale = Stale::default();
    stale.advance(StaleEvent::TurnInDoubt);
    stale = reloaded(&stale);
    stale.advance(StaleEvent::FellBehind);
    assert!(stale.must_renew());
    stale.advance(StaleEvent::TurnCleared);
    assert!(!stale.must_renew() && reloaded(&stale).is_behind());
}

#[test]
fn only_the_answer_to_the_latest_question_counts() {
    let (mut ctx, peer, mut stale) = (context(1), Address::ZERO, Stale::default());
    stale.advance(StaleEvent::CaughtUp);
    stale.inquire(&ctx, peer);
    stale.inquire(&ctx, peer);
    for _repeat in 0..2 {
        stale.ask(&mut ctx, ChannelId::ZERO, peer);
    }
    let [(_, Message::Recovery(Recovery::Ask { round, .. }))] = ctx.outbox[..] else {
        panic!("{:?}", ctx.outbox)
    };
    assert!(!stale.take_answer(peer, Some(ctx.now)) && !stale.take_answer(peer, None));
    assert_eq!(stale.freshness(), Freshness::Unsure);
    assert!(stale.take_answer(peer, round));
    assert_eq!(stale.freshness(), Freshness::CaughtUp);
}
