//! Adding to a ledger while it is in use.
//!
//! Both first sign a state with the new amount as its last allocation, which the adjudicator pays
//! only if it has been deposited. That is merged once both have seen the deposit confirmed, or
//! dropped once its depositor knows that it cannot land. As with a guarantee, the leader proposes
//! only a step that the follower has bound itself to, so payment channels never wait for one.
//!
//! This module owns the ledger's top-ups. It asks for the deposit, and disputes the ledger if the
//! peer does not merge a deposit that has landed.

mod overdue;
mod progress;
mod purchase;
mod steps;
#[cfg(test)]
mod tests;

use progress::Transaction;
pub(super) use progress::{TopUp, TopUpEvent};
pub use purchase::SaleTerms;
use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::{
    adjudicator::{Call, Support},
    amount::Amount,
    common::{Cause, Context, Plan, Question, Receipt, Waiting},
    message::{Message, TopUpId, TopUpMessage, TopUpStep},
    state::Millis,
};

/// Our latest top-ups whose outcome can be asked for.
const DEPOSITS_KEPT: usize = 8;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TopUps {
    /// The top-up under way. There is one at a time, by either party.
    pub(super) current: Option<TopUp>,
    /// The serial number of each party's last `Ask` or `Buy`, the leader's first.
    pub(super) serials: [u32; 2],
    deposits: Vec<Deposit>,
    /// What we have deposited in the top-ups that were merged.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub(super) added: Amount,
    /// What we have paid for the top-ups that we bought.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub(super) fees_paid: Amount,
}

/// A top-up that we have asked for, as its caller sees it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deposit {
    pub serial: u32,
    pub created_at: Millis,
    pub merged_at: Option<Millis>,
    pub failure: Option<Cause>,
    /// For a purchase, the most that we pay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fee_limit: Option<Amount>,
}

impl TopUps {
    pub(super) fn is_unused(&self) -> bool {
        self.serials == [0; 2] && self.current.is_none()
    }

    /// Our top-up that has neither been merged nor failed. Only the newest can be one.
    fn running(&mut self) -> Option<&mut Deposit> {
        self.deposits.last_mut().filter(|last| last.is_running())
    }

    fn begin(&mut self, ctx: &Context, serial: u32, fee_limit: Option<Amount>) {
        self.deposits.drain(..self.deposits.len().saturating_sub(DEPOSITS_KEPT - 1));
        let (created_at, merged_at, failure) = (ctx.now, None, None);
        self.deposits.push(Deposit { serial, created_at, merged_at, failure, fee_limit });
    }

    pub(super) fn fail(&mut self, ctx: &Context, reason: &str) {
        if let Some(deposit) = self.running() {
            deposit.failure = Some(Cause::new(ctx, reason));
        }
    }
}

impl Deposit {
    pub fn is_running(&self) -> bool {
        self.merged_at.is_none() && self.failure.is_none()
    }
}

impl Ledger {
    /// Our latest top-ups, oldest first.
    pub fn deposits(&self) -> &[Deposit] {
        &self.top_ups.deposits
    }

    /// Starts a top-up, and gives its number.
    pub fn top_up(&mut self, ctx: &mut Context, amount: Amount) -> Result<u32, String> {
        let id = self.next_top_up(amount)?;
        self.top_ups.current = Some(TopUp::new(id, amount, !self.leads()));
        self.top_ups.begin(ctx, id.serial, None);
        self.send_top_up(ctx, id, TopUpMessage::Ask { amount });
        Ok(id.serial)
    }

    fn next_top_up(&mut self, amount: Amount) -> Result<TopUpId, String> {
        self.check_top_up(amount)?;
        let serial = self.top_ups.serials[self.me].checked_add(1).ok_or("it has had too many")?;
        self.top_ups.serials[self.me] = serial;
        Ok(TopUpId { by_leader: self.leads(), serial })
    }

    /// Gives up our top-up. A deposit that has been sent may land all the same, and is then merged.
    pub fn cancel_top_up(&mut self, ctx: &Context) {
        if let Some(top_up) = self.own_top_up() {
            top_up.given_up.get_or_insert_with(|| format!("{} cancelled it", ctx.me()));
        }
    }

    /// The peer has declined our top-up. That ends it, unless its announcement is already signed.
    pub fn top_up_declined(&mut self, ctx: &Context, id: TopUpId, reason: &str) {
        let is_current = self.top_ups.current.as_ref().is_some_and(|top_up| top_up.id == id);
        if is_current && id.by_leader == self.leads() && !self.has_signed_top_up() {
            self.top_ups.current = None;
            self.top_ups.fail(ctx, &format!("{} refused: {reason}", self.counterparty()));
        }
    }

    /// No transaction of ours for this ledger can still land, or be reorganised away.
    pub fn note_recall(&mut self) {
        if let Some(top_up) = self.own_top_up() {
            top_up.advance(TopUpEvent::RecallDone);
        }
    }

    /// The store was restored from guardians, so the chain client may lack its last transactions.
    pub fn note_restore(&mut self) {
        if let Some(top_up) = self.own_top_up() {
            top_up.advance(TopUpEvent::Restored);
        }
    }

    /// Whether we have signed a state that announces the top-up under way.
    pub(super) fn has_signed_top_up(&self) -> bool {
        self.state.top_up.is_some()
            || self.pending.as_ref().is_some_and(|next| next.state.top_up.is_some())
    }

    pub(super) fn has_top_up(&self) -> bool {
        self.top_ups.current.is_some() || self.state.top_up.is_some()
    }

    /// Whether to wait for the recall of our deposit. An untraced one reverts after a payout, and is
    /// taken back if it lands before.
    pub(super) fn awaits_recall(&self) -> bool {
        self.top_ups.current.as_ref().is_some_and(|it| it.may_yet_land() && !it.is_untraced())
    }

    /// Whether a top-up has been deposited and will never be merged. The payout then returns it to
    /// its depositor.
    pub(super) fn is_top_up_stranded(&self) -> bool {
        (self.life.disputed.is_some() || self.final_signatures.has(self.me))
            && self.top_ups.current.as_ref().is_some_and(|it| it.has_landed())
    }

    /// What the payout gives back to us of a top-up that was never merged.
    pub(super) fn refunded_deposit(&self) -> Amount {
        let ours = self.state.top_up.filter(|top_up| top_up.depositor() == self.me);
        ours.filter(|_| self.is_top_up_stranded()).map_or(Amount::ZERO, |top_up| top_up.amount)
    }

    /// What we have deposited and [`Ledger::balances`] does not show.
    pub(super) fn unmerged_deposit(&self) -> Amount {
        let ours = self.state.top_up.filter(|top_up| top_up.depositor() == self.me);
        let surplus = self.watch.latest.holdings.saturating_sub(self.state.total());
        ours.filter(|_| !self.is_top_up_stranded())
            .map_or(Amount::ZERO, |it| it.amount.min(surplus))
    }

    /// The top-up under way, if we are its depositor.
    fn own_top_up(&mut self) -> Option<&mut TopUp> {
        let leads = self.leads();
        self.top_ups.current.as_mut().filter(|top_up| top_up.is_by_leader() == leads)
    }

    pub(super) fn send_top_up(&self, ctx: &mut Context, id: TopUpId, body: TopUpMessage) {
        ctx.send(self.counterparty(), Message::TopUp { ledger: self.id, id, body });
    }

    fn check_top_up(&self, amount: Amount) -> Result<(), String> {
        self.check_depositable()?;
        if amount.is_zero() {
            return Err("the amount to deposit must be above zero".into());
        }
        self.state
            .total()
            .checked_add(amount)
            .ok_or("the amount is more than a ledger can hold")?;
        Ok(())
    }

    /// Whether money may be added to the ledger.
    pub fn check_depositable(&self) -> Result<(), String> {
        self.check_withdrawable()?;
        if self.has_top_up() {
            return Err("an earlier top-up has stalled: any withdrawal ends it, and leaves a \
                        ledger that takes deposits again"
                .into());
        }
        Ok(())
    }

    /// Whether the ledger is open and will stay so, which any change of its funds needs.
    pub fn check_lasting(&self) -> Result<(), String> {
        Err(match () {
            () if self.is_go_nitro() => "go-nitro's dialect has no top-ups or withdrawals",
            () if self.life.is_ending() => "the ledger is closing, closed or in dispute",
            () if self.life.is_stale() => {
                "the ledger was restored from an old copy, and can only be closed"
            }
            () if !self.life.has_opened() => "the ledger is not open yet",
            () if self.successor.is_some() => "a withdrawal from the ledger is under way",
            () => return Ok(()),
        }
        .into())
    }

    /// Whether money may be taken from the ledger.
    pub fn check_withdrawable(&self) -> Result<(), String> {
        self.check_lasting()?;
        let current = self.top_ups.current.as_ref();
        Err(match () {
            () if !self.has_top_up() || self.is_top_up_overdue() => return Ok(()),
            () if current.is_some_and(|top_up| top_up.id.by_leader != self.leads()) => {
                "the other party's top-up is under way: try again once it has ended or timed out"
            }
            () => "a top-up of the ledger is under way",
        }
        .into())
    }

    pub(super) fn receive_top_up(
        &mut self,
        ctx: &mut Context,
        id: TopUpId,
        body: &TopUpMessage,
    ) -> Receipt {
        let (leads, is_ours) = (self.leads(), id.by_leader == self.leads());
        match (body, self.top_ups.current.as_mut().filter(|top_up| top_up.id == id)) {
            (TopUpMessage::Ask { amount }, _) if !is_ours => {
                return self.receive_ask(ctx, id, *amount);
            }
            // The engine takes a `Buy` in a live ledger to `receive_buy`, with its terms.
            (TopUpMessage::Buy(purchase), _) => {
                return self.receive_buy(ctx, id, *purchase, Err("the ledger has ended".into()));
            }
            (TopUpMessage::Price { fee }, _) => self.receive_price(ctx, id, *fee),
            (TopUpMessage::Decline { reason }, _) => self.top_up_declined(ctx, id, reason),
            (TopUpMessage::Accept, Some(top_up)) if leads => top_up.advance(TopUpEvent::Agreed),
            (TopUpMessage::Funded, Some(top_up)) if leads => {
                top_up.advance(TopUpEvent::Promised(TopUpStep::Merge));
            }
            (TopUpMessage::Abandon, Some(top_up)) if leads && !top_up.is_by_leader() => {
                top_up.advance(TopUpEvent::Promised(TopUpStep::Drop));
            }
            _ => {}
        }
        Receipt::Taken
    }

    fn receive_ask(&mut self, ctx: &mut Context, id: TopUpId, amount: Amount) -> Receipt {
        if let Some(receipt) = self.take_turn(id) {
            return receipt;
        }
        match self.check_top_up(amount) {
            Ok(()) => self.agree(ctx, TopUp::new(id, amount, true)),
            Err(reason) => self.send_top_up(ctx, id, TopUpMessage::Decline { reason }),
        }
        Receipt::Taken
    }

    /// Uses up the number of the peer's `Ask` or `Buy`. Gives a receipt if it is late or early.
    fn take_turn(&mut self, id: TopUpId) -> Option<Receipt> {
        if id.serial <= self.top_ups.serials[self.peer()] {
            return Some(Receipt::Taken);
        }
        // The peer's `Ask` waits if an earlier top-up is about to end. When both ask at once, the
        // follower parks the leader's `Ask` and the leader declines the follower's.
        let is_clearing = match &self.pending {
            Some(next) => self.state.top_up.is_some() && next.state.top_up.is_none(),
            None => !self.leads() && self.has_top_up(),
        };
        if self.life.is_opening() || (is_clearing && !self.is_frozen()) {
            return Some(Receipt::Early(self.id));
        }
        self.top_ups.serials[self.peer()] = id.serial;
        None
    }

    fn agree(&mut self, ctx: &mut Context, top_up: TopUp) {
        if !self.leads() {
            self.send_top_up(ctx, top_up.id, TopUpMessage::Accept);
        }
        self.top_ups.current = Some(top_up);
    }

    pub(crate) fn note_top_up_reading(&mut self) {
        if let Some(top_up) = self.own_top_up() {
            top_up.advance(TopUpEvent::ChainRead);
        }
        self.note_landing();
    }

    fn note_landing(&mut self) {
        let (held, total) = (self.safely_held(), self.state.total());
        if let Some((top_up, announced)) = self.top_ups.current.as_mut().zip(self.state.top_up)
            && held >= total.saturating_add(announced.amount)
        {
            top_up.advance(TopUpEvent::Landed);
        }
    }

    pub(super) fn pursue_top_up(&mut self, ctx: &mut Context, plan: &mut Plan) {
        if self.life.is_behind() && self.life.disputed.is_none() {
            return;
        }
        self.note_landing();
        self.note_overdue_top_up(ctx, plan);
        self.make_deposit(ctx, plan);
        self.await_purchase(ctx, plan);
        let (leads, is_announced) = (self.leads(), self.state.top_up.is_some());
        let is_frozen = self.is_frozen();
        let Some(top_up) = self.top_ups.current.as_mut() else { return };
        if leads || !is_announced || top_up.promise().is_some() || is_frozen {
            return;
        }
        let (step, body) = match () {
            () if top_up.has_landed() => (TopUpStep::Merge, TopUpMessage::Funded),
            () if top_up.is_void() => (TopUpStep::Drop, TopUpMessage::Abandon),
            () => return,
        };
        top_up.advance(TopUpEvent::Promised(step));
        let id = top_up.id;
        self.send_top_up(ctx, id, body);
    }

    /// The call that must land before our deposit, if it has not. States from before the
    /// announcement do not allocate the deposit, so the peer could lock it in the adjudicator for
    /// good by finalising one while we are away. After a checkpoint, the adjudicator refuses them.
    /// A hub that sells capacity has to stay online anyway, and saves the gas.
    fn checkpoint_before(&self, top_up: &mut TopUp) -> Option<Call> {
        if top_up.checkpoint.is_none() && top_up.purchase.is_none() {
            let announced = self.signatures.unanimous(self.variable_part(&self.state));
            top_up.checkpoint = announced.map(Box::new);
        }
        let candidate = top_up.checkpoint.as_deref()?;
        (self.watch.latest.status.turn < candidate.state.turn).then(|| {
            let support = Support { proof: Vec::new(), candidate: candidate.clone() };
            Call::Checkpoint { fixed: self.fixed.clone(), support }
        })
    }

    fn is_checkpoint_confirmed(&self, top_up: &TopUp) -> bool {
        top_up
            .checkpoint
            .as_ref()
            .is_none_or(|it| self.watch.confirmed.status.turn >= it.state.turn)
    }

    fn make_deposit(&mut self, ctx: &mut Context, plan: &mut Plan) {
        let Some(mut top_up) = self.own_top_up().cloned() else { return };
        let (held, total) = (self.watch.latest.holdings, self.state.total());
        let missing = total.saturating_add(top_up.amount).saturating_sub(held);
        let began_at = top_up.began_at.unwrap_or(ctx.now);
        // A buyer could delay the announcement until the deposit has no time left to land.
        let is_unsent_sale = top_up.purchase.is_some() && !top_up.may_yet_land();
        let patience = if is_unsent_sale { ctx.timeout / 2 } else { ctx.timeout };
        let wants = self.state.top_up.is_some() && !top_up.has_landed();
        plan.waiting = Some(match () {
            () if !wants => Waiting::TopUp { from: self.counterparty() },
            () if ctx.blind => Waiting::Chain,
            () if missing.is_zero() => Waiting::Confirmations,
            () => Waiting::Transaction("deposit"),
        });

        if top_up.has_landed() && self.successor.is_some() {
            // The withdrawal pays it back. If that is given up, the wait for the merge starts anew.
            top_up.landed_at = None;
        } else if top_up.has_landed() {
            let since = *top_up.landed_at.get_or_insert(ctx.now);
            if !ctx.blind
                && !self.is_frozen()
                && !self.life.is_stale()
                && plan.is_due(ctx, ctx.expiry(since, ctx.timeout))
            {
                self.dispute(ctx, &plan.timed_out(ctx));
            }
        } else if top_up.given_up.is_none() {
            if self.life.is_ending() || self.life.is_stale() {
                top_up.given_up = Some("the ledger is closing".into());
            } else if plan.is_due(ctx, ctx.expiry(began_at, patience)) {
                top_up.given_up = Some(plan.timed_out(ctx));
            } else if wants
                && !ctx.blind
                && self.is_current(ctx)
                && !missing.is_zero()
                && held >= total
            {
                let (asset, channel) = (self.asset, self.id);
                if let Some(call) = self.checkpoint_before(&mut top_up) {
                    plan.want(call, 0);
                } else if ctx.is_wallet && !self.is_checkpoint_confirmed(&top_up) {
                    // A wallet may be gone by the time that a reorganisation removes it.
                    plan.waiting = Some(Waiting::Confirmations);
                } else {
                    top_up.advance(TopUpEvent::DepositWanted);
                    let call =
                        Call::Deposit { asset, channel, expected_held: held, amount: missing };
                    plan.want(call, 0);
                }
            }
        }
        if top_up.given_up.is_some() && top_up.may_yet_land() && !top_up.is_untraced() {
            top_up.advance(TopUpEvent::RecallWanted);
            let is_recalled = top_up.transaction() == Transaction::Recalled;
            plan.question = Some(if is_recalled { Question::Reading } else { Question::Recall });
            plan.waiting = Some(Waiting::Recall);
        }
        if let Some(cause) = &self.life.disputed {
            let reason = "the ledger is in dispute, and pays out whatever was deposited";
            self.top_ups.fail(ctx, &format!("{reason}: {}", cause.reason));
        } else if let Some(reason) = top_up.given_up.as_ref().filter(|_| top_up.is_void()) {
            self.top_ups.fail(ctx, reason);
        } else if let Some(reason) = top_up.given_up.as_ref().filter(|_| top_up.is_untraced()) {
            let warning = "this node was restored, so the deposit may still land and be merged";
            self.top_ups.fail(ctx, &format!("{reason}; {warning}"));
        } else if self.final_signatures.has(self.me) {
            self.top_ups.fail(ctx, "the ledger has ended, and pays out whatever was deposited");
        }
        self.top_ups.current = Some(top_up);
    }
}
