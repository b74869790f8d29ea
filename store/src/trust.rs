//! Checking a server against a file of certificates, as curl's `--cacert` and libpq's `sslrootcert`
//! do.
//!
//! `openssl req -x509` marks a self-signed certificate as an authority, and names the host only in
//! its subject. rustls refuses both in a server, so a certificate that is itself in the file is
//! checked here.

use rustls::{
    CertificateError::{self, BadEncoding, NotValidForName, NotValidForNameContext},
    DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime},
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

use crate::prelude::*;

/// Which certificates a server may show.
#[derive(Debug)]
pub struct Verifier {
    algorithms: WebPkiSupportedAlgorithms,
    /// The certificates that a server may show as its own.
    listed: Vec<CertificateDer<'static>>,
    /// None takes any certificate.
    authorities: Option<Arc<WebPkiServerVerifier>>,
    checks_name: bool,
}

impl Verifier {
    pub fn anyone(provider: &CryptoProvider) -> Self {
        let algorithms = provider.signature_verification_algorithms;
        Self { algorithms, listed: Vec::new(), authorities: None, checks_name: false }
    }

    /// With a revocation list the `certificates` count only as authorities, so that none escapes it.
    pub(crate) fn trusting(
        provider: &Arc<CryptoProvider>,
        certificates: Vec<CertificateDer<'static>>,
        revoked: Vec<CertificateRevocationListDer<'static>>,
        checks_name: bool,
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        let (authorities, listed) = if revoked.is_empty() {
            (chains.build().map_err(|_| Error::from(BadEncoding))?, certificates)
        } else {
            (chains.with_crls(revoked).build()?, Vec::new())
        };
        Ok(Self { listed, authorities: Some(authorities), checks_name, ..Self::anyone(provider) })
    }
}

/// Accepts a server that shows one of the `certificates`, or one that they have signed.
pub fn verifier(
    certificates: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ServerCertVerifier>, Error> {
    let verifier = Verifier::trusting(&provider, certificates, Vec::new(), true);
    Ok(Arc::new(verifier.map_err(|_| BadEncoding)?))
}

fn check_listed(
    der: &CertificateDer<'_>,
    host: &ServerName<'_>,
    now: UnixTime,
) -> Result<(), Error> {
    // This refuses a critical extension that it does not know.
    let parsed = ParsedCertificate::try_from(der)?;
    let fields = Certificate::from_der(der).map_err(|_| BadEncoding)?.tbs_certificate;
    let [not_before, not_after] = [fields.validity.not_before, fields.validity.not_after]
        .map(|time| UnixTime::since_unix_epoch(time.to_unix_duration()));
    if now < not_before {
        return Err(CertificateError::NotValidYetContext { time: now, not_before }.into());
    }
    if now > not_after {
        return Err(CertificateError::ExpiredContext { time: now, not_after }.into());
    }
    let purposes = fields.get::<ExtendedKeyUsage>().map_err(|_| BadEncoding)?;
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

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(authorities) = &self.authorities else {
            return Ok(ServerCertVerified::assertion());
        };
        let verdict = if self.listed.iter().any(|trusted| trusted[..] == shown[..]) {
            check_listed(shown, host, now).map(|()| ServerCertVerified::assertion())
        } else {
            authorities.verify_server_cert(shown, chain, host, ocsp, now)
        };
        match verdict {
            // The name is checked last, so all else is in order.
            Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
                if !self.checks_name =>
            {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
