//! What each call costs, and that the node's estimates cover it. `--nocapture` prints the tables
//! of `docs/contracts.md`.

use nitro_chain::evm::abi;
use nitro_protocols::{Allocation, Amount, Outcome, Signer, Voucher, adjudicator::Call, gas};

use crate::{
    channel::Channel,
    twin::{CHALLENGE_DURATION, NATIVE, Twin, WINDOW, addresses, balances, payment},
};

/// The largest transaction that the usual mempool takes.
const MAX_TRANSACTION_BYTES: usize = 128 * 1024;

fn ledger_of(targets: &[Channel]) -> Outcome {
    let [payer, hub, _] = addresses();
    let guarantees = targets.iter().map(|t| Allocation::guarantee(t.id(), 100.into(), payer, hub));
    Outcome::ledger(NATIVE, guarantees, [(payer, 5.into()), (hub, 7.into())])
}

fn assert_gas(what: &str, used: u64, documented: u64) {
    println!("{what}: {used}");
    assert!(used.abs_diff(documented) < documented / 20, "{what} takes {used} gas");
}

fn assert_estimate(what: &str, used: u64, estimate: u64) {
    let is_close = (used..used * 120 / 100).contains(&estimate);
    assert!(is_close, "{what} takes {used} gas, and is estimated at {estimate}");
}

async fn measure(twin: &mut Twin, what: &str, call: Call, documented: u64) {
    let estimate = gas::of(&call);
    let used = twin.accepts(call).await;
    assert_gas(what, used, documented);
    assert_estimate(what, used, estimate);
}

#[tokio::test]
async fn a_challenge_and_a_reclaim_grow_with_the_guarantees() {
    let mut twin = Twin::start().await;
    for (count, challenge, reclaim) in
        [(1, 122_000, 61_000), (64, 720_000, 390_000), (256, 2_700_000, 1_500_000)]
    {
        let ledger = twin.ledger();
        let targets: Vec<_> = (0..count).map(|_| twin.payment_channel()).collect();
        let state = ledger.agreed(&ledger_of(&targets), 9);
        measure(&mut twin, &format!("challenge with {count}"), ledger.challenge(&state), challenge)
            .await;
        twin.wait(CHALLENGE_DURATION).await;
        let target = twin.finalise(&targets[0], &payment(NATIVE, 30)).await;
        let call = ledger.reclaim(&ledger.recorded(&state), 0, &target);
        measure(&mut twin, &format!("reclaim among {count}"), call, reclaim).await;
    }

    for (count, fits) in [(256, true), (512, false)] {
        let ledger = twin.ledger();
        let targets: Vec<_> = (0..count).map(|_| twin.payment_channel()).collect();
        let call = ledger.challenge(&ledger.agreed(&ledger_of(&targets), 9));
        assert_eq!(abi::encode(&call).len() < MAX_TRANSACTION_BYTES, fits);
    }
}

#[tokio::test]
async fn the_other_calls_cost_the_same_in_any_ledger() {
    let mut twin = Twin::start().await;
    let (ledger, old, funded) = (twin.ledger(), twin.first_app_channel(), payment(NATIVE, 0));
    let redemption = old.redemption(&funded, old.voucher(30), |_| ());
    let (unpaid, closed) = (twin.first_app_channel(), twin.first_app_channel());
    let (channel, paid) = (twin.payment_channel(), twin.payment_channel());
    let candidate = ledger.final_state(&balances(NATIVE, 4, 6), 2);
    let close = Call::ConcludeAndTransferAll { fixed: ledger.fixed.clone(), candidate };
    for (what, call, documented) in [
        ("deposit", ledger.deposit(NATIVE, 0, 10), 46_000),
        ("close", close, 143_000),
        ("first app: turn 1", unpaid.challenge(&unpaid.agreed(&funded, 1)), 124_000),
        ("first app: redemption", old.challenge(&redemption), 174_000),
        ("first app: conclude", closed.conclude(&funded, 2), 88_000),
        ("begin", channel.begin(&funded, None), 89_000),
        ("claim", channel.claim(&funded, 30), 73_000),
        ("begin and claim", paid.begin(&funded, Some(30)), 96_000),
    ] {
        measure(&mut twin, what, call, documented).await;
    }
    twin.wait(WINDOW).await;
    measure(&mut twin, "settle", channel.challenge(&channel.settled(NATIVE, 30)), 100_000).await;
}

#[tokio::test]
async fn a_claim_costs_more_on_a_long_path_or_for_a_large_total_and_less_in_a_batch() {
    let mut twin = Twin::start().await;
    let ([payer, _, payee], funded) = (addresses(), payment(NATIVE, 0));
    let keys: Vec<_> = (1..=8).map(|byte| Signer::from_bytes(&[byte; 32]).unwrap()).collect();
    let long = twin.channel(&keys, twin.network.payment_app);
    assert_gas(
        "begin and claim among 8",
        twin.accepts(long.begin(&funded, Some(30))).await,
        126_000,
    );

    let (channel, coin) = (twin.payment_channel(), Amount::from(10u64.pow(18)));
    let opening = channel.opening(&Outcome::payment(NATIVE, (payer, coin), (payee, 0.into())), 1);
    let voucher = Voucher::sign(channel.id(), coin, &keys[0]);
    let large = channel.claim_with(opening, Some(channel.begin_by(&keys[0])), Some(voucher));
    assert_gas("begin and claim of a large total", twin.accepts(large).await, 119_000);

    let batch: Vec<_> = (0..32).map(|_| twin.payment_channel().begin(&funded, Some(30))).collect();
    let (app, data) = (twin.network.payment_app, abi::encode_claims(&batch));
    let receipt = twin.anvil.send(twin.sender, app, Amount::ZERO, &data).await.unwrap();
    assert_gas("begin and claim, each of 32", receipt.gas_used / 32, 76_000);
    assert!(
        abi::encode_claims(&vec![long.begin(&funded, Some(30)); 32]).len() < MAX_TRANSACTION_BYTES
    );
}

#[tokio::test]
async fn the_estimate_for_leaving_a_ledger_is_just_above_its_cost() {
    let mut twin = Twin::start().await;
    for (count, documented) in [(1, 494_000), (64, 27_700_000)] {
        let (ledger, funded) = (twin.ledger(), payment(NATIVE, 0));
        let targets: Vec<_> = (0..count).map(|_| twin.payment_channel()).collect();
        twin.accepts(ledger.deposit(NATIVE, 0, 100 * count as u64 + 12)).await;
        let state = ledger.agreed(&ledger_of(&targets), 9);
        let mut used = twin.accepts(ledger.challenge(&state)).await;
        for channel in &targets {
            used += twin.accepts(channel.begin(&funded, Some(30))).await;
        }
        twin.wait(WINDOW.max(CHALLENGE_DURATION)).await;
        for channel in &targets {
            used += twin.accepts(channel.challenge(&channel.settled(NATIVE, 30))).await;
        }
        twin.wait(1).await;
        let mut source = ledger.recorded(&state);
        for channel in &targets {
            let target = channel.recorded(&channel.settled(NATIVE, 30));
            used += twin.accepts(ledger.reclaim(&source, 0, &target)).await;
            source = twin.remainder();
        }
        used += twin.accepts(ledger.transfer_all(&source)).await;
        let what = format!("leaving with {count}");
        assert_gas(&what, used, documented);
        assert_estimate(&what, used, gas::leaving(count));
    }
}
