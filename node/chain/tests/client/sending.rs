//! Wanted calls land once, whatever happens on the way.

mod deploying;
mod providers;
mod several;

use nitro_chain::{
    evm::{Options, abi},
    tools::{Anvil, fixtures},
};
use nitro_protocols::{Amount, adjudicator::Call};
use serde_json::json;

use crate::{proxy::Filter, rig::*};

#[tokio::test]
async fn many_calls_land_once_each_over_either_transport() {
    for (flags, is_ws) in [(&[][..], true), (&["--hardfork", "berlin"][..], false)] {
        let chain = Chain::with(flags).await;
        let url = if is_ws { chain.ws_url() } else { chain.http_url() };
        let node = Node::start(chain.options(url), Seen::default()).await;
        let count = if is_ws { 70 } else { 3 };
        for name in 0..count {
            node.want(channel(name), &deposit(ETH, channel(name), 0, 5), None);
        }
        for name in 0..count {
            node.until_held(channel(name), 5).await;
        }
        chain.mine(2).await.unwrap();
        node.settle(&chain).await;
        assert_eq!((chain.paid_for().await, node.seen().failures), (count, vec![]));
    }
}

#[tokio::test]
async fn a_call_that_would_revert_is_reported_once_unpaid_and_sent_when_it_can_land() {
    let chain = Chain::start().await;
    let (node, id) = (chain.node(0).await, channel(1));
    node.want(id, &deposit(ETH, id, 3, 5), None);
    node.until_held(id, 0).await;
    chain.mine(1).await.unwrap();
    node.settle(&chain).await;
    assert_eq!(node.seen().failures, [(true, "held != expectedHeld".into())]);
    assert_eq!(chain.paid_for().await, 0);

    chain.make(&deposit(ETH, id, 0, 3)).await;
    node.until_held(id, 8).await;
}

#[tokio::test]
async fn exactly_one_deposit_lands_wherever_the_node_is_killed() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let start = async |stored| Node::start(chain.options(chain.ws_url()), stored).await;
    let (id, call) = (channel(1), deposit(ETH, channel(1), 0, 5));

    // While the journal is written, nothing has been sent.
    let node = start(Seen { stalls_on_journal: true, ..Seen::default() }).await;
    node.want(id, &call, None);
    node.until(|seen| !seen.journal.is_empty()).await;
    let stored = node.stop().await;
    assert!(chain.mempool().await.is_empty());

    // In the mempool, it is the very transaction of the journal.
    let node = start(stored.clone()).await;
    let sent = chain.until_mempool(&[Some(&call)]).await;
    assert!(String::from_utf8_lossy(&stored.journal).contains(sent[0]["hash"].as_str().unwrap()));
    let node = start(node.stop().await).await;
    node.settle(&chain).await;
    assert_eq!(chain.mempool().await, sent);

    // Also with a journal that is lost, and after it has landed.
    let node = start(Seen { journal: Vec::new(), ..node.stop().await }).await;
    node.settle(&chain).await;
    let stored = node.stop().await;
    chain.mine(1).await.unwrap();
    let node = start(stored).await;
    node.until_held(id, 5).await;
    node.settle(&chain).await;
    assert_eq!((chain.paid_for().await, chain.mempool().await), (1, vec![]));
    assert_eq!(node.seen().failures, []);
}

#[tokio::test]
async fn a_want_from_before_a_restart_waits_until_the_engine_has_heard_the_news() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let (node, ledger) = (chain.node(0).await, chain.ledger(1));
    let call = deposit(ETH, ledger.id(), 0, 10);
    node.want(ledger.id(), &call, None);
    chain.until_mempool(&[Some(&call)]).await;
    let stored = node.stop().await;

    // Paid out, the channel holds what the deposit expects again.
    chain.mine(1).await.unwrap();
    chain.set_automine(true).await.unwrap();
    let candidate = ledger.signed(Ledger::outcome(vec![], 6, 4), 2, true);
    chain.make(&Call::ConcludeAndTransferAll { fixed: ledger.0.clone(), candidate }).await;
    let stored = Seen { journal: Vec::new(), ..stored };
    let node = Node::start(chain.options(chain.ws_url()), stored).await;
    node.settle(&chain).await;
    assert_eq!((chain.paid_for().await, chain.holdings(ETH, ledger.id()).await), (1, Amount::ZERO));
}

#[tokio::test]
async fn a_call_that_passes_every_estimate_and_fails_in_every_block_is_slowed_down() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    filter.answer(|method, _| (method == "eth_estimateGas").then(|| Ok("0x30000".into())));
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    let started = std::time::Instant::now();
    node.want(channel(1), &deposit(ETH, channel(1), 3, 5), None);
    // Four are free, and the fifth waits 2 s.
    until(async || chain.paid_for().await, |count| *count >= 5).await;
    assert!(started.elapsed().as_secs() >= 2);
    assert_eq!(node.seen().failures[0], (true, "in its block".into()));
}

#[tokio::test]
async fn a_payout_to_a_peer_who_burns_gas_counts_as_reverted() {
    let chain = Chain::start().await;
    let node = chain.node(0).await;
    // A loop without end, and one that counts down from 32,768 at 26 gas a turn.
    for (nonce, code) in [(1, "0x5b5f56"), (2, "0x6180005b600190038060035700")] {
        let ledger = chain.ledger(nonce);
        chain
            .send(
                Anvil::key(2).address(),
                chain.network.adjudicator,
                10.into(),
                &abi::encode(&deposit(ETH, ledger.id(), 0, 10)),
            )
            .await
            .unwrap();
        chain.ask("anvil_setCode", json!([peer().address(), code])).await;
        chain.mine(1).await.unwrap();
        node.settle(&chain).await;
        let candidate = ledger.signed(Ledger::outcome(vec![], 6, 4), 2, true);
        node.want(
            ledger.id(),
            &Call::ConcludeAndTransferAll { fixed: ledger.0.clone(), candidate },
            None,
        );
        node.until(|seen| seen.failures.len() as u64 == nonce).await;
        node.drop_want(ledger.id());
    }
    let failures = node.seen().failures;
    assert!(failures[0].0, "{failures:?}");
    assert_eq!(failures[1], (true, "the payout to both takes too much gas".into()));
    assert_eq!(chain.paid_for().await, 0);
}

#[tokio::test]
async fn a_deposit_that_is_reorganised_away_gives_no_credit_and_is_sent_again() {
    let chain = Chain::start().await;
    let (node, id) = (chain.node(3).await, channel(1));
    let call = deposit(ETH, id, 0, 5);
    node.want(id, &call, None);
    node.until_report(id, |report| report.latest.holdings == 5.into()).await;

    chain.set_automine(false).await.unwrap();
    chain.reorg(1).await.unwrap();
    node.until_report(id, |report| report.latest.holdings.is_zero()).await;
    chain.until_mempool(&[Some(&call)]).await;
    assert!(node.seen().reports.iter().all(|report| report.confirmed.holdings.is_zero()));

    chain.mine(3).await.unwrap();
    node.until_held(id, 5).await;
    assert_eq!(chain.paid_for().await, 1);
}

#[tokio::test]
async fn a_transaction_that_the_mempool_forgets_or_another_displaces_is_sent_again() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let (node, id) = (chain.node(0).await, channel(1));
    let call = deposit(ETH, id, 0, 5);
    node.want(id, &call, None);
    chain.until_mempool(&[Some(&call)]).await;
    chain.ask("anvil_dropAllTransactions", json!([])).await;
    chain.until_mempool(&[Some(&call)]).await;

    // The operator uses the same key, and the same nonce, in a wallet.
    let fee = format!("{:#x}", 900 * GWEI);
    let (from, to) = (us().address(), peer().address());
    let theirs = json!({"from": from, "to": to, "nonce": "0x0", "maxFeePerGas": fee, "maxPriorityFeePerGas": fee});
    chain.ask("eth_sendTransaction", json!([theirs])).await;
    chain.mine(1).await.unwrap();
    assert_eq!(chain.until_mempool(&[Some(&call)]).await[0]["nonce"], "0x1");
    chain.mine(1).await.unwrap();
    node.until_held(id, 5).await;
}

#[tokio::test]
async fn a_call_that_is_no_longer_wanted_never_lands() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let (node, id) = (chain.node(0).await, channel(1));
    let call = deposit(ETH, id, 0, 5);
    node.want(id, &call, None);
    chain.until_mempool(&[Some(&call)]).await;
    node.drop_want(id);
    chain.until_mempool(&[None]).await;
    chain.mine(1).await.unwrap();
    node.settle(&chain).await;
    assert_eq!((chain.holdings(ETH, id).await, chain.mempool().await), (Amount::ZERO, vec![]));
}

#[tokio::test]
async fn a_recall_is_answered_only_once_the_deposits_nonce_is_used_for_good() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let (node, id) = (chain.node(2).await, channel(1));
    let call = deposit(ETH, id, 0, 5);
    node.want(id, &call, None);
    chain.until_mempool(&[Some(&call)]).await;
    node.drop_want(id);
    node.recall(id);
    node.recall(channel(2));
    chain.until_mempool(&[None]).await;
    chain.mine(1).await.unwrap();
    node.settle(&chain).await;
    assert_eq!(node.seen().recalled, [channel(2)]);
    chain.mine(1).await.unwrap();
    node.until(|seen| seen.recalled == [channel(2), id]).await;
    assert_eq!(chain.holdings(ETH, id).await, Amount::ZERO);
}

#[tokio::test]
async fn a_transaction_that_the_provider_refuses_leaves_no_gap() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    let refused = const_hex::encode(channel(1).0);
    filter.refuse(move |method, params| {
        let is_it = method == "eth_sendRawTransaction" && params[0].to_string().contains(&refused);
        is_it.then_some("oversized data")
    });
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    for name in 1..=3 {
        node.want(channel(name), &deposit(ETH, channel(name), 0, 5), None);
    }
    node.until_held(channel(2), 5).await;
    node.until_held(channel(3), 5).await;
    node.until_health(|health| health.problems.concat().contains("oversized data")).await;
    assert_eq!(node.seen().failures, [(false, "oversized data".into())]);
    assert_eq!(chain.paid_for().await, 2);
}

#[tokio::test]
async fn without_gas_health_says_so_and_the_call_waits_for_it() {
    let chain = Chain::start().await;
    chain.set_balance(us().address(), 1000.into()).await.unwrap();
    let (node, ledger) = (chain.node(0).await, chain.ledger(1));
    node.want(ledger.id(), &ledger.checkpoint(2), Some(u64::MAX));
    let health = node.until_health(|health| health.problems.len() == 2).await;
    assert!(health.short_of_gas && health.caught_up && health.gas_balance == 1000.into());
    let failures = node.until(|seen| !seen.failures.is_empty()).await.failures;
    assert!(matches!(&failures[..], [(false, why)] if why.contains("lacks the funds")));

    chain.set_balance(us().address(), (GWEI * GWEI).into()).await.unwrap();
    node.until_report(ledger.id(), |report| report.confirmed.status.turn == 2).await;
    node.until_health(|health| !health.short_of_gas && health.problems.is_empty()).await;
}

#[tokio::test]
async fn token_deposits_are_approved_and_land_once_across_a_kill() {
    let chain = Chain::start().await;
    let token = chain.deploy(fixtures::TOKEN).await.unwrap();
    chain.mint(token, us().address(), 100.into()).await.unwrap();
    let options = Options { tokens: vec![token], ..chain.options(chain.ws_url()) };
    let node = Node::start(options.clone(), Seen::default()).await;

    // Neither is worth an approval.
    node.want(channel(1), &deposit(token, channel(1), 0, 101), None);
    node.want(channel(2), &deposit(token, channel(2), 1, 5), None);
    let failures = node.until(|seen| seen.failures.len() == 2).await.failures;
    assert!(failures[0].1.contains("lacks the tokens") && failures[1].0, "{failures:?}");

    chain.set_automine(false).await.unwrap();
    let calls = [1, 2].map(|name| deposit(token, channel(name), 0, 10 * name));
    node.want(channel(1), &calls[0], None);
    node.want(channel(2), &calls[1], None);
    node.settle(&chain).await;
    let stored = node.stop().await;
    chain.mine(1).await.unwrap();
    assert_eq!(chain.paid_for().await, 1);

    let node = Node::start(options, stored).await;
    until(async || chain.mempool().await.len(), |pending| *pending == 2).await;
    chain.mine(1).await.unwrap();
    node.until_held(channel(1), 10).await;
    node.until_held(channel(2), 20).await;
    node.settle(&chain).await;
    assert_eq!((chain.paid_for().await, chain.mempool().await), (3, vec![]));
    let words = [us().address().to_word(), chain.network.adjudicator.to_word()];
    let allowance = chain.read(token, "allowance(address,address)", &words).await.unwrap();
    assert_eq!(Amount::from_word(allowance), Amount::ZERO);
}

#[tokio::test]
async fn a_token_that_starts_to_charge_a_fee_is_not_deposited() {
    let chain = Chain::start().await;
    let token = chain.deploy(fixtures::TOKEN).await.unwrap();
    chain.mint(token, us().address(), 1000.into()).await.unwrap();
    let options = Options { tokens: vec![token], ..chain.options(chain.ws_url()) };
    let node = Node::start(options, Seen::default()).await;

    let upgrade = chain.deploy(fixtures::FEE_TOKEN).await.unwrap();
    let code = chain.ask("eth_getCode", json!([upgrade, "latest"])).await;
    chain.ask("anvil_setCode", json!([token, code])).await;
    chain.mine(1).await.unwrap();
    node.want(channel(1), &deposit(token, channel(1), 0, 1000), None);
    let failures = node.until(|seen| !seen.failures.is_empty()).await.failures;
    assert_eq!(failures, [(true, "it delivers less than was sent: 990 of 1000".into())]);
    assert_eq!(chain.paid_for().await, 0);
}
