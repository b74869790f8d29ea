//! A proposal is checked whole, and refused with its fault before anything is signed.

use nitro_protocols::{Allocation, Hash};

use super::*;

type Fault = (&'static str, fn(&mut FixedPart, &mut VariablePart));

fn allocations(state: &mut VariablePart) -> &mut Vec<Allocation> {
    &mut state.outcome.0[0].allocations
}

/// Wrong in either kind of channel.
const FAULTS: &[Fault] = &[
    ("app", |fixed, _| fixed.app = Address::ZERO),
    ("2 to 8", |fixed, _| fixed.participants.extend((1..8).map(|byte| Address([byte; 20])))),
    ("twice", |fixed, _| fixed.participants.push(fixed.participants[0])),
    ("challenge duration", |fixed, _| fixed.challenge_duration = 0),
    ("challenge duration", |fixed, _| fixed.challenge_duration = 3599),
    ("challenge duration", |fixed, _| fixed.challenge_duration = 7 * CHALLENGE_DURATION + 1),
    ("challenge duration", |fixed, _| fixed.challenge_duration = (1 << 48) - 1),
    ("destinations", |_, state| allocations(state)[1].destination = Address([7; 20]).to_word()),
    ("destinations", |_, state| allocations(state).swap(0, 1)),
    ("types", |_, state| allocations(state)[0].kind ^= Allocation::GUARANTEE),
    ("types", |_, state| allocations(state)[1].kind = Allocation::GUARANTEE),
    ("metadata", |_, state| allocations(state)[0].metadata = vec![0; 64].into()),
    ("metadata", |_, state| state.outcome.0[0].asset_metadata = vec![0].into()),
    ("assets", |_, state| state.outcome.0[0].asset_type = 1),
    ("not an allowed token", |_, state| state.outcome.0[0].asset = Address([7; 20])),
    ("one asset", |_, state| state.outcome.0.push(state.outcome.0[0].clone())),
    ("two allocations", |_, state| allocations(state).truncate(1)),
    ("256 bits", |_, state| allocations(state)[1].amount = Amount::MAX),
    ("turn", |_, state| state.turn = 1),
    ("turn", |_, state| state.is_final = true),
];

/// Gives the state hash of the proposal that was refused.
async fn refuse(
    from: &Puppet,
    (cause, spoil): &Fault,
    (mut fixed, mut state): (FixedPart, VariablePart),
    propose: impl Fn(FixedPart, VariablePart) -> Message,
) -> Hash {
    fixed.nonce = FixedPart::dated_nonce(Timestamp::now().0, rand::random());
    spoil(&mut fixed, &mut state);
    let hash = state.hash(fixed.id());
    from.is_refused(propose(fixed, state), cause).await;
    from.got_no_signature_on(hash).await;
    hash
}

#[tokio::test]
async fn a_hub_refuses_each_fault_of_a_payment_channel() {
    let own: &[Fault] = &[
        ("challenge duration", |_, state| state.app_data = vec![0].into()),
        ("challenge duration", |_, state| state.app_data = window_data(3599)),
        ("challenge duration", |_, state| state.app_data = window_data(7 * CHALLENGE_DURATION + 1)),
        ("amounts", |_, state| allocations(state)[1].amount = 1.into()),
        ("capacity", |_, state| allocations(state)[0].amount = (DEPOSIT + 1).into()),
    ];
    let route = Route::laid_through_hub().await;
    for fault in FAULTS.iter().chain(own) {
        let good = (route.fixed.clone(), route.state(0));
        let hash = refuse(&route.payer, fault, good, |f, s| route.proposal(f, s)).await;
        route.payee().got_no_signature_on(hash).await;
    }
    assert_eq!(route.node.list_payment_channels(List::new()).await.unwrap().items, []);
    route.agree(route.state(0)).await;
}

#[tokio::test]
async fn a_node_refuses_each_fault_of_a_ledger_and_by_default_deposits_for_nobody() {
    let net = Net::start().await;
    let mut node = net.prepare("victim", &[]).await;
    node.env.remove("NITRO_MAX_DEPOSIT");
    node.start().await;
    let leader = Neighbour::leader(&net, &node).await;
    let mut free = leader.opening(0);
    allocations(&mut free)[1].amount = Amount::ZERO;

    let costly: Fault = ("max-deposit", |_, state| allocations(state)[1].amount = 1.into());
    let with_data: Fault = ("app data", |_, state| state.app_data = vec![0].into());
    for fault in FAULTS.iter().chain([&costly, &with_data]) {
        let good = (leader.fixed.clone(), free.clone());
        refuse(&leader, fault, good, |fixed, state| leader.proposal(fixed, state)).await;
    }
    assert_eq!(node.list_ledger_channels(List::new()).await.unwrap().items, []);
    leader.send(leader.proposal(leader.fixed.clone(), free.clone()));
    leader.signature_on(free.hash(leader.id())).await;
}
