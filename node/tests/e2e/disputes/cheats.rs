//! Each cheat is answered with no call from the operator, also by a node that was down.

use super::*;

const UP_AND_DOWN: [bool; 2] = [false, true];

#[tokio::test]
async fn a_stale_ledger_state_is_answered_with_the_newest() {
    for (down, is_closing) in [(false, false), (true, false), (false, true)] {
        let mut route = Route::to_payee().await;
        route.close().await;
        let ledger = route.payer.id();
        if is_closing {
            route.node.close_ledger_channel(CloseChannel::new(ledger)).await.unwrap();
            route.payer.signature_on(route.payer.final_state().hash(ledger)).await;
        }
        cheat(&route.net, &mut route.node, down, route.payer.challenge(1)).await;
        until_status(&route.net, ledger, |status| status.turn == 3).await;
        outwait(&route.net, &route.node, &[ledger]).await;
        assert_eq!(route.net.gain(&route.node, ETH).await, PAID.into());
    }
}

#[tokio::test]
async fn an_answer_that_is_reorganised_away_is_given_again() {
    let mut route = Route::to_payee().await;
    route.close().await;
    route.node.stop().await;
    route.node.flags.extend(["--confirmations".into(), "4".into()]);
    route.net.anvil.mine(4).await.unwrap();
    route.node.start().await;

    let (net, ledger) = (&route.net, route.payer.id());
    submit(net, route.payer.challenge(1)).await;
    until_status(net, ledger, |status| status.turn == 3).await;
    net.anvil.set_automine(false).await.unwrap();
    net.anvil.reorg(1).await.unwrap();
    assert_eq!(status(net, ledger).await.turn, 1);

    net.anvil.request::<()>("evm_setIntervalMining", json!([1])).await.unwrap();
    until_status(net, ledger, |status| status.turn == 3).await;
    outwait(net, &route.node, &[ledger]).await;
    assert_eq!(net.gain(&route.node, ETH).await, PAID.into());
}

#[tokio::test]
async fn a_window_that_the_payer_begins_is_answered_with_the_voucher() {
    for down in UP_AND_DOWN {
        let mut route = Route::to_payee().await;
        let unpaid = route.begin(0).await;
        cheat(&route.net, &mut route.node, down, unpaid).await;
        route.net.until_claimed(route.id(), PAID).await;

        // A later voucher might come too late to be claimed.
        route.payer.is_refused(Message::Voucher(route.voucher(PAID + 1)), "dispute").await;
        assert_eq!(route.leave().await, PAID.into());
    }
}

#[tokio::test]
async fn a_close_below_the_voucher_is_answered_with_a_cash_out_for_the_voucher() {
    let mut route = Route::to_payee().await;
    let short = route.final_state(PAID - 1);
    route.payer.send(route.by_payer(short.clone()));
    route.payer.ask(route.closing(PAID - 1)).await;
    assert_eq!(route.offered().await.amount(), PAID.into());
    route.payer.fails_to_update(route.remove(PAID - 1)).await;
    route.payer.got_no_signature_on(route.hash(&short)).await;

    // A payer who comes round keeps its ledger.
    route.update(route.remove(PAID)).await;
    route.node.until_channel(route.id(), ChannelStatus::Complete).await;
    assert_eq!(route.node.ledger(route.payer.id()).await.status, ChannelStatus::Open);
    assert_eq!(route.leave().await, PAID.into());
}

#[tokio::test]
async fn a_window_on_a_closed_channel_takes_nothing_back() {
    for down in UP_AND_DOWN {
        let mut route = Route::to_payee().await;
        route.close().await;
        submit(&route.net, route.begin(0).await).await;
        cheat(&route.net, &mut route.node, down, route.payer.challenge(2)).await;
        until_status(&route.net, route.payer.id(), |status| status.turn == 3).await;
        assert_eq!(route.node.channel(route.id()).await.status, ChannelStatus::Complete);
        assert_eq!(route.leave().await, PAID.into());
    }
}

#[tokio::test]
async fn a_state_countersigned_in_private_is_adopted_from_the_chain() {
    let ways = ["challenge", "checkpoint", "nested checkpoint"];
    for (way, down) in ways.into_iter().flat_map(|way| UP_AND_DOWN.map(|down| (way, down))) {
        let mut route = Route::laid_through_hub().await;
        route.agree(route.state(0)).await;
        let secret = route.payee().after(route.add());
        route.payee_mut().keep(secret).await;
        if down {
            route.node.kill().await;
        }

        let payee = route.payee();
        let (fixed, support) = (payee.fixed.clone(), unproved(&payee.turns[2]));
        match way {
            "challenge" => submit(&route.net, payee.challenge(2)).await,
            "checkpoint" => submit(&route.net, Call::Checkpoint { fixed, support }).await,
            _ => submit_nested(&route.net, Call::Checkpoint { fixed, support }).await,
        }
        let id = payee.id();
        if down {
            route.node.start().await;
        }
        let read = || route.node.ledger(id);
        until(way, read, |ledger| ledger.locked == FUNDS.into()).await;
        assert_eq!(route.leave().await, 0, "{way}");
    }
}

#[tokio::test]
async fn a_challenged_ledger_takes_no_update_and_its_channel_no_voucher() {
    let mut route = Route::to_payee().await;
    route.node.kill().await;
    submit(&route.net, route.payer.challenge(2)).await;
    // It waits for the node, and races its first look at the chain.
    route.payer.send(Message::Voucher(route.voucher(PAID + 1)));
    route.node.start().await;
    route.payer.is_refused(Message::Voucher(route.voucher(PAID + 2)), "dispute").await;
    assert_eq!(route.node.channel(route.id()).await.paid, PAID.into());
    assert_eq!(route.leave().await, PAID.into());

    let mut route = Route::to_payee().await;
    route.begin_close().await;
    route.node.kill().await;
    submit(&route.net, route.payer.challenge(2)).await;
    route.payer.send(route.payer.offer(route.remove(PAID)));
    route.node.start().await;
    // The guarantee stands, so its voucher is claimed.
    route.net.until_claimed(route.id(), PAID).await;
    route.payer.got_no_signature_on(route.payer.hash_after(route.remove(PAID))).await;
    assert_eq!(route.leave().await, PAID.into());
}
