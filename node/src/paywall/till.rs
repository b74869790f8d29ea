//! The paywall's connection to its node, which does the accounting.

use std::{cmp::Reverse, convert::Infallible, time::Duration};

use nitro_rpc::{
    Address, Amount, ChannelId, ChannelStatus, Charge, Client, Credit, Error, ErrorKind, Info,
    LedgerChannel, List, Refund,
    scheme::{Details, MAX_HUBS},
};
use tokio::{sync::watch, time::sleep};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How many times a refund waits for a node that is away.
const REFUND_ATTEMPTS: usize = 30;

pub(crate) struct Till {
    pub(super) info: Info,
    client: watch::Sender<Client>,
    /// The open ledgers, those that can pay us most first.
    ledgers: watch::Sender<Vec<LedgerChannel>>,
}

/// A charge that the node has stored.
#[derive(Clone)]
pub(super) struct Sale {
    pub(super) channel: ChannelId,
    pub(super) request_id: String,
    pub(super) credit: Credit,
}

pub(super) fn is_away(error: &Error) -> bool {
    use ErrorKind::{Busy, ChainBehind, ShuttingDown};
    error.kind().is_none_or(|kind| matches!(kind, Busy | ChainBehind | ShuttingDown))
}

impl Till {
    pub(crate) async fn new(client: Client, info: Info) -> Result<Self, Error> {
        let till = Self { info, client: watch::Sender::new(client), ledgers: Default::default() };
        till.read_ledgers().await?;
        Ok(till)
    }

    pub(super) fn client(&self) -> Client {
        self.client.borrow().clone()
    }

    /// Keeps the list of hubs current, and connects again when the node has been away.
    pub(crate) async fn tend(
        &self,
        connect: impl AsyncFn() -> anyhow::Result<Client>,
    ) -> Infallible {
        let mut is_there = true;
        loop {
            sleep(LOOK_EVERY).await;
            let Err(error) = self.read_ledgers().await else { continue };
            if std::mem::take(&mut is_there) {
                tracing::warn!(%error, "the node is away, so nothing can be sold");
            }
            if let Ok(client) = connect().await
                && client.get_info().await.is_ok_and(|info| info.address == self.info.address)
            {
                tracing::info!("the node is back");
                self.client.send_replace(client);
                is_there = true;
            }
        }
    }

    async fn read_ledgers(&self) -> Result<(), Error> {
        let open = List::new().status(ChannelStatus::Open).limit(1000_usize);
        let mut ledgers = self.client().list_ledger_channels(open).await?.items;
        ledgers.sort_by_key(|ledger| Reverse(ledger.their_balance));
        self.ledgers.send_replace(ledgers);
        Ok(())
    }

    pub(super) fn details(&self, asset: Address) -> Details {
        let mut hubs = Vec::new();
        for ledger in self.ledgers.borrow().iter() {
            let can_pay = ledger.asset == asset && !ledger.their_balance.is_zero();
            if can_pay && hubs.len() < MAX_HUBS && !hubs.contains(&ledger.counterparty) {
                hubs.push(ledger.counterparty);
            }
        }
        let (chain_id, adjudicator) = (self.info.chain_id, self.info.contracts.adjudicator);
        Details { chain_id, adjudicator, hubs, ..Details::default() }
    }

    /// A charge whose answer is lost is not refunded: it may have been a replay of one served.
    pub(super) async fn charge(&self, charge: Charge) -> Result<Sale, Error> {
        let (channel, request_id) = (charge.channel_id, charge.request_id.clone());
        Ok(Sale { channel, request_id, credit: self.client().charge(charge).await? })
    }

    /// Says whether the amount has been credited back.
    pub(super) async fn refund(&self, sale: &Sale, amount: Amount) -> bool {
        if amount.is_zero() {
            return true;
        }
        let refund = Refund::new(sale.channel, sale.request_id.clone());
        let refund = refund.amount(amount.min(sale.credit.amount));
        for attempt in 1..=REFUND_ATTEMPTS {
            match self.client().refund(refund.clone()).await {
                Ok(_) => return true,
                Err(error) if is_away(&error) && attempt < REFUND_ATTEMPTS => {
                    sleep(LOOK_EVERY).await
                }
                Err(error) => {
                    let (channel, id) = (sale.channel, &sale.request_id);
                    tracing::warn!(%channel, request_id = ?id, %amount, %error, "cannot refund");
                    break;
                }
            }
        }
        false
    }
}
