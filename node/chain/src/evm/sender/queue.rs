//! Gives each job its nonce and its fees.

use std::collections::BTreeMap;

use nitro_protocols::{Amount, keccak};

use super::{
    Round, Sender,
    jobs::Job,
    journal::{Attempt, Fate},
    transfers::{self, Held},
};
use crate::evm::{
    eth::{Action, Header, PLAIN_TRANSFER_GAS},
    fees::{Bidding, Fees, Urgency, patience},
    provider::Fault,
};

pub(super) struct Outgoing {
    pub nonce: u64,
    pub job: Job,
    pub urgency: Urgency,
    pub raw: Vec<u8>,
    /// It is not yet in the stored journal.
    pub is_new: bool,
    /// What to offer, in turn, if the provider refuses it.
    pub fallbacks: Vec<Fees>,
    /// None of its offers reaches the base fee.
    pub is_priced_out: bool,
}

enum Step {
    Wait,
    Repeat(Attempt),
    Offer(Fees),
}

fn urgency(deadline: Option<u64>, head: &Header) -> Urgency {
    deadline.map(|deadline| deadline.saturating_sub(head.timestamp))
}

impl Sender<'_> {
    /// Signs and journals what must be sent now, in order of nonce.
    pub(super) async fn queue(
        &mut self,
        jobs: Vec<Job>,
        transfers: Vec<Held>,
        round: &Round<'_>,
    ) -> Result<Vec<Outgoing>, Fault> {
        let Round { head, market, next_nonce, .. } = *round;
        let mut queue = self.assign(jobs.clone(), transfers.clone(), round, false);
        let is_one_at_a_time =
            queue.len() > 1 && self.account.is_delegated(&self.context.provider, head).await;
        if is_one_at_a_time {
            queue = self.assign(jobs, transfers, round, true);
        }
        let filler = match queue.values().any(Option::is_none) {
            true => Some(self.filler(round).await),
            false => None,
        };
        let (mut outgoing, mut soonest, mut cap) = (Vec::new(), None, Amount::ZERO);
        while let Some((nonce, job)) = queue.pop_last() {
            let Some(mut job) = job.or_else(|| filler.clone()) else { continue };
            // Nothing lands before the nonces below it, so they share its deadline and its cap.
            soonest = job.deadline.into_iter().chain(soonest).min();
            cap = cap.max(job.cap(&market));
            // The reserve is for defences, so a deposit may spend it to get out of the way of one.
            if soonest.is_some() && job.channel.is_some() {
                job.keep = Amount::ZERO;
            }
            if is_one_at_a_time && nonce != next_nonce {
                continue;
            }
            let urgency = urgency(soonest, head);
            let bidding = market.bidding(cap, urgency);
            let (raw, fees, is_new) = match self.step(nonce, &job, urgency, &bidding, round) {
                Step::Wait => continue,
                Step::Repeat(Attempt { gas, fees, .. }) => {
                    (self.account.sign(&job.action, nonce, gas, fees, head)?, fees, false)
                }
                Step::Offer(fees) => (self.sign_attempt(nonce, &job, fees, head)?, fees, true),
            };
            let mut fallbacks = Vec::new();
            for other in bidding.fallbacks(fees).map(|fees| job.within_means(fees, round)) {
                if other != fees && !fallbacks.contains(&other) {
                    fallbacks.push(other);
                }
            }
            let is_priced_out = fallbacks.iter().chain([&fees]).all(|it| it.max < market.base);
            outgoing.push(Outgoing { nonce, job, urgency, raw, is_new, fallbacks, is_priced_out });
        }
        outgoing.reverse();
        Ok(outgoing)
    }

    /// Signs a new offer, and notes it in the journal. That must be saved before it is sent.
    pub(super) fn sign_attempt(
        &mut self,
        nonce: u64,
        job: &Job,
        fees: Fees,
        head: &Header,
    ) -> Result<Vec<u8>, Fault> {
        let Job { channel, digest, gas, .. } = *job;
        let raw = self.account.sign(&job.action, nonce, gas, fees, head)?;
        let (hash, offered_at) = (keccak(&raw), head.timestamp);
        self.journal.push(nonce, Attempt { hash, channel, digest, gas, fees, offered_at });
        self.note_signed(digest, nonce, hash);
        Ok(raw)
    }

    /// Every nonce from the next to the last one needed, with its job if it has one.
    fn assign(
        &self,
        jobs: Vec<Job>,
        transfers: Vec<Held>,
        round: &Round<'_>,
        is_one_at_a_time: bool,
    ) -> BTreeMap<u64, Option<Job>> {
        let Round { head, market, next_nonce: next, .. } = *round;
        let end = self.journal.pending().last().map_or(next, |(nonce, _)| nonce + 1);
        let mut queue: BTreeMap<_, _> = (next..end).map(|nonce| (nonce, None)).collect();
        let mut fresh = Vec::new();
        for job in jobs {
            match self.journal.pending_with(job.digest) {
                Some((nonce, _)) => drop(queue.insert(nonce, Some(job))),
                None => fresh.push(job),
            }
        }
        let add = |queue: &mut BTreeMap<u64, Option<Job>>, job: Job| {
            let bidding = market.bidding(job.cap(&market), urgency(job.deadline, head));
            let can_outbid = |nonce| {
                let old = self.journal.newest(nonce).map(|(old, _)| old.fees);
                old.is_none_or(|old| job.within_means(bidding.raise(old), round).replace(old))
            };
            // With room for one transaction only, a routine call gives its place to a defence.
            let gives_way = |other: &Job| {
                is_one_at_a_time && job.deadline.is_some() && other.deadline.is_none()
            };
            let free = (queue.iter())
                .find(|(nonce, other)| other.as_ref().is_none_or(gives_way) && can_outbid(**nonce));
            let end = queue.last_key_value().map_or(next, |(last, _)| last.saturating_add(1));
            queue.insert(free.map_or(end, |(nonce, _)| *nonce), Some(job));
        };
        // A defence may take the nonce that a transfer holds. No other call may.
        let (defences, routine): (Vec<_>, Vec<_>) =
            fresh.into_iter().partition(|job| job.deadline.is_some());
        defences.into_iter().for_each(|job| add(&mut queue, job));
        let transfer = transfers::place(&mut queue, next, transfers);
        routine.into_iter().chain(transfer).for_each(|job| add(&mut queue, job));
        queue
    }

    /// Uses up a nonce, so that what was sent with it cannot land and what follows it can.
    pub(super) async fn filler(&self, round: &Round<'_>) -> Job {
        let action = Action::call(self.account.address(), Vec::new());
        let plain_gas = PLAIN_TRANSFER_GAS.saturating_add(round.market.data_gas(&action));
        let estimated = self.job(None, action.clone(), round.head).await;
        estimated.unwrap_or_else(|_| Job::new(None, action, plain_gas))
    }

    fn step(
        &mut self,
        nonce: u64,
        job: &Job,
        urgency: Urgency,
        bidding: &Bidding,
        round: &Round<'_>,
    ) -> Step {
        if self.refused.get(&nonce).is_some_and(|it| it.holds_back(job, urgency, self.retry)) {
            self.is_capped = true;
            return Step::Wait;
        }
        let first = Step::Offer(job.within_means(bidding.offer(), round));
        let Some((&old, fate)) = self.journal.newest(nonce) else { return first };
        let is_same = old.digest == job.digest;
        let is_overdue = round.head.timestamp >= old.offered_at.saturating_add(patience(urgency))
            || (urgency.is_some() && old.fees.max < round.market.base);
        if !is_same || is_overdue {
            let fees = job.within_means(bidding.raise(old.fees), round);
            if fees.replace(old.fees) {
                return Step::Offer(fees);
            }
            if !is_same {
                // The old offer cannot be outbid, but the mempool may have dropped it.
                return first;
            }
            self.is_capped = true;
        }
        match fate {
            Fate::Sent(at) if at.elapsed() < self.retry => Step::Wait,
            // Mempools forget, and a provider's nodes each have their own.
            _ => Step::Repeat(old),
        }
    }
}
