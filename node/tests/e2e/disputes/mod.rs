//! A node gets what it is owed, whoever vanishes or cheats.
//!
//! The cheats are puppets. They hold only their own keys, so whatever they show the chain with
//! the node's signature on it, the node really signed.

mod cheats;
mod collusion;
mod dust;
mod guardians;
mod leaving;
mod neighbour;
mod proposals;
mod puppet;
mod route;
mod signing;

use nitro_chain::{
    evm::abi,
    tools::{self, Anvil, fixtures},
};
use nitro_protocols::{
    Change, FixedPart, Message, Outcome, Signed, Signer, VariablePart,
    adjudicator::{Call, Recorded, SignedPart, Status, Support},
    challenge_hash, window_data,
};
use serde_json::{Value, json};

use self::{neighbour::Neighbour, puppet::Puppet, route::Route};
use crate::harness::*;

/// The nodes' default, in seconds.
const CHALLENGE_DURATION: u64 = 24 * 3600;
/// What each payment channel holds.
const FUNDS: u64 = 1000;
const PAID: u64 = 300;

async fn status(net: &Net, channel: ChannelId) -> Status {
    let words = [channel.to_word()];
    abi::status(net.anvil.read(net.network.adjudicator, "statusOf(bytes32)", &words).await.unwrap())
}

async fn until_status(net: &Net, channel: ChannelId, wanted: impl Fn(&Status) -> bool) -> Status {
    until("a status on chain", || status(net, channel), wanted).await
}

/// Sends a call from an account that is nobody's in the test.
async fn try_submit(net: &Net, call: &Call) -> Result<(), tools::Error> {
    let (from, to) = (Anvil::key(0).address(), abi::recipient(call, net.network.adjudicator));
    net.anvil.send(from, to, abi::value(call), &abi::encode(call)).await.map(drop)
}

async fn submit(net: &Net, call: Call) {
    try_submit(net, &call).await.unwrap();
}

/// Sends a call through a contract, so that only a trace shows it.
async fn submit_nested(net: &Net, call: Call) {
    let forwarder = net.anvil.deploy(fixtures::FORWARDER).await.unwrap();
    let data = fixtures::forward(net.network.adjudicator, &abi::encode(&call));
    net.anvil.send(Anvil::key(0).address(), forwarder, Amount::ZERO, &data).await.unwrap();
}

fn deposit(channel: ChannelId, expected_held: u64, amount: u64) -> Call {
    let (expected_held, amount) = (expected_held.into(), amount.into());
    Call::Deposit { asset: ETH, channel, expected_held, amount }
}

fn unproved(candidate: &SignedPart) -> Support {
    Support { proof: Vec::new(), candidate: candidate.clone() }
}

fn challenge(fixed: &FixedPart, support: Support, key: &Signer) -> Call {
    let challenger = key.sign(challenge_hash(support.candidate.state.hash(fixed.id())));
    Call::Challenge { fixed: fixed.clone(), support, challenger }
}

/// What a challenge with this state records.
fn recorded(channel: ChannelId, state: &VariablePart) -> Recorded {
    Recorded { state_hash: state.hash(channel), outcome: state.outcome.clone() }
}

fn fixed_part(participants: Vec<Address>, app: Address) -> FixedPart {
    let nonce = FixedPart::dated_nonce(Timestamp::now().0, rand::random());
    FixedPart { participants, nonce, app, challenge_duration: CHALLENGE_DURATION }
}

/// Lands a call. With `down`, the node is killed first and returns near the deadline.
async fn cheat(net: &Net, node: &mut Node, down: bool, call: Call) {
    if !down {
        return submit(net, call).await;
    }
    node.kill().await;
    submit(net, call).await;
    net.anvil.advance_time(CHALLENGE_DURATION - 3600).await.unwrap();
    node.start().await;
}

/// Forces the ledgers shut, unless they are paid out already, and waits for the node's payout.
async fn leave(net: &Net, node: &Node, ledgers: &[ChannelId]) {
    for &id in ledgers {
        if let Err(error) = node.close_ledger_channel(CloseChannel::new(id).force(true)).await {
            assert_eq!(node.ledger(id).await.status, ChannelStatus::Complete, "{error}");
        }
    }
    outwait(net, node, ledgers).await;
}

/// Lets each deadline that the node shows pass, until it has been paid out of the ledgers. A test
/// of a defence first waits for that defence.
async fn outwait(net: &Net, node: &Node, ledgers: &[ChannelId]) {
    let step = async || {
        let mut all = net.pass_deadlines(node).await;
        all.retain(|ledger| ledgers.contains(&ledger.channel_id));
        all
    };
    until("the payout", step, |all| all.iter().all(|l| l.status == ChannelStatus::Complete)).await;
}

/// Returns once the node has read the chain as it stands, and sent whatever that made it send.
async fn catch_up(net: &Net, node: &Node) {
    for _ in 0..2 {
        net.anvil.mine(1).await.unwrap();
        let head = head(net).await;
        node.until_health(|_, body| body["chain"]["head"].as_u64() >= Some(head)).await;
    }
}

async fn head(net: &Net) -> u64 {
    int(net.anvil.request("eth_blockNumber", json!([])).await.unwrap()) as u64
}
