use super::*;
use crate::{
    adjudicator::{Status, Window},
    crypto::Signer,
    outcome::Outcome,
    state::{VariablePart, window_data},
};

const NETWORK: Network = Network {
    chain_id: 1,
    adjudicator: Address([1; 20]),
    consensus_app: Address([2; 20]),
    payment_app: Address([3; 20]),
    takes_claims: true,
};

fn key(index: usize) -> Signer {
    Signer::from_bytes(&[index as u8 + 1; 32]).unwrap()
}

fn me() -> Address {
    key(1).address()
}

/// Has both sign the brief as it now stands.
fn signed(mut brief: Brief) -> Brief {
    let (id, total) = (brief.fixed.id(), brief.voucher.map(|it| it.total));
    brief.signed.signatures = [0, 1].map(|by| key(by).sign(brief.signed.state.hash(id))).into();
    Brief { voucher: total.map(|total| Voucher::sign(id, total, &key(0))), ..brief }
}

fn brief(app: Address, state: VariablePart, voucher: Option<Voucher>) -> Brief {
    let participants = vec![key(0).address(), me()];
    let fixed = FixedPart { participants, nonce: 7, app, challenge_duration: 60 };
    signed(Brief { fixed, signed: SignedPart { state, signatures: Vec::new() }, voucher })
}

fn ledger(turn: u64, is_final: bool) -> Brief {
    let shares = [(key(0).address(), 70.into()), (me(), 30.into())];
    let state = VariablePart::new(Outcome::ledger(Address::ZERO, [], shares), turn, is_final);
    brief(NETWORK.consensus_app, state, None)
}

fn payment(total: u64) -> Brief {
    let outcome = Outcome::payment(Address::ZERO, (key(0).address(), 10.into()), (me(), 0.into()));
    let state = VariablePart { app_data: window_data(60), ..VariablePart::new(outcome, 1, false) };
    brief(NETWORK.payment_app, state, Some(Voucher::sign(ChannelId::ZERO, total.into(), &key(0))))
}

fn status(turn: u64, finalizes_at: u64) -> OnChain {
    OnChain { status: Status { turn, finalizes_at, ..Status::default() }, ..OnChain::default() }
}

fn window(total: u64, ends_at: u64) -> OnChain {
    OnChain { window: Window { ends_at, total: total.into() }, ..OnChain::default() }
}

#[test]
fn a_brief_is_used_only_while_a_clock_runs_on_something_older() {
    let stake = |brief: &Brief, reading| Some(brief.opening(me(), &reading, 100)?.stake);
    let (open, closed, paid) = (ledger(5, false), ledger(6, true), payment(8));
    assert_eq!(stake(&open, status(4, 101)), Some(30.into()));
    assert_eq!(stake(&closed, status(9, 101)), Some(30.into()));
    assert_eq!(stake(&paid, window(3, 101)), Some(5.into()));

    // Untouched, checkpointed for a top-up, and finalised.
    for quiet in [status(0, 0), status(4, 0), status(4, 100)] {
        assert_eq!([stake(&open, quiet), stake(&closed, quiet)], [None; 2]);
    }
    assert_eq!(stake(&open, status(5, 101)), None);
    for nothing_to_gain in [window(0, 0), window(8, 101), window(3, 100), status(2, 101)] {
        assert_eq!(stake(&paid, nothing_to_gain), None);
    }
}

#[test]
fn no_call_of_a_brief_starts_a_clock() {
    assert!(matches!(ledger(5, false).call(), Call::Checkpoint { .. }));
    assert!(matches!(ledger(6, true).call(), Call::Conclude { .. }));
    assert!(matches!(payment(8).call(), Call::Claim { begin: None, voucher: Some(_), .. }));
}

#[test]
fn a_final_state_is_newer_than_any_other() {
    assert!(ledger(2, true).mark() > ledger(9, false).mark());
    assert!(ledger(9, false).mark() > ledger(8, false).mark());
    assert!(payment(9).mark() > payment(8).mark());
}

#[test]
fn a_brief_that_the_contracts_would_refuse_is_invalid() {
    for brief in [ledger(5, false), ledger(6, true), payment(10)] {
        assert!(brief.is_valid(me(), &NETWORK));
        assert!(!brief.is_valid(key(2).address(), &NETWORK), "it is another's channel");
        let forgeries: [fn(&mut Brief); 4] = [
            |it| it.signed.signatures.reverse(),
            |it| it.signed.signatures.truncate(1),
            |it| it.fixed.nonce += 1,
            |it| it.signed.state.outcome.0[0].allocations[1].amount = 99.into(),
        ];
        for forge in forgeries {
            let mut forged = brief.clone();
            forge(&mut forged);
            assert!(!forged.is_valid(me(), &NETWORK), "{forged:?}");
        }
    }
    let paid = payment(8);
    let by_payee = Some(Voucher::sign(paid.fixed.id(), 9.into(), &key(1)));
    assert!(!Brief { voucher: by_payee, ..paid }.is_valid(me(), &NETWORK));
    assert!(!payment(11).is_valid(me(), &NETWORK), "the channel does not cover it");
}

#[test]
fn signatures_do_not_make_a_brief_valid_that_would_waste_gas() {
    let changes: [fn(&mut Brief); 5] = [
        |it| it.fixed.app = Address([9; 20]),
        |it| it.signed.state.turn = 1 << 48,
        |it| it.signed.state.app_data = vec![1; 1000].into(),
        |it| it.signed.state.outcome.0[0].allocations[0].metadata = vec![1; 65].into(),
        |it| it.signed.state.outcome.0.clear(),
    ];
    for change in changes {
        for mut brief in [ledger(5, false), payment(8)] {
            change(&mut brief);
            assert!(!signed(brief.clone()).is_valid(me(), &NETWORK), "{brief:?}");
        }
    }
}
