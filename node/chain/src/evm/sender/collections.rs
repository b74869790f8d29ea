//! Turns the x402 authorizations that the node collects into jobs. A token accepts each only once, so
//! a repeat can cost gas and nothing more. No offer may cost more than its sale brings.

use std::collections::BTreeSet;

use futures::future::join_all;
use nitro_protocols::Amount;

use super::{MOST_PENDING, Round, Sender, jobs::Job, transfers::Held};
use crate::evm::{
    eth::PARALLEL,
    fees::cost,
    wallet::{authorizations::Collection, reserve::defence_gas},
};

/// How far a collection's offers may rise above today's price. That much is set aside for each.
const MOST_TIMES_PRICE: u64 = 3;

impl Sender<'_> {
    /// The collections that are in no block, those in the mempool first. Only the account that pays
    /// gas has any.
    pub(super) fn collections(&self) -> Vec<Collection> {
        let done: BTreeSet<_> = self.journal.done().collect();
        let pays_gas = self.account.address() == self.context.account.address();
        let mut wanted = self.context.collections.wanted();
        wanted.retain(|it| pays_gas && !done.contains(&it.action.digest()));
        wanted.sort_by_cached_key(|it| self.journal.pending_with(it.action.digest()).is_none());
        wanted
    }

    /// Adds the collections that would succeed, and that `left` pays for beyond the transfers and the
    /// reserve.
    pub(super) async fn add_collections(
        &self,
        jobs: &mut Vec<Job>,
        transfers: &[Held],
        round: &Round<'_>,
        left: Amount,
    ) {
        // A collection's fee is capped, so it could keep a defence behind it out of the next block.
        if self.is_guessing || jobs.iter().any(|job| job.deadline.is_some()) {
            return;
        }
        let Round { head, market, .. } = round;
        let mut left = left.saturating_sub(Amount::saturating_sum(
            transfers.iter().map(|(_, job)| job.cost(market)),
        ));
        let mut wanted = self.collections();
        wanted.truncate(MOST_PENDING.saturating_sub(jobs.len()));
        for some in wanted.chunks(PARALLEL) {
            let tried =
                join_all(some.iter().map(|it| self.job(None, it.action.clone(), head))).await;
            for (Collection { budget, .. }, job) in some.iter().zip(tried) {
                let Ok(job) = job else { continue };
                let fee_at =
                    |price| cost(job.gas, price).saturating_add(market.surcharge(&job.action));
                let spare =
                    left.saturating_sub(market.budget_with_margin(defence_gas(&budget.ledgers)));
                let most =
                    budget.most.min(spare).min(cost(MOST_TIMES_PRICE, fee_at(market.price())));
                // One that is in the mempool stays there for as long as it can land.
                let is_new = self.journal.pending_with(job.digest).is_none();
                if fee_at(if is_new { market.price() } else { market.base }) <= most {
                    left = left.saturating_sub(most);
                    jobs.push(job.costing_at_most(most));
                }
            }
        }
    }
}
