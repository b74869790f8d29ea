//! The buyer's waits for a channel that its seller is cashing out, and for a withdrawal that holds
//! up a new channel. They only read the node.

use std::time::Duration;

use nitro_engine::api::types::*;
use tokio::time::{Instant, sleep};

use super::Buyer;
use crate::scheme::Terms;

/// The longest wait for a withdrawal, which must be confirmed on chain.
pub(super) const WITHDRAWAL_TIME: Duration = Duration::from_secs(30 * 60);
/// How long a cash-out may take to reach us. The seller first waits up to 10 s for running requests.
const CASH_OUT_TIME: Duration = Duration::from_secs(30);
/// How long the last step of a close takes while our neighbour is connected.
const REMOVAL_MS: u64 = 5000;

/// Pauses that grow, so that a short wait ends promptly and a long one costs little.
struct Pauses(Duration);

impl Pauses {
    fn new() -> Self {
        Self(Duration::from_millis(5))
    }

    async fn next(&mut self) {
        sleep(self.0).await;
        self.0 = (self.0 * 3 / 2).min(Duration::from_millis(250));
    }
}

/// Whether the ledger takes no new channel because of a withdrawal.
fn is_being_replaced(ledger: &LedgerChannel) -> bool {
    match ledger.status {
        ChannelStatus::Proposed => ledger.predecessor.is_some(),
        _ => ledger.successor.is_some(),
    }
}

impl Buyer {
    /// The channel of a refused payment, once it has ended. If the seller says that it is closed, our
    /// node may not have heard yet. That is only the site's word, so the wait has a limit.
    pub(super) async fn ended(
        &self,
        id: ChannelId,
        terms: &Terms,
    ) -> Result<Option<PaymentChannel>, CallError> {
        let details = &terms.method_details;
        let is_said_closed = details.closed && details.channel_id == Some(id);
        let (began, mut pauses) = (Instant::now(), Pauses::new());
        loop {
            let channel = match self.engine.get_payment_channel(GetChannel::new(id)).await {
                Err(error) if error.kind == ErrorKind::UnknownChannel => return Ok(None),
                channel => channel?,
            };
            let patience = match channel.status {
                ChannelStatus::Complete => return Ok(Some(channel)),
                ChannelStatus::Open if is_said_closed => CASH_OUT_TIME,
                // A withdrawal from our own ledger holds up the removal of the guarantee.
                ChannelStatus::Closing if self.is_withdrawing(&channel.ledger_ids).await? => {
                    WITHDRAWAL_TIME
                }
                ChannelStatus::Closing => CASH_OUT_TIME,
                _ => return Ok(None),
            };
            if began.elapsed() >= patience {
                return Ok(None);
            }
            pauses.next().await;
        }
    }

    /// Lets the channels to the seller that have just begun to close end. Only then are their funds
    /// back, and their replacements free.
    pub(super) async fn await_closing(&self, me: Address, terms: &Terms) -> Result<(), CallError> {
        let (since, mut pauses) = (Timestamp::now().0, Pauses::new());
        loop {
            let closing = self.channels(me, terms, ChannelStatus::Closing).await?;
            let last = closing.iter().map(|channel| channel.updated_at.0.min(since)).max();
            if last.is_none_or(|last| last + REMOVAL_MS <= Timestamp::now().0) {
                return Ok(());
            }
            pauses.next().await;
        }
    }

    /// Our open ledgers in the price's asset, once no withdrawal holds up one that the channel may need.
    pub(super) async fn usable_ledgers(
        &self,
        terms: &Terms,
        deadline: Instant,
    ) -> Result<Vec<LedgerChannel>, CallError> {
        let mut pauses = Pauses::new();
        loop {
            // A successor may be proposed or may open between two lists, so the open ones are read twice.
            let before = self.ledgers(terms, ChannelStatus::Open).await?;
            let proposed = self.ledgers(terms, ChannelStatus::Proposed).await?;
            let mut open = self.ledgers(terms, ChannelStatus::Open).await?;
            let is_gone =
                |old: &LedgerChannel| open.iter().all(|it| it.channel_id != old.channel_id);
            if before.iter().any(is_gone) {
                continue;
            }
            let paused = proposed.iter().chain(&open).filter(|it| is_being_replaced(it));
            let paused: Vec<_> = paused.map(|ledger| ledger.counterparty).collect();
            open.retain(|ledger| !is_being_replaced(ledger));
            let leads_there = |peer: &Address| {
                *peer == terms.recipient || terms.method_details.hubs.contains(peer)
            };
            let is_needed = open.is_empty() || paused.iter().any(leads_there);
            if !is_needed || Instant::now() >= deadline || !self.reaches_any(&paused).await? {
                return Ok(open);
            }
            pauses.next().await;
        }
    }

    async fn ledgers(
        &self,
        terms: &Terms,
        status: ChannelStatus,
    ) -> Result<Vec<LedgerChannel>, CallError> {
        let list = List::new().status(status);
        let mut ledgers = list.read_all(|list| self.engine.list_ledger_channels(list)).await?;
        ledgers.retain(|ledger| ledger.asset == terms.currency);
        Ok(ledgers)
    }

    async fn reaches_any(&self, peers: &[Address]) -> Result<bool, CallError> {
        let known = if peers.is_empty() { Vec::new() } else { self.engine.list_peers().await? };
        Ok(known.iter().any(|peer| peer.connected && peers.contains(&peer.address)))
    }

    /// Whether a withdrawal is replacing one of these ledgers, or has replaced it.
    pub(super) async fn is_withdrawing(&self, ledgers: &[ChannelId]) -> Result<bool, CallError> {
        for id in ledgers {
            if is_being_replaced(&self.engine.get_ledger_channel(GetChannel::new(*id)).await?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether everyone on the path of a channel that is slow to open is there. Then a withdrawal
    /// further on holds the proposal, and it will be taken once that is confirmed.
    pub(super) async fn is_held(&self, id: ChannelId) -> Result<bool, CallError> {
        let channel = self.engine.get_payment_channel(GetChannel::new(id)).await?;
        let first = channel.intermediaries.first().copied().unwrap_or(channel.payee);
        let least = QuoteChannel::new(channel.payee, 1.into()).asset(channel.asset);
        match self.engine.quote_channel(least.intermediaries(channel.intermediaries)).await {
            Ok(quote) => Ok(!quote.payee_away),
            // The channel has taken the last of our ledger's room, so no hub could be asked.
            Err(error) if matches!(error.kind, ErrorKind::InsufficientFunds | ErrorKind::Busy) => {
                self.reaches_any(&[first]).await
            }
            Err(_) => Ok(false),
        }
    }
}
