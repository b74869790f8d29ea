//! Restores the top-up under way in a stale ledger from the peer's unsigned summary. The top-up
//! then ends as any other does.

use crate::{
    common::Context,
    ledger::{Ledger, top_up::Transaction},
    message::{CurrentTopUp, TopUpId, TopUpMessage, TopUpSummary},
};

impl Ledger {
    pub(in crate::ledger) fn top_up_summary(&self) -> TopUpSummary {
        let current = self.top_ups.current.as_ref().map(|top_up| CurrentTopUp {
            id: top_up.id,
            amount: top_up.amount,
            is_agreed: top_up.is_agreed,
            promise: top_up.promise,
        });
        TopUpSummary { serials: self.top_ups.serials, current }
    }

    /// The caller has checked that `summary` describes the turn that we hold.
    pub(in crate::ledger) fn take_top_up_summary(
        &mut self,
        ctx: &mut Context,
        summary: &TopUpSummary,
    ) {
        let (leads, peer) = (self.leads(), self.peer());
        let is_signed = self.state.top_up.is_some()
            || self.pending.as_ref().is_some_and(|next| next.state.top_up.is_some());
        // Earlier `Ask`s of the peer's must not start a top-up: they have ended, or are answered
        // below.
        self.top_ups.serials[peer] = self.top_ups.serials[peer].max(summary.serials[peer]);
        let reason = format!("{} was restored from an old copy", ctx.me());
        let mut told = summary.current;
        if let Some(CurrentTopUp { id, .. }) =
            told.take_if(|it| it.id.by_leader != leads && !is_signed && (leads || !it.is_agreed))
        {
            self.send_top_up(ctx, id, TopUpMessage::Decline { reason: reason.clone() });
        }
        if self.top_ups.current.as_ref().map(|it| it.id) != told.map(|it| it.id) {
            self.top_ups.fail(ctx, &format!("{reason}: the balance shows whether it was made"));
            self.top_ups.current = None;
        }
        let Some(told) = told else { return };
        if self.top_ups.current.is_none() {
            let amount = self.state.top_up.map_or(told.amount, |announced| announced.amount);
            self.top_ups.begin(told.id, amount, true);
        }
        let Some(top_up) = &mut self.top_ups.current else { return };
        top_up.is_agreed = true;
        top_up.promise = top_up.promise.or(told.promise);
        // We may have sent the deposit, so it is void only once it has been recalled.
        if told.id.by_leader == leads && top_up.transaction == Transaction::Unsent {
            top_up.transaction = Transaction::Wanted;
        }
    }

    /// Whether the peer speaks of a top-up of ours that we know nothing of.
    pub(crate) fn is_unknown_top_up(&self, id: TopUpId, body: &TopUpMessage) -> bool {
        let is_known = self.top_ups.current.as_ref().is_some_and(|top_up| top_up.id == id);
        !is_known && *body == TopUpMessage::Accept
    }
}
