//! The contracts' pinned code. Every safety rule rests on these exact bytes.

use nitro_protocols::Address;
use sha2::{Digest, Sha256};

use super::{Error, KnownAddresses, eth::At, provider::Provider};
use crate::tools::{FIRST_PAYMENT_APP, PAYMENT_APP};

const ADJUDICATOR_SHA256: &str = "f70943ce07d5c4f8bc64ee6cd3872b4a78d175957151e478afa42c458d42e4e7";
const CONSENSUS_APP_SHA256: &str =
    "103449a4cf7aecbb63a8a54d4f74fab8030cbbe525e34c52906744bcb5bfa8b9";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Contract {
    Adjudicator,
    ConsensusApp,
    PaymentApp,
    /// Accepted in place of the payment app, so that its open channels go on. It is never deployed.
    FirstPaymentApp,
}

impl Contract {
    /// What a node needs on its chain.
    pub(super) const ALL: [Self; 3] = [Self::Adjudicator, Self::ConsensusApp, Self::PaymentApp];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Adjudicator => "adjudicator",
            Self::ConsensusApp => "consensus app",
            Self::PaymentApp | Self::FirstPaymentApp => "payment app",
        }
    }

    pub(super) fn has_code(self, runtime: &[u8]) -> bool {
        match self {
            Self::Adjudicator => sha256(runtime) == ADJUDICATOR_SHA256,
            Self::ConsensusApp => sha256(runtime) == CONSENSUS_APP_SHA256,
            Self::PaymentApp => runtime == PAYMENT_APP.runtime,
            Self::FirstPaymentApp => runtime == FIRST_PAYMENT_APP.runtime,
        }
    }

    pub(super) async fn is_at(self, provider: &Provider, address: Address) -> Result<bool, Error> {
        let code = provider.code(address, At::Latest).await;
        Ok(self.has_code(&code.map_err(|fault| provider.error(fault))?))
    }

    /// Fails unless `address` holds this contract. It gives the version that it found.
    pub(super) async fn check(
        self,
        provider: &Provider,
        chain_id: u64,
        address: Address,
    ) -> Result<Self, Error> {
        let code =
            provider.code(address, At::Latest).await.map_err(|fault| provider.error(fault))?;
        let contract = self.name();
        let mut pinned = Self::ALL.into_iter().chain([Self::FirstPaymentApp]);
        let found = match pinned.find(|known| known.has_code(&code)) {
            Some(known) if known == self => return Ok(known),
            Some(known @ Self::FirstPaymentApp) if self == Self::PaymentApp => return Ok(known),
            Some(known) => format!("the {}", known.name()),
            None if code.is_empty() && KnownAddresses::get().all().contains(&address) => {
                return Err(Error::NotDeployed { contract, chain_id });
            }
            None if code.is_empty() => {
                return Err(Error::NoContract { contract, address, chain_id });
            }
            None => format!("other code, with sha256 {}", sha256(&code)),
        };
        Err(Error::WrongCode { contract, address, found })
    }
}

/// Checks the payment app, and gives its address and whether it takes claims.
///
/// On a chain that has only the first app at its known address, that one stands in for the known
/// address of the current app. A node whose settings name no payment app thus keeps starting.
pub(super) async fn payment_app(
    provider: &Provider,
    chain_id: u64,
    address: Address,
) -> Result<(Address, bool), Error> {
    let first = KnownAddresses::first_payment_app();
    match Contract::PaymentApp.check(provider, chain_id, address).await {
        Err(Error::NotDeployed { .. })
            if Contract::FirstPaymentApp.is_at(provider, first).await? =>
        {
            Ok((first, false))
        }
        found => Ok((address, found? == Contract::PaymentApp)),
    }
}

fn sha256(code: &[u8]) -> String {
    const_hex::encode(Sha256::digest(code))
}
