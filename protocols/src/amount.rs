//! 256-bit amounts whose arithmetic cannot panic or wrap.

use std::{fmt, str::FromStr};

use ethers_core::types::U256;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{
    ids::{Hash, strip_0x},
    text::trim,
};

const MILLION: u64 = 1_000_000;

/// An amount in an asset's smallest unit. In JSON it is a decimal string.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(U256);

/// Text that is not an amount.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ParseAmountError {
    #[error("an amount is a whole number, zero or more, in decimal or 0x hex")]
    NotANumber,
    #[error("an amount must fit in 256 bits")]
    TooLarge,
}

impl Amount {
    pub const ZERO: Self = Self(U256::zero());
    pub const MAX: Self = Self(U256::MAX);

    pub fn is_zero(self) -> bool {
        self.0.is_zero()
    }

    /// [`Amount::is_zero`] by reference, as `skip_serializing_if` needs it.
    pub fn is_nothing(&self) -> bool {
        self.is_zero()
    }

    /// `parts` millionths of the amount, rounded up.
    pub fn millionths(self, parts: u32) -> Self {
        let (whole, rest) = self.0.div_mod(MILLION.into());
        let rest = (rest.low_u64() * u64::from(parts)).div_ceil(MILLION);
        Self(whole.saturating_mul(parts.into())).saturating_add(rest.into())
    }

    /// `self * numerator / denominator`, rounded up. It is the largest amount if the product does not
    /// fit, or if the denominator is zero.
    pub fn times_ratio_up(self, numerator: Self, denominator: Self) -> Self {
        let rounding = denominator.saturating_sub(1.into());
        let product = self.checked_mul(numerator).and_then(|it| it.checked_add(rounding));
        product.and_then(|it| it.checked_div(denominator)).unwrap_or(Self::MAX)
    }

    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0).map(Self)
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }

    pub fn checked_mul(self, other: Self) -> Option<Self> {
        self.0.checked_mul(other.0).map(Self)
    }

    pub fn checked_div(self, other: Self) -> Option<Self> {
        self.0.checked_div(other.0).map(Self)
    }

    pub fn to_u64(self) -> Option<u64> {
        self.0.try_into().ok()
    }

    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// The sum, or [`Amount::MAX`] if it does not fit.
    pub fn saturating_sum(amounts: impl IntoIterator<Item = Self>) -> Self {
        amounts.into_iter().fold(Self::ZERO, Self::saturating_add)
    }

    /// The big-endian ABI word.
    pub fn to_word(self) -> Hash {
        let mut word = [0; 32];
        self.0.to_big_endian(&mut word);
        Hash(word)
    }

    pub fn from_word(word: Hash) -> Self {
        Self(U256::from_big_endian(&word.0))
    }
}

impl From<u64> for Amount {
    fn from(value: u64) -> Self {
        Self(value.into())
    }
}

impl From<U256> for Amount {
    fn from(value: U256) -> Self {
        Self(value)
    }
}

impl From<Amount> for U256 {
    fn from(amount: Amount) -> Self {
        amount.0
    }
}

impl FromStr for Amount {
    type Err = ParseAmountError;

    fn from_str(text: &str) -> Result<Self, ParseAmountError> {
        let text = trim(text);
        let (digits, radix) = strip_0x(text).map_or((text, 10), |digits| (digits, 16));
        if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
            return Err(ParseAmountError::NotANumber);
        }
        match digits.trim_start_matches('0') {
            "" => Ok(Self::ZERO),
            digits => U256::from_str_radix(digits, radix)
                .map(Self)
                .map_err(|_| ParseAmountError::TooLarge),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match u128::try_from(self.0) {
            Ok(small) => fmt::Display::fmt(&small, f),
            Err(_) => fmt::Display::fmt(&self.0, f),
        }
    }
}

impl fmt::Debug for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return serializer.collect_str(self);
        }
        let leading_zero_bytes = self.0.leading_zeros() as usize / 8;
        serializer.serialize_bytes(&self.to_word().0[leading_zero_bytes..])
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AmountVisitor)
    }
}

struct AmountVisitor;

impl de::Visitor<'_> for AmountVisitor {
    type Value = Amount;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an amount: a whole number, zero or more")
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Amount, E> {
        Ok(value.into())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Amount, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Amount, E> {
        if bytes.len() > 32 {
            return Err(E::custom(ParseAmountError::TooLarge));
        }
        Ok(Amount(U256::from_big_endian(bytes)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_and_hex_are_read_to_the_last_bit() {
        assert_eq!(" 0X00fF\n".parse(), Ok(Amount::from(255)));
        assert_eq!("000".parse(), Ok(Amount::ZERO));
        assert_eq!(Amount::MAX.to_string().parse(), Ok(Amount::MAX));
        assert_eq!(format!("{}0", Amount::MAX).parse::<Amount>(), Err(ParseAmountError::TooLarge));
        for text in ["", "0x", "-1", "1.5", "1e3", "1 000", "ff"] {
            assert_eq!(text.parse::<Amount>(), Err(ParseAmountError::NotANumber), "{text}");
        }
    }

    #[test]
    fn both_encodings_round_trip() {
        for amount in [Amount::ZERO, 256.into(), Amount::MAX] {
            let json = serde_json::to_string(&amount).unwrap();
            assert_eq!(json, format!("\"{amount}\""));
            assert_eq!(serde_json::from_str::<Amount>(&json).unwrap(), amount);
            let binary = rmp_serde::to_vec(&amount).unwrap();
            assert_eq!(rmp_serde::from_slice::<Amount>(&binary).unwrap(), amount);
        }
    }
}
