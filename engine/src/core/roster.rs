//! Moves channels between memory and the store, so that memory follows what is under way.

use nitro_protocols::{Address, Channel, ChannelId, Question};
use nitro_store::{StoreError, Table};

use super::{
    Core,
    directory::Kept,
    live::{Record, Slot},
    post::Post,
};
use crate::chain::ChainCommand;

impl Core {
    /// Brings back every channel that was under way.
    pub(super) fn resume(&mut self) -> Result<(), StoreError> {
        let rows = self.directory.rows().iter().filter(|row| !row.dormant);
        for id in rows.map(|row| row.id).collect::<Vec<_>>() {
            self.wake(id)?;
            // A reading that was not confirmed may have been reorganised away without a log.
            if let Some(channel) = self.live.get(id).map(Slot::channel)
                && (channel.as_ledger().is_some() || channel.is_on_chain())
            {
                self.effects.chain.push(ChainCommand::Read { channel: id, asset: channel.asset() });
            }
        }
        Ok(())
    }

    /// Takes on a new channel.
    pub(super) fn admit(&mut self, channel: Channel) {
        let (id, asset) = (channel.id(), channel.asset());
        // Anyone could have deposited into a ledger before we knew to watch it.
        if channel.as_ledger().is_some() {
            self.effects.chain.push(ChainCommand::Read { channel: id, asset });
        }
        let slot = Slot::new(Record {
            channel,
            updated_at: self.ctx.now,
            closing_at: None,
            spent: None,
            requests: Default::default(),
            usage: Default::default(),
            refused: Default::default(),
            fee_debit: None,
            forerunners: Vec::new(),
        });
        self.directory.put(slot.row(), &mut self.batch);
        self.live.insert(slot);
        // At once, so that it is reported as proposed whatever else this batch does to it.
        self.crank(id);
    }

    /// Has a channel in memory until the end of the step, and says whether there is one.
    pub(super) fn load(&mut self, id: ChannelId) -> Result<bool, StoreError> {
        if self.live.get(id).is_none() {
            let Some(mut slot) = self.stored(id)? else { return Ok(false) };
            slot.saved = Some(slot.record.clone());
            slot.shown = Some(slot.shows());
            self.live.insert(slot);
            self.schedule(id);
        }
        Ok(true)
    }

    /// Looks at a channel that callers can see, without waking it.
    pub(super) fn read<T>(
        &self,
        id: ChannelId,
        look: impl FnOnce(&Slot) -> T,
    ) -> Result<Option<T>, StoreError> {
        match self.directory.kept(id) {
            Some(Kept::All) => self.read_kept(id, look),
            _ => Ok(None),
        }
    }

    /// Looks at any channel that still has its record, without waking it.
    pub(super) fn read_kept<T>(
        &self,
        id: ChannelId,
        look: impl FnOnce(&Slot) -> T,
    ) -> Result<Option<T>, StoreError> {
        match self.live.get(id) {
            Some(slot) => Ok(Some(look(slot))),
            None => Ok(self.stored(id)?.as_ref().map(look)),
        }
    }

    fn stored(&self, id: ChannelId) -> Result<Option<Slot>, StoreError> {
        let Some(ordinal) = self.directory.ordinal(id) else { return Ok(None) };
        if self.directory.rows()[ordinal].kept == Kept::Id {
            return Ok(None);
        }
        match self.store.load::<Record>(Table::Channel, ordinal as u64)? {
            Some(record) if record.channel.id() == id && record.channel.is_sound(self.ctx.me()) => {
                Ok(Some(Slot::new(self.migrated(record))))
            }
            _ => Err(StoreError::Damaged(format!("channel {id} is missing or inconsistent"))),
        }
    }

    /// Brings a record from store format 2 up to date.
    fn migrated(&self, mut record: Record) -> Record {
        if let Some((spent, payment)) = record.spent.take().zip(record.channel.as_payment_mut()) {
            payment.adopt_format_2(spent, self.charges.has_format_2());
        }
        record
    }

    /// Adds what changed to the batch, tells the edges what each channel wants, and lets go of
    /// those that want nothing more.
    pub(super) fn save_touched(&mut self) {
        for id in std::mem::take(&mut self.touched) {
            let Some(slot) = self.live.get_mut(id) else { continue };
            self.tokens.release_fee(slot, self.ctx.now);
            self.tokens.book_usage(slot, self.ctx.now);
            let ordinal = self.directory.put(slot.row(), &mut self.batch);
            if slot.saved.as_ref() != Some(&slot.record) {
                self.batch.put(Table::Channel, ordinal as u64, &slot.record);
                let stored = slot.saved.as_ref().map(|saved| &saved.channel);
                self.earnings.note(stored, slot.channel(), &mut self.batch);
                slot.saved = Some(slot.record.clone());
            }
            self.effects
                .chain
                .extend(slot.chain_command().into_iter().chain(slot.chain_question()));
            slot.keep_in_reach(&mut self.delivery);
            if slot.plan.dormant {
                self.agenda.forget(id, slot.plan.wake_at);
                self.ctx.doubts.unchecked.remove(&id);
                self.ctx.sales.held.remove(&id);
                self.live.remove(id);
            }
        }
    }
}

impl Slot {
    fn chain_command(&mut self) -> Option<ChainCommand> {
        let (channel, deadline) = (self.channel().id(), self.plan.call_deadline);
        let wanted = self.plan.call.clone().map(|call| (call, deadline));
        if wanted == self.wanted {
            return None;
        }
        (self.wanted, self.call_failure) = (wanted, None);
        Some(match self.plan.call.clone() {
            Some(call) => ChainCommand::Want { channel, call: Box::new(call), deadline },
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

    fn keep_in_reach(&mut self, delivery: &mut Post) {
        if self.phase().has_ended() {
            self.reaching.take().into_iter().for_each(|peer| delivery.release(peer));
        } else if self.reaching.is_none()
            && let Some((peer, via)) = far_end(self.channel())
        {
            delivery.want(peer, &via);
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
