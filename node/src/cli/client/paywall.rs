//! `nitro paywall`: its options, and running the proxy in `crate::paywall` until interrupted.

use http::uri::Authority;
use tokio::net::TcpListener;

use super::{Target, session::Session};
use crate::{
    cli::prelude::*,
    paywall::{self, Options, Paywall, Prices, Rule, SellerNode},
};

#[derive(clap::Args)]
#[command(after_help = "Example:
  nitro paywall --upstream http://127.0.0.1:8000 --price 'GET /v1/*=5gwei' --price '/files/*=2wei/byte'")]
pub(in crate::cli) struct Args {
    /// The server to sell
    #[arg(long, value_name = "URL")]
    upstream: String,
    /// Where buyers connect
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8402")]
    listen: String,
    /// A route's price per request or per byte; it repeats, the first match counts, and other
    /// paths are free
    #[arg(long, value_name = "[METHOD] PATH=PRICE", required = true)]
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
    /// How long the upstream has to take a request and send its headers
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    upstream_timeout: Seconds,
    /// How long a response that has used up its payment waits for more
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    top_up_timeout: Seconds,
}

pub(super) async fn run(session: &Session, args: Args, flags: &ArgMatches) -> Result<()> {
    let mut signals = Signals::catch()?;
    let options = args.options(session)?;
    let listener = TcpListener::bind(args.listen.trim()).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", args.listen))?;
    let address = listener.local_addr()?;
    let url = format!("http{}://{address}", if options.tls.is_some() { "s" } else { "" });
    let node = SellerNode::new(session.client.clone(), session.info.clone()).await?;
    let paywall = Paywall::new(options, node)?;
    let payee = session.info.address;
    session
        .print(&json!({"url": url, "payee": payee}), || format!("Selling at {url}, for {payee}"))?;
    tokio::select! {
        () = paywall.serve(listener, signals.next()) => Ok(()),
        never = paywall.node.stay_connected(async || Target::find(flags)?.connect().await) => match never {},
    }
}

impl Args {
    fn options(&self, session: &Session) -> Result<Options> {
        let upstream = web::url(&self.upstream).context("--upstream")?;
        if upstream.query().is_some() {
            bail!("--upstream cannot have a query");
        }
        let read = |path: &PathBuf| {
            fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let tls = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let prices = Prices::new(&self.price, &session.units);
        Ok(Options {
            upstream,
            prices: prices.map_err(|fault| anyhow!("--price: {fault}"))?,
            site_names: self.realm.clone(),
            tls: tls.map(|(chain, key)| paywall::tls(&read(chain)?, &read(key)?)).transpose()?,
            cors: self.cors,
            go_nitro_vouchers: self.go_nitro_vouchers,
            upstream_timeout: self.upstream_timeout.into(),
            top_up_timeout: self.top_up_timeout.into(),
        })
    }
}
