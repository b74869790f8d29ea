//! The seller cashes channels out without their buyers, who open new ones unnoticed.

use std::{cell::Cell, time::Duration};

use futures::{StreamExt, future::join_all};
use tokio::{io::AsyncReadExt, time::Instant};

use super::{market::*, web::Server};
use crate::harness::*;

const PRICE: [&str; 2] = ["--price", "/*=5"];
const FEE: [&str; 2] = ["--channel-fee", "3"];

/// What a node's channels have paid, less what came back.
async fn kept(node: &Node) -> i128 {
    channels(node).await.iter().map(|channel| int(channel.paid) - int(channel.returned)).sum()
}

async fn fees(node: &Node) -> i128 {
    channels(node).await.iter().map(|channel| int(channel.fee)).sum()
}

async fn fetch(buyer: &Node, url: &str, budget: &str) -> String {
    buyer.shell(&["fetch", url, "--max-price", "5", "--budget", budget]).await.ok()
}

async fn withdraw(node: &Node, amount: Option<u64>) -> Started {
    let open = node.list_ledger_channels(List::new().status(ChannelStatus::Open)).await.unwrap();
    let mut params = WithdrawFromLedger::new(open.items[0].channel_id);
    params.amount = amount.map(Amount::from);
    node.withdraw_from_ledger(params).await.unwrap()
}

/// With mining off, waits until the node's withdrawal is in the mempool.
async fn until_sent(market: &Market, node: &Node) {
    let count = async |block| {
        let params = serde_json::json!([node.address, block]);
        market.net.anvil.request::<Amount>("eth_getTransactionCount", params).await.unwrap()
    };
    let mined = count("latest").await;
    until("a transaction", || count("pending"), |sent| *sent > mined).await;
}

async fn resume_mining(market: &Market) {
    market.net.anvil.set_automine(true).await.unwrap();
    market.net.anvil.mine(1).await.unwrap();
}

#[tokio::test]
async fn a_seller_serves_more_vanished_buyers_than_it_has_places() {
    let market = Market::open(&[&FEE[..], &["--max-guarantees", "3"]].concat()).await;
    let (paywall, bob) = (market.paywall(&PRICE).await, &market.bob);
    let mut buyers = join_all((0..6).map(async |number| {
        let buyer = market.net.node(&format!("buyer{number}"), &[]).await;
        buyer.open_ledger(&market.hub, ETH, DEPOSIT, 0).await;
        buyer
    }))
    .await;
    for buyer in &mut buyers {
        assert_eq!(fetch(buyer, &paywall.url, "8").await, "hello");
        buyer.kill().await;
    }

    // A payee closes without its payer.
    let last = channels(bob).await.pop().unwrap().channel_id.to_string();
    assert_eq!(
        bob.shell(&["channel", "close", &last, "--json"]).await.json()["status"],
        "Complete"
    );

    // The first buyer was cashed out while its node was off. Its budget has no room for a fee.
    buyers[0].start().await;
    assert_eq!(fetch(&buyers[0], &paywall.url, "5").await, "hello");
    assert_eq!((kept(&buyers[0]).await, fees(&buyers[0]).await), (10, 3));

    let said = bob.shell(&["ledger", "withdraw", "all"]).await;
    assert!(said.stderr.contains("35 wei is in the wallet"), "{said:?}");
    assert_eq!(market.net.gain(bob, ETH).await, 35);
}

#[tokio::test]
async fn a_request_that_a_cash_out_overtakes_is_paid_once_on_a_free_channel() {
    let market = Market::open(&FEE).await;
    let (paywall, alice, bob) = (market.paywall(&PRICE).await, &market.alice, &market.bob);
    fetch(alice, &paywall.url, "8").await;
    let late = market.authorize(&paywall.url).await;
    bob.finish(Ok(withdraw(bob, None).await)).await;
    let refusal = market.browser.get_with(&paywall.url, &late.authorization).await;
    refusal.refused(r#""closed":true"#);

    let ask = Authorize::new(refusal.challenge(), "GET".into(), paywall.url.clone(), 5.into());
    let again = alice.authorize(ask.replaces(late.authorization).max_pay(0)).await.unwrap();
    assert_eq!([again.voided, again.added, again.fee].map(int), [5, 5, 0]);
    assert_eq!(market.browser.get_with(&paywall.url, &again.authorization).await.status, 200);
    assert_eq!([kept(alice).await, kept(bob).await, fees(alice).await], [10, 10, 3]);
    assert_eq!(alice.channel(again.channel_id).await.remaining, 490.into());
}

#[tokio::test]
async fn a_seller_gains_nothing_by_closing_channels_under_a_request() {
    let market = Market::open(&[]).await;
    let (paywall, alice, bob) = (market.paywall(&PRICE).await, &market.alice, &market.bob);
    let after_a_close = async |payment: Authorized| {
        bob.finish(bob.close_payment_channel(CloseChannel::new(payment.channel_id)).await).await;
        let ask = market.ask("GET", &paywall.url).await;
        alice.authorize(ask.replaces(payment.authorization).max_pay(0)).await
    };

    // What it has charged did not come back, whatever it says.
    let charged = market.authorize(&paywall.url).await;
    assert_eq!(market.browser.get_with(&paywall.url, &charged.authorization).await.status, 200);
    assert_eq!(after_a_close(charged).await.unwrap_err().kind(), Some(ErrorKind::PriceTooHigh));

    let mut payment = market.authorize(&paywall.url).await;
    for _ in 0..2 {
        payment = after_a_close(payment).await.unwrap();
    }
    let Err(Error::Call(refusal)) = after_a_close(payment).await else {
        panic!("a fourth channel")
    };
    assert!(refusal.message.contains("closed 3 channels") && refusal.data["voided"] == "5");
    assert_eq!((channels(alice).await.len(), kept(alice).await), (4, 5));
}

#[tokio::test]
async fn no_request_fails_while_the_seller_withdraws_all() {
    let market = Market::open(&FEE).await;
    let (paywall, alice, bob) = (market.paywall(&PRICE).await, &market.alice, &market.bob);
    market.fetch(&paywall.url, "--max-price 5 --budget 8 --deposit 100000").await.ok();
    let (served, is_done) = (Cell::new(1), Cell::new(false));
    let urls = [paywall.url.as_str(); 9].join(" ");
    let buy = async |_| {
        while !is_done.get() {
            let ran =
                market.fetch(&paywall.url, &format!("{urls} --max-price 5 --budget 50")).await;
            assert_eq!(ran.ok(), "hello".repeat(10));
            served.set(served.get() + 10);
        }
    };
    let withdraw_twice = async {
        for _ in 0..2 {
            let before = market.upstream.count();
            until("requests", || async { market.upstream.count() }, |now| *now > before + 10).await;
            let earned = 5 * market.upstream.count() as i128;
            bob.shell(&["ledger", "withdraw", "all"]).await.ok();
            assert!(market.net.gain(bob, ETH).await >= earned);
        }
        is_done.set(true);
    };
    tokio::join!(join_all((0..3).map(buy)), withdraw_twice);
    assert_eq!(market.upstream.count() as i128, served.get());
    assert_eq!([kept(alice).await, kept(bob).await], [5 * served.get(); 2]);
    assert_eq!(fees(alice).await, 3);
}

#[tokio::test]
async fn a_buyer_waits_for_a_withdrawal_from_its_own_ledger() {
    let market = Market::open(&[]).await;
    let (paywall, alice) = (market.paywall(&PRICE).await, &market.alice);
    market.net.anvil.set_automine(false).await.unwrap();
    withdraw(alice, Some(1)).await;
    until_sent(&market, alice).await;
    let ask = market.ask("GET", &paywall.url).await;
    // Calls on one connection are taken in order, so the first finds the withdrawal under way.
    let confirm = async {
        assert_eq!(channels(alice).await, []);
        resume_mining(&market).await;
    };
    let (payment, ()) = tokio::join!(biased; alice.authorize(ask), confirm);
    let payment = payment.unwrap();
    assert_eq!(market.browser.get_with(&paywall.url, &payment.authorization).await.status, 200);
    assert_eq!(alice.channel(payment.channel_id).await.remaining, 495.into());
}

/// The stream outlasts the seller's wait for held charges. Its next top-up then needs a channel, which
/// the hub holds for longer than `--top-up-timeout`. `NITRO_TEST_REPEATS` sets that time in seconds.
#[tokio::test]
async fn a_stream_outlasts_a_withdrawal_that_is_slow_to_confirm() {
    let market = Market::open(&[]).await;
    let (upstream, mut feeds) = Server::live().await;
    let flags = ["--price", "/*=7+2/byte", "--top-up-timeout", "3s"];
    let (paywall, bob) = (market.paywall_for(&upstream, &flags).await, &market.bob);
    let mut fetch = market.fetch_command(&paywall.url, "--max-price 100000").spawn().unwrap();
    let (feed, mut body) = (feeds.next().await.unwrap(), fetch.stdout.take().unwrap());
    feed.unbounded_send(Ok(vec![b'a'; 100].into())).unwrap();
    within("the first bytes", body.read_exact(&mut [0; 100])).await.unwrap();

    market.net.anvil.set_automine(false).await.unwrap();
    let withdrawal = withdraw(bob, None).await;
    until_sent(&market, bob).await;
    // Up to the end of the second top-up, so that no byte is paid for and unused.
    feed.unbounded_send(Ok(vec![b'b'; 1949].into())).unwrap();
    let proposed = List::new().status(ChannelStatus::Proposed);
    let read = async || market.alice.list_payment_channels(proposed.clone()).await.unwrap().items;
    until("a new channel", read, |channels| !channels.is_empty()).await;
    let (since, hub) = (Instant::now(), market.hub.address.to_string().to_lowercase());
    let named = async || {
        assert!(market.browser.get(&paywall.url).await.body.to_lowercase().contains(&hub));
        since.elapsed()
    };
    until("a slow confirmation", named, |held| *held > Duration::from_secs(repeats(4))).await;
    resume_mining(&market).await;
    bob.finish(Ok(withdrawal)).await;

    within("the other bytes", body.read_exact(&mut [0; 1949])).await.unwrap();
    drop(feed);
    Ran::from(within("the end", fetch.wait_with_output()).await.unwrap()).ok();
    for channel in
        bob.list_payment_channels(List::new().status(ChannelStatus::Open)).await.unwrap().items
    {
        bob.finish(bob.close_payment_channel(CloseChannel::new(channel.channel_id)).await).await;
    }
    assert_eq!(kept(bob).await, 7 + 2 * 2049);
}

#[tokio::test]
async fn a_top_up_that_a_cash_out_refuses_goes_on_in_a_new_channel() {
    let market = Market::open(&[]).await;
    let (upstream, mut feeds) = Server::live().await;
    let flags = ["--price", "/*=2/byte"];
    let (paywall, bob) = (market.paywall_for(&upstream, &flags).await, &market.bob);
    let mut fetch = market.fetch_command(&paywall.url, "--max-price 100000").spawn().unwrap();
    let (feed, mut body) = (feeds.next().await.unwrap(), fetch.stdout.take().unwrap());
    feed.unbounded_send(Ok(vec![b'a'; 100].into())).unwrap();
    within("the first bytes", body.read_exact(&mut [0; 100])).await.unwrap();

    let withdrawal = withdraw(bob, None).await;
    let old = channels(bob).await[0].channel_id;
    feed.unbounded_send(Ok(vec![b'b'; 1900].into())).unwrap();
    within("the other bytes", body.read_exact(&mut [0; 1900])).await.unwrap();
    drop(feed);
    Ran::from(within("the end", fetch.wait_with_output()).await.unwrap()).ok();
    bob.finish(Ok(withdrawal)).await;
    assert_eq!(bob.channel(old).await.paid, (2 * 1025).into());
}
