//! The checks of a start that `init` and `doctor` make without starting a node. They write nothing.

use crate::{cli::prelude::*, coin_prices, limits};

/// A random key for probing the chain and peers. It holds nothing, and no peer knows it.
pub(super) fn throwaway_key() -> Result<Signer> {
    Ok(Signer::from_bytes(&rand::random())?)
}

/// Checks the settings as far as is possible without the network.
pub(super) fn settings(builder: &Builder) -> Result<()> {
    builder.check()?;
    for multiaddr in
        builder.peers.iter().chain(&builder.mediator).chain(&builder.guarding.guardians)
    {
        nitro_p2p::address_of(multiaddr)?;
    }
    let (listen, announce) = (builder.listen.clone(), builder.announce.clone());
    nitro_p2p::Options { listen, announce, network: builder.engine.network }.check()?;

    for path in builder.tls_cert.iter().chain(&builder.tls_key) {
        std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    }
    Ok(())
}

/// Checks the contracts' code, the tokens, and the settings that are given in their units.
pub(in crate::cli) async fn chain(builder: &Builder) -> Result<(evm::Client, Units)> {
    let options = crate::chain::options(&builder.chain, &builder.engine.tokens)?;
    let client = evm::Client::connect(options, throwaway_key()?).await?;
    let tokens = crate::chain::tokens(&client);
    coin_prices::by_token(&builder.coin_price, client.network().chain_id, &tokens)?;
    let units: Units = tokens.into_iter().collect();
    for (name, given) in
        [("max-deposit", &builder.max_deposit), ("max-locked", &builder.max_locked)]
    {
        limits::by_asset(given, &units).map_err(|fault| anyhow!("{name}: {fault}"))?;
    }
    Ok((client, units))
}

/// In words, how a peer's network differs from ours.
pub(super) fn mismatch(ours: &Network, theirs: &Network) -> Option<String> {
    let (what, ours, theirs) = ours.mismatch(theirs)?;
    Some(format!("its {what} is {theirs}, and ours is {ours}"))
}
