//! Owns what we have deposited at the peer's request, and takes it back once the ledger is idle.
//! For that it may close or dispute the ledger, or ask the engine for a withdrawal.

use serde::{Deserialize, Serialize};

use super::{Ledger, Related};
use crate::{
    amount::Amount,
    common::{Context, Plan},
    gas,
    state::Millis,
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Loan {
    /// The top-ups that we have sold in this ledger.
    sold: Amount,
    /// What they have earned.
    pub(super) fees: Amount,
    /// For how long we have promised to leave the capacity idle. With None, for ever.
    pub(super) period: Option<Millis>,
    /// When we last accepted a purchase, unless it has been merged.
    pub(super) unpaid_since: Option<Millis>,
    /// When capacity was last bought, or a guarantee was added or removed.
    used_at: Millis,
    /// When we first found the ledger idle.
    idle_since: Option<Millis>,
    /// When we last began a withdrawal because of that.
    tried_at: Option<Millis>,
}

impl Loan {
    pub(super) fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    /// What a successor takes over. It has the amounts from its link to this ledger.
    pub(super) fn carried(&self) -> Self {
        let Self { period, unpaid_since, used_at, .. } = *self;
        Self { period, unpaid_since, used_at, ..Self::default() }
    }
}

impl Ledger {
    /// What we have deposited because the peer asked us to, and have not withdrawn.
    pub(super) fn principal(&self) -> Amount {
        self.lent_at_opening().saturating_add(self.loan.sold)
    }

    /// The part of that which is still on our side. The rest has gone to the peer in payments,
    /// for which their payers have repaid us.
    fn outstanding(&self) -> Amount {
        self.principal().min(self.state.side(self.me))
    }

    /// What counts against our deposit limits.
    pub fn lent(&self) -> Amount {
        self.outstanding().saturating_add(self.sale_under_way())
    }

    /// A top-up that we have sold is being merged.
    pub(super) fn note_sale(&mut self, ctx: &Context, amount: Amount, fee: Amount) {
        let Loan { sold, fees, unpaid_since, .. } = &mut self.loan;
        (*sold, *fees) = (sold.saturating_add(amount), fees.saturating_add(fee));
        *unpaid_since = None;
        self.note_use(ctx);
    }

    /// Promises today's period for a sale, and keeps any longer one for capacity that is left.
    pub(super) fn promise_period(&mut self, ctx: &Context) {
        let earlier = if self.outstanding().is_zero() { Some(0) } else { self.loan.period };
        self.loan.period = earlier.zip(ctx.free_idle_after).map(|(old, new)| old.max(new));
    }

    pub(super) fn note_use(&mut self, ctx: &Context) {
        if self.loan.period.is_some() {
            (self.loan.used_at, self.loan.idle_since, self.loan.tried_at) = (ctx.now, None, None);
        }
    }

    /// Whether the ledger has something to do once its peer connects.
    pub fn awaits_connection(&self) -> bool {
        self.loan.idle_since.is_some() || self.standing_order.is_some()
    }

    pub(super) fn free_if_idle(
        &mut self,
        ctx: &mut Context,
        others: &dyn Related,
        plan: &mut Plan,
    ) {
        let Some((promised, configured)) = self.loan.period.zip(ctx.free_idle_after) else {
            return;
        };
        if self.outstanding().is_zero() || ctx.blind || self.check_withdrawable().is_err() {
            return;
        }
        // Capacity that was bought with the ledger counts from its opening.
        if self.loan.used_at == 0 {
            self.note_use(ctx);
        }
        let period = promised.max(configured);
        if !plan.is_due(ctx, ctx.expiry(self.loan.used_at, period)) {
            return;
        }
        let is_connected = others.reachable_since(self.counterparty()).is_some();
        // We see no vouchers, and a payee that is running cashes out the channels that are idle.
        if is_connected && !self.is_idle() {
            self.note_use(ctx);
            plan.is_due(ctx, ctx.now.saturating_add(period));
            return;
        }
        plan.look_again(ctx);
        let since = *self.loan.idle_since.get_or_insert(ctx.now);
        let has_had_its_chance = (!is_connected || self.loan.tried_at.is_some())
            && plan.is_due(ctx, ctx.expiry(since, ctx.wait_for_absent));
        if has_had_its_chance && self.is_worth_taking_back(&ctx.prices) {
            self.dispute(ctx, "the capacity is idle, and the peer has not helped to withdraw it");
        } else if is_connected && self.is_current(ctx) {
            self.take_back(ctx, plan);
        }
    }

    fn take_back(&mut self, ctx: &Context, plan: &mut Plan) {
        let amount = self.outstanding();
        // A peer that refuses is asked ever more rarely, since each try leaves a record.
        let Loan { idle_since, tried_at, .. } = self.loan;
        let is_too_soon = idle_since.zip(tried_at).is_some_and(|(since, at)| {
            ctx.now < at.saturating_add(at.saturating_sub(since).max(ctx.timeout))
        });
        if is_too_soon || ctx.prices.is_dust(self.asset, amount, gas::PAY_OUT) {
            return;
        }
        self.loan.tried_at = Some(ctx.now);
        if amount == self.state.total() {
            self.life.want_close();
            self.asked_to_close = true;
        } else {
            plan.idle_capacity = Some(amount);
        }
    }
}
