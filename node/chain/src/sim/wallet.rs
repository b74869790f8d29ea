//! The model as a [`Wallet`]. There is no gas, so there is no reserve, and a transfer lands at once.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use nitro_engine::{
    api::{Entry, EntryKind},
    chain::{Funds, Holding, Order, Transfer, TransferStatus, Wallet, WalletError},
};
use nitro_protocols::{Address, Amount, keccak};
use tokio::sync::watch;

use super::{Chain, SharedChain};
use crate::orders;

#[derive(Debug, Clone)]
pub(super) struct Accounts {
    pub(super) chain: SharedChain,
    pub(super) gas: Address,
    pub(super) own: Address,
    /// By asset, the deposits that are wanted and have not landed.
    pub(super) deposits: Arc<watch::Sender<BTreeMap<Address, Amount>>>,
    /// The transfers that the books have yet to be given.
    pub(super) spent: Arc<Mutex<Vec<Entry>>>,
}

impl Accounts {
    fn funds_on(&self, chain: &Chain, asset: Address) -> Funds {
        let wanted = self.deposits.borrow().get(&asset).copied().unwrap_or_default();
        let [own, gas] = [self.own, self.gas].map(|account| Holding {
            account,
            balance: chain.balance(asset, account),
            deposits: if account == self.gas { wanted } else { Amount::ZERO },
            reserve: Amount::ZERO,
        });
        Funds { own, gas }
    }

    fn land(&self, chain: &mut Chain, order: Order) -> Result<Transfer, WalletError> {
        let holding = self.funds_on(chain, order.asset).of(order.from);
        let from = holding.account;
        orders::check(&order, from, &chain.network(), &chain.tokens())?;
        let amount = orders::cover(order.asset, holding, order.amount, Amount::ZERO)?;
        if order.asset == Address::ZERO && chain.refusers.contains(&order.to) {
            return Err(WalletError::Invalid("it would revert".into()));
        }
        chain.transfer(order.asset, from, order.to, amount);
        let hash = Some(keccak(format!("{from} {}", order.id).as_bytes()));
        if ![self.own, self.gas].contains(&order.to) {
            let mut entry = Entry::new(EntryKind::Transfer, order.asset, amount.into());
            (entry.counterparty, entry.transaction) = (Some(order.to), hash);
            self.spent.lock().unwrap_or_else(PoisonError::into_inner).push(entry);
        }
        let (status, kept_for_tokens) = (TransferStatus::Confirmed, Amount::ZERO);
        Ok(Transfer { order, from, amount, kept_for_tokens, status, hash, reason: None })
    }
}

#[async_trait::async_trait]
impl Wallet for Accounts {
    async fn balance(&self, asset: Address) -> Option<Amount> {
        Some(self.chain.balance(asset, self.gas))
    }

    async fn funds(&self, asset: Address, _: &[usize]) -> Result<Funds, WalletError> {
        let chain = self.chain.blocks.borrow();
        orders::check_asset(asset, &chain.tokens())?;
        Ok(self.funds_on(&chain, asset))
    }

    async fn send(&self, order: Order, _: &[usize]) -> Result<Transfer, WalletError> {
        let mut transfers = self.chain.transfers.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (self.own, order.id.clone());
        if let Some(known) = transfers.get(&key) {
            return orders::repeated(&order, known.clone());
        }
        let mut landed = Err(WalletError::Unavailable(String::new()));
        self.chain.blocks.send_modify(|chain| landed = self.land(chain, order));
        landed.inspect(|transfer| drop(transfers.insert(key, transfer.clone())))
    }

    async fn transfer(&self, id: &str) -> Result<Option<Transfer>, WalletError> {
        let transfers = self.chain.transfers.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(transfers.get(&(self.own, id.into())).cloned())
    }

    async fn gas_spent(&self) -> Result<Amount, WalletError> {
        Ok(Amount::ZERO)
    }
}
