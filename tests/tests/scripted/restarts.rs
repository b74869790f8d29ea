//! What outlives a restart: acknowledged calls, idempotency keys and notifications.

use nitro_engine::{CallId, Config, Core, Input};
use nitro_store::{Batch, MemoryStore, Row, Store, StoreError, Table};

use crate::line::*;

#[test]
fn any_node_may_die_at_any_commit_of_a_channels_life() {
    let story = |line: &mut Line| {
        let params = line.channel_along(&[A, I, B], 50).idempotency_key("open");
        line.submit(A, Request::CreatePaymentChannel(params));
        line.run_until("the channel", |world| {
            world.nodes[A].payments.values().any(|c| c.status == Open)
        });
        let id = *line.nodes[A].payments.keys().next().unwrap();
        let pay = Pay::new(id).amount(3).wait_for_payee(true).idempotency_key("pay");
        let pay = line.submit(A, Request::Pay(pay));
        line.run_until("the payment", |world| world.answer_to(pay).is_some());
        line.submit(
            A,
            Request::ClosePaymentChannel(CloseChannel::new(id).idempotency_key("close")),
        );
        line.rest();
        line.assert_completed_once(id, 3, 47);
        assert_eq!((line.nodes[A].payments.len(), line.challenges().count()), (1, 0));
    };
    let mut whole = Line::new(1);
    let before = [A, I, B].map(|node| whole.nodes[node].commits());
    story(&mut whole);
    for node in [A, I, B] {
        for nth in 1..=whole.nodes[node].commits() - before[node] {
            for crash in Crash::ALL {
                let mut line = Line::new(1);
                line.crash_in_commit(node, nth, crash, 100);
                story(&mut line);
            }
        }
    }
}

fn keyed_pay(channel: ChannelId, amount: u64, key: &str) -> Request {
    Request::Pay(Pay::new(channel).amount(amount).idempotency_key(key))
}

#[test]
fn a_retry_gets_the_first_answer_and_does_nothing() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let first: Paid = line.call(A, keyed_pay(id, 3, "one")).unwrap();
    line.pay(A, id, 1).unwrap();
    line.restart(A);
    assert_eq!(line.call(A, keyed_pay(id, 3, "one")), Ok(first));
    let conflict = line.call::<Paid>(A, keyed_pay(id, 4, "one")).unwrap_err();
    assert_eq!(conflict.kind, ErrorKind::IdempotencyConflict);
    line.close_and_rest(A, id);
    assert_eq!(line.call(A, keyed_pay(id, 3, "one")), Ok(first));
    line.assert_completed_once(id, 4, 46);
}

#[test]
fn two_calls_with_one_key_in_one_commit_pay_once() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let calls = [(); 2].map(|()| line.submit(A, keyed_pay(id, 3, "one")));
    line.rest();
    assert_eq!(line.answer_to(calls[0]), line.answer_to(calls[1]));
    assert_eq!(line.paid(B, id), 3.into());
}

#[test]
fn a_total_is_safe_to_repeat_without_a_key() {
    let mut line = Line::new(1);
    let id = line.open(50);
    for _ in 0..2 {
        let paid: Paid = line.call(A, Request::Pay(Pay::new(id).total(6))).unwrap();
        assert_eq!((paid.paid, paid.remaining), (6.into(), 44.into()));
        line.restart(A);
    }
    line.finish_with(&[(B, 6)]);
}

#[test]
fn a_vouchers_delta_is_reported_once_across_callers_and_restarts() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let made: Voucher =
        line.call(A, Request::CreateVoucher(CreateVoucher::new(id, 8.into()))).unwrap();
    let bring = || Request::receive_voucher(made.into());
    let mut calls = vec![line.submit(B, bring()), line.submit(B, bring())];
    line.settle();
    line.restart(B);
    calls.push(line.submit(B, bring()));
    line.settle();
    let deltas = calls.iter().map(|call| match line.answer_to(*call) {
        Some(Ok(Reply::Received(received))) => received.delta,
        other => panic!("{other:?}"),
    });
    assert_eq!(deltas.collect::<Vec<_>>(), [8, 0, 0].map(Amount::from));
}

fn backlog(line: &Line, params: Subscribe) -> Result<Vec<(u64, EventData)>, Error> {
    let backlog = line.nodes[B].core().backlog(&params).unwrap()?;
    assert!(backlog.is_current);
    Ok(backlog.events.iter().map(|event| (event.seq, event.data.clone())).collect())
}

#[test]
fn a_subscription_resumes_after_any_seq_across_restarts() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(3);
    line.restart(B);
    line.open_and_pay(1);
    line.close_and_rest(A, id);
    line.restart(B);
    let events = &line.nodes[B].events;
    for (index, from) in events.iter().enumerate() {
        let missed = |keep: &dyn Fn(&Event) -> bool| {
            Ok(events[index + 1..]
                .iter()
                .filter(|e| keep(e))
                .map(|e| (e.seq, e.data.clone()))
                .collect())
        };
        let params = Subscribe::new().after(from.seq);
        assert_eq!(backlog(&line, params.clone()), missed(&|_| true));
        assert_eq!(backlog(&line, params.channel_id(id)), missed(&|e| e.channel_id() == Some(id)));
    }
}

#[test]
fn a_late_subscriber_first_reads_the_channel_as_it_stands() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(3);
    for status in [Open, Complete] {
        line.restart(B);
        let first = backlog(&line, Subscribe::new().channel_id(id)).unwrap();
        let view = line.nodes[B].payments[&id].clone();
        assert_eq!((view.status, &first[0].1), (status, &EventData::PaymentChannel(view)));
        line.finish();
    }
}

#[test]
fn a_subscriber_is_told_when_its_events_are_no_longer_retained() {
    let mut line = Line::with(1, |world| world.nodes[B].config.retained_events = 4);
    let id = line.open_and_pay(3);
    line.close_and_rest(A, id);
    line.restart(B);
    assert_eq!(
        backlog(&line, Subscribe::new().after(1u64)).unwrap_err().kind,
        ErrorKind::EventsExpired
    );
    let last = line.nodes[B].events.last().unwrap().seq;
    assert_eq!(backlog(&line, Subscribe::new().after(last - 4)).unwrap().len(), 4);
}

/// A store that another node has taken over, as far as a step that writes nothing can tell.
struct Fenced(MemoryStore);

impl Store for Fenced {
    fn get(&self, table: Table, key: u64) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(table, key)
    }

    fn scan(&self, table: Table, first: u64, limit: usize) -> Result<Vec<Row>, StoreError> {
        self.0.scan(table, first, limit)
    }

    fn commit(&mut self, batch: Batch) -> Result<(), StoreError> {
        self.0.commit(batch)
    }

    fn confirm(&mut self) -> Result<(), StoreError> {
        Err(StoreError::Fenced("a database".into()))
    }
}

#[test]
fn a_step_that_writes_nothing_still_releases_nothing_from_a_lost_store() {
    let config = Config::new(nitro_chain::sim::Chain::new(0).network());
    let (signer, store) = ("01".repeat(32).parse().unwrap(), Fenced(MemoryStore::default()));
    let mut core = Core::open(config, signer, Box::new(store), [0; 32], 0).unwrap();
    core.step(0, Vec::new()).ok();
    let step = core.step(0, vec![Input::Call(CallId(0), Request::ListPeers)]);
    assert!(matches!(step, Err(StoreError::Fenced(_))));
}
