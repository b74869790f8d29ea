//! The handle's side of x402 purchases: it checks the wallet before the core signs a transfer, and
//! asks the chain whether each expired one was used.

use tokio::time::{sleep, timeout};

use super::Handle;
use crate::{chain::WalletError, prelude::*};

const BALANCE_WITHIN: Duration = Duration::from_secs(5);
/// The pause between looks at an expired transfer is the time since its expiry, within these limits.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

impl Handle {
    /// The name and the version in the EIP-712 domain of an allowed token that implements EIP-3009.
    #[doc(hidden)]
    pub fn domain_of(&self, asset: Address) -> Option<[String; 2]> {
        let domain = self.wallet.domains().into_iter().find(|domain| domain.asset == asset)?;
        Some([domain.name, domain.version])
    }

    /// Signs a transfer from the wallet, within the caller's limits.
    #[doc(hidden)]
    pub async fn sign_transfer(&self, params: SignTransfer) -> Result<Authorization, Error> {
        let SignTransfer { asset, amount, .. } = params;
        let silent = WalletError::Unavailable("the chain provider does not answer".into());
        let funds = timeout(BALANCE_WITHIN, self.wallet.funds(asset, &[])).await;
        let available = funds.unwrap_or(Err(silent))?.own.spare();
        if available < amount {
            let [held, asked] = self.symbols.show_all([available, amount], asset);
            let message = format!("the wallet has {held} on chain, less than the {asked} to pay");
            let error = Error::new(ErrorKind::InsufficientFunds, message).with("asset", asset);
            return Err(error.with("available", available).with("amount", amount));
        }
        // In a task of its own, so that the transfer is followed even if the caller has gone.
        let engine = self.clone();
        let signing = tokio::spawn(async move {
            let signed = engine.call(Request::SignTransfer(params.into())).await;
            engine.new_debit.notify_one();
            signed
        });
        signing.await.map_err(|_| Error::shutting_down())?
    }

    /// Runs until the engine stops. A node runs it once, with the operator's handle.
    #[doc(hidden)]
    pub async fn settle_debits(&self) {
        let mut ended = Vec::new();
        while let Ok(next) = self.call::<Vec<Debit>>(Request::EndDebits(ended)).await {
            ended = self.await_expiry(next).await;
        }
    }

    /// Gives the debits that have ended, or none once it is time to list them again.
    async fn await_expiry(&self, debits: Vec<Debit>) -> Vec<(Debit, bool)> {
        let Some(first) = debits.first() else {
            self.new_debit.notified().await;
            return Vec::new();
        };
        let (now, expiry) = (Timestamp::now().0, first.valid_before.saturating_mul(1000));
        if now < expiry {
            timeout(Duration::from_millis(expiry - now), self.new_debit.notified()).await.ok();
            return Vec::new();
        }
        let uses = self.wallet.were_used(&debits).await.unwrap_or_else(|error| {
            tracing::debug!(%error, "cannot follow an x402 purchase");
            Vec::new()
        });
        // A busy buyer's transfers expire one after another, and are looked at in groups.
        if uses.len() < debits.len() {
            let overdue = Duration::from_millis(if uses.is_empty() { now - expiry } else { 0 });
            sleep(overdue.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
        debits.into_iter().zip(uses).collect()
    }
}
