//! Several paywalls behind one load balancer.

use futures::future::join_all;

use super::{
    market::*,
    nginx::{Nginx, Port},
};

const AT_ONCE: usize = 64;

/// Two paywalls, and an nginx that gives each request to the other one.
async fn pair(market: &Market, prices: &[&str]) -> ([Paywall; 2], Nginx) {
    let port = Port::reserve();
    let address = port.address();
    let mut flags = vec!["--realm", &address, "--status-listen", "127.0.0.1:0"];
    flags.extend(prices.iter().flat_map(|price| ["--price", price]));
    let paywalls: [Paywall; 2] =
        tokio::join!(market.paywall(&flags), market.paywall(&flags)).into();
    let [a, b] = paywalls.each_ref().map(|it| it.url.trim_start_matches("http://"));
    let blocks = format!(
        "upstream paywalls {{ server {a}; server {b}; }}
        server {{ listen {address}; location / {{ proxy_pass http://paywalls; }} }}"
    );
    (paywalls, Nginx::with(port, &blocks).await)
}

#[tokio::test]
async fn two_paywalls_serve_one_buyer_with_64_requests_in_flight() {
    let market = Market::open(&[]).await;
    let (paywalls, nginx) = pair(&market, &["/*=5"]).await;
    let url = format!("{}/", nginx.url());
    let ask = market.ask("GET", &url).await.deposit(1_000_000);
    let buyer = async |_| {
        for _ in 0..10 {
            let paid = market.alice.authorize(ask.clone()).await.unwrap();
            let answer = market.browser.get_with(&url, &paid.authorization).await;
            assert_eq!((answer.status, &*answer.body), (200, "hello"));
        }
    };
    join_all((0..AT_ONCE).map(buyer)).await;
    assert_eq!(sold(&market.bob).await, [5; 10 * AT_ONCE]);
    assert_eq!(market.close().await, 50 * AT_ONCE as i128);
    for paywall in paywalls {
        let metrics = market.browser.get(&format!("{}/metrics", paywall.status_url.unwrap())).await;
        assert!(metrics.body.contains(r#"status="200",payment="channel""#), "{}", metrics.body);
    }
}

#[tokio::test]
async fn a_top_up_and_a_confirmation_find_the_paywall_that_sends_the_response() {
    let market = Market::open(&[]).await;
    let (_paywalls, nginx) = pair(&market, &["/*=7+2/byte"]).await;
    let url = format!("{}/chunked/20000", nginx.url());
    let fetch =
        async |_| assert_eq!(market.fetch(&url, "--max-price 1000000").await.ok().len(), 20_000);
    fetch(0).await;
    join_all((0..8).map(fetch)).await;
    assert_eq!(sold(&market.bob).await, [40_007; 9]);
    assert_eq!(market.close().await, 9 * 40_007);
    let unknown = market.browser.send("HEAD", &url, &[("nitro-delivery", "nobody")], "").await;
    assert_eq!(unknown.unwrap().status, 410);
}
