//! A ledger's balances and guarantees at one turn.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Address, Allocation, Amount, Change, ChannelId, FixedPart, Outcome, VariablePart};

pub(crate) type Guarantees = BTreeMap<ChannelId, Guarantee>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Guarantee {
    pub(crate) amount: Amount,
    /// The party nearer the payer, whose funds these are, is the ledger's leader.
    pub(crate) from_leader: bool,
}

impl Guarantee {
    /// The indices of the left and the right party.
    pub(crate) fn sides(self) -> (usize, usize) {
        if self.from_leader { (0, 1) } else { (1, 0) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Book {
    pub(crate) turn: u64,
    /// The leader's, then the follower's.
    pub(crate) balances: [Amount; 2],
    pub(crate) guarantees: Guarantees,
}

impl Book {
    pub(crate) fn opening(turn: u64, balances: [Amount; 2]) -> Self {
        Self { turn, balances, guarantees: Guarantees::new() }
    }

    pub(crate) fn locked(&self) -> Amount {
        Amount::saturating_sum(self.guarantees.values().map(|guarantee| guarantee.amount))
    }

    pub(crate) fn is_unlocked(&self) -> bool {
        self.guarantees.is_empty()
    }

    pub(crate) fn total(&self) -> Amount {
        Amount::saturating_sum(self.balances).saturating_add(self.locked())
    }

    pub(crate) fn state(&self, fixed: &FixedPart, asset: Address) -> VariablePart {
        let party = |index: usize| fixed.participants[index];
        let guarantees = self.guarantees.iter().map(|(target, guarantee)| {
            let (left, right) = guarantee.sides();
            Allocation::guarantee(*target, guarantee.amount, party(left), party(right))
        });
        let balances = [0, 1].map(|index| (party(index), self.balances[index]));
        VariablePart::new(Outcome::ledger(asset, guarantees, balances), self.turn, false)
    }

    /// Reads an outcome back, if it has exactly the layout that we would give it.
    pub(crate) fn read(
        fixed: &FixedPart,
        asset: Address,
        turn: u64,
        outcome: &Outcome,
    ) -> Option<Self> {
        let [guarantees @ .., leader, follower] = outcome.allocations() else { return None };
        let guarantees = guarantees.iter().map(|allocation| {
            let from_leader = allocation.metadata.starts_with(&fixed.participants[0].to_word().0);
            let guarantee = Guarantee { amount: allocation.amount, from_leader };
            (ChannelId(allocation.destination.0), guarantee)
        });
        let balances = [leader.amount, follower.amount];
        let book = Self { turn, balances, guarantees: guarantees.collect() };
        (book.state(fixed, asset).outcome == *outcome).then_some(book)
    }

    /// The next turn. A guarantee is added only as it was reserved.
    pub(crate) fn apply(&self, changes: &[Change], reserved: &Guarantees) -> Result<Self, String> {
        if changes.is_empty() || !changes.is_sorted_by(|a, b| a.target() < b.target()) {
            return Err("an update changes each guarantee once, in order".into());
        }
        let mut next = Self { turn: self.turn + 1, ..self.clone() };
        for change in changes {
            let done = match *change {
                Change::Add { target } => reserved.get(&target).and_then(|g| next.add(target, *g)),
                Change::Remove { target, paid } => next.remove(target, paid),
                Change::Unwind { target } => next.remove(target, Amount::ZERO),
            };
            done.ok_or_else(|| format!("the ledger does not allow {change:?}"))?;
        }
        Ok(next)
    }

    fn add(&mut self, target: ChannelId, guarantee: Guarantee) -> Option<()> {
        let (left, _) = guarantee.sides();
        self.balances[left] = self.balances[left].checked_sub(guarantee.amount)?;
        self.guarantees.insert(target, guarantee).is_none().then_some(())
    }

    fn remove(&mut self, target: ChannelId, paid: Amount) -> Option<()> {
        let guarantee = self.guarantees.remove(&target)?;
        let (left, right) = guarantee.sides();
        let kept = guarantee.amount.checked_sub(paid)?;
        self.balances[left] = self.balances[left].checked_add(kept)?;
        self.balances[right] = self.balances[right].checked_add(paid)?;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGET: ChannelId = ChannelId([7; 32]);

    fn funded_by_follower() -> (Book, Guarantees) {
        let reserved = [(TARGET, Guarantee { amount: 30.into(), from_leader: false })].into();
        let opening = Book::opening(1, [100.into(), 50.into()]);
        (opening.apply(&[Change::Add { target: TARGET }], &reserved).unwrap(), reserved)
    }

    #[test]
    fn a_removal_credits_left_and_right_whoever_leads() {
        let (book, reserved) = funded_by_follower();
        assert_eq!(book.balances, [100.into(), 20.into()]);
        let change = Change::Remove { target: TARGET, paid: 1.into() };
        assert_eq!(book.apply(&[change], &reserved).unwrap().balances, [101.into(), 49.into()]);
    }

    #[test]
    fn an_update_cannot_create_money() {
        let (book, reserved) = funded_by_follower();
        for changes in [
            vec![Change::Remove { target: TARGET, paid: 31.into() }],
            vec![Change::Unwind { target: TARGET }, Change::Add { target: TARGET }],
            vec![Change::Add { target: TARGET }],
            vec![Change::Add { target: ChannelId::ZERO }],
            vec![Change::Unwind { target: ChannelId::ZERO }],
            vec![],
        ] {
            assert!(book.apply(&changes, &reserved).is_err(), "{changes:?}");
        }
    }

    #[test]
    fn only_our_own_layout_is_read_back() {
        let participants = vec![Address([1; 20]), Address([2; 20])];
        let fixed = FixedPart { participants, nonce: 0, app: Address::ZERO, challenge_duration: 1 };
        let (book, _) = funded_by_follower();
        let mut outcome = book.state(&fixed, Address::ZERO).outcome;
        assert_eq!(Book::read(&fixed, Address::ZERO, 2, &outcome), Some(book));
        outcome.0[0].allocations.swap(1, 2);
        assert_eq!(Book::read(&fixed, Address::ZERO, 2, &outcome), None);
    }
}
