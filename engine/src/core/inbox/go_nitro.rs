//! Translates what go-nitro sends into the messages that channels take. The channel still makes
//! every check.

use nitro_protocols::{
    Address, Amount, Change, ChannelId, FixedPart, LedgerUpdate, MAX_PARTICIPANTS, Message,
    Receipt, Signed,
};
use nitro_store::StoreError;

use super::Inbox;
use crate::{
    Millis, Verdict,
    core::outbox,
    go_nitro::{
        Held, News,
        wire::{Item, Objective, Proposal, Step},
    },
};

impl Inbox<'_> {
    pub(crate) fn take_go_nitro(&mut self, news: News) -> Result<(), StoreError> {
        match news {
            News::Items { from, items } => {
                items.into_iter().try_for_each(|item| self.take(from, item, None))
            }
            News::VoucherRead { by, voucher } => {
                self.channels.take_verdict(
                    self.ctx,
                    by,
                    &Message::Voucher(voucher),
                    Verdict::Taken,
                );
                Ok(())
            }
        }
    }

    pub(super) fn retry_held(&mut self, id: ChannelId) -> Result<(), StoreError> {
        let numbers = self.transport.courier().map(|courier| courier.inbox.waiting_on(id));
        numbers.into_iter().flatten().try_for_each(|number| self.retake(number))
    }

    pub(super) fn expire_held(&mut self) -> Result<(), StoreError> {
        let now = self.ctx.now;
        let numbers = self.transport.courier().map(|courier| courier.inbox.due(now));
        numbers.into_iter().flatten().try_for_each(|number| self.retake(number))
    }

    fn retake(&mut self, number: u64) -> Result<(), StoreError> {
        match self.transport.courier().and_then(|courier| courier.unhold(number)) {
            Some(Held { from, item, expires, .. }) => self.take(from, item, Some(expires)),
            None => Ok(()),
        }
    }

    /// `expires` is set for an item that has been held before.
    fn take(
        &mut self,
        from: Address,
        item: Item,
        expires: Option<Millis>,
    ) -> Result<(), StoreError> {
        let (id, now) = (item.channel(), self.ctx.now);
        // A first state may carry the signature that a held proposal lacks.
        if expires.is_none() && item.is_turn_0() {
            self.channels.note_change(id);
        }
        let mut expires = expires.unwrap_or(now.saturating_add(self.ctx.timeout));
        // go-nitro never repeats a message, so time spent blind must not count toward its expiry.
        if self.channels.directory().ordinal(id).is_some() {
            let since = if self.ctx.blind { now } else { self.ctx.awake_since };
            expires = expires.max(since.saturating_add(self.ctx.timeout));
        }
        // Send what earlier items and calls have queued, to keep the messages in order.
        outbox::translate(self.ctx, self.storage, self.transport, self.channels, None)?;
        let receipt = match &item {
            _ if self.channels.load(self.storage, id)? => match self.message_of(from, &item)? {
                Ok(message) => self.channels.receive(self.ctx, self.transport, from, id, &message),
                Err(reason) => Receipt::Refused(reason),
            },
            Item::State { objective, fixed, signed } if item.is_turn_0() => {
                let receipt = self.proposal(from, *objective, fixed, signed, now < expires)?;
                if matches!(receipt, Receipt::Refused(_)) {
                    outbox::reject(self.transport, from, *objective, id);
                }
                receipt
            }
            _ => Receipt::Refused("the channel is unknown".into()),
        };
        match receipt {
            Receipt::Taken => {
                self.channels.schedule(id);
                outbox::translate(
                    self.ctx,
                    self.storage,
                    self.transport,
                    self.channels,
                    if let Item::Proposal(it) = &item { Some(it) } else { None },
                )?;
            }
            Receipt::Refused(reason) => {
                tracing::info!(peer = %from, channel = %id, ?reason, "refused a message");
            }
            Receipt::Early(on) => {
                if let Some(courier) = self.transport.courier().filter(|_| now < expires) {
                    courier.hold(Held { from, item, on, expires });
                }
            }
        }
        Ok(())
    }

    /// For a channel in memory.
    fn message_of(
        &self,
        from: Address,
        item: &Item,
    ) -> Result<Result<Message, String>, StoreError> {
        let channel = item.channel();
        Ok(Ok(match item {
            Item::State { signed, .. } => Message::Signatures { channel, state: signed.clone() },
            Item::CloseRequest(_) => Message::CloseRequest { channel },
            Item::Voucher(voucher) => Message::Voucher(*voucher),
            Item::Proposal(proposal) => return self.update_of(proposal),
            Item::Rejection(Objective::DirectFund | Objective::VirtualFund, _) => {
                let reason =
                    format!("{from} refused it; in go-nitro's dialect only its log says why");
                Message::Abort { channel, reason, released: true }
            }
            Item::Rejection(..) => return Ok(Err("a close cannot be rejected".into())),
        }))
    }

    /// The signature covers the ledger's next state, which the ledger builds by itself. So of a
    /// guarantee, only the target is read.
    fn update_of(&self, proposal: &Proposal) -> Result<Result<Message, String>, StoreError> {
        let Proposal { ledger, turn, signature, step } = *proposal;
        let loaded = self.channels.as_ledger(ledger);
        if loaded.is_some_and(|ledger| ledger.leads()) {
            return Ok(Ok(Message::Countersign { ledger, turn, signature }));
        }
        let change = match step {
            Step::Add { target, .. } => Change::Add { target, fee: Amount::ZERO },
            Step::Remove { target, left_amount } => {
                let amount = self.channels.read(self.storage, target, |loaded| {
                    Some(loaded.channel().as_payment()?.amount())
                });
                match amount?.flatten().and_then(|amount| amount.checked_sub(left_amount)) {
                    Some(paid) => Change::Remove { target, paid },
                    None => return Ok(Err("the removal fits no payment channel".into())),
                }
            }
        };
        Ok(Ok(Message::Update(LedgerUpdate {
            ledger,
            turn,
            changes: vec![change],
            top_up: None,
            signature,
        })))
    }

    /// Turn 0 of a channel that we do not have.
    fn proposal(
        &mut self,
        from: Address,
        objective: Objective,
        fixed: &FixedPart,
        signed: &Signed,
        can_wait: bool,
    ) -> Result<Receipt, StoreError> {
        let id = fixed.id();
        if fixed.participants.len() > MAX_PARTICIPANTS {
            return Ok(Receipt::Refused("it has too many participants".into()));
        }
        let (me, sender) = (fixed.index_of(self.ctx.me()), fixed.index_of(from));
        let Some(me) = me.filter(|me| *me > 0 && sender.is_some()) else {
            return Ok(Receipt::Refused("it is not from one participant to a later one".into()));
        };
        let neighbour = fixed.participants[me - 1];
        if let Some(reason) = self.refusals.reason(&*self.storage.store, neighbour, id)? {
            return Ok(Receipt::Refused(reason));
        }
        // We reserve funds only for our neighbour, and only once all before it have signed.
        if from != neighbour {
            return Ok(Receipt::Early(id));
        }
        let (mut state, mut ledger) = (signed.clone(), None);
        if objective == Objective::VirtualFund {
            let held = self
                .transport
                .courier()
                .map(|courier| courier.inbox.signatures_on(id, &signed.state));
            state.signatures.extend(held.into_iter().flatten());
            if !(0..me).all(|index| state.signatures.iter().any(|(i, _)| usize::from(*i) == index))
            {
                return Ok(Receipt::Early(id));
            }
            ledger =
                Some(self.channels.ledgers_with(from).next().map_or(ChannelId::ZERO, |l| l.id()));
        }
        let message = Message::Propose { fixed: fixed.clone(), state, ledger, fee: Amount::ZERO };
        let receipt = self.unknown(from, id, &message, can_wait)?;
        if !matches!(receipt, Receipt::Early(_)) {
            self.channels.note_change(id);
        }
        Ok(receipt)
    }
}
