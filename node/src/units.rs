//! Parses and prints amounts as people write them: `0.01eth`, `5 gwei`, `0.25usdc`. It does no I/O.
//!
//! A token chooses its own symbol, so two may share one. The start of the address then tells them
//! apart, as in `0.25usdc@0x3a22`.

use std::{fmt, str::FromStr};

use nitro_protocols::{Symbols, text::trim};

use crate::api::{Address, Amount, Token};

const NATIVE_UNITS: [(&str, u8); 4] = [("eth", 18), ("ether", 18), ("gwei", 9), ("wei", 0)];

/// `0x` and four digits, as a table shortens an address.
const SHORTEST_PREFIX: usize = 6;

/// An amount as typed. Without a unit it is in the smallest unit of whichever asset is meant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Quantity {
    whole: Box<str>,
    fraction: Box<str>,
    unit: Option<Box<str>>,
    /// The asset, if it was typed as `ADDRESS:AMOUNT`.
    asset: Option<Address>,
}

impl From<Amount> for Quantity {
    fn from(amount: Amount) -> Self {
        Self { whole: amount.to_string().into(), fraction: "".into(), unit: None, asset: None }
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((asset, amount)) = text.split_once(':') else { return Self::read(text) };
        let asset = trim(asset).parse().map_err(|error| format!("before the colon: {error}"))?;
        Ok(Self { asset: Some(asset), ..Self::read(amount)? })
    }
}

impl Quantity {
    /// `amount` in the smallest unit of `asset`.
    pub(crate) fn of(asset: Address, amount: Amount) -> Self {
        Self { asset: Some(asset), ..amount.into() }
    }

    fn read(text: &str) -> Result<Self, String> {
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
        let unit = Some(unit.to_lowercase().into_boxed_str()).filter(|unit| !unit.is_empty());
        let fraction = fraction.trim_end_matches('0').into();
        Ok(Self { whole: whole.into(), fraction, unit, asset: None })
    }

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

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = if self.whole.is_empty() { "0" } else { &self.whole };
        let point = if self.fraction.is_empty() { "" } else { "." };
        self.asset.map_or(Ok(()), |asset| write!(f, "{asset}:"))?;
        write!(f, "{whole}{point}{}{}", self.fraction, self.unit.as_deref().unwrap_or(""))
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

/// Parses a fee in parts per million, with or without `ppm` after it.
pub(crate) fn parts(text: &str) -> Result<u32, String> {
    let text = trim(text).to_lowercase().replace('_', "");
    let parts = text.trim_end_matches("ppm").trim_end().parse().ok();
    let fault = "it takes parts per million, from 0 to at most 1000000; 10000 is 1%";
    parts.filter(|parts| *parts <= 1_000_000).ok_or_else(|| fault.into())
}

/// The units of the native asset and of some tokens.
#[derive(Debug, Clone, Default)]
pub(crate) struct Units {
    tokens: Vec<Token>,
    symbols: Symbols,
}

impl FromIterator<Token> for Units {
    fn from_iter<T: IntoIterator<Item = Token>>(tokens: T) -> Self {
        let tokens = tokens.into_iter().filter(|token| token.address != Address::ZERO).collect();
        let units = Self { tokens, symbols: Symbols::default() };
        let symbols =
            units.tokens.iter().map(|it| (it.address, (units.symbol(it.address), it.decimals)));
        Self { symbols: symbols.collect(), ..units }
    }
}

impl Units {
    /// The native asset, then each token.
    pub(crate) fn assets(&self) -> impl Iterator<Item = Address> {
        [Address::ZERO].into_iter().chain(self.tokens.iter().map(|token| token.address))
    }

    /// The asset with this address, or the only one with this unit.
    pub(crate) fn asset_named(&self, name: &str) -> Result<Address, String> {
        if let Ok(address) = name.parse() {
            return Ok(address);
        }
        let unit = trim(name).to_lowercase();
        let mut found: Vec<_> =
            self.assets().filter(|a| self.decimals(*a, &unit).is_some()).collect();
        // An exact symbol wins over another token's ASCII spelling.
        let symbol = split_unit(&unit).0;
        let is_exact = |asset: &Address| {
            self.token(*asset).is_none_or(|token| token.symbol.to_lowercase() == symbol)
        };
        if found.iter().any(is_exact) {
            found.retain(is_exact);
        }
        match found[..] {
            [asset] => Ok(asset),
            [] => {
                let tokens = self.tokens.iter().map(|it| format!(", {}", self.symbol(it.address)));
                let tokens = tokens.collect::<String>().to_lowercase();
                Err(format!(
                    "'{unit}' is not a unit that this node knows: eth, gwei, wei{tokens}. A token needs --allow-token ADDRESS at the node"
                ))
            }
            [first, second, ..] => {
                let units = found.iter().map(|it| format!("{symbol}@{}", prefix(*it, &found)));
                let units = units.collect::<Vec<_>>().join(" or ");
                Err(format!("'{unit}' is a unit of both {first} and {second}: write {units}"))
            }
        }
    }

    /// The asset that the quantity names, by its address or its unit.
    pub(crate) fn asset_of(&self, quantity: &Quantity) -> Result<Option<Address>, String> {
        match quantity.asset {
            Some(asset) if self.assets().any(|allowed| allowed == asset) => Ok(Some(asset)),
            Some(asset) => Err(format!("{asset} is not an allowed token")),
            None => quantity.unit.as_deref().map(|unit| self.asset_named(unit)).transpose(),
        }
    }

    /// The quantity in the smallest unit of `asset`. Another asset's unit is an error.
    pub(crate) fn amount(&self, quantity: &Quantity, asset: Address) -> Result<Amount, String> {
        let meant = match (quantity.asset.filter(|named| *named != asset), &quantity.unit) {
            (Some(other), _) => other,
            (None, None) => return quantity.scaled(0),
            (None, Some(unit)) => match self.decimals(asset, unit) {
                Some(decimals) => return quantity.scaled(decimals),
                None => self.asset_named(unit)?,
            },
        };
        let [meant, here] = [meant, asset].map(|asset| self.symbol(asset));
        Err(format!("{quantity} is an amount of {meant}, but the asset here is {here}"))
    }

    /// The same, with what is finer than the smallest unit rounded up.
    pub(crate) fn amount_rounded_up(
        &self,
        quantity: &Quantity,
        asset: Address,
    ) -> Result<Amount, String> {
        let places = quantity.unit.as_deref().and_then(|unit| self.decimals(asset, unit));
        let Some(kept) = places.and_then(|places| quantity.fraction.get(..places.into())) else {
            return self.amount(quantity, asset);
        };
        let cut = self.amount(&Quantity { fraction: kept.into(), ..quantity.clone() }, asset)?;
        Ok(cut.saturating_add(u64::from(kept.len() < quantity.fraction.len()).into()))
    }

    /// The asset's symbol. If another asset has the same one, the start of the address follows it.
    pub(crate) fn symbol(&self, asset: Address) -> String {
        let Some(Token { symbol, .. }) = self.token(asset) else {
            return if asset == Address::ZERO { "ETH".into() } else { asset.to_string() };
        };
        let unit = symbol.to_lowercase();
        if self.asset_named(&unit) == Ok(asset) {
            return symbol.clone();
        }
        let rivals: Vec<_> = self.assets().filter(|a| self.decimals(*a, &unit).is_some()).collect();
        format!("{symbol}@{}", prefix(asset, &rivals))
    }

    /// Formats an amount without rounding, in a form that [`Quantity`] parses.
    pub(crate) fn show(&self, amount: Amount, asset: Address) -> String {
        self.symbols.show(amount, asset)
    }

    pub(crate) fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    fn token(&self, asset: Address) -> Option<&Token> {
        self.tokens.iter().find(|token| token.address == asset)
    }

    /// The decimal places of `unit`, given in lower case, if it is a unit of `asset`.
    fn decimals(&self, asset: Address, unit: &str) -> Option<u8> {
        let (unit, start) = split_unit(unit);
        if start.is_some_and(|start| !lower_hex(asset).starts_with(start)) {
            return None;
        }
        if asset == Address::ZERO {
            return NATIVE_UNITS.iter().find(|(name, _)| *name == unit).map(|(_, places)| *places);
        }
        let token = self.token(asset)?;
        let symbol = token.symbol.to_lowercase();
        // Few keyboards have the sign in `USD₮0`.
        let easier = [symbol.replace('₮', "t"), symbol.replace(|c: char| !c.is_ascii(), "")];
        (symbol == unit || easier.iter().any(|spelling| spelling == unit)).then_some(token.decimals)
    }
}

/// The symbol, and the start of an address if one follows it.
fn split_unit(unit: &str) -> (&str, Option<&str>) {
    unit.split_once('@').map_or((unit, None), |(symbol, start)| (symbol, Some(start)))
}

fn lower_hex(asset: Address) -> String {
    const_hex::encode_prefixed(asset.0)
}

/// Enough whole bytes of the asset's address to tell it from the others.
fn prefix(asset: Address, among: &[Address]) -> String {
    let shared = |other: &Address| asset.0.iter().zip(other.0).take_while(|(a, b)| *a == b).count();
    let shared = among.iter().filter(|other| **other != asset).map(shared).max().unwrap_or(0);
    lower_hex(asset)[..(2 * shared + 4).max(SHORTEST_PREFIX)].to_owned()
}

#[cfg(test)]
mod tests;
