//! Opens a payment channel (virtual fund): all sign turn 0, each hop adds a guarantee, and all sign
//! turn 1. It owns the signatures on those two turns, and reserves capacity in our ledgers.

use super::{Fees, Fundings, Hop, PaymentChannel, Relay, Side};
use crate::{
    amount::Amount,
    common::{Context, Lifecycle, Plan, Terms, Waiting, Watch},
    ids::{Address, ChannelId, Hash},
    ledger::{Funding, Related},
    message::{Message, Signed},
    state::{FixedPart, VariablePart},
};

/// A payment channel that has been checked whole, and has no ledgers yet.
#[derive(Debug)]
pub struct Offer(pub(super) PaymentChannel);

impl Offer {
    /// `fixed.challenge_duration` is the time that the participants have to react on chain. Under
    /// the claim app that becomes the window, and the adjudicator needs to wait only a second.
    pub fn new(
        ctx: &Context,
        terms: &Terms,
        mut fixed: FixedPart,
        asset: Address,
        amount: Amount,
    ) -> Result<Self, String> {
        terms.check_payment_app()?;
        let app = terms.network.payment_app;
        if terms.network.takes_claims && fixed.app != app {
            return Err(format!(
                "the payment app is {}, not {app}: a node on the first app needs to restart with \
                 --payment-app {app}",
                fixed.app
            ));
        }
        terms.check(&fixed, terms.network.payment_app, asset)?;
        let takes_claims = terms.network.takes_claims;
        let window = takes_claims.then(|| std::mem::replace(&mut fixed.challenge_duration, 1));
        if amount.is_zero() {
            return Err("a payment channel needs an amount above zero".into());
        }
        let participants = fixed.participants.len();
        Ok(Self(PaymentChannel {
            id: fixed.id(),
            me: fixed.index_of(ctx.me()).ok_or("the recipient is not a participant")?,
            fixed,
            asset,
            amount,
            window,
            life: Lifecycle::new(ctx.now),
            hops: [None; 2],
            fees: Fees::default(),
            proposed: Relay::new(participants),
            funded: Relay::new(participants),
            final_state: None,
            closing: Default::default(),
            used_at: None,
            replaces: None,
            replaced_by: None,
            total: Amount::ZERO,
            voucher: None,
            credit: Default::default(),
            restored: None,
            voucher_due: false,
            defers_dispute: false,
            close_request_sent: false,
            unwinding: false,
            watch: Watch::default(),
            redemption: None,
            finalized_at: None,
            ledgers_at_end: None,
            paid_at_end: None,
        }))
    }

    /// The channel that a peer has shown with this opening state.
    pub(super) fn shown(
        ctx: &Context,
        terms: &Terms,
        fixed: &FixedPart,
        opening: &VariablePart,
    ) -> Result<Self, String> {
        let ([asset], [payer, payee]) = (&opening.outcome.0[..], opening.outcome.allocations())
        else {
            return Err("a payment channel has one asset and two allocations".into());
        };
        let amount = payer.amount.checked_add(payee.amount).ok_or("the sum exceeds 256 bits")?;
        let window = opening.app_data[..].try_into().ok().map(|word| Amount::from_word(Hash(word)));
        let challenge_duration =
            window.and_then(Amount::to_u64).unwrap_or(fixed.challenge_duration);
        let asked = FixedPart { challenge_duration, ..fixed.clone() };
        let offer = Self::new(ctx, terms, asked, asset.asset, amount)?;
        if offer.0.fixed != *fixed {
            return Err("the challenge duration does not suit the payment app".into());
        }
        Ok(offer)
    }

    pub fn from_proposal(
        ctx: &Context,
        terms: &Terms,
        from: Address,
        fixed: &FixedPart,
        signed: &Signed,
    ) -> Result<Self, String> {
        let Self(mut payment) = Self::shown(ctx, terms, fixed, &signed.state)?;
        if payment.me == 0 || fixed.participants[payment.me - 1] != from {
            return Err("only the participant before proposes a payment channel".into());
        }
        let state = payment.opening_state(0);
        payment.proposed = payment.absorbed(&payment.proposed, Side::Left, signed, &state)?;
        Ok(Self(payment))
    }

    pub fn id(&self) -> ChannelId {
        self.0.id
    }

    pub fn participants(&self) -> &[Address] {
        &self.0.fixed.participants
    }

    /// Names the evicted channel that this one replaces, for the hubs ahead.
    pub fn replacing(mut self, old: Option<ChannelId>) -> Self {
        self.0.replaces = old;
        self
    }

    pub fn asset(&self) -> Address {
        self.0.asset
    }

    pub fn amount(&self) -> Amount {
        self.0.amount
    }

    /// What we charge, as a hub, and the most that the hubs after us may.
    pub fn with_fees(mut self, own: Amount, allowed: Amount) -> Self {
        let has_hub_ahead = self.0.me + 2 < self.0.len() && !self.0.is_go_nitro();
        self.0.fees = Fees::new(own, if has_hub_ahead { allowed } else { Amount::ZERO });
        self
    }

    /// What the party to our left must have to spare.
    pub fn cost(&self) -> Amount {
        self.0.amount.saturating_add(self.0.fees.on_hop(Side::Left))
    }

    /// The participant after us, unless we are the payee.
    pub fn next(&self) -> Option<Address> {
        self.0.fixed.participants.get(self.0.me + 1).copied()
    }

    /// Reserves the amount in the ledgers to our left and right, which have room for it. Turn 0
    /// is signed when the channel is cranked.
    pub fn reserve(
        self,
        ctx: &mut Context,
        others: &mut dyn Related,
        ledgers: [Option<ChannelId>; 2],
    ) -> PaymentChannel {
        let Self(mut payment) = self;
        for (side, id) in Side::BOTH.into_iter().zip(ledgers) {
            let Some(ledger) = id.and_then(|id| others.ledger_mut(id)) else { continue };
            let left = if side == Side::Left { ledger.counterparty() } else { ctx.me() };
            ledger.reserve(payment.id, left, payment.amount);
            ledger.price(payment.id, payment.fees.on_hop(side));
            payment.hops[side as usize] = Some(Hop::new(ledger));
            ctx.wake(ledger.id);
        }
        payment
    }
}

impl PaymentChannel {
    /// Takes signatures on turn 0 or 1, even after giving up, since we need them to free a
    /// guarantee on chain.
    pub(super) fn receive_opening(&mut self, side: Side, signed: &Signed) -> Result<(), String> {
        let state = self.opening_state(signed.state.turn.min(1));
        if state.turn == 0 {
            self.proposed = self.absorbed(&self.proposed, side, signed, &state)?;
        } else {
            self.funded = self.absorbed(&self.funded, side, signed, &state)?;
        }
        Ok(())
    }

    pub(super) fn fund(&mut self, ctx: &mut Context, fundings: Fundings, plan: &mut Plan) {
        let is_opening = self.life.is_opening();
        if is_opening {
            self.sign_opening(ctx, fundings, plan);
        }
        // Signatures are passed on even after giving up: others may have signed guarantees that
        // they can free on chain only with them.
        self.pass_on(ctx, |this| Some(&mut this.proposed), |this| this.opening_state(0));
        self.pass_on(ctx, |this| Some(&mut this.funded), |this| this.opening_state(1));
        if !is_opening {
            return;
        }
        if self.funded.signatures.is_complete() {
            self.life.open(ctx);
            *plan = Plan::default();
            // The payee needs turn 1 to redeem a voucher, so we send it directly in case a hub does
            // not.
            if self.is_payer() && self.len() > 2 {
                let state = self.funded.signatures.signed(self.opening_state(1), 0..self.len() - 1);
                ctx.send(self.payee(), Message::Signatures { channel: self.id, state });
            }
            return;
        }
        ctx.woken.extend(self.ledgers());
        plan.waiting
            .get_or_insert_with(|| self.funded.signatures.waiting(&self.fixed, self.me, "turn 1"));
        if plan.is_due(ctx, ctx.expiry(self.life.created_at, ctx.timeout)) {
            self.life.abort(ctx, &plan.timed_out(ctx));
        }
    }

    pub(super) fn sign_opening(&mut self, ctx: &mut Context, fundings: Fundings, plan: &mut Plan) {
        if !self.proposed.signatures.has(self.me) {
            let state = self.opening_state(0);
            self.proposed.signatures.sign(self.me, &ctx.signer, self.id, &state);
        }
        if self.funded.signatures.has(self.me) {
            return;
        }
        // Once we sign turn 1, a voucher can make us pay on the right. So both guarantees must be
        // in place first, for the left one to repay us.
        let unplaced = self.hops_with(fundings).find(|(_, funding)| *funding != Funding::Placed);
        if !self.proposed.signatures.is_complete() {
            plan.waiting = Some(self.proposed.signatures.waiting(&self.fixed, self.me, "turn 0"));
        } else if ctx.blind {
            plan.waiting = Some(Waiting::Chain);
        } else if let Some((hop, _)) = unplaced {
            plan.waiting = Some(Waiting::Guarantee { ledger: hop.ledger, from: hop.peer });
        } else {
            let state = self.opening_state(1);
            self.funded.signatures.sign(self.me, &ctx.signer, self.id, &state);
        }
    }
}
