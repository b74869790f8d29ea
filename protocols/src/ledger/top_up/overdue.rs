//! Closing or withdrawing while a top-up is stalled.
//!
//! Only its depositor can know that a deposit will never land, so the other party cannot drop a
//! top-up. It need not wait for one either: the final state keeps the top-up as its last
//! allocation. A deposit that lands before the payout goes back to its depositor. One that comes
//! later reverts, because the adjudicator no longer holds the amount that the deposit expects.

use super::progress::{Delay, TopUpEvent};
use crate::{
    common::{Context, Plan},
    ledger::{Ledger, defund::LANDING_GRACES},
    message::{Message, Recovery},
    outcome::Allocation,
    state::Millis,
};

impl Ledger {
    pub(super) fn note_overdue_top_up(&mut self, ctx: &mut Context, plan: &mut Plan) {
        let Some(top_up) = &mut self.top_ups.current else { return };
        let began_at = *top_up.began_at.get_or_insert(ctx.now);
        // By then an honest depositor has timed out, and has had time to recall its deposit.
        let wait = ctx.timeout.saturating_add(LANDING_GRACES * ctx.grace());
        if plan.is_due(ctx, ctx.expiry(began_at, wait)) {
            top_up.advance(TopUpEvent::TimedOut);
        }
        self.ask_leader_before_closing(ctx);
    }

    /// Before a follower signs a final state over an overdue top-up, it asks the leader for a
    /// snapshot. That makes the leader repeat any update that an outage has delayed. No final state
    /// is signed until the answer arrives.
    fn ask_leader_before_closing(&mut self, ctx: &mut Context) {
        let signs_first = !self.leads()
            && self.life.close_wanted
            && self.successor.is_none()
            && !self.is_frozen();
        let overdue = self.top_ups.current.as_mut().filter(|it| it.delay() == Delay::Overdue);
        if signs_first && let Some(top_up) = overdue {
            top_up.advance(TopUpEvent::LeaderAsked);
            ctx.recovery.unchecked.insert(self.id);
            let question = Recovery::Ask { channel: self.id, round: None };
            ctx.send(self.counterparty(), Message::Recovery(question));
        }
    }

    pub(in crate::ledger) fn is_top_up_overdue(&self) -> bool {
        self.top_ups.current.as_ref().is_some_and(|top_up| top_up.delay() != Delay::OnTime)
    }

    /// Extends a close's `deadline` past the time at which the top-up is overdue, so that the close
    /// can go ahead without a dispute.
    pub(in crate::ledger) fn close_deadline(&self, ctx: &Context, deadline: Millis) -> Millis {
        let began_at = self.top_ups.current.as_ref().and_then(|top_up| top_up.began_at);
        let wait = ctx.timeout.saturating_add((LANDING_GRACES + 1) * ctx.grace());
        began_at.map_or(deadline, |at| deadline.max(at.saturating_add(wait)))
    }

    /// Whether to wait for the top-up to end before signing a final state. A final state that
    /// crossed the leader's next step would leave both parties stuck at the same turn.
    pub(in crate::ledger) fn top_up_holds_close(&self, ctx: &Context) -> bool {
        let is_agreed = self.final_signatures.has(self.peer()) || self.is_bound_to_successor();
        let has_promised = !self.leads()
            && self.top_ups.current.as_ref().is_some_and(|top_up| top_up.promise().is_some());
        // While blind, a follower may have parked the leader's update for the top-up.
        let may_go_ahead = is_agreed || (self.is_top_up_overdue() && !has_promised && !ctx.blind);
        self.has_top_up() && (self.pending.is_some() || !may_go_ahead)
    }

    /// The announced top-up, which is the last allocation of a final state too.
    pub(in crate::ledger) fn top_up_allocation(&self) -> Option<Allocation> {
        let top_up = self.state.top_up?;
        Some(Allocation::simple(self.fixed.participants[top_up.depositor()], top_up.amount))
    }
}
