//! Asking a hub for its terms.

use nitro_protocols::{Address, Millis};
use rand::Rng;

use super::Routing;
use crate::{
    api::{Error, ErrorKind, Reply, Terms},
    core::{
        env::Env,
        reply::{CallId, busy},
    },
    delivery::wire::Query,
    go_nitro::Feature,
};

const MAX_TERMS_REQUESTS: usize = 1024;
const WAIT: Millis = 10_000;
/// A query is not stored, so it is lost with its connection.
const ASK_AGAIN: Millis = 500;

pub(super) struct TermsRequest {
    pub(super) call: CallId,
    hub: Address,
    expires: Millis,
    pub(super) ask_at: Millis,
}

impl Routing {
    pub(crate) fn request_terms(&mut self, env: &mut Env, call: CallId, hub: Address) {
        let known = Feature::Terms.require(&env.config).and(env.transport.check_known(hub));
        if let Err(error) = known {
            return env.replies.push((call, Err(error)));
        }
        if self.terms_requests.len() >= MAX_TERMS_REQUESTS {
            let error = busy("too many calls are waiting for terms", MAX_TERMS_REQUESTS);
            return env.replies.push((call, Err(error)));
        }
        let (ask_at, expires) = (env.ctx.now, env.ctx.now.saturating_add(WAIT));
        env.transport.want(hub, &[]);
        self.terms_requests.insert(env.rng.random(), TermsRequest { call, hub, expires, ask_at });
    }

    pub(super) fn advance_terms_requests(&mut self, env: &mut Env) {
        let now = env.ctx.now;
        let mut expired = Vec::new();
        for (&id, request) in self.terms_requests.iter_mut().filter(|(_, it)| it.ask_at <= now) {
            if now >= request.expires {
                expired.push((id, request.hub));
            }
            request.ask_at = now.saturating_add(ASK_AGAIN);
            env.transport.ask(request.hub, &Query { id, asks_terms: true, ..Query::default() });
        }
        for (id, hub) in expired {
            let error = Error::new(ErrorKind::PeerUnreachable, format!("{hub} does not answer"));
            self.end_terms_request(env, id, Err(error.with("peer", hub)));
        }
    }

    pub(super) fn take_terms(&mut self, env: &mut Env, from: Address, id: u64, terms: Terms) {
        if self.terms_requests.get(&id).is_some_and(|it| it.hub == from) {
            self.end_terms_request(env, id, Ok(Reply::Terms(terms)));
        }
    }

    fn end_terms_request(&mut self, env: &mut Env, id: u64, answer: Result<Reply, Error>) {
        if let Some(request) = self.terms_requests.remove(&id) {
            env.transport.release(request.hub);
            env.replies.push((request.call, answer));
        }
    }
}
