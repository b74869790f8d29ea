//! Builds the snapshot that a payment channel shows a participant that has lost state, and takes
//! the signatures and the voucher from a snapshot that we are shown.

use crate::{
    amount::Amount,
    common::{Context, SignatureSet, Terms},
    ids::Address,
    ledger::{Funding, Related},
    message::{ChannelSnapshot, HopSummary, Signed, Standing},
    payment::{
        FinalState, Hop, Offer, PaymentChannel, Side, VoucherSource,
        hop::{AbortSent, HopEvent, Stage},
    },
    voucher::Voucher,
};

impl PaymentChannel {
    pub(crate) fn from_snapshot(
        ctx: &Context,
        terms: &Terms,
        snapshot: &ChannelSnapshot,
    ) -> Result<Self, String> {
        let mut payment = Offer::shown(ctx, terms, &snapshot.fixed, snapshot.opening()?)?.0;
        if !snapshot.has_signature(ctx.me(), |state| *state == payment.opening_state(0)) {
            return Err("this node never signed that channel".into());
        }
        for side in Side::BOTH {
            payment.hops[side as usize] = payment.neighbour(side).map(Hop::unknown);
        }
        Ok(payment)
    }

    pub(crate) fn standing(&self) -> Option<(Address, Standing)> {
        let (total, is_final) = (self.total, self.has_signed_final());
        Some((self.far_end()?, Standing { channel: self.id, turn: 1, total, is_final }))
    }

    pub(crate) fn is_ahead_of(&self, peer: usize, standing: &Standing) -> bool {
        let has_final = self.final_state.as_ref().is_some_and(|it| it.relay.signatures.has(peer));
        (has_final && !standing.is_final) || (peer == 0 && self.total > standing.total)
    }

    pub(crate) fn snapshot(
        &self,
        ctx: &Context,
        others: &dyn Related,
        to: usize,
    ) -> Option<ChannelSnapshot> {
        let (peer, all) = (self.fixed.participants[to], 0..self.len());
        let hop = self.side_at(peer).and_then(|side| Some((side, self.hop(side)?)));
        let is_far_end = self.far_end() == Some(peer);
        if hop.is_none() && !is_far_end {
            return None;
        }
        let mut states = vec![
            self.proposed.signatures.signed(self.opening_state(0), all.clone()),
            self.funded.signatures.signed(self.opening_state(1), all.clone()),
        ];
        let final_state = self.final_state.as_ref();
        let final_state =
            final_state.map(|f| f.relay.signatures.signed(self.closing_state(f.paid), all));
        states.extend(final_state.map(|signed| self.with_final_details(signed)));
        let voucher = match () {
            () if !is_far_end || self.total.is_zero() => None,
            () if self.is_payer() => Some(self.voucher_for(self.total, &ctx.signer)),
            () => self.best_voucher(),
        };
        let summary = hop.map(|(side, hop)| HopSummary {
            ledger: hop.ledger,
            holds: others.ledger(hop.ledger).is_some_and(|l| l.funding(self.id) != Funding::Gone),
            is_signed: hop.was_added(),
            removal: hop.removal().filter(|_| !matches!(hop.stage(), Stage::Removing(_))),
            fee: self.fee_summary(side),
            is_closing: self.life.close_wanted,
            is_aborted: self.life.aborted.is_some(),
            has_released: hop.abort_sent == AbortSent::Released,
            was_released: hop.peer_released,
            cash_out: match side {
                Side::Left => self.offer(),
                Side::Right => self.closing.cash_out,
            }
            .map(Box::new),
        });
        let snapshot =
            ChannelSnapshot::new(self.fixed.clone(), states, self.watch.latest.recorded.clone());
        let spent = if is_far_end { self.spent_by_payer() } else { Amount::ZERO };
        Some(ChannelSnapshot { voucher, spent, summary, ..snapshot })
    }

    /// The voucher in `snapshot`, if it is the payer's and higher than we knew.
    pub(super) fn better_voucher(&self, snapshot: &ChannelSnapshot) -> Option<Voucher> {
        snapshot.voucher.filter(|voucher| {
            voucher.channel == self.id
                && (self.total < voucher.total && voucher.total <= self.amount)
                && voucher.signer() == Some(self.payer())
        })
    }

    pub(crate) fn has_forgotten(&self, snapshot: &ChannelSnapshot) -> bool {
        let is_news =
            snapshot.has_signature(self.fixed.participants[self.me], |state| match state.turn {
                1 => !self.funded.signatures.has(self.me),
                _ => state.is_final && !self.has_signed_final(),
            });
        let knows_all = self.is_payer() && self.restored.is_none();
        is_news || (knows_all && self.better_voucher(snapshot).is_some())
    }

    /// Takes a neighbour's word for a cash-out, if their ledger has been paid out without our
    /// guarantee. An old copy of the store can find that before it learns that it is old. No money
    /// depends on this any more, only what we report.
    pub(crate) fn note_lost_removal(
        &mut self,
        others: &dyn Related,
        from: Address,
        snapshot: &ChannelSnapshot,
    ) -> Option<()> {
        let (side, summary) = self.side_at(from).zip(snapshot.summary.as_ref())?;
        let owed = summary.cash_out.as_ref()?.owed?;
        let is_lost = self.ledger_at(others, side)?.life.phase.has_ended()
            && self.hop(side)?.stage() == Stage::Added
            && !self.life.phase.has_ended()
            && self.paid_on_chain().is_none();
        let is_proven = summary.removal == Some(owed.amount)
            && owed.amount <= self.amount
            && owed.signer(self.id) == Some(self.payee());
        let hop = self.hops[side as usize].as_mut().filter(|_| is_lost && is_proven)?;
        hop.advance(HopEvent::RemovalSigned(owed.amount));
        Some(())
    }

    /// Adds the signatures and the voucher that `snapshot` holds and the record lacks.
    pub(super) fn take_signed(
        &mut self,
        ctx: &Context,
        from: Address,
        snapshot: &ChannelSnapshot,
    ) -> Result<(), String> {
        // Signatures are taken only from neighbours, or we might act on them before a neighbour has
        // them. The exception is turn 1, which the payee also gets from the payer.
        let (is_neighbour, is_payee) = (self.side_at(from).is_some(), self.is_payee());
        let mut states =
            snapshot.states.iter().filter(|it| is_neighbour || (is_payee && !it.state.is_final));
        states.try_for_each(|signed| self.take_state(signed))?;
        // The payee may hold a turn 1 of ours that never reached the first hub.
        if let Some(signed) = snapshot.states.get(1).filter(|_| self.is_payer() && !is_neighbour) {
            let hash = self.opening_state(1).hash(self.id);
            self.funded.signatures.absorb(&self.fixed, hash, &signed.signatures, 0..1)?;
        }
        if let Some(voucher) = self.better_voucher(snapshot).filter(|_| !self.is_total_fixed())
            && self.far_end().is_some()
        {
            if self.is_payee() && self.window.is_some() && self.life.is_behind() {
                let shown = self.closing.shown.into_iter().chain([voucher]);
                self.closing.shown = shown.max_by_key(|voucher| voucher.total);
            } else {
                self.adopt(ctx, &voucher, VoucherSource::Payer);
            }
        }
        Ok(())
    }

    /// Whether a close has made any higher voucher void.
    pub(in crate::payment) fn is_total_fixed(&self) -> bool {
        self.life.phase.has_ended()
            || self.closing.is_bound()
            || self.has_signed_final()
            || self.has_waived()
            || (self.is_payee() && self.has_stated())
    }

    /// Counts the voucher that was kept back while the payee was behind, unless it is void.
    pub(super) fn count_shown(&mut self, ctx: &Context) {
        let may_count = !self.has_stated() && !self.has_waived() && !self.life.phase.has_ended();
        if let Some(voucher) =
            self.closing.shown.take().filter(|it| may_count && it.total > self.total)
        {
            self.adopt(ctx, &voucher, VoucherSource::Payer);
        }
    }

    fn take_state(&mut self, signed: &Signed) -> Result<(), String> {
        let Signed { state, signatures, .. } = signed;
        let paid = state.outcome.allocations().get(1).map_or(Amount::ZERO, |payee| payee.amount);
        state.must_be(&match state.is_final && self.window.is_none() {
            true => self.closing_state(paid.min(self.amount)),
            false => self.opening_state(state.turn.min(1)),
        })?;
        let (fixed, hash, all) = (&self.fixed, state.hash(self.id), 0..self.len());
        let absorb = |set: &mut SignatureSet| set.absorb(fixed, hash, signatures, all.clone());
        if !state.is_final {
            let relay = if state.turn == 0 { &mut self.proposed } else { &mut self.funded };
            return absorb(&mut relay.signatures);
        }
        let same = self.final_state.clone().filter(|it| it.paid == paid);
        let mut final_state =
            same.clone().unwrap_or_else(|| FinalState::like(signed, paid, all.len()));
        absorb(&mut final_state.relay.signatures)?;
        // A restored payer may have signed two final states. The one that the next participant has
        // signed wins.
        let has_lost = |ours: &FinalState| {
            !ours.relay.signatures.has(1) && final_state.relay.signatures.has(1)
        };
        let may_keep = same.is_some() || self.final_state.as_ref().is_none_or(has_lost);
        if may_keep
            && final_state.relay.signatures.has_all(0..self.me.max(1))
            && self.funded.signatures.has(self.me)
        {
            final_state.came_late |= self.agreed().is_none() && !self.is_negotiable();
            self.final_state = Some(final_state);
            self.life.want_close();
        }
        Ok(())
    }
}
