use std::{sync::Arc, time::Duration};

use nitro_rpc::server::{Backups, Extras, Limits};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
};

use crate::{
    fixture::{Node, TOKEN, in_time},
    raw::exchange,
};

type Piece = Result<Vec<u8>, String>;

#[derive(Debug)]
pub(crate) struct Pieces(Vec<Piece>);

impl Pieces {
    pub(crate) fn of(pieces: &[Result<&str, &str>]) -> Option<Arc<dyn Backups>> {
        let owned = |piece: &Result<&str, &str>| piece.map(Vec::from).map_err(String::from);
        Some(Arc::new(Self(pieces.iter().map(owned).collect())))
    }
}

impl Backups for Pieces {
    fn snapshot(&self) -> mpsc::Receiver<Piece> {
        let (sender, receiver) = mpsc::channel(self.0.len());
        self.0.iter().for_each(|piece| sender.try_send(piece.clone()).unwrap());
        receiver
    }
}

/// Leaves each snapshot's pieces to the test.
#[derive(Debug)]
struct Manual(mpsc::UnboundedSender<mpsc::Sender<Piece>>);

impl Backups for Manual {
    fn snapshot(&self) -> mpsc::Receiver<Piece> {
        let (sender, receiver) = mpsc::channel(1);
        self.0.send(sender).unwrap();
        receiver
    }
}

fn request(version: &str) -> String {
    format!(
        "GET /backup HTTP/{version}\r\nHost: node\r\nConnection: close\r\n\
         Authorization: Bearer {TOKEN}\r\n\r\n"
    )
}

async fn begin(limits: Limits) -> (Node, TcpStream, mpsc::Sender<Piece>) {
    let (sender, mut snapshots) = mpsc::unbounded_channel();
    let extras = Extras { backups: Some(Arc::new(Manual(sender))), ..Extras::default() };
    let node = Node::new(limits, extras).await;
    let mut socket = TcpStream::connect(node.addr).await.unwrap();
    socket.write_all(request("1.1").as_bytes()).await.unwrap();
    (node, socket, in_time(snapshots.recv()).await.unwrap())
}

#[tokio::test]
async fn a_backup_is_sent_whole_or_refused_with_its_cause() {
    for (pieces, version, status, end) in [
        (&[Ok("ab"), Ok(""), Ok("c")][..], "1.1", "200", "2\r\nab\r\n1\r\nc\r\n0\r\n\r\n"),
        (&[Err("no room")], "1.1", "500", "cannot be copied: no room"),
        (&[Ok("ab")], "1.0", "400", "needs HTTP/1.1"),
    ] {
        let node = Node::with(Extras { backups: Pieces::of(pieces), ..Extras::default() }).await;
        let response = exchange(node.addr, &request(version)).await;
        assert!(&response[9..12] == status && response.contains(end), "{response}");
    }
}

#[tokio::test]
async fn a_backup_that_fails_part_way_lacks_its_last_chunk() {
    let (_node, mut socket, pieces) = begin(Limits::default()).await;
    pieces.send(Ok("start".into())).await.unwrap();
    let mut response = Vec::new();
    while !response.ends_with(b"start\r\n") {
        assert_ne!(in_time(socket.read_buf(&mut response)).await.unwrap(), 0);
    }
    assert!(String::from_utf8_lossy(&response).contains("transfer-encoding: chunked"));
    pieces.send(Err("a bad page".into())).await.unwrap();
    assert_eq!(in_time(socket.read_to_end(&mut response)).await.unwrap(), 0);
}

#[tokio::test]
async fn a_client_that_stops_reading_lets_go_of_the_snapshot() {
    let limits = Limits { ping_interval: Duration::from_millis(500), ..Limits::default() };
    let (_node, _socket, pieces) = begin(limits).await;
    in_time(async { while pieces.send(Ok(vec![0; 1 << 20])).await.is_ok() {} }).await;
}
