//! The payer's side: search, propose the channel along a route, and move on if it is refused.
//!
//! A channel's id depends on its path, so the call is answered only once the path is settled.

use std::collections::BTreeSet;

use nitro_protocols::{Address, Amount, ChannelId, Hash};
use nitro_store::StoreError;

use super::search::Asker;
use crate::{
    Millis,
    api::{CreatePaymentChannel, Error, ErrorKind, Quote, Reply, Started},
    core::{CallId, Core, promises::Key, tokens::Caller},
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

/// What is known when a call turns out to need a route.
#[derive(Default)]
pub(in crate::core) struct Outset {
    /// Why no ledger with the payee would do.
    pub(in crate::core) direct: Option<Error>,
    /// The channel that was being tried under the same key before a restart.
    pub(in crate::core) attempt: Option<Started>,
    /// The last channel that was tried under the same key, even if it has failed.
    pub(in crate::core) earlier: Option<ChannelId>,
}

pub(super) struct Errand {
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
    /// It has left out the routes that cost more than one that it had found.
    is_bounded: bool,
    pub(super) is_searching: bool,
    pub(super) routes: Vec<Route>,
    pub(super) gaps: Gaps,
    pub(super) silent: BTreeSet<Address>,
}

impl Errand {
    /// Drops the routes that cost more than the earlier attempts have left of the limit.
    fn drop_dear_routes(&mut self, core: &Core) {
        self.routes.retain(|route| {
            let (fee, limit) = (route.fee(), core.fee_limit(&self.params, &route.hubs));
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

impl Core {
    /// Holds a call until it has a route, or refuses it if none could start here.
    pub(in crate::core) fn seek_route(
        &mut self,
        call: CallId,
        params: CreatePaymentChannel,
        is_quote: bool,
        key: Option<(Key, Hash)>,
        Outset { direct, attempt, earlier }: Outset,
    ) -> Result<(), Error> {
        let errands = &mut self.routing.errands;
        if errands.values().map(|errand| errand.calls.len()).sum::<usize>() >= MAX_CALLS {
            let error = Error::new(ErrorKind::Busy, "too many calls are waiting for a route");
            return Err(error.with("limit", MAX_CALLS));
        }
        if let Some(errand) = errands.values_mut().find(|held| key.is_some() && held.key == key) {
            errand.calls.push(call);
            return Ok(());
        }
        if let Some(direct) = &direct {
            self.check_first_hop(&self.query_for(&params, 0), direct)?;
        }
        let now = self.ctx.now;
        let errand = Errand {
            params,
            is_quote,
            quote: None,
            too_dear: None,
            over_limit: None,
            key,
            caller: self.tokens.caller(),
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
        self.routing.errands.insert(call, errand);
        Ok(())
    }

    fn query_for(&self, params: &CreatePaymentChannel, further: usize) -> Query {
        Query {
            id: 0,
            payee: params.payee,
            asset: params.asset.unwrap_or_default(),
            amount: params.amount,
            challenge_duration: self.challenge_seconds(params.challenge_duration),
            behind: vec![self.ctx.me()],
            further,
            ..Query::default()
        }
    }

    /// Gives the call's answer, once there is one.
    pub(super) fn advance_errand(
        &mut self,
        call: CallId,
        errand: &mut Errand,
    ) -> Result<Option<Result<Reply, Error>>, StoreError> {
        let (now, ends) = (self.ctx.now, errand.began.saturating_add(CALL_TIME));
        errand.wake_at = ends;
        if let Some((started, since)) = errand.attempt {
            let life = self.read(started.channel_id, |slot| slot.channel().life().clone())?;
            match life {
                Some(life) if life.has_opened() => return Ok(Some(Ok(Reply::Started(started)))),
                Some(life) if life.is_opening() => {
                    errand.wake_at = ends.min(since.saturating_add(ATTEMPT_TIME));
                    if now < errand.wake_at {
                        return Ok(None);
                    }
                    errand.wake_at = ends;
                }
                life => {
                    errand.refusal = life.and_then(|life| life.aborted).map(|cause| cause.reason);
                    errand.attempt = None;
                }
            }
        }
        let earlier = errand.proposed.map_or(Ok(Vec::new()), |last| self.attempts(last))?;
        errand.fees_at_stake = self.fees_at_stake(&earlier)?;
        if now < ends && self.pursue(call, errand) {
            let new = errand.proposed.filter(|id| !earlier.contains(id));
            if let Some(slot) = new.and_then(|id| self.live.get_mut(id)) {
                slot.record.forerunners = earlier;
            }
            return Ok(errand.quote.take().map(|quote| Ok(Reply::Quote(quote))));
        }
        // With no other route, a channel that is slow to open is left to wait like any other.
        Ok(Some(
            errand
                .attempt
                .map(|(started, _)| Reply::Started(started))
                .ok_or_else(|| errand.failure()),
        ))
    }

    /// Takes the next step toward a route, and says whether there is one to wait for.
    fn pursue(&mut self, call: CallId, errand: &mut Errand) -> bool {
        let now = self.ctx.now;
        if now < errand.pass_begins {
            errand.wake_at = errand.wake_at.min(errand.pass_begins);
            return true;
        }
        // The others wait for the whole search, or one hub's false routes could use up the attempts.
        let is_promising =
            |route: &Route, failures| !route.is_payee_away && failures < 2 && route.fee().is_zero();
        if errand.is_searching || self.try_routes(errand, is_promising) {
            return true;
        }
        if errand.tried.len() >= MAX_ATTEMPTS {
            return false;
        }
        while errand.hubs < Query::MAX_HUBS && !errand.is_searching {
            self.search_further(call, errand);
        }
        let is_stalled = errand.attempt.is_some();
        if errand.is_searching
            || self.try_routes(errand, |route, _| !(is_stalled && route.is_payee_away))
        {
            return true;
        }
        if errand.has_failed() && std::mem::take(&mut errand.is_bounded) {
            errand.pass_again(now);
            return true;
        }
        if is_stalled {
            return false;
        }
        let next_pass = now.saturating_add(errand.pause);
        let is_worth_it =
            errand.gaps.answer && next_pass < errand.began.saturating_add(SEARCH_TIME);
        if is_worth_it {
            errand.pass_again(now);
        }
        is_worth_it
    }

    fn search_further(&mut self, call: CallId, errand: &mut Errand) {
        let mut query = self.query_for(&errand.params, errand.hubs);
        let mut peers = self.next_hops(&query);
        // Once an attempt has failed, a dearer route may be the only one that works.
        let usable =
            errand.routes.iter().filter(|route| !route.is_payee_away && !errand.has_failed());
        query.below = usable.map(Route::fee).min();
        errand.is_bounded |= query.below.is_some();
        if let Some([first, ahead @ ..]) = errand.params.intermediaries.as_deref() {
            peers.retain(|peer| peer == first);
            (query.further, query.ahead, errand.hubs) =
                (ahead.len(), ahead.to_vec(), Query::MAX_HUBS);
        }
        errand.silent.extend(peers.iter().filter(|peer| !self.delivery.is_connected(**peer)));
        errand.gaps.answer |= !errand.silent.is_empty() || self.will_have_room(&query);
        errand.is_searching = self.search(Asker::Call(call), query, &peers) > 0;
        errand.hubs += 1;
    }

    /// Says whether a channel has been proposed, or quoted.
    fn try_routes(&mut self, errand: &mut Errand, fits: impl Fn(&Route, usize) -> bool) -> bool {
        errand.drop_dear_routes(self);
        while let Some(route) = errand.take_route(&fits) {
            let (fee, Route { hubs, mut fees, .. }) = (route.fee(), route);
            if errand.is_quote {
                fees.resize(hubs.len(), Amount::ZERO);
                errand.quote = Some(Quote { fee, intermediaries: hubs, fees });
                return true;
            }
            match self.open_along(&errand.params, &hubs, Some(fee), errand.caller) {
                Ok(started) => {
                    errand.tried.push(hubs);
                    errand.proposed = Some(started.channel_id);
                    self.replace_attempt(errand, started);
                    return true;
                }
                // An earlier attempt has yet to give our capacity back.
                Err(refusal) if refusal.retry_on.is_some() => errand.gaps.answer = true,
                Err(refusal) if refusal.error.kind == ErrorKind::SpendingLimit => {
                    errand.over_limit.get_or_insert(refusal.error);
                }
                Err(refusal) => errand.refusal = Some(refusal.error.message),
            }
        }
        false
    }

    /// One commit gives up the old channel and binds the key to the new one, so no crash can
    /// leave a key with two.
    fn replace_attempt(&mut self, errand: &mut Errand, started: Started) {
        let now = self.ctx.now;
        if let Some((stalled, _)) = errand.attempt.replace((started, now))
            && let Some(slot) = self.live.get_mut(stalled.channel_id)
        {
            slot.record.channel.cancel(&self.ctx);
            self.schedule(stalled.channel_id);
        }
        errand.wake_at = errand.wake_at.min(now.saturating_add(ATTEMPT_TIME));
        self.remember_route(errand.key, errand.caller, started, true);
    }

    pub(super) fn end_errand(&mut self, errand: Errand, answer: Result<Reply, Error>) {
        if let Ok(Reply::Started(started)) = answer {
            self.remember_route(errand.key, errand.caller, started, false);
        }
        self.effects.replies.extend(errand.calls.into_iter().map(|call| (call, answer.clone())));
    }

    /// As the node stops. A caller without a key has no other way to learn of its channel.
    pub(in crate::core) fn dismiss_errands(&mut self) -> Vec<(CallId, Result<Reply, Error>)> {
        let answers = |errand: Errand| {
            let attempt = errand.attempt.filter(|_| errand.key.is_none());
            let answer = attempt.map(|(started, _)| Reply::Started(started));
            let answer = answer.ok_or_else(Error::shutting_down);
            errand.calls.into_iter().map(move |call| (call, answer.clone()))
        };
        let inquiries = std::mem::take(&mut self.routing.inquiries).into_values();
        let inquiries = inquiries.map(|inquiry| (inquiry.call, Err(Error::shutting_down())));
        std::mem::take(&mut self.routing.errands)
            .into_values()
            .flat_map(answers)
            .chain(inquiries)
            .collect()
    }
}
