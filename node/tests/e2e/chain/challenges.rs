//! Challenges are answered in time, and followed through, whatever the node was doing.

use super::*;

const PAID: u64 = 300;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Victim {
    Online,
    Restarting,
    MidClose,
    /// Its provider answers every request for logs with none.
    Misinformed,
}

/// alice pays bob, and then shows the chain their ledger from before the payment.
async fn old_state_is_answered(victim: Victim) {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let ledger = line.ledgers[0];
    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    let stale = rehearse_challenges(&net, alice, bob).await.remove(0);
    tokio::join!(alice.start(), bob.start());
    let id = line.open_channel(1000).await;
    line.payer().pay_through(id, PAID).await;
    line.close_channel(0, id).await;

    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    alice.kill().await;
    let filter = proxy::Filter::start(&net.anvil).await;
    match victim {
        Victim::Online => submit(&net, &stale).await,
        Victim::Restarting => {
            bob.kill().await;
            submit(&net, &stale).await;
            net.anvil.advance_time(CHALLENGE_DURATION - 3600).await.unwrap();
            bob.start().await;
        }
        Victim::Misinformed => {
            filter.answer(|method, _| (method == "eth_getLogs").then(|| Ok(json!([]))));
            bob.stop().await;
            bob.flags = vec!["--min-challenge-duration=4s".into()];
            bob.env.insert("NITRO_CHAIN_URL", filter.url());
            bob.start().await;
            submit(&net, &stale).await;
        }
        Victim::MidClose => {
            bob.close_ledger_channel(CloseChannel::new(ledger)).await.unwrap();
            bob.until_ledger(ledger, ChannelStatus::Closing).await;
            submit(&net, &stale).await;
        }
    }
    // Turn 1 opened the ledger, turn 2 added the guarantee and turn 3 removed it.
    until("the newest state on chain", || status(&net, ledger), |status| status.turn == 3).await;
    filter.answer(|_, _| None);
    caught_up(&net, bob).await;
    outwait(&net, bob, ledger).await;
    assert_eq!(net.gain(bob, ETH).await, PAID.into());
}

#[tokio::test]
async fn an_old_state_is_answered_while_online() {
    old_state_is_answered(Victim::Online).await;
}

#[tokio::test]
async fn an_old_state_is_answered_after_a_restart() {
    old_state_is_answered(Victim::Restarting).await;
}

#[tokio::test]
async fn an_old_state_is_answered_in_the_middle_of_a_close() {
    old_state_is_answered(Victim::MidClose).await;
}

#[tokio::test]
async fn an_old_state_is_answered_although_the_provider_leaves_its_log_out() {
    old_state_is_answered(Victim::Misinformed).await;
}

#[tokio::test]
async fn a_withdrawal_resumes_after_a_deadline_that_passed_while_stopped() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let ledger = line.ledgers[0];
    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    bob.kill().await;
    let started = alice.close_ledger_channel(CloseChannel::new(ledger).force(true)).await;
    until_challenged(alice, ledger).await;
    alice.stop().await;

    net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();
    assert_eq!(net.gain(alice, ETH).await, -i128::from(DEPOSIT));
    alice.start().await;
    alice.finish(started).await;
    assert_eq!(alice.ledger(ledger).await.status, ChannelStatus::Complete);
    assert_eq!(net.gain(alice, ETH).await, 0);
}
