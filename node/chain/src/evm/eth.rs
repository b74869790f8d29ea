//! The `eth_` methods in use.
//!
//! Each answer is read into the few fields that we need, so that a hard fork's new fields and
//! transaction types change nothing.

use ethers_core::types::{Bytes, U64, U256};
use nitro_protocols::{Address, Amount, Hash, keccak};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::{
    abi,
    provider::{Fault, Provider},
};

pub(crate) const PLAIN_TRANSFER_GAS: u64 = 21_000;
/// Requests in flight at once.
pub(crate) const PARALLEL: usize = 16;

/// A block's number or tag. `Pending` is the newest block with the mempool.
#[derive(Debug, Clone, Copy)]
pub(crate) enum At {
    Block(u64),
    Latest,
    Pending,
    Safe,
    Finalized,
}

impl From<At> for Value {
    fn from(at: At) -> Self {
        match at {
            At::Block(number) => json!(U64::from(number)),
            At::Latest => json!("latest"),
            At::Pending => json!("pending"),
            At::Safe => json!("safe"),
            At::Finalized => json!("finalized"),
        }
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Header {
    #[serde(deserialize_with = "quantity")]
    pub number: u64,
    pub hash: Hash,
    pub parent_hash: Hash,
    #[serde(deserialize_with = "quantity")]
    pub timestamp: u64,
    #[serde(deserialize_with = "quantity")]
    pub gas_limit: u64,
    /// None on a chain without EIP-1559.
    pub base_fee_per_gas: Option<Amount>,
}

impl Header {
    pub(crate) fn at(&self) -> At {
        At::Block(self.number)
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RawLog {
    pub topics: Vec<Hash>,
    pub data: Bytes,
    #[serde(deserialize_with = "quantity")]
    pub block_number: u64,
    pub block_hash: Hash,
    pub transaction_hash: Hash,
    #[serde(deserialize_with = "quantity")]
    pub log_index: u64,
    pub removed: Option<bool>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Receipt {
    #[serde(deserialize_with = "quantity")]
    pub status: u64,
    pub block_number: Option<U64>,
    gas_used: Option<Amount>,
    effective_gas_price: Option<Amount>,
    /// What an OP Stack chain charges besides, for its data.
    l1_fee: Option<Amount>,
}

impl Receipt {
    /// In wei. Before EIP-1559 a receipt names no price, and the one `offered` was paid.
    pub(crate) fn fee(&self, offered: Amount) -> Amount {
        let price = self.effective_gas_price.unwrap_or(offered);
        let gas = self.gas_used.and_then(|gas| gas.checked_mul(price));
        gas.unwrap_or_default().saturating_add(self.l1_fee.unwrap_or_default())
    }
}

/// The gas of a transaction.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Gas {
    pub estimate: u64,
    /// The estimate, and room for the state to change meanwhile.
    pub limit: u64,
}

/// What a transaction does. Without `to`, it creates a contract.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Action {
    pub to: Option<Address>,
    pub value: Amount,
    pub data: Vec<u8>,
}

impl Action {
    pub(crate) fn call(to: Address, data: Vec<u8>) -> Self {
        Self { to: Some(to), value: Amount::ZERO, data }
    }

    /// Identifies what it does, whatever its nonce and fees.
    pub(crate) fn digest(&self) -> Hash {
        keccak(&[&self.to.unwrap_or_default().0[..], &self.data].concat())
    }

    pub(crate) fn to_json(&self, from: Address) -> Value {
        let (value, data) = (U256::from(self.value), const_hex::encode_prefixed(&self.data));
        let mut call = json!({"from": from, "value": value, "data": data});
        if let Some(to) = self.to {
            call["to"] = json!(to);
        }
        call
    }
}

fn quantity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    U64::deserialize(deserializer).map(|number| number.as_u64())
}

impl Provider {
    async fn number(&self, method: &str, params: &[Value]) -> Result<u64, Fault> {
        self.request::<U64>(method, params).await.map(|number| number.as_u64())
    }

    pub(crate) async fn chain_id(&self) -> Result<u64, Fault> {
        self.number("eth_chainId", &[]).await
    }

    pub(crate) async fn header(&self, at: At) -> Result<Header, Fault> {
        let header: Option<_> =
            self.request("eth_getBlockByNumber", &[at.into(), false.into()]).await?;
        header.ok_or_else(|| Fault::Refused("the provider lacks a block that it named".into()))
    }

    pub(crate) async fn is_syncing(&self) -> bool {
        self.request::<Value>("eth_syncing", &[]).await.is_ok_and(|progress| progress.is_object())
    }

    /// Whether it shows the transaction, in a block or in its mempool.
    pub(crate) async fn knows(&self, hash: Hash) -> bool {
        let found = self.request::<Value>("eth_getTransactionByHash", &[json!(hash)]).await;
        found.is_ok_and(|transaction| transaction.is_object())
    }

    /// Both ends are included.
    pub(crate) async fn logs(
        &self,
        of: &[Address],
        topics: Option<Value>,
        from: u64,
        to: u64,
    ) -> Result<Vec<RawLog>, Fault> {
        let mut filter =
            json!({"address": of, "fromBlock": U64::from(from), "toBlock": U64::from(to)});
        if let Some(topics) = topics {
            filter["topics"] = topics;
        }
        self.request("eth_getLogs", &[filter]).await
    }

    pub(crate) async fn code(&self, of: Address, at: At) -> Result<Bytes, Fault> {
        self.request("eth_getCode", &[json!(of), at.into()]).await
    }

    pub(crate) async fn call(
        &self,
        from: Address,
        action: &Action,
        at: At,
    ) -> Result<Bytes, Fault> {
        self.request("eth_call", &[action.to_json(from), at.into()]).await
    }

    /// Calls a view whose arguments and result are single words.
    pub(crate) async fn view(
        &self,
        contract: Address,
        signature: &str,
        words: &[Hash],
        at: At,
    ) -> Result<Hash, Fault> {
        let action = Action::call(contract, abi::words(signature, words));
        let returned = self.call(Address::ZERO, &action, at).await?;
        abi::first_word(&returned)
            .ok_or_else(|| Fault::Reverted(format!("{signature} of {contract} returns nothing")))
    }

    /// Of a token, or of the native asset if `asset` is zero.
    pub(crate) async fn balance(
        &self,
        asset: Address,
        owner: Address,
        at: At,
    ) -> Result<Amount, Fault> {
        if asset == Address::ZERO {
            return self.request("eth_getBalance", &[json!(owner), at.into()]).await;
        }
        self.view(asset, "balanceOf(address)", &[owner.to_word()], at).await.map(Amount::from_word)
    }

    pub(crate) async fn nonce(&self, of: Address, at: At) -> Result<u64, Fault> {
        self.number("eth_getTransactionCount", &[json!(of), at.into()]).await
    }

    pub(crate) async fn gas(
        &self,
        from: Address,
        action: &Action,
        head: &Header,
    ) -> Result<Gas, Fault> {
        /// No transaction may name more on Ethereum (EIP-7825).
        const MOST: u64 = 1 << 24;
        let params = [action.to_json(from), head.at().into()];
        let estimate = self.number("eth_estimateGas", &params).await?;
        // A plain transfer runs no code, so its gas needs no margin.
        if estimate == PLAIN_TRANSFER_GAS {
            return Ok(Gas { estimate, limit: estimate });
        }
        let padded = estimate.saturating_add(estimate / 4 + 25_000);
        Ok(Gas { estimate, limit: padded.min(MOST).min(head.gas_limit).max(estimate) })
    }

    pub(crate) async fn gas_price(&self) -> Result<Amount, Fault> {
        self.request("eth_gasPrice", &[]).await
    }

    /// What the provider suggests paying above the base fee.
    pub(crate) async fn tip(&self, head: &Header) -> Result<Amount, Fault> {
        let Some(base) = head.base_fee_per_gas else { return self.gas_price().await };
        match self.request("eth_maxPriorityFeePerGas", &[]).await {
            Err(Fault::Refused(_)) => Ok(self.gas_price().await?.saturating_sub(base)),
            tip => tip,
        }
    }

    pub(crate) async fn broadcast(&self, raw: &[u8]) -> Result<(), Fault> {
        let raw = const_hex::encode_prefixed(raw);
        self.request::<Value>("eth_sendRawTransaction", &[raw.into()]).await.map(drop)
    }

    /// None unless the transaction is in a block.
    pub(crate) async fn receipt(&self, transaction: Hash) -> Result<Option<Receipt>, Fault> {
        let receipt: Option<Receipt> =
            self.request("eth_getTransactionReceipt", &[json!(transaction)]).await?;
        Ok(receipt.filter(|receipt| receipt.block_number.is_some()))
    }
}
