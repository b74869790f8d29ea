use nitro_engine::{
    LaneReceiver, lane,
    link::{ConnectionId, LinkEvent},
};
use nitro_protocols::Address;
use tokio::{
    io::{AsyncWriteExt, DuplexStream, duplex},
    sync::watch,
    task::JoinHandle,
};

use super::*;

const NETWORK: Network = Network {
    chain_id: 1,
    adjudicator: Address([1; 20]),
    consensus_app: Address([2; 20]),
    payment_app: Address([3; 20]),
    takes_claims: true,
};
const CONNECTION: ConnectionId = ConnectionId(1);

/// A session, with the test in the place of its peer and of the engine.
struct Rig {
    peer: Framed<DuplexStream, LengthDelimitedCodec>,
    outlet: Outlet,
    engine: LaneReceiver<LinkEvent>,
    session: JoinHandle<Error>,
}

async fn rig(silence: Duration) -> Rig {
    let (ours, theirs) = duplex(4096);
    let (events, engine) = lane(64);
    let (outlet, inlet) = queue();
    let (outcome, mut reached) = watch::channel(None);
    let (peer, connection, network) = (Address::ZERO, CONNECTION, NETWORK);
    let session =
        Session { reporter: Reporter { peer, connection, events, outcome }, network, silence };
    let session = tokio::spawn(session.run(ours, inlet));
    let mut peer = Framed::new(theirs, LengthDelimitedCodec::new());
    peer.send(Hello { network }.encode()).await.unwrap();
    peer.next().await.unwrap().unwrap();
    reached.wait_for(Option::is_some).await.unwrap();
    assert!(matches!(engine.take(1)[..], [LinkEvent::Connected { .. }]));
    Rig { peer, outlet, engine, session }
}

#[tokio::test]
async fn an_idle_side_sends_keep_alives_and_drops_a_silent_peer() {
    let mut rig = rig(Duration::from_millis(1500)).await;
    rig.peer.send(Bytes::new()).await.unwrap();
    assert!(rig.peer.next().await.unwrap().unwrap().is_empty());
    assert_eq!(rig.session.await.unwrap(), broken("silent for 1.5s"));
    assert_eq!(rig.engine.take(9), [LinkEvent::Disconnected { connection: CONNECTION }]);
}

#[tokio::test]
async fn an_oversized_frame_ends_the_connection_unread() {
    let mut rig = rig(SILENCE).await;
    rig.peer.get_mut().write_u32(MAX_FRAME_BYTES as u32 + 1).await.unwrap();
    assert_eq!(rig.session.await.unwrap(), broken("frame size too big"));
    assert_eq!(rig.engine.take(9), [LinkEvent::Disconnected { connection: CONNECTION }]);
}

#[tokio::test]
async fn a_peer_that_does_not_read_fills_a_bounded_queue_and_can_be_dropped() {
    let rig = rig(SILENCE).await;
    let frame = Bytes::from(vec![1; 64 * 1024]);
    let taken = (0..1000).take_while(|_| rig.outlet.push(frame.clone())).count();
    assert!((120..130).contains(&taken), "{taken}");
    tokio::task::yield_now().await;
    drop(rig.outlet);
    assert_eq!(rig.session.await.unwrap(), broken("we closed the connection"));
}

#[tokio::test]
async fn a_full_lane_stops_the_reading_and_loses_nothing() {
    let Rig { mut peer, engine, outlet: _outlet, .. } = rig(SILENCE).await;
    let sender = tokio::spawn(async move {
        for number in 0..20 {
            peer.send(Bytes::from(vec![number; 16 * 1024])).await.unwrap();
        }
        peer
    });
    let mut numbers = Vec::new();
    while numbers.len() < 20 {
        for _ in 0..1000 {
            tokio::task::yield_now().await;
        }
        let events = engine.take(u32::MAX);
        assert!(events.len() <= 4, "the lane holds 64 KiB");
        numbers.extend(events.into_iter().map(|event| match event {
            LinkEvent::Frame { frame, .. } => frame[0],
            other => panic!("{other:?}"),
        }));
    }
    assert_eq!(numbers, (0..20).collect::<Vec<_>>());
    sender.await.unwrap();
}
