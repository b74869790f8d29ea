//! Works out what a `reclaim` left behind, when its call is hidden inside another contract.
//!
//! A reclaim dissolves one guarantee by its payment channel's finalised outcome, which we know. So
//! what is left depends only on which guarantees have gone, and the fingerprint on chain tells
//! whether a guess is right.

use crate::{
    adjudicator::Recorded,
    amount::Amount,
    common::{Context, after_withdrawals},
    ids::ChannelId,
    ledger::{Guarantees, Ledger, Related},
    message::Change,
};

/// Allocations hashed in the search from one outcome. That covers every set of 13 guarantees in a
/// ledger of that size, and every pair of 64.
const SEARCH_BUDGET: usize = 200_000;

impl Ledger {
    /// Payment channels that closed long ago may be among those reclaimed.
    pub(super) fn wake_origins_targets(&self, ctx: &mut Context) {
        let states = self.watch.origins.iter().filter_map(|origin| self.read(0, &origin.outcome));
        ctx.woken.extend(states.flat_map(|state| state.guarantees.into_keys()));
    }

    pub(crate) fn deduce_reclaims(&mut self, ctx: &mut Context, others: &dyn Related) {
        let is_finalized = |time| self.watch.latest.status.is_finalized(time);
        if self.watch.origins.is_empty() || !ctx.times.is_some_and(|it| is_finalized(it.latest)) {
            return;
        }
        let origins = self.watch.origins.clone();
        let removals: Vec<_> = origins.iter().map(|it| self.reclaimable(ctx, it, others)).collect();
        let count = removals.iter().map(Vec::len).sum();
        if self.watch.searched_with.is_some_and(|searched| searched >= count) {
            return;
        }
        let (mut latest, mut confirmed) = (self.watch.latest.clone(), self.watch.confirmed.clone());
        let guesses = origins.iter().zip(&removals).flat_map(|(it, all)| self.remainders(it, all));
        for guess in guesses {
            let fingerprint = guess.fingerprint();
            for reading in [&mut latest, &mut confirmed] {
                if reading.is_unexplained() && reading.status.fingerprint == fingerprint {
                    reading.recorded = Some(guess.clone());
                }
            }
            if !latest.is_unexplained() && !confirmed.is_unexplained() {
                break;
            }
        }
        (self.watch.latest, self.watch.confirmed) = (latest, confirmed);
        self.watch.searched_with = Some(count);
        self.watch.advance(ctx.times);
        self.note_finalized_state(&[]);
        self.wake_targets(ctx);
    }

    /// What a reclaim would do to each guarantee whose payment channel is finalised.
    fn reclaimable(&self, ctx: &Context, origin: &Recorded, others: &dyn Related) -> Vec<Change> {
        let paid = |target: ChannelId| -> Option<Amount> {
            let latest = others.payment(target)?.latest_reading();
            let recorded = latest.recorded.as_ref()?;
            let paid = recorded.outcome.allocations().get(1)?.amount;
            latest.status.is_finalized(ctx.times?.latest).then_some(paid)
        };
        let targets =
            self.read(0, &origin.outcome).into_iter().flat_map(|it| it.guarantees.into_keys());
        targets.filter_map(|target| Some(Change::Remove { target, paid: paid(target)? })).collect()
    }

    /// What sets of `removals` leave of `origin`, and what withdrawals then leave of that.
    fn remainders<'a>(
        &'a self,
        origin: &'a Recorded,
        removals: &'a [Change],
    ) -> impl Iterator<Item = Recorded> + 'a {
        let state = self.read(0, &origin.outcome);
        let most = SEARCH_BUDGET / origin.outcome.allocations().len().max(1);
        let left = likely_sets(removals.len()).take(most).filter_map(move |set| {
            let changes: Vec<_> = set.into_iter().map(|index| removals[index]).collect();
            let state = state.as_ref()?.apply(&changes, None, &Guarantees::new()).ok()?;
            Some(Recorded {
                state_hash: origin.state_hash,
                outcome: self.variable_part(&state).outcome,
            })
        });
        left.flat_map(|left| after_withdrawals(&left).chain([left.clone()]).collect::<Vec<_>>())
    }
}

/// Every non-empty set of indices below `count`, each sorted. First come those that an honest node
/// makes, which reclaims in order, and then the smallest and the largest by turns.
fn likely_sets(count: usize) -> impl Iterator<Item = Vec<usize>> {
    let in_order = (1..=count).rev().map(|size| Vec::from_iter(0..size));
    let sizes = (0..count).map(move |n| if n % 2 == 0 { n / 2 + 1 } else { count - n / 2 });
    in_order.chain(sizes.flat_map(move |size| {
        std::iter::successors(Some(Vec::from_iter(0..size)), move |last: &Vec<usize>| {
            let place = (0..size).rfind(|&place| last[place] < count - size + place)?;
            Some(last[..place].iter().copied().chain(last[place] + 1..).take(size).collect())
        })
    }))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_budget_covers_every_set_of_thirteen_and_every_pair_of_sixty_four() {
        for count in [0, 1, 2, 5, 13] {
            let sets = BTreeSet::from_iter(likely_sets(count).take(SEARCH_BUDGET / (count + 3)));
            assert_eq!(sets.len(), (1 << count) - 1);
            assert!(
                sets.iter()
                    .all(|set| set.is_sorted_by(|a, b| a < b) && set.iter().all(|i| *i < count))
            );
        }
        let sets = BTreeSet::from_iter(likely_sets(64).take(SEARCH_BUDGET / 67));
        assert_eq!(sets.iter().filter(|set| set.len() == 2).count(), 64 * 63 / 2);
    }
}
