//! Paying, and vouchers that callers carry themselves.

use nitro_protocols::{Address, Amount, Carrier, ChannelId, Payment, Voucher, VoucherError};
use nitro_store::StoreError;

use super::{Core, Fault, unknown_channel};
use crate::{
    api::{
        self, ChannelStatus, CreateVoucher, Error, ErrorKind, Paid, Pay, ReceiveVoucher, Received,
    },
    core::{
        live::{Live, Slot},
        references,
        usage::Use,
    },
};

pub(super) fn payment_in(live: &mut Live, id: ChannelId) -> Result<&mut Payment, Error> {
    let payment = live.get_mut(id).and_then(|slot| slot.record.channel.as_payment_mut());
    payment.ok_or_else(|| unknown_channel(id))
}

pub(super) fn wrong_role(role: &str, holder: Address) -> Error {
    let message = format!("only the channel's {role}, {holder}, can make this call");
    Error::new(ErrorKind::WrongRole, message).with(role, holder)
}

pub(super) fn wrong_status(status: ChannelStatus, error: VoucherError) -> Error {
    Error::new(ErrorKind::WrongStatus, format!("{error} (status: {status})")).with("status", status)
}

pub(super) fn above_zero(amount: Amount, name: &str) -> Result<Amount, Error> {
    if amount.is_zero() {
        Err(Error::invalid(format!("{name} must be above zero")))
    } else {
        Ok(amount)
    }
}

fn balance(payment: &Payment) -> Paid {
    Paid { paid: payment.paid(), remaining: payment.amount().saturating_sub(payment.paid()) }
}

/// By how much a call raises what has been paid.
#[derive(Clone, Copy)]
pub(super) enum Raise {
    By(Amount),
    To(Amount),
}

impl Core {
    pub(super) fn pay(&mut self, params: &Pay) -> Result<Paid, Fault> {
        let raise = match (params.amount, params.total) {
            (Some(amount), None) => Raise::By(above_zero(amount, "amount")?),
            (None, Some(total)) => Raise::To(above_zero(total, "total")?),
            _ => return Err(Error::invalid("give exactly one of amount and total").into()),
        };
        if let Some(reference) = &params.reference {
            // A higher total that came first would leave nothing for the reference to name.
            let why = "a reference goes with amount, not total; to retry, add an idempotencyKey";
            let Raise::By(amount) = raise else { return Err(Error::invalid(why).into()) };
            return self.pay_for(params.channel_id, amount, reference);
        }
        let paid = self.pay_plain(params.channel_id, raise)?;
        self.resend(params.channel_id, paid.paid)?;
        Ok(paid)
    }

    fn pay_for(&mut self, id: ChannelId, amount: Amount, reference: &str) -> Result<Paid, Fault> {
        references::check(reference)?;
        if !self.config.network.dialect().is_native() {
            return Err(Error::invalid("go-nitro's dialect cannot carry a reference").into());
        }
        self.require(id, false)?;
        let payee = payment_in(&mut self.live, id)?.payee();
        self.check_backlog(payee)?;
        let paid = self.pay_plain(id, Raise::By(amount))?;
        self.send_reference(id, payee, (amount, paid.paid), reference);
        self.schedule(id);
        Ok(paid)
    }

    /// Has the payee sent a voucher, unless it has acknowledged `total` already.
    pub(super) fn resend(&mut self, id: ChannelId, total: Amount) -> Result<(), StoreError> {
        self.wake(id)?;
        if let Some(Slot { record, acknowledged, .. }) = self.live.get_mut(id)
            && *acknowledged < total
            && let Some(payment) = record.channel.as_payment_mut()
        {
            payment.announce();
        }
        Ok(())
    }

    pub(super) fn create_voucher(&mut self, params: &CreateVoucher) -> Result<api::Voucher, Fault> {
        let channel_id = params.channel_id;
        let total =
            self.pay_plain(channel_id, Raise::By(above_zero(params.amount, "amount")?))?.paid;
        self.schedule(channel_id);
        let Voucher { signature, prepaid, .. } =
            self.payment(channel_id)?.voucher_for(total, &self.ctx.signer);
        Ok(api::Voucher { channel_id, total, signature, prepaid })
    }

    /// Makes a plain payment, within the caller's limit.
    fn pay_plain(&mut self, id: ChannelId, raise: Raise) -> Result<Paid, Fault> {
        self.require(id, false)?;
        let payment = self.payment(id)?;
        let change = Use::Pay(match raise {
            Raise::By(amount) => amount,
            Raise::To(total) => total.saturating_sub(payment.paid()),
        });
        if payment.is_payer() {
            self.check_use(id, change)?;
        }
        let paid = self.issue(id, raise)?;
        self.note_use(self.tokens.limited_caller(), id, change);
        Ok(paid)
    }

    pub(super) fn issue(&mut self, id: ChannelId, raise: Raise) -> Result<Paid, Fault> {
        let status = self.require(id, false)?.status();
        self.check_fresh(id)?;
        let payment = payment_in(&mut self.live, id)?;
        if !payment.is_payer() {
            return Err(wrong_role("payer", payment.payer()).into());
        }
        let Paid { paid, remaining } = balance(payment);
        let amount = match raise {
            Raise::To(total) if total <= paid => return Ok(balance(payment)),
            Raise::To(total) => total.saturating_sub(paid),
            Raise::By(amount) => amount,
        };
        match payment.issue(amount) {
            Ok(()) => Ok(balance(payment)),
            Err(VoucherError::TooLarge { .. }) => {
                let message =
                    format!("the channel has {remaining} left, less than the {amount} to pay");
                let error = Error::new(ErrorKind::InsufficientFunds, message);
                Err(error
                    .with("paid", paid)
                    .with("remaining", remaining)
                    .with("amount", amount)
                    .into())
            }
            Err(error) => Err(wrong_status(status, error).into()),
        }
    }

    pub(super) fn receive_voucher(
        &mut self,
        params: &ReceiveVoucher,
        signer: Option<Address>,
    ) -> Result<Received, Fault> {
        let voucher = Voucher::new(params.channel_id, params.total, params.signature);
        let carrier = match params.prepaid {
            // No payer's node says this of a voucher for a caller: the seller has decided it.
            Some(prepaid) if prepaid >= params.total => Carrier::Request { limit: None },
            prepaid => Carrier::Caller { prepaid },
        };
        self.count_voucher(&voucher, signer, carrier)
    }

    pub(super) fn count_voucher(
        &mut self,
        voucher: &Voucher,
        signer: Option<Address>,
        carrier: Carrier,
    ) -> Result<Received, Fault> {
        let id = voucher.channel;
        let status = self.require(id, false)?.status();
        self.check_fresh(id)?;
        let payment = payment_in(&mut self.live, id)?;
        if !payment.is_payee() {
            return Err(wrong_role("payee", payment.payee()).into());
        }
        let added = payment.count(&self.ctx, voucher, signer, carrier).map_err(|error| {
            let refused = |kind| Error::new(kind, error.to_string());
            match error {
                VoucherError::NotYetOpen => Fault::Early(id, wrong_status(status, error)),
                VoucherError::Closed => wrong_status(status, error).into(),
                VoucherError::Blind => refused(ErrorKind::ChainBehind).into(),
                VoucherError::WrongSigner => refused(ErrorKind::InvalidVoucher).into(),
                VoucherError::TooLarge { total, amount } => refused(ErrorKind::InvalidVoucher)
                    .with("total", total)
                    .with("amount", amount)
                    .into(),
            }
        })?;
        let total = payment.paid();
        self.schedule(id);
        Ok(Received { total, delta: added.plain, credited: added.prepaid })
    }
}
