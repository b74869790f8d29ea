//! Whether a hub with many customers opens channels more slowly than one with a tenth of them.
//!
//! The hub proposes the customers' ledgers, since it would accept only one a second. A customer
//! that stays connected reads the chain no more, so that it costs the machine next to nothing.

use nitro_chain::sim::SharedChain;
use nitro_engine::Config;

use super::member::{ETH, Member};
use crate::{
    args::Effort,
    load::{Load, Sample, median, until},
    nodes::FUNDS,
    prelude::*,
    report::{self, grouped},
    work::{CAPACITY, DEPOSIT, check},
};

const CUSTOMERS: u64 = 10_000;
/// One customer in this many stays connected.
const CONNECTED_SHARE: u64 = 10;
const IN_FLIGHT: usize = 56;

/// A hub with its customers, and two more that pay each other through it.
struct Town {
    hub: Member,
    payer: Member,
    payee: Member,
    payees_ledger: ChannelId,
    paid: Cell<u64>,
    connected: RefCell<Vec<Member>>,
}

impl Town {
    async fn found(customers: u64) -> Result<Self> {
        let chain = SharedChain::new();
        let config =
            Config { max_deposit: [(ETH, FUNDS.into())].into(), ..Config::new(chain.network()) };
        let start = |listens| Member::start(&chain, config.clone(), listens);
        let (hub, payer, payee) = tokio::try_join!(start(true), start(true), start(true))?;
        let ledger =
            || CreateLedgerChannel::new(hub.info.address, DEPOSIT.into()).their_amount(DEPOSIT);
        payer.join(&hub, ledger()).await?;
        let payees_ledger = payee.join(&hub, ledger()).await?;
        let (count, connected) = (Cell::new(0_u64), RefCell::new(Vec::new()));
        let arrive = async |_| {
            let customer = start(false).await?;
            customer.connect(&hub).await?;
            let ledger = CreateLedgerChannel::new(customer.info.address, CAPACITY.into());
            let propose = async || match hub.create_ledger_channel(ledger.clone()).await {
                Err(error) if error.kind == ErrorKind::UnknownPeer => Ok(None),
                started => Ok(Some(started?)),
            };
            let started = until("the hub to notice a customer", propose).await?;
            hub.finish(started).await?;
            customer.finish(started).await?;
            if count.replace(count.get() + 1) < customers - customers / CONNECTED_SHARE {
                return customer.vanish().await;
            }
            customer.stop_reading();
            connected.borrow_mut().push(customer);
            Ok(())
        };
        Load::counted(32, customers).run(&[], arrive).await?;
        Ok(Self { hub, payer, payee, payees_ledger, paid: 0.into(), connected })
    }

    async fn measure(&self, time: Duration) -> Result<Sample> {
        let Self { hub, payer, payee, paid, .. } = self;
        let cycle = async |_| {
            let params = CreatePaymentChannel::new(payee.info.address, CAPACITY.into());
            let started =
                payer.create_payment_channel(params.intermediaries([hub.info.address])).await?;
            let id = payer.finish(started).await?;
            payer.pay(Pay::new(id).amount(1).wait_for_payee(true)).await?;
            paid.set(paid.get() + 1);
            let started = payer.close_payment_channel(CloseChannel::new(id)).await?;
            payer.finish(started).await?;
            tokio::try_join!(hub.finish(started), payee.finish(started)).map(drop)
        };
        let sample = Load::timed(IN_FLIGHT, time).run(&[], cycle).await?;
        let balance = payee.ledger(self.payees_ledger).await?.my_balance;
        check("the payee's ledger", balance, (DEPOSIT + paid.get()).into())?;
        let peers = hub.list_peers().await?.into_iter().filter(|peer| peer.connected).count();
        ensure!(
            peers >= self.connected.borrow().len() + 2,
            "only {peers} peers are still connected"
        );
        Ok(sample)
    }
}

pub(crate) async fn run(effort: Effort) -> Result<String> {
    let mut rows = Vec::new();
    for customers in [CUSTOMERS / 10, CUSTOMERS].map(|size| effort.size(size)) {
        let (town, mut samples) = (Town::found(customers).await?, Vec::new());
        for _ in 0..effort.rounds {
            samples.push(town.measure(effort.time).await?);
        }
        let [ledgers, peers] =
            [customers, customers / CONNECTED_SHARE].map(|it| grouped(it as f64));
        let name = format!("{ledgers} ledgers, {peers} peers");
        rows.push((name, median(samples).context("nothing was measured")?));
    }
    Ok(format!(
        "{}\n\nAt ten times the size, the hub keeps {:.0}% of its rate.",
        report::samples("OPEN, PAY, CLOSE", &rows),
        100.0 * rows[1].1.rate / rows[0].1.rate,
    ))
}
