//! Answers a neighbour's route query by the checks that its proposal would meet. The answer reveals
//! the fee, and no balance.

use nitro_protocols::{Address, Amount, FixedPart, MAX_PARTICIPANTS, Millis, Offer};

use super::{Routing, search::Asker};
use crate::{
    api::ErrorKind,
    core::{
        env::Env,
        policy::{Need, Refusal},
    },
    delivery::wire::{Finding, Gaps, Query, Route},
};

/// A query costs its sender one interval, and another for each neighbour that it makes us ask.
const QUERY_INTERVAL: Millis = 2;
const QUERY_BURST: u64 = 1024;
/// One asker may use one part in this many of the rate allowed for queries for terms.
const TERMS_SHARES: u64 = 10;
const MAX_SEARCHES: usize = 16_384;

impl Routing {
    pub(crate) fn take_query(&mut self, env: &mut Env, from: Address, query: Query) {
        let mut finding = Finding { id: query.id, ..Finding::default() };
        // A stranger learns nothing but our terms, and is not remembered.
        if query.asks_terms {
            let share = self.askers_paced_to.entry(from.0[19]).or_default();
            if !pace(share, env.ctx.now) || !pace(&mut self.terms_paced_to, env.ctx.now) {
                return;
            }
            *share += (TERMS_SHARES - 1) * QUERY_INTERVAL;
            finding.terms = Some(env.policy.terms_for(&env.channels, Some(from)));
        } else if env.channels.ledgers_with(from).next().is_some() {
            finding.is_leaf = env.channels.neighbours().all(|peer| peer == from);
            match self.evaluate(env, from, query, finding.is_leaf) {
                Ok(Some(route)) => finding.routes.push(route),
                Ok(None) => return,
                Err(gaps) => finding.gaps = gaps,
            }
        }
        env.transport.answer(from, finding);
    }

    /// The route through us, or none if the query was passed on to our own neighbours.
    fn evaluate(
        &mut self,
        env: &mut Env,
        from: Address,
        mut query: Query,
        is_leaf: bool,
    ) -> Result<Option<Route>, Gaps> {
        let hubs = query.behind.len().saturating_add(query.further);
        let is_named = !query.ahead.is_empty() && query.ahead.len() == query.further;
        let is_short = hubs
            <= if is_named || query.further == 0 { MAX_PARTICIPANTS - 2 } else { Query::MAX_HUBS };
        if is_leaf || !is_short || query.behind.last() != Some(&from) {
            return Err(Gaps::NONE);
        }
        let paced_to = self.paced_to.entry(from).or_default();
        if !pace(paced_to, env.ctx.now) || self.searches.len() >= MAX_SEARCHES {
            return Err(Gaps::ANSWER);
        }
        let fee = env.policy.channel_fee(from, query.asset, query.amount);
        if query.below.is_some_and(|below| fee >= below) {
            return Err(Gaps::NONE);
        }
        query.below = query.below.map(|below| below.saturating_sub(fee));
        query.behind.push(env.ctx.me());
        let offer = check_incoming(env, from, &query, fee)?;
        let Some(further) = query.further.checked_sub(1) else {
            return last_hop(env, query.payee, &offer, fee).map(Some);
        };
        let mut peers = self.next_hops(env, &query);
        if is_named {
            let next = query.ahead.remove(0);
            peers.retain(|peer| *peer == next);
        }
        let asked =
            self.search(env, Asker::Peer(from, query.id, fee), Query { further, ..query }, &peers);
        *self.paced_to.entry(from).or_default() += asked as u64 * QUERY_INTERVAL;
        if asked == 0 { Err(Gaps::NONE) } else { Ok(None) }
    }
}

/// Makes the checks that a real proposal from `from` would meet. The offer is never signed.
/// Building it also refuses a path that has passed through us before.
fn check_incoming(env: &Env, from: Address, query: &Query, fee: Amount) -> Result<Offer, Gaps> {
    let fixed = FixedPart {
        participants: [&query.behind[..], &[query.payee]].concat(),
        nonce: 0,
        app: env.config.network.payment_app,
        challenge_duration: query.challenge_duration,
    };
    let offer = Offer::new(&env.ctx, env.policy.terms(), fixed, query.asset, query.amount)
        .map_err(|_| Gaps::TERMS)?;
    env.policy.check_load(&env.transport, &env.channels, from).map_err(|_| Gaps::ANSWER)?;
    let cost = query.amount.saturating_add(fee);
    let ledger = env.policy.best_ledger(&env.channels, from, None, Need::of(&offer, from, cost));
    if let Some(refusal) = ledger.err().filter(|refusal| !would_wait(env, refusal)) {
        // The payer has checked its own ledger for the amount before it asked.
        let is_from_payer = offer.participants().first() == Some(&from);
        return Err(gaps_of(&refusal, if is_from_payer { Gaps::FEE } else { Gaps::NONE }));
    }
    env.policy.check_locked(&env.channels, from, &offer).map_err(|_| Gaps::TERMS)?;
    Ok(offer)
}

/// The payee is not asked, since it may be away and reached through its mediator.
fn last_hop(env: &mut Env, payee: Address, offer: &Offer, fee: Amount) -> Result<Route, Gaps> {
    let (me, is_payee_away) = (env.ctx.me(), !env.transport.is_connected(payee));
    let route = Route { hubs: vec![me], is_payee_away, fees: vec![fee] };
    match env.policy.best_ledger(&env.channels, payee, None, Need::of(offer, me, offer.amount())) {
        Ok(_) => Ok(route),
        Err(refusal) if !is_payee_away && would_wait(env, &refusal) => Ok(route),
        Err(refusal) => {
            // Every hub is asked, so one that has no ledger with the payee has refused nothing.
            if refusal.error.kind != ErrorKind::NoLedger {
                env.policy.note_refusal(&refusal.error, env.ctx.now);
            }
            Err(gaps_of(&refusal, Gaps::CAPACITY))
        }
    }
}

/// Whether a proposal would be held until room is made for it, or a withdrawal has gone through.
fn would_wait(env: &Env, refusal: &Refusal) -> bool {
    let awaited = refusal.retry_on.and_then(|id| env.channels.as_ledger(id));
    refusal.crowded.is_some() || awaited.is_some_and(|ledger| ledger.is_withdrawing())
}

/// What to tell the asker of a ledger that cannot take the channel.
fn gaps_of(refusal: &Refusal, if_short: Gaps) -> Gaps {
    match refusal.error.kind {
        _ if refusal.retry_on.is_some() => Gaps::ANSWER,
        ErrorKind::NoLedger => Gaps::NONE,
        ErrorKind::Busy => Gaps::PLACES,
        _ => if_short,
    }
}

fn pace(paced_to: &mut Millis, now: Millis) -> bool {
    let burst = QUERY_BURST * QUERY_INTERVAL;
    *paced_to = (*paced_to).clamp(now.saturating_sub(burst), now.saturating_add(burst));
    let has_room = *paced_to < now;
    *paced_to += if has_room { QUERY_INTERVAL } else { 0 };
    has_room
}
