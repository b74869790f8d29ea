//! `nitro init --as-hub`: writes the configuration and the key of a node that others will join.

use nitro_chain::evm::Existing;

use super::{checks, command_line, first_files};
use crate::cli::{prelude::*, settings::Settings};

pub(super) async fn run(settings: &mut Settings, asks_nothing: bool) -> Result<()> {
    let given = first_files::check_new(settings)?;
    let urls = given.chain.all_urls()?;
    let (chain_id, _) = evm::glance(urls).await?;
    settings.suggest("serve-mailbox", true);
    if let Some(usdc) = nitro_chain::chains::of(chain_id).usdc {
        settings.suggest("allow-token", usdc);
    }
    let mut builder = settings.builder()?;
    checks::settings(&builder)?;
    let named = Existing {
        adjudicator: given.chain.adjudicator,
        consensus_app: given.chain.consensus_app,
        payment_app: given.chain.payment_app,
    };
    let is_deployed = named.or_known(urls).await?.is_complete();
    if is_deployed {
        checks::chain(&builder).await?;
    }
    if !asks_nothing {
        first_files::choose_passphrase(&mut builder)?;
    }
    first_files::write(settings, &builder, chain_id, None)?;
    first_files::offer_guardian(settings, &builder)?;
    let payer = builder.gas_address()?.or(builder.address()?).unwrap_or_default();
    let steps = (!is_deployed).then_some("deploy --save").into_iter().chain(["run"]);
    let steps: Vec<_> = steps.map(|step| command_line(settings, step)).collect();
    say(format_args!(
        "\nFund {payer} on chain {chain_id}, for gas and deposits. Then:\n  {}",
        steps.join("\n  ")
    ))
}
