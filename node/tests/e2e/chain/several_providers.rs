//! A node with several providers, of which one fails or lies.

use super::{
    proxy::{Filter, Relay},
    *,
};

#[tokio::test]
async fn the_next_provider_takes_over_and_no_key_reaches_the_log() {
    let net = Net::start().await;
    let (first, second) = (Relay::start(&net.anvil).await, Relay::start(&net.anvil).await);
    let keyed = |relay: &Relay, scheme| {
        relay.url(scheme).replace("://", "://ann:s3cret%2Fword@") + "/?key=s3cretkey,s3cretmore"
    };
    first.set(proxy::Line::Cut);
    let flags = ["--chain-url", &keyed(&first, "ws"), "--chain-url", &keyed(&second, "http")];
    let (mut alice, bob) = tokio::join!(net.prepare("alice", &flags), net.node("bob", &[]));
    alice.env.insert("RUST_LOG", "trace".into());
    alice.start().await;
    alice.open_ledger(&bob, ETH, DEPOSIT, 0).await;

    first.set(proxy::Line::Up);
    second.set(proxy::Line::Cut);
    alice.open_ledger(&bob, ETH, DEPOSIT, 0).await;
    assert!(alice.log().contains(&second.url("http")));
    assert!(!alice.log().contains("s3cret"));
}

#[tokio::test]
async fn a_challenge_that_the_first_provider_hides_is_answered_through_the_second() {
    let net = Net::start().await;
    let mut cheat = Cheat::prepare(&net).await;
    let (stuck, before) = (Filter::start(&net.anvil).await, format!("{:#x}", height(&net).await));
    let block = ask(&net, "eth_getBlockByNumber", json!([before, false])).await;
    stuck.answer(move |method, _| (method == "eth_getBlockByNumber").then(|| Ok(block.clone())));
    cheat.start_bob(format!("{},{}", stuck.url(), net.anvil.http_url())).await;
    submit(&net, &cheat.stale).await;
    cheat.until_answered(&net).await;
}

#[tokio::test]
async fn a_deposit_that_one_provider_denies_does_not_count() {
    let net = Net::start().await;
    let denier = Filter::start(&net.anvil).await;
    // Of the words that a reading returns, only a deposit has this value.
    denier.rewrite(|method, answer| {
        if let Some(words) = answer.as_str().filter(|_| method == "eth_call") {
            *answer = words.replace(&format!("{DEPOSIT:064x}"), &"0".repeat(64)).into();
        }
    });
    let flags = ["--chain-url", &net.anvil.ws_url(), "--chain-url", &denier.url()];
    let (alice, hub) = tokio::join!(net.node("alice", &[]), net.node("hub", &flags));
    alice.connect_peer(ConnectPeer::new(hub.multiaddr())).await.unwrap();
    let params = CreateLedgerChannel::new(hub.address, DEPOSIT.into());
    let id = alice.create_ledger_channel(params).await.unwrap().channel_id;
    let health = hub.until_health(|_, health| health["status"] == "degraded").await;
    assert!(health["problems"].to_string().contains(&denier.url()), "{health}");
    assert_eq!(hub.ledger(id).await.status, ChannelStatus::Proposed);

    denier.rewrite(|_, _| {});
    hub.until_ledger(id, ChannelStatus::Open).await;
}

#[tokio::test]
async fn a_challenge_is_answered_although_the_first_provider_shows_it_as_over_or_harmless() {
    for lies_about_time in [true, false] {
        let net = Net::start().await;
        let mut cheat = Cheat::prepare(&net).await;
        let liar = Filter::start(&net.anvil).await;
        liar.rewrite(move |method, answer| match method {
            "eth_getBlockByNumber" if lies_about_time && answer.is_object() => {
                let time = quantity(&answer["timestamp"]) + 2 * CHALLENGE_DURATION;
                answer["timestamp"] = format!("{time:#x}").into();
            }
            // A status begins with its turn and its deadline, of six bytes each.
            "eth_call" if !lies_about_time => {
                *answer =
                    answer.as_str().unwrap().replace("0000000000010000", "0000000000030000").into();
            }
            _ => {}
        });
        cheat.start_bob(format!("{},{}", liar.url(), net.anvil.http_url())).await;
        submit(&net, &cheat.stale).await;
        cheat.until_answered(&net).await;
    }
}
