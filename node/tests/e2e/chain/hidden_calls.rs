//! Calls that reach the adjudicator through another contract, behind a provider without traces.

use nitro_chain::tools::fixtures;

use super::{proxy::Filter, *};

async fn without_traces(net: &Net) -> Filter {
    let filter = Filter::start(&net.anvil).await;
    filter.refuse(|method, _| method.contains("trace").then_some("not on this plan"));
    filter
}

#[tokio::test]
async fn the_outcome_of_a_nested_reclaim_is_worked_out_from_the_fingerprint() {
    let net = Net::start().await;
    let forwarder = net.anvil.deploy(fixtures::FORWARDER).await.unwrap();
    let mut line = net.line(0, ETH, &[]).await;
    let (ledger, mut channels) = (line.ledgers[0], Vec::new());
    for paid in [100, 20, 3] {
        let id = line.open_channel(1000).await;
        line.payer().pay_through(id, paid).await;
        channels.push(id);
    }
    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    alice.kill().await;
    for (id, paid) in channels.iter().zip([100, 20, 3]) {
        bob.close_payment_channel(CloseChannel::new(*id).force(true)).await.unwrap();
        net.until_claimed(*id, paid).await;
    }
    net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();
    bob.close_ledger_channel(CloseChannel::new(ledger).force(true)).await.unwrap();
    for id in channels.into_iter().chain([ledger]) {
        until("a challenge", || status(&net, id), |status| status.finalizes_at != 0).await;
    }
    caught_up(&net, bob).await;
    bob.stop().await;
    net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();

    // alice's node builds the call, and a contract makes it.
    net.anvil.set_automine(false).await.unwrap();
    alice.start().await;
    let reclaim = until_mempool(&net, alice, 1).await.remove(0);
    assert_eq!(abi::decode(&reclaim).unwrap().name(), "reclaim");
    alice.kill().await;
    ask(&net, "anvil_dropAllTransactions", json!([])).await;
    net.anvil.set_automine(true).await.unwrap();
    let nested = fixtures::forward(net.network.adjudicator, &reclaim);
    net.anvil.send(Anvil::key(0).address(), forwarder, Amount::ZERO, &nested).await.unwrap();

    let filter = without_traces(&net).await;
    bob.env.insert("NITRO_CHAIN_URL", filter.url());
    bob.start().await;
    bob.until_ledger(ledger, ChannelStatus::Complete).await;
    assert_eq!(net.gain(bob, ETH).await, 123);
    bob.until_health(|_, health| health["status"] == "ok").await;
}

#[tokio::test]
async fn a_start_on_a_provider_without_traces_says_what_that_costs() {
    let net = Net::start().await;
    let filter = without_traces(&net).await;
    let alice = net.node("alice", &["--chain-url", &filter.url()]).await;
    assert!(alice.log().contains("gives no traces"), "{}", alice.log());
    assert!(!net.node("bob", &[]).await.log().contains("traces"));
}
