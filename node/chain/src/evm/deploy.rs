//! Puts the three contracts on a chain.

mod creation;
mod known;

use std::path::Path;

use nitro_protocols::{Address, Amount, Network, Signer};

use self::creation::Creator;
pub use self::known::KnownAddresses;
use super::{
    Error,
    account::Account,
    code::Contract,
    eth::{Action, At},
    fees::Pricing,
    provider::Provider,
    reach,
};
use crate::{
    chains,
    tools::{Artifacts, PAYMENT_APP},
};

/// The contracts that are on the chain already.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Existing {
    pub adjudicator: Option<Address>,
    pub consensus_app: Option<Address>,
    pub payment_app: Option<Address>,
}

impl Existing {
    /// Adds each missing contract that the chain has at its known address. The first payment app
    /// counts as missing, so that deploying is the way to upgrade from it.
    pub async fn or_known(self, urls: &[String]) -> Result<Self, Error> {
        self.or_known_at(&reach(urls).await?.0).await
    }

    async fn or_known_at(mut self, provider: &Provider) -> Result<Self, Error> {
        if let Some(app) = self.payment_app
            && Contract::FirstPaymentApp.is_at(provider, app).await?
        {
            self.payment_app = None;
        }
        let mut found = self.all();
        let known = Contract::ALL.into_iter().zip(KnownAddresses::get().all());
        for (address, (contract, known)) in found.iter_mut().zip(known) {
            if address.is_none() {
                *address = contract.is_at(provider, known).await?.then_some(known);
            }
        }
        let [adjudicator, consensus_app, payment_app] = found;
        Ok(Self { adjudicator, consensus_app, payment_app })
    }

    pub fn is_complete(self) -> bool {
        !self.all().contains(&None)
    }

    fn all(self) -> [Option<Address>; 3] {
        [self.adjudicator, self.consensus_app, self.payment_app]
    }
}

/// Checks each contract whose address is given, and finds or deploys the others. They get their
/// [`KnownAddresses`] if the chain has the deterministic deployer.
///
/// The published two come from `artifacts`, or else from their pinned npm package.
pub async fn deploy(
    url: &str,
    signer: &Signer,
    existing: Existing,
    artifacts: Option<&Path>,
) -> Result<Network, Error> {
    deploy_capped(&[url.into()], signer, existing, artifacts, None).await
}

/// [`deploy`] through the first of `urls` that works, paying at most `max_fee_per_gas` wei for a
/// unit of gas.
pub async fn deploy_capped(
    urls: &[String],
    signer: &Signer,
    existing: Existing,
    artifacts: Option<&Path>,
    max_fee_per_gas: Option<Amount>,
) -> Result<Network, Error> {
    let (provider, chain_id) = reach(urls).await?;
    let has_deployer =
        known::has_deployer(&provider).await.map_err(|fault| provider.error(fault))?;
    let account = Account::new(signer.clone(), chain_id);
    let given = existing.or_known_at(&provider).await?.all();
    let published = match (given, artifacts) {
        ([Some(_), Some(_), _], _) => Artifacts { adjudicator: vec![], consensus_app: vec![] },
        (_, Some(dir)) => Artifacts::from_dir(dir)?,
        (_, None) => Artifacts::fetch().await?,
    };
    let creations = [published.adjudicator, published.consensus_app, PAYMENT_APP.creation.into()]
        .map(|data| Action { to: None, value: Amount::ZERO, data });
    let contracts = || Contract::ALL.into_iter().zip(given).zip(&creations);

    // Nothing is paid for until all three are known to be right.
    for ((contract, address), creation) in contracts() {
        match address {
            Some(address) => _ = contract.check(&provider, chain_id, address).await?,
            None => rehearse(&provider, &account, contract, creation).await?,
        }
    }
    let (chain, pricing) = (chains::of(chain_id), Pricing::new(chain_id, max_fee_per_gas));
    let creator = Creator { provider: &provider, account: &account, chain, pricing, has_deployer };
    let mut addresses = given.map(Option::unwrap_or_default);
    let mut done = String::new();
    for (((contract, given), creation), address) in contracts().zip(&mut addresses) {
        if given.is_none() {
            let created = creator.create(contract, creation).await;
            let contract = contract.name();
            *address = created
                .map_err(|fault| Error::Deploy { contract, reason: format!("{fault}{done}") })?;
            tracing::info!(%address, "deployed the {contract}");
            done += &format!("; the {contract} is deployed at {address}");
        }
    }
    let [adjudicator, consensus_app, payment_app] = addresses;
    Ok(Network { chain_id, adjudicator, consensus_app, payment_app, takes_claims: true })
}

async fn rehearse(
    provider: &Provider,
    account: &Account,
    contract: Contract,
    creation: &Action,
) -> Result<(), Error> {
    let reason = match provider.call(account.address(), creation, At::Latest).await {
        Ok(runtime) if contract.has_code(&runtime) => return Ok(()),
        Ok(_) => "its artifact is not the pinned one".into(),
        Err(fault) => fault.to_string(),
    };
    Err(Error::Deploy { contract: contract.name(), reason })
}
