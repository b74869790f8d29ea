//! A TCP connection on which calls that are made together share their packets.

use tokio::{
    io::{self, AsyncRead, AsyncWrite},
    net::TcpStream,
};
use url::Url;

const UNSENT_BYTES: usize = 64 << 10;

/// jsonrpsee flushes after every call, and that system call costs more than the rest of a
/// payment. So it writes to a pipe, which a task empties into the socket.
pub(super) async fn connect(
    url: &Url,
) -> io::Result<impl AsyncRead + AsyncWrite + Unpin + Send + use<>> {
    let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(80));
    let socket = TcpStream::connect(format!("{host}:{port}")).await?;
    socket.set_nodelay(true)?;
    let (reader, mut writer) = socket.into_split();
    let (pipe, mut unsent) = io::duplex(UNSENT_BYTES);
    // The task ends when the pipe or the socket closes. Writes to the pipe then fail.
    tokio::spawn(async move { io::copy(&mut unsent, &mut writer).await });
    Ok(io::join(reader, pipe))
}
