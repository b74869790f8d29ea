//! The record of sales, and refunds.

use std::process::Stdio;

use futures::{StreamExt, stream};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::market::*;
use crate::harness::*;

#[tokio::test]
async fn each_sale_is_listed_announced_and_named_to_the_upstream() {
    let market = Market::open(&[]).await;
    let (bob, payer) = (&market.bob, market.alice.address.to_string());
    let mut events = bob.subscribe(Subscribe::new().sales(true)).await.unwrap();
    let paywall = market.paywall(&["--price", "/a/*=5", "--price", "/*=7"]).await;
    assert_eq!(bob.shell(&["sales", "--json"]).await.json(), serde_json::json!([]));
    market.fetch(&paywall.at("/a/1?key=secret"), "--max-price 9").await.ok();
    let named = market.upstream.last().0.headers["nitro-request-id"].to_str().unwrap().to_owned();
    market.fetch(&paywall.at("/status/500"), "--max-price 9").await.fails_with("500");
    market.fetch(&paywall.at("/b;=1+1"), "--max-price 9 -d x").await.ok();
    let all = sales(bob).await;
    for sale in &all {
        assert_eq!(events.next().await.unwrap().unwrap().data, EventData::Sale(sale.clone()));
    }

    let first = &bob.shell(&["sales", "--json"]).await.json()[0];
    let fields = ["requestId", "payer", "method", "path", "amount", "asset"]
        .map(|it| first[it].as_str().unwrap());
    assert_eq!(fields, [&*named, &payer, "GET", "/a/1", "5", &ETH.to_string()]);
    let count = async |filter: &[&str]| {
        bob.shell(&[&["sales", "--json"], filter].concat()).await.json().as_array().unwrap().len()
    };
    let second = all[1].created_at.to_string();
    assert_eq!(
        [count(&["--payer", &payer]).await, count(&["--payer", &ETH.to_string()]).await],
        [2, 0]
    );
    assert_eq!([count(&["--since", &second]).await, count(&["--until", &second]).await], [1, 1]);
    assert_eq!(count(&["--path", " a/* "]).await, 1);
    let csv = bob.shell(&["sales", "--format", "CSV"]).await.ok();
    assert!(csv.lines().count() == 3 && csv.contains(",POST,/b;'=1+1,"), "{csv}");
    assert!(bob.shell(&["sales"]).await.ok().contains("Total: 12 wei from 2 sales"));
    assert_eq!(market.close().await, 12);
}

#[tokio::test]
async fn a_refund_is_credit_on_an_open_channel_and_a_transfer_after_its_close() {
    let market = Market::open(&[]).await;
    let Market { net, alice, bob, .. } = &market;
    let paywall = market.paywall(&["--price", "/*=10+1/byte"]).await;
    market.fetch(&paywall.at("/chunked/5000"), "--max-price 90000").await.ok();
    let id = &*sales(bob).await.remove(0).request_id;
    bob.shell(&["refund", "nonsense"]).await.fails_with("`nitro sales` shows them");
    bob.shell(&["refund", id, "6000wei"]).await.fails_with("kept only 5010 wei");
    assert!(bob.shell(&["refund", id, "3000wei"]).await.ok().contains("as credit"));
    assert_eq!(market.close().await, 2010);

    let (before, funds) = (
        net.anvil.balance(ETH, alice.address).await.unwrap(),
        net.anvil.balance(ETH, bob.address).await.unwrap(),
    );
    net.anvil.set_balance(bob.address, 1.into()).await.unwrap();
    bob.shell(&["refund", id]).await.fails_with("the wallet cannot");
    assert_eq!(sold(bob).await, [2010]);
    net.anvil.set_balance(bob.address, funds).await.unwrap();
    let sale = bob.shell(&["refund", id, "--json"]).await.json();
    assert_eq!([&sale["amount"], &sale["refunded"]], ["0", "5010"]);
    bob.refund_sale(RefundSale::new(sale["saleId"].as_u64().unwrap())).await.unwrap();
    bob.shell(&["refund", id]).await.fails_with("in full already");
    assert_eq!(int(net.anvil.balance(ETH, alice.address).await.unwrap()) - int(before), 2010);
}

/// In KiB. None once the process has ended.
fn peak_memory(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?
        .trim_end_matches("kB")
        .trim()
        .parse()
        .ok()
}

#[tokio::test]
async fn any_number_of_sales_list_in_bounded_memory_and_add_up_to_what_was_paid() {
    let (mut market, count) = (Market::open(&[]).await, repeats(20_000));
    let Market { alice, hub, bob, .. } = &market;
    let (channel, price) =
        (alice.open_channel(&[hub, bob], ETH, FUNDS / 2).await, |n: u64| 1 + n % 9);
    let prepaid = SignRequest::new(channel, (10 * count).into(), String::new(), Timestamp::now());
    let voucher = alice.sign_request(prepaid).await.unwrap().voucher;
    let charge = |n: u64| {
        Charge::new(channel, format!("r{}.{n:032}", n + 1), price(n).into())
            .method("GET")
            .path("/v1/forecast")
    };
    bob.charge(charge(0).voucher(voucher)).await.unwrap();
    stream::iter(1..count)
        .for_each_concurrent(500, async |n| assert!(!bob.charge(charge(n)).await.unwrap().repeated))
        .await;
    let earned = market.close().await;
    market.bob.stop().await;
    market.bob.start().await;
    let (bob, started) = (&market.bob, peak_memory(market.bob.pid()).unwrap());

    let mut command = nitro();
    command
        .args(["sales", "--format", "csv", "--data-dir"])
        .arg(bob.data_dir())
        .stdout(Stdio::piped());
    let mut listing = command.spawn().unwrap();
    let mut lines = BufReader::new(listing.stdout.take().unwrap()).lines();
    let column =
        lines.next_line().await.unwrap().unwrap().split(',').position(|it| it == "amount").unwrap();
    let (mut rows, mut sum, mut peaks) = (0, 0, Vec::new());
    while let Some(line) = lines.next_line().await.unwrap() {
        (rows, sum) =
            (rows + 1, sum + line.split(',').nth(column).unwrap().parse::<i128>().unwrap());
        if rows % 2000 == 0 {
            peaks.extend(peak_memory(listing.id().unwrap()));
        }
    }
    assert!(listing.wait().await.unwrap().success());
    assert_eq!((rows, sum), (count, earned));
    assert_eq!(sum, (0..count).map(price).sum::<u64>().into());
    let (node, command) = (peak_memory(bob.pid()).unwrap(), *peaks.last().unwrap());
    println!(
        "{count} sales: the node peaked at {node} KiB, from {started}, and the command at {command} KiB"
    );
    assert!(node < started + (32 << 10) && command < peaks[0] + (4 << 10));
}
