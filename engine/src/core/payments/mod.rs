//! Pays and takes payment on open channels, and owns the records of charges and references. It
//! changes payment channels, debits tokens and logs events, and only reads the transport.

mod billing;
mod buying;
mod references;
mod selling;

use nitro_protocols::{
    Address, Amount, ChannelId, Context, PaymentChannel, Voucher, VoucherError, VoucherSource,
};
use nitro_store::{Batch, Store, StoreError};
use rand_chacha::ChaCha20Rng;

pub(crate) use self::{billing::HAS_CHARGED, references::check_reference};
use crate::{
    Millis,
    api::{
        self, ChannelStatus, CreateVoucher, Error, ErrorKind, Paid, Pay, ReceiveVoucher, Received,
    },
    core::{
        access::{Caller, Tokens},
        channels::{Channels, LoadedChannel, Use},
        promises::{Charges, References},
        reply::Fault,
        storage::Storage,
        transport::Transport,
    },
};

/// What each request was charged, and what each payment with a reference was for.
pub(crate) struct PaymentRecords {
    charges: Charges,
    references: References,
}

impl PaymentRecords {
    pub(crate) fn restore(store: &dyn Store, quota: u64) -> Result<Self, StoreError> {
        Ok(Self {
            charges: Charges::restore(store, quota)?,
            references: References::restore(store, quota)?,
        })
    }

    pub(crate) fn has_format_2_charges(&self) -> bool {
        self.charges.has_format_2()
    }

    pub(crate) fn has_room_for_reference(&self, payer: Address) -> bool {
        self.references.has_room(payer)
    }

    /// Deletes the charges and references whose time is up.
    pub(crate) fn expire(
        &mut self,
        storage: &mut Storage,
        channels: &Channels,
        now: Millis,
    ) -> Result<(), StoreError> {
        self.references.expire(&*storage.store, now)?;
        let requests = |ordinal: usize| {
            Some(channels.get(channels.directory().rows().get(ordinal)?.id)?.record.requests)
        };
        self.charges.expire(&*storage.store, now, requests, &mut storage.batch)
    }

    pub(crate) fn flush(&mut self, batch: &mut Batch) {
        self.charges.flush(batch);
        self.references.flush(batch);
    }
}

fn wrong_role(role: &str, holder: Address) -> Error {
    let message = format!("only the channel's {role}, {holder}, can make this call");
    Error::new(ErrorKind::WrongRole, message).with(role, holder)
}

fn wrong_status(status: ChannelStatus, error: VoucherError) -> Error {
    Error::new(ErrorKind::WrongStatus, format!("{error} (status: {status})")).with("status", status)
}

fn above_zero(amount: Amount, name: &str) -> Result<Amount, Error> {
    if amount.is_zero() {
        Err(Error::invalid(format!("{name} must be above zero")))
    } else {
        Ok(amount)
    }
}

fn balance(payment: &PaymentChannel) -> Paid {
    Paid { paid: payment.paid(), remaining: payment.amount().saturating_sub(payment.paid()) }
}

/// By how much a call raises what has been paid.
#[derive(Clone, Copy)]
enum Raise {
    By(Amount),
    To(Amount),
}

/// What a payment can reach.
pub(crate) struct Payments<'a> {
    pub(crate) ctx: &'a mut Context,
    pub(crate) storage: &'a mut Storage,
    pub(crate) transport: &'a Transport,
    pub(crate) channels: &'a mut Channels,
    pub(crate) tokens: &'a mut Tokens,
    pub(crate) records: &'a mut PaymentRecords,
    pub(crate) rng: &'a mut ChaCha20Rng,
}

impl Payments<'_> {
    pub(crate) fn pay(&mut self, caller: Caller, params: &Pay) -> Result<Paid, Fault> {
        let raise = match (params.amount, params.total) {
            (Some(amount), None) => Raise::By(above_zero(amount, "amount")?),
            (None, Some(total)) => Raise::To(above_zero(total, "total")?),
            _ => return Err(Error::invalid("give exactly one of amount and total").into()),
        };
        if let Some(reference) = &params.reference {
            // A higher total that came first would leave nothing for the reference to name.
            let why = "a reference goes with amount, not total; to retry, add an idempotencyKey";
            let Raise::By(amount) = raise else { return Err(Error::invalid(why).into()) };
            return self.pay_for(caller, params.channel_id, amount, reference);
        }
        let paid = self.pay_plain(caller, params.channel_id, raise)?;
        self.resend(params.channel_id, paid.paid)?;
        Ok(paid)
    }

    fn pay_for(
        &mut self,
        caller: Caller,
        id: ChannelId,
        amount: Amount,
        reference: &str,
    ) -> Result<Paid, Fault> {
        check_reference(reference)?;
        if !self.transport.is_native() {
            return Err(Error::invalid("go-nitro's dialect cannot carry a reference").into());
        }
        self.channels.require(self.storage, id, false)?;
        let payee = self.channels.payment_mut(id)?.payee();
        self.transport.check_backlog(payee)?;
        let paid = self.pay_plain(caller, id, Raise::By(amount))?;
        self.send_reference(id, payee, (amount, paid.paid), reference);
        self.channels.schedule(id);
        Ok(paid)
    }

    /// Has a voucher sent to the payee, unless the payee has acknowledged `total` already.
    pub(crate) fn resend(&mut self, id: ChannelId, total: Amount) -> Result<(), StoreError> {
        self.channels.wake(self.storage, id)?;
        if let Some(LoadedChannel { record, acknowledged, .. }) = self.channels.get_mut(id)
            && *acknowledged < total
            && let Some(payment) = record.channel.as_payment_mut()
        {
            payment.announce();
        }
        Ok(())
    }

    pub(crate) fn create_voucher(
        &mut self,
        caller: Caller,
        params: &CreateVoucher,
    ) -> Result<api::Voucher, Fault> {
        let channel_id = params.channel_id;
        let total = self
            .pay_plain(caller, channel_id, Raise::By(above_zero(params.amount, "amount")?))?
            .paid;
        self.channels.schedule(channel_id);
        let Voucher { signature, prepaid, .. } =
            self.channels.payment(channel_id)?.voucher_for(total, &self.ctx.signer);
        Ok(api::Voucher { channel_id, total, signature, prepaid })
    }

    /// Makes a plain payment, within the caller's limit.
    fn pay_plain(&mut self, caller: Caller, id: ChannelId, raise: Raise) -> Result<Paid, Fault> {
        self.channels.require(self.storage, id, false)?;
        let payment = self.channels.payment(id)?;
        let change = Use::Pay(match raise {
            Raise::By(amount) => amount,
            Raise::To(total) => total.saturating_sub(payment.paid()),
        });
        if payment.is_payer() {
            self.tokens.check_use(self.ctx, self.channels, caller, id, change)?;
        }
        let paid = self.issue(id, raise)?;
        self.tokens.note_use(self.ctx, self.channels, self.tokens.limited(caller), id, change);
        Ok(paid)
    }

    fn issue(&mut self, id: ChannelId, raise: Raise) -> Result<Paid, Fault> {
        let status = self.channels.require(self.storage, id, false)?.status();
        self.channels.check_fresh(id)?;
        let payment = self.channels.payment_mut(id)?;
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

    pub(crate) fn receive_voucher(
        &mut self,
        params: &ReceiveVoucher,
        signer: Option<Address>,
    ) -> Result<Received, Fault> {
        let voucher = Voucher::new(params.channel_id, params.total, params.signature);
        let source = match params.prepaid {
            // A payer's node never marks a whole voucher as prepaid, so the seller has chosen to
            // treat it as credit.
            Some(prepaid) if prepaid >= params.total => VoucherSource::Request { limit: None },
            prepaid => VoucherSource::Caller { prepaid },
        };
        self.count_voucher(&voucher, signer, source)
    }

    fn count_voucher(
        &mut self,
        voucher: &Voucher,
        signer: Option<Address>,
        source: VoucherSource,
    ) -> Result<Received, Fault> {
        let id = voucher.channel;
        let status = self.channels.require(self.storage, id, false)?.status();
        self.channels.check_fresh(id)?;
        let payment = self.channels.payment_mut(id)?;
        if !payment.is_payee() {
            return Err(wrong_role("payee", payment.payee()).into());
        }
        let added = payment.count(self.ctx, voucher, signer, source).map_err(|error| {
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
        self.channels.schedule(id);
        Ok(Received { total, delta: added.plain, credited: added.prepaid })
    }
}
