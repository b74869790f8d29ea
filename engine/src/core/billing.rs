//! Keeps a channel's credit and the charges of its requests in step, at both of its ends.

use nitro_protocols::{Amount, Billing, ChannelId, Message, Payment, Receipt};
use nitro_store::{StoreError, Table};

use super::{
    Core,
    calls::unknown_channel,
    promises::{ChargeId, Charged},
    usage::Use,
};
use crate::api::Error;

/// The row of [`Table::Accounts`] that says whether this node has ever charged a request.
pub(super) const HAS_CHARGED: u64 = 2;
/// A payer can have any request id marked as given up at no cost, so a channel stores only so many.
const MAX_VOIDS: u32 = 10_000;

impl Core {
    /// A payment channel that is in memory.
    pub(super) fn payment(&self, id: ChannelId) -> Result<&Payment, Error> {
        let payment = self.live.get(id).and_then(|slot| slot.channel().as_payment());
        payment.ok_or_else(|| unknown_channel(id))
    }

    pub(super) fn charge_id(&self, id: ChannelId, request_id: &str) -> Result<ChargeId, Error> {
        let ordinal = self.directory.ordinal(id).ok_or_else(|| unknown_channel(id))?;
        ChargeId::new((id, ordinal), self.payment(id)?.payer(), request_id)
    }

    pub(super) fn charged(
        &self,
        id: ChannelId,
        at: ChargeId,
    ) -> Result<Option<Charged>, StoreError> {
        let Some(slot) = self.live.get(id) else { return Ok(None) };
        self.charges.get(&*self.store, at, slot.record.requests)
    }

    pub(super) fn check_room_for(
        &self,
        id: ChannelId,
        at: ChargeId,
        amount: Amount,
    ) -> Result<Result<(), Error>, StoreError> {
        let requests = self.live.get(id).map(|slot| slot.record.requests).unwrap_or_default();
        self.charges.check_room(&*self.store, at, requests, amount.is_zero())
    }

    /// Stores a request's charge, and moves the credit by the change in its cost.
    pub(super) fn put_charge(
        &mut self,
        id: ChannelId,
        at: ChargeId,
        old_cost: Amount,
        new: Charged,
    ) -> Result<(), StoreError> {
        let Some(slot) = self.live.get_mut(id) else { return Ok(()) };
        self.charges.set(&*self.store, at, &mut slot.record.requests, new, self.ctx.now)?;
        if let Some(payment) = slot.record.channel.as_payment_mut() {
            let credit = payment.credit().saturating_add(old_cost).saturating_sub(new.cost());
            payment.set_credit(&self.ctx, credit);
        }
        self.schedule(id);
        Ok(())
    }

    pub(super) fn note_first_charge(&mut self) {
        if !std::mem::replace(&mut self.ctx.sales.has_charged, true) {
            self.batch.put(Table::Accounts, HAS_CHARGED, &true);
        }
    }

    /// Sends the other end a word about one request. It only saves the payer from prepaying too
    /// much for a while, so a peer that does not read its messages is sent no more.
    pub(super) fn bill(&mut self, id: ChannelId, word: Billing) {
        let Some(payment) = self.live.get(id).and_then(|slot| slot.channel().as_payment()) else {
            return;
        };
        let peer = if payment.is_payer() { payment.payee() } else { payment.payer() };
        if !payment.life().phase.has_ended() && !self.delivery.is_backed_up(peer) {
            payment.bill(&mut self.ctx, word);
        }
    }

    pub(super) fn tell_cost(&mut self, id: ChannelId, request_id: &str, amount: Amount) {
        self.bill(id, Billing::Cost { request_id: request_id.into(), amount });
    }

    /// Handles a word about one request, from the end of the channel that may send it.
    pub(super) fn take_billing(&mut self, message: &Message) -> Result<Receipt, StoreError> {
        let Message::Billing { channel, word } = message else { return Ok(Receipt::Taken) };
        let (Billing::AskCost { request_id } | Billing::Cost { request_id, .. }) = word else {
            return Ok(Receipt::Taken);
        };
        let at = match self.charge_id(*channel, request_id) {
            Ok(at) => at,
            Err(error) => return Ok(Receipt::Refused(error.message)),
        };
        match word {
            Billing::Cost { amount, .. } => self.take_cost(*channel, at, *amount)?,
            _ => self.answer_cost(*channel, at, request_id)?,
        }
        Ok(Receipt::Taken)
    }

    /// As the payee. A charge that is held has no cost yet, and its payer is told if that falls.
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
            && let Some(slot) = self.live.get_mut(id)
            && slot.record.requests.voided < MAX_VOIDS
        {
            slot.record.requests.voided += 1;
            self.put_charge(id, at, Amount::ZERO, Charged::new(Amount::ZERO))?;
            self.tell_cost(id, request_id, Amount::ZERO);
        }
        Ok(())
    }

    /// As the payer. A request's cost only falls, so the lowest that the payee states is its last.
    fn take_cost(&mut self, id: ChannelId, at: ChargeId, cost: Amount) -> Result<(), StoreError> {
        let Some(old) = self.charged(id, at)? else {
            // The payee has refunded a charge that we never signed, so our count needs a check.
            let slot = self.live.get_mut(id);
            if let Some(payment) = slot.and_then(|slot| slot.record.channel.as_payment_mut())
                && !self.delivery.is_backed_up(payment.payee())
            {
                payment.set_credit(&self.ctx, payment.credit());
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
        self.note_use(old.token, id, Use::Refund(before.saturating_sub(cost)));
        Ok(())
    }
}
