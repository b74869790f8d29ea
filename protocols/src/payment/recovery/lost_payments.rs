//! Catches up the total of a channel whose record came from the node's guardians. Its states are
//! exact, so it stays open, but its last payments may be missing. Only the other end knows them.

use serde::{Deserialize, Serialize};

use crate::{
    amount::Amount,
    common::{Context, Plan},
    ids::Address,
    message::{ChannelSnapshot, Message, Recovery},
    payment::{PaymentChannel, VoucherSource},
    state::Millis,
};

/// The last restore from guardians. It is kept for good, since a forgotten voucher can turn up at
/// any time, and is then no sign of an old copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::payment) struct Restored {
    /// Also the round of our question.
    at: Millis,
    inquiry: Inquiry,
    /// Whether this run has asked.
    #[serde(skip)]
    is_sent: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Inquiry {
    Open,
    /// The payee has waited long enough, and goes on without the answer.
    GivenUp,
    Over,
}

impl PaymentChannel {
    /// Notes that the record may lack payments. A hub's has none.
    pub fn note_restore(&mut self, ctx: &Context) {
        if self.far_end().is_some() && !self.life.phase.has_ended() {
            let at = self.restored.map_or(ctx.now, |last| ctx.now.max(last.at + 1));
            self.restored = Some(Restored { at, inquiry: Inquiry::Open, is_sent: false });
        }
    }

    /// When the record was last restored from guardians.
    pub fn restored_at(&self) -> Option<Millis> {
        self.restored.map(|restored| restored.at)
    }

    /// The other end, until it has shown the payments that a restore may have lost.
    pub fn awaits_total_from(&self) -> Option<Address> {
        let is_given_up = self.restored.is_some_and(|it| it.inquiry == Inquiry::GivenUp);
        self.lacks_total_from().filter(|_| !is_given_up)
    }

    /// Like [`PaymentChannel::awaits_total_from`], but also once a payee has stopped waiting.
    pub fn lacks_total_from(&self) -> Option<Address> {
        let is_unanswered = self.restored.is_some_and(|it| it.inquiry != Inquiry::Over);
        self.far_end().filter(|_| is_unanswered && !self.life.is_stale())
    }

    /// Asks the other end, once in each run. A payee stops waiting after `wait_for_absent`.
    pub(in crate::payment) fn ask_for_total(&mut self, ctx: &mut Context, plan: &mut Plan) {
        let is_live = self.life.has_opened() && !self.life.phase.has_ended();
        let (peer, is_payee) = (self.lacks_total_from().filter(|_| is_live), self.is_payee());
        let Some((peer, Restored { at, inquiry, is_sent })) = peer.zip(self.restored.as_mut())
        else {
            return;
        };
        let may_give_up = is_payee && *inquiry == Inquiry::Open;
        if may_give_up && plan.is_due(ctx, ctx.expiry(*at, ctx.wait_for_absent)) {
            *inquiry = Inquiry::GivenUp;
        }
        if !std::mem::replace(is_sent, true) {
            ctx.send(peer, Message::Recovery(Recovery::Ask { channel: self.id, round: Some(*at) }));
        }
    }

    /// Whether a close need not wait for the other end's answer any longer.
    pub(in crate::payment) fn has_waited_for_total(&self, ctx: &Context, plan: &mut Plan) -> bool {
        let asked_at = self.awaits_total_from().and(self.restored_at());
        let asked_at = asked_at.filter(|_| self.life.has_opened());
        asked_at.is_none_or(|at| plan.is_due(ctx, ctx.expiry(at, ctx.wait_for_absent)))
    }

    /// Takes the voucher that the other end shows. A payee also takes the payer's word for what
    /// requests have spent, since it may have served some and lost their charges.
    pub fn take_total(
        &mut self,
        ctx: &Context,
        from: Address,
        round: Option<u64>,
        snapshot: &ChannelSnapshot,
    ) {
        if self.restored.is_none() || self.far_end() != Some(from) || !self.life.has_opened() {
            return;
        }
        let is_answer = round.is_some_and(|round| self.end_inquiry(from, round));
        // A payer's node shows every voucher that it has signed, also those that a caller has yet to
        // bring. Once the payee has caught up, only that caller's may count.
        if self.is_total_fixed() || (self.is_payee() && !is_answer) {
            return;
        }
        let before = self.credit();
        let voucher = self.better_voucher(snapshot);
        voucher.inspect(|voucher| self.adopt(ctx, voucher, VoucherSource::Payer));
        let credit = match self.is_payer() {
            true => before,
            false => self.total.saturating_sub(self.as_plain(snapshot.spent)),
        };
        self.lower_credit(credit);
    }

    /// Ends the inquiry that this round belongs to, and says whether there was one.
    pub(super) fn end_inquiry(&mut self, peer: Address, round: u64) -> bool {
        let is_awaited = self.lacks_total_from() == Some(peer);
        let restored = self.restored.as_mut().filter(|it| is_awaited && it.at == round);
        restored.map(|it| it.inquiry = Inquiry::Over).is_some()
    }

    /// For a snapshot: the part of the payer's total that, by its own count, is not credit.
    pub(super) fn spent_by_payer(&self) -> Amount {
        if self.is_payer() { self.total.saturating_sub(self.credit()) } else { Amount::ZERO }
    }
}
