//! Turns the x402 authorizations that the node collects into jobs. A token accepts each only once, so
//! a repeat can cost gas and nothing more. No offer may cost more than its sale brings.

use std::collections::BTreeSet;

use futures::future::join_all;
use nitro_protocols::Amount;

use super::{MOST_PENDING, Round, Sender, jobs::Job};
use crate::evm::{
    eth::PARALLEL,
    fees::cost,
    wallet::{authorizations::Collection, reserve::defence_gas},
};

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

    /// Adds the collections that would succeed, and that `left` pays for beyond the reserve.
    pub(super) async fn add_collections(
        &self,
        jobs: &mut Vec<Job>,
        round: &Round<'_>,
        mut left: Amount,
    ) {
        // A collection's fee is capped, so it could keep a defence behind it out of the next block.
        if self.is_guessing || jobs.iter().any(|job| job.deadline.is_some()) {
            return;
        }
        let Round { head, market, .. } = round;
        for some in self.collections().chunks(PARALLEL) {
            let tried =
                join_all(some.iter().map(|it| self.job(None, it.action.clone(), head))).await;
            for (Collection { budget, .. }, job) in some.iter().zip(tried) {
                let Ok(mut job) = job else { continue };
                // One that is in the mempool stays there for as long as it can land.
                let is_new = self.journal.pending_with(job.digest).is_none();
                let price = if is_new { market.price() } else { market.base };
                let fee = cost(job.gas, price).saturating_add(market.surcharge(&job.action));
                job.keep = market.budget_with_margin(defence_gas(&budget.ledgers));
                job.most_fee = Some(budget.most);
                let rest = left.checked_sub(fee).filter(|rest| !is_new || *rest >= job.keep);
                if let Some(rest) = rest.filter(|_| fee <= budget.most && jobs.len() < MOST_PENDING)
                {
                    left = rest;
                    jobs.push(job);
                }
            }
            if jobs.len() >= MOST_PENDING {
                return;
            }
        }
    }
}
