//! A price per request and by size, and what a response costs at it.

use nitro_engine::api::{Address, Amount};
use serde::{Deserialize, Serialize};

/// What an amount is the price of. A kilobyte is 1,000 bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    #[default]
    Request,
    Byte,
    Kilobyte,
    Megabyte,
    Gigabyte,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Price {
    pub asset: Address,
    pub per_request: Amount,
    /// For each `unit` of the response's body.
    pub per_unit: Amount,
    pub unit: Unit,
    /// `per_request` is the most that a request can cost.
    pub is_ceiling: bool,
}

impl Unit {
    pub const SIZES: [Self; 4] = [Self::Byte, Self::Kilobyte, Self::Megabyte, Self::Gigabyte];

    pub fn bytes(self) -> u64 {
        match self {
            Self::Request | Self::Byte => 1,
            Self::Kilobyte => 1_000,
            Self::Megabyte => 1_000_000,
            Self::Gigabyte => 1_000_000_000,
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Byte => "byte",
            Self::Kilobyte => "kB",
            Self::Megabyte => "MB",
            Self::Gigabyte => "GB",
        }
    }
}

impl Price {
    /// Whether the response's size counts.
    pub fn is_metered(self) -> bool {
        !self.per_unit.is_zero()
    }

    /// The cost of so many bytes, rounded up, without the price per request.
    pub fn of_bytes(self, bytes: u64) -> Amount {
        self.per_unit.times_ratio_up(bytes.into(), self.unit.bytes().into())
    }

    /// The cost of a request whose response has so many bytes.
    pub fn of(self, bytes: u64) -> Amount {
        self.per_request.saturating_add(self.of_bytes(bytes))
    }

    /// How many bytes `amount` buys.
    pub fn bytes_for(self, amount: Amount) -> u64 {
        let scaled = amount.checked_mul(self.unit.bytes().into()).unwrap_or(Amount::MAX);
        scaled.checked_div(self.per_unit).and_then(Amount::to_u64).unwrap_or(u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_of_the_smallest_unit_is_rounded_up_and_buys_what_it_cost() {
        let price = Price { per_unit: 20_000.into(), unit: Unit::Gigabyte, ..Price::default() };
        let costs = [0, 1, 50_000, 50_001, 1_000_000_000].map(|bytes| price.of_bytes(bytes));
        assert_eq!(costs, [0, 1, 1, 2, 20_000].map(Amount::from));
        assert_eq!(price.bytes_for(2.into()), 100_000);
        assert_eq!(Price { per_unit: Amount::MAX, ..price }.of_bytes(2), Amount::MAX);
    }
}
