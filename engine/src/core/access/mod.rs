//! Owns the access tokens and what each may still spend. Of a channel, it changes only the record
//! of what tokens have spent there.

mod approvals;
mod issuing;
mod limits;
mod periods;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use nitro_protocols::{Address, Amount, Channel, Hash, Millis, Symbols};
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Deserialize, Serialize};

pub(crate) use self::rules::Spend;
use crate::{
    api::{AccessToken, Allowance, Error, ErrorKind, Timestamp},
    core::channels::LoadedChannel,
    grant::{Grant, Grants, check_expiry, revoked},
};

/// The hash of the token that a call came with. None for the operator, who has no limit.
pub(crate) type Caller = Option<Hash>;

/// The row of [`Table::Accounts`] that says whether a token was ever created. It is kept apart from
/// the tokens, since a restore leaves those out.
const HAS_HAD_ANY: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    hash: Hash,
    token: AccessToken,
}

/// A job that spends calls [`Tokens::check`] before it changes anything, and [`Tokens::debit`]
/// afterwards, so that a payment and its debit are committed together.
pub(crate) struct Tokens {
    records: BTreeMap<u64, Record>,
    rows: HashMap<Hash, u64>,
    unsaved: BTreeSet<u64>,
    /// The tokens that were created before this run.
    inherited: Vec<Hash>,
    are_grants_new: bool,
    has_had_any: bool,
    symbols: Symbols,
}

impl Tokens {
    pub(crate) fn restore(store: &dyn Store, symbols: Symbols) -> Result<Self, StoreError> {
        let mut records = BTreeMap::new();
        store.for_each(Table::Token, |row, record: Record| drop(records.insert(row, record)))?;
        let rows = records.iter().map(|(row, record)| (record.hash, *row)).collect();
        let has_had_any = store.load(Table::Accounts, HAS_HAD_ANY)?.unwrap_or_default();
        let (inherited, unsaved) = (records.values().map(|it| it.hash).collect(), BTreeSet::new());
        Ok(Self { records, rows, unsaved, inherited, are_grants_new: true, has_had_any, symbols })
    }

    pub(crate) fn get(&self, caller: Caller) -> Option<&AccessToken> {
        Some(&self.records.get(self.rows.get(&caller?)?)?.token)
    }

    /// The caller, if it has a spending limit.
    pub(crate) fn limited(&self, caller: Caller) -> Caller {
        caller.filter(|_| self.get(caller).is_some_and(|token| token.limits.is_some()))
    }

    /// Every token, oldest first.
    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = &AccessToken> {
        self.records.values().map(|record| &record.token)
    }

    pub(crate) fn valid(&self, hash: Hash, now: Millis) -> Result<&AccessToken, Error> {
        let token = self.get(Some(hash)).ok_or_else(revoked)?;
        check_expiry(token.expires_at, now).map(|()| token)
    }

    pub(crate) fn add(&mut self, hash: Hash, token: AccessToken) {
        let row = self.records.last_key_value().map_or(0, |(row, _)| row.saturating_add(1));
        self.records.insert(row, Record { hash, token });
        self.rows.insert(hash, row);
        self.unsaved.insert(row);
        self.are_grants_new = true;
    }

    pub(crate) fn remove(&mut self, id: &str) -> Option<AccessToken> {
        let (&row, _) = self.records.iter().find(|(_, record)| record.token.token_id == id)?;
        self.remove_row(row)
    }

    /// Revokes the tokens from before this run. In an old copy of the store, any of them may have
    /// been revoked or spent since the copy was made.
    pub(crate) fn revoke_inherited(&mut self) {
        for hash in std::mem::take(&mut self.inherited) {
            if let Some(token) = self.rows.get(&hash).copied().and_then(|row| self.remove_row(row))
            {
                tracing::warn!(
                    name = token.name,
                    "revoked a token of the old copy: create it anew"
                );
            }
        }
    }

    fn remove_row(&mut self, row: u64) -> Option<AccessToken> {
        let Record { hash, token } = self.records.remove(&row)?;
        self.rows.remove(&hash);
        self.unsaved.insert(row);
        self.are_grants_new = true;
        Some(token)
    }

    /// What the caller may still spend of `asset`, or none if it has no limit.
    pub(crate) fn left(
        &self,
        caller: Caller,
        asset: Address,
        now: Millis,
    ) -> Result<Option<Amount>, Error> {
        let Some(hash) = caller else { return Ok(None) };
        let token = self.valid(hash, now)?;
        let left = token.limit_for(asset).map_or(Amount::ZERO, |limit| limit.at(now).left());
        Ok(token.limits.as_ref().map(|_| left))
    }

    pub(crate) fn check(
        &self,
        caller: Caller,
        asset: Address,
        amount: Amount,
        now: Millis,
    ) -> Result<(), Error> {
        let Some(left) = self.left(caller, asset, now)?.filter(|left| *left < amount) else {
            return Ok(());
        };
        let limit = self.get(caller).and_then(|token| token.limit_for(asset));
        let renews_at = limit.and_then(|limit| limit.at(now).renews_at);
        let remedy = renews_at.map_or("use a token with a higher limit".into(), |at| {
            format!("wait until the limit renews at {at}")
        });
        let [leaves, asked] = self.symbols.show_all([left, amount], asset);
        let message = format!(
            "the token's limit leaves {leaves}, less than the {asked} to pay or lock: \
             close one of its channels, or {remedy}"
        );
        let error = Error::new(ErrorKind::SpendingLimit, message).with("asset", asset);
        let error = error.with("remaining", left).with("amount", amount);
        Err(renews_at.into_iter().fold(error, |error, at| error.with("renewsAt", at)))
    }

    pub(crate) fn debit(&mut self, caller: Caller, asset: Address, amount: Amount, now: Millis) {
        if !amount.is_zero()
            && let Some(allowance) = self.change_allowance(caller, asset, now)
        {
            allowance.spent = allowance.spent.saturating_add(amount);
        }
    }

    /// When the caller's limit next renews, which names the period that a debit counts in.
    pub(crate) fn period_end(
        &self,
        caller: Caller,
        asset: Address,
        now: Millis,
    ) -> Option<Timestamp> {
        self.get(caller)?.limit_for(asset)?.at(now).renews_at
    }

    /// Takes a debit back, unless its period is over: a later one has not been charged for it.
    pub(crate) fn undo_debit(
        &mut self,
        caller: Caller,
        (asset, amount): (Address, Amount),
        period_end: Option<Timestamp>,
        now: Millis,
    ) {
        let allowance = self.change_allowance(caller, asset, now);
        if let Some(allowance) = allowance.filter(|it| it.renews_at == period_end) {
            allowance.spent = allowance.spent.saturating_sub(amount);
        }
    }

    /// Gives back what was debited for a channel's fees and can no longer be spent on them.
    pub(crate) fn release_fee(&mut self, loaded: &mut LoadedChannel, now: Millis) {
        let (Some((token, held)), Channel::Payment(payment)) =
            (&mut loaded.record.fee_debit, &loaded.record.channel)
        else {
            return;
        };
        let is_final = loaded.plan.dormant && payment.life().disputed.is_none();
        let due = if is_final { payment.fee() } else { payment.most_fee() };
        if due < *held
            && let Some(allowance) =
                self.change_allowance(Some(*token), loaded.record.channel.asset(), now)
        {
            allowance.spent = allowance.spent.saturating_sub(held.saturating_sub(due));
            *held = due;
        }
    }

    fn change_allowance(
        &mut self,
        caller: Caller,
        asset: Address,
        now: Millis,
    ) -> Option<&mut Allowance> {
        self.change(caller, now)?.limits.as_mut()?.iter_mut().find(|limit| limit.asset == asset)
    }

    /// The caller's token, brought up to `now`. It is stored with this step.
    fn change(&mut self, caller: Caller, now: Millis) -> Option<&mut AccessToken> {
        let row = *self.rows.get(&caller?)?;
        let token = &mut self.records.get_mut(&row)?.token;
        token.advance(now);
        token.updated_at = Timestamp(now);
        self.unsaved.insert(row);
        Some(token)
    }

    pub(crate) fn flush(&mut self, batch: &mut Batch) {
        if !self.unsaved.is_empty() && !std::mem::replace(&mut self.has_had_any, true) {
            batch.put(Table::Accounts, HAS_HAD_ANY, &true);
        }
        while let Some(row) = self.unsaved.pop_first() {
            match self.records.get(&row) {
                Some(record) => batch.put(Table::Token, row, record),
                None => batch.delete(Table::Token, row),
            }
        }
    }

    /// Every token's grant, if one has come or gone since the last time.
    pub(crate) fn new_grants(&mut self) -> Option<Grants> {
        let grant = |Record { hash, token }: &Record| {
            (*hash, Grant { scopes: token.scopes.clone(), expires_at: token.expires_at })
        };
        let are_new = std::mem::take(&mut self.are_grants_new);
        let has_had_any = self.has_had_any;
        are_new.then(|| Grants { all: self.records.values().map(grant).collect(), has_had_any })
    }
}
