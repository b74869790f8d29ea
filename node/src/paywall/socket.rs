//! Ending a client's connection without losing what was written to it.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

const LINGER: Duration = Duration::from_secs(30);

/// When a body fails, hyper drops the bytes that it has buffered, and those have been paid for. So
/// a body that is cut off sets `cut_when_sent` instead, and the socket fails at the next flush,
/// which hyper asks for only when its buffer is empty.
pub(super) struct Socket<T> {
    pub(super) stream: T,
    pub(super) cut_when_sent: CancellationToken,
}

impl<T: AsyncRead + AsyncWrite + Unpin> Socket<T> {
    /// Reads and drops the rest of a request that was answered early. Closing on unread data would
    /// reset the connection, and a client that is still sending would never see the answer.
    pub(super) async fn linger(mut self) {
        // Over TLS, a shutdown would tell the client that it has everything.
        if !self.cut_when_sent.is_cancelled() {
            let drain = async {
                self.stream.shutdown().await?;
                tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
            };
            timeout(LINGER, drain).await.ok();
        }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Socket<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Socket<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_flush(context))?;
        if self.cut_when_sent.is_cancelled() {
            return Poll::Ready(Err(io::Error::other("the response was cut off")));
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
