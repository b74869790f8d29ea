//! A relay between a paywall and its node, which can stop a charge on its way there or back.

use std::{
    io,
    sync::{Arc, Mutex},
};

use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::{oneshot, watch},
};

use crate::harness::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leg {
    /// The node has not seen the charge.
    Call,
    /// The node has stored it, and the paywall does not know.
    Answer,
}

/// Sending on it lets the message go on. Dropping it loses the message, and the connection.
pub type Caught = oneshot::Sender<()>;
type Trap = Arc<Mutex<Option<(Leg, oneshot::Sender<Caught>)>>>;

pub struct Tap {
    pub url: String,
    trap: Trap,
    is_cut: watch::Sender<bool>,
    /// How many connections have reached the node.
    connections: watch::Sender<u64>,
}

impl Tap {
    pub async fn before(node: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("ws://{}", listener.local_addr().unwrap());
        let (trap, is_cut, connections) = Default::default();
        let tap = Self { url, trap, is_cut, connections };
        let (trap, is_cut, count) = (tap.trap.clone(), tap.is_cut.clone(), tap.connections.clone());
        tokio::spawn(async move {
            while let Ok((paywall, _)) = listener.accept().await {
                let mut is_cut = is_cut.subscribe();
                if !*is_cut.borrow_and_update()
                    && let Ok(node) = TcpStream::connect(&node).await
                {
                    count.send_modify(|count| *count += 1);
                    let relaying = relay(paywall, node, trap.clone());
                    tokio::spawn(async move {
                        tokio::select! {
                            biased;
                            _ = is_cut.changed() => {}
                            () = relaying => {}
                        }
                    });
                }
            }
        });
        tap
    }

    /// Stops the next charge on that leg.
    pub fn catch(&self, leg: Leg) -> oneshot::Receiver<Caught> {
        let (report, caught) = oneshot::channel();
        *self.trap.lock().unwrap() = Some((leg, report));
        caught
    }

    pub fn cut(&self) {
        self.is_cut.send_replace(true);
    }

    /// Waits until the paywall has connected again.
    pub async fn mend(&self) {
        let mut connections = self.connections.subscribe();
        self.is_cut.send_replace(false);
        within("the paywall to reconnect", connections.changed()).await.unwrap();
    }
}

async fn relay(mut paywall: TcpStream, mut node: TcpStream, trap: Trap) {
    [&paywall, &node].iter().for_each(|socket| socket.set_nodelay(true).unwrap());
    let ((calls, to_paywall), (answers, to_node)) = (paywall.split(), node.split());
    let last_charge = Mutex::new(None);
    let spring = |leg| {
        let (_, report) = trap.lock().unwrap().take_if(|(wanted, _)| *wanted == leg)?;
        let (caught, released) = oneshot::channel();
        report.send(caught).unwrap();
        Some(released)
    };
    let there = pass(calls, to_node, |call| {
        (call["method"] == "nitro_charge").then_some(())?;
        *last_charge.lock().unwrap() = Some(call["id"].clone());
        spring(Leg::Call)
    });
    let back = pass(answers, to_paywall, |answer| {
        let is_awaited = last_charge.lock().unwrap().as_ref() == Some(&answer["id"]);
        (is_awaited && answer.get("result").is_some()).then(|| spring(Leg::Answer))?
    });
    tokio::select! {
        _ = there => {}
        _ = back => {}
    }
}

/// Copies one direction of a websocket, and holds a message for as long as `stop` says.
async fn pass(
    from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    stop: impl Fn(&Value) -> Option<oneshot::Receiver<()>>,
) -> io::Result<()> {
    let (mut from, mut handshake) = (BufReader::new(from), Vec::new());
    while !handshake.ends_with(b"\r\n\r\n") {
        handshake.push(from.read_u8().await?);
    }
    to.write_all(&handshake).await?;
    loop {
        let mut frame = Vec::new();
        let second = read(&mut from, 2, &mut frame).await?[1];
        let number = |bytes: Vec<u8>| bytes.iter().fold(0, |n, byte| n << 8 | usize::from(*byte));
        let length = match second & 0x7f {
            126 => number(read(&mut from, 2, &mut frame).await?),
            127 => number(read(&mut from, 8, &mut frame).await?),
            short => short.into(),
        };
        let mask =
            if second & 0x80 == 0 { vec![0] } else { read(&mut from, 4, &mut frame).await? };
        let text = read(&mut from, length, &mut frame).await?.into_iter().zip(mask.iter().cycle());
        let text: Vec<u8> = text.map(|(byte, mask)| byte ^ mask).collect();
        if let Some(released) = stop(&serde_json::from_slice(&text).unwrap_or_default()) {
            released.await.map_err(io::Error::other)?;
        }
        to.write_all(&frame).await?;
    }
}

/// The next `count` bytes, which are also added to `frame`.
async fn read(
    from: &mut (impl AsyncRead + Unpin),
    count: usize,
    frame: &mut Vec<u8>,
) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    from.read_exact(&mut bytes).await?;
    frame.extend(&bytes);
    Ok(bytes)
}
