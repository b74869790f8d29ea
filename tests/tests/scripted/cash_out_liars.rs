//! Rules 6, 18 and 19: which cash-outs a node accepts and passes on, among neighbours that lie.

use nitro_protocols::{LastVoucher, Voucher};

use crate::{
    hub::{abort, colluding, countersigns, leave_the_hub_alone},
    line::*,
};

impl Line {
    /// What a payee in collusion with its payer can send for any amount.
    pub(crate) fn offer(&self, id: ChannelId, amount: u64) -> Message {
        let owed = self.statement(self.payee(), id, amount.into());
        self.cash_out(id, Some(owed), Some(self.voucher(A, id, amount)))
    }

    /// The amount in each `CashOutAccepted` that `node` has sent.
    pub(crate) fn accepted(&self, node: NodeId) -> Vec<u64> {
        let sent = self.mail().iter().filter(|mail| mail.from == node);
        sent.filter_map(|mail| match mail.message {
            Message::CashOutAccepted { owed, .. } => owed.map_or(Some(0), |it| it.amount.to_u64()),
            _ => None,
        })
        .collect()
    }

    fn has_offered(&self, node: NodeId) -> bool {
        self.mail().iter().any(|mail| mail.from == node && is_cash_out(mail))
    }
}

/// A channel of 50 that has paid 7. Its ends collude, and I gets only what the test forges.
pub(crate) fn hub_among_liars() -> (Line, ChannelId) {
    let mut line = colluding(Line::new(1));
    let id = line.open_and_pay(7);
    line.hold(|mail| mail.to == I);
    (line, id)
}

pub(crate) fn removal(target: ChannelId, paid: u64) -> Change {
    Change::Remove { target, paid: paid.into() }
}

#[test]
fn a_hub_accepts_nothing_that_it_could_not_claim() {
    let (mut line, id) = hub_among_liars();
    let (owed, other) = (line.statement(B, id, 7.into()), line.ledgers[0]);
    let (good, elsewhere) = (line.voucher(A, id, 7), line.voucher(A, other, 7));
    let mut bad_v = good;
    bad_v.signature.0[64] -= 27;
    let vouchers = [
        line.voucher(A, id, 6),
        line.voucher(A, id, 51),
        line.voucher(B, id, 7),
        elsewhere,
        Voucher { channel: id, ..elsewhere },
        Voucher { total: 8.into(), ..good },
        bad_v,
    ];
    for voucher in vouchers.map(Some).into_iter().chain([None]) {
        let verdict = line.tell(B, I, line.cash_out(id, Some(owed), voucher));
        assert_mentions(&refusal(verdict), "voucher");
    }
    for owed in [line.statement(A, id, 7.into()), line.statement(B, other, 7.into())] {
        let verdict = line.tell(B, I, line.cash_out(id, Some(owed), Some(good)));
        assert_mentions(&refusal(verdict), "statement");
    }
    assert_mentions(&refusal(line.tell(A, I, line.offer(id, 7))), "no such message");
    assert!(!countersigns(&mut line, 1, removal(id, 7)));
    assert!(line.accepted(I).is_empty());

    assert_eq!(line.tell(B, I, line.offer(id, 7)), Some(Ok(())));
    assert_eq!(line.balances(I, line.ledgers[1]), [93, 107]);
    leave_the_hub_alone(&mut line);
}

#[test]
fn a_hub_needs_the_whole_of_turn_1_and_takes_it_from_the_cash_out() {
    let mut line = colluding(Line::new(1));
    line.hold(|mail| mail.from == B && is_turn(mail, 1));
    let id = line.propose(50).channel_id;
    line.hold(|mail| mail.to == I);
    let mut partial = line.offer(id, 7);
    let Message::CashOut { funded, .. } = &mut partial else { unreachable!() };
    funded.signatures.pop();
    assert_mentions(&refusal(line.tell(B, I, partial)), "turn 1");

    assert_eq!(line.tell(B, I, line.offer(id, 7)), Some(Ok(())));
    assert!(countersigns(&mut line, 1, removal(id, 7)));
    leave_the_hub_alone(&mut line);
    assert_eq!(line.chain.window(id).total, 7.into());
}

#[test]
fn a_hub_accepts_nothing_before_its_own_turn_1() {
    let mut line = colluding(Line::new(1));
    line.hold(|mail| mail.from == A && is_ledger_update(mail));
    let id = line.propose(50).channel_id;
    assert_eq!((line.locked(I, 0), line.locked(I, 1)), (0.into(), 50.into()));
    assert_mentions(&refusal(line.tell(B, I, line.offer(id, 50))), "never funded");
    assert!(!countersigns(&mut line, 1, removal(id, 50)));
    leave_the_hub_alone(&mut line);
}

#[test]
fn a_hub_accepts_one_cash_out_also_across_a_restart() {
    for second in [0, 5, 50] {
        let (mut line, id) = hub_among_liars();
        line.tell(B, I, line.offer(id, 7));
        line.crash(I);
        line.drop_held();
        line.hold(|mail| !matches!(mail.message, Message::Recovery(_)) && mail.to == I);
        line.restart(I);
        line.tell(B, I, line.offer(id, second));
        assert_eq!(line.accepted(I), [7, 7]);
        assert!(!countersigns(&mut line, 1, removal(id, second)));
        leave_the_hub_alone(&mut line);
    }
}

#[test]
fn a_hub_never_unwinds_after_a_cash_out() {
    for hop in [0, 1] {
        let (mut line, target) = hub_among_liars();
        line.tell(B, I, line.offer(target, 7));
        assert!(hop == 1 || countersigns(&mut line, 1, removal(target, 7)));
        [A, B].into_iter().for_each(|end| _ = line.tell(end, I, abort(target)));
        assert!(!countersigns(&mut line, hop, Change::Unwind { target, fee: Amount::ZERO }));
        leave_the_hub_alone(&mut line);
    }
}

#[test]
fn a_hub_that_has_unwound_accepts_no_cash_out() {
    let (mut line, target) = hub_among_liars();
    line.tell(B, I, abort(target));
    assert!(countersigns(&mut line, 1, Change::Unwind { target, fee: Amount::ZERO }));
    line.tell(B, I, line.offer(target, 50));
    assert!(line.accepted(I).is_empty());
    leave_the_hub_alone(&mut line);
}

#[test]
fn a_hub_accepts_nothing_while_its_left_ledger_is_challenged() {
    let (mut line, id) = hub_among_liars();
    line.nodes[I].transacts = false;
    let ledger = line.ledgers[0];
    line.challenge(A, ledger, 2).unwrap();
    line.wait_for(I, ledger, Disputed);
    assert_eq!(line.tell(B, I, line.offer(id, 7)), None);
    assert!(!countersigns(&mut line, 1, removal(id, 7)));
    line.nodes[I].transacts = true;
    leave_the_hub_alone(&mut line);
}

#[test]
fn a_blind_hub_decides_only_once_it_has_read_the_chain() {
    for has_window in [false, true] {
        let (mut line, id) = hub_among_liars();
        line.cut_provider(I, 2 * CHALLENGE, true);
        if has_window {
            line.claim(A, id, None).unwrap();
        }
        line.run_for(2 * CHALLENGE - 5 * SECOND);
        assert_eq!(line.tell(B, I, line.offer(id, 7)), None);
        line.run_for(10 * SECOND);
        assert_eq!(countersigns(&mut line, 1, removal(id, 7)), !has_window);
        leave_the_hub_alone(&mut line);
    }
}

#[test]
fn in_a_window_a_hub_accepts_only_what_the_confirmed_total_covers() {
    let (mut line, id) = hub_among_liars();
    let [low, high] = [3, 7].map(|total| Some(line.voucher(A, id, total)));
    line.claim(A, id, low).unwrap();
    line.run_for(5 * SECOND);
    assert_eq!(line.tell(B, I, line.offer(id, 7)), None);

    line.claim(B, id, high).unwrap();
    line.poll(I);
    line.settle();
    line.reorganise(1, false);
    line.run_for(5 * SECOND);
    assert!(line.accepted(I).is_empty());

    line.claim(B, id, high).unwrap();
    line.run_for(5 * SECOND);
    assert_eq!(line.accepted(I), [7]);
    assert!(countersigns(&mut line, 1, removal(id, 7)));
    leave_the_hub_alone(&mut line);
}

#[test]
fn a_hub_offers_nothing_on_the_left_until_it_has_paid_on_the_right() {
    let (mut line, id) = hub_among_liars();
    line.tell(B, I, line.offer(id, 7));
    assert_eq!(line.accepted(I), [7]);
    let owed = Some(line.statement(B, id, 7.into()));
    line.tell(A, I, Message::CashOutAccepted { channel: id, owed });
    assert!(!line.has_offered(I) && !countersigns(&mut line, 0, removal(id, 7)));

    line.redeem_in_collusion(id, 50);
    leave_the_hub_alone(&mut line);
    assert_eq!(line.paid(I, id), 50.into());
}

#[test]
fn its_own_signature_on_the_right_is_not_enough() {
    for shows_removal in [false, true] {
        let mut line = colluding(Line::mirrored(1));
        let (id, ledger) = (line.open_and_pay(7), line.ledgers[1]);
        line.hold(|mail| mail.to == I);
        line.tell(B, I, line.offer(id, 7));
        assert!(line.has_signed(I, ledger, 3) && !line.has_offered(I));

        let whole = line.voucher(A, id, 50);
        line.claim(B, id, Some(whole)).unwrap();
        line.challenge(B, ledger, if shows_removal { 3 } else { 2 }).unwrap();
        [A, B].into_iter().for_each(|end| line.vanish(end));
        line.drop_held();
        line.finish_with(&[(I, if shows_removal { 43 } else { 0 })]);
    }
}

#[test]
fn a_hub_that_has_paid_takes_no_other_amount_on_the_left() {
    for paid in [0, 6, 8] {
        let (mut line, id) = hub_among_liars();
        line.tell(B, I, line.offer(id, 7));
        assert!(countersigns(&mut line, 1, removal(id, 7)) && line.has_offered(I));
        let owed = (paid > 0).then(|| line.statement(B, id, paid.into()));
        line.tell(A, I, Message::CashOutAccepted { channel: id, owed });
        assert!(!countersigns(&mut line, 0, removal(id, paid)));
        leave_the_hub_alone(&mut line);
    }
}

#[test]
fn a_payer_pays_only_what_the_payee_has_signed_and_its_own_voucher_covers() {
    let mut line = Line::mirrored(1);
    let (id, ledger) = (line.open_and_pay(7), line.ledgers[0]);
    line.corrupt(B);
    let (issued, made_up) = (line.voucher(A, id, 7), line.voucher(I, id, 9));
    for (signer, amount, voucher) in [(B, 9, issued), (B, 9, made_up), (I, 7, issued)] {
        let owed = line.statement(signer, id, amount.into());
        refusal(line.tell(I, A, line.cash_out(id, Some(owed), Some(voucher))));
    }
    assert_eq!(line.tell(I, A, line.update(I, ledger, vec![removal(id, 9)]).unwrap()), None);
    assert!(!line.has_signed(A, ledger, 3));
    line.finish_with(&[(A, -7)]);
}

#[test]
fn a_payee_cashes_out_its_best_voucher_whatever_the_close_says() {
    for (signer, total) in [(A, 2), (I, 20), (A, 51)] {
        let mut line = Line::new(1);
        let id = line.open_and_pay(9);
        let voucher = line.voucher(signer, id, total);
        let last = LastVoucher { voucher, returned: 7.into(), owed: None };
        line.tell(A, I, Message::Close { channel: id, last: Some(last.into()) });
        assert_eq!(line.balances(B, line.ledgers[1]), [109, 91]);
        line.finish_with(&[(I, 0), (B, 9)]);
    }
}

#[test]
fn nobody_signs_a_final_state_of_a_channel_with_a_window() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(9);
    line.corrupt(A);
    let low = line.signatures(id, line.final_state(id, 2.into()));
    assert_mentions(&refusal(line.tell(A, I, low)), "cash-out");
    assert!(!line.has_signed(I, id, 2) && !line.has_signed(B, id, 2));
    line.finish_with(&[(I, 0), (B, 9)]);
}
