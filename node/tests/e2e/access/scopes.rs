use std::process::Stdio;

use ErrorKind::Forbidden;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{holder, refused, token};
use crate::{
    harness::*,
    raw::{call, post_with},
};

#[tokio::test]
async fn no_token_a_read_only_token_or_a_foreign_origin_cannot_pay() {
    let net = Net::start().await;
    let line = net.line(0, ETH, &["--allow-origin", "https://shop.example"]).await;
    let (alice, channel) = (line.payer(), line.open_channel(100).await);
    let bearer = |secret: String| format!("Authorization: Bearer {secret}\r\n");
    let reader = bearer(token(alice, "reader --scope read").await);
    let payer = bearer(token(alice, "payer --scope read,pay").await);
    let pay = call("nitro_pay", json!({ "channelId": channel, "amount": 1 }));
    for (headers, status, code) in [
        (String::new(), 401, -32001),
        (reader, 200, 1050),
        (format!("{payer}Origin: https://pages.example\r\n"), 403, -32001),
    ] {
        let (got, answer) = post_with(alice, &headers, &pay).await;
        assert_eq!((got, &answer["error"]["code"]), (status, &json!(code)), "{answer}");
    }
    let allowed = format!("{payer}Origin: https://shop.example\r\n");
    assert_eq!(post_with(alice, &allowed, &pay).await.1["result"]["paid"], "1");
}

#[tokio::test]
async fn a_scope_covers_only_its_side_of_a_channel_whatever_the_key() {
    let net = Net::start().await;
    let line = net.line(0, ETH, &[]).await;
    let (alice, bob, channel) = (line.payer(), line.payee(), line.open_channel(100).await);
    let scoped = async |node, scope| {
        holder(node, &token(node, &format!("{scope} --scope {scope}")).await).await
    };
    let (alice_pays, alice_receives) = (scoped(alice, "pay").await, scoped(alice, "receive").await);
    let (bob_pays, bob_receives) = (scoped(bob, "pay").await, scoped(bob, "receive").await);

    let create = CreateVoucher::new(channel, 9.into()).idempotency_key("voucher");
    let voucher = alice.create_voucher(create.clone()).await.unwrap();
    refused(alice_receives.create_voucher(create).await, Forbidden);
    let guess = GetObjective::new(format!("VirtualFund-{channel}").parse().unwrap());
    let other = CancelObjective::new(guess.objective_id).idempotency_key("voucher");
    refused(alice_pays.cancel_objective(other.clone()).await, ErrorKind::IdempotencyConflict);
    refused(alice_receives.cancel_objective(other).await, Forbidden);
    let ledger = format!("DirectFund-{}", line.ledgers[0]).parse().unwrap();
    refused(alice_pays.cancel_objective(CancelObjective::new(ledger)).await, Forbidden);

    bob_receives.receive_voucher(ReceiveVoucher::from(voucher).prepaid(9)).await.unwrap();
    bob_receives.charge(Charge::new(channel, "sale".into(), 9.into())).await.unwrap();
    let refund = Refund::new(channel, "sale".into()).idempotency_key("refund");
    refused(bob_pays.refund(refund.clone()).await, Forbidden);
    bob_receives.refund(refund.clone()).await.unwrap();
    refused(bob_pays.refund(refund).await, Forbidden);

    let close = CloseChannel::new(channel);
    refused(alice_receives.close_payment_channel(close.clone()).await, Forbidden);
    refused(bob_pays.close_payment_channel(close.clone()).await, Forbidden);
    refused(alice_pays.close_payment_channel(close.force(true)).await, Forbidden);
    let secret = token(alice, "shell --scope pay").await;
    let start = &channel.to_string()[..10];
    alice.shell(&["pay", start, "1", "--token", &secret]).await.ok();
    alice.shell(&["channel", "close", start, "--token", &secret]).await.ok();
    assert_eq!(bob.until_channel(channel, ChannelStatus::Complete).await.paid, 10.into());
}

#[tokio::test]
async fn receive_is_enough_for_a_paywall_and_pay_for_a_fetch() {
    let net = Net::start().await;
    let line = net.line(1, ETH, &[]).await;
    let (alice, bob) = (line.payer(), line.payee());
    let seller = token(bob, "shop --scope receive").await;
    let buyer = token(alice, "agent --scope pay --limit 25wei --expires 1h").await;

    // What it sells is the hub's health.
    let upstream = line.nodes[1].rpc_url().replace("ws://", "http://");
    let mut command = nitro();
    command.args(["paywall", "--json", "--listen", "127.0.0.1:0", "--price", "/*=10wei"]);
    command.args(["--upstream", &upstream, "--rpc-url", &bob.rpc_url(), "--token", &seller]);
    let mut paywall = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(paywall.stdout.take().unwrap()).lines();
    let started = within("a paywall's start", lines.next_line()).await.unwrap().unwrap();
    let started: Value = serde_json::from_str(&started).unwrap();

    let url = format!("{}/health", started["url"].as_str().unwrap());
    let args = ["fetch", &url, "--max-price", "10wei", "--token", &buyer];
    for _ in 0..2 {
        assert!(alice.shell(&args).await.json()["status"].is_string());
    }
    alice.shell(&args).await.fails_with("the token's limit leaves 5");
    let channels = bob.list_payment_channels(List::new()).await.unwrap().items;
    assert_eq!(channels.iter().map(|channel| int(channel.paid)).sum::<i128>(), 20);
}
