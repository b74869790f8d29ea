//! An amount that may be below zero.

use std::{
    cmp::Ordering,
    fmt,
    ops::{Add, AddAssign, Neg, Sub},
};

use nitro_protocols::Amount;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An amount with a sign, whose arithmetic saturates. In JSON it is a decimal string.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct SignedAmount {
    /// Never set for zero.
    is_negative: bool,
    size: Amount,
}

impl SignedAmount {
    fn new(is_negative: bool, size: Amount) -> Self {
        Self { is_negative: is_negative && !size.is_zero(), size }
    }

    /// How far a figure has moved.
    pub fn between(old: Amount, new: Amount) -> Self {
        Self::from(new) - old.into()
    }

    pub fn is_zero(self) -> bool {
        self.size.is_zero()
    }

    pub fn is_negative(self) -> bool {
        self.is_negative
    }

    /// The amount without its sign.
    pub fn size(self) -> Amount {
        self.size
    }

    /// The amount, or zero if it is below that.
    pub fn gain(self) -> Amount {
        if self.is_negative { Amount::ZERO } else { self.size }
    }
}

impl From<Amount> for SignedAmount {
    fn from(size: Amount) -> Self {
        Self::new(false, size)
    }
}

impl Neg for SignedAmount {
    type Output = Self;

    fn neg(self) -> Self {
        Self::new(!self.is_negative, self.size)
    }
}

impl Add for SignedAmount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (large, small) = if self.size < other.size { (other, self) } else { (self, other) };
        let size = match self.is_negative == other.is_negative {
            true => large.size.saturating_add(small.size),
            false => large.size.saturating_sub(small.size),
        };
        Self::new(large.is_negative, size)
    }
}

impl AddAssign for SignedAmount {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for SignedAmount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(other.neg())
    }
}

impl Ord for SignedAmount {
    fn cmp(&self, other: &Self) -> Ordering {
        self.gain().cmp(&other.gain()).then_with(|| other.size.cmp(&self.size))
    }
}

impl PartialOrd for SignedAmount {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for SignedAmount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for SignedAmount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_negative { "-" } else { "" }, self.size)
    }
}

impl Serialize for SignedAmount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for SignedAmount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let digits = text.strip_prefix('-');
        let size = digits.unwrap_or(&text).parse().map_err(de::Error::custom)?;
        Ok(Self::new(digits.is_some(), size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_adds_orders_and_reads_as_an_integer_does() {
        let of = |it: i64| serde_json::from_value::<SignedAmount>(it.to_string().into()).unwrap();
        for (a, b) in (-3..=3).flat_map(|a| (-3..=3).map(move |b| (a, b))) {
            assert_eq!((of(a) + of(b), of(a).cmp(&of(b))), (of(a + b), a.cmp(&b)));
            assert_eq!((of(a) - of(b)).to_string(), (a - b).to_string());
        }
    }
}
