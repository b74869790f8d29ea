//! Access tokens: what each may do, until when, and how much it may pay.

use std::{fmt, str::FromStr};

use nitro_protocols::{Address, Amount};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Error, ErrorKind, Seconds, Timestamp, params::exact, schema};

/// A group of methods that a token may call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Scope {
    Read,
    Receive,
    Pay,
    /// May call every method.
    Admin,
}

impl Scope {
    pub(crate) const ALL: [Self; 4] = [Self::Read, Self::Receive, Self::Pay, Self::Admin];

    /// Refuses `what` unless `held` has one of the `wanted` scopes, or `admin`.
    pub(crate) fn check(held: &[Self], wanted: &[Self], what: &str) -> Result<(), Error> {
        if held.iter().any(|scope| *scope == Self::Admin || wanted.contains(scope)) {
            return Ok(());
        }
        let names: Vec<_> = wanted.iter().map(Self::to_string).collect();
        let message = format!("{what} needs a token with the scope {}", names.join(" or "));
        Err(Error::new(ErrorKind::Forbidden, message).with("scopes", wanted))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_named = |scope: &Self| scope.to_string().eq_ignore_ascii_case(text.trim());
        let found = Self::ALL.into_iter().find(is_named);
        found.ok_or_else(|| "a scope is one of read, receive, pay, admin".into())
    }
}

impl<'de> Deserialize<'de> for Scope {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

params! {
    /// The most that a token may pay or lock of one asset, in all.
    SpendingLimit {
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        /// The native asset by default.
        asset: Address,
    }

    CreateToken {
        /// 1 to 64 characters. No two tokens share a name.
        name: String,
        scopes: Vec<Scope>,
        ;
        expires_in: Seconds,
        expires_at: Timestamp,
        /// By default the token may pay without limit. With limits, it may pay only in their assets.
        limits: Vec<SpendingLimit>,
        idempotency_key: String,
    }

    RevokeToken { token_id: String, ; idempotency_key: String, }
}

objects! {
    /// A token without its secret.
    #[derive(Debug)]
    AccessToken {
        token_id: String,
        name: String,
        scopes: Vec<Scope>,
        expires_at: Option<Timestamp>,
        /// Null if it may pay without limit.
        limits: Option<Vec<Allowance>>,
        created_at: Timestamp,
        updated_at: Timestamp,
    }

    /// A spending limit, and how much of it is used.
    #[derive(Debug, Copy)]
    Allowance {
        asset: Address,
        amount: Amount,
        spent: Amount,
        /// The unspent funds of the channels that the token has opened. They count until those end.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        locked: Amount,
    }
}

impl Allowance {
    /// What the token may still pay or lock.
    pub fn left(&self) -> Amount {
        self.amount.saturating_sub(self.spent).saturating_sub(self.locked)
    }
}

objects! {
    CreatedToken {
        token: AccessToken,
        /// What its holder sends. The node does not keep it, so a retry's answer has null.
        secret: Option<String>,
    }
}

impl fmt::Debug for CreatedToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CreatedToken").field("token", &self.token).finish_non_exhaustive()
    }
}

objects! {
    /// What the caller may do.
    #[derive(Debug)]
    Access {
        /// For a token with `admin`, all four.
        scopes: Vec<Scope>,
        /// Null for `admin.token`.
        token: Option<AccessToken>,
    }
}
