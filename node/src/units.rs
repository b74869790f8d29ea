//! Amounts as people type and read them: `0.01eth`, `5 gwei`, `0.25usdc`.

use std::{fmt, str::FromStr};

use crate::{
    api::{Address, Amount, Token},
    data_dir::trim,
};

const NATIVE_UNITS: [(&str, u8); 4] = [("eth", 18), ("ether", 18), ("gwei", 9), ("wei", 0)];

/// An amount as typed. Without a unit it is in the smallest unit of whichever asset is meant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Quantity {
    whole: String,
    fraction: String,
    unit: Option<String>,
}

impl From<Amount> for Quantity {
    fn from(amount: Amount) -> Self {
        Self { whole: amount.to_string(), fraction: String::new(), unit: None }
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = trim(text);
        if text.get(..2).is_some_and(|start| start.eq_ignore_ascii_case("0x")) {
            return text.parse::<Amount>().map(Self::from).map_err(|error| error.to_string());
        }
        let end = text.find(|c| !matches!(c, '0'..='9' | '.' | '_' | ',')).unwrap_or(text.len());
        let (number, unit) = (text[..end].replace('_', ""), text[end..].trim_start());
        if number.contains(',') {
            return Err("a comma is ambiguous: write 1000 for a thousand and 0.5 for a half".into());
        }
        let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err("an amount is a number and a unit, like 0.01eth, 5gwei or 0.25usdc".into());
        }
        if unit.is_empty() && number.contains('.') {
            return Err(format!(
                "a bare number counts the smallest unit, so add a unit, like {number}eth"
            ));
        }
        let unit = Some(unit.to_lowercase()).filter(|unit| !unit.is_empty());
        Ok(Self { whole: whole.into(), fraction: fraction.trim_end_matches('0').into(), unit })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = if self.whole.is_empty() { "0" } else { &self.whole };
        let point = if self.fraction.is_empty() { "" } else { "." };
        write!(f, "{whole}{point}{}{}", self.fraction, self.unit.as_deref().unwrap_or(""))
    }
}

impl Quantity {
    pub(crate) fn is_zero(&self) -> bool {
        self.fraction.is_empty() && self.whole.bytes().all(|digit| digit == b'0')
    }

    fn scaled(&self, decimals: u8) -> Result<Amount, String> {
        let places = usize::from(decimals);
        if self.fraction.len() > places {
            return Err(format!("{self} is too fine: that unit has {decimals} decimals"));
        }
        let digits = format!("0{}{:0<places$}", self.whole, self.fraction);
        digits.parse().map_err(|error| format!("{self} is too large: {error}"))
    }
}

/// An amount as typed, or the word `all`.
#[derive(Debug, Clone)]
pub(crate) enum Portion {
    All,
    Exactly(Quantity),
}

impl FromStr for Portion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if trim(text).eq_ignore_ascii_case("all") {
            Ok(Self::All)
        } else {
            text.parse().map(Self::Exactly)
        }
    }
}

impl Portion {
    pub(crate) fn quantity(&self) -> Option<&Quantity> {
        match self {
            Self::All => None,
            Self::Exactly(quantity) => Some(quantity),
        }
    }
}

/// Parts per million, as typed.
pub(crate) fn parts(text: &str) -> Result<u32, String> {
    let text = trim(text).to_lowercase().replace('_', "");
    let parts = text.trim_end_matches("ppm").trim_end().parse().ok();
    let fault = "it takes parts per million, from 0 to at most 1000000; 10000 is 1%";
    parts.filter(|parts| *parts <= 1_000_000).ok_or_else(|| fault.into())
}

/// The units of the native asset and of some tokens.
#[derive(Debug, Clone, Default)]
pub(crate) struct Units(Vec<Token>);

impl FromIterator<Token> for Units {
    fn from_iter<T: IntoIterator<Item = Token>>(tokens: T) -> Self {
        Self(tokens.into_iter().filter(|token| token.address != Address::ZERO).collect())
    }
}

impl Units {
    /// The native asset, then each token.
    pub(crate) fn assets(&self) -> impl Iterator<Item = Address> {
        [Address::ZERO].into_iter().chain(self.0.iter().map(|token| token.address))
    }

    /// The asset with this address, or the only one with this unit.
    pub(crate) fn asset_named(&self, name: &str) -> Result<Address, String> {
        if let Ok(address) = name.parse() {
            return Ok(address);
        }
        let unit = trim(name).to_lowercase();
        let found: Vec<_> = self.assets().filter(|a| self.decimals(*a, &unit).is_some()).collect();
        match found[..] {
            [asset] => Ok(asset),
            [] => {
                let tokens =
                    self.0.iter().map(|token| format!(", {}", token.symbol.to_lowercase()));
                let tokens: String = tokens.collect();
                Err(format!("'{unit}' is not a unit that this node knows: eth, gwei, wei{tokens}"))
            }
            [first, second, ..] => Err(format!(
                "'{unit}' is a unit of both {first} and {second}: name the asset by its address"
            )),
        }
    }

    /// The asset that the quantity's unit names, if it has a unit.
    pub(crate) fn asset_of(&self, quantity: &Quantity) -> Result<Option<Address>, String> {
        quantity.unit.as_deref().map(|unit| self.asset_named(unit)).transpose()
    }

    /// The quantity in the smallest unit of `asset`. Another asset's unit is an error.
    pub(crate) fn amount(&self, quantity: &Quantity, asset: Address) -> Result<Amount, String> {
        let Some(unit) = &quantity.unit else { return quantity.scaled(0) };
        match self.decimals(asset, unit) {
            Some(decimals) => quantity.scaled(decimals),
            None => Err(format!(
                "{quantity} is an amount of {}, but the asset here is {}",
                self.symbol(self.asset_named(unit)?),
                self.symbol(asset)
            )),
        }
    }

    pub(crate) fn symbol(&self, asset: Address) -> String {
        match self.token(asset) {
            Some(token) => token.symbol.clone(),
            None if asset == Address::ZERO => "ETH".into(),
            None => asset.to_string(),
        }
    }

    /// Exact, and in a form that can be typed back.
    pub(crate) fn show(&self, amount: Amount, asset: Address) -> String {
        let digits = amount.to_string();
        let (unit, decimals) = match self.token(asset) {
            Some(token) => (token.symbol.as_str(), token.decimals),
            None if asset != Address::ZERO => return digits,
            None if amount.is_zero() || digits.len() > 14 => ("ETH", 18),
            None if digits.len() > 6 => ("gwei", 9),
            None => ("wei", 0),
        };
        let digits = format!("{digits:0>width$}", width = usize::from(decimals) + 1);
        let (whole, fraction) = digits.split_at(digits.len() - usize::from(decimals));
        match fraction.trim_end_matches('0') {
            "" => format!("{whole} {unit}"),
            fraction => format!("{whole}.{fraction} {unit}"),
        }
    }

    fn token(&self, asset: Address) -> Option<&Token> {
        self.0.iter().find(|token| token.address == asset)
    }

    fn decimals(&self, asset: Address, unit: &str) -> Option<u8> {
        if asset == Address::ZERO {
            return NATIVE_UNITS.iter().find(|(name, _)| *name == unit).map(|(_, places)| *places);
        }
        self.token(asset).filter(|t| t.symbol.to_lowercase() == unit).map(|token| token.decimals)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ETH: Address = Address::ZERO;
    const USDC: Address = Address([1; 20]);

    fn units(tokens: &[(Address, &str, u8)]) -> Units {
        tokens
            .iter()
            .map(|(at, symbol, places)| Token::new(*at, (*symbol).into(), *places))
            .collect()
    }

    fn read(text: &str, asset: Address) -> Result<Amount, String> {
        units(&[(USDC, "USDC", 6)]).amount(&text.parse()?, asset)
    }

    #[test]
    fn amounts_are_read_as_people_type_them() {
        for text in ["0.01eth", " .01 ETH\r\n", "0.0100Ether", "10_000_000gwei", "0x2386F26FC10000"]
        {
            assert_eq!(read(text, ETH), Ok(10_000_000_000_000_000.into()), "{text}");
        }
        for text in ["0.25usdc", "0.25\u{a0}USDC", "250000", "0.2500000000usdc"] {
            assert_eq!(read(text, USDC), Ok(250_000.into()), "{text}");
        }
    }

    #[test]
    fn a_doubtful_amount_is_refused_with_its_fault() {
        let too_large = format!("{}eth", Amount::MAX);
        for (text, asset, fault) in [
            ("0.5", ETH, "add a unit"),
            ("1.000", ETH, "add a unit"),
            ("1,000eth", ETH, "comma"),
            ("1.5wei", ETH, "too fine"),
            ("0.0000001usdc", USDC, "6 decimals"),
            ("1eth", USDC, "an amount of ETH, but the asset here is USDC"),
            ("1usdc", ETH, "an amount of USDC, but the asset here is ETH"),
            ("1dai", ETH, "eth, gwei, wei, usdc"),
            ("1e18", ETH, "not a unit"),
            ("1 000", ETH, "not a unit"),
            ("-1eth", ETH, "a number and a unit"),
            ("1.2.3eth", ETH, "a number and a unit"),
            ("", ETH, "a number and a unit"),
            (&too_large, ETH, "256 bits"),
        ] {
            let error = read(text, asset).unwrap_err();
            assert!(error.contains(fault), "{text}: {error}");
        }
    }

    #[test]
    fn what_is_shown_reads_back_exactly() {
        let units = units(&[(USDC, "USDC", 6)]);
        assert_eq!(units.show(250_000.into(), USDC), "0.25 USDC");
        assert_eq!(units.show(5_000_000_000.into(), ETH), "5 gwei");
        let powers = (0..19).flat_map(|n| [10u64.pow(n) - 1, 10u64.pow(n), 10u64.pow(n) + 1]);
        for amount in powers.map(Amount::from).chain([Amount::MAX]) {
            for asset in [ETH, USDC, Address([2; 20])] {
                assert_eq!(read(&units.show(amount, asset), asset), Ok(amount));
            }
        }
    }

    #[test]
    fn a_token_cannot_pass_for_another_asset_by_its_symbol() {
        let units = units(&[(USDC, "ETH", 6)]);
        let one = "1eth".parse().unwrap();
        assert!(units.asset_of(&one).unwrap_err().contains("both"));
        assert_eq!(units.amount(&one, USDC), Ok(1_000_000.into()));
    }
}
