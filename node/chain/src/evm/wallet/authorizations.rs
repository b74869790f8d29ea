//! EIP-3009 authorizations to and from the node: checking one, and finding what became of it. The
//! [sender](crate::evm::sender) lands those that are listed in [`Collections`].

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use nitro_engine::{
    api::{Authorization, Debit},
    chain::{Fate, GasBudget, Purse, WalletError},
};
use nitro_protocols::{Address, Amount, Hash, keccak};
use serde::Deserialize;
use serde_json::json;

use super::NATIVE;
use crate::{
    chains::Finality,
    evm::{
        Context, abi,
        eth::{Action, At, Header, RawLog, Receipt},
        fees::cost,
        provider::Fault,
    },
    orders,
};

const TRANSFER_WITH_AUTHORIZATION: &str = "transferWithAuthorization(address,address,uint256,uint256,uint256,bytes32,uint8,bytes32,bytes32)";
const STATE: &str = "authorizationState(address,bytes32)";
const USED: &[u8] = b"AuthorizationUsed(address,bytes32)";
const CANCELED: &[u8] = b"AuthorizationCanceled(address,bytes32)";
const TRANSFER: &[u8] = b"Transfer(address,address,uint256)";
/// Some providers refuse to read the logs of any more blocks at once.
const PAGE_BLOCKS: u64 = 10;
const PAGES_PER_LOOK: u64 = 30;

#[derive(Clone)]
pub(in crate::evm) struct Collection {
    pub action: Action,
    pub budget: GasBudget,
    /// The part of the budget that has gone on transactions which did not collect it.
    wasted: Amount,
    is_mined: bool,
}

/// The authorizations to send, by the digest of their transaction, and how often that list has changed.
#[derive(Default)]
pub(in crate::evm) struct Collections(Mutex<(BTreeMap<Hash, Collection>, u64)>);

impl Collections {
    fn lock(&self) -> MutexGuard<'_, (BTreeMap<Hash, Collection>, u64)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(in crate::evm) fn changes(&self) -> u64 {
        self.lock().1
    }

    /// Each with what is left of its budget.
    pub(in crate::evm) fn wanted(&self) -> Vec<Collection> {
        let mut all: Vec<_> = self.lock().0.values().cloned().collect();
        all.iter_mut().for_each(|it| it.budget.most = it.budget.most.saturating_sub(it.wasted));
        all.retain(|it| !it.budget.most.is_zero());
        all
    }

    /// Counts the fee of an empty transaction that took its nonce, or the whole budget if it reverted.
    pub(in crate::evm) fn note_waste(&self, digest: Hash, fee: Amount) {
        self.lock().0.entry(digest).and_modify(|it| it.wasted = it.wasted.saturating_add(fee));
    }

    /// Once its block is confirmed, a collection needs no more gas.
    pub(in crate::evm) fn note_mined(&self, digest: Hash, is_confirmed: bool) {
        self.lock().0.entry(digest).and_modify(|it| it.is_mined = true);
        if is_confirmed {
            self.note_waste(digest, Amount::MAX);
        }
    }

    /// Says whether the list has changed.
    fn set(&self, action: Action, budget: Option<GasBudget>) -> bool {
        let (digest, (all, changes)) = (action.digest(), &mut *self.lock());
        let old = all.remove(&digest);
        let is_sent = |budget: &GasBudget| !budget.most.is_zero();
        let is_changed = old.as_ref().is_some_and(|it| is_sent(&it.budget))
            != budget.as_ref().is_some_and(is_sent);
        let (wasted, is_mined) = old.map(|old| (old.wasted, old.is_mined)).unwrap_or_default();
        all.extend(budget.map(|budget| (digest, Collection { action, budget, wasted, is_mined })));
        *changes += u64::from(is_changed);
        is_changed
    }
}

/// A receipt with the fields that show who sent it and what it moved.
#[derive(Deserialize)]
struct Payment {
    from: Address,
    logs: Vec<TokenLog>,
    #[serde(flatten)]
    receipt: Receipt,
}

#[derive(Deserialize)]
struct TokenLog {
    address: Address,
    #[serde(flatten)]
    log: RawLog,
}

impl Context {
    fn transfer_with(&self, authorization: &Authorization) -> Action {
        let Authorization {
            asset, from, value, valid_after, valid_before, nonce, signature, ..
        } = *authorization;
        let (mut r, mut s, v) = (Hash::ZERO, Hash::ZERO, signature.0[64]);
        r.0.copy_from_slice(&signature.0[..32]);
        s.0.copy_from_slice(&signature.0[32..64]);
        // Some signers write 0 and 1 for 27 and 28.
        let v = if v < 27 { v + 27 } else { v };
        let [after, before, v] =
            [valid_after, valid_before, v.into()].map(|it| Amount::from(it).to_word());
        let to = self.address(Purse::Own).to_word();
        let words = [from.to_word(), to, value.to_word(), after, before, nonce, v, r, s];
        Action::call(asset, abi::words(TRANSFER_WITH_AUTHORIZATION, &words))
    }

    pub(super) fn set_collection(&self, authorization: &Authorization, budget: Option<GasBudget>) {
        if self.collections.set(self.transfer_with(authorization), budget) {
            self.book.accepted.notify_one();
        }
    }

    pub(super) async fn check_collection(
        &self,
        authorization: &Authorization,
        budget: Option<&GasBudget>,
    ) -> Result<(u64, Amount), WalletError> {
        let (&Authorization { asset, from, .. }, provider) = (authorization, &self.provider);
        if !self.domains.iter().any(|domain| domain.asset == asset) {
            return Err(WalletError::Invalid(format!("{asset} is no allowed EIP-3009 token")));
        }
        let (action, head) =
            (self.transfer_with(authorization), provider.header(At::Latest).await?);
        let gas = provider.gas(self.account.address(), &action, &head).await?.limit;
        let balance = provider.balance(asset, from, head.at()).await?;
        // A contract can approve a signature in every estimate and refuse it in a block, at our cost.
        if !provider.code(from, head.at()).await?.is_empty() {
            let reason = "the payer's account has code, and this seller takes only plain accounts";
            return Err(WalletError::Invalid(reason.into()));
        }
        let Some(budget) = budget else { return Ok((head.number, balance)) };
        let quote = self.quote_at(head).await?;
        let fee = cost(gas, quote.market.price()).saturating_add(quote.market.surcharge(&action));
        if fee > budget.most {
            return Err(WalletError::NotWorthGas { cost: fee, worth: budget.most });
        }
        let account = quote.funds(NATIVE, &budget.ledgers).await?.gas;
        let waiting = self.collections.wanted().iter().filter(|it| !it.is_mined).count() as u64;
        orders::cover(NATIVE, account, Some(Amount::ZERO), cost(waiting + 1, fee))?;
        Ok((head.number, balance))
    }

    pub(super) async fn find_fate(
        &self,
        authorization: &Authorization,
        since: u64,
    ) -> Result<Fate, Fault> {
        let Authorization { asset, from, nonce, valid_before, .. } = *authorization;
        let provider = &self.provider;
        let head = provider.header(At::Latest).await?;
        if head.number < since {
            return Err(Fault::Refused("the provider is behind".into()));
        }
        if provider.view(asset, STATE, &[from.to_word(), nonce], head.at()).await? != Hash::ZERO {
            return self.find_use(authorization, since, &head).await;
        }
        if head.timestamp >= valid_before {
            let is_confirmed = self.confirmed(&head).await?.timestamp >= valid_before;
            return Ok(Fate::Void { is_confirmed });
        }
        let tried = provider
            .call(self.account.address(), &self.transfer_with(authorization), head.at())
            .await;
        match tried {
            Ok(_) | Err(Fault::Reverted(_)) => {
                Ok(Fate::Unused { block: head.number, would_succeed: tried.is_ok() })
            }
            Err(fault) => Err(fault),
        }
    }

    pub(super) async fn find_uses(&self, debits: &[Debit]) -> Result<Vec<bool>, Fault> {
        let head = self.provider.header(At::Latest).await?;
        let now = self.confirmed(&head).await?.timestamp.min(head.timestamp);
        let (payer, mut uses) = (self.address(Purse::Own).to_word(), Vec::new());
        for debit in debits.iter().take_while(|debit| debit.valid_before <= now) {
            let words = [payer, debit.nonce];
            uses.push(
                self.provider.view(debit.asset, STATE, &words, head.at()).await? != Hash::ZERO,
            );
        }
        Ok(uses)
    }

    /// A used nonce proves no payment: the payer may have cancelled it, or signed another transfer
    /// with it. Only the logs of the transaction that used it tell.
    async fn find_use(
        &self,
        authorization: &Authorization,
        since: u64,
        head: &Header,
    ) -> Result<Fate, Fault> {
        let Authorization { asset, from, nonce, .. } = *authorization;
        let topics = json!([[keccak(USED), keccak(CANCELED)], from.to_word(), nonce]);
        let search = async |first, last| {
            let logs = self.provider.logs(&[asset], Some(topics.clone()), first, last).await?;
            Ok::<_, Fault>(logs.into_iter().find(|log| log.removed != Some(true)))
        };
        let mut next = since;
        for page in 0..PAGES_PER_LOOK {
            // It is usually in the first page. Most providers then give all the rest at once.
            let rest = if page == 1 { search(next, head.number).await.ok() } else { None };
            let last =
                if rest.is_some() { head.number } else { head.number.min(next + PAGE_BLOCKS - 1) };
            let found = match rest {
                Some(found) => found,
                None => search(next, last).await?,
            };
            match found {
                Some(used) => return self.judge_use(authorization, &used, head).await,
                None if last == head.number => return Ok(Fate::Unexplained { searched_to: None }),
                None => next = last + 1,
            }
        }
        Ok(Fate::Unexplained { searched_to: Some(next) })
    }

    async fn judge_use(
        &self,
        authorization: &Authorization,
        used: &RawLog,
        head: &Header,
    ) -> Result<Fate, Fault> {
        let (block, transaction) = (used.block_number, used.transaction_hash);
        let found: Option<Payment> =
            self.provider.request("eth_getTransactionReceipt", &[json!(transaction)]).await?;
        let Payment { from: sender, logs, receipt } =
            found.ok_or_else(|| Fault::Refused("the provider lacks a receipt".into()))?;
        let is_confirmed = self.confirmed(head).await?.number >= block;
        let logs: Vec<_> = logs
            .into_iter()
            .filter(|it| it.address == authorization.asset)
            .map(|it| it.log)
            .collect();
        if !pays(&logs, used, authorization, self.address(Purse::Own)) {
            return Ok(Fate::Void { is_confirmed });
        }
        let is_ours = sender == self.account.address();
        let gas_spent = if is_ours { receipt.fee(Amount::ZERO) } else { Amount::ZERO };
        Ok(Fate::Paid { block, transaction, gas_spent, is_confirmed })
    }

    async fn confirmed(&self, head: &Header) -> Result<Header, Fault> {
        let at = match self.finality {
            Finality::Depth(0 | 1) => return Ok(*head),
            Finality::Depth(depth) => At::Block(head.number.saturating_sub(depth - 1)),
            Finality::Safe => At::Safe,
            Finality::Finalized => At::Finalized,
        };
        self.provider.header(at).await
    }
}

/// Whether the token's `logs` of one transaction show that the log `used` paid `payee`. Its transfer is
/// the next log, or any if the payer used no other authorization there.
fn pays(logs: &[RawLog], used: &RawLog, authorization: &Authorization, payee: Address) -> bool {
    let payer = authorization.from.to_word();
    let is_use = |log: &&RawLog| log.topics.starts_with(&[keccak(USED), payer]);
    let is_alone = logs.iter().filter(is_use).count() == 1;
    is_use(&used)
        && logs.iter().any(|log| {
            log.topics == [keccak(TRANSFER), payer, payee.to_word()]
                && log.data[..] == authorization.value.to_word().0
                && (is_alone || log.log_index == used.log_index.saturating_add(1))
        })
}
