//! What a node will not sign or deposit yet, or any more, however it is asked.

use super::*;

#[tokio::test]
async fn nothing_is_deposited_before_turn_0_is_signed_by_both() {
    let net = Net::start().await;
    let node = net.node("victim", &[]).await;
    let follower = Neighbour::follower(&net, &node).await;
    catch_up(&net, &node).await;
    assert_eq!(net.gas_spent(&node).await, 0);
    follower.opened(&net, &node).await;
}

#[tokio::test]
async fn a_follower_deposits_at_most_its_share_and_only_after_the_leaders() {
    let net = Net::start().await;
    let node = net.node("victim", &[]).await;
    let mut leader = Neighbour::leader(&net, &node).await;
    leader.agree_on_turn_0().await;
    submit(&net, deposit(leader.id(), 0, DEPOSIT - 1)).await;
    leader.ask(leader.signatures(leader.opening(1))).await;
    catch_up(&net, &node).await;
    assert_eq!(net.gas_spent(&node).await, 0);
    leader.got_no_signature_on(leader.opening(1).hash(leader.id())).await;

    // One wei too many, as a stranger might send.
    submit(&net, deposit(leader.id(), DEPOSIT - 1, 2)).await;
    node.until_ledger(leader.id(), ChannelStatus::Open).await;
    assert_eq!(net.gain(&node, ETH).await, 1 - i128::from(DEPOSIT));
}

#[tokio::test]
async fn nothing_is_deposited_once_a_challenge_is_seen() {
    let net = Net::start().await;
    let mut node = net.node("victim", &[]).await;
    let mut leader = Neighbour::leader(&net, &node).await;
    leader.agree_on_turn_0().await;
    node.kill().await;
    submit(&net, deposit(leader.id(), 0, DEPOSIT)).await;
    submit(&net, leader.challenge(0)).await;
    node.start().await;
    node.until_ledger(leader.id(), ChannelStatus::Failed).await;
    catch_up(&net, &node).await;
    assert_eq!(net.gas_spent(&node).await, 0);
}

#[tokio::test]
async fn a_hub_signs_each_step_only_after_the_one_before() {
    let mut route = Route::laid_through_hub().await;
    let (add, funded, closed) = (route.add(), route.state(1), route.final_state(0));

    // No guarantee without the whole of turn 0.
    route.payer.ask(route.by_payer(route.state(0))).await;
    route.payer.fails_to_update(add).await;
    route.payee().got_no_signature_on(route.payee().hash_after(add)).await;
    route.payee().ask(route.by_payee(route.state(0))).await;
    route.payer.keep(route.payer.after(add)).await;

    // No turn 1 without both guarantees.
    route.payer.ask(route.by_payer(funded.clone())).await;
    route.payee().ask(route.by_payee(funded.clone())).await;
    route.payee().got_no_signature_on(route.hash(&funded)).await;
    route.payee_mut().update(add).await;
    route.node.until_channel(route.id(), ChannelStatus::Open).await;

    // No final state, and no removal without a cash-out that a voucher covers.
    route.payer.send(route.by_payer(closed.clone()));
    route.payer.ask(route.closing(0)).await;
    route.payer.fails_to_update(route.remove(0)).await;
    route.payee().is_refused(route.cash_out(FUNDS, PAID), "no voucher").await;
    route.payee().got_no_signature_on(route.hash(&closed)).await;
    for paid in [0, PAID, FUNDS] {
        route.payee().got_no_signature_on(route.payee().hash_after(route.remove(paid))).await;
    }
    submit(&route.net, route.begin(FUNDS).await).await;
    assert_eq!(route.leave().await, 0);
}

#[tokio::test]
async fn after_its_turn_1_a_hub_unwinds_the_payees_side_first_and_then_pays_no_cash_out() {
    let mut route = Route::through_hub().await;
    let unwind = route.unwind();
    route.payer.ask(route.abort()).await;
    route.payer.fails_to_update(unwind).await;

    // The hub's own signature on the right is not enough: the payee may never countersign.
    route.payee().ask(route.abort()).await;
    route.payee().signature_on(route.payee().hash_after(unwind)).await;
    route.payer.got_no_signature_on(route.payer.hash_after(unwind)).await;
    route.payee().ask(route.cash_out(FUNDS, FUNDS)).await;
    route.payee().got_no_signature_on(route.payee().hash_after(route.remove(FUNDS))).await;

    route.payee_mut().update(unwind).await;
    route.payer.keep(route.payer.after(unwind)).await;
    assert_eq!(route.leave().await, 0);
}

#[tokio::test]
async fn a_hub_that_unwinds_before_its_turn_1_never_signs_it() {
    let mut route = Route::laid_through_hub().await;
    let (add, unwind, funded) = (route.add(), route.unwind(), route.state(1));
    route.agree(route.state(0)).await;
    route.payer.update(add).await;
    route.payer.ask(route.abort()).await;
    route.payer.update(unwind).await;

    route.payee_mut().update(add).await;
    route.payer.ask(route.by_payer(funded.clone())).await;
    route.payee().ask(route.by_payee(funded.clone())).await;
    route.payee().got_no_signature_on(route.hash(&funded)).await;
    route.payer.got_no_signature_on(route.hash(&funded)).await;
    assert_eq!(route.leave().await, 0);
}

#[tokio::test]
async fn a_ledgers_final_state_waits_for_its_reservations_proposals_and_guarantees() {
    let mut route = Route::laid_through_hub().await;
    let asks_in_vain = async |neighbour: &Neighbour| {
        neighbour.send(neighbour.signatures(neighbour.final_state()));
        neighbour.got_no_signature_on(neighbour.final_state().hash(neighbour.id())).await;
    };
    route.agree(route.state(0)).await;
    route.payee().signature_on(route.payee().hash_after(route.add())).await;
    asks_in_vain(&route.payer).await;
    asks_in_vain(route.payee()).await;
    route.update(route.add()).await;
    asks_in_vain(&route.payer).await;
    asks_in_vain(route.payee()).await;
    assert_eq!(route.leave().await, 0);
}

#[tokio::test]
async fn after_its_final_signature_a_ledger_can_only_close() {
    let mut route = Route::to_payee().await;
    route.close().await;
    let (ledger, closed) = (route.payer.id(), route.payer.final_state());
    route.node.close_ledger_channel(CloseChannel::new(ledger)).await.unwrap();
    let nodes = route.payer.signature_on(closed.hash(ledger)).await;

    route.fixed.nonce ^= 1;
    route.payer.is_refused(route.by_payer(route.state(0)), "closing").await;
    route.payer.is_refused(route.payer.offer(route.add()), "takes no update").await;

    // The signature is as good a year later.
    route.net.anvil.advance_time(365 * CHALLENGE_DURATION).await.unwrap();
    let signatures = vec![nodes, route.payer.key.sign(closed.hash(ledger))];
    let candidate = SignedPart { state: closed, signatures };
    submit(&route.net, Call::Conclude { fixed: route.payer.fixed.clone(), candidate }).await;
    outwait(&route.net, &route.node, &[ledger]).await;
    assert_eq!(route.net.gain(&route.node, ETH).await, PAID.into());
}
