//! Follows one charge from when the node stores it until the node has been told its final cost, and
//! retries while the node is unreachable.

use std::time::Duration;

use nitro_rpc::{Amount, ChannelId, Charge, Client, Credit, Error, ErrorKind, FinishCharge};
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot, watch},
    time::timeout,
};
use tokio_util::task::TaskTracker;

use super::seller_node::{Link, is_away, with_timeout};

const RETRY_EVERY: Duration = Duration::from_secs(1);

/// A charge that the node has stored. Dropping it without [`Sale::finish`] refunds it in full.
pub(super) struct Sale {
    pub(super) channel: ChannelId,
    pub(super) request_id: String,
    pub(super) credit: Credit,
    hold: Hold,
}

/// Makes sure that a charge is finished: when dropped, it finishes the charge at zero.
pub(super) struct Hold {
    unfinished: Option<Unfinished>,
    tasks: TaskTracker,
}

struct Unfinished {
    finish: FinishCharge,
    link: watch::Receiver<Link>,
    _place: OwnedSemaphorePermit,
}

impl Sale {
    /// Tells the node the final cost. Returns false only if the node refused that cost.
    ///
    /// It waits for the node only if there is credit to give back, so that the buyer's next request
    /// finds that credit.
    pub(super) async fn finish(mut self, cost: Amount) -> bool {
        let first_attempt = self.hold.finish(cost.min(self.credit.amount));
        cost >= self.credit.amount || first_attempt.await.unwrap_or(true)
    }

    pub(super) async fn finish_in_full(self) {
        self.finish(Amount::MAX).await;
    }

    /// Finishes the charge in full while its response goes on. A later cost is ignored.
    pub(super) fn release(&mut self) {
        self.hold.finish(self.credit.amount);
    }
}

impl Hold {
    pub(super) fn new(
        charge: &Charge,
        link: watch::Receiver<Link>,
        tasks: TaskTracker,
        place: OwnedSemaphorePermit,
    ) -> Self {
        // The hold's id distinguishes this attempt from a replay of the same request, so that
        // finishing the replay cannot refund the first.
        let hold = format!("{:032x}", rand::random::<u128>());
        let finish =
            FinishCharge::new(charge.channel_id, charge.request_id.clone(), hold, Amount::ZERO);
        Self { unfinished: Some(Unfinished { finish, link, _place: place }), tasks }
    }

    pub(super) async fn charge(
        mut self,
        client: &Client,
        mut charge: Charge,
    ) -> Result<Sale, Error> {
        let (channel, request_id) = (charge.channel_id, charge.request_id.clone());
        charge.hold = self.unfinished.as_ref().map(|it| it.finish.hold.clone());
        let charged = with_timeout(client.charge(charge)).await;
        // A node that is stopping may have stored the charge first. Any other refusal stores nothing.
        let refusal = charged.as_ref().err().and_then(Error::kind);
        if refusal.is_some_and(|kind| kind != ErrorKind::ShuttingDown) {
            self.unfinished = None;
        }
        Ok(Sale { channel, request_id, credit: charged?, hold: self })
    }

    /// The receiver learns whether the node accepted the cost. It is closed if the node is away.
    fn finish(&mut self, cost: Amount) -> oneshot::Receiver<bool> {
        let (report, first_attempt) = oneshot::channel();
        if let Some(mut unfinished) = self.unfinished.take() {
            unfinished.finish.amount = cost;
            self.tasks.spawn(unfinished.tell_node(report));
        }
        first_attempt
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.finish(Amount::ZERO);
    }
}

impl Unfinished {
    async fn tell_node(mut self, report: oneshot::Sender<bool>) {
        let mut report = Some(report);
        loop {
            let link = self.link.borrow_and_update().clone();
            if link.is_up
                && let Some(is_accepted) = self.attempt(&link.client).await
            {
                report.map(|report| report.send(is_accepted));
                return;
            }
            report = None;
            let pause = if link.is_up { RETRY_EVERY } else { Duration::MAX };
            if let Ok(Err(_paywall_is_gone)) = timeout(pause, self.link.changed()).await {
                return;
            }
        }
    }

    /// Whether the node accepts the cost, or none if it cannot be reached.
    async fn attempt(&self, client: &Client) -> Option<bool> {
        match with_timeout(client.finish_charge(self.finish.clone())).await {
            Ok(_) => Some(true),
            Err(error) if is_away(&error) && !matches!(error, Error::Unexpected(_)) => None,
            Err(error) => {
                let FinishCharge { channel_id: channel, request_id, amount: cost, .. } =
                    &self.finish;
                tracing::warn!(%channel, request_id, %cost, %error, "cannot finish a charge");
                Some(false)
            }
        }
    }
}
