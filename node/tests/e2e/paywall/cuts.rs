//! A paid body that arrives in part is never taken for a whole one.

use std::io;

use futures::{StreamExt, channel::mpsc::UnboundedReceiver};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{io::AsyncReadExt, process::Child};

use super::{
    market::*,
    web::{Feed, Server},
};
use crate::harness::*;

const EVENT: &str = "data: 1\n\n";

/// A `fetch` that has received one event.
pub async fn under_way(
    market: &Market,
    paywall: &Paywall,
    feeds: &mut UnboundedReceiver<Feed>,
) -> (Child, Feed) {
    let mut fetch = market.fetch_command(&paywall.url, "--max-price 1gwei").spawn().unwrap();
    let feed = within("the request", feeds.next()).await.unwrap();
    feed.unbounded_send(Ok(EVENT.into())).unwrap();
    let output = fetch.stdout.as_mut().unwrap();
    within("an event", output.read_exact(&mut [0; EVENT.len()])).await.unwrap();
    (fetch, feed)
}

pub async fn ended(fetch: Child) -> Ran {
    within("the end of fetch", fetch.wait_with_output()).await.unwrap().into()
}

/// Waits until the seller has charged `amount` in all, less what it has credited back.
pub async fn until_charged(market: &Market, amount: i128) {
    let read = || async {
        let mut charged = paid(&market.bob).await;
        for channel in channels(&market.bob).await {
            charged -= i128::from(credit(&market.bob, channel.channel_id).await);
        }
        charged
    };
    until(&format!("{amount} to be charged"), read, |charged| *charged == amount).await;
}

direct_and_behind_nginx!(fetch_fails_when_the_upstream_or_the_paywall_breaks_off);
async fn fetch_fails_when_the_upstream_or_the_paywall_breaks_off(front: Front) {
    let market = Market::behind(front).await;
    let (upstream, mut feeds) = Server::live().await;
    for (price, charged) in [("/*=500", 0), ("/*=500+2/byte", 18)] {
        let mut paywall = market.paywall_for(&upstream, &["--price", price]).await;
        let (fetch, feed) = under_way(&market, &paywall, &mut feeds).await;
        feed.unbounded_send(Err(io::Error::other("broken"))).unwrap();
        ended(fetch).await.fails_with("stopped after 9 bytes");
        until_charged(&market, charged).await;

        if charged > 0 {
            let (fetch, _feed) = under_way(&market, &paywall, &mut feeds).await;
            paywall.process.kill().await.unwrap();
            ended(fetch).await.fails_with("stopped after 9 bytes");
        }
    }
}

#[tokio::test]
async fn a_paywall_that_stops_lets_one_stream_finish_and_credits_another_back() {
    let market = Market::behind(Front::Nginx).await;
    let (upstream, mut feeds) = Server::live().await;
    let mut paywall = market.paywall_for(&upstream, &["--price", "/*=500+2/byte"]).await;
    let (short, feed) = under_way(&market, &paywall, &mut feeds).await;
    let (endless, _feed) = under_way(&market, &paywall, &mut feeds).await;
    let pid = Pid::from_raw(paywall.process.id().unwrap() as i32).unwrap();
    kill_process(pid, Signal::TERM).unwrap();
    until("sales to stop", || market.browser.get(&paywall.url), |a| a.status != 402).await;

    feed.unbounded_send(Ok(vec![b'x'; 5000].into())).unwrap();
    drop(feed);
    assert_eq!(ended(short).await.ok().len(), 5000);
    ended(endless).await.fails_with("stopped after 9 bytes");
    assert!(within("the paywall's exit", paywall.process.wait()).await.unwrap().success());
    until_charged(&market, 500 + 2 * 5009 + 2 * 9).await;
}

#[tokio::test]
async fn fetch_fails_behind_a_proxy_that_holds_the_body_back() {
    let market = Market::open(&[]).await;
    let flags = ["--price", "/*=2/byte", "--top-up-timeout", "1s"];
    let buffering = "proxy_ignore_headers X-Accel-Buffering;";
    let paywall = Paywall::behind_nginx(&market.bob, &market.upstream, &flags, buffering).await;
    for (path, charged) in [("/chunked/9000", 2), ("/sized/9000", 4)] {
        market.fetch(&paywall.at(path), "--max-price 1gwei").await.fails_with("stopped after");
        until_charged(&market, charged).await;
    }
}

#[tokio::test]
async fn fetch_fails_when_its_reader_leaves() {
    let market = Market::open(&[]).await;
    let (upstream, mut feeds) = Server::live().await;
    let paywall = market.paywall_for(&upstream, &["--price", "/*=2/byte"]).await;
    let (mut fetch, feed) = under_way(&market, &paywall, &mut feeds).await;
    drop(fetch.stdout.take());
    feed.unbounded_send(Ok(EVENT.into())).unwrap();
    ended(fetch).await.fails_with("cannot write the body");
    until_charged(&market, 36).await;
}
