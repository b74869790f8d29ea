//! TLS on the RPC port.

use std::fmt;

use nitro_protocols::text::without_bom;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{io::AsyncWriteExt, net::TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::either::Either;

use super::prelude::*;

const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);
/// The first byte of every TLS handshake, and of no HTTP request.
const HANDSHAKE: u8 = 0x16;
const USE_TLS: &[u8] = b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\
    content-length: 36\r\n\r\nthis port takes https:// and wss://\n";

pub(super) type Socket = Either<TcpStream, TlsStream<TcpStream>>;

/// A certificate chain and its key.
#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    /// From the contents of two PEM files. An error quotes neither.
    pub fn from_pem(certificates: &[u8], key: &[u8]) -> Result<Self, String> {
        let chain = CertificateDer::pem_slice_iter(without_bom(certificates));
        let chain = chain.collect::<Result<Vec<_>, _>>().ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or("tls-cert holds no certificate in PEM")?;
        let key = PrivateKeyDer::from_pem_slice(without_bom(key))
            .map_err(|_| "tls-key holds no unencrypted private key in PEM")?;
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| format!("tls-cert and tls-key do not go together: {error}"))?;
        Ok(Self(Arc::new(config).into()))
    }

    /// A client on this machine may skip TLS, as the shell commands do: nothing that it sends
    /// crosses a network, and the certificate seldom names a loopback address.
    pub(super) async fn accept(&self, mut socket: TcpStream) -> Option<Socket> {
        let handshake = async {
            let mut first = [0];
            socket.peek(&mut first).await.ok()?;
            if first == [HANDSHAKE] {
                let accepted = self.0.accept(socket).await;
                let failed = |error: &_| tracing::debug!(%error, "a TLS handshake failed");
                return accepted.inspect_err(failed).ok().map(Either::Right);
            }
            let (peer, local) = (socket.peer_addr().ok()?.ip(), socket.local_addr().ok()?.ip());
            if peer.to_canonical().is_loopback() || peer == local {
                return Some(Either::Left(socket));
            }
            socket.write_all(USE_TLS).await.ok()?;
            socket.shutdown().await.ok()?;
            // Closing on an unread request would reset the connection before the answer is read.
            tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.ok();
            None
        };
        timeout(HANDSHAKE_WITHIN, handshake).await.ok()?
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").finish_non_exhaustive()
    }
}
