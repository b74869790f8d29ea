//! x402's `exact` scheme, with each of its parties failing in turn.

mod facilitators;
pub mod shop;

use std::io;

use futures::{StreamExt, future::join_all};
use serde_json::json;

use self::shop::*;
use super::{
    books::{checked_export, signed, total},
    market::Paywall,
    web::Server,
};
use crate::harness::{SaleStatus::*, *};

#[tokio::test]
async fn an_authorization_buys_once_however_it_is_repeated() {
    let (mut shop, upstream) = tokio::join!(Shop::open(5, &[]), Server::upstream());
    let paywalls = [shop.paywall(&upstream, &[]).await, shop.paywall(&upstream, &[]).await];
    let offer = decoded(&shop.browser.get(&paywalls[0].at("/a")).await, "payment-required");
    assert_eq!(offer["accepts"][0]["extra"], json!({"name": "Test Dollar", "version": "2"}));

    let payment = shop.payment().await;
    let urls: Vec<_> = paywalls.iter().cycle().take(8).map(|it| it.at("/a")).collect();
    let mut answers = join_all(urls.iter().map(|url| shop.buy(url, &payment))).await;
    answers.sort_by_key(|answer| answer.status);
    assert_eq!(
        answers.iter().map(|it| it.status).collect::<Vec<_>>(),
        [200, 409, 409, 409, 409, 409, 409, 409]
    );
    let sale = shop.until_sales(&[Paid]).await.remove(0);
    assert_eq!(
        decoded(&answers[0], "payment-response")["transaction"],
        json!(sale.transaction.unwrap())
    );
    assert_eq!(
        (sale.kind, sale.payer, sale.path.as_deref()),
        (SaleKind::Exact, shop.buyer, Some("/a"))
    );
    assert_eq!(sale.gas_spent, shop.net.anvil.fees_paid(shop.seller.address).await.unwrap());
    assert_eq!(upstream.last().0.headers["nitro-request-id"], sale.request_id);
    assert!(!upstream.last().0.headers.contains_key("payment-signature"));

    shop.seller.kill().await;
    shop.seller.start().await;
    let again = until("the node", || shop.buy(&urls[0], &payment), |it| it.status != 503).await;
    assert_eq!((again.status, upstream.count(), shop.spent().await), (409, 1, PRICE));
    shop.check_books().await;

    shop.seller.shell(&["refund", &sale.request_id]).await.ok();
    assert_eq!(shop.spent().await, 0);
    shop.check_books().await;

    let gas = shop.net.gas_spent(&shop.seller).await;
    until("the gas", || total(&shop.seller, ETH), |it| signed(it.gas) == gas).await;
    let flows = total(&shop.seller, sale.asset).await;
    assert_eq!([flows.exact_sales, flows.refunds, flows.transfers], [sale.amount.into(); 3]);
    let journal = checked_export(&shop.seller).await;
    assert!(journal.contains(&format!("transaction: {}", sale.transaction.unwrap())));
}

#[tokio::test]
async fn a_payment_that_would_not_pay_never_reaches_the_upstream() {
    let (shop, upstream) = tokio::join!(Shop::open(1, &[]), Server::upstream());
    let paywall = shop.paywall(&upstream, &["--price", "/*=0"]).await;
    let now = Timestamp::now().0 / 1000;
    for (changes, fault) in [
        (json!({"to": shop.buyer}), "the seller is"),
        (json!({"value": "9999"}), "the offer's amount is"),
        (json!({"from": shop.seller.address}), "wrong signature"),
        (json!({"validBefore": (now + 100).to_string()}), "expires in"),
        (json!({"validBefore": Amount::MAX}), "expires in"),
        (json!({"validAfter": (now + 300).to_string()}), "not valid now"),
    ] {
        let answer = shop.buy(&paywall.at("/"), &shop.signed(changes).await).await;
        answer.refused(fault);
        assert!(
            decoded(&answer, "payment-required")["error"]
                .as_str()
                .unwrap()
                .starts_with("invalid_exact_evm")
        );
    }
    shop.buy(&paywall.at("/"), &json!({"payload": 1})).await.refused("invalid type");
    assert_eq!((upstream.count(), shop.spent().await), (0, 0));
}

#[tokio::test]
async fn an_upstream_that_fails_or_breaks_off_costs_nothing() {
    let (shop, upstream, (live, mut feeds)) =
        tokio::join!(Shop::open(1, &[]), Server::upstream(), Server::live());
    let (plain, streaming) = tokio::join!(shop.paywall(&upstream, &[]), shop.paywall(&live, &[]));
    let (payment, url) = (shop.payment().await, streaming.at("/"));
    assert_eq!(shop.buy(&plain.at("/status/500"), &payment).await.status, 500);
    let breaking = async {
        let feed = feeds.next().await.unwrap();
        // The balance is promised to this request, so it cannot buy a second at the same time.
        assert_eq!(shop.buy(&plain.at("/"), &shop.payment().await).await.status, 503);
        feed.unbounded_send(Ok("half".into()))
            .and(feed.unbounded_send(Err(io::Error::other("gone"))))
            .unwrap();
    };
    assert_eq!(tokio::join!(shop.buy(&url, &payment), breaking).0.status, 502);
    assert_eq!(shop.spent().await, 0);
    shop.until_sales(&[]).await;

    let answer = shop.buy(&plain.at("/chunked/1000000"), &payment).await;
    assert_eq!((answer.status, answer.body.len(), shop.spent().await), (200, 1_000_000, PRICE));
}

#[tokio::test]
async fn a_buyer_who_spends_the_nonce_elsewhere_is_not_served() {
    let (shop, (live, mut feeds)) = tokio::join!(Shop::open(5, &[]), Server::live());
    let (paywall, payment) = tokio::join!(shop.paywall(&live, &[]), shop.payment());
    let nonce = &payment["payload"]["authorization"]["nonce"];
    let cheating = async {
        let feed = feeds.next().await.unwrap();
        shop.submit(&shop.signed(json!({"to": shop.buyer, "nonce": nonce})).await).await;
        feed.unbounded_send(Ok("goods".into())).unwrap();
    };
    let url = paywall.at("/");
    tokio::join!(shop.buy(&url, &payment), cheating).0.refused("nonce used");
    assert_eq!(shop.net.anvil.fees_paid(shop.seller.address).await.unwrap(), Amount::ZERO);
}

#[tokio::test]
async fn a_buyer_is_served_while_the_chain_or_the_node_fails_and_pays_once() {
    let (mut shop, upstream) = tokio::join!(Shop::open(5, &[]), Server::upstream());
    let paywall = shop.paywall(&upstream, &[]).await;
    let (url, payments) = (paywall.at("/"), [shop.payment().await, shop.payment().await]);
    shop.net.anvil.set_automine(false).await.unwrap();
    let stalled = shop.buy(&url, &payments[0]).await;
    assert_eq!(
        (stalled.status, &decoded(&stalled, "payment-response")["extra"]["pending"]),
        (200, &json!(true))
    );

    let (browser, header) = (shop.browser.clone(), nitro_rpc::scheme::x402::encode(&payments[1]));
    let headers = [("payment-signature", &*header)];
    let killing = async {
        shop.until_sales(&[Collecting, Collecting]).await;
        shop.seller.kill().await;
    };
    assert_eq!(
        tokio::join!(browser.send("GET", &url, &headers, ""), killing).0.unwrap().body,
        "hello"
    );
    shop.net
        .anvil
        .request::<serde_json::Value>("anvil_dropAllTransactions", json!([]))
        .await
        .unwrap();
    shop.net.anvil.set_automine(true).await.unwrap();
    shop.seller.start().await;
    shop.until_sales(&[Paid, Paid]).await;
    assert_eq!(shop.spent().await, 2 * PRICE);
    shop.check_books().await;
}

#[tokio::test]
async fn no_sale_costs_more_gas_than_it_brings() {
    let (shop, upstream) =
        tokio::join!(Shop::open(500, &["--coin-price", "3000usdc"]), Server::upstream());
    let prices = ["--price", "/dear=2usdc", "--price", "/*=0.01usdc"];
    let paywall = Paywall::start(&shop.seller, &upstream, &prices).await;
    let is_offered = async |path| {
        shop.browser.get(&paywall.at(path)).await.headers.contains_key("payment-required")
    };
    until("the price of gas", || is_offered("/dear"), |it| *it).await;
    assert!(!is_offered("/cheap").await);
    shop.buy(&paywall.at("/cheap"), &shop.payment().await).await.refused("of gas");
    assert_eq!(upstream.count(), 0);

    let dear = async || {
        shop.buy(&paywall.at("/dear"), &shop.signed(json!({"value": "2000000"})).await).await
    };
    assert_eq!(dear().await.status, 200);
    let gas = int(shop.until_sales(&[Paid]).await[0].gas_spent);
    assert!(gas > 0 && gas * 3000 < 2 * 10_i128.pow(18), "{gas}");
    shop.net
        .anvil
        .request::<()>("anvil_setNextBlockBaseFeePerGas", json!(["0x174876e800"]))
        .await
        .unwrap();
    shop.net.anvil.mine(1).await.unwrap();
    dear().await.refused("of gas");
    shop.check_books().await;
}
