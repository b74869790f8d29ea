//! The money that a node holds outside its channels.
//!
//! Wherever a call takes `ledgers`, that has one entry for each ledger that is not yet paid out:
//! the number of its guarantees. The gas that leaving them all alone would cost is the reserve.
//! An empty list keeps none.

use crate::prelude::*;

pub use crate::api::TransferStatus;

/// A chain client's accounts. One that only reads balances need not implement the rest.
#[async_trait::async_trait]
pub trait Wallet: Send + Sync {
    /// What the gas account holds of `asset`, or none if the chain does not answer promptly.
    async fn balance(&self, asset: Address) -> Option<Amount>;

    /// The most that a deposit can take of that, and leave the gas to get it back. It lets a call
    /// that the wallet cannot cover fail at once.
    async fn depositable(&self, asset: Address) -> Option<Amount> {
        self.balance(asset).await
    }

    /// What the accounts hold of `asset` at the newest block, and what is spoken for.
    async fn funds(&self, _asset: Address, _ledgers: &[usize]) -> Result<Funds, WalletError> {
        Err(WalletError::unsupported())
    }

    /// Accepts an order, and answers once that is on disk. [`Wallet::transfer`] follows it.
    ///
    /// An id that is known gives its transfer as it stands, and sends nothing. A refused order
    /// leaves its id unused. One that is dropped, or that ends in [`WalletError::Unavailable`],
    /// may have been accepted: repeat it.
    async fn send(&self, _order: Order, _ledgers: &[usize]) -> Result<Transfer, WalletError> {
        Err(WalletError::unsupported())
    }

    /// The transfer of this id, as it stands on disk.
    async fn transfer(&self, _id: &str) -> Result<Option<Transfer>, WalletError> {
        Err(WalletError::unsupported())
    }

    /// In wei, what confirmed transactions for channels have cost. Transfers are not in it.
    async fn gas_spent(&self) -> Result<Amount, WalletError> {
        Err(WalletError::unsupported())
    }

    /// The allowed tokens that implement EIP-3009.
    fn domains(&self) -> Vec<Domain> {
        Vec::new()
    }

    /// Checks that an authorization would pay the node now, and gives the block that shows it and
    /// the payer's balance. With a budget, also checks that the node could send it within that.
    async fn check_authorization(
        &self,
        _authorization: &Authorization,
        _budget: Option<&GasBudget>,
    ) -> Result<(u64, Amount), WalletError> {
        Err(WalletError::unsupported())
    }

    /// What has become of an authorization, which was unused at block `since`.
    async fn fate(&self, _authorization: &Authorization, _since: u64) -> Result<Fate, WalletError> {
        Err(WalletError::unsupported())
    }

    /// Whether each of the node's own transfers was used, in order, up to the first that no confirmed
    /// block shows to have expired.
    async fn were_used(&self, _debits: &[Debit]) -> Result<Vec<bool>, WalletError> {
        Err(WalletError::unsupported())
    }

    /// Has the authorization sent within a budget, unless its transaction has reverted. None forgets it.
    /// This is not stored, so the caller says it again after a restart.
    fn collect(&self, _authorization: &Authorization, _budget: Option<GasBudget>) {}
}

/// The part of a token's EIP-712 domain that a buyer cannot work out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Domain {
    pub asset: Address,
    pub name: String,
    pub version: String,
}

/// What may be spent to collect one authorization.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GasBudget {
    /// In wei.
    pub most: Amount,
    /// The ledgers whose reserve must stay in the account.
    pub ledgers: Vec<usize>,
}

/// How an authorization stands on chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It is unused at `block`, where it would succeed or fail.
    Unused { block: u64, would_succeed: bool },
    /// `gas_spent` is zero unless the node sent the transaction.
    Paid { block: u64, transaction: Hash, gas_spent: Amount, is_confirmed: bool },
    /// It has expired, or its nonce was used or cancelled without paying the node.
    Void { is_confirmed: bool },
    /// Its nonce is used, and no log up to this block shows how. None if the search reached the newest.
    Unexplained { searched_to: Option<u64> },
}

/// Without a gas key, both are the same account.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purse {
    /// Of the node's own key. Payouts arrive here.
    #[default]
    Own,
    /// It pays gas and deposits.
    Gas,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Funds {
    pub own: Holding,
    /// The same as `own` without a gas key.
    pub gas: Holding,
}

/// What one account has of one asset.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Holding {
    pub account: Address,
    pub balance: Amount,
    /// For the deposits that channels want now, with their gas.
    pub deposits: Amount,
    /// To defend the ledgers. Only the gas account keeps one, in the native asset.
    pub reserve: Amount,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// The caller's name for it: 1 to 256 bytes, without control characters.
    pub id: String,
    pub from: Purse,
    pub to: Address,
    pub asset: Address,
    /// None for all that can be spared.
    pub amount: Option<Amount>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    pub order: Order,
    pub from: Address,
    /// Fixed when the order is accepted.
    pub amount: Amount,
    /// The gas that an order for all of the native asset has left for the wallet's tokens.
    #[serde(default)]
    pub kept_for_tokens: Amount,
    pub status: TransferStatus,
    /// The transaction that is in a block, or else the newest offered. A higher fee changes it.
    pub hash: Option<Hash>,
    /// What it waits for, or why it did not succeed.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum WalletError {
    /// The id, asset, amount or recipient cannot be used.
    #[error("{0}")]
    Invalid(String),
    #[error("the id {0:?} was used for another transfer")]
    IdReused(String),
    /// One transfer at a time is on its way to a block.
    #[error("the transfer {0:?} is not in a block yet")]
    Busy(String),
    /// Each id is remembered for a day, and there is room for this many.
    #[error("the wallet makes at most {0} transfers in a day: try again later")]
    TooMany(usize),
    /// The figures are in `asset`, which is the native one if a token's transfer lacks gas.
    #[error("{} cannot spare the amount and its gas", holding.account)]
    Insufficient { asset: Address, holding: Box<Holding>, amount: Amount, fee: Amount },
    /// In wei.
    #[error("collecting it could take {cost} wei of gas, and it is worth only {worth} wei")]
    NotWorthGas { cost: Amount, worth: Amount },
    /// The chain does not answer, or the node is stopping.
    #[error("{0}")]
    Unavailable(String),
}

impl Funds {
    pub fn of(&self, purse: Purse) -> Holding {
        match purse {
            Purse::Own => self.own,
            Purse::Gas => self.gas,
        }
    }
}

impl Holding {
    /// Before the gas of sending it.
    pub fn spare(&self) -> Amount {
        self.balance.saturating_sub(self.deposits).saturating_sub(self.reserve)
    }
}

impl WalletError {
    fn unsupported() -> Self {
        Self::Unavailable("this wallet only reads a balance".into())
    }
}
