//! Decides when a close that the neighbours do not help with goes to the chain, by what is at stake
//! and what the gas would cost. It starts disputes of the channel and of its ledgers.

use super::{Fundings, Hop, PaymentChannel, Side};
use crate::{
    amount::Amount,
    common::{Context, Insistence, Plan, Silence, Waiting},
    gas,
    ids::{Address, ChannelId},
    ledger::{Funding, Related},
    state::Millis,
};

impl PaymentChannel {
    /// What the guarantee in `ledger` holds for us: the payout on the left, and the rest on the right.
    pub(super) fn stake_in(&self, ledger: ChannelId) -> Amount {
        match self.side_of(ledger) {
            Some(Side::Left) => self.payout(),
            Some(Side::Right) => self.amount.saturating_sub(self.payout()),
            None => Amount::ZERO,
        }
    }

    pub(super) fn stake(&self, fundings: Fundings) -> Amount {
        let standing = self.hops_with(fundings).filter(|(_, funding)| funding.stands());
        Amount::saturating_sum(standing.map(|(hop, _)| self.stake_in(hop.ledger)))
    }

    /// Whether someone here is waiting for the money, so that a peer gets only the timeout.
    fn is_pressing(&self) -> bool {
        self.is_payer() || self.life.insistence >= Insistence::Asked
    }

    /// A token without a price goes to the chain only if one of our callers has asked for the close.
    fn unless_unpriced(&self, is_worth: Option<bool>) -> bool {
        is_worth.unwrap_or(self.life.insistence >= Insistence::Asked)
    }

    fn is_worth_ledger(
        &self,
        ctx: &Context,
        others: &dyn Related,
        hop: &Hop,
        silence: Silence,
    ) -> bool {
        others.ledger(hop.ledger).is_some_and(|ledger| {
            let own = self.stake_in(hop.ledger);
            self.unless_unpriced(ledger.is_worth_disputing(ctx, others, own, silence))
        })
    }

    /// Disputes the channel once its close has waited too long since `since`. `debtor` is the
    /// neighbour that owes us a signature, if the close is agreed.
    pub(super) fn escalate(
        &mut self,
        ctx: &Context,
        others: &dyn Related,
        fundings: Fundings,
        since: Millis,
        debtor: Option<Address>,
        plan: &mut Plan,
    ) {
        if ctx.blind || !self.is_enforceable() || self.life.is_stale() {
            return;
        }
        let is_over = if self.is_pressing() {
            plan.is_due(ctx, ctx.expiry(since, ctx.timeout))
        } else {
            let connected_at = debtor.and_then(|peer| others.reachable_since(peer));
            let absent_until = ctx.expiry(since, ctx.wait_for_absent.max(ctx.timeout));
            plan.silence(ctx, since, connected_at, absent_until).is_some()
        };
        if !is_over {
            return;
        }
        let blocks_close = |id| others.ledger(id).is_some_and(|it| it.is_winding_up());
        if self.defers_dispute && !self.ledgers().any(blocks_close) {
            return plan.waiting = Some(Waiting::Operator);
        }
        // The chain only fixes the amount. To get it, we need a neighbour's signature or the ledger.
        let standing: Vec<_> = self.hops_with(fundings).filter(|(_, it)| it.stands()).collect();
        let can_collect = standing.iter().any(|(hop, _)| {
            others.reachable_since(hop.peer).is_some()
                || self.is_worth_ledger(ctx, others, hop, Silence::Absent)
        });
        let is_worth = ctx.prices.covers(self.asset, self.stake(fundings), gas::BEGIN_AND_CLAIM);
        if can_collect && self.unless_unpriced(is_worth) {
            self.life.is_worth_gas = true;
            self.life.dispute(ctx, &plan.timed_out(ctx));
        } else if let Some((hop, _)) = standing.last() {
            plan.waiting = Some(Waiting::NotWorthGas { from: hop.peer });
            plan.look_again(ctx);
        }
    }

    /// Once the chain has settled the channel, waits for each neighbour to remove the guarantee off
    /// chain, which keeps their ledger open. If a neighbour does not, we dispute that ledger.
    pub(super) fn leave_ledgers(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        fundings: Fundings,
        plan: &mut Plan,
    ) {
        if self.paid_on_chain().is_none() {
            return;
        }
        let since = *self.finalized_at.get_or_insert(ctx.now);
        let mut absent_until = ctx.expiry(since, ctx.grace());
        if !self.is_pressing() {
            let began = self.life.closing_since.unwrap_or(since).min(since);
            absent_until = absent_until.max(began.saturating_add(ctx.wait_for_absent));
        }
        for (hop, funding) in self.hops_with(fundings).filter(|(_, funding)| funding.stands()) {
            let (ledger, from) = (hop.ledger, hop.peer);
            if funding == Funding::Contested {
                plan.waiting = Some(Waiting::Reclaim { ledger });
                continue;
            }
            plan.waiting = Some(Waiting::Removal { ledger, from });
            if ctx.blind || others.ledger(ledger).is_none_or(|it| it.life.is_stale()) {
                continue;
            }
            let connected_at = others.reachable_since(from);
            let Some(silence) = plan.silence(ctx, since, connected_at, absent_until) else {
                continue;
            };
            let is_forced = self.life.insistence == Insistence::Forced;
            if !is_forced && !self.is_worth_ledger(ctx, others, &hop, silence) {
                plan.waiting = Some(Waiting::NotWorthGas { from });
                plan.look_again(ctx);
            } else if let Some(channel) = others.ledger_mut(ledger) {
                channel.life.is_worth_gas = true;
                channel.dispute(ctx, &plan.timed_out(ctx));
                ctx.wake(ledger);
            }
        }
    }
}
