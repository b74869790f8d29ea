//! What a new channel may cost in fees, and lock of a token's limit.

use super::market::*;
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
        market.fetch(&url, flags).await.fails_with("fees must fit in --budget");
    }
    market.fetch(&paywall.at("/cheap"), "--budget 1eth").await.fails_with("a tenth of --deposit");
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
