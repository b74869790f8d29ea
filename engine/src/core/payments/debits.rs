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

/// By the time of expiry, and then by purchase.
pub(super) struct Debits(BTreeMap<(u64, u64), Record>);

impl Debits {
    pub(super) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        let mut all = BTreeMap::new();
        store.for_each(Table::Debit, |id, it: Record| {
            _ = all.insert((it.debit.valid_before, id), it)
        })?;
        Ok(Self(all))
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
        if self.debits.0.len() >= MAX_DEBITS {
            let why = format!("{MAX_DEBITS} x402 payments have yet to expire: try again later");
            return Err(busy(why, MAX_DEBITS).into());
        }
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
        self.debits.0.insert((valid_before, purchase_id), record);
        Ok(signed)
    }

    /// Forgets these debits, and takes back the unused ones. Gives those that expire next.
    pub(crate) fn end_debits(
        &mut self,
        env: &mut Env,
        ended: &[(Debit, bool)],
    ) -> Result<Vec<Debit>, StoreError> {
        for &(Debit { purchase_id, asset, valid_before, .. }, was_used) in ended {
            let Some(record) = self.debits.0.remove(&(valid_before, purchase_id)) else { continue };
            env.storage.batch.delete(Table::Debit, purchase_id);
            if !was_used {
                let Record { amount, token, period_end, .. } = record;
                env.tokens.undo_debit(token, (asset, amount), period_end, env.ctx.now);
                let cancel = |it: &mut super::purchases::Record| it.note_cost(amount, Amount::ZERO);
                self.purchases.change(env.store(), Some(purchase_id), cancel)?;
            }
        }
        Ok(self.debits.0.values().take(LISTED).map(|record| record.debit).collect())
    }
}
