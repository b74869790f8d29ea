//! What became of each nonce, and what it cost.

use std::{collections::BTreeSet, time::Duration};

use nitro_engine::{
    api::{Entry, EntryKind},
    chain::Purse,
};
use nitro_protocols::{Address, Amount, ChannelId, Hash};
use tokio::time::Instant;

use super::{
    MOST_PENDING, Sender, Want,
    journal::{Attempt, Fate, Slot},
};
use crate::evm::{
    eth::{Action, At, Receipt},
    provider::{Fault, Provider},
    reader::View,
};

/// Transactions that a call may cost before it is slowed down: two approvals and a lost race.
pub(super) const FREE_STRIKES: u32 = 3;
/// Retries for which a provider may name no receipt for a confirmed nonce.
const RETRIES_FOR_RECEIPT: u32 = 8;

impl Sender<'_> {
    /// Brings each nonce's fate up to the head, and gives the first that is unused there.
    pub(super) async fn settle(&mut self, view: &View) -> Result<u64, Fault> {
        let (provider, account, head) = (&self.context.provider, self.account, &view.head);
        let (mut next, next_confirmed) = match provider.nonce(account.address(), head.at()).await {
            Ok(next) => (next, self.next_confirmed(view, next).await),
            // The backend that answers may not have the head yet.
            Err(fault) => {
                self.or_guess(Err(fault), ())?;
                (provider.nonce(account.address(), At::Latest).await?, 0)
            }
        };
        self.refused.retain(|nonce, _| *nonce >= next);
        if !self.is_guessing {
            let settled = self.settle_transfers(next, next_confirmed).await;
            self.or_guess(settled, ())?;
        }
        let mut reverted = Vec::new();
        for nonce in self.journal.slots.keys().copied().collect::<Vec<_>>() {
            let Some(slot) = self.journal.slots.get(&nonce) else { continue };
            match slot.fate {
                Fate::Mined { .. } if nonce >= next => self.journal.set(nonce, Fate::Unsent),
                Fate::Mined { is_confirmed: true, .. } => {}
                _ if nonce >= next => {}
                // Only a new nonce is worth asking a failing provider about.
                Fate::Mined { .. } if self.is_guessing => {}
                before => {
                    let read = mined(provider, slot).await;
                    // A reorganisation since the head was read has freed the nonce again.
                    if matches!(read, Ok(None))
                        && nonce >= next_confirmed
                        && let Ok(latest) = provider.nonce(account.address(), At::Latest).await
                        && latest <= nonce
                    {
                        next = nonce;
                        self.journal.set(nonce, Fate::Unsent);
                        continue;
                    }
                    let is_known = read.is_ok();
                    let mined = self.or_guess(read, None)?;
                    if is_known || !matches!(before, Fate::Mined { .. }) {
                        // The books need the receipt, which a lagging backend may not have yet.
                        let is_confirmed = is_known
                            && nonce < next_confirmed
                            && (mined.is_some() || self.is_receipt_overdue(nonce));
                        reverted.extend(self.note_used(nonce, mined, is_confirmed));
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

    /// Whether the provider has named no receipt for this confirmed nonce for too long.
    pub(super) fn is_receipt_overdue(&mut self, nonce: u64) -> bool {
        self.unexplained.entry(nonce).or_insert_with(Instant::now).elapsed()
            > self.retry * RETRIES_FOR_RECEIPT
    }

    /// Records what has used a nonce. Gives the channel whose wanted call has newly reverted.
    fn note_used(
        &mut self,
        nonce: u64,
        mined: Option<(Attempt, Receipt)>,
        is_confirmed: bool,
    ) -> Option<ChannelId> {
        let slot = self.journal.slots.get_mut(&nonce)?;
        let done = mined.filter(|(_, it)| it.status == 1).map(|(it, _)| it.digest);
        let before = std::mem::replace(&mut slot.fate, Fate::Mined { done, is_confirmed });
        // Without a receipt, the newest attempt may have been paid for.
        let attempt = mined.map(|(attempt, _)| attempt).or(slot.attempts.last().copied())?;
        done.into_iter()
            .for_each(|digest| self.context.collections.note_mined(digest, is_confirmed));
        if let Some((_, receipt)) = mined.filter(|_| !matches!(before, Fate::Mined { .. })) {
            let collections = &self.context.collections;
            if done.is_none() {
                collections.note_waste(attempt.digest, Amount::MAX);
            } else if is_filler(&attempt, self.account.address()) {
                let displaced: BTreeSet<_> = slot.attempts.iter().map(|it| it.digest).collect();
                displaced
                    .into_iter()
                    .for_each(|it| collections.note_waste(it, receipt.fee(attempt.fees.max)));
            }
        }
        if let Some((_, receipt)) = mined.filter(|_| is_confirmed) {
            let mut gas =
                Entry::new(EntryKind::Gas, Address::ZERO, receipt.fee(attempt.fees.max).into());
            gas.channel_id = channel_served(slot, &attempt, self.account.address());
            let transfer = done.and_then(|digest| self.transfer_out(nonce, digest));
            let mut spent: Vec<_> = transfer.into_iter().chain([gas]).collect();
            spent.iter_mut().for_each(|entry| entry.transaction = Some(attempt.hash));
            self.journal.count(nonce, spent);
        }
        let want = self.wants.get_mut(&attempt.channel?)?;
        if matches!(before, Fate::Mined { .. }) || Some(want.digest) == done {
            return None;
        }
        strike(want, self.retry);
        attempt.channel.filter(|_| mined.is_some() && attempt.digest == want.digest)
    }

    /// The entry for the transfer that this nonce has made, unless it went to our other account.
    fn transfer_out(&self, nonce: u64, digest: Hash) -> Option<Entry> {
        let mut made =
            self.context.book.select(|it| it.nonce == Some(nonce) && it.digest() == digest);
        let transfer = made.pop()?.transfer;
        let mut entry =
            Entry::new(EntryKind::Transfer, transfer.order.asset, transfer.amount.into());
        entry.counterparty = Some(transfer.order.to);
        let ours = [Purse::Own, Purse::Gas].map(|purse| self.context.address(purse));
        (!ours.contains(&transfer.order.to)).then_some(entry)
    }

    /// The first nonce that is not known to be used in a confirmed block. `next` is the head's.
    async fn next_confirmed(&mut self, View { head, confirmed, .. }: &View, next: u64) -> u64 {
        let held = self.open_transfers().into_iter().filter_map(|record| record.nonce);
        let any_used = self.journal.slots.keys().copied().chain(held).any(|nonce| nonce < next);
        if confirmed.number >= head.number || !any_used {
            return next;
        }
        let provider = &self.context.provider;
        self.sightings.retain(|seen, _| *seen <= next);
        self.sightings.entry(next).or_insert((head.number, head.hash));
        if let Ok(nonce) = provider.nonce(self.account.address(), confirmed.at()).await {
            self.sightings.retain(|seen, _| *seen > nonce);
            return nonce.min(next);
        }
        // A pruned provider has lost the state of a `safe` block, but not the older headers.
        let sighting = self.sightings.iter().rfind(|(_, (number, _))| *number <= confirmed.number);
        let Some((&seen, &(number, hash))) = sighting else { return 0 };
        match provider.header(At::Block(number)).await {
            Ok(header) if header.hash == hash => {
                self.sightings.retain(|other, _| *other >= seen);
                return seen;
            }
            Ok(_reorganised) => drop(self.sightings.remove(&seen)),
            Err(_) => {}
        }
        0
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

fn is_filler(attempt: &Attempt, account: Address) -> bool {
    attempt.digest == Action::call(account, Vec::new()).digest()
}

/// The channel whose call this attempt is, or whose nonce it uses up.
fn channel_served(slot: &Slot, attempt: &Attempt, account: Address) -> Option<ChannelId> {
    let displaced = slot.attempts.iter().rev().find_map(|it| it.channel);
    attempt.channel.or(displaced.filter(|_| is_filler(attempt, account)))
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
