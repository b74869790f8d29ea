//! Access tokens: what each may do, until when, and how much it may pay.

use std::{fmt, str::FromStr};

use nitro_protocols::{Address, Amount};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{
    Error, ErrorKind, Seconds, Timestamp,
    params::{exact, exact_or_null},
    schema,
};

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

named_enum! {
    /// A span of the calendar in UTC. A week starts on Monday.
    Period, "a period" { Hour, Day, Week, Month, }
}

named_enum! {
    ApprovalStatus, "an approval's status" { Pending, Approved, Denied, }
}

params! {
    /// The most that a token may pay or lock of one asset.
    SpendingLimit {
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        /// The native asset by default.
        asset: Address,
        /// The limit renews at the start of each such period. By default it never does.
        period: Period,
        /// The most for one payment, or for one request with its top-ups.
        #[serde(default, deserialize_with = "exact_or_null")]
        max_payment: Amount,
        /// A payment above this needs the approval of the node's owner.
        #[serde(default, deserialize_with = "exact_or_null")]
        ask_above: Amount,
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
        /// It may pay nobody else. Needs `limits`.
        payees: Vec<Address>,
        /// It may pay only for requests to these, like `api.example.com` or `*.example.com`. Needs
        /// `limits`.
        hosts: Vec<String>,
        idempotency_key: String,
    }

    RevokeToken { token_id: String, ; idempotency_key: String, }

    DecideApproval {
        approval_id: String,
        /// True lets the token make the payment, once.
        approve: bool,
        ;
        idempotency_key: String,
    }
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
        #[serde(default, skip_serializing_if = "Option::is_none")]
        payees: Option<Vec<Address>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hosts: Option<Vec<String>>,
        /// The payments that it has asked to make, and has not made.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        approvals: Vec<Approval>,
        created_at: Timestamp,
        updated_at: Timestamp,
    }

    /// A spending limit, and how much of it is used.
    #[derive(Debug, Copy)]
    Allowance {
        asset: Address,
        amount: Amount,
        /// In the current period, if it has one.
        spent: Amount,
        /// The unspent funds of the channels that the token has opened. They count until those end.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        locked: Amount,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        period: Option<Period>,
        /// When `spent` next returns to zero.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        renews_at: Option<Timestamp>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max_payment: Option<Amount>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ask_above: Option<Amount>,
    }

    /// A token's request to make one payment above its `askAbove`.
    #[derive(Debug)]
    Approval {
        approval_id: String,
        status: ApprovalStatus,
        payee: Address,
        asset: Address,
        /// The most that the payment may come to.
        amount: Amount,
        /// What the token says it is buying, without the query.
        url: Option<String>,
        expires_at: Timestamp,
    }
}

impl AccessToken {
    pub fn limit_for(&self, asset: Address) -> Option<&Allowance> {
        self.limits.iter().flatten().find(|limit| limit.asset == asset)
    }

    /// Whether it may pay for a request to `host`, which is in the form that a parsed URL has.
    pub fn allows_host(&self, host: &str) -> bool {
        let host = host.strip_suffix('.').unwrap_or(host);
        let covers = |allowed: &String| match allowed.strip_prefix('*') {
            Some(suffix) => host.ends_with(suffix),
            None => host == allowed,
        };
        self.hosts.as_ref().is_none_or(|hosts| hosts.iter().any(covers))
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
