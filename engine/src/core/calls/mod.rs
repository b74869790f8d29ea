//! Callers' requests. One that is refused changes nothing, and one with a key takes effect once.

mod access;
mod buying;
mod drain;
mod funds;
mod lifecycle;
mod payments;
mod queries;
mod quotes;
mod selling;
mod tokens;

use nitro_protocols::{ChannelId, Hash, keccak};
use nitro_store::StoreError;
use serde::Serialize;

use super::{
    CallId, Core,
    live::Slot,
    promises::{FirstAnswer, Key},
    routing::Outset,
    tokens::Caller,
    waiters::Wait,
};
use crate::{
    Millis,
    api::{Error, ErrorKind, Reply, Request, Started},
};

const MAX_KEY_BYTES: usize = 256;
/// How long `waitForPayee` waits.
const PAYEE_WAIT: Millis = 60_000;

/// Why a call has no reply yet.
enum Fault {
    Refused(Error),
    /// It would be refused now, but the channel is about to open, or its peer to reconnect.
    Early(ChannelId, Error),
    /// It needs hubs, which its caller has left to us.
    Unrouted(Box<Outset>),
    Store(StoreError),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

pub(super) fn unknown_channel(id: ChannelId) -> Error {
    Error::new(ErrorKind::UnknownChannel, format!("there is no channel {id}")).with("channelId", id)
}

fn wrong_kind(id: ChannelId, is_ledger: bool) -> Error {
    let (is, is_not) = if is_ledger { ("ledger", "payment") } else { ("payment", "ledger") };
    let message = format!("{id} is a {is} channel, not a {is_not} channel");
    Error::new(ErrorKind::UnknownChannel, message).with("channelId", id)
}

/// A request's idempotency key, and the hash of its method and parameters.
fn keyed(request: &Request) -> Result<Option<(Key, Hash)>, Error> {
    fn hashes(
        method: &str,
        key: &Option<String>,
        params: &impl Serialize,
    ) -> Option<(usize, Key, Hash)> {
        let key = key.as_ref()?;
        let request = serde_json::to_vec(&(method, params)).unwrap_or_default();
        Some((key.len(), Key::new(key), keccak(&request)))
    }
    let found = match request {
        Request::CreateLedger { params: p, .. } => hashes("createLedger", &p.idempotency_key, p),
        Request::CreatePayment(p) => hashes("createPayment", &p.idempotency_key, p),
        Request::CloseLedger(p) => hashes("closeLedger", &p.idempotency_key, p),
        Request::ClosePayment(p) => hashes("closePayment", &p.idempotency_key, p),
        Request::Cancel(p) => hashes("cancel", &p.idempotency_key, p),
        Request::Deposit { params: p, .. } => hashes("deposit", &p.idempotency_key, p),
        Request::Withdraw(p) => hashes("withdraw", &p.idempotency_key, p),
        Request::SetTerms(p) => hashes("setTerms", &p.idempotency_key, p),
        Request::Pay(p) => hashes("pay", &p.idempotency_key, p),
        Request::CreateVoucher(p) => hashes("createVoucher", &p.idempotency_key, p),
        Request::ReceiveVoucher { params: p, .. } => {
            hashes("receiveVoucher", &p.idempotency_key, p)
        }
        Request::Charge { params: p, .. } => hashes("charge", &p.idempotency_key, p),
        Request::FinishCharge(p) => hashes("finishCharge", &p.idempotency_key, p),
        Request::Refund(p) => hashes("refund", &p.idempotency_key, p),
        Request::SignRequest(p) => hashes("signRequest", &p.idempotency_key, p),
        Request::CreateToken { params: p, .. } => hashes("createToken", &p.idempotency_key, p),
        Request::RevokeToken(p) => hashes("revokeToken", &p.idempotency_key, p),
        _ => None,
    };
    match found {
        Some((1..=MAX_KEY_BYTES, key, request)) => Ok(Some((key, request))),
        Some((bytes, ..)) => Err(Error::invalid(format!(
            "an idempotencyKey has 1 to {MAX_KEY_BYTES} bytes, not {bytes}"
        ))),
        None => Ok(None),
    }
}

impl Core {
    /// `held_until` is set for a call that has already waited for its channel to open.
    pub(super) fn call(
        &mut self,
        id: CallId,
        request: Request,
        held_until: Option<Millis>,
    ) -> Result<(), StoreError> {
        let (caller, request) = match request {
            Request::By(token, request) => (Some(token), *request),
            request => (None, request),
        };
        // One call can release another that was held.
        let outer = self.tokens.replace_caller(caller);
        let result = self.take_call(id, request, held_until);
        self.tokens.replace_caller(outer);
        result
    }

    fn take_call(
        &mut self,
        id: CallId,
        request: Request,
        held_until: Option<Millis>,
    ) -> Result<(), StoreError> {
        let now = self.ctx.now;
        if let Request::RequestTerms(params) = request {
            self.request_terms(id, params.hub);
            return Ok(());
        }
        let answer = match self.once(&request) {
            Ok(None) => {
                self.queries.push((id, request));
                return Ok(());
            }
            Ok(Some(Reply::Paid(paid))) => match request {
                Request::Pay(pay) if pay.wait_for_payee == Some(true) => {
                    self.resend(pay.channel_id, paid.paid)?;
                    let expires = now.saturating_add(PAYEE_WAIT);
                    self.waiters.add(id, pay.channel_id, expires, Wait::Payee(paid));
                    return Ok(());
                }
                _ => Ok(Reply::Paid(paid)),
            },
            Ok(Some(reply)) => Ok(reply),
            Err(Fault::Early(channel, _))
                if held_until.is_none() && self.waiters.check_room().is_ok() =>
            {
                let expires = now.saturating_add(self.ctx.grace() / 4);
                let request = match self.tokens.caller() {
                    Some(token) => Request::By(token, Box::new(request)),
                    None => request,
                };
                self.waiters.add(id, channel, expires, Wait::Opening(Box::new(request)));
                return Ok(());
            }
            Err(Fault::Unrouted(mut outset)) => {
                let key = keyed(&request).ok().flatten();
                outset.earlier = self.last_attempt(key)?;
                let (params, is_quote) = match request {
                    Request::CreatePayment(params) => (params, false),
                    Request::Quote(params) => (params.opening(), true),
                    _ => return Ok(()),
                };
                let Err(error) = self.seek_route(id, params, is_quote, key, *outset) else {
                    return Ok(());
                };
                Err(error)
            }
            Err(Fault::Refused(error) | Fault::Early(_, error)) => Err(error),
            Err(Fault::Store(error)) => return Err(error),
        };
        self.effects.replies.push((id, answer));
        Ok(())
    }

    fn once(&mut self, request: &Request) -> Result<Option<Reply>, Fault> {
        if let Some(token) = self.tokens.caller() {
            self.check_access(token, request)?;
        }
        if matches!(request, Request::Pay(pay) if pay.wait_for_payee == Some(true)) {
            self.waiters.check_room()?;
        }
        let Some((key, hash)) = keyed(request)? else { return self.apply_within_limit(request) };
        let (routed, first) = (self.routing.request_under(key), self.first_answer(key)?);
        if routed.or(first.as_ref().map(|first| first.request)).is_some_and(|first| first != hash) {
            let message = "the idempotency key was used with another method or parameters";
            return Err(Error::new(ErrorKind::IdempotencyConflict, message).into());
        }
        match first {
            Some(first) if !first.is_tentative => return Ok(Some(first.reply)),
            None if routed.is_none() => {}
            first => {
                let attempt = first.and_then(|first| first.reply.try_into().ok());
                return Err(Fault::Unrouted(Box::new(Outset { attempt, ..Outset::default() })));
            }
        }
        let reply = self.apply_within_limit(request)?;
        if let Some(reply) = reply.clone() {
            let answer = FirstAnswer { request: hash, reply, is_tentative: false };
            self.answers.set(&*self.store, key, answer, self.tokens.caller(), self.ctx.now)?;
        }
        Ok(reply)
    }

    /// A route that was tried and failed leaves its key unused.
    fn first_answer(&self, key: Key) -> Result<Option<FirstAnswer>, Fault> {
        let first = self.answers.look_up(&*self.store, key, self.tokens.caller())??;
        let Some(FirstAnswer { reply: Reply::Started(tried), is_tentative: true, .. }) = &first
        else {
            return Ok(first);
        };
        let life = self.read(tried.channel_id, |slot| slot.channel().life().clone())?;
        Ok(first.filter(|_| life.is_some_and(|life| life.has_opened() || life.is_opening())))
    }

    /// The last channel that the same call has tried. Its fees count against a retry's limit.
    fn last_attempt(&self, key: Option<(Key, Hash)>) -> Result<Option<ChannelId>, StoreError> {
        let Some((key, request)) = key else { return Ok(None) };
        let found = self.answers.look_up(&*self.store, key, self.tokens.caller())?;
        let first = found.ok().flatten().filter(|first| first.request == request);
        Ok(first.and_then(|first| Started::try_from(first.reply).ok()).map(|it| it.channel_id))
    }

    pub(super) fn remember_route(
        &mut self,
        key: Option<(Key, Hash)>,
        caller: Caller,
        started: Started,
        is_tentative: bool,
    ) {
        if let Some((key, request)) = key {
            let answer = FirstAnswer { request, reply: Reply::Started(started), is_tentative };
            let stored = self.answers.set(&*self.store, key, answer, caller, self.ctx.now);
            // The commit then fails, so no channel is opened without its key.
            stored.unwrap_or_else(|error| self.batch.fail(error));
        }
    }

    /// Gives none for a query, which is answered after the commit.
    fn apply(&mut self, request: &Request) -> Result<Option<Reply>, Fault> {
        Ok(Some(match request {
            Request::CreateLedger { params, wallet } => {
                Reply::Started(self.create_ledger(params, *wallet)?)
            }
            Request::CreatePayment(params) => Reply::Started(self.create_payment(params)?),
            Request::CloseLedger(params) => Reply::Started(self.close(params, true)?),
            Request::ClosePayment(params) => Reply::Started(self.close(params, false)?),
            Request::Cancel(params) => Reply::Objective(self.cancel(params.objective_id)?.into()),
            Request::Deposit { params, wallet } => Reply::Started(self.deposit(params, *wallet)?),
            Request::Withdraw(params) => Reply::Started(self.withdraw(params)?),
            Request::Quote(params) => Reply::Quote(self.quote(params)?),
            Request::SetTerms(params) => Reply::Terms(self.set_terms(params)?),
            Request::Pay(params) => Reply::Paid(self.pay(params)?),
            Request::CreateVoucher(params) => Reply::Voucher(self.create_voucher(params)?),
            Request::ReceiveVoucher { params, signer } => {
                Reply::Received(self.receive_voucher(params, *signer)?)
            }
            Request::Charge { params, voucher_signer, proof_signer } => {
                Reply::Credit(self.charge(params, *voucher_signer, *proof_signer)?)
            }
            Request::FinishCharge(params) => Reply::Credit(self.finish_charge(params)?),
            Request::Refund(params) => Reply::Credit(self.refund(params)?),
            Request::SignRequest(params) => Reply::SignedRequest(self.sign_request(params)?.into()),
            Request::CreateToken { params, hash } => {
                Reply::Token(self.create_token(params, *hash)?.into())
            }
            Request::RevokeToken(params) => Reply::Token(self.revoke_token(params)?.into()),
            _ => return Ok(None),
        }))
    }

    /// Loads a channel that a call names, if it is of the kind that the call is for.
    fn require(&mut self, id: ChannelId, is_ledger: bool) -> Result<&Slot, Fault> {
        self.load(id)?;
        let slot = self.live.get(id).ok_or_else(|| unknown_channel(id))?;
        if slot.channel().as_ledger().is_some() != is_ledger {
            return Err(wrong_kind(id, !is_ledger).into());
        }
        Ok(slot)
    }
}
