//! A TCP relay that delays every byte, in both directions.

use std::{io, net::SocketAddr};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::mpsc,
    task::{JoinSet, spawn_blocking},
};
use tokio_util::task::AbortOnDropHandle;

use crate::prelude::*;

const CHUNKS_IN_FLIGHT: usize = 1024;

pub(super) struct Relay {
    pub(super) port: u16,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub(super) async fn start(target: SocketAddr, delay: Duration) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let task = tokio::spawn(async move {
            let mut links = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                links.spawn(link(near, target, delay));
            }
        });
        Ok(Self { port, _task: AbortOnDropHandle::new(task) })
    }
}

async fn link(mut near: TcpStream, target: SocketAddr, delay: Duration) -> io::Result<()> {
    let mut far = TcpStream::connect(target).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let ((near_in, near_out), (far_in, far_out)) = (near.split(), far.split());
    tokio::try_join!(pass(near_in, far_out, delay), pass(far_in, near_out, delay)).map(drop)
}

async fn pass(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, delay: Duration) -> io::Result<()> {
    let (send, mut chunks) = mpsc::channel::<(Instant, Vec<u8>)>(CHUNKS_IN_FLIGHT);
    let read = async move {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = from.read(&mut buffer).await? {
            send.send((Instant::now() + delay, buffer[..length].to_vec())).await.ok();
        }
        io::Result::Ok(())
    };
    let write = async move {
        while let Some((due, chunk)) = chunks.recv().await {
            // tokio's timers round up to the millisecond, which would add a tenth to the delay.
            let sleep = move || std::thread::sleep(due.saturating_duration_since(Instant::now()));
            spawn_blocking(sleep).await?;
            to.write_all(&chunk).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}
