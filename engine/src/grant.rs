//! What an access token allows, as the core publishes it to the runtime. It holds no state.

use crate::prelude::*;

/// What a token allows. It never changes.
#[derive(Debug, Clone)]
pub(crate) struct Grant {
    pub(crate) scopes: Vec<Scope>,
    pub(crate) expires_at: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub(crate) struct Grants {
    /// By the hash of each token's secret.
    pub(crate) all: HashMap<Hash, Grant>,
    /// Whether a token was ever created. If so, calls need a token even after the last one has been
    /// revoked.
    pub(crate) has_had_any: bool,
}

pub(crate) fn token_id(hash: Hash) -> String {
    hash.0[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn revoked() -> Error {
    Error::new(ErrorKind::Unauthorized, "the token has been revoked")
}

pub(crate) fn check_expiry(expires_at: Option<Timestamp>, now: Millis) -> Result<(), Error> {
    let Some(at) = expires_at.filter(|at| at.0 <= now) else { return Ok(()) };
    Err(Error::new(ErrorKind::Unauthorized, format!("the token expired at {at}")))
}
