use ethers_core::abi::{self, Token};
use nitro_protocols::{
    Allocation, AssetOutcome, FixedPart, Hash, Outcome, Signature,
    adjudicator::{Call, SignedPart, Support},
};

use super::IDS;

/// A call's calldata.
pub fn encode(call: &Call) -> Vec<u8> {
    let (selector, arguments) = match call {
        Call::Deposit { asset, channel, expected_held, amount } => {
            let words =
                [asset.to_word(), channel.to_word(), expected_held.to_word(), amount.to_word()];
            (IDS.deposit, words.map(word).into())
        }
        Call::Challenge { fixed, support, challenger } => {
            let mut arguments = supported(fixed, support);
            arguments.push(signature(challenger));
            (IDS.challenge, arguments)
        }
        Call::Checkpoint { fixed, support } => (IDS.checkpoint, supported(fixed, support)),
        Call::Conclude { fixed, candidate } => {
            (IDS.conclude, vec![fixed_part(fixed), signed_part(candidate)])
        }
        Call::ConcludeAndTransferAll { fixed, candidate } => {
            (IDS.conclude_and_transfer_all, vec![fixed_part(fixed), signed_part(candidate)])
        }
        Call::TransferAll { channel, from } => (
            IDS.transfer_all,
            vec![word(channel.to_word()), outcome(&from.outcome), word(from.state_hash)],
        ),
        Call::Transfer { channel, from, indices } => (
            IDS.transfer,
            vec![
                number(0),
                word(channel.to_word()),
                Token::Bytes(from.outcome.encode()),
                word(from.state_hash),
                array(indices, |index| number(*index)),
            ],
        ),
        Call::Reclaim { channel, source, index, target } => (
            IDS.reclaim,
            vec![Token::Tuple(vec![
                word(channel.to_word()),
                word(source.state_hash),
                Token::Bytes(source.outcome.encode()),
                number(0),
                number(*index),
                word(target.state_hash),
                Token::Bytes(target.outcome.encode()),
                number(0),
            ])],
        ),
        Call::Claim { .. } => return encode_claims([call]),
    };
    [&selector[..], &abi::encode(&arguments)].concat()
}

/// The calldata of one `claim` that makes all the claims among `calls`.
pub fn encode_claims<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Vec<u8> {
    let entries = calls.into_iter().filter_map(|call| {
        let Call::Claim { fixed, opening, begin, voucher } = call else { return None };
        let begin = begin.map(|begin| abi::encode(&[signature(&begin)]));
        let voucher = voucher.map(|voucher| voucher.app_data().to_vec());
        let [begin, voucher] = [begin, voucher].map(|part| Token::Bytes(part.unwrap_or_default()));
        Some(Token::Tuple(vec![fixed_part(fixed), signed_part(opening), begin, voucher]))
    });
    [&IDS.claim[..], &abi::encode(&[Token::Array(entries.collect())])].concat()
}

fn word(word: Hash) -> Token {
    Token::FixedBytes(word.0.into())
}

fn number(value: u64) -> Token {
    Token::Uint(value.into())
}

fn array<T>(items: &[T], token: impl Fn(&T) -> Token) -> Token {
    Token::Array(items.iter().map(token).collect())
}

fn supported(fixed: &FixedPart, support: &Support) -> Vec<Token> {
    vec![fixed_part(fixed), array(&support.proof, signed_part), signed_part(&support.candidate)]
}

fn fixed_part(fixed: &FixedPart) -> Token {
    Token::Tuple(vec![
        array(&fixed.participants, |participant| word(participant.to_word())),
        number(fixed.nonce),
        word(fixed.app.to_word()),
        number(fixed.challenge_duration),
    ])
}

fn signed_part(SignedPart { state, signatures }: &SignedPart) -> Token {
    let state = Token::Tuple(vec![
        outcome(&state.outcome),
        Token::Bytes(state.app_data.to_vec()),
        number(state.turn),
        Token::Bool(state.is_final),
    ]);
    Token::Tuple(vec![state, array(signatures, signature)])
}

fn signature(Signature(bytes): &Signature) -> Token {
    let [r, s] = [&bytes[..32], &bytes[32..64]].map(|half| Token::FixedBytes(half.into()));
    Token::Tuple(vec![number(bytes[64].into()), r, s])
}

fn outcome(outcome: &Outcome) -> Token {
    array(&outcome.0, |AssetOutcome { asset, asset_type, asset_metadata, allocations }| {
        let metadata = vec![number((*asset_type).into()), Token::Bytes(asset_metadata.to_vec())];
        Token::Tuple(vec![
            word(asset.to_word()),
            Token::Tuple(metadata),
            array(allocations, allocation),
        ])
    })
}

fn allocation(allocation: &Allocation) -> Token {
    Token::Tuple(vec![
        word(allocation.destination),
        word(allocation.amount.to_word()),
        number(allocation.kind.into()),
        Token::Bytes(allocation.metadata.to_vec()),
    ])
}
