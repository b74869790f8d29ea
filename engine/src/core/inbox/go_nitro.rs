//! The inbox in go-nitro's dialect, where a message is never repeated, so an early one is stored.
//! `go_nitro::translate` turns each item into a native message, and the channel still makes every
//! check.

use nitro_protocols::{
    Address, Amount, ChannelId, FixedPart, Ledger, MAX_PARTICIPANTS, Message, Millis, Receipt,
    Signed,
};
use nitro_store::StoreError;

use super::Inbox;
use crate::{
    delivery::Verdict,
    go_nitro::{
        Received, translate,
        wire::{Item, Objective},
    },
    waitlist::Early,
};

impl Inbox<'_> {
    pub(crate) fn take_go_nitro(&mut self, received: Received) -> Result<(), StoreError> {
        match received {
            Received::Items { from, items } => {
                items.into_iter().try_for_each(|item| self.take(from, item, None))
            }
            Received::VoucherRead { by, voucher } => {
                self.take_verdict(by, &Message::Voucher(voucher), Verdict::Taken)
            }
        }
    }

    pub(super) fn retry_go_nitro(&mut self, changed: Option<ChannelId>) -> Result<(), StoreError> {
        let due = self.env.transport.go_nitro().map(|it| it.held.due(changed, self.env.ctx.now));
        for number in due.into_iter().flatten() {
            if let Some(held) = self.env.transport.go_nitro().and_then(|it| it.unhold(number)) {
                self.take(held.from, held.item, Some(held.expires))?;
            }
        }
        Ok(())
    }

    /// `expires` is set for an item that has been held before.
    fn take(
        &mut self,
        from: Address,
        item: Item,
        expires: Option<Millis>,
    ) -> Result<(), StoreError> {
        let (id, now) = (item.channel(), self.env.ctx.now);
        // A first state may carry the signature that a held proposal lacks.
        if expires.is_none() && item.is_turn_0() {
            self.env.channels.note_change(id);
        }
        let mut expires = expires.unwrap_or(now.saturating_add(self.env.ctx.timeout));
        // go-nitro never repeats a message, so time spent blind must not count toward its expiry.
        if self.env.channels.has_seen(id) {
            let since = if self.env.ctx.blind { now } else { self.env.ctx.awake_since };
            expires = expires.max(since.saturating_add(self.env.ctx.timeout));
        }
        // Send what earlier items and calls have queued, to keep the messages in order.
        self.env.dispatch(None)?;
        let receipt = match &item {
            _ if self.env.channels.load(&self.env.storage, id)? => {
                let leads = self.env.channels.as_ledger(id).is_some_and(Ledger::leads);
                let look_up = |id| self.env.read(id, |loaded| loaded.channel().clone());
                match translate::to_message(from, &item, leads, look_up)? {
                    Ok(message) => self.env.receive(from, id, &message),
                    Err(reason) => Receipt::Refused(reason.into()),
                }
            }
            Item::State { objective, fixed, signed } if item.is_turn_0() => {
                let receipt = self.proposal(from, *objective, fixed, signed, now < expires)?;
                if let (Receipt::Refused(_), Some(delivery)) =
                    (&receipt, self.env.transport.go_nitro())
                    && !delivery.is_backed_up(from)
                {
                    delivery.send(from, Item::Rejection(*objective, id));
                }
                receipt
            }
            _ => Receipt::UnknownChannel,
        };
        match receipt {
            Receipt::Taken => {
                self.env.channels.schedule(id);
                self.env.dispatch(if let Item::Proposal(it) = &item { Some(it) } else { None })?;
            }
            Receipt::Refused(reason) => {
                tracing::info!(peer = %from, channel = %id, reason, "refused a message");
            }
            Receipt::UnknownChannel => {
                tracing::info!(peer = %from, channel = %id, "refused a message: unknown channel");
            }
            Receipt::Early(on) => {
                if let Some(delivery) = self.env.transport.go_nitro().filter(|_| now < expires) {
                    delivery.hold(Early { from, item, on, expires });
                }
            }
        }
        Ok(())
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
        let (me, sender) = (fixed.index_of(self.env.ctx.me()), fixed.index_of(from));
        let Some(me) = me.filter(|me| *me > 0 && sender.is_some()) else {
            return Ok(Receipt::Refused("it is not from one participant to a later one".into()));
        };
        let neighbour = fixed.participants[me - 1];
        if let Some(reason) = self.refusals.reason(self.env, neighbour, id)? {
            return Ok(Receipt::Refused(reason));
        }
        // We reserve funds only for our neighbour, and only once all before it have signed.
        if from != neighbour {
            return Ok(Receipt::Early(id));
        }
        let (mut state, mut ledger) = (signed.clone(), None);
        if objective == Objective::VirtualFund {
            let held =
                self.env.transport.go_nitro().map(|it| it.held_signatures(id, &signed.state));
            state.signatures.extend(held.into_iter().flatten());
            if !(0..me).all(|index| state.signatures.iter().any(|(i, _)| usize::from(*i) == index))
            {
                return Ok(Receipt::Early(id));
            }
            ledger = Some(
                self.env.channels.ledgers_with(from).next().map_or(ChannelId::ZERO, |l| l.id()),
            );
        }
        let message = Message::Propose {
            fixed: fixed.clone(),
            state,
            ledger,
            fee: Amount::ZERO,
            replaces: None,
        };
        let receipt = self.unknown(from, id, &message, can_wait)?;
        if !matches!(receipt, Receipt::Early(_)) {
            self.env.channels.note_change(id);
        }
        Ok(receipt)
    }
}
