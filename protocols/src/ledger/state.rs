//! Owns a ledger's balances and guarantees at one turn, and the arithmetic of an update. It knows
//! nothing of signatures or peers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    amount::Amount,
    ids::{Address, ChannelId},
    message::{Change, TopUpStep},
    outcome::{Allocation, Outcome},
    state::{FixedPart, VariablePart},
};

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
pub(crate) struct LedgerState {
    pub(crate) turn: u64,
    /// The leader's, then the follower's.
    pub(crate) balances: [Amount; 2],
    pub(crate) guarantees: Guarantees,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) top_up: Option<Announced>,
}

/// A top-up that may not have been deposited yet. It is the last allocation, so no other payout
/// depends on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Announced {
    pub(crate) by_leader: bool,
    pub(crate) amount: Amount,
}

impl Announced {
    pub(crate) fn depositor(self) -> usize {
        usize::from(!self.by_leader)
    }
}

impl LedgerState {
    pub(crate) fn opening(turn: u64, balances: [Amount; 2]) -> Self {
        Self { turn, balances, guarantees: Guarantees::new(), top_up: None }
    }

    pub(crate) fn locked(&self) -> Amount {
        Amount::saturating_sum(self.guarantees.values().map(|guarantee| guarantee.amount))
    }

    /// A party's balance, and the guarantees that it funds.
    pub(crate) fn side(&self, party: usize) -> Amount {
        let funded = self.guarantees.values().filter(|guarantee| guarantee.sides().0 == party);
        self.balances[party].saturating_add(Amount::saturating_sum(funded.map(|it| it.amount)))
    }

    pub(crate) fn is_unlocked(&self) -> bool {
        self.guarantees.is_empty()
    }

    /// The sum of the balances and guarantees. An announced top-up does not count.
    pub(crate) fn total(&self) -> Amount {
        Amount::saturating_sum(self.balances).saturating_add(self.locked())
    }

    pub(crate) fn variable_part(&self, fixed: &FixedPart, asset: Address) -> VariablePart {
        let party = |index: usize| fixed.participants[index];
        let guarantees = self.guarantees.iter().map(|(target, guarantee)| {
            let (left, right) = guarantee.sides();
            Allocation::guarantee(*target, guarantee.amount, party(left), party(right))
        });
        let balances = [0, 1].map(|index| (party(index), self.balances[index]));
        let mut outcome = Outcome::ledger(asset, guarantees, balances);
        let top_up = self.top_up.map(|it| Allocation::simple(party(it.depositor()), it.amount));
        outcome.0[0].allocations.extend(top_up);
        VariablePart::new(outcome, self.turn, false)
    }

    /// Reads an outcome back, if it has exactly the layout that we would give it.
    pub(crate) fn read(
        fixed: &FixedPart,
        asset: Address,
        turn: u64,
        outcome: &Outcome,
    ) -> Option<Self> {
        let allocations = outcome.allocations();
        let locked = allocations.iter().take_while(|a| a.kind != Allocation::SIMPLE).count();
        let (guarantees, [leader, follower, last @ ..]) = allocations.split_at(locked) else {
            return None;
        };
        let top_up = last.first().map(|last| Announced {
            by_leader: last.destination == leader.destination,
            amount: last.amount,
        });
        let guarantees = guarantees.iter().map(|allocation| {
            let from_leader = allocation.metadata.starts_with(&fixed.participants[0].to_word().0);
            let guarantee = Guarantee { amount: allocation.amount, from_leader };
            (ChannelId(allocation.destination.0), guarantee)
        });
        let balances = [leader.amount, follower.amount];
        let state = Self { turn, balances, guarantees: guarantees.collect(), top_up };
        (state.variable_part(fixed, asset).outcome == *outcome).then_some(state)
    }

    /// The next turn. A guarantee is added only as it was reserved.
    pub(crate) fn apply(
        &self,
        changes: &[Change],
        top_up: Option<TopUpStep>,
        reserved: &Guarantees,
    ) -> Result<Self, String> {
        let is_empty = changes.is_empty() && top_up.is_none();
        if is_empty || !changes.is_sorted_by(|a, b| a.target() < b.target()) {
            return Err("an update changes each guarantee once, in order".into());
        }
        let mut next = Self { turn: self.turn + 1, ..self.clone() };
        for change in changes {
            let done = match *change {
                Change::Add { target, fee } => {
                    reserved.get(&target).and_then(|g| next.add(target, *g, fee))
                }
                Change::Remove { target, paid } => next.remove(target, paid).map(drop),
                Change::Unwind { target, fee } => next.unwind(target, fee),
            };
            done.ok_or_else(|| format!("the ledger does not allow {change:?}"))?;
        }
        if let Some(step) = top_up {
            next.take_step(step).ok_or_else(|| format!("the ledger does not allow {step:?}"))?;
        }
        Ok(next)
    }

    fn take_step(&mut self, step: TopUpStep) -> Option<()> {
        match (step, self.top_up.take()) {
            (TopUpStep::Announce { by_leader, amount }, None) => {
                self.total().checked_add(amount)?;
                self.top_up = Some(Announced { by_leader, amount });
            }
            (TopUpStep::Merge, Some(top_up)) => {
                let balance = &mut self.balances[top_up.depositor()];
                *balance = balance.checked_add(top_up.amount)?;
            }
            (TopUpStep::Sell { fee }, Some(top_up)) => {
                let depositor = top_up.depositor();
                self.balances[depositor] = self.balances[depositor].checked_add(top_up.amount)?;
                self.transfer(1 - depositor, depositor, fee)?;
            }
            (TopUpStep::Drop, Some(_)) => {}
            _ => return None,
        }
        Some(())
    }

    fn add(&mut self, target: ChannelId, guarantee: Guarantee, fee: Amount) -> Option<()> {
        let (left, right) = guarantee.sides();
        self.balances[left] = self.balances[left].checked_sub(guarantee.amount)?;
        self.transfer(left, right, fee)?;
        self.guarantees.insert(target, guarantee).is_none().then_some(())
    }

    fn unwind(&mut self, target: ChannelId, fee: Amount) -> Option<()> {
        let (left, right) = self.remove(target, Amount::ZERO)?.sides();
        self.transfer(right, left, fee)
    }

    fn transfer(&mut self, from: usize, to: usize, amount: Amount) -> Option<()> {
        self.balances[from] = self.balances[from].checked_sub(amount)?;
        self.balances[to] = self.balances[to].checked_add(amount)?;
        Some(())
    }

    fn remove(&mut self, target: ChannelId, paid: Amount) -> Option<Guarantee> {
        let guarantee = self.guarantees.remove(&target)?;
        let (left, right) = guarantee.sides();
        let kept = guarantee.amount.checked_sub(paid)?;
        self.balances[left] = self.balances[left].checked_add(kept)?;
        self.balances[right] = self.balances[right].checked_add(paid)?;
        Some(guarantee)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGET: ChannelId = ChannelId([7; 32]);

    fn funded_by_follower() -> (LedgerState, Guarantees) {
        let reserved = [(TARGET, Guarantee { amount: 30.into(), from_leader: false })].into();
        let opening = LedgerState::opening(1, [100.into(), 50.into()]);
        (
            opening
                .apply(&[Change::Add { target: TARGET, fee: Amount::ZERO }], None, &reserved)
                .unwrap(),
            reserved,
        )
    }

    #[test]
    fn a_removal_credits_left_and_right_whoever_leads() {
        let (state, reserved) = funded_by_follower();
        assert_eq!(state.balances, [100.into(), 20.into()]);
        let change = Change::Remove { target: TARGET, paid: 1.into() };
        assert_eq!(
            state.apply(&[change], None, &reserved).unwrap().balances,
            [101.into(), 49.into()]
        );
    }

    #[test]
    fn an_update_cannot_create_money() {
        let (state, reserved) = funded_by_follower();
        for changes in [
            vec![Change::Remove { target: TARGET, paid: 31.into() }],
            vec![
                Change::Unwind { target: TARGET, fee: Amount::ZERO },
                Change::Add { target: TARGET, fee: Amount::ZERO },
            ],
            vec![Change::Add { target: TARGET, fee: Amount::ZERO }],
            vec![Change::Add { target: ChannelId::ZERO, fee: Amount::ZERO }],
            vec![Change::Unwind { target: ChannelId::ZERO, fee: Amount::ZERO }],
            vec![Change::Unwind { target: TARGET, fee: 101.into() }],
            vec![],
        ] {
            assert!(state.apply(&changes, None, &reserved).is_err(), "{changes:?}");
        }
    }

    #[test]
    fn a_top_up_is_read_back_and_merged_once() {
        let participants = vec![Address([1; 20]), Address([2; 20])];
        let fixed = FixedPart { participants, nonce: 0, app: Address::ZERO, challenge_duration: 1 };
        let (state, reserved) = funded_by_follower();
        let step = |state: &LedgerState, step| state.apply(&[], Some(step), &reserved);
        let announce = TopUpStep::Announce { by_leader: false, amount: 7.into() };
        let announced = step(&state, announce).unwrap();
        let outcome = announced.variable_part(&fixed, Address::ZERO).outcome;
        assert_eq!(
            LedgerState::read(&fixed, Address::ZERO, 3, &outcome).as_ref(),
            Some(&announced)
        );
        assert!(step(&announced, announce).is_err());
        assert_eq!(step(&announced, TopUpStep::Drop).unwrap().balances, state.balances);
        let merged = step(&announced, TopUpStep::Merge).unwrap();
        assert_eq!(merged.balances, [100.into(), 27.into()]);
        assert!(step(&merged, TopUpStep::Merge).is_err());
        assert!(
            step(&state, TopUpStep::Announce { by_leader: true, amount: Amount::MAX }).is_err()
        );
    }

    #[test]
    fn only_our_own_layout_is_read_back() {
        let participants = vec![Address([1; 20]), Address([2; 20])];
        let fixed = FixedPart { participants, nonce: 0, app: Address::ZERO, challenge_duration: 1 };
        let (state, _) = funded_by_follower();
        let mut outcome = state.variable_part(&fixed, Address::ZERO).outcome;
        assert_eq!(LedgerState::read(&fixed, Address::ZERO, 2, &outcome), Some(state));
        outcome.0[0].allocations.swap(1, 2);
        assert_eq!(LedgerState::read(&fixed, Address::ZERO, 2, &outcome), None);
    }
}
