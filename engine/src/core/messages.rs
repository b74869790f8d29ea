//! Brings each peer's message to its channel, and the channel's verdict back.

use nitro_protocols::{Address, ChannelId, Hash, Message, Receipt, TopUpWord, keccak};
use nitro_store::StoreError;

use super::{Core, parking::Parked, recovery::UNKNOWN};
use crate::{
    Millis,
    delivery::{Arrival, Ticket, Verdict},
};

/// A refusal holds for one sender only, so an outsider cannot spoil another's channel id.
fn refusal_key(from: Address, channel: ChannelId) -> Hash {
    keccak([from.to_word().0, channel.0].as_flattened())
}

/// Whether a peer could repeat it at no cost, and have a message queued each time.
fn asks_for_answer(message: &Message) -> bool {
    match message {
        Message::Recovery(_) | Message::TopUp { word: TopUpWord::Ask { .. }, .. } => true,
        Message::Billing { word, .. } => word.is_question(),
        _ => false,
    }
}

impl Core {
    pub(super) fn arrive(&mut self, arrival: Arrival) -> Result<(), StoreError> {
        match arrival {
            Arrival::Message { ticket, message } => {
                let expires = self.parking.take(ticket).map(|parked| parked.expires);
                self.offer(ticket, message, expires)
            }
            Arrival::Query { from, query } => {
                self.take_query(from, query);
                Ok(())
            }
            Arrival::Finding { from, finding } => {
                self.take_finding(from, finding);
                Ok(())
            }
            Arrival::Answer { from, message: Message::Recovery(sent), verdict } => {
                self.recovery_answered(from, &sent, verdict);
                Ok(())
            }
            Arrival::Answer { from, message, verdict } => {
                if matches!(&verdict, Verdict::Refused(reason) if reason == UNKNOWN) {
                    self.remind(from, message.channel())?;
                }
                self.answered(from, &message, verdict);
                Ok(())
            }
        }
    }

    pub(super) fn retry_parked(&mut self, id: ChannelId) -> Result<(), StoreError> {
        self.retry(self.parking.waiting_on(id))
    }

    pub(super) fn expire_parked(&mut self) -> Result<(), StoreError> {
        self.expire_held()?;
        self.retry(self.parking.expired(self.ctx.now))
    }

    fn retry(&mut self, tickets: Vec<Ticket>) -> Result<(), StoreError> {
        for ticket in tickets {
            if let Some(parked) = self.parking.take(ticket) {
                self.offer(ticket, parked.message, Some(parked.expires))?;
            }
        }
        Ok(())
    }

    /// `expires` is set for a message that has been parked before.
    fn offer(
        &mut self,
        ticket: Ticket,
        message: Message,
        expires: Option<Millis>,
    ) -> Result<(), StoreError> {
        let (from, id, now) = (ticket.from, message.channel(), self.ctx.now);
        // Left unacknowledged, it comes again once the peer has read what it has been sent.
        if asks_for_answer(&message) && self.delivery.is_backed_up(from) {
            return Ok(());
        }
        // A refusal would count the voucher and lose its reference, so a payer past its quota waits.
        if matches!(message, Message::Referenced { .. }) && !self.references.has_room(from) {
            return Ok(());
        }
        if let Some(due) = self.proposal_due_at(&message) {
            // Nothing of it has been checked, so a stranger has to send it again.
            if self.live.is_neighbour(from) {
                self.parking.park(ticket, Parked { message, on: id, expires: due });
            }
            return Ok(());
        }
        let is_proposal = message.is_proposal();
        // A proposal is refused while its payer still waits, so that the reason is heard.
        let patience = if is_proposal { self.ctx.grace() / 2 } else { self.ctx.timeout };
        let expires = expires.unwrap_or(now.saturating_add(patience));
        let receipt = if is_proposal && self.directory.ordinal(id).is_some() {
            Receipt::Taken
        } else if let Some(receipt) = self.recovery_message(from, &message)? {
            receipt
        } else if self.load(id)? {
            match self.receive(from, id, &message) {
                Receipt::Taken if matches!(message, Message::Billing { .. }) => {
                    self.take_billing(&message)?
                }
                Receipt::Taken => self.take_reference(&message)?,
                receipt => receipt,
            }
        } else {
            let can_wait = now < expires && self.parking.has_room(from);
            self.unknown(from, id, &message, can_wait)?
        };
        match receipt {
            Receipt::Taken => {
                self.schedule(id);
                self.delivery.acknowledge(ticket, Verdict::Taken);
            }
            Receipt::Refused(reason) => {
                tracing::info!(peer = %from, channel = %id, ?reason, "refused a message");
                self.delivery.acknowledge(ticket, Verdict::Refused(reason));
            }
            Receipt::Early(on) if now < expires => {
                self.parking.park(ticket, Parked { message, on, expires });
            }
            Receipt::Early(_) => {}
        }
        Ok(())
    }

    /// Gives a message to its channel, which is in memory.
    pub(super) fn receive(&mut self, from: Address, id: ChannelId, message: &Message) -> Receipt {
        let receipt = self.live.change(id, &self.delivery, |slot, others| {
            slot.record.channel.receive(&mut self.ctx, others, from, message)
        });
        receipt.unwrap_or(Receipt::Early(id))
    }

    /// Why this proposal was refused before, if it was.
    pub(super) fn refusal(
        &self,
        from: Address,
        id: ChannelId,
    ) -> Result<Option<String>, StoreError> {
        let found = |ring: &super::Ring<String>| ring.get(&*self.store, refusal_key(from, id));
        self.refusals.iter().find_map(|ring| found(ring).transpose()).transpose()
    }

    /// Handles a message about a channel that we do not have. Its sender releases its reservation
    /// on a refusal, so no copy of the proposal may be accepted afterwards.
    pub(super) fn unknown(
        &mut self,
        from: Address,
        id: ChannelId,
        message: &Message,
        can_wait: bool,
    ) -> Result<Receipt, StoreError> {
        let key = refusal_key(from, id);
        let ring = usize::from(self.live.is_neighbour(from));
        match message {
            // Its record has been pruned, and its old signatures would hold for a new channel.
            _ if message.is_proposal() && self.directory.ordinal(id).is_some() => {
                Ok(Receipt::Refused("the channel has ended".into()))
            }
            Message::Propose { .. } | Message::Succeed { .. } => {
                if let Some(reason) = self.refusal(from, id)? {
                    return Ok(Receipt::Refused(reason));
                }
                let receipt = self.consider(from, message, can_wait);
                if let Receipt::Refused(reason) = &receipt {
                    self.refusals[ring].insert(key, reason.clone());
                }
                Ok(receipt)
            }
            // It has overtaken its proposal.
            Message::Abort { .. } => {
                self.withdraw_proposal(from, id);
                self.ask_if_forgotten(from, id);
                Ok(Receipt::Taken)
            }
            // Anything else rests on a signature of ours, so it cannot be early.
            _ => Ok(Receipt::Refused(UNKNOWN.into())),
        }
    }

    /// No proposal of this channel from this peer is accepted any more.
    pub(super) fn withdraw_proposal(&mut self, from: Address, id: ChannelId) {
        let ring = &mut self.refusals[usize::from(self.live.is_neighbour(from))];
        ring.insert(refusal_key(from, id), "the proposal was withdrawn".into());
    }

    pub(super) fn answered(&mut self, from: Address, message: &Message, verdict: Verdict) {
        let refusal = match verdict {
            Verdict::Refused(reason) => Some(reason),
            Verdict::Taken
                if matches!(message, Message::Voucher(_) | Message::Referenced { .. }) =>
            {
                None
            }
            Verdict::Taken => return,
        };
        let id = message.channel();
        if let Some(reason) = &refusal {
            tracing::warn!(peer = %from, channel = %id, ?reason, "a peer refused our message");
        }
        let Some(slot) = self.live.get_mut(id) else { return };
        match (message, refusal) {
            (Message::Voucher(voucher), None) => {
                slot.acknowledged = slot.acknowledged.max(voucher.total);
            }
            (Message::Referenced { voucher, .. }, None) => {
                slot.unconfirmed.remove(&voucher.total);
                slot.acknowledged = slot.acknowledged.max(voucher.total);
            }
            (Message::Referenced { voucher, .. }, Some(reason)) => {
                slot.note_refused_reference(voucher.total, reason);
                self.schedule(id);
            }
            (Message::Voucher(_), refusal) => slot.voucher_refusal = refusal,
            (Message::Propose { .. } | Message::Succeed { .. }, Some(reason)) => {
                slot.record.channel.refused(&self.ctx, from, &reason);
                self.schedule(id);
            }
            (Message::TopUp { id: top_up, word: TopUpWord::Ask { .. }, .. }, Some(reason)) => {
                if let Some(ledger) = slot.record.channel.as_ledger_mut() {
                    ledger.top_up_declined(&self.ctx, *top_up, &reason);
                }
                self.schedule(id);
            }
            (Message::Billing { word, .. }, Some(_)) => {
                if let Some(payment) = slot.record.channel.as_payment_mut() {
                    payment.billing_refused(word);
                }
                self.schedule(id);
            }
            // If the peer does not come round, the objective times out.
            _ => {}
        }
        self.agenda.note_change(id);
    }
}
