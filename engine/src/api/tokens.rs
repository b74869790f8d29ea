//! Access tokens: what each may do, until when, and how much it may pay.

use std::{fmt, str::FromStr};

use nitro_protocols::{Address, Amount};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{
    Error, ErrorKind, Seconds, Timestamp,
    params::{exact, params},
};

/// A group of methods that a token may call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Scope {
    Read,
    Receive,
    Pay,
    /// It includes the others.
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
}

params! {
    CreateToken {
        /// No two tokens share one.
        name: String,
        scopes: Vec<Scope>,
        ;
        expires_in: Seconds,
        expires_at: Timestamp,
        /// Left out, it may pay without limit. Given, it may pay no asset but these.
        limits: Vec<SpendingLimit>,
        idempotency_key: String,
    }
}

params! {
    RevokeToken { token_id: String, ; idempotency_key: String, }
}

/// A token without its secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AccessToken {
    pub token_id: String,
    pub name: String,
    pub scopes: Vec<Scope>,
    pub expires_at: Option<Timestamp>,
    /// None if it may pay without limit.
    pub limits: Option<Vec<Allowance>>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// A spending limit, and how much of it is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Allowance {
    pub asset: Address,
    pub amount: Amount,
    pub spent: Amount,
    /// The unspent funds of the channels that the token has opened. They count until those end.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub locked: Amount,
}

impl Allowance {
    /// What the token may still pay or lock.
    pub fn left(&self) -> Amount {
        self.amount.saturating_sub(self.spent).saturating_sub(self.locked)
    }
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CreatedToken {
    pub token: AccessToken,
    /// What its holder sends. The node does not keep it, so a retry's answer has none.
    pub secret: Option<String>,
}

impl fmt::Debug for CreatedToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CreatedToken").field("token", &self.token).finish_non_exhaustive()
    }
}

/// What the caller may do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Access {
    /// With those that `admin` includes.
    pub scopes: Vec<Scope>,
    /// None for `admin.token`.
    pub token: Option<AccessToken>,
}
