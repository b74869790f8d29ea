//! The calls that give money back: one charge, or a whole sale with its top-ups.

use nitro_protocols::{Amount, ChannelId};

use super::{
    Payments, above_zero,
    billing::charge_id,
    selling::{more_than_charged, report},
};
use crate::{
    api::{Credit, Error, ErrorKind, Refund, RefundSale, Sale},
    core::{access::Caller, channels::LoadedChannel, env::Env, reply::Fault},
};

impl Payments {
    /// At the payee, gives a charge back as credit. At the payer, assumes that the payee has, and
    /// asks it to confirm.
    pub(crate) fn refund(
        &mut self,
        env: &mut Env,
        caller: Caller,
        params: &Refund,
    ) -> Result<Credit, Fault> {
        let (id, request_id) = (params.channel_id, params.request_id.as_str());
        env.require(id, false)?;
        let at = charge_id(env, id, request_id)?;
        let charged = self.charged(env, at)?.filter(|charged| !charged.amount.is_zero());
        let charged = charged.ok_or_else(|| {
            let message = "no charge with this id is retained for the channel";
            Error::new(ErrorKind::UnknownCharge, message)
        })?;
        if let Some(refunded) = charged.refunded {
            return Ok(report(env.channels.payment(id)?, refunded, true));
        }
        let amount = above_zero(params.amount.unwrap_or(charged.amount), "amount")?;
        if amount > charged.amount {
            return Err(more_than_charged(env, id, "a refund", amount, charged.amount).into());
        }
        if env.channels.payment(id)?.is_payer() {
            self.release_request(env, id, request_id, amount)?;
        } else {
            // The money leaves at the close, so it counts against a limited token like a payment.
            let asset = env.require(id, false)?.channel().asset();
            let (now, mut new) = (env.ctx.now, charged);
            env.tokens.check(caller, asset, amount, now)?;
            new.refunded = Some(amount);
            self.lower_cost(env, id, request_id, charged, new)?;
            env.tokens.debit(caller, asset, amount, now);
            charged.sale.map(|sale| self.sales.note_refund(env, sale, amount)).transpose()?;
        }
        Ok(report(env.channels.payment(id)?, amount, false))
    }

    pub(crate) fn refund_sale(
        &mut self,
        env: &mut Env,
        params: &RefundSale,
    ) -> Result<Sale, Fault> {
        let (amount, channel) = self.sales.refund_due(env, params)?;
        let sale = self.sales.get(env, params.sale_id)?;
        if amount.is_zero() {
            return Ok(sale);
        }
        // Credit on a channel that is restored or closing might never reach the payer.
        let is_open = |it: &LoadedChannel| {
            !it.channel().life().is_ending() && !it.channel().life().is_stale()
        };
        match channel {
            Some(id) if env.read(id, is_open)? == Some(true) => {
                self.credit_back(env, id, &sale, amount)?;
                self.sales.note_refund(env, sale.sale_id, amount)?;
            }
            _ => self.sales.repay(env, sale.sale_id, amount)?,
        }
        self.sales.get(env, sale.sale_id)
    }

    /// Lowers the sale's first charge, of which the payer is told at once. What its top-ups paid is
    /// simply added to the credit, and the payer learns of that when the two ends compare counts.
    fn credit_back(
        &mut self,
        env: &mut Env,
        id: ChannelId,
        sale: &Sale,
        amount: Amount,
    ) -> Result<(), Fault> {
        env.require(id, false)?;
        let first = self.charged(env, charge_id(env, id, &sale.request_id)?)?;
        let first = first.filter(|first| first.sale == Some(sale.sale_id));
        let (old, mut new) = (first.unwrap_or_default(), first.unwrap_or_default());
        let from_first = amount.min(old.cost());
        if !from_first.is_zero() {
            new.refunded = Some(old.refunded.unwrap_or_default().saturating_add(from_first));
            self.lower_cost(env, id, &sale.request_id, old, new)?;
        }
        let payment = env.channels.payment_mut(id)?;
        payment.set_credit(
            &env.ctx,
            payment.credit().saturating_add(amount.saturating_sub(from_first)),
        );
        env.channels.schedule(id);
        Ok(())
    }
}
