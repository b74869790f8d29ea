//! The settings that concern guardians: those that a node uses, and what a guardian guards. It does
//! no I/O.

use nitro_engine::guardian::Limits;
use nitro_protocols::text::trim;

use crate::{Error, api::Address};

/// Each costs the node a connection, and a mark in memory for every channel.
const MOST_GUARDIANS: usize = 8;

#[derive(Debug, Clone, Default)]
pub(crate) struct Settings {
    /// The multiaddrs of a node's guardians.
    pub(crate) guardians: Vec<String>,
    /// The nodes that a guardian guards.
    pub(crate) wards: Vec<Address>,
    pub(crate) limits: Limits,
}

impl Settings {
    /// The guardians of the node at `own`, each with its multiaddr.
    pub(crate) fn guardians(
        &self,
        own: Address,
        peers: &[(Address, String)],
    ) -> Result<Vec<(Address, String)>, Error> {
        if !self.wards.is_empty() {
            return refuse("guard is a setting of `nitro guardian`: run that, or drop guard");
        }
        let mut guardians: Vec<(Address, String)> = Vec::new();
        for multiaddr in &self.guardians {
            let faulty = |cause: &dyn std::fmt::Display| {
                Error::Config(format!("guardian '{multiaddr}': {cause}"))
            };
            let address = nitro_p2p::address_of(multiaddr).map_err(|error| faulty(&error))?;
            if address == own || peers.iter().any(|(peer, _)| *peer == address) {
                let cause = "that is this node or one of its peers, so name a `nitro guardian`";
                return Err(faulty(&cause));
            }
            if guardians.iter().all(|(other, _)| *other != address) {
                guardians.push((address, trim(multiaddr).to_owned()));
            }
        }
        if guardians.len() > MOST_GUARDIANS {
            return refuse(format!("a node takes {MOST_GUARDIANS} guardians at most: drop some"));
        }
        Ok(guardians)
    }

    /// Refuses settings with which the guardian at `own` could not do its job.
    pub(crate) fn check_wards(&self, own: Address) -> Result<(), Error> {
        if self.wards.is_empty() {
            refuse("guard is not set: give the address of each node to defend")
        } else if self.wards.contains(&own) {
            refuse(format!(
                "{own} is the guardian's own key: give it a key and a data-dir of its own"
            ))
        } else if self.limits.bytes == 0 || self.limits.store_bytes == 0 {
            refuse("max-space-per-node and max-store-per-node must be more than zero")
        } else if self.limits.daily_gas < Limits::LEAST_DAILY_GAS {
            let least = Limits::LEAST_DAILY_GAS;
            refuse(format!("max-gas-per-node must be at least {least}, to defend a full ledger"))
        } else {
            Ok(())
        }
    }
}

fn refuse<T>(cause: impl Into<String>) -> Result<T, Error> {
    Err(Error::Config(cause.into()))
}
