//! A top-up that one party buys from the other, for a fee that moves when the deposit is merged.
//!
//! It has the buyer's number and objective, and the hub's deposit. This module owns the offer, the
//! hub's checks and the buyer's wait. The steps in between are those of any top-up.

use super::TopUp;
use crate::{
    amount::Amount,
    common::{Context, Plan, Receipt, Waiting},
    gas,
    ledger::{Ledger, defund::LANDING_GRACES},
    message::{Purchase, TopUpId, TopUpMessage},
};

/// After a sale that was not merged, a hub sells nothing in the ledger for this many timeouts.
const UNPAID_TIMEOUTS: u64 = 24;

/// What the hub's policy allows a purchase, whose amount is within its limits.
#[derive(Debug, Clone, Copy)]
pub struct SaleTerms {
    pub price: Amount,
    /// The least that it sells for a fee that does not cover its gas.
    pub least_subsidised: Amount,
}

impl Ledger {
    /// Starts to buy a top-up from the peer, and gives its number.
    pub fn buy(&mut self, ctx: &mut Context, amount: Amount, limit: Amount) -> Result<u32, String> {
        let serial = self.offer(ctx, amount, Amount::ZERO)?;
        self.top_ups.begin(ctx, serial, Some(limit));
        Ok(serial)
    }

    fn offer(&mut self, ctx: &mut Context, amount: Amount, fee: Amount) -> Result<u32, String> {
        let id = self.next_top_up(amount)?;
        let purchase = Purchase::new(&ctx.signer, self.id, id.serial, amount, fee);
        self.top_ups.current = Some(TopUp::new(id, amount, !self.leads()).bought(Some(purchase)));
        self.send_top_up(ctx, id, TopUpMessage::Buy(purchase));
        Ok(id.serial)
    }

    /// Offers the hub's price in a new top-up, once for each objective.
    pub(super) fn receive_price(&mut self, ctx: &mut Context, id: TopUpId, fee: Amount) {
        let asked = self.top_ups.current.as_ref().filter(|it| it.id == id);
        let asked = asked.and_then(|it| it.purchase).filter(|_| id.by_leader == self.leads());
        let Some(asked) = asked.filter(|_| !self.has_signed_top_up()) else { return };
        self.top_ups.current = None;
        let Some(limit) = self.top_ups.running().and_then(|it| it.fee_limit) else { return };
        let spare = self.spare(ctx.me());
        let [price, most, free] = ctx.symbols.show_all([fee, limit, spare], self.asset);
        let offered = match () {
            () if fee > limit => Err(format!("the hub charges {price}, and the limit is {most}")),
            () if !asked.fee.is_zero() || fee.is_zero() => Err("the hub changed its price".into()),
            () if fee > spare => Err(format!(
                "the fee of {price} comes out of this node's balance in the ledger, which has \
                 {free} free: deposit, or wait for takings to be cashed out"
            )),
            () => self.offer(ctx, asked.amount, fee),
        };
        if let Err(reason) = offered {
            self.top_ups.fail(ctx, &reason);
        }
    }

    /// Takes the peer's `Buy`, with the policy's terms for it or the reason why there are none.
    pub fn receive_buy(
        &mut self,
        ctx: &mut Context,
        id: TopUpId,
        purchase: Purchase,
        terms: Result<SaleTerms, String>,
    ) -> Receipt {
        if id.by_leader == self.leads() {
            return Receipt::Taken;
        }
        if self.life.is_behind() {
            return Receipt::Early(self.id);
        }
        if let Some(receipt) = self.take_turn(id) {
            return receipt;
        }
        match self.check_sale(ctx, id, purchase, terms) {
            Ok(fee) if purchase.fee < fee => self.send_top_up(ctx, id, TopUpMessage::Price { fee }),
            Ok(_) => {
                self.promise_period(ctx);
                self.loan.unpaid_since = Some(ctx.now);
                self.agree(ctx, TopUp::new(id, purchase.amount, true).bought(Some(purchase)));
            }
            Err(reason) => self.send_top_up(ctx, id, TopUpMessage::Decline { reason }),
        }
        Receipt::Taken
    }

    /// Gives the price, if nothing else stands in the way.
    fn check_sale(
        &self,
        ctx: &Context,
        id: TopUpId,
        purchase: Purchase,
        terms: Result<SaleTerms, String>,
    ) -> Result<Amount, String> {
        let Purchase { amount, fee, .. } = purchase;
        self.check_top_up(amount)?;
        let SaleTerms { price, least_subsidised } = terms?;
        let wait = ctx.timeout.saturating_mul(UNPAID_TIMEOUTS);
        let resumes_at = self.loan.unpaid_since.map_or(0, |since| since.saturating_add(wait));
        let covers_gas = ctx.prices.covers(self.asset, fee.max(price), gas::DEPOSIT) == Some(true);
        let show = |amount| ctx.symbols.show(amount, self.asset);
        Err(match () {
            () if ctx.now < resumes_at => format!(
                "its last sale in this ledger was not completed, so it sells again in {} min",
                (resumes_at - ctx.now).div_ceil(60_000)
            ),
            () if amount < least_subsidised && !covers_gas => format!(
                "its fee for {} does not cover its gas: buy at least {}",
                show(amount),
                show(least_subsidised)
            ),
            () if fee > self.spare(self.counterparty()) => {
                format!("the buyer's free balance does not cover the fee of {}", show(fee))
            }
            () if purchase.signer(self.id, id.serial) != Some(self.counterparty()) => {
                "the purchase is not signed by its buyer".into()
            }
            () => return Ok(price),
        })
    }

    /// What we have agreed to deposit for the peer, and have neither merged nor given up.
    pub(in crate::ledger) fn sale_under_way(&self) -> Amount {
        let sold = |it: &&TopUp| it.purchase.is_some() && it.is_by_leader() == self.leads();
        let sale = self.top_ups.current.as_ref().filter(sold).filter(|it| !it.is_void());
        sale.map_or(Amount::ZERO, |it| it.amount)
    }

    pub fn is_selling(&self) -> bool {
        !self.sale_under_way().is_zero()
    }

    /// Whether the top-up under way is one that we have asked the peer to deposit.
    pub fn is_buying(&self) -> bool {
        self.top_ups
            .current
            .as_ref()
            .is_some_and(|it| it.purchase.is_some() && it.id.by_leader == self.leads())
    }

    /// Says what our purchase waits for, and ends its objective if the hub does not deliver.
    pub(super) fn await_purchase(&mut self, ctx: &mut Context, plan: &mut Plan) {
        let running = self.top_ups.running().map(|it| it.created_at);
        let Some(since) = running.filter(|_| self.is_buying()) else { return };
        let (from, is_in_block) =
            (self.counterparty(), self.watch.latest.holdings > self.state.total());
        let has_landed = self.top_ups.current.as_ref().is_some_and(TopUp::has_landed);
        plan.waiting = Some(match () {
            () if self.state.top_up.is_none() || has_landed => Waiting::TopUp { from },
            () if is_in_block => Waiting::Confirmations,
            () => Waiting::Deposit { from },
        });
        let more = if is_in_block { ctx.timeout.saturating_mul(2) } else { 0 };
        let wait = ctx.timeout.saturating_add(more.max(LANDING_GRACES * ctx.grace()));
        if self.is_frozen() {
            self.top_ups.fail(ctx, "the ledger is closed or in dispute");
        } else if plan.is_due(ctx, ctx.expiry(since, wait)) {
            let reason = plan.timed_out(ctx) + ": the fee is paid only if the capacity still comes";
            self.top_ups.fail(ctx, &reason);
        }
    }
}
