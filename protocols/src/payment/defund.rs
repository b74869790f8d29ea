//! Virtual defund: the payer resolves its vouchers into a final state, which is signed from left
//! to right and comes back whole. Each hop then removes its guarantee by it.

use super::{Finale, Fundings, Payment, Side};
use crate::{Amount, Channels, Context, Message, Plan, Signed, Waiting, channel::Round};

impl Payment {
    /// What the final state pays, once all have signed it.
    pub fn agreed(&self) -> Option<Amount> {
        let finale = self.finale.as_ref().filter(|finale| finale.relay.round.is_complete());
        finale.map(|finale| finale.paid)
    }

    pub(super) fn has_signed_final(&self) -> bool {
        self.finale.as_ref().is_some_and(|finale| finale.relay.round.has(self.me))
    }

    pub(super) fn receive_final(&mut self, side: Side, signed: &Signed) -> Result<(), String> {
        // An honest payer closes only once it has our turn 1.
        if !self.funded.was_sent(if self.is_payer() { Side::Right } else { Side::Left }) {
            return Err("the channel was never funded here".into());
        }
        let finale = match &self.finale {
            Some(finale) => finale.clone(),
            None if side == Side::Left => {
                let paid = signed.state.outcome.allocations().get(1).map(|payee| payee.amount);
                let paid = paid.filter(|paid| *paid <= self.amount);
                let paid = paid.ok_or("the final state pays more than the channel holds")?;
                Finale::like(signed, paid, self.len())
            }
            None => return Err("a final state starts at the payer".into()),
        };
        let relay = self.absorbed(&finale.relay, side, signed, &self.final_state(finale.paid))?;
        let came_late = finale.came_late || (self.agreed().is_none() && !self.is_negotiable());
        self.finale = Some(Finale { relay, came_late, ..finale });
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
        others: &dyn Channels,
        fundings: Fundings,
        plan: &mut Plan,
    ) {
        self.close_if_idle(ctx, plan);
        let Some(since) = self.life.closing(ctx) else { return };
        if self.is_negotiable() && !self.unwinding && fundings.any_stands() {
            self.request_final(ctx);
            self.sign_final(ctx, plan);
        }
        let paid = self.finale.as_ref().map_or(Amount::ZERO, |finale| finale.paid);
        self.pass_on(
            ctx,
            |this| Some(&mut this.finale.as_mut()?.relay),
            |this| this.final_state(paid),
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
            let unsigned = Round::new(self.len());
            let round = self.finale.as_ref().map_or(&unsigned, |finale| &finale.relay.round);
            round.waiting(&self.fixed, self.me, "the final state")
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

    /// A hub sees no vouchers, so age is all that it can go by.
    fn close_if_idle(&mut self, ctx: &Context, plan: &mut Plan) {
        if let (Some(opened_at), Some(age)) = (self.life.opened_at, ctx.close_idle_after)
            && !(self.is_payer() || self.is_payee() || self.life.is_ending())
            && plan.is_due(ctx, opened_at.saturating_add(age))
        {
            self.life.want_close();
        }
    }

    fn request_final(&mut self, ctx: &mut Context) {
        if !self.is_enforceable() {
            return self.ask_payer_to_close(ctx);
        }
        // An abort reaches the payer by itself.
        let is_needed = self.finale.is_none() && self.life.aborted.is_none();
        if let Some(hop) = self.hop(Side::Left).filter(|_| is_needed && !self.close_request_sent) {
            ctx.send(hop.peer, Message::CloseRequest { channel: self.id });
            self.close_request_sent = true;
        }
    }

    /// A final state is kept only after our own turn 1, and only with every signature to our left.
    fn sign_final(&mut self, ctx: &mut Context, plan: &mut Plan) {
        let is_due = self.is_payer() && self.finale.is_none() && self.funded.round.is_complete();
        if is_due && self.knows_total(ctx, plan) && self.knows_owed(ctx, plan) {
            self.finale = Some(Finale {
                owed: self.signed_statement(),
                ..Finale::new(self.owed(), self.len())
            });
        }
        let Some(paid) = self.finale.as_ref().map(|finale| finale.paid) else { return };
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
        let state = self.final_state(paid);
        if let Some(finale) = &mut self.finale {
            finale.relay.round.sign(self.me, &ctx.signer, self.id, &state);
        }
    }
}
