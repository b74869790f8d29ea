//! Checking a server against a file of certificates, as curl's `--cacert` and libpq's `sslrootcert`
//! do.
//!
//! `openssl req -x509` marks a self-signed certificate as an authority, and names the host only in
//! its subject. rustls refuses both in a server, so a certificate that is itself in the file is
//! checked here.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_cert::{
    Certificate,
    der::{
        Decode,
        oid::db::{
            rfc4519::COMMON_NAME,
            rfc5280::{ID_CE_SUBJECT_ALT_NAME, ID_KP_SERVER_AUTH},
        },
    },
    ext::pkix::ExtendedKeyUsage,
};

#[derive(Debug)]
struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    as_authorities: Arc<WebPkiServerVerifier>,
}

/// Accepts a server that shows one of the `certificates`, or one that they have signed.
pub fn verifier(
    certificates: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ServerCertVerifier>, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    let built = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
    let as_authorities = built.map_err(|_| CertificateError::BadEncoding)?;
    Ok(Arc::new(Trusted { certificates, as_authorities }))
}

fn check_listed(
    der: &CertificateDer<'_>,
    host: &ServerName<'_>,
    now: UnixTime,
) -> Result<(), Error> {
    // This refuses a critical extension that it does not know.
    let parsed = ParsedCertificate::try_from(der)?;
    let fields =
        Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?.tbs_certificate;
    let [not_before, not_after] = [fields.validity.not_before, fields.validity.not_after]
        .map(|time| UnixTime::since_unix_epoch(time.to_unix_duration()));
    if now < not_before {
        return Err(CertificateError::NotValidYetContext { time: now, not_before }.into());
    }
    if now > not_after {
        return Err(CertificateError::ExpiredContext { time: now, not_after }.into());
    }
    let purposes = fields.get::<ExtendedKeyUsage>().map_err(|_| CertificateError::BadEncoding)?;
    if purposes.is_some_and(|(_, purposes)| !purposes.0.contains(&ID_KP_SERVER_AUTH)) {
        return Err(CertificateError::InvalidPurpose.into());
    }
    let has_other_names =
        fields.extensions.iter().flatten().any(|it| it.extn_id == ID_CE_SUBJECT_ALT_NAME);
    let is_subject = fields.subject.0.iter().flat_map(|part| part.0.iter()).any(|name| {
        name.oid == COMMON_NAME && name.value.value().eq_ignore_ascii_case(host.to_str().as_bytes())
    });
    if is_subject && !has_other_names {
        return Ok(());
    }
    verify_server_name(&parsed, host)
}

impl ServerCertVerifier for Trusted {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.certificates.iter().any(|trusted| trusted[..] == shown[..]) {
            return check_listed(shown, host, now).map(|()| ServerCertVerified::assertion());
        }
        self.as_authorities.verify_server_cert(shown, chain, host, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.as_authorities.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.as_authorities.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.as_authorities.supported_verify_schemes()
    }
}
