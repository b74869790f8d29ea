//! With anvil's gas prices and the default settings, a node weighs each claim against its gas.

use super::*;

const LARGE: u64 = 100_000_000_000_000_000;

/// Two nodes of which alice can pay bob, and their ledger.
async fn pair(net: &Net, asset: Address, flags: &[&str]) -> Line {
    let flags = [flags, &["--claim-dust=false"]].concat();
    let (alice, bob) = tokio::join!(net.node("alice", &flags), net.node("bob", &flags));
    let ledger = alice.open_ledger(&bob, asset, 4 * LARGE, 0).await;
    Line { nodes: vec![alice, bob], ledgers: vec![ledger], asset }
}

/// Has alice pay each amount on a channel of its own and begin those windows, the largest last. Gives
/// what bob has claimed in each, which is what both then report and their ledger pays.
async fn claimed(net: &Net, line: &Line, amounts: [u64; 2]) -> [u64; 2] {
    let (alice, mut ids) = (line.payer(), Vec::new());
    for amount in amounts {
        let id = line.open_channel(amount).await;
        alice.pay_through(id, amount).await;
        alice.close_payment_channel(CloseChannel::new(id).force(true)).await.unwrap();
        line.payee().until_channel(id, ChannelStatus::Disputed).await;
        ids.push(id);
    }
    net.until_claimed(ids[1], amounts[1]).await;
    catch_up(net, line.payee()).await;
    net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();

    let mut totals = [0; 2];
    for (id, total) in ids.into_iter().zip(&mut totals) {
        *total = int(net.window(id).await.total) as u64;
        for node in &line.nodes {
            assert_eq!(node.until_channel(id, ChannelStatus::Complete).await.paid, (*total).into());
        }
    }
    line.close_ledgers().await;
    let paid = i128::from(totals[0] + totals[1]);
    assert_eq!(line.gains(net).await, [-paid, paid]);
    totals
}

#[tokio::test]
async fn in_the_payers_window_a_payee_claims_a_large_amount_and_leaves_dust() {
    let net = Net::start().await;
    let line = pair(&net, ETH, &[]).await;
    assert_eq!(claimed(&net, &line, [PAID, LARGE]).await, [0, LARGE]);
}

#[tokio::test]
async fn a_token_is_weighed_at_its_price_and_always_defended_without_one() {
    const HUNDRED_USDC: u64 = 100_000_000;
    for (flags, dust) in [(&["--coin-price", "3000 USDC"][..], 0), (&[], 1)] {
        let net = Net::start().await;
        let line = pair(&net, net.token().await, flags).await;
        let mut doctor = nitro();
        doctor.arg("doctor").args(flags).arg("--data-dir").arg(line.payee().data_dir());
        let said =
            Ran::of(doctor.envs(&line.payee().env).env_remove("NITRO_CLAIM_DUST")).await.ok();
        let price = if dust == 0 { "1 ETH counts as 3000 USDC" } else { "USDC has no price" };
        assert!(said.contains(price), "{said}");
        assert_eq!(claimed(&net, &line, [1, HUNDRED_USDC]).await, [dust, HUNDRED_USDC]);
    }
}

#[tokio::test]
async fn a_payee_warns_when_its_gas_would_not_cover_another_channel() {
    let net = Net::start().await;
    let mut line = pair(&net, ETH, &[]).await;
    for _ in 0..3 {
        line.open_channel(LARGE).await;
    }
    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    // alice's reserve is the gas to leave this ledger, at twice today's price.
    let reserve = alice.get_balance().await.unwrap().assets[0].gas_reserve.unwrap();
    bob.stop().await;
    net.anvil.set_balance(bob.address, (int(reserve) as u64 / 100 * 55).into()).await.unwrap();
    bob.start().await;

    let health = bob.until_health(|_, health| health["chain"]["lowOnGas"] == true).await;
    assert_eq!(
        (&health["status"], &health["chain"]["shortOfGas"]),
        (&"degraded".into(), &false.into())
    );
    let said = bob.shell(&["doctor"]).await.stdout;
    assert!(
        said.contains("one more payment channel") && said.contains("fund the account"),
        "{said}"
    );
    let another = CreatePaymentChannel::new(bob.address, LARGE.into()).intermediaries([]);
    let started = alice.create_payment_channel(another).await.unwrap();
    let refused = alice.ended(started.objective_id).await;
    assert!(refused.reason.as_ref().is_some_and(|why| why.contains("gas account")), "{refused:?}");
}
