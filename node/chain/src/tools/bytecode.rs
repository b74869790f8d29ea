//! Our own contracts, as `scripts/compile-contracts.mjs` compiled them.

macro_rules! embed {
    ($name:literal) => {{
        const HEX: &[u8] = include_bytes!(concat!("../../bytecode/", $name, ".hex")).trim_ascii();
        const CODE: [u8; HEX.len() / 2] = match const_hex::const_decode_to_array(HEX) {
            Ok(code) => code,
            Err(_) => panic!("the bytecode is not hex"),
        };
        &CODE
    }};
}

#[derive(Debug, Clone, Copy)]
pub struct Bytecode {
    /// The data of the transaction that deploys it.
    pub creation: &'static [u8],
    /// The code at its address afterwards.
    pub runtime: &'static [u8],
}

/// The payment app of new channels, which has a claim window.
pub const PAYMENT_APP: Bytecode =
    Bytecode { creation: embed!("ClaimApp"), runtime: embed!("ClaimApp.runtime") };

/// The payment app that older channels stay under.
pub const FIRST_PAYMENT_APP: Bytecode =
    Bytecode { creation: embed!("PaymentApp"), runtime: embed!("PaymentApp.runtime") };

/// Creation code that is only ever run in an `eth_call`, to read many channels at once.
pub const BATCH_READER: &[u8] = embed!("BatchReader");

/// The creation code of contracts for tests. Anyone can mint the tokens, which have 6 decimals.
pub mod fixtures {
    use ethers_core::{
        abi::{Token, encode},
        utils::id,
    };
    use nitro_protocols::Address;

    /// A plain ERC-20, `USDC`.
    pub const TOKEN: &[u8] = embed!("Token");
    /// The same, with EIP-3009's `transferWithAuthorization`.
    pub const SIGNING_TOKEN: &[u8] = embed!("SigningToken");
    /// Delivers 1% less than was sent.
    pub const FEE_TOKEN: &[u8] = embed!("FeeToken");
    /// Its `transfer` returns nothing.
    pub const SILENT_TOKEN: &[u8] = embed!("SilentToken");
    /// Makes the nested call that [`forward`] encodes.
    pub const FORWARDER: &[u8] = embed!("Forwarder");
    /// Refuses ether.
    pub const REFUSER: &[u8] = embed!("Refuser");

    /// What makes a forwarder call `target`. Only a trace shows `calldata`.
    pub fn forward(target: Address, calldata: &[u8]) -> Vec<u8> {
        let masked = calldata.iter().map(|byte| !byte).collect();
        let arguments = encode(&[Token::Address(target.0.into()), Token::Bytes(masked)]);
        [&id("forward(address,bytes)")[..], &arguments].concat()
    }
}
