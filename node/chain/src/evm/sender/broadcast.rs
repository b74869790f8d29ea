//! Hands transactions to the provider, and reads its answers.

use tokio::time::Instant;

use super::{
    Sender,
    journal::{Attempt, Fate},
    queue::Outgoing,
};
use crate::evm::{eth::Header, provider::Fault};

impl Sender<'_> {
    /// In order of nonce.
    pub(super) async fn broadcast(
        &mut self,
        outgoing: Vec<Outgoing>,
        head: &Header,
    ) -> Result<(), Fault> {
        let mut outgoing = outgoing.into_iter();
        while let Some(Outgoing { nonce, raw, attempt, is_new }) = outgoing.next() {
            let Attempt { hash, channel, digest, .. } = attempt;
            let refusal = match Answer::of(self.context.provider.broadcast(&raw).await)? {
                Answer::Taken => {
                    if is_new {
                        let served = channel.map(tracing::field::display);
                        tracing::info!(nonce, %hash, channel = served, "sent a transaction");
                    }
                    self.journal.set(nonce, Fate::Sent(Instant::now()));
                    let want = channel.and_then(|channel| self.wants.get_mut(&channel));
                    want.into_iter().for_each(|want| want.failure = None);
                    continue;
                }
                Answer::Underpriced => {
                    self.journal.set(nonce, Fate::Underpriced);
                    self.planned = self.planned.filter(|_| !is_new);
                    continue;
                }
                Answer::Refused(refusal) => refusal,
            };
            tracing::debug!(nonce, %refusal, "the provider refused a transaction");
            self.journal.pop(nonce);
            if let Some(channel) = channel
                && self.journal.pending_with(digest).is_none()
            {
                self.fail(channel, refusal, head);
                self.planned = None;
            } else if self.journal.pending_with(digest).is_none() {
                self.cancel_transfer(digest, format!("the provider refused it: {refusal}"));
            }
            if !self.journal.slots.contains_key(&nonce) {
                // They would wait behind the gap. The next plan closes it.
                outgoing.filter(|it| it.is_new).for_each(|it| self.journal.pop(it.nonce));
                break;
            }
        }
        Ok(())
    }
}

enum Answer {
    Taken,
    Underpriced,
    Refused(Fault),
}

impl Answer {
    /// In the words of geth, reth, Erigon, Nethermind, Besu and anvil.
    fn of(result: Result<(), Fault>) -> Result<Self, Fault> {
        let fault = match result {
            Ok(()) => return Ok(Self::Taken),
            Err(fault @ (Fault::Unavailable(_) | Fault::Throttled)) => return Err(fault),
            Err(fault) => fault,
        };
        let words = fault.to_string().to_lowercase().replace([' ', '_'], "");
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        // The next block shows what became of a nonce that is too low.
        Ok(if says(&["already", "knowntransaction", "noncetoolow", "oldnonce"]) {
            Self::Taken
        } else if says(&["underpriced", "replace", "feetoolow"]) {
            Self::Underpriced
        } else {
            Self::Refused(fault)
        })
    }
}
