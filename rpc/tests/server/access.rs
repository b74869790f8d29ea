use std::sync::atomic::Ordering;

use serde_json::json;

use crate::{
    fixture::{Node, TOKEN},
    raw::{Socket, call, get_info, http},
};

#[tokio::test]
async fn the_token_is_taken_from_the_header_or_the_query() {
    let node = Node::start().await;
    let (header, sloppy) =
        (format!("Authorization: Bearer {TOKEN}"), format!("authorization: bearer  {TOKEN} "));
    let in_query = format!("POST /?x=1&token={TOKEN}%0A");
    for (line, headers) in [("POST /", &[&*header][..]), ("POST /", &[&*sloppy]), (&in_query, &[])]
    {
        let (status, answer) = http(node.addr, line, headers, &get_info()).await;
        assert_eq!((status, &answer["result"]["chainId"]), (200, &json!(1337)), "{headers:?}");
    }
}

#[tokio::test]
async fn a_missing_or_wrong_token_reaches_no_method() {
    let node = Node::start().await;
    let dial = call(1, "nitro_connectPeer", json!({ "multiaddr": "nowhere" }));
    let longer = format!("{TOKEN}0");
    for (token, cause) in [("", "missing"), (&TOKEN[1..], "wrong"), (&longer, "wrong")] {
        let header = format!("Authorization: Bearer {token}");
        let (status, answer) = http(node.addr, "POST /", &[&header], &dial).await;
        let message = answer["error"]["message"].as_str().unwrap();
        assert_eq!((status, &answer["error"]["code"]), (401, &json!(-32001)));
        assert!(message.contains(cause) && !message.contains(&TOKEN[1..]), "{message}");
        let socket = Socket::handshake(node.addr, &format!("/?token={token}"), None).await;
        assert_eq!(socket.err(), Some(401));
    }
    assert_eq!(http(node.addr, "POST /", &[], &dial).await.0, 401);
    assert_eq!(node.host.dials(), 0);
}

#[tokio::test]
async fn a_foreign_origin_is_refused_even_with_the_token() {
    let node = Node::start().await;
    let (path, own) = (format!("/?token={TOKEN}"), format!("http://{}", node.addr));
    for origin in ["https://pages.example", "null", "http://127.0.0.1", &format!("{own}.example")] {
        assert_eq!(Socket::handshake(node.addr, &path, Some(origin)).await.err(), Some(403));
        let header = format!("Origin: {origin}");
        assert_eq!(http(node.addr, &format!("POST {path}"), &[&header], &get_info()).await.0, 403);
    }
    assert!(Socket::handshake(node.addr, &path, Some(&own)).await.is_ok());
}

#[tokio::test]
async fn health_needs_no_token() {
    let node = Node::start().await;
    assert_eq!(http(node.addr, "GET /health", &[], "").await, (503, json!({ "ready": false })));
    node.host.ready.store(true, Ordering::Relaxed);
    assert_eq!(http(node.addr, "GET /health", &[], "").await, (200, json!({ "ready": true })));
}

#[tokio::test]
async fn another_path_or_verb_is_refused() {
    let node = Node::start().await;
    assert_eq!(http(node.addr, "POST /rpc", &[], &get_info()).await.0, 404);
    assert_eq!(http(node.addr, &format!("GET /?token={TOKEN}"), &[], "").await.0, 405);
}
