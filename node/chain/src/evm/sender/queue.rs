//! Gives each job its nonce and its fees.

use std::collections::BTreeMap;

use nitro_protocols::{Amount, keccak};

use super::{
    Sender,
    jobs::Job,
    journal::{Attempt, Fate},
    transfers::{self, Held},
};
use crate::evm::{
    eth::{Action, Header, PLAIN_TRANSFER_GAS},
    fees::{Fees, Market, Urgency, patience},
    provider::Fault,
};

pub(super) struct Outgoing {
    pub nonce: u64,
    pub raw: Vec<u8>,
    pub attempt: Attempt,
    /// It is not yet in the stored journal.
    pub is_new: bool,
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
        (jobs, transfers): (Vec<Job>, Vec<Held>),
        next_nonce: u64,
        head: &Header,
        market: &Market,
        balance: Amount,
    ) -> Result<Vec<Outgoing>, Fault> {
        let mut queue = self.assign(jobs, transfers, next_nonce, head, market, balance);
        let filler = match queue.values().any(Option::is_none) {
            true => Some(self.filler(head).await?),
            false => None,
        };
        let (mut outgoing, mut soonest) = (Vec::new(), None);
        while let Some((nonce, job)) = queue.pop_last() {
            let Some(job) = job.as_ref().or(filler.as_ref()) else { continue };
            // Nothing lands before the nonces below it, so they share its deadline.
            soonest = job.deadline.into_iter().chain(soonest).min();
            let step = self.step(nonce, job, urgency(soonest, head), head, market, balance);
            let (gas, fees, offered_at, is_new) = match step {
                Step::Wait => continue,
                Step::Repeat(sent) => (sent.gas, sent.fees, sent.offered_at, false),
                Step::Offer(fees) => (job.gas, fees, head.timestamp, true),
            };
            let raw = self.account.sign(&job.action, nonce, gas, fees, head)?;
            let Job { channel, digest, .. } = *job;
            let attempt = Attempt { hash: keccak(&raw), channel, digest, gas, fees, offered_at };
            if is_new {
                self.journal.push(nonce, attempt);
                self.note_signed(digest, nonce, attempt.hash);
            }
            outgoing.push(Outgoing { nonce, raw, attempt, is_new });
        }
        outgoing.reverse();
        Ok(outgoing)
    }

    /// Every nonce from `next` to the last one needed, with its job if it has one.
    fn assign(
        &self,
        jobs: Vec<Job>,
        transfers: Vec<Held>,
        next: u64,
        head: &Header,
        market: &Market,
        balance: Amount,
    ) -> BTreeMap<u64, Option<Job>> {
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
            let urgency = urgency(job.deadline, head);
            let can_take = |nonce| {
                let old = self.journal.newest(nonce).map(|(old, _)| old.fees);
                old.is_none_or(|old| {
                    job.within_means(market.raise(old, urgency), balance).replace(old)
                })
            };
            let free = queue.iter().find(|(nonce, job)| job.is_none() && can_take(**nonce));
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
    pub(super) async fn filler(&self, head: &Header) -> Result<Job, Fault> {
        let action = Action::call(self.account.address(), Vec::new());
        match self.job(None, action.clone(), head).await {
            Err(Fault::Refused(_) | Fault::Reverted(_)) => {
                Ok(Job::new(None, action, PLAIN_TRANSFER_GAS))
            }
            job => job,
        }
    }

    fn step(
        &mut self,
        nonce: u64,
        job: &Job,
        urgency: Urgency,
        head: &Header,
        market: &Market,
        balance: Amount,
    ) -> Step {
        let within_means = |fees| job.within_means(fees, balance);
        let Some((&old, fate)) = self.journal.newest(nonce) else {
            return Step::Offer(within_means(market.offer(urgency)));
        };
        let is_same = old.digest == job.digest;
        if fate == Fate::Underpriced {
            let fees = within_means(market.outbid(old.fees, urgency));
            if !is_same || fees.max > old.fees.max || fees.tip > old.fees.tip {
                return Step::Offer(fees);
            }
            self.is_capped = true;
        } else if !is_same || head.timestamp >= old.offered_at.saturating_add(patience(urgency)) {
            let fees = within_means(market.raise(old.fees, urgency));
            if fees.replace(old.fees) {
                return Step::Offer(fees);
            }
            self.is_capped = true;
        }
        match fate {
            _ if !is_same => Step::Wait,
            Fate::Sent(at) if at.elapsed() < self.retry => Step::Wait,
            // Mempools forget, and a provider's nodes each have their own.
            _ => Step::Repeat(old),
        }
    }
}
