//! A buyer pays for what it was served, whatever failed in between.

use std::io;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use super::{
    cuts::{ended, under_way, until_charged},
    market::*,
    web::Server,
};
use crate::harness::*;

direct_and_behind_nginx!(requests_cost_nothing_while_the_seller_s_node_is_away);
async fn requests_cost_nothing_while_the_seller_s_node_is_away(front: Front) {
    let mut market = Market::behind(front).await;
    let paywall = market.paywall(&["--price", "/*=5"]).await;
    market.fetch(&paywall.url, "--max-price 5").await.ok();
    market.bob.stop().await;
    for _ in 0..20 {
        market.fetch(&paywall.url, "--max-price 5").await.fails_with("503");
    }
    market.bob.start().await;
    until("sales", || market.browser.get(&paywall.url), |answer| answer.status == 402).await;
    let urls = format!("{} ", paywall.url).repeat(30);
    market.fetch(&paywall.url, &format!("{urls} --budget 155")).await.ok();
    assert_eq!(paid(&market.alice).await, 32 * 5);
    assert_eq!((market.upstream.count(), market.close().await), (32, 32 * 5));
}

#[tokio::test]
async fn unspent_credit_goes_back_at_the_close() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/status/*=900", "--price", "/*=5"]).await;
    market.fetch(&paywall.url, "--max-price 5 --deposit 5000").await.ok();
    market.fetch(&paywall.at("/status/500"), "--max-price 900").await.fails_with("500");
    assert_eq!(market.close().await, 5);
}

#[tokio::test]
async fn a_refund_and_a_broken_stream_pay_for_the_next_requests() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/*=5"]).await;
    let use_credit = async || {
        let ask = market.ask("GET", &paywall.url).await.max_pay(0);
        let payment = until("credit", || market.alice.authorize(ask.clone()), Result::is_ok).await;
        let answer = market.browser.get_with(&paywall.url, &payment.unwrap().authorization).await;
        assert_eq!(answer.body, "hello");
    };
    let sold = market.authorize(&paywall.url).await;
    assert_eq!(market.browser.get_with(&paywall.url, &sold.authorization).await.status, 200);
    market.bob.refund(Refund::new(sold.channel_id, sold.request_id)).await.unwrap();
    use_credit().await;

    let (upstream, mut feeds) = Server::live().await;
    let streams = market.paywall_for(&upstream, &["--price", "/*=10"]).await;
    let (fetch, feed) = under_way(&market, &streams, &mut feeds).await;
    feed.unbounded_send(Err(io::Error::other("broken"))).unwrap();
    ended(fetch).await.fails_with("stopped after");
    use_credit().await;
    use_credit().await;
    assert_eq!((paid(&market.alice).await, market.close().await), (15, 15));
}

#[tokio::test]
async fn a_plain_payment_buys_no_request() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/*=5"]).await;
    let channel = market.alice.open_channel(&[&market.hub, &market.bob], ETH, 1000).await;
    market.alice.pay_through(channel, 50).await;
    market.fetch(&paywall.url, "--max-price 5").await.ok();
    assert_eq!(market.close().await, 55);
}

#[tokio::test]
async fn a_download_that_the_seller_s_node_ends_costs_only_its_bytes() {
    let mut market = Market::behind(Front::Nginx).await;
    let (upstream, mut feeds) = Server::live().await;
    let paywall = market.paywall_for(&upstream, &["--price", "/*=500+2/byte"]).await;
    let (fetch, feed) = under_way(&market, &paywall, &mut feeds).await;
    market.bob.kill().await;
    feed.unbounded_send(Ok(vec![b'x'; 5000].into())).unwrap();
    ended(fetch).await.fails_with("stopped after 1025 bytes: a top-up was refused");
    market.bob.start().await;
    until_charged(&market, 2 * 1025).await;
    assert_eq!(market.close().await, 2 * 1025);
}

#[tokio::test]
async fn a_request_that_the_upstream_refuses_before_its_body_has_come_costs_nothing() {
    let mut market = Market::open(&[]).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    market.upstream.url = format!("http://{}", listener.local_addr().unwrap());
    let paywall = market.paywall(&["--price", "/*=5"]).await;
    let file = market.alice.path("upload");
    std::fs::write(&file, vec![0; 25_000_000]).unwrap();
    let refuse = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.read_exact(&mut [0; 100_000]).await.unwrap();
        socket.write_all(b"HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n").await.unwrap();
        socket
    };
    let flags = format!("--max-price 5 -d @{}", file.display());
    let (ran, _socket) = tokio::join!(market.fetch(&paywall.url, &flags), refuse);
    ran.fails_with("401");
    assert_eq!(market.close().await, 0);
}

#[tokio::test]
async fn a_download_that_is_given_up_while_the_seller_s_node_is_away_costs_only_its_bytes() {
    let mut market = Market::open(&[]).await;
    let (upstream, mut feeds) = Server::live().await;
    let paywall = market.paywall_for(&upstream, &["--price", "/*=500+2/byte"]).await;
    let (mut fetch, feed) = under_way(&market, &paywall, &mut feeds).await;
    market.bob.kill().await;
    until("the outage", || market.browser.get(&paywall.url), |answer| answer.status == 503).await;
    fetch.kill().await.unwrap();
    until("the paywall to hang up", || async { feed.is_closed() }, |is_closed| *is_closed).await;
    market.bob.start().await;
    until_charged(&market, 2 * 9).await;
    assert_eq!(market.close().await, 2 * 9);
}
