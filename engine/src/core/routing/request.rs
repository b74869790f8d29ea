//! The payer's side: search, propose the channel along a route, and move on if it is refused.
//!
//! A channel's id depends on its path, so the call is answered only once the path is chosen.

use std::collections::BTreeSet;

use nitro_protocols::{Address, Amount, ChannelId, Hash};
use nitro_store::StoreError;

use super::{RoutePlanner, Routing, search::Asker};
use crate::{
    Millis,
    api::{CreatePaymentChannel, Error, ErrorKind, Quote, Reply, Started},
    core::{
        access::Caller,
        channels::Channels,
        promises::{FirstAnswer, Key},
        reply::{CallId, Replies, RouteNeeded},
    },
    wire::{Gaps, Query, Route},
};

const MAX_CALLS: usize = 1024;
/// The longest that a call is held.
const CALL_TIME: Millis = 30_000;
/// A search that missed an answer is repeated for this long, with pauses that double.
const SEARCH_TIME: Millis = 10_000;
const FIRST_PAUSE: Millis = 100;
/// After this long, a channel that has not opened gives way to another route.
const ATTEMPT_TIME: Millis = 5_000;
const MAX_ATTEMPTS: usize = 8;

pub(super) struct RouteRequest {
    pub(super) params: CreatePaymentChannel,
    /// The caller asks only for the price, which is here once a route has been chosen.
    is_quote: bool,
    quote: Option<Quote>,
    /// The lowest fee of the routes that cost more than the caller allows, and its limit.
    pub(super) too_dear: Option<(Amount, Amount)>,
    /// The caller's token cannot pay a route's fee.
    pub(super) over_limit: Option<Error>,
    /// The idempotency key, and the hash of the request.
    pub(super) key: Option<(Key, Hash)>,
    caller: Caller,
    /// More than one if a retry has joined.
    calls: Vec<CallId>,
    began: Millis,
    pub(super) wake_at: Millis,
    /// The channel that is opening, and since when. There is never a second.
    attempt: Option<(Started, Millis)>,
    pub(super) tried: Vec<Vec<Address>>,
    /// The last channel that was proposed, and the fees up to it that may not come back.
    proposed: Option<ChannelId>,
    pub(super) fees_at_stake: Amount,
    pub(super) direct: Option<Error>,
    /// Why the last attempt failed.
    pub(super) refusal: Option<String>,
    pause: Millis,

    // The pass under way, from routes of one hub to routes of three.
    pass_begins: Millis,
    hubs: usize,
    /// The pass has skipped routes that cost more than one that it had already found.
    is_bounded: bool,
    pub(super) is_searching: bool,
    pub(super) routes: Vec<Route>,
    pub(super) gaps: Gaps,
    pub(super) silent: BTreeSet<Address>,
}

impl RouteRequest {
    /// Drops the routes that cost more than the earlier attempts have left of the limit.
    fn drop_dear_routes(&mut self, channels: &Channels) {
        self.routes.retain(|route| {
            let (fee, limit) = (route.fee(), channels.fee_limit(&self.params, &route.hubs));
            let is_too_dear = fee > limit.saturating_sub(self.fees_at_stake);
            if is_too_dear && self.too_dear.is_none_or(|(lowest, _)| fee < lowest) {
                self.too_dear = Some((fee, limit));
            }
            !is_too_dear
        });
    }

    /// Of the routes that `fits` lets through, one whose hubs have failed us least: the cheapest,
    /// and then the shortest.
    fn take_route(&mut self, fits: impl Fn(&Route, usize) -> bool) -> Option<Route> {
        self.routes.retain(|route| !self.tried.contains(&route.hubs));
        let failures = |route: &Route| {
            self.tried.iter().flatten().filter(|hub| route.hubs.contains(hub)).count()
        };
        let fitting = (0..).zip(&self.routes).filter(|(_, route)| fits(route, failures(route)));
        let (best, _) =
            fitting.min_by_key(|(_, route)| (failures(route), route.is_payee_away, route.fee()))?;
        (self.tried.len() < MAX_ATTEMPTS).then(|| self.routes.remove(best))
    }

    /// A route can also be refused here, before anything is proposed.
    fn has_failed(&self) -> bool {
        !self.tried.is_empty() || self.refusal.is_some()
    }

    fn pass_again(&mut self, now: Millis) {
        (self.pass_begins, self.hubs) = (now.saturating_add(self.pause), 0);
        (self.wake_at, self.pause) = (self.pass_begins, self.pause * 2);
        (self.routes, self.gaps, self.silent) = Default::default();
    }
}

impl RoutePlanner<'_> {
    fn remember_route(
        &mut self,
        key: Option<(Key, Hash)>,
        caller: Caller,
        started: Started,
        is_tentative: bool,
    ) {
        if let Some((key, request)) = key {
            let answer = FirstAnswer { request, reply: Reply::Started(started), is_tentative };
            let stored = self.keys.set(&*self.storage.store, key, answer, caller, self.ctx.now);
            // The commit then fails, so no channel is opened without its key.
            stored.unwrap_or_else(|error| self.storage.batch.fail(error));
        }
    }

    /// Holds a call until it has a route, or refuses it if none could start here.
    pub(crate) fn seek_route(
        &mut self,
        caller: Caller,
        call: CallId,
        params: CreatePaymentChannel,
        is_quote: bool,
        key: Option<(Key, Hash)>,
        RouteNeeded { direct, attempt, earlier }: RouteNeeded,
    ) -> Result<(), Error> {
        let requests = &mut self.routing.requests;
        if requests.values().map(|request| request.calls.len()).sum::<usize>() >= MAX_CALLS {
            let error = Error::new(ErrorKind::Busy, "too many calls are waiting for a route");
            return Err(error.with("limit", MAX_CALLS));
        }
        if let Some(request) = requests.values_mut().find(|held| key.is_some() && held.key == key) {
            request.calls.push(call);
            return Ok(());
        }
        if let Some(direct) = &direct {
            self.check_first_hop(&self.query_for(&params, 0), direct)?;
        }
        let now = self.ctx.now;
        let request = RouteRequest {
            params,
            is_quote,
            quote: None,
            too_dear: None,
            over_limit: None,
            key,
            caller,
            calls: vec![call],
            began: now,
            wake_at: now,
            attempt: attempt.map(|started| (started, now)),
            tried: Vec::new(),
            proposed: earlier,
            fees_at_stake: Amount::ZERO,
            direct,
            refusal: None,
            pause: FIRST_PAUSE,
            pass_begins: now,
            hubs: 0,
            is_bounded: false,
            is_searching: false,
            routes: Vec::new(),
            gaps: Gaps::default(),
            silent: BTreeSet::new(),
        };
        self.routing.requests.insert(call, request);
        Ok(())
    }

    fn query_for(&self, params: &CreatePaymentChannel, further: usize) -> Query {
        Query {
            id: 0,
            payee: params.payee,
            asset: params.asset.unwrap_or_default(),
            amount: params.amount,
            challenge_duration: self.config.challenge_seconds(params.challenge_duration),
            behind: vec![self.ctx.me()],
            further,
            ..Query::default()
        }
    }

    /// Gives the call's answer, once there is one.
    pub(super) fn advance_request(
        &mut self,
        call: CallId,
        request: &mut RouteRequest,
    ) -> Result<Option<Result<Reply, Error>>, StoreError> {
        let (now, ends) = (self.ctx.now, request.began.saturating_add(CALL_TIME));
        request.wake_at = ends;
        if let Some((started, since)) = request.attempt {
            let life = self
                .channels
                .read(self.storage, started.channel_id, |loaded| loaded.channel().life().clone())?;
            match life {
                Some(life) if life.has_opened() => return Ok(Some(Ok(Reply::Started(started)))),
                Some(life) if life.is_opening() => {
                    request.wake_at = ends.min(since.saturating_add(ATTEMPT_TIME));
                    if now < request.wake_at {
                        return Ok(None);
                    }
                    request.wake_at = ends;
                }
                life => {
                    request.refusal = life.and_then(|life| life.aborted).map(|cause| cause.reason);
                    request.attempt = None;
                }
            }
        }
        let earlier = request
            .proposed
            .map_or(Ok(Vec::new()), |last| self.channels.attempts(self.storage, last))?;
        request.fees_at_stake = self.channels.fees_at_stake(self.storage, &earlier)?;
        if now < ends && self.pursue(call, request) {
            let new = request.proposed.filter(|id| !earlier.contains(id));
            if let Some(loaded) = new.and_then(|id| self.channels.get_mut(id)) {
                loaded.record.forerunners = earlier;
            }
            return Ok(request.quote.take().map(|quote| Ok(Reply::Quote(quote))));
        }
        // With no other route, a channel that is slow to open is left to wait like any other.
        Ok(Some(
            request
                .attempt
                .map(|(started, _)| Reply::Started(started))
                .ok_or_else(|| request.failure()),
        ))
    }

    /// Takes the next step toward a route, and says whether there is one to wait for.
    fn pursue(&mut self, call: CallId, request: &mut RouteRequest) -> bool {
        let now = self.ctx.now;
        if now < request.pass_begins {
            request.wake_at = request.wake_at.min(request.pass_begins);
            return true;
        }
        // Only a promising route is tried before the search ends, or one hub's false routes could
        // use up the attempts.
        let is_promising =
            |route: &Route, failures| !route.is_payee_away && failures < 2 && route.fee().is_zero();
        if request.is_searching || self.try_routes(request, is_promising) {
            return true;
        }
        if request.tried.len() >= MAX_ATTEMPTS {
            return false;
        }
        while request.hubs < Query::MAX_HUBS && !request.is_searching {
            self.search_further(call, request);
        }
        let is_stalled = request.attempt.is_some();
        if request.is_searching
            || self.try_routes(request, |route, _| !(is_stalled && route.is_payee_away))
        {
            return true;
        }
        if request.has_failed() && std::mem::take(&mut request.is_bounded) {
            request.pass_again(now);
            return true;
        }
        if is_stalled {
            return false;
        }
        let next_pass = now.saturating_add(request.pause);
        let is_worth_it =
            request.gaps.answer && next_pass < request.began.saturating_add(SEARCH_TIME);
        if is_worth_it {
            request.pass_again(now);
        }
        is_worth_it
    }

    fn search_further(&mut self, call: CallId, request: &mut RouteRequest) {
        let mut query = self.query_for(&request.params, request.hubs);
        let mut peers = self.router().next_hops(&query);
        // Once an attempt has failed, a dearer route may be the only one that works.
        let usable =
            request.routes.iter().filter(|route| !route.is_payee_away && !request.has_failed());
        query.below = usable.map(Route::fee).min();
        request.is_bounded |= query.below.is_some();
        if let Some([first, ahead @ ..]) = request.params.intermediaries.as_deref() {
            peers.retain(|peer| peer == first);
            (query.further, query.ahead, request.hubs) =
                (ahead.len(), ahead.to_vec(), Query::MAX_HUBS);
        }
        request.silent.extend(peers.iter().filter(|peer| !self.transport.is_connected(**peer)));
        request.gaps.answer |= !request.silent.is_empty() || self.will_have_room(&query);
        request.is_searching = self.router().search(Asker::Call(call), query, &peers) > 0;
        request.hubs += 1;
    }

    /// Says whether a channel has been proposed, or quoted.
    fn try_routes(
        &mut self,
        request: &mut RouteRequest,
        fits: impl Fn(&Route, usize) -> bool,
    ) -> bool {
        request.drop_dear_routes(self.channels);
        while let Some(route) = request.take_route(&fits) {
            let (fee, Route { hubs, mut fees, .. }) = (route.fee(), route);
            if request.is_quote {
                fees.resize(hubs.len(), Amount::ZERO);
                request.quote = Some(Quote { fee, intermediaries: hubs, fees });
                return true;
            }
            match self.lifecycle().open_along(&request.params, &hubs, Some(fee), request.caller) {
                Ok(started) => {
                    request.tried.push(hubs);
                    request.proposed = Some(started.channel_id);
                    self.replace_attempt(request, started);
                    return true;
                }
                // An earlier attempt has yet to give our capacity back.
                Err(refusal) if refusal.retry_on.is_some() => request.gaps.answer = true,
                Err(refusal) if refusal.error.kind == ErrorKind::SpendingLimit => {
                    request.over_limit.get_or_insert(refusal.error);
                }
                Err(refusal) => request.refusal = Some(refusal.error.message),
            }
        }
        false
    }

    /// One commit gives up the old channel and binds the key to the new one, so no crash can
    /// leave a key with two.
    fn replace_attempt(&mut self, request: &mut RouteRequest, started: Started) {
        let now = self.ctx.now;
        if let Some((stalled, _)) = request.attempt.replace((started, now))
            && let Some(loaded) = self.channels.get_mut(stalled.channel_id)
        {
            loaded.record.channel.cancel(self.ctx);
            self.channels.schedule(stalled.channel_id);
        }
        request.wake_at = request.wake_at.min(now.saturating_add(ATTEMPT_TIME));
        self.remember_route(request.key, request.caller, started, true);
    }

    pub(super) fn end_request(&mut self, request: RouteRequest, answer: Result<Reply, Error>) {
        if let Ok(Reply::Started(started)) = answer {
            self.remember_route(request.key, request.caller, started, false);
        }
        self.replies.extend(request.calls.into_iter().map(|call| (call, answer.clone())));
    }
}

impl Routing {
    /// Answers the waiting calls as the node stops. A caller without an idempotency key is told of
    /// the channel being tried, since it has no other way to learn of it.
    pub(crate) fn dismiss_calls(&mut self) -> Replies {
        let answers = |request: RouteRequest| {
            let attempt = request.attempt.filter(|_| request.key.is_none());
            let answer = attempt.map(|(started, _)| Reply::Started(started));
            let answer = answer.ok_or_else(Error::shutting_down);
            request.calls.into_iter().map(move |call| (call, answer.clone()))
        };
        let inquiries = std::mem::take(&mut self.inquiries).into_values();
        let inquiries = inquiries.map(|inquiry| (inquiry.call, Err(Error::shutting_down())));
        std::mem::take(&mut self.requests)
            .into_values()
            .flat_map(answers)
            .chain(inquiries)
            .collect()
    }
}
