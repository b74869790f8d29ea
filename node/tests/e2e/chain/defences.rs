//! A challenge is answered although most of the provider fails.

use std::{
    cell::RefCell,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use super::{proxy::Filter, *};

#[tokio::test]
async fn a_restart_under_a_rate_limit_in_unknown_words_answers_and_catches_up() {
    const LEDGERS: usize = 24;
    const PER_SECOND: usize = 15;
    let net = Net::start().await;
    let mut cheat = Cheat::prepare(&net).await;
    let (_, carol) = tokio::join!(cheat.bob.start(), net.node("carol", &[]));
    for _ in 1..LEDGERS {
        cheat.bob.open_ledger(&carol, ETH, 10, 0).await;
    }
    cheat.bob.stop().await;
    submit(&net, &cheat.stale).await;

    let (filter, served) = (Filter::start(&net.anvil).await, RefCell::new(Vec::<Instant>::new()));
    filter.refuse(move |_, _| {
        let mut served = served.borrow_mut();
        served.retain(|at| at.elapsed() < Duration::from_secs(1));
        let is_over = served.len() >= PER_SECOND;
        served.extend((!is_over).then(Instant::now));
        is_over.then_some("your plan's capacity is used up")
    });
    cheat.start_bob(filter.url()).await;
    cheat.until_answered(&net).await;
}

#[tokio::test]
async fn a_strangers_flood_of_logs_hides_no_challenge() {
    const MOST_LOGS: u64 = 4;
    let net = Net::start().await;
    let mut cheat = Cheat::prepare(&net).await;
    let (filter, flooded) = (Filter::start(&net.anvil).await, height(&net).await + 1);
    filter.refuse(move |method, params| {
        let end = |name| quantity(&params[0][name]);
        let is_all = method == "eth_getLogs" && params[0]["topics"][1].is_null();
        (is_all && (end("fromBlock")..=end("toBlock")).contains(&flooded)).then_some("too many")
    });
    cheat.start_bob(filter.url()).await;

    net.anvil.set_automine(false).await.unwrap();
    let flood = (0..=MOST_LOGS).map(|name| Call::Deposit {
        asset: ETH,
        channel: ChannelId(nitro_protocols::keccak(&name.to_be_bytes()).0),
        expected_held: Amount::ZERO,
        amount: Amount::ZERO,
    });
    for call in flood.chain([cheat.stale.clone()]) {
        let (from, to) = (Anvil::key(0).address(), net.network.adjudicator);
        let data = const_hex::encode_prefixed(abi::encode(&call));
        let sent = json!([{"from": from, "to": to, "data": data, "gas": "0x100000"}]);
        ask(&net, "eth_sendTransaction", sent).await;
    }
    net.anvil.mine(1).await.unwrap();
    net.anvil.set_automine(true).await.unwrap();
    cheat.until_answered(&net).await;
    cheat.bob.until_health(|_, it| it["status"] == "ok" && it["chain"]["lagBlocks"] == 0).await;
}

#[tokio::test]
async fn logs_that_a_lagging_backend_left_out_are_found_later() {
    let net = Net::start().await;
    let mut cheat = Cheat::prepare(&net).await;
    let filter = Filter::start(&net.anvil).await;
    let backend_head = Arc::new(AtomicU64::new(height(&net).await));
    let known = backend_head.clone();
    filter.rewrite(move |method, answer| {
        if let Some(logs) = answer.as_array_mut().filter(|_| method == "eth_getLogs") {
            logs.retain(|log| quantity(&log["blockNumber"]) <= known.load(Relaxed));
        }
    });
    cheat.start_bob(filter.url()).await;
    submit(&net, &cheat.stale).await;
    cheat.until_answered(&net).await;
    let says_so = |_, health: &Value| health["problems"].to_string().contains("no log");
    cheat.bob.until_health(says_so).await;

    backend_head.store(u64::MAX, Relaxed);
    cheat.bob.until_health(|_, health| health["status"] == "ok").await;
}

#[tokio::test]
async fn a_provider_without_logs_is_enough_to_answer_and_to_be_paid_out() {
    let net = Net::start().await;
    let mut cheat = Cheat::prepare(&net).await;
    let filter = Filter::start(&net.anvil).await;
    cheat.start_bob(filter.url()).await;
    filter.refuse(|method, _| (method == "eth_getLogs").then_some("not on this plan"));
    submit(&net, &cheat.stale).await;
    cheat.until_answered(&net).await;
    caught_up(&net, &cheat.bob).await;
    outwait(&net, &cheat.bob, cheat.ledger).await;
    assert_eq!(net.gain(&cheat.bob, ETH).await, 300);
}

#[tokio::test]
async fn a_node_that_old_block_times_keep_from_new_risk_still_defends() {
    let net = base().await;
    let mut cheat = Cheat::prepare(&net).await;
    let filter = Filter::start(&net.anvil).await;
    cheat.start_bob(filter.url()).await;
    filter.rewrite(|method, answer| {
        if method == "eth_getBlockByNumber" && answer.is_object() {
            answer["timestamp"] = format!("{:#x}", quantity(&answer["timestamp"]) - 700).into();
        }
    });
    cheat.bob.until_health(|_, health| health["status"] == "behind").await;
    submit(&net, &cheat.stale).await;
    cheat.until_answered(&net).await;
    assert_eq!(cheat.bob.health().await.1["status"], "behind");
}
