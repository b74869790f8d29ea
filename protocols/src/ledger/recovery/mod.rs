//! Brings a stale ledger up to the newest state that both have signed, and shows ours to a peer
//! that is stale. It may replace any of the ledger's states, but only with one that we have signed.
//!
//! A follower only ever signs what its leader proposes. A leader may have signed the turn after
//! that state, in a message that is lost or still on its way, so it skips that turn.

mod top_up;
mod withdrawal;

use super::{Ledger, LedgerState, Pending, Related};
use crate::{
    adjudicator::{Evidence, Report, SignedPart},
    amount::Amount,
    common::{Context, Plan, Receipt, SignatureSet, Stale, StaleEvent, Terms, Waiting},
    ids::{Address, ChannelId, Signature},
    message::{ChannelSnapshot, LedgerSummary, Message, Recovery, Signed, Standing},
    state::VariablePart,
};

/// The most turns that a renewal may skip: more than repeated restores need, and too few for a peer
/// to use up the turn's 48 bits.
const MAX_SKIP: u64 = 64;

impl Ledger {
    pub(crate) fn from_snapshot(
        ctx: &Context,
        terms: &Terms,
        snapshot: &ChannelSnapshot,
    ) -> Result<Self, String> {
        let ledger = Self::shown(ctx, terms, &snapshot.fixed, &snapshot.opening()?.outcome)?;
        let funded = snapshot.states.get(1).and_then(|it| it.state.outcome.allocations().last());
        let fee =
            funded.ok_or("it shows no ledger's opening")?.amount.saturating_sub(ledger.shares[1]);
        let mut ledger = ledger.with_capacity_fee(fee)?;
        if !snapshot.has_signature(ctx.me(), |it| {
            it.turn <= 1 && *it == ledger.variable_part(&ledger.opening(it.turn))
        }) {
            return Err("this node never signed that ledger".into());
        }
        if let Some(predecessor) = snapshot.ledger.as_ref().and_then(|summary| summary.predecessor)
        {
            ledger.expect_inflow(ctx, predecessor);
        }
        Ok(ledger)
    }

    pub(crate) fn fall_behind(&mut self, ctx: &Context) {
        let peer = self.counterparty();
        let stale = self.life.stale.get_or_insert_default();
        stale.advance(StaleEvent::FellBehind);
        stale.inquire(ctx, peer);
        self.deposited |= self.signatures.is_complete() && !self.life.phase.has_ended();
    }

    /// The highest turn that we have signed, short of a final state.
    fn signed_turn(&self) -> u64 {
        let pending = self.pending.as_ref().map_or(0, |pending| pending.state.turn);
        self.state.turn.max(pending).max(self.funded.has(self.me).into())
    }

    pub(crate) fn standing(&self) -> Option<(Address, Standing)> {
        // A pending turn is not reported: if the peer has countersigned it, a run that we have lost
        // may have received the signature, and we need to be shown it again.
        let turn = self.state.turn.max(self.funded.has(self.me).into());
        let is_final = self.final_signatures.has(self.me);
        let standing = Standing { channel: self.id, turn, total: Amount::ZERO, is_final };
        Some((self.counterparty(), standing))
    }

    pub(crate) fn is_ahead_of(&self, peer: usize, standing: &Standing) -> bool {
        self.state.turn > standing.turn || (self.final_signatures.has(peer) && !standing.is_final)
    }

    pub(crate) fn snapshot(&self) -> ChannelSnapshot {
        let signed = |set: &SignatureSet, ledger_state: &LedgerState| {
            set.signed(self.variable_part(ledger_state), 0..2)
        };
        let (turn, none) = (self.state.turn, SignatureSet::new(2));
        let mut states = vec![
            signed(if turn == 0 { &self.signatures } else { &none }, &self.opening(0)),
            signed(if turn == 1 { &self.signatures } else { &self.funded }, &self.opening(1)),
        ];
        states.extend((turn > 1).then(|| signed(&self.signatures, &self.state)));
        if self.final_signatures.has(0) || self.final_signatures.has(1) {
            states.push(self.final_signatures.signed(self.final_state(), 0..2));
        }
        let snapshot =
            ChannelSnapshot::new(self.fixed.clone(), states, self.watch.latest.recorded.clone());
        let summary = LedgerSummary {
            turn,
            signed_turn: self.signed_turn(),
            targets: self.targets().collect(),
            top_ups: self.top_up_summary(),
            handover: self.handover_summary(),
            predecessor: self.expected_predecessor(),
        };
        ChannelSnapshot { ledger: Some(summary), ..snapshot }
    }

    /// Sends our pending update again. A restored peer may have acknowledged it and then lost it.
    pub fn repeat_update(&self, ctx: &mut Context) {
        if let Some(pending) = self.pending.as_ref().filter(|_| self.life.disputed.is_none()) {
            ctx.send(self.counterparty(), pending.message(self.id));
        }
    }

    /// Sends our unanswered proposal again. A restored peer may have acknowledged it and then lost
    /// it.
    pub fn repeat_proposal(&mut self, ctx: &mut Context) {
        let is_unanswered = self.signatures.has(self.me) && !self.signatures.is_complete();
        if self.leads() && self.life.is_opening() && !self.life.is_stale() && is_unanswered {
            self.sign_turn_0(ctx);
        }
    }

    /// The peer's signatures in `snapshot` that we are waiting for, as it would have sent them.
    pub fn missing_signatures(&self, snapshot: &ChannelSnapshot) -> Vec<Message> {
        if self.life.is_opening() {
            let opening = snapshot.states.iter().take(2).cloned();
            return opening.map(|state| Message::Signatures { channel: self.id, state }).collect();
        }
        let Some(turn) = self.pending.as_ref().map(|pending| pending.state.turn) else {
            return Vec::new();
        };
        let shown = snapshot.states.iter().find(|it| it.state.turn == turn && !it.state.is_final);
        let theirs = shown.and_then(|it| it.signatures.iter().find(|(index, _)| *index == 1));
        let countersign = |&(_, signature): &(u8, Signature)| Message::Countersign {
            ledger: self.id,
            turn,
            signature,
        };
        theirs.map(countersign).into_iter().collect()
    }

    pub(crate) fn has_forgotten(&self, snapshot: &ChannelSnapshot) -> bool {
        // Moving to a turn 1 with a capacity fee discards any final state that we signed without
        // the fee. Being shown that state is therefore no sign of lost records.
        let has_paid_fee = self.state.turn > 0 && !self.capacity_fee.is_zero();
        let wiped = has_paid_fee.then(|| self.variable_part(&self.opening(0)).outcome);
        snapshot.has_signature(self.fixed.participants[self.me], |state| match state.is_final {
            true if state.turn == 2 && wiped.as_ref() == Some(&state.outcome) => false,
            true => state.turn > self.state.turn && !self.final_signatures.has(self.me),
            false => state.turn > self.signed_turn(),
        })
    }

    pub(crate) fn catch_up(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        round: Option<u64>,
        snapshot: &ChannelSnapshot,
    ) -> Result<(), String> {
        if self.is_over() {
            return Ok(());
        }
        let summary = snapshot.ledger.as_ref().ok_or("it shows no ledger")?;
        let (before, peer) = (self.state.clone(), self.counterparty());
        self.take_shares(snapshot);
        let (finals, states): (Vec<_>, Vec<_>) =
            snapshot.states.iter().partition(|it| it.state.is_final);
        let taken = states.into_iter().try_for_each(|signed| self.take(ctx, others, signed));
        let has_moved = self.state.turn > before.turn;
        self.deposited |= self.signatures.is_complete() && !self.life.phase.has_ended();
        if self.state.turn > 0 && self.life.is_opening() {
            ctx.woken.extend(self.carried.keys());
            self.life.open(ctx);
        }
        for target in before.guarantees.keys().chain(self.state.guarantees.keys()) {
            let has_changed = before.guarantees.get(target) != self.state.guarantees.get(target);
            if has_changed && let Some(payment) = others.payment_mut(*target) {
                payment.note_forgotten_change(ctx);
                ctx.wake(*target);
            }
        }
        let Some(stale) = &mut self.life.stale else { return taken };
        let is_answer = taken.is_ok() && stale.take_answer(peer, round);
        let is_news = is_answer || has_moved;
        if is_news {
            // As the leader, we may have signed the next turn and forgotten it, so we must renew.
            // That cannot be if our record holds that turn as pending, or once a withdrawal's
            // shares are fixed. A renewal of the state that we have just left must be made again.
            let is_outdated = has_moved && self.pending.as_ref().is_some_and(Pending::is_renewal);
            if summary.handover.is_some() && !is_outdated {
                stale.advance(StaleEvent::TurnCleared);
            } else if has_moved || self.pending.is_none() {
                stale.advance(StaleEvent::TurnInDoubt);
            }
            stale.advance(StaleEvent::FellBehind);
            stale.peer_turn = summary.signed_turn;
            stale.missing = summary.targets.iter().copied().collect();
            stale.missing.extend(summary.handover.map(|handover| handover.ledger));
            stale.has_asked_missing = false;
        }
        // A checkpoint may have shown us the announcement that the leader still has pending.
        let is_announcing = summary.signed_turn == self.state.turn && self.state.top_up.is_some();
        if is_news && (summary.turn == self.state.turn || is_announcing) {
            self.take_top_up_summary(ctx, &summary.top_ups);
            self.take_handover(summary.handover);
        }
        taken?;
        for signed in
            finals.into_iter().filter(|it| it.state.turn > self.state.turn).collect::<Vec<_>>()
        {
            if snapshot.has_signature(ctx.me(), |state| *state == signed.state) {
                self.note_signed_final(&signed.state);
            }
            self.take(ctx, others, signed)?;
        }
        Ok(())
    }

    /// A successor's shares are fixed only when its turn 0 is signed.
    fn take_shares(&mut self, snapshot: &ChannelSnapshot) {
        let shown = snapshot.opening().ok().and_then(|state| self.read(0, &state.outcome));
        if let Some(opening) =
            shown.filter(|it| it.top_up.is_none() && !self.signatures.has(self.me))
        {
            let is_opening = |state: &VariablePart| {
                let expected = LedgerState { turn: state.turn, ..opening.clone() };
                state.turn <= 1 && *state == self.variable_part(&expected)
            };
            if snapshot.has_signature(self.fixed.participants[self.me], is_opening) {
                self.set_opening(opening);
            }
        }
    }

    fn take(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        Signed { state, signatures, .. }: &Signed,
    ) -> Result<(), String> {
        let absorb = |set: &SignatureSet| {
            let mut set = set.clone();
            set.absorb(&self.fixed, state.hash(self.id), signatures, 0..2).map(|()| set)
        };
        if state.is_final {
            if *state == self.final_state() {
                self.final_signatures = absorb(&self.final_signatures)?;
                if self.final_signatures.has(0) || self.final_signatures.has(1) {
                    self.life.want_close();
                }
            }
        } else if state.turn <= 1 && self.state.turn == 0 {
            state.must_be(&self.variable_part(&self.opening(state.turn)))?;
            match state.turn {
                0 => self.signatures = absorb(&self.signatures)?,
                _ => self.funded = absorb(&self.funded)?,
            }
            if self.funded.is_complete() {
                self.move_to(ctx, self.opening(1), self.funded.clone());
            }
        } else if *state == self.variable_part(&self.opening(1)) && !self.funded.is_complete() {
            // The chain has shown a later state first. A peer that is restored in turn needs these.
            self.funded = absorb(&self.funded)?;
        } else if state.turn > self.state.turn {
            let ledger_state = self.read(state.turn, &state.outcome);
            let ledger_state = ledger_state.filter(|ledger_state| {
                ledger_state.turn < 1 << 47 && self.variable_part(ledger_state) == *state
            });
            let (ledger_state, set) =
                (ledger_state.ok_or("the state is no ledger's")?, absorb(&SignatureSet::new(2))?);
            if !set.is_complete() {
                return Err("a signature is missing".into());
            }
            self.adopt(ctx, others, ledger_state, set);
        }
        Ok(())
    }

    pub(crate) fn note_no_snapshot(&mut self, peer: Address, round: u64, is_unknown: bool) {
        let Some(stale) = &mut self.life.stale else { return };
        if is_unknown && self.state.turn == 0 {
            stale.take_answer(peer, Some(round));
        } else {
            stale.decline(peer);
        }
    }

    /// The peer has shown this payment channel, or has nothing to show.
    pub fn note_shown(&mut self, target: ChannelId) -> bool {
        self.life.stale.as_mut().is_some_and(|stale| stale.missing.remove(&target))
    }

    fn is_over(&self) -> bool {
        self.life.phase.has_ended() && !self.has_stake()
    }

    /// Sends a stale ledger's questions and its renewal, and notes when it has caught up.
    pub(super) fn recover(&mut self, ctx: &mut Context, others: &dyn Related, plan: &mut Plan) {
        let (id, peer) = (self.id, self.counterparty());
        if !self.life.is_stale() || self.is_over() {
            return;
        }
        if self.life.stale.as_mut().is_some_and(|stale| stale.take_retry()) {
            self.fall_behind(ctx);
        }
        let successor = self.successor();
        let is_shown = |stale: &Stale| successor.is_some_and(|id| !stale.missing.contains(&id));
        if !self.life.is_behind() && self.life.stale.as_deref().is_some_and(is_shown) {
            self.drop_unknown_successor(others);
        }
        // If the peer has signed the final state that we would sign, it holds the same state as we
        // do.
        let is_closing = self.final_signatures.has(self.peer());
        let may_renew = self.leads() && self.state.turn > 0 && !self.is_frozen() && !is_closing;
        let Some(stale) = &mut self.life.stale else { return };
        if is_closing {
            stale.give_up(peer);
            stale.missing.retain(|id| Some(*id) == successor);
            self.pending.take_if(|pending| pending.is_renewal());
        }
        stale.ask(ctx, id, peer);
        if !std::mem::replace(&mut stale.has_asked_missing, true) {
            for &channel in &stale.missing {
                ctx.send(peer, Message::Recovery(Recovery::Ask { channel, round: None }));
            }
        }
        if !stale.is_behind() || stale.is_asking() {
            return;
        }
        if may_renew && (stale.must_renew() || self.pending.is_some()) {
            let from = vec![peer];
            plan.waiting = Some(Waiting::Answer { from, is_declined: false });
            if !ctx.blind && stale.must_renew() {
                stale.advance(StaleEvent::TurnCleared);
                self.renew(ctx);
            }
            return;
        }
        stale.advance(StaleEvent::CaughtUp);
        if self.life.is_opening() && !self.must_open() {
            self.life.abort(ctx, &format!("{} was restored from an old copy", ctx.me()));
        }
    }

    /// The plan of a successor until its predecessor has caught up or ended.
    pub(super) fn await_predecessors_peer(&mut self, ctx: &mut Context) -> Plan {
        let (id, peer) = (self.id, self.counterparty());
        self.life.stale.iter_mut().for_each(|stale| stale.ask(ctx, id, peer));
        let waiting = self.predecessor().map(|ledger| Waiting::Predecessor { ledger });
        Plan { waiting, ..Plan::default() }
    }

    /// Whether a ledger that has been paid out may end. A stale one first gives its peer a grace
    /// period to show the last balances.
    pub(super) fn may_end(&self, ctx: &Context, plan: &mut Plan) -> bool {
        let is_asking = self.life.stale.as_ref().is_some_and(|stale| stale.is_asking());
        !is_asking || self.life.phase.has_ended() || plan.is_due(ctx, ctx.expiry(0, 0))
    }

    fn renew(&mut self, ctx: &mut Context) {
        let turn = (self.state.turn + 2).max(self.signed_turn() + 1);
        let ledger_state = LedgerState { turn, ..self.state.clone() };
        let signature = ctx.signer.sign(self.variable_part(&ledger_state).hash(self.id));
        self.pending = Some(Pending::renewal(ledger_state, signature));
        self.repeat_update(ctx);
    }

    pub(super) fn receive_renewal(
        &mut self,
        ctx: &mut Context,
        turn: u64,
        signature: Signature,
    ) -> Receipt {
        if self.leads() || self.is_frozen() || turn > self.state.turn + MAX_SKIP {
            return Receipt::refused("the ledger cannot be renewed at that turn");
        }
        if turn <= self.state.turn {
            return Receipt::Taken;
        }
        if !self.life.has_opened() || self.life.is_behind() || ctx.blind {
            return Receipt::Early(self.id);
        }
        let ledger_state = LedgerState { turn, ..self.state.clone() };
        let hash = self.variable_part(&ledger_state).hash(self.id);
        if signature.recover(hash) != Some(self.counterparty()) {
            return Receipt::refused("the renewal is not of the ledger as it stands");
        }
        let (leaders, signature) = (signature, ctx.signer.sign(hash));
        let signatures = SignatureSet::cosigned(self.id, hash, [leaders, signature]);
        ctx.send(self.counterparty(), Message::Countersign { ledger: self.id, turn, signature });
        self.move_to(ctx, ledger_state, signatures);
        Receipt::Taken
    }

    /// Whether the state is known to be the newest, or no longer matters.
    pub(crate) fn is_current(&self, ctx: &Context) -> bool {
        let is_checked =
            !ctx.recovery.unchecked.contains(&self.id) || self.final_signatures.has(self.peer());
        self.life.phase.has_ended() || (is_checked && !self.life.is_behind())
    }

    /// Whether it is safe to sign a final state: we cannot have signed and forgotten another state
    /// at its turn.
    pub(super) fn may_sign_final(&self, ctx: &Context) -> bool {
        let is_whole = self.life.stale.as_ref().is_none_or(|stale| {
            let is_level =
                stale.peer_turn <= self.state.turn.max(1) || self.final_signatures.has(self.peer());
            is_level && !stale.is_behind() && stale.missing.is_empty()
        });
        is_whole && self.is_current(ctx)
    }

    /// `report` with a payout added that it no longer shows, or None if it needs no correction.
    pub(crate) fn with_missed_payout(&mut self, ctx: &Context, report: &Report) -> Option<Report> {
        // A payout's log is reported only once, and a ledger with a successor needs to see it
        // again.
        let was_paid_out = self.successor.is_some() && self.watch.confirmed.payout_seen;
        let is_paid_out =
            (self.life.is_stale() && self.catch_up_with_chain(ctx, report)) || was_paid_out;
        is_paid_out.then(|| {
            let mut report = report.clone();
            (report.latest.payout_seen, report.confirmed.payout_seen) = (true, true);
            report
        })
    }

    /// Takes what a stale ledger has missed on chain, and says whether that includes its payout.
    fn catch_up_with_chain(&mut self, ctx: &Context, report: &Report) -> bool {
        for evidence in &report.evidence {
            let Evidence::State(support) = evidence else { continue };
            let SignedPart { state, signatures } = &support.candidate;
            let hash = state.hash(self.id);
            if !signatures.iter().take(2).any(|it| it.recover(hash) == Some(ctx.me())) {
                continue;
            }
            if state.is_final && !self.final_signatures.has(self.me) {
                self.note_signed_final(state);
            }
            // A final turn 2 also ends a ledger that never opened.
            if self.life.is_opening() && state.turn > 2 * u64::from(state.is_final) {
                self.life.open(ctx);
            }
        }
        // A payout before this node learnt of the ledger leaves it no log, only empty holdings.
        let is_empty = report.latest.holdings.is_zero() && report.confirmed.holdings.is_zero();
        self.life.has_opened() && is_empty
    }

    /// Whether it has ended and the chain holds nothing of it, for either party.
    pub fn is_emptied(&self) -> bool {
        let is_empty = self.watch.is_confirmed() && self.watch.confirmed.holdings.is_zero();
        let awaits_deposit = self.deposited && !self.life.has_opened();
        self.life.phase.has_ended() && is_empty && !awaits_deposit && !self.may_be_funded()
    }
}
