//! A stale ledger adopts the newest state that both have signed.
//!
//! A follower only ever signs what its leader proposes. A leader may have signed the turn after
//! that state, in a message that is lost or still on its way, so it skips that turn.

use super::{Book, Ledger, Pending};
use crate::{
    Address, Amount, ChannelId, Channels, Context, Exhibit, Message, Plan, Receipt, Recovery,
    Signature, Signed, Stale, Standing, Terms, VariablePart, Waiting,
    adjudicator::{Evidence, Report, SignedPart},
    channel::Round,
    recovery::LedgerStory,
};

/// Far more turns than any run of restores skips, and too few to use up the 48 bits.
const MAX_SKIP: u64 = 64;

impl Ledger {
    pub(crate) fn forgotten(
        ctx: &Context,
        terms: &Terms,
        asset: Address,
        exhibit: &Exhibit,
    ) -> Result<Self, String> {
        let amounts = |index: usize| match exhibit.states.get(index)?.state.outcome.allocations() {
            [leader, follower] => Some([leader.amount, follower.amount]),
            _ => None,
        };
        let (shares, funded) = amounts(0).zip(amounts(1)).ok_or("it shows no ledger's opening")?;
        let mut ledger = Self::new(ctx, terms, exhibit.fixed.clone(), asset, shares)?
            .with_capacity_fee(funded[1].saturating_sub(shares[1]))?;
        if !exhibit
            .bears(ctx.me(), |it| it.turn <= 1 && *it == ledger.state(&ledger.opening(it.turn)))
        {
            return Err("this node never signed that ledger".into());
        }
        if let Some(predecessor) = exhibit.ledger.as_ref().and_then(|story| story.predecessor) {
            ledger.expect_inflow(ctx, predecessor);
        }
        Ok(ledger)
    }

    pub(crate) fn fall_behind(&mut self, ctx: &Context) {
        let peer = self.counterparty();
        let stale = self.life.stale.get_or_insert_default();
        stale.is_behind = true;
        stale.inquire(ctx, peer);
        self.deposited |= self.signatures.is_complete() && !self.life.phase.has_ended();
    }

    /// The highest turn that we have signed, short of a final state.
    fn signed_turn(&self) -> u64 {
        let pending = self.pending.as_ref().map_or(0, |pending| pending.book.turn);
        self.book.turn.max(pending).max(self.funded.has(self.me).into())
    }

    pub(crate) fn standing(&self) -> Option<(Address, Standing)> {
        // Not a pending turn, whose countersignature only a lost run may have received.
        let turn = self.book.turn.max(self.funded.has(self.me).into());
        let is_final = self.finale.has(self.me);
        let standing = Standing { channel: self.id, turn, total: Amount::ZERO, is_final };
        Some((self.counterparty(), standing))
    }

    pub(crate) fn is_ahead_of(&self, peer: usize, standing: &Standing) -> bool {
        self.book.turn > standing.turn || (self.finale.has(peer) && !standing.is_final)
    }

    pub(crate) fn exhibit(&self) -> Exhibit {
        let signed = |round: &Round, book: &Book| round.signed(self.state(book), 0..2);
        let (turn, none) = (self.book.turn, Round::new(2));
        let mut states = vec![
            signed(if turn == 0 { &self.signatures } else { &none }, &self.opening(0)),
            signed(if turn == 1 { &self.signatures } else { &self.funded }, &self.opening(1)),
        ];
        states.extend((turn > 1).then(|| signed(&self.signatures, &self.book)));
        if self.finale.has(0) || self.finale.has(1) {
            states.push(self.finale.signed(self.final_state(), 0..2));
        }
        let exhibit = Exhibit::new(self.fixed.clone(), states, self.watch.latest.recorded.clone());
        let story = LedgerStory {
            turn,
            signed_turn: self.signed_turn(),
            targets: self.targets().collect(),
            top_ups: self.top_up_story(),
            handover: self.handover_story(),
            predecessor: self.inflow_story(),
        };
        Exhibit { ledger: Some(story), ..exhibit }
    }

    /// The peer may have acknowledged our update, and then lost its answer with its memory of it.
    pub fn repeat_update(&self, ctx: &mut Context) {
        if let Some(pending) = self.pending.as_ref().filter(|_| self.life.disputed.is_none()) {
            ctx.send(self.counterparty(), pending.message(self.id));
        }
    }

    /// Likewise the proposal of the ledger.
    pub fn repeat_proposal(&mut self, ctx: &mut Context) {
        let is_unanswered = self.signatures.has(self.me) && !self.signatures.is_complete();
        if self.leads() && self.life.is_opening() && !self.life.is_stale() && is_unanswered {
            self.sign_turn_0(ctx);
        }
    }

    /// The peer's signatures in `exhibit` that we are waiting for, as it would have sent them.
    pub fn lacking(&self, exhibit: &Exhibit) -> Vec<Message> {
        if self.life.is_opening() {
            let opening = exhibit.states.iter().take(2).cloned();
            return opening.map(|state| Message::Signatures { channel: self.id, state }).collect();
        }
        let Some(turn) = self.pending.as_ref().map(|pending| pending.book.turn) else {
            return Vec::new();
        };
        let shown = exhibit.states.iter().find(|it| it.state.turn == turn && !it.state.is_final);
        let theirs = shown.and_then(|it| it.signatures.iter().find(|(index, _)| *index == 1));
        let countersign = |&(_, signature): &(u8, Signature)| Message::Countersign {
            ledger: self.id,
            turn,
            signature,
        };
        theirs.map(countersign).into_iter().collect()
    }

    pub(crate) fn has_forgotten(&self, exhibit: &Exhibit) -> bool {
        // A capacity fee's turn 1 on chain wipes a final state that we signed without the fee.
        let has_paid_fee = self.book.turn > 0 && !self.capacity_fee.is_zero();
        let wiped = has_paid_fee.then(|| self.state(&self.opening(0)).outcome);
        exhibit.bears(self.fixed.participants[self.me], |state| match state.is_final {
            true if state.turn == 2 && wiped.as_ref() == Some(&state.outcome) => false,
            true => state.turn > self.book.turn && !self.finale.has(self.me),
            false => state.turn > self.signed_turn(),
        })
    }

    pub(crate) fn catch_up(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Channels,
        round: Option<u64>,
        exhibit: &Exhibit,
    ) -> Result<(), String> {
        if self.is_over() {
            return Ok(());
        }
        let story = exhibit.ledger.as_ref().ok_or("it shows no ledger")?;
        let (before, peer) = (self.book.clone(), self.counterparty());
        self.take_shares(exhibit);
        let (finals, states): (Vec<_>, Vec<_>) =
            exhibit.states.iter().partition(|it| it.state.is_final);
        let taken = states.into_iter().try_for_each(|signed| self.take(ctx, others, signed));
        let has_moved = self.book.turn > before.turn;
        self.deposited |= self.signatures.is_complete() && !self.life.phase.has_ended();
        if self.book.turn > 0 && self.life.is_opening() {
            self.life.open(ctx);
        }
        for target in before.guarantees.keys().chain(self.book.guarantees.keys()) {
            let has_changed = before.guarantees.get(target) != self.book.guarantees.get(target);
            if has_changed && let Some(payment) = others.payment_mut(*target) {
                payment.fall_behind(ctx);
                ctx.wake(*target);
            }
        }
        let Some(stale) = &mut self.life.stale else { return taken };
        let is_answer = taken.is_ok() && stale.take_answer(peer, round);
        let is_news = is_answer || has_moved;
        if is_news {
            // A pending update that the peer has not passed is the only one that can exist. And
            // none can once a withdrawal has its shares.
            stale.must_renew |= has_moved || self.pending.is_none();
            stale.must_renew &= story.handover.is_none();
            stale.is_behind = true;
            stale.peer_turn = story.signed_turn;
            stale.missing = story.targets.iter().copied().collect();
            stale.missing.extend(story.handover.map(|handover| handover.ledger));
            stale.has_asked_missing = false;
        }
        if is_news && story.turn == self.book.turn {
            self.take_top_up_story(ctx, &story.top_ups);
            self.take_handover(story.handover);
        }
        taken?;
        for signed in
            finals.into_iter().filter(|it| it.state.turn > self.book.turn).collect::<Vec<_>>()
        {
            if exhibit.bears(ctx.me(), |state| *state == signed.state) {
                self.note_signed_final(&signed.state);
            }
            self.take(ctx, others, signed)?;
        }
        Ok(())
    }

    /// A successor's shares are fixed only when its turn 0 is signed.
    fn take_shares(&mut self, exhibit: &Exhibit) {
        let shown = exhibit.opening().map(|state| state.outcome.allocations());
        if let (Ok([leader, follower]), false) = (shown, self.signatures.has(self.me)) {
            let book = Book::opening(0, [leader.amount, follower.amount]);
            let is_opening = |state: &VariablePart| {
                state.turn <= 1 && *state == self.state(&Book { turn: state.turn, ..book.clone() })
            };
            if exhibit.bears(self.fixed.participants[self.me], is_opening) {
                self.set_shares(book.balances);
            }
        }
    }

    fn take(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Channels,
        Signed { state, signatures, .. }: &Signed,
    ) -> Result<(), String> {
        let absorb = |round: &Round| {
            let mut round = round.clone();
            round.absorb(&self.fixed, state.hash(self.id), signatures, 0..2).map(|()| round)
        };
        if state.is_final {
            if *state == self.final_state() {
                self.finale = absorb(&self.finale)?;
                if self.finale.has(0) || self.finale.has(1) {
                    self.life.want_close();
                }
            }
        } else if state.turn <= 1 && self.book.turn == 0 {
            state.must_be(&self.state(&self.opening(state.turn)))?;
            match state.turn {
                0 => self.signatures = absorb(&self.signatures)?,
                _ => self.funded = absorb(&self.funded)?,
            }
            if self.funded.is_complete() {
                self.turn_page(ctx, self.opening(1), self.funded.clone());
            }
        } else if state.turn > self.book.turn {
            let book = self.read(state.turn, &state.outcome);
            let book = book.filter(|book| book.turn < 1 << 47 && self.state(book) == *state);
            let (book, round) = (book.ok_or("the state is no ledger's")?, absorb(&Round::new(2))?);
            if !round.is_complete() {
                return Err("a signature is missing".into());
            }
            self.adopt(ctx, others, book, round);
        }
        Ok(())
    }

    pub(crate) fn note_silence(&mut self, peer: Address, round: u64, is_unknown: bool) {
        let Some(stale) = &mut self.life.stale else { return };
        if is_unknown && self.book.turn == 0 {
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

    /// Asks, renews, and notes when the ledger has caught up.
    pub(super) fn recover(&mut self, ctx: &mut Context, others: &dyn Channels, plan: &mut Plan) {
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
            self.drop_strange_successor(others);
        }
        // The peer's signature on our own final state says that it holds the same book.
        let is_closing = self.finale.has(self.peer());
        let may_renew = self.leads() && self.book.turn > 0 && !self.is_frozen() && !is_closing;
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
        if !stale.is_behind || stale.is_asking() {
            return;
        }
        if may_renew && (stale.must_renew || self.pending.is_some()) {
            let from = vec![peer];
            plan.waiting = Some(Waiting::Answer { from, is_declined: false });
            if !ctx.blind && std::mem::take(&mut stale.must_renew) {
                self.renew(ctx);
            }
            return;
        }
        (stale.is_behind, stale.must_renew) = (false, false);
        if self.life.is_opening() {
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

    /// A ledger that has been paid out gives its peer a moment to show the last balances.
    pub(super) fn may_end(&self, ctx: &Context, plan: &mut Plan) -> bool {
        let is_asking = self.life.stale.as_ref().is_some_and(|stale| stale.is_asking());
        !is_asking || self.life.phase.has_ended() || plan.is_due(ctx, ctx.expiry(0, 0))
    }

    fn renew(&mut self, ctx: &mut Context) {
        let turn = (self.book.turn + 2).max(self.signed_turn() + 1);
        let book = Book { turn, ..self.book.clone() };
        let signature = ctx.signer.sign(self.state(&book).hash(self.id));
        self.pending = Some(Pending::renewal(book, signature));
        self.repeat_update(ctx);
    }

    pub(super) fn receive_renewal(
        &mut self,
        ctx: &mut Context,
        turn: u64,
        signature: Signature,
    ) -> Receipt {
        if self.leads() || self.is_frozen() || turn > self.book.turn + MAX_SKIP {
            return Receipt::refused("the ledger cannot be renewed at that turn");
        }
        if turn <= self.book.turn {
            return Receipt::Taken;
        }
        if !self.life.has_opened() || self.life.is_behind() || ctx.blind {
            return Receipt::Early(self.id);
        }
        let book = Book { turn, ..self.book.clone() };
        let hash = self.state(&book).hash(self.id);
        if signature.recover(hash) != Some(self.counterparty()) {
            return Receipt::refused("the renewal is not of the ledger as it stands");
        }
        let (leaders, signature) = (signature, ctx.signer.sign(hash));
        let signatures = Round::cosigned(self.id, hash, [leaders, signature]);
        ctx.send(self.counterparty(), Message::Countersign { ledger: self.id, turn, signature });
        self.turn_page(ctx, book, signatures);
        Receipt::Taken
    }

    /// Whether the book is known to be the newest, or no longer matters.
    pub(crate) fn is_current(&self, ctx: &Context) -> bool {
        let is_checked = !ctx.doubts.unchecked.contains(&self.id) || self.finale.has(self.peer());
        self.life.phase.has_ended() || (is_checked && !self.life.is_behind())
    }

    /// Whether nothing that we have forgotten can stand at the final state's turn.
    pub(super) fn may_sign_final(&self, ctx: &Context) -> bool {
        let is_whole = self.life.stale.as_ref().is_none_or(|stale| {
            let is_level = stale.peer_turn <= self.book.turn.max(1) || self.finale.has(self.peer());
            is_level && !stale.is_behind && stale.missing.is_empty()
        });
        is_whole && self.is_current(ctx)
    }

    /// Makes up for what `report` leaves out, before the ledger takes it.
    pub(crate) fn amend(&mut self, ctx: &Context, report: &Report) -> Option<Report> {
        // A payout's log is reported once, and a ledger with a successor does not end at once.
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
            if state.is_final && !self.finale.has(self.me) {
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
