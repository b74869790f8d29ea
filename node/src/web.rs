//! What the paywall, the buyer and the commands share of HTTP: a client with TLS, the reading of
//! URLs, and the names of the payment headers. It knows nothing of the node.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use bytes::Bytes;
use http::HeaderName;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use nitro_protocols::text::{trim, without_bom};
use rustls::{
    ClientConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};
use rustls_platform_verifier::BuilderVerifierExt;
use url::Url;

/// What stays charged for a request, if that is less than was paid, or may be.
pub(crate) const CHARGED: HeaderName = HeaderName::from_static("nitro-charged");
pub(crate) const RECEIPT: HeaderName = HeaderName::from_static("payment-receipt");
/// Carries the credential when `Authorization` is the client's own.
pub(crate) const PAYMENT_AUTHORIZATION: HeaderName =
    HeaderName::from_static("payment-authorization");
/// The bytes in a paid body, or `unknown` if the buyer must ask with [`DELIVERY`] after its end.
pub(crate) const LENGTH: HeaderName = HeaderName::from_static("nitro-length");
/// On a `HEAD` that asks whether the response to the request with this id was sent whole.
pub(crate) const DELIVERY: HeaderName = HeaderName::from_static("nitro-delivery");
/// What a request cost, as the upstream states it in a header or a trailer.
pub(crate) const COST: HeaderName = HeaderName::from_static("nitro-cost");
/// x402's offer, and its payment.
pub(crate) const PAYMENT_REQUIRED: HeaderName = HeaderName::from_static("payment-required");
pub(crate) const PAYMENT_SIGNATURE: HeaderName = HeaderName::from_static("payment-signature");
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) type Body = UnsyncBoxBody<Bytes, std::io::Error>;
pub(crate) type Client = legacy::Client<HttpsConnector<HttpConnector>, Body>;

pub(crate) fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

#[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// A client that trusts the PEM certificates in `roots`, or else the system's.
pub(crate) fn client(roots: Option<&[u8]>) -> anyhow::Result<Client> {
    let tls =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let tls = match roots {
        Some(pem) => {
            let verifier = nitro_store::trust::verifier(certificates(pem)?, provider())?;
            tls.dangerous().with_custom_certificate_verifier(verifier)
        }
        None => tls.with_platform_verifier(),
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
    let connector = connector.https_or_http().enable_http1().wrap_connector(tcp);
    Ok(legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector))
}

pub(crate) fn certificates(pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let chain = CertificateDer::pem_slice_iter(without_bom(pem)).collect::<Result<Vec<_>, _>>();
    chain.ok().filter(|chain| !chain.is_empty()).context("the file holds no certificate in PEM")
}

/// A URL as typed. Without a scheme it is `http`.
pub(crate) fn url(text: &str) -> anyhow::Result<Url> {
    let text = trim(text);
    let has_scheme = text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?']));
    checked(if has_scheme { text.parse() } else { format!("http://{text}").parse() }?)
}

pub(crate) fn checked(mut url: Url) -> anyhow::Result<Url> {
    if !matches!(url.scheme(), "http" | "https") {
        bail!("a URL starts with http:// or https://");
    }
    if !url.username().is_empty() || url.password().is_some() {
        bail!("a URL cannot hold a user name or password");
    }
    url.set_fragment(None);
    Ok(url)
}
