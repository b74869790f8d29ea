//! Requests and answers, which are the same over a websocket and over HTTP.

use serde_json::{Value, json};

use crate::{
    fixture::Node,
    raw::{Socket, call, get_info, post},
};

async fn ask_both_ways(node: &Node, socket: &mut Socket, request: &str) -> Value {
    let answer = socket.ask(request).await;
    assert_eq!(post(node.addr, request).await, (200, answer.clone()));
    answer
}

#[tokio::test]
async fn parameters_are_bare_or_alone_in_an_array() {
    let node = Node::start().await;
    let mut socket = Socket::open(node.addr).await;
    for params in [json!({ "multiaddr": "x" }), json!([{ "multiaddr": "x" }])] {
        let request = call(5, "nitro_connectPeer", params);
        let error =
            json!({ "code": 1017, "message": "nobody is there", "data": { "multiaddr": "x" } });
        let answer = ask_both_ways(&node, &mut socket, &request).await;
        assert_eq!(answer, json!({ "jsonrpc": "2.0", "id": 5, "error": error }));
    }
    for params in ["", r#","params":null"#, r#","params":[]"#, r#","params":{}"#] {
        let request = format!(
            "\u{feff}{{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":\"nitro_getInfo\"{params}}}\r\n"
        );
        let answer = ask_both_ways(&node, &mut socket, &request).await;
        assert_eq!(answer["id"], "a");
        for field in ["address", "peerId", "multiaddrs", "chainId", "version"] {
            assert!(!answer["result"][field].is_null(), "{field}: {answer}");
        }
    }
}

#[tokio::test]
async fn a_malformed_request_is_told_the_cause_and_keeps_its_connection() {
    let node = Node::start().await;
    let mut socket = Socket::open(node.addr).await;
    let pay = call(3, "nitro_pay", json!({ "channelId": "0xabc", "amount": 1 }));
    for (request, id, code, cause) in [
        ("", None, -32700, "not JSON"),
        (r#"{"jsonrpc":"2.0","id":1,"meth"#, None, -32700, "EOF"),
        ("5", None, -32600, "a call is an object"),
        ("[]", None, -32600, "empty"),
        (r#"{"id":1,"method":"nitro_getInfo"}"#, Some(1), -32600, "jsonrpc"),
        (r#"{"jsonrpc":"2.0","id":1,"method":7}"#, Some(1), -32600, "method"),
        (r#"{"jsonrpc":"2.0","id":{},"method":"nitro_getInfo"}"#, None, -32600, "id"),
        (&call(2, "nitro_fly", json!({})), Some(2), -32601, "nitro_fly"),
        (&pay, Some(3), -32602, "channelId: a channel id has 64 hex digits, not 3"),
        (&call(4, "nitro_getInfo", json!({ "all": true })), Some(4), -32602, "all"),
        (&call(5, "nitro_pay", json!([1, 2])), Some(5), -32602, "one object"),
    ] {
        let answer = ask_both_ways(&node, &mut socket, request).await;
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&json!(id), &json!(code)));
        assert!(answer["error"]["message"].as_str().unwrap().contains(cause), "{answer}");
    }
}

#[tokio::test]
async fn a_batch_answers_each_call_that_has_an_id() {
    let node = Node::start().await;
    let mut socket = Socket::open(node.addr).await;
    let silent = r#"{"jsonrpc":"2.0","method":"nitro_connectPeer","params":{"multiaddr":"x"}}"#;
    let subscribe = call(2, "nitro_subscribe", json!({}));
    let batch = format!("[{},{silent},7,{subscribe}]", get_info());
    let answers = ask_both_ways(&node, &mut socket, &batch).await;
    let outcomes = answers.as_array().unwrap().iter().map(|a| json!([a["id"], a["error"]["code"]]));
    assert_eq!(Value::from_iter(outcomes), json!([[1, null], [null, -32600], [2, -32600]]));

    assert_eq!(post(node.addr, silent).await, (204, Value::Null));
    assert_eq!(node.host.dials(), 3);
}

#[tokio::test]
async fn a_waiting_call_delays_no_other() {
    let node = Node::start().await;
    let mut socket = Socket::open(node.addr).await;
    socket.send(&call(9, "nitro_connectPeer", json!({ "multiaddr": "slow" }))).await;
    assert_eq!(socket.ask(&get_info()).await["id"], 1);
    node.host.released.send_replace(true);
    assert_eq!(socket.next().await.unwrap()["id"], 9);
}

#[tokio::test]
async fn any_number_is_an_id() {
    let node = Node::start().await;
    let mut socket = Socket::open(node.addr).await;
    for text in ["-1", "1.5", "1e3", "18446744073709551616", r#""-1""#] {
        let id: Value = serde_json::from_str(text).unwrap();
        let call = |method: &str| format!(r#"{{"jsonrpc":"2.0","id":{text},"method":{method}}}"#);
        for (method, has_result) in
            [(r#""nitro_listTokens""#, true), (r#""nitro_fly""#, false), ("7", false)]
        {
            let answer = ask_both_ways(&node, &mut socket, &call(method)).await;
            assert_eq!((&answer["id"], answer.get("result").is_some()), (&id, has_result));
            let batch = ask_both_ways(&node, &mut socket, &format!("[{}]", call(method))).await;
            assert_eq!(batch, json!([answer]));
        }
        let refused = socket.ask(&call(r#""nitro_subscribe","params":{"odd":1}"#)).await;
        assert_eq!((&refused["id"], &refused["error"]["code"]), (&id, &json!(-32602)));
        let subscribed = socket.ask(&call(r#""nitro_subscribe""#)).await;
        assert_eq!((&subscribed["id"], subscribed["result"].is_u64()), (&id, true));
    }
    // Those subscriptions get their events.
    node.stop().await;
    for _ in 0..5 {
        assert_eq!(socket.next().await.unwrap()["params"]["result"]["type"], "shutdown");
    }
}
