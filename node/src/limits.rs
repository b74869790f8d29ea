//! Resolves the limits and fees that are set for each asset, once the chain has named the tokens.
//! It does no I/O.

use std::collections::BTreeMap;

use crate::{
    api::{Address, Amount},
    units::{Quantity, Units},
};

/// The limit for each asset. An amount that names its asset overrides a bare number, which applies
/// to every asset.
pub(crate) fn by_asset(
    limits: &[Quantity],
    units: &Units,
) -> Result<BTreeMap<Address, Amount>, String> {
    let mut given = BTreeMap::new();
    for quantity in limits {
        let asset = units.asset_of(quantity)?;
        if given.insert(asset, units.amount(quantity, asset.unwrap_or_default())?).is_some() {
            let which = asset.map_or("every asset".into(), |asset| units.symbol(asset));
            return Err(format!("there are two amounts for {which}"));
        }
    }
    let limit = |asset| Some((asset, *given.get(&Some(asset)).or(given.get(&None))?));
    Ok(units.assets().filter_map(limit).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Token;

    const USDC: Address = Address([1; 20]);

    fn read(texts: &[&str]) -> Result<Vec<(Address, Amount)>, String> {
        let units = [Token::new(USDC, "USDC".into(), 6)];
        let limits: Vec<Quantity> = texts.iter().map(|text| text.parse().unwrap()).collect();
        Ok(by_asset(&limits, &units.into_iter().collect())?.into_iter().collect())
    }

    #[test]
    fn a_unit_names_one_asset_and_a_bare_number_the_rest() {
        assert_eq!(read(&["2usdc"]), Ok(vec![(USDC, 2_000_000.into())]));
        assert_eq!(read(&[&format!("{USDC}:3")]), Ok(vec![(USDC, 3.into())]));
        assert_eq!(read(&["5wei", "7"]), Ok(vec![(Address::ZERO, 5.into()), (USDC, 7.into())]));
    }

    #[test]
    fn a_limit_that_is_doubled_or_has_no_asset_is_refused() {
        assert!(read(&["1eth", "5gwei"]).unwrap_err().contains("two amounts for ETH"));
        assert!(read(&["1dai"]).unwrap_err().contains("'dai'"));
        assert!(
            read(&[&format!("{}:3", Address([2; 20]))]).unwrap_err().contains("not an allowed")
        );
    }
}
