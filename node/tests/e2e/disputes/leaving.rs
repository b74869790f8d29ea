//! Every other process is killed for good, and the survivor leaves alone.

use futures::future::join_all;

use super::*;

/// Gives what `line.nodes[survivor]` has gained once it has forced its ledgers shut.
async fn survive(net: &Net, line: &mut Line, survivor: usize) -> i128 {
    for (index, node) in line.nodes.iter_mut().enumerate() {
        if index != survivor {
            node.kill().await;
        }
    }
    let ledgers = &line.ledgers[survivor.saturating_sub(1)..line.ledgers.len().min(survivor + 1)];
    leave(net, &line.nodes[survivor], ledgers).await;
    net.gain(&line.nodes[survivor], line.asset).await
}

async fn each_role_survives(hubs: usize, in_token: bool) {
    for survivor in 0..hubs + 2 {
        let net = Net::start().await;
        let asset = if in_token { net.token().await } else { ETH };
        let mut line = net.line(hubs, asset, &[]).await;
        let id = line.open_channel(FUNDS).await;
        line.payer().pay_through(id, PAID).await;

        // With the payee gone, nobody redeems the voucher and the payer keeps it all.
        let owed = if survivor == hubs + 1 { PAID } else { 0 };
        assert_eq!(survive(&net, &mut line, survivor).await, owed.into(), "node {survivor}");
        let channel = line.nodes[survivor].until_channel(id, ChannelStatus::Complete).await;
        assert_eq!(channel.paid, owed.into());
    }
}

#[tokio::test]
async fn payer_hub_and_payee_each_leave_alone() {
    each_role_survives(1, false).await;
}

#[tokio::test]
async fn payer_hub_and_payee_each_leave_alone_in_a_token() {
    each_role_survives(1, true).await;
}

#[tokio::test]
async fn each_of_four_leaves_alone() {
    each_role_survives(2, false).await;
}

#[tokio::test]
async fn each_of_four_leaves_alone_in_a_token() {
    each_role_survives(2, true).await;
}

#[tokio::test]
async fn a_close_that_times_out_goes_to_the_chain_by_itself() {
    let net = Net::start().await;
    let mut line = net.line(1, ETH, &[]).await;
    let id = line.open_channel(FUNDS).await;
    line.payer().pay_through(id, PAID).await;
    line.nodes[0].kill().await;
    line.nodes[1].kill().await;
    let payee = &mut line.nodes[2];
    payee.stop().await;
    payee.flags.extend(["--objective-timeout".into(), "1s".into()]);
    payee.start().await;

    payee.close_payment_channel(CloseChannel::new(id)).await.unwrap();
    outwait(&net, payee, &line.ledgers[1..]).await;
    assert_eq!(net.gain(payee, ETH).await, PAID.into());
}

#[tokio::test]
async fn neighbours_keep_their_ledger_when_only_the_payment_channel_is_disputed() {
    let net = Net::start().await;
    let line = net.line(1, ETH, &[]).await;
    let id = line.open_channel(FUNDS).await;
    line.payer().pay_through(id, PAID).await;
    let closing = line.payee().close_payment_channel(CloseChannel::new(id).force(true)).await;

    let challenge = until_status(&net, id, |status| status.turn == 2).await;
    for node in &line.nodes {
        let read = || node.channel(id);
        let has_deadline =
            |c: &PaymentChannel| c.dispute.as_ref().is_some_and(|d| d.deadline.is_some());
        let channel = until("a deadline", read, has_deadline).await;
        let dispute = channel.dispute.unwrap();
        assert_eq!(channel.status, ChannelStatus::Disputed);
        assert_eq!(dispute.deadline, Some(Timestamp(challenge.finalizes_at * 1000)));
        assert!(!dispute.next_step.is_empty());
    }
    net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();
    line.payee().finish(closing).await;
    for node in &line.nodes {
        assert_eq!(node.until_channel(id, ChannelStatus::Complete).await.paid, PAID.into());
    }

    for ledger in &line.ledgers {
        assert_eq!(status(&net, *ledger).await, Status::default());
    }
    let next = line.open_channel(FUNDS).await;
    line.close_channel(0, next).await;
    line.close_ledgers().await;
    assert_eq!(line.gains(&net).await, [-i128::from(PAID), 0, PAID.into()]);
}

#[tokio::test]
async fn a_ledger_at_its_cap_of_64_can_be_left() {
    let net = Net::start().await;
    let mut line = net.line(1, ETH, &[]).await;
    join_all((0..64).map(async |_| {
        let id = line.open_channel(FUNDS).await;
        line.payer().pay_through(id, PAID).await;
    }))
    .await;
    let one_more = CreatePaymentChannel::new(line.payee().address, FUNDS.into());
    let one_more = one_more.intermediaries([line.nodes[1].address]);
    let refusal = line.payer().create_payment_channel(one_more).await.unwrap_err().to_string();
    assert!(refusal.contains("64"), "{refusal}");

    let before = gas_used(&net).await;
    assert_eq!(survive(&net, &mut line, 2).await, (64 * PAID).into());
    let gas = gas_used(&net).await - before;
    println!("leaving with 64 vouchers: {gas} gas");
    assert!(gas.abs_diff(26_000_000) < 1_000_000, "the docs do not give {gas} gas");
}

/// By every transaction so far.
async fn gas_used(net: &Net) -> i128 {
    let mut gas = 0;
    for number in 0..=head(net).await {
        let params = json!([format!("{number:#x}"), false]);
        let block: Value = net.anvil.request("eth_getBlockByNumber", params).await.unwrap();
        gas += int(block["gasUsed"].as_str().unwrap().parse().unwrap());
    }
    gas
}

#[tokio::test]
async fn a_payee_that_has_upgraded_leaves_alone_with_a_channel_under_the_first_app() {
    let net = Net::on_first_app().await;
    let mut line = net.line(1, ETH, &[]).await;
    let id = line.open_channel(FUNDS).await;
    line.payer().pay_through(id, PAID).await;
    let app = net.anvil.deploy(tools::PAYMENT_APP.creation).await.unwrap();
    let payee = &mut line.nodes[2];
    payee.stop().await;
    payee.env.insert("NITRO_PAYMENT_APP", app.to_string());
    payee.start().await;
    assert_eq!(survive(&net, &mut line, 2).await, PAID.into());
}
