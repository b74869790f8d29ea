//! The calls by which a seller takes an x402 `exact` payment: reserve, and then release, or store and collect.
//!
//! Once its collection has begun an authorization may reach the chain at any time, whatever a facilitator or a
//! provider says. So the seller is told to refuse the response only if the chain itself shows that
//! the transfer would fail. In every other case the buyer is served, and the risk is the seller's.

use tokio::time::{Instant, timeout, timeout_at};

use super::Handle;
use crate::{
    chain::{Fate, WalletError},
    prelude::*,
};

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

/// Withholds a sale if it is dropped while it names one, as when the seller's connection closes.
struct Unanswered(Option<(Handle, u64)>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some((engine, sale_id)) = self.0.take() {
            let step = Settlement::Deliver { sale_id, delivery: Delivery::Withheld };
            tokio::spawn(async move { engine.settle(step).await });
        }
    }
}

impl Handle {
    /// Checks an x402 authorization on chain, and keeps other requests from using it.
    pub async fn reserve_authorization(
        &self,
        params: ReserveAuthorization,
    ) -> Result<Reservation, Error> {
        let ReserveAuthorization { authorization, hold, by_others } = params;
        if self.collection_of(&authorization.request_id()).await?.is_some() {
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

    /// Checks an x402 authorization again, and stores it as a sale, so that it buys nothing else.
    pub async fn store_authorization(&self, params: StoreAuthorization) -> Result<Sale, Error> {
        let (authorization, hold) = (&params.authorization, keccak(params.hold.as_bytes()));
        match self.collection_of(&authorization.request_id()).await? {
            Some((_, earlier)) if earlier.hold != hold => return Err(Error::authorization_used()),
            Some((sale_id, _)) => return self.get_sale(GetSale::new(sale_id)).await,
            None => {}
        }
        let reserved_at = self.till.reservations().checked_at(authorization, hold);
        let block = match (self.reserve(authorization, hold, params.by_others).await, reserved_at) {
            // A facilitator that was only asked to verify it may have sent it already.
            (Err(error), Some(block)) if error.kind == ErrorKind::InvalidAuthorization => {
                match timeout(CHECK_WITHIN, self.wallet.fate(authorization, block)).await {
                    Ok(Ok(Fate::Paid { .. })) => block,
                    _ => return Err(error),
                }
            }
            (checked, _) => checked?,
        };
        self.store_work(Request::Settle(Settlement::Begin { params: params.into(), block })).await
    }

    /// Takes a stored authorization to the chain. The request is to be served unless the node refuses
    /// this call or the sale is `Unpaid`, and so also if its answer is lost.
    pub async fn collect_authorization(&self, params: CollectAuthorization) -> Result<Sale, Error> {
        self.collect(params.sale_id, Delivery::Promised, params.wait_ms).await
    }

    /// The same, for a seller that serves the request only if it gets the answer.
    #[doc(hidden)]
    pub async fn collect_if_answered(&self, sale_id: u64) -> Result<Sale, Error> {
        let mut unanswered = Unanswered(Some((Self { pass: None, ..self.clone() }, sale_id)));
        let sale = self.collect(sale_id, Delivery::OnAnswer, None).await?;
        if let Some((engine, _)) = unanswered.0.take() {
            engine.settle(Settlement::Deliver { sale_id, delivery: Delivery::Promised }).await?;
        }
        Ok(sale)
    }

    async fn collect(
        &self,
        sale_id: u64,
        delivery: Delivery,
        wait_ms: Option<u64>,
    ) -> Result<Sale, Error> {
        let sale = self.settle(Settlement::Deliver { sale_id, delivery }).await?;
        // From here on it may land, so only a node that is stopping may fail the call.
        let engine = Self { pass: None, ..self.clone() };
        engine.offer(&sale.request_id).await?;
        let wait = Duration::from_millis(wait_ms.unwrap_or(u64::MAX).min(LONGEST_WAIT_MS));
        engine.await_block(sale_id, wait).await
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
        request_id: &str,
    ) -> Result<Option<(u64, Collection)>, Error> {
        let found: Option<Box<_>> = self.call(Request::GetCollection(request_id.into())).await?;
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
            self.till.reservations().note_check(authorization, block);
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
