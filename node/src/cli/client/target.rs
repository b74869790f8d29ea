//! Finding the node that a command is for.

use futures::{StreamExt, stream::BoxStream};
use http::{HeaderValue, Request, header::AUTHORIZATION};
use http_body_util::{BodyDataStream, BodyExt, Limited};

use crate::cli::{
    prelude::*,
    settings::{self, Settings},
};

const CUT_SHORT: &str = "the backup was cut short: the node's log may say why";
/// Many times the size of a refusal.
const MAX_REFUSAL_BYTES: usize = 16 << 10;

/// Where a node is, and the token for it.
pub(in crate::cli) struct Target {
    url: String,
    token: String,
    /// The explanation to give if nothing answers, for a node that was found by its data directory.
    absent: Option<String>,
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

    /// With a `token`, no other is looked for.
    pub(super) fn find_with(flags: &ArgMatches, token: Option<String>) -> Result<Self> {
        let settings = Settings::read(flags)?;
        let flag = |name| flags.get_one::<String>(name).cloned();
        // If a flag names the data directory, ignore the variables: they may name another node.
        let names_dir = flag("data-dir").or(flag("config")).is_some();
        let inherited = |name| variable(name).filter(|_| !names_dir);
        let token = token.or(flag("token")).or_else(|| inherited("NITRO_TOKEN"));
        let saved_token = || -> Result<String> {
            let dir = DataDir::new(settings.data_dir()?);
            let token = dir.token()?;
            if token.is_new() {
                bail!("{} is missing: give the token with --token", dir.token_file().display());
            }
            Ok(token.value.to_string())
        };

        if let Some(url) = flag("rpc-url").or_else(|| inherited("NITRO_RPC_URL")) {
            // The default node's token must not go to whatever a URL names.
            if token.is_none() && !settings.names_data_dir() {
                bail!("--rpc-url needs --token or NITRO_TOKEN: it is in the node's admin.token");
            }
            return Ok(Self { url, token: token.map_or_else(saved_token, Ok)?, absent: None });
        }
        let dir = DataDir::new(settings.data_dir()?);
        let absent = format!("no node is running in {}", dir.path().display());
        let url = dir.rpc_url()?.with_context(|| {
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
