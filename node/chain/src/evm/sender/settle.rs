//! What became of each nonce, and what it cost.

use std::time::Duration;

use nitro_protocols::{Address, Hash};
use tokio::time::Instant;

use super::{
    MOST_PENDING, Sender, Want, digest,
    journal::{Attempt, Fate, Slot},
};
use crate::evm::{
    eth::{Action, At, Receipt},
    provider::{Fault, Provider},
    reader::View,
};

/// Transactions that a call may cost before it is slowed down: two approvals and a lost race.
const FREE_STRIKES: u32 = 3;

impl Sender<'_> {
    /// Brings each nonce's fate up to the head, and gives the first that is unused there.
    pub(super) async fn settle(
        &mut self,
        View { head, confirmed, .. }: &View,
    ) -> Result<u64, Fault> {
        let (provider, account) = (&self.context.provider, self.account);
        let next = provider.nonce(account.address(), head.at()).await?;
        let mut next_confirmed = next;
        let held = self.open_transfers().into_iter().filter_map(|record| record.nonce);
        let any_used = self.journal.slots.keys().copied().chain(held).any(|nonce| nonce < next);
        if confirmed.number < head.number && any_used {
            next_confirmed = provider.nonce(account.address(), confirmed.at()).await?;
        }
        let mut reverted = Vec::new();
        self.settle_transfers(next, next_confirmed).await?;
        for nonce in self.journal.slots.keys().copied().collect::<Vec<_>>() {
            let Some(slot) = self.journal.slots.get_mut(&nonce) else { continue };
            match slot.fate {
                Fate::Mined { .. } if nonce >= next => slot.fate = Fate::Unsent,
                Fate::Mined { is_confirmed: true, .. } => {}
                _ if nonce >= next => {}
                before => {
                    let mined = mined(provider, slot).await?;
                    let done = mined.filter(|(_, it)| it.status == 1).map(|(it, _)| it.digest);
                    slot.fate = Fate::Mined { done, is_confirmed: nonce < next_confirmed };
                    let want = mined.and_then(|(attempt, _)| self.wants.get_mut(&attempt.channel?));
                    let is_news = !matches!(before, Fate::Mined { .. });
                    if let Some(want) = want.filter(|want| is_news && Some(want.digest) != done) {
                        strike(want, self.retry);
                        let own = mined.filter(|(attempt, _)| attempt.digest == want.digest);
                        reverted.extend(own.and_then(|(attempt, _)| attempt.channel));
                    }
                    if let Some((attempt, receipt)) = mined.filter(|_| nonce < next_confirmed)
                        && serves_channel(slot, &attempt, account.address())
                    {
                        self.journal.count(nonce, receipt.fee(attempt.fees.max));
                    }
                }
            }
        }
        for channel in reverted {
            self.fail(channel, Fault::Reverted("in its block".into()), head);
        }
        let wants = &self.wants;
        self.journal.slots.retain(|nonce, slot| match slot.fate {
            Fate::Mined { done, is_confirmed: true } => {
                let mut served = slot.attempts.iter().filter_map(|it| wants.get(&it.channel?));
                served.any(|want| Some(want.digest) == done)
            }
            // Further ahead, it belongs to a chain that has been reset.
            _ => *nonce < next.saturating_add(2 * MOST_PENDING as u64),
        });
        Ok(next)
    }

    /// Whether the journal has the very transaction of each nonce from `first` on that is in a
    /// block, as those before `next` are, or in the provider's mempool.
    pub(super) async fn explains_nonces(&self, first: u64, next: u64) -> Result<bool, Fault> {
        let provider = &self.context.provider;
        // No defence waits for a provider that hides its mempool.
        let end = provider.nonce(self.account.address(), At::Pending).await.unwrap_or(next);
        for nonce in first..end.max(next) {
            let Some(slot) = self.journal.slots.get(&nonce) else { return Ok(false) };
            let is_ours = match nonce < next {
                true => mined(provider, slot).await?.is_some(),
                false => is_pooled(provider, slot).await,
            };
            if !is_ours {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A recipient or a token can pass every estimate and fail in every block, to drain our gas.
fn strike(want: &mut Want, retry: Duration) {
    want.strikes += 1;
    if want.strikes > FREE_STRIKES && want.deadline.is_none() {
        let pause = retry * (1 << (want.strikes - FREE_STRIKES).min(12));
        want.barred_until = Some(Instant::now() + pause);
    }
}

/// Whether this attempt is a channel's call, or uses up the nonce of one.
fn serves_channel(slot: &Slot, attempt: &Attempt, account: Address) -> bool {
    let is_filler = attempt.digest == digest(&Action::call(account, Vec::new()));
    attempt.channel.is_some() || (is_filler && slot.attempts.iter().any(|it| it.channel.is_some()))
}

/// The attempt that used a nonce, if it was one of ours.
pub(super) async fn mined(
    provider: &Provider,
    slot: &Slot,
) -> Result<Option<(Attempt, Receipt)>, Fault> {
    for attempt in slot.attempts.iter().rev() {
        if let Some(receipt) = receipt(provider, attempt.hash).await? {
            return Ok(Some((*attempt, receipt)));
        }
    }
    Ok(None)
}

async fn is_pooled(provider: &Provider, slot: &Slot) -> bool {
    for attempt in slot.attempts.iter().rev() {
        if provider.knows(attempt.hash).await {
            return true;
        }
    }
    false
}

pub(super) async fn receipt(provider: &Provider, hash: Hash) -> Result<Option<Receipt>, Fault> {
    match provider.receipt(hash).await {
        // A node that is still indexing refuses every hash that it does not know.
        Err(Fault::Refused(_)) => Ok(None),
        answer => answer,
    }
}
