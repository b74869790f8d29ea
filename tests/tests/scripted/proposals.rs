//! Rule 2: a proposal is checked whole before anything is signed.

use nitro_protocols::{Allocation, FixedPart, VariablePart, window_data};

use crate::line::*;

type Flaw = (&'static str, fn(&mut FixedPart, &mut VariablePart));

fn allocations(state: &mut VariablePart) -> &mut Vec<Allocation> {
    &mut state.outcome.0[0].allocations
}

/// Each with a word that the refusal must hold.
const FLAWS: &[Flaw] = &[
    ("app", |fixed, _| fixed.app = Address::ZERO),
    ("app", |fixed, _| fixed.app = Address([1; 20])),
    ("twice", |fixed, _| fixed.participants.push(fixed.participants[0])),
    ("participants", |fixed, _| fixed.participants.extend((1..8).map(|n| Address([n; 20])))),
    ("challenge duration", |fixed, _| fixed.challenge_duration = 0),
    ("challenge duration", |fixed, _| fixed.challenge_duration = CHALLENGE / SECOND - 1),
    ("challenge duration", |fixed, _| fixed.challenge_duration = 2 * CHALLENGE / SECOND + 1),
    ("challenge duration", |fixed, _| fixed.challenge_duration = (1 << 48) - 1),
    ("destinations", |_, state| {
        let [first, second] = &mut allocations(state)[..] else { unreachable!() };
        std::mem::swap(&mut first.destination, &mut second.destination);
    }),
    ("destinations", |_, state| allocations(state)[1].destination = Address([1; 20]).to_word()),
    ("types", |_, state| allocations(state)[0].kind ^= Allocation::GUARANTEE),
    ("types", |_, state| allocations(state)[1].kind = 1),
    ("metadata", |_, state| allocations(state)[1].metadata = vec![1].into()),
    ("allocations", |_, state| drop(allocations(state).pop())),
    ("allocations", |_, state| {
        allocations(state).push(Allocation::simple(Address([1; 20]), 1.into()))
    }),
    ("metadata", |_, state| state.outcome.0[0].asset_metadata = vec![1].into()),
    ("asset", |_, state| state.outcome.0[0].asset_type = 1),
    ("asset", |_, state| state.outcome.0.push(state.outcome.0[0].clone())),
    ("asset", |_, state| state.outcome.0.clear()),
    ("allow", |_, state| state.outcome.0[0].asset = Address([1; 20])),
    ("256 bits", |_, state| allocations(state).iter_mut().for_each(|a| a.amount = Amount::MAX)),
    ("turn", |_, state| state.turn = 1),
    ("turn", |_, state| state.is_final = true),
];

const APP_DATA: Flaw = ("app data", |_, state| state.app_data = vec![1].into());

/// Under the claim app, the app data is the window's length, and nothing else.
const WINDOWS: &[Flaw] = &[
    ("challenge duration", APP_DATA.1),
    ("challenge duration", |_, state| state.app_data = Default::default()),
    ("challenge duration", |_, state| state.app_data = window_data(0)),
    ("challenge duration", |_, state| state.app_data = window_data(CHALLENGE / SECOND - 1)),
    ("challenge duration", |_, state| state.app_data = window_data(2 * CHALLENGE / SECOND + 1)),
    ("challenge duration", |_, state| state.app_data = vec![0xff; 32].into()),
    ("challenge duration", |fixed, _| fixed.challenge_duration = CHALLENGE / SECOND),
    ("challenge duration", |fixed, state| {
        (fixed.challenge_duration, state.app_data) = (CHALLENGE / SECOND, Default::default());
    }),
];

/// Gives the refusal, having checked that I signed nothing and paid nothing.
#[track_caller]
fn refused(line: &mut Line, proposal: Message) -> String {
    let (id, wallet) = (proposal.channel(), line.gain(I, Address::ZERO));
    let reason = refusal(line.tell(A, I, proposal));
    line.run_for(3 * SECOND);
    assert!(!line.has_signed(I, id, 0) && !line.has_signed(I, id, 1));
    assert_eq!(line.gain(I, Address::ZERO), wallet);
    reason
}

fn line_with_a_liar() -> Line {
    let mut line = Line::new(1);
    line.corrupt(A);
    line
}

#[test]
fn each_flaw_in_a_ledger_is_refused() {
    let mut line = line_with_a_liar();
    for (word, spoil) in FLAWS.iter().chain([&APP_DATA]) {
        let (mut fixed, mut state) = line.draft(&[A, I], 10, Some(10));
        spoil(&mut fixed, &mut state);
        let proposal = line.proposal((fixed, state), None);
        assert_mentions(&refused(&mut line, proposal), word);
    }
    let sound = line.draft(&[A, I], 10, Some(10));
    let sound = line.proposal(sound, None);
    assert_eq!(line.tell(A, I, sound), Some(Ok(())));
}

#[test]
fn each_flaw_in_a_payment_channel_is_refused() {
    for (make, own) in APPS.into_iter().zip([WINDOWS, &[APP_DATA]]) {
        let mut line = make(1);
        line.corrupt(A);
        let more: [Flaw; 2] = [
            ("amounts", |_, state| allocations(state)[1].amount = 1.into()),
            ("101", |_, state| allocations(state)[0].amount = 101.into()),
        ];
        let ledger = Some(line.ledgers[0]);
        for (word, spoil) in FLAWS.iter().chain(&more).chain(own) {
            let (mut fixed, mut state) = line.draft(&[A, I, B], 10, None);
            spoil(&mut fixed, &mut state);
            let proposal = line.proposal((fixed, state), ledger);
            assert_mentions(&refused(&mut line, proposal), word);
        }
        line.assert_untouched();
        let sound = line.draft(&[A, I, B], 10, None);
        let sound = line.proposal(sound, ledger);
        assert_eq!(line.tell(A, I, sound), Some(Ok(())));
    }
}

#[test]
fn a_payment_channel_needs_a_ledger_with_its_sender_in_its_asset() {
    let mut line = line_with_a_liar();
    for (asset, ledger) in [(TOKEN, line.ledgers[0]), (Address::ZERO, line.ledgers[1])] {
        let (fixed, mut state) = line.draft(&[A, I, B], 10, None);
        state.outcome.0[0].asset = asset;
        let proposal = line.proposal((fixed, state), Some(ledger));
        assert_mentions(&refused(&mut line, proposal), "ledger");
    }
}

#[test]
fn a_proposal_needs_its_senders_signature() {
    let mut line = line_with_a_liar();
    let (fixed, state) = line.draft(&[A, I], 10, Some(10));
    let mut unsigned = line.signed_by_liars(&fixed, state);
    unsigned.signatures[0].1.0[64] ^= 7;
    let proposal = Message::Propose {
        fixed,
        state: unsigned,
        ledger: None,
        fee: Amount::ZERO,
        replaces: None,
    };
    assert_mentions(&refused(&mut line, proposal), "sign");
}

#[test]
fn a_channel_id_is_never_accepted_twice() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(5);
    line.close_and_rest(A, id);
    line.restart(I);
    let is_its_proposal = |mail: &&Mail| mail.message.channel() == id;
    let again = line.mail().iter().find(is_its_proposal).unwrap().message.clone();
    line.tell(A, I, again);
    assert_eq!(
        (line.status(I, id), line.locked(I, 0), line.locked(I, 1)),
        (Some(Complete), 0.into(), 0.into())
    );
    line.finish_with(&[(I, 0), (B, 5)]);
}

#[test]
fn by_default_a_node_deposits_nothing_for_a_stranger() {
    let mut line = Line::bare(0, |world| world.nodes[I].config.max_deposit.clear());
    let started = line.propose_ledger(A, I, 0, 100);
    line.rest();
    assert_mentions(&line.failure(A, started), "deposit");
    assert!(!line.has_signed(I, started.channel_id, 0));
    assert_eq!(line.chain.transactions().count(), 0);
    let free = line.propose_ledger(A, I, 100, 0).channel_id;
    line.rest();
    line.assert_all(free, Open);
}
