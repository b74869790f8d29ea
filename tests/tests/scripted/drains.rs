//! Withdrawing from a ledger that still funds payment channels.

use crate::line::*;

fn drain(line: &mut Line, node: NodeId, amount: u64) -> Result<Started, Error> {
    let params = WithdrawFromLedger::new(line.ledgers[0]).amount(amount).drain(true);
    line.call(node, Request::Withdraw(params))
}

#[test]
fn a_drain_that_may_not_yield_the_amount_closes_nothing() {
    // A pays, I is the hub on both ledgers, and B is paid.
    for (node, hop, most) in [(A, 0, 91), (I, 0, 100), (I, 1, 50), (B, 1, 109)] {
        let mut line = Line::new(1);
        let (ledger, channel) = (line.ledgers[hop], line.open_and_pay(9));
        let asking = |amount: u64| {
            Request::Withdraw(WithdrawFromLedger::new(ledger).amount(amount).drain(true))
        };
        let error = line.call::<Started>(node, asking(most + 1)).unwrap_err();
        assert_eq!(error.kind, ErrorKind::InsufficientFunds);
        assert_eq!(error.data["available"], most.to_string());
        line.rest();
        line.assert_all(channel, Open);

        let next = line.call::<Started>(node, asking(most)).unwrap().channel_id;
        line.rest();
        assert_eq!(line.status(node, next), Some(Open));
    }
}

#[test]
fn a_drain_that_would_leave_no_successor_closes_nothing() {
    let mut line = Line::bare(0, |_| {});
    let ledger = line.propose_ledger(A, I, DEPOSIT, 0).channel_id;
    line.rest();
    let channel = line.open(50);
    for (node, cause) in [(A, "close it instead"), (I, "nothing to withdraw")] {
        let all = Request::Withdraw(WithdrawFromLedger::new(ledger).drain(true));
        assert_mentions(&line.call::<Started>(node, all).unwrap_err().message, cause);
    }
    line.rest();
    line.assert_all(channel, Open);
}

#[test]
fn a_drain_is_refused_at_once_while_a_neighbour_that_it_needs_is_away() {
    for (node, away) in [(A, I), (I, A), (I, B)] {
        let mut line = Line::new(1);
        let (ledger, channel) = (line.ledgers[0], line.open_and_pay(9));
        line.crash(away);
        line.settle();
        let close = Request::CloseLedger(CloseChannel::new(ledger).drain(true));
        for answer in [drain(&mut line, node, 30), line.call(node, close)] {
            let error = answer.unwrap_err();
            assert_eq!(error.kind, ErrorKind::PeerUnreachable);
            assert_eq!(error.data["peer"], line.address(away).to_string());
        }
        line.run_for(3 * TIMEOUT);
        assert_eq!((line.status(node, channel), line.challenges().count()), (Some(Open), 0));
        line.finish_with(&[(A, -9), (I, 0), (B, 9)]);
    }
}

#[test]
fn a_drain_that_the_peer_falls_silent_in_goes_to_the_chain_only_when_told_to() {
    for comes_back in [true, false] {
        let mut line = Line::new(0);
        let channel = line.open_and_pay(9);
        line.partition(A, I);
        let started = drain(&mut line, A, 30).unwrap();
        line.run_for(5 * TIMEOUT);
        assert_eq!(line.challenges().count(), 0);
        assert_mentions(&line.failure(A, started), "timed out");
        if !comes_back {
            line.vanish(I);
            line.force(A, channel).unwrap();
        }
        // A payee that never comes back redeems no voucher.
        line.finish_with(&[(A, if comes_back { -9 } else { 0 })]);
        assert_eq!(line.challenges().count() == 0, comes_back);
    }
}

#[test]
fn a_hub_cannot_take_all_if_that_might_be_nothing_or_everything() {
    let mut line = Line::bare(1, |_| {});
    let ledgers = [(A, I), (I, B)].map(|(from, to)| line.propose_ledger(from, to, DEPOSIT, 0));
    line.rest();
    let channel = line.open(50);
    for Started { channel_id, .. } in ledgers {
        let all = Request::Withdraw(WithdrawFromLedger::new(channel_id).drain(true));
        assert_mentions(&line.call::<Started>(I, all).unwrap_err().message, "name an amount");
    }
    line.rest();
    line.assert_all(channel, Open);
}

#[test]
fn a_channel_that_cannot_end_soon_keeps_the_others_from_being_drained() {
    for (is_disputed, kind) in [(true, ErrorKind::LedgerInUse), (false, ErrorKind::PeerUnreachable)]
    {
        let mut line = Line::new(1);
        let stuck = line.open(20);
        let healthy = line.propose_along(&[A, I], 10).unwrap().channel_id;
        line.rest();
        if is_disputed {
            line.force(I, stuck).unwrap();
        } else {
            line.crash(B);
            line.close(I, stuck).unwrap();
        }
        line.settle();
        assert_eq!(drain(&mut line, I, 30).unwrap_err().kind, kind);
        line.settle();
        assert_eq!(line.status(A, healthy), Some(Open));
    }
}
