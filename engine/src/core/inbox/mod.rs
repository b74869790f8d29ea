//! Takes each peer's message to the job that handles it, and acknowledges, refuses or parks it. It
//! owns nothing, and cannot touch calls, their keys or routing.

mod go_nitro;

use nitro_protocols::{Address, ChannelId, Context, Message, Receipt, TopUpMessage};
use nitro_store::StoreError;
use rand_chacha::ChaCha20Rng;

use crate::{
    Config, Millis,
    core::{
        access::Tokens,
        channels::Channels,
        parking::{Parked, Parking},
        payments::{PaymentRecords, Payments},
        policy::{Admission, Policy},
        refusals::Refusals,
        resync::{Resync, Resyncer, UNKNOWN, proposal_due_at},
        storage::Storage,
        transport::Transport,
    },
    delivery::{Ticket, Verdict},
};

/// Whether the message makes us queue an answer, which a peer could repeat at no cost.
fn asks_for_answer(message: &Message) -> bool {
    match message {
        Message::Recovery(_) | Message::TopUp { body: TopUpMessage::Ask { .. }, .. } => true,
        Message::Billing { body, .. } => body.is_question(),
        _ => false,
    }
}

/// What a peer's message can reach.
pub(crate) struct Inbox<'a> {
    pub(crate) config: &'a Config,
    pub(crate) ctx: &'a mut Context,
    pub(crate) storage: &'a mut Storage,
    pub(crate) transport: &'a mut Transport,
    pub(crate) channels: &'a mut Channels,
    pub(crate) policy: &'a mut Policy,
    pub(crate) tokens: &'a mut Tokens,
    pub(crate) records: &'a mut PaymentRecords,
    pub(crate) parking: &'a mut Parking,
    pub(crate) refusals: &'a mut Refusals,
    pub(crate) resync: &'a mut Resync,
    pub(crate) rng: &'a mut ChaCha20Rng,
}

impl Inbox<'_> {
    pub(crate) fn take_message(
        &mut self,
        ticket: Ticket,
        message: Message,
    ) -> Result<(), StoreError> {
        let expires = self.parking.take(ticket).map(|parked| parked.expires);
        self.offer(ticket, message, expires)
    }

    /// Takes a peer's verdict on a message of ours.
    pub(crate) fn take_verdict(
        &mut self,
        from: Address,
        sent: &Message,
        verdict: Verdict,
    ) -> Result<(), StoreError> {
        if let Message::Recovery(sent) = sent {
            self.resyncer().recovery_answered(from, sent, verdict);
            return Ok(());
        }
        if matches!(&verdict, Verdict::Refused(reason) if reason == UNKNOWN) {
            self.resyncer().remind(from, sent.channel())?;
        }
        self.channels.take_verdict(self.ctx, from, sent, verdict);
        Ok(())
    }

    pub(crate) fn retry_parked(&mut self, id: ChannelId) -> Result<(), StoreError> {
        self.retry(self.parking.waiting_on(id))?;
        self.retry_held(id)
    }

    pub(crate) fn expire_parked(&mut self) -> Result<(), StoreError> {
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
        // The message stays unacknowledged, so the peer repeats it once it has read our backlog.
        if asks_for_answer(&message) && self.transport.is_backed_up(from) {
            return Ok(());
        }
        // A refusal would count the voucher and lose its reference, so a payer past its quota waits.
        if matches!(message, Message::Referenced { .. })
            && !self.records.has_room_for_reference(from)
        {
            return Ok(());
        }
        if let Some(due) = proposal_due_at(self.ctx, &message) {
            // The proposal is unchecked, so only a neighbour's is parked. Strangers repeat it.
            if self.channels.is_neighbour(from) {
                self.parking.park(ticket, Parked { message, on: id, expires: due });
            }
            return Ok(());
        }
        let is_proposal = message.is_proposal();
        // A proposal is refused while its payer still waits, so that the reason is heard.
        let patience = if is_proposal { self.ctx.grace() / 2 } else { self.ctx.timeout };
        let expires = expires.unwrap_or(now.saturating_add(patience));
        let receipt = if is_proposal && self.channels.directory().ordinal(id).is_some() {
            Receipt::Taken
        } else if let Some(receipt) = self.resyncer().recovery_message(from, &message)? {
            receipt
        } else if self.channels.load(self.storage, id)? {
            match self.channels.receive(self.ctx, self.transport, from, id, &message) {
                Receipt::Taken if matches!(message, Message::Billing { .. }) => {
                    self.payments().take_billing(&message)?
                }
                Receipt::Taken => self.payments().take_reference(&message)?,
                receipt => receipt,
            }
        } else {
            let can_wait = now < expires && self.parking.has_room(from);
            self.unknown(from, id, &message, can_wait)?
        };
        match receipt {
            Receipt::Taken => {
                self.channels.schedule(id);
                self.transport.acknowledge(ticket, Verdict::Taken);
            }
            Receipt::Refused(reason) => {
                tracing::info!(peer = %from, channel = %id, ?reason, "refused a message");
                self.transport.acknowledge(ticket, Verdict::Refused(reason));
            }
            Receipt::Early(on) if now < expires => {
                self.parking.park(ticket, Parked { message, on, expires });
            }
            Receipt::Early(_) => {}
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
        let is_neighbour = self.channels.is_neighbour(from);
        match message {
            // Its record has been pruned, and its old signatures would hold for a new channel.
            _ if message.is_proposal() && self.channels.directory().ordinal(id).is_some() => {
                Ok(Receipt::Refused("the channel has ended".into()))
            }
            Message::Propose { .. } | Message::Succeed { .. } => {
                if let Some(reason) = self.refusals.reason(&*self.storage.store, from, id)? {
                    return Ok(Receipt::Refused(reason));
                }
                let receipt =
                    match self.resync.check_id(self.config, self.ctx, self.transport, message) {
                        Ok(()) => self.admission().consider(from, message, can_wait),
                        Err(reason) => Receipt::Refused(reason),
                    };
                if let Receipt::Refused(reason) = &receipt {
                    self.refusals.insert(is_neighbour, from, id, reason);
                }
                Ok(receipt)
            }
            // The abort has arrived before the proposal that it withdraws.
            Message::Abort { .. } => {
                self.refusals.withdraw(self.channels, from, id);
                self.resyncer().ask_if_forgotten(from, id);
                Ok(Receipt::Taken)
            }
            // Any other message follows a signature of ours, so we would know its channel.
            _ => Ok(Receipt::Refused(UNKNOWN.into())),
        }
    }

    fn admission(&mut self) -> Admission<'_> {
        lend! { self => Admission { ctx, storage, transport, channels, policy } }
    }

    fn payments(&mut self) -> Payments<'_> {
        lend! { self => Payments { ctx, storage, transport, channels, tokens, records, rng } }
    }

    fn resyncer(&mut self) -> Resyncer<'_> {
        lend! { self => Resyncer {
            config, ctx, storage, transport, channels, policy, tokens, parking, refusals, resync
        } }
    }
}
