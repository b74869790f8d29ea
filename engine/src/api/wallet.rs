//! The types for what a node has and has earned, and for sending from its wallet.

use nitro_protocols::{Address, Amount};
use serde::{Deserialize, Deserializer, de};

use super::{AssetTotals, SignedAmount, Totals, TransferStatus, params::exact_or_null, schema};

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
        /// The native asset by default.
        asset: Address,
        /// Allow spending the gas that is reserved to defend the ledgers.
        spend_reserve: bool,
        /// Send from the gas key's account, in place of the node's own.
        from_gas_account: bool,
        /// It becomes the transfer's id.
        idempotency_key: String,
    }

    GetTransfer { transfer_id: String, ; }
}

impl SendFromWallet {
    /// Reads a recipient. A transfer to a mistyped address is lost, so mixed case must be the
    /// address's EIP-55 checksum.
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

objects! {
    #[derive(Debug)]
    Transfer {
        transfer_id: String,
        status: TransferStatus,
        from: Address,
        to: Address,
        asset: Address,
        amount: Amount,
        /// In wei, what a transfer of `all` the native asset left behind, as gas to move the
        /// wallet's tokens.
        #[serde(default)]
        kept_for_tokens: Amount,
        /// The transaction that is in a block, or else the newest offered. A higher fee changes it.
        hash: Option<String>,
        /// What it waits for, or why it did not succeed.
        reason: Option<String>,
    }

    #[derive(Debug)]
    Balance {
        /// The native asset first.
        assets: Vec<AssetBalance>,
        /// Why a figure from the chain is missing.
        problem: Option<String>,
    }

    #[derive(Debug)]
    AssetBalance {
        asset: Address,
        /// In the node's own account. Null if the chain does not answer.
        on_chain: Option<Amount>,
        /// In the gas key's account. Null without a gas key, or if the chain does not answer.
        in_gas_account: Option<Amount>,
        /// What the account that pays gas should keep to defend the ledgers. Null if the chain does
        /// not answer.
        gas_reserve: Option<Amount>,
        /// What new payment channels could draw on.
        spendable: Amount,
        /// What its neighbours could lock in new payment channels to it.
        receivable: Amount,
        /// This node's money in payment channels or in ledgers that are opening or closing.
        locked: Amount,
        /// This node's money in a ledger or payment channel that is being settled on chain.
        in_dispute: Amount,
    }

    /// What the node has earned and spent since its store was made.
    #[derive(Debug)]
    Earnings {
        /// The native asset first.
        assets: Vec<AssetEarnings>,
        /// In wei, on transactions for channels.
        gas_spent: Amount,
        /// The native asset's fees less the gas, as a decimal that may start with `-`.
        net: String as SignedAmount,
    }

    #[derive(Debug)]
    AssetEarnings {
        asset: Address,
        /// Earned as a hub, from the payment channels that have ended.
        channel_fees: Amount,
        /// Earned by depositing into ledgers that peers proposed.
        capacity_fees: Amount,
        /// The requests that it has sold, before refunds.
        #[serde(default)]
        sales: SignedAmount,
        #[serde(default)]
        refunds: SignedAmount,
    }
}

impl Earnings {
    #[doc(hidden)]
    pub fn new(assets: Vec<AssetEarnings>, gas_spent: Amount) -> Self {
        let native = assets.iter().filter(|it| it.asset == Address::ZERO);
        let fees =
            Amount::saturating_sum(native.flat_map(|it| [it.channel_fees, it.capacity_fees]));
        Self { assets, gas_spent, net: SignedAmount::between(gas_spent, fees).to_string() }
    }
}

/// The earnings of the totals' period.
impl From<Totals> for Earnings {
    fn from(Totals { assets, .. }: Totals) -> Self {
        let earned = |&AssetTotals { asset, total, .. }: &AssetTotals| AssetEarnings {
            asset,
            channel_fees: total.channel_fees_earned.gain(),
            capacity_fees: total.capacity_fees_earned.gain(),
            sales: total.sales,
            refunds: total.refunds,
        };
        let gas_spent = Amount::saturating_sum(assets.iter().map(|it| it.total.channel_gas.gain()));
        Self::new(assets.iter().map(earned).collect(), gas_spent)
    }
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
