//! Keeps a channel's credit and the charges of its requests in step, at both of its ends.

use nitro_protocols::{Amount, Billing, ChannelId, Message, Receipt};
use nitro_store::{StoreError, Table};

use super::Payments;
use crate::{
    api::Error,
    core::{
        channels::Use,
        promises::{ChargeId, Charged},
        reply::unknown_channel,
    },
};

/// The row of [`Table::Accounts`] that says whether this node has ever charged a request.
pub(crate) const HAS_CHARGED: u64 = 2;
/// A payer can have any request id marked as given up at no cost, so a channel stores only so many.
const MAX_VOIDS: u32 = 10_000;

impl Payments<'_> {
    pub(super) fn charge_id(&self, id: ChannelId, request_id: &str) -> Result<ChargeId, Error> {
        let ordinal = self.channels.directory().ordinal(id).ok_or_else(|| unknown_channel(id))?;
        ChargeId::new((id, ordinal), self.channels.payment(id)?.payer(), request_id)
    }

    pub(super) fn charged(
        &self,
        id: ChannelId,
        at: ChargeId,
    ) -> Result<Option<Charged>, StoreError> {
        let Some(loaded) = self.channels.get(id) else { return Ok(None) };
        self.records.charges.get(&*self.storage.store, at, loaded.record.requests)
    }

    pub(super) fn check_room_for(
        &self,
        id: ChannelId,
        at: ChargeId,
        amount: Amount,
    ) -> Result<Result<(), Error>, StoreError> {
        let requests =
            self.channels.get(id).map(|loaded| loaded.record.requests).unwrap_or_default();
        self.records.charges.check_room(&*self.storage.store, at, requests, amount.is_zero())
    }

    /// Stores a request's charge, and moves the credit by the change in its cost.
    pub(super) fn put_charge(
        &mut self,
        id: ChannelId,
        at: ChargeId,
        old_cost: Amount,
        new: Charged,
    ) -> Result<(), StoreError> {
        let Some(loaded) = self.channels.get_mut(id) else { return Ok(()) };
        self.records.charges.set(
            &*self.storage.store,
            at,
            &mut loaded.record.requests,
            new,
            self.ctx.now,
        )?;
        if let Some(payment) = loaded.record.channel.as_payment_mut() {
            let credit = payment.credit().saturating_add(old_cost).saturating_sub(new.cost());
            payment.set_credit(self.ctx, credit);
        }
        self.channels.schedule(id);
        Ok(())
    }

    pub(super) fn note_first_charge(&mut self) {
        if !std::mem::replace(&mut self.ctx.sales.has_charged, true) {
            self.storage.batch.put(Table::Accounts, HAS_CHARGED, &true);
        }
    }

    /// Sends the channel's other end a billing message. It only keeps the payer from prepaying too
    /// much, so it is dropped if the peer has too many messages unacknowledged.
    pub(super) fn send_billing(&mut self, id: ChannelId, body: Billing) {
        let Some(payment) = self.channels.as_payment(id) else {
            return;
        };
        let peer = if payment.is_payer() { payment.payee() } else { payment.payer() };
        if !payment.life().phase.has_ended() && !self.transport.is_backed_up(peer) {
            payment.send_billing(self.ctx, body);
        }
    }

    pub(super) fn tell_cost(&mut self, id: ChannelId, request_id: &str, amount: Amount) {
        self.send_billing(id, Billing::Cost { request_id: request_id.into(), amount });
    }

    /// Handles a billing message. The channel has checked that its sender may send it.
    pub(crate) fn take_billing(&mut self, message: &Message) -> Result<Receipt, StoreError> {
        let Message::Billing { channel, body } = message else { return Ok(Receipt::Taken) };
        let (Billing::AskCost { request_id } | Billing::Cost { request_id, .. }) = body else {
            return Ok(Receipt::Taken);
        };
        let at = match self.charge_id(*channel, request_id) {
            Ok(at) => at,
            Err(error) => return Ok(Receipt::Refused(error.message)),
        };
        match body {
            Billing::Cost { amount, .. } => self.take_cost(*channel, at, *amount)?,
            _ => self.answer_cost(*channel, at, request_id)?,
        }
        Ok(Receipt::Taken)
    }

    /// As the payee, answers the payer's question about a request's cost. A held charge has no
    /// final cost yet, so it gets no answer until the cost is lowered.
    fn answer_cost(
        &mut self,
        id: ChannelId,
        at: ChargeId,
        request_id: &str,
    ) -> Result<(), StoreError> {
        if let Some(charged) = self.charged(id, at)? {
            if self.ctx.sales.held.get(&id).is_none_or(|held| !held.contains(&at.key)) {
                self.tell_cost(id, request_id, charged.cost());
            }
        } else if at.is_numbered()
            && self.check_room_for(id, at, Amount::ZERO)?.is_ok()
            && let Some(loaded) = self.channels.get_mut(id)
            && loaded.record.requests.voided < MAX_VOIDS
        {
            loaded.record.requests.voided += 1;
            self.put_charge(id, at, Amount::ZERO, Charged::new(Amount::ZERO))?;
            self.tell_cost(id, request_id, Amount::ZERO);
        }
        Ok(())
    }

    /// As the payer, takes the payee's statement of a request's cost. A cost can only fall, so the
    /// lowest statement is the newest.
    fn take_cost(&mut self, id: ChannelId, at: ChargeId, cost: Amount) -> Result<(), StoreError> {
        let Some(old) = self.charged(id, at)? else {
            // The payee has refunded a charge that we never signed, so our count needs a check.
            if let Ok(payment) = self.channels.payment_mut(id)
                && !self.transport.is_backed_up(payment.payee())
            {
                payment.set_credit(self.ctx, payment.credit());
            }
            return Ok(());
        };
        if old.stated.is_some_and(|stated| stated <= cost) {
            return Ok(());
        }
        let before = old.stated.unwrap_or(old.amount);
        let (cost, mut new) = (cost.min(before), old);
        new.stated = Some(cost);
        new.refunded = Some(old.amount.saturating_sub(cost));
        self.put_charge(id, at, old.cost(), new)?;
        self.tokens.note_use(
            self.ctx,
            self.channels,
            old.token,
            id,
            Use::Refund(before.saturating_sub(cost)),
        );
        Ok(())
    }
}
