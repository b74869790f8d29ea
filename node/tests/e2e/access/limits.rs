use ErrorKind::{InsufficientFunds, PriceTooHigh, SpendingLimit};
use futures::future::join_all;

use super::{get, holder, refused, token};
use crate::harness::*;

async fn spent(client: &Client) -> i128 {
    int(client.get_access().await.unwrap().token.unwrap().limits.unwrap()[0].spent)
}

#[tokio::test]
async fn every_way_of_paying_is_debited_once_and_stops_at_the_limit() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let (channel, small) = tokio::join!(line.open_channel(1000), line.open_channel(2));
    let alice = &mut line.nodes[0];
    let secret = token(alice, "agent --scope pay --limit 100wei --idempotency-key made").await;
    let agent = holder(alice, &secret).await;
    let pay = || Pay::new(channel);
    let sign = |n: u64| SignRequest::new(channel, n.into(), "a".into(), Timestamp::now());

    for _ in 0..2 {
        agent.pay(pay().amount(10).idempotency_key("once").wait_for_payee(true)).await.unwrap();
        agent.pay(pay().total(15)).await.unwrap();
        assert_eq!(spent(&agent).await, 15);
    }
    agent.pay(pay().amount(5).reference("order")).await.unwrap();
    agent.create_voucher(CreateVoucher::new(channel, 10.into())).await.unwrap();
    assert_eq!(spent(&agent).await, 30);
    let added = int(agent.sign_request(sign(60)).await.unwrap().added);
    assert_eq!((added, spent(&agent).await), (60, 90));
    agent.pay(pay().total(95)).await.unwrap();

    refused(agent.pay(pay().amount(6)).await, SpendingLimit);
    refused(agent.pay(pay().amount(Amount::MAX)).await, SpendingLimit);
    refused(agent.pay(pay().amount(6).reference("order")).await, SpendingLimit);
    refused(agent.pay(pay().total(101)).await, SpendingLimit);
    refused(agent.create_voucher(CreateVoucher::new(channel, 6.into())).await, SpendingLimit);
    refused(agent.sign_request(sign(200)).await, SpendingLimit);
    refused(agent.sign_request(sign(200).max_pay(500)).await, SpendingLimit);
    refused(agent.pay(Pay::new(small).amount(3)).await, InsufficientFunds);
    let dear = SignRequest::new(small, 2.into(), "a".into(), Timestamp::now()).max_pay(1);
    refused(agent.sign_request(dear).await, PriceTooHigh);
    assert_eq!((spent(&agent).await, int(alice.channel(channel).await.paid)), (95, 95));

    // What the operator pays is not the token's.
    alice.pay(pay().amount(400)).await.unwrap();
    alice.kill().await;
    alice.start().await;
    let agent = holder(alice, &secret).await;
    let racing = join_all((0..20).map(|_| agent.pay(pay().amount(1)))).await;
    assert_eq!(racing.iter().flatten().count(), 5);
    agent.pay(pay().amount(10).idempotency_key("once").wait_for_payee(true)).await.unwrap();
    assert_eq!((spent(&agent).await, int(alice.channel(channel).await.paid)), (100, 500));
    assert!(alice.shell(&["token", "list"]).await.ok().contains("100 wei of 100 wei"));

    alice.shell(&["token", "revoke", &secret]).await.fails_with("no token has that name or id");
    let records = get(alice, "/backup", &alice.token()).await;
    assert!(records.contains("agent") && !records.contains(&secret[6..]), "the secret is stored");
    alice.shell(&["token", "revoke", "Agent"]).await.ok();
    alice.kill().await;
    assert!(!alice.log().contains(&secret[6..]), "the secret is in the log");
    alice.start().await;
    assert_eq!(Client::connect(&alice.rpc_url(), &secret).await.unwrap_err(), Error::Unauthorized);
}

#[tokio::test]
async fn the_fee_of_a_route_that_the_node_finds_counts_against_the_limit() {
    let net = Net::start().await;
    let mut line = net.line(1, ETH, &["--channel-fee", "6wei"]).await;
    let open = CreatePaymentChannel::new(line.payee().address, 100.into()).max_fee(6);
    let alice = &mut line.nodes[0];
    let secret = token(alice, "agent --scope pay --limit 211wei").await;
    let agent = holder(alice, &secret).await;
    alice.finish(agent.create_payment_channel(open.clone()).await).await;
    alice.kill().await;
    alice.start().await;

    let agent = holder(alice, &secret).await;
    refused(agent.create_payment_channel(open).await, SpendingLimit);
    assert_eq!(spent(&agent).await, 6);
}

#[tokio::test]
async fn a_limit_in_one_asset_allows_no_other() {
    let net = Net::start().await;
    let line = net.line(0, net.token().await, &[]).await;
    let (alice, channel) = (line.payer(), line.open_channel(100).await);
    let in_ether = holder(alice, &token(alice, "a --scope pay --limit 1eth").await).await;
    refused(in_ether.pay(Pay::new(channel).amount(1)).await, SpendingLimit);

    let limit = nitro_rpc::SpendingLimit::new(3.into()).asset(line.asset);
    let params = CreateToken::new("b".into(), vec![Scope::Pay]).limits([limit]);
    let in_kind = holder(alice, &alice.create_token(params).await.unwrap().secret.unwrap()).await;
    in_kind.pay(Pay::new(channel).amount(3)).await.unwrap();
    refused(in_kind.pay(Pay::new(channel).amount(1)).await, SpendingLimit);
}

#[tokio::test]
async fn a_kill_under_load_leaves_the_debits_equal_to_the_payments() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let channel = line.open_channel(DEPOSIT).await;
    let alice = &mut line.nodes[0];
    let secret = token(alice, "agent --scope pay --limit 1eth").await;
    for round in 1..=3 {
        let agent = holder(alice, &secret).await;
        let load = join_all(
            (0..32).map(async |_| while agent.pay(Pay::new(channel).amount(1)).await.is_ok() {}),
        );
        tokio::join!(load, async {
            until("payments", || alice.channel(channel), |c| int(c.paid) > round * 500).await;
            alice.kill().await;
        });
        alice.start().await;
        let paid = int(alice.channel(channel).await.paid);
        assert_eq!(spent(&holder(alice, &secret).await).await, paid);
    }
}
