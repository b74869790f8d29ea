//! What a payment channel shows to a participant that has lost state, and what it takes from one.

use super::{Carrier, Finale, Hop, Payment, Side};
use crate::{
    Address, Amount, Channels, Context, Exhibit, Offer, Signed, Standing, Terms, Voucher,
    channel::Round, ledger::Funding, recovery::Story,
};

impl Payment {
    pub(crate) fn forgotten(
        ctx: &Context,
        terms: &Terms,
        asset: Address,
        exhibit: &Exhibit,
    ) -> Result<Self, String> {
        let amount = exhibit.opening()?.outcome.allocations().first().map(|payer| payer.amount);
        let fixed = exhibit.fixed.clone();
        let mut payment = Offer::new(ctx, terms, fixed, asset, amount.unwrap_or_default())?.0;
        if !exhibit.bears(ctx.me(), |state| *state == payment.opening_state(0)) {
            return Err("this node never signed that channel".into());
        }
        for side in Side::BOTH {
            payment.hops[side as usize] = payment.neighbour(side).map(Hop::unknown);
        }
        Ok(payment)
    }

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

    pub(crate) fn standing(&self) -> Option<(Address, Standing)> {
        let (total, is_final) = (self.total, self.has_signed_final());
        Some((self.far_end()?, Standing { channel: self.id, turn: 1, total, is_final }))
    }

    pub(crate) fn is_ahead_of(&self, peer: usize, standing: &Standing) -> bool {
        let has_final = self.finale.as_ref().is_some_and(|finale| finale.relay.round.has(peer));
        (has_final && !standing.is_final) || (peer == 0 && self.total > standing.total)
    }

    pub(crate) fn exhibit(
        &self,
        ctx: &Context,
        others: &dyn Channels,
        to: usize,
    ) -> Option<Exhibit> {
        let (peer, all) = (self.fixed.participants[to], 0..self.len());
        let hop = self.side_at(peer).and_then(|side| Some((side, self.hop(side)?)));
        let is_far_end = self.far_end() == Some(peer);
        if hop.is_none() && !is_far_end {
            return None;
        }
        let mut states = vec![
            self.proposed.round.signed(self.opening_state(0), all.clone()),
            self.funded.round.signed(self.opening_state(1), all.clone()),
        ];
        let finale = self.finale.as_ref();
        let finale = finale.map(|f| f.relay.round.signed(self.final_state(f.paid), all));
        states.extend(finale.map(|signed| self.annotated(signed)));
        let voucher = match () {
            () if !is_far_end || self.total.is_zero() => None,
            () if self.is_payer() => Some(self.voucher_for(self.total, &ctx.signer)),
            () => self.best_voucher(),
        };
        let story = hop.map(|(side, hop)| Story {
            ledger: hop.ledger,
            holds: others.ledger(hop.ledger).is_some_and(|l| l.funding(self.id) != Funding::Gone),
            is_signed: hop.added,
            removal: hop.removal.filter(|_| hop.removed || hop.removed_on_chain),
            fee: self.fee_story(side),
            is_closing: self.life.close_wanted,
            is_aborted: self.life.aborted.is_some(),
            has_released: hop.told == Some(true),
            was_released: hop.peer_released,
        });
        let exhibit = Exhibit::new(self.fixed.clone(), states, self.watch.latest.recorded.clone());
        Some(Exhibit { voucher, story, ..exhibit })
    }

    /// The voucher in `exhibit`, if it is the payer's and higher than we knew.
    fn better_voucher(&self, exhibit: &Exhibit) -> Option<Voucher> {
        exhibit.voucher.filter(|voucher| {
            voucher.channel == self.id
                && (self.total < voucher.total && voucher.total <= self.amount)
                && voucher.signer() == Some(self.payer())
        })
    }

    pub(crate) fn has_forgotten(&self, exhibit: &Exhibit) -> bool {
        let is_news = exhibit.bears(self.fixed.participants[self.me], |state| match state.turn {
            1 => !self.funded.round.has(self.me),
            _ => state.is_final && !self.has_signed_final(),
        });
        is_news || (self.is_payer() && self.better_voucher(exhibit).is_some())
    }

    /// Adds the signatures and the voucher that `exhibit` holds and the record lacks.
    pub(super) fn take_signed(
        &mut self,
        ctx: &Context,
        from: Address,
        exhibit: &Exhibit,
    ) -> Result<(), String> {
        // Signatures go hop by hop, or we would answer them before a neighbour has them. Only the
        // payee gets turn 1 from the other end.
        let (is_neighbour, is_payee) = (self.side_at(from).is_some(), self.is_payee());
        let mut states =
            exhibit.states.iter().filter(|it| is_neighbour || (is_payee && !it.state.is_final));
        states.try_for_each(|signed| self.take_state(signed))?;
        // The payee may hold a turn 1 of ours that never reached the first hub.
        if let Some(signed) = exhibit.states.get(1).filter(|_| self.is_payer() && !is_neighbour) {
            let hash = self.opening_state(1).hash(self.id);
            self.funded.round.absorb(&self.fixed, hash, &signed.signatures, 0..1)?;
        }
        let is_settled = self.life.phase.has_ended()
            || self.has_signed_final()
            || self.has_waived()
            || (self.is_payee() && self.has_stated());
        if let Some(voucher) = self.better_voucher(exhibit).filter(|_| !is_settled)
            && self.far_end().is_some()
        {
            self.adopt(ctx, &voucher, Carrier::Payer);
        }
        Ok(())
    }

    fn take_state(&mut self, signed: &Signed) -> Result<(), String> {
        let Signed { state, signatures, .. } = signed;
        let paid = state.outcome.allocations().get(1).map_or(Amount::ZERO, |payee| payee.amount);
        state.must_be(&match state.is_final {
            true => self.final_state(paid.min(self.amount)),
            false => self.opening_state(state.turn.min(1)),
        })?;
        let (fixed, hash, all) = (&self.fixed, state.hash(self.id), 0..self.len());
        let absorb = |round: &mut Round| round.absorb(fixed, hash, signatures, all.clone());
        if !state.is_final {
            let relay = if state.turn == 0 { &mut self.proposed } else { &mut self.funded };
            return absorb(&mut relay.round);
        }
        let same = self.finale.clone().filter(|finale| finale.paid == paid);
        let mut finale = same.clone().unwrap_or_else(|| Finale::like(signed, paid, all.len()));
        absorb(&mut finale.relay.round)?;
        // A payer's forgotten final state may reach the next participant before its new one.
        let has_lost = |ours: &Finale| !ours.relay.round.has(1) && finale.relay.round.has(1);
        let may_keep = same.is_some() || self.finale.as_ref().is_none_or(has_lost);
        if may_keep
            && finale.relay.round.has_all(0..self.me.max(1))
            && self.funded.round.has(self.me)
        {
            finale.came_late |= self.agreed().is_none() && !self.is_negotiable();
            self.finale = Some(finale);
            self.life.want_close();
        }
        Ok(())
    }
}
