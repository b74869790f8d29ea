//! What a ledger with a successor pays out, and finding out afterwards what it did pay.
//!
//! The peer can keep our signature on the handover to itself, challenge with the last ordinary
//! state, and have that paid out instead. A full payout clears the status either way, so a node
//! that saw none of it can tell only from the successor's holdings.

use super::{Inflow, Successor};
use crate::{
    adjudicator::Recorded,
    amount::Amount,
    common::Context,
    ids::ChannelId,
    ledger::{Ledger, Related},
    outcome::{Allocation, Outcome},
};

impl Ledger {
    /// The handover's outcome. The successor is paid first, so that a wallet that refuses its
    /// payment cannot block it.
    pub(in crate::ledger) fn handover(&self) -> Option<Outcome> {
        let Successor { ledger, is_ours, taken, .. } = *self.successor.as_ref()?;
        let withdrawer = self.fixed.participants[if is_ours { self.me } else { self.peer() }];
        let wallet = Allocation::simple(withdrawer, taken?);
        let amount = self.state.total().saturating_sub(wallet.amount);
        let successor = Allocation { destination: ledger.to_word(), amount, ..wallet.clone() };
        let allocations = [successor, wallet].into_iter().chain(self.top_up_allocation());
        Some(Outcome::single(self.asset, allocations.collect()))
    }

    /// If `recorded` is the handover, the indices of its unpaid allocations that we want paid.
    pub(crate) fn handover_indices(&self, recorded: &Recorded) -> Option<Vec<u64>> {
        let successor = self.successor.as_ref()?;
        let [next, wallet, top_up @ ..] = recorded.outcome.allocations() else { return None };
        // The adjudicator pays a top-up only from what it holds beyond the other two.
        let is_deposited = self.watch.latest.holdings.max(self.watch.confirmed.holdings)
            > next.amount.saturating_add(wallet.amount);
        let me = self.fixed.participants[self.me].to_word();
        let top_up = top_up.first().filter(|top_up| top_up.destination == me && is_deposited);
        let ours = (0..).zip([Some(next), successor.is_ours.then_some(wallet), top_up]);
        let unpaid = ours.filter(|(_, it)| it.is_some_and(|it| !it.amount.is_zero()));
        (next.destination == successor.ledger.to_word())
            .then(|| unpaid.map(|(index, _)| index).collect())
    }

    /// What a ledger with a successor has paid to our wallet, once it has ended.
    pub fn withdrawn(&self) -> Option<Amount> {
        let successor = self.successor.as_ref().filter(|_| self.life.phase.has_ended())?;
        if self.finalized_state.is_some() || successor.is_funded == Some(false) {
            return Some(self.balances().mine);
        }
        let taken = successor.taken.filter(|_| successor.is_ours).unwrap_or_default();
        Some(taken.saturating_add(self.refunded_deposit()))
    }

    /// Whether this ledger must wait to learn if its payout went into the successor. Unless its
    /// guarantees depend on that, it does not wait for a stale successor, which may never hear from
    /// its peer.
    pub(in crate::ledger) fn awaits_successors_reading(&self, others: &dyn Related) -> bool {
        let Some(unread) = self.successor.as_ref().filter(|it| it.is_funded.is_none()) else {
            return false;
        };
        match others.ledger(unread.ledger) {
            Some(next) => {
                next.predecessor() == Some(self.id) && (!next.life.is_stale() || next.carries())
            }
            None => {
                let is_asked_for =
                    self.life.stale.as_ref().is_some_and(|it| it.missing.contains(&unread.ledger));
                is_asked_for && self.targets().next().is_some()
            }
        }
    }

    /// The successor, once it has been funded with the guarantee for `target`.
    pub(crate) fn heir<'a>(&self, others: &'a dyn Related, target: ChannelId) -> Option<&'a Self> {
        let link = self.successor.as_ref()?;
        let next = others.ledger(link.ledger).filter(|next| next.carried.contains_key(&target))?;
        // A restored ledger can end before its successor has been read.
        let is_funded = link.is_funded.unwrap_or(self.life.phase.has_ended());
        (is_funded || next.life.has_opened()).then_some(next)
    }

    pub(crate) fn note_inflow_reading(&mut self) {
        let (latest, confirmed) = (&self.watch.latest, &self.watch.confirmed);
        let has_passed_through = confirmed.payout_seen
            || (latest.payout_seen && confirmed.holdings >= self.state.total());
        let has_arrived = self.is_safely_held() || has_passed_through;
        let Some(predecessor) = &mut self.predecessor else { return };
        predecessor.has_arrived |= has_arrived;
        if predecessor.inflow == Inflow::Ended {
            predecessor.inflow = Inflow::Over;
        }
    }

    /// Tells the predecessor, once, whether its money came here.
    pub(super) fn report_inflow(&mut self, ctx: &mut Context, others: &mut dyn Related) {
        let is_read =
            self.inflow() == Some(Inflow::Over) && (!self.life.is_stale() || self.carries());
        let Some(predecessor) = self.predecessor.as_ref().filter(|_| is_read) else { return };
        let old = others.ledger_mut(predecessor.ledger).filter(|old| !old.life.phase.has_ended());
        let Some(old) = old else { return };
        if let Some(link) =
            old.successor.as_mut().filter(|it| it.ledger == self.id && it.is_funded.is_none())
        {
            link.is_funded = Some(predecessor.has_arrived || self.life.has_opened());
            self.evictions = std::mem::take(&mut old.evictions);
            (self.loan, self.standing_order) = (old.loan.carried(), old.standing_order.take());
            ctx.wake(old.id);
            old.wake_targets(ctx);
        }
    }
}
