//! Finds the hubs for a payment channel whose caller names none, and owns the searches and the
//! calls that wait for them. [`Router`] talks to peers and changes no channel; [`RoutePlanner`]
//! opens the channel.
//!
//! Nobody holds a map of the network. The payer asks its neighbours for routes of one hub, then
//! two, then three, until it has one without a fee; each passes the question on. An answer is only
//! a hint: the channel is proposed and checked like any other, so a lie costs time and no money.

mod failure;
mod hub;
mod request;
mod search;
mod terms;

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{Address, Context, Hash};
use nitro_store::StoreError;
use rand_chacha::ChaCha20Rng;

use self::{request::RouteRequest, search::Search, terms::Inquiry};
use crate::{
    Config, Millis,
    core::{
        access::Tokens,
        channels::Channels,
        lifecycle::Lifecycle,
        policy::Policy,
        promises::{Key, Keys},
        reply::{CallId, Replies},
        storage::Storage,
        transport::Transport,
    },
};

#[derive(Default)]
pub(crate) struct Routing {
    /// Each under the first call that asked for it.
    requests: BTreeMap<CallId, RouteRequest>,
    /// By the id of our query.
    searches: BTreeMap<u64, Search>,
    inquiries: BTreeMap<u64, Inquiry>,
    expiries: BTreeSet<(Millis, u64)>,
    /// The time that each neighbour's queries have used up.
    paced_to: BTreeMap<Address, Millis>,
    /// The time that all queries for terms have used up together.
    terms_paced_to: Millis,
    /// The same by the last byte of the asker's address, so that one asker cannot use it all.
    askers_paced_to: BTreeMap<u8, Millis>,
    /// When each neighbour last said that it has no other neighbour to route through.
    leaves: BTreeMap<Address, Millis>,
}

impl Routing {
    pub(crate) fn deadline(&self) -> Option<Millis> {
        let requests = self.requests.values().map(|request| request.wake_at);
        let inquiries = self.inquiries.values().map(|inquiry| inquiry.ask_at);
        requests.chain(inquiries).chain(self.expiries.first().map(|(at, _)| *at)).min()
    }

    /// The hash of the request that is being routed under this idempotency key.
    pub(crate) fn request_under(&self, key: Key) -> Option<Hash> {
        let mut keys = self.requests.values().filter_map(|request| request.key);
        keys.find(|(held, _)| *held == key).map(|(_, request)| request)
    }
}

/// What a call that needs a route can reach.
pub(crate) struct RoutePlanner<'a> {
    pub(crate) config: &'a Config,
    pub(crate) ctx: &'a mut Context,
    pub(crate) storage: &'a mut Storage,
    pub(crate) transport: &'a mut Transport,
    pub(crate) channels: &'a mut Channels,
    pub(crate) policy: &'a Policy,
    pub(crate) tokens: &'a mut Tokens,
    pub(crate) keys: &'a mut Keys,
    pub(crate) routing: &'a mut Routing,
    pub(crate) rng: &'a mut ChaCha20Rng,
    pub(crate) replies: &'a mut Replies,
}

/// What a search for routes can reach.
pub(crate) struct Router<'a> {
    pub(crate) config: &'a Config,
    pub(crate) ctx: &'a Context,
    pub(crate) transport: &'a mut Transport,
    pub(crate) channels: &'a Channels,
    pub(crate) policy: &'a Policy,
    pub(crate) routing: &'a mut Routing,
    pub(crate) rng: &'a mut ChaCha20Rng,
    pub(crate) replies: &'a mut Replies,
}

impl RoutePlanner<'_> {
    pub(crate) fn advance_routing(&mut self) -> Result<(), StoreError> {
        self.router().expire_searches();
        self.router().advance_inquiries();
        for (call, mut request) in std::mem::take(&mut self.routing.requests) {
            match self.advance_request(call, &mut request)? {
                Some(answer) => self.end_request(request, answer),
                None => drop(self.routing.requests.insert(call, request)),
            }
        }
        Ok(())
    }

    fn lifecycle(&mut self) -> Lifecycle<'_> {
        lend! { self => Lifecycle {
            config, ctx, storage, transport, channels, policy, tokens, rng
        } }
    }

    fn router(&mut self) -> Router<'_> {
        lend! { self => Router { config, ctx, transport, channels, policy, routing, rng, replies } }
    }
}
