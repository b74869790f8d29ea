//! The handle's side of the sales whose money moves on chain: x402 authorizations, and refunds from
//! the wallet. It owns the reservations, which are in memory only. The core stores everything else.

mod authorizations;
mod following;
mod refunds;
mod reservations;

use std::sync::{Mutex, MutexGuard, PoisonError};

use nitro_protocols::gas::Gas;
use tokio::sync::Notify;

use self::reservations::Reservations;
use super::Handle;
use crate::{chain::GasBudget, prelude::*};

const WEI_PER_COIN: u64 = 1_000_000_000_000_000_000;
/// A little above the gas limit that the node names for USDC's `transferWithAuthorization`.
const COLLECTION_GAS: u64 = 140_000;

/// What every handle of one engine shares about sales.
#[derive(Default)]
pub(super) struct Till {
    reservations: Mutex<Reservations>,
    /// Wakes [`Handle::settle_sales`].
    new_work: Notify,
    /// The sales whose authorization would fail now. It also signals any other change of a sale.
    failing: watch::Sender<BTreeSet<u64>>,
    /// Held while a refund is given to the wallet, so that only one task judges the wallet's answer.
    repaying: tokio::sync::Mutex<()>,
}

impl Till {
    fn reservations(&self) -> MutexGuard<'_, Reservations> {
        self.reservations.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Selling {
    fn coin_price(&self, asset: Address) -> Option<Amount> {
        self.coin_prices.iter().find(|(token, _)| *token == asset).map(|(_, price)| *price)
    }
}

impl Handle {
    /// The key for a seller's challenges, and the tokens that x402 buyers can pay in.
    pub async fn get_seller_terms(&self) -> Result<SellerTerms, Error> {
        let selling: Selling = self.call(Request::GetSelling).await?;
        let gas = selling.million_gas.map(|per_million| Gas { per_million, ..Gas::default() });
        let exact = self.wallet.domains().into_iter().map(|domain| {
            let least_price = gas.zip(selling.coin_price(domain.asset)).map(|(gas, price)| {
                gas.cost(COLLECTION_GAS).times_ratio_up(price, WEI_PER_COIN.into())
            });
            ExactTerms {
                asset: domain.asset,
                name: domain.name,
                version: domain.version,
                least_price,
            }
        });
        Ok(SellerTerms { challenge_key: selling.challenge_key, exact: exact.collect() })
    }

    /// The gas that an authorization is worth.
    async fn gas_budget(&self, authorization: &Authorization) -> Result<GasBudget, Error> {
        let selling: Selling = self.call(Request::GetSelling).await?;
        let Some(price) = selling.coin_price(authorization.asset) else {
            let message = "the node cannot weigh this token against gas: give it a --coin-price";
            return Err(Error::new(ErrorKind::NotWorthGas, message));
        };
        let scaled = authorization.value.checked_mul(WEI_PER_COIN.into());
        let most = scaled.and_then(|it| it.checked_div(price)).unwrap_or(Amount::MAX);
        Ok(GasBudget { most, ledgers: self.defended().await? })
    }

    /// Makes a call that leaves work for [`Self::settle_sales`]. It runs in a task of its own, so that
    /// the work is taken up even if the caller has gone.
    async fn store_work(&self, request: Request) -> Result<Sale, Error> {
        let engine = self.clone();
        let stored = tokio::spawn(async move {
            let sale = engine.call(request).await;
            engine.till.new_work.notify_one();
            sale
        });
        stored.await.map_err(|_| Error::shutting_down())?
    }

    async fn settle(&self, step: Settlement) -> Result<Sale, Error> {
        self.call(Request::Settle(step)).await
    }
}
