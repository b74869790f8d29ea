//! Lands the wallet's transfers. Unlike a channel's call, a transfer that is sent twice lands
//! twice, so each holds on to its nonce until a confirmed block shows what became of that.

use std::collections::BTreeMap;

use nitro_engine::chain::TransferStatus::{self, *};
use nitro_protocols::{Address, Amount, Hash};

use super::{
    MOST_PENDING, Round, Sender,
    jobs::Job,
    settle::{mined, receipt},
};
use crate::evm::{
    provider::Fault,
    wallet::{
        book::{Record, fuel_id},
        reserve::DEPOSIT_GAS,
    },
};

/// The block time after which a transfer that holds no nonce is no longer sent.
const EXPIRY_SECONDS: u64 = 3600;

/// A transfer's job, and the nonce that it holds, if any.
pub(super) type Held = (Option<u64>, Job);

impl Sender<'_> {
    pub(super) fn open_transfers(&self) -> Vec<Record> {
        let from = self.account.address();
        self.context.book.select(|it| it.transfer.from == from && !it.transfer.status.is_final())
    }

    /// The native asset that transfers in the mempool take.
    pub(super) fn leaving(&self) -> Amount {
        let pending = self.open_transfers().into_iter().filter(|it| it.transfer.status == Pending);
        Amount::saturating_sum(pending.map(|record| record.action().value))
    }

    /// Brings each transfer that holds a nonce up to the head.
    pub(super) async fn settle_transfers(
        &mut self,
        next: u64,
        next_confirmed: u64,
    ) -> Result<(), Fault> {
        for mut record in self.open_transfers() {
            if !self.has_compared {
                record.is_doubtful |= !self.explains_nonces(record.next_nonce, next).await?;
            }
            record.next_nonce = record.next_nonce.max(next);
            match record.nonce {
                None => {}
                Some(nonce) if nonce < next => {
                    self.settle_used(&mut record, nonce, nonce < next_confirmed).await?;
                }
                Some(nonce) if nonce >= next.saturating_add(2 * MOST_PENDING as u64) => {
                    record.set(Unknown, Some("the chain has been reset since it was sent".into()));
                }
                Some(_) => record.transfer.status = Pending,
            }
            if record.is_doubtful && record.nonce.is_none() {
                let reason = "the account has sent transactions that this store does not know, and \
                              it may be one of them: look at the account on chain";
                record.set(Unknown, Some(reason.into()));
            }
            if record.transfer.status.is_final() {
                let (id, status) = (record.id(), record.transfer.status);
                tracing::info!(id, %status, "a transfer has ended");
            }
            self.context.book.update(record.digest(), |old| *old = record);
        }
        self.has_compared = true;
        Ok(())
    }

    async fn settle_used(
        &mut self,
        record: &mut Record,
        nonce: u64,
        is_confirmed: bool,
    ) -> Result<(), Fault> {
        let provider = &self.context.provider;
        for hash in record.hashes.clone().into_iter().rev() {
            let Some(receipt) = receipt(provider, hash).await? else { continue };
            record.transfer.hash = Some(hash);
            match (is_confirmed, receipt.status == 1) {
                (false, _) => record.transfer.status = Mined,
                (true, true) => record.set(Confirmed, None),
                (true, false) => record.set(Failed, Some("it reverted in its block".into())),
            }
            return Ok(());
        }
        record.transfer.status = Pending;
        if !is_confirmed {
            return Ok(());
        }
        let winner = match self.journal.slots.get(&nonce) {
            Some(slot) => mined(provider, slot).await?,
            None => None,
        };
        if winner.is_some_and(|(attempt, _)| attempt.digest != record.digest()) {
            (record.nonce, record.hashes, record.transfer.hash) = (None, Vec::new(), None);
            record.transfer.status = if record.is_cancelled { Failed } else { Queued };
        } else if self.is_receipt_overdue(nonce) {
            let reason = format!(
                "nonce {nonce} is used, and the provider names none of this node's transactions \
                 for it: look at the account on chain"
            );
            record.set(Unknown, Some(reason));
        }
        Ok(())
    }

    /// The transfers that should be in the mempool. The channels' calls leave `left` of the balance.
    pub(super) async fn transfer_jobs(&self, round: &Round<'_>, left: Amount) -> Vec<Held> {
        let Round { head, market, balance, next_nonce } = *round;
        let mut held = Vec::new();
        let deposit_gas = market.budget(self.deposits().count * DEPOSIT_GAS);
        for record in self.open_transfers() {
            let (mut job, digest) = (Job::new(None, record.action(), record.gas), record.digest());
            (job.digest, job.keep) = (digest, self.kept(&record).saturating_add(deposit_gas));
            match record.nonce {
                Some(nonce) if nonce < next_nonce => {}
                Some(_) if record.is_cancelled || balance < job.action.value => {
                    self.cancel_transfer(digest, "the account no longer holds the amount".into());
                    held.push((record.nonce, self.filler(round).await));
                }
                Some(_) => held.push((record.nonce, job)),
                None if head.number < record.block || self.is_guessing => {}
                None => match self.obstacle(&record, &job, round, left).await {
                    Ok(None) => held.push((None, job)),
                    Ok(Some((status, reason))) => {
                        self.context.book.update(digest, |it| it.set(status, Some(reason.into())));
                    }
                    // The channels' calls go on without it.
                    Err(fault) => tracing::debug!(%fault, "cannot check a transfer"),
                },
            }
        }
        held
    }

    /// The native asset that a transfer leaves for the reserve and the deposits.
    fn kept(&self, record: &Record) -> Amount {
        let deposits = self.deposits().amounts.get(&Address::ZERO).copied();
        record.keep.saturating_add(deposits.unwrap_or_default())
    }

    /// Why a transfer is not signed now, and whether it waits or has failed.
    async fn obstacle(
        &self,
        record: &Record,
        job: &Job,
        round: &Round<'_>,
        left: Amount,
    ) -> Result<Option<(TransferStatus, &'static str)>, Fault> {
        let Round { head, market, balance, .. } = *round;
        let (asset, amount) = (record.transfer.order.asset, record.transfer.amount);
        let wanted = self.deposits().amounts.get(&asset).copied().unwrap_or_default();
        let holds_enough = asset == Address::ZERO || {
            let held = self.context.provider.balance(asset, self.account.address(), head.at());
            held.await? >= amount.saturating_add(wanted)
        };
        let fuel = fuel_id(record.id());
        let fuel =
            self.context.book.select(|it| it.id() == fuel).pop().map(|it| it.transfer.status);
        let needed = job.cost(&market);
        Ok(Some(if head.timestamp > record.time.saturating_add(EXPIRY_SECONDS) {
            (Failed, "it could not be sent within an hour")
        } else if !holds_enough || balance < job.action.value.saturating_add(self.kept(record)) {
            (Failed, "the account can no longer spare the amount")
        } else if balance >= needed.saturating_add(job.keep) && left >= needed {
            return Ok(None);
        } else if matches!(fuel, Some(Failed | Unknown)) {
            (Failed, "the gas account could not send it the gas")
        } else {
            (Queued, "it waits for gas, or for fees to fall")
        }))
    }

    /// Notes a transaction before it is sent, if it is a transfer's.
    pub(super) fn note_signed(&self, digest: Hash, nonce: u64, hash: Hash) {
        self.context.book.update(digest, |record| {
            (record.nonce, record.transfer.hash) = (Some(nonce), Some(hash));
            record.set(Pending, None);
            if !record.hashes.contains(&hash) {
                record.hashes.push(hash);
            }
        });
    }

    /// Even a refused transaction may have reached a mempool, so it has failed only once its nonce
    /// is used up.
    pub(super) fn cancel_transfer(&self, digest: Hash, reason: String) {
        self.context.book.update(digest, |record| {
            if !std::mem::replace(&mut record.is_cancelled, true) {
                record.transfer.reason = Some(reason);
            }
        });
    }
}

/// Gives transfers the nonces that they hold, unless a defence has taken one or would wait behind
/// it. Returns a transfer that holds none.
pub(super) fn place(
    queue: &mut BTreeMap<u64, Option<Job>>,
    next: u64,
    transfers: Vec<Held>,
) -> Option<Job> {
    let is_defence = |job: &Option<Job>| job.as_ref().is_some_and(|job| job.deadline.is_some());
    let mut new = None;
    for (nonce, job) in transfers {
        match nonce {
            None => new = new.or(Some(job)),
            Some(nonce) if queue.range(nonce..).any(|(_, job)| is_defence(job)) => {}
            Some(nonce) => {
                for below in next..nonce {
                    queue.entry(below).or_default();
                }
                queue.entry(nonce).or_default().get_or_insert(job);
            }
        }
    }
    new.filter(|_| !queue.values().any(is_defence))
}
