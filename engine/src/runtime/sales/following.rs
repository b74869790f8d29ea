//! Follows each stored authorization until a confirmed block shows what became of it, and each
//! refund until the wallet has finished with it.

use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::Handle;
use crate::{chain::Fate, prelude::*};

/// The pause between looks at the chain is a third of the time so far, within these limits.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// Once a block has the transfer, only its confirmation is awaited, and nobody waits for that.
const PAUSE_WHEN_PAID: Duration = Duration::from_secs(120);
const REFUNDS_EVERY: Duration = Duration::from_secs(1);

impl Handle {
    /// Runs until the engine stops. A node runs it once, with the operator's handle.
    #[doc(hidden)]
    pub async fn settle_sales(&self) {
        let (mut tasks, mut followed) = (JoinSet::new(), BTreeSet::new());
        while let Ok(Unsettled { collections, repayments }) =
            self.call(Request::ListUnsettled).await
        {
            followed.retain(|id| collections.binary_search_by_key(id, |(id, _)| *id).is_ok());
            for (id, collection) in collections.into_iter().filter(|(id, _)| followed.insert(*id)) {
                tasks.spawn(self.clone().follow(id, collection));
            }
            while tasks.try_join_next().is_some() {}
            if repayments.is_empty() {
                self.till.new_work.notified().await;
            } else {
                let engine = self.clone();
                tasks.spawn(async move { engine.advance_refunds().await });
                timeout(REFUNDS_EVERY, self.till.new_work.notified()).await.ok();
            }
        }
    }

    async fn follow(self, sale_id: u64, collection: Collection) -> Result<(), Error> {
        let Collection { ref authorization, mut block, .. } = collection;
        self.till.reservations().begin_collection(&collection);
        let began = Instant::now();
        self.offer(authorization).await?;
        loop {
            sleep((began.elapsed() / 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            let fate = match self.wallet.fate(authorization, block).await {
                Ok(fate) => fate,
                Err(error) => {
                    tracing::debug!(sale_id, %error, "cannot follow an x402 payment");
                    continue;
                }
            };
            if let Fate::Unused { block: seen_at, .. } | Fate::Paid { block: seen_at, .. } = fate {
                block = seen_at;
            }
            if self.note_fate(sale_id, authorization, fate).await? {
                return Ok(());
            }
            if matches!(fate, Fate::Paid { .. }) {
                sleep(PAUSE_WHEN_PAID).await;
            }
        }
    }

    /// Has the wallet send an authorization, unless it is another's turn or nothing was served.
    async fn offer(&self, authorization: &Authorization) -> Result<(), Error> {
        let now = Timestamp::now().0;
        let stored = self.collection_of(authorization).await?;
        let is_due = stored.is_some_and(|(_, it)| !it.is_withheld && it.send_after <= now);
        let budget = if is_due { self.gas_budget(authorization).await.ok() } else { None };
        self.wallet.collect(authorization, budget);
        Ok(())
    }

    /// Stores what the chain shows, and says whether that is final.
    async fn note_fate(
        &self,
        sale_id: u64,
        authorization: &Authorization,
        fate: Fate,
    ) -> Result<bool, Error> {
        let (step, is_final) = match fate {
            Fate::Paid { transaction, gas_spent, is_confirmed: is_final, .. } => {
                if is_final {
                    self.return_if_withheld(sale_id, authorization, transaction, gas_spent).await?;
                }
                (Settlement::Paid { sale_id, transaction, gas_spent, is_final }, is_final)
            }
            Fate::Void { is_confirmed: true } => (Settlement::Void { sale_id }, true),
            Fate::Void { .. } | Fate::Unused { .. } => (Settlement::Pending { sale_id }, false),
        };
        let is_paid = matches!(fate, Fate::Paid { .. });
        let would_fail =
            matches!(fate, Fate::Void { .. } | Fate::Unused { would_succeed: false, .. });
        if is_paid || would_fail {
            self.till.reservations().end_collection(authorization, is_paid, Timestamp::now().0);
        }
        self.settle(step).await?;
        self.till.failing.send_modify(|failing| match would_fail && !is_final {
            true => drop(failing.insert(sale_id)),
            false => drop(failing.remove(&sale_id)),
        });
        match fate {
            _ if is_final => self.wallet.collect(authorization, None),
            Fate::Unused { .. } => self.offer(authorization).await?,
            _ => {}
        }
        Ok(is_final)
    }

    /// Refunds a buyer who was refused, and whose authorization somebody has used all the same. The
    /// refund is stored before the collection ends, so a crash cannot lose it.
    async fn return_if_withheld(
        &self,
        sale_id: u64,
        authorization: &Authorization,
        transaction: Hash,
        gas_spent: Amount,
    ) -> Result<(), Error> {
        self.settle(Settlement::Paid { sale_id, transaction, gas_spent, is_final: false }).await?;
        if self.collection_of(authorization).await?.is_some_and(|(_, it)| it.is_withheld) {
            self.call::<Sale>(Request::RefundSale(RefundSale::new(sale_id))).await?;
            self.till.new_work.notify_one();
        }
        Ok(())
    }
}
