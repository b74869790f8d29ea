//! Sends from the wallet the refunds that no channel can carry. The core stores a refund first, under
//! a transfer id that the wallet sends only once.

use super::Handle;
use crate::{
    chain::{Order, Purse, WalletError},
    prelude::*,
};

impl Handle {
    /// Gives a sale's money back: as credit while its channel is open, and otherwise by a transfer
    /// from the wallet.
    pub async fn refund_sale(&self, params: RefundSale) -> Result<Sale, Error> {
        let _turn = self.till.repaying.lock().await;
        let sale: Sale = self.store_work(Request::RefundSale(params)).await?;
        let Unsettled { repayments, .. } = self.call(Request::ListUnsettled).await?;
        for (sale_id, repayment) in repayments.into_iter().filter(|(id, _)| *id == sale.sale_id) {
            self.repay(sale_id, repayment).await?;
        }
        Ok(sale)
    }

    /// Takes each refund one step on, unless another task is doing that.
    pub(super) async fn advance_refunds(&self) -> Result<(), Error> {
        let Ok(_turn) = self.till.repaying.try_lock() else { return Ok(()) };
        let Unsettled { repayments, .. } = self.call(Request::ListUnsettled).await?;
        for (sale_id, repayment) in repayments {
            if let Err(error) = self.repay(sale_id, repayment).await {
                tracing::warn!(sale_id, %error, "a refund was not sent: repeat it with `nitro refund`");
            }
        }
        Ok(())
    }

    /// Gives the wallet the order, or reads how it stands. After an error the sale keeps its money.
    async fn repay(&self, sale_id: u64, repayment: Repayment) -> Result<(), Error> {
        let Repayment { transfer_id: id, to, asset, amount } = repayment;
        let order = Order { id, from: Purse::Own, to, asset, amount: Some(amount) };
        let outcome = match self.wallet.send(order, &self.defended().await?).await {
            Err(WalletError::Unavailable(_) | WalletError::Busy(_)) => return Ok(()),
            Ok(transfer) if !transfer.status.is_final() => return Ok(()),
            Ok(transfer) if transfer.status == TransferStatus::Failed => {
                let reason = transfer.reason.unwrap_or_default();
                Err(Error::new(
                    ErrorKind::WalletUnavailable,
                    format!("its transfer failed: {reason}"),
                ))
            }
            Ok(_) => Ok(()),
            Err(refusal) => Err(refusal.into()),
        };
        self.settle(Settlement::Repaid { sale_id, has_left: outcome.is_ok() }).await?;
        outcome
    }
}
