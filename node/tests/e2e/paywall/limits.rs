//! What a new channel may cost in fees, and lock of a token's limit.

use super::{market::*, web::Server};
use crate::harness::*;

#[tokio::test]
async fn a_hub_s_fee_comes_out_of_the_budget() {
    let market = Market::open(&["--channel-fee", "60wei"]).await;
    let paywall = market.paywall(&["--price", "/v1/*=10", "--price", "/cheap=5"]).await;
    let url = paywall.at("/v1/a");
    let spent = async || {
        let ledger = market.alice.list_ledger_channels(List::new()).await.unwrap().items.remove(0);
        int(ledger.their_balance) + paid(&market.alice).await
    };
    for flags in ["--max-price 10", "--max-price 10 --budget 69"] {
        let advice = "asks 60 wei to open a channel of 1000 wei: to pay that, use --max-price 10wei --budget 70wei\n";
        market.fetch(&url, flags).await.fails_with(advice);
    }
    let cheap = paywall.at("/cheap");
    market.fetch(&cheap, "--max-price 5 --budget 1eth").await.fails_with("use --deposit 600wei\n");
    // Room in the limit is not consent to a fee of 6%.
    market.fetch(&url, "--max-price 1000").await.fails_with("--budget 1060wei");
    assert_eq!(spent().await, 0);

    let three = market.fetch(&url, &format!("{url} {url} --max-price 10 --budget 89")).await;
    let three = three.fails_with("--budget leaves 9 wei");
    assert!(three.stdout == "hellohello" && three.stderr.contains("Paid 70 wei"), "{three:?}");
    assert_eq!(spent().await, 80);
    assert_eq!(market.fetch(&url, "--max-price 10").await.ok(), "hello");
}

#[tokio::test]
async fn a_limited_token_buys_until_its_limit_is_spent() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/*=10"]).await;
    let create = ["token", "create", "agent", "--scope", "pay", "--limit", "100wei", "--json"];
    let created = market.alice.shell(&create).await.json();
    let flags = format!("--max-price 10 --token {}", created["secret"].as_str().unwrap());
    market.fetch(&paywall.url, &flags).await.ok();
    assert_eq!(channels(&market.alice).await[0].remaining, 10.into());
    for _ in 1..10 {
        market.fetch(&paywall.url, &flags).await.ok();
    }
    market.fetch(&paywall.url, &flags).await.fails_with("limit");
    assert_eq!(paid(&market.alice).await, 100);
}

#[tokio::test]
async fn a_fee_of_one_percent_needs_only_room_in_the_limit() {
    let market = Market::open(&["--channel-fee-ppm", "10000"]).await;
    let paywall = market.paywall(&["--price", "/*=1000"]).await;
    let ran = market.fetch(&paywall.url, "--max-price 2000").await;
    assert!(ran.stderr.contains("Paid 2000 wei"), "{ran:?}");
    assert_eq!(ran.ok(), "hello");
}

#[tokio::test]
async fn without_a_limit_fetch_names_a_price_in_a_token() {
    let net = Net::start().await;
    net.token().await;
    let (alice, bob) = tokio::join!(net.node("alice", &[]), net.node("bob", &[]));
    let upstream = Server::upstream().await;
    let paywall = Paywall::start(&bob, &upstream, &["--price", "/*=0.05usdc"]).await;
    let ran = alice.shell(&["fetch", &paywall.url]).await;
    ran.fails_with("it costs 0.05 USDC: add --max-price 0.05USDC");
}
