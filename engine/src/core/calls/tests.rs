//! Calls on a node that has no peers and no channels.

use nitro_protocols::{Address, Network};
use nitro_store::MemoryStore;

use super::*;
use crate::{
    api::{CloseChannel, CreateToken, EventData, List, RevokeToken, Scope, Subscribe},
    config::Config,
};

struct Node {
    env: Env,
    keys: Keys,
    payments: Payments,
    routing: Routing,
    waiters: Waiters,
}

impl Node {
    fn new() -> Self {
        let network = Network {
            chain_id: 1337,
            adjudicator: Address([2; 20]),
            consensus_app: Address([3; 20]),
            payment_app: Address([4; 20]),
            takes_claims: true,
        };
        let (signer, store) = ("01".repeat(32).parse().unwrap(), Box::new(MemoryStore::default()));
        let mut env = Env::restore(Config::new(network), signer, store, [0; 32], 1 << 40).unwrap();
        let keys = Keys::restore(env.store(), 100).unwrap();
        let payments = Payments::restore(&mut env).unwrap();
        Self { env, keys, payments, routing: Routing::default(), waiters: Waiters::default() }
    }

    /// The reply that a request has before the commit, if any.
    fn submit(&mut self, request: Request) -> Option<Result<Reply, ErrorKind>> {
        let Self { env, keys, payments, routing, waiters } = self;
        let mut calls = Calls { env, keys, payments, routing, waiters };
        assert!(calls.take_call(CallId(1), request, None).unwrap().is_none());
        self.reply()
    }

    fn answer_queries(&mut self) -> Option<Result<Reply, ErrorKind>> {
        let Self { env, payments, waiters, .. } = self;
        for (call, query) in waiters.take_queries() {
            Queries { env, payments, waiters }.query(call, query).unwrap();
        }
        self.reply()
    }

    fn reply(&mut self) -> Option<Result<Reply, ErrorKind>> {
        self.env.replies.pop().map(|(_, reply)| reply.map_err(|error| error.kind))
    }

    fn call(&mut self, request: Request) -> Result<Reply, ErrorKind> {
        self.submit(request).or_else(|| self.answer_queries()).unwrap()
    }
}

/// Creates a token, whose secret has the hash `Hash([n; 32])`.
fn create_token(n: u8, name: &str, scope: Scope, key: &str) -> Request {
    let params = CreateToken::new(name.into(), vec![scope]).idempotency_key(key);
    Request::CreateToken { params, hash: Hash([n; 32]) }
}

#[test]
fn a_retry_gets_the_first_answer_and_other_parameters_are_refused() {
    let mut node = Node::new();
    let first = node.call(create_token(1, "a", Scope::Read, "k")).unwrap();
    assert_eq!(node.call(create_token(2, "a", Scope::Read, "k")), Ok(first));
    let other = node.call(create_token(3, "b", Scope::Read, "k"));
    assert_eq!(other, Err(ErrorKind::IdempotencyConflict));
    assert_eq!(node.env.tokens.all().count(), 1);
}

#[test]
fn a_refused_call_leaves_its_key_unused() {
    let mut node = Node::new();
    assert_eq!(node.call(create_token(1, "", Scope::Read, "k")), Err(ErrorKind::InvalidParams));
    node.call(create_token(1, "a", Scope::Read, "k")).unwrap();
}

#[test]
fn a_key_has_1_to_256_bytes() {
    for (bytes, is_valid) in [(0, false), (1, true), (256, true), (257, false)] {
        let reply = Node::new().call(create_token(1, "a", Scope::Read, &"k".repeat(bytes)));
        assert_eq!(reply.err(), (!is_valid).then_some(ErrorKind::InvalidParams), "{bytes}");
    }
}

#[test]
fn a_revoked_token_cannot_fetch_an_answer_by_its_key() {
    let mut node = Node::new();
    let Ok(Reply::Token(token)) = node.call(create_token(1, "a", Scope::Admin, "k1")) else {
        panic!("no token");
    };
    let by_token = Request::By(Hash([1; 32]), create_token(2, "b", Scope::Read, "k2").into());
    node.call(by_token.clone()).unwrap();
    node.call(Request::RevokeToken(RevokeToken::new(token.token_id))).unwrap();
    assert_eq!(node.call(by_token), Err(ErrorKind::Unauthorized));
}

#[test]
fn only_an_admin_may_close_by_force() {
    for (scope, kind) in
        [(Scope::Pay, ErrorKind::Forbidden), (Scope::Admin, ErrorKind::UnknownChannel)]
    {
        let mut node = Node::new();
        node.call(create_token(1, "a", scope, "k")).unwrap();
        let close = Request::ClosePaymentChannel(CloseChannel::new(ChannelId([1; 32])).force(true));
        assert_eq!(node.call(Request::By(Hash([1; 32]), close.into())), Err(kind));
    }
}

#[test]
fn a_query_is_answered_after_the_changes_of_its_step() {
    let mut node = Node::new();
    assert_eq!(node.submit(Request::ListTokens), None);
    node.call(create_token(1, "a", Scope::Read, "k")).unwrap();
    assert!(matches!(node.answer_queries(), Some(Ok(Reply::Tokens(all))) if all.len() == 1));
}

#[test]
fn a_list_refuses_a_bad_limit_or_cursor() {
    let limit = |limit: usize| List::new().limit(limit);
    let after = |after: &str| List::new().after(after);
    for list in [limit(0), limit(1001), after("x"), after("-1"), after("1.x")] {
        assert_eq!(Node::new().call(Request::ListObjectives(list)), Err(ErrorKind::InvalidParams));
    }
    for list in [limit(1), limit(1000), after(" 7.2 ")] {
        Node::new().call(Request::ListObjectives(list)).unwrap();
    }
}

#[test]
fn a_backlog_comes_in_pages_and_leaves_out_earlier_shutdowns() {
    let Node { mut env, payments, .. } = Node::new();
    let storage = &mut env.storage;
    for _ in 0..300 {
        storage.log.push(EventData::Shutdown { reason: String::new() });
    }
    storage.log.flush(&mut storage.batch);
    storage.store.commit(std::mem::take(&mut storage.batch)).unwrap();
    storage.log.mark_committed();
    let after = |seq: u64| {
        let past = backlog(&env.storage, &env.channels, &payments, &Subscribe::new().after(seq));
        past.unwrap().map(|it| (it.events.len(), it.seq, it.is_current)).map_err(|it| it.kind)
    };
    assert_eq!(after(0), Ok((0, 256, false)));
    assert_eq!(after(256), Ok((0, 300, true)));
    assert_eq!(after(301), Err(ErrorKind::InvalidParams));
}
