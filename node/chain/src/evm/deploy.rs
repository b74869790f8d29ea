//! Puts the three contracts on a chain.

use std::{path::Path, time::Duration};

use nitro_protocols::{Address, Amount, Network, Signer, keccak};
use tokio::time::{Instant, sleep};

use super::{
    DEFAULT_MAX_FEE_PER_GAS, DEFAULT_TIMEOUT, Error,
    account::Account,
    code::Contract,
    eth::{Action, At},
    fees::Market,
    is_development,
    provider::{Fault, Provider},
};
use crate::tools::{Artifacts, PAYMENT_APP};

const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// The contracts that are on the chain already.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Existing {
    pub adjudicator: Option<Address>,
    pub consensus_app: Option<Address>,
    pub payment_app: Option<Address>,
}

/// Checks each contract whose address is given, and deploys the others.
///
/// The published two come from `artifacts`, or else from their pinned npm package.
pub async fn deploy(
    url: &str,
    signer: &Signer,
    existing: Existing,
    artifacts: Option<&Path>,
) -> Result<Network, Error> {
    let provider = Provider::new(url, DEFAULT_TIMEOUT)?;
    let chain_id = provider.chain_id().await.map_err(|fault| provider.error(fault))?;
    let account = Account::new(signer.clone(), chain_id);
    let given = [existing.adjudicator, existing.consensus_app, existing.payment_app];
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
            Some(address) => contract.check(&provider, chain_id, address).await?,
            None => rehearse(&provider, &account, contract, creation).await?,
        }
    }
    let mut addresses = given.map(Option::unwrap_or_default);
    let mut done = String::new();
    for (((contract, given), creation), address) in contracts().zip(&mut addresses) {
        if given.is_none() {
            let contract = contract.name();
            let pause = Duration::from_millis(if is_development(chain_id) { 20 } else { 1000 });
            *address = (create(&provider, &account, creation, pause).await)
                .map_err(|fault| Error::Deploy { contract, reason: format!("{fault}{done}") })?;
            tracing::info!(%address, "deployed the {contract}");
            done += &format!("; the {contract} is deployed at {address}");
        }
    }
    let [adjudicator, consensus_app, payment_app] = addresses;
    Ok(Network { chain_id, adjudicator, consensus_app, payment_app })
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

async fn create(
    provider: &Provider,
    account: &Account,
    creation: &Action,
    pause: Duration,
) -> Result<Address, Fault> {
    let from = account.address();
    let head = provider.header(At::Latest).await?;
    let (nonce, balance, gas, tip) = tokio::try_join!(
        provider.nonce(from, head.at()),
        provider.balance(Address::ZERO, from, head.at()),
        provider.gas_limit(from, creation, &head),
        provider.tip(&head),
    )?;
    let base = head.base_fee_per_gas.unwrap_or_default();
    let fees = Market { base, tip, cap: DEFAULT_MAX_FEE_PER_GAS.into() }.offer(None);
    let cost = fees.max.checked_mul(gas.into()).unwrap_or(Amount::MAX);
    if balance < cost {
        return Err(Fault::Refused(format!("{from} holds {balance} wei, and gas needs {cost}")));
    }
    let raw = account.sign(creation, nonce, gas, fees, &head)?;
    provider.broadcast(&raw).await?;

    let (hash, started) = (keccak(&raw), Instant::now());
    while started.elapsed() < LONGEST_WAIT {
        // The transaction is out, so a provider that falters is asked again.
        if let Ok(Some(receipt)) = provider.receipt(hash).await {
            let address = receipt.contract_address.filter(|_| receipt.status == 1);
            return address.ok_or_else(|| Fault::Refused(format!("transaction {hash} failed")));
        }
        sleep(pause).await;
    }
    Err(Fault::Refused(format!("transaction {hash} is in no block after {LONGEST_WAIT:?}")))
}
