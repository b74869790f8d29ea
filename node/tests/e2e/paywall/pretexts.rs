//! A buyer cannot get the price per request back by making a failure look like the seller's.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::BodyExt;
use nitro_protocols::{Signer, keccak};
use nitro_rpc::scheme::{self, Credential};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    time::sleep,
};

use super::{
    market::*,
    refusals::altered,
    web::{Server, chunked, text},
};
use crate::harness::*;

#[tokio::test]
async fn an_upload_that_drips_and_never_ends_earns_no_refund() {
    let mut market = Market::open(&[]).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    market.upstream.url = format!("http://{}", listener.local_addr().unwrap());
    let paywall = market.paywall(&["--price", "/*=5"]).await;
    let payment = market.alice.authorize(market.ask("POST", &paywall.url).await).await.unwrap();
    let drips = stream::repeat(()).then(|()| async {
        sleep(Duration::from_millis(100)).await;
        Ok(Bytes::from("~"))
    });
    let refuse = async {
        let ((mut socket, _), mut count) = (listener.accept().await.unwrap(), 0);
        while count < 25 {
            count += u32::from(socket.read_u8().await.unwrap() == b'~');
        }
        socket.write_all(b"HTTP/1.1 408 Timeout\r\ncontent-length: 0\r\n\r\n").await.unwrap();
        socket
    };
    let headers = [("authorization", payment.authorization.as_str())];
    let upload = market.browser.open("POST", &paywall.url, &headers, chunked(drips));
    let (answer, _socket) = within("the answer", async { tokio::join!(upload, refuse) }).await;
    assert_eq!(answer.unwrap().status(), 408);
    assert_eq!(market.close().await, 5);
}

/// Signs a top-up anew, under an id of the buyer's choice.
fn rename(Credential { challenge, payload, .. }: &mut Credential, id: String, key: &Signer) {
    let request =
        scheme::request_text(&challenge.id, "HEAD", "/", None, payload.extends.as_deref());
    let words = [
        keccak(b"nitro request 1").0,
        payload.channel_id.0,
        payload.limit.to_word().0,
        Amount::from(challenge.issued_at().unwrap().0).to_word().0,
        keccak(id.as_bytes()).0,
        keccak(request.as_bytes()).0,
    ];
    (payload.signature, payload.request_id) = (key.sign(keccak(&words.concat())), id);
}

#[tokio::test]
async fn a_top_up_beyond_the_buyer_s_quota_is_no_outage() {
    let market = Market::open(&["--retained-idempotency-keys", "3"]).await;
    let (upstream, mut feeds) = Server::live().await;
    let paywall = market.paywall_for(&upstream, &["--price", "/*=500+2/byte"]).await;
    let (url, browser) = (paywall.at("/"), &market.browser);
    let first = market.authorize(&url).await;
    let headers = [("authorization", first.authorization.as_str())];
    let begin = async {
        let feed = feeds.next().await.unwrap();
        feed.unbounded_send(Ok("x".into())).unwrap();
        feed
    };
    let (response, feed) = tokio::join!(browser.open("GET", &url, &headers, text("")), begin);
    let mut body = response.unwrap().into_body();
    within("a byte", body.frame()).await.unwrap().unwrap();

    for (number, status) in [204, 204, 204, 503].into_iter().enumerate() {
        let ask = market.ask("HEAD", &url).await.extends(first.request_id.clone());
        let top_up = market.alice.authorize(ask).await.unwrap();
        let named =
            altered(&top_up, |it| rename(it, format!("top-up-{number}"), &market.alice.key));
        let answer = browser.send("HEAD", &url, &[("authorization", &named)], "").await.unwrap();
        assert_eq!(answer.status, status, "{number}: {answer:?}");
    }
    drop(body);
    until("the paywall to hang up", || async { feed.is_closed() }, |is_closed| *is_closed).await;
    assert_eq!(market.close().await, 500 + 2);
}
