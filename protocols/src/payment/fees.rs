//! Owns the hubs' fees on a payment channel, and records them in our ledgers' reservations. A hop's
//! fee is that of all the hubs to its right, and moves with its guarantee.
//!
//! Turn 0 comes back to the payer with what the hubs charge, and the payer accepts or refuses that.
//! It does not tell them its limit, or they could charge all of it.
//!
//! A hub pays on the right only once it has been paid on the left, and refunds on the left only
//! once it has been refunded on the right. A ledger's leader proposes either change only after the
//! paying party has said that it is ready, so no update waits in one ledger's queue for another
//! ledger.

use serde::{Deserialize, Serialize};

use super::{Fundings, Hop, PaymentChannel, Side};
use crate::{
    amount::Amount,
    common::Context,
    ledger::{Funding, Related},
    message::{Change, Message, Signed},
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fees {
    /// What we charge, as a hub.
    pub(super) own: Amount,
    /// The most that the hubs to our right may charge, until they have said.
    pub(super) allowed: Amount,
    /// By side, the fee that moves with that hop's guarantee.
    #[serde(rename = "crossing")]
    pub(super) on_hop: [Amount; 2],
    /// By side, the hub that pays that hop's fee has itself been paid.
    pub(super) cleared: [bool; 2],
    /// By side, both parties have signed the fee's payment and not its refund. It stops changing
    /// when the channel ends.
    pub(super) moved: [bool; 2],
    /// What we paid on the right is back, in an undisputed ledger.
    pub(super) is_refunded: bool,
    /// The channel was open here for so long before the abort that we keep our fee.
    #[serde(default)]
    pub(super) is_earned: bool,
    /// The price that made us give the channel up, and what was allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    refused: Option<[Amount; 2]>,
}

impl Fees {
    pub(super) fn new(own: Amount, allowed: Amount) -> Self {
        Self { own, allowed, on_hop: [own, Amount::ZERO], ..Self::default() }
    }

    pub(super) fn is_free(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn on_hop(&self, side: Side) -> Amount {
        self.on_hop[side as usize]
    }

    pub(super) fn note_cleared(&mut self) {
        self.cleared[Side::Left as usize] = true;
    }

    fn moved(&self, side: Side) -> Amount {
        if self.moved[side as usize] { self.on_hop(side) } else { Amount::ZERO }
    }
}

impl PaymentChannel {
    /// What the payer has paid the hubs, or what a hub has kept of that.
    pub fn fee(&self) -> Amount {
        let [incoming, outgoing] = Side::BOTH.map(|side| self.fees.moved(side));
        if self.is_payer() { outgoing } else { incoming.saturating_sub(outgoing) }
    }

    /// The larger of the fees on our hops.
    pub fn largest_hop_fee(&self) -> Amount {
        self.fees.on_hop(Side::Left).max(self.fees.on_hop(Side::Right))
    }

    /// The most that the hubs to our right are paid, or may still be.
    pub fn most_fee(&self) -> Amount {
        self.fees.allowed.max(self.fees.on_hop(Side::Right))
    }

    /// If the hubs asked for too much: their fee, and the most that was allowed.
    pub fn refused_fee(&self) -> Option<[Amount; 2]> {
        self.fees.refused
    }

    /// What our proposal lets the hubs ahead charge. The payer keeps its limit to itself.
    pub(super) fn proposed_allowance(&self) -> Amount {
        if self.is_payer() && self.len() > 2 { Amount::MAX } else { self.fees.allowed }
    }

    /// Takes turn 0 with the hubs' price. If the price is above what we allowed, the signatures are
    /// dropped, so no guarantee can be signed.
    pub(super) fn receive_price(
        &mut self,
        ctx: &Context,
        signed: &Signed,
        fee: Amount,
    ) -> Result<(), String> {
        if self.proposed.signatures.has_all(self.me + 1..self.len()) {
            return Ok(());
        }
        let allowed = self.fees.allowed;
        if fee > allowed {
            if self.life.is_opening() {
                self.fees.refused = Some([fee, allowed]);
            }
            self.fees.allowed = Amount::ZERO;
            // The reason goes to the hubs too, so it does not name the limit.
            let fee = ctx.symbols.show(fee, self.asset);
            let reason = format!(
                "the hubs charge {fee}, more than the payer's maxFee or its token's limit allows"
            );
            self.life.abort(ctx, &reason);
            return Ok(());
        }
        self.receive_opening(Side::Right, signed)?;
        self.fees.on_hop[Side::Right as usize] = fee;
        Ok(())
    }

    /// Whether the fee on the left covers ours and that on the right.
    pub(super) fn is_priced(&self) -> bool {
        let Fees { own, on_hop: [left, right], .. } = self.fees;
        self.is_payer() || left == own.saturating_add(right)
    }

    /// Once the price on the right is known, records it in our ledgers, and clears it for payment
    /// when we have been paid on the left.
    pub(super) fn advance_fees(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        fundings: Fundings,
    ) {
        if self.fees.is_free() || !self.proposed.signatures.has_all(self.me + 1..self.len()) {
            return;
        }
        self.fees.allowed = Amount::ZERO;
        let outgoing = self.fees.on_hop(Side::Right);
        let Some(right) = self.hop(Side::Right).copied().filter(|_| !outgoing.is_zero()) else {
            return;
        };
        if let Some(ledger) = others.ledger_mut(right.ledger).filter(|_| !self.life.has_opened()) {
            ledger.price(self.id, outgoing);
            ctx.wake(right.ledger);
        }
        if !self.life.is_opening() {
            return;
        }
        if !self.is_priced() {
            self.pass_price_on(ctx, others, outgoing);
        }
        let is_paid =
            self.is_payer() || (fundings.0[Side::Left as usize] == Funding::Placed && !ctx.blind);
        if is_paid
            && !std::mem::replace(&mut self.fees.cleared[Side::Right as usize], true)
            && !right.leads
        {
            ctx.send(right.peer, Message::Cleared { channel: self.id });
        }
    }

    /// Adds the fees on our right to the fee on our left. Only we know the sum yet, so we check
    /// that the left neighbour can afford it.
    fn pass_price_on(&mut self, ctx: &mut Context, others: &mut dyn Related, outgoing: Amount) {
        let Some(left) = self.hop(Side::Left).copied() else { return };
        let Some(ledger) = others.ledger_mut(left.ledger) else { return };
        let fee = self.fees.own.saturating_add(outgoing);
        if ledger.spare(left.peer) < outgoing {
            let (payer, me, fee) = (left.peer, ctx.me(), ctx.symbols.show(fee, self.asset));
            let reason = format!(
                "{payer} has insufficient capacity toward {me} for the amount and fees of {fee}"
            );
            return self.life.abort(ctx, &reason);
        }
        ledger.price(self.id, fee);
        ctx.wake(left.ledger);
        self.fees.on_hop[Side::Left as usize] = fee;
    }

    /// Whether the party that pays this hop's fee has committed to paying it.
    pub(super) fn is_cleared(&self, side: Side) -> bool {
        let is_free = self.fees.on_hop(side).is_zero();
        self.is_priced() && (is_free || self.is_payer() || self.fees.cleared[side as usize])
    }

    /// Whether to countersign this hop's fee. Once the right-hand leader has released us we refuse,
    /// since we may have refunded the left on the strength of that.
    pub(super) fn will_pay(&self, side: Side) -> bool {
        if side == Side::Left || self.fees.on_hop(side).is_zero() {
            return self.is_priced();
        }
        self.is_cleared(side) && self.hop(side).is_some_and(|hop| !hop.peer_released)
    }

    /// Keeps our fee if the abort is late. An honest payee aborts within the timeout. One that
    /// aborted later and got the fees back would have tied up the hubs' funds for free.
    pub(super) fn note_abort(&mut self, ctx: &Context) {
        let is_late = self
            .life
            .opened_at
            .is_some_and(|at| ctx.now > ctx.expiry(at, ctx.timeout.saturating_add(ctx.grace())));
        self.fees.is_earned |= is_late && self.life.aborted.is_none() && !self.fees.own.is_zero();
    }

    /// After giving up: whether we owe the left its fee back. For that, the right-hand hop must
    /// have none of our money in fees, now or later.
    pub(super) fn may_refund(&self, right: &Hop) -> bool {
        let is_unpaid = !right.was_added() && (right.leads || !self.will_pay(Side::Right));
        !self.fees.is_earned
            && (self.fees.on_hop(Side::Right).is_zero() || self.fees.is_refunded || is_unpaid)
    }

    /// Notes that a fee has moved. We sign each change once, so a second report of it means that
    /// the peer has signed too.
    pub(super) fn note_fee(&mut self, side: Side, change: &Change, cosigned: bool) {
        let Some(hop) = self.hop(side).filter(|_| !self.fees.on_hop(side).is_zero()) else {
            return;
        };
        let (moved, is_repeat) = match change {
            Change::Add { .. } => (true, hop.was_added()),
            Change::Unwind { .. } => (false, hop.removal().is_some()),
            Change::Remove { .. } => return,
        };
        self.fees.is_refunded |= side == Side::Right && cosigned && !moved;
        if (cosigned || is_repeat) && !self.life.phase.has_ended() {
            self.fees.moved[side as usize] = moved;
        }
    }
}
