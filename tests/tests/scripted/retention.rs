//! What is pruned after the retention, and what never is.

use std::time::Duration;

use nitro_store::{Store, Table};

use crate::line::*;

const RETENTION: u64 = 200 * SECOND;

fn pruning(hubs: usize, node: NodeId) -> Line {
    Line::with(hubs, |world| {
        world.nodes[node].config.retention = Some(Duration::from_millis(RETENTION));
    })
}

fn stored(line: &Line, node: NodeId, table: Table) -> usize {
    line.nodes[node].store().scan(table, 0, usize::MAX).unwrap().len()
}

fn listed(line: &mut Line, node: NodeId) -> Vec<ChannelId> {
    let page: Page<PaymentChannel> =
        line.call(node, Request::ListPaymentChannels(List::new())).unwrap();
    page.items.iter().map(|channel| channel.channel_id).collect()
}

#[test]
fn an_ended_channel_leaves_the_lists_after_the_retention_and_no_other_does() {
    let mut line = pruning(1, I);
    let (ended, open) = (line.open_and_pay(3), line.open_and_pay(1));
    line.close_and_rest(A, ended);
    line.run_for(RETENTION - SECOND);
    assert_eq!(listed(&mut line, I), [ended, open]);
    line.run_for(RETENTION / 4);
    line.restart(I);
    assert_eq!(listed(&mut line, I), [open]);
    assert_eq!(listed(&mut line, A), [ended, open]);
    let get = Request::GetPaymentChannel(GetChannel::new(ended));
    let error = line.call::<Box<PaymentChannel>>(I, get).unwrap_err();
    assert_eq!(error.kind, ErrorKind::UnknownChannel);
}

#[test]
fn old_events_go_and_their_numbers_are_not_used_again() {
    let mut line = pruning(0, A);
    let id = line.open(50);
    for _ in 0..50 {
        line.pay(A, id, 1).unwrap();
    }
    let seq = line.nodes[A].core().committed_seq();
    line.run_for(2 * RETENTION);
    assert_eq!(stored(&line, A, Table::Event), 1);
    let resumed = line.nodes[A].core().backlog(&Subscribe::new().after(1u64)).unwrap();
    assert_eq!(resumed.unwrap_err().kind, ErrorKind::EventsExpired);
    line.restart(A);
    line.close_and_rest(A, id);
    assert_eq!(
        stored(&line, A, Table::Event) as u64,
        line.nodes[A].core().committed_seq() - seq + 1
    );
}

#[test]
fn a_pruned_channel_still_frees_an_old_ledger_state_that_names_it() {
    let mut line = pruning(0, 1);
    let (id, ledger) = (line.open_and_pay(3), line.ledgers[0]);
    line.close_and_rest(A, id);
    line.run_for(2 * RETENTION);
    assert_eq!(listed(&mut line, 1), []);
    line.crash(1);
    line.turn_cheat(A);
    line.challenge(A, ledger, 2).unwrap();
    line.run_for(2 * CHALLENGE);
    line.restart(1);
    line.wait_for(1, ledger, Complete);
    assert_eq!(line.gain(1, Address::ZERO), 3);
}

#[test]
fn a_restored_neighbour_is_still_shown_how_a_pruned_channel_ended() {
    let mut line = pruning(1, I);
    let id = line.open_and_pay(3);
    let backup = line.back_up(B);
    line.pay(A, id, 4).unwrap();
    line.close_and_rest(A, id);
    line.run_for(2 * RETENTION);
    line.restore(&backup);
    line.restart(B);
    line.wait_for(B, id, Complete);
    assert_eq!(line.paid(B, id), 7.into());
}

#[test]
fn once_its_ledgers_are_paid_out_only_the_id_stays_and_late_news_is_harmless() {
    let mut line = pruning(1, I);
    let (id, ledger) = (line.open_and_pay(3), line.ledgers[0]);
    line.finish();
    assert_eq!(stored(&line, I, Table::Channel), 3);
    line.run_for(2 * RETENTION);
    line.restart(I);
    assert_eq!([Table::Channel, Table::Index].map(|table| stored(&line, I, table)), [0, 3]);

    let (sent, events) = (line.mail().to_vec(), line.nodes[I].events.len());
    for mail in sent.iter().filter(|mail| mail.to == I) {
        assert!(line.tell(mail.from, I, mail.message.clone()).is_some(), "{mail:?} is parked");
    }
    line.donate(ledger);
    line.dispute_without_voucher(A, id);
    line.run_for(10 * SECOND);
    assert!(line.mail()[sent.len()..].iter().all(|mail| mail.from != I));
    assert_eq!((stored(&line, I, Table::Channel), line.nodes[I].events.len()), (0, events));
}

#[test]
fn a_hub_keeps_a_channel_while_either_of_its_ledgers_is_open() {
    for hop in [0, 1] {
        let mut line = pruning(1, I);
        let (id, ledger) = (line.open_and_pay(3), line.ledgers[hop]);
        line.close_and_rest(A, id);
        line.close_and_rest(I, ledger);
        line.run_for(3 * RETENTION);
        assert_eq!(stored(&line, I, Table::Channel), 2);
    }
}

#[test]
fn a_ledger_stays_stored_while_the_peer_has_yet_to_take_its_share() {
    let mut line = pruning(0, A);
    let ledger = line.ledgers[0];
    line.crash(1);
    line.force(A, ledger).unwrap();
    line.wait_for(A, ledger, Complete);
    line.run_for(2 * RETENTION);
    assert_eq!(stored(&line, A, Table::Channel), 1);
    line.restart(1);
    line.run_for(RETENTION);
    assert_eq!(stored(&line, A, Table::Channel), 0);
}
