//! The messages between a node that may have lost state and its peers. They are plain data, and
//! their field names are the wire format.

use serde::{Deserialize, Serialize};

use super::{CashOut, Purchase, Signed, TopUpId, TopUpStep};
use crate::{
    adjudicator::Recorded,
    amount::Amount,
    ids::{Address, ChannelId, Signature},
    outcome::MAX_GUARANTEES,
    state::{FixedPart, MAX_PARTICIPANTS, VariablePart},
    voucher::Voucher,
};

/// Turn 0, turn 1, the newest turn and the final state.
const MAX_STATES: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Recovery {
    /// Sent at each start. The recipient answers with a `Show` of each channel in which it holds a
    /// newer signature of the sender's.
    Check { standings: Vec<Standing>, scope: Scope },
    /// Asks for a `Show` of the channel. The answer repeats `round`, which tells it from the answer
    /// to an earlier question.
    Ask { channel: ChannelId, round: Option<u64> },
    Show {
        round: Option<u64>,
        #[serde(rename = "exhibit")]
        snapshot: Box<ChannelSnapshot>,
    },
    /// A restored leader signs the unchanged balances and guarantees again, at a turn beyond any
    /// that it may have signed and forgotten. The answer is a `Countersign`.
    Renew { ledger: ChannelId, turn: u64, signature: Signature },
}

/// Which ledgers a `Check` asks to be shown, besides those that it lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Listed,
    Live,
    /// Also those that have ended at the recipient, and may still hold the sender's money.
    All,
}

/// How far the sender's record of one channel has got, so that the peer can tell whether it is old.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub channel: ChannelId,
    /// A ledger's newest turn that both have signed, or 1 once the sender has signed turn 1.
    pub turn: u64,
    /// The highest voucher total that the sender has issued or counted.
    pub total: Amount,
    /// The sender has signed a final state.
    pub is_final: bool,
}

/// What one participant holds of a channel.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChannelSnapshot {
    pub fixed: FixedPart,
    /// Turn 0, turn 1, and any later ones, with the signatures that the sender holds.
    pub states: Vec<Signed>,
    /// The highest voucher. Only the payer and the payee show it to each other.
    pub voucher: Option<Voucher>,
    /// From the payer to the payee, how much of that voucher is not credit by the payer's count.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub(crate) spent: Amount,
    /// What the chain's status commits to.
    pub(crate) recorded: Option<Recorded>,
    pub(crate) ledger: Option<LedgerSummary>,
    /// In a payment channel, the hop that the sender shares with the recipient, if there is one.
    #[serde(rename = "story")]
    pub(crate) summary: Option<HopSummary>,
}

/// What the peer says is under way in a ledger. Nobody has signed it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LedgerSummary {
    /// The newest turn that both have signed. The other fields describe the ledger at this turn.
    pub(crate) turn: u64,
    /// The highest turn that the peer has signed.
    pub(crate) signed_turn: u64,
    /// The payment channels that the ledger funds, or has promised to.
    pub(crate) targets: Vec<ChannelId>,
    pub(crate) top_ups: TopUpSummary,
    pub(crate) handover: Option<Handover>,
    pub(crate) predecessor: Option<ChannelId>,
}

/// What a neighbour says about the hop that it shares with us. Nobody has signed it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HopSummary {
    pub(crate) ledger: ChannelId,
    /// The guarantee is reserved or signed, and not removed.
    pub(crate) holds: bool,
    /// The neighbour has signed the guarantee.
    pub(crate) is_signed: bool,
    /// What its removal paid, once both had signed that.
    pub(crate) removal: Option<Amount>,
    pub(crate) fee: FeeSummary,
    pub(crate) is_closing: bool,
    pub(crate) is_aborted: bool,
    /// The neighbour has sent us an abort with `released`.
    pub(crate) has_released: bool,
    /// The neighbour has received an abort with `released` from us.
    pub(crate) was_released: bool,
    /// The cash-out that the neighbour has offered us, or has accepted from us.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cash_out: Option<Box<CashOut>>,
}

/// How top-ups stand at the peer. The steps that follow are still checked against the chain.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TopUpSummary {
    pub(crate) serials: [u32; 2],
    pub(crate) current: Option<CurrentTopUp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CurrentTopUp {
    pub(crate) id: TopUpId,
    pub(crate) amount: Amount,
    pub(crate) is_agreed: bool,
    pub(crate) promise: Option<TopUpStep>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) purchase: Option<Purchase>,
}

/// The successor that a peer has for a ledger, once its shares are fixed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Handover {
    pub(crate) ledger: ChannelId,
    pub(crate) is_leaders: bool,
    pub(crate) taken: Amount,
}

/// How the fee on a hop stands at the neighbour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FeeSummary {
    pub(crate) amount: Amount,
    pub(crate) is_cleared: bool,
    /// The fee has been paid, and not refunded.
    pub(crate) is_moved: bool,
}

impl Recovery {
    /// Zero for a `Check`, which is about no one channel.
    pub fn channel(&self) -> ChannelId {
        match self {
            Self::Check { .. } => ChannelId::ZERO,
            Self::Ask { channel, .. } | Self::Renew { ledger: channel, .. } => *channel,
            Self::Show { snapshot, .. } => snapshot.fixed.id(),
        }
    }
}

impl ChannelSnapshot {
    pub(crate) fn new(fixed: FixedPart, states: Vec<Signed>, recorded: Option<Recorded>) -> Self {
        Self {
            fixed,
            states,
            voucher: None,
            spent: Amount::ZERO,
            recorded,
            ledger: None,
            summary: None,
        }
    }

    /// Bounds the signatures that a peer can make us check.
    pub fn check_size(&self) -> Result<(), String> {
        let is_small = self.states.len() <= MAX_STATES
            && self.states.iter().all(|signed| signed.signatures.len() <= MAX_PARTICIPANTS)
            && self.ledger.as_ref().is_none_or(|summary| summary.targets.len() <= MAX_GUARANTEES);
        if is_small { Ok(()) } else { Err("it shows more than a channel can hold".into()) }
    }

    /// The ledger that funds the channel or is to, and whether the channel still needs it.
    pub fn source(&self) -> Option<(ChannelId, bool)> {
        let predecessor = self.ledger.as_ref().and_then(|summary| summary.predecessor);
        let hop = self.summary.as_ref().map(|summary| (summary.ledger, summary.holds));
        hop.or(predecessor.map(|ledger| (ledger, true)))
    }

    /// The cash-out that the sender has offered the recipient, or has accepted from it.
    pub fn cash_out(&self) -> Option<&CashOut> {
        self.summary.as_ref()?.cash_out.as_deref()
    }

    /// Whether `signer` has signed any of the snapshot's states.
    pub fn is_signed_by(&self, signer: Address) -> bool {
        self.has_signature(signer, |_| true)
    }

    /// Whether `signer` has signed a state that `is_wanted`.
    pub(crate) fn has_signature(
        &self,
        signer: Address,
        is_wanted: impl Fn(&VariablePart) -> bool,
    ) -> bool {
        let (id, index) = (self.fixed.id(), self.fixed.index_of(signer));
        self.states.iter().filter(|signed| is_wanted(&signed.state)).any(|signed| {
            let own = signed.signatures.iter().find(|(at, _)| Some(usize::from(*at)) == index);
            own.is_some_and(|(_, own)| own.recover(signed.state.hash(id)) == Some(signer))
        })
    }

    pub(crate) fn opening(&self) -> Result<&VariablePart, String> {
        let first = self.states.first().map(|signed| &signed.state);
        first.filter(|state| state.turn == 0).ok_or_else(|| "it shows no opening state".into())
    }
}
