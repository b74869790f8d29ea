//! The deterministic deployer (EIP-7997), which gives a contract the same address on every chain.

use ethers_core::utils::get_create2_address;
use nitro_protocols::{Address, Hash};

use crate::{
    chains::address,
    evm::{
        eth::{Action, At},
        provider::{Fault, Provider},
    },
    tools::{FIRST_PAYMENT_APP, PAYMENT_APP},
};

const DEPLOYER: Address = address("0x4e59b44847b379578588920cA78FbF26c0B4956C");
const DEPLOYER_CODE: &str = "7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffe0\
                             3601600081602082378035828234f58015156039578182fd5b8082525050506014600cf3";
const SALT: Hash = Hash::ZERO;

/// Where the deterministic deployer puts the contracts, whoever pays for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KnownAddresses {
    pub adjudicator: Address,
    pub consensus_app: Address,
    pub payment_app: Address,
}

impl KnownAddresses {
    pub fn get() -> Self {
        // A node does not carry the creation code of the published two.
        Self {
            adjudicator: address("0x6941Bad9d35ae4942536E306fc6eAdbBBAb8B0A4"),
            consensus_app: address("0x32eb669B2f5c0a4f23fA315e46f78f831175dB82"),
            payment_app: address_of(PAYMENT_APP.creation),
        }
    }

    pub fn first_payment_app() -> Address {
        address_of(FIRST_PAYMENT_APP.creation)
    }

    pub(in crate::evm) fn all(self) -> [Address; 3] {
        [self.adjudicator, self.consensus_app, self.payment_app]
    }
}

pub(super) async fn has_deployer(provider: &Provider) -> Result<bool, Fault> {
    Ok(const_hex::encode(provider.code(DEPLOYER, At::Latest).await?) == DEPLOYER_CODE)
}

/// The call that has the deployer run this creation code.
pub(super) fn call(creation: &[u8]) -> Action {
    Action::call(DEPLOYER, [&SALT.0, creation].concat())
}

pub(super) fn address_of(creation: &[u8]) -> Address {
    Address(get_create2_address(DEPLOYER.0, SALT.0, creation).0)
}
