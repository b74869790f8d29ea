//! Signs x402 transfers from the wallet, and owns the record of those that have not expired.
//!
//! A seller can take a signed transfer to the chain whatever it answers. So the amount counts as
//! spent from the commit that lets the signature go, until the chain shows that it expired unused.

use std::collections::BTreeMap;

use nitro_protocols::{Amount, Hash, TokenTransfer};
use nitro_store::{Store, StoreError, Table};
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::{Payments, above_zero};
use crate::{
    api::{Authorization, Debit, Error, ErrorKind, Scope, SignTransfer, Timestamp},
    core::{
        access::{Caller, Spend},
        env::Env,
        reply::{Fault, busy},
    },
};

const MAX_DEBITS: usize = 100_000;
/// So that one token cannot use up the room of all the others.
const MAX_DEBITS_PER_TOKEN: usize = MAX_DEBITS / 10;
/// A seller chooses how long a transfer is valid, and the budget stays debited for that long.
const MOST_SECONDS_VALID: u64 = 86_400;
const LISTED: usize = 64;

#[derive(Serialize, Deserialize)]
struct Record {
    debit: Debit,
    amount: Amount,
    token: Caller,
    period_end: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Debits {
    /// By the time of expiry, and then by purchase.
    all: BTreeMap<(u64, u64), Record>,
    by_token: BTreeMap<Caller, usize>,
}

impl Debits {
    pub(super) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        let mut debits = Self::default();
        store.for_each(Table::Debit, |_, record| debits.insert(record))?;
        Ok(debits)
    }

    fn insert(&mut self, record: Record) {
        *self.by_token.entry(record.token).or_default() += 1;
        self.all.insert((record.debit.valid_before, record.debit.purchase_id), record);
    }

    fn remove(&mut self, valid_before: u64, purchase_id: u64) -> Option<Record> {
        let record = self.all.remove(&(valid_before, purchase_id))?;
        if let Some(count) = self.by_token.remove(&record.token).filter(|count| *count > 1) {
            self.by_token.insert(record.token, count - 1);
        }
        Some(record)
    }

    fn check_room(&self, caller: Caller) -> Result<(), Error> {
        let of_token = self.by_token.get(&caller).copied().unwrap_or_default();
        let limit = match () {
            () if self.all.len() >= MAX_DEBITS => MAX_DEBITS,
            () if caller.is_some() && of_token >= MAX_DEBITS_PER_TOKEN => MAX_DEBITS_PER_TOKEN,
            () => return Ok(()),
        };
        Err(busy(format!("{limit} x402 payments have yet to expire: try again later"), limit))
    }
}

/// A token that can only pay was given the ledgers to spend from, and the wallet may hold far more.
fn check_wallet_access(env: &Env, caller: Caller) -> Result<(), Error> {
    let token = env.tokens.get(caller);
    if token.is_some_and(|it| it.limits.is_none() && !it.scopes.contains(&Scope::Admin)) {
        let message = "only a token with a limit may pay from the wallet: create one with --limit";
        return Err(Error::new(ErrorKind::Forbidden, message));
    }
    Ok(())
}

impl Payments {
    pub(crate) fn sign_transfer(
        &mut self,
        env: &mut Env,
        caller: Caller,
        params: &SignTransfer,
    ) -> Result<Authorization, Fault> {
        let SignTransfer { asset, payee, domain: [name, version], .. } = params;
        let (asset, amount, now) = (*asset, above_zero(params.amount, "the price")?, env.ctx.now);
        let spend = Spend::new(*payee, asset, amount).at(Some(&params.url))?;
        check_wallet_access(env, caller)?;
        env.tokens.check_rules(caller, &spend)?;
        env.tokens.check(caller, asset, amount, now)?;
        self.debits.check_room(caller)?;
        let approval = env.tokens.find_approval(caller, &spend, &mut env.rng, now)?;

        let nonce = Hash(env.rng.random());
        let valid_before = now / 1000 + params.seconds_valid.min(MOST_SECONDS_VALID);
        let transfer = TokenTransfer {
            chain_id: env.config.network.chain_id,
            token: asset,
            name,
            version,
            to: *payee,
            value: amount,
            valid_before,
            nonce,
        };
        let signature = transfer.sign(&env.ctx.signer);
        let signed =
            Authorization::new(asset, env.ctx.me(), amount, 0, valid_before, nonce, signature);

        let mut bought = self.purchases.begin(env, caller, (None, Some(&params.method)), &spend);
        (bought.purchase.request_id, bought.purchase.amount) = (signed.request_id(), amount);
        let purchase_id = bought.purchase.purchase_id;
        env.books.note_purchase(&bought.purchase, Amount::ZERO);
        self.purchases.save(bought);
        env.tokens.use_approval(caller, approval, now);
        env.tokens.debit(caller, asset, amount, now);
        let record = Record {
            debit: Debit { purchase_id, asset, nonce, valid_before },
            amount,
            token: caller,
            period_end: env.tokens.period_end(caller, asset, now),
        };
        env.storage.batch.put(Table::Debit, purchase_id, &record);
        self.debits.insert(record);
        Ok(signed)
    }

    /// Forgets these debits, and takes back the unused ones. Gives those that expire next.
    pub(crate) fn end_debits(
        &mut self,
        env: &mut Env,
        ended: &[(Debit, bool)],
    ) -> Result<Vec<Debit>, StoreError> {
        for &(Debit { purchase_id, asset, valid_before, .. }, was_used) in ended {
            let Some(record) = self.debits.remove(valid_before, purchase_id) else { continue };
            env.storage.batch.delete(Table::Debit, purchase_id);
            if !was_used {
                let Record { amount, token, period_end, .. } = record;
                env.tokens.undo_debit(token, (asset, amount), period_end, env.ctx.now);
                let cancel = |it: &mut super::purchases::Record| it.note_cost(amount, Amount::ZERO);
                self.purchases.change(
                    &*env.storage.store,
                    &mut env.books,
                    Some(purchase_id),
                    cancel,
                )?;
            }
        }
        Ok(self.debits.all.values().take(LISTED).map(|record| record.debit).collect())
    }
}
