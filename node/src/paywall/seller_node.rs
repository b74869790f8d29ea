//! The paywall's RPC connection to the seller's node, which stores the charges. It reconnects after
//! an outage, and keeps the hubs through which buyers can pay and the terms for x402 buyers.

use std::{cmp::Reverse, convert::Infallible, sync::Arc, time::Duration};

use nitro_rpc::{
    Address, Amount, AwaitQuestions, CallError, ChannelStatus, Charge, Client, Error, ErrorKind,
    ExactTerms, Hash, Info, LedgerChannel, List, Question,
    scheme::{Details, MAX_HUBS},
};
use tokio::{
    sync::{Semaphore, watch},
    time::{Instant, sleep, timeout},
};

use super::hold::{Finishing, Hold, Sale};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const FIRST_RECONNECTION: Duration = Duration::from_millis(10);
const RECONNECT_EVERY: Duration = Duration::from_millis(250);
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// Charges whose final cost the node has not been told. Beyond this many, nothing is sold.
const MAX_HOLDS: usize = 65_536;

pub(crate) struct SellerNode {
    pub(super) info: Info,
    /// Binds a challenge's id to its parameters. Every paywall of the node has the same.
    pub(super) challenge_key: Hash,
    /// This paywall's name among them.
    pub(super) name: String,
    link: watch::Sender<Link>,
    exact: watch::Sender<Vec<ExactTerms>>,
    /// The open ledgers and their successors, those that can pay us most first.
    ledgers: watch::Sender<Vec<LedgerChannel>>,
    /// When a withdrawal from one of them was last seen.
    withdrawal_seen: watch::Sender<Option<Instant>>,
    holds: Arc<Semaphore>,
    finishing: Finishing,
}

#[derive(Clone)]
pub(super) struct Link {
    pub(super) client: Client,
    pub(super) is_up: bool,
}

pub(super) fn is_away(error: &Error) -> bool {
    use ErrorKind::{Busy, ChainBehind, ShuttingDown, Unauthorized};
    error.kind().is_none_or(|kind| matches!(kind, Busy | ChainBehind | ShuttingDown | Unauthorized))
}

/// The most that a ledger could pay us. What is locked counts, since the node cashes out other
/// channels to make room.
fn receivable(ledger: &LedgerChannel) -> Amount {
    ledger.their_balance.saturating_add(ledger.locked)
}

/// The node's answer. A node that hangs counts as one whose connection was lost.
pub(super) async fn with_timeout<T>(
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let silence = |_| Err(Error::Connection("the node does not answer".into()));
    timeout(ANSWER_WITHIN, call).await.unwrap_or_else(silence)
}

impl SellerNode {
    pub(crate) async fn new(client: Client, info: Info) -> Result<Self, Error> {
        let node = Self {
            info,
            challenge_key: with_timeout(client.get_seller_terms()).await?.challenge_key,
            name: format!("{:032x}", rand::random::<u128>()),
            exact: Default::default(),
            link: watch::Sender::new(Link { client, is_up: true }),
            ledgers: Default::default(),
            withdrawal_seen: Default::default(),
            holds: Semaphore::new(MAX_HOLDS).into(),
            finishing: Finishing::new(),
        };
        node.refresh(&node.client()).await?;
        Ok(node)
    }

    pub(super) fn client(&self) -> Client {
        self.link.borrow().client.clone()
    }

    pub(super) fn is_up(&self) -> bool {
        self.link.borrow().is_up
    }

    /// Keeps the list of hubs current, and connects again when the node has been away.
    pub(super) async fn stay_connected(
        &self,
        connect: impl AsyncFn() -> anyhow::Result<Client>,
    ) -> Infallible {
        loop {
            let error = self.watch(&self.client()).await;
            tracing::warn!(%error, "the node is away, so nothing can be sold");
            self.link.send_modify(|link| link.is_up = false);
            let mut pause = FIRST_RECONNECTION;
            let client = loop {
                sleep(pause).await;
                pause = RECONNECT_EVERY.min(pause * 5 / 4);
                if let Ok(client) = connect().await
                    && let Ok(info) = with_timeout(client.get_info()).await
                    && info.address == self.info.address
                    && self.refresh(&client).await.is_ok()
                {
                    break client;
                }
            };
            tracing::info!("the node is back");
            self.link.send_replace(Link { client, is_up: true });
        }
    }

    /// Refreshes the ledgers and terms until the connection fails, and returns that failure.
    async fn watch(&self, client: &Client) -> Error {
        loop {
            timeout(LOOK_EVERY, client.closed()).await.ok();
            if let Err(error) = self.refresh(client).await
                && error.kind() != Some(ErrorKind::Busy)
            {
                return error;
            }
        }
    }

    async fn refresh(&self, client: &Client) -> Result<(), Error> {
        let mut ledgers = Vec::new();
        // A successor may be proposed or may open between two lists, so the open ones are read twice.
        for status in [ChannelStatus::Open, ChannelStatus::Proposed, ChannelStatus::Open] {
            let list = List::new().status(status).limit(1000_usize);
            ledgers.extend(with_timeout(client.list_ledger_channels(list)).await?.items);
        }
        ledgers.retain(|it| it.status == ChannelStatus::Open || it.predecessor.is_some());
        if ledgers.iter().any(|it| it.status == ChannelStatus::Proposed) {
            self.withdrawal_seen.send_replace(Some(Instant::now()));
        }
        ledgers.sort_by_key(|ledger| Reverse(receivable(ledger)));
        self.ledgers.send_replace(ledgers);
        self.exact.send_replace(with_timeout(client.get_seller_terms()).await?.exact);
        Ok(())
    }

    pub(super) fn exact_terms(&self, asset: Address) -> Option<ExactTerms> {
        self.exact.borrow().iter().find(|terms| terms.asset == asset).cloned()
    }

    /// Waits a few seconds for questions from the node's other paywalls.
    pub(super) async fn questions(&self) -> Vec<Question> {
        let mut link = self.link.subscribe();
        let client = link.borrow_and_update().client.clone();
        let asked =
            with_timeout(client.await_questions(AwaitQuestions::new(self.name.clone()))).await;
        if asked.is_err() {
            timeout(LOOK_EVERY, link.changed()).await.ok();
        }
        asked.unwrap_or_default()
    }

    /// The time until which the last withdrawal may have gone on.
    pub(super) fn withdrawing_until(&self) -> Option<Instant> {
        self.withdrawal_seen.borrow().map(|seen| seen + LOOK_EVERY)
    }

    pub(super) fn details(&self, asset: Address) -> Details {
        let mut hubs = Vec::new();
        for ledger in self.ledgers.borrow().iter() {
            let can_pay = ledger.asset == asset && !receivable(ledger).is_zero();
            if can_pay && hubs.len() < MAX_HUBS && !hubs.contains(&ledger.counterparty) {
                hubs.push(ledger.counterparty);
            }
        }
        let (chain_id, adjudicator) = (self.info.chain_id, self.info.contracts.adjudicator);
        Details { chain_id, adjudicator, hubs, ..Details::default() }
    }

    /// After an error nothing stays charged: a charge whose answer was lost is finished at zero.
    pub(super) async fn charge(&self, charge: Charge) -> Result<Sale, Error> {
        if !self.is_up() {
            return Err(Error::Connection("the node is away".into()));
        }
        let full = |_| CallError::new(ErrorKind::Busy, "too many requests are under way");
        let place = self.holds.clone().try_acquire_owned().map_err(full)?;
        let hold = Hold::new(&charge, self.link.subscribe(), self.finishing.clone(), place);
        hold.charge(&self.client(), charge).await
    }

    /// Waits until the node knows the cost of every sale that has ended.
    pub(super) async fn close(&self, patience: Duration) {
        self.finishing.tasks.close();
        if timeout(patience, self.finishing.tasks.wait()).await.is_err() {
            let count = self.finishing.tasks.len();
            tracing::warn!(count, "the node is away, so these requests stay charged in full");
        }
    }
}
