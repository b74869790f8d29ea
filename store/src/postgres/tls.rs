//! TLS to the database, from libpq's options, variables and default files.

use std::os::unix::fs::MetadataExt;

use rustls::{
    ClientConfig,
    pki_types::{PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{prelude::*, trust::Verifier};

/// Each is also a variable: `sslmode` is `PGSSLMODE`.
pub(super) const OPTIONS: [&str; 5] = ["sslmode", "sslrootcert", "sslcrl", "sslcert", "sslkey"];

/// The files are read at each connection, so that a standby finds renewed ones.
#[derive(Clone)]
pub(super) struct Tls {
    trust: Trust,
    /// Our certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone)]
enum Trust {
    /// Encrypts, without authenticating the server.
    Any,
    System,
    File {
        roots: PathBuf,
        revoked: Option<PathBuf>,
        checks_name: bool,
    },
}

impl Tls {
    /// Also gives the mode, unless the options leave that open.
    pub(super) fn read(
        option: impl Fn(&str) -> Option<String>,
    ) -> Result<(Option<SslMode>, Self), String> {
        let usual = |file: &str| {
            Some(std::env::home_dir()?.join(".postgresql").join(file)).filter(|path| path.exists())
        };
        let path = |name: &str, file: &str| option(name).map(PathBuf::from).or_else(|| usual(file));
        let file = |roots: PathBuf, checks_name: bool| Trust::File {
            roots,
            revoked: path("sslcrl", "root.crl"),
            checks_name,
        };
        let mode = option("sslmode").map(|mode| mode.to_lowercase());
        let (mode, trust) = match (mode.as_deref(), option("sslrootcert")) {
            (Some("disable"), _) => {
                return Ok((Some(SslMode::Disable), Self { trust: Trust::Any, identity: None }));
            }
            (None, None) => (None, Trust::Any),
            (Some("allow" | "prefer"), None) => (Some(SslMode::Prefer), Trust::Any),
            (Some(mode @ ("require" | "verify-ca" | "verify-full")), None) => {
                let trust = match usual("root.crt") {
                    Some(roots) => file(roots, mode == "verify-full"),
                    None if mode == "require" => Trust::Any,
                    None => Trust::System,
                };
                (Some(SslMode::Require), trust)
            }
            // Naming certificates to trust implies that TLS is required, whatever the mode says.
            (
                mode @ (None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full")),
                Some(roots),
            ) => match roots.as_str() {
                "system" => (Some(SslMode::Require), Trust::System),
                _ => (Some(SslMode::Require), file(roots.into(), mode != Some("verify-ca"))),
            },
            _ => {
                let modes = "disable, prefer, require, verify-ca or verify-full";
                return Err(format!("sslmode, or PGSSLMODE, is {modes}"));
            }
        };
        if option("sslcrl").is_some() && !matches!(trust, Trust::File { .. }) {
            return Err("sslcrl needs an sslrootcert file with the authority that signed it".into());
        }
        let identity = match (path("sslcert", "postgresql.crt"), path("sslkey", "postgresql.key")) {
            (Some(_), None) => return Err("the client certificate has no key: add sslkey".into()),
            (certificate, key) => certificate.zip(key),
        };
        Ok((mode, Self { trust, identity }))
    }

    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, String> {
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let verifier = match &self.trust {
            Trust::System => None,
            Trust::Any => Some(Verifier::anyone(&provider)),
            Trust::File { roots, revoked, checks_name } => {
                let revoked =
                    revoked.as_ref().map(|path| read_pem("sslcrl", path, "revocation list"));
                let revoked = revoked.transpose()?.unwrap_or_default();
                let certificates = read_pem("sslrootcert", roots, "certificate")?;
                let verifier = Verifier::trusting(&provider, certificates, revoked, *checks_name);
                Some(
                    verifier
                        .map_err(|fault| format!("sslrootcert {}: {fault}", roots.display()))?,
                )
            }
        };
        let builder = match verifier {
            Some(verifier) => {
                builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
            None => builder.with_platform_verifier(),
        };
        Ok(MakeRustlsConnect::new(match &self.identity {
            Some((certificate, key)) => {
                let identity = SingleCertAndKey::from(identity(&provider, certificate, key)?);
                builder.with_client_cert_resolver(Arc::new(identity))
            }
            None => builder.with_no_client_auth(),
        }))
    }
}

/// The certificate is left to the server to judge. rustls would refuse those of X.509 version 1,
/// which `openssl x509 -req` makes.
fn identity(provider: &CryptoProvider, chain: &Path, key: &Path) -> Result<CertifiedKey, String> {
    let named = |fault: &dyn std::fmt::Display| format!("sslkey {}: {fault}", key.display());
    let file = fs::metadata(key).map_err(|error| named(&error))?;
    // libpq's rule: only root may share a key, and only with a group, to read.
    if file.mode() & (if file.uid() == 0 { 0o037 } else { 0o077 }) != 0 {
        return Err(named(&"other users have access to it: run chmod 600 on it"));
    }
    let der: PrivateKeyDer = read_pem("sslkey", key, "unencrypted private key")?.swap_remove(0);
    let signer = provider.key_provider.load_private_key(der).map_err(|error| named(&error))?;
    Ok(CertifiedKey::new(read_pem("sslcert", chain, "certificate")?, signer))
}

/// Reads the items of a PEM file, and fails if there is none.
fn read_pem<T: PemObject>(option: &str, path: &Path, what: &str) -> Result<Vec<T>, String> {
    let named = |fault: String| format!("{option} {}: {fault}", path.display());
    let pem = Zeroizing::new(fs::read(path).map_err(|error| named(error.to_string()))?);
    let pem = nitro_protocols::text::without_bom(&pem);
    let items: Vec<T> = T::pem_slice_iter(pem).flatten().collect();
    if items.is_empty() { Err(named(format!("it holds no {what} in PEM"))) } else { Ok(items) }
}
