//! The functions and events of the adjudicator and the payment app, in the contract ABI.

mod decode;
mod encode;

use std::sync::LazyLock;

use ethers_core::utils::id;
use nitro_protocols::{
    Address, Amount, Hash,
    adjudicator::{Call, Status, Window},
    keccak,
};

pub use decode::decode;
pub(crate) use decode::{Event, event, search, text};
pub use encode::{encode, encode_claims};

const FIXED: &str = "(address[],uint64,address,uint48)";
const OUTCOME: &str = "(address,(uint8,bytes),(bytes32,uint256,uint8,bytes)[])[]";
const SIGNATURE: &str = "(uint8,bytes32,bytes32)";

/// Function selectors and event topics.
struct Ids {
    deposit: [u8; 4],
    challenge: [u8; 4],
    checkpoint: [u8; 4],
    conclude: [u8; 4],
    conclude_and_transfer_all: [u8; 4],
    transfer_all: [u8; 4],
    transfer: [u8; 4],
    reclaim: [u8; 4],
    claim: [u8; 4],
    deposited: Hash,
    challenge_registered: Hash,
    allocation_updated: Hash,
    challenge_cleared: Hash,
    checkpointed: Hash,
    concluded: Hash,
    reclaimed: Hash,
    claimed: Hash,
}

static IDS: LazyLock<Ids> = LazyLock::new(|| {
    let signed = format!("(({OUTCOME},bytes,uint48,bool),{SIGNATURE}[])");
    let support = format!("{signed}[],{signed}");
    Ids {
        deposit: id("deposit(address,bytes32,uint256,uint256)"),
        challenge: id(format!("challenge({FIXED},{support},{SIGNATURE})")),
        checkpoint: id(format!("checkpoint({FIXED},{support})")),
        conclude: id(format!("conclude({FIXED},{signed})")),
        conclude_and_transfer_all: id(format!("concludeAndTransferAllAssets({FIXED},{signed})")),
        transfer_all: id(format!("transferAllAssets(bytes32,{OUTCOME},bytes32)")),
        transfer: id("transfer(uint256,bytes32,bytes,bytes32,uint256[])"),
        reclaim: id("reclaim((bytes32,bytes32,bytes,uint256,uint256,bytes32,bytes,uint256))"),
        claim: id(format!("claim(({FIXED},{signed},bytes,bytes)[])")),
        deposited: keccak(b"Deposited(bytes32,address,uint256)"),
        challenge_registered: keccak(
            format!("ChallengeRegistered(bytes32,uint48,{support})").as_bytes(),
        ),
        allocation_updated: keccak(b"AllocationUpdated(bytes32,uint256,uint256,uint256)"),
        challenge_cleared: keccak(b"ChallengeCleared(bytes32,uint48)"),
        checkpointed: keccak(b"Checkpointed(bytes32,uint48)"),
        concluded: keccak(b"Concluded(bytes32,uint48)"),
        reclaimed: keccak(b"Reclaimed(bytes32,uint256)"),
        claimed: keccak(b"Claimed(bytes32,uint256,uint256)"),
    }
});

/// The topics of every event but `Deposited`.
pub(crate) fn dispute_topics() -> [Hash; 7] {
    let Ids { challenge_registered, challenge_cleared, checkpointed, concluded, .. } = *IDS;
    [
        challenge_registered,
        challenge_cleared,
        checkpointed,
        concluded,
        IDS.reclaimed,
        IDS.allocation_updated,
        IDS.claimed,
    ]
}

/// The contract that a call goes to.
pub fn recipient(call: &Call, adjudicator: Address) -> Address {
    match call {
        Call::Claim { fixed, .. } => fixed.app,
        _ => adjudicator,
    }
}

/// The native asset that goes with a call.
pub fn value(call: &Call) -> Amount {
    match call {
        Call::Deposit { asset: Address::ZERO, amount, .. } => *amount,
        _ => Amount::ZERO,
    }
}

/// Unpacks what `statusOf` returns.
pub fn status(word: Hash) -> Status {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
    Status {
        turn: number(&word.0[..6]),
        finalizes_at: number(&word.0[6..12]),
        fingerprint: Address::from_word(word),
    }
}

/// Unpacks the two words that `windowOf` returns.
pub fn window(ends_at: Hash, total: Hash) -> Window {
    let ends_at = Amount::from_word(ends_at).to_u64().unwrap_or(u64::MAX);
    Window { ends_at, total: Amount::from_word(total) }
}

/// The call of a function whose arguments are single words.
pub(crate) fn words(signature: &str, words: &[Hash]) -> Vec<u8> {
    id(signature).into_iter().chain(words.iter().flat_map(|word| word.0)).collect()
}

/// The first word of what a call returned.
pub(crate) fn first_word(returned: &[u8]) -> Option<Hash> {
    returned.first_chunk().copied().map(Hash)
}
