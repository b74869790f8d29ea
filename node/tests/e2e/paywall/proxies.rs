//! Ordinary HTTP, which must work the same with a proxy in front.

use std::fs;

use futures::{StreamExt, stream};
use http::Response;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{
    market::*,
    web::{Server, chunked, text},
};
use crate::harness::*;

const GWEI: i128 = 1_000_000_000;

direct_and_behind_nginx!(a_file_and_an_event_stream_arrive_whole);
async fn a_file_and_an_event_stream_arrive_whole(front: Front) {
    let market = Market::behind(front).await;
    let flags = ["--price", "/*=5gwei+2wei/byte"];
    let files = market.paywall(&flags).await;
    let file = market.fetch(&files.at("/sized/300000"), "--max-price 6gwei").await.ok();
    assert_eq!((file.len(), paid(&market.bob).await), (300_000, 5 * GWEI + 600_000));

    // Debian's nginx compresses HTML, after which the two ends would count different bytes.
    let page = "<p>again</p>".repeat(20_000);
    let html = page.clone();
    let pages = Server::start(move |_| {
        let body = chunked(stream::iter([Ok(html.clone().into())]));
        Response::builder().header("content-type", "text/html").body(body).unwrap()
    });
    let pages = market.paywall_for(&pages.await, &flags).await;
    let flags_for_gzip = "--max-price 6gwei -H Accept-Encoding:gzip";
    assert_eq!(market.fetch(&pages.url, flags_for_gzip).await.ok(), page);

    let (upstream, mut feeds) = Server::live().await;
    let events = market.paywall_for(&upstream, &flags).await;
    let mut fetch = market.fetch_command(&events.url, "--max-price 6gwei").spawn().unwrap();
    let feed = within("the request", feeds.next()).await.unwrap();
    for event in ["data: 1\n\n", "data: 2\n\n"] {
        feed.unbounded_send(Ok(event.into())).unwrap();
        let (mut seen, output) = ([0; 9], fetch.stdout.as_mut().unwrap());
        within("an event", output.read_exact(&mut seen)).await.unwrap();
        assert_eq!(seen, event.as_bytes());
    }
    drop(feed);
    assert_eq!(Ran::from(fetch.wait_with_output().await.unwrap()).ok(), "");
}

direct_and_behind_nginx!(the_upstream_gets_the_buyer_s_own_authorization);
async fn the_upstream_gets_the_buyer_s_own_authorization(front: Front) {
    let market = Market::behind(front).await;
    let paywall = market.paywall(&["--price", "/*=5+2/byte"]).await;
    let mut fetch = market.fetch_command(&paywall.url, "--max-price 15");
    assert_eq!(Ran::of(fetch.args(["-H", "Authorization: Bearer abc"])).await.ok(), "hello");
    let seen = market.upstream.last().0.headers;
    assert_eq!(seen.get_all("authorization").iter().collect::<Vec<_>>(), ["Bearer abc"]);
    assert!(!format!("{seen:?}").contains("Payment"), "{seen:?}");
    assert_eq!(paid(&market.bob).await, 15);
}

fn signed_link() -> String {
    format!("https://cdn.example/file?key={}", "0123456789".repeat(200))
}

direct_and_behind_nginx!(a_redirect_leads_to_the_paywall_and_one_page_costs_one_price);
async fn a_redirect_leads_to_the_paywall_and_one_page_costs_one_price(front: Front) {
    let market = Market::behind(front).await;
    let mut upstream = Server::start(|head| {
        let host = head.headers["host"].to_str().unwrap();
        let (status, location) = match head.uri.path() {
            "/app/items" => (301, format!("http://{host}/app/items/?a=1")),
            "/app/relative" => (302, "items/".into()),
            "/app/ticket" => (302, "/app/free/secret".into()),
            "/app/signed" => (302, signed_link()),
            "/app/order" => (301, "/app/receipt".into()),
            "/app/again" => (301, "/app/again".into()),
            "/app/orders" => (301, "/app/orders/".into()),
            _ => return Response::new(text("page")),
        };
        Response::builder().status(status).header("location", location).body(text("")).unwrap()
    })
    .await;
    upstream.url.push_str("/app");
    let prices = ["--price", "/free/*=0", "--price", "/*=5"];
    let paywall = market.paywall_for(&upstream, &prices).await;
    let (items, limit) = (paywall.at("/items"), "--max-price 5");
    market.fetch(&items, limit).await.fails_with(&paywall.at("/items/?a=1"));
    for (url, total) in [(items, 5), (paywall.at("/relative"), 10)] {
        assert_eq!(market.fetch(&url, "-L --max-price 5").await.ok(), "page");
        assert_eq!(paid(&market.bob).await, total);
    }

    // A redirect to something that is not sold is itself what the buyer pays for.
    assert_eq!(market.fetch(&paywall.at("/ticket"), "-L --max-price 5").await.ok(), "page");
    market.fetch(&paywall.at("/signed"), limit).await.fails_with(&signed_link());
    let channel = channels(&market.bob).await[0].channel_id;
    assert_eq!((paid(&market.bob).await, credit(&market.bob, channel).await), (20, 0));

    // A 301 may be the real answer to a POST, so it is charged. One that only adds or removes a
    // trailing slash is free.
    for (path, total) in [("/order", 25), ("/again", 30), ("/orders", 30)] {
        market.fetch(&paywall.at(path), "--max-price 5 -d a=1").await.fails_with("301");
        super::cuts::until_charged(&market, total).await;
    }
}

direct_and_behind_nginx!(a_large_upload_always_goes_through);
async fn a_large_upload_always_goes_through(front: Front) {
    let market = Market::behind(front).await;
    let paywall = market.paywall(&["--price", "/*=5"]).await;
    let (file, large) = (market.alice.path("upload"), vec![b'x'; 25_000_000]);
    let flags = format!("--max-price 5 -d @{}", file.display());
    fs::write(&file, &large).unwrap();
    let mut upload = &large[..];
    if front == Front::Nginx {
        // nginx takes 1 MiB unless it is told otherwise.
        market.fetch(&paywall.url, &flags).await.fails_with("413");
        upload = &large[..1 << 20];
        fs::write(&file, upload).unwrap();
    }
    for _ in 0..3 {
        assert_eq!(market.fetch(&paywall.url, &flags).await.ok(), "hello");
        let (head, body) = market.upstream.last();
        assert!(body == upload);
        assert_eq!(head.headers["content-type"], "application/x-www-form-urlencoded");
    }
    market.fetch(&paywall.url, "--max-price 5 -d {} -H Content-Type:application/json").await.ok();
    assert_eq!(market.upstream.last().0.headers["content-type"], "application/json");
    assert_eq!(paid(&market.bob).await, 20);
}

/// The status that a client gets if it sends all of its request before it reads.
async fn status_of(paywall: &Paywall, header: &str, body: &[u8]) -> String {
    let (host, length) = (paywall.url.trim_start_matches("http://"), body.len());
    let head = format!(
        "POST / HTTP/1.1\r\nhost: {host}\r\ncontent-length: {length}\r\nx: {header}\r\n\r\n"
    );
    let mut socket = TcpStream::connect(host).await.unwrap();
    socket.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
    let mut line = [0; 12];
    within("a status", socket.read_exact(&mut line)).await.unwrap();
    String::from_utf8_lossy(&line[9..]).into()
}

#[tokio::test]
async fn headers_are_limited_to_64_kib() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/*=5"]).await;
    for (bytes, status) in [(65_000, "402"), (65_536, "431"), (70_000, "431"), (900_000, "431")] {
        assert_eq!(status_of(&paywall, &"x".repeat(bytes), b"").await, status, "{bytes}");
    }
}

#[tokio::test]
async fn a_client_that_sends_its_whole_body_first_still_gets_the_402() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/*=5"]).await;
    assert_eq!(status_of(&paywall, "", &vec![0; 25_000_000]).await, "402");
}

#[tokio::test]
async fn no_shared_cache_may_keep_a_paid_response() {
    const INVITATIONS: [&str; 7] = [
        "cache-control",
        "cdn-cache-control",
        "cloudflare-cdn-cache-control",
        "netlify-cdn-cache-control",
        "surrogate-control",
        "edge-control",
        "x-accel-expires",
    ];
    let market = Market::open(&[]).await;
    let upstream = Server::start(|_| {
        let response = INVITATIONS.iter().fold(Response::builder(), |response, name| {
            response.header(*name, if *name == "x-accel-expires" { "777" } else { "s-maxage=777" })
        });
        response.body(text("secret")).unwrap()
    })
    .await;
    let paywall = market.paywall_for(&upstream, &["--price", "/paid=5"]).await;
    let url = paywall.at("/paid");
    let answer = market.browser.get_with(&url, &market.authorize(&url).await.authorization).await;
    let free = market.browser.get(&paywall.at("/free")).await;
    for name in INVITATIONS {
        let invites = |value: &http::HeaderValue| value.to_str().unwrap().contains("777");
        assert!(!answer.headers.get_all(name).iter().any(invites), "{name}: {answer:?}");
        assert!(invites(&free.headers[name]));
    }
    assert!(answer.header("cache-control").starts_with("private"));
    assert_eq!(answer.header("cdn-cache-control"), "no-store");
}
