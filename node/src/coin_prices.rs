//! Resolves what one of the chain's coins costs in each token, once the chain has named the tokens.
//! The engine weighs amounts against gas by these prices. It does no I/O.

use std::collections::BTreeMap;

use nitro_chain::{chains, evm};

use crate::{
    Error,
    api::{Address, Amount, Token},
    units::{Quantity, Units},
};

/// The symbols of tokens that are worth a US dollar. An imitation is worth less, so taking it for a
/// dollar only makes the node claim it more readily.
const DOLLARS: [&str; 9] =
    ["USDC", "USDC.e", "USDbC", "USDT", "USDT0", "USD₮0", "DAI", "USDS", "PYUSD"];

/// The defaults are low on purpose, and a coin may really cost this many times as much.
const HIGHEST_TIMES_DEFAULT: u64 = 5;

/// The price in each token that has one, in that token's smallest unit.
pub(crate) fn by_token(
    given: &[Quantity],
    chain_id: u64,
    tokens: &[Token],
) -> Result<BTreeMap<Address, Amount>, Error> {
    with_defaults(given, tokens, |token| default(chain_id, token))
}

/// The same, for deciding whether a sale is worth its gas, where too low a price would lose money.
/// A development chain's coin is worth nothing.
pub(crate) fn highest(
    given: &[Quantity],
    chain_id: u64,
    tokens: &[Token],
) -> Result<BTreeMap<Address, Amount>, Error> {
    with_defaults(given, tokens, |token| match evm::is_development(chain_id) {
        true => Some(Amount::ZERO),
        false => default(chain_id, token)?.checked_mul(HIGHEST_TIMES_DEFAULT.into()),
    })
}

fn with_defaults(
    given: &[Quantity],
    tokens: &[Token],
    default: impl Fn(&Token) -> Option<Amount>,
) -> Result<BTreeMap<Address, Amount>, Error> {
    let defaults = tokens.iter().filter_map(|it| Some((it.address, default(it)?)));
    let given = read(given, &tokens.iter().cloned().collect());
    let given = given.map_err(|fault| Error::Config(format!("coin-price: {fault}")))?;
    Ok(defaults.chain(given).collect())
}

fn read(given: &[Quantity], units: &Units) -> Result<BTreeMap<Address, Amount>, String> {
    let mut prices = BTreeMap::new();
    for price in given {
        let Some(token) = units.asset_of(price)?.filter(|asset| *asset != Address::ZERO) else {
            return Err(format!("{price} names no token: write one coin's price like 3000usdc"));
        };
        if prices.insert(token, units.amount(price, token)?).is_some() {
            return Err(format!("there are two prices in {}", units.symbol(token)));
        }
    }
    Ok(prices)
}

fn default(chain_id: u64, token: &Token) -> Option<Amount> {
    DOLLARS.iter().find(|symbol| symbol.eq_ignore_ascii_case(&token.symbol))?;
    let cents = Amount::from(chains::of(chain_id).coin_cents?);
    let scaled = (0..token.decimals).try_fold(cents, |amount, _| amount.checked_mul(10.into()))?;
    scaled.checked_div(100.into()).filter(|price| !price.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    const USDC: Address = Address([1; 20]);
    const GOLD: Address = Address([2; 20]);

    fn prices(chain_id: u64, given: &[&str]) -> Result<Vec<(Address, Amount)>, String> {
        let tokens = [Token::new(USDC, "USDC".into(), 6), Token::new(GOLD, "GOLD".into(), 2)];
        let given: Vec<Quantity> = given.iter().map(|text| text.parse().unwrap()).collect();
        by_token(&given, chain_id, &tokens).map(Vec::from_iter).map_err(|error| error.to_string())
    }

    #[test]
    fn only_a_dollar_on_a_listed_chain_has_a_default() {
        assert_eq!(prices(8453, &[]), Ok(vec![(USDC, 1_000_000_000.into())]));
        assert_eq!(prices(137, &[]), Ok(vec![(USDC, 50_000.into())]));
        assert_eq!([prices(31_337, &[]), prices(999_999, &[])], [Ok(vec![]), Ok(vec![])]);
    }

    #[test]
    fn a_given_price_replaces_the_default() {
        let expected = vec![(USDC, 3_000_000_000.into()), (GOLD, 75.into())];
        assert_eq!(prices(1, &[" 3_000 USDC", "0.75gold"]), Ok(expected));
    }

    #[test]
    fn a_price_must_name_one_token_once() {
        for (given, fault) in [
            (&["3000"][..], "names no token"),
            (&["1eth"], "names no token"),
            (&["3000dai"], "'dai' is not a unit"),
            (&["1usdc", "2usdc"], "two prices in USDC"),
        ] {
            assert!(prices(1, given).unwrap_err().contains(fault), "{given:?}");
        }
    }

    #[test]
    fn the_manual_states_every_default() {
        let page = include_str!("../../docs/reference/gas.md");
        for symbol in DOLLARS {
            assert!(page.contains(&format!("`{symbol}`")), "{symbol}");
        }
        for chain in chains::PUBLIC {
            let dollars = Amount::from(chain.coin_cents.unwrap()).to_decimal(2);
            assert!(page.contains(&format!("| {} | {dollars} |", chain.coin)), "{}", chain.name);
        }
    }
}
