//! The handle that callers use.

use std::sync::Arc;

use tokio::sync::{oneshot, watch};

use super::{Pass, Subscription, notifier::Attachment};
use crate::{api::*, chain::Wallet, figures::Figures, grant::Grants, lane::LaneSender};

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
    /// The token that its calls are held to. None for the operator.
    pub(super) pass: Option<Pass>,
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}

impl Handle {
    /// Starts opening a ledger channel, funded on chain.
    pub async fn create_ledger_channel(
        &self,
        params: CreateLedgerChannel,
    ) -> Result<Started, Error> {
        let wallet = self.wallet.depositable(params.asset.unwrap_or_default()).await;
        self.call(Request::CreateLedger { params, wallet }).await
    }

    /// Starts opening a payment channel, funded by the ledgers on its path.
    pub async fn create_payment_channel(
        &self,
        params: CreatePaymentChannel,
    ) -> Result<Started, Error> {
        self.call(Request::CreatePayment(params)).await
    }

    pub async fn close_ledger_channel(&self, params: CloseChannel) -> Result<Started, Error> {
        self.call(Request::CloseLedger(params)).await
    }

    pub async fn close_payment_channel(&self, params: CloseChannel) -> Result<Started, Error> {
        self.call(Request::ClosePayment(params)).await
    }

    /// Starts adding to an open ledger, whose payment channels go on meanwhile.
    pub async fn deposit_to_ledger(&self, params: DepositToLedger) -> Result<Started, Error> {
        let wallet = match self.get_ledger_channel(GetChannel::new(params.channel_id)).await {
            Ok(ledger) => self.wallet.depositable(ledger.asset).await,
            Err(_) => None,
        };
        self.call(Request::Deposit { params, wallet }).await
    }

    /// Starts taking money out of a ledger. The answer names the ledger that replaces it.
    pub async fn withdraw_from_ledger(&self, params: WithdrawFromLedger) -> Result<Started, Error> {
        self.call(Request::Withdraw(params)).await
    }

    /// Asks the hubs what a payment channel would cost.
    pub async fn quote_channel(&self, params: QuoteChannel) -> Result<Quote, Error> {
        self.call(Request::Quote(params)).await
    }

    /// The most that hubs may keep for this channel, and for the routes that were tried before it.
    #[doc(hidden)]
    pub async fn fees_at_stake(&self, channel: ChannelId) -> Result<Amount, Error> {
        self.call(Request::FeesAtStake(channel)).await
    }

    /// What this node offers.
    pub async fn get_terms(&self, params: GetTerms) -> Result<Terms, Error> {
        self.call(Request::GetTerms(params)).await
    }

    /// Overrides this node's terms for one peer, and gives them as they now are.
    pub async fn set_terms(&self, params: SetTerms) -> Result<Terms, Error> {
        self.call(Request::SetTerms(params)).await
    }

    /// Asks a hub what it offers this node.
    pub async fn request_terms(&self, params: RequestTerms) -> Result<Terms, Error> {
        self.call(Request::RequestTerms(params)).await
    }

    pub async fn pay(&self, params: Pay) -> Result<Paid, Error> {
        self.call(Request::Pay(params)).await
    }

    /// Pays, but hands the voucher to the caller instead of sending it.
    pub async fn create_voucher(&self, params: CreateVoucher) -> Result<Voucher, Error> {
        self.call(Request::CreateVoucher(params)).await
    }

    pub async fn receive_voucher(&self, params: ReceiveVoucher) -> Result<Received, Error> {
        self.call(Request::receive_voucher(params)).await
    }

    /// Spends of a channel's credit, once for each request id.
    pub async fn charge(&self, params: Charge) -> Result<Credit, Error> {
        self.call(Request::charge(params)).await
    }

    /// States the final cost of a charge that was made under a hold.
    pub async fn finish_charge(&self, params: FinishCharge) -> Result<Credit, Error> {
        self.call(Request::FinishCharge(params)).await
    }

    /// Credits a charge back, once.
    pub async fn refund(&self, params: Refund) -> Result<Credit, Error> {
        self.call(Request::Refund(params)).await
    }

    /// Pays what the channel's credit lacks for a request, and signs that request.
    pub async fn sign_request(&self, params: SignRequest) -> Result<SignedRequest, Error> {
        self.call::<Box<_>>(Request::SignRequest(params.into())).await.map(|signed| *signed)
    }

    /// The payments received with a reference.
    pub async fn list_payments(&self, params: ListPayments) -> Result<Page<Payment>, Error> {
        self.call(Request::ListReferenced(params)).await
    }

    pub async fn get_payment_channel(&self, params: GetChannel) -> Result<PaymentChannel, Error> {
        self.call::<Box<_>>(Request::GetPayment(params)).await.map(|channel| *channel)
    }

    pub async fn get_ledger_channel(&self, params: GetChannel) -> Result<LedgerChannel, Error> {
        self.call::<Box<_>>(Request::GetLedger(params)).await.map(|channel| *channel)
    }

    pub async fn get_objective(&self, params: GetObjective) -> Result<Objective, Error> {
        self.objective(Request::GetObjective(params)).await
    }

    /// The objective once it has ended, or as it stands at the timeout.
    pub async fn wait_objective(&self, params: WaitObjective) -> Result<Objective, Error> {
        self.objective(Request::WaitObjective(params)).await
    }

    /// Gives up opening a channel. Whatever it has locked is released.
    pub async fn cancel_objective(&self, params: CancelObjective) -> Result<Objective, Error> {
        self.objective(Request::Cancel(params)).await
    }

    pub async fn list_payment_channels(
        &self,
        params: List<ChannelStatus>,
    ) -> Result<Page<PaymentChannel>, Error> {
        self.call(Request::ListPayments(params)).await
    }

    pub async fn list_ledger_channels(
        &self,
        params: List<ChannelStatus>,
    ) -> Result<Page<LedgerChannel>, Error> {
        self.call(Request::ListLedgers(params)).await
    }

    pub async fn list_objectives(
        &self,
        params: List<ObjectiveStatus>,
    ) -> Result<Page<Objective>, Error> {
        self.call(Request::ListObjectives(params)).await
    }

    pub async fn list_peers(&self) -> Result<Vec<Peer>, Error> {
        self.call(Request::ListPeers).await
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

    async fn objective(&self, request: Request) -> Result<Objective, Error> {
        self.call::<Box<_>>(request).await.map(|objective| *objective)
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
        let handle = Handle { jobs, wallet: Arc::new(Silent), grants, pass: None };
        for _ in 0..8 {
            handle.list_payment_channels(List::new().limit(1000_usize)).now_or_never();
        }
        assert_eq!((queued.take(2000).len(), queued.len()), (2, 6));
    }
}
