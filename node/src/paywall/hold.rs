//! Follows one charge from when the node stores it until the node has been told its final cost, and
//! retries while the node is unreachable.

use std::time::Duration;

use nitro_rpc::{Amount, ChannelId, Charge, Client, Credit, Error, ErrorKind, FinishCharge};
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot, watch},
    time::{Instant, sleep_until, timeout},
};
use tokio_util::task::TaskTracker;

use super::seller_node::{Link, is_away, with_timeout};

const RETRY_EVERY: Duration = Duration::from_secs(1);
/// The charges that stand in full are finished together this often, so that they share a commit
/// and the next request does not wait behind one.
const ROUND_MILLIS: u64 = 10;

/// The tasks that tell the node a final cost.
#[derive(Clone)]
pub(super) struct Finishing {
    pub(super) tasks: TaskTracker,
    first_round: Instant,
}

impl Finishing {
    pub(super) fn new() -> Self {
        Self { tasks: TaskTracker::new(), first_round: Instant::now() }
    }

    fn next_round(&self) -> Instant {
        let rounds = self.first_round.elapsed().as_millis() as u64 / ROUND_MILLIS;
        self.first_round + Duration::from_millis((rounds + 1) * ROUND_MILLIS)
    }
}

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
    /// The cost that stands if the node is never told, and so is not urgent. A ceiling has none.
    assumed: Option<Amount>,
    finishing: Finishing,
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
        finishing: Finishing,
        place: OwnedSemaphorePermit,
    ) -> Self {
        // The hold's id distinguishes this attempt from a replay of the same request, so that
        // finishing the replay cannot refund the first.
        let hold = format!("{:032x}", rand::random::<u128>());
        let finish =
            FinishCharge::new(charge.channel_id, charge.request_id.clone(), hold, Amount::ZERO);
        let assumed = Some(charge.amount).filter(|_| charge.up_to != Some(true));
        Self { unfinished: Some(Unfinished { finish, link, _place: place }), assumed, finishing }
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
            let round = (self.assumed == Some(cost)).then(|| self.finishing.next_round());
            self.finishing.tasks.spawn(async move {
                if let Some(round) = round {
                    sleep_until(round).await;
                }
                unfinished.tell_node(report).await;
            });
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
