//! Vouchers: the payer's signature on the total that it has paid so far in a channel.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    amount::Amount,
    crypto::Signer,
    ids::{Address, ChannelId, Hash, Signature, keccak},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voucher {
    pub channel: ChannelId,
    /// Cumulative.
    pub total: Amount,
    pub signature: Signature,
    /// How much of the total the payer says was paid for requests. It is not signed, and means
    /// nothing on chain.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub prepaid: Amount,
}

impl Voucher {
    /// A voucher for plain payments alone.
    pub fn new(channel: ChannelId, total: Amount, signature: Signature) -> Self {
        Self { channel, total, signature, prepaid: Amount::ZERO }
    }

    pub fn sign(channel: ChannelId, total: Amount, payer: &Signer) -> Self {
        Self::new(channel, total, payer.sign(Self::hash(channel, total)))
    }

    pub fn hash(channel: ChannelId, total: Amount) -> Hash {
        keccak([channel.0, total.to_word().0].as_flattened())
    }

    pub fn signer(&self) -> Option<Address> {
        self.signature.recover(Self::hash(self.channel, self.total))
    }

    /// The 128 bytes that redeem this voucher in the payment app: `abi.encode(total, (v, r, s))`.
    pub fn app_data(&self) -> Bytes {
        let (rs, v) = self.signature.0.split_at(64);
        [&self.total.to_word().0[..], &[0; 31], v, rs].concat().into()
    }

    pub(crate) fn from_app_data(channel: ChannelId, app_data: &[u8]) -> Option<Self> {
        let ([total, [.., v], r, s], []) = app_data.as_chunks::<32>() else { return None };
        let signature = Signature([&r[..], s, &[*v]].concat().try_into().ok()?);
        Some(Self::new(channel, Amount::from_word(Hash(*total)), signature))
    }
}
