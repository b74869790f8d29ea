//! Pays and takes payment on open channels, and owns the records of charges and references. It
//! changes payment channels, debits tokens, records sales and purchases, and logs events.

mod billing;
mod buying;
mod debits;
mod purchases;
mod references;
mod refunds;
mod selling;
#[cfg(test)]
mod tests;

use nitro_protocols::{
    Address, Amount, ChannelId, PaymentChannel, Voucher, VoucherError, VoucherSource,
};
use nitro_store::{Batch, StoreError, Table};

pub(crate) use self::references::check_reference;
use self::{
    billing::HAS_CHARGED, debits::Debits, purchases::Purchases, references::send_reference,
};
use crate::{
    api::{
        self, ChannelStatus, CreateVoucher, Error, ErrorKind, Paid, Pay, ReceiveVoucher, Received,
    },
    core::{
        access::{Caller, Spend},
        channels::{LoadedChannel, Use},
        dedup::{Charges, References},
        env::Env,
        reply::Fault,
        sales::Sales,
    },
    go_nitro::Feature,
};

/// What each request was charged, and what each payment with a reference was for.
pub(crate) struct Payments {
    charges: Charges,
    references: References,
    debits: Debits,
    pub(crate) sales: Sales,
    pub(crate) purchases: Purchases,
}

impl Payments {
    /// Also tells the channels whether this node has charged requests, now or in store format 2.
    pub(crate) fn restore(env: &mut Env) -> Result<Self, StoreError> {
        let sales = Sales::restore(env)?;
        let (store, quota) = (&*env.storage.store, env.config.retained_idempotency_keys);
        let charges = Charges::restore(store, quota)?;
        env.channels.has_format_2_charges = charges.has_format_2();
        env.ctx.sales.has_charged = store.load(Table::Accounts, HAS_CHARGED)?.unwrap_or_default();
        Ok(Self {
            charges,
            references: References::restore(store, Table::Reference, quota)?,
            debits: Debits::restore(store)?,
            sales,
            purchases: Purchases::restore(store)?,
        })
    }

    pub(crate) fn has_room_for_reference(&self, payer: Address) -> bool {
        self.references.has_room(payer)
    }

    /// Deletes the records whose time is up, and gives back the ceilings whose cost never came.
    pub(crate) fn expire(&mut self, env: &mut Env) -> Result<(), StoreError> {
        self.sales.expire(env)?;
        self.purchases.expire(env)?;
        let Env { storage, channels, ctx, .. } = env;
        self.references.expire(&*storage.store, ctx.now)?;
        let requests = |ordinal: usize| {
            Some(channels.get(channels.directory().rows().get(ordinal)?.id)?.record.requests)
        };
        self.charges.expire(&*storage.store, ctx.now, requests, &mut storage.batch)?;
        self.lapse_ceilings(env)
    }

    pub(crate) fn flush(&mut self, batch: &mut Batch) {
        self.charges.flush(batch);
        self.references.flush(batch);
        self.sales.flush(batch);
        self.purchases.flush(batch);
    }
}

fn wrong_role(role: &str, holder: Address) -> Error {
    let message = format!("only the channel's {role}, {holder}, can make this call");
    Error::new(ErrorKind::WrongRole, message).with(role, holder)
}

fn wrong_status(status: ChannelStatus, error: VoucherError) -> Error {
    Error::new(ErrorKind::WrongStatus, format!("{error} (status: {status})")).with("status", status)
}

/// Holds a call back while a restore from guardians may have lost some of the channel's payments.
fn check_total_known(payment: &PaymentChannel, id: ChannelId) -> Result<(), Fault> {
    let is_live =
        if payment.is_payee() { payment.takes_vouchers() } else { !payment.life().is_ending() };
    let Some(peer) = payment.awaits_total_from().filter(|_| is_live) else { return Ok(()) };
    let message = format!(
        "this node was restored, and {peer} has yet to show the channel's last payments: try again \
         once it is online"
    );
    Err(Fault::Early(id, Error::new(ErrorKind::PeerUnreachable, message).with("peer", peer)))
}

fn above_zero(amount: Amount, name: &str) -> Result<Amount, Error> {
    let error = || Error::invalid(format!("{name} must be above zero"));
    Some(amount).filter(|amount| !amount.is_zero()).ok_or_else(error)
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

impl Payments {
    pub(crate) fn pay(
        &mut self,
        env: &mut Env,
        caller: Caller,
        params: &Pay,
    ) -> Result<Paid, Fault> {
        let raise = match (params.amount, params.total) {
            (Some(amount), None) => Raise::By(above_zero(amount, "amount")?),
            (None, Some(total)) => Raise::To(above_zero(total, "total")?),
            _ => return Err(Error::invalid("give exactly one of amount and total").into()),
        };
        if let Some(reference) = &params.reference {
            // If a higher total had been paid already, there would be no payment for the reference
            // to name.
            let why = "a reference goes with amount, not total; to retry, add an idempotencyKey";
            let Raise::By(amount) = raise else { return Err(Error::invalid(why).into()) };
            return pay_for(env, caller, params.channel_id, amount, reference);
        }
        let paid = pay_plain(env, caller, params.channel_id, raise)?;
        self.resend(env, params.channel_id, paid.paid)?;
        Ok(paid)
    }

    /// Has a voucher sent to the payee, unless the payee has acknowledged `total` already.
    pub(crate) fn resend(
        &mut self,
        env: &mut Env,
        id: ChannelId,
        total: Amount,
    ) -> Result<(), StoreError> {
        env.channels.wake(&env.storage, id)?;
        if let Some(LoadedChannel { record, acknowledged, .. }) = env.channels.get_mut(id)
            && *acknowledged < total
            && let Some(payment) = record.channel.as_payment_mut()
        {
            payment.announce();
        }
        Ok(())
    }

    pub(crate) fn create_voucher(
        &mut self,
        env: &mut Env,
        caller: Caller,
        params: &CreateVoucher,
    ) -> Result<api::Voucher, Fault> {
        let channel_id = params.channel_id;
        let raise = Raise::By(above_zero(params.amount, "amount")?);
        let total = pay_plain(env, caller, channel_id, raise)?.paid;
        env.channels.schedule(channel_id);
        let Voucher { signature, prepaid, .. } =
            env.channels.payment(channel_id)?.voucher_for(total, &env.ctx.signer);
        Ok(api::Voucher { channel_id, total, signature, prepaid })
    }

    pub(crate) fn receive_voucher(
        &mut self,
        env: &mut Env,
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
        // Whoever brings a voucher that was counted and forgotten must not be served for it again.
        env.require(params.channel_id, false)?;
        check_total_known(env.channels.payment(params.channel_id)?, params.channel_id)?;
        count_voucher(env, &voucher, signer, source)
    }
}

fn pay_for(
    env: &mut Env,
    caller: Caller,
    id: ChannelId,
    amount: Amount,
    reference: &str,
) -> Result<Paid, Fault> {
    check_reference(reference)?;
    Feature::References.require(&env.config)?;
    env.require(id, false)?;
    let payee = env.channels.payment_mut(id)?.payee();
    env.transport.check_backlog(payee)?;
    let paid = pay_plain(env, caller, id, Raise::By(amount))?;
    send_reference(env, id, payee, (amount, paid.paid), reference);
    env.channels.schedule(id);
    Ok(paid)
}

/// Makes a plain payment, within the caller's limit and rules.
fn pay_plain(env: &mut Env, caller: Caller, id: ChannelId, raise: Raise) -> Result<Paid, Fault> {
    let asset = env.require(id, false)?.channel().asset();
    let payment = env.channels.payment(id)?;
    let amount = match raise {
        Raise::By(amount) => amount,
        Raise::To(total) => total.saturating_sub(payment.paid()),
    };
    let (change, spend) = (Use::Pay(amount), Spend::new(payment.payee(), asset, amount));
    let mut approval = None;
    if payment.is_payer() {
        env.tokens.check_rules(caller, &spend)?;
        env.tokens.check_use(&env.ctx, &env.channels, caller, id, change)?;
        approval = env.tokens.find_approval(caller, &spend, &mut env.rng, env.ctx.now)?;
    }
    let paid = issue(env, id, raise)?;
    env.tokens.use_approval(caller, approval, env.ctx.now);
    env.note_use(env.tokens.limited(caller), id, change);
    Ok(paid)
}

fn issue(env: &mut Env, id: ChannelId, raise: Raise) -> Result<Paid, Fault> {
    let status = env.require(id, false)?.status();
    env.channels.check_fresh(id)?;
    let payment = env.channels.payment_mut(id)?;
    if !payment.is_payer() {
        return Err(wrong_role("payer", payment.payer()).into());
    }
    check_total_known(payment, id)?;
    let Paid { paid, remaining } = balance(payment);
    let amount = match raise {
        Raise::To(total) if total <= paid => return Ok(balance(payment)),
        Raise::To(total) => total.saturating_sub(paid),
        Raise::By(amount) => amount,
    };
    match payment.issue(amount) {
        Ok(()) => Ok(balance(payment)),
        Err(VoucherError::TooLarge { .. }) => {
            let [left, asked] = env.show_in(id, [remaining, amount]);
            let message = format!("the channel has {left} left, less than the {asked} to pay");
            let error = Error::new(ErrorKind::InsufficientFunds, message);
            let error = error.with("paid", paid).with("remaining", remaining);
            Err(error.with("amount", amount).into())
        }
        Err(error) => Err(wrong_status(status, error).into()),
    }
}

fn count_voucher(
    env: &mut Env,
    voucher: &Voucher,
    signer: Option<Address>,
    source: VoucherSource,
) -> Result<Received, Fault> {
    let id = voucher.channel;
    let status = env.require(id, false)?.status();
    env.channels.check_fresh(id)?;
    let asset = env.channels.get(id).map(|loaded| loaded.channel().asset()).unwrap_or_default();
    let payment = env.channels.payment_mut(id)?;
    if !payment.is_payee() {
        return Err(wrong_role("payee", payment.payee()).into());
    }
    let added = payment.count(&env.ctx, voucher, signer, source).map_err(|error| {
        let refused = |kind| Error::new(kind, error.to_string());
        match error {
            VoucherError::NotYetOpen => Fault::Early(id, wrong_status(status, error)),
            VoucherError::Closed => wrong_status(status, error).into(),
            VoucherError::Blind => refused(ErrorKind::ChainBehind).into(),
            VoucherError::WrongSigner => refused(ErrorKind::InvalidVoucher).into(),
            VoucherError::TooLarge { total, amount } => {
                let [asked, most] = env.ctx.symbols.show_all([total, amount], asset);
                let message =
                    format!("a total of {asked} is more than the {most} that the channel holds");
                let error = Error::new(ErrorKind::InvalidVoucher, message).with("total", total);
                error.with("amount", amount).into()
            }
        }
    })?;
    let total = payment.paid();
    env.channels.schedule(id);
    Ok(Received { total, delta: added.plain, credited: added.prepaid })
}
