//! The client as a [`Wallet`]. An order is checked and written to the [book] in its caller's task,
//! and the [sender](super::sender) of its account takes it from there.

pub(super) mod authorizations;
pub(super) mod book;
pub(super) mod reserve;

use std::time::Duration;

use nitro_engine::{
    api::{Authorization, Debit},
    chain::{
        Domain, Fate, Funds, GasBudget, Holding, Order, Purse, Transfer, TransferStatus, Wallet,
        WalletError,
    },
};
use nitro_protocols::{Address, Amount};
use tokio::time::timeout;

use self::{
    book::{Record, action, fuel_id},
    reserve::{DEPOSIT_GAS, DISPUTE_GAS, defence_gas},
};
use super::{
    Client, Context, abi,
    eth::{Action, At, Header},
    fees::{Market, cost},
    provider::Fault,
};
use crate::orders;

const PROMPTLY: Duration = Duration::from_secs(5);
const NATIVE: Address = Address::ZERO;
/// Reckoned for a token's transfer that cannot be estimated, as while the token is paused.
const TOKEN_TRANSFER_GAS: u64 = 150_000;

impl From<Fault> for WalletError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Reverted(reason) => Self::Invalid(format!("it would revert: {reason}")),
            fault => Self::Unavailable(format!("the chain provider failed: {fault}")),
        }
    }
}

fn not_running<E>(_: E) -> WalletError {
    WalletError::Unavailable("the chain client is not running".into())
}

#[async_trait::async_trait]
impl Wallet for Context {
    async fn balance(&self, asset: Address) -> Option<Amount> {
        let balance = self.provider.balance(asset, self.account.address(), At::Latest);
        timeout(PROMPTLY, balance).await.ok()?.ok()
    }

    async fn depositable(&self, asset: Address) -> Option<Amount> {
        if asset != NATIVE {
            return self.balance(asset).await;
        }
        let (balance, quote) = tokio::join!(self.balance(asset), timeout(PROMPTLY, self.quote()));
        Some(balance?.saturating_sub(quote.ok()?.ok()?.market.budget(DISPUTE_GAS + DEPOSIT_GAS)))
    }

    async fn funds(&self, asset: Address, ledgers: &[usize]) -> Result<Funds, WalletError> {
        orders::check_asset(asset, &self.tokens)?;
        Ok(self.quote().await?.funds(asset, ledgers).await?)
    }

    async fn send(&self, order: Order, ledgers: &[usize]) -> Result<Transfer, WalletError> {
        self.until_running().await?;
        let _turn = self.accepting.lock().await;
        if self.book.select(|record| record.id() == order.id).is_empty() {
            orders::check(&order, self.address(order.from), &self.network, &self.tokens)?;
            // Until it is in a block, no balance shows what it takes.
            let is_ours = |from| [Purse::Own, Purse::Gas].map(|it| self.address(it)).contains(from);
            let unmined = self.book.select(Record::is_unmined);
            if let Some(other) = unmined.iter().rfind(|it| is_ours(&it.transfer.from)) {
                return Err(WalletError::Busy(other.id().into()));
            }
            self.book.add(self.quote().await?.records(&order, ledgers).await?)?;
        }
        self.book.save(Vec::new(), Vec::new()).await.map_err(not_running)?;
        orders::repeated(&order, self.transfer(&order.id).await?.ok_or(()).map_err(not_running)?)
    }

    async fn transfer(&self, id: &str) -> Result<Option<Transfer>, WalletError> {
        self.until_running().await?;
        let saved = self.book.saved.borrow();
        Ok(saved.iter().flatten().find(|it| it.id() == id).map(|it| it.transfer.clone()))
    }

    async fn gas_spent(&self) -> Result<Amount, WalletError> {
        self.until_running().await?;
        Ok(*self.book.gas_spent.borrow())
    }

    fn domains(&self) -> Vec<Domain> {
        self.domains.clone()
    }

    async fn check_authorization(
        &self,
        authorization: &Authorization,
        budget: Option<&GasBudget>,
    ) -> Result<(u64, Amount), WalletError> {
        self.check_collection(authorization, budget).await
    }

    async fn fate(&self, authorization: &Authorization, since: u64) -> Result<Fate, WalletError> {
        Ok(self.find_fate(authorization, since).await?)
    }

    async fn were_used(&self, debits: &[Debit]) -> Result<Vec<bool>, WalletError> {
        Ok(self.find_uses(debits).await?)
    }

    fn collect(&self, authorization: &Authorization, budget: Option<GasBudget>) {
        self.set_collection(authorization, budget);
    }
}

impl Context {
    pub(super) fn address(&self, purse: Purse) -> Address {
        self.own.as_ref().filter(|_| purse == Purse::Own).unwrap_or(&self.account).address()
    }

    async fn until_running(&self) -> Result<(), WalletError> {
        let mut saved = self.book.saved.subscribe();
        timeout(PROMPTLY, saved.wait_for(Option::is_some)).await.map(drop).map_err(not_running)
    }

    async fn quote(&self) -> Result<Quote<'_>, Fault> {
        self.quote_at(self.provider.header(At::Latest).await?).await
    }

    async fn quote_at(&self, head: Header) -> Result<Quote<'_>, Fault> {
        let accounts = [Purse::Own, Purse::Gas].map(|purse| self.address(purse));
        Ok(Quote { context: self, accounts, market: self.market(&head).await?, head })
    }
}

impl Client {
    /// [`Wallet::funds`] of a node whose keys are not at hand: its own account, then its gas account.
    pub async fn funds_of(
        &self,
        accounts: [Address; 2],
        asset: Address,
        ledgers: &[usize],
    ) -> Result<Funds, WalletError> {
        Ok(Quote { accounts, ..self.context.quote().await? }.funds(asset, ledgers).await?)
    }
}

/// The chain at one block.
struct Quote<'a> {
    context: &'a Context,
    /// The node's own, then the one that pays gas.
    accounts: [Address; 2],
    head: Header,
    market: Market,
}

impl Quote<'_> {
    async fn funds(&self, asset: Address, ledgers: &[usize]) -> Result<Funds, Fault> {
        let holding = async |account| {
            let balance = self.context.provider.balance(asset, account, self.head.at()).await?;
            Ok::<_, Fault>(Holding { account, balance, ..Holding::default() })
        };
        let wanted = self.context.book.deposits.borrow().clone();
        let [own, payer] = self.accounts;
        let mut gas = holding(payer).await?;
        gas.deposits = wanted.amounts.get(&asset).copied().unwrap_or_default();
        if asset == NATIVE {
            let deposit_gas = self.market.budget_with_margin(wanted.count * DEPOSIT_GAS);
            gas.deposits = gas.deposits.saturating_add(deposit_gas);
            gas.reserve = self.market.budget_with_margin(defence_gas(ledgers));
        }
        let own = if own == payer { gas } else { holding(own).await? };
        Ok(Funds { own, gas })
    }

    /// The order's record, after that of its gas if the gas account has to bring it.
    async fn records(&self, order: &Order, ledgers: &[usize]) -> Result<Vec<Record>, WalletError> {
        let native = self.funds(NATIVE, ledgers).await?;
        let payer = native.of(order.from);
        if order.asset == NATIVE {
            let kept = match order.amount {
                Some(_) => Amount::ZERO,
                None => self.gas_for_tokens(order, &native).await?,
            };
            return Ok(vec![self.native(order.clone(), payer, kept).await?]);
        }
        let tokens = self.funds(order.asset, ledgers).await?.of(order.from);
        let amount = orders::cover(order.asset, tokens, order.amount, Amount::ZERO)?;
        let action = action(order.asset, order.to, amount);
        let returned = self.context.provider.call(payer.account, &action, self.head.at()).await?;
        if abi::first_word(&returned) != Some(Amount::from(1).to_word()) {
            return Err(WalletError::Invalid("the token's `transfer` refuses it".into()));
        }
        let (gas, fee) = self.gas(payer.account, &action).await?;
        let mut records = Vec::new();
        if payer.account != native.gas.account && payer.balance < fee {
            let (id, amount) = (fuel_id(&order.id), fee.checked_sub(payer.balance));
            let fuel = Order { id, from: Purse::Gas, to: payer.account, asset: NATIVE, amount };
            records.push(self.native(fuel, native.gas, Amount::ZERO).await?);
        } else {
            orders::cover(NATIVE, payer, Some(Amount::ZERO), fee)?;
        }
        records.push(self.record(order.clone(), payer, amount, gas).await?);
        Ok(records)
    }

    /// What an order for all of the native asset leaves, so that the tokens can follow it.
    async fn gas_for_tokens(&self, order: &Order, native: &Funds) -> Result<Amount, Fault> {
        let payer = native.of(order.from).account;
        let mut kept = self.fees_for_tokens(payer, order.to).await?;
        // The gas account also brings the node's own account the gas that it lacks.
        if payer != native.own.account {
            let needed = self.fees_for_tokens(native.own.account, order.to).await?;
            if needed > native.own.balance {
                let fuel = self.gas(payer, &action(NATIVE, native.own.account, 1.into())).await?.1;
                let lacking = needed.saturating_sub(native.own.balance);
                kept = Amount::saturating_sum([kept, lacking, cost(2, fuel)]);
            }
        }
        Ok(kept)
    }

    /// Twice what sending all of `holder`'s tokens would set aside today, since prices may rise.
    async fn fees_for_tokens(&self, holder: Address, to: Address) -> Result<Amount, Fault> {
        let mut fees = Amount::ZERO;
        for &token in &self.context.tokens {
            let held = match self.context.provider.balance(token, holder, self.head.at()).await {
                // A broken token must not lock the native asset in.
                Err(Fault::Reverted(_)) => continue,
                Ok(held) if held.is_zero() => continue,
                held => held?,
            };
            let action = action(token, to, held);
            let fee = match self.gas(holder, &action).await {
                Err(Fault::Reverted(_)) => self.fee(&action, TOKEN_TRANSFER_GAS),
                gas => gas?.1,
            };
            fees = fees.saturating_add(fee);
        }
        Ok(cost(2, fees))
    }

    /// `for_tokens` stays in the account, besides the reserve.
    async fn native(
        &self,
        order: Order,
        payer: Holding,
        for_tokens: Amount,
    ) -> Result<Record, WalletError> {
        // The gas is needed to know the amount, and hardly depends on it.
        let trial = order.amount.unwrap_or(1.into()).min(payer.balance);
        let (gas, fee) = self.gas(payer.account, &action(NATIVE, order.to, trial)).await?;
        let amount = orders::cover(NATIVE, payer, order.amount, fee.saturating_add(for_tokens))?;
        let mut record = self.record(order, payer, amount, gas).await?;
        record.keep = record.keep.saturating_add(for_tokens);
        record.transfer.kept_for_tokens = for_tokens;
        Ok(record)
    }

    /// The gas limit, and the [fee](Self::fee) for it.
    async fn gas(&self, from: Address, action: &Action) -> Result<(u64, Amount), Fault> {
        let gas = self.context.provider.gas(from, action, &self.head).await?.limit;
        Ok((gas, self.fee(action, gas)))
    }

    /// What to set aside for a transaction: twice a first offer, so that it can be raised. The
    /// offer is the market's, since the amount that would limit it is not known yet.
    fn fee(&self, action: &Action, gas: u64) -> Amount {
        let offer =
            self.market.bidding(self.market.cap(Some(Amount::MAX), gas, false), None).offer();
        cost(2, cost(gas, offer.max).saturating_add(self.market.surcharge(action)))
    }

    async fn record(
        &self,
        order: Order,
        payer: Holding,
        amount: Amount,
        gas: u64,
    ) -> Result<Record, Fault> {
        let (from, status) = (payer.account, TransferStatus::Queued);
        let (hash, reason, kept_for_tokens) = (None, None, Amount::ZERO);
        Ok(Record {
            transfer: Transfer { order, from, amount, kept_for_tokens, status, hash, reason },
            gas,
            keep: payer.reserve,
            block: self.head.number,
            time: self.head.timestamp,
            next_nonce: self.context.provider.nonce(from, self.head.at()).await?,
            is_doubtful: false,
            nonce: None,
            hashes: Vec::new(),
            is_cancelled: false,
        })
    }
}
