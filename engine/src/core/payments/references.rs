//! Sends, takes and lists payments that say what they are for.

use std::sync::Arc;

use nitro_protocols::{Address, Amount, ChannelId, Message, Receipt};
use nitro_store::StoreError;

use super::Payments;
use crate::{
    api::{Error, Event, EventData, Page, Payment, Timestamp},
    core::{
        env::Env,
        reply::{busy, check_length},
        storage::Storage,
    },
};

/// The most payments from the past that a subscriber to their reference is told of.
const PAST_PAYMENTS: usize = 1000;

pub(crate) fn check_reference(reference: &str) -> Result<(), Error> {
    check_length("a reference", reference)
}

impl Payments {
    /// As the payee, records the reference of a message whose voucher the channel has taken.
    pub(crate) fn take_reference(
        &mut self,
        env: &mut Env,
        message: &Message,
    ) -> Result<Receipt, StoreError> {
        let Message::Referenced { voucher, amount, reference } = message else {
            return Ok(Receipt::Taken);
        };
        let (channel_id, total, amount) = (voucher.channel, voucher.total, *amount);
        if self.references.has(env.store(), channel_id, total)? {
            return Ok(Receipt::Taken);
        }
        // The voucher counts even if its reference does not.
        env.channels.schedule(channel_id);
        let checked = check_reference(reference).and(env.channels.check_fresh(channel_id));
        if let Err(error) = checked {
            return Ok(Receipt::Refused(error.message));
        }
        let channel = env.channels.get_mut(channel_id).map(|loaded| &mut loaded.record.channel);
        let Some((asset, channel)) =
            channel.and_then(|it| Some((it.asset(), it.as_payment_mut()?)))
        else {
            return Ok(Receipt::Early(channel_id));
        };
        if let Err(left) = channel.claim_for_reference(amount) {
            let [left, amount] = env.ctx.symbols.show_all([left, amount], asset);
            let reason = format!("the {left} that no reference has claimed is less than {amount}");
            return Ok(Receipt::Refused(reason));
        }
        let payment = Payment {
            reference: reference.clone(),
            channel_id,
            payer: channel.payer(),
            asset,
            amount,
            total,
            created_at: Timestamp(env.ctx.now),
            seq: Some(env.storage.log.next_seq()),
        };
        env.storage.log.push(EventData::Payment(payment.clone()));
        self.references.push(payment);
        Ok(Receipt::Taken)
    }
}

/// As the payer, sends the payment that has just brought the channel to `total`.
pub(super) fn send_reference(
    env: &mut Env,
    id: ChannelId,
    payee: Address,
    (amount, total): (Amount, Amount),
    reference: &str,
) {
    let Some(loaded) = env.channels.get_mut(id) else { return };
    let Some(payment) = loaded.channel().as_payment() else { return };
    let voucher = payment.voucher_for(total, &env.ctx.signer);
    loaded.unconfirmed.insert(total, None);
    let message = Message::Referenced { voucher, amount, reference: reference.into() };
    env.ctx.outbox.push((payee, message));
}

impl Payments {
    /// Up to `limit` of the committed payments with this reference, from row `first` on.
    pub(crate) fn payments(
        &self,
        storage: &Storage,
        reference: &str,
        first: u64,
        limit: usize,
    ) -> Result<Page<Payment>, StoreError> {
        let (items, last) = self.references.page(&*storage.store, reference, first, limit)?;
        Ok(Page { items, next: last.map(|row| row.to_string()), seq: storage.log.committed() })
    }

    /// The events of a reference's payments so far, for a new subscriber.
    pub(crate) fn past_payments(
        &self,
        storage: &Storage,
        reference: &str,
    ) -> Result<Result<Vec<Arc<Event>>, Error>, StoreError> {
        let (found, more) = self.references.page(&*storage.store, reference, 0, PAST_PAYMENTS)?;
        if more.is_some() {
            let message = "too many payments have this reference: list them, \
                           then subscribe after the list's seq";
            return Ok(Err(busy(message, PAST_PAYMENTS)));
        }
        // A payment from store format 2 has no seq. All but the last get zero, so that a subscriber
        // who is cut off among them resumes from the start.
        let count = found.len();
        let events = found.into_iter().zip(1..).map(|(found, place)| {
            let seq = found.seq.unwrap_or(if place == count { storage.log.committed() } else { 0 });
            Arc::new(Event::new(seq, EventData::Payment(found)))
        });
        Ok(Ok(events.collect()))
    }

    /// The events of a reference's payments after `seq`, which outlast those of the log. None if
    /// any may be missing.
    pub(crate) fn payments_after(
        &self,
        storage: &Storage,
        reference: &str,
        seq: u64,
    ) -> Result<Option<Vec<Arc<Event>>>, StoreError> {
        let (found, more) = self.references.page(&*storage.store, reference, 0, PAST_PAYMENTS)?;
        if more.is_some() || !self.references.reaches_back_to(&*storage.store, seq)? {
            return Ok(None);
        }
        let later = found.into_iter().filter(|found| found.seq.is_none_or(|own| own > seq));
        Ok(later.map(|it| Some(Event::new(it.seq?, EventData::Payment(it)).into())).collect())
    }
}
