//! Bodies that are paid by the byte.

use std::{fs, io, process::Stdio, sync::Mutex};

use bytes::Bytes;
use futures::channel::mpsc;
use http::Response;
use http_body_util::BodyExt;
use tokio::{io::AsyncReadExt, process::Child};

use super::{
    market::*,
    web::{Server, chunked, text},
};
use crate::harness::*;

const GIB: usize = 1 << 30;

fn peak_mib(process: &Child) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id().unwrap())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
}

#[tokio::test]
async fn a_gibibyte_streams_in_little_memory_and_stops_when_the_credit_does() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/*=2wei/byte"]).await;
    let mut command = nitro();
    command.args(["fetch", &paywall.at(&format!("/sized/{GIB}")), "--max-price", "3gwei"]);
    command.arg("--data-dir").arg(market.alice.data_dir()).stdout(Stdio::piped());
    let mut fetch = command.spawn().unwrap();
    let (mut body, mut block) = (fetch.stdout.take().unwrap(), vec![0; 1 << 20]);
    // The unread end keeps the process alive to be measured.
    for _ in 1..GIB / block.len() {
        within("the next block", body.read_exact(&mut block)).await.unwrap();
    }
    let peaks = [peak_mib(&fetch), peak_mib(&paywall.process)];
    println!("fetch and the paywall peaked at {peaks:?} MiB");
    assert!(peaks.iter().all(|peak| *peak < 100), "{peaks:?} MiB");
    assert_eq!(within("the end", body.read_to_end(&mut Vec::new())).await.unwrap(), block.len());
    assert!(fetch.wait().await.unwrap().success());
    assert_eq!([paid(&market.alice).await, paid(&market.bob).await], [2 * GIB as i128; 2]);

    let cut = market.fetch(&paywall.at(&format!("/chunked/{GIB}")), "--budget 600001").await;
    assert_eq!(cut.fails_with("stopped after 300000 bytes").stdout.len(), 300_000);
    assert_eq!(paid(&market.alice).await, 2 * GIB as i128 + 600_000);

    // The paywall stops a client that would not stop by itself.
    let impatient = market.paywall(&["--price", "/*=2/byte", "--top-up-timeout", "1s"]).await;
    let url = impatient.at(&format!("/sized/{GIB}"));
    let payment =
        market.alice.authorize(market.ask("GET", &url).await.bytes(1000_u64)).await.unwrap();
    let headers = [("authorization", payment.authorization.as_str())];
    let mut body = market.browser.open("GET", &url, &headers, text("")).await.unwrap().into_body();
    let mut received = 0;
    while let Ok(frame) = within("the cut", body.frame()).await.expect("an end that is not clean") {
        received += frame.into_data().unwrap().len();
    }
    assert_eq!(received, 1000);
}

direct_and_behind_nginx!(events_and_ranges_pass_as_they_come_and_what_is_not_sent_is_credited_back);
async fn events_and_ranges_pass_as_they_come_and_what_is_not_sent_is_credited_back(front: Front) {
    let market = Market::behind(front).await;
    let (events, queued) = mpsc::unbounded::<io::Result<Bytes>>();
    let queued = Mutex::new(Some(queued));
    let upstream = Server::start(move |head| {
        let response = match head.headers.get("range") {
            Some(range) => Response::builder()
                .status(206)
                .header(
                    "content-range",
                    format!("{}/99", range.to_str().unwrap().replace('=', " ")),
                )
                .body(text("2345")),
            None => Response::builder().body(chunked(queued.lock().unwrap().take().unwrap())),
        };
        response.unwrap()
    });
    let paywall = market.paywall_for(&upstream.await, &["--price", "/*=7+2/byte"]).await;
    let url = paywall.at("/");
    let range = market.fetch(&url, "--max-price 15 -H Range:bytes=2-5").await.ok();
    assert_eq!((range.as_str(), paid(&market.bob).await), ("2345", 15));

    let payment =
        market.alice.authorize(market.ask("GET", &url).await.bytes(100_u64)).await.unwrap();
    let headers = [("authorization", payment.authorization.as_str())];
    let mut body = market.browser.open("GET", &url, &headers, text("")).await.unwrap().into_body();
    for event in ["data: 1\n\n", "data: 2\n\n"] {
        events.unbounded_send(Ok(event.into())).unwrap();
        let frame = within("an event", body.frame()).await.unwrap().unwrap();
        assert_eq!(frame.into_data().unwrap(), event);
    }
    events.unbounded_send(Err(io::Error::other("broken"))).unwrap();
    // nginx hides the break from a client that does not ask the paywall, as `fetch` does.
    let end = within("the break", body.frame()).await;
    assert!(end.map_or(front == Front::Nginx, |frame| frame.is_err()));
    assert_eq!(credit(&market.bob, payment.channel_id).await, 7 + 2 * (100 - 18));
}
