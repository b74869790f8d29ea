//! Why guarantees come first, why the payer's allocation has their type, and why the payment app
//! is our own: each hazard in the plain layout, and then its absence in ours.

use nitro_chain::tools::Artifacts;
use nitro_protocols::{Address, Allocation, Amount, Outcome};

use crate::{
    channel::Channel,
    twin::{NATIVE, Twin, addresses, keys, payment},
};

const GUARDED: &str = "cannot transfer a guarantee";

/// The payer has 5, the hub 7, and each of `targets` a guarantee of 100.
fn ours(asset: Address, targets: &[&Channel]) -> Outcome {
    let [payer, hub, _] = addresses();
    let guarantees = targets.iter().map(|t| Allocation::guarantee(t.id(), 100.into(), payer, hub));
    Outcome::ledger(asset, guarantees, [(payer, 5.into()), (hub, 7.into())])
}

/// The same, with the guarantee last.
fn plain_ledger(target: &Channel) -> Outcome {
    let mut outcome = ours(NATIVE, &[target]);
    outcome.0[0].allocations.rotate_left(1);
    outcome
}

fn plain_payment(paid: u64) -> Outcome {
    let mut outcome = payment(NATIVE, paid);
    outcome.0[0].allocations[0].kind = Allocation::SIMPLE;
    outcome
}

/// Every subset of the indices 0 to 3.
fn index_sets() -> impl Iterator<Item = Vec<u64>> {
    (0..16).map(|bits| (0..4).filter(|index| bits >> index & 1 == 1).collect())
}

#[tokio::test]
async fn plainly_a_guarantee_can_be_moved_out_of_its_ledger() {
    let mut twin = Twin::start().await;
    let (ledger, channel) = (twin.ledger(), twin.payment_channel());
    twin.accepts(ledger.deposit(NATIVE, 0, 112)).await;
    let source = twin.finalise(&ledger, &plain_ledger(&channel)).await;
    twin.accepts(ledger.transfer(&source, &[2])).await;
    assert_eq!(twin.holdings(NATIVE, channel.id()).await, 100.into());

    // The 30 that the hub has paid on in its other ledger go past it, to the payee.
    let target = twin.finalise(&channel, &plain_payment(30)).await;
    twin.accepts(channel.transfer_all(&target)).await;
    assert_eq!(twin.paid_out(NATIVE).await, [70, 0, 30].map(Amount::from));
}

#[tokio::test]
async fn plainly_one_wei_through_a_payment_channel_stops_every_reclaim() {
    let mut twin = Twin::start().await;
    let (ledger, channel) = (twin.ledger(), twin.payment_channel());
    let source = twin.finalise(&ledger, &plain_ledger(&channel)).await;
    let target = twin.finalise(&channel, &plain_payment(30)).await;
    twin.accepts(channel.deposit(NATIVE, 0, 1)).await;
    twin.accepts(channel.transfer_all(&target)).await;
    let rest = twin.remainder();
    twin.refuses(ledger.reclaim(&source, 2, &target), "incorrect fingerprint").await;
    twin.refuses(ledger.reclaim(&source, 2, &rest), "totalReclaimed!=guarantee.amount").await;
}

#[tokio::test]
async fn plainly_a_payment_channel_that_was_paid_out_can_be_finalised_again() {
    let mut twin = Twin::start().await;
    let channel = twin.first_app_channel();
    let first = twin.finalise(&channel, &plain_payment(30)).await;
    twin.accepts(channel.deposit(NATIVE, 0, 100)).await;
    twin.accepts(channel.transfer_all(&first)).await;
    twin.accepts(channel.challenge(&channel.agreed(&plain_payment(0), 1))).await;
}

#[tokio::test]
async fn the_published_app_lets_a_payee_change_destinations_and_takes_no_token() {
    let mut twin = Twin::start().await;
    let code = Artifacts::fetch_contract("VirtualPaymentApp").await.unwrap();
    let app = twin.anvil.deploy(&code).await.unwrap();
    let channel = twin.channel(&keys(), app);

    let in_token = channel.redemption(&payment(twin.token, 0), channel.voucher(30), |_| ());
    let refused = twin.send_real(&channel.challenge(&in_token)).await;
    assert_eq!(refused, Err("only native asset allowed".into()));
    let diverted = channel.redemption(&payment(NATIVE, 0), channel.voucher(30), |state| {
        state.outcome.0[0].allocations[0].destination = addresses()[2].to_word();
    });
    twin.send_real(&channel.challenge(&diverted)).await.unwrap();
}

#[tokio::test]
async fn our_finalised_payment_channel_never_changes() {
    let mut twin = Twin::start().await;
    // Also when the payer has nothing left, and when the channel has been sent all it allocates.
    for (paid, sent) in [(30, 1), (100, 100), (0, 100)] {
        let channel = twin.payment_channel();
        let target = twin.settle(&channel, NATIVE, paid).await;
        twin.accepts(channel.deposit(NATIVE, 0, sent)).await;
        let status = twin.status(channel.id()).await;
        twin.refuses(channel.transfer_all(&target), GUARDED).await;
        for indices in index_sets() {
            let result = twin.send(&channel.transfer(&target, &indices)).await;
            // An index past the end is accepted, and moves nothing.
            let is_past_the_end = indices.first().is_some_and(|first| *first >= 2);
            assert_eq!(result.err().as_deref(), (!is_past_the_end).then_some(GUARDED));
        }
        // The payer's allocation passes for a guarantee, but names no finalised channel.
        twin.refuses(channel.reclaim(&target, 0, &target), "Channel not finalized.").await;
        twin.refuses(channel.conclude(&payment(NATIVE, 1), 3), "Channel finalized.").await;
        twin.refuses(channel.begin(&payment(NATIVE, 0), Some(100)), "nothing to claim").await;
        assert_eq!(twin.status(channel.id()).await, status);
        assert_eq!(twin.holdings(NATIVE, channel.id()).await, sent.into());
    }
}

#[tokio::test]
async fn nothing_leaves_our_ledger_until_its_last_guarantee_is_reclaimed() {
    let mut twin = Twin::start().await;
    for asset in [NATIVE, twin.token] {
        let (ledger, first, second) =
            (twin.ledger(), twin.payment_channel(), twin.payment_channel());
        twin.accepts(ledger.deposit(asset, 0, 212)).await;
        let mut source = twin.finalise(&ledger, &ours(asset, &[&first, &second])).await;
        for (index, channel, paid) in [(1, &second, 30), (0, &first, 100)] {
            twin.refuses(ledger.transfer_all(&source), GUARDED).await;
            for indices in index_sets() {
                twin.send(&ledger.transfer(&source, &indices)).await.ok();
                assert_eq!(twin.status(ledger.id()).await.fingerprint, source.fingerprint());
            }
            assert_eq!(twin.holdings(asset, ledger.id()).await, 212.into());

            let target = channel.recorded(&channel.settled(asset, paid));
            let early = ledger.reclaim(&source, index, &target);
            twin.refuses(early.clone(), "Channel not finalized.").await;
            twin.settle(channel, asset, paid).await;
            twin.accepts(early).await;
            source = twin.remainder();
        }
        twin.accepts(ledger.transfer_all(&source)).await;
        assert_eq!(twin.paid_out(asset).await, [75, 137, 0].map(Amount::from));
    }
}
