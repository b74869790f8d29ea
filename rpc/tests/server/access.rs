use std::sync::atomic::Ordering;

use serde_json::json;

use crate::{
    fixture::{Node, TOKEN},
    raw::{Socket, bearer, call, get_info, http},
};

#[tokio::test]
async fn the_token_is_taken_from_the_header_and_never_from_the_url() {
    let node = Node::start().await;
    for header in [bearer(TOKEN), format!("authorization: bearer  {TOKEN} ")] {
        let (status, answer) = http(node.addr, "POST /", &[&header], &get_info()).await;
        assert_eq!((status, &answer["result"]["chainId"]), (200, &json!(1337)), "{header}");
    }
    for line in ["POST /", "GET /metrics", "GET /backup"] {
        let (status, answer) = http(node.addr, &format!("{line}?token={TOKEN}"), &[], "").await;
        assert_eq!(status, 401, "{line}");
        assert!(answer["error"]["message"].as_str().unwrap().contains("Authorization: Bearer"));
    }
    let socket = Socket::handshake(node.addr, &format!("/?token={TOKEN}"), "", None).await;
    assert_eq!(socket.err(), Some(401));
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
        let socket = Socket::open_as(node.addr, token).await;
        assert_eq!(socket.err(), Some(401));
    }
    assert_eq!(http(node.addr, "POST /", &[], &dial).await.0, 401);
    assert_eq!(node.host.dials(), 0);
}

#[tokio::test]
async fn a_foreign_origin_is_refused_even_with_the_token() {
    let node = Node::start().await;
    let own = format!("http://{}", node.addr);
    for origin in ["https://pages.example", "null", "http://127.0.0.1", &format!("{own}.example")] {
        assert_eq!(Socket::handshake(node.addr, "/", TOKEN, Some(origin)).await.err(), Some(403));
        let headers = [&*format!("Origin: {origin}"), &*bearer(TOKEN)];
        assert_eq!(http(node.addr, "POST /", &headers, &get_info()).await.0, 403);
    }
    assert!(Socket::handshake(node.addr, "/", TOKEN, Some(&own)).await.is_ok());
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
    assert_eq!(http(node.addr, "GET /", &[&bearer(TOKEN)], "").await.0, 405);
}
