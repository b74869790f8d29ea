//! A guardian, without a thread, a socket or a clock: it keeps the newest state of other nodes'
//! channels, answers disputes for them, and keeps an encrypted copy of their stores.
//!
//! [`Guardian`] owns its store and its connections. Like the core, it takes inputs, commits once
//! and only then releases the effects. It has no key: its calls need no sender's signature. The
//! node's side is `core/guardians`.

pub mod restoring;
#[cfg(test)]
mod tests;
mod vaults;
mod wards;
mod watch;
pub mod wire;

use std::collections::VecDeque;

use nitro_protocols::{Prices, gas};

use self::{
    vaults::Vaults,
    wards::Wards,
    watch::Watch,
    wire::{Answer, CopyAnswer, CopyRequest, Readiness, Refusal, Request},
};
use crate::{
    chain::{ChainCommand, ChainEvent, LiveChannel},
    config::{Config, millis},
    link::{ConnectionId, LinkCommand, LinkEvent},
    prelude::*,
};

/// The record of the chain client's transactions, where a node's store has it too.
const JOURNAL: u64 = 1;
const CONNECTIONS_PER_WARD: usize = 2;
/// A node that is not guarded stays connected to be told so, until this many others have come.
const STRANGERS: usize = 64;

/// What each guarded node may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// For its briefs, as they are encoded.
    pub bytes: u64,
    /// For the copy of its store.
    pub store_bytes: u64,
    /// By the estimates in [`gas`]. What has been used grows back evenly over a day.
    pub daily_gas: u64,
}

impl Limits {
    /// Enough for a checkpoint of the fullest ledger.
    pub const LEAST_DAILY_GAS: u64 = 3_000_000;
}

impl Default for Limits {
    fn default() -> Self {
        Self { bytes: 16 << 20, store_bytes: 16 << 30, daily_gas: 30_000_000 }
    }
}

#[derive(Debug)]
pub enum Input {
    Link(LinkEvent),
    Chain(ChainEvent),
    /// The chain client's record of its transactions.
    Journal(Bytes),
}

/// What a step releases. Everything that caused it is already on disk.
#[derive(Debug, Default)]
pub struct Effects {
    pub chain: Vec<ChainCommand>,
    pub link: Vec<LinkCommand>,
}

/// How much a guardian is looking after.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Census {
    pub nodes: usize,
    pub connected_nodes: usize,
    pub channels: usize,
    /// The nodes whose store it has a whole copy of.
    pub stores: usize,
    pub store_bytes: u64,
}

pub struct Guardian {
    store: Box<dyn Store>,
    batch: Batch,
    wards: Wards,
    vaults: Vaults,
    watch: Watch,
    blind_after: Millis,
    /// When the chain was last read, unless the provider has been lost since.
    read_at: Option<Millis>,
    peers: BTreeMap<ConnectionId, Address>,
    /// Each ward's connections, oldest first. All strangers share the entry `None`.
    connections: BTreeMap<Option<Address>, VecDeque<ConnectionId>>,
    link: Vec<LinkCommand>,
}

impl Guardian {
    /// Reads the store. Of `config` it uses the network, the prices and `blind_after`.
    pub fn open(
        config: &Config,
        guarded: &[Address],
        limits: Limits,
        store: Box<dyn Store>,
    ) -> Result<Self, StoreError> {
        // Every node writes its delivery's counters at its first start.
        for table in [Table::Index, Table::Delivery, Table::GoNitro] {
            if !store.scan(table, 0, 1)?.is_empty() {
                let cause = "this store is a node's: give the guardian a data-dir of its own";
                return Err(StoreError::Refused(cause.into()));
            }
        }
        let mut batch = Batch::default();
        let wards = Wards::restore(&*store, config.network, guarded, limits, &mut batch)?;
        let (coin, claims_dust) = (config.coin_prices.clone(), config.claims_dust);
        let mut watch = Watch::new(Prices { gas: None, coin, claims_dust });
        wards.all().for_each(|(node, id, brief)| watch.add(node, id, brief.asset(), brief.mark()));
        Ok(Self {
            vaults: Vaults::restore(&*store, limits.store_bytes)?,
            store,
            batch,
            wards,
            watch,
            blind_after: millis(config.blind_after),
            read_at: None,
            peers: BTreeMap::new(),
            connections: BTreeMap::new(),
            link: Vec::new(),
        })
    }

    /// Applies the inputs and commits them as one batch. After an error, it must not be used again.
    pub fn step(&mut self, now: Millis, inputs: Vec<Input>) -> Result<Effects, StoreError> {
        for input in inputs {
            match input {
                Input::Link(event) => self.link_event(now, event)?,
                Input::Chain(event) => self.chain_event(event),
                Input::Journal(journal) => self.batch.put(Table::Chain, JOURNAL, &journal),
            }
        }
        self.vaults.flush(&mut self.batch);
        let chain = self.watch.plan(&mut self.wards, now, &mut self.batch);
        if self.batch.is_empty() {
            self.store.confirm()?;
        } else {
            self.store.commit(std::mem::take(&mut self.batch))?;
        }
        Ok(Effects { chain, link: std::mem::take(&mut self.link) })
    }

    fn chain_event(&mut self, event: ChainEvent) {
        match event {
            ChainEvent::Update(update) => {
                self.read_at = Some(update.as_of);
                self.watch.observe(&update);
            }
            ChainEvent::Lost => self.read_at = None,
            ChainEvent::CallFailed { channel, call, reason, .. } => {
                tracing::warn!(%channel, call, reason, "a transaction cannot be sent");
                self.watch.note_failure(channel);
            }
            // Every channel is read at a start, so a guardian keeps no cursor.
            ChainEvent::Scanned { .. } | ChainEvent::Recalled { .. } => {}
        }
    }

    fn link_event(&mut self, now: Millis, event: LinkEvent) -> Result<(), StoreError> {
        match event {
            LinkEvent::Connected { peer, connection } => {
                let ward = self.as_ward(peer);
                let most = if ward.is_some() { CONNECTIONS_PER_WARD } else { STRANGERS };
                let open = self.connections.entry(ward).or_default();
                open.push_back(connection);
                self.peers.insert(connection, peer);
                if let Some(oldest) = open.front().copied().filter(|_| open.len() > most) {
                    self.close(oldest);
                }
            }
            LinkEvent::Disconnected { connection } => self.forget(connection),
            LinkEvent::Frame { connection, frame } => {
                match self.take_frame(now, connection, &frame)? {
                    Some(frame) => self.link.push(LinkCommand::Send { connection, frame }),
                    None => self.close(connection),
                }
                // An old node that is idle would not learn otherwise that it has been replaced.
                std::mem::take(&mut self.vaults.outranked)
                    .into_iter()
                    .for_each(|it| self.close(it));
            }
            LinkEvent::Listening { .. } | LinkEvent::Remember { .. } => {}
        }
        Ok(())
    }

    /// The answer, or none if the frame makes no sense.
    fn take_frame(
        &mut self,
        now: Millis,
        connection: ConnectionId,
        frame: &[u8],
    ) -> Result<Option<Bytes>, StoreError> {
        let Some(&peer) = self.peers.get(&connection) else { return Ok(None) };
        Ok(match (self.as_ward(peer), CopyRequest::decode(frame)) {
            (Some(node), Some(request)) => {
                let Self { vaults, store, batch, .. } = self;
                Some(vaults.answer((node, connection), request, &**store, batch)?.encode())
            }
            (Some(node), None) => {
                Request::decode(frame).map(|it| self.answer(now, node, it).encode())
            }
            (None, Some(_)) => Some(CopyAnswer::Refused(Refusal::NotGuarded).encode()),
            (None, None) => Some(Answer::default().encode()),
        })
    }

    fn as_ward(&self, peer: Address) -> Option<Address> {
        self.wards.guards(peer).then_some(peer)
    }

    fn close(&mut self, connection: ConnectionId) {
        if self.peers.contains_key(&connection) {
            self.forget(connection);
            self.link.push(LinkCommand::Close { connection });
        }
    }

    fn forget(&mut self, connection: ConnectionId) {
        let Some(peer) = self.peers.remove(&connection) else { return };
        let ward = self.as_ward(peer);
        let mut open = self.connections.remove(&ward).unwrap_or_default();
        open.retain(|id| *id != connection);
        if !open.is_empty() {
            self.connections.insert(ward, open);
        }
    }

    fn answer(&mut self, now: Millis, node: Address, request: Request) -> Answer {
        let mut refused = Vec::new();
        for brief in request.briefs {
            let id = brief.fixed.id();
            match self.wards.keep(node, id, brief, &mut self.batch) {
                Ok(()) => self.wards.brief(node, id).into_iter().for_each(|held| {
                    self.watch.add(node, id, held.asset(), held.mark());
                }),
                Err(refusal) => refused.push((id, refusal)),
            }
        }
        for id in request.releases {
            match self.wards.release(node, id, &mut self.batch) {
                Ok(()) => self.watch.remove(node, id),
                Err(refusal) => refused.push((id, refusal)),
            }
        }
        let held = request.list_from.map(|from| self.wards.list(node, from)).unwrap_or_default();
        Answer { readiness: Some(self.readiness(now, node)), held, refused }
    }

    fn readiness(&self, now: Millis, node: Address) -> Readiness {
        // Even a node without a channel learns whether the account is empty.
        let gas = self.wards.gas_to_defend_all().max(gas::CLAIM);
        Readiness {
            is_watching: self.read_at.is_some_and(|at| now < at.saturating_add(self.blind_after)),
            has_gas: self.watch.can_pay(gas) && self.wards.can_defend(node, now),
        }
    }

    pub fn census(&self) -> Census {
        let strangers = usize::from(self.connections.contains_key(&None));
        let connected_nodes = self.connections.len() - strangers;
        let (nodes, channels) = (self.wards.len(), self.watch.len());
        let (stores, store_bytes) = self.vaults.census();
        Census { nodes, connected_nodes, channels, stores, store_bytes }
    }

    /// The chain client's journal, as last committed.
    pub fn journal(&self) -> Result<Bytes, StoreError> {
        Ok((*self.store).load(Table::Chain, JOURNAL)?.unwrap_or_default())
    }

    /// Those of `ids` that are guarded, each with its asset.
    pub fn interest(&self, ids: &[ChannelId]) -> Vec<(ChannelId, Address)> {
        self.watch.interest(ids)
    }

    /// The channels for the chain client to read at its next poll.
    pub fn live_channels(&self) -> Vec<LiveChannel> {
        self.watch.live()
    }

    pub fn channels(&self) -> Vec<ChannelId> {
        self.watch.ids()
    }
}
