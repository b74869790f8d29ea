//! Creating and revoking tokens.

use nitro_protocols::{Address, Amount, Hash, Millis, text::trim};
use url::Url;

use super::{Tokens, periods::end_of};
use crate::{
    api::{AccessToken, Allowance, CreateToken, Error, ErrorKind, RevokeToken, Scope, Timestamp},
    config::Config,
    core::reply::busy,
    grant::token_id,
};

const MAX_TOKENS: usize = 1000;
const MAX_NAME_CHARS: usize = 64;
const MAX_LISTED: usize = 256;

fn expiry(params: &CreateToken, now: Millis) -> Result<Option<Timestamp>, Error> {
    let at = match (params.expires_in, params.expires_at) {
        (None, None) => return Ok(None),
        (Some(seconds), None) => Timestamp(now.saturating_add(seconds.0.saturating_mul(1000))),
        (None, Some(at)) => at,
        _ => return Err(Error::invalid("give at most one of expiresIn and expiresAt")),
    };
    if at.0 <= now {
        return Err(Error::invalid(format!("the token would expire at {at}, which has passed")));
    }
    Ok(Some(at))
}

impl Tokens {
    pub(crate) fn create_token(
        &mut self,
        config: &Config,
        params: &CreateToken,
        hash: Hash,
        now: Millis,
    ) -> Result<AccessToken, Error> {
        let mut scopes = params.scopes.clone();
        scopes.sort();
        scopes.dedup();
        if scopes.is_empty() {
            return Err(Error::invalid("give at least one scope: read, receive, pay or admin"));
        }
        if self.all().len() >= MAX_TOKENS {
            return Err(busy(
                format!("the node has {MAX_TOKENS} tokens: revoke one first"),
                MAX_TOKENS,
            ));
        }
        let token = AccessToken {
            token_id: token_id(hash),
            name: self.free_name(&params.name)?,
            scopes,
            expires_at: expiry(params, now)?,
            limits: allowances(config, params, now)?,
            payees: listed("payees", params.payees.as_deref(), params)?.map(<[_]>::to_vec),
            hosts: (listed("hosts", params.hosts.as_deref(), params)?)
                .map(|hosts| hosts.iter().map(|typed| host(typed)).collect())
                .transpose()?,
            approvals: Vec::new(),
            created_at: Timestamp(now),
            updated_at: Timestamp(now),
        };
        self.add(hash, token.clone());
        Ok(token)
    }

    fn free_name(&self, name: &str) -> Result<String, Error> {
        let name = name.trim();
        if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) || name.contains(char::is_control)
        {
            let message = format!("a token's name is one line of 1 to {MAX_NAME_CHARS} characters");
            return Err(Error::invalid(message));
        }
        let lower = name.to_lowercase();
        if let Some(other) = self.all().find(|token| token.name.to_lowercase() == lower) {
            let message = format!("there is a token named {name:?} already");
            return Err(Error::invalid(message).with("tokenId", &other.token_id));
        }
        Ok(name.into())
    }

    pub(crate) fn revoke_token(&mut self, params: &RevokeToken) -> Result<AccessToken, Error> {
        // The id is not repeated, since a caller may have given the secret in its place.
        let unknown = || Error::new(ErrorKind::UnknownToken, "there is no token with that id");
        self.remove(&params.token_id.trim().to_ascii_lowercase()).ok_or_else(unknown)
    }
}

fn listed<'a, T>(
    name: &str,
    list: Option<&'a [T]>,
    params: &CreateToken,
) -> Result<Option<&'a [T]>, Error> {
    match list {
        Some(_) if params.limits.is_none() => {
            Err(Error::invalid(format!("a list of {name} needs a spending limit too")))
        }
        Some(list) if !(1..=MAX_LISTED).contains(&list.len()) => {
            Err(Error::invalid(format!("a list has 1 to {MAX_LISTED} {name}")))
        }
        list => Ok(list),
    }
}

/// A host as a parsed URL has it, after any `*.`. A rule for a port or a path is refused, since it
/// would allow more than it says.
fn host(typed: &str) -> Result<String, Error> {
    let name = trim(typed);
    let name = name.split_once("://").map_or(name, |(_, name)| name);
    let (star, name) = name.strip_prefix("*.").map_or(("", name), |name| ("*.", name));
    let url = Url::parse(&format!("https://{name}")).ok();
    let host = url.as_ref().and_then(|url| {
        let host = url.host_str().filter(|host| host.len() <= 253 && !host.contains('*'))?;
        (url.as_str() == format!("https://{host}/")).then_some(host)
    });
    host.map(|host| format!("{star}{}", host.trim_end_matches('.'))).ok_or_else(|| {
        Error::invalid("a host is like api.example.com or *.example.com, with no port or path")
    })
}

fn allowances(
    config: &Config,
    params: &CreateToken,
    now: Millis,
) -> Result<Option<Vec<Allowance>>, Error> {
    let Some(limits) = &params.limits else { return Ok(None) };
    if params.scopes.contains(&Scope::Admin) {
        let why = "a token with the scope admin cannot have a limit: it could make one without";
        return Err(Error::invalid(why));
    }
    if !params.scopes.contains(&Scope::Pay) {
        return Err(Error::invalid("a spending limit needs the scope pay"));
    }
    let mut allowances = Vec::<Allowance>::new();
    for limit in limits {
        let asset = limit.asset.unwrap_or_default();
        if asset != Address::ZERO && !config.tokens.contains(&asset) {
            return Err(Error::invalid(format!("{asset} is not an asset of this node")));
        }
        if allowances.iter().any(|earlier| earlier.asset == asset) {
            return Err(Error::invalid(format!("the asset {asset} has two limits")));
        }
        allowances.push(Allowance {
            asset,
            amount: limit.amount,
            spent: Amount::ZERO,
            locked: Amount::ZERO,
            period: limit.period,
            renews_at: limit.period.map(|period| end_of(period, now)),
            max_payment: limit.max_payment,
            ask_above: limit.ask_above,
        });
    }
    Ok(Some(allowances))
}
