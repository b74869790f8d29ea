//! One question to several neighbours, and what their answers add up to.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use nitro_protocols::{Address, Amount, Ledger, Millis, Unfit};
use rand::Rng;

use super::{Routing, request::Stage};
use crate::{
    core::{
        env::Env,
        policy::{Need, may_be_freed},
        reply::CallId,
    },
    delivery::wire::{Finding, Gaps, Query, Route},
};

/// The neighbours that one search asks.
const FAN_OUT: usize = 32;
/// How long a search waits for each hub still ahead, so that a node gives up before the one that
/// asked it does.
const WAIT_PER_HUB: Millis = 1500;

#[derive(Clone, Copy)]
pub(super) enum Asker {
    Call(CallId),
    /// With the id of its query, and our fee.
    Peer(Address, u64, Amount),
}

pub(super) struct Search {
    asker: Asker,
    query: Query,

    silent: BTreeSet<Address>,
    routes: BTreeMap<Address, Vec<Route>>,
    gaps: Gaps,
}

impl Search {
    /// Whether `from` could have found this route: of the length asked, and without a loop.
    fn allows(&self, from: Address, Route { hubs, fees, .. }: &Route) -> bool {
        let Query { behind, payee, further, ahead, .. } = &self.query;
        let is_new = |(at, hub): (usize, &Address)| {
            ![*payee, Address::ZERO].contains(hub)
                && !behind.contains(hub)
                && !hubs[..at].contains(hub)
        };
        hubs.len() == further + 1
            && hubs[0] == from
            && fees.len() <= hubs.len()
            && (ahead.is_empty() || hubs[1..] == *ahead)
            && hubs.iter().enumerate().all(is_new)
    }

    /// Takes from each neighbour in turn, so that none can crowd out the others, and the
    /// cheapest of each turn first.
    fn best_routes(&self) -> impl Iterator<Item = Route> {
        let nth = |n| {
            let mut turn: Vec<&Route> =
                self.routes.values().filter_map(|routes| routes.get(n)).collect();
            turn.sort_by_key(|route| route.fee());
            turn
        };
        (0..Finding::MAX_ROUTES).flat_map(nth).take(Finding::MAX_ROUTES).cloned()
    }
}

impl Routing {
    /// The neighbours toward which we could fund the channel. Those with no other ledger come last,
    /// or a hub's many clients would hide the few hubs among its neighbours.
    pub(super) fn next_hops(&self, env: &Env, query: &Query) -> Vec<Address> {
        let (me, limit) = (env.ctx.me(), env.config.max_guarantees);
        let payer = query.behind.first().copied().unwrap_or(me);
        let need = Need { payer, funder: me, asset: query.asset, amount: query.amount };
        let room = |peer| -> Option<Amount> {
            let ledgers = env.channels.ledgers_with(peer).filter(|l| l.asset() == query.asset);
            let room_in = |ledger: &Ledger| match ledger.room(me, query.amount, limit) {
                Ok(spare) => Some(spare),
                // A hub holds a proposal meanwhile. A payer has to ask again.
                Err(Unfit::Withdrawing) => (need.payer != me).then_some(Amount::ZERO),
                Err(why) => may_be_freed(&env.channels, ledger, why, need).then_some(Amount::ZERO),
            };
            ledgers.filter_map(room_in).max()
        };
        let mut ranked: Vec<_> = (env.channels.neighbours())
            .filter(|peer| *peer != query.payee && !query.behind.contains(peer))
            .filter_map(|peer| Some((self.leaves.get(&peer), Reverse(room(peer)?), peer)))
            .collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(.., peer)| peer).collect()
    }

    /// Sends the query to `peers`, and returns how many it reached. With none, no search starts.
    pub(super) fn search(
        &mut self,
        env: &mut Env,
        asker: Asker,
        mut query: Query,
        peers: &[Address],
    ) -> usize {
        // Random, so that an answer from before a restart is not taken for this one.
        query.id = env.rng.random();
        let mut peers = peers.iter().copied();
        let asked = peers.by_ref().filter(|peer| env.transport.ask(*peer, &query));
        let silent: BTreeSet<Address> = asked.take(FAN_OUT).collect();
        let (id, count) = (query.id, silent.len());
        if count > 0 {
            let expires = env.ctx.now.saturating_add(WAIT_PER_HUB * (query.further as u64 + 1));
            // The next search reaches those left out, if these turn out to have no other ledger.
            let may_lead_on =
                |peer| env.transport.is_connected(peer) && !self.leaves.contains_key(&peer);
            let gaps = Gaps { answer: peers.any(may_lead_on), ..Gaps::default() };
            let routes = BTreeMap::new();
            self.searches.insert(id, Search { asker, query, silent, routes, gaps });
            self.expiries.set(id, Some(expires));
        }
        count
    }

    pub(crate) fn take_finding(&mut self, env: &mut Env, from: Address, finding: Finding) {
        if let Some(terms) = finding.terms {
            return self.take_terms(env, from, finding.id, terms);
        }
        let Some(search) = self.searches.get_mut(&finding.id) else { return };
        if !search.silent.remove(&from) {
            return;
        }
        let routes = finding.routes.into_iter().take(Finding::MAX_ROUTES);
        let mut routes: Vec<Route> = routes.filter(|route| search.allows(from, route)).collect();
        routes.sort_by_key(Route::fee);
        search.routes.insert(from, routes);
        search.gaps.add(finding.gaps);
        if finding.is_leaf {
            self.leaves.insert(from, env.ctx.now);
        } else {
            self.leaves.remove(&from);
        }
        if search.silent.is_empty() {
            self.end_search(env, finding.id);
        }
    }

    pub(super) fn end_search(&mut self, env: &mut Env, id: u64) {
        let Some(mut search) = self.searches.remove(&id) else { return };
        self.expiries.set(id, None);
        search.gaps.answer |= !search.silent.is_empty();
        match search.asker {
            Asker::Call(call) => {
                let Some(request) = self.requests.get_mut(&call) else { return };
                request.stage = Stage::Choosing;
                request.pass.routes.extend(search.best_routes());
                request.pass.gaps.add(search.gaps);
                request.pass.silent.extend(search.silent);
            }
            Asker::Peer(peer, id, fee) => {
                let mut routes: Vec<Route> = search.best_routes().collect();
                for route in &mut routes {
                    route.hubs.insert(0, env.ctx.me());
                    route.fees.insert(0, fee);
                }
                let finding = Finding { id, routes, gaps: search.gaps, ..Finding::default() };
                env.transport.answer(peer, finding);
            }
        }
    }
}
