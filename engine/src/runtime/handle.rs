//! The handle that callers use. It queues each call for the engine's thread and waits for the reply,
//! and holds no channel state. Most of its methods are generated from the table in `api/methods.rs`.

use super::{Pass, Subscription, notifier::Attachment, sales::Till};
use crate::{chain::Wallet, figures::Figures, grant::Grants, lane::LaneSender, prelude::*};

/// What a handle puts on the engine's lane for calls.
pub(super) enum Job {
    Call { request: Request, reply: oneshot::Sender<Result<Reply, Error>> },
    Attach { params: Subscribe, reply: oneshot::Sender<Result<Attachment, Error>> },
    Measure { reply: oneshot::Sender<Result<Figures, Error>> },
}

/// Calls a running engine. Clones are cheap.
///
/// An answer comes only once what the call changed is on disk. A call that is dropped after it
/// was first polled may still take effect.
#[derive(Clone)]
pub struct Handle {
    pub(super) jobs: LaneSender<Job>,
    pub(super) wallet: Arc<dyn Wallet>,
    pub(super) grants: watch::Receiver<Grants>,
    pub(super) till: Arc<Till>,
    pub(super) symbols: nitro_protocols::Symbols,
    /// Wakes [`Handle::settle_debits`].
    pub(super) new_debit: Arc<tokio::sync::Notify>,
    /// The token whose scopes and limits apply to its calls. None for the operator.
    pub(super) pass: Option<Pass>,
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}

macro_rules! core_calls {
    (core {$(
        $(#[doc = $doc:literal])* $name:literal $effect:ident for $($scope:ident)|+:
        fn $function:ident($($arg:ident: $params:ty)?) -> $result:ty => $variant:ident;
    )*} $($other_sections:tt)*) => {$(
        $(#[doc = $doc])*
        pub async fn $function(&self $(, $arg: $params)?) -> Result<$result, Error> {
            self.call(Request::$variant $(($arg))?).await
        }
    )*};
}

impl Handle {
    rpc_methods!(core_calls);

    /// How messages write amounts.
    #[doc(hidden)]
    pub fn symbols(&self) -> &nitro_protocols::Symbols {
        &self.symbols
    }

    /// Starts opening a ledger channel, funded on chain.
    pub async fn create_ledger_channel(
        &self,
        params: CreateLedgerChannel,
    ) -> Result<Started, Error> {
        let wallet = self.wallet.depositable(params.asset.unwrap_or_default()).await;
        self.call(Request::CreateLedger { params, wallet }).await
    }

    /// Starts adding to an open ledger, whose payment channels go on meanwhile.
    pub async fn deposit_to_ledger(&self, params: DepositToLedger) -> Result<Started, Error> {
        let wallet = match self.get_ledger_channel(GetChannel::new(params.channel_id)).await {
            Ok(ledger) => self.wallet.depositable(ledger.asset).await,
            Err(_) => None,
        };
        self.call(Request::Deposit { params, wallet }).await
    }

    /// Refuses a request that the caller's token may not buy, so that no channel is opened for it.
    /// Gives what the token's limit leaves, if it has one.
    #[doc(hidden)]
    pub async fn check_purchase(
        &self,
        payee: Address,
        asset: Address,
        request: SignRequest,
    ) -> Result<Option<Amount>, Error> {
        self.call(Request::CheckPurchase { payee, asset, request: request.into() }).await
    }

    /// The most that hubs may keep for this channel, and for the routes that were tried before it.
    #[doc(hidden)]
    pub async fn fees_at_stake(&self, channel: ChannelId) -> Result<Amount, Error> {
        self.call(Request::FeesAtStake(channel)).await
    }

    /// The evicted channels to `payee` that their hubs will replace without a fee.
    #[doc(hidden)]
    pub async fn free_replacements(
        &self,
        payee: Address,
        asset: Address,
    ) -> Result<Vec<nitro_protocols::Eviction>, Error> {
        self.call(Request::FreeReplacements { payee, asset }).await
    }

    /// Counts a voucher at its payee.
    pub async fn receive_voucher(&self, params: ReceiveVoucher) -> Result<Received, Error> {
        self.call(Request::receive_voucher(params)).await
    }

    /// Pays what the channel's credit lacks for a request, and signs that request.
    pub async fn sign_request(&self, params: SignRequest) -> Result<SignedRequest, Error> {
        self.call(Request::sign(params)).await
    }

    /// Spends a channel's credit on a request, once for each request id.
    pub async fn charge(&self, params: Charge) -> Result<Credit, Error> {
        self.call(Request::charge(params)).await
    }

    pub async fn subscribe(&self, params: Subscribe) -> Result<Subscription, Error> {
        let attachment = self.attach(params.clone()).await?;
        Ok(Subscription::new(self.clone(), params, attachment))
    }

    #[doc(hidden)]
    pub async fn figures(&self) -> Result<Figures, Error> {
        self.ask(1, |reply| Job::Measure { reply }).await
    }

    pub(super) async fn attach(&self, params: Subscribe) -> Result<Attachment, Error> {
        self.ask(1, |reply| Job::Attach { params, reply }).await
    }

    pub(super) async fn call<T: TryFrom<Reply>>(&self, request: Request) -> Result<T, Error> {
        let weight = request.weight();
        let request = match &self.pass {
            Some(pass) => Request::By(pass.hash, Box::new(request)),
            None => request,
        };
        let reply = self.ask(weight, |reply| Job::Call { request, reply }).await?;
        // Only an answer stored for another method can be of another type.
        reply.try_into().map_err(|_| {
            Error::new(ErrorKind::IdempotencyConflict, "the key was used with another method")
        })
    }

    async fn ask<T>(
        &self,
        weight: u32,
        job: impl FnOnce(oneshot::Sender<Result<T, Error>>) -> Job,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        self.jobs.send_weighted(job(reply), weight).await.map_err(|_| Error::shutting_down())?;
        answer.await.map_err(|_| Error::shutting_down())?
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    struct Silent;

    #[async_trait::async_trait]
    impl Wallet for Silent {
        async fn balance(&self, _: Address) -> Option<Amount> {
            None
        }
    }

    #[test]
    fn a_step_takes_few_large_lists() {
        let (jobs, queued) = crate::lane::lane(8192);
        let grants = watch::channel(Grants::default()).1;
        let handle = Handle {
            symbols: Default::default(),
            jobs,
            wallet: Arc::new(Silent),
            grants,
            till: Arc::default(),
            new_debit: Arc::default(),
            pass: None,
        };
        for _ in 0..8 {
            handle.list_payment_channels(List::new().limit(1000_usize)).now_or_never();
        }
        assert_eq!((queued.take(2000).len(), queued.len()), (2, 6));
    }
}
