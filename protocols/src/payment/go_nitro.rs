//! How a payment channel differs in go-nitro's dialect. It owns no state. The rest of `payment`
//! branches on the dialect only through `PaymentChannel::is_go_nitro`.
//!
//! Each participant sends its own signatures to all the others. Nothing can go to the chain, and
//! a guarantee is removed only by a final state. So a signature on turn 0 is a promise: a channel
//! that is given up and then funded after all is opened in full, and closed at once.

use super::{FinalState, Fundings, Hop, PaymentChannel, Relay};
use crate::{
    common::{Context, Plan, Receipt},
    dialect::Dialect,
    ids::Address,
    ledger::{Funding, Related},
    message::{Change, Message, Signed},
    outcome::{Allocation, Outcome},
    state::VariablePart,
};

impl Outcome {
    /// A native payment outcome as go-nitro lays it out.
    pub(super) fn with_plain_allocations(mut self) -> Self {
        let allocations = self.0.iter_mut().flat_map(|asset| &mut asset.allocations);
        allocations.for_each(|allocation| allocation.kind = Allocation::SIMPLE);
        self
    }
}

impl PaymentChannel {
    /// Whether the channel could be settled on chain.
    pub fn is_enforceable(&self) -> bool {
        !self.is_go_nitro()
    }

    /// The seam: each place where the dialect changes what a payment channel does asks this.
    pub(super) fn is_go_nitro(&self) -> bool {
        !Dialect::of_payment_app(self.fixed.app).is_native()
    }

    /// Whether the channel can still end by agreement. In go-nitro's dialect it has no other way.
    pub(super) fn is_negotiable(&self) -> bool {
        self.life.disputed.is_none() || !self.is_enforceable()
    }

    pub(super) fn receive_broadcast(
        &mut self,
        ctx: &Context,
        sender: usize,
        message: &Message,
    ) -> Receipt {
        match message {
            Message::Voucher(voucher) if sender == 0 && self.is_payee() => {
                self.receive_voucher(ctx, voucher)
            }
            Message::Signatures { state, .. } if state.state.is_final => {
                self.gather_final(sender, state)
            }
            Message::Signatures { state, .. } => self.gather_opening(state).into(),
            Message::CloseRequest { .. } if self.is_payer() => {
                self.life.want_close();
                Receipt::Taken
            }
            // Turn 0 funds nothing without the sender's signature. Should it sign after all, a
            // leader's queue may jam, which no message of this dialect can prevent.
            Message::Abort { reason, .. } if !self.proposed.signatures.has(sender) => {
                self.life.abort(ctx, reason);
                self.hops.iter_mut().flatten().for_each(|hop| hop.peer_released = true);
                Receipt::Taken
            }
            _ => Receipt::refused("that participant sends no such message on a payment channel"),
        }
    }

    /// `relay` with the others' signatures added, if they are on the state that we expect.
    fn gathered(
        &self,
        relay: &Relay,
        signed: &Signed,
        expected: &VariablePart,
    ) -> Result<Relay, String> {
        signed.state.must_be(expected)?;
        let (mut relay, hash) = (relay.clone(), expected.hash(self.id));
        for others in [0..self.me, self.me + 1..self.len()] {
            relay.signatures.absorb(&self.fixed, hash, &signed.signatures, others)?;
        }
        Ok(relay)
    }

    fn gather_opening(&mut self, signed: &Signed) -> Result<(), String> {
        let state = self.opening_state(signed.state.turn.min(1));
        if state.turn == 0 {
            self.proposed = self.gathered(&self.proposed, signed, &state)?;
        } else {
            self.funded = self.gathered(&self.funded, signed, &state)?;
        }
        Ok(())
    }

    fn gather_final(&mut self, sender: usize, signed: &Signed) -> Receipt {
        if !self.funded.signatures.has(self.me) {
            return Receipt::refused("the channel was never funded here");
        }
        let final_state = match &self.final_state {
            Some(final_state) => final_state.clone(),
            None if sender == 0 => {
                let paid = signed.state.outcome.allocations().get(1).map(|payee| payee.amount);
                let Some(paid) = paid.filter(|paid| *paid <= self.amount) else {
                    return Receipt::refused("the final state pays more than the channel holds");
                };
                FinalState::new(paid, self.len())
            }
            None if self.is_payer() => {
                return Receipt::refused("a final state starts at the payer");
            }
            None => return Receipt::Early(self.id),
        };
        match self.gathered(&final_state.relay, signed, &self.closing_state(final_state.paid)) {
            Ok(relay) if relay.signatures.has(0) => {
                self.final_state = Some(FinalState { relay, ..final_state })
            }
            Ok(_) => return Receipt::refused("the payer's signature is missing"),
            Err(reason) => return Receipt::Refused(reason),
        }
        self.life.want_close();
        Receipt::Taken
    }

    /// Sends our signature on the state that `select` picks to those who are due it.
    ///
    /// Turn 0 goes to a participant only once all before it have signed. go-nitro panics at a
    /// channel for which it has no ledger, and its neighbour's signature shows that it has one.
    pub(super) fn broadcast(
        &mut self,
        ctx: &mut Context,
        select: fn(&mut Self) -> Option<&mut Relay>,
        state: impl Fn(&Self) -> VariablePart,
    ) {
        let (me, len) = (self.me, self.len());
        let Some(relay) =
            select(self).filter(|relay| relay.signatures.has(me) && relay.reached < len)
        else {
            return;
        };
        let (set, from) = (relay.signatures.clone(), relay.reached);
        let state = set.signed(state(self), me..me + 1);
        let is_due = |to: &usize| state.state.turn > 0 || set.has_all(0..*to);
        for to in (from..len).take_while(is_due) {
            if to != me {
                if state.state.is_final && to + 1 == len {
                    self.relay_funding(ctx, to);
                }
                let message = Message::Signatures { channel: self.id, state: state.clone() };
                ctx.send(self.fixed.participants[to], message);
            }
            select(self).into_iter().for_each(|relay| relay.reached = to + 1);
        }
    }

    /// Sends all signatures on turn 1. A go-nitro payer or payee panics if a close arrives before
    /// one of them.
    fn relay_funding(&self, ctx: &mut Context, to: usize) {
        let state = self.funded.signatures.signed(self.opening_state(1), 0..self.len());
        ctx.send(self.fixed.participants[to], Message::Signatures { channel: self.id, state });
    }

    /// Shows a ledger's follower the signatures that a change rests on. Otherwise a third
    /// participant could jam the ledger, by giving its signature to the leader alone.
    pub(super) fn relay_justification(&self, ctx: &mut Context, follower: Address, change: Change) {
        let (relay, state) = match (change, &self.final_state) {
            _ if self.len() == 2 => return,
            (Change::Add { .. }, _) => (&self.proposed, self.opening_state(0)),
            (_, Some(final_state)) => (&final_state.relay, self.closing_state(final_state.paid)),
            (_, None) => return,
        };
        let state = relay.signatures.signed(state, 0..self.len());
        ctx.send(follower, Message::Signatures { channel: self.id, state });
    }

    pub(super) fn ask_payer_to_close(&mut self, ctx: &mut Context) {
        let is_needed = !self.is_payer() && self.final_state.is_none() && !self.close_request_sent;
        if is_needed && self.funded.signatures.is_complete() {
            self.relay_funding(ctx, 0);
            ctx.send(self.payer(), Message::CloseRequest { channel: self.id });
            self.close_request_sent = true;
        }
    }

    /// After an abort, releases the reservations if no peer can still add their guarantees.
    /// Otherwise it goes on opening, since only a final state can remove the guarantees again.
    pub(super) fn finish_aborted(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        mut fundings: Fundings,
    ) -> Fundings {
        if self.life.aborted.is_none() {
            return fundings;
        }
        let is_promised = self.proposed.signatures.has(self.me);
        // Without its other hop a hub never signs turn 1, so a guarantee would stay for ever.
        let is_doomed = self.hops_with(fundings).any(|(_, funding)| funding == Funding::Gone);
        let is_free = |hop: &Hop| hop.peer_released || !is_promised || (hop.leads && is_doomed);
        for (hop, funding) in self.hops.iter().zip(&mut fundings.0) {
            if let Some(hop) = hop.filter(|hop| !hop.was_added() && is_free(hop))
                && let Some(ledger) = others.ledger_mut(hop.ledger)
            {
                ledger.release(self.id);
                *funding = Funding::Gone;
                ctx.wake(hop.ledger);
            }
        }
        if is_promised {
            self.sign_opening(ctx, fundings, &mut Plan::default());
            self.broadcast(ctx, |this| Some(&mut this.funded), |this| this.opening_state(1));
        }
        fundings
    }
}
