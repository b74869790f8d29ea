//! What an honest node may sign, judged at the commit that queues the signature.

use nitro_engine::Config;
use nitro_protocols::{
    Address, Amount, Billing, Change, ChannelId, Message, Outcome, VariablePart, Voucher,
    window_data,
};

use super::{Channel, Judge, State, book::Entry, rule};
use crate::NodeId;

/// A signature that a node has just given.
pub(super) struct Signing<'a> {
    pub(super) judge: &'a Judge,
    pub(super) node: NodeId,
    pub(super) channel: &'a Channel,
    pub(super) state: &'a State,
    /// The node's place among the channel's participants.
    pub(super) index: usize,
}

macro_rules! require {
    ($signing:expr, $holds:expr, $($what:tt)+) => {
        rule!($holds, $signing.node, $signing.channel.id, $($what)+)
    };
}
pub(super) use require;

impl Judge {
    /// `node` has put these messages in its outbox in one commit.
    pub(crate) fn queued(&mut self, node: NodeId, messages: &[Message]) {
        self.nodes[node].just_added.clear();
        // A commit is atomic, so all its signatures are recorded before any is checked.
        let entries: Vec<_> = (messages.iter().map(|message| (message.channel(), message)))
            .map(|(id, message)| (id, self.book.read(node, id, message)))
            .collect();
        messages.iter().for_each(|message| self.queued_for_close(node, message));
        for (id, entry) in &entries {
            self.note_successor_signed(node, *id, entry);
        }
        for (id, entry) in &entries {
            self.signed(node, *id, entry);
        }
        for message in messages {
            match message {
                Message::Voucher(voucher)
                | Message::Billing { body: Billing::AskOwed { voucher }, .. } => {
                    self.issued(node, voucher)
                }
                Message::Billing { channel, body: Billing::Owed(owed) } => {
                    self.stated(node, *channel, owed.amount)
                }
                _ => {}
            }
        }
    }

    /// A proposal that was parked is signed for the predecessor as it stands by then.
    fn note_successor_signed(&mut self, node: NodeId, id: ChannelId, entry: &Entry) {
        let Some(next) = self.book.channels.get(&id).filter(|_| !self.nodes[node].lies) else {
            return;
        };
        let old = next.predecessor.and_then(|old| self.book.channels.get(&old));
        let signs_turn_0 = entry.fresh.iter().any(|&(state, index)| {
            next.states[state].part.turn == 0
                && next.fixed.participants[index] == self.nodes[node].address
        });
        let turn = old.and_then(|old| old.newest_at(node)).filter(|_| signs_turn_0);
        if let Some((turn, next)) = turn.map(|it| it.part.turn).zip(self.book.channels.get_mut(&id))
        {
            next.follows_turn = next.follows_turn.max(turn);
        }
    }

    pub(super) fn signed(&mut self, node: NodeId, id: ChannelId, entry: &Entry) {
        if self.nodes[node].lies {
            return;
        }
        rule!(!entry.is_forged, node, id, "rule 1: signed a state that does not follow");
        for &(state, index) in &entry.fresh {
            let channel = &self.book.channels[&id];
            if channel.fixed.participants[index] != self.nodes[node].address {
                continue;
            }
            let state = &channel.states[state];
            Signing { judge: self, node, channel, state, index }.check();
            for change in &state.changes {
                let (dossier, target) = (&mut self.nodes[node], change.target());
                let Some(paid) = removal(change) else {
                    dossier.just_added.push(target);
                    continue;
                };
                let (ledger, channel) = (channel, &self.book.channels[&target]);
                // A hub reports its payer's side, and a liar on the other may waive what it is owed.
                let left = channel.fixed.index_of(dossier.address).and_then(|at| at.checked_sub(1));
                let is_reported = left.is_none_or(|left| {
                    ledger.fixed.participants.contains(&channel.fixed.participants[left])
                });
                if is_reported || !dossier.removed_at.contains_key(&target) {
                    dossier.removed_at.insert(target, paid);
                }
                let is_settled =
                    channel.is_agreed_at(node, paid) || dossier.finalized_at(channel) == Some(paid);
                if paid.is_zero() && !is_settled {
                    dossier.unwound.insert(target);
                }
            }
        }
    }

    pub(super) fn issued(&self, node: NodeId, voucher: &Voucher) {
        if self.nodes[node].lies {
            return;
        }
        let (id, total) = (voucher.channel, voucher.total);
        let channel = &self.book.channels[&id];
        let funded = channel.whole_at(node).find(|state| state.part.turn == 1).map(State::total);
        rule!(funded.is_some(), node, id, "issued a voucher without the whole of turn 1");
        rule!(Some(total) <= funded, node, id, "rule 4: issued {total}, more than it holds");
        let asked = self.nodes[node].authorised.get(&id).copied().unwrap_or_default();
        rule!(total <= asked, node, id, "issued {total}, and its callers asked for {asked}");
        let plain = total.saturating_sub(self.prepaid(id));
        let close =
            self.nodes[node].closes.get(&id).filter(|_| !self.nodes[node].stale.contains(&id));
        let is_open = close.and_then(|it| it.last_total).is_none_or(|last| total <= last);
        rule!(is_open, node, id, "rule 6: issued {total} after it closed");
        let exceeds_final = channel.signed_by(0).any(|s| s.part.is_final && s.paid() < plain);
        rule!(!exceeds_final, node, id, "rule 6: issued {total}, beyond its final state");
    }
}

impl Signing<'_> {
    fn check(&self) {
        let turn = self.state.part.turn;
        for other in self.channel.signed_by(self.index).filter(|s| s.hash != self.state.hash) {
            if self.is_harmless_beside(other) {
                continue;
            }
            let is_redemption =
                self.is_payee() && (is_redemption(other) != is_redemption(self.state));
            require!(
                self,
                other.part.turn != turn || is_redemption,
                "rule 1: two states at {turn}"
            );
            let is_after_final = other.part.is_final && other.part.turn < turn;
            require!(self, !is_after_final, "rule 5: signed turn {turn} after a final state");
        }
        match (self.channel.is_ledger, turn, self.state.part.is_final) {
            (_, 0, _) => self.check_proposal(&self.judge.nodes[self.node].config),
            (true, _, true) => self.check_ledger_final(),
            (true, 1, false) => self.check_ledger_funded(),
            (true, _, false) if self.state.changes.is_empty() && self.state.step.is_none() => {
                self.check_renewal()
            }
            (true, _, false) => self.check_update(),
            (false, 1, _) => self.check_payment_funded(),
            (false, _, _) if self.channel.has_window() => {
                require!(self, false, "rule 1: signed turn {turn} of a channel with a window")
            }
            (false, _, _) => self.check_payment_final(),
        }
    }

    /// A restored node cannot know of a final state that reached nobody. A ledger's has the
    /// balances that it renews, and a payment channel's binds nobody until the others sign it.
    fn is_harmless_beside(&self, other: &State) -> bool {
        let is_stale = self.judge.nodes[self.node].stale.contains(&self.channel.id);
        let is_lost = is_stale && self.index == 0 && other.part.is_final && !other.is_signed_by(1);
        let is_same = other.part.outcome == self.state.part.outcome;
        is_lost && (!self.channel.is_ledger || is_same && other.part.turn < self.state.part.turn)
            || is_stale && self.resumes_withdrawal_beside(other)
    }

    /// A restored withdrawer may hand over after a plain final state that its peer never signed.
    /// Both follow the same turn, so each party gets the same by either.
    fn resumes_withdrawal_beside(&self, other: &State) -> bool {
        let parties = &self.channel.fixed.participants;
        let pays = |state: &State, place: usize, index: usize| {
            let allocation = state.part.outcome.allocations().get(place);
            state.part.is_final
                && allocation.is_some_and(|it| it.destination == parties[index].to_word())
        };
        self.channel.is_ledger
            && other.part.turn == self.state.part.turn
            && (pays(other, 0, 0) && !other.is_signed_by(1 - self.index))
            && (!pays(self.state, 0, 0) && pays(self.state, 1, self.index))
    }

    pub(super) fn is_payee(&self) -> bool {
        !self.channel.is_ledger && self.index + 1 == self.channel.fixed.participants.len()
    }

    fn check_proposal(&self, config: &Config) {
        let (fixed, state) = (&self.channel.fixed, self.state);
        let parties = &fixed.participants;
        let is_distinct = parties.iter().enumerate().all(|(i, p)| fixed.index_of(*p) == Some(i));
        let most = if self.channel.is_ledger { 2 } else { 8 };
        require!(self, is_distinct && (2..=most).contains(&parties.len()), "rule 2: participants");
        let is_our_app = self.channel.is_ledger || fixed.app == config.network.payment_app;
        require!(self, is_our_app, "rule 2: a foreign app");
        let durations =
            config.min_challenge_duration.as_secs()..=config.max_challenge_duration.as_secs();
        let has_window = !self.channel.is_ledger && config.network.takes_claims;
        let window = durations.clone().map(window_data).find(|data| *data == state.part.app_data);
        let is_accepted = match self.channel.predecessor.map(|id| &self.judge.book.channels[&id]) {
            Some(old) => old.fixed.challenge_duration == fixed.challenge_duration,
            None if has_window => window.is_some() && fixed.challenge_duration == 1,
            None => durations.contains(&fixed.challenge_duration),
        };
        require!(self, is_accepted, "rule 2: challenge duration");
        let is_due = self.index == 0 || fixed.date() <= self.judge.now;
        require!(self, is_due, "rule 2: accepted an id that is dated in the future");

        let asset = state.part.outcome.0.first().map(|first| first.asset).unwrap_or_default();
        let is_allowed = asset == Default::default() || config.tokens.contains(&asset);
        require!(self, is_allowed, "rule 2: an asset that is not allowed");
        let (first, last) = (parties[0], parties[parties.len() - 1]);
        let carried =
            self.channel.predecessor.map(|_| state.guarantees().to_vec()).unwrap_or_default();
        let outcome = match self.channel.is_ledger {
            true => Outcome::ledger(
                asset,
                carried,
                [(first, state.balance(0)), (last, state.balance(1))],
            ),
            false => Outcome::payment(asset, (first, state.amount(0)), (last, Amount::ZERO)),
        };
        let app_data = window.filter(|_| has_window).unwrap_or_default();
        let expected = VariablePart { app_data, ..VariablePart::new(outcome, 0, false) };
        require!(self, state.part == expected, "rule 2: the layout");
        require!(self, state.amount(0).checked_add(state.amount(1)).is_some(), "rule 2: overflow");
        if let Some(predecessor) = self.channel.predecessor {
            self.check_successor(&self.judge.book.channels[&predecessor]);
        } else if self.channel.is_ledger && self.index == 1 {
            let limit = config.max_deposit.get(&asset).copied().unwrap_or_default();
            let limit = limit.max(self.judge.nodes[self.node].granted);
            require!(self, state.amount(1) <= limit, "rule 2: a deposit beyond its limit");
        } else if !self.channel.is_ledger {
            self.check_gas_account();
        }
    }

    /// The previous state, for which the node must hold both signatures.
    pub(super) fn previous(&self) -> &State {
        let turn = self.state.part.turn - 1;
        let previous = self.channel.whole_at(self.node).find(|state| state.part.turn == turn);
        require!(self, previous.is_some(), "rule 3: signed on without the whole of turn {turn}");
        previous.unwrap()
    }

    pub(super) fn check_same_outcome(&self, previous: &State) {
        let part = &self.state.part;
        let expected =
            VariablePart { turn: part.turn, is_final: part.is_final, ..previous.part.clone() };
        require!(self, *part == expected, "rule 1: turn {} changes the outcome", part.turn);
    }

    fn check_ledger_funded(&self) {
        if !self.channel.capacity_fee.is_zero() {
            return self.check_capacity_fee();
        }
        self.check_same_outcome(self.previous());
        let is_all_own = self.state.amount(1).is_zero() && self.channel.predecessor.is_none();
        let held = self.counted(is_all_own && self.state.is_signed_by(1));
        require!(self, held >= self.state.total(), "signed turn 1 with only {held} confirmed");
    }

    /// The holdings that the signer may count. A leader need not wait for its own deposit.
    pub(super) fn counted(&self, is_leaders_deposit: bool) -> Amount {
        let sight = self.judge.nodes[self.node].sight(self.channel.id);
        match is_leaders_deposit && self.index == 0 {
            true => sight.most_held.max(sight.latest.holdings),
            false => sight.most_held,
        }
    }

    fn check_ledger_final(&self) {
        // A ledger that never opened is given back by a final turn 2, with or without turn 1.
        let opening = self.channel.whole_at(self.node).find(|state| state.part.turn == 0);
        let is_funded = self.channel.whole_at(self.node).any(|state| state.part.turn == 1);
        let may_refund =
            |opening: &&State| !is_funded || opening.part.outcome == self.state.part.outcome;
        let opening = opening.filter(|_| self.state.part.turn == 2).filter(may_refund);
        let previous = opening.unwrap_or_else(|| self.previous());
        if !self.is_handover(previous) {
            require!(self, previous.guarantees().is_empty(), "rule 5: final with a guarantee");
            self.check_same_outcome(previous);
        }
    }

    /// Only a leader that has lost state skips a turn, and the skip moves no money.
    fn check_renewal(&self) {
        let (dossier, part) = (&self.judge.nodes[self.node], &self.state.part);
        require!(self, self.index == 1 || dossier.is_restored, "rule 1: an empty update");
        let earlier = self.channel.whole_at(self.node).filter(|state| state.part.turn < part.turn);
        let newest =
            earlier.filter(|state| !state.part.is_final).max_by_key(|state| state.part.turn);
        self.check_same_outcome(newest.expect("a renewal follows a state"));
        require!(self, !dossier.is_blind(self.judge.now), "rule 9: renewed a ledger while blind");
    }

    fn check_update(&self) {
        let dossier = &self.judge.nodes[self.node];
        self.previous();
        self.check_top_up();
        self.check_not_withdrawing();
        require!(self, !dossier.is_blind(self.judge.now), "rule 9: signed an update while blind");
        let is_challenged = dossier.sees_challenge(self.channel.id);
        require!(self, !is_challenged, "rule 9: signed an update of a challenged ledger");
        for change in &self.state.changes {
            let target = &self.judge.book.channels[&change.target()];
            let index = target.fixed.index_of(dossier.address).unwrap();
            let on_target = Signing { channel: target, index, ..*self };
            on_target.check_fee(self.channel);
            if let Some(paid) = removal(change) {
                on_target.check_removal(paid, self.channel);
                continue;
            }
            let has_exit = target.whole_at(self.node).any(|state| state.part.turn == 0);
            require!(on_target, has_exit, "rule 3: a guarantee without the whole turn 0");
            let is_same = target.asset() == self.channel.asset();
            require!(on_target, is_same, "rule 2: a guarantee in another asset");
        }
    }

    fn check_removal(&self, paid: Amount, ledger: &Channel) {
        let (dossier, id) = (&self.judge.nodes[self.node], self.channel.id);
        if self.channel.has_window() {
            return self.check_cashed_removal(paid, ledger);
        }
        if self.is_payee() {
            let best = self.judge.least_owed(self.node, id);
            let is_dust =
                dossier.sight(id).was_contested && best <= dossier.most_dust(self.channel.asset());
            return require!(
                self,
                paid >= best || is_dust,
                "rule 6: a removal at {paid}, owed {best}"
            );
        }
        let is_agreed = self.channel.is_agreed_at(self.node, paid) && !dossier.sees_challenge(id);
        if self.index == 0 || is_agreed || dossier.finalized_at(self.channel) == Some(paid) {
            return;
        }
        require!(
            self,
            paid.is_zero(),
            "rule 8: a removal at {paid}, by no final state or in a challenge"
        );
        let is_payers_side = ledger.fixed.participants.contains(&self.neighbour(-1));
        if is_payers_side && self.channel.signed_by(self.index).any(|state| state.part.turn == 1) {
            require!(self, !self.is_guaranteed_to(1), "rule 8: unwound the payer's side first");
        }
    }

    pub(super) fn neighbour(&self, offset: isize) -> Address {
        self.channel.fixed.participants[self.index.wrapping_add_signed(offset)]
    }

    pub(super) fn ledgers_to(&self, offset: isize) -> impl Iterator<Item = &Channel> {
        self.judge.book.ledgers(self.neighbour(0), self.neighbour(offset))
    }

    pub(super) fn is_guaranteed_to(&self, offset: isize) -> bool {
        self.ledgers_to(offset)
            .any(|ledger| self.judge.book.holds(self.node, ledger, self.channel.id))
    }

    fn was_guaranteed_to(&self, offset: isize) -> bool {
        let mut states = self.ledgers_to(offset).flat_map(|ledger| ledger.whole_at(self.node));
        states.any(|state| state.funds(self.channel.id))
    }

    fn has_unwound_to(&self, offset: isize) -> bool {
        let (me, id) = (self.neighbour(0), self.channel.id);
        let mut signed = self
            .ledgers_to(offset)
            .flat_map(|ledger| ledger.signed_by(ledger.fixed.index_of(me).unwrap()));
        signed.any(|state| state.changes.iter().any(|c| c.target() == id && removal(c).is_some()))
    }

    fn check_payment_funded(&self) {
        self.check_same_outcome(self.previous());
        require!(self, !self.state.part.is_final, "rule 1: turn 1 is final");
        for (offset, exists) in [(-1, self.index > 0), (1, !self.is_payee())] {
            let is_funded = !exists || self.was_guaranteed_to(offset);
            require!(self, is_funded, "signed turn 1 before its guarantees were co-signed");
        }
        // A hub sends its signature together with its neighbours', perhaps after it has aborted.
        let is_hub = self.index > 0 && !self.is_payee();
        if !is_hub || self.is_guaranteed_to(1) && self.has_unwound_to(-1) {
            self.check_not_unwinding();
        }
    }

    /// Whether the node has signed an `Unwind`, and only in updates that a renewal has skipped.
    fn is_unwinding_void(&self) -> bool {
        let (me, id) = (self.neighbour(0), self.channel.id);
        let mut skipped = Vec::new();
        for ledger in self.judge.book.channels.values().filter(|channel| channel.is_ledger) {
            let Some(index) = ledger.fixed.index_of(me) else { continue };
            let newest = ledger.newest_at(self.node).map_or(0, |state| state.part.turn);
            let unwinds =
                |change: &Change| matches!(change, Change::Unwind { target, .. } if *target == id);
            for state in ledger.signed_by(index).filter(|state| state.changes.iter().any(unwinds)) {
                skipped.push(state.part.turn < newest && !state.is_signed_by(1 - index));
            }
        }
        !skipped.is_empty() && !skipped.contains(&false)
    }

    fn check_not_unwinding(&self) {
        let is_unwinding = self.judge.nodes[self.node].unwound.contains(&self.channel.id)
            && !self.is_unwinding_void();
        require!(
            self,
            !is_unwinding,
            "rule 8: signed turn {} while unwinding",
            self.state.part.turn
        );
    }

    fn check_payment_final(&self) {
        let funded = self.channel.signed_by(self.index).find(|state| state.part.turn == 1);
        require!(self, funded.is_some(), "rule 8: signed a final state before its own turn 1");
        let (funded, paid) = (funded.unwrap(), self.state.paid());
        let mut expected = funded.part.outcome.clone();
        expected.0[0].allocations[0].amount = funded.total().saturating_sub(paid);
        expected.0[0].allocations[1].amount = paid.min(funded.total());
        let part = &self.state.part;
        let is_plain = part.is_final && part.app_data.is_empty();
        let is_allowed =
            part.turn == 2 && (is_plain || self.is_payee() && is_redemption(self.state));
        require!(self, is_allowed && part.outcome == expected, "rule 1: a malformed last turn");
        if is_plain {
            self.check_not_unwinding();
        }
        let best = self.judge.least_owed(self.node, self.channel.id);
        require!(self, paid >= best, "rule 6: signed for {paid} and is owed {best}");
    }
}

fn is_redemption(state: &State) -> bool {
    !state.part.is_final && state.part.app_data.len() == 128
}

/// What a change pays, unless it adds a guarantee. An unwinding and a removal at zero lead to one
/// state, so a signature cannot say which it means.
fn removal(change: &Change) -> Option<Amount> {
    match *change {
        Change::Add { .. } => None,
        Change::Remove { paid, .. } => Some(paid),
        Change::Unwind { .. } => Some(Amount::ZERO),
    }
}
