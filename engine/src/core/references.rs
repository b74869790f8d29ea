//! Payments that say what they are for.

use std::collections::{BTreeSet, HashSet, VecDeque};

use nitro_protocols::{Address, Amount, ChannelId, Hash, Message, Receipt, Voucher, keccak};
use nitro_store::{Batch, Store, StoreError, Table};

use super::Core;
use crate::api::{Error, EventData, Page, Payment, Timestamp};

const RETAINED: usize = 100_000;
const MAX_REFERENCE_BYTES: usize = 256;

/// The payments that this node has received with a reference. Only the indexes stay in memory.
#[derive(Default)]
pub(super) struct References {
    /// Oldest first.
    order: VecDeque<(u64, Hash, (ChannelId, Amount))>,
    by_reference: BTreeSet<(Hash, u64)>,
    /// Each payment raises its channel's total, so that tells a repeat.
    totals: HashSet<(ChannelId, Amount)>,
}

pub(super) fn check(reference: &str) -> Result<(), Error> {
    match reference.len() {
        1..=MAX_REFERENCE_BYTES => Ok(()),
        bytes => Err(Error::invalid(format!(
            "a reference has 1 to {MAX_REFERENCE_BYTES} bytes, not {bytes}"
        ))),
    }
}

impl References {
    pub(super) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        let mut references = Self::default();
        store
            .for_each(Table::Reference, |row, payment: Payment| references.index(row, &payment))?;
        Ok(references)
    }

    fn index(&mut self, row: u64, payment: &Payment) {
        let hash = keccak(payment.reference.as_bytes());
        self.order.push_back((row, hash, (payment.channel_id, payment.total)));
        self.by_reference.insert((hash, row));
        self.totals.insert((payment.channel_id, payment.total));
    }

    fn add(&mut self, payment: &Payment, batch: &mut Batch) {
        let row = self.order.back().map_or(0, |(row, ..)| row.saturating_add(1));
        batch.put(Table::Reference, row, payment);
        self.index(row, payment);
        if self.order.len() > RETAINED
            && let Some((row, hash, total)) = self.order.pop_front()
        {
            self.by_reference.remove(&(hash, row));
            self.totals.remove(&total);
            batch.delete(Table::Reference, row);
        }
    }
}

impl Core {
    /// As the payer, sends the payment that has just brought the channel to `total`.
    pub(super) fn send_reference(
        &mut self,
        id: ChannelId,
        payee: Address,
        (amount, total): (Amount, Amount),
        reference: &str,
    ) {
        let Some(slot) = self.live.get_mut(id) else { return };
        slot.record.spent = slot.record.spent.saturating_add(amount);
        slot.unconfirmed.insert(total, None);
        let voucher = Voucher::sign(id, total, &self.ctx.signer);
        let message = Message::Referenced { voucher, amount, reference: reference.into() };
        self.ctx.outbox.push((payee, message));
    }

    /// As the payee, records the reference of a message whose voucher the channel has taken.
    pub(super) fn take_reference(&mut self, message: &Message) -> Receipt {
        let Message::Referenced { voucher, amount, reference } = message else {
            return Receipt::Taken;
        };
        let (channel_id, total, amount) = (voucher.channel, voucher.total, *amount);
        if self.references.totals.contains(&(channel_id, total)) {
            return Receipt::Taken;
        }
        // The voucher counts even if its reference does not.
        self.schedule(channel_id);
        if let Err(error) = check(reference).and_then(|()| self.check_fresh(channel_id)) {
            return Receipt::Refused(error.message);
        }
        let Some(slot) = self.live.get_mut(channel_id) else { return Receipt::Early(channel_id) };
        let Some(channel) = slot.channel().as_payment() else { return Receipt::Early(channel_id) };
        // The amount is only the payer's word, and the same money must not pay for two orders.
        let credit = channel.paid().saturating_sub(slot.record.spent);
        if amount.is_zero() || amount > credit {
            return Receipt::Refused(format!("a credit of {credit} is no payment of {amount}"));
        }
        let payment = Payment {
            reference: reference.clone(),
            channel_id,
            payer: channel.payer(),
            asset: slot.channel().asset(),
            amount,
            total,
            created_at: Timestamp(self.ctx.now),
        };
        slot.record.spent = slot.record.spent.saturating_add(amount);
        self.references.add(&payment, &mut self.batch);
        self.log.push(EventData::Payment(payment));
        Receipt::Taken
    }

    /// Up to `limit` of the committed payments with this reference, from row `first` on.
    pub(super) fn payments(
        &self,
        reference: &str,
        first: u64,
        limit: usize,
    ) -> Result<Page<Payment>, StoreError> {
        let hash = keccak(reference.as_bytes());
        let mut rows = self.references.by_reference.range((hash, first)..=(hash, u64::MAX));
        let (mut items, mut last) = (Vec::new(), 0);
        for (_, row) in rows.by_ref().take(limit) {
            items.extend(self.store.load::<Payment>(Table::Reference, *row)?);
            last = *row;
        }
        Ok(Page { items, next: rows.next().map(|_| last.to_string()), seq: self.log.committed() })
    }
}
