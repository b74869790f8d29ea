//! What it costs to leave a ledger alone. `--nocapture` prints the table of `docs/contracts.md`.

use nitro_chain::evm::abi;
use nitro_protocols::{Allocation, Outcome, adjudicator::Call};

use crate::{
    channel::Channel,
    twin::{CHALLENGE_DURATION, NATIVE, Twin, addresses, balances, payment},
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

#[tokio::test]
async fn a_challenge_and_a_reclaim_grow_with_the_guarantees() {
    let mut twin = Twin::start().await;
    for (count, challenge, reclaim) in
        [(1, 122_000, 61_000), (64, 720_000, 390_000), (256, 2_700_000, 1_500_000)]
    {
        let ledger = twin.ledger();
        let targets: Vec<_> = (0..count).map(|_| twin.payment_channel()).collect();
        let state = ledger.agreed(&ledger_of(&targets), 9);
        let used = twin.accepts(ledger.challenge(&state)).await;
        assert_gas(&format!("challenge with {count}"), used, challenge);
        twin.wait(CHALLENGE_DURATION).await;
        let target = twin.finalise(&targets[0], &payment(NATIVE, 30)).await;
        let used = twin.accepts(ledger.reclaim(&ledger.recorded(&state), 0, &target)).await;
        assert_gas(&format!("reclaim among {count}"), used, reclaim);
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
    let (ledger, channel, funded) = (twin.ledger(), twin.payment_channel(), payment(NATIVE, 0));
    let redemption = channel.redemption(&funded, channel.voucher(30), |_| ());
    let (unpaid, closed) = (twin.payment_channel(), twin.payment_channel());
    let candidate = ledger.final_state(&balances(NATIVE, 4, 6), 2);
    let close = Call::ConcludeAndTransferAll { fixed: ledger.fixed.clone(), candidate };
    for (what, call, documented) in [
        ("deposit", ledger.deposit(NATIVE, 0, 10), 46_000),
        ("close", close, 143_000),
        ("turn 1", unpaid.challenge(&unpaid.agreed(&funded, 1)), 124_000),
        ("redemption", channel.challenge(&redemption), 174_000),
        ("conclude", closed.conclude(&funded, 2), 88_000),
    ] {
        assert_gas(what, twin.accepts(call).await, documented);
    }
}
