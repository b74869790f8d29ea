//! A `postgres://` URL. Nothing here shows its password.

use std::{env, fmt, net::IpAddr, str::FromStr};

use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};

use super::tls::{self, Tls};
use crate::prelude::*;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A PostgreSQL database, and how to log in to it.
#[derive(Clone)]
pub struct Database {
    pub(super) config: Box<Config>,
    pub(super) tls: Box<Tls>,
    /// False if the operator vouches that the server keeps its commits, whatever its settings say.
    pub(super) checks_durability: bool,
}

impl FromStr for Database {
    type Err = StoreError;

    /// What the URL does not say of the password and of TLS is taken from libpq's variables.
    fn from_str(url: &str) -> Result<Self> {
        let url = nitro_protocols::text::trim(url);
        let is_ours = |scheme: &str| matches!(&*scheme.to_lowercase(), "postgres" | "postgresql");
        let (_, rest) = (url.split_once("://").filter(|(scheme, _)| is_ours(scheme)))
            .ok_or_else(|| invalid("it is not like postgres://user@host/database"))?;
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        // A part of the password would be taken for the host, and shown.
        if place.matches('@').count() > 1 || query.contains('@') {
            return Err(invalid("write @ as %40 and ? as %3F in its password and options"));
        }

        // The driver leaves all that concerns certificates to its caller.
        let (mut ssl, mut checks_durability, mut others) = (BTreeMap::new(), true, Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some((name, value)) if tls::OPTIONS.contains(&name) => {
                    ssl.insert(name, decode(value)?);
                }
                Some(("durability", "unchecked")) => checks_durability = false,
                _ => others.push(option),
            }
        }
        let mut config = parse(&format!("postgres://{place}?{}", others.join("&")))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(invalid("it names no host"));
        }
        let option = |name: &str| {
            let variable = || env::var(format!("PG{}", name.to_uppercase())).ok();
            let value = ssl.get(name).cloned().or_else(variable)?;
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let (mode, tls) = Tls::read(option).map_err(|cause| invalid(&cause))?;
        let is_socket = |host: &Host| matches!(host, Host::Unix(_));
        config.ssl_mode(match mode {
            // As in libpq, so that one PGSSLMODE serves local and remote databases.
            _ if config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(is_socket) => {
                SslMode::Disable
            }
            Some(mode) => mode,
            None if is_local(&config) => SslMode::Prefer,
            None => {
                return Err(invalid(
                    "the database is on another machine, and no sslmode is given. Add \
                     ?sslmode=verify-full, or sslmode=disable to send the store in plain text",
                ));
            }
        });
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        if config.get_application_name().is_none() {
            config.application_name("nitro");
        }
        if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
            config.password(password);
        }
        Ok(Self { config: Box::new(config), tls: Box::new(tls), checks_durability })
    }
}

/// Whether every server that it names is on this machine. `hostaddr` goes before the host's name.
fn is_local(config: &Config) -> bool {
    let is_loopback = |ip: &IpAddr| ip.to_canonical().is_loopback();
    let names_loopback = |host: &Host| match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip| is_loopback(&ip))
        }
    };
    match config.get_hostaddrs() {
        [] => config.get_hosts().iter().all(names_loopback),
        addresses => addresses.iter().all(is_loopback),
    }
}

fn parse(url: &str) -> Result<Config> {
    url.parse().map_err(|error| invalid(&super::session::describe(&error)))
}

/// An option's value, as the driver would decode it.
fn decode(value: &str) -> Result<String> {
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
