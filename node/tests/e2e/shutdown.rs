use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::task::JoinHandle;

use crate::{
    harness::*,
    load::Load,
    raw::{Socket, call},
};

const STOP_LIMIT: Duration = Duration::from_secs(5);

/// Reads the events after `seq` to their end, which must be `shutdown`, and gives its `seq`.
async fn read_until_shutdown(node: &Node, mut seq: u64) -> JoinHandle<u64> {
    let mut events = node.connect().await.subscribe(Subscribe::new().after(seq)).await.unwrap();
    tokio::spawn(async move {
        loop {
            let event = events.next().await.unwrap().unwrap();
            if let EventData::Shutdown { .. } = event.data {
                assert!(event.seq >= seq && events.next().await.is_none());
                return event.seq;
            }
            assert!(event.seq > seq, "{event:?} follows {seq}");
            seq = event.seq;
        }
    })
}

#[tokio::test]
async fn stopping_under_load_is_prompt_and_tells_every_reading_subscriber() {
    let net = Net::start().await;
    let mut line = net.line(1, ETH, &[]).await;
    let load = Load::new(&line).await;
    let (mut seqs, mut longest) = ([0; 3], Duration::ZERO);

    // Each round stops all three, in another order.
    for round in 0..repeats(200).div_ceil(3) as usize {
        let (mut readers, mut stalled) = (Vec::new(), Vec::new());
        for (node, seq) in line.nodes.iter().zip(seqs) {
            readers.push(read_until_shutdown(node, seq).await);
            let mut socket = Socket::open(node).await;
            assert!(socket.ask(&call("nitro_subscribe", json!({}))).await["result"].is_u64());
            stalled.push(socket);
        }
        // A full socket holds a stop up until its deadline, so most are only left unread.
        if round % 16 == 0 {
            join_all(stalled.iter_mut().map(Socket::jam)).await;
        }
        let running = load.run(line.payer(), 16).await;

        let stops = line.nodes.iter_mut().enumerate().map(async |(index, node)| {
            tokio::time::sleep(Duration::from_millis(5) * ((index + round) % 3) as u32).await;
            node.stop().await
        });
        longest = join_all(stops).await.into_iter().fold(longest, Duration::max);
        assert!(longest < STOP_LIMIT, "a stop took {longest:?} in round {round}");
        running.end().await;
        for (reader, seq) in readers.into_iter().zip(&mut seqs) {
            *seq = within("a subscriber's end", reader).await.unwrap();
        }

        join_all(line.nodes.iter_mut().map(Node::start)).await;
        load.check(&line).await;
    }
    println!("the longest stop took {longest:?}");
    load.audit(&net, &line).await;
}

#[tokio::test]
async fn waiting_calls_are_answered_at_a_stop_and_their_work_resumes() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let channel = line.open_channel(100).await;
    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    bob.stop().await;
    let params = CreatePaymentChannel::new(bob.address, 10.into());
    let objective = alice.create_payment_channel(params).await.unwrap().objective_id;

    let mut socket = Socket::open(alice).await;
    socket.send(&call("nitro_waitObjective", json!({ "objectiveId": objective }))).await;
    let pay = json!({ "channelId": channel, "amount": 7, "waitForPayee": true });
    socket.send(&call("nitro_pay", pay)).await;
    until("the payment", || alice.channel(channel), |channel| channel.paid == 7.into()).await;
    assert!(alice.stop().await < STOP_LIMIT);

    // The payment was made, so its caller must not be told that it was refused.
    let mut codes = [socket.next().await, socket.next().await].map(|a| a["error"]["code"].as_i64());
    codes.sort();
    let expected = [ErrorKind::NotConfirmed, ErrorKind::ShuttingDown];
    assert_eq!(codes, expected.map(|kind| Some(kind.code().into())));

    tokio::join!(alice.start(), bob.start());
    assert_eq!(alice.ended(objective).await.status, ObjectiveStatus::Completed);
    until("the voucher", || bob.channel(channel), |channel| channel.paid == 7.into()).await;
}
