//! A hub's two neighbours work together on chain, and the hub ends with what it began with.

use nitro_protocols::Allocation;

use super::*;

async fn reverts(net: &Net, call: Call, reason: &str) {
    let result = try_submit(net, &call).await;
    assert!(matches!(&result, Err(tools::Error::Reverted(why)) if why == reason), "{result:?}");
}

/// With the hub out of their way, they try each hazard of the plain layout on the states that it
/// really signed. Then they take the payee's share and leave the other ledger as it is.
#[tokio::test]
async fn no_hazard_of_the_plain_layout_is_open_to_them() {
    const GUARDED: &str = "cannot transfer a guarantee";
    let mut route = Route::through_hub().await;
    route.node.kill().await;
    let (net, id) = (&route.net, route.id());

    for call in [route.begin(PAID).await, route.payer.challenge(2), route.payee().challenge(2)] {
        submit(net, call).await;
    }
    net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();
    let changes: [fn(&mut [Allocation]); 2] =
        [|all| all[0].destination = all[1].destination, |all| all[0].kind = Allocation::SIMPLE];
    for change in changes {
        let mut state = route.settlement(PAID);
        change(&mut state.outcome.0[0].allocations);
        reverts(net, route.settle(state), "outcome is not the total moved").await;
    }

    submit(net, route.settle(route.settlement(PAID))).await;
    net.anvil.advance_time(1).await.unwrap();
    let target = recorded(id, &route.settlement(PAID));
    let (left, right) = (route.payer.id(), route.payee().id());
    let from = recorded(left, route.payer.latest());
    reverts(net, Call::Transfer { channel: left, from, indices: vec![0] }, GUARDED).await;

    for (held, more) in [(0, 1), (1, FUNDS - 1)] {
        submit(net, deposit(id, held, more)).await;
        reverts(net, Call::TransferAll { channel: id, from: target.clone() }, GUARDED).await;
        let payees = Call::Transfer { channel: id, from: target.clone(), indices: vec![1] };
        reverts(net, payees, GUARDED).await;
    }
    reverts(net, route.settle(route.settlement(PAID)), "Channel finalized.").await;

    let source = recorded(right, route.payee().latest());
    let outcome = route.payee().after(route.remove(PAID)).outcome;
    let from = Recorded { outcome, ..source.clone() };
    submit_nested(net, Call::Reclaim { channel: right, source, index: 0, target }).await;
    submit_nested(net, Call::Transfer { channel: right, from, indices: vec![1] }).await;
    let taken = net.anvil.balance(ETH, route.payee().address).await.unwrap();
    assert_eq!(taken, (DEPOSIT + PAID).into());

    route.node.start().await;
    outwait(&route.net, &route.node, &route.ledgers()).await;
    assert_eq!(route.net.gain(&route.node, ETH).await, 0);
}

#[tokio::test]
async fn a_hub_that_has_paid_a_cash_out_claims_it_in_the_payers_window() {
    for down in [false, true] {
        let mut route = Route::through_hub().await;
        route.begin_close().await;
        let unpaid = route.begin(0).await;
        cheat(&route.net, &mut route.node, down, unpaid).await;
        route.net.until_claimed(route.id(), PAID).await;
        assert_eq!(route.leave().await, 0);
    }
}

#[tokio::test]
async fn a_claim_after_an_unwind_on_the_payees_side_costs_nothing() {
    let mut route = Route::through_hub().await;
    route.payee().ask(route.abort()).await;
    let unwind = route.unwind();
    route.payee_mut().update(unwind).await;
    route.payer.update(unwind).await;

    // The payee brings back the guarantee that it gave up, with a voucher for all of it.
    submit(&route.net, route.begin(FUNDS).await).await;
    submit(&route.net, route.payee().challenge(2)).await;
    until_status(&route.net, route.payee().id(), |status| status.turn == 3).await;
    assert_eq!(route.leave().await, 0);
}

#[tokio::test]
async fn once_a_window_has_begun_a_hub_pays_no_more_than_its_total() {
    let mut route = Route::through_hub().await;
    submit(&route.net, route.begin(PAID).await).await;
    route.node.until_channel(route.id(), ChannelStatus::Disputed).await;
    // The window might end before the hub could claim this voucher.
    route.payee().send(route.cash_out(FUNDS, FUNDS));
    let too_much = route.payee().hash_after(route.remove(FUNDS));
    route.payee().got_no_signature_on(too_much).await;
    for early in [0, PAID] {
        route.payer.fails_to_update(route.remove(early)).await;
    }

    route.net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();
    let (unpaid, settled) = (route.payer.hash_after(route.remove(0)), route.remove(PAID));
    route.payee_mut().update(settled).await;
    route.payer.keep(route.payer.after(settled)).await;
    route.payer.got_no_signature_on(unpaid).await;
    route.payee().got_no_signature_on(too_much).await;
    assert_eq!(route.leave().await, 0);
}

#[tokio::test]
async fn a_hidden_checkpoint_of_a_settlement_does_not_freeze_the_ledgers() {
    let route = Route::through_hub().await;
    submit(&route.net, route.begin(PAID).await).await;
    route.net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();
    let support = unproved(&SignedPart { state: route.settlement(PAID), signatures: Vec::new() });
    submit_nested(&route.net, Call::Checkpoint { fixed: route.fixed.clone(), support }).await;
    assert_eq!(route.leave().await, 0);
    assert_eq!(route.node.channel(route.id()).await.paid, PAID.into());
}

#[tokio::test]
async fn an_old_ledger_state_that_finalises_still_finds_the_channel_it_names() {
    let mut route = Route::through_hub().await;
    route.close().await;
    route.node.kill().await;
    submit(&route.net, route.payer.challenge(2)).await;
    route.net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();
    route.node.start().await;
    route.net.until_claimed(route.id(), PAID).await;
    assert_eq!(route.leave().await, 0);
}
