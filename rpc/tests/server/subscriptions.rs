//! How subscriptions begin and end, and how the server stops.

use std::time::{Duration, Instant};

use nitro_rpc::{ConnectPeer, Error, EventData, Subscribe};
use serde_json::json;
use tokio::{net::TcpStream, time::timeout};

use crate::{
    fixture::{ADDRESS, Node, in_time},
    raw::{Socket, call, post},
};

#[tokio::test]
async fn only_a_live_subscription_gets_the_shutdown() {
    let node = Node::start().await;
    let (mut socket, mut stranger) = (Socket::open(node.addr).await, Socket::open(node.addr).await);
    let mut ids = Vec::new();
    for _ in 0..4 {
        ids.push(socket.ask(&call(1, "nitro_subscribe", json!([]))).await["result"].take());
    }
    let unsubscribe = |params| call(2, "nitro_unsubscribe", params);
    let (bare, wrapped) = (json!({ "subscription": ids[1] }), json!([{ "subscription": ids[2] }]));
    for params in [json!([ids[0]]), bare, wrapped] {
        assert_eq!(socket.ask(&unsubscribe(params.clone())).await["result"], true);
        assert_eq!(socket.ask(&unsubscribe(params)).await["result"], false);
    }
    assert_eq!(stranger.ask(&unsubscribe(json!([ids[3]]))).await["result"], false);

    node.stop().await;
    let event = socket.next().await.unwrap();
    let result = &event["params"]["result"];
    assert_eq!(event["method"], "nitro_subscription");
    assert_eq!((&event["params"]["subscription"], &result["type"]), (&ids[3], &json!("shutdown")));
    assert!(result["seq"].is_u64() && result["data"]["reason"].is_string(), "{event}");
    assert_eq!(socket.next().await, None);
}

#[tokio::test]
async fn a_wrong_subscription_is_refused_with_its_cause() {
    let node = Node::start().await;
    let wrong = call(1, "nitro_subscribe", json!({ "after": "yesterday" }));
    let answer = Socket::open(node.addr).await.ask(&wrong).await;
    assert_eq!(answer["error"]["data"]["field"], "after");
    let (_, answer) = post(node.addr, &call(1, "nitro_subscribe", json!({}))).await;
    assert!(answer["error"]["message"].as_str().unwrap().contains("needs a websocket"));
}

#[tokio::test]
async fn a_stalled_client_neither_hangs_the_stop_nor_costs_another_its_shutdown() {
    let node = Node::start().await;
    let mut events = node.client().await.subscribe(Subscribe::new()).await.unwrap();
    let _mute = TcpStream::connect(node.addr).await.unwrap();
    let mut stalled = Socket::open(node.addr).await;
    stalled.send(&call(1, "nitro_subscribe", json!({}))).await;
    // Each answer repeats the long multiaddr. The server stops reading once it cannot write.
    let echo = call(2, "nitro_connectPeer", json!({ "multiaddr": "x".repeat(20_000) }));
    while timeout(Duration::from_millis(500), stalled.send(&echo)).await.is_ok() {
        assert!(node.host.dials() < 5000, "the server reads without limit");
    }

    let start = Instant::now();
    node.stop().await;
    assert!(start.elapsed() < Duration::from_secs(5));
    let last = in_time(events.next()).await.unwrap().unwrap();
    assert!(matches!(last.data, EventData::Shutdown { .. }));
    assert!(events.next().await.is_none());
}

#[tokio::test]
async fn a_call_in_flight_is_answered_while_the_server_stops() {
    let node = Node::start().await;
    let (client, host, addr) = (node.client().await, node.host.clone(), node.addr);
    let over_http = call(1, "nitro_connectPeer", json!({ "multiaddr": "slow" }));
    let stop = async {
        host.has_dialled(2).await;
        tokio::join!(biased; node.server.stop(), async { host.released.send_replace(true) })
    };
    let (connected, (status, answer), _) =
        tokio::join!(client.connect_peer(ConnectPeer::new("slow")), post(addr, &over_http), stop);
    assert_eq!(connected.unwrap().address, ADDRESS);
    assert_eq!((status, &answer["result"]["address"]), (200, &json!(ADDRESS)));
}

#[tokio::test]
async fn a_cut_connection_ends_calls_and_subscriptions_with_an_error() {
    let node = Node::start().await;
    let client = node.client().await;
    let mut events = client.subscribe(Subscribe::new()).await.unwrap();
    let cut = async {
        node.host.has_dialled(1).await;
        drop(node.server);
    };
    let (answer, ()) = tokio::join!(in_time(client.connect_peer(ConnectPeer::new("slow"))), cut);
    assert!(matches!(answer, Err(Error::Connection(_))), "{answer:?}");
    assert!(matches!(in_time(events.next()).await, Some(Err(Error::Connection(_)))));
    assert!(events.next().await.is_none());
}
