//! `nitro paywall`: runs the proxy in `crate::paywall` until interrupted, and reloads it on SIGHUP.

mod file;
mod settings;

use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use self::settings::{Flags, Settings};
use super::{Target, session::Session};
use crate::{
    cli::prelude::*,
    paywall::{SellerNode, Service},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  nitro paywall --upstream http://127.0.0.1:8000 --price 'GET /v1/*=5gwei' --price '/files/*=0.02usdc/GB'
  nitro paywall --file paywall.toml")]
pub(in crate::cli) struct Args {
    /// Take the settings from this TOML file, which SIGHUP reloads; it can have several upstreams, with
    /// secret headers
    #[arg(long, value_name = "FILE", conflicts_with = "Flags", required_unless_present_all = ["upstream", "price"])]
    file: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    fn settings(&self, session: &Session) -> Result<Settings> {
        match &self.file {
            Some(path) => file::read(path, &session.units),
            None => self.flags.settings(&session.units, Vec::new(), None),
        }
    }
}

async fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

pub(super) async fn run(session: &Session, args: Args, flags: &ArgMatches) -> Result<()> {
    let (mut signals, mut hangups) = (Signals::catch()?, signal(SignalKind::hangup())?);
    let Settings { ports, options } = args.settings(session)?;
    let listener = bind(&ports.listen).await?;
    let status_listener = match &ports.status_listen {
        Some(address) => Some(bind(address).await?),
        None => None,
    };
    let status_url = status_listener.as_ref().map(TcpListener::local_addr).transpose()?;
    let status_url = status_url.map(|address| format!("http://{address}"));
    let url = format!("http{}://{}", if ports.has_tls { "s" } else { "" }, listener.local_addr()?);
    let node = SellerNode::new(session.client.clone(), session.info.clone()).await?;
    let (service, payee) = (Service::new(options, node)?, session.info.address);
    let started = json!({"url": url, "payee": payee, "statusUrl": status_url});
    session.print(&started, || format!("Selling at {url}, for {payee}"))?;

    let reload = async {
        while hangups.recv().await.is_some() {
            service.reload(args.settings(session).and_then(|new| {
                ensure!(
                    new.ports == ports,
                    "listen, status-listen and whether TLS is on change only with a restart"
                );
                Ok(new.options)
            }));
        }
    };
    let connect = async || Target::find(flags)?.connect().await;
    tokio::select! {
        () = service.serve(listener, status_listener, connect, signals.next()) => {}
        () = reload => {}
    }
    Ok(())
}
