//! The payer's side of routing: search, propose the channel along a route, and try another route if
//! it is refused. A channel's id depends on its route, so the call is answered only once the route
//! is chosen.

use std::collections::BTreeSet;

use nitro_protocols::{Address, Amount, ChannelId, Hash, Millis};
use nitro_store::StoreError;

use super::{
    Routing,
    failure::{Obstacles, will_have_room},
    search::Asker,
};
use crate::{
    api::{CreatePaymentChannel, Error, ErrorKind, Quote, Reply, Started},
    core::{
        access::Caller,
        dedup::{FirstAnswer, Key, Keys},
        env::Env,
        lifecycle,
        reply::{CallId, RouteNeeded},
    },
    delivery::wire::{Gaps, Query, Route},
};

/// The longest that a call is held.
const CALL_TIME: Millis = 30_000;
/// A search that missed an answer is repeated for this long, with pauses that double.
const SEARCH_TIME: Millis = 10_000;
const FIRST_PAUSE: Millis = 100;
/// After this long, a channel that has not opened gives way to another route.
const ATTEMPT_TIME: Millis = 5_000;
const MAX_ATTEMPTS: usize = 8;

/// A call that needs a route.
pub(crate) struct RoutedCall {
    pub(crate) caller: Caller,
    pub(crate) params: CreatePaymentChannel,
    /// The caller asks only for the price.
    pub(crate) is_quote: bool,
    /// The idempotency key, and the hash of the request.
    pub(crate) key: Option<(Key, Hash)>,
}

impl RoutedCall {
    pub(super) fn query(&self, env: &Env, further: usize) -> Query {
        Query {
            payee: self.params.payee,
            asset: self.params.asset.unwrap_or_default(),
            amount: self.params.amount,
            challenge_duration: env.config.challenge_seconds(self.params.challenge_duration),
            behind: vec![env.ctx.me()],
            further,
            ..Query::default()
        }
    }

    /// Stores the channel under the call's idempotency key.
    pub(super) fn remember(
        &self,
        env: &Env,
        keys: &mut Keys,
        started: Started,
        is_tentative: bool,
    ) -> Result<(), StoreError> {
        let Some((key, request)) = self.key else { return Ok(()) };
        let answer = FirstAnswer { request, reply: Reply::Started(started), is_tentative };
        keys.set(env.store(), key, answer, self.caller, env.ctx.now)
    }
}

/// What a request is waiting for. [`RouteRequest::advance`] moves it on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Nothing: it is new, or its search or its attempt has just ended.
    Choosing,
    /// The neighbours' answers to a query.
    Searching,
    /// The time at which to search again from the start.
    Paused { until: Millis },
    /// The proposed channel to open. After `until` it is stalled, and another route may replace it.
    Opening { until: Millis },
}

/// What to do next about a request.
enum Choice {
    Wait(Stage),
    Proposed(Started),
    Quoted(Quote),
    GiveUp,
}

/// One pass of the search, from routes of one hub to routes of three.
#[derive(Default)]
pub(super) struct Pass {
    /// The longest routes that have been asked for, in hubs.
    hubs: usize,
    pub(super) routes: Vec<Route>,
    pub(super) gaps: Gaps,
    /// The neighbours that have not answered.
    pub(super) silent: BTreeSet<Address>,
}

pub(super) struct RouteRequest {
    id: CallId,
    pub(super) call: RoutedCall,
    /// The call, and any retries of it that have joined.
    pub(super) waiting: Vec<CallId>,
    began: Millis,
    pub(super) stage: Stage,
    pub(super) pass: Pass,
    next_pause: Millis,
    /// A search has left out routes that cost more than one that was already known.
    skipped_costlier: bool,
    /// The one channel that is opening for the call.
    pub(super) attempt: Option<Started>,
    /// The last channel that was proposed, even if it has failed.
    proposed: Option<ChannelId>,
    pub(super) obstacles: Obstacles,
}

impl RouteRequest {
    pub(super) fn new(id: CallId, call: RoutedCall, needed: RouteNeeded, now: Millis) -> Self {
        let opening = Stage::Opening { until: now.saturating_add(ATTEMPT_TIME) };
        Self {
            id,
            call,
            waiting: vec![id],
            began: now,
            stage: needed.attempt.map_or(Stage::Choosing, |_| opening),
            pass: Pass::default(),
            next_pause: FIRST_PAUSE,
            skipped_costlier: false,
            attempt: needed.attempt,
            proposed: needed.earlier,
            obstacles: Obstacles { direct: needed.direct, ..Obstacles::default() },
        }
    }

    pub(super) fn wake_at(&self) -> Millis {
        let ends = self.began.saturating_add(CALL_TIME);
        match self.stage {
            Stage::Choosing => 0,
            Stage::Searching => ends,
            Stage::Paused { until } | Stage::Opening { until } => until.min(ends),
        }
    }

    /// Moves the request on, and gives the call's answer once there is one.
    pub(super) fn advance(
        &mut self,
        env: &mut Env,
        routing: &mut Routing,
        keys: &mut Keys,
    ) -> Result<Option<Result<Reply, Error>>, StoreError> {
        if let Some(started) = self.attempt {
            match env.read(started.channel_id, |loaded| loaded.channel().life().clone())? {
                Some(life) if life.has_opened() => return Ok(Some(Ok(Reply::Started(started)))),
                Some(life) if life.is_opening() => {}
                life => {
                    self.obstacles.refusal = life.and_then(|it| it.aborted).map(|it| it.reason);
                    self.attempt = None;
                    if let Stage::Opening { .. } = self.stage {
                        self.stage = Stage::Choosing;
                    }
                }
            }
        }
        let now = env.ctx.now;
        if now < self.wake_at() {
            return Ok(None);
        }
        let earlier = self.proposed.map(|last| env.channels.attempts(&env.storage, last));
        let (earlier, fees) = earlier.transpose()?.unwrap_or_default();
        self.obstacles.fees_at_stake = fees;
        let has_time = now < self.began.saturating_add(CALL_TIME);
        self.stage = match if has_time { self.choose(env, routing) } else { Choice::GiveUp } {
            Choice::Wait(stage) => stage,
            // One commit gives up the stalled channel and binds the key to the new one, so no crash
            // can leave a key with two.
            Choice::Proposed(started) => {
                if let Some(stalled) = self.attempt.replace(started) {
                    env.channels.update(stalled.channel_id, |it| it.cancel(&env.ctx));
                }
                if let Some(loaded) = env.channels.get_mut(started.channel_id) {
                    loaded.record.earlier_attempts = earlier;
                }
                self.proposed = Some(started.channel_id);
                self.call.remember(env, keys, started, true)?;
                Stage::Opening { until: now.saturating_add(ATTEMPT_TIME) }
            }
            Choice::Quoted(quote) => return Ok(Some(Ok(Reply::Quote(quote)))),
            // With no other route, a channel that is slow to open is left to wait like any other.
            Choice::GiveUp => {
                return Ok(Some(
                    self.attempt.map(Reply::Started).ok_or_else(|| self.failure(&env.ctx.symbols)),
                ));
            }
        };
        Ok(None)
    }

    fn choose(&mut self, env: &mut Env, routing: &mut Routing) -> Choice {
        // Only a promising route is tried before the pass ends, or one hub's false routes could
        // use up the attempts.
        let is_promising =
            |route: &Route, failures| !route.is_payee_away && failures < 2 && route.fee().is_zero();
        if let Some(choice) = self.try_routes(env, is_promising) {
            return choice;
        }
        if self.obstacles.tried.len() >= MAX_ATTEMPTS {
            return Choice::GiveUp;
        }
        while self.pass.hubs < Query::MAX_HUBS {
            if self.search_further(env, routing) {
                return Choice::Wait(Stage::Searching);
            }
        }
        let is_stalled = self.attempt.is_some();
        if let Some(choice) = self.try_routes(env, |it, _| !(is_stalled && it.is_payee_away)) {
            return choice;
        }
        let until = env.ctx.now.saturating_add(self.next_pause);
        let needs_costlier =
            self.obstacles.has_failed() && std::mem::take(&mut self.skipped_costlier);
        let may_hear_more = self.pass.gaps.answer && until < self.began.saturating_add(SEARCH_TIME);
        if !needs_costlier && (is_stalled || !may_hear_more) {
            return Choice::GiveUp;
        }
        (self.pass, self.next_pause) = (Pass::default(), self.next_pause * 2);
        Choice::Wait(Stage::Paused { until })
    }

    /// Asks for routes of one more hub, and says whether any neighbour could be asked.
    fn search_further(&mut self, env: &mut Env, routing: &mut Routing) -> bool {
        let (mut query, pass) = (self.call.query(env, self.pass.hubs), &mut self.pass);
        let mut peers = routing.next_hops(env, &query);
        // Once an attempt has failed, a costlier route may be the only one that works.
        let usable =
            pass.routes.iter().filter(|it| !it.is_payee_away && !self.obstacles.has_failed());
        query.below = usable.map(Route::fee).min();
        self.skipped_costlier |= query.below.is_some();
        if let Some([first, ahead @ ..]) = self.call.params.intermediaries.as_deref() {
            peers.retain(|peer| peer == first);
            (query.further, query.ahead, pass.hubs) =
                (ahead.len(), ahead.to_vec(), Query::MAX_HUBS);
        }
        pass.silent.extend(peers.iter().filter(|peer| !env.transport.is_connected(**peer)));
        pass.gaps.answer |= !pass.silent.is_empty() || will_have_room(env, &query);
        pass.hubs += 1;
        routing.search(env, Asker::Call(self.id), query, &peers) > 0
    }

    /// Proposes or quotes the best route that `fits`, which is given each route and the number of
    /// failed attempts through its hubs.
    fn try_routes(
        &mut self,
        env: &mut Env,
        fits: impl Fn(&Route, usize) -> bool,
    ) -> Option<Choice> {
        let Self { call, pass, obstacles, .. } = self;
        pass.routes.retain(|route| {
            let is_free =
                !call.is_quote && env.channels.is_free_replacement(&call.params, &route.hubs);
            let fee = if is_free { Amount::ZERO } else { route.fee() };
            obstacles.allows_fee(fee, env.channels.fee_limit(&call.params, &route.hubs))
                && !obstacles.tried.contains(&route.hubs)
        });
        while obstacles.tried.len() < MAX_ATTEMPTS {
            let failures = |it: &Route| {
                obstacles.tried.iter().flatten().filter(|hub| it.hubs.contains(hub)).count()
            };
            let fitting = (0..).zip(&pass.routes).filter(|(_, it)| fits(it, failures(it)));
            let (best, _) =
                fitting.min_by_key(|(_, it)| (failures(it), it.is_payee_away, it.fee()))?;
            let route = pass.routes.remove(best);
            let (fee, Route { hubs, mut fees, is_payee_away: payee_away }) = (route.fee(), route);
            if call.is_quote {
                fees.resize(hubs.len(), Amount::ZERO);
                return Some(Choice::Quoted(Quote { fee, intermediaries: hubs, fees, payee_away }));
            }
            match lifecycle::open_along(env, &call.params, &hubs, Some(fee), call.caller) {
                Ok(started) => {
                    obstacles.tried.push(hubs);
                    return Some(Choice::Proposed(started));
                }
                // An earlier attempt has yet to give our capacity back.
                Err(refusal) if refusal.retry_on.is_some() => pass.gaps.answer = true,
                Err(refusal) if refusal.error.kind == ErrorKind::SpendingLimit => {
                    obstacles.over_limit.get_or_insert(*refusal.error);
                }
                Err(refusal) => obstacles.refusal = Some(refusal.error.message),
            }
        }
        None
    }
}
