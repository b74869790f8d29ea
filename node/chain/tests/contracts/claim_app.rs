//! The claim window: what it takes, what it refuses, and the one state that it then supports.

use nitro_chain::{evm::abi, tools::Error};
use nitro_protocols::{
    Address, Allocation, Amount, Outcome, Signature, Signer, VariablePart, Voucher,
    adjudicator::{Call, SignedPart, Window},
    begin_hash, window_data,
};

use crate::{
    channel::Channel,
    twin::{NATIVE, Twin, WINDOW, addresses, keys, payment},
};

const NOTHING: &str = "nothing to claim";
const NOT_ALL: &str = "not signed by all";
const NOT_THE_PAYERS: &str = "voucher not signed by payer";
const NOT_MOVED: &str = "outcome is not the total moved";

fn funded() -> Outcome {
    payment(NATIVE, 0)
}

fn begin_with(channel: &Channel, opening: SignedPart) -> Call {
    channel.claim_with(opening, Some(channel.begin_by(&keys()[0])), None)
}

/// Sends the claims in one transaction, to the real app alone.
async fn together(twin: &Twin, claims: &[Call]) -> Result<u64, String> {
    let (to, data) = (twin.network.payment_app, abi::encode_claims(claims));
    match twin.anvil.send(twin.sender, to, Amount::ZERO, &data).await {
        Ok(receipt) => Ok(receipt.gas_used),
        Err(Error::Reverted(reason)) => Err(reason),
        Err(error) => panic!("{error}"),
    }
}

#[tokio::test]
async fn a_payee_that_sends_nothing_is_paid_the_highest_voucher_that_anyone_claims() {
    let mut twin = Twin::start().await;
    let [_, hub, payee] = addresses();
    for asset in [NATIVE, twin.token] {
        let (channel, funded) = (twin.payment_channel(), payment(asset, 0));
        let ledger = twin.channel(&keys()[1..], twin.network.consensus_app);
        twin.accepts(ledger.deposit(asset, 0, 100)).await;
        let guarantee = Allocation::guarantee(channel.id(), 100.into(), hub, payee);
        let outcome = Outcome::ledger(asset, [guarantee], [(hub, 0.into()), (payee, 0.into())]);
        let source = twin.finalise(&ledger, &outcome).await;

        twin.accepts(channel.begin(&funded, None)).await;
        let ends_at = twin.model.time() + WINDOW;
        twin.accepts(channel.claim(&funded, 10)).await;
        twin.wait(WINDOW - 1).await;
        twin.accepts(channel.claim(&funded, 30)).await;
        twin.refuses(channel.claim(&funded, 20), NOTHING).await;
        twin.refuses(channel.claim(&funded, 30), NOTHING).await;
        twin.refuses(channel.begin(&funded, None), NOTHING).await;
        twin.refuses(channel.challenge(&channel.settled(asset, 30)), "window is still open").await;
        twin.wait(1).await;
        twin.refuses(channel.claim(&funded, 40), NOTHING).await;
        twin.refuses(channel.begin(&funded, Some(40)), NOTHING).await;
        assert_eq!(twin.window(channel.id()).await, Window { ends_at, total: 30.into() });

        twin.refuses(channel.challenge(&channel.settled(asset, 10)), NOT_MOVED).await;
        let settled = channel.settled(asset, 30);
        twin.accepts(channel.checkpoint(&settled)).await;
        twin.accepts(channel.challenge(&settled)).await;
        // Nothing can answer the challenge, so it is final a second later.
        twin.refuses(channel.checkpoint(&settled), "turnNumRecord not increased.").await;
        twin.wait(1).await;
        twin.accepts(ledger.reclaim(&source, 0, &channel.recorded(&settled))).await;
        twin.accepts(ledger.transfer_all(&twin.remainder())).await;
        assert_eq!(twin.paid_out(asset).await, [0, 70, 30].map(Amount::from));
    }
}

#[tokio::test]
async fn only_a_participant_begins_a_window_and_only_with_an_opening_signed_by_all() {
    let mut twin = Twin::start().await;
    let (channel, other) = (twin.payment_channel(), twin.payment_channel());
    let opening = channel.opening(&funded(), 0);
    for turn in [0, 1] {
        let mut support = channel.agreed(&funded(), turn);
        support.candidate = channel.opening(&funded(), turn);
        twin.refuses(channel.challenge(&support), "window has not begun").await;
    }
    twin.refuses(channel.claim(&funded(), 10), NOTHING).await;

    let outsider = Signer::from_bytes(&[9; 32]).unwrap();
    for (begin, reason) in [
        (channel.begin_by(&outsider), "begin not by a participant"),
        (keys()[0].sign(begin_hash(other.id())), "begin not by a participant"),
        (opening.signatures[0], "begin not by a participant"),
        (Signature::ZERO, "Invalid signature"),
    ] {
        twin.refuses(channel.claim_with(opening.clone(), Some(begin), None), reason).await;
    }
    let changes: [fn(&mut Vec<Signature>); 4] = [
        |signatures| signatures.truncate(2),
        |signatures| signatures.push(signatures[0]),
        |signatures| signatures[1] = signatures[0],
        |signatures| signatures.swap(1, 2),
    ];
    for change in changes {
        let mut opening = opening.clone();
        change(&mut opening.signatures);
        twin.refuses(begin_with(&channel, opening), NOT_ALL).await;
    }
    twin.refuses(begin_with(&channel, other.opening(&funded(), 0)), NOT_ALL).await;
    let mut shortened = opening.clone();
    shortened.state.app_data = window_data(1);
    twin.refuses(begin_with(&channel, shortened), NOT_ALL).await;

    for key in keys() {
        let channel = twin.payment_channel();
        let begin = Some(channel.begin_by(&key));
        twin.accepts(channel.claim_with(channel.opening(&funded(), 0), begin, None)).await;
    }
}

#[tokio::test]
async fn it_refuses_an_opening_of_the_wrong_form() {
    type Change = fn(&mut VariablePart);
    const NO_WINDOW: &str = "app data is not a window";
    let changes: [(Change, &str); 8] = [
        (|state| state.turn = 2, "opening is not turn 0 or 1"),
        (|state| state.is_final = true, "opening is not turn 0 or 1"),
        (|state| state.app_data.clear(), NO_WINDOW),
        (|state| state.app_data = [&state.app_data[..], &[0]].concat().into(), NO_WINDOW),
        (|state| state.app_data = window_data(0), NO_WINDOW),
        (|state| state.app_data = window_data(Window::MAX_SECONDS + 1), NO_WINDOW),
        (|state| state.outcome.0[0].allocations.truncate(1), "not a payment outcome"),
        (|state| state.outcome.0.push(state.outcome.0[0].clone()), "not a payment outcome"),
    ];
    let mut twin = Twin::start().await;
    let channel = twin.payment_channel();
    let changed = |change: Change| {
        let mut state = channel.opening(&funded(), 1).state;
        change(&mut state);
        begin_with(&channel, channel.sign_by(state, &channel.keys))
    };
    for (change, reason) in changes {
        twin.refuses(changed(change), reason).await;
    }
    twin.accepts(changed(|state| state.app_data = window_data(Window::MAX_SECONDS))).await;

    let alone = twin.channel(&keys()[..1], twin.network.payment_app);
    twin.refuses(alone.begin(&funded(), None), "bad participant count").await;
    let ledger = twin.ledger().begin(&funded(), None);
    assert_eq!(together(&twin, &[ledger]).await, Err("channel of another app".into()));
}

#[tokio::test]
async fn it_takes_only_the_payers_voucher_with_turn_1_and_within_the_funds() {
    let mut twin = Twin::start().await;
    let (channel, other) = (twin.payment_channel(), twin.payment_channel());
    let [_, hubs, payees] = keys().map(|key| Voucher::sign(channel.id(), 30.into(), &key));
    // A bad voucher also keeps the window from beginning, and still reverts once it has.
    for begin in [Some(channel.begin_by(&keys()[1])), None] {
        for (turn, voucher, reason) in [
            (0, channel.voucher(30), "voucher needs turn 1"),
            (1, hubs, NOT_THE_PAYERS),
            (1, payees, NOT_THE_PAYERS),
            (1, other.voucher(30), NOT_THE_PAYERS),
            (1, Voucher { total: 31.into(), ..channel.voucher(30) }, NOT_THE_PAYERS),
            (1, Voucher { signature: Signature::ZERO, ..hubs }, "Invalid signature"),
            (1, channel.voucher(101), "voucher exceeds the funds"),
        ] {
            let opening = channel.opening(&funded(), turn);
            twin.refuses(channel.claim_with(opening, begin, Some(voucher)), reason).await;
        }
        twin.send(&channel.begin(&funded(), None)).await.ok();
    }
    // Not even all three can claim by another opening than the one that began the window.
    twin.refuses(channel.claim(&payment(NATIVE, 1), 30), NOTHING).await;
    twin.accepts(channel.claim(&funded(), 100)).await;
}

#[tokio::test]
async fn a_total_rises_across_the_edge_of_its_slot_up_to_256_bits() {
    let mut twin = Twin::start().await;
    let ([payer, _, payee], channel) = (addresses(), twin.payment_channel());
    let outcome =
        |paid| Outcome::payment(NATIVE, (payer, Amount::MAX.saturating_sub(paid)), (payee, paid));
    let claim = |total| {
        let voucher = Voucher::sign(channel.id(), total, &channel.keys[0]);
        channel.claim_with(channel.opening(&outcome(Amount::ZERO), 1), None, Some(voucher))
    };
    twin.accepts(channel.begin(&outcome(Amount::ZERO), None)).await;
    let edge = [(1 << 56) - 2, (1 << 56) - 1, 1 << 56, u64::MAX].map(Amount::from);
    for total in edge.into_iter().chain([Amount::MAX]) {
        twin.accepts(claim(total)).await;
        assert_eq!(twin.window(channel.id()).await.total, total);
        twin.refuses(claim(total.saturating_sub(1.into())), NOTHING).await;
    }
    twin.wait(WINDOW).await;
    twin.accepts(channel.challenge(&channel.unsigned(outcome(Amount::MAX)))).await;
}

#[tokio::test]
async fn after_the_window_no_other_state_is_supported_even_if_all_sign_it() {
    type Change = fn(&mut VariablePart);
    fn allocations(state: &mut VariablePart) -> &mut Vec<Allocation> {
        &mut state.outcome.0[0].allocations
    }
    const NO_PAYMENT: &str = "not a payment outcome";
    let changes: [(Change, &str); 20] = [
        (|state| state.turn = 1, "settlement is not turn 2"),
        (|state| state.turn = 3, "settlement is not turn 2"),
        (|state| state.is_final = true, "settlement is not turn 2"),
        (|state| state.app_data = window_data(WINDOW), "settlement has app data"),
        (|state| state.outcome = payment(NATIVE, 0), NOT_MOVED),
        (|state| state.outcome = payment(NATIVE, 31), NOT_MOVED),
        (|state| allocations(state)[0].amount = 69.into(), NOT_MOVED),
        (|state| allocations(state)[1].amount = 31.into(), NOT_MOVED),
        (|state| state.outcome.0[0].asset = Address([7; 20]), NOT_MOVED),
        (|state| state.outcome.0[0].asset_type = 1, NOT_MOVED),
        (|state| state.outcome.0[0].asset_metadata = vec![0].into(), NOT_MOVED),
        (|state| allocations(state)[0].destination = addresses()[2].to_word(), NOT_MOVED),
        (|state| allocations(state)[1].destination = addresses()[1].to_word(), NOT_MOVED),
        (|state| allocations(state)[0].kind = Allocation::SIMPLE, NOT_MOVED),
        (|state| allocations(state)[1].kind = Allocation::GUARANTEE, NOT_MOVED),
        (|state| allocations(state)[0].metadata = vec![0; 64].into(), NOT_MOVED),
        (|state| allocations(state).swap(0, 1), NOT_MOVED),
        (|state| state.outcome.0.push(state.outcome.0[0].clone()), NO_PAYMENT),
        (|state| state.outcome.0.clear(), NO_PAYMENT),
        (|s| allocations(s).push(Allocation::simple(addresses()[2], Amount::ZERO)), NO_PAYMENT),
    ];
    let mut twin = Twin::start().await;
    let channel = twin.payment_channel();
    twin.accepts(channel.begin(&funded(), Some(30))).await;
    twin.wait(WINDOW).await;
    for (change, reason) in changes {
        let mut support = channel.settled(NATIVE, 30);
        change(&mut support.candidate.state);
        support.candidate = channel.sign_by(support.candidate.state, &channel.keys);
        twin.refuses(channel.challenge(&support), reason).await;
    }
    twin.accepts(channel.challenge(&channel.settled(NATIVE, 30))).await;
}

#[tokio::test]
async fn a_final_state_concludes_whatever_the_window_holds() {
    let mut twin = Twin::start().await;
    let channel = twin.payment_channel();
    twin.accepts(channel.begin(&funded(), Some(30))).await;
    twin.finalise(&channel, &payment(NATIVE, 10)).await;
    twin.wait(WINDOW).await;
    twin.refuses(channel.challenge(&channel.settled(NATIVE, 30)), "Channel finalized.").await;
}

#[tokio::test]
async fn whoever_sends_part_of_a_batch_first_spoils_none_of_the_rest() {
    let mut twin = Twin::start().await;
    let [ended, begun, higher, unbegun, fresh] = [(); 5].map(|()| twin.payment_channel());
    twin.accepts(ended.begin(&funded(), Some(5))).await;
    twin.wait(WINDOW).await;
    twin.accepts(begun.begin(&funded(), None)).await;
    twin.accepts(higher.begin(&funded(), Some(40))).await;
    let ends_at = twin.model.time() + WINDOW;
    twin.wait(7).await;

    let mut batch =
        [&ended, &begun, &higher, &fresh, &fresh].map(|it| it.begin(&funded(), Some(30))).to_vec();
    batch.push(unbegun.claim(&funded(), 30));
    let forged = [&batch[..], &[fresh.claim(&funded(), 101)]].concat();
    assert_eq!(together(&twin, &forged).await, Err("voucher exceeds the funds".into()));
    together(&twin, &batch).await.unwrap();
    for (channel, ends_at, total) in [
        (ended, ends_at - WINDOW, 5),
        (begun, ends_at, 30),
        (higher, ends_at, 40),
        (fresh, ends_at + 7, 30),
        (unbegun, 0, 0),
    ] {
        assert_eq!(twin.window(channel.id()).await, Window { ends_at, total: total.into() });
    }
    for unchanging in [&batch[..], &[]] {
        assert_eq!(together(&twin, unchanging).await, Err(NOTHING.into()));
    }
}
