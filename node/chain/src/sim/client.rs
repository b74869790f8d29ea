//! One node's view of a [`Chain`].

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use nitro_engine::{
    Millis,
    chain::{ChainCommand, ChainEvent, ChainUpdate},
};
use nitro_protocols::{
    Address, Amount, ChannelId,
    adjudicator::{BlockTimes, Call, Evidence, OnChain, Report, Support},
};

use super::{Chain, Revert, Transaction};

/// A chain client that does nothing until it is polled. It keeps nothing across a restart: make
/// a new one from the store's cursor.
#[derive(Debug, Clone)]
pub struct Client {
    account: Address,
    confirmations: u64,
    cursor: Option<u64>,
    wants: BTreeMap<ChannelId, Want>,
    recalls: BTreeSet<ChannelId>,
    /// Channels for the next update, with their assets: those that the engine named, and those
    /// whose last reading a reorganisation could still undo without leaving a log.
    due: BTreeMap<ChannelId, Address>,
}

#[derive(Debug, Clone)]
struct Want {
    call: Call,
    has_deadline: bool,
    worth: Amount,
    /// The cursor when it was first wanted. The engine has seen all that lies before.
    since: Option<u64>,
    failure: Option<Revert>,
}

impl Client {
    /// With 0 or 1 `confirmations`, whatever is in a block is confirmed.
    pub fn new(account: Address, confirmations: u64, cursor: Option<u64>) -> Self {
        Self {
            account,
            confirmations,
            cursor,
            wants: BTreeMap::new(),
            recalls: BTreeSet::new(),
            due: BTreeMap::new(),
        }
    }

    pub fn command(&mut self, command: ChainCommand) {
        match command {
            ChainCommand::Read { channel, asset } => {
                self.due.insert(channel, asset);
            }
            ChainCommand::Want { channel, call, deadline, worth } => {
                let same = self.wants.get(&channel).filter(|want| want.call == *call);
                let (since, failure) =
                    same.map_or((self.cursor, None), |want| (want.since, want.failure));
                let (has_deadline, worth) = (deadline.is_some(), worth.unwrap_or(Amount::MAX));
                let want = Want { call: *call, has_deadline, worth, since, failure };
                self.wants.insert(channel, want);
            }
            ChainCommand::Drop { channel } => {
                self.wants.remove(&channel);
            }
            ChainCommand::Recall { channel } => {
                self.recalls.insert(channel);
            }
        }
    }

    /// The calls that are wanted, landed or not.
    pub fn wants(&self) -> impl Iterator<Item = (ChannelId, &Call)> {
        self.wants.iter().map(|(channel, want)| (*channel, &want.call))
    }

    /// By asset, the deposits that were tried and have not landed.
    pub(super) fn waiting_deposits(&self) -> BTreeMap<Address, Amount> {
        let mut sums = BTreeMap::<Address, Amount>::new();
        for want in self.wants.values().filter(|want| want.failure.is_some()) {
            if let Call::Deposit { asset, amount, .. } = want.call {
                let sum = sums.entry(asset).or_default();
                *sum = sum.saturating_add(amount);
            }
        }
        sums
    }

    /// [`Client::send`], then [`Client::read`].
    pub fn poll(
        &mut self,
        chain: &mut Chain,
        now: Millis,
        interest: impl FnOnce(&[ChannelId]) -> Vec<(ChannelId, Address)>,
    ) -> Vec<ChainEvent> {
        let mut events = self.send(chain);
        events.push(self.read(chain, now, interest));
        events
    }

    /// Tries each wanted call that is not on the chain: those with a deadline first, and the most
    /// valuable of them first. A failure is told once for each reason.
    pub fn send(&mut self, chain: &mut Chain) -> Vec<ChainEvent> {
        // Fixed before the first call lands, or a new store would never hear of that call.
        let cursor = *self.cursor.insert(self.cursor(chain.height()));
        let mut failures = Vec::new();
        let mut wants: Vec<_> = self.wants.iter_mut().collect();
        wants.sort_by_key(|(_, want)| Reverse((want.has_deadline, want.worth)));
        for (&channel, want) in wants {
            let mut recent = chain.transactions_after(*want.since.get_or_insert(cursor));
            if recent.any(|sent| sent.sender == self.account && sent.call == want.call) {
                continue;
            }
            drop(recent);
            let failure = chain.execute(self.account, &want.call).err();
            if let Some(revert) = failure.filter(|_| failure != want.failure) {
                let (call, reverted) = (want.call.name(), revert != Revert::NO_FUNDS);
                let reason = revert.0.into();
                failures.push(ChainEvent::CallFailed { channel, call, reverted, reason });
            }
            want.failure = failure;
        }
        let confirmed = self.confirmed(chain.height());
        self.recalls.retain(|&channel| {
            let mut unconfirmed = chain.transactions_after(confirmed);
            let is_open =
                unconfirmed.any(|sent| (sent.sender, sent.channel) == (self.account, channel));
            failures.extend((!is_open).then_some(ChainEvent::Recalled { channel }));
            is_open
        });
        failures
    }

    /// Reads the chain up to its newest block. `interest` says which channels are ours.
    pub fn read(
        &mut self,
        chain: &Chain,
        now: Millis,
        interest: impl FnOnce(&[ChannelId]) -> Vec<(ChannelId, Address)>,
    ) -> ChainEvent {
        let touched = self.touched(chain);
        let ours = if touched.is_empty() { Vec::new() } else { interest(&touched) };
        self.read_up_to(chain, chain.height(), now, ours)
    }

    /// The channels that the logs after the cursor name.
    pub(super) fn touched(&self, chain: &Chain) -> Vec<ChannelId> {
        let recent = chain.transactions_after(self.cursor(chain.height()));
        recent.map(|transaction| transaction.channel).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(super) fn read_up_to(
        &mut self,
        chain: &Chain,
        head: u64,
        now: Millis,
        ours: Vec<(ChannelId, Address)>,
    ) -> ChainEvent {
        let cursor = self.cursor(head);
        let confirmed = self.confirmed(head).max(cursor);
        let mut channels = std::mem::take(&mut self.due);
        channels.extend(ours);

        let mut reports = Vec::with_capacity(channels.len());
        for (channel, asset) in channels {
            let logs: Vec<_> = (chain.transactions_after(cursor))
                .filter(|log| log.channel == channel && log.block <= head)
                .collect();
            let at = |block| OnChain {
                holdings: chain.holdings_at(asset, channel, block),
                status: chain.statuses.get(&channel, block),
                window: chain.claims.get(&channel, block).window,
                payout_seen: logs.iter().any(|log| log.block <= block && is_payout(&log.call)),
            };
            if logs.last().is_some_and(|log| log.block > confirmed) {
                self.due.insert(channel, asset);
            }
            reports.push(Report {
                channel,
                latest: at(head),
                confirmed: at(confirmed),
                is_latest_only: false,
                challenged: logs.iter().any(|log| matches!(log.call, Call::Challenge { .. })),
                evidence: logs.iter().flat_map(|log| evidence(log)).collect(),
                logged: Default::default(),
            });
        }
        self.cursor = Some(confirmed);
        let times = BlockTimes { latest: chain.time_at(head), confirmed: chain.time_at(confirmed) };
        let gas = Some(chain.gas(self.account));
        ChainEvent::Update(ChainUpdate { as_of: now, cursor: confirmed, times, reports, gas })
    }

    fn confirmed(&self, head: u64) -> u64 {
        head.saturating_sub(self.confirmations.saturating_sub(1))
    }

    /// A new store has no past to read.
    fn cursor(&self, head: u64) -> u64 {
        self.cursor.unwrap_or(self.confirmed(head)).min(head)
    }
}

fn is_payout(call: &Call) -> bool {
    matches!(
        call,
        Call::ConcludeAndTransferAll { .. } | Call::TransferAll { .. } | Call::Transfer { .. }
    )
}

fn evidence(transaction: &Transaction) -> impl Iterator<Item = Evidence> + use<> {
    let state = match &transaction.call {
        Call::Challenge { support, .. } | Call::Checkpoint { support, .. } => Some(support.clone()),
        Call::Conclude { candidate, .. } | Call::ConcludeAndTransferAll { candidate, .. } => {
            Some(Support { proof: Vec::new(), candidate: candidate.clone() })
        }
        _ => None,
    };
    let remainder = transaction.remainder.clone().map(Evidence::Remainder);
    state.map(Evidence::State).into_iter().chain(remainder)
}
