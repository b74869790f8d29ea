//! The paywall's options, which its file has under the same names.

use std::{os::unix::fs::OpenOptionsExt, sync::Arc};

use http::{HeaderMap, uri::Authority};

use crate::{
    cli::prelude::*,
    paywall::{self, AccessLog, Facilitator, Options, Prices, Rule, Upstream, Upstreams},
};

#[derive(clap::Args)]
pub(super) struct Flags {
    /// The server to sell
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// Where buyers connect
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8402")]
    listen: String,
    /// A route's price per request, by size, or up to a ceiling; it repeats, the first match
    /// counts, and other paths are free
    #[arg(long, value_name = "[METHOD] PATH=PRICE")]
    price: Vec<Rule>,
    /// A name by which buyers reach the paywall, also through a proxy; it repeats [default: only
    /// the address that it listens on]
    #[arg(long, value_name = "HOST[:PORT]")]
    realm: Vec<Authority>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Let pages of any origin pay from a browser
    #[arg(long)]
    cors: bool,
    /// Also take bare vouchers in go-nitro's query parameters
    #[arg(long)]
    go_nitro_vouchers: bool,
    /// Have this x402 facilitator send `exact` payments to the chain [default: the node does]
    #[arg(long, value_name = "URL")]
    facilitator: Option<String>,
    /// Serve /health and /metrics here
    #[arg(long, value_name = "HOST:PORT")]
    status_listen: Option<String>,
    /// Add a line of JSON for each request to this file, or with - to standard output
    #[arg(long, value_name = "FILE")]
    access_log: Option<PathBuf>,
    /// How long the upstream has to take a request and send its headers [default: 60s, or 10m under
    /// an upto price]
    #[arg(long, value_name = "DURATION")]
    upstream_timeout: Option<Seconds>,
    /// How long a response that has used up its payment waits for more
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    top_up_timeout: Seconds,
}

pub(super) struct Settings {
    pub(super) ports: Ports,
    pub(super) options: Options,
}

/// What a reload cannot change.
#[derive(PartialEq)]
pub(super) struct Ports {
    pub(super) listen: String,
    pub(super) status_listen: Option<String>,
    pub(super) has_tls: bool,
}

impl Flags {
    /// Makes each relative path relative to `folder`.
    pub(super) fn resolve_paths(&mut self, folder: &Path) {
        let paths =
            [&mut self.tls_cert, &mut self.tls_key, &mut self.access_log].into_iter().flatten();
        paths.filter(|path| *path != Path::new("-")).for_each(|path| *path = folder.join(&*path));
    }

    /// `upstreams` and `facilitator` are those that only a file can describe.
    pub(super) fn settings(
        &self,
        units: &Units,
        mut upstreams: Vec<Upstream>,
        mut facilitator: Option<Facilitator>,
    ) -> Result<Settings> {
        if let Some(url) = &self.upstream {
            let upstream = web::url(url).and_then(|url| {
                Upstream::new(url, "/", HeaderMap::new()).map_err(anyhow::Error::msg)
            });
            upstreams.push(upstream.context("--upstream")?);
        }
        if let Some(url) = &self.facilitator {
            facilitator = Some(Facilitator {
                url: web::url(url).context("--facilitator")?,
                headers: HeaderMap::new(),
            });
        }
        ensure!(!self.price.is_empty(), "give at least one price");
        let read = |path: &PathBuf| {
            fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let tls = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let options = Options {
            upstreams: Upstreams::new(upstreams).map_err(anyhow::Error::msg)?,
            prices: Prices::new(&self.price, units).map_err(|fault| anyhow!("--price: {fault}"))?,
            units: units.clone(),
            site_names: self.realm.clone(),
            tls: tls.map(|(chain, key)| paywall::tls(&read(chain)?, &read(key)?)).transpose()?,
            cors: self.cors,
            go_nitro_vouchers: self.go_nitro_vouchers,
            facilitator,
            access_log: self.access_log.as_deref().map(access_log).transpose()?,
            upstream_timeout: self.upstream_timeout.map(Into::into),
            top_up_timeout: self.top_up_timeout.into(),
        };
        let (listen, status_listen) =
            (trim(&self.listen).into(), self.status_listen.as_deref().map(|it| trim(it).into()));
        Ok(Settings { ports: Ports { listen, status_listen, has_tls: tls.is_some() }, options })
    }
}

fn access_log(path: &Path) -> Result<Arc<AccessLog>> {
    let open = || File::options().append(true).create(true).mode(0o640).open(path);
    let file = (path != Path::new("-")).then(open).transpose();
    Ok(AccessLog::new(file.with_context(|| format!("cannot write {}", path.display()))?).into())
}
