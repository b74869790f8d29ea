//! The last voucher and the closing messages, in every order.
//!
//! Two deliveries to different nodes commute, so the search visits each order in which any one
//! node can get its messages, and skips the rest. Those skipped are its sleep sets.

use crate::line::*;

/// A held message: its sender, number and recipient.
type Choice = (NodeId, u64, NodeId);

fn choice(mail: &Mail) -> Choice {
    (mail.from, mail.number, mail.to)
}

/// A channel of 100 that has paid 1, with a voucher for 3 in all and the close still in the post.
fn start(app: App, hubs: usize, payee_closes: bool) -> (Line, ChannelId) {
    let mut line = Line::bare(hubs, app).funded(Address::ZERO, payee_closes.into());
    let id = line.open(100);
    line.pay(A, id, 1).unwrap();
    line.rest();
    // A cash-out has more messages, and through two hubs too many orders to visit them all.
    let skips_ledgers = hubs > 1 && line.channel(id).has_window();
    line.hold(move |mail| {
        let is_step =
            is_ledger_update(mail) || matches!(mail.message, Message::CashOutAccepted { .. });
        !(skips_ledgers && is_step)
    });
    line.pay(A, id, 2).unwrap();
    let closer = if payee_closes { line.payee() } else { A };
    line.close(closer, id).unwrap();
    line.settle();
    (line, id)
}

/// Gives the number of orders, and of those in which the close overtook the voucher.
fn explore(app: App, hubs: usize, payee_closes: bool) -> (usize, usize) {
    let (mut orders, mut overtaken) = (0, 0);
    let mut branches: Vec<(Vec<Choice>, Vec<Choice>)> = vec![Default::default()];
    while let Some((mut path, mut asleep)) = branches.pop() {
        let (mut line, id) = start(app, hubs, payee_closes);
        let payee = line.payee();
        let mut was_overtaken = false;
        for position in 0.. {
            if position == path.len() {
                let held = line.held().iter().map(choice);
                let awake: Vec<_> = held.filter(|held| !asleep.contains(held)).collect();
                let Some(&first) = awake.first() else { break };
                for (index, &other) in awake.iter().enumerate().skip(1) {
                    let sleepers = asleep.iter().chain(&awake[..index]).filter(|c| c.2 != other.2);
                    branches.push(([&path[..], &[other]].concat(), sleepers.copied().collect()));
                }
                asleep.retain(|sleeper| sleeper.2 != first.2);
                path.push(first);
            }
            line.deliver(|mail| choice(mail) == path[position]);
            was_overtaken |= line.has_payee_agreed(id) && line.held().iter().any(is_voucher);
        }
        if line.held().is_empty() {
            line.assert_completed_once(id, 3, 97);
            assert_eq!(line.nodes[payee].ledgers[&line.ledgers[hubs]].my_balance, 103.into());
            orders += 1;
            overtaken += usize::from(was_overtaken);
        }
    }
    (orders, overtaken)
}

fn check(hubs: usize) {
    for (app, payee_closes) in EITHER_APP.into_iter().flat_map(|app| [(app, false), (app, true)]) {
        let (orders, overtaken) = explore(app, hubs, payee_closes);
        eprintln!(
            "{hubs} hubs, payee closes {payee_closes}: {orders} orders, {overtaken} overtaken"
        );
        assert!(0 < overtaken && overtaken < orders, "{overtaken} of {orders} orders");
    }
}

#[test]
fn every_order_without_a_hub() {
    check(0);
}

#[test]
fn every_order_through_one_hub() {
    check(1);
}

#[test]
fn every_order_through_two_hubs() {
    check(2);
}
