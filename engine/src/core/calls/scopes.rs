//! The checks of a token that depend on the channel or the record. The RPC server has already checked the
//! method's scope.

use nitro_protocols::Hash;

use super::Calls;
use crate::{
    api::{Reply, Request, Scope},
    core::{access::Caller, channels::LoadedChannel, reply::Fault},
};

/// The scope that covers this node's part in a channel.
fn scope_for(loaded: &LoadedChannel) -> Scope {
    match loaded.channel().as_payment() {
        Some(payment) if payment.is_payer() => Scope::Pay,
        Some(payment) if payment.is_payee() => Scope::Receive,
        _ => Scope::Admin,
    }
}

impl Calls<'_> {
    /// Runs before a stored answer is looked up, so that an idempotency key cannot bypass a scope.
    pub(super) fn check_access(&self, token: Hash, request: &Request) -> Result<(), Fault> {
        let held = &self.env.tokens.valid(token, self.env.ctx.now)?.scopes;
        let (channel, what) = match request {
            Request::ClosePaymentChannel(params) if params.force == Some(true) => {
                return Ok(Scope::check(held, &[Scope::Admin], "closing by force")?);
            }
            Request::ClosePaymentChannel(params) => (params.channel_id, "closing this channel"),
            Request::Cancel(params) => (params.objective_id.channel, "cancelling this objective"),
            Request::Refund(params) => (params.channel_id, "a refund on this channel"),
            _ => return Ok(()),
        };
        let wanted = self.env.read(channel, scope_for)?;
        Ok(wanted.map_or(Ok(()), |wanted| Scope::check(held, &[wanted], what))?)
    }

    /// Restricts a query to what the caller may see. A token that can only pay sees only its own
    /// purchases.
    pub(super) fn narrowed(&self, caller: Caller, mut query: Request) -> Request {
        if let (Request::ListPurchases(filter), Some(token)) =
            (&mut query, self.env.tokens.get(caller))
            && Scope::check(&token.scopes, &[Scope::Read], "").is_err()
        {
            filter.token_id = Some(token.token_id.clone());
        }
        query
    }

    /// Applies a request. Only a caller without a limit may cause the gas of a dispute, so a close
    /// that a limited token begins waits for the other participants, however long they take.
    pub(super) fn apply_within_limit(
        &mut self,
        caller: Caller,
        request: &Request,
    ) -> Result<Option<Reply>, Fault> {
        let id = match request {
            _ if self.env.tokens.limited(caller).is_none() => return self.apply(caller, request),
            Request::ClosePaymentChannel(params) => params.channel_id,
            Request::Cancel(params) => params.objective_id.channel,
            _ => return self.apply(caller, request),
        };
        let look = |loaded: &LoadedChannel| {
            loaded
                .channel()
                .as_payment()
                .is_some_and(|it| it.defers_dispute() || !it.life().is_ending())
        };
        let defers = self.env.read(id, look)?.unwrap_or_default();
        let reply = self.apply(caller, request)?;
        self.env.channels.payment_mut(id)?.defer_dispute(defers);
        Ok(reply)
    }
}
