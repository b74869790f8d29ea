//! Keeps a channel's credit and the charges of its requests in step, at both of its ends.

use nitro_protocols::{Amount, Billing, ChannelId, Message, Receipt};
use nitro_store::{StoreError, Table};

use super::Payments;
use crate::{
    api::Error,
    core::{
        channels::Use,
        dedup::{ChargeId, Charged},
        env::Env,
        reply::unknown_channel,
    },
};

/// The row of [`Table::Accounts`] that says whether this node has ever charged a request.
pub(super) const HAS_CHARGED: u64 = 2;
/// A payer can have any request id marked as given up at no cost, so a channel stores only so many.
const MAX_VOIDS: u32 = 10_000;

impl Payments {
    pub(super) fn charged(&self, env: &Env, at: ChargeId) -> Result<Option<Charged>, StoreError> {
        let Some(loaded) = env.channels.get(at.channel) else { return Ok(None) };
        self.charges.get(env.store(), at, loaded.record.requests)
    }

    pub(super) fn check_room_for(
        &self,
        env: &Env,
        at: ChargeId,
        amount: Amount,
    ) -> Result<Result<(), Error>, StoreError> {
        let requests = env.channels.get(at.channel).map(|loaded| loaded.record.requests);
        self.charges.check_room(env.store(), at, requests.unwrap_or_default(), amount.is_zero())
    }

    /// Stores a request's charge, and moves the credit and its purchase by the change in its cost.
    pub(super) fn put_charge(
        &mut self,
        env: &mut Env,
        at: ChargeId,
        old_cost: Amount,
        new: Charged,
    ) -> Result<(), StoreError> {
        let Some(loaded) = env.channels.get_mut(at.channel) else { return Ok(()) };
        let (store, requests) = (&*env.storage.store, &mut loaded.record.requests);
        self.charges.set(store, at, requests, new, env.ctx.now)?;
        self.purchases
            .change(store, &mut env.books, new.purchase, |it| it.note_cost(old_cost, new.cost()))?;
        if let Some(payment) = loaded.record.channel.as_payment_mut() {
            let credit = payment.credit().saturating_add(old_cost).saturating_sub(new.cost());
            payment.set_credit(&env.ctx, credit);
        }
        env.channels.schedule(at.channel);
        Ok(())
    }

    /// Handles a billing message. The channel has checked that its sender may send it.
    pub(crate) fn take_billing(
        &mut self,
        env: &mut Env,
        message: &Message,
    ) -> Result<Receipt, StoreError> {
        let Message::Billing { channel, body } = message else { return Ok(Receipt::Taken) };
        let (Billing::AskCost { request_id } | Billing::Cost { request_id, .. }) = body else {
            return Ok(Receipt::Taken);
        };
        let at = match charge_id(env, *channel, request_id) {
            Ok(at) => at,
            Err(error) => return Ok(Receipt::Refused(error.message)),
        };
        match body {
            Billing::Cost { amount, .. } => self.take_cost(env, at, *amount)?,
            _ => self.answer_cost(env, at, request_id)?,
        }
        Ok(Receipt::Taken)
    }

    /// As the payee, answers the payer's question about a request's cost. A held charge has no
    /// final cost yet, so it gets no answer until the cost is lowered.
    fn answer_cost(
        &mut self,
        env: &mut Env,
        at: ChargeId,
        request_id: &str,
    ) -> Result<(), StoreError> {
        if let Some(charged) = self.charged(env, at)? {
            if env.ctx.sales.held.get(&at.channel).is_none_or(|held| !held.contains(&at.key)) {
                tell_cost(env, at.channel, request_id, charged.cost());
            }
        } else if at.is_numbered()
            && self.check_room_for(env, at, Amount::ZERO)?.is_ok()
            && let Some(loaded) = env.channels.get_mut(at.channel)
            && loaded.record.requests.voided < MAX_VOIDS
        {
            loaded.record.requests.voided += 1;
            self.put_charge(env, at, Amount::ZERO, Charged::new(Amount::ZERO))?;
            tell_cost(env, at.channel, request_id, Amount::ZERO);
        }
        Ok(())
    }

    /// As the payer, takes the payee's statement of a request's cost. A cost can only fall, so the
    /// lowest statement is the newest.
    fn take_cost(&mut self, env: &mut Env, at: ChargeId, cost: Amount) -> Result<(), StoreError> {
        let Some(old) = self.charged(env, at)? else {
            // The payee has refunded a charge that we never signed, so our count needs a check.
            if let Ok(payment) = env.channels.payment_mut(at.channel)
                && !env.transport.is_backed_up(payment.payee())
            {
                payment.set_credit(&env.ctx, payment.credit());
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
        self.put_charge(env, at, old.cost(), new)?;
        env.note_use(old.token, at.channel, Use::Refund(before.saturating_sub(cost)));
        Ok(())
    }
}

pub(super) fn charge_id(env: &Env, id: ChannelId, request_id: &str) -> Result<ChargeId, Error> {
    let ordinal = env.channels.directory().ordinal(id).ok_or_else(|| unknown_channel(id))?;
    ChargeId::new((id, ordinal), env.channels.payment(id)?.payer(), request_id)
}

pub(super) fn note_first_charge(env: &mut Env) {
    if !std::mem::replace(&mut env.ctx.sales.has_charged, true) {
        env.storage.batch.put(Table::Accounts, HAS_CHARGED, &true);
    }
}

/// Sends the channel's other end a billing message. It only keeps the payer from prepaying too
/// much, so it is dropped if the peer has too many messages unacknowledged.
pub(super) fn send_billing(env: &mut Env, id: ChannelId, body: Billing) {
    let Some(payment) = env.channels.as_payment(id) else { return };
    let peer = if payment.is_payer() { payment.payee() } else { payment.payer() };
    if !payment.life().phase.has_ended() && !env.transport.is_backed_up(peer) {
        payment.send_billing(&mut env.ctx, body);
    }
}

pub(super) fn tell_cost(env: &mut Env, id: ChannelId, request_id: &str, amount: Amount) {
    send_billing(env, id, Billing::Cost { request_id: request_id.into(), amount });
}
