//! Recovery of channels whose record may be older than what this node has signed. This module holds
//! the rules for both kinds, and may hold back a channel's messages and its challenges.
//!
//! Such a channel is *stale* for good: it takes on nothing new, and goes to the chain only when
//! forced. At first it is also *behind*, and signs nothing until its neighbours have shown what
//! they hold. A ledger catches up before the payment channels that it funds.

use super::{Channel, Channels, either};
use crate::{
    adjudicator::Call,
    common::{Context, Plan, Receipt, Terms, Waiting},
    ids::Address,
    ledger::Ledger,
    message::{Change, ChannelSnapshot, Message, Standing},
    network::Network,
    payment::PaymentChannel,
};

impl Channel {
    /// A channel that this node has signed and forgotten. It has yet to [`Channel::catch_up`].
    pub fn from_snapshot(
        ctx: &Context,
        network: Network,
        snapshot: &ChannelSnapshot,
    ) -> Result<Self, String> {
        let asset = snapshot.opening()?.outcome.0.first().ok_or("the state has no asset")?.asset;
        // Our signature shows that the channel met our terms when it opened, so today's do not
        // apply.
        let (challenge_seconds, tokens) = (0..=u64::MAX, vec![asset]);
        let takes_claims = !snapshot.opening()?.app_data.is_empty();
        let network = Network { payment_app: snapshot.fixed.app, takes_claims, ..network };
        let is_ledger = snapshot.fixed.app == network.consensus_app;
        if !is_ledger && !network.dialect().is_native() {
            return Err("the channel has no payment app".into());
        }
        let terms = Terms { network, challenge_seconds, tokens, allows_first_app: true };
        let mut channel = match is_ledger {
            true => Self::Ledger(Box::new(Ledger::from_snapshot(ctx, &terms, snapshot)?)),
            false => Self::Payment(Box::new(PaymentChannel::from_snapshot(ctx, &terms, snapshot)?)),
        };
        channel.fall_behind(ctx);
        // The peer's outcome is only a candidate until the fingerprint on chain has matched it.
        either!(&mut channel, inner => inner.watch.latest.recorded = snapshot.recorded.clone());
        Ok(channel)
    }

    /// Marks the channel as stale and behind, because its record is from an old copy of the store.
    pub fn fall_behind(&mut self, ctx: &Context) {
        either!(self, channel => channel.fall_behind(ctx));
    }

    /// The peer that can tell whether this record is current, and what to tell it.
    pub fn standing(&self) -> Option<(Address, Standing)> {
        let life = self.life();
        let is_idle = !life.has_opened() || life.phase.has_ended() || life.is_behind();
        either!(self, channel => channel.standing()).filter(|_| !is_idle)
    }

    /// Whether this node holds a signature of `peer` that its `standing` does not account for.
    pub fn is_ahead_of(&self, peer: Address, standing: &Standing) -> bool {
        let index = self.fixed().index_of(peer);
        index.is_some_and(|index| either!(self, channel => channel.is_ahead_of(index, standing)))
    }

    /// What to show `peer`, if it is a neighbour in this channel or at its other end.
    pub fn snapshot(
        &self,
        ctx: &Context,
        others: &dyn Channels,
        peer: Address,
    ) -> Option<ChannelSnapshot> {
        let index = self.fixed().index_of(peer).filter(|_| peer != ctx.me())?;
        match self {
            Self::Ledger(ledger) => Some(ledger.snapshot()),
            Self::Payment(payment) => payment.snapshot(ctx, others, index),
        }
    }

    /// Whether `snapshot` bears this node's signature on something that the record lacks.
    pub fn has_forgotten(&self, snapshot: &ChannelSnapshot) -> bool {
        either!(self, channel => channel.has_forgotten(snapshot))
    }

    /// Takes from a snapshot what we have lost, though nothing in it proves that our store is old.
    pub fn note_lost_steps(
        &mut self,
        ctx: &mut Context,
        others: &dyn Channels,
        from: Address,
        snapshot: &ChannelSnapshot,
    ) {
        match self {
            Self::Ledger(ledger) => ledger.note_lost_top_up(ctx, snapshot),
            Self::Payment(payment) => _ = payment.note_lost_removal(others, from, snapshot),
        }
    }

    /// Takes what `from` shows of a stale channel.
    pub fn catch_up(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Channels,
        from: Address,
        round: Option<u64>,
        snapshot: &ChannelSnapshot,
    ) -> Result<(), String> {
        let sender = self.fixed().index_of(from).filter(|_| from != ctx.me());
        let sender = sender.ok_or("the sender is not a participant")?;
        match self {
            Self::Ledger(ledger) => ledger.catch_up(ctx, others, round, snapshot),
            Self::Payment(payment) => payment.catch_up(ctx, others, sender, round, snapshot),
        }
    }

    /// Records that `peer` sent no snapshot: with `is_unknown`, because it does not know the channel.
    pub fn note_no_snapshot(&mut self, peer: Address, round: u64, is_unknown: bool) {
        either!(self, channel => channel.note_no_snapshot(peer, round, is_unknown));
    }

    /// Has the next crank ask again wherever the question was declined.
    pub fn ask_again(&mut self) {
        either!(self, channel => channel.life.stale.iter_mut().for_each(|stale| stale.ask_again()));
    }

    /// Whether a message must wait until the channel has caught up.
    pub(crate) fn holds_back(&self, message: &Message) -> bool {
        let Some(stale) = &self.life().stale else { return false };
        match (self, message) {
            (Self::Ledger(_), Message::Update(_)) => stale.is_behind() || !stale.missing.is_empty(),
            (Self::Ledger(_), Message::TopUp { .. }) => stale.is_behind(),
            (Self::Ledger(_), _) => false,
            // A payee that has forgotten its cash-out would count a voucher that is void.
            (Self::Payment(it), Message::Voucher(_) | Message::Referenced { .. })
                if it.window().is_none() =>
            {
                false
            }
            (Self::Payment(_), _) => stale.is_behind(),
        }
    }

    /// Makes a stale channel ask its peer again after a message that does not fit its record. That
    /// message may answer one that we sent and forgot, and that reached the peer after its
    /// snapshot.
    pub(crate) fn reconsider_refusal(
        &mut self,
        ctx: &mut Context,
        message: &Message,
        receipt: Receipt,
    ) -> Receipt {
        let (id, is_refused) = (self.id(), matches!(receipt, Receipt::Refused(_)));
        let is_unexpected = match (&*self, message) {
            (channel, _) if !channel.life().is_stale() => false,
            (_, Message::Voucher(_) | Message::Referenced { .. }) => false,
            (Self::Ledger(ledger), Message::TopUp { id, body, .. }) => {
                ledger.is_unknown_top_up(*id, body)
            }
            // The update would stay parked for ever if its fee differs from the one in our record.
            (_, Message::Update(update)) if matches!(receipt, Receipt::Early(on) if on != id) => {
                let has_fee = |it: &Change| matches!(it, Change::Add { fee, .. } if !fee.is_zero());
                update.changes.iter().any(has_fee)
            }
            _ => is_refused,
        };
        let stale = either!(self, channel => channel.life.stale.as_deref_mut());
        let Some(stale) = stale.filter(|_| is_unexpected) else { return receipt };
        if stale.is_behind() && stale.is_asking() {
            return Receipt::Early(id);
        }
        stale.must_ask_again = true;
        ctx.wake(id);
        receipt
    }

    /// Takes a challenge out of a stale channel's plan unless it is safe or forced, and names the
    /// peers whose answer is missing. It also wakes the channels that waited for this ledger.
    pub(crate) fn restrain_if_stale(
        &self,
        ctx: &mut Context,
        others: &dyn Channels,
        plan: &mut Plan,
    ) {
        if let Self::Ledger(ledger) = self
            && !ctx.recovery.dependants.is_empty()
            && ledger.is_current(ctx)
        {
            ctx.woken.extend(ctx.recovery.dependants.remove(&ledger.id).into_iter().flatten());
        }
        let Some(stale) = self.life().stale.as_ref().filter(|stale| !stale.is_forced) else {
            return;
        };
        let starts_clock = match &plan.call {
            Some(Call::Claim { begin, .. }) => begin.is_some(),
            // After a window, the app supports one state only.
            Some(Call::Challenge { .. }) => {
                self.as_payment().is_none_or(|it| it.window().is_none())
            }
            _ => false,
        };
        if starts_clock {
            let is_allowed = match self {
                Self::Ledger(_) => plan.call_deadline.is_some(),
                Self::Payment(payment) => payment.may_challenge(ctx, others, plan.call_deadline),
            };
            if is_allowed {
                return;
            }
            (plan.call, plan.call_deadline) = (None, None);
            plan.waiting = Some(stale.waiting().unwrap_or(Waiting::Force));
        } else if plan.call.is_none() && self.life().disputed.is_none() {
            plan.waiting = stale.waiting().or(plan.waiting.take());
        }
    }
}
