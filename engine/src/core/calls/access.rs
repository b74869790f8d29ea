//! Holds a call to its token. The server has checked the method's scope: this is what depends on
//! the channel.

use nitro_protocols::{Address, Amount, ChannelId, Hash};

use super::{Core, Fault};
use crate::{
    api::{ErrorKind, Pay, Reply, Request, Scope, SignRequest},
    core::live::Slot,
};

/// The scope that covers this node's part in a channel.
fn scope_for(slot: &Slot) -> Scope {
    match slot.channel().as_payment() {
        Some(payment) if payment.is_payer() => Scope::Pay,
        Some(payment) if payment.is_payee() => Scope::Receive,
        _ => Scope::Admin,
    }
}

impl Core {
    /// Comes before any stored answer, so that an idempotency key opens nothing more.
    pub(super) fn check_access(&self, token: Hash, request: &Request) -> Result<(), Fault> {
        let held = &self.tokens.valid(token, self.ctx.now)?.scopes;
        let (channel, what) = match request {
            Request::ClosePayment(params) if params.force == Some(true) => {
                return Ok(Scope::check(held, &[Scope::Admin], "closing by force")?);
            }
            Request::ClosePayment(params) => (params.channel_id, "closing this channel"),
            Request::Cancel(params) => (params.objective_id.channel, "cancelling this objective"),
            Request::Refund(params) => (params.channel_id, "a refund on this channel"),
            _ => return Ok(()),
        };
        let wanted = self.read(channel, scope_for)?;
        Ok(wanted.map_or(Ok(()), |wanted| Scope::check(held, &[wanted], what))?)
    }

    /// Applies a request, and debits whatever it pays from its caller's limit.
    pub(super) fn apply_within_limit(&mut self, request: &Request) -> Result<Option<Reply>, Fault> {
        let (caller, now) = (self.tokens.caller(), self.ctx.now);
        let channel = match request {
            _ if caller.is_none() => return self.apply(request),
            Request::Pay(params) => params.channel_id,
            Request::CreateVoucher(params) => params.channel_id,
            Request::SignRequest(params) => params.channel_id,
            _ => return self.apply(request),
        };
        let Some((asset, before)) = self.paid_as_payer(channel)? else {
            return self.apply(request);
        };
        let known = match request {
            Request::Pay(Pay { amount: Some(amount), .. }) => *amount,
            Request::Pay(Pay { total: Some(total), .. }) => total.saturating_sub(before),
            Request::CreateVoucher(params) => params.amount,
            _ => Amount::ZERO,
        };
        self.tokens.check(caller, asset, known, now)?;
        let reply = match request {
            Request::SignRequest(params) => self.sign_within_limit(params, asset)?,
            _ => self.apply(request)?,
        };
        let after = self.paid_as_payer(channel)?.map_or(before, |(_, paid)| paid);
        self.tokens.debit(caller, asset, after.saturating_sub(before), now);
        Ok(reply)
    }

    /// What it pays depends on the channel's credit, so the limit becomes its `maxPay`.
    fn sign_within_limit(
        &mut self,
        params: &SignRequest,
        asset: Address,
    ) -> Result<Option<Reply>, Fault> {
        let (caller, now) = (self.tokens.caller(), self.ctx.now);
        let left = self.tokens.left(caller, asset, now)?;
        let max_pay = left.into_iter().chain(params.max_pay).min();
        let signed =
            self.apply(&Request::SignRequest(SignRequest { max_pay, ..params.clone() }.into()));
        if let Err(Fault::Refused(error)) = &signed
            && error.kind == ErrorKind::PriceTooHigh
            && let Some(amount) = error.data.get("amount").and_then(|a| a.as_str()?.parse().ok())
        {
            self.tokens.check(caller, asset, amount, now)?;
        }
        signed
    }

    /// The channel's asset and total, if this node is its payer.
    fn paid_as_payer(&self, id: ChannelId) -> Result<Option<(Address, Amount)>, Fault> {
        let look = |slot: &Slot| {
            let payment = slot.channel().as_payment().filter(|payment| payment.is_payer())?;
            Some((slot.channel().asset(), payment.paid()))
        };
        Ok(self.read(id, look)?.flatten())
    }
}
