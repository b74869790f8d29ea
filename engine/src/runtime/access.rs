//! The handle's side of access tokens: making one, and acting for one. It reads the copy of the
//! tokens that the engine's thread publishes after each commit.

use super::Handle;
use crate::{
    grant::{Grant, Grants, check_expiry, revoked, token_id},
    prelude::*,
};

/// An expiry is on the wall clock, which may jump while a task sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

/// A token that a caller has presented. It watches the engine's tokens, to notice its own revocation.
#[derive(Debug, Clone)]
pub struct Pass {
    pub(super) hash: Hash,
    grant: Grant,
    grants: watch::Receiver<Grants>,
}

impl Pass {
    /// Refuses `what` unless the token is still valid and has one of the scopes, or `admin`.
    pub fn check(&self, what: &str, scopes: &[Scope]) -> Result<(), Error> {
        self.check_valid()?;
        Scope::check(&self.grant.scopes, scopes, what)
    }

    fn check_valid(&self) -> Result<(), Error> {
        if !self.grants.borrow().all.contains_key(&self.hash) {
            return Err(revoked());
        }
        check_expiry(self.grant.expires_at, Timestamp::now().0)
    }

    async fn lapsed(&self) -> Error {
        let mut grants = self.grants.clone();
        loop {
            if let Err(error) = self.check_valid() {
                return error;
            }
            let left = self.grant.expires_at.map(|at| at.0.saturating_sub(Timestamp::now().0));
            let pause = left.map_or(LONGEST_SLEEP, Duration::from_millis).min(LONGEST_SLEEP);
            tokio::select! {
                Ok(()) = grants.changed() => {}
                () = tokio::time::sleep(pause) => {}
            }
        }
    }
}

impl Handle {
    /// Makes a token. Its secret is in this answer and nowhere else.
    pub async fn create_token(&self, params: CreateToken) -> Result<CreatedToken, Error> {
        let secret = Hash(rand::random()).to_string().replacen("0x", "nitro_", 1);
        let hash = keccak(secret.as_bytes());
        let token: AccessToken = self.call(Request::CreateToken { params, hash }).await?;
        let is_retry = token.token_id != token_id(hash);
        Ok(CreatedToken { token, secret: (!is_retry).then_some(secret) })
    }

    #[doc(hidden)]
    pub async fn get_access(&self) -> Result<Access, Error> {
        let token: Option<AccessToken> = match &self.pass {
            Some(pass) => Some(self.call(Request::GetToken(pass.hash)).await?),
            None => None,
        };
        let held = token.as_ref().map(|token| token.scopes.clone());
        let held = held.filter(|scopes| !scopes.contains(&Scope::Admin));
        Ok(Access { scopes: held.unwrap_or(Scope::ALL.into()), token })
    }

    /// A handle that calls with the token whose secret has this hash. None if there is no such token.
    #[doc(hidden)]
    pub fn acting_for(&self, hash: Hash) -> Option<Result<Self, Error>> {
        let grant = self.grants.borrow().all.get(&hash)?.clone();
        let pass = Pass { hash, grant, grants: self.grants.clone() };
        Some(pass.check_valid().map(|()| Self { pass: Some(pass), ..self.clone() }))
    }

    /// None for the operator's handle.
    #[doc(hidden)]
    pub fn pass(&self) -> Option<&Pass> {
        self.pass.as_ref()
    }

    /// Waits until this handle's token is revoked or expires, which the operator's never does.
    #[doc(hidden)]
    pub async fn lapsed(&self) -> Error {
        match &self.pass {
            Some(pass) => pass.lapsed().await,
            None => std::future::pending().await,
        }
    }

    #[doc(hidden)]
    pub fn has_had_tokens(&self) -> bool {
        self.grants.borrow().has_had_any
    }

    #[doc(hidden)]
    pub async fn until_it_has_tokens(&self) {
        if self.grants.clone().wait_for(|grants| grants.has_had_any).await.is_err() {
            std::future::pending().await
        }
    }
}
