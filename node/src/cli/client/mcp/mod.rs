//! `nitro mcp`: an MCP server on standard input and output, through which a model buys. It holds a
//! limited token and nothing more, so the node enforces every limit.

mod agent;
mod tools;

use rmcp::ServiceExt;

use self::{agent::Agent, tools::Tools};
use super::fetch::read;
use crate::cli::prelude::*;

const NEEDS_TOKEN: &str = "nitro mcp needs a token with a budget, in NITRO_TOKEN: \
    make one with `nitro token create agent --scope pay --limit 5usdc/day`";

#[derive(clap::Args)]
#[command(after_help = "Example:
  export NITRO_TOKEN=$(nitro token create agent --scope pay --limit 5usdc/day)
  nitro mcp")]
pub(in crate::cli) struct Args {
    /// The most of a response's body that the model is given
    #[arg(long, value_name = "BYTES", default_value_t = 65_536, value_parser = clap::value_parser!(u32).range(1..=16 << 20))]
    max_body: u32,
    /// Trust these PEM certificates in place of the system's
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// Fetch and pay over plain HTTP beyond this machine
    #[arg(long)]
    allow_http: bool,
    /// Give up after this much silence
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    timeout: Seconds,
}

pub(super) async fn run(args: Args, flags: &ArgMatches) -> Result<()> {
    let token = flags.get_one::<String>("token").cloned().or_else(|| variable("NITRO_TOKEN"));
    let roots = args.cacert.as_deref().map(read).transpose()?;
    let agent = Agent {
        flags: flags.clone(),
        token: token.context(NEEDS_TOKEN)?,
        http: web::client(roots.as_deref()).context("--cacert")?,
        args,
    };
    agent.connect().await?;
    Tools::new(agent).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
