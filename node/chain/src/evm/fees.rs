//! What a transaction offers for its gas, and when it offers more.

use ethers_core::types::U256;
use nitro_protocols::Amount;
use serde::{Deserialize, Serialize};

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
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Market {
    pub base: Amount,
    pub tip: Amount,
    pub cap: Amount,
}

/// The seconds of block time left for a transaction, if it has a deadline.
pub(super) type Urgency = Option<u64>;

/// How long a transaction waits, in block time, before it offers more.
pub(super) fn patience(urgency: Urgency) -> u64 {
    urgency.map_or(MINUTE, |left| (left / 32).clamp(1, MINUTE))
}

impl Market {
    /// What a unit of gas costs now.
    pub(super) fn price(&self) -> Amount {
        self.base.saturating_add(self.tip).min(self.cap)
    }

    /// What to reckon with for gas that is spent later.
    pub(super) fn price_with_margin(&self) -> Amount {
        percent(self.price(), 200).min(self.cap)
    }

    /// Only a call with a deadline may reach the cap, so that it can always outbid the others.
    pub(super) fn ceiling(&self, urgency: Urgency) -> Amount {
        if urgency.is_some() { self.cap } else { percent(self.cap, 80) }
    }

    /// A first offer, which outlasts a doubling of the base fee.
    pub(super) fn offer(&self, urgency: Urgency) -> Fees {
        self.bid(self.tip, Amount::ZERO, urgency)
    }

    /// The offer after `old`. At the ceiling it may be too low to [`Fees::replace`] it.
    pub(super) fn raise(&self, old: Fees, urgency: Urgency) -> Fees {
        let growth = match urgency {
            Some(left) if left <= 10 * MINUTE => 200,
            Some(left) if left <= 60 * MINUTE => 150,
            _ => 113,
        };
        self.bid(percent(old.tip, growth).max(self.tip), percent(old.max, 113), urgency)
    }

    /// The offer after one that the mempool found too low. What it wants is unknown.
    pub(super) fn outbid(&self, old: Fees, urgency: Urgency) -> Fees {
        self.bid(percent(old.tip, 200).max(self.tip), percent(old.max, 200), urgency)
    }

    fn bid(&self, tip: Amount, least_max: Amount, urgency: Urgency) -> Fees {
        let ceiling = self.ceiling(urgency);
        let tip = tip.max(1.into());
        let max = percent(self.base, 200).saturating_add(tip).max(least_max).min(ceiling);
        // No offer can replace this one, so its tip must be enough for good.
        if urgency.is_some() && percent(max, 110) > ceiling {
            return Fees { max: ceiling, tip: tip.max(percent(ceiling, 25)).min(ceiling) };
        }
        Fees { max, tip: tip.min(max) }
    }
}

/// Rounded up.
fn percent(amount: Amount, percent: u64) -> Amount {
    (U256::from(amount).saturating_mul(percent.into()).saturating_add(99.into()) / 100).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn market() -> impl Strategy<Value = Market> {
        (0..1u64 << 40, 0..1u64 << 36, 1000..1u64 << 41).prop_map(|(base, tip, cap)| Market {
            base: base.into(),
            tip: tip.into(),
            cap: cap.into(),
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_defence_can_replace_any_routine_offer(market in market(), raises in 0..100) {
            let stuck = (0..raises).fold(market.offer(None), |old, _| market.raise(old, None));
            let defence = market.raise(stuck, Some(86_400));
            prop_assert!(defence.replace(stuck));
            prop_assert!(defence.tip <= defence.max && defence.max <= market.cap);
        }

        #[test]
        fn a_defence_reaches_the_cap_with_minutes_to_spare(market in market()) {
            let mut left = 3600;
            let mut fees = market.offer(Some(left));
            while fees.max < market.cap {
                left -= patience(Some(left)).next_multiple_of(12);
                prop_assert!(left > 120);
                let raised = market.raise(fees, Some(left));
                prop_assert!(raised.replace(fees));
                fees = raised;
            }
            prop_assert!(fees.max == market.cap && fees.tip >= percent(market.cap, 25));
        }
    }
}
