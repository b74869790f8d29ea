//! What the published adjudicator does, wherever the protocol relies on it.

use nitro_chain::tools::fixtures;
use nitro_protocols::{Address, Amount, Outcome, adjudicator::Status, keccak};

use crate::{
    channel::concluded,
    twin::{CHALLENGE_DURATION, NATIVE, Twin, addresses, balances, keys, payment},
};

const NOT_NEWER: &str = "turnNumRecord not increased.";

#[tokio::test]
async fn a_strangers_wei_makes_a_deposit_stale() {
    let mut twin = Twin::start().await;
    let ledger = twin.ledger();
    twin.accepts(ledger.deposit(NATIVE, 0, 1)).await;
    twin.refuses(ledger.deposit(NATIVE, 0, 10), "held != expectedHeld").await;
    twin.accepts(ledger.deposit(NATIVE, 1, 9)).await;
    assert_eq!(twin.holdings(NATIVE, ledger.id()).await, 10.into());
}

#[tokio::test]
async fn a_channel_without_an_app_or_with_a_huge_duration_cannot_be_challenged() {
    let mut twin = Twin::start().await;
    let (appless, mut slow) = (twin.channel(&keys(), Address::ZERO), twin.ledger());
    slow.fixed.challenge_duration = (1 << 48) - 1;
    for (channel, reason) in [(appless, ""), (slow, "panic 0x11")] {
        twin.refuses(channel.challenge(&channel.agreed(&balances(NATIVE, 1, 1), 0)), reason).await;
    }
}

#[tokio::test]
async fn a_voucher_answers_the_payers_turn_1_but_only_once() {
    let mut twin = Twin::start().await;
    let (channel, funded) = (twin.first_app_channel(), payment(NATIVE, 0));
    let redemption = |total| channel.redemption(&funded, channel.voucher(total), |_| ());
    twin.accepts(channel.challenge(&channel.agreed(&funded, 1))).await;
    twin.accepts(channel.challenge(&redemption(30))).await;
    twin.refuses(channel.challenge(&redemption(40)), NOT_NEWER).await;
    twin.refuses(channel.checkpoint(&redemption(40)), NOT_NEWER).await;
    let fingerprint = twin.status(channel.id()).await.fingerprint;
    assert_eq!(fingerprint, channel.recorded(&redemption(30)).fingerprint());
}

#[tokio::test]
async fn after_a_checkpoint_only_its_turn_or_a_later_one_can_challenge() {
    let mut twin = Twin::start().await;
    let (channel, funded) = (twin.first_app_channel(), payment(NATIVE, 0));
    let redemption = |total| channel.redemption(&funded, channel.voucher(total), |_| ());
    twin.accepts(channel.challenge(&channel.agreed(&funded, 0))).await;
    twin.accepts(channel.checkpoint(&redemption(30))).await;
    let status = twin.status(channel.id()).await;
    assert_eq!((status.turn, status.finalizes_at), (2, 0));
    twin.refuses(channel.challenge(&channel.agreed(&funded, 1)), "turnNumRecord decreased.").await;
    twin.accepts(channel.challenge(&redemption(40))).await;
}

#[tokio::test]
async fn a_final_state_concludes_during_a_challenge_whatever_its_turn() {
    let mut twin = Twin::start().await;
    let (channel, agreed) = (twin.first_app_channel(), payment(NATIVE, 30));
    let redemption = channel.redemption(&payment(NATIVE, 0), channel.voucher(99), |_| ());
    twin.accepts(channel.challenge(&redemption)).await;
    twin.accepts(channel.conclude(&agreed, 0)).await;
    let (finalizes_at, fingerprint) = (twin.model.time(), concluded(&agreed).fingerprint());
    assert_eq!(twin.status(channel.id()).await, Status { turn: 0, finalizes_at, fingerprint });
}

#[tokio::test]
async fn a_challenge_ends_on_the_second_and_a_full_payout_erases_the_status() {
    let mut twin = Twin::start().await;
    let (ledger, outcome) = (twin.ledger(), balances(NATIVE, 4, 6));
    let state = ledger.agreed(&outcome, 5);
    twin.accepts(ledger.deposit(NATIVE, 0, 10)).await;
    twin.accepts(ledger.challenge(&state)).await;
    twin.wait(CHALLENGE_DURATION - 1).await;
    twin.refuses(ledger.transfer_all(&ledger.recorded(&state)), "Channel not finalized.").await;
    twin.wait(1).await;
    twin.refuses(ledger.checkpoint(&ledger.agreed(&outcome, 6)), "Channel finalized.").await;
    twin.accepts(ledger.transfer_all(&ledger.recorded(&state))).await;
    assert_eq!(twin.status(ledger.id()).await, Status::default());
    assert_eq!(twin.paid_out(NATIVE).await, [4, 6, 0].map(Amount::from));
}

#[tokio::test]
async fn an_unmatched_deposit_goes_back_to_the_first_depositor() {
    let mut twin = Twin::start().await;
    let ledger = twin.ledger();
    let state = ledger.agreed(&balances(NATIVE, 4, 6), 0);
    twin.accepts(ledger.deposit(NATIVE, 0, 4)).await;
    twin.accepts(ledger.challenge(&state)).await;
    twin.wait(CHALLENGE_DURATION).await;
    twin.accepts(ledger.transfer_all(&ledger.recorded(&state))).await;
    assert_eq!(twin.paid_out(NATIVE).await, [4, 0, 0].map(Amount::from));
    assert_eq!(twin.remainder().outcome, balances(NATIVE, 0, 6));
}

#[tokio::test]
async fn allocation_updated_fires_with_nothing_moved() {
    let mut twin = Twin::start().await;
    let ledger = twin.ledger();
    twin.accepts(ledger.deposit(NATIVE, 0, 10)).await;
    let from = twin.finalise(&ledger, &balances(NATIVE, 4, 6)).await;
    twin.accepts(ledger.transfer(&from, &[9])).await;
    let event = keccak(b"AllocationUpdated(bytes32,uint256,uint256,uint256)");
    assert_eq!(twin.last_events().await, [event.to_string()].into());
    assert_eq!(twin.holdings(NATIVE, ledger.id()).await, 10.into());
}

#[tokio::test]
async fn a_peer_that_refuses_ether_cannot_hold_up_our_own_share() {
    let mut twin = Twin::start().await;
    for theirs in [0, 6] {
        let ledger = twin.ledger();
        let shares = [(twin.refuser, theirs.into()), (addresses()[1], 4.into())];
        twin.accepts(ledger.deposit(NATIVE, 0, theirs + 4)).await;
        let from = twin.finalise(&ledger, &Outcome::ledger(NATIVE, [], shares)).await;
        twin.refuses(ledger.transfer_all(&from), "Could not transfer ETH").await;
        twin.accepts(ledger.transfer(&from, &[1])).await;
    }
    assert_eq!(twin.paid_out(NATIVE).await, [0, 8, 0].map(Amount::from));
}

#[tokio::test]
async fn odd_tokens_go_in_and_never_come_out() {
    let mut twin = Twin::start().await;
    for (code, reason) in [(fixtures::SILENT_TOKEN, ""), (fixtures::FEE_TOKEN, "balance too low")] {
        let (token, ledger) = (twin.anvil.deploy(code).await.unwrap(), twin.ledger());
        twin.supply(token).await;
        twin.send_real(&ledger.deposit(token, 0, 100)).await.unwrap();
        assert_eq!(twin.real_holdings(token, ledger.id()).await, 100.into());
        let from = twin.finalise(&ledger, &balances(token, 100, 0)).await;
        for payout in [ledger.transfer_all(&from), ledger.transfer(&from, &[0])] {
            assert_eq!(twin.send_real(&payout).await, Err(reason.into()));
        }
    }
}
