//! Outcomes in the adjudicator's exit format, and the layout that this node gives them.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    abi::{Offset, Writer},
    amount::Amount,
    ids::{Address, ChannelId, Hash, keccak},
};

/// With more, a ledger's challenge nears the usual limit on a transaction's size.
pub const MAX_GUARANTEES: usize = 256;

/// Who gets what when a channel is finalised.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome(pub Vec<AssetOutcome>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AssetOutcome {
    pub asset: Address,
    pub asset_type: u8,
    pub asset_metadata: Bytes,
    /// Paid in this order while the holdings last.
    pub allocations: Vec<Allocation>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub destination: Hash,
    pub amount: Amount,
    pub kind: u8,
    pub metadata: Bytes,
}

impl Allocation {
    pub const SIMPLE: u8 = 0;
    /// The adjudicator refuses every transfer from an outcome that starts with this type.
    pub const GUARANTEE: u8 = 2;

    pub fn simple(to: Address, amount: Amount) -> Self {
        Self { destination: to.to_word(), amount, kind: Self::SIMPLE, metadata: Bytes::new() }
    }

    /// Funds `target`. On `reclaim`, what its payer keeps goes to `left` and the rest to `right`.
    pub fn guarantee(target: ChannelId, amount: Amount, left: Address, right: Address) -> Self {
        let metadata = [left.to_word().0, right.to_word().0].concat().into();
        Self { destination: target.to_word(), amount, kind: Self::GUARANTEE, metadata }
    }

    fn write(&self, out: &mut Writer) {
        let base = out.position();
        out.word(self.destination);
        out.word(self.amount.to_word());
        out.number(self.kind.into());
        let metadata = out.offset(base);
        out.bytes(metadata, &self.metadata);
    }
}

impl AssetOutcome {
    fn write(&self, out: &mut Writer) {
        let base = out.position();
        out.word(self.asset.to_word());
        let asset_metadata = out.offset(base);
        let allocations = out.offset(base);
        out.land(asset_metadata);
        let inner = out.position();
        out.number(self.asset_type.into());
        let metadata = out.offset(inner);
        out.bytes(metadata, &self.asset_metadata);
        out.tuples(allocations, &self.allocations, Allocation::write);
    }
}

impl Outcome {
    /// An outcome in one asset.
    pub fn single(asset: Address, allocations: Vec<Allocation>) -> Self {
        Self(vec![AssetOutcome { asset, asset_type: 0, asset_metadata: Bytes::new(), allocations }])
    }

    /// A ledger's outcome. The guarantees, sorted by target, come first, so that nothing leaves
    /// the ledger until the last of them is reclaimed.
    pub fn ledger(
        asset: Address,
        guarantees: impl IntoIterator<Item = Allocation>,
        balances: [(Address, Amount); 2],
    ) -> Self {
        let balances = balances.map(|(to, amount)| Allocation::simple(to, amount));
        Self::single(asset, guarantees.into_iter().chain(balances).collect())
    }

    /// A payment channel's outcome. The payer's allocation has the guarantee type, so that no
    /// `transfer` can change the outcome once it is finalised.
    pub fn payment(asset: Address, payer: (Address, Amount), payee: (Address, Amount)) -> Self {
        let payer =
            Allocation { kind: Allocation::GUARANTEE, ..Allocation::simple(payer.0, payer.1) };
        Self::single(asset, vec![payer, Allocation::simple(payee.0, payee.1)])
    }

    /// The allocations of the first asset, which is the only one that this node uses.
    pub fn allocations(&self) -> &[Allocation] {
        self.0.first().map_or(&[], |asset| &asset.allocations)
    }

    /// `abi.encode(outcome)`.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer::default();
        let offset = out.offset(0);
        self.write(offset, &mut out);
        out.into_bytes()
    }

    pub fn hash(&self) -> Hash {
        keccak(&self.encode())
    }

    pub(crate) fn write(&self, offset: Offset, out: &mut Writer) {
        out.tuples(offset, &self.0, AssetOutcome::write);
    }
}
