//! One price rule as typed, and the tariff that it stands for. It does no I/O.

use std::str::FromStr;

use http::Method;
use nitro_protocols::text::trim;
use nitro_rpc::{
    Amount,
    scheme::{Price, Unit},
};

use crate::units::{Quantity, Units};

const FORM: &str =
    "a price is like 'GET /v1/*=5gwei', '/files/*=0.02usdc/GB' or '/v1/*=upto 0.05usdc'";
const MILLION: u64 = 1_000_000;

/// `[METHOD] PATH=PRICE`, as typed.
#[derive(Debug, Clone)]
pub(crate) struct Rule {
    pub(super) method: Option<Method>,
    pub(super) pattern: String,
    parts: Vec<(Part, Quantity)>,
    /// Of the part by size.
    unit: Unit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Part {
    Request,
    Size,
    Ceiling,
    Input,
    Cached,
    Output,
    Exact,
}

/// All that a route costs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Tariff {
    /// As a channel's buyer sees it.
    pub(super) price: Price,
    /// Under a ceiling, the prices of the tokens that the upstream reports.
    pub(super) rates: Option<Rates>,
    /// What an x402 `exact` buyer pays. That scheme cannot pay a cost that is known only afterwards.
    pub(super) exact: Option<Amount>,
}

/// A price per request, and for each million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Rates {
    pub(super) per_request: Amount,
    pub(super) input: Amount,
    pub(super) cached: Amount,
    pub(super) output: Amount,
}

impl Rates {
    /// Rounded up once. `input` does not include `cached`.
    pub(super) fn cost(&self, input: u64, cached: u64, output: u64) -> Amount {
        let parts = [(self.input, input), (self.cached, cached), (self.output, output)];
        let parts =
            parts.map(|(rate, tokens)| rate.checked_mul(tokens.into()).unwrap_or(Amount::MAX));
        let tokens = Amount::saturating_sum(parts).times_ratio_up(1.into(), MILLION.into());
        self.per_request.saturating_add(tokens)
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (route, price) = trim(text).rsplit_once('=').ok_or(FORM)?;
        let (method, pattern) = match route.trim().split_once(char::is_whitespace) {
            Some((method, path)) if !method.starts_with('/') => (method, path.trim()),
            _ => ("*", route.trim()),
        };
        let pattern = if pattern.is_empty() { "*" } else { pattern };
        if !pattern.starts_with(['/', '*']) || pattern.contains(['?', '#']) {
            return Err(format!("a path starts with / and has no query; {FORM}"));
        }
        let method = (method != "*").then(|| method.to_ascii_uppercase().parse());
        let method = method.transpose().map_err(|_| format!("that is no method; {FORM}"))?;
        let mut rule =
            Self { method, pattern: pattern.into(), parts: Vec::new(), unit: Unit::Request };
        price
            .to_lowercase()
            .split('+')
            .flat_map(|it| it.split(", "))
            .try_for_each(|it| rule.add(trim(it)))?;
        rule.check()?;
        Ok(rule)
    }
}

impl Rule {
    fn add(&mut self, text: &str) -> Result<(), String> {
        let words = [
            ("upto", Part::Ceiling),
            ("up to", Part::Ceiling),
            ("input", Part::Input),
            ("cached", Part::Cached),
            ("output", Part::Output),
            ("exact", Part::Exact),
        ];
        let named =
            words.into_iter().find_map(|(word, part)| Some((part, text.strip_prefix(word)?)));
        let (part, rest) = named.unwrap_or((Part::Request, text));
        let (amount, per) =
            rest.split_once('/').map_or((rest, "request"), |(amount, per)| (amount, per.trim()));
        let size = Unit::SIZES.into_iter().find(|unit| unit.symbol().eq_ignore_ascii_case(per));
        let part = match (part, size) {
            (Part::Input | Part::Cached | Part::Output, _) if per == "mtok" => part,
            (Part::Input | Part::Cached | Part::Output, _) => {
                return Err("a price of tokens is for a million, like 'input 3usdc/Mtok'".into());
            }
            (Part::Request, Some(unit)) => {
                self.unit = unit;
                Part::Size
            }
            _ if per == "request" => part,
            (Part::Request, None) => {
                return Err(
                    "a price is per request, byte, kB, MB or GB, or like 'input 3usdc/Mtok'".into(),
                );
            }
            _ => return Err("'upto' and 'exact' take an amount for one request".into()),
        };
        if self.has(part) {
            return Err("a price has each kind of part once at most".into());
        }
        self.parts.push((part, amount.parse()?));
        Ok(())
    }

    fn has(&self, wanted: Part) -> bool {
        self.parts.iter().any(|(part, _)| *part == wanted)
    }

    fn has_rates(&self) -> bool {
        [Part::Input, Part::Cached, Part::Output].into_iter().any(|part| self.has(part))
    }

    fn check(&self) -> Result<(), &'static str> {
        Err(match (self.has(Part::Ceiling), self.has_rates()) {
            (false, true) => {
                "prices of tokens need the most that a request can cost: add '+ upto 0.05usdc'"
            }
            (true, true) if !self.has(Part::Input) || !self.has(Part::Output) => {
                "give both 'input' and 'output' a price, even if one is 0/Mtok"
            }
            (true, _) if self.has(Part::Size) => "'upto' cannot go with a price by size",
            (true, false) if self.has(Part::Request) => {
                "'upto' is the whole price, which the upstream states"
            }
            _ => return Ok(()),
        })
    }

    /// None if the route is free.
    pub(super) fn tariff(&self, units: &Units) -> Result<Option<Tariff>, String> {
        let named = self.parts.iter().find_map(|(_, amount)| units.asset_of(amount).transpose());
        let asset = named.transpose()?.unwrap_or_default();
        let given = |wanted| {
            let found = self.parts.iter().find(|(part, _)| *part == wanted);
            found.map(|(_, amount)| units.amount(amount, asset)).transpose()
        };
        let amount = |wanted| given(wanted).map(Option::unwrap_or_default);
        let (ceiling, per_request, input) =
            (given(Part::Ceiling)?, amount(Part::Request)?, amount(Part::Input)?);
        let price = Price {
            asset,
            per_request: ceiling.unwrap_or(per_request),
            per_unit: amount(Part::Size)?,
            unit: self.unit,
            is_ceiling: ceiling.is_some(),
        };
        let (cached, output) = (given(Part::Cached)?.unwrap_or(input), amount(Part::Output)?);
        let rates = self.has_rates().then_some(Rates { per_request, input, cached, output });
        let is_flat = !price.is_ceiling && !price.is_metered();
        let exact =
            given(Part::Exact)?.or(is_flat.then_some(per_request)).filter(|it| !it.is_zero());
        match price.of(1).is_zero() {
            true if rates.is_some() || exact.is_some() => Err(format!(
                "{} would be free over a channel: give it a price above zero",
                self.pattern
            )),
            true => Ok(None),
            false => Ok(Some(Tariff { price, rates, exact })),
        }
    }
}

impl Tariff {
    /// Whether every response costs at least as much under this tariff as under `other`.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let (a, b, gigabyte) = (self.price, other.price, Unit::Gigabyte.bytes());
        self == other
            || (a.asset == b.asset
                && !a.is_ceiling
                && a.per_request >= b.per_request
                && a.of_bytes(gigabyte) >= b.of_bytes(gigabyte)
                && self.exact.is_none_or(|exact| other.exact.is_some_and(|least| exact >= least)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Address, Token};

    fn tariff(price: &str) -> Result<Tariff, String> {
        let units = [Token::new(Address([1; 20]), "USDC".into(), 6)].into_iter().collect();
        Ok(format!("/*={price}").parse::<Rule>()?.tariff(&units)?.unwrap())
    }

    #[test]
    fn tokens_are_priced_by_the_million_and_rounded_up_once() {
        for price in [
            "upto 0.05usdc + input 0.15usdc/Mtok + output 0.6usdc/Mtok",
            "Input 0.15 USDC / MTok, output 0.6USDC/mtok, up to 0.05\u{a0}usdc\r\n",
        ] {
            let Tariff { price, rates, exact } = tariff(price).unwrap();
            assert_eq!((price.per_request, price.is_ceiling, exact), (50_000.into(), true, None));
            assert_eq!(rates.unwrap().cost(7, 3, 4), 4.into());
        }
        let all = "upto 1usdc + 5 + input 2usdc/Mtok + cached 1usdc/Mtok + output 0/Mtok + exact 9";
        let Tariff { rates, exact, .. } = tariff(all).unwrap();
        assert_eq!((rates.unwrap().cost(100, 10, 1000), exact), (215.into(), Some(9.into())));
    }

    #[test]
    fn only_a_flat_price_is_offered_to_exact_buyers_unasked() {
        let prices = ["0.01usdc", "0.01usdc + exact 0", "0.02usdc/GB", "upto 1usdc"];
        assert_eq!(
            prices.map(|it| tariff(it).unwrap().exact),
            [Some(10_000.into()), None, None, None]
        );
    }

    #[test]
    fn a_doubtful_price_is_refused() {
        for (price, fault) in [
            ("1/kib", "per request, byte, kB"),
            ("1+2", "once at most"),
            ("1/kB+2/MB", "once at most"),
            ("1dai", "not a unit"),
            ("upto 1usdc + 1wei", "whole price"),
            ("upto 1usdc + 1/MB", "by size"),
            ("upto 1usdc/GB", "for one request"),
            ("input 1/Mtok + output 1/Mtok", "upto"),
            ("upto 9 + input 1/Mtok", "both"),
            ("upto 9 + input 1 + output 1", "for a million"),
            ("upto 1usdc + input 1wei/Mtok + output 1/Mtok", "the asset here"),
            ("exact 1usdc", "free over a channel"),
        ] {
            let error = tariff(price).unwrap_err();
            assert!(error.contains(fault), "{price}: {error}");
        }
    }
}
