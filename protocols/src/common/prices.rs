//! Compares amounts with the gas that the chain would take for them. The engine keeps it current.

use std::collections::BTreeMap;

use crate::{amount::Amount, gas::Gas, ids::Address};

const WEI_PER_COIN: u64 = 1_000_000_000_000_000_000;

/// What gas and tokens are worth.
#[derive(Debug, Clone, Default)]
pub struct Prices {
    /// None until the chain client has read it.
    pub gas: Option<Gas>,
    /// By token, how many of its smallest units buy one of the chain's coins.
    pub coin: BTreeMap<Address, Amount>,
    /// The operator wants every amount claimed, whatever the gas.
    pub claims_dust: bool,
}

impl Prices {
    /// None for a token without a price.
    pub fn in_wei(&self, asset: Address, amount: Amount) -> Option<Amount> {
        if asset == Address::ZERO {
            return Some(amount);
        }
        let scaled = amount.checked_mul(WEI_PER_COIN.into()).unwrap_or(Amount::MAX);
        scaled.checked_div(*self.coin.get(&asset)?)
    }

    /// Whether `amount` is worth at least `gas`. None if a price is unknown.
    pub(crate) fn covers(&self, asset: Address, amount: Amount, gas: u64) -> Option<bool> {
        if self.claims_dust {
            return Some(true);
        }
        Some(self.in_wei(asset, amount)? >= self.gas?.cost(gas))
    }

    /// Whether `amount` is known to be worth less than `gas`. A defence is skipped only then.
    pub fn is_dust(&self, asset: Address, amount: Amount, gas: u64) -> bool {
        self.covers(asset, amount, gas) == Some(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: Address = Address([7; 20]);

    fn at_one_gwei() -> Prices {
        let gas = Gas { per_million: 1_000_000_000_000_000.into(), balance: Amount::ZERO };
        Prices { gas: Some(gas), ..Prices::default() }
    }

    #[test]
    fn a_token_is_weighed_at_its_price() {
        // 100,000 gas cost a ten-thousandth of a coin, which is 0.30 of a token with 6 decimals.
        let prices = Prices { coin: [(TOKEN, 3_000_000_000.into())].into(), ..at_one_gwei() };
        assert_eq!(prices.covers(TOKEN, 300_000.into(), 100_000), Some(true));
        assert!(prices.is_dust(TOKEN, 299_999.into(), 100_000));
        assert_eq!(prices.covers(TOKEN, Amount::MAX, 100_000), Some(true));
    }

    #[test]
    fn nothing_is_dust_while_a_price_is_unknown() {
        assert!(!at_one_gwei().is_dust(TOKEN, 1.into(), 100_000));
        assert!(!Prices::default().is_dust(Address::ZERO, 1.into(), 100_000));
        assert!(at_one_gwei().is_dust(Address::ZERO, 1.into(), 100_000));
    }
}
