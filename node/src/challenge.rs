//! Works out the challenge durations that a node proposes and accepts from those that the operator
//! gave. It does no I/O.

use std::time::Duration;

use humantime::format_duration as shown;
use nitro_engine::Config;

use crate::Error;

/// Far beyond any use, and far below what makes the adjudicator's deadline overflow.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Below this, an ordinary outage can outlast a challenge.
const SHORT: Duration = Duration::from_secs(3600);

/// The durations that the operator gave. The others get defaults in [`Challenge::apply`].
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Challenge {
    pub(crate) proposed: Option<Duration>,
    pub(crate) min: Option<Duration>,
    pub(crate) max: Option<Duration>,
}

impl Challenge {
    /// Refuses values that are out of range or contradict each other.
    pub(crate) fn check(self) -> Result<(), Error> {
        let given = [
            ("min-challenge-duration", self.min),
            ("challenge-duration", self.proposed),
            ("max-challenge-duration", self.max),
        ];
        let given: Vec<_> =
            given.iter().filter_map(|(name, value)| Some((name, (*value)?))).collect();
        for (name, value) in &given {
            if value.as_secs() == 0 || *value > LONGEST {
                return Err(Error::Config(format!("{name} must be from 1 second to 3650 days")));
            }
        }
        match given.iter().zip(given.iter().skip(1)).find(|(low, high)| low.1 > high.1) {
            None => Ok(()),
            Some(((low, above), (high, below))) => Err(Error::Config(format!(
                "{low} ({}) is longer than {high} ({})",
                shown(*above),
                shown(*below)
            ))),
        }
    }

    /// Sets what was given, and moves the other defaults just far enough to agree with it.
    pub(crate) fn apply(self, config: &mut Config) {
        let proposed = self.proposed.unwrap_or_else(|| {
            let raised = config.challenge_duration.max(self.min.unwrap_or_default());
            raised.min(self.max.unwrap_or(Duration::MAX))
        });
        config.challenge_duration = proposed;
        config.min_challenge_duration = self.min.unwrap_or(proposed);
        config.max_challenge_duration =
            self.max.unwrap_or(config.max_challenge_duration.max(proposed));
        if self.min.is_none() && proposed < SHORT {
            tracing::warn!(
                "min-challenge-duration is lowered to {}, the challenge-duration: this node can \
                 lose money if it is offline for that long",
                shown(proposed)
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use nitro_protocols::{Address, Network};

    use super::*;

    const HOUR: u64 = 3600;
    const DAY: u64 = 24 * HOUR;

    fn settle(given: [Option<u64>; 3]) -> Result<[u64; 3], Error> {
        let [min, proposed, max] = given.map(|seconds| seconds.map(Duration::from_secs));
        let challenge = Challenge { proposed, min, max };
        challenge.check()?;
        let zero = Address::ZERO;
        let network = Network {
            chain_id: 1,
            adjudicator: zero,
            consensus_app: zero,
            payment_app: zero,
            takes_claims: false,
        };
        let mut c = Config::new(network);
        challenge.apply(&mut c);
        let all = [c.min_challenge_duration, c.challenge_duration, c.max_challenge_duration];
        Ok(all.map(|duration| duration.as_secs()))
    }

    #[test]
    fn the_defaults_give_way_to_what_is_given() {
        assert_eq!(settle([None, None, None]), Ok([DAY, DAY, 7 * DAY]));
        assert_eq!(settle([None, Some(60), None]), Ok([60, 60, 7 * DAY]));
        assert_eq!(settle([None, Some(9 * DAY), None]), Ok([9 * DAY; 3]));
        assert_eq!(settle([Some(5), None, None]), Ok([5, DAY, 7 * DAY]));
        assert_eq!(settle([Some(9 * DAY), None, None]), Ok([9 * DAY; 3]));
        assert_eq!(settle([None, None, Some(60)]), Ok([60; 3]));
    }

    #[test]
    fn contradictions_are_refused() {
        for given in [
            [Some(61), Some(60), None],
            [None, Some(61), Some(60)],
            [Some(61), None, Some(60)],
            [None, Some(0), None],
            [None, None, Some(u64::MAX)],
        ] {
            assert!(settle(given).is_err(), "{given:?}");
        }
    }
}
