//! What each request has cost, at its payer and at its payee.
//!
//! A payer's node numbers the requests of a channel, so their rows follow from the channel and the
//! number, and need no index however fast they come. Any other request id is an archived record.

use std::collections::BTreeMap;

use nitro_protocols::{Address, Amount, ChannelId, Hash, Millis, keccak};
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Deserialize, Serialize};

use super::{
    ALWAYS_KEPT, HOUR, LIFETIME,
    archive::{Archive, Archived},
};
use crate::{
    api::{Error, ErrorKind},
    core::reply::{busy, check_length},
};

/// A row is the channel's place in the directory, and then the request's number in these bits.
const NUMBER_BITS: u32 = 36;
const MAX_NUMBER: u64 = (1 << NUMBER_BITS) - 1;
/// One step of a sweep reads this many rows, or more if charges arrive faster.
const SWEPT_PER_STEP: usize = 256;
/// After a row that has not expired, a sweep skips to the next multiple of this. It cannot skip the
/// whole channel, because the payer chooses the numbers and a later row may be older.
const SKIPPED_WHEN_YOUNG: u64 = 1 << 16;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Charged {
    /// Zero for a request that was given up, and now will never be charged.
    pub(crate) amount: Amount,
    pub(crate) refunded: Option<Amount>,
    /// At the payee, the hash of the hold under which it was charged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) hold: Option<Hash>,
    /// At the payee, the sale that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sale: Option<u64>,
    /// At the payer, the purchase that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) purchase: Option<u64>,
    /// At the payer, the lowest cost that the payee has stated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stated: Option<Amount>,
    /// At the payer, the limited token that signed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) token: Option<Hash>,
    /// Only in store format 2: the latest `issuedAt` of any proof up to this charge.
    #[serde(skip_serializing_if = "Option::is_none")]
    latest_issue: Option<Millis>,
}

impl Charged {
    pub(crate) fn new(amount: Amount) -> Self {
        Self { amount, ..Self::default() }
    }

    pub(crate) fn cost(&self) -> Amount {
        self.amount.saturating_sub(self.refunded.unwrap_or_default())
    }
}

/// What a channel's record keeps about its numbered requests.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Requests {
    /// No higher number is stored, so a new request needs no read.
    pub(crate) highest: u64,
    /// At the payee, how many the payer has given up before they were charged.
    pub(crate) voided: u32,
    /// At the payer, how much of what the channel returned at its end has been assigned to requests.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub(crate) returned: Amount,
}

impl Requests {
    pub(crate) fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    /// The random part keeps anyone else from guessing the id.
    pub(crate) fn next_id(&self, random: u128) -> String {
        format!("r{}.{random:032x}", self.highest.saturating_add(1))
    }
}

/// Where a request's charge is kept.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ChargeId {
    pub(crate) channel: ChannelId,
    pub(crate) key: Hash,
    /// Whose quota a named charge uses.
    payer: Address,
    /// The row and the number, if the id has one.
    numbered: Option<(u64, u64)>,
}

impl ChargeId {
    pub(crate) fn new(
        (channel, ordinal): (ChannelId, usize),
        payer: Address,
        request_id: &str,
    ) -> Result<Self, Error> {
        check_length("a requestId", request_id)?;
        let parts = request_id.strip_prefix('r').and_then(|rest| rest.split_once('.'));
        let number =
            parts.filter(|(_, random)| random.len() == 32).and_then(|it| it.0.parse().ok());
        let number = number.filter(|number| (1..=MAX_NUMBER).contains(number));
        Ok(Self {
            channel,
            key: keccak(&[&channel.0, request_id.as_bytes()].concat()),
            payer,
            numbered: number.map(|number| ((ordinal as u64) << NUMBER_BITS | number, number)),
        })
    }

    pub(crate) fn is_numbered(&self) -> bool {
        self.numbered.is_some()
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    key: Hash,
    value: Charged,
    #[serde(default)]
    at: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    payer: Option<Address>,
}

impl Archived for Record {
    fn keys(&self) -> impl Iterator<Item = Hash> {
        std::iter::once(self.key)
    }

    fn stored_at(&self) -> Millis {
        self.at
    }

    fn owner(&self) -> Hash {
        self.payer.unwrap_or_default().to_word()
    }
}

pub(crate) struct Charges {
    named: Archive<Record>,
    uncommitted: BTreeMap<u64, Record>,
    /// Store format 2 kept charges by count. A proof issued up to here may be a replay of one that
    /// it forgot.
    horizon: Option<Millis>,
    /// The oldest charge is from store format 2.
    has_format_2: bool,
    /// The next row that the sweep reads, and when.
    sweep: (u64, Millis),
    written: usize,
}

impl Charges {
    pub(crate) fn restore(store: &dyn Store, quota: u64) -> Result<Self, StoreError> {
        let named = Archive::<Record>::restore(store, Table::Charge, quota)?;
        let oldest = named.oldest(store)?.map(|(it, has_lost)| (it.value.latest_issue, has_lost));
        let (issue, has_lost) = oldest.unwrap_or_default();
        Ok(Self {
            named,
            uncommitted: BTreeMap::new(),
            horizon: issue.filter(|_| has_lost),
            has_format_2: issue.is_some(),
            sweep: (0, 0),
            written: 0,
        })
    }

    /// Whether this node bought or sold requests while its store had format 2.
    pub(crate) fn has_format_2(&self) -> bool {
        self.has_format_2
    }

    pub(crate) fn may_have_forgotten(&self, issued_at: Millis) -> bool {
        Some(issued_at) <= self.horizon
    }

    fn in_row(
        &self,
        store: &dyn Store,
        (row, number): (u64, u64),
        requests: Requests,
    ) -> Result<Option<Record>, StoreError> {
        match self.uncommitted.get(&row) {
            Some(record) => Ok(Some(record.clone())),
            None if number > requests.highest => Ok(None),
            None => store.load(Table::Request, row),
        }
    }

    pub(crate) fn get(
        &self,
        store: &dyn Store,
        id: ChargeId,
        requests: Requests,
    ) -> Result<Option<Charged>, StoreError> {
        let record = match id.numbered {
            Some(place) => self.in_row(store, place, requests)?,
            None => self.named.find(store, id.key)?.map(|(_, record)| record),
        };
        Ok(record.filter(|record| record.key == id.key).map(|record| record.value))
    }

    /// Refuses a new charge for which there is no place. A void is a charge of zero, which marks a
    /// request as given up. Anyone can have a paywall void a made-up id, so a void does not keep the
    /// payer's own request out of its row.
    pub(crate) fn check_room(
        &self,
        store: &dyn Store,
        id: ChargeId,
        requests: Requests,
        is_void: bool,
    ) -> Result<Result<(), Error>, StoreError> {
        let Some(place) = id.numbered else {
            return Ok(self.named.check_room(id.payer.to_word()).map_err(|limit| {
                let message = format!(
                    "this payer has used up its quota of {limit} named charges a day: use the \
                     requestId that nitro_signRequest gives, or raise --retained-idempotency-keys"
                );
                busy(message, limit)
            }));
        };
        Ok(match self.in_row(store, place, requests)? {
            Some(held) if is_void || !held.value.amount.is_zero() => {
                Err(Error::new(ErrorKind::AlreadyCharged, "another request has this one's number"))
            }
            _ => Ok(()),
        })
    }

    pub(crate) fn set(
        &mut self,
        store: &dyn Store,
        id: ChargeId,
        requests: &mut Requests,
        value: Charged,
        now: Millis,
    ) -> Result<(), StoreError> {
        let record = Record { key: id.key, value, at: now, payer: None };
        if let Some((row, number)) = id.numbered {
            requests.highest = requests.highest.max(number);
            self.uncommitted.insert(row, record);
            return Ok(());
        }
        match self.named.find(store, id.key)? {
            Some((row, old)) => self.named.replace(row, &old, Record { value, ..old.clone() }),
            None => self.named.push(Record { payer: Some(id.payer), ..record }),
        }
        Ok(())
    }

    /// Deletes some of what has expired. `live` gives the requests of the channel at a place in the
    /// directory, unless it has ended. It comes first in a step, when nothing is uncommitted.
    pub(crate) fn expire(
        &mut self,
        store: &dyn Store,
        now: Millis,
        live: impl Fn(usize) -> Option<Requests>,
        batch: &mut Batch,
    ) -> Result<(), StoreError> {
        for record in self.named.expire(store, now)? {
            self.horizon = self.horizon.max(record.value.latest_issue);
        }
        let (first, due_at) = self.sweep;
        if now < due_at && due_at <= now.saturating_add(HOUR) {
            return Ok(());
        }
        let count = SWEPT_PER_STEP.max(2 * self.written);
        let page = store.load_page::<Record>(Table::Request, first, count)?;
        for (row, record) in &page {
            let is_recent = live((row >> NUMBER_BITS) as usize)
                .is_some_and(|requests| (row & MAX_NUMBER) + ALWAYS_KEPT > requests.highest);
            if is_recent {
                self.sweep.0 = (row | MAX_NUMBER).saturating_add(1);
            } else if record.at > now.saturating_sub(LIFETIME) {
                self.sweep.0 = (row | (SKIPPED_WHEN_YOUNG - 1)).saturating_add(1);
            } else {
                batch.delete(Table::Request, *row);
                self.sweep.0 = row.saturating_add(1);
            }
        }
        if page.len() < count {
            self.sweep = (0, now.saturating_add(HOUR));
        }
        Ok(())
    }

    pub(crate) fn flush(&mut self, batch: &mut Batch) {
        self.named.flush(batch);
        self.written = self.uncommitted.len();
        for (row, record) in std::mem::take(&mut self.uncommitted) {
            batch.put(Table::Request, row, &record);
        }
    }
}
