//! [`Channel`], the engine's one way into a ledger or a payment channel. It owns no state of its
//! own, and passes each message, report and crank to the right kind.

mod briefing;
mod recovery;
#[cfg(test)]
pub(crate) mod tests;

use serde::{Deserialize, Serialize};

use crate::{
    adjudicator::{OnChain, Report},
    common::{Context, Insistence, Lifecycle, Plan, Receipt, Watch},
    ids::{Address, ChannelId},
    ledger::{Funded, Ledger, Related},
    message::Message,
    payment::PaymentChannel,
    state::{FixedPart, Millis},
};

/// Everything that one participant knows of a channel. Its fields are part of the store format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    Ledger(Box<Ledger>),
    Payment(Box<PaymentChannel>),
}

/// The node's other channels that still have something to do. Whoever changes one through this
/// also names it to [`Context::wake`].
pub trait Channels: Related {
    fn get(&self, id: ChannelId) -> Option<&Channel>;

    fn get_mut(&mut self, id: ChannelId) -> Option<&mut Channel>;

    /// When `peer` connected, if it is connected now.
    fn connected_at(&self, peer: Address) -> Option<Millis>;
}

impl<T: Channels> Related for T {
    fn reachable_since(&self, peer: Address) -> Option<Millis> {
        self.connected_at(peer)
    }

    fn ledger(&self, id: ChannelId) -> Option<&Ledger> {
        self.get(id)?.as_ledger()
    }

    fn ledger_mut(&mut self, id: ChannelId) -> Option<&mut Ledger> {
        self.get_mut(id)?.as_ledger_mut()
    }

    fn payment(&self, id: ChannelId) -> Option<&dyn Funded> {
        Some(self.get(id)?.as_payment()?)
    }

    fn payment_mut(&mut self, id: ChannelId) -> Option<&mut dyn Funded> {
        Some(self.get_mut(id)?.as_payment_mut()?)
    }
}

macro_rules! either {
    ($channel:expr, $inner:ident => $body:expr) => {
        match $channel {
            Channel::Ledger($inner) => $body,
            Channel::Payment($inner) => $body,
        }
    };
}
use either;

impl Channel {
    pub fn id(&self) -> ChannelId {
        either!(self, channel => channel.id)
    }

    pub fn asset(&self) -> Address {
        either!(self, channel => channel.asset)
    }

    pub fn life(&self) -> &Lifecycle {
        either!(self, channel => &channel.life)
    }

    pub fn fixed(&self) -> &FixedPart {
        either!(self, channel => &channel.fixed)
    }

    fn watch(&self) -> &Watch {
        either!(self, channel => &channel.watch)
    }

    /// Whether a stored record is one that the state machines could have written.
    pub fn is_sound(&self, me: Address) -> bool {
        let index = either!(self, channel => channel.me);
        self.fixed().participants.get(index) == Some(&me)
            && self.fixed().id() == self.id()
            && either!(self, channel => channel.is_sound())
    }

    /// The neighbour that proposed the channel, unless this node did.
    pub fn proposer(&self) -> Option<Address> {
        let index = either!(self, channel => channel.me);
        Some(self.fixed().participants[index.checked_sub(1)?])
    }

    /// Whether the passing of block time, or a reorganisation, could change the channel.
    pub fn is_on_chain(&self) -> bool {
        let has_status = self.watch().latest.status != Default::default();
        self.watch().is_active() || (has_status && self.as_payment().is_some())
    }

    /// What the chain last showed at its newest block.
    pub fn latest_reading(&self) -> OnChain {
        self.watch().latest.on_chain()
    }

    pub fn is_confirmed(&self) -> bool {
        self.watch().is_confirmed()
    }

    /// Whether the chain has recorded an outcome that matters, and this node does not know it.
    pub fn has_unknown_outcome(&self) -> bool {
        self.watch().latest.is_unexplained() && !self.life().phase.has_ended()
    }

    /// In seconds, the time that a participant has to react on chain.
    pub fn period(&self) -> u64 {
        let window = self.as_payment().and_then(PaymentChannel::window);
        window.unwrap_or(self.fixed().challenge_duration)
    }

    /// The block time at which the claim window ends, or the challenge on chain finalises.
    pub fn challenge_deadline(&self) -> Option<u64> {
        let latest = &self.watch().latest;
        [latest.window.ends_at, latest.status.finalizes_at].into_iter().find(|time| *time != 0)
    }

    /// Records a message of any kind but a proposal, from an authenticated sender.
    pub fn receive(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Channels,
        from: Address,
        message: &Message,
    ) -> Receipt {
        let sender = self.fixed().index_of(from).filter(|_| from != ctx.me());
        let is_held_back = self.holds_back(message);
        let receipt = match (&mut *self, sender) {
            (_, None) => return Receipt::refused("the sender is not a participant"),
            (channel, _) if is_held_back => Receipt::Early(channel.id()),
            (Self::Ledger(ledger), Some(_)) => ledger.receive(ctx, others, message),
            (Self::Payment(payment), Some(sender)) => payment.receive(ctx, others, sender, message),
        };
        self.reconsider_refusal(ctx, message, receipt)
    }

    /// The next participant has refused our proposal, for good.
    pub fn refused(&mut self, ctx: &Context, by: Address, reason: &str) {
        let reason = format!("{by} refused: {reason}");
        either!(self, channel => channel.refused(ctx, &reason));
    }

    /// Records what the chain shows.
    pub fn observe(&mut self, ctx: &mut Context, others: &mut dyn Channels, report: &Report) {
        match self {
            Self::Ledger(ledger) => {
                let amended = ledger.with_missed_payout(ctx, report);
                ledger.observe(ctx, others, amended.as_ref().unwrap_or(report));
            }
            Self::Payment(payment) => payment.observe(ctx, report),
        }
    }

    /// Gives up opening the channel.
    pub fn cancel(&mut self, ctx: &Context) {
        self.give_up(ctx, &format!("{} cancelled it", ctx.me()));
    }

    pub fn give_up(&mut self, ctx: &Context, reason: &str) {
        either!(self, channel => channel.life.abort(ctx, reason));
    }

    /// Closes the channel with the other participants' help, or with `force` on chain.
    pub fn close(&mut self, ctx: &mut Context, force: bool) {
        let life = either!(self, channel => &mut channel.life);
        life.want_close();
        life.insistence =
            life.insistence.max(if force { Insistence::Forced } else { Insistence::Asked });
        if force && let Some(stale) = either!(self, channel => &mut channel.life.stale) {
            stale.is_forced = true;
        }
        self.as_ledger().into_iter().for_each(|ledger| ledger.wake_targets(ctx));
        let reason = format!("{} forced the close", ctx.me());
        match self {
            Self::Ledger(ledger) if force => ledger.dispute(ctx, &reason),
            Self::Ledger(ledger) => ledger.asked_to_close = true,
            Self::Payment(payment) if force => payment.life.dispute(ctx, &reason),
            Self::Payment(payment) => payment.defer_dispute(false),
        }
    }

    /// Signs and sends whatever the facts allow, and says what the channel now wants. It makes
    /// at most one change of phase, so that each can be reported: after one, crank again.
    pub fn crank(&mut self, ctx: &mut Context, others: &mut dyn Channels) -> Plan {
        if let Self::Ledger(ledger) = self {
            ledger.deduce_reclaims(ctx, others);
        }
        let mut plan = either!(self, channel => channel.crank(ctx, others));
        self.restrain_if_stale(ctx, others, &mut plan);
        // A dormant channel is not checked for a reorganisation after a restart, so the channel
        // stays in memory until its last reading is confirmed.
        plan.dormant &= self.watch().is_confirmed();
        plan
    }

    pub fn as_ledger(&self) -> Option<&Ledger> {
        if let Self::Ledger(ledger) = self { Some(ledger) } else { None }
    }

    pub fn as_ledger_mut(&mut self) -> Option<&mut Ledger> {
        if let Self::Ledger(ledger) = self { Some(ledger) } else { None }
    }

    pub fn as_payment(&self) -> Option<&PaymentChannel> {
        if let Self::Payment(payment) = self { Some(payment) } else { None }
    }

    pub fn as_payment_mut(&mut self) -> Option<&mut PaymentChannel> {
        if let Self::Payment(payment) = self { Some(payment) } else { None }
    }
}
