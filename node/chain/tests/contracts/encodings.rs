//! Our channel ids, state hashes and vouchers against the deployed contracts, on generated cases.
//!
//! The adjudicator works out each id and hash for itself, so it accepts our signatures, and files
//! our fingerprint under our id, only if every bit agrees.

use ethers_core::types::U256;
use nitro_protocols::{
    Address, Allocation, Amount, AssetOutcome, Hash, Outcome, Signer, VariablePart, Voucher,
    adjudicator::Support,
};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    channel::Channel,
    twin::{Twin, WINDOW},
};

const CASES: u64 = 100;

fn several<T>(rng: &mut ChaCha8Rng, most: usize, make: fn(&mut ChaCha8Rng) -> T) -> Vec<T> {
    (0..rng.random_range(0..=most)).map(|_| make(rng)).collect()
}

/// Of a length on or beside the edge of a word.
fn bytes(rng: &mut ChaCha8Rng) -> Vec<u8> {
    let length = [0, 0, 1, 31, 32, 33, 64, 130][rng.random_range(0..8)];
    (0..length).map(|_| rng.random()).collect()
}

/// Of any size from 0 to 256 bits.
fn amount(rng: &mut ChaCha8Rng) -> Amount {
    (U256(rng.random()) >> [0, 256, rng.random_range(0..256)][rng.random_range(0..3)]).into()
}

fn allocation(rng: &mut ChaCha8Rng) -> Allocation {
    let (destination, kind) = (Hash(rng.random()), rng.random());
    Allocation { destination, amount: amount(rng), kind, metadata: bytes(rng).into() }
}

fn asset(rng: &mut ChaCha8Rng) -> AssetOutcome {
    AssetOutcome {
        asset: Address(rng.random()),
        asset_type: rng.random_range(0..4),
        asset_metadata: bytes(rng).into(),
        allocations: several(rng, 4, allocation),
    }
}

fn channel(twin: &mut Twin, rng: &mut ChaCha8Rng, app: Address) -> Channel {
    let keys = (0..rng.random_range(2..=8)).map(|_| Signer::from_bytes(&rng.random()).unwrap());
    let mut channel = twin.channel(&keys.collect::<Vec<_>>(), app);
    channel.fixed.nonce = rng.random();
    channel.fixed.challenge_duration = rng.random::<u64>() >> rng.random_range(17..64);
    channel
}

async fn assert_agrees(twin: &mut Twin, channel: &Channel, support: &Support) {
    twin.accepts(channel.challenge(support)).await;
    let status = twin.status(channel.id()).await;
    assert_eq!(status.turn, support.candidate.state.turn);
    assert_eq!(status.fingerprint, channel.recorded(support).fingerprint());
}

#[tokio::test]
async fn channel_ids_and_state_hashes_agree() {
    let mut twin = Twin::start().await;
    let app = twin.network.consensus_app;
    for seed in 0..CASES {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let channel = channel(&mut twin, rng, app);
        let state = VariablePart {
            outcome: Outcome(several(rng, 3, asset)),
            app_data: bytes(rng).into(),
            turn: rng.random::<u64>() >> rng.random_range(16..64),
            is_final: rng.random(),
        };
        let candidate = channel.sign_by(state, &channel.keys);
        assert_agrees(&mut twin, &channel, &Support { proof: Vec::new(), candidate }).await;
    }
}

#[tokio::test]
async fn claims_agree() {
    let mut twin = Twin::start().await;
    let app = twin.network.payment_app;
    for seed in 0..CASES {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let channel = channel(&mut twin, rng, app);
        let mut amounts = [amount(rng), amount(rng)];
        amounts.sort();
        let [total, funds] = amounts;
        let payer = Allocation { amount: funds, ..allocation(rng) };
        let payee = Allocation { amount: Amount::ZERO, ..allocation(rng) };
        let mut outcome =
            Outcome(vec![AssetOutcome { allocations: vec![payer, payee], ..asset(rng) }]);
        let begin = channel.begin_by(&channel.keys[rng.random_range(0..channel.keys.len())]);
        let voucher = Voucher::sign(channel.id(), total, &channel.keys[0]);
        let opening = channel.opening(&outcome, 1);
        twin.accepts(channel.claim_with(opening, Some(begin), Some(voucher))).await;
        twin.wait(WINDOW).await;
        let allocations = &mut outcome.0[0].allocations;
        (allocations[0].amount, allocations[1].amount) = (funds.saturating_sub(total), total);
        assert_agrees(&mut twin, &channel, &channel.unsigned(outcome)).await;
    }
}

#[tokio::test]
async fn voucher_signatures_agree() {
    let mut twin = Twin::start().await;
    let app = twin.first_app;
    for seed in 0..CASES {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let channel = channel(&mut twin, rng, app);
        let mut amounts = [amount(rng), amount(rng)];
        amounts.sort();
        let [total, funds] = amounts;
        let parties = &channel.fixed.participants;
        let (payer, payee) = ((parties[0], funds), (parties[parties.len() - 1], Amount::ZERO));
        let funded = Outcome::payment(Address(rng.random()), payer, payee);
        let voucher = Voucher::sign(channel.id(), total, &channel.keys[0]);
        assert_agrees(&mut twin, &channel, &channel.redemption(&funded, voucher, |_| ())).await;
    }
}
