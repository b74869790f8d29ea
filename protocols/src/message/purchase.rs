//! An order for receiving capacity. It is plain data, and the field names are the wire format.

use serde::{Deserialize, Serialize};

use crate::{
    amount::Amount,
    crypto::Signer,
    ids::{Address, ChannelId, Hash, Signature, keccak},
};

/// The buyer's signed offer of `fee` for a top-up of `amount` by the other party.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purchase {
    pub amount: Amount,
    pub fee: Amount,
    pub signature: Signature,
}

impl Purchase {
    /// `serial` is the number of the top-up.
    pub fn new(
        buyer: &Signer,
        ledger: ChannelId,
        serial: u32,
        amount: Amount,
        fee: Amount,
    ) -> Self {
        Self { amount, fee, signature: buyer.sign(hash(ledger, serial, amount, fee)) }
    }

    pub(crate) fn signer(&self, ledger: ChannelId, serial: u32) -> Option<Address> {
        self.signature.recover(hash(ledger, serial, self.amount, self.fee))
    }
}

fn hash(ledger: ChannelId, serial: u32, amount: Amount, fee: Amount) -> Hash {
    let [serial, amount, fee] = [u64::from(serial).into(), amount, fee].map(Amount::to_word);
    let words = [keccak(b"nitro buy 1"), ledger.to_word(), serial, amount, fee];
    keccak(words.map(|word| word.0).as_flattened())
}
