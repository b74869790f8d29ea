//! The connection against a scripted node.

use std::io;

use serde_json::{Value, json};

use super::*;
use crate::{Client, ErrorKind, Subscribe, Subscription};

struct Calls(mpsc::UnboundedSender<String>);
struct Answers(mpsc::UnboundedReceiver<Value>);

impl TransportSenderT for Calls {
    type Error = io::Error;

    async fn send(&mut self, text: String) -> io::Result<()> {
        self.0.send(text).map_err(io::Error::other)
    }
}

impl TransportReceiverT for Answers {
    type Error = io::Error;

    async fn receive(&mut self) -> io::Result<ReceivedMessage> {
        let answer = self.0.recv().await.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(ReceivedMessage::Text(answer.to_string()))
    }
}

struct Node {
    calls: mpsc::UnboundedReceiver<String>,
    answers: mpsc::UnboundedSender<Value>,
}

impl Node {
    fn new() -> (Self, Client) {
        let ((sent, calls), (answers, received)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let connection = Connection::start(Calls(sent), Answers(received));
        (Self { calls, answers }, Client { connection })
    }

    async fn next_call(&mut self) -> Value {
        serde_json::from_str(&self.calls.recv().await.unwrap()).unwrap()
    }

    async fn accept_subscription(&mut self) {
        let id = self.next_call().await["id"].take();
        self.answers.send(json!({"id": id, "result": 7})).unwrap();
    }

    fn notify(&self, seq: usize) {
        let payment = json!({
            "channelId": crate::ChannelId::ZERO, "payer": crate::Address::ZERO,
            "asset": crate::Address::ZERO, "amount": "1", "total": "1", "reference": "r",
            "createdAt": crate::Timestamp(0),
        });
        let event = json!({"seq": seq, "type": "payment", "data": payment});
        self.answers.send(json!({"params": {"subscription": 7, "result": event}})).unwrap();
    }

    async fn expect_unsubscription(&mut self) {
        let call = self.next_call().await;
        assert_eq!((&call["method"], &call["params"]), (&json!(UNSUBSCRIBE), &json!([7])));
    }
}

async fn subscribed(events: usize) -> (Node, Client, Subscription) {
    let (mut node, client) = Node::new();
    let accept = async {
        node.accept_subscription().await;
        (1..=events).for_each(|seq| node.notify(seq));
    };
    let (subscription, ()) = tokio::join!(client.subscribe(Subscribe::new()), accept);
    (node, client, subscription.unwrap())
}

#[tokio::test]
async fn answers_reach_their_calls_in_any_order() {
    let (mut node, client) = Node::new();
    let echo = async {
        let calls = [node.next_call().await, node.next_call().await];
        for call in calls.iter().rev() {
            node.answers.send(json!({"id": call["id"], "result": call["params"]})).unwrap();
        }
    };
    let call = |number| client.connection.call::<[u8; 1]>("echo", [number]);
    assert_eq!(tokio::join!(call(1), call(2), echo), (Ok([1]), Ok([2]), ()));
}

#[tokio::test]
async fn a_subscriber_that_falls_behind_gets_every_event_up_to_where_it_must_resume() {
    let (mut node, _client, mut subscription) = subscribed(UNREAD_EVENTS + 1).await;
    node.expect_unsubscription().await;
    for seq in 1..=UNREAD_EVENTS {
        assert_eq!(subscription.next().await.unwrap().unwrap().seq, seq as u64);
        node.notify(UNREAD_EVENTS + 1 + seq);
    }
    let Some(Err(Error::Call(lagged))) = subscription.next().await else { panic!("no lag") };
    assert_eq!(lagged.kind, ErrorKind::SubscriberLagged);
    assert_eq!(lagged.data["after"], UNREAD_EVENTS);
    assert!(subscription.next().await.is_none());
}

#[tokio::test]
async fn a_subscription_keeps_the_connection_open_and_unsubscribes_when_it_is_dropped() {
    let (mut node, client, mut subscription) = subscribed(0).await;
    drop(client);
    node.notify(1);
    assert_eq!(subscription.next().await.unwrap().unwrap().seq, 1);
    drop(subscription);
    node.expect_unsubscription().await;
    assert_eq!(node.calls.recv().await, None);
}

#[tokio::test]
async fn a_subscription_that_its_caller_gave_up_on_is_ended() {
    let (mut node, client) = Node::new();
    timeout(Duration::ZERO, client.subscribe(Subscribe::new())).await.unwrap_err();
    node.accept_subscription().await;
    node.expect_unsubscription().await;
}

#[tokio::test(start_paused = true)]
async fn silence_or_a_refusal_without_an_id_ends_all_that_waits() {
    let refusal = json!({"id": null, "error": {"code": -32600, "message": "too large"}});
    for (answer, cause) in [(None, "does not answer"), (Some(refusal), "too large")] {
        let (node, client, mut subscription) = subscribed(0).await;
        answer.into_iter().for_each(|answer| node.answers.send(answer).unwrap());
        let error = client.get_info().await.unwrap_err();
        assert!(matches!(&error, Error::Connection(text) if text.ends_with(cause)), "{error}");
        assert_eq!(subscription.next().await.unwrap().unwrap_err(), error);
        client.closed().await;
    }
}
