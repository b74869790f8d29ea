//! Takes each caller's request to the job that handles it, and owns the calls that wait. A refused
//! call changes nothing, and one with an idempotency key takes effect once. It cannot touch peers'
//! messages, resynchronisation or the chain cursor.

mod backlog;
mod dispatch;
mod queries;
mod scopes;
#[cfg(test)]
mod tests;
mod waiters;

use nitro_protocols::{ChannelId, Hash, Millis};
use nitro_store::StoreError;

pub use self::backlog::Backlog;
use self::waiters::Wait;
pub(crate) use self::{backlog::backlog, queries::Queries, waiters::Waiters};
use crate::{
    api::{Error, ErrorKind, Reply, Request, Started},
    core::{
        access::Caller,
        dedup::{FirstAnswer, Key, Keys},
        env::Env,
        payments::Payments,
        reply::{CallId, Fault, MAX_KEY_BYTES, RouteNeeded},
        routing::{RoutedCall, Routing},
    },
};

/// How long `waitForPayee` waits.
const PAYEE_WAIT: Millis = 60_000;

/// A close by force that has taken effect, and whose reply is yet to be stored under its key and
/// sent.
pub(crate) struct ForcedClose {
    id: CallId,
    caller: Caller,
    key: Option<(Key, Hash)>,
    reply: Reply,
}

enum Outcome {
    /// It only reads, so it is answered after the commit.
    Query,
    Reply(Reply),
    /// It has closed a channel by force, under this key.
    ForcedClose(Reply, Option<(Key, Hash)>),
}

/// A request's idempotency key, and the hash of its method and parameters.
fn keyed(request: &Request) -> Result<Option<(Key, Hash)>, Error> {
    let Some((key, hash)) = request.idempotency() else { return Ok(None) };
    match key.len() {
        1..=MAX_KEY_BYTES => Ok(Some((Key::new(key), hash))),
        bytes => Err(Error::invalid(format!(
            "an idempotencyKey has 1 to {MAX_KEY_BYTES} bytes, not {bytes}"
        ))),
    }
}

/// What a caller's request can reach.
pub(crate) struct Calls<'a> {
    pub(crate) env: &'a mut Env,
    pub(crate) keys: &'a mut Keys,
    pub(crate) payments: &'a mut Payments,
    pub(crate) routing: &'a mut Routing,
    pub(crate) waiters: &'a mut Waiters,
}

impl Calls<'_> {
    /// Takes a call, and replies to it or makes it wait. `held_until` is set if the call has already
    /// waited for its channel to open. A close by force is returned unanswered: the core passes it
    /// to [`Self::finish`] once the dispute has reached every affected channel.
    pub(crate) fn take_call(
        &mut self,
        id: CallId,
        request: Request,
        held_until: Option<Millis>,
    ) -> Result<Option<ForcedClose>, StoreError> {
        let (caller, request) = match request {
            Request::By(token, request) => (Some(token), *request),
            request => (None, request),
        };
        let now = self.env.ctx.now;
        if let Request::RequestTerms(params) = request {
            self.routing.request_terms(self.env, id, params.hub);
            return Ok(None);
        }
        let answer = match self.once(caller, &request) {
            Ok(Outcome::Query) => {
                self.waiters.defer_query(id, self.narrowed(caller, request));
                return Ok(None);
            }
            Ok(Outcome::ForcedClose(reply, key)) => {
                return Ok(Some(ForcedClose { id, caller, key, reply }));
            }
            Ok(Outcome::Reply(Reply::Paid(paid))) => match request {
                Request::Pay(pay) if pay.wait_for_payee == Some(true) => {
                    self.payments.resend(self.env, pay.channel_id, paid.paid)?;
                    let expires = now.saturating_add(PAYEE_WAIT);
                    self.waiters.add(id, pay.channel_id, expires, Wait::Payee(paid));
                    return Ok(None);
                }
                _ => Ok(Reply::Paid(paid)),
            },
            Ok(Outcome::Reply(reply)) => Ok(reply),
            Err(Fault::Early(channel, _))
                if held_until.is_none() && self.waiters.check_room().is_ok() =>
            {
                let expires = now.saturating_add(self.env.ctx.grace() / 4);
                let request = match caller {
                    Some(token) => Request::By(token, Box::new(request)),
                    None => request,
                };
                self.waiters.add(id, channel, expires, Wait::Opening(Box::new(request)));
                return Ok(None);
            }
            Err(Fault::Unrouted(mut needed)) => {
                let key = keyed(&request).ok().flatten();
                needed.earlier = self.last_attempt(caller, key)?;
                let (params, is_quote) = match request {
                    Request::CreatePaymentChannel(params) => (params, false),
                    Request::Quote(params) => (params.opening(), true),
                    _ => return Ok(None),
                };
                let Err(error) = self.routing.seek_route(
                    self.env,
                    id,
                    RoutedCall { caller, params, is_quote, key },
                    *needed,
                ) else {
                    return Ok(None);
                };
                Err(error)
            }
            Err(Fault::Refused(error) | Fault::Early(_, error)) => Err(error),
            Err(Fault::Store(error)) => return Err(error),
        };
        self.env.replies.push((id, answer));
        Ok(None)
    }

    pub(crate) fn finish(&mut self, close: ForcedClose) -> Result<(), StoreError> {
        let ForcedClose { id, caller, key, reply } = close;
        self.remember(caller, key, &reply)?;
        self.env.replies.push((id, Ok(reply)));
        Ok(())
    }

    fn remember(
        &mut self,
        caller: Caller,
        key: Option<(Key, Hash)>,
        reply: &Reply,
    ) -> Result<(), StoreError> {
        let Some((key, request)) = key else { return Ok(()) };
        let answer = FirstAnswer { request, reply: reply.clone(), is_tentative: false };
        self.keys.set(self.env.store(), key, answer, caller, self.env.ctx.now)
    }

    /// Applies a request, unless its idempotency key has an answer already.
    fn once(&mut self, caller: Caller, request: &Request) -> Result<Outcome, Fault> {
        if let Some(token) = caller {
            self.check_access(token, request)?;
        }
        if matches!(request, Request::Pay(pay) if pay.wait_for_payee == Some(true)) {
            self.waiters.check_room()?;
        }
        let key = keyed(request)?;
        if let Some((key, hash)) = key
            && let Some(reply) = self.earlier_reply(caller, key, hash)?
        {
            return Ok(Outcome::Reply(reply));
        }
        let Some(reply) = self.apply_within_limit(caller, request)? else {
            return Ok(Outcome::Query);
        };
        if let Request::CloseLedger(close) | Request::ClosePaymentChannel(close) = request
            && close.force == Some(true)
        {
            return Ok(Outcome::ForcedClose(reply, key));
        }
        self.remember(caller, key, &reply)?;
        Ok(Outcome::Reply(reply))
    }

    fn earlier_reply(&self, caller: Caller, key: Key, hash: Hash) -> Result<Option<Reply>, Fault> {
        let (routed, first) = (self.routing.request_under(key), self.first_answer(caller, key)?);
        if routed.or(first.as_ref().map(|first| first.request)).is_some_and(|first| first != hash) {
            let message = "the idempotency key was used with another method or parameters";
            return Err(Error::new(ErrorKind::IdempotencyConflict, message).into());
        }
        match first {
            Some(first) if !first.is_tentative => Ok(Some(first.reply)),
            None if routed.is_none() => Ok(None),
            first => {
                let attempt = first.and_then(|first| first.reply.try_into().ok());
                Err(Fault::Unrouted(Box::new(RouteNeeded { attempt, ..RouteNeeded::default() })))
            }
        }
    }

    /// The answer that is stored under a key. A channel that the router tried and that failed is no
    /// answer, so a retry under the same key searches again.
    fn first_answer(&self, caller: Caller, key: Key) -> Result<Option<FirstAnswer>, Fault> {
        let first = self.keys.look_up(self.env.store(), key, caller)??;
        let Some(FirstAnswer { reply: Reply::Started(tried), is_tentative: true, .. }) = &first
        else {
            return Ok(first);
        };
        let life = self.env.read(tried.channel_id, |loaded| loaded.channel().life().clone())?;
        Ok(first.filter(|_| life.is_some_and(|life| life.has_opened() || life.is_opening())))
    }

    /// The last channel that the same call has tried. Its fees count against a retry's limit.
    fn last_attempt(
        &self,
        caller: Caller,
        key: Option<(Key, Hash)>,
    ) -> Result<Option<ChannelId>, StoreError> {
        let Some((key, request)) = key else { return Ok(None) };
        let found = self.keys.look_up(self.env.store(), key, caller)?;
        let first = found.ok().flatten().filter(|first| first.request == request);
        Ok(first.and_then(|first| Started::try_from(first.reply).ok()).map(|it| it.channel_id))
    }
}
