//! Paid HTTP requests, beside the same paywall's unpriced path. Each costs 1 wei, and is paid through
//! a hub. The client is this process, and also the TypeScript client if `NITRO_CLIENT` names it.

mod typescript;

use self::typescript::TypeScript;
use crate::{
    args::Effort,
    load::{Load, Sample, median},
    nodes::{Nodes, Testbed},
    paywall::{PAID, Paywall, UNPRICED},
    prelude::*,
    report::{self, grouped, times},
    web::{Connection, GOODS},
    work::{CAPACITY, PaymentPath, check},
};

const IN_FLIGHT: usize = 64;
const FEW_CHANNELS: u64 = 10;
const MANY_CHANNELS: u64 = 10_000;
/// One payer behind a hub may hold 56 channels in a ledger.
const CHANNELS_PER_LEDGER: u64 = 50;

/// A buyer, a hub, and a seller with its paywall.
struct Market {
    nodes: Nodes,
    paywall: Paywall,
    channels: RefCell<Vec<ChannelId>>,
}

impl Market {
    async fn start(testbed: &Testbed, channels: u64) -> Result<Self> {
        let nodes = Nodes::start(testbed, channels.div_ceil(CHANNELS_PER_LEDGER), None).await?;
        let (paywall, opened) = (Paywall::start(&nodes.payee).await?, RefCell::new(Vec::new()));
        let open = async |_| nodes.open().await.map(|id| opened.borrow_mut().push(id));
        Load::counted(CHANNELS_PER_LEDGER as usize, channels).run(&[], open).await?;
        Ok(Self { nodes, paywall, channels: opened })
    }

    fn pids(&self) -> Vec<u32> {
        self.nodes.pids().into_iter().chain([self.paywall.process.pid()]).collect()
    }

    /// As a client should, it asks for the price once, and answers that challenge again and again.
    async fn request(&self, path: &str, in_flight: usize, time: Duration) -> Result<Sample> {
        let opened = (0..in_flight).map(|_| Connection::open(self.paywall.address));
        let connections: Vec<_> =
            try_join_all(opened).await?.into_iter().map(tokio::sync::Mutex::new).collect();
        let first = connections[0].lock().await.get(path, None).await?;
        let order = first.header("www-authenticate").map(|challenge| {
            let url = self.paywall.url(path);
            Authorize::new(challenge.into(), "GET".into(), url, 1.into()).deposit(CAPACITY)
        });
        let request = async |caller: usize| {
            let mut payment = None;
            if let Some(order) = &order {
                payment = Some(self.nodes.payer.authorize(order.clone()).await?.authorization);
                self.nodes.paid.set(self.nodes.paid.get() + 1);
            }
            let response = connections[caller].lock().await.get(path, payment.as_deref()).await?;
            ensure!(
                response.body == GOODS.as_bytes(),
                "{}",
                String::from_utf8_lossy(&response.body)
            );
            Ok(())
        };
        Load::timed(in_flight, time).run(&self.pids(), request).await
    }

    /// Checks that the seller has kept 1 wei for each request that was served, and for no other.
    async fn close_and_audit(self, testbed: &Testbed) -> Result<()> {
        let close = async |_| {
            let id = self.channels.borrow_mut().pop();
            self.nodes.close(id.context("no channel is left")?).await
        };
        let count = self.channels.borrow().len() as u64;
        Load::counted(CHANNELS_PER_LEDGER as usize, count).run(&[], close).await?;
        let open = self.nodes.payer.list_payment_channels(List::new().status(ChannelStatus::Open));
        check(
            "the count of channels left open",
            (open.await?.items.len() as u64).into(),
            Amount::ZERO,
        )?;
        self.nodes.audit().await?;
        self.nodes.close_and_audit(testbed).await
    }
}

/// Measures each row in turn, round by round, and gives the medians.
async fn alternate<T: Copy, const N: usize>(
    effort: Effort,
    rows: [(&'static str, T); N],
    mut measure: impl AsyncFnMut(T) -> Result<Sample>,
) -> Result<Vec<(&'static str, Sample)>> {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..effort.rounds {
        for ((_, row), samples) in rows.iter().zip(&mut samples) {
            samples.push(measure(*row).await?);
        }
    }
    let medians = rows.iter().zip(samples).map(|((name, _), all)| Some((*name, median(all)?)));
    medians.collect::<Option<_>>().context("nothing was measured")
}

/// A path, and how many requests are in flight.
const ROWS: [(&str, (&str, usize)); 4] = [
    ("Unpriced", (UNPRICED, IN_FLIGHT)),
    ("Paid", (PAID, IN_FLIGHT)),
    ("Unpriced", (UNPRICED, 1)),
    ("Paid", (PAID, 1)),
];

/// The table of [`ROWS`], and its two ratios.
fn against_unpriced(heading: &str, rows: &[(&str, Sample)]) -> String {
    format!(
        "{}\n\nPaid requests reach {:.2} of the unpriced rate, and one takes {} the time.",
        report::samples(heading, rows),
        rows[1].1.rate / rows[0].1.rate,
        times(rows[3].1.p50.div_duration_f64(rows[2].1.p50)),
    )
}

pub(crate) async fn run(testbed: &Testbed, effort: Effort) -> Result<String> {
    let market = Market::start(testbed, 1).await?;
    let request = async |(path, in_flight)| market.request(path, in_flight, effort.time).await;
    let mut text = against_unpriced("RUST CLIENT", &alternate(effort, ROWS, request).await?);
    match variable("NITRO_CLIENT") {
        Some(folder) => {
            let client = TypeScript::start(folder.as_ref(), testbed, &market).await?;
            text += &format!("\n\n{}", client.run(effort).await?);
        }
        None => text += "\nFor the TypeScript client and x402, set NITRO_CLIENT.",
    }
    market.close_and_audit(testbed).await?;
    Ok(text)
}

/// Whether a request costs more when buyer, hub and seller have many channels open.
pub(crate) async fn among_channels(testbed: &Testbed, effort: Effort) -> Result<String> {
    let count = effort.size(MANY_CHANNELS);
    let few = Market::start(testbed, FEW_CHANNELS).await?;
    let many = Market::start(testbed, count).await?;
    let request = async |market: &Market| market.request(PAID, IN_FLIGHT, effort.time).await;
    let rows =
        alternate(effort, [("Few channels", &few), ("Many channels", &many)], request).await?;
    few.close_and_audit(testbed).await?;
    many.close_and_audit(testbed).await?;
    let cpu = rows[1].1.cpu.zip(rows[0].1.cpu).map(|(many, few)| many.div_duration_f64(few));
    Ok(format!(
        "{}\n\nWith {} open channels against {FEW_CHANNELS}, a paid request takes {} the CPU.",
        report::samples("PAID REQUESTS", &rows),
        grouped(count as f64),
        cpu.map_or("an unknown share of".into(), times),
    ))
}
