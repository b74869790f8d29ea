//! What the first payment app supports, and each thing that it refuses.

use nitro_protocols::{Address, Allocation, Amount, Signature, VariablePart, Voucher};

use crate::twin::{NATIVE, Twin, addresses, keys, payment};

const NOT_THE_PAYERS: &str = "voucher not signed by payer";

#[tokio::test]
async fn it_supports_funding_and_any_voucher_in_any_asset() {
    let mut twin = Twin::start().await;
    for (asset, total) in [(NATIVE, 0), (NATIVE, 100), (twin.token, 30)] {
        let (channel, funded) = (twin.first_app_channel(), payment(asset, 0));
        twin.accepts(channel.challenge(&channel.agreed(&funded, 0))).await;
        twin.accepts(channel.challenge(&channel.agreed(&funded, 1))).await;
        let redemption = channel.redemption(&funded, channel.voucher(total), |_| ());
        assert_eq!(redemption.candidate.state.outcome, payment(asset, total));
        twin.accepts(channel.challenge(&redemption)).await;
    }
}

#[tokio::test]
async fn it_refuses_a_wrong_signer() {
    let mut twin = Twin::start().await;
    let (channel, funded) = (twin.first_app_channel(), payment(NATIVE, 0));
    let good = channel.redemption(&funded, channel.voucher(30), |_| ());
    for absent in 0..3 {
        let mut support = channel.agreed(&funded, 1);
        support.candidate.signatures.remove(absent);
        // A signature given twice counts once.
        support.candidate.signatures.push(support.candidate.signatures[0]);
        twin.refuses(channel.challenge(&support), "not signed by all").await;
        let mut unproved = good.clone();
        unproved.proof = vec![support.candidate];
        twin.refuses(channel.challenge(&unproved), "proof not signed by all").await;
    }

    let mut by_the_others = good.clone();
    by_the_others.candidate = channel.sign_by(good.candidate.state, &keys()[..2]);
    twin.refuses(channel.challenge(&by_the_others), "redemption not signed by payee").await;

    let [_, hubs, payees] = keys().map(|key| Voucher::sign(channel.id(), 30.into(), &key));
    let unsigned = Voucher { signature: Signature::ZERO, ..hubs };
    for voucher in [hubs, payees, unsigned] {
        let support = channel.redemption(&funded, voucher, |_| ());
        twin.refuses(channel.challenge(&support), NOT_THE_PAYERS).await;
    }
}

#[tokio::test]
async fn it_refuses_a_voucher_for_another_channel_or_amount() {
    let mut twin = Twin::start().await;
    let (channel, other) = (twin.first_app_channel(), twin.first_app_channel());
    for (voucher, reason) in [
        (other.voucher(30), NOT_THE_PAYERS),
        (Voucher { total: 31.into(), ..channel.voucher(30) }, NOT_THE_PAYERS),
        (channel.voucher(101), "voucher exceeds the funds"),
    ] {
        let support = channel.redemption(&payment(NATIVE, 0), voucher, |_| ());
        twin.refuses(channel.challenge(&support), reason).await;
    }
}

#[tokio::test]
async fn it_refuses_any_other_change_to_the_outcome() {
    fn allocations(state: &mut VariablePart) -> &mut Vec<Allocation> {
        &mut state.outcome.0[0].allocations
    }
    let changes: [fn(&mut VariablePart); 15] = [
        |state| state.outcome = payment(NATIVE, 31),
        |state| allocations(state)[0].amount = 69.into(),
        |state| allocations(state)[1].amount = 31.into(),
        |state| state.outcome.0[0].asset = Address([7; 20]),
        |state| state.outcome.0[0].asset_type = 1,
        |state| state.outcome.0[0].asset_metadata = vec![0].into(),
        |state| state.outcome.0.push(state.outcome.0[0].clone()),
        |state| state.outcome.0.clear(),
        |state| allocations(state)[0].destination = addresses()[2].to_word(),
        |state| allocations(state)[1].destination = addresses()[1].to_word(),
        |state| allocations(state)[0].kind = Allocation::SIMPLE,
        |state| allocations(state)[1].kind = Allocation::GUARANTEE,
        |state| allocations(state)[0].metadata = vec![0; 64].into(),
        |state| allocations(state).swap(0, 1),
        |state| allocations(state).push(Allocation::simple(addresses()[2], Amount::ZERO)),
    ];
    let mut twin = Twin::start().await;
    let channel = twin.first_app_channel();
    for change in changes {
        let support = channel.redemption(&payment(NATIVE, 0), channel.voucher(30), change);
        twin.refuses(channel.challenge(&support), "outcome is not the voucher moved").await;
    }
}

#[tokio::test]
async fn it_refuses_a_redemption_of_the_wrong_form() {
    type Change = fn(&mut VariablePart);
    let changes: [(Change, &str); 6] = [
        (|state| state.turn = 3, "redemption is not turn 2"),
        (|state| state.turn = 1, "redemption is not turn 2"),
        (|state| state.is_final = true, "redemption is final"),
        (|state| state.app_data.truncate(127), "app data is not a voucher"),
        (|s| s.app_data = [&s.app_data[..], &[0]].concat().into(), "app data is not a voucher"),
        // A `v` that does not fit its byte.
        (|s| s.app_data = [&s.app_data[..32], &[1], &s.app_data[33..]].concat().into(), ""),
    ];
    let mut twin = Twin::start().await;
    let (channel, funded) = (twin.first_app_channel(), payment(NATIVE, 0));
    for (change, reason) in changes {
        let support = channel.redemption(&funded, channel.voucher(30), change);
        twin.refuses(channel.challenge(&support), reason).await;
    }

    twin.refuses(channel.challenge(&channel.agreed(&funded, 2)), "turn needs a proof").await;
    for turns in [&[0][..], &[1, 1]] {
        let mut support = channel.redemption(&funded, channel.voucher(30), |_| ());
        support.proof = turns.iter().map(|turn| channel.agreed(&funded, *turn).candidate).collect();
        twin.refuses(channel.challenge(&support), "proof is not turn 1").await;
    }

    let mut three_way = funded.clone();
    three_way.0[0].allocations.push(Allocation::simple(addresses()[1], 1.into()));
    let support = channel.redemption(&three_way, channel.voucher(30), |_| ());
    twin.refuses(channel.challenge(&support), "not a payment outcome").await;

    let alone = twin.channel(&keys()[..1], twin.first_app);
    twin.refuses(alone.challenge(&alone.agreed(&funded, 0)), "bad participant count").await;
}
