//! A wrong call gets an error that names its cause, and changes nothing.

use nitro_protocols::Voucher as SignedVoucher;
use serde_json::{Value, json};

use crate::{
    harness::*,
    raw::{Socket, call, post, post_with},
};

const STRANGER: Address = Address([0x77; 20]);
const UNKNOWN: ChannelId = ChannelId([0x77; 32]);

/// Every channel and objective of every node, with its last event's `seq`, and the chain's height.
async fn everything(net: &Net, line: &Line) -> Vec<Value> {
    let mut all = vec![net.anvil.request("eth_blockNumber", json!([])).await.unwrap()];
    for node in &line.nodes {
        for list in
            ["nitro_listLedgerChannels", "nitro_listPaymentChannels", "nitro_listObjectives"]
        {
            let page = post(node, &call(list, json!({}))).await["result"].take();
            assert!(page["items"][0].is_object(), "{list}: {page}");
            all.push(page);
        }
    }
    all
}

/// Where a call goes, its method and parameters, and the kind and a word of its error.
type Case<'a> = (&'a Node, &'a str, Value, ErrorKind, &'a str);

#[rustfmt::skip]
fn cases(line: &Line, open: ChannelId, closed: ChannelId) -> Vec<Case<'_>> {
    use ErrorKind::*;

    let [alice, hub, bob] = &line.nodes[..] else { unreachable!() };
    let (a, h, b, ledger) = (alice.address, hub.address, bob.address, line.ledgers[0]);
    let voucher = |total: u64, signer: &Node| {
        let signature = SignedVoucher::sign(open, total.into(), &signer.key).signature;
        json!({ "channelId": open, "total": total, "signature": signature })
    };
    let (unknown, funded) = (format!("VirtualFund-{UNKNOWN}"), format!("VirtualFund-{open}"));
    vec![
        (alice, "createLedgerChannel", json!({ "counterparty": "0x12", "amount": 1 }), InvalidParams, "counterparty"),
        (alice, "createLedgerChannel", json!({ "counterparty": a, "amount": 1 }), InvalidParams, "self"),
        (alice, "createLedgerChannel", json!({ "counterparty": STRANGER, "amount": 1 }), UnknownPeer, "0x7777"),
        (alice, "createLedgerChannel", json!({ "counterparty": h, "amount": 0 }), InvalidParams, "zero"),
        (alice, "createLedgerChannel", json!({ "counterparty": h, "amount": format!("1{:030}", 0) }), InsufficientFunds, "wallet"),
        (alice, "createLedgerChannel", json!({ "counterparty": h, "amount": 1, "theirAmount": Amount::MAX }), InvalidParams, "256"),
        (alice, "createLedgerChannel", json!({ "counterparty": h, "amount": 1, "asset": STRANGER }), InvalidParams, "0x7777"),
        (alice, "createLedgerChannel", json!({ "counterparty": h, "amount": 1, "challengeDuration": 0 }), InvalidParams, "challenge"),
        (alice, "createPaymentChannel", json!({ "payee": "bob", "amount": 1 }), InvalidParams, "payee"),
        (alice, "createPaymentChannel", json!({ "payee": b, "amount": 0, "intermediaries": [h] }), InvalidParams, "zero"),
        (alice, "createPaymentChannel", json!({ "payee": b, "amount": DEPOSIT, "intermediaries": [h] }), InsufficientFunds, "ledger"),
        (alice, "createPaymentChannel", json!({ "payee": b, "amount": 1, "intermediaries": [h, h] }), InvalidParams, "twice"),
        (alice, "createPaymentChannel", json!({ "payee": b, "amount": 1, "intermediaries": [STRANGER] }), NoLedger, "0x7777"),
        (alice, "pay", json!({ "channelId": UNKNOWN, "amount": 1 }), UnknownChannel, "0x7777"),
        (alice, "pay", json!({ "channelId": ledger, "amount": 1 }), UnknownChannel, "ledger"),
        (alice, "pay", json!({ "channelId": closed, "amount": 1 }), WrongStatus, "Complete"),
        (alice, "pay", json!({ "channelId": open, "amount": 0 }), InvalidParams, "zero"),
        (alice, "pay", json!({ "channelId": open, "amount": -1 }), InvalidParams, "amount"),
        (alice, "pay", json!({ "channelId": open, "amount": 91 }), InsufficientFunds, "90"),
        (alice, "pay", json!({ "channelId": open, "amount": Amount::MAX }), InsufficientFunds, "90"),
        (alice, "pay", json!({ "channelId": open, "total": 101 }), InsufficientFunds, "90"),
        (alice, "pay", json!({ "channelId": open }), InvalidParams, "total"),
        (alice, "pay", json!({ "channelId": open, "amount": 1, "total": 11 }), InvalidParams, "total"),
        (alice, "pay", json!({ "channelId": open, "amount": 1, "wait": true }), InvalidParams, "wait"),
        (alice, "pay", json!({ "channelId": open, "amount": 1, "idempotencyKey": "used" }), IdempotencyConflict, "key"),
        (hub, "pay", json!({ "channelId": open, "amount": 1 }), WrongRole, "payer"),
        (bob, "pay", json!({ "channelId": open, "amount": 1 }), WrongRole, "payer"),
        (alice, "createVoucher", json!({ "channelId": open, "amount": 91 }), InsufficientFunds, "90"),
        (bob, "createVoucher", json!({ "channelId": open, "amount": 1 }), WrongRole, "payer"),
        (alice, "receiveVoucher", voucher(20, alice), WrongRole, "payee"),
        (bob, "receiveVoucher", voucher(20, hub), InvalidVoucher, "payer"),
        (bob, "receiveVoucher", voucher(101, alice), InvalidVoucher, "100"),
        (alice, "closePaymentChannel", json!({ "channelId": UNKNOWN }), UnknownChannel, "0x7777"),
        (alice, "closeLedgerChannel", json!({ "channelId": open }), UnknownChannel, "payment channel"),
        (alice, "closeLedgerChannel", json!({ "channelId": ledger }), LedgerInUse, "funds"),
        (alice, "getLedgerChannel", json!({ "channelId": UNKNOWN }), UnknownChannel, "0x7777"),
        (alice, "getObjective", json!({ "objectiveId": unknown }), UnknownObjective, "0x7777"),
        (alice, "cancelObjective", json!({ "objectiveId": funded }), WrongStatus, "Completed"),
        (alice, "listObjectives", json!({ "status": "Open" }), InvalidParams, "Running"),
        (alice, "listObjectives", json!({ "after": "yesterday" }), InvalidParams, "after"),
        (alice, "connectPeer", json!({ "multiaddr": "bob" }), InvalidParams, "multiaddr"),
    ]
}

#[tokio::test]
async fn a_wrong_call_names_its_cause_and_changes_nothing() {
    let net = Net::start().await;
    let line = net.line(1, ETH, &[]).await;
    let (alice, closed) = (line.payer(), line.open_channel(100).await);
    line.close_channel(0, closed).await;
    let open = line.open_channel(100).await;
    let pay = Pay::new(open).amount(10).wait_for_payee(true).idempotency_key("used");
    alice.pay(pay).await.unwrap();
    let before = everything(&net, &line).await;

    let mut wrong = Vec::new();
    for (node, method, params, kind, word) in cases(&line, open, closed) {
        let answer = post(node, &call(&format!("nitro_{method}"), params.clone())).await;
        let message = answer["error"]["message"].as_str().unwrap_or_default();
        if answer["error"]["code"] != kind.code() || !message.contains(word) {
            wrong.push(format!("{method} {params}: wanted {kind:?} with {word:?}, got {answer}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));

    let pay = call("nitro_pay", json!({ "channelId": open, "amount": 1 }));
    let (cut, oversized) = (&pay[..pay.len() - 1], pay.clone() + &" ".repeat(1 << 20));
    let mut socket = Socket::open(alice).await;
    for (request, code, word) in [(cut, -32700, "not JSON"), (&oversized, -32007, "1048576")] {
        for answer in [post(alice, request).await, socket.ask(request).await] {
            assert_eq!(answer["error"]["code"], code);
            assert!(answer["error"]["message"].as_str().unwrap().contains(word), "{answer}");
        }
    }

    assert_eq!(everything(&net, &line).await, before);
    assert_eq!(socket.ask(&pay).await["result"], json!({ "paid": "11", "remaining": "89" }));
}

#[tokio::test]
async fn paying_without_the_token_or_from_a_foreign_origin_is_refused() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let channel = line.open_channel(100).await;
    let alice = &mut line.nodes[0];
    alice.stop().await;
    alice.env.insert("NITRO_LOG", "trace".into());
    alice.start().await;

    let (pay, token) =
        (call("nitro_pay", json!({ "channelId": channel, "amount": 1 })), alice.token());
    for (headers, status) in [
        (String::new(), 401),
        (format!("Authorization: Bearer {token}0\r\n"), 401),
        (format!("Authorization: Bearer {token}\r\nOrigin: https://pages.example\r\n"), 403),
    ] {
        assert_eq!(post_with(alice, &headers, &pay).await.0, status);
    }
    assert_eq!(Socket::open(alice).await.ask(&pay).await["result"]["paid"], "1");
    alice.stop().await;
    assert!(!alice.log().contains(&token), "the token is in the log");
}
