//! Closes a payment channel without its payer, because it is unused or its room is needed. It also
//! keeps the record that lets the payer replace the channel without a second fee.

use super::{PaymentChannel, Side};
use crate::{
    amount::Amount,
    common::{Context, Plan},
    ids::{Address, ChannelId},
    ledger::{Eviction, Related},
    state::Millis,
};

/// A used-up channel stays open for this many graces, so that its last requests can be refunded.
const USED_UP_GRACES: u64 = 3;

impl PaymentChannel {
    /// The participant two places to our left, or the payer if there is none.
    pub fn source(&self) -> Address {
        self.fixed.participants[self.me.saturating_sub(2)]
    }

    /// When it was last used. A hub sees no vouchers, so there it is when the channel opened.
    pub fn idle_since(&self) -> Millis {
        self.used_at.or(self.life.opened_at).unwrap_or(self.life.created_at)
    }

    /// As the payer, notes that a request has been bought.
    pub fn note_request(&mut self, ctx: &Context) {
        self.used_at = Some(ctx.now);
    }

    pub fn is_used_up(&self) -> bool {
        self.is_payee() && self.total == self.amount && self.credit().is_zero()
    }

    /// At the payee, the least that a close pays it.
    pub fn takings(&self) -> Amount {
        self.payout().min(self.total.saturating_sub(self.unspent()))
    }

    /// Whether the channel can be closed off chain without its payer.
    pub fn is_evictable(&self) -> bool {
        self.window.is_some() && self.life.disputed.is_none() && !self.life.phase.has_ended()
    }

    /// When this node evicted the channel.
    pub fn evicted_at(&self) -> Option<Millis> {
        self.closing.evicted_at
    }

    /// Cashes out at once, or as a hub asks the payee to. A channel that is opening is given up.
    pub fn evict(&mut self, ctx: &Context) {
        if self.life.is_opening() {
            self.life.abort(ctx, &format!("{} needed its room for another channel", ctx.me()));
        }
        self.note_eviction(ctx);
        self.life.want_close();
    }

    /// The hubs on the right must hear of an eviction even after the payer's `Close`, because they
    /// have to give up on a silent payee before we do.
    pub(super) fn note_eviction(&mut self, ctx: &Context) {
        if self.closing.evicted_at.is_none() {
            self.closing.evicted_at = Some(ctx.now);
            self.closing.is_request_sent &= self.closing.last_voucher().is_none();
        }
    }

    /// As the payee, cashes out a channel that is used up or idle. While our neighbour is away
    /// nothing could be collected, so the channel stays usable.
    pub(super) fn evict_if_unused(&mut self, ctx: &Context, others: &dyn Related, plan: &mut Plan) {
        let Some(idle_after) = ctx.cash_out_idle_after else { return };
        if !self.is_payee() || !self.is_evictable() || self.life.is_ending() {
            return;
        }
        let wait = if self.is_used_up() {
            idle_after.min(USED_UP_GRACES * ctx.grace())
        } else {
            idle_after
        };
        if plan.is_due(ctx, ctx.expiry(self.idle_since(), wait)) {
            let is_connected =
                self.hop(Side::Left).and_then(|hop| others.reachable_since(hop.peer)).is_some();
            if is_connected && !ctx.sales.held.contains_key(&self.id) {
                self.evict(ctx);
            } else {
                plan.is_due(ctx, ctx.now.saturating_add(ctx.grace().max(1)));
            }
        }
    }

    /// If the channel was closed without its payer: what it had left.
    pub fn left_at_eviction(&self) -> Option<Amount> {
        let cash_out = self.closing.cash_out.filter(|it| it.is_eviction)?;
        Some(self.amount.saturating_sub(cash_out.amount()))
    }

    /// At a hub, the channel that has replaced this one without a fee.
    pub fn replaced_by(&self) -> Option<ChannelId> {
        self.replaced_by
    }

    pub fn note_replacement(&mut self, channel: ChannelId) {
        self.replaced_by = Some(channel);
    }

    /// As the payer, notes in our ledger that the hubs owe us a replacement for this channel.
    pub(super) fn note_free_replacement(&self, ctx: &mut Context, others: &mut dyn Related) {
        let has_paid_fee = !self.fee().is_zero() || self.replaces.is_some();
        if let Some(left) = self.left_at_eviction().filter(|left| !left.is_zero())
            && self.is_payer()
            && has_paid_fee
            && let Some(ledger) = self.ledgers().next().and_then(|id| others.ledger_mut(id))
        {
            let path = self.fixed.participants[1..].to_vec();
            ledger.note_eviction(Eviction { channel: self.id, path, left });
            ctx.wake(ledger.id);
        }
    }

    /// As the payer, forgets a free replacement once it has opened, or a hub has charged for it.
    pub(super) fn spend_free_replacement(&self, ctx: &mut Context, others: &mut dyn Related) {
        if let Some(old) = self.replaces.filter(|_| self.is_payer())
            && (self.life.has_opened() || self.refused_fee().is_some())
            && let Some(ledger) = self.ledgers().next().and_then(|id| others.ledger_mut(id))
        {
            ledger.forget_eviction(old);
            ctx.wake(ledger.id);
        }
    }
}
