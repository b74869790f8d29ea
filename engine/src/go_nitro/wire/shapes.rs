//! go-nitro's JSON objects, field by field and in its order. An empty list is `null`.

use nitro_protocols::{self as ours, FixedPart, Outcome, VariablePart};

use super::{Bare, Base64, Lower};
use crate::prelude::*;

macro_rules! shapes {
    ($($name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "PascalCase")]
        pub(super) struct $name {
            $($(#[$meta])* pub(super) $field: $type,)*
        }
    )*};
}

shapes! {
    Message {
        to: Lower,
        from: Lower,
        objective_payloads: Option<Vec<Payload>>,
        ledger_proposals: Option<Vec<SignedProposal>>,
        payments: Option<Vec<Voucher>>,
        rejected_objectives: Option<Vec<String>>,
    }
    Payload {
        payload_data: Base64,
        objective_id: String,
        r#type: PayloadType,
    }
    SignedState {
        state: State,
        sigs: Option<BTreeMap<u8, Signature>>,
    }
    State {
        participants: Vec<Lower>,
        channel_nonce: u64,
        app_definition: Lower,
        challenge_duration: u64,
        app_data: Base64,
        outcome: Vec<AssetOutcome>,
        turn_num: u64,
        is_final: bool,
    }
    AssetOutcome {
        asset: Lower,
        asset_metadata: AssetMetadata,
        allocations: Vec<Allocation>,
    }
    AssetMetadata {
        asset_type: u8,
        metadata: Base64,
    }
    Allocation {
        destination: Hash,
        amount: Bare,
        allocation_type: u8,
        metadata: Base64,
    }
    SignedProposal {
        signature: Signature,
        proposal: Proposal,
        turn_num: u64,
    }
    Proposal {
        #[serde(rename = "LedgerID")]
        ledger_id: ChannelId,
        to_add: Add,
        to_remove: Remove,
    }
    Add {
        guarantee: Guarantee,
        left_deposit: Option<Bare>,
    }
    Guarantee {
        amount: Option<Bare>,
        target: ChannelId,
        left: Hash,
        right: Hash,
    }
    Remove {
        target: ChannelId,
        left_amount: Option<Bare>,
    }
    Voucher {
        channel_id: ChannelId,
        amount: Bare,
        signature: Signature,
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum PayloadType {
    SignedStatePayload,
    RequestFinalStatePayload,
}

impl SignedState {
    pub(super) fn new(fixed: &FixedPart, Signed { state, signatures, .. }: &Signed) -> Self {
        let state = State {
            participants: fixed.participants.iter().copied().map(Lower).collect(),
            channel_nonce: fixed.nonce,
            app_definition: Lower(fixed.app),
            challenge_duration: fixed.challenge_duration,
            app_data: Base64(state.app_data.clone()),
            outcome: state.outcome.0.iter().cloned().map(Into::into).collect(),
            turn_num: state.turn,
            is_final: state.is_final,
        };
        Self { state, sigs: Some(signatures.iter().copied().collect()) }
    }

    pub(super) fn into_parts(self) -> (FixedPart, Signed) {
        let Self { state, sigs } = self;
        let fixed = FixedPart {
            participants: state.participants.iter().map(|participant| participant.0).collect(),
            nonce: state.channel_nonce,
            app: state.app_definition.0,
            challenge_duration: state.challenge_duration,
        };
        let state = VariablePart {
            outcome: Outcome(state.outcome.into_iter().map(Into::into).collect()),
            app_data: state.app_data.0,
            turn: state.turn_num,
            is_final: state.is_final,
        };
        (fixed, Signed::new(state, sigs.into_iter().flatten().collect()))
    }
}

impl From<ours::AssetOutcome> for AssetOutcome {
    fn from(outcome: ours::AssetOutcome) -> Self {
        let allocation = |entry: ours::Allocation| Allocation {
            destination: entry.destination,
            amount: Bare(entry.amount),
            allocation_type: entry.kind,
            metadata: Base64(entry.metadata),
        };
        let metadata = Base64(outcome.asset_metadata);
        Self {
            asset: Lower(outcome.asset),
            asset_metadata: AssetMetadata { asset_type: outcome.asset_type, metadata },
            allocations: outcome.allocations.into_iter().map(allocation).collect(),
        }
    }
}

impl From<AssetOutcome> for ours::AssetOutcome {
    fn from(outcome: AssetOutcome) -> Self {
        let allocation = |entry: Allocation| ours::Allocation {
            destination: entry.destination,
            amount: entry.amount.0,
            kind: entry.allocation_type,
            metadata: entry.metadata.0,
        };
        Self {
            asset: outcome.asset.0,
            asset_type: outcome.asset_metadata.asset_type,
            asset_metadata: outcome.asset_metadata.metadata.0,
            allocations: outcome.allocations.into_iter().map(allocation).collect(),
        }
    }
}
