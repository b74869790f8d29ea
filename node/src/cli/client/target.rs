//! Finding the node that a command is for, and starting it if it runs on demand.

use futures::{StreamExt, stream::BoxStream};
use http::{HeaderValue, Request, header::AUTHORIZATION};
use http_body_util::{BodyDataStream, BodyExt, Limited};

use crate::cli::{
    background,
    prelude::*,
    settings::{self, Settings},
};

const CUT_SHORT: &str = "the backup was cut short: the node's log may say why";
/// An idle node may stop just as a command connects.
const CONNECT_TRIES: u32 = 2;
/// Many times the size of a refusal.
const MAX_REFUSAL_BYTES: usize = 16 << 10;

/// Which stopped nodes a command starts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Starts {
    /// A seller or a hub may have been stopped on purpose.
    Wallets,
    AnyNode,
}

/// Where a node is, and the token for it.
pub(in crate::cli) struct Target {
    url: String,
    token: String,
    /// The explanation to give if nothing answers, for a node that was found by its data directory.
    absent: Option<String>,
}

/// If a flag names the data directory, the variables are ignored: they may name another node.
fn inherited(flags: &ArgMatches, name: &str) -> Option<String> {
    variable(name).filter(|_| !flags.contains_id("data-dir") && !flags.contains_id("config"))
}

fn named_url(flags: &ArgMatches) -> Option<String> {
    flags.get_one::<String>("rpc-url").cloned().or_else(|| inherited(flags, "NITRO_RPC_URL"))
}

impl Target {
    /// The flags that [`Target::find`] reads.
    pub(in crate::cli) fn flags() -> Vec<Arg> {
        let flag =
            |name: &'static str, help| Arg::new(name).long(name).help(help).help_heading("Node");
        let mut flags = settings::flags(|name| name == "data-dir");
        flags.extend([
            flag("rpc-url", "The node's URL, in place of --data-dir [env: NITRO_RPC_URL]")
                .value_name("URL"),
            flag("token", "A token, in place of the node's admin.token [env: NITRO_TOKEN]")
                .value_name("TOKEN"),
        ]);
        flags
    }

    pub(in crate::cli) fn find(flags: &ArgMatches) -> Result<Self> {
        Self::find_with(flags, None)
    }

    /// Connects to the node, and starts it first if need be. With a `token`, no other is looked for.
    pub(super) async fn reach(
        flags: &ArgMatches,
        token: Option<String>,
        starts: Starts,
    ) -> Result<Client> {
        let settings = Settings::read(flags)?;
        let may_start = named_url(flags).is_none()
            && background::can_start(&settings)
            && (starts == Starts::AnyNode || settings.is_wallet());
        let mut tries = if may_start { CONNECT_TRIES } else { 1 };
        loop {
            if may_start {
                let mut passphrase = settings.passphrase()?;
                // Standard input may be an MCP client's, which owns the terminal too.
                passphrase.prompt.take_if(|_| !io::stdin().is_terminal());
                background::ensure_running(&settings, passphrase).await?;
            }
            tries -= 1;
            match async { Self::find_with(flags, token.clone())?.connect().await }.await {
                Err(_) if tries > 0 => {}
                connected => return connected,
            }
        }
    }

    fn find_with(flags: &ArgMatches, token: Option<String>) -> Result<Self> {
        let settings = Settings::read(flags)?;
        let flag = |name| flags.get_one::<String>(name).cloned();
        let token = token.or(flag("token")).or_else(|| inherited(flags, "NITRO_TOKEN"));
        let saved_token = || -> Result<String> {
            let dir = DataDir::new(settings.data_dir()?);
            let token = dir.token()?;
            if token.is_new() {
                bail!("{} is missing: give the token with --token", dir.token_file().display());
            }
            Ok(token.value.to_string())
        };

        if let Some(url) = named_url(flags) {
            // The default node's token must not go to whatever a URL names.
            if token.is_none() && !settings.names_data_dir() {
                bail!("--rpc-url needs --token or NITRO_TOKEN: it is in the node's admin.token");
            }
            return Ok(Self { url, token: token.map_or_else(saved_token, Ok)?, absent: None });
        }
        let dir = DataDir::new(settings.data_dir()?);
        let absent = format!("no node is running in {}", dir.path().display());
        // A killed wallet's port goes to any program, which must not be sent the token.
        let url = if settings.is_wallet() { dir.live_rpc_url()? } else { dir.rpc_url()? };
        let url = url.with_context(|| {
            format!(
                "{absent}: start one with `nitro run`, or name one with --data-dir or --rpc-url"
            )
        })?;
        Ok(Self { url, token: token.map_or_else(saved_token, Ok)?, absent: Some(absent) })
    }

    pub(in crate::cli) async fn connect(&self) -> Result<Client> {
        match (Client::connect(&self.url, &self.token).await, &self.absent) {
            (Err(error @ nitro_rpc::Error::Connection(_)), Some(absent)) => {
                Err(error).context(absent.clone())
            }
            (connected, _) => Ok(connected?),
        }
    }

    /// The body of `GET /backup`. One that is cut short ends with an error.
    pub(in crate::cli) async fn backup(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let url = nitro_rpc::http_url(&self.url, "backup")?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", trim(&self.token)))
            .map_err(|_| nitro_rpc::Error::Unauthorized)?;
        bearer.set_sensitive(true);
        let request = Request::get(&url).header(AUTHORIZATION, bearer).body(web::full(""))?;
        let response = web::client(None)?.request(request).await.map_err(|error| {
            let cause = match (error.is_connect(), &self.absent) {
                (true, Some(absent)) => absent.clone(),
                (true, None) => format!("cannot connect to {url}"),
                (false, _) => CUT_SHORT.to_owned(),
            };
            anyhow!(error).context(cause)
        })?;
        let (status, body) = (response.status(), response.into_body());
        if !status.is_success() {
            let body = Limited::new(body, MAX_REFUSAL_BYTES).collect().await.unwrap_or_default();
            let answer: serde_json::Value =
                serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
            let cause = answer["error"]["message"].as_str().unwrap_or(status.as_str());
            bail!("the node gives no backup: {cause}");
        }
        Ok(BodyDataStream::new(body).map(|piece| piece.context(CUT_SHORT)).boxed())
    }
}
