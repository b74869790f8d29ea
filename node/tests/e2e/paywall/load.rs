use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::future::join_all;
use tokio::sync::watch;

use super::{market::*, web::Browser};
use crate::harness::*;

const AT_ONCE: usize = 64;
const PRICE: u64 = 5;

/// One paid request. An error is a connection that failed.
async fn buy(
    buyer: &Node,
    browser: &Browser,
    url: &str,
    challenge: &mut Option<String>,
) -> anyhow::Result<()> {
    let challenge = match challenge {
        Some(challenge) => challenge,
        None => challenge.insert(browser.send("GET", url, &[], "").await?.challenge()),
    };
    let mut replaces = None;
    loop {
        let mut ask = Authorize::new(challenge.clone(), "GET".into(), url.into(), PRICE.into());
        ask.replaces = replaces;
        let Authorized { authorization, .. } = buyer.authorize(ask).await.unwrap();
        let answer = browser.send("GET", url, &[("authorization", &authorization)], "").await?;
        if answer.status == 200 {
            return Ok(());
        }
        // On a slow machine a challenge may run out. No order of arrival causes a refusal.
        answer.refused("payment-expired");
        (*challenge, replaces) = (answer.challenge(), Some(authorization));
    }
}

#[tokio::test]
async fn ten_thousand_requests_survive_two_kills_of_the_paywall() {
    let market = Market::open(&[]).await;
    let (requests, flags) = (repeats(10_000), ["--price", "/*=5"]);
    let mut paywall = market.paywall(&flags).await;
    let (url, served) = (watch::Sender::new(paywall.at("/")), watch::Sender::new(0));
    let (buyers, started) = ([&market.alice, &market.hub], AtomicU64::new(0));

    let worker = async |number: usize| {
        let (mut url, mut challenge) = (url.subscribe(), None);
        let mut current = url.borrow_and_update().clone();
        while started.fetch_add(1, Relaxed) < requests {
            while buy(buyers[number % 2], &market.browser, &current, &mut challenge).await.is_err()
            {
                within("a new paywall", url.changed()).await.unwrap();
                (current, challenge) = (url.borrow_and_update().clone(), None);
            }
            served.send_modify(|count| *count += 1);
        }
    };
    let kills = async {
        for third in [1, 2] {
            served.subscribe().wait_for(|count| *count >= requests * third / 3).await.unwrap();
            paywall.process.kill().await.unwrap();
            paywall = market.paywall(&flags).await;
            url.send_replace(paywall.at("/"));
        }
    };
    tokio::join!(join_all((0..AT_ONCE).map(worker)), kills);

    let (price, reached) = (i128::from(PRICE), market.upstream.count() as i128);
    let (earned, spent) = (paid(&market.bob).await, paid(buyers[0]).await + paid(buyers[1]).await);
    let lost = spent / price - i128::from(requests);
    println!("{requests} served, {reached} reached the upstream, {lost} paid for and lost");
    assert_eq!(*served.borrow(), requests);
    assert!(reached >= requests.into() && earned >= reached * price, "{earned} for {reached}");
    assert!((0..=2 * AT_ONCE as i128).contains(&lost), "{lost} requests were lost");
    assert!(channels(&market.bob).await.len() >= 2);
}
