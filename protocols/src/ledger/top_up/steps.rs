//! The step of a top-up that an update takes: which one the leader proposes, which the follower
//! accepts, and what follows once both have signed the last.

use crate::{common::Context, ledger::Ledger, message::TopUpStep};

impl Ledger {
    /// The step to propose, as the leader.
    pub(in crate::ledger) fn wanted_top_up_step(&self) -> Option<TopUpStep> {
        // No step may change a state from which a successor's shares or the peer's final state
        // derive.
        let is_fixed = self.successor.is_some() || self.final_signatures.has(self.peer());
        let top_up = self.top_ups.current.as_ref().filter(|_| !is_fixed)?;
        // If our own deposit is reorganised away only the follower can lose. So once it has said
        // `Funded`, we need not wait for confirmations.
        let is_ours_in_block = top_up.is_by_leader()
            && top_up.given_up.is_none()
            && self.watch.latest.holdings >= self.state.total().saturating_add(top_up.amount);
        match top_up.promise() {
            _ if self.state.top_up.is_none() => top_up.is_agreed().then_some(TopUpStep::Announce {
                by_leader: top_up.is_by_leader(),
                amount: top_up.amount,
            }),
            Some(TopUpStep::Merge) if top_up.has_landed() || is_ours_in_block => {
                Some(top_up.merging_step())
            }
            // After a restore, the promise is only the peer's word.
            Some(TopUpStep::Drop) if !top_up.is_untraced() => Some(TopUpStep::Drop),
            _ => top_up.is_void().then_some(TopUpStep::Drop),
        }
    }

    /// Whether to countersign a step, as the follower.
    pub(in crate::ledger) fn accepts_top_up(&self, step: TopUpStep) -> bool {
        self.top_ups.current.as_ref().is_some_and(|top_up| match step {
            TopUpStep::Announce { by_leader, amount } => {
                (by_leader, amount) == (top_up.is_by_leader(), top_up.amount)
            }
            TopUpStep::Merge | TopUpStep::Sell { .. } => {
                top_up.has_landed() && step == top_up.merging_step()
            }
            TopUpStep::Drop => top_up.is_by_leader() || top_up.promise() == Some(step),
        })
    }

    /// Ends the top-up, when an update merges or drops it.
    pub(in crate::ledger) fn end_top_up(&mut self, ctx: &Context, is_merged: bool) {
        let Some(top_up) = self.top_ups.current.take() else { return };
        let has_asked = top_up.id.by_leader == self.leads();
        if is_merged && top_up.is_by_leader() == self.leads() {
            self.top_ups.added = self.top_ups.added.saturating_add(top_up.amount);
        }
        match top_up.purchase.filter(|_| is_merged) {
            Some(sale) if !has_asked => self.note_sale(ctx, top_up.amount, sale.fee),
            Some(purchase) => {
                self.top_ups.fees_paid = self.top_ups.fees_paid.saturating_add(purchase.fee);
                self.standing_order.iter_mut().for_each(|it| it.note_purchase(top_up.amount))
            }
            None => {}
        }
        if !has_asked {
            return;
        }
        let dropped = if top_up.purchase.is_some() {
            "the hub did not deposit, and no fee was paid"
        } else {
            "it was dropped"
        };
        match self.top_ups.running() {
            Some(deposit) if is_merged => deposit.merged_at = Some(ctx.now),
            _ => self.top_ups.fail(ctx, top_up.given_up.as_deref().unwrap_or(dropped)),
        }
    }
}
