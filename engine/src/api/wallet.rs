//! What a node has and has earned, and sending from its wallet.

use nitro_protocols::{Address, Amount};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{
    TransferStatus,
    params::{exact_or_null, params},
};

params! {
    /// A transfer on chain, of exactly one of `amount` and `all`.
    SendFromWallet {
        /// In JSON, mixed case must be the EIP-55 checksum.
        #[serde(deserialize_with = "recipient")]
        to: Address,
        ;
        #[serde(default, deserialize_with = "exact_or_null")]
        amount: Amount,
        /// Send all that can be spared.
        all: bool,
        asset: Address,
        /// Keep no gas to defend the ledgers.
        spend_reserve: bool,
        /// Send from the gas key's account, in place of the node's own.
        from_gas_account: bool,
        /// It becomes the transfer's id.
        idempotency_key: String,
    }
}

params! {
    GetTransfer { transfer_id: String, ; }
}

impl SendFromWallet {
    /// Reads an address that nothing else can vouch for, so its checksum counts if it has one.
    #[doc(hidden)]
    pub fn read_recipient(text: &str) -> Result<Address, String> {
        let address: Address = text.parse().map_err(|error| format!("{error}"))?;
        let letters = |text: &str| text.replace(|c| !matches!(c, 'a'..='f' | 'A'..='F'), "");
        let typed = letters(text);
        let is_mixed = typed != typed.to_lowercase() && typed != typed.to_uppercase();
        if is_mixed && typed != letters(&address.to_string()) {
            return Err("the address fails its checksum, so it is mistyped: copy it again".into());
        }
        Ok(address)
    }
}

fn recipient<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Address, D::Error> {
    SendFromWallet::read_recipient(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Transfer {
    pub transfer_id: String,
    pub status: TransferStatus,
    pub from: Address,
    pub to: Address,
    pub asset: Address,
    pub amount: Amount,
    /// In wei, the gas that `all` of the native asset has left for the wallet's tokens.
    #[serde(default)]
    pub kept_for_tokens: Amount,
    /// The transaction that is in a block, or else the newest offered. A higher fee changes it.
    pub hash: Option<String>,
    /// What it waits for, or why it did not succeed.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Balance {
    /// The native asset first.
    pub assets: Vec<AssetBalance>,
    /// Why a figure from the chain is missing.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AssetBalance {
    pub asset: Address,
    /// In the node's own account. None if the chain does not answer, like the next two.
    pub on_chain: Option<Amount>,
    /// In the gas key's account. None without a gas key.
    pub in_gas_account: Option<Amount>,
    /// What the account that pays gas keeps, or should, to defend the ledgers.
    pub gas_reserve: Option<Amount>,
    /// What new payment channels could draw on.
    pub spendable: Amount,
    /// What its neighbours could fund toward it.
    pub receivable: Amount,
    /// Its own, but in payment channels or in ledgers that are opening or closing.
    pub locked: Amount,
    /// Its own, but in a ledger or payment channel that is being settled on chain.
    pub in_dispute: Amount,
}

/// Since the store was made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Earnings {
    /// The native asset first.
    pub assets: Vec<AssetEarnings>,
    /// In wei, on transactions for channels.
    pub gas_spent: Amount,
    /// The native asset's fees less the gas, as a decimal that may start with `-`.
    pub net: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AssetEarnings {
    pub asset: Address,
    /// From the payment channels that have ended.
    pub channel_fees: Amount,
    /// For its deposits.
    pub capacity_fees: Amount,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipient_in_mixed_case_must_match_its_checksum() {
        let right = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed";
        let padded = format!("\u{feff} {right}\r\n");
        for text in [right, &right[2..], &right.to_lowercase(), &right.to_uppercase(), &padded] {
            assert_eq!(SendFromWallet::read_recipient(text).unwrap().to_string(), right);
        }
        for text in [right.replace("605", "606"), right.replace("aAeb", "aaeb")] {
            assert!(SendFromWallet::read_recipient(&text).unwrap_err().contains("checksum"));
        }
    }
}
