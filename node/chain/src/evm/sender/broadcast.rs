//! Sends transactions to the provider, and signs replacements for those that it refuses.

use std::time::Duration;

use nitro_protocols::{Hash, keccak};
use tokio::time::Instant;

use super::{Sender, jobs::Job, journal::Fate, queue::Outgoing};
use crate::evm::{
    account::{Declined, hand_over},
    eth::Header,
    fees::{Urgency, patience},
    port::Interrupt,
    provider::Fault,
};

/// The pause after refusals doubles this many times at most.
const MOST_DOUBLINGS: u32 = 4;

/// The provider has refused every offer for one job with one nonce.
pub(super) struct Refusal {
    digest: Hash,
    had_deadline: bool,
    at: Instant,
    times: u32,
}

impl Refusal {
    pub(super) fn holds_back(&self, job: &Job, urgency: Urgency, retry: Duration) -> bool {
        (self.digest, self.had_deadline) == (job.digest, urgency.is_some())
            && self.at.elapsed() < pause(self.times, urgency, retry)
    }
}

/// How long to wait once every offer has been refused, `times` times in a row.
fn pause(times: u32, urgency: Urgency, retry: Duration) -> Duration {
    match urgency {
        Some(_) => retry.min(Duration::from_secs(patience(urgency))),
        None => retry * (1 << times.saturating_sub(1).min(MOST_DOUBLINGS)),
    }
}

impl Sender<'_> {
    /// In order of nonce.
    pub(super) async fn broadcast(
        &mut self,
        outgoing: Vec<Outgoing>,
        head: &Header,
    ) -> Result<(), Interrupt> {
        let mut outgoing = outgoing.into_iter();
        while let Some(next) = outgoing.next() {
            let Some(refusal) = self.offer(&next, head).await? else { continue };
            self.note_refusal(&next, refusal, head).await;
            if !self.journal.slots.contains_key(&next.nonce) {
                // They would wait behind the gap. The next plan closes it.
                outgoing.filter(|it| it.is_new).for_each(|it| self.journal.pop(it.nonce));
                break;
            }
        }
        Ok(self.journal.save(&self.context.book).await?)
    }

    /// Makes offers until the provider takes one. If it takes none, gives its first refusal.
    async fn offer(&mut self, out: &Outgoing, head: &Header) -> Result<Option<Fault>, Interrupt> {
        let Some(refusal) = self.submit(out, &out.raw, out.is_new).await? else { return Ok(None) };
        for &fees in &out.fallbacks {
            let raw = self.sign_attempt(out.nonce, &out.job, fees, head)?;
            self.journal.save(&self.context.book).await?;
            if self.submit(out, &raw, true).await?.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(refusal))
    }

    async fn submit(
        &mut self,
        Outgoing { nonce, job, .. }: &Outgoing,
        raw: &[u8],
        is_new: bool,
    ) -> Result<Option<Fault>, Fault> {
        let declined = hand_over(&self.context.provider, raw).await?;
        if let Some(Declined { refusal, may_be_pooled }) = declined {
            tracing::debug!(nonce, %refusal, "the provider refused a transaction");
            if is_new && !may_be_pooled {
                self.journal.pop(*nonce);
            }
            return Ok(Some(refusal));
        }
        if is_new {
            let (hash, channel) = (keccak(raw), job.channel.map(tracing::field::display));
            tracing::info!(nonce, %hash, channel, "sent a transaction");
        }
        self.journal.set(*nonce, Fate::Sent(Instant::now()));
        self.refused.remove(nonce);
        if let Some(want) = job.channel.and_then(|channel| self.wants.get_mut(&channel)) {
            (want.failure, want.refusals) = (None, 0);
        }
        Ok(None)
    }

    /// Pauses the job. It gives up its nonce too, unless an earlier offer for it is in the mempool
    /// or waits only for the base fee to fall.
    async fn note_refusal(&mut self, out: &Outgoing, refusal: Fault, head: &Header) {
        let Outgoing { nonce, job: Job { channel, digest, .. }, urgency, .. } = *out;
        let before = self.refused.get(&nonce).filter(|it| it.digest == digest);
        let times = before.map_or(1, |it| it.times.saturating_add(1));
        self.refused.insert(
            nonce,
            Refusal { digest, had_deadline: urgency.is_some(), at: Instant::now(), times },
        );
        let earlier = self.journal.newest(nonce).map(|(attempt, _)| *attempt);
        self.is_capped |= earlier.is_some();
        if let Some(earlier) = earlier.filter(|earlier| earlier.digest == digest)
            && (out.is_priced_out || self.context.provider.knows(earlier.hash).await)
        {
            return;
        }
        let Some(channel) = channel else {
            return self.cancel_transfer(digest, format!("the provider refused it: {refusal}"));
        };
        if let Some(want) = self.wants.get_mut(&channel) {
            want.refusals = want.refusals.saturating_add(1);
            // A routine call must not come back in time to block a defence again.
            let urgency = urgency.filter(|_| want.deadline.is_some());
            want.barred_until = Some(Instant::now() + pause(want.refusals, urgency, self.retry));
        }
        self.fail(channel, refusal, head);
        self.planned = None;
    }
}
