//! A `postgres://` URL. Nothing here shows its password.

use std::{fmt, path::PathBuf, str::FromStr, time::Duration};

use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};

use super::tls::Trust;
use crate::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A PostgreSQL database, and how to log in to it.
#[derive(Clone)]
pub struct Database {
    pub(super) config: Box<Config>,
    pub(super) trust: Trust,
}

impl FromStr for Database {
    type Err = StoreError;

    /// Takes the password from `PGPASSWORD` if the URL has none.
    fn from_str(url: &str) -> Result<Self, StoreError> {
        let url = url.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let is_ours = |scheme: &str| matches!(&*scheme.to_lowercase(), "postgres" | "postgresql");
        let (_, rest) = (url.split_once("://").filter(|(scheme, _)| is_ours(scheme)))
            .ok_or_else(|| invalid("it is not like postgres://user@host/database"))?;
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        // A part of the password would be taken for the host, and shown.
        if place.matches('@').count() > 1 || query.contains('@') {
            return Err(invalid("write @ as %40 and ? as %3F in its password and options"));
        }

        // The driver leaves all that concerns certificates to its caller.
        let (mut mode, mut roots, mut others) = ("prefer", None, Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", value)) => mode = value,
                Some(("sslrootcert", value)) => roots = Some(decode(value)?),
                _ => others.push(option),
            }
        }
        let (mode, verifies) = match &*mode.to_lowercase() {
            "disable" => (SslMode::Disable, false),
            "allow" | "prefer" => (SslMode::Prefer, false),
            "require" => (SslMode::Require, false),
            "verify-ca" | "verify-full" => (SslMode::Require, true),
            _ => return Err(invalid("sslmode is disable, prefer, require or verify-full")),
        };
        let trust = match roots {
            Some(roots) if roots == "system" => Trust::System,
            Some(roots) => Trust::File(PathBuf::from(roots)),
            None if verifies => Trust::System,
            None => Trust::Any,
        };

        let mut config = parse(&format!("postgres://{place}?{}", others.join("&")))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(invalid("it names no host"));
        }
        // Whoever names certificates to trust does not mean to go without any.
        let insists = mode == SslMode::Prefer && !matches!(trust, Trust::Any);
        config.ssl_mode(if insists { SslMode::Require } else { mode });
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        if config.get_application_name().is_none() {
            config.application_name("nitro");
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        Ok(Self { config: Box::new(config), trust })
    }
}

fn parse(url: &str) -> Result<Config, StoreError> {
    url.parse().map_err(|error| invalid(&super::session::describe(&error)))
}

/// An option's value, as the driver would decode it.
fn decode(value: &str) -> Result<String, StoreError> {
    let config = parse(&format!("postgres://?application_name={value}"))?;
    Ok(config.get_application_name().unwrap_or_default().to_owned())
}

fn invalid(cause: &str) -> StoreError {
    StoreError::Refused(format!("the store's URL is invalid: {cause}"))
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = &self.config;
        let host = match (config.get_hosts().first(), config.get_hostaddrs().first()) {
            (Some(Host::Tcp(name)), _) if name.contains(':') => format!("[{name}]"),
            (Some(Host::Tcp(name)), _) => name.clone(),
            (Some(Host::Unix(path)), _) => path.display().to_string(),
            (None, address) => address.map(ToString::to_string).unwrap_or_default(),
        };
        let port = config.get_ports().first().unwrap_or(&5432);
        let name = config.get_dbname().or(config.get_user()).unwrap_or_default();
        write!(f, "postgres://{host}:{port}/{name}")
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
