//! An outside facilitator, whose word counts for nothing once it has been asked to settle.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures::StreamExt;
use http::Response;
use serde_json::{Value, json};

use super::shop::*;
use crate::{
    harness::{SaleStatus::*, *},
    paywall::web::{Server, text},
};

/// It verifies whatever it is given, and says of each settlement that it has `succeeded`. It sends nothing.
async fn facilitator(succeeded: bool) -> (Server, Arc<AtomicBool>) {
    let is_up = Arc::new(AtomicBool::new(true));
    let told = is_up.clone();
    let server = Server::start(move |head| {
        let answer = match head.uri.path() {
            _ if !told.load(Relaxed) => {
                return Response::builder().status(502).body(text("down")).unwrap();
            }
            "/x/verify" => json!({"isValid": true}),
            _ => json!({"success": succeeded, "errorReason": "timeout", "transaction": ""}),
        };
        Response::new(text(answer.to_string()))
    });
    (server.await, is_up)
}

/// The payment that the facilitator is asked to settle.
async fn asked_to_settle(facilitator: &Server) -> Value {
    let read = async || {
        facilitator
            .seen
            .lock()
            .unwrap()
            .iter()
            .find(|it| it.0.uri == "/x/settle")
            .map(|it| it.1.clone())
    };
    let body = until("a settlement", read, Option::is_some).await.unwrap();
    serde_json::from_slice::<Value>(&body).unwrap()["paymentPayload"].take()
}

#[tokio::test]
async fn a_settlement_that_is_reported_as_failed_and_lands_is_served() {
    let (shop, upstream, (facilitator, is_up)) = tokio::join!(
        Shop::open(5, &["--coin-price", "3000usdc"]),
        Server::upstream(),
        facilitator(false)
    );
    let paywall =
        shop.paywall(&upstream, &["--facilitator", &format!("{}/x/", facilitator.url)]).await;
    let (url, payment) = (paywall.at("/"), shop.payment().await);
    assert_eq!(
        decoded(&shop.browser.get(&url).await, "payment-required")["accepts"][0]["amount"],
        "10000"
    );
    is_up.store(false, Relaxed);
    assert_eq!((shop.buy(&url, &payment).await.status, upstream.count()), (503, 0));
    is_up.store(true, Relaxed);

    let landing = async { shop.submit(&asked_to_settle(&facilitator).await).await };
    assert_eq!(tokio::join!(shop.buy(&url, &payment), landing).0.body, "hello");
    assert_eq!(shop.until_sales(&[Paid]).await[0].gas_spent, Amount::ZERO);
    assert_eq!(shop.spent().await, PRICE);
    shop.check_books().await;
}

#[tokio::test]
async fn the_node_collects_what_a_facilitator_only_claims_to_have_settled() {
    let (shop, upstream, (facilitator, _)) =
        tokio::join!(Shop::open(5, &[]), Server::upstream(), facilitator(true));
    let paywall =
        shop.paywall(&upstream, &["--facilitator", &format!("{}/x", facilitator.url)]).await;
    assert_eq!(shop.buy(&paywall.at("/"), &shop.payment().await).await.body, "hello");
    assert_ne!(shop.until_sales(&[Paid]).await[0].gas_spent, Amount::ZERO);
    shop.check_books().await;
}

#[tokio::test]
async fn a_used_nonce_is_no_payment_unless_its_transfer_paid_the_seller() {
    let (shop, upstream, (facilitator, _)) =
        tokio::join!(Shop::open(5, &[]), Server::upstream(), facilitator(true));
    let paywall =
        shop.paywall(&upstream, &["--facilitator", &format!("{}/x", facilitator.url)]).await;
    let (url, payment) = (paywall.at("/"), shop.payment().await);
    let cheating = async {
        let nonce = asked_to_settle(&facilitator).await["payload"]["authorization"]["nonce"].take();
        shop.submit(&shop.signed(json!({"value": "1", "nonce": nonce})).await).await;
    };
    tokio::join!(shop.buy(&url, &payment), cheating).0.refused("no longer honour");
    assert_eq!(shop.until_sales(&[Unpaid]).await[0].amount, Amount::ZERO);
}

#[tokio::test]
async fn a_buyer_who_was_refused_and_is_charged_after_all_gets_the_money_back() {
    let (shop, upstream, (facilitator, _)) =
        tokio::join!(Shop::open(1, &[]), Server::upstream(), facilitator(false));
    let paywall =
        shop.paywall(&upstream, &["--facilitator", &format!("{}/x", facilitator.url)]).await;
    let (url, payment) = (paywall.at("/"), shop.payment().await);
    let draining = async {
        asked_to_settle(&facilitator).await;
        shop.submit(&shop.signed(json!({"to": Address([7; 20])})).await).await;
    };
    tokio::join!(shop.buy(&url, &payment), draining).0.refused("no longer honour");
    shop.until_sales(&[Unpaid]).await;

    shop.net.anvil.mint(shop.usdc, shop.buyer, (PRICE as u64).into()).await.unwrap();
    shop.submit(&payment).await;
    until("the refund", || shop.spent(), |spent| *spent == 0).await;
    assert_eq!(int(shop.until_sales(&[Paid]).await[0].refunded), PRICE);
    shop.check_books().await;
}

#[tokio::test]
async fn a_payment_that_lands_while_the_upstream_works_is_served() {
    let (shop, (live, mut feeds), (facilitator, _)) =
        tokio::join!(Shop::open(5, &[]), Server::live(), facilitator(false));
    let paywall = shop.paywall(&live, &["--facilitator", &format!("{}/x", facilitator.url)]).await;
    let (url, payment) = (paywall.at("/"), shop.payment().await);
    let hasty = async {
        let feed = feeds.next().await.unwrap();
        shop.net.anvil.mine(25).await.unwrap();
        shop.submit(&payment).await;
        feed.unbounded_send(Ok("goods".into())).unwrap();
    };
    assert_eq!(tokio::join!(shop.buy(&url, &payment), hasty).0.body, "goods");
    assert_eq!(int(shop.until_sales(&[Paid]).await[0].amount), PRICE);
    shop.check_books().await;
}

#[tokio::test]
async fn a_server_that_never_hears_from_the_node_costs_its_buyer_nothing() {
    let mut shop = Shop::open(5, &[]).await;
    let required = json!({
        "scheme": "exact", "network": "eip155:31337", "amount": "10000", "asset": shop.usdc,
        "payTo": shop.seller.address, "maxTimeoutSeconds": 600,
    });
    let body = json!({"x402Version": 2, "paymentPayload": shop.payment().await, "paymentRequirements": required});
    let (url, token) = (
        shop.seller.rpc_url().replace("ws:", "http:") + "/x402/settle",
        format!("Bearer {}", shop.seller.token()),
    );
    let (browser, headers) = (shop.browser.clone(), [("authorization", &*token)]);
    shop.net.anvil.set_automine(false).await.unwrap();
    let killing = async {
        let sent = || {
            shop.net.anvil.request::<Amount>(
                "eth_getTransactionCount",
                json!([shop.seller.address, "pending"]),
            )
        };
        until("the transaction", sent, |count| !count.as_ref().unwrap().is_zero()).await.unwrap();
        shop.seller.kill().await;
    };
    assert!(
        tokio::join!(browser.open("POST", &url, &headers, text(body.to_string())), killing)
            .0
            .is_err()
    );
    shop.net.anvil.set_automine(true).await.unwrap();
    shop.net.anvil.mine(1).await.unwrap();
    assert_eq!(shop.spent().await, PRICE);
    shop.seller.start().await;
    until("the refund", || shop.spent(), |spent| *spent == 0).await;
    shop.check_books().await;
}
