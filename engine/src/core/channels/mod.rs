//! Owns every channel: its row in the directory, its record, and when it is cranked and saved.
//!
//! It changes the protocols' context, writes records and events, and tells the transport which
//! peers to keep in reach. It answers no call and sets no policy.

mod accounts;
mod acks;
mod attempts;
mod directory;
mod exits;
mod figures;
mod loading;
mod record;
mod scheduler;
mod shortage;
#[cfg(test)]
mod tests;
mod usage;
mod views;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use nitro_protocols::{Address, Channel, ChannelId, Ledger, Millis, PaymentChannel, Phase};
use nitro_store::{Store, StoreError};

use self::{accounts::Earnings, directory::Directory, exits::Exits, scheduler::Scheduler};
pub(crate) use self::{
    accounts::earned,
    directory::Kept,
    record::LoadedChannel,
    scheduler::Task,
    usage::{Usage, Use},
};
use crate::{
    api::{Error, ErrorKind},
    chain::ChainCommand,
    core::{reply::unknown_channel, transport::Transport},
};

#[derive(Default)]
pub(crate) struct Channels {
    me: Address,
    directory: Directory,
    /// The channels in memory: those that are under way, and any that this step has read back.
    loaded: HashMap<ChannelId, Box<LoadedChannel>>,
    ledgers: BTreeMap<Address, BTreeSet<ChannelId>>,
    /// How many channels are not open yet, by the peer that proposed them.
    opening: BTreeMap<Address, usize>,
    opening_ledgers: usize,
    scheduler: Scheduler,
    earnings: Earnings,
    exits: Exits,
    /// When each peer connected. It may still list peers that have left.
    connected_at: HashMap<Address, Millis>,
    /// The channels to save at this step's commit.
    touched: BTreeSet<ChannelId>,
    chain_commands: Vec<ChainCommand>,
    /// Whether this node bought or sold requests in store format 2, for migrating its records.
    pub(crate) has_format_2_charges: bool,
}

impl Channels {
    pub(crate) fn restore(store: &dyn Store, me: Address) -> Result<Self, StoreError> {
        let (directory, earnings) = (Directory::restore(store)?, Earnings::restore(store)?);
        Ok(Self { me, directory, earnings, ..Self::default() })
    }

    /// Whether this node has ever had a channel with this id, even one that has been pruned.
    pub(crate) fn has_seen(&self, id: ChannelId) -> bool {
        self.directory.ordinal(id).is_some()
    }

    /// A channel that is not in memory counts as ended.
    pub(crate) fn has_ended(&self, id: ChannelId) -> bool {
        self.get(id).is_none_or(|loaded| loaded.phase().has_ended())
    }

    /// Changes a channel, if it is in memory, and schedules its crank.
    pub(crate) fn update(&mut self, id: ChannelId, change: impl FnOnce(&mut Channel)) {
        if let Some(loaded) = self.get_mut(id) {
            change(&mut loaded.record.channel);
            self.schedule(id);
        }
    }

    pub(crate) fn directory(&self) -> &Directory {
        &self.directory
    }

    pub(crate) fn payment_mut(&mut self, id: ChannelId) -> Result<&mut PaymentChannel, Error> {
        let payment = self.get_mut(id).and_then(|loaded| loaded.record.channel.as_payment_mut());
        payment.ok_or_else(|| unknown_channel(id))
    }

    pub(crate) fn get(&self, id: ChannelId) -> Option<&LoadedChannel> {
        self.loaded.get(&id).map(Box::as_ref)
    }

    pub(crate) fn get_mut(&mut self, id: ChannelId) -> Option<&mut LoadedChannel> {
        self.loaded.get_mut(&id).map(Box::as_mut)
    }

    pub(crate) fn as_ledger(&self, id: ChannelId) -> Option<&Ledger> {
        self.get(id)?.channel().as_ledger()
    }

    pub(crate) fn as_payment(&self, id: ChannelId) -> Option<&PaymentChannel> {
        self.get(id)?.channel().as_payment()
    }

    pub(crate) fn as_ledger_mut(&mut self, id: ChannelId) -> Option<&mut Ledger> {
        self.get_mut(id)?.record.channel.as_ledger_mut()
    }

    /// In no order.
    pub(crate) fn ids(&self) -> impl Iterator<Item = ChannelId> {
        self.loaded.keys().copied()
    }

    fn insert(&mut self, loaded: LoadedChannel) {
        let channel = loaded.channel();
        if let Channel::Ledger(ledger) = channel {
            self.ledgers.entry(ledger.counterparty()).or_default().insert(ledger.id());
        }
        if let Some(peer) = channel.proposer().filter(|_| loaded.phase() == Phase::Proposed) {
            *self.opening.entry(peer).or_default() += 1;
            self.opening_ledgers += usize::from(channel.as_ledger().is_some());
        }
        self.loaded.insert(channel.id(), Box::new(loaded));
    }

    fn remove(&mut self, id: ChannelId) {
        if let Some(loaded) = self.loaded.remove(&id)
            && let Channel::Ledger(ledger) = loaded.channel()
            && let Some(ledgers) = self.ledgers.get_mut(&ledger.counterparty())
            && ledgers.remove(&id)
            && ledgers.is_empty()
        {
            self.ledgers.remove(&ledger.counterparty());
        }
    }

    /// Lets `change` alter one channel with all the others at hand.
    pub(crate) fn change<T>(
        &mut self,
        id: ChannelId,
        transport: &Transport,
        change: impl FnOnce(&mut LoadedChannel, &mut dyn nitro_protocols::Channels) -> T,
    ) -> Option<T> {
        let mut loaded = self.loaded.remove(&id)?;
        let was_proposed = loaded.phase() == Phase::Proposed;
        let result = change(&mut loaded, &mut self.all(transport));
        if was_proposed && loaded.phase() != Phase::Proposed {
            self.stop_counting(loaded.channel());
        }
        self.loaded.insert(id, loaded);
        Some(result)
    }

    fn stop_counting(&mut self, channel: &Channel) {
        let Some(peer) = channel.proposer() else { return };
        self.opening_ledgers -= usize::from(channel.as_ledger().is_some());
        if let Some(count) = self.opening.remove(&peer).filter(|count| *count > 1) {
            self.opening.insert(peer, count - 1);
        }
    }

    pub(crate) fn all<'a>(
        &'a mut self,
        transport: &'a Transport,
    ) -> impl nitro_protocols::Channels + 'a {
        All { loaded: &mut self.loaded, connected_at: &self.connected_at, transport }
    }

    /// Call it before the transport hears of the connection.
    pub(crate) fn note_connection(&mut self, transport: &Transport, peer: Address, now: Millis) {
        if !transport.is_connected(peer) {
            // Dropping departed peers only when the map would grow keeps a connection cheap.
            if self.connected_at.len() == self.connected_at.capacity() {
                self.connected_at.retain(|peer, _| transport.is_connected(*peer));
            }
            self.connected_at.insert(peer, now);
            let waiting = self.ledgers_with(peer).filter(|ledger| ledger.awaits_connection());
            waiting
                .map(Ledger::id)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|id| self.schedule(id));
        }
    }

    /// The peers with which we have a ledger in memory.
    pub(crate) fn neighbours(&self) -> impl Iterator<Item = Address> {
        self.ledgers.keys().copied()
    }

    /// The ledgers with `peer` that have not ended.
    pub(crate) fn ledgers_with(&self, peer: Address) -> impl Iterator<Item = &Ledger> {
        let ids = self.ledgers.get(&peer).into_iter().flatten();
        let ledgers = ids.filter_map(|id| self.as_ledger(*id));
        ledgers.filter(|ledger| !ledger.life().phase.has_ended())
    }

    pub(crate) fn is_neighbour(&self, peer: Address) -> bool {
        self.ledgers_with(peer).any(|ledger| ledger.life().has_opened())
    }

    pub(crate) fn opening_from(&self, peer: Address) -> usize {
        self.opening.get(&peer).copied().unwrap_or_default()
    }

    /// The ledgers that peers have proposed and that are not open yet.
    pub(crate) fn opening_ledgers(&self) -> usize {
        self.opening_ledgers
    }

    /// A payment channel that is in memory.
    pub(crate) fn payment(&self, id: ChannelId) -> Result<&PaymentChannel, Error> {
        self.as_payment(id).ok_or_else(|| unknown_channel(id))
    }

    pub(crate) fn funded_by<'a>(
        &'a self,
        ledger: &'a Ledger,
    ) -> impl Iterator<Item = (&'a Channel, &'a PaymentChannel)> {
        let channels = ledger.targets().filter_map(|id| Some(self.get(id)?.channel()));
        let payments = channels.filter_map(|channel| Some((channel, channel.as_payment()?)));
        // During a withdrawal, two ledgers have the same guarantees.
        payments.filter(|(_, payment)| payment.ledgers().any(|id| id == ledger.id()))
    }

    /// Refuses what a stale channel cannot do.
    pub(crate) fn check_fresh(&self, id: ChannelId) -> Result<(), Error> {
        let Some(loaded) = self.get(id).filter(|loaded| loaded.channel().life().is_stale()) else {
            return Ok(());
        };
        let message = format!(
            "channel {id} was restored from a backup or an old copy of the store, and can only \
             be closed: open a new one"
        );
        Err(Error::new(ErrorKind::WrongStatus, message).with("status", loaded.status()))
    }
}

struct All<'a> {
    loaded: &'a mut HashMap<ChannelId, Box<LoadedChannel>>,
    connected_at: &'a HashMap<Address, Millis>,
    transport: &'a Transport,
}

impl nitro_protocols::Channels for All<'_> {
    fn get(&self, id: ChannelId) -> Option<&Channel> {
        self.loaded.get(&id).map(|loaded| loaded.channel())
    }

    fn get_mut(&mut self, id: ChannelId) -> Option<&mut Channel> {
        self.loaded.get_mut(&id).map(|loaded| &mut loaded.record.channel)
    }

    fn connected_at(&self, peer: Address) -> Option<Millis> {
        self.connected_at.get(&peer).copied().filter(|_| self.transport.is_connected(peer))
    }
}
