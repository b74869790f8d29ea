//! go-nitro's API, and TLS, on native nodes.

use serde_json::{Value, json};

use super::client::*;
use crate::harness::*;

async fn start(net: &Net, name: &str, flags: &[&str]) -> (Node, Trust) {
    let mut node = net.prepare(name, flags).await;
    let trust = Trust::install(&mut node);
    node.start().await;
    (node, trust)
}

fn lower(node: &Node) -> String {
    node.address.to_string().to_lowercase()
}

async fn completes(api: &V1, objective: &Value) {
    api.hears("objective_completed", |id| id == objective).await;
}

#[tokio::test]
async fn an_old_application_gets_enforceable_channels() {
    let net = Net::start().await;
    let flags = ["--go-nitro-rpc"];
    let ((alice, a), (bob, b)) =
        tokio::join!(start(&net, "alice", &flags), start(&net, "bob", &flags));
    let (a, b) = (V1::connect(rpc_host(&alice), &a).await, V1::connect(rpc_host(&bob), &b).await);
    alice.connect_peer(ConnectPeer::new(bob.multiaddr())).await.unwrap();
    assert_eq!(a.call("get_address", json!({})).await, alice.address.to_string());
    assert!(text(&a.call("version", json!({})).await).starts_with("nitro-rs "));

    let started =
        a.call("create_ledger_channel", opening(alice.address, bob.address, [4096, 255], 0)).await;
    let ledger = text(&started["ChannelId"]);
    assert_eq!(started, json!({ "Id": format!("DirectFunding-{ledger}"), "ChannelId": ledger }));
    completes(&a, &started["Id"]).await;
    let balance = json!({ "AssetAddress": ETH, "Me": lower(&alice), "Them": lower(&bob),
        "MyBalance": "0x1000", "TheirBalance": "0xff" });
    let shown = json!({ "ID": ledger, "Status": "Open", "Balance": balance });
    assert_eq!(a.call("get_ledger_channel", json!({ "Id": ledger })).await, shown);
    assert_eq!(a.call("get_all_ledger_channels", json!({})).await, json!([shown]));
    let mut pushed = a.hears("ledger_channel_updated", |payload| *payload == shown).await;
    assert!(pushed["id"].take().is_u64());
    let params = json!({ "authtoken": "", "payload": shown });
    let method = "ledger_channel_updated";
    assert_eq!(pushed, json!({ "jsonrpc": "2.0", "id": null, "method": method, "params": params }));

    // The payee's opening amount and the zero duration are what go-nitro's client sends.
    let started =
        a.call("create_payment_channel", opening(alice.address, bob.address, [100, 100], 0)).await;
    let id = text(&started["ChannelId"]);
    for api in [&a, &b] {
        completes(api, &json!(format!("VirtualFund-{id}"))).await;
    }
    assert!(bob.channel(id.parse().unwrap()).await.enforceable);
    let payment = json!({ "Amount": 10, "Channel": id });
    assert_eq!(a.call("pay", payment.clone()).await, payment);
    b.hears("payment_channel_updated", |payload| payload["Balance"]["PaidSoFar"] == "0xa").await;
    let voucher = a.call("create_voucher", json!({ "amount": 32, "channel": id })).await;
    assert_eq!((&voucher["ChannelId"], &voucher["Amount"]), (&json!(id), &json!(42)));
    for delta in [32, 0] {
        let received = b.call("receive_voucher", voucher.clone()).await;
        assert_eq!(received, json!({ "Total": 42, "Delta": delta }));
    }
    let balance = json!({ "AssetAddress": ETH, "Payer": lower(&alice), "Payee": lower(&bob),
        "PaidSoFar": "0x2a", "RemainingFunds": "0x3a" });
    let shown = json!({ "ID": id, "Status": "Open", "Balance": balance });
    assert_eq!(b.call("get_payment_channel", json!({ "Id": id })).await, shown);
    let funded = || b.call("get_payment_channels_by_ledger", json!({ "LedgerId": ledger }));
    assert_eq!(funded().await, json!([shown]));

    let closing = b.call("close_payment_channel", json!({ "ChannelId": id })).await;
    assert_eq!(closing, format!("VirtualDefund-{id}"));
    for api in [&a, &b] {
        completes(api, &closing).await;
    }
    assert_eq!(funded().await, json!([]));

    // go-nitro's command line waits for a ledger's end as if it were a payment channel.
    net.anvil.set_automine(false).await.unwrap();
    let closing = a.call("close_ledger_channel", json!({ "ChannelId": ledger })).await;
    assert_eq!(closing, format!("DirectDefunding-{ledger}"));
    assert_eq!(a.call("get_payment_channel", json!({ "Id": ledger })).await["Status"], "Closing");
    net.anvil.set_automine(true).await.unwrap();
    net.anvil.mine(1).await.unwrap();
    let is_over = |payload: &Value| payload["ID"] == ledger && payload["Status"] == "Complete";
    a.hears("payment_channel_updated", is_over).await;
    completes(&b, &closing).await;
    assert_eq!([net.gain(&alice, ETH).await, net.gain(&bob, ETH).await], [-42, 42]);
}

#[tokio::test]
async fn wrong_calls_get_go_nitros_codes_and_strangers_get_nothing() {
    let net = Net::start().await;
    let (mut node, trust) = start(&net, "alice", &["--go-nitro-rpc"]).await;
    let api = V1::connect(rpc_host(&node), &trust).await;
    let (me, other, id) = (node.address, Address([9; 20]), ChannelId([9; 32]));
    let pay = |amount: Value| api.request("pay", json!({ "Amount": amount, "Channel": id }));
    let open = |payload| api.request("create_ledger_channel", payload);
    for (request, code, cause) in [
        ("{".into(), -32700, "Parse error"),
        ("[]".into(), -32010, "request object"),
        (pay(1.into()).replace(r#""id":7"#, r#""id":"7""#), -32600, "Invalid Request"),
        (pay(1.into()).replace("2.0", "1.0"), -32600, "Invalid Request"),
        (api.request("nitro_getInfo", json!({})), -32601, "Method not found"),
        (pay(1.into()).replace(&api.token, &node.token()), -32008, "Invalid auth token"),
        (pay((-1).into()), -32009, "Amount"),
        (pay(0.into()), -32602, "zero"),
        (api.request("get_payment_channel", json!({})), -32602, "Id is missing"),
        (open(opening(other, other, [1, 1], 0)), -32602, "once each"),
        (open(opening(me, other, [1, 1], 5)), -32602, "challenge duration of 5 s"),
        (pay(1.into()), -32603, &id.to_string()),
    ] {
        let response: Value = serde_json::from_str(&api.post(&request).await).unwrap();
        assert_eq!(response["error"]["code"], code, "{request}: {response}");
        assert!(text(&response["error"]["message"]).contains(cause), "{request}: {response}");
    }

    let (host, ask) = (rpc_host(&node), api.request("get_auth_token", json!({})));
    assert_eq!(trust.http(&host, "GET /api/v1/health", "", "").await, (200, "OK".into()));
    for line in ["POST /api/v1", "GET /api/v1/subscribe"] {
        let (status, _) = trust.http(&host, line, "Origin: https://page.example\r\n", &ask).await;
        assert_eq!(status, 403);
    }
    let native = json!({ "jsonrpc": "2.0", "id": 1, "method": "nitro_getInfo" }).to_string();
    for (token, status) in [(api.token.clone(), 401), (node.token(), 200)] {
        let bearer = format!("Authorization: Bearer {token}\r\n");
        assert_eq!(trust.http(&host, "POST /", &bearer, &native).await.0, status);
    }
    node.shell(&["info"]).await.ok();

    node.stop().await;
    node.flags.clear();
    node.start().await;
    let (status, body) = trust.http(&rpc_host(&node), "POST /api/v1", "", &ask).await;
    assert!(status == 404 && body.contains("--go-nitro-rpc"), "{status} {body}");
}

#[tokio::test]
async fn a_bad_certificate_is_named_before_anything_is_written() {
    let net = Net::start().await;
    let (mut node, mut other) = (net.prepare("a", &[]).await, net.prepare("b", &[]).await);
    let _ = (Trust::install(&mut node), Trust::install(&mut other));
    for (variable, path, cause) in [
        ("NITRO_TLS_KEY", other.path("key.pem"), "do not go together"),
        ("NITRO_TLS_KEY", node.path("cert.pem"), "no unencrypted private key"),
        ("NITRO_TLS_CERT", node.path("key.pem"), "no certificate"),
        ("NITRO_TLS_CERT", node.path("missing.pem"), "missing.pem"),
        ("NITRO_TLS_KEY", "".into(), "both or neither"),
    ] {
        Ran::of(node.command().env(variable, path)).await.fails_with(cause);
    }
    assert!(!node.data_dir().exists());
}
