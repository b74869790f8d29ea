//! What an honest node may sign about fees, top-ups and withdrawals.

use nitro_protocols::{Allocation, Amount, Outcome, TopUpStep};

use super::{
    Channel, State, rule,
    signing::{Signing, require},
};

impl Signing<'_> {
    /// Here the channel is the payment channel, and the state is that of `ledger`.
    pub(super) fn check_fee(&self, ledger: &Channel) {
        let Some((fee, is_refund)) = self.state.fee(self.channel.id) else { return };
        let is_incoming = self.index > 0 && ledger.fixed.participants.contains(&self.neighbour(-1));
        let is_hub = self.index > 0 && self.index + 1 < self.channel.fixed.participants.len();
        match (is_refund, is_incoming) {
            (false, false) if self.index == 0 => {
                let (payee, amount) = (
                    self.channel.fixed.participants.last(),
                    self.channel.turn(0).map(State::total),
                );
                let limits = self.judge.nodes[self.node].fee_limits.iter();
                let limits =
                    limits.filter(|limit| (Some(&limit.0), Some(limit.1)) == (payee, amount));
                let most = limits.map(|limit| limit.2).max().unwrap_or_default();
                require!(self, fee <= most, "rule 14: pays a fee of {fee}, and {most} was allowed");
            }
            (false, false) => {
                let held = self.fees_to(-1, |state| state.is_whole_at(self.node));
                require!(self, fee <= held, "rule 14: pays a fee of {fee}, and holds {held}");
            }
            // Without a refund, it is the same state as a removal at zero.
            (true, true) if !fee.is_zero() => {
                let paid = (self.ledgers_to(-1).flat_map(|ledger| &ledger.states))
                    .filter(|state| state.is_signed_by(0) && state.is_signed_by(1))
                    .find_map(|state| state.fee(self.channel.id).filter(|(_, back)| !back));
                require!(self, paid == Some((fee, false)), "rule 14: refunds {fee} of {paid:?}");
                let owed = if is_hub { self.outstanding() } else { Amount::ZERO };
                require!(self, owed.is_zero(), "rule 14: refunds while it is owed {owed}");
            }
            _ => {}
        }
    }

    /// The fee that these states of the ledgers to one side move, less what whole ones give back.
    fn fees_to(&self, offset: isize, counts: impl Fn(&State) -> bool) -> Amount {
        let (mut moved, mut refunded) = (Amount::ZERO, Amount::ZERO);
        for state in self.ledgers_to(offset).flat_map(|ledger| &ledger.states) {
            match state.fee(self.channel.id) {
                Some((fee, false)) if counts(state) => moved = moved.max(fee),
                Some((fee, true)) if state.is_whole_at(self.node) => refunded = refunded.max(fee),
                _ => {}
            }
        }
        moved.saturating_sub(refunded)
    }

    fn outstanding(&self) -> Amount {
        let me = self.neighbour(0);
        let ours: Vec<_> = (self.ledgers_to(1))
            .flat_map(|ledger| {
                // A renewal voids the update that it skips.
                let newest = ledger.newest_at(self.node).map_or(0, |state| state.part.turn);
                let signed = ledger.signed_by(ledger.fixed.index_of(me).unwrap());
                signed.filter(move |it| it.part.turn >= newest || it.is_whole_at(self.node))
            })
            .map(|state| state.hash)
            .collect();
        self.fees_to(1, |state| ours.contains(&state.hash))
    }

    pub(super) fn check_capacity_fee(&self) {
        let (opening, fee) = (self.previous(), self.channel.capacity_fee);
        let mut expected = opening.part.outcome.clone();
        expected.0[0].allocations[0].amount = opening.amount(0).saturating_sub(fee);
        expected.0[0].allocations[1].amount = opening.amount(1).saturating_add(fee);
        require!(
            self,
            self.state.part.outcome == expected,
            "rule 1: turn 1 moves more than the fee"
        );
        let held = self.judge.nodes[self.node].sight(self.channel.id).most_held;
        let needed = if self.index == 0 { opening.amount(0) } else { opening.total() };
        require!(self, held >= needed, "signed turn 1 with only {held} confirmed");
    }

    pub(super) fn check_top_up(&self) {
        if let Some(TopUpStep::Sell { fee }) = self.state.step {
            self.check_purchase(fee);
        }
        if matches!(self.state.step, Some(TopUpStep::Merge | TopUpStep::Sell { .. })) {
            let leader = self.channel.fixed.participants[0].to_word();
            let held =
                self.counted(self.previous().top_up().is_some_and(|it| it.destination == leader));
            require!(self, held >= self.state.total(), "rule 15: merged with {held} confirmed");
        }
    }

    fn check_purchase(&self, fee: Amount) {
        let (dossier, bought) = (&self.judge.nodes[self.node], self.previous().top_up().unwrap());
        if bought.destination == dossier.address.to_word() {
            let price = bought.amount.millionths(dossier.config.capacity_fee_ppm);
            let is_paid = fee >= price || dossier.stale.contains(&self.channel.id);
            return require!(self, is_paid, "rule 15: sells for {fee}, and its price is {price}");
        }
        let limits = dossier.purchases.iter().filter(|(amount, _)| *amount == bought.amount);
        let most = limits.map(|(_, limit)| *limit).max().unwrap_or_default();
        require!(self, fee <= most, "rule 14: pays {fee} for capacity, and {most} was allowed");
    }

    /// Turn 0 of a successor leaves its follower's balance and the guarantees as they are.
    pub(super) fn check_successor(&self, predecessor: &Channel) {
        let states = || predecessor.whole_at(self.node).filter(|state| !state.part.is_final);
        let newest = states().map(|state| state.part.turn).max().unwrap();
        // One commit can sign a successor, take its abort, and countersign the next update.
        let oldest = newest.saturating_sub(self.channel.is_given_up.into());
        let is_fair = |old: &&State| {
            let parties = &self.channel.fixed.participants;
            let [withdrawer, other] = [0, 1]
                .map(|index| old.balance(predecessor.fixed.index_of(parties[index]).unwrap()));
            self.state.balance(0) < withdrawer && self.state.balance(1) == other
        };
        let fair: Vec<_> = states().filter(|old| old.part.turn >= oldest).filter(is_fair).collect();
        require!(self, !fair.is_empty(), "rule 16: a successor with other balances");
        let carries_all = fair.iter().any(|old| self.state.guarantees() == old.guarantees());
        require!(self, carries_all, "rule 16: a successor with other guarantees");
    }

    /// A ledger takes no update while a successor that we have signed may still be funded.
    pub(super) fn check_not_withdrawing(&self) {
        let dossier = &self.judge.nodes[self.node];
        let is_pending = |next: &&Channel| {
            let index = next.fixed.index_of(dossier.address).unwrap();
            next.follows_turn < self.state.part.turn
                && !next.is_given_up
                && next.signed_by(index).next().is_some()
        };
        let is_free = self.judge.book.successors(self.channel.id).find(is_pending).is_none();
        let is_excused = dossier.stale.contains(&self.channel.id);
        require!(self, is_free || is_excused, "rule 16: an update during a withdrawal");
    }

    /// Whether a ledger's final state pays into a successor, which must then be the way out.
    pub(super) fn is_handover(&self, previous: &State) -> bool {
        let first = &self.state.part.outcome.allocations()[0];
        let mut channels = self.judge.book.channels.values();
        let Some(successor) = channels.find(|it| it.id.to_word() == first.destination) else {
            return false;
        };
        let opening = successor.whole_at(self.node).find(|state| state.part.turn == 0);
        require!(self, opening.is_some(), "rule 16: final without its successor's whole turn 0");
        let (opening, parties) = (opening.unwrap(), &successor.fixed.participants);
        let before =
            |index: usize| previous.balance(self.channel.fixed.index_of(parties[index]).unwrap());
        let wallet = Allocation::simple(parties[0], before(0).saturating_sub(opening.balance(0)));
        let into = Allocation {
            destination: first.destination,
            amount: opening.total(),
            ..wallet.clone()
        };
        // By rule 15, a top-up that has not ended stays as the last allocation.
        let allocations = [into, wallet].into_iter().chain(previous.top_up().cloned());
        let expected = Outcome::single(self.channel.asset(), allocations.collect());
        let is_whole = self.state.part.outcome == expected
            && opening.balance(1) == before(1)
            && opening.guarantees() == previous.guarantees()
            && successor.asset() == self.channel.asset();
        require!(self, is_whole, "rule 16: the successor and the wallet differ from the balances");
        true
    }
}
