//! Payment channels whose hubs the payer's node has to find.

use nitro_engine::{
    CallId,
    wire::{Finding, Frame, Gaps, Query, Route},
};

use crate::line::*;

/// Node 0 pays the last node. Each edge is a ledger in which only its first node has funds.
fn network(edges: &[(NodeId, NodeId, u64)], configure: impl FnOnce(&mut World)) -> Line {
    let last = edges.iter().map(|edge| edge.0.max(edge.1)).max().unwrap();
    let mut line = Line::bare(last - 1, |world| {
        edges.iter().for_each(|&(from, to, _)| world.introduce(from, to));
        configure(world);
    });
    for &(from, to, funds) in edges {
        line.propose_ledger(from, to, funds, 0);
    }
    line.rest();
    line
}

/// A short way through node 1, and a longer one through 2 and 3.
const FORK: [(NodeId, NodeId, u64); 5] =
    [(0, 1, 100), (1, 4, 100), (0, 2, 100), (2, 3, 100), (3, 4, 100)];

impl Line {
    fn unrouted(&self, amount: u64) -> CreatePaymentChannel {
        CreatePaymentChannel::new(self.address(self.payee()), amount.into())
    }

    fn ask(&mut self, params: CreatePaymentChannel) -> CallId {
        self.submit(A, Request::CreatePaymentChannel(params))
    }

    fn answer(&mut self, call: CallId) -> Result<Started, Error> {
        self.run_until("a route", |world| world.answer_to(call).is_some());
        self.answer_to(call).unwrap().clone().map(|reply| reply.try_into().unwrap())
    }

    #[track_caller]
    fn at_once(&mut self, amount: u64) -> Result<Started, Error> {
        let request = Request::CreatePaymentChannel(self.unrouted(amount));
        self.call(A, request)
    }

    fn route(&mut self, amount: u64) -> Result<Started, Error> {
        let call = self.ask(self.unrouted(amount));
        self.answer(call)
    }

    #[track_caller]
    fn assert_open_through(&mut self, started: Started, hubs: &[NodeId]) {
        self.wait_for(self.payee(), started.channel_id, Open);
        self.wait_for(A, started.channel_id, Open);
        let hubs: Vec<_> = hubs.iter().map(|hub| self.address(*hub)).collect();
        assert_eq!(self.nodes[A].payments[&started.channel_id].intermediaries, hubs);
    }

    fn usable_channels(&self) -> usize {
        self.nodes[A].payments.values().filter(|channel| channel.status == Open).count()
    }

    /// A query that node 1 could answer with itself.
    fn query(&self, from: NodeId, id: u64) -> Query {
        Query {
            id,
            payee: self.address(self.payee()),
            asset: Address::ZERO,
            amount: 10.into(),
            challenge_duration: CHALLENGE / SECOND,
            behind: vec![self.address(from)],
            further: 0,
            ..Query::default()
        }
    }

    fn probe(&mut self, from: NodeId, queries: Vec<Query>) -> Vec<Finding> {
        let (known, commits) = (self.findings().len(), self.nodes[I].commits());
        self.inject(from, I, Frame { queries, ..Frame::default() }.encode());
        self.settle();
        assert_eq!(self.nodes[I].commits(), commits, "a query was worth a write");
        let new = self.findings()[known..].iter().filter(|(to, _)| *to == from);
        new.map(|(_, finding)| finding.clone()).collect()
    }
}

#[track_caller]
fn assert_missing(result: Result<Started, Error>, missing: &str) -> Error {
    let error = result.unwrap_err();
    assert_eq!((error.kind, error.data["missing"].as_str()), (ErrorKind::NoRoute, Some(missing)));
    error
}

#[test]
fn up_to_three_hubs_are_found_and_carry_a_payment() {
    for hubs in 1..=3 {
        let mut line = Line::new(hubs);
        let started = line.route(50).unwrap();
        assert_eq!(line.objective(A, started).status, ObjectiveStatus::Completed);
        line.assert_open_through(started, &(1..=hubs).collect::<Vec<_>>());
        line.pay(A, started.channel_id, 7).unwrap();
        line.finish_with(&[(A, -7), (I, 0), (hubs + 1, 7)]);
    }
    let mut line = Line::new(4);
    let asked_at = line.now();
    assert_mentions(&assert_missing(line.route(50), "ledger").message, "up to 3 hubs");
    assert!(line.now() - asked_at < SECOND);
    line.assert_untouched();
}

#[test]
fn a_direct_ledger_is_used_at_once_until_it_is_short() {
    let mut line = network(&[(0, 2, 30), (0, 1, 100), (1, 2, 100)], |_| {});
    let direct = line.at_once(20).unwrap();
    line.assert_open_through(direct, &[]);
    assert!(line.findings().is_empty());

    let only_direct = Request::CreatePaymentChannel(line.unrouted(20).intermediaries([]));
    assert_eq!(
        line.call::<Started>(A, only_direct).unwrap_err().kind,
        ErrorKind::InsufficientFunds
    );
    let routed = line.route(20).unwrap();
    line.assert_open_through(routed, &[1]);
}

#[test]
fn the_shortest_route_with_capacity_is_taken() {
    let mut line = network(&FORK, |_| {});
    for hubs in [&[1][..], &[2, 3]] {
        let started = line.route(60).unwrap();
        line.assert_open_through(started, hubs);
    }
    assert_eq!(line.nodes[A].payments.len(), 2);
}

#[test]
fn the_error_says_what_is_missing() {
    let error = Line::bare(1, |_| {}).at_once(1).unwrap_err();
    assert_eq!(error.kind, ErrorKind::NoLedger);
    assert_mentions(&error.message, "none with a hub");

    let mut line = network(&[(0, 1, 100), (1, 2, 37)], |_| {});
    assert_eq!(line.at_once(0).unwrap_err().kind, ErrorKind::InvalidParams);
    let error = line.at_once(101).unwrap_err();
    assert_eq!(
        (error.kind, &error.data["available"]),
        (ErrorKind::InsufficientFunds, &"100".into())
    );
    assert_mentions(&assert_missing(line.route(38), "capacity").message, "receiving capacity");

    line.nodes[I].config.max_locked.insert(Address::ZERO, 5.into());
    line.restart(I);
    assert_missing(line.route(6), "terms");

    line.crash(I);
    let asked_at = line.now();
    assert_mentions(&assert_missing(line.route(5), "answer").message, &line.address(I).to_string());
    assert!(line.now() - asked_at <= 30 * SECOND);
    assert!(line.nodes[A].payments.is_empty());
}

#[test]
fn of_two_calls_that_race_for_a_hubs_capacity_the_loser_takes_another_route() {
    // Both routes start at one hub, in a ledger that has nothing to spare for a third attempt.
    let mut line = network(&[(0, 1, 120), (1, 3, 60), (1, 2, 60), (2, 3, 60)], |_| {});
    let calls = [(); 2].map(|()| line.ask(line.unrouted(60)));
    let [first, second] = calls.map(|call| line.answer(call).unwrap());
    line.assert_open_through(first, &[1]);
    line.assert_open_through(second, &[1, 2]);
    assert_eq!((line.nodes[A].payments.len(), line.usable_channels()), (3, 2));
    line.finish_with(&[(0, 0), (1, 0), (2, 0), (3, 0)]);
}

#[test]
fn a_payee_that_refuses_every_route_is_quoted_and_the_key_stays_unused() {
    let mut line = network(&FORK, |world| {
        world.nodes[4].config.max_challenge_duration = world.nodes[4].config.challenge_duration;
    });
    let params = line.unrouted(10).idempotency_key("order");
    let call = line.ask(params.clone().challenge_duration(Seconds(2 * CHALLENGE / SECOND)));
    let error = assert_missing(line.answer(call), "consent");
    assert_mentions(&error.message, "challenge duration");
    assert_eq!(error.data["tried"].as_array().unwrap().len(), 2);
    line.rest();
    assert!(line.nodes.iter().flat_map(|node| node.ledgers.values()).all(|l| l.locked.is_zero()));

    let call = line.ask(params);
    let started = line.answer(call).unwrap();
    line.assert_open_through(started, &[1]);
}

#[test]
fn a_hub_that_says_yes_and_stalls_is_given_up_for_another() {
    let mut line = network(&FORK, |_| {});
    line.hold(|mail| mail.from == 1);
    let started = line.route(50).unwrap();
    line.assert_open_through(started, &[2, 3]);
    line.release_held();
    line.rest();
    assert_eq!(line.usable_channels(), 1);
    line.finish_with(&[(0, 0), (1, 0), (4, 0)]);
}

#[test]
fn a_payee_behind_a_mediator_is_found_also_while_it_is_away() {
    let mut line =
        Line::with(1, |world| [A, B].into_iter().for_each(|end| world.put_behind(end, I)));
    let started = line.route(10).unwrap();
    line.assert_open_through(started, &[I]);

    line.crash(B);
    line.run_for(SECOND);
    let started = line.route(10).unwrap();
    assert_eq!(line.objective(A, started).status, ObjectiveStatus::Running);
    line.start(B);
    line.assert_open_through(started, &[I]);
}

#[test]
fn a_retry_joins_the_search_and_another_request_may_not_share_its_key() {
    let mut line = Line::new(2);
    let params = line.unrouted(10).idempotency_key("order");
    let calls = [(); 2].map(|()| line.ask(params.clone()));
    let other = Request::CreatePaymentChannel(line.unrouted(11).idempotency_key("order"));
    assert_eq!(line.call::<Started>(A, other).unwrap_err().kind, ErrorKind::IdempotencyConflict);
    let [first, second] = calls.map(|call| line.answer(call).unwrap());
    line.restart(A);
    assert_eq!([second, line.call(A, Request::CreatePaymentChannel(params)).unwrap()], [first; 2]);
    assert_eq!(line.nodes[A].payments.len(), 1);
}

#[test]
fn a_crash_in_any_commit_leaves_a_key_one_channel() {
    let stalling = || {
        let mut line = network(&FORK, |_| {});
        line.hold(|mail| mail.from == 1);
        line
    };
    let mut whole = stalling();
    let before = whole.nodes[A].commits();
    whole.route(50).unwrap();
    for nth in 1..=whole.nodes[A].commits() - before {
        for crash in Crash::ALL {
            let mut line = stalling();
            line.crash_in_commit(A, nth, crash, SECOND);
            let call = line.ask(line.unrouted(50).idempotency_key("order"));
            let started = line.answer(call).unwrap();
            line.release_held();
            line.rest();
            assert_eq!(line.status(A, started.channel_id), Some(Open), "commit {nth}");
            assert_eq!(line.usable_channels(), 1, "commit {nth}");
        }
    }
}

#[test]
fn lost_queries_are_asked_again() {
    let mut line = Line::new(1);
    line.weather.loss = 1.0;
    let call = line.ask(line.unrouted(10));
    line.run_for(SECOND);
    line.weather.loss = 0.0;
    let started = line.answer(call).unwrap();
    line.assert_open_through(started, &[I]);
}

#[test]
fn a_search_among_cycles_ends() {
    let mesh = (0..5).flat_map(|a| (0..5).filter(move |b| a != *b).map(move |b| (a, b, 50)));
    let mut line = network(&mesh.chain([(5, 4, 50)]).collect::<Vec<_>>(), |_| {});
    assert_missing(line.route(10), "capacity");
    // Each path of one, two and three of the four hubs is walked once in each round it fits.
    assert_eq!(line.findings().len(), 4 + (4 + 12) + (4 + 12 + 24));
}

#[test]
fn a_hubs_many_clients_do_not_hide_the_next_hub() {
    let clients = (3..43).map(|client| (1, client, 100));
    let edges: Vec<_> = clients.chain([(0, 1, 50), (1, 2, 50), (2, 43, 50)]).collect();
    let mut line = network(&edges, |_| {});
    let started = line.route(10).unwrap();
    line.assert_open_through(started, &[1, 2]);
}

#[test]
fn a_hub_answers_only_neighbours_about_sound_paths_and_at_a_pace() {
    let mut line = Line::new(1);
    let stranger = line.add();
    line.start(stranger);
    line.connect(stranger, I);
    line.run_for(10 * SECOND);
    let nothing = Finding { id: 1, ..Finding::default() };
    assert_eq!(line.probe(stranger, vec![line.query(stranger, 1)]), [nothing]);

    let [a, hub, b] = [A, I, B].map(|node| line.address(node));
    let odd = [(vec![], 0), (vec![b], 0), (vec![hub, a], 0), (vec![a], 3), (vec![a], usize::MAX)];
    let odd = odd.map(|(behind, further)| Query { behind, further, ..line.query(A, 2) });
    let findings = line.probe(A, odd.into());
    assert!(findings.len() == 5 && findings.iter().all(|finding| finding.routes.is_empty()));

    line.run_for(10 * SECOND);
    let findings = line.probe(A, (0..1100).map(|id| line.query(A, id)).collect());
    let (served, put_off) = findings.split_at(1024);
    assert!(served.iter().all(|finding| finding.routes.len() == 1));
    assert!(put_off.len() == 76 && put_off.iter().all(|finding| finding.gaps == Gaps::ANSWER));
    let started = line.route(10).unwrap();
    line.assert_open_through(started, &[I]);
}

#[test]
fn one_asker_cannot_use_up_the_pace_for_terms() {
    let mut line = Line::new(1);
    line.run_for(10 * SECOND);
    let ask = |line: &Line, node, id| Query { asks_terms: true, ..line.query(node, id) };
    let answers = line.probe(A, (0..1100).map(|id| ask(&line, A, id)).collect());
    assert!((100..200).contains(&answers.len()), "{}", answers.len());
    assert!(line.probe(B, vec![ask(&line, B, 0)])[0].terms.is_some());
}

#[test]
fn false_findings_cost_no_more_than_an_attempt() {
    let mut line = network(&FORK, |_| {});
    line.nodes[1].config.max_locked.insert(Address::ZERO, 1.into());
    line.restart(1);
    line.run_for(SECOND);
    let call = line.ask(line.unrouted(50));
    line.run_until("the query", |world| !world.queries().is_empty());
    let [a, liar, other, payee] = [0, 1, 2, 4].map(|node| line.address(node));
    let routes = [vec![], vec![other], vec![a], vec![payee], vec![liar, liar], vec![liar]];
    let routes = routes.map(|hubs| Route { hubs, is_payee_away: false, fees: Vec::new() }).into();
    let finding = Finding { id: line.queries()[0].id, routes, ..Finding::default() };
    line.inject(1, A, Frame { findings: vec![finding], ..Frame::default() }.encode());
    let started = line.answer(call).unwrap();
    line.assert_open_through(started, &[2, 3]);
    assert_eq!(line.nodes[A].payments.len(), 2);
}

#[test]
fn a_hubs_many_false_routes_do_not_hide_a_longer_one() {
    let edges = [(0, 1, 500), (0, 2, 50), (2, 3, 50), (3, 4, 50), (4, 5, 50)];
    let mut line = network(&edges, |_| {});
    let call = line.ask(line.unrouted(50));
    line.run_until("the query for two hubs", |world| {
        world.queries().iter().any(|q| q.further == 1)
    });
    let route = |n| Route {
        hubs: vec![line.address(1), Address([n; 20])],
        is_payee_away: false,
        fees: Vec::new(),
    };
    let (id, routes) = (line.queries().last().unwrap().id, (1..=8).map(route).collect());
    let finding = Finding { id, routes, ..Finding::default() };
    line.inject(1, A, Frame { findings: vec![finding], ..Frame::default() }.encode());
    let started = line.answer(call).unwrap();
    line.assert_open_through(started, &[2, 3, 4]);
    assert_eq!(line.nodes[A].payments.len(), 3);
}
