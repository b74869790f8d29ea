use std::time::Duration;

use nitro_rpc::{Client, ErrorKind, Scope, server::Limits};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    fixture::{Node, TOKEN, in_time},
    raw::{Socket, call, get_info, http, post},
};

fn assert_refused(answer: &Value, code: i32, limit: usize) {
    let error = &answer["error"];
    assert_eq!(
        (&error["code"], &error["data"]["limit"]),
        (&json!(code), &json!(limit)),
        "{answer}"
    );
}

/// Waits until the node has room for another connection.
async fn admitted(node: &Node) -> Socket {
    in_time(async {
        loop {
            match Socket::open_as(node.addr, TOKEN).await {
                Ok(socket) => return socket,
                Err(status) => assert_eq!(status, 503),
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await
}

#[tokio::test]
async fn an_oversized_request_is_refused_and_the_next_is_served() {
    let node = Node::limited(Limits { request_bytes: 1000, ..Limits::default() }).await;
    let mut socket = Socket::open(node.addr).await;
    let padded = |bytes: usize| get_info() + &" ".repeat(bytes - get_info().len());
    for bytes in [1001, 5_000_000] {
        assert_refused(&socket.ask(&padded(bytes)).await, -32007, 1000);
        let (status, answer) = post(node.addr, &padded(bytes)).await;
        assert_eq!(status, 413);
        assert_refused(&answer, -32007, 1000);
    }
    assert_eq!(socket.ask(&padded(1000)).await["result"]["chainId"], 1337);
}

#[tokio::test]
async fn a_connection_beyond_the_limit_is_told_so_until_another_closes() {
    let node = Node::limited(Limits { connections: 2, ..Limits::default() }).await;
    let (first, _second) = (Socket::open(node.addr).await, Socket::open(node.addr).await);
    let (status, answer) = post(node.addr, &get_info()).await;
    assert_eq!(status, 503);
    assert_refused(&answer, 1015, 2);
    let error = Client::connect(&node.addr.to_string(), TOKEN).await.unwrap_err();
    assert_eq!(error.kind(), Some(ErrorKind::Busy));
    assert_eq!(http(node.addr, "GET /health", &[], "").await.1, json!({ "ready": false }));

    drop(first);
    assert_eq!(admitted(&node).await.ask(&get_info()).await["result"]["chainId"], 1337);
}

#[tokio::test]
async fn sockets_without_a_token_keep_nobody_out() {
    let node = Node::limited(Limits { connections: 20, ..Limits::default() }).await;
    let (_, reader) = node.token("reader", &[Scope::Read]).await;
    let (mut earlier, mut idle) = (Socket::open(node.addr).await, Vec::new());
    // Nothing, half a head, and a refused request whose body never comes.
    let starts = ["", "GET / HT", "POST / HTTP/1.1\r\nHost: node\r\nContent-Length: 9\r\n\r\n"];
    for start in starts.iter().cycle().take(150) {
        let mut socket = TcpStream::connect(node.addr).await.unwrap();
        socket.write_all(start.as_bytes()).await.unwrap();
        idle.push(socket);
    }

    assert_eq!(post(node.addr, &get_info()).await.0, 200);
    assert_eq!(http(node.addr, "GET /health", &[], "").await.1, json!({ "ready": false }));
    let mut later = Socket::open_as(node.addr, &reader).await.unwrap();
    for socket in [&mut earlier, &mut later] {
        assert_eq!(socket.ask(&get_info()).await["result"]["chainId"], 1337);
    }
    // The oldest has made room.
    assert_eq!(in_time(idle[0].read(&mut [0])).await.unwrap(), 0);
}

#[tokio::test]
async fn a_token_cannot_take_the_places_from_which_it_could_be_revoked() {
    let node = Node::limited(Limits { connections: 20, ..Limits::default() }).await;
    let (mut admin, mut held) = (Socket::open(node.addr).await, Vec::new());
    let create = call(1, "nitro_createToken", json!({ "name": "leaked", "scopes": ["read"] }));
    let created = admin.ask(&create).await;
    let secret = created["result"]["secret"].as_str().unwrap();
    while let Ok(socket) = Socket::open_as(node.addr, secret).await {
        held.push(socket);
    }
    assert_eq!(held.len(), 18);
    assert_eq!(admitted(&node).await.ask(&get_info()).await["result"]["chainId"], 1337);
}

#[tokio::test]
async fn lists_beyond_their_room_are_refused_and_other_calls_are_not() {
    let node = Node::limited(Limits { list_bytes: 500, ..Limits::default() }).await;
    node.token("one", &[Scope::Read]).await;
    let list = call(1, "nitro_listTokens", json!([]));
    let batch = format!("[{list},{list},{list},{list},{}]", get_info());
    let mut socket = Socket::open(node.addr).await;
    for answers in [post(node.addr, &batch).await.1, socket.ask(&batch).await] {
        assert_eq!(answers[0]["result"][0]["name"], "one");
        assert_refused(&answers[3], 1015, 500);
        assert_eq!(answers[4]["result"]["chainId"], 1337);
    }
    // What has been read takes no room.
    for _ in 0..4 {
        socket.ask(&get_info()).await;
        assert_eq!(socket.ask(&list).await["result"][0]["name"], "one");
    }
}

#[tokio::test]
async fn a_call_beyond_those_in_flight_is_refused_and_never_run() {
    let wait_for_room = Duration::from_millis(20);
    let node =
        Node::limited(Limits { calls_in_flight: 2, wait_for_room, ..Limits::default() }).await;
    let mut socket = Socket::open(node.addr).await;
    let slow = |id| call(id, "nitro_connectPeer", json!({ "multiaddr": "slow" }));
    socket.send(&slow(1)).await;
    socket.send(&slow(2)).await;
    let refusal = socket.ask(&slow(3)).await;
    assert_eq!(refusal["id"], 3);
    assert_refused(&refusal, 1015, 2);
    assert_refused(&post(node.addr, &format!("[{0},{0},{0}]", slow(4))).await.1, 1015, 2);

    node.host.released.send_replace(true);
    for _ in 0..2 {
        assert!(socket.next().await.unwrap()["result"].is_object());
    }
    assert_eq!(node.host.dials(), 2);
}

#[tokio::test]
async fn a_subscription_beyond_the_limit_is_refused() {
    let node = Node::limited(Limits { subscriptions: 1, ..Limits::default() }).await;
    let mut socket = Socket::open(node.addr).await;
    let subscribe = call(1, "nitro_subscribe", json!({}));
    assert!(socket.ask(&subscribe).await["result"].is_u64());
    assert_refused(&socket.ask(&subscribe).await, 1015, 1);
}

#[tokio::test]
async fn a_client_that_answers_no_ping_loses_its_place() {
    let ping_interval = Duration::from_millis(500);
    let node = Node::limited(Limits { connections: 1, ping_interval, ..Limits::default() }).await;
    let mut silent = Socket::open(node.addr).await;
    drop(admitted(&node).await);
    assert_eq!(silent.next().await, None);

    let mut mute = TcpStream::connect(node.addr).await.unwrap();
    in_time(mute.read_to_end(&mut Vec::new())).await.unwrap();
}

#[tokio::test]
async fn a_client_that_answers_pings_may_idle() {
    let ping_interval = Duration::from_secs(1);
    let node = Node::limited(Limits { ping_interval, ..Limits::default() }).await;
    let client = node.client().await;
    tokio::time::sleep(4 * ping_interval).await;
    assert_eq!(client.get_info().await.unwrap().chain_id, 1337);
}

#[tokio::test]
async fn a_head_beyond_its_limit_is_refused() {
    let node = Node::start().await;
    for (bytes, status) in [(60_000, "503"), (70_000, "431")] {
        let request = format!("GET /health HTTP/1.1\r\nX-Pad: {}\r\n\r\n", "x".repeat(bytes));
        assert_eq!(&crate::raw::head(node.addr, &request).await[9..12], status);
    }
}
