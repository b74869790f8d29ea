//! What must not reach the upstream.

use nitro_rpc::scheme::{self, Credential};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::market::*;
use crate::harness::*;

pub fn altered(payment: &Authorized, change: impl FnOnce(&mut Credential)) -> String {
    let token = Credential::token(payment.authorization.as_bytes()).unwrap();
    let mut credential = scheme::decode(token).unwrap();
    change(&mut credential);
    credential.header()
}

direct_and_behind_nginx!(
    unpaid_underpaid_replayed_and_closed_channel_requests_never_reach_the_upstream
);
async fn unpaid_underpaid_replayed_and_closed_channel_requests_never_reach_the_upstream(
    front: Front,
) {
    let mut market = Market::behind(front).await;
    let flags = ["--price", "GET /v1/*=5", "--price", "/dear=9", "--realm", "127.0.0.1"];
    let paywall = market.paywall(&flags).await;
    let (url, browser) = (paywall.at("/v1/a"), market.browser.clone());

    let unpaid = browser.get(&url).await;
    unpaid.refused("problems/payment-required");
    let terms = &serde_json::from_str::<Value>(&unpaid.body).unwrap()["terms"];
    assert_eq!((&terms["amount"], &terms["unitType"]), (&"5".into(), &"request".into()));
    assert_eq!(terms["recipient"], market.bob.address.to_string());
    assert_eq!(terms["methodDetails"]["hubs"][0], market.hub.address.to_string());
    for (method, path, status) in [
        ("GET", "//V1/%61", 402),
        ("HEAD", "/v1/a", 402),
        ("GET", "/x/%2e%2e/v1/a", 400),
        ("POST", "/v1/a", 405),
    ] {
        assert_eq!(browser.send(method, &paywall.at(path), &[], "").await.unwrap().status, status);
    }
    browser.get_with(&url, "Payment !").await.refused("malformed-credential");

    let first = market.authorize(&url).await;
    browser.get_with(&paywall.at("/v1/b"), &first.authorization).await.refused("not signed");
    let forged = altered(&first, |c| c.challenge.expires = None);
    browser.get_with(&url, &forged).await.refused("invalid-challenge");
    let inflated = altered(&first, |c| c.payload.voucher.total = 50.into());
    browser.get_with(&url, &inflated).await.refused("not signed");
    let mut cheap = market.ask("GET", &url).await;
    cheap.url = paywall.at("/dear");
    let cheap = market.alice.authorize(cheap).await.unwrap();
    browser.get_with(&paywall.at("/dear"), &cheap.authorization).await.refused("insufficient");
    assert_eq!(market.upstream.count(), 0);

    let copies = (0..8).map(|_| browser.get_with(&url, &first.authorization));
    let copies = futures::future::join_all(copies).await;
    assert_eq!(copies.iter().filter(|answer| answer.status == 200).count(), 1);
    let renamed = altered(&first, |c| c.payload.request_id.push('0'));
    browser.get_with(&url, &renamed).await.refused("not signed");
    let old_voucher =
        scheme::decode::<Credential>(&first.authorization[8..]).unwrap().payload.voucher;
    let stale = altered(&market.authorize(&url).await, |c| c.payload.voucher = old_voucher);
    let short = browser.get_with(&url, &stale).await;
    short.refused("payment-insufficient");
    assert!(short.body.contains(r#""spent":"5""#) && short.body.contains(r#""total":"5""#));

    // With credit to spare, only the record of the charge stands in a replay's way.
    let spare = CreateVoucher::new(first.channel_id, 100.into());
    let Voucher { total, signature, .. } = market.alice.create_voucher(spare).await.unwrap();
    let spare = Charge::new(first.channel_id, "spare".into(), 1.into());
    market.bob.charge(spare.voucher(SignedTotal::new(total, signature))).await.unwrap();
    market.bob.kill().await;
    assert_eq!(browser.get_with(&url, &first.authorization).await.status, 503);
    market.bob.start().await;
    let replay = || browser.get_with(&url, &first.authorization);
    until("the paywall to reconnect", replay, |a| a.status != 503).await.refused("already");
    let restarted = market.paywall(&flags).await;
    browser.get_with(&restarted.at("/v1/a"), &first.authorization).await.refused("already");

    let late = market.authorize(&url).await;
    let close = CloseChannel::new(late.channel_id);
    market.bob.finish(market.bob.close_payment_channel(close).await).await;
    browser.get_with(&url, &late.authorization).await.refused("closed");
    assert_eq!(market.upstream.count(), 1);
}

#[tokio::test]
async fn the_upstream_learns_the_payer_and_sees_no_payment_or_forgery() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/v1/*=5", "--go-nitro-vouchers", "--cors"]).await;
    let (browser, upstream) = (&market.browser, &market.upstream);
    for (path, payer) in [("/v1/a?x=1", Some(market.alice.address.to_string())), ("/free", None)] {
        let payment = market.authorize(&paywall.at("/v1/a?x=1")).await;
        let headers = [
            ("authorization", "Bearer theirs"),
            ("authorization", &payment.authorization),
            ("nitro-payer", "forged"),
            ("Nitro_Payer", "forged"),
            ("x-forwarded-for", "forged"),
            ("x-original-url", "/forged"),
            ("connection", "nitro-payer, x-hop"),
            ("x-hop", "forged"),
        ];
        let answer = browser.send("GET", &paywall.at(path), &headers, "").await.unwrap();
        let (head, _) = upstream.last();
        assert_eq!((answer.body.as_str(), head.uri.to_string().as_str()), ("hello", path));
        let seen = format!("{:?}", head.headers);
        assert!(
            seen.contains("Bearer theirs") && !seen.contains("forged") && !seen.contains("Payment")
        );
        assert_eq!(head.headers.get("nitro-payer").map(|v| v.to_str().unwrap()), payer.as_deref());
        if payer.is_some() {
            let receipt: Value = scheme::decode(answer.header("payment-receipt")).unwrap();
            assert_eq!(receipt["reference"], payment.request_id);
            assert_eq!(answer.header("cache-control"), "private, no-transform, max-age=9");
        }
    }

    let url = paywall.at("/v1/post");
    for (body, status, count) in [("", 402, 2), ("another", 402, 2), ("signed", 200, 3)] {
        let ask = market.ask("POST", &url).await.digest(scheme::digest(&Sha256::digest("signed")));
        let payment = market.alice.authorize(ask).await.unwrap();
        let answer =
            browser.send("POST", &url, &[("authorization", &payment.authorization)], body).await;
        assert_eq!((answer.unwrap().status, upstream.count()), (status, count), "{body}");
    }
    assert_eq!(upstream.last().1, "signed");
    // Two requests were never charged. The false body was, as the upstream saw its start.
    assert_eq!(credit(&market.bob, channels(&market.alice).await[0].channel_id).await, 10);
    let preflight = [("access-control-request-method", "GET")];
    let preflight = browser.send("OPTIONS", &url, &preflight, "").await.unwrap();
    assert_eq!((preflight.status, preflight.header("access-control-allow-origin")), (204, "*"));

    let channel = channels(&market.alice).await[0].channel_id;
    let query = async |amount: u64| {
        let voucher = market.alice.create_voucher(CreateVoucher::new(channel, amount.into())).await;
        let Voucher { total, signature, .. } = voucher.unwrap();
        format!("/v1/a?x=%20&channelId={channel}&amount={total}&signature={signature}&y")
    };
    browser.get(&paywall.at(&query(4).await)).await.refused("adds 4");
    let (enough, strict) = (query(5).await, market.paywall(&["--price", "/*=5"]).await);
    browser.get(&strict.at(&enough)).await.refused("payment-required");
    assert_eq!(browser.get(&paywall.at(&enough)).await.status, 200);
    assert_eq!(upstream.last().0.uri, "/v1/a?x=%20&y");
    browser.get(&paywall.at(&enough)).await.refused("adds 0");
    assert_eq!(upstream.count(), 4);
}
