//! Asking a hub for its terms.

use nitro_protocols::Address;
use rand::Rng;

use super::Router;
use crate::{
    Millis,
    api::{Error, ErrorKind, Reply},
    core::reply::CallId,
    wire::{Finding, Query},
};

const MAX_INQUIRIES: usize = 1024;
const WAIT: Millis = 10_000;
/// A query is not stored, so it is lost with its connection.
const ASK_AGAIN: Millis = 500;

pub(super) struct Inquiry {
    pub(super) call: CallId,
    hub: Address,
    expires: Millis,
    pub(super) ask_at: Millis,
}

impl Router<'_> {
    pub(crate) fn request_terms(&mut self, call: CallId, hub: Address) {
        let error = if !self.transport.is_native() {
            Error::invalid("peers in go-nitro's dialect publish no terms")
        } else if !self.transport.knows(hub) {
            let message = format!("no multiaddr is known for {hub}: connect to it first");
            Error::new(ErrorKind::UnknownPeer, message).with("peer", hub)
        } else if self.routing.inquiries.len() >= MAX_INQUIRIES {
            let error = Error::new(ErrorKind::Busy, "too many calls are waiting for terms");
            error.with("limit", MAX_INQUIRIES)
        } else {
            let (ask_at, expires) = (self.ctx.now, self.ctx.now.saturating_add(WAIT));
            self.transport.want(hub, &[]);
            self.routing
                .inquiries
                .insert(self.rng.random(), Inquiry { call, hub, expires, ask_at });
            return;
        };
        self.replies.push((call, Err(error)));
    }

    pub(super) fn advance_inquiries(&mut self) {
        let now = self.ctx.now;
        let mut expired = Vec::new();
        for (&id, inquiry) in self.routing.inquiries.iter_mut().filter(|(_, it)| it.ask_at <= now) {
            if now >= inquiry.expires {
                expired.push((id, inquiry.hub));
            }
            inquiry.ask_at = now.saturating_add(ASK_AGAIN);
            self.transport.ask(inquiry.hub, &Query { id, asks_terms: true, ..Query::default() });
        }
        for (id, hub) in expired {
            let error = Error::new(ErrorKind::PeerUnreachable, format!("{hub} does not answer"));
            self.end_inquiry(id, Err(error.with("peer", hub)));
        }
    }

    /// Says whether the finding answers an inquiry.
    pub(super) fn take_terms(&mut self, from: Address, finding: &Finding) -> bool {
        let is_ours = self.routing.inquiries.get(&finding.id).is_some_and(|it| it.hub == from);
        if is_ours {
            let answer = finding.terms.clone().map(Reply::Terms).ok_or_else(|| {
                let message = format!("{from} publishes no terms: it runs an older version");
                Error::new(ErrorKind::UnacceptableTerms, message).with("peer", from)
            });
            self.end_inquiry(finding.id, answer);
        }
        is_ours
    }

    fn end_inquiry(&mut self, id: u64, answer: Result<Reply, Error>) {
        if let Some(inquiry) = self.routing.inquiries.remove(&id) {
            self.transport.release(inquiry.hub);
            self.replies.push((inquiry.call, answer));
        }
    }
}
