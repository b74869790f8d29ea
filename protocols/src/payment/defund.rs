//! Closes a payment channel that has no claim window: one under the first app, or in go-nitro's
//! dialect. The payer turns its vouchers into a final state, which collects signatures on its way
//! to the payee and then returns with all of them. Each hop then removes its guarantee.
//!
//! This module owns the final state, and starts a dispute if it pays the payee too little.

use super::{FinalState, PaymentChannel, Side};
use crate::{
    amount::Amount,
    common::{Context, Plan, SignatureSet, Waiting},
    message::Signed,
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
        if self.window.is_some() {
            return Err("the channel closes by a cash-out, and has no final state".into());
        }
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

    pub(super) fn close_by_final_state(
        &mut self,
        ctx: &mut Context,
        may_agree: bool,
        plan: &mut Plan,
    ) {
        if may_agree {
            if self.is_go_nitro() {
                self.ask_payer_to_close(ctx);
            } else if self.final_state.is_none() {
                self.ask_left_to_close(ctx);
            }
            self.sign_final(ctx, plan);
        }
        let paid = self.final_state.as_ref().map_or(Amount::ZERO, |it| it.paid);
        self.pass_on(
            ctx,
            |this| Some(&mut this.final_state.as_mut()?.relay),
            |this| this.closing_state(paid),
        );
    }

    pub(super) fn missing_final_signatures(&self) -> Waiting {
        let unsigned = SignatureSet::new(self.len());
        let set = self.final_state.as_ref().map_or(&unsigned, |it| &it.relay.signatures);
        set.waiting(&self.fixed, self.me, "the final state")
    }

    /// Signs the final state, which the payer also makes. A final state that pays less than we are
    /// owed starts a dispute.
    fn sign_final(&mut self, ctx: &mut Context, plan: &mut Plan) {
        let is_due =
            self.is_payer() && self.final_state.is_none() && self.funded.signatures.is_complete();
        if is_due && self.knows_total(ctx, plan) && self.knows_owed(ctx, plan) {
            self.final_state = Some(FinalState {
                owed: self.signed_statement().map(Box::new),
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
            let [paid, owed] = ctx.symbols.show_all([paid, owed], self.asset);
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
