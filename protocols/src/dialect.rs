//! Names the two peer protocols. What differs between them is in `ledger::go_nitro` and
//! `payment::go_nitro`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{ids::Address, text::trim};

/// The peer protocol and outcome layout that a node uses with all its peers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Dialect {
    #[default]
    Native,
    /// That of go-nitro, whose payment channels cannot be enforced on chain.
    GoNitro,
}

impl Dialect {
    /// go-nitro's payment channels name the zero address as their app, which no native one can.
    pub(crate) fn of_payment_app(app: Address) -> Self {
        if app == Address::ZERO { Self::GoNitro } else { Self::Native }
    }

    pub fn is_native(&self) -> bool {
        *self == Self::Native
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Native => "native",
            Self::GoNitro => "go-nitro",
        })
    }
}

impl FromStr for Dialect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match &*trim(text).to_lowercase().replace(['-', '_'], "") {
            "native" => Ok(Self::Native),
            "gonitro" => Ok(Self::GoNitro),
            _ => Err("a dialect is native or go-nitro".into()),
        }
    }
}
