//! Decides when to free the left guarantee at zero, with no cash-out for zero from the right. That
//! gives the payer back what it has paid, so it is done only for less than the gas for a window, and
//! never at a moment that a stranger could choose.

use super::{PaymentChannel, Side, closing::OfferStage};
use crate::{
    amount::Amount,
    common::{Context, Plan},
    gas,
    ledger::{Ledger, Related},
    state::Millis,
};

impl PaymentChannel {
    pub(super) fn may_write_off(
        &self,
        ctx: &Context,
        others: &dyn Related,
        since: Millis,
        plan: &mut Plan,
    ) -> bool {
        if self.watch.latest.window.has_begun()
            || ctx.blind
            || self.waives()
            || self.unwinding && self.is_payee()
        {
            return false;
        }
        match (self.closing.cash_out, self.hop(Side::Right)) {
            (Some(_), _) => self.gives_up_declined(ctx, others, since, plan),
            // Nothing was paid on the right, and no fee goes back to the left.
            (None, Some(right)) if right.is_unwound() => {
                self.life.aborted.is_none() || self.fees.is_earned
            }
            (None, Some(_)) => self.has_given_up_on_payee(ctx, plan),
            (None, None) => false,
        }
    }

    fn is_dust(&self, ctx: &Context, amount: Amount) -> bool {
        ctx.prices.is_dust(self.asset, amount, gas::BEGIN_AND_CLAIM)
    }

    /// As a hub, whether an eviction has gone unanswered for a whole window, in which a silent payee
    /// would have lost the channel on chain too. Each further hub adds a window, so that the hub
    /// nearest to the payee always gives up first.
    fn has_given_up_on_payee(&self, ctx: &Context, plan: &mut Plan) -> bool {
        let Some((evicted_at, window)) = self.closing.evicted_at.zip(self.window) else {
            return false;
        };
        let wait = window.saturating_mul(1000 * (self.len() - 1 - self.me) as u64);
        self.funded.signatures.has(self.me)
            && self.is_dust(ctx, self.amount)
            && plan.is_due(ctx, ctx.expiry(evicted_at, wait))
    }

    /// The amount of our cash-out, if the neighbour on the left has declined it.
    pub(super) fn declined_amount(&self) -> Option<Amount> {
        let is_declined = self.closing.left == OfferStage::Declined;
        self.closing.cash_out.filter(|_| is_declined).map(|it| it.amount())
    }

    /// A neighbour can decline falsely, and keep what we give up. So unless our operator closes the
    /// ledger, a hub gives up nothing that it has paid, and a payee one small sum after a long wait.
    fn gives_up_declined(
        &self,
        ctx: &Context,
        others: &dyn Related,
        since: Millis,
        plan: &mut Plan,
    ) -> bool {
        let ledger = self.hop(Side::Left).and_then(|hop| others.ledger(hop.ledger));
        let Some((amount, ledger)) = self.declined_amount().zip(ledger) else { return false };
        if ledger.is_closed_by_operator() {
            return self.is_dust(ctx, amount);
        }
        self.is_payee()
            && self.is_dust(ctx, declined_in(ledger, others).saturating_add(amount))
            && plan.is_due(ctx, ctx.expiry(since, ctx.wait_for_absent))
    }
}

/// The declined cash-outs of the ledger's other channels.
fn declined_in(ledger: &Ledger, others: &dyn Related) -> Amount {
    Amount::saturating_sum(ledger.targets().filter_map(|id| others.payment(id)?.declined()))
}
