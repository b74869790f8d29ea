//! Follows each stored authorization until a confirmed block shows what became of it, and each
//! refund until the wallet has finished with it.

use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::Handle;
use crate::{
    chain::{Fate, GasBudget},
    prelude::*,
};

/// The pause between looks at the chain is a third of the time so far, within these limits.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// Once a block has the transfer, only its confirmation is awaited, and nobody waits for that.
const PAUSE_WHEN_PAID: Duration = Duration::from_secs(120);
/// How far before the block at which it was unused a reorganisation could have put its use.
const REORGANISED_BLOCKS: u64 = 64;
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
        let Collection { ref authorization, block: first_block, .. } = collection;
        self.till.reservations().begin_collection(&collection);
        let (began, mut block) = (Instant::now(), first_block);
        self.offer(&authorization.request_id()).await?;
        loop {
            sleep((began.elapsed() / 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            let fate = match self.wallet.fate(authorization, block).await {
                Ok(Fate::Unexplained { searched_to }) => {
                    block = searched_to.unwrap_or(first_block.saturating_sub(REORGANISED_BLOCKS));
                    continue;
                }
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
                self.wallet.collect(authorization, None);
                return Ok(());
            }
            if matches!(fate, Fate::Paid { .. }) {
                sleep(PAUSE_WHEN_PAID).await;
            }
        }
    }

    /// Has the wallet send an authorization, unless it is another's turn or its buyer is not served.
    pub(super) async fn offer(&self, request_id: &str) -> Result<(), Error> {
        if let Some((_, it)) = self.collection_of(request_id).await?.filter(|(_, it)| !it.is_final)
        {
            let is_due = it.delivery.is_expected() && it.send_after <= Timestamp::now().0;
            let budget = if is_due { self.gas_budget(&it.authorization).await.ok() } else { None };
            self.wallet.collect(&it.authorization, Some(budget.unwrap_or_default()));
        }
        Ok(())
    }

    /// Stores what the chain shows, and says whether that is final.
    async fn note_fate(
        &self,
        sale_id: u64,
        authorization: &Authorization,
        fate: Fate,
    ) -> Result<bool, Error> {
        let is_paid = matches!(fate, Fate::Paid { .. });
        let would_fail =
            matches!(fate, Fate::Void { .. } | Fate::Unused { would_succeed: false, .. });
        if is_paid || would_fail {
            self.till.reservations().end_collection(authorization, is_paid, Timestamp::now().0);
        }
        let is_final = match fate {
            Fate::Paid { transaction, gas_spent, is_confirmed, .. } => {
                let paid =
                    |is_final| Settlement::Paid { sale_id, transaction, gas_spent, is_final };
                self.settle(paid(false)).await?;
                let is_final =
                    is_confirmed && self.return_if_unserved(sale_id, authorization).await?;
                if is_final {
                    self.settle(paid(true)).await?;
                }
                is_final
            }
            Fate::Void { is_confirmed: true } => {
                self.settle(Settlement::Void { sale_id }).await.map(|_| true)?
            }
            _ => self.settle(Settlement::Pending { sale_id }).await.map(|_| false)?,
        };
        self.till.failing.send_modify(|failing| match would_fail && !is_final {
            true => drop(failing.insert(sale_id)),
            false => drop(failing.remove(&sale_id)),
        });
        match fate {
            Fate::Unused { would_succeed: true, .. } => {
                self.offer(&authorization.request_id()).await?
            }
            // The wallet keeps its own transaction in sight until that is confirmed.
            Fate::Paid { gas_spent, .. } if !gas_spent.is_zero() => {}
            _ => self.wallet.collect(authorization, Some(GasBudget::default())),
        }
        Ok(is_final)
    }

    /// Refunds a buyer who was not served, and whose authorization somebody has used all the same. Says
    /// whether nothing more is owed. Until then the collection stays open, and this is tried again.
    async fn return_if_unserved(
        &self,
        sale_id: u64,
        authorization: &Authorization,
    ) -> Result<bool, Error> {
        let stored = self.collection_of(&authorization.request_id()).await?;
        if stored.is_none_or(|(_, it)| !it.delivery.is_refundable()) {
            return Ok(true);
        }
        let refunded = self.refund_sale(RefundSale::new(sale_id)).await;
        Ok(refunded
            .inspect_err(|error| tracing::warn!(sale_id, %error, "cannot refund an x402 buyer yet"))
            .is_ok())
    }
}
