//! How many channels a buyer opens.

use super::{
    market::*,
    web::{Browser, Server},
};
use crate::harness::*;

/// Buys from a seller who can receive `capacity` prices. Gives the sizes of the channels, in prices.
async fn sizes(calls: usize, funds: u64, capacity: u64) -> Vec<i128> {
    const PRICE: u64 = 1000;
    let net = Net::start().await;
    let (alice, hub, bob) =
        tokio::join!(net.node("alice", &[]), net.node("hub", &[]), net.node("bob", &[]));
    tokio::join!(
        alice.open_ledger(&hub, ETH, funds * PRICE, 0),
        bob.open_ledger(&hub, ETH, 0, capacity * PRICE)
    );
    let (upstream, browser) = (Server::upstream().await, Browser::new());
    let market = Market { front: Front::Direct, net, alice, hub, bob, upstream, browser };
    let paywall = market.paywall(&["--price", "/*=1000"]).await;
    let urls = vec![paywall.at("/a"); calls - 1].join(" ");
    market.fetch(&paywall.at("/a"), &format!("{urls} --max-price 1000 --budget 1eth")).await.ok();
    let all = channels(&market.alice).await;
    assert!(all.iter().all(|channel| channel.status != ChannelStatus::Failed), "{all:?}");
    assert_eq!(all.iter().map(|it| int(it.paid)).sum::<i128>(), calls as i128 * 1000);
    all.iter().map(|it| (int(it.paid) + int(it.remaining)) / 1000).collect()
}

#[tokio::test]
async fn a_thousand_calls_open_three_channels_even_with_the_last_of_the_funds() {
    assert_eq!(sizes(1000, 1000, 1_000_000).await, [100, 400, 500]);
}

#[tokio::test]
async fn forty_calls_use_all_of_a_capacity_of_forty_prices() {
    assert_eq!(sizes(40, 1_000_000, 40).await, [40]);
}
