//! A store's header: its format version, the key and contracts that it belongs to, and whether a
//! node may run on it. It does no I/O.

use std::fmt::Display;

use nitro_protocols::{Address, Network};
use serde::Deserialize;

use crate::{Batch, Table, codec, prelude::*};

/// Raise it whenever an older node would misread what a newer one writes.
pub(crate) const FORMAT: u32 = 4;

/// Whose channels a store holds. With another key or on other contracts they would look funded
/// and be worth nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub address: Address,
    pub network: Network,
}

impl Identity {
    /// Refuses an identity other than this stored one, or its upgrade to the current payment app.
    pub(crate) fn check(&self, given: Self) -> Result<()> {
        let key = (self.address != given.address)
            .then(|| ("key", self.address.to_string(), given.address.to_string()));
        let is_upgrade = self.network.upgrades_to(&given.network);
        match key.or_else(|| self.network.mismatch(&given.network).filter(|_| !is_upgrade)) {
            Some((what, stored, given)) => Err(StoreError::Mismatch { what, stored, given }),
            None => Ok(()),
        }
    }

    /// Refuses another node's identity. Either of the two may be from before the upgrade, as in
    /// the header that a move of the store has left behind.
    pub(crate) fn check_same_node(&self, other: Self) -> Result<(), StoreError> {
        other.check(*self).or_else(|_| self.check(other))
    }

    /// What a store of this identity must commit before its header takes `given`, if that is an
    /// upgrade. Stored contacts and waiting mail are signed under the app that it leaves.
    pub(crate) fn upgrade(&self, given: Self) -> Option<Batch> {
        self.network.upgrades_to(&given.network).then(|| {
            let (from, to) = (self.network.payment_app, given.network.payment_app);
            tracing::info!(%from, %to, "moving the store to the new payment app, for good");
            let mut batch = Batch::default();
            batch.put(Table::FirstApp, 0, &from);
            batch
        })
    }
}

/// A node runs only on a `Live` store. The source and the target of a move carry the same random
/// number in `Retired` and `Arriving`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum State {
    #[default]
    Live,
    /// A directory whose node keeps its records in PostgreSQL.
    Elsewhere,
    Restoring,
    Arriving(u64),
    Retired(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) format: u32,
    pub(crate) identity: Identity,
    #[serde(default)]
    pub(crate) state: State,
}

impl Header {
    pub(crate) fn new(identity: Identity, state: State) -> Self {
        Self { format: FORMAT, identity, state }
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        codec::encode(self).map_err(|error| StoreError::Io(error.to_string()))
    }

    /// Refuses a newer format.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        // A newer format may describe the rest differently.
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }

        let damaged = |error| StoreError::Damaged(format!("its identity is unreadable: {error}"));
        let Version { format } = codec::decode(bytes).map_err(damaged)?;
        if format > FORMAT {
            return Err(StoreError::NewerFormat { found: format, known: FORMAT });
        }
        codec::decode(bytes).map_err(damaged)
    }

    /// Refuses unless a node of this identity may run on the store at `place`.
    pub(crate) fn admit(&self, given: Identity, place: &dyn Display) -> Result<()> {
        self.identity.check(given)?;
        self.check_live(place)
    }

    pub(crate) fn check_live(&self, place: &dyn Display) -> Result<()> {
        Err(StoreError::Refused(match self.state {
            State::Live => return Ok(()),
            State::Elsewhere => {
                format!("this node's store is in PostgreSQL, not in {place}: name it with --store")
            }
            State::Restoring => {
                format!("a restore into {place} was cut short: run `nitro restore` again")
            }
            State::Arriving(_) => {
                format!("a move to {place} was cut short: run `nitro store move` again")
            }
            State::Retired(_) => format!(
                "the store at {place} is retired: `nitro store move` took it elsewhere, \
                 so give or drop --store to match"
            ),
        }))
    }
}
