//! Closes a payment channel by agreement (virtual defund). The payer turns its vouchers into a
//! final state, which collects signatures on its way to the payee and then returns with all of
//! them. Each hop then removes its guarantee.
//!
//! This module owns the final state, and starts a dispute if the others do not sign in time.

use super::{FinalState, Fundings, PaymentChannel, Side};
use crate::{
    amount::Amount,
    common::{Context, Plan, SignatureSet, Waiting},
    ledger::Related,
    message::{Message, Signed},
};

impl PaymentChannel {
    /// What the final state pays, once all have signed it.
    pub fn agreed(&self) -> Option<Amount> {
        let final_state = self.final_state.as_ref().filter(|it| it.relay.signatures.is_complete());
        final_state.map(|it| it.paid)
    }

    pub(super) fn has_signed_final(&self) -> bool {
        self.final_state.as_ref().is_some_and(|it| it.relay.signatures.has(self.me))
    }

    pub(super) fn receive_final(&mut self, side: Side, signed: &Signed) -> Result<(), String> {
        // An honest payer closes only once it has our turn 1.
        if !self.funded.was_sent(if self.is_payer() { Side::Right } else { Side::Left }) {
            return Err("the channel was never funded here".into());
        }
        let final_state = match &self.final_state {
            Some(final_state) => final_state.clone(),
            None if side == Side::Left => {
                let paid = signed.state.outcome.allocations().get(1).map(|payee| payee.amount);
                let paid = paid.filter(|paid| *paid <= self.amount);
                let paid = paid.ok_or("the final state pays more than the channel holds")?;
                FinalState::like(signed, paid, self.len())
            }
            None => return Err("a final state starts at the payer".into()),
        };
        let relay =
            self.absorbed(&final_state.relay, side, signed, &self.closing_state(final_state.paid))?;
        let came_late = final_state.came_late || (self.agreed().is_none() && !self.is_negotiable());
        self.final_state = Some(FinalState { relay, came_late, ..final_state });
        self.life.want_close();
        Ok(())
    }

    /// Whether a close that times out waits for the operator, in place of a dispute.
    pub fn defers_dispute(&self) -> bool {
        self.defers_dispute
    }

    pub fn defer_dispute(&mut self, defers: bool) {
        self.defers_dispute = defers;
    }

    pub(super) fn defund(
        &mut self,
        ctx: &mut Context,
        others: &dyn Related,
        fundings: Fundings,
        plan: &mut Plan,
    ) {
        self.close_if_idle(ctx, plan);
        let Some(since) = self.life.closing(ctx) else { return };
        if self.is_negotiable() && !self.unwinding && fundings.any_stands() {
            self.request_final(ctx);
            self.sign_final(ctx, plan);
        }
        let paid = self.final_state.as_ref().map_or(Amount::ZERO, |it| it.paid);
        self.pass_on(
            ctx,
            |this| Some(&mut this.final_state.as_mut()?.relay),
            |this| this.closing_state(paid),
        );

        let standing = self.hops_with(fundings).filter(|(_, funding)| funding.stands()).last();
        let Some((hop, _)) = standing.filter(|_| self.is_negotiable()) else { return };
        plan.waiting = Some(if ctx.blind {
            Waiting::Chain
        } else if self.agreed().is_some() || self.life.aborted.is_some() {
            Waiting::Removal { ledger: hop.ledger, from: hop.peer }
        } else if self.awaits_statement() {
            Waiting::Statement { from: self.payee() }
        } else {
            let unsigned = SignatureSet::new(self.len());
            let set = self
                .final_state
                .as_ref()
                .map_or(&unsigned, |final_state| &final_state.relay.signatures);
            set.waiting(&self.fixed, self.me, "the final state")
        });
        let may_dispute = !ctx.blind && self.is_enforceable() && !self.life.is_stale();
        if may_dispute && plan.is_due(ctx, ctx.expiry(since, ctx.timeout)) {
            let blocks_close = |id| others.ledger(id).is_some_and(|it| it.life.close_wanted);
            if self.defers_dispute && !self.ledgers().any(blocks_close) {
                plan.waiting = Some(Waiting::Operator);
            } else {
                self.life.dispute(ctx, &plan.timed_out(ctx));
            }
        }
    }

    /// As a hub, asks to close a channel that has reached the configured age. A hub sees no
    /// vouchers, so it cannot tell whether the channel is in use.
    fn close_if_idle(&mut self, ctx: &Context, plan: &mut Plan) {
        if let (Some(opened_at), Some(age)) = (self.life.opened_at, ctx.close_idle_after)
            && !(self.is_payer() || self.is_payee() || self.life.is_ending())
            && plan.is_due(ctx, opened_at.saturating_add(age))
        {
            self.life.want_close();
        }
    }

    fn request_final(&mut self, ctx: &mut Context) {
        if self.is_go_nitro() {
            return self.ask_payer_to_close(ctx);
        }
        // After an abort no request is needed, because the abort is passed on to the payer.
        let is_needed = self.final_state.is_none() && self.life.aborted.is_none();
        if let Some(hop) = self.hop(Side::Left).filter(|_| is_needed && !self.close_request_sent) {
            ctx.send(hop.peer, Message::CloseRequest { channel: self.id });
            self.close_request_sent = true;
        }
    }

    /// Signs the final state, which the payer also makes. A final state that pays less than we are
    /// owed starts a dispute.
    fn sign_final(&mut self, ctx: &mut Context, plan: &mut Plan) {
        let is_due =
            self.is_payer() && self.final_state.is_none() && self.funded.signatures.is_complete();
        if is_due && self.knows_total(ctx, plan) && self.knows_owed(ctx, plan) {
            self.final_state = Some(FinalState {
                owed: self.signed_statement(),
                ..FinalState::new(self.owed(), self.len())
            });
        }
        let Some(paid) = self.final_state.as_ref().map(|it| it.paid) else { return };
        // While blind, the payee may have parked a voucher that it has yet to count.
        if self.has_signed_final() || self.waives() || (self.is_payee() && ctx.blind) {
            return;
        }
        let owed = self.owed().min(self.forgotten_statement().unwrap_or(Amount::MAX));
        if paid < owed {
            let reason = format!(
                "the payer's final state pays {paid}, below the {owed} that its vouchers owe"
            );
            return self.life.dispute(ctx, &reason);
        }
        let state = self.closing_state(paid);
        if let Some(final_state) = &mut self.final_state {
            final_state.relay.signatures.sign(self.me, &ctx.signer, self.id, &state);
        }
    }
}
