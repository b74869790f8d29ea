//! A thousand purchases, in each of which one party breaks at one moment, both chosen by a seed.
//!
//! The test is the upstream, so it knows what was delivered. Every break comes at a moment whose
//! state is known, so the cost of a request that dies in flight is known to the unit as well.

mod shop;
mod tap;

use std::{collections::BTreeMap, ops::Range};

use futures::future::join_all;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::Child,
};

use self::{Moment::*, Victim::*, shop::Shop, tap::Leg};
use crate::harness::*;

/// A purchase mostly waits for a process to come back, so several shops run side by side.
const SHOPS: u64 = 5;
const PER_REQUEST: i128 = 1_000_003;
const PER_BYTE: i128 = 7;
/// What `fetch` has paid for after its first top-up, of a body of unknown length.
const BYTES_PAID_AHEAD: i128 = 1025;
const OK: &str = "HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n";
const FAILED: &str = "HTTP/1.1 500 Oops\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Victim {
    Fetch,
    BuyersNode,
    Proxy,
    Paywall,
    Upstream,
    /// The paywall's connection to its node.
    SellersLink,
    SellersNode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Moment {
    BeforeTheRequest,
    ChargeSent,
    ChargeStored,
    UpstreamAsked,
    MidBody,
    /// As `MidBody`, but the body goes on beyond what is paid ahead.
    TopUpDue,
}

const ANY: &[Moment] = &[BeforeTheRequest, ChargeSent, ChargeStored, UpstreamAsked, MidBody];
/// With each victim's weight. A node takes the longest to start again, so it dies the least often.
const BREAKS: [(Victim, u32, &[Moment]); 7] = [
    (Fetch, 20, &[ChargeStored, UpstreamAsked, MidBody]),
    (BuyersNode, 1, &[MidBody]),
    (Proxy, 20, &[BeforeTheRequest, ChargeStored, UpstreamAsked, MidBody]),
    (Paywall, 17, ANY),
    (Upstream, 20, &[UpstreamAsked, MidBody]),
    (SellersLink, 20, ANY),
    (SellersNode, 2, ANY),
];

#[derive(Debug)]
struct Purchase {
    path: String,
    victim: Victim,
    moment: Moment,
    per_byte: i128,
    /// Of the body, or of the part that comes before the break.
    bytes: usize,
    /// Whether an upstream that outlives the break then fails too.
    fails_later: bool,
}

/// What the upstream did with one request.
#[derive(Default)]
struct Delivered {
    bytes: usize,
    is_whole: bool,
}

impl Purchase {
    fn random(number: u64, rng: &mut StdRng) -> Self {
        let (victim, _, moments) = BREAKS.choose_weighted(rng, |(_, weight, _)| *weight).unwrap();
        let (route, per_byte) = *[("flat", 0), ("metered", PER_BYTE)].choose(rng).unwrap();
        let drawn = (*victim, *moments.choose(rng).unwrap(), route, per_byte);
        // After a failed top-up `fetch` waits 2 s, so these are few, and their victims take turns.
        let (victim, moment, route, per_byte) = match number % 300 {
            1 => (BuyersNode, TopUpDue, "metered", PER_BYTE),
            101 => (SellersLink, TopUpDue, "metered", PER_BYTE),
            201 => (SellersNode, TopUpDue, "metered", PER_BYTE),
            _ => drawn,
        };
        Self {
            path: format!("/{route}/{number}"),
            victim,
            moment,
            per_byte,
            bytes: rng.random_range(2..1000),
            fails_later: rng.random_bool(0.3),
        }
    }

    fn price_of(&self, delivered: &Delivered) -> i128 {
        self.per_byte * delivered.bytes as i128 + if delivered.is_whole { PER_REQUEST } else { 0 }
    }

    /// The bound that docs/reference/paywall.md states: what stays charged beyond that, because a process
    /// died with the request in flight.
    fn lost_in_flight(&self) -> i128 {
        match (self.victim, self.moment) {
            (Fetch | Proxy, MidBody) | (BuyersNode, TopUpDue) => PER_REQUEST,
            (Paywall, ChargeStored | UpstreamAsked) => PER_REQUEST + self.per_byte,
            (Paywall, MidBody) => {
                PER_REQUEST + self.per_byte * (BYTES_PAID_AHEAD - self.bytes as i128)
            }
            _ => 0,
        }
    }

    async fn send_part(&self, upstream: &mut TcpStream, fetch: &mut Child) -> usize {
        let part = "x".repeat(self.bytes);
        let start = format!("{OK}{:x}\r\n{part}\r\n", self.bytes);
        upstream.write_all(start.as_bytes()).await.unwrap();
        let (output, mut seen) = (fetch.stdout.as_mut().unwrap(), vec![0; self.bytes]);
        within("a part of the body", output.read_exact(&mut seen)).await.unwrap();
        assert_eq!(seen, part.as_bytes());
        self.bytes
    }

    /// Sends more than is paid for, and gives how much of the body has arrived in all.
    async fn send_too_much(&self, upstream: &mut TcpStream, fetch: &mut Child) -> usize {
        let chunk = format!("800\r\n{}\r\n", "x".repeat(0x800));
        upstream.write_all(chunk.as_bytes()).await.unwrap();
        let (output, mut rest) = (fetch.stdout.as_mut().unwrap(), Vec::new());
        within("the rest of the body", output.read_to_end(&mut rest)).await.unwrap();
        assert_eq!((self.bytes + rest.len()) as i128, BYTES_PAID_AHEAD, "{self:?}");
        self.bytes + rest.len()
    }

    /// Runs it up to its moment, breaks its victim, and lets it end. Everything is mended after.
    async fn run(&self, shop: &mut Shop) -> Delivered {
        let (Self { victim, moment, .. }, mut delivered) = (self, Delivered::default());
        let trap = match moment {
            ChargeSent => Some(shop.tap.catch(Leg::Call)),
            ChargeStored => Some(shop.tap.catch(Leg::Answer)),
            _ => None,
        };
        if *moment == BeforeTheRequest {
            shop.kill(*victim).await;
        }
        let url = format!("{}{}", shop.nginx.url(), self.path);
        let mut fetch = shop.market.fetch_command(&url, "--max-price 1gwei --deposit 100gwei");
        let (mut fetch, mut caught, mut upstream) = (fetch.spawn().unwrap(), None, None);
        if let Some(trap) = trap {
            caught = Some(within("a charge", trap).await.unwrap());
        } else if *moment >= UpstreamAsked {
            let socket = upstream.insert(shop.request(&self.path).await);
            if *moment >= MidBody {
                delivered.bytes = self.send_part(socket, &mut fetch).await;
            }
        }
        if *moment != BeforeTheRequest {
            shop.kill(*victim).await;
        }
        if *victim == Fetch {
            fetch.kill().await.unwrap();
        }
        if let Some(caught) = caught.filter(|_| matches!(victim, Fetch | Proxy)) {
            caught.send(()).unwrap();
        }

        let mut is_mended = false;
        match (victim, upstream) {
            (_, None) => {}
            (_, Some(mut upstream)) if *moment == TopUpDue => {
                delivered.bytes = self.send_too_much(&mut upstream, &mut fetch).await;
                within("the paywall to hang up", upstream.read(&mut [0])).await.ok();
            }
            (Fetch | Proxy | Paywall, Some(mut upstream)) => {
                within("the paywall to hang up", upstream.read(&mut [0])).await.ok();
            }
            (_, Some(mut upstream)) if *victim == Upstream || self.fails_later => {
                if *moment == UpstreamAsked && self.bytes.is_multiple_of(2) {
                    upstream.write_all(FAILED.as_bytes()).await.unwrap();
                }
            }
            (_, Some(mut upstream)) => {
                if *moment == UpstreamAsked {
                    // Its second byte needs a top-up, and that needs the seller's node.
                    if self.per_byte > 0 {
                        shop.mend(*victim).await;
                        is_mended = true;
                    }
                    delivered.bytes = self.send_part(&mut upstream, &mut fetch).await;
                }
                upstream.write_all(b"0\r\n\r\n").await.unwrap();
                delivered.is_whole = true;
            }
        }
        let ran = Ran::from(within("the end of fetch", fetch.wait_with_output()).await.unwrap());
        assert_eq!(
            (ran.code == Some(0), &*ran.stdout),
            (delivered.is_whole, ""),
            "{self:?} {ran:?}"
        );
        if !is_mended {
            shop.mend(*victim).await;
        }
        delivered
    }
}

#[tokio::test]
async fn through_a_thousand_breaks_the_buyer_pays_for_what_the_upstream_delivered() {
    let seed = std::env::var("NITRO_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let each = repeats(1000).div_ceil(SHOPS);
    join_all((0..SHOPS).map(|n| break_a_shop(seed * SHOPS + n, n * each..(n + 1) * each))).await;
}

async fn break_a_shop(seed: u64, numbers: Range<u64>) {
    let (mut rng, mut shop) = (StdRng::seed_from_u64(seed), Shop::open().await);
    let (mut delivered, mut in_flight, mut counts) = (0, 0, BTreeMap::<Victim, u64>::new());
    for number in numbers {
        let purchase = Purchase::random(number, &mut rng);
        delivered += purchase.price_of(&purchase.run(&mut shop).await);
        in_flight += purchase.lost_in_flight();
        *counts.entry(purchase.victim).or_default() += 1;
        let what = format!("{} to be charged after {purchase:?}", delivered + in_flight);
        until(&what, || shop.charged(), |charged| *charged == delivered + in_flight).await;
    }
    println!("{counts:?}; {delivered} wei delivered, {in_flight} lost in flight");
    assert_eq!(shop.market.close().await, delivered + in_flight);
}
