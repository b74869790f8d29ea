//! Records refunds. One that no channel can carry becomes a transfer from the wallet, which the
//! runtime lands.

use nitro_protocols::{Amount, ChannelId};

use super::Sales;
use crate::{
    api::{EntryKind, Error, ErrorKind, RefundSale, Repayment, Sale, SaleStatus, SignedAmount},
    core::{env::Env, reply::Fault},
};

impl Sales {
    /// What a refund has yet to give back, and the channel that holds all of the sale's money.
    pub(crate) fn refund_due(
        &self,
        env: &Env,
        params: &RefundSale,
    ) -> Result<(Amount, Option<ChannelId>), Fault> {
        let record = self.require(env.store(), params.sale_id)?;
        let channel = record.sale.channel_id.filter(|_| !record.spans_channels);
        let Sale { status, asset, amount, refunded, .. } = record.view(env.ctx.now);
        if status != SaleStatus::Paid {
            let message =
                format!("the sale is {status}, and only one that is Paid can be refunded");
            return Err(Error::new(ErrorKind::WrongStatus, message).with("status", status).into());
        }
        let paid = amount.saturating_add(refunded);
        let total = params.total.unwrap_or(paid);
        if total > paid {
            let [asked, most] = env.ctx.symbols.show_all([total, paid], asset);
            let message = format!("a refund of {asked} is more than the {most} paid");
            return Err(Error::invalid(message).with("amount", paid).into());
        }
        Ok((total.saturating_sub(refunded), channel))
    }

    /// What a sale has kept, unless it has been pruned.
    pub(crate) fn kept(&self, env: &Env, id: u64) -> Result<Option<Amount>, Fault> {
        Ok(self.timeline.find(env.store(), id)?.map(|record| record.sale.amount))
    }

    /// Records a refund that went back to the channel's credit.
    pub(crate) fn note_refund(
        &mut self,
        env: &mut Env,
        id: u64,
        amount: Amount,
    ) -> Result<(), Fault> {
        if let Some(mut record) = self.timeline.find(env.store(), id)? {
            move_to_refunded(&mut record.sale, amount);
            env.books.note_refund(&record.sale, EntryKind::Refund, amount.into());
            self.save(env, record);
        }
        Ok(())
    }

    /// Records a refund that the wallet is to send.
    pub(crate) fn repay(&mut self, env: &mut Env, id: u64, amount: Amount) -> Result<(), Fault> {
        if let Some(Repayment { transfer_id, .. }) = self.repayments.get(id) {
            let message = "an earlier refund of this sale is not confirmed yet: try again later";
            return Err(Error::new(ErrorKind::Busy, message)
                .with("transferId", transfer_id)
                .into());
        }
        let mut record = self.require(env.store(), id)?;
        let count = record.repayments.unwrap_or_default().saturating_add(1);
        let transfer_id = format!("refund-{id}-{count}");
        (record.repayments, record.sale.transfer_id) = (Some(count), Some(transfer_id.clone()));
        move_to_refunded(&mut record.sale, amount);
        env.books.note_refund(&record.sale, EntryKind::WalletRefund, amount.into());
        let Sale { payer: to, asset, .. } = record.sale;
        self.repayments.set(id, Repayment { transfer_id, to, asset, amount });
        self.save(env, record);
        Ok(())
    }

    /// After a restore, orders no refund again: the wallet may have sent it, and have forgotten that.
    pub(crate) fn abandon_repayments(&mut self) {
        for sale_id in self.repayments.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            let Some(Repayment { transfer_id, to, .. }) = self.repayments.remove(sale_id) else {
                continue;
            };
            tracing::warn!(
                sale_id, transfer_id, %to,
                "a refund was on its way before the restore: check on chain that it has arrived"
            );
        }
    }

    /// Ends a refund from the wallet. If the money has not left, the sale keeps it.
    pub(super) fn end_repayment(
        &mut self,
        env: &mut Env,
        id: u64,
        has_left: bool,
    ) -> Result<(), Fault> {
        let mut record = self.require(env.store(), id)?;
        if let Some(Repayment { amount, .. }) = self.repayments.remove(id).filter(|_| !has_left) {
            let sale = &mut record.sale;
            sale.amount = sale.amount.saturating_add(amount);
            sale.refunded = sale.refunded.saturating_sub(amount);
            sale.transfer_id = None;
            env.books.note_refund(sale, EntryKind::WalletRefund, -SignedAmount::from(amount));
            self.save(env, record);
        }
        Ok(())
    }
}

fn move_to_refunded(sale: &mut Sale, amount: Amount) {
    sale.amount = sale.amount.saturating_sub(amount);
    sale.refunded = sale.refunded.saturating_add(amount);
}
