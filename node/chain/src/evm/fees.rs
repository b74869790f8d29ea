//! What a transaction offers for its gas, and when it offers more.

mod data;
mod market;

use ethers_core::types::U256;
use nitro_protocols::Amount;
use serde::{Deserialize, Serialize};

pub(super) use self::market::{Market, Pricing};

const MINUTE: u64 = 60;

/// In wei per gas. On a chain without EIP-1559, `max` is the price.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fees {
    pub max: Amount,
    pub tip: Amount,
}

impl Fees {
    /// A mempool takes a replacement only if both fees are a tenth higher.
    pub(super) fn replace(self, old: Self) -> bool {
        self.max >= percent(old.max, 110) && self.tip >= percent(old.tip, 110)
    }

    /// Lowered so that `gas` costs at most `funds`. A mempool wants the account to cover the most
    /// that a transaction could cost.
    pub(super) fn within(self, funds: Amount, gas: u64) -> Self {
        let max = self.max.min(divide(funds, gas));
        Self { max, tip: self.tip.min(max) }
    }
}

/// The seconds of block time left for a transaction, if it has a deadline.
pub(super) type Urgency = Option<u64>;

/// How long a transaction waits, in block time, before it offers more.
pub(super) fn patience(urgency: Urgency) -> u64 {
    urgency.map_or(MINUTE, |left| (left / 32).clamp(1, MINUTE))
}

/// The offers that one transaction may make at one block. Prices are in wei per gas.
#[derive(Debug, Clone, Copy)]
pub(super) struct Bidding {
    base: Amount,
    tip: Amount,
    cap: Amount,
    /// A refused tip rises to at least this, so that one of a few wei needs few steps.
    least_step: Amount,
    urgency: Urgency,
}

impl Bidding {
    /// Only a call with a deadline may reach the cap, so that it can always outbid the others.
    fn ceiling(&self) -> Amount {
        if self.urgency.is_some() { self.cap } else { percent(self.cap, 80) }
    }

    /// A first offer, which outlasts a doubling of the base fee.
    pub(super) fn offer(&self) -> Fees {
        self.bid(self.tip, Amount::ZERO)
    }

    /// The offer after `old`. At the ceiling it may be too low to [`Fees::replace`] it.
    pub(super) fn raise(&self, old: Fees) -> Fees {
        let growth = match self.urgency {
            Some(left) if left <= 10 * MINUTE => 200,
            Some(left) if left <= 60 * MINUTE => 150,
            _ => 113,
        };
        self.bid(percent(old.tip, growth).max(self.tip), percent(old.max, 113))
    }

    /// The offer with twice the tip of `old`.
    pub(super) fn outbid(&self, old: Fees) -> Fees {
        self.bid(percent(old.tip, 200).max(self.tip).max(self.least_step), percent(old.max, 113))
    }

    /// What to offer, in turn, after a provider has refused `refused`.
    ///
    /// Providers share no words or codes for their reasons, so this covers each that an offer can
    /// cure. The higher offers pass a tip floor or replace an unknown transaction. The lower ones
    /// pass a provider's limit on fees, or its check of the balance.
    pub(super) fn fallbacks(self, refused: Fees) -> impl Iterator<Item = Fees> {
        let climb = move |from| {
            let next = move |old: &Fees| Some(self.outbid(*old)).filter(|new| new.tip > old.tip);
            std::iter::successors(Some(from), next)
        };
        let first = self.offer();
        let lower = climb(first).take_while(move |fees| fees.tip < refused.tip);
        // It outlasts the rise of the base fee after one full block.
        let max = percent(self.base, 113).saturating_add(self.tip).max(1.into()).min(first.max);
        let leanest = Fees { max, tip: self.tip.max(1.into()).min(max) };
        climb(refused).skip(1).chain(lower).chain([leanest])
    }

    fn bid(&self, tip: Amount, least_max: Amount) -> Fees {
        let ceiling = self.ceiling();
        let tip = tip.max(1.into());
        let max = percent(self.base, 200).saturating_add(tip).max(least_max).min(ceiling);
        // No offer can replace this one, so its tip must be enough for good.
        if self.urgency.is_some() && percent(max, 110) > ceiling {
            return Fees { max: ceiling, tip: tip.max(percent(ceiling, 25)).min(ceiling) };
        }
        Fees { max, tip: tip.min(max) }
    }
}

pub(super) fn cost(units: u64, price: Amount) -> Amount {
    price.checked_mul(units.into()).unwrap_or(Amount::MAX)
}

/// Rounded down.
fn divide(amount: Amount, by: u64) -> Amount {
    amount.checked_div(by.into()).unwrap_or(amount)
}

/// Rounded up.
fn percent(amount: Amount, percent: u64) -> Amount {
    (U256::from(amount).saturating_mul(percent.into()).saturating_add(99.into()) / 100).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn routine() -> impl Strategy<Value = Bidding> {
        (0..1u64 << 40, 0..1u64 << 36, 1000..1u64 << 41).prop_map(|(base, tip, cap)| Bidding {
            base: base.into(),
            tip: tip.into(),
            cap: cap.into(),
            least_step: (cap / 4096).into(),
            urgency: None,
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_defence_can_replace_any_routine_offer(routine in routine(), raises in 0..100) {
            let stuck = (0..raises).fold(routine.offer(), |old, _| routine.raise(old));
            let defence = Bidding { urgency: Some(86_400), ..routine }.raise(stuck);
            prop_assert!(defence.replace(stuck));
            prop_assert!(defence.tip <= defence.max && defence.max <= routine.cap);
        }

        #[test]
        fn a_defence_reaches_the_cap_with_minutes_to_spare(routine in routine()) {
            let with = |left| Bidding { urgency: Some(left), ..routine };
            let mut left = 3600;
            let mut fees = with(left).offer();
            while fees.max < routine.cap {
                left -= patience(Some(left)).next_multiple_of(12);
                prop_assert!(left > 120);
                let raised = with(left).raise(fees);
                prop_assert!(raised.replace(fees));
                fees = raised;
            }
            prop_assert!(fees.max == routine.cap && fees.tip >= percent(routine.cap, 25));
        }

        #[test]
        fn a_few_fallbacks_pass_any_tip_floor_below_the_cap(routine in routine(), raises in 0..40) {
            let defence = Bidding { urgency: Some(86_400), ..routine };
            let refused = (0..raises).fold(defence.offer(), |old, _| defence.raise(old));
            let offers: Vec<_> = defence.fallbacks(refused).chain([refused]).collect();
            prop_assert!(offers.len() <= 18, "{offers:?}");
            prop_assert!(offers.iter().all(|fees| fees.tip <= fees.max && fees.max <= routine.cap));
            prop_assert!(offers.iter().any(|fees| fees.tip == routine.cap));
        }
    }
}
