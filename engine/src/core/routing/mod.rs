//! Finds the hubs for a payment channel whose caller names none, and owns the searches and the
//! calls that wait for them. It queries peers, opens the channel through `lifecycle`, and stores it
//! under the call's idempotency key.
//!
//! Nobody holds a map of the network. The payer asks its neighbours for routes of one hub, then
//! two, then three, until it has one without a fee; each passes the question on. An answer is only
//! a hint: the channel is proposed and checked like any other, so a lie costs time and no money.

mod failure;
mod hub;
mod request;
mod search;
mod terms;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use nitro_protocols::{Address, Hash, Millis};
use nitro_store::StoreError;

pub(crate) use self::request::RoutedCall;
use self::{failure::check_first_hop, request::RouteRequest, search::Search, terms::TermsRequest};
use crate::{
    api::{Error, Reply},
    core::{
        dedup::{Key, Keys},
        env::Env,
        reply::{CallId, Replies, RouteNeeded, busy},
    },
    timers::Timers,
};

const MAX_CALLS: usize = 1024;

#[derive(Default)]
pub(crate) struct Routing {
    /// By the id of the first call that asked.
    requests: BTreeMap<CallId, RouteRequest>,
    /// By the id of our query.
    searches: BTreeMap<u64, Search>,
    terms_requests: BTreeMap<u64, TermsRequest>,
    expiries: Timers<u64>,
    /// Each neighbour's rate limiter. A query moves it forward, and is answered only while it is
    /// behind the clock.
    paced_to: BTreeMap<Address, Millis>,
    /// The rate limiter for all queries for terms together.
    terms_paced_to: Millis,
    /// Rate limiters for terms by the last byte of the asker's address, so that one asker cannot
    /// use up the shared one.
    askers_paced_to: BTreeMap<u8, Millis>,
    /// When each neighbour last said that it has no other neighbour to route through.
    leaves: BTreeMap<Address, Millis>,
}

impl Routing {
    pub(crate) fn deadline(&self) -> Option<Millis> {
        let requests = self.requests.values().map(RouteRequest::wake_at);
        let terms_requests = self.terms_requests.values().map(|request| request.ask_at);
        requests.chain(terms_requests).chain(self.expiries.next()).min()
    }

    /// The hash of the request that is being routed under this idempotency key.
    pub(crate) fn request_under(&self, key: Key) -> Option<Hash> {
        let mut keys = self.requests.values().filter_map(|request| request.call.key);
        keys.find(|(held, _)| *held == key).map(|(_, request)| request)
    }

    /// Holds a call until it has a route, or refuses it if no route could start here.
    pub(crate) fn seek_route(
        &mut self,
        env: &Env,
        id: CallId,
        call: RoutedCall,
        needed: RouteNeeded,
    ) -> Result<(), Error> {
        if self.requests.values().map(|request| request.waiting.len()).sum::<usize>() >= MAX_CALLS {
            return Err(busy("too many calls are waiting for a route", MAX_CALLS));
        }
        let same_key = |it: &&mut RouteRequest| call.key.is_some() && it.call.key == call.key;
        if let Some(request) = self.requests.values_mut().find(same_key) {
            request.waiting.push(id);
            return Ok(());
        }
        if let Some(direct) = &needed.direct {
            check_first_hop(env, &call.query(env, 0), direct)?;
        }
        self.requests.insert(id, RouteRequest::new(id, call, needed, env.ctx.now));
        Ok(())
    }

    /// Ends the searches that have timed out, and moves every waiting call on.
    pub(crate) fn advance(&mut self, env: &mut Env, keys: &mut Keys) -> Result<(), StoreError> {
        for id in self.expiries.take_due(env.ctx.now) {
            self.end_search(env, id);
        }
        self.advance_terms_requests(env);
        for (id, mut request) in std::mem::take(&mut self.requests) {
            let Some(answer) = request.advance(env, self, keys)? else {
                self.requests.insert(id, request);
                continue;
            };
            if let Ok(Reply::Started(started)) = answer {
                request.call.remember(env, keys, started, false)?;
            }
            env.replies.extend(request.waiting.into_iter().map(|id| (id, answer.clone())));
        }
        Ok(())
    }

    /// Answers the waiting calls as the node stops. A caller without an idempotency key is told of
    /// the channel being tried, since it has no other way to learn of it.
    pub(crate) fn dismiss_calls(&mut self) -> Replies {
        let Self { requests, terms_requests, .. } = std::mem::take(self);
        let answers = requests.into_values().flat_map(|request| {
            let attempt = request.attempt.filter(|_| request.call.key.is_none());
            let answer = attempt.map(Reply::Started).ok_or_else(Error::shutting_down);
            request.waiting.into_iter().map(move |id| (id, answer.clone()))
        });
        let terms_requests =
            terms_requests.into_values().map(|it| (it.call, Err(Error::shutting_down())));
        answers.chain(terms_requests).collect()
    }
}
