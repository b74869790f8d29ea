//! The calls by which a seller takes an x402 `exact` payment: reserve, then release or collect.
//!
//! Once an authorization is stored it may reach the chain at any time, whatever a facilitator or a
//! provider says. So the seller is told to refuse the response only if the chain itself shows that
//! the transfer would fail. In every other case the buyer is served, and the risk is the seller's.

use tokio::time::{Instant, timeout, timeout_at};

use super::Handle;
use crate::{chain::WalletError, prelude::*};

/// An authorization must outlast its collection by this much, or a buyer could let it expire while
/// its transaction waits for a block.
const LEAST_SECONDS_LEFT: u64 = 45;
/// It is remembered until it expires, so that must not be too far off.
const MOST_SECONDS_LEFT: u64 = 86_400;
const CHECK_WITHIN: Duration = Duration::from_secs(5);
/// Well below the timeouts of proxies, which would drop a response that has been paid for.
const LONGEST_WAIT_MS: u64 = 20_000;

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidAuthorization, message)
}

impl Handle {
    /// Checks an x402 authorization on chain, and keeps other requests from using it.
    pub async fn reserve_authorization(
        &self,
        params: ReserveAuthorization,
    ) -> Result<Reservation, Error> {
        let ReserveAuthorization { authorization, hold, by_others } = params;
        if self.collection_of(&authorization).await?.is_some() {
            return Err(Error::authorization_used());
        }
        self.reserve(&authorization, keccak(hold.as_bytes()), by_others).await?;
        Ok(Reservation { request_id: authorization.request_id() })
    }

    /// Frees a reserved authorization, because its request was not served.
    pub async fn release_authorization(
        &self,
        params: ReleaseAuthorization,
    ) -> Result<Reservation, Error> {
        self.till.reservations().release(&params.request_id, keccak(params.hold.as_bytes()));
        Ok(Reservation { request_id: params.request_id })
    }

    /// Takes an x402 authorization to the chain. The request is to be served unless this fails or
    /// the sale is `Unpaid`.
    pub async fn collect_authorization(&self, params: CollectAuthorization) -> Result<Sale, Error> {
        let wait = Duration::from_millis(params.wait_ms.unwrap_or(u64::MAX).min(LONGEST_WAIT_MS));
        let hold = keccak(params.hold.as_bytes());
        let sale_id = match self.collection_of(&params.authorization).await? {
            Some((_, earlier)) if earlier.hold != hold => return Err(Error::authorization_used()),
            Some((sale_id, _)) => sale_id,
            None => {
                let block = self.reserve(&params.authorization, hold, params.by_others).await?;
                let begin = Settlement::Begin { params: Box::new(params), block };
                self.store_work(Request::Settle(begin)).await?.sale_id
            }
        };
        // The authorization is stored, so from here on only a node that is stopping may fail the call.
        Self { pass: None, ..self.clone() }.await_block(sale_id, wait).await
    }

    async fn await_block(&self, sale_id: u64, wait: Duration) -> Result<Sale, Error> {
        let (deadline, mut failing) = (Instant::now() + wait, self.till.failing.subscribe());
        loop {
            let would_fail = failing.borrow_and_update().contains(&sale_id);
            let sale = match would_fail && !wait.is_zero() {
                true => self.settle(Settlement::Withhold { sale_id }).await?,
                false => self.get_sale(GetSale::new(sale_id)).await?,
            };
            let is_known = sale.status != SaleStatus::Collecting;
            if is_known || timeout_at(deadline, failing.changed()).await.is_err() {
                return Ok(sale);
            }
        }
    }

    pub(super) async fn collection_of(
        &self,
        authorization: &Authorization,
    ) -> Result<Option<(u64, Collection)>, Error> {
        let found: Option<Box<_>> =
            self.call(Request::GetCollection(authorization.request_id())).await?;
        Ok(found.map(|found| *found))
    }

    /// Reserves and checks an authorization, and gives a block at which it is unused.
    async fn reserve(
        &self,
        authorization: &Authorization,
        hold: Hash,
        by_others: Option<bool>,
    ) -> Result<u64, Error> {
        let checked = async {
            let now = Timestamp::now().0;
            check_times(authorization, now / 1000)?;
            let budget = match by_others {
                Some(true) => None,
                _ => Some(self.gas_budget(authorization).await?),
            };
            self.till.reservations().reserve(authorization, hold, now)?;
            let checked = self.wallet.check_authorization(authorization, budget.as_ref());
            let silent = WalletError::Unavailable("the chain provider does not answer".into());
            let (block, balance) = match timeout(CHECK_WITHIN, checked).await.unwrap_or(Err(silent))
            {
                Err(WalletError::Invalid(reason)) => return Err(invalid(reason)),
                checked => checked?,
            };
            if self.till.reservations().promised(authorization) > balance {
                let message =
                    "the payer's balance does not cover this and its other payments under way";
                return Err(Error::new(ErrorKind::Busy, message));
            }
            Ok(block)
        };
        checked
            .await
            .inspect_err(|_| self.till.reservations().release(&authorization.request_id(), hold))
    }
}

fn check_times(authorization: &Authorization, now_seconds: u64) -> Result<(), Error> {
    let left = authorization.valid_before.saturating_sub(now_seconds);
    if (LEAST_SECONDS_LEFT..=MOST_SECONDS_LEFT).contains(&left) {
        return Ok(());
    }
    Err(invalid(format!(
        "the authorization expires in {left} s, and must have {LEAST_SECONDS_LEFT} s to a day left"
    )))
}
