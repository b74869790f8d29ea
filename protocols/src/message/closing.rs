//! What participants send each other to close a payment channel, and to make room for one. It is
//! plain data, and the field names are the wire format.

use serde::{Deserialize, Serialize};

use crate::{
    amount::Amount,
    ids::{Address, ChannelId, Hash, Signature, keccak},
    voucher::Voucher,
};

/// The payee's signed statement of what it is to be paid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owed {
    pub amount: Amount,
    pub signature: Signature,
}

impl Owed {
    /// The hash that a statement signs. Its tag keeps it apart from all else that a node signs.
    pub fn hash(channel: ChannelId, amount: Amount) -> Hash {
        let words = [keccak(b"nitro owed 1"), channel.to_word(), amount.to_word()];
        keccak(words.map(|word| word.0).as_flattened())
    }

    pub fn signer(&self, channel: ChannelId) -> Option<Address> {
        self.signature.recover(Self::hash(channel, self.amount))
    }
}

/// What a payer closes with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastVoucher {
    /// For the payer's total, less the credit that goes back.
    pub voucher: Voucher,
    /// That credit. It is not signed, and hubs use it only for display.
    pub returned: Amount,
    /// The payee's statement, in case the payee has been restored and has forgotten it.
    pub owed: Option<Owed>,
}

/// What a guarantee is to be removed at, and the proof that the payer owes it. The default is a
/// cash-out for nothing, which needs no proof.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CashOut {
    pub owed: Option<Owed>,
    /// A voucher for at least that amount.
    pub voucher: Option<Voucher>,
    /// The credit that the payee gives back. It is not signed, and is used only for display.
    pub returned: Amount,
    /// The payer had not closed the channel, so the hubs owe it a free replacement.
    pub is_eviction: bool,
}

impl CashOut {
    pub fn amount(&self) -> Amount {
        self.owed.map_or(Amount::ZERO, |owed| owed.amount)
    }
}

/// A proposed payment channel for which a ledger lacks a place or capacity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoomRequest {
    pub channel: ChannelId,
    pub payer: Address,
    /// The participant before the ledger's left party, or the payer if there is none.
    pub source: Address,
    pub amount: Amount,
    /// The most guarantees that the sender allows in one ledger.
    pub limit: usize,
}
