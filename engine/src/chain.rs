//! What the engine and a chain client say to each other.
//!
//! Both directions carry standing facts, not steps: the client reports channels as they stand,
//! and the engine names the call that each channel wants now. So a restart, a repeat or a
//! reorganisation needs no special case in the engine.

mod wallet;

use nitro_protocols::{
    adjudicator::{BlockTimes, Call, Report, Status, Window},
    gas::Gas,
};

use crate::{lane::LaneSender, prelude::*};

pub use self::wallet::{
    Domain, Fate, Funds, GasBudget, Holding, Order, Purse, Transfer, TransferStatus, Wallet,
    WalletError,
};

/// From the chain client to the engine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChainEvent {
    /// The client has read the chain up to its newest block. Sent at every poll, even when
    /// nothing has changed: without one for `Config::blind_after`, the engine counts as blind.
    Update(ChainUpdate),
    /// While catching up: no log up to this confirmed block concerns a channel of ours.
    Scanned { cursor: u64 },
    /// The provider does not answer. The engine is blind until the next update.
    Lost,
    /// Answers a [`ChainCommand::Recall`]. Any report that follows shows what became of it.
    Recalled { channel: ChannelId },
    /// The call that a channel wants cannot be sent at present. The client keeps trying it.
    CallFailed { channel: ChannelId, call: &'static str, reverted: bool, reason: String },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChainUpdate {
    /// The last time, by the node's clock, at which every challenge of a watched channel had been
    /// reported. The engine is blind once this is too old, so a client whose newest block is stale
    /// gives zero.
    pub as_of: Millis,
    /// A confirmed block. After a restart, logs are read from the block after it.
    pub cursor: u64,
    pub times: BlockTimes,
    /// Every channel of ours that may have changed, in its latest or its confirmed reading,
    /// since the last update; and those named by a [`ChainCommand::Read`] whose turn has come.
    pub reports: Vec<Report>,
    /// As last read, which may be some minutes ago. None until the client has read it.
    pub gas: Option<Gas>,
}

/// A channel in the engine's memory. The client reports it when the chain shows anything else.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LiveChannel {
    pub channel: ChannelId,
    pub asset: Address,
    /// As last reported, at the newest block.
    pub holdings: Amount,
    pub status: Status,
    /// As last reported, at the newest block. None unless its app has a claim window.
    pub window: Option<Window>,
    /// Its last report differed between the newest block and the confirmed one.
    pub is_unconfirmed: bool,
    /// It waits for the chain: it is unconfirmed, has a status, or is a ledger that is changing.
    pub is_in_flight: bool,
    /// Its status rests on a state that the engine has not been shown.
    pub lacks_evidence: bool,
    /// It is an open ledger that holds less than its balances.
    pub is_underfunded: bool,
}

/// From the engine to the chain client.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChainCommand {
    /// Report this channel, whether or not it has changed: in the next update that has room.
    Read { channel: ChannelId, asset: Address },
    /// Land this call, in place of what the channel wanted before. It stays wanted until it is
    /// replaced or dropped, so a client that sees it land waits, and sends it again only if it is
    /// reorganised away. `deadline` is the block time after which it is too late. `worth` is
    /// what the node has at stake, in wei. Unknown counts as more than any amount.
    Want { channel: ChannelId, call: Box<Call>, deadline: Option<u64>, worth: Option<Amount> },
    /// The channel wants no call any more.
    Drop { channel: ChannelId },
    /// Say once, when every transaction sent for this channel is confirmed or can no longer land.
    Recall { channel: ChannelId },
}

#[derive(Debug, Clone, Default)]
pub struct Ledgers {
    /// The number of guarantees in each ledger for which the [`Wallet`] must keep gas.
    pub guarantees: Vec<usize>,
    /// The ledgers whose next deposit a peer has asked for.
    pub requested: BTreeSet<ChannelId>,
    /// In wei, the gas balance below which the node may refuse a peer's next payment channel.
    pub gas_to_accept: Amount,
}

/// What a chain client puts on the engine's priority lane.
#[derive(Debug)]
pub enum ChainInput {
    Event(ChainEvent),
    /// Asks which of these channels are ours, open or closed, and in which asset.
    Interest {
        channels: Vec<ChannelId>,
        reply: oneshot::Sender<Vec<(ChannelId, Address)>>,
    },
    /// Asks which channels to watch.
    Live {
        reply: oneshot::Sender<Vec<LiveChannel>>,
    },
    /// Asks for every channel that still has its record, open or closed.
    Kept {
        reply: oneshot::Sender<Vec<ChannelId>>,
    },
    /// Asks for the ledgers whose disputes the wallet must keep gas for.
    Ledgers {
        reply: oneshot::Sender<Ledgers>,
    },
    /// Replaces the client's record of its transactions, and answers once that is on disk.
    SaveJournal {
        journal: Bytes,
        /// The gas and the transfers that this record is the first to show as confirmed.
        spent: Vec<Entry>,
        reply: oneshot::Sender<()>,
    },
}

/// A chain client's end of the engine. `commands` closes when the engine stops.
#[derive(Debug)]
pub struct ChainPort {
    pub inputs: LaneSender<ChainInput>,
    /// Holds every `Read` and `Want` that survives a restart before the client starts.
    pub commands: mpsc::UnboundedReceiver<ChainCommand>,
    /// The last cursor committed, or none for a new store.
    pub cursor: Option<u64>,
    /// The last journal committed, or empty.
    pub journal: Bytes,
}
