//! Brings a stale payment channel up to date. It asks each neighbour once their shared ledger has
//! caught up, and then corrects its hops and its reservations in those ledgers. Payer and payee
//! also ask each other for the highest voucher.

mod fees;
mod lost_payments;
mod snapshot;

pub(super) use self::lost_payments::Restored;
use super::{
    Fundings, Hop, PaymentChannel, Side, VoucherSource,
    hop::{HopEvent, Stage},
};
use crate::{
    common::{Context, Plan, StaleEvent, Waiting},
    ids::{Address, ChannelId},
    ledger::{Funding, Ledger, Related},
    message::{ChannelSnapshot, HopSummary, Message, Recovery},
    state::Millis,
};

impl PaymentChannel {
    pub(crate) fn fall_behind(&mut self, ctx: &Context) {
        let neighbours = Side::BOTH.map(|side| self.neighbour(side));
        let peers = neighbours.into_iter().chain([self.far_end()]).flatten();
        let stale = self.life.stale.get_or_insert_default();
        stale.advance(StaleEvent::FellBehind);
        peers.for_each(|peer| stale.inquire(ctx, peer));
        self.forget_statement();
        // Turn 0 may have gone out, with a price that we no longer know.
        Side::BOTH.into_iter().for_each(|side| self.proposed.skip(side));
    }

    pub(crate) fn catch_up(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        sender: usize,
        round: Option<u64>,
        snapshot: &ChannelSnapshot,
    ) -> Result<(), String> {
        let peer = self.fixed.participants[sender];
        self.take_signed(ctx, peer, snapshot)?;
        let told = self.side_at(peer).zip(snapshot.summary.clone());
        let is_current = told.as_ref().is_none_or(|(side, summary)| {
            self.take_ledger(ctx, others, *side, summary);
            self.take_fee_summary(*side, summary.fee);
            self.ledger_at(others, *side).is_none_or(|ledger| ledger.is_current(ctx))
        });
        let Some(stale) = &mut self.life.stale else { return Ok(()) };
        if stale.take_answer(peer, round) {
            match told {
                Some(_) if !is_current => stale.inquire(ctx, peer),
                Some((side, summary)) => stale.summaries[side as usize] = Some(summary),
                None => {}
            }
        }
        Ok(())
    }

    fn ledger_at<'a>(&self, others: &'a dyn Related, side: Side) -> Option<&'a Ledger> {
        others.ledger(self.hop(side)?.ledger)
    }

    /// Links a hop to the ledger that the neighbour names, and restores our reservation there. Only
    /// a stale ledger is accepted, since a current one cannot fund a channel that we have
    /// forgotten.
    fn take_ledger(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        side: Side,
        summary: &HopSummary,
    ) {
        let Some(hop) = &mut self.hops[side as usize] else { return };
        // A withdrawal may have carried the guarantee into another ledger since the copy.
        let may_have_moved = others
            .ledger(hop.ledger)
            .is_none_or(|old| old.successor().is_some() || old.life.phase.has_ended());
        let Some(ledger) = others.ledger_mut(summary.ledger).filter(|ledger| {
            ledger.life.is_stale()
                && (ledger.counterparty(), ledger.asset) == (hop.peer, self.asset)
        }) else {
            return;
        };
        if hop.ledger == ChannelId::ZERO {
            *hop = Hop::new(ledger);
        } else if may_have_moved && ledger.successor() != Some(hop.ledger) {
            self.move_hop(side, ledger);
        }
        let Some(hop) = self.hop(side) else { return };
        // A follower that has signed turn 0 must countersign the guarantee, so it needs the
        // reservation.
        let is_promised = summary.holds && !hop.leads && !hop.was_added() && !hop.peer_released;
        if is_promised && hop.ledger == ledger.id && ledger.funding(self.id) == Funding::Gone {
            ledger.reserve(
                self.id,
                if side == Side::Left { hop.peer } else { ctx.me() },
                self.amount,
            );
            ctx.wake(ledger.id);
        }
    }

    pub(crate) fn note_no_snapshot(&mut self, peer: Address, round: u64, is_unknown: bool) {
        // Only the payee knows what the payer has paid.
        let is_needed = !is_unknown && self.is_payer() && peer == self.payee();
        if is_unknown {
            self.end_inquiry(peer, round);
        }
        let Some(stale) = &mut self.life.stale else { return };
        if is_needed {
            stale.decline(peer);
        } else {
            stale.take_answer(peer, Some(round));
        }
    }

    /// Advances a stale channel's recovery. While it is behind it only defends itself, and this
    /// returns its plan.
    pub(super) fn recover(&mut self, ctx: &mut Context, others: &mut dyn Related) -> Option<Plan> {
        if self.life.stale.as_mut()?.take_retry() {
            self.fall_behind(ctx);
        }
        let awaited = self.ask_neighbours(ctx, others);
        if self.life.is_behind() && awaited.is_empty() {
            self.reconcile(ctx, others);
        }
        let fundings = self.fundings(others);
        self.ask_far_end(ctx, fundings);
        if !self.life.is_behind() {
            return None;
        }
        for (hop, funding) in self.hops_with(fundings) {
            let ledger = others.ledger(hop.ledger).filter(|_| funding == Funding::Contested);
            if ledger.is_some_and(|l| l.life.is_forced() || l.watch.latest.status.finalizes_at != 0)
            {
                self.life.dispute(ctx, &format!("ledger {} is in dispute", hop.ledger));
            }
        }
        if self.life.disputed.is_some() {
            self.count_shown(ctx);
        }
        let waiting = Some(Waiting::Answer { from: awaited, is_declined: false });
        let mut plan = Plan { waiting, ..Plan::default() };
        self.life.closing(ctx);
        self.defend(ctx, others, fundings, &mut plan);
        self.life.advance(None);
        Some(plan)
    }

    /// Returns the neighbours that keep the channel behind.
    fn ask_neighbours(&mut self, ctx: &mut Context, others: &dyn Related) -> Vec<Address> {
        let is_left_to_chain = self.paid_on_chain().is_some() || self.life.is_forced();
        let Some(stale) = self.life.stale.as_mut().filter(|stale| stale.is_behind()) else {
            return Vec::new();
        };
        let mut awaited = Vec::new();
        for (side, hop) in self.hops.iter().enumerate() {
            let Some(hop) = hop else { continue };
            let ledger = others.ledger(hop.ledger);
            // We may have countersigned the guarantee already, and gone on to sign turn 1.
            let is_arriving = stale.summaries[side]
                .as_ref()
                .is_some_and(|s| s.holds && s.is_signed)
                && ledger.is_some_and(|l| !l.leads() && l.funding(self.id) == Funding::Reserved);
            let is_over = |l: &Ledger| l.life.disputed.is_some() || l.life.phase.has_ended();
            if is_left_to_chain && ledger.is_none_or(is_over) {
                stale.ask(ctx, self.id, hop.peer);
                stale.give_up(hop.peer);
            } else if ledger.is_some_and(|ledger| !ledger.is_current(ctx)) {
                ctx.recovery.dependants.entry(hop.ledger).or_default().insert(self.id);
                awaited.push(hop.peer);
            } else if stale.awaits(hop.peer) || is_arriving {
                stale.ask(ctx, self.id, hop.peer);
                awaited.push(hop.peer);
            }
        }
        awaited
    }

    fn ask_far_end(&mut self, ctx: &mut Context, fundings: Fundings) {
        let Some(peer) = self.far_end() else { return };
        // The payer may hold the whole of turn 1 before the last hub does.
        let set = &self.funded.signatures;
        let may_be_open = set.is_complete() || (self.is_payee() && set.has(self.me));
        let may_be_paid = may_be_open && fundings.any_stands() && !self.has_waived();
        // A payee that never opened would waive the final state if it stopped asking now.
        let must_sign = self.is_payee() && !self.life.has_opened();
        let is_final = if must_sign { self.has_signed_final() } else { self.final_state.is_some() };
        let has_last =
            self.closing.is_bound() || self.closing.last_voucher().is_some() && !must_sign;
        let is_resolved = is_final || has_last || self.paid_on_chain().is_some();
        let is_neighbour = self.side_at(peer).is_some();
        let Some(stale) = &mut self.life.stale else { return };
        if !stale.is_behind() && (is_resolved || !may_be_paid) {
            stale.give_up(peer);
        } else if !is_neighbour {
            stale.ask(ctx, self.id, peer);
        }
    }

    fn reconcile(&mut self, ctx: &mut Context, others: &mut dyn Related) {
        let Some(stale) = &mut self.life.stale else { return };
        stale.advance(StaleEvent::CaughtUp);
        let summaries = std::mem::take(&mut stale.summaries);
        for (side, summary) in Side::BOTH.into_iter().zip(&summaries) {
            self.reconcile_hop(ctx, others, side, summary.as_ref());
            let is_placed = self.ledger_at(others, side).is_some_and(|it| it.guarantees(self.id));
            self.reconcile_fee(side, is_placed, summary.as_ref().map(|summary| summary.fee));
        }
        self.reconcile_cash_out(ctx, &summaries);
        self.count_shown(ctx);
        let is_agreed = self.agreed().is_some() || self.closing.is_bound();
        let is_unwound = self.hops.iter().flatten().any(Hop::is_unwound) && !is_agreed;
        self.unwinding |= is_unwound;
        // A payee that has told its leader that it is owed nothing must never open.
        let has_waived = self.is_payee()
            && !self.life.has_opened()
            && self.hop(Side::Left).is_some_and(|hop| !hop.leads)
            && summaries[Side::Left as usize].as_ref().is_some_and(|summary| summary.was_released);
        if self.life.is_opening()
            && self.funded.signatures.is_complete()
            && !is_unwound
            && !has_waived
        {
            self.life.open(ctx);
        }
        let payer = self.payer();
        if let Some(stale) = self.life.stale.as_mut().filter(|_| has_waived) {
            stale.give_up(payer);
        }
        let mut summaries = summaries.iter().flatten();
        if self.life.is_opening()
            || is_unwound
            || summaries.clone().any(|summary| summary.is_aborted)
        {
            self.life.abort(ctx, &format!("{} was restored from an old copy", ctx.me()));
        }
        let mut ledgers = self.ledgers().filter_map(|id| others.ledger(id));
        let is_closing = ledgers.any(|ledger| ledger.is_winding_up())
            || summaries.any(|summary| summary.is_closing);
        drop(ledgers);
        if is_closing && self.life.has_opened() {
            self.life.want_close();
        }
    }

    /// Takes back a cash-out that we signed as the payee, or have paid on the right. One that we had
    /// only accepted is offered to us again.
    fn reconcile_cash_out(&mut self, ctx: &Context, summaries: &[Option<HopSummary>; 2]) {
        for cash_out in summaries.iter().flatten().filter_map(|it| it.cash_out.as_deref()) {
            let is_paid = |hop: &Hop| hop.stage() == Stage::Removed(cash_out.amount());
            if self.closing.cash_out.is_some() || self.window.is_none() {
                return;
            } else if self.hop(Side::Right).is_some_and(is_paid) {
                // If it is false, the other neighbour may have shown the true one.
                let _ = self.take_cash_out(ctx, None, cash_out);
            } else if let Some(owed) = cash_out.owed.filter(|_| self.is_payee()) {
                let counted =
                    cash_out.voucher.filter(|it| it.total > self.total && self.is_claimable(it));
                if let Some(voucher) = counted.filter(|_| !self.life.phase.has_ended()) {
                    self.adopt(ctx, &voucher, VoucherSource::Payer);
                }
                self.adopt_statement(ctx, owed);
            }
        }
    }

    fn reconcile_hop(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        side: Side,
        summary: Option<&HopSummary>,
    ) {
        let (agreed, was_funded) = (self.agreed(), self.funded.signatures.has(self.me));
        let is_on_chain = self.paid_on_chain().is_some();
        let Some(hop) = &mut self.hops[side as usize] else { return };
        let holds = summary.is_some_and(|summary| summary.holds);
        hop.peer_released |= summary.is_some_and(|summary| summary.has_released);
        let ledger = others.ledger_mut(hop.ledger);
        let funding = ledger.as_ref().map_or(Funding::Gone, |ledger| ledger.funding(self.id));
        if funding.stands() {
            return hop.advance(HopEvent::AdditionSigned);
        }
        if funding == Funding::Reserved && holds && !hop.leads {
            return;
        }
        if let Some(ledger) = ledger {
            ledger.release(self.id);
            ctx.wake(ledger.id);
        }
        let removal =
            summary.and_then(|summary| summary.removal).filter(|paid| *paid <= self.amount);
        if was_funded || removal.is_some() {
            hop.advance(HopEvent::AdditionSigned);
        }
        hop.peer_released |= !hop.was_added();
        if let Some(paid) =
            removal.or(agreed.filter(|_| !is_on_chain)).filter(|_| !hop.is_removed())
        {
            hop.advance(HopEvent::RemovalCosigned(paid));
        } else if hop.stage() == Stage::Added && !self.total.is_zero() {
            // Nobody has said what the removal paid, so the highest voucher is our best guess.
            hop.advance(HopEvent::RemovalSigned(self.total));
        }
    }

    /// Whether it is safe to waive despite lost records. A stale node may have signed turn 1, or
    /// counted a voucher, and forgotten it.
    pub(super) fn may_waive(&self) -> bool {
        !self.life.is_stale()
            || match self.hop(Side::Right) {
                Some(_) if self.life.is_behind() => false,
                Some(right) if right.was_added() => right.is_unwound(),
                Some(right) => right.leads || right.peer_released,
                None => !self.life.is_unsure() && self.total.is_zero() && !self.has_signed_final(),
            }
    }

    /// Whether the payer may take its total for the last that it issued. It waits only a moment for
    /// the payee to confirm that, since a close must work with the payee out of reach.
    pub(super) fn knows_total(&mut self, ctx: &mut Context, plan: &mut Plan) -> bool {
        if self.life.is_unsure() || !self.has_waited_for_total(ctx, plan) {
            return false;
        }
        let (channel, payee) = (self.id, self.payee());
        let mut since = self.life.closing_since.unwrap_or(ctx.now);
        if let Some(stale) = &mut self.life.stale {
            // A forgotten voucher may have reached the payee since it answered.
            if stale.asked_last_at.is_none() {
                ctx.recovery.unchecked.insert(channel);
                ctx.send(payee, Message::Recovery(Recovery::Ask { channel, round: None }));
            }
            since = *stale.asked_last_at.get_or_insert(ctx.now);
        }
        !ctx.recovery.unchecked.contains(&channel)
            || plan.is_due(ctx, since.saturating_add(ctx.grace() / 4))
    }

    /// Whether the payee may cash out without its payer, though it may have lost a voucher that only
    /// the payer can show. After a mere restart it waits a moment, and after a restore much longer.
    pub(super) fn knows_vouchers(&self, ctx: &Context, since: Millis, plan: &mut Plan) -> bool {
        if self.life.is_unsure() {
            return plan.is_due(ctx, ctx.expiry(since, ctx.wait_for_absent));
        }
        self.has_waited_for_total(ctx, plan)
            && (!ctx.recovery.unchecked.contains(&self.id)
                || plan.is_due(ctx, ctx.awake_since.saturating_add(ctx.grace() / 4)))
    }

    /// Whether the channel may end. An old copy of the store may find its ledger already paid out,
    /// so the other end gets a moment to show the last voucher.
    pub(super) fn may_end(&self, ctx: &Context, plan: &mut Plan) -> bool {
        let is_doubted = ctx.recovery.unchecked.contains(&self.id) && !self.life.phase.has_ended();
        let dispute = self.life.disputed.as_ref().filter(|_| is_doubted);
        dispute.is_none_or(|it| plan.is_due(ctx, it.since.saturating_add(ctx.grace() / 4)))
    }

    /// Whether a stale channel may start the clock on chain, though it has not been forced itself.
    pub(crate) fn may_challenge(
        &self,
        ctx: &Context,
        others: &dyn Related,
        deadline: Option<u64>,
    ) -> bool {
        let is_sure = !self.life.is_unsure();
        // A channel takes one redemption, so we wait up to half the challenge period for a peer to
        // show a better voucher.
        if let Some(deadline) = deadline {
            let half_time = deadline.saturating_sub(self.fixed.challenge_duration / 2);
            return is_sure || ctx.times.is_some_and(|times| times.latest >= half_time);
        }
        // A ledger that is leaving pays out only once this channel has finalised.
        let ledgers = self.ledgers().filter_map(|id| others.ledger(id));
        ledgers.filter(|ledger| ledger.funding(self.id) == Funding::Contested).any(|ledger| {
            let latest = &ledger.watch.latest;
            ledger.life.is_forced()
                || latest.final_record().is_some() && ledger.watch.is_confirmed()
                || (is_sure && latest.status.finalizes_at != 0)
        })
    }
}
