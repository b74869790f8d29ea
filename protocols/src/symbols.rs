//! Writes amounts in their units, for the messages that people read. Programs get the figures apart.

use std::{collections::BTreeMap, sync::Arc};

use crate::{amount::Amount, ids::Address};

/// Each allowed token's symbol and decimal places. Cloning it is cheap.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Symbols(Arc<BTreeMap<Address, (String, u8)>>);

impl FromIterator<(Address, (String, u8))> for Symbols {
    fn from_iter<T: IntoIterator<Item = (Address, (String, u8))>>(tokens: T) -> Self {
        Self(Arc::new(tokens.into_iter().collect()))
    }
}

impl Symbols {
    /// Does not round. An unknown token's amount stays a count of its smallest unit.
    pub fn show(&self, amount: Amount, asset: Address) -> String {
        let digits = amount.to_string();
        let (unit, decimals) = match self.0.get(&asset) {
            Some((symbol, decimals)) => (symbol.as_str(), *decimals),
            None if asset != Address::ZERO => return digits,
            None if amount.is_zero() || digits.len() > 14 => ("ETH", 18),
            None if digits.len() > 6 => ("gwei", 9),
            None => ("wei", 0),
        };
        format!("{} {unit}", amount.to_decimal(decimals.into()))
    }

    /// An unknown token is named by its address.
    pub fn name(&self, asset: Address) -> String {
        match self.0.get(&asset) {
            Some((symbol, _)) => symbol.clone(),
            None if asset == Address::ZERO => "ETH".into(),
            None => asset.to_string(),
        }
    }

    pub fn show_all<const N: usize>(&self, amounts: [Amount; N], asset: Address) -> [String; N] {
        amounts.map(|amount| self.show(amount, asset))
    }
}

impl Amount {
    /// With its decimal point moved `places` to the left, and no trailing zeros.
    pub fn to_decimal(self, places: usize) -> String {
        let digits = format!("{:0>width$}", self.to_string(), width = places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        format!("{whole}.{}", fraction.trim_end_matches('0')).trim_end_matches('.').into()
    }
}
