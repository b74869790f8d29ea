//! Moves channels between memory and the store, so that memory follows what is under way.

use nitro_protocols::{Address, Channel, ChannelId, Context, Message, Question};
use nitro_store::{StoreError, Table};

use super::{
    Channels,
    directory::{Kept, Row},
    record::{LoadedChannel, Record},
};
use crate::{
    chain::ChainCommand,
    core::{storage::Storage, transport::Transport},
};

impl Channels {
    /// Brings back every channel that was under way.
    pub(crate) fn resume(&mut self, storage: &Storage) -> Result<(), StoreError> {
        let rows = self.directory.rows().iter().filter(|row| !row.dormant);
        for id in rows.map(|row| row.id).collect::<Vec<_>>() {
            self.wake(storage, id)?;
            // Read the chain again: an unconfirmed reading may have been undone by a
            // reorganisation, which leaves no log.
            if let Some(channel) = self.get(id).map(LoadedChannel::channel)
                && (channel.as_ledger().is_some() || channel.is_on_chain())
            {
                self.request_reading(id, channel.asset());
            }
        }
        Ok(())
    }

    /// Asks the chain client for a fresh reading of a channel.
    pub(crate) fn request_reading(&mut self, channel: ChannelId, asset: Address) {
        self.chain_commands.push(ChainCommand::Read { channel, asset });
    }

    pub(crate) fn take_chain_commands(&mut self) -> Vec<ChainCommand> {
        std::mem::take(&mut self.chain_commands)
    }

    /// Marks a channel to be saved at this commit, if it has changed.
    pub(crate) fn touch(&mut self, id: ChannelId) {
        self.touched.insert(id);
    }

    /// The channels that this commit saves, if they have changed.
    pub(crate) fn touched(&self) -> impl Iterator<Item = &LoadedChannel> {
        self.touched.iter().filter_map(|id| self.get(*id))
    }

    /// Records how much retention has left of a channel, and deletes a record that is not kept.
    pub(crate) fn set_kept(&mut self, storage: &mut Storage, row: Row, kept: Kept) {
        let ordinal = self.directory.put(Row { kept, ..row }, &mut storage.batch);
        if kept == Kept::Id {
            storage.batch.delete(Table::Channel, ordinal as u64);
        }
    }

    /// Lists a new channel. Call it through `Env::admit`, which also cranks it.
    pub(crate) fn add(&mut self, ctx: &Context, storage: &mut Storage, channel: Channel) {
        let (id, asset) = (channel.id(), channel.asset());
        // Anyone could have deposited into a ledger before we knew to watch it.
        if channel.as_ledger().is_some() {
            self.request_reading(id, asset);
        }
        let loaded = LoadedChannel::new(Record {
            channel,
            updated_at: ctx.now,
            closing_at: None,
            spent: None,
            requests: Default::default(),
            usage: Default::default(),
            refused: Default::default(),
            fee_debit: None,
            earlier_attempts: Vec::new(),
        });
        self.directory.put(loaded.row(), &mut storage.batch);
        self.insert(loaded);
    }

    /// Loads a channel into memory, at least until the end of the step. Returns false if there is
    /// no such channel.
    pub(crate) fn load(&mut self, storage: &Storage, id: ChannelId) -> Result<bool, StoreError> {
        if self.get(id).is_none() {
            let Some(mut loaded) = self.stored(storage, id)? else { return Ok(false) };
            loaded.saved = Some(loaded.record.clone());
            loaded.published = Some(loaded.to_publish());
            self.insert(loaded);
            self.schedule(id);
        }
        Ok(true)
    }

    /// Looks at a channel that callers can see, without waking it.
    pub(crate) fn read<T>(
        &self,
        storage: &Storage,
        id: ChannelId,
        look: impl FnOnce(&LoadedChannel) -> T,
    ) -> Result<Option<T>, StoreError> {
        match self.directory.kept(id) {
            Some(Kept::All) => self.read_kept(storage, id, look),
            _ => Ok(None),
        }
    }

    /// Looks at any channel that still has its record, without waking it.
    pub(crate) fn read_kept<T>(
        &self,
        storage: &Storage,
        id: ChannelId,
        look: impl FnOnce(&LoadedChannel) -> T,
    ) -> Result<Option<T>, StoreError> {
        match self.get(id) {
            Some(loaded) => Ok(Some(look(loaded))),
            None => Ok(self.stored(storage, id)?.as_ref().map(look)),
        }
    }

    fn stored(
        &self,
        storage: &Storage,
        id: ChannelId,
    ) -> Result<Option<LoadedChannel>, StoreError> {
        let Some(ordinal) = self.directory.ordinal(id) else { return Ok(None) };
        if self.directory.rows()[ordinal].kept == Kept::Id {
            return Ok(None);
        }
        match storage.store.load::<Record>(Table::Channel, ordinal as u64)? {
            Some(mut record) if record.channel.id() == id && record.channel.is_sound(self.me) => {
                if let Some((spent, it)) = record.spent.take().zip(record.channel.as_payment_mut())
                {
                    it.adopt_format_2(spent, self.has_format_2_charges);
                }
                Ok(Some(LoadedChannel::new(record)))
            }
            _ => Err(StoreError::Damaged(format!("channel {id} is missing or inconsistent"))),
        }
    }

    /// Adds what changed to the batch, tells the chain client and the transport what each channel
    /// needs, and drops from memory those that have nothing left to do.
    pub(crate) fn save_touched(
        &mut self,
        ctx: &mut Context,
        storage: &mut Storage,
        transport: &mut Transport,
        mut before_saving: impl FnMut(&mut LoadedChannel),
    ) {
        for id in std::mem::take(&mut self.touched) {
            let Some(loaded) = self.loaded.get_mut(&id) else { continue };
            before_saving(loaded);
            loaded.logged.deposits.clear();
            let ordinal = self.directory.put(loaded.row(), &mut storage.batch);
            if loaded.saved.as_ref() != Some(&loaded.record) {
                storage.batch.put(Table::Channel, ordinal as u64, &loaded.record);
                let stored = loaded.saved.as_ref().map(|saved| &saved.channel);
                self.earnings.note(stored, loaded.channel(), &mut storage.batch);
                loaded.saved = Some(loaded.record.clone());
            }
            self.chain_commands
                .extend(loaded.chain_command().into_iter().chain(loaded.chain_question()));
            loaded.keep_in_reach(transport);
            if loaded.plan.dormant {
                self.scheduler.forget(id);
                ctx.recovery.unchecked.remove(&id);
                ctx.sales.held.remove(&id);
                self.remove(id);
            }
        }
    }
}

impl LoadedChannel {
    fn chain_command(&mut self) -> Option<ChainCommand> {
        let (channel, deadline) = (self.channel().id(), self.plan.call_deadline);
        let wanted = self.plan.call.clone().map(|call| (call, deadline));
        if wanted == self.wanted {
            return None;
        }
        (self.wanted, self.call_failure) = (wanted, None);
        Some(match self.plan.call.clone() {
            Some(call) => ChainCommand::Want {
                channel,
                call: Box::new(call),
                deadline,
                worth: self.plan.worth,
            },
            None => ChainCommand::Drop { channel },
        })
    }

    fn chain_question(&mut self) -> Option<ChainCommand> {
        let (channel, asset) = (self.channel().id(), self.channel().asset());
        let question = self.plan.question.filter(|_| self.plan.question != self.asked);
        self.asked = self.plan.question;
        Some(match question? {
            Question::Reading => ChainCommand::Read { channel, asset },
            Question::Recall => ChainCommand::Recall { channel },
        })
    }

    fn keep_in_reach(&mut self, transport: &mut Transport) {
        if self.phase().has_ended() {
            let Some(peer) = self.reaching.take() else { return };
            transport.release(peer);
            // Most buyers never return, and their mail would stay in the store for good.
            let is_payee = self.channel().as_payment().is_some_and(|it| it.is_payee());
            let (id, is_away) = (self.channel().id(), !transport.is_connected(peer));
            if let Some(delivery) = transport.native().filter(|_| is_payee && is_away) {
                delivery.retract_to(
                    peer,
                    |sent| matches!(sent, Message::Billing { channel, .. } if *channel == id),
                );
            }
        } else if self.reaching.is_none()
            && let Some((peer, via)) = far_end(self.channel())
        {
            transport.want(peer, &via);
            self.reaching = Some(peer);
        }
    }
}

/// The participant at the channel's other end, and the hubs on the way. A hub has none: its
/// ledgers keep its neighbours within reach.
fn far_end(channel: &Channel) -> Option<(Address, Vec<Address>)> {
    match channel {
        Channel::Ledger(ledger) => Some((ledger.counterparty(), Vec::new())),
        Channel::Payment(payment) if payment.is_payer() => {
            Some((payment.payee(), payment.intermediaries().to_vec()))
        }
        Channel::Payment(payment) if payment.is_payee() => {
            Some((payment.payer(), payment.intermediaries().iter().rev().copied().collect()))
        }
        Channel::Payment(_) => None,
    }
}
