//! Holds a call to its token. The server has checked the method's scope: this is what depends on
//! the channel.

use nitro_protocols::Hash;

use super::{Core, Fault, payments::payment_in};
use crate::{
    api::{Reply, Request, Scope},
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

    /// Applies a request. Only a caller without a limit may cause the gas of a dispute, so a close
    /// that a limited token begins waits for the other participants, however long they take.
    pub(super) fn apply_within_limit(&mut self, request: &Request) -> Result<Option<Reply>, Fault> {
        let id = match request {
            _ if self.tokens.limited_caller().is_none() => return self.apply(request),
            Request::ClosePayment(params) => params.channel_id,
            Request::Cancel(params) => params.objective_id.channel,
            _ => return self.apply(request),
        };
        let look = |slot: &Slot| {
            slot.channel()
                .as_payment()
                .is_some_and(|it| it.defers_dispute() || !it.life().is_ending())
        };
        let defers = self.read(id, look)?.unwrap_or_default();
        let reply = self.apply(request)?;
        payment_in(&mut self.live, id)?.defer_dispute(defers);
        Ok(reply)
    }
}
