//! The contracts' pinned code. Every safety rule rests on these exact bytes.

use nitro_protocols::Address;
use sha2::{Digest, Sha256};

use super::{Error, KnownAddresses, eth::At, provider::Provider};
use crate::tools::PAYMENT_APP;

const ADJUDICATOR_SHA256: &str = "f70943ce07d5c4f8bc64ee6cd3872b4a78d175957151e478afa42c458d42e4e7";
const CONSENSUS_APP_SHA256: &str =
    "103449a4cf7aecbb63a8a54d4f74fab8030cbbe525e34c52906744bcb5bfa8b9";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Contract {
    Adjudicator,
    ConsensusApp,
    PaymentApp,
}

impl Contract {
    pub(super) const ALL: [Self; 3] = [Self::Adjudicator, Self::ConsensusApp, Self::PaymentApp];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Adjudicator => "adjudicator",
            Self::ConsensusApp => "consensus app",
            Self::PaymentApp => "payment app",
        }
    }

    pub(super) fn has_code(self, runtime: &[u8]) -> bool {
        match self {
            Self::Adjudicator => sha256(runtime) == ADJUDICATOR_SHA256,
            Self::ConsensusApp => sha256(runtime) == CONSENSUS_APP_SHA256,
            Self::PaymentApp => runtime == PAYMENT_APP.runtime,
        }
    }

    pub(super) async fn check(
        self,
        provider: &Provider,
        chain_id: u64,
        address: Address,
    ) -> Result<(), Error> {
        let code =
            provider.code(address, At::Latest).await.map_err(|fault| provider.error(fault))?;
        let contract = self.name();
        let found = match Self::ALL.into_iter().find(|known| known.has_code(&code)) {
            Some(known) if known == self => return Ok(()),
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

fn sha256(code: &[u8]) -> String {
    const_hex::encode(Sha256::digest(code))
}
