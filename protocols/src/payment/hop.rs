//! Owns the progress of a payment channel's guarantee on each side of this node. It decides which
//! ledger changes the channel asks for and which it lets us sign, and only reads the ledgers.

use serde::{Deserialize, Serialize};

use super::PaymentChannel;
use crate::{
    amount::Amount,
    common::{Context, Reading},
    ids::{Address, ChannelId},
    ledger::{Funded, Funding, Ledger, Related},
    message::Change,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    /// Toward the payer. On this hop we receive what is paid.
    Left,
    /// Toward the payee. On this hop the guarantee is our money.
    Right,
}

impl Side {
    pub(super) const BOTH: [Self; 2] = [Self::Left, Self::Right];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hop {
    pub(crate) ledger: ChannelId,
    pub(crate) peer: Address,
    /// We are the ledger's leader.
    pub(super) leads: bool,
    /// We have signed the guarantee.
    pub(super) added: bool,
    /// We have signed its removal, with this much paid.
    pub(super) removal: Option<Amount>,
    /// The peer has too, while the ledger was undisputed.
    pub(super) removed: bool,
    /// The chain has shown the peer's signature on the removal, in a dispute.
    #[serde(default)]
    pub(super) removed_on_chain: bool,
    /// The `released` of the last abort that we sent the peer.
    pub(super) told: Option<bool>,
    pub(super) peer_released: bool,
}

impl Hop {
    pub(super) fn new(ledger: &Ledger) -> Self {
        Self::between(ledger.id, ledger.counterparty(), ledger.leads())
    }

    pub(super) fn between(ledger: ChannelId, peer: Address, leads: bool) -> Self {
        Self {
            ledger,
            peer,
            leads,
            added: false,
            removal: None,
            removed: false,
            removed_on_chain: false,
            told: None,
            peer_released: false,
        }
    }

    pub(super) fn is_unwound(&self) -> bool {
        self.removed && self.removal == Some(Amount::ZERO)
    }

    /// What crossed this hop, once its guarantee is gone.
    pub(super) fn paid(&self, on_chain: Option<Amount>) -> Amount {
        let on_chain = on_chain.filter(|_| self.added && !self.removed && !self.removed_on_chain);
        on_chain.or(self.removal).unwrap_or_default()
    }
}

/// How the guarantee stands on each side. A side without a hop counts as gone.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fundings(pub(super) [Funding; 2]);

impl Fundings {
    pub(crate) fn any_stands(self) -> bool {
        self.0.into_iter().any(Funding::stands)
    }
}

impl PaymentChannel {
    pub(super) fn neighbour(&self, side: Side) -> Option<Address> {
        let index = if side == Side::Left { self.me.checked_sub(1)? } else { self.me + 1 };
        self.fixed.participants.get(index).copied()
    }

    /// The payee for the payer, and the payer for the payee.
    pub(super) fn far_end(&self) -> Option<Address> {
        (self.is_payer().then(|| self.payee())).or(self.is_payee().then(|| self.payer()))
    }

    pub(super) fn side_at(&self, peer: Address) -> Option<Side> {
        Side::BOTH.into_iter().find(|side| self.neighbour(*side) == Some(peer))
    }

    pub(super) fn hop(&self, side: Side) -> Option<&Hop> {
        self.hops[side as usize].as_ref()
    }

    pub(crate) fn hops_with(
        &self,
        fundings: Fundings,
    ) -> impl Iterator<Item = (Hop, Funding)> + use<> {
        self.hops.into_iter().zip(fundings.0).filter_map(|(hop, funding)| Some((hop?, funding)))
    }

    fn side_of(&self, ledger: ChannelId) -> Option<Side> {
        Side::BOTH.into_iter().find(|side| self.hop(*side).is_some_and(|hop| hop.ledger == ledger))
    }

    pub(super) fn fundings(&self, others: &dyn Related) -> Fundings {
        let funding = |hop: Hop| Some(others.ledger(hop.ledger)?.funding(self.id));
        Fundings(self.hops.map(|hop| hop.and_then(funding).unwrap_or(Funding::Gone)))
    }

    /// Reads how the guarantees stand, and disputes the channel if one of its ledgers is in
    /// dispute. Such a ledger pays out only once all its payment channels have finalised.
    pub(super) fn follow_ledgers(&mut self, ctx: &Context, others: &dyn Related) -> Fundings {
        let fundings = self.fundings(others);
        for (hop, funding) in self.hops_with(fundings) {
            let reason = || format!("ledger {} is in dispute", hop.ledger);
            let is_lost = funding == Funding::Gone && !hop.removed;
            if funding == Funding::Contested || (is_lost && hop.added) {
                if self.life.disputed.is_none() {
                    self.life.dispute(ctx, &reason());
                }
            } else if is_lost && self.life.is_opening() {
                self.life.abort(ctx, &reason());
            }
        }
        fundings
    }

    /// The amount to pay when a guarantee is removed, if it is decided. Once the channel is
    /// disputed, a final state is not enough: another outcome might finalise first, and decide a
    /// hub's other hop.
    fn removal_amount(&self) -> Option<Amount> {
        if self.is_negotiable() { self.agreed() } else { self.paid_on_chain() }
    }
}

impl Funded for PaymentChannel {
    fn is_aborted(&self) -> bool {
        self.life.aborted.is_some()
    }

    fn latest_reading(&self) -> &Reading {
        &self.watch.latest
    }

    fn justify(&self, ctx: &mut Context, follower: Address, change: Change) {
        self.relay_justification(ctx, follower, change);
    }

    fn note_forgotten_change(&mut self, ctx: &Context) {
        self.fall_behind(ctx);
    }

    fn wanted_change(&self, ledger: ChannelId, funding: Funding) -> Option<Change> {
        let (target, side) = (self.id, self.side_of(ledger).filter(|_| !self.life.is_behind())?);
        let fee = self.fees.on_hop(side);
        if funding == Funding::Reserved {
            // Without every signature on turn 0, nobody could free the guarantee on chain.
            let is_promised = self.life.is_opening() || self.is_go_nitro();
            let is_ready =
                is_promised && self.proposed.signatures.is_complete() && self.is_cleared(side);
            return is_ready.then_some(Change::Add { target, fee });
        }
        if let Some(paid) = self.removal_amount() {
            return Some(Change::Remove { target, paid });
        }
        let right_waives = match side {
            Side::Left => self.waives(),
            Side::Right => self.hop(side)?.peer_released,
        };
        (right_waives && !self.is_go_nitro()).then_some(Change::Unwind { target, fee })
    }

    fn accepts(&self, ledger: ChannelId, change: &Change) -> bool {
        match (*change, self.side_of(ledger)) {
            (_, None) => false,
            (Change::Add { fee, .. } | Change::Unwind { fee, .. }, Some(side))
                if fee != self.fees.on_hop(side) =>
            {
                false
            }
            // We accept even after giving up, since a refusal would block all the leader's later
            // updates.
            (Change::Add { .. }, Some(side)) => {
                self.proposed.signatures.is_complete() && self.will_pay(side)
            }
            _ if self.life.is_behind() => false,
            (Change::Remove { paid, .. }, _) => self.removal_amount() == Some(paid),
            (Change::Unwind { .. }, Some(Side::Left)) => self.waives(),
            // This returns all our money, so we wait only for the abort that explains it.
            (Change::Unwind { .. }, Some(Side::Right)) => self.life.aborted.is_some(),
        }
    }

    fn note_signed_change(&mut self, ledger: ChannelId, change: &Change, cosigned: bool) {
        let Some(side) = self.side_of(ledger) else { return };
        self.note_fee(side, change, cosigned);
        let Some(hop) = &mut self.hops[side as usize] else { return };
        // We sign a removal once, so a second word of it is the peer's signature.
        hop.removed_on_chain |= hop.removal.is_some() && !cosigned;
        match *change {
            Change::Add { .. } => {
                // If we gave up long ago, the time to unwind this guarantee starts only now.
                (hop.added, self.life.closing_since) = (true, None);
                return;
            }
            Change::Remove { paid, .. } => hop.removal = Some(paid),
            Change::Unwind { .. } => (hop.removal, self.unwinding) = (Some(Amount::ZERO), true),
        }
        hop.removed |= cosigned;
    }
}
