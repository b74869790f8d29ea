//! Owns the order to buy receiving capacity whenever it runs low, and starts those purchases.
//!
//! Only being paid makes it buy again. Capacity that a buyer has merely locked still counts, and
//! so does what we have bought and the hub has withdrawn. So its purchases never exceed what we
//! have been paid by more than `below` and `amount` together.

use serde::{Deserialize, Serialize};

use super::{Ledger, Related};
use crate::{
    amount::Amount,
    common::{Context, Plan},
    message::Change,
    state::Millis,
};

const WITHDRAWN: &str =
    "the hub has withdrawn capacity that was bought and not used: set the order again to buy more";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StandingOrder {
    pub below: Amount,
    pub amount: Amount,
    /// For each purchase.
    pub max_fee: Amount,
    /// Why capacity is low and has not been bought.
    pub problem: Option<String>,
    /// What we have bought, less what we have been paid since.
    unused: Amount,
    /// The number of the purchase under way.
    attempt: Option<u32>,
    /// How long it waited after the last failure. Each failure in a row doubles that.
    pause: Millis,
    retry_at: Millis,
}

impl StandingOrder {
    pub fn new(below: Amount, amount: Amount, max_fee: Amount) -> Self {
        Self { below, amount, max_fee, ..Self::default() }
    }

    pub(super) fn note_purchase(&mut self, amount: Amount) {
        self.unused = self.unused.saturating_add(amount);
    }
}

impl Ledger {
    pub fn standing_order(&self) -> Option<&StandingOrder> {
        self.standing_order.as_ref()
    }

    pub fn set_standing_order(&mut self, order: Option<StandingOrder>) {
        self.standing_order = order;
    }

    /// Refuses a ledger whose order, if any, is with its predecessor or successor.
    pub fn check_holds_order(&self) -> Result<(), String> {
        match () {
            () if self.standing_order.is_some() => Ok(()),
            () if self.successor.is_some() && self.life.is_ending() => {
                Err("a withdrawal has replaced the ledger".into())
            }
            () if self.life.is_opening() => Err("the ledger is not open yet".into()),
            () => Ok(()),
        }
    }

    /// Counts what an update that both have signed pays us. The state is still the one before it.
    pub(super) fn note_receipts(&mut self, changes: &[Change]) {
        let Some(order) = &mut self.standing_order else { return };
        for change in changes {
            if let Change::Remove { target, paid } = change
                && self.state.guarantees.get(target).is_some_and(|it| it.sides().1 == self.me)
            {
                order.unused = order.unused.saturating_sub(*paid);
            }
        }
    }

    pub(super) fn keep_standing_order(
        &mut self,
        ctx: &mut Context,
        others: &dyn Related,
        plan: &mut Plan,
    ) {
        let Some(mut order) = self.standing_order.take() else { return };
        self.follow_attempt(ctx, &mut order);
        let received = self.state.guarantees.keys().filter_map(|id| others.payment(*id));
        let received = Amount::saturating_sum(received.map(|payment| payment.received()));
        let is_low = |capacity: Amount| capacity.saturating_sub(received) < order.below;
        if !is_low(self.state.side(self.peer())) {
            order.problem = None;
        } else if !is_low(order.unused) {
            order.problem = Some(WITHDRAWN.into());
        } else if self.is_top_up_overdue() {
            order.problem = self.check_depositable().err();
        } else if self.check_depositable().is_ok()
            && self.is_current(ctx)
            && !ctx.blind
            && others.reachable_since(self.counterparty()).is_some()
            && plan.is_due(ctx, order.retry_at)
        {
            match self.buy(ctx, order.amount, order.max_fee) {
                Ok(serial) => {
                    order.attempt = Some(serial);
                    ctx.wake(self.id);
                }
                Err(reason) => order.problem = Some(reason),
            }
        }
        self.standing_order = Some(order);
    }

    fn follow_attempt(&self, ctx: &Context, order: &mut StandingOrder) {
        let attempt = self.deposits().iter().find(|it| Some(it.serial) == order.attempt);
        let Some(ended) = attempt.filter(|it| !it.is_running()) else { return };
        order.attempt = None;
        order.problem = ended.failure.as_ref().map(|cause| cause.reason.clone());
        order.pause = match order.problem {
            Some(_) => order.pause.saturating_mul(2).clamp(ctx.grace(), ctx.timeout),
            None => 0,
        };
        order.retry_at = ctx.now.saturating_add(order.pause);
    }
}
