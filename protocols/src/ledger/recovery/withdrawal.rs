//! Restores a withdrawal that a stale node may have continued after its store was copied. It may
//! change both the old ledger and its successor.
//!
//! If both have signed the successor's turn 0 and the peer is still bound, the withdrawal goes
//! ahead, since we may have signed the handover and forgotten it. Otherwise it is given up.

use crate::{
    amount::Amount,
    common::{Context, SignatureSet},
    ids::ChannelId,
    ledger::{Ledger, Predecessor, Related, Successor, withdrawal::Inflow},
    message::Handover,
    state::VariablePart,
};

impl Ledger {
    pub(in crate::ledger) fn handover_summary(&self) -> Option<Handover> {
        let Successor { ledger, is_ours, taken, .. } = *self.successor.as_ref()?;
        Some(Handover { ledger, is_leaders: is_ours == self.leads(), taken: taken? })
    }

    /// The ledger that may yet be paid out into this one.
    pub(in crate::ledger) fn expected_predecessor(&self) -> Option<ChannelId> {
        let is_needed = self.inflow() != Some(Inflow::Over) || self.carries();
        self.predecessor().filter(|_| self.state.turn == 0 && is_needed)
    }

    pub(in crate::ledger) fn expect_inflow(&mut self, ctx: &Context, ledger: ChannelId) {
        let (inflow, since, lent) = (Inflow::Proposed, ctx.now, Amount::ZERO);
        self.predecessor = Some(Predecessor::new(ledger, inflow, since, lent));
    }

    /// Takes the successor that the peer names. We sign nothing for it until both have signed its
    /// turn 0.
    pub(in crate::ledger) fn take_handover(&mut self, told: Option<Handover>) {
        if self.final_signatures.has(0) || self.final_signatures.has(1) {
            return;
        }
        let same = self.successor.take().filter(|it| told.is_some_and(|to| to.ledger == it.ledger));
        self.successor = told.map(|Handover { ledger, is_leaders, taken }| {
            let taken = same.as_ref().and_then(|it| it.taken).or(Some(taken));
            let is_stored = same.is_some_and(|it| it.is_stored);
            Successor { is_stored, ..Successor::new(ledger, is_leaders == self.leads(), taken) }
        });
    }

    /// Notes a final state that bears our signature. If it is a handover, this restores the link to
    /// the successor, whose turn 0 both must have signed before.
    pub(in crate::ledger) fn note_signed_final(&mut self, state: &VariablePart) {
        let [next, wallet, ..] = state.outcome.allocations() else { return };
        if next.destination == self.fixed.participants[0].to_word() {
            return;
        }
        let is_ours = wallet.destination == self.fixed.participants[self.me].to_word();
        let is_overdue = self.successor.as_ref().is_some_and(|it| it.is_overdue);
        let (ledger, taken) = (ChannelId(next.destination.0), Some(wallet.amount));
        let is_news = self.successor() != Some(ledger);
        if let Some(stale) = self.life.stale.as_mut().filter(|_| is_news) {
            stale.missing.insert(ledger);
            stale.has_asked_missing = false;
        }
        self.successor = Some(Successor {
            is_stored: true,
            is_overdue,
            ..Successor::new(ledger, is_ours, taken)
        });
        self.asked_to_close |= is_ours;
        if !self.final_signatures.has(self.me) && !self.final_signatures.fits(state) {
            self.final_signatures = SignatureSet::new(2);
        }
    }

    /// Forgets a successor that the peer has named, and that we never signed or have given up.
    pub(in crate::ledger) fn drop_unknown_successor(&mut self, others: &dyn Related) {
        let id = self.id;
        let is_linked =
            |next: &Self| next.predecessor() == Some(id) && next.inflow() != Some(Inflow::Over);
        let is_unexpected =
            |it: &mut Successor| !it.is_stored && !others.ledger(it.ledger).is_some_and(is_linked);
        if self.successor.take_if(is_unexpected).is_some_and(|it| it.taken.is_some()) {
            self.final_signatures = SignatureSet::new(2);
        }
    }

    /// Brings a stale successor into line with its predecessor. Says whether it has to wait.
    pub(in crate::ledger) fn rejoin_predecessor(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
    ) -> bool {
        let Some(Predecessor { ledger, inflow, .. }) = self.predecessor else { return false };
        if !self.life.is_stale() || matches!(inflow, Inflow::Ended | Inflow::Over) {
            return false;
        }
        let is_over =
            |old: &Self| old.life.phase.has_ended() || (self.carries() && old.is_paid_out());
        let next = match others.ledger_mut(ledger).filter(|old| !is_over(old)) {
            _ if self.life.has_opened() => Inflow::Over,
            None => Inflow::Ended,
            // The chain may know of a handover that we do not.
            Some(old) if old.life.disputed.is_some() || !old.is_current(ctx) => {
                ctx.recovery.dependants.entry(ledger).or_default().insert(self.id);
                return true;
            }
            Some(_) if self.life.stale.as_ref().is_some_and(|stale| stale.is_asking()) => {
                return true;
            }
            // Reservations from before the copy go once their channels have caught up.
            Some(old) if old.successor() == Some(self.id) && old.is_adding() => return true,
            Some(old) => self.resume_handover(ctx, old),
        };
        self.predecessor.iter_mut().for_each(|predecessor| predecessor.inflow = next);
        false
    }

    /// Continues the withdrawal if the successor still matches `old`, and otherwise gives it up.
    fn resume_handover(&mut self, ctx: &mut Context, old: &mut Self) -> Inflow {
        let withdrawer = if self.leads() { old.me } else { old.peer() };
        let ours = old.successor.as_ref().filter(|successor| successor.ledger == self.id);
        if ours.is_some_and(|successor| successor.is_stored) {
            let is_signed = self.leads() || old.final_signatures.has(old.me);
            return if is_signed { Inflow::Signed } else { Inflow::Proposed };
        }
        let taken = ours.filter(|it| it.is_ours == self.leads()).and_then(|it| it.taken);
        let is_sound = self.can_challenge()
            && old.is_quiet()
            && (old.asset, old.counterparty()) == (self.asset, self.counterparty())
            && taken.is_some_and(|taken| old.split(withdrawer, taken) == Ok(self.opening(0)));
        ctx.wake(old.id);
        if !is_sound {
            // The peer's signature on the handover is not valid for the ordinary final state.
            let dropped = old.successor.take_if(|successor| successor.ledger == self.id);
            if dropped.is_some_and(|successor| successor.taken.is_some()) {
                old.final_signatures = SignatureSet::new(2);
            }
            self.deposited = false;
            self.life.abort(ctx, &format!("{} was restored from an old copy", ctx.me()));
            return Inflow::Over;
        }
        old.successor.iter_mut().for_each(|successor| successor.is_stored = true);
        if !self.leads() {
            return Inflow::Proposed;
        }
        old.life.want_close();
        old.asked_to_close = true;
        Inflow::Signed
    }
}
