//! Begins the close of a payment channel, and owns how far a cash-out has got.
//!
//! A request to close travels left to the payer, and the payer's `Close` travels right with its last
//! voucher. Neither is needed: if they do not come in time, the payee cashes out with what it holds.

use serde::{Deserialize, Serialize};

use super::{Fundings, PaymentChannel, Side};
use crate::{
    common::{Context, Plan, Waiting},
    ledger::Related,
    message::{CashOut, LastVoucher, Message},
    state::Millis,
    voucher::Voucher,
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Closing {
    /// The `Close` that goes on to the right, or that the payee acts on. Only the first counts.
    pub(super) request: Option<Request>,
    pub(super) is_request_sent: bool,
    /// At the payee, when it gave the payer its statement.
    pub(super) stated_at: Option<Millis>,
    /// At a restored payee, the payer's highest voucher. It is void if we have cashed out, so it is
    /// counted only once our neighbour has answered.
    pub(super) shown: Option<Voucher>,
    /// When this node evicted the channel, or as a hub passed an eviction on.
    pub(super) evicted_at: Option<Millis>,
    /// The payee's own cash-out, or the one that we have accepted from the right.
    pub(super) cash_out: Option<CashOut>,
    /// We offer the left a removal at zero, whatever we pay or are owed.
    pub(super) is_written_off: bool,
    pub(super) left: OfferStage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(super) enum Request {
    ByPayer(LastVoucher),
    WithoutPayer,
}

/// How our cash-out stands with the neighbour on the left.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum OfferStage {
    #[default]
    Unsent,
    Sent,
    Accepted,
    /// The neighbour has written the channel off, and accepts only a removal at zero.
    Declined,
}

impl Closing {
    pub(super) fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    /// Whether we have agreed to a cash-out, and so must never unwind the channel.
    pub(super) fn is_bound(&self) -> bool {
        self.cash_out.is_some() || self.is_written_off
    }

    pub(super) fn last_voucher(&self) -> Option<LastVoucher> {
        if let Some(Request::ByPayer(last)) = self.request { Some(last) } else { None }
    }
}

impl PaymentChannel {
    /// Takes every step toward closing that the facts allow.
    pub(super) fn close(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        fundings: Fundings,
        plan: &mut Plan,
    ) {
        self.close_if_old(ctx, plan);
        self.close_if_unused(ctx, plan);
        self.evict_if_unused(ctx, others, plan);
        let is_on_chain = self.is_left_to_chain(ctx, others, fundings);
        if self.life.disputed.is_some() && !is_on_chain {
            self.life.want_close();
        }
        let Some(since) = self.life.closing(ctx) else { return };
        let may_agree = !is_on_chain && !self.unwinding && fundings.any_stands();
        if self.window.is_none() {
            self.close_by_final_state(ctx, may_agree, plan);
        } else {
            if may_agree {
                self.request_cash_out(ctx, since, plan);
                self.cash_out(ctx, since, plan);
            }
            self.pass_cash_out_on(ctx, others, fundings, since, plan);
        }
        let standing = self.hops_with(fundings).filter(|(_, funding)| funding.stands()).last();
        let Some((hop, _)) = standing.filter(|_| !is_on_chain) else { return };
        let is_agreed = self.agreed().is_some() || self.closing.is_bound();
        plan.waiting = Some(if ctx.blind {
            Waiting::Chain
        } else if is_agreed || self.life.aborted.is_some() {
            Waiting::Removal { ledger: hop.ledger, from: hop.peer }
        } else if self.awaits_statement() {
            Waiting::Statement { from: self.payee() }
        } else if self.window.is_some() {
            Waiting::CashOut { from: self.payee() }
        } else {
            self.missing_final_signatures()
        });
        self.escalate(ctx, others, fundings, since, is_agreed.then_some(hop.peer), plan);
    }

    /// As a hub, asks to close a channel that has reached the configured age. A hub sees no
    /// vouchers, so it cannot tell whether the channel is in use.
    fn close_if_old(&mut self, ctx: &Context, plan: &mut Plan) {
        if let (Some(opened_at), Some(age)) = (self.life.opened_at, ctx.close_idle_after)
            && !(self.is_payer() || self.is_payee() || self.life.is_ending())
            && plan.is_due(ctx, opened_at.saturating_add(age))
        {
            self.life.want_close();
        }
    }

    /// As a wallet, closes a channel that has bought requests and is no longer used, since its seller
    /// may have gone without cashing out.
    fn close_if_unused(&mut self, ctx: &Context, plan: &mut Plan) {
        if let (Some(used_at), Some(wait)) = (self.used_at, ctx.cash_out_idle_after)
            && ctx.is_wallet
            && self.is_payer()
            && !self.life.is_ending()
            && plan.is_due(ctx, ctx.expiry(used_at, wait.saturating_mul(2)))
        {
            self.life.want_close();
        }
    }

    /// Asks the neighbour on the left to have the payer close, once.
    pub(super) fn ask_left_to_close(&mut self, ctx: &mut Context) {
        // After an abort no request is needed, because the abort is passed on to the payer.
        let is_needed = self.life.aborted.is_none() && !self.close_request_sent;
        if let Some(hop) = self.hop(Side::Left).filter(|_| is_needed) {
            ctx.send(hop.peer, Message::CloseRequest { channel: self.id });
            self.close_request_sent = true;
        }
    }

    /// Decides what `Close` says, and sends it toward the payee.
    fn request_cash_out(&mut self, ctx: &mut Context, since: Millis, plan: &mut Plan) {
        if self.closing.cash_out.is_some() || !self.funded.signatures.has(self.me) {
            return;
        }
        if self.closing.request.is_none() {
            self.closing.request = match self.is_payer() {
                true => self.last_voucher(ctx, plan).map(Request::ByPayer),
                false => {
                    self.has_waited_for_payer(ctx, since, plan).then_some(Request::WithoutPayer)
                }
            };
        }
        if self.closing.request.is_some() && !self.closing.is_request_sent {
            self.send_close(ctx);
            self.closing.is_request_sent = true;
        }
    }

    fn last_voucher(&mut self, ctx: &mut Context, plan: &mut Plan) -> Option<LastVoucher> {
        let is_ready = self.funded.signatures.is_complete()
            && self.knows_total(ctx, plan)
            && self.knows_owed(ctx, plan);
        is_ready.then(|| LastVoucher {
            voucher: self.voucher_for(self.owed(), &ctx.signer),
            returned: self.total.saturating_sub(self.owed()),
            owed: self.signed_statement(),
        })
    }

    /// Gives the payer a moment to close, so that payments still on their way are included.
    fn has_waited_for_payer(&mut self, ctx: &mut Context, since: Millis, plan: &mut Plan) -> bool {
        if self.closing.evicted_at.is_some() {
            return true;
        }
        // A payer that has asked for the statement is closing, and waits for our answer.
        if self.is_statement_due() {
            return false;
        }
        if self.closing.stated_at.is_none() {
            self.ask_left_to_close(ctx);
        }
        let since = since.max(ctx.awake_since).max(self.closing.stated_at.unwrap_or_default());
        plan.is_due(ctx, since.saturating_add(ctx.grace() / 10))
    }

    fn send_close(&self, ctx: &mut Context) {
        if let Some(hop) = self.hop(Side::Right) {
            let last = self.closing.last_voucher().map(Box::new);
            let is_also_evicted = last.is_some() && self.closing.evicted_at.is_some();
            ctx.send(hop.peer, Message::Close { channel: self.id, last });
            if is_also_evicted {
                ctx.send(hop.peer, Message::Close { channel: self.id, last: None });
            }
        }
    }

    /// Only the payee checks the last voucher, since a hub does nothing but pass it on.
    pub(super) fn receive_close(&mut self, ctx: &Context, last: Option<&LastVoucher>) {
        if self.life.phase.has_ended() {
            return;
        }
        if last.is_none() && !self.is_payee() {
            self.note_eviction(ctx);
        }
        if self.closing.request.is_some() {
            return;
        }
        let last = last.filter(|last| !self.is_payee() || self.is_claimable(&last.voucher));
        self.closing.request = Some(last.map_or(Request::WithoutPayer, |it| Request::ByPayer(*it)));
        self.life.want_close();
    }

    /// Sends a restored neighbour the steps of the close again, since it may have lost them.
    pub(super) fn repeat_closing(&self, ctx: &mut Context, side: Side) {
        match side {
            _ if self.life.phase.has_ended() => {}
            Side::Right if self.closing.is_request_sent => self.send_close(ctx),
            Side::Left if self.closing.left != OfferStage::Unsent => self.send_offer(ctx),
            _ => {}
        }
    }
}
