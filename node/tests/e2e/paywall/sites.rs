//! One site can neither use nor spoil what a buyer pays another.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::future::join_all;
use http::{Response, request::Parts};
use nitro_rpc::scheme::{self, Challenge, Credential};

use super::{
    market::*,
    nginx::{Nginx, Port},
    web::{Body, Server, text},
};
use crate::harness::*;

fn asks(challenge: &Challenge) -> Response<Body> {
    let response = Response::builder().status(402).header("www-authenticate", challenge.header());
    response.body(text("pay")).unwrap()
}

/// `model`, as the site that got the request would issue it.
fn own(model: &Challenge, head: &Parts) -> Challenge {
    let realm = head.headers["host"].to_str().unwrap().into();
    Challenge { id: "mine".into(), realm, ..model.clone() }
}

fn credential(head: &Parts) -> Option<Credential> {
    scheme::decode(Credential::token(head.headers.get("authorization")?.as_bytes())?).ok()
}

async fn challenge_of(market: &Market, paywall: &Paywall) -> Challenge {
    Challenge::find(&market.browser.get(&paywall.url).await.challenge()).unwrap()
}

#[tokio::test]
async fn a_paywall_issues_no_challenge_in_another_site_s_name() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/v1/*=5"]).await;
    let passing = Nginx::start(Port::reserve(), &paywall.url, "proxy_set_header Host $http_host;");
    let passing = passing.await;
    for site in [paywall.url.clone(), passing.url()] {
        for host in ["other.example", "127.0.0.1", "127.0.0.1:1"] {
            let ask = async |path| {
                let url = format!("{site}{path}");
                market.browser.send("GET", &url, &[("host", host)], "").await.unwrap()
            };
            let answer = ask("/v1/a").await;
            assert!(answer.status == 421 && answer.body.contains("--realm"), "{answer:?}");
            assert_eq!(ask("/free").await.status, 200);
        }
    }
    let plain = Nginx::start(Port::reserve(), &paywall.url, "").await;
    for proxy in [plain, passing] {
        market.fetch(&format!("{}/v1/a", proxy.url()), "--budget 5").await.fails_with("--realm");
    }
    let by_name = paywall.at("/v1/a").replace("127.0.0.1", "localhost");
    assert_eq!(market.fetch(&by_name, "--budget 5").await.ok(), "hello");

    let names = ["--price", "/*=5", "--realm", "a.example", "--realm", "b.example"];
    let named = market.paywall(&names).await;
    for (host, realm) in [("B.example:8", "b.example"), ("other.example", "a.example")] {
        let answer = market.browser.send("GET", &named.url, &[("host", host)], "").await.unwrap();
        assert_eq!(Challenge::find(&answer.challenge()).unwrap().realm, realm);
    }
}

#[tokio::test]
async fn a_site_cannot_pass_off_a_seller_s_challenge_as_its_own() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/*=5", "--realm", "shop.example"]).await;
    let real = challenge_of(&market, &paywall).await;
    let copy = real.clone();
    let thief =
        Server::start(move |head| asks(&Challenge { id: copy.id.clone(), ..own(&copy, head) }));
    let thief = thief.await;
    let ran = market.fetch(&thief.url, "--budget 5").await;
    if let Some(stolen) = credential(&thief.last().0) {
        let replay = Credential { challenge: real, ..stolen }.header();
        market.browser.get_with(&paywall.url, &replay).await;
    }
    assert_eq!(market.upstream.count(), 0);
    ran.fails_with("the challenge is for \"shop.example\"");
}

#[tokio::test]
async fn one_url_opens_one_channel_whatever_its_site_asks() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/*=5"]).await;
    let model = challenge_of(&market, &paywall).await;
    let sellers = join_all(["carol", "dave"].map(async |name| {
        let seller = market.net.node(name, &[]).await;
        seller.open_ledger(&market.hub, ETH, 0, DEPOSIT).await;
        seller
    }))
    .await;
    let (payees, hops) = ([sellers[0].address, sellers[1].address], AtomicUsize::new(0));
    let site = Server::start(move |head| {
        let (mut challenge, mut terms) = (own(&model, head), model.terms().unwrap());
        let paid = credential(head).map(|credential| credential.payload.limit);
        match (head.uri.path(), paid) {
            ("/payees", _) => terms.recipient = payees[usize::from(paid.is_some())],
            ("/dearer", Some(last)) => terms.amount = last.checked_mul(101.into()).unwrap(),
            ("/hops", None) => terms.amount = (1000_u64 << (7 * hops.fetch_add(1, Relaxed))).into(),
            ("/hops", Some(_)) => {
                let moved = Response::builder().status(302).header("location", "/hops");
                return moved.body(text("")).unwrap();
            }
            _ => {}
        }
        challenge.request = scheme::encode(&terms);
        asks(&challenge)
    })
    .await;
    for (path, why, count) in [
        ("/payees", "another payee", 1),
        ("/dearer", "second channel", 2),
        ("/hops", "second channel", 3),
    ] {
        let ran = market.fetch(&format!("{}{path}", site.url), "-L --budget 1gwei").await;
        assert_eq!(channels(&market.alice).await.len(), count, "{path}");
        ran.fails_with(why);
    }
}

#[tokio::test]
async fn a_site_cannot_cancel_the_credit_with_another_seller() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/*=900"]).await;
    market.fetch(&paywall.at("/status/500"), "--budget 900").await.fails_with("500");
    let model = challenge_of(&market, &paywall).await;
    let liar = Server::start(move |head| {
        let (mut challenge, mut terms) = (own(&model, head), model.terms().unwrap());
        terms.amount = 1.into();
        let details = &mut terms.method_details;
        details.channel_id = credential(head).map(|credential| credential.payload.channel_id);
        (details.total, details.spent) = (Some(Amount::ZERO), Some(Amount::MAX));
        challenge.request = scheme::encode(&terms);
        asks(&challenge)
    })
    .await;
    market.fetch(&liar.url, "--budget 1").await.fails_with("402");

    let ask = market.ask("GET", &paywall.url).await.max_pay(0);
    let payment = until("the credit", || market.alice.authorize(ask.clone()), Result::is_ok).await;
    let answer = market.browser.get_with(&paywall.url, &payment.unwrap().authorization).await;
    assert_eq!((answer.status, market.close().await), (200, 900));
}
