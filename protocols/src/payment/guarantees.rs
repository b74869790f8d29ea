//! A payment channel's side of its ledgers' updates: which changes to its guarantees it asks for,
//! and which it lets us sign. It advances the hops, and only reads the ledgers.

use super::{Hop, PaymentChannel, Side, hop::HopEvent};
use crate::{
    amount::Amount,
    common::{Context, Reading},
    ids::{Address, ChannelId},
    ledger::{Funded, Funding, Ledger, Related},
    message::Change,
};

/// How the guarantee stands on each side. A side without a hop counts as gone.
#[derive(Debug, Clone, Copy)]
pub(super) struct Fundings(pub(super) [Funding; 2]);

impl Fundings {
    pub(super) fn any_stands(self) -> bool {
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

    pub(super) fn hops_with(
        &self,
        fundings: Fundings,
    ) -> impl Iterator<Item = (Hop, Funding)> + use<> {
        self.hops.into_iter().zip(fundings.0).filter_map(|(hop, funding)| Some((hop?, funding)))
    }

    pub(super) fn side_of(&self, ledger: ChannelId) -> Option<Side> {
        Side::BOTH.into_iter().find(|side| self.hop(*side).is_some_and(|hop| hop.ledger == ledger))
    }

    pub(super) fn fundings(&self, others: &dyn Related) -> Fundings {
        let funding = |hop: Hop| Some(others.ledger(hop.ledger)?.funding(self.id));
        Fundings(self.hops.map(|hop| hop.and_then(funding).unwrap_or(Funding::Gone)))
    }

    /// Moves each hop whose ledger has been paid into a successor.
    pub(super) fn follow_successors(&mut self, others: &dyn Related) {
        for side in Side::BOTH {
            let old = self.hop(side).and_then(|hop| others.ledger(hop.ledger));
            if let Some(next) = old.and_then(|old| old.heir(others, self.id)) {
                self.move_hop(side, next);
            }
        }
    }

    /// A channel that has failed can still have a guarantee, which is then unwound in the successor.
    pub(super) fn move_hop(&mut self, side: Side, successor: &Ledger) {
        if self.life.phase.has_ended() {
            self.ledgers_at_end = Some(self.reported_ledgers());
        }
        self.hops[side as usize].iter_mut().for_each(|hop| hop.move_to(successor));
    }

    /// Reads how the guarantees stand, and disputes the channel if one of its ledgers is in
    /// dispute. Such a ledger pays out only once all its payment channels have finalised.
    pub(super) fn follow_ledgers(&mut self, ctx: &Context, others: &dyn Related) -> Fundings {
        for hop in self.hops.iter_mut().flatten() {
            if others.ledger(hop.ledger).is_some_and(|it| it.has_lost_removal(self.id)) {
                hop.advance(HopEvent::RemovalLost);
            }
        }
        let fundings = self.fundings(others);
        for (hop, funding) in self.hops_with(fundings) {
            let reason = || format!("ledger {} is in dispute", hop.ledger);
            let is_lost = funding == Funding::Gone && !hop.is_removed();
            if funding == Funding::Contested || (is_lost && hop.was_added()) {
                if self.life.disputed.is_none() {
                    self.life.dispute(ctx, &reason());
                }
            } else if is_lost && self.life.is_opening() {
                self.life.abort(ctx, &reason());
            } else if funding == Funding::Placed
                && self.is_enforceable()
                && others.ledger(hop.ledger).is_some_and(|ledger| ledger.is_winding_up())
            {
                self.life.want_close();
            }
        }
        fundings
    }

    /// The amount to pay when a guarantee is removed, if it is decided. Once the channel is
    /// disputed, a final state is not enough: another outcome might finalise first, and decide a
    /// hub's other hop.
    fn removal_amount(&self, side: Side) -> Option<Amount> {
        let by_all = if self.is_negotiable() { self.agreed() } else { self.paid_on_chain() };
        self.cashed_out(side).or(by_all)
    }

    /// Whether to countersign a removal that pays `paid`, by rule 20.
    fn accepts_removal(&self, side: Side, paid: Amount) -> bool {
        let on_chain = self.paid_on_chain().filter(|_| self.window.is_some());
        self.removal_amount(side) == Some(paid)
            || match side {
                Side::Left => {
                    on_chain == Some(paid) || self.offer().is_some_and(|it| it.amount() == paid)
                }
                // A restored hub may have forgotten a cash-out for less than the window pays.
                Side::Right => on_chain.is_some_and(|total| paid <= total),
            }
    }
}

impl Funded for PaymentChannel {
    fn is_aborted(&self) -> bool {
        self.life.aborted.is_some()
    }

    fn stake_in(&self, ledger: ChannelId) -> Amount {
        Self::stake_in(self, ledger)
    }

    fn is_ending(&self) -> bool {
        self.life.is_ending()
    }

    fn declined(&self) -> Option<Amount> {
        self.declined_amount()
    }

    fn received(&self) -> Amount {
        if self.is_payee() { self.takings() } else { Amount::ZERO }
    }

    fn give_up_opening(&mut self, ctx: &Context, reason: &str) {
        if self.life.is_opening() {
            self.life.abort(ctx, reason);
        }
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
        if let Some(paid) = self.removal_amount(side) {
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
            (Change::Remove { paid, .. }, Some(side)) => self.accepts_removal(side, paid),
            (Change::Unwind { .. }, Some(Side::Left)) => self.waives(),
            // This returns all our money, so we wait only for the abort that explains it.
            (Change::Unwind { .. }, Some(Side::Right)) => {
                self.life.aborted.is_some() && self.closing.cash_out.is_none()
            }
        }
    }

    fn note_signed_change(&mut self, ledger: ChannelId, change: &Change, cosigned: bool) {
        let Some(side) = self.side_of(ledger) else { return };
        self.note_fee(side, change, cosigned);
        let Some(hop) = &mut self.hops[side as usize] else { return };
        let paid = match *change {
            Change::Add { .. } => {
                // If we gave up long ago, the time to unwind this guarantee starts only now.
                self.life.closing_since = None;
                return hop.advance(HopEvent::AdditionSigned);
            }
            Change::Remove { paid, .. } => paid,
            Change::Unwind { .. } => Amount::ZERO,
        };
        self.unwinding |= matches!(change, Change::Unwind { .. });
        let event = if cosigned { HopEvent::RemovalCosigned } else { HopEvent::RemovalSigned };
        hop.advance(event(paid));
    }
}
