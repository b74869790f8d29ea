//! Takes each peer's message to the job that handles it, and acknowledges, refuses or parks it. It
//! owns nothing, and cannot touch calls, their keys or routing.

mod go_nitro;

use nitro_protocols::{Address, ChannelId, Message, Millis, Receipt, TopUpMessage};
use nitro_store::StoreError;

use crate::{
    core::{
        admission,
        env::Env,
        parking::Parking,
        payments::Payments,
        refusals::Refusals,
        resync::{self, Resync, proposal_due_at},
        room::Room,
    },
    delivery::{Ticket, Verdict},
    waitlist::Early,
};

/// Whether the message makes us queue an answer, which a peer could repeat at no cost.
fn asks_for_answer(message: &Message) -> bool {
    match message {
        Message::Recovery(_)
        | Message::CashOut { .. }
        | Message::Pause { .. }
        | Message::TopUp { body: TopUpMessage::Ask { .. } | TopUpMessage::Buy(_), .. } => true,
        Message::Billing { body, .. } => body.is_question(),
        _ => false,
    }
}

/// The jobs that a peer's message can reach.
pub(crate) struct Inbox<'a> {
    pub(crate) env: &'a mut Env,
    pub(crate) payments: &'a mut Payments,
    pub(crate) parking: &'a mut Parking,
    pub(crate) refusals: &'a mut Refusals,
    pub(crate) resync: &'a mut Resync,
    pub(crate) room: &'a mut Room,
}

impl Inbox<'_> {
    pub(crate) fn take_message(
        &mut self,
        ticket: Ticket,
        message: Message,
    ) -> Result<(), StoreError> {
        let expires =
            self.parking.waiting.remove(ticket).and_then(|parked| self.expiry_of(&parked));
        self.offer(ticket, message, expires)
    }

    /// When a parked message stops waiting. The time that a hub's outgoing ledger spends on a
    /// withdrawal does not count against a proposal, so that no buyer is refused meanwhile.
    fn expiry_of(&self, parked: &Early<Message>) -> Option<Millis> {
        let is_outgoing = matches!(parked.item, Message::Propose { ledger: Some(named), .. } if named != parked.on);
        let awaited = self.env.channels.as_ledger(parked.on).filter(|_| is_outgoing);
        (!awaited.is_some_and(|ledger| ledger.is_withdrawing())).then_some(parked.expires)
    }

    /// Takes a peer's acknowledgement or refusal of a message of ours.
    pub(crate) fn take_verdict(
        &mut self,
        from: Address,
        sent: &Message,
        verdict: Verdict,
    ) -> Result<(), StoreError> {
        if let Message::Recovery(sent) = sent {
            self.resync.recovery_answered(self.env, from, sent, verdict);
            return Ok(());
        }
        if let Message::MakeRoom { ledger, request } = sent {
            if verdict != Verdict::Taken {
                self.room.refused(self.env, *ledger, request.channel);
            }
            return Ok(());
        }
        if verdict == Verdict::UnknownChannel {
            resync::remind(self.env, self.parking, from, sent.channel())?;
        }
        self.env.channels.take_verdict(&self.env.ctx, from, sent, verdict);
        Ok(())
    }

    /// Offers early messages again: those that wait on the channel that `changed`, or else those
    /// whose time is up.
    pub(crate) fn retry(&mut self, changed: Option<ChannelId>) -> Result<(), StoreError> {
        for ticket in self.parking.waiting.due(changed, self.env.ctx.now) {
            if let Some(parked) = self.parking.waiting.remove(ticket) {
                let expires = self.expiry_of(&parked);
                self.offer(ticket, parked.item, expires)?;
            }
        }
        self.retry_go_nitro(changed)
    }

    /// `expires` is set for a message that has been parked before.
    fn offer(
        &mut self,
        ticket: Ticket,
        message: Message,
        expires: Option<Millis>,
    ) -> Result<(), StoreError> {
        let (from, id, now) = (ticket.from, message.channel(), self.env.ctx.now);
        // The message stays unacknowledged, so the peer repeats it once it has read our backlog.
        if asks_for_answer(&message) && self.env.transport.is_backed_up(from) {
            return Ok(());
        }
        // A refusal would count the voucher and lose its reference, so a payer past its quota waits.
        if matches!(message, Message::Referenced { .. })
            && !self.payments.has_room_for_reference(from)
        {
            return Ok(());
        }
        if let Some(due) = proposal_due_at(&self.env.ctx, &message) {
            // The proposal is unchecked, so only a neighbour's is parked. Strangers repeat it.
            if self.env.channels.is_neighbour(from) {
                self.parking.park(ticket, Early { from, item: message, on: id, expires: due });
            }
            return Ok(());
        }
        let is_proposal = message.is_proposal();
        // A proposal is refused while its payer still waits, so that the reason is heard.
        let patience = if is_proposal { self.env.ctx.grace() / 2 } else { self.env.ctx.timeout };
        let expires = expires.unwrap_or(now.saturating_add(patience));
        let receipt = if is_proposal && self.env.channels.has_seen(id) {
            Receipt::Taken
        } else if let Message::Recovery(recovery) = &message
            && let Some(receipt) = self.resync.recovery_message(
                self.env,
                self.parking,
                self.refusals,
                from,
                recovery,
            )?
        {
            receipt
        } else if let Message::MakeRoom { request, .. } = message {
            self.room.take_request(self.env, from, id, request).into()
        } else if let Message::TopUp { id: top_up, body: TopUpMessage::Buy(purchase), .. } = message
            && let Some(receipt) =
                admission::consider_purchase(self.env, from, id, top_up, purchase)
        {
            receipt
        } else if self.env.channels.load(&self.env.storage, id)? {
            match self.env.receive(from, id, &message) {
                Receipt::Taken if matches!(message, Message::Billing { .. }) => {
                    self.payments.take_billing(self.env, &message)?
                }
                Receipt::Taken => self.payments.take_reference(self.env, &message)?,
                receipt => receipt,
            }
        } else {
            let can_wait = now < expires && self.parking.has_room(from);
            self.unknown(from, id, &message, can_wait)?
        };
        let verdict = match receipt {
            Receipt::Taken => {
                self.env.channels.schedule(id);
                Verdict::Taken
            }
            Receipt::Refused(reason) => Verdict::Refused(reason),
            Receipt::UnknownChannel => Verdict::UnknownChannel,
            Receipt::Early(on) => {
                if now < expires {
                    self.parking.park(ticket, Early { from, item: message, on, expires });
                }
                return Ok(());
            }
        };
        if let Some(reason) = verdict.reason() {
            tracing::info!(peer = %from, channel = %id, reason, "refused a message");
        }
        match self.env.transport.native() {
            Some(delivery) if message.is_payment() => delivery.acknowledge(ticket, verdict),
            Some(delivery) => delivery.acknowledge_when_safe(ticket, verdict),
            None => {}
        }
        Ok(())
    }

    /// Handles a message about a channel that we do not have. Its sender releases its reservation
    /// on a refusal, so no copy of the proposal may be accepted afterwards.
    fn unknown(
        &mut self,
        from: Address,
        id: ChannelId,
        message: &Message,
        can_wait: bool,
    ) -> Result<Receipt, StoreError> {
        match message {
            // Its record has been pruned, and its old signatures would hold for a new channel.
            _ if message.is_proposal() && self.env.channels.has_seen(id) => {
                Ok(Receipt::Refused("the channel has ended".into()))
            }
            Message::Propose { .. } | Message::Succeed { .. } => {
                if let Some(reason) = self.refusals.reason(self.env, from, id)? {
                    return Ok(Receipt::Refused(reason));
                }
                let receipt = match self.resync.check_id(self.env, message) {
                    Ok(()) => admission::consider(self.env, self.room, from, message, can_wait)?,
                    Err(reason) => Receipt::Refused(reason),
                };
                if let Receipt::Refused(reason) = &receipt {
                    self.refusals.insert(self.env, from, id, reason);
                }
                Ok(receipt)
            }
            // The abort has arrived before the proposal that it withdraws.
            Message::Abort { .. } => {
                self.refusals.withdraw(self.env, from, id);
                resync::ask_if_forgotten(self.env, from, id);
                Ok(Receipt::Taken)
            }
            // A peer sends any other message only after we have signed, so we should know the
            // channel.
            _ => Ok(Receipt::UnknownChannel),
        }
    }
}
