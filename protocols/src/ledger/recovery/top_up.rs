//! Restores the top-up under way in a stale ledger from the peer's unsigned summary. The top-up
//! then ends as any other does.

use crate::{
    amount::Amount,
    common::Context,
    ledger::{
        Ledger,
        top_up::{TopUp, TopUpEvent},
    },
    message::{ChannelSnapshot, CurrentTopUp, Purchase, TopUpId, TopUpMessage, TopUpSummary},
};

impl Ledger {
    pub(in crate::ledger) fn top_up_summary(&self) -> TopUpSummary {
        let current = self.top_ups.current.as_ref().map(|top_up| CurrentTopUp {
            id: top_up.id,
            amount: top_up.amount,
            is_agreed: top_up.is_agreed(),
            promise: top_up.promise(),
            purchase: top_up.purchase,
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
        let is_signed = self.has_signed_top_up();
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
        if let Some(told) = told.as_mut().filter(|it| it.id.by_leader == leads) {
            self.check_own_purchase(ctx, told);
        }
        let known = self.top_ups.current.as_ref().map(|it| (it.id, it.purchase));
        if known != told.map(|it| (it.id, it.purchase)) {
            self.top_ups.fail(ctx, &format!("{reason}: the balance shows whether it was made"));
            self.top_ups.current = None;
        }
        let Some(told) = told else { return };
        let amount = self.state.top_up.map_or(told.amount, |announced| announced.amount);
        let top_up = self
            .top_ups
            .current
            .get_or_insert_with(|| TopUp::new(told.id, amount, true).bought(told.purchase));
        top_up.advance(TopUpEvent::Agreed);
        if let Some(step) = told.promise {
            top_up.advance(TopUpEvent::Promised(step));
        }
        // We may have sent the deposit, so it is void only once it has been recalled.
        if top_up.is_by_leader() == leads {
            top_up.advance(TopUpEvent::DepositWanted);
        }
        // A follower that sells deposits before its leader has the countersigned announcement.
        let may_have_sent = self.state.top_up.is_some() || (!leads && told.purchase.is_some());
        if self.life.is_stale() && may_have_sent {
            self.note_restore();
        }
    }

    /// Mends a top-up of ours of which an old copy of the store has lost a step. One that the peer
    /// has declined fails. One that the leader has accepted is taken up, or its announcement would
    /// block the ledger, but we deposit nothing for it.
    pub(crate) fn note_lost_top_up(&mut self, ctx: &mut Context, snapshot: &ChannelSnapshot) {
        let Some(summary) = snapshot.ledger.as_ref().filter(|it| it.turn == self.state.turn) else {
            return;
        };
        let (known, told) =
            (self.top_ups.current.as_ref().map(|it| it.id), summary.top_ups.current);
        let is_answered = |id: &TopUpId| {
            id.serial <= summary.top_ups.serials[self.me] && told.is_none_or(|it| it.id != *id)
        };
        if let Some(id) = known.filter(is_answered) {
            self.top_up_declined(ctx, id, "its reason was lost with an old copy of this store");
        }
        let next = self.top_ups.serials[self.me].saturating_add(1);
        let is_lost = |told: CurrentTopUp| told.id == TopUpId { by_leader: false, serial: next };
        if self.leads() || self.top_ups.current.is_some() || !told.is_some_and(is_lost) {
            return;
        }
        self.take_top_up_summary(ctx, &summary.top_ups);
        self.top_ups.serials[self.me] = next;
        self.cancel_top_up(ctx);
    }

    /// Sets the fee of a purchase to zero, unless we have signed for it and do not know it to have
    /// ended. Otherwise the peer could name any fee, or collect an old one again.
    fn check_own_purchase(&mut self, ctx: &Context, told: &mut CurrentTopUp) {
        let Some(purchase) = &mut told.purchase else { return };
        let (serial, last) = (told.id.serial, &mut self.top_ups.serials[self.me]);
        let is_known = self.top_ups.current.as_ref().is_some_and(|it| it.id == told.id);
        let amount = self.state.top_up.map_or(told.amount, |announced| announced.amount);
        if purchase.signer(self.id, serial) == Some(ctx.me())
            && purchase.amount == amount
            && (is_known || serial > *last)
        {
            *last = serial.max(*last);
        } else {
            *purchase = Purchase { fee: Amount::ZERO, ..*purchase };
        }
    }

    /// Whether the peer speaks of a top-up of ours that we know nothing of.
    pub(crate) fn is_unknown_top_up(&self, id: TopUpId, body: &TopUpMessage) -> bool {
        let is_known = self.top_ups.current.as_ref().is_some_and(|top_up| top_up.id == id);
        !is_known && *body == TopUpMessage::Accept
    }
}
