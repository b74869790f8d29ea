//! A chain with the contracts, and states to show to them.

mod node;

use std::{fmt::Debug, ops::Deref, time::Duration};

use nitro_chain::{
    evm::{self, Existing, Options, abi},
    tools::Anvil,
};
use nitro_protocols::{
    Address, Allocation, Amount, ChannelId, FixedPart, Network, Outcome, Signer, VariablePart,
    Voucher,
    adjudicator::{Call, SignedPart, Support},
    begin_hash, challenge_hash, keccak, window_data,
};
use serde_json::{Value, json};
use tokio::time::sleep;

pub(crate) use self::node::{Node, Seen};
use crate::proxy::quantity;

pub(crate) const ETH: Address = Address::ZERO;
pub(crate) const GWEI: u64 = 1_000_000_000;
pub(crate) const DURATION: u64 = 3600;
const PATIENCE: Duration = Duration::from_secs(120);

/// The key of the client under test.
pub(crate) fn us() -> Signer {
    Anvil::key(0)
}

pub(crate) fn peer() -> Signer {
    Anvil::key(1)
}

pub(crate) fn channel(name: u64) -> ChannelId {
    ChannelId(keccak(&name.to_be_bytes()).0)
}

pub(crate) fn deposit(asset: Address, channel: ChannelId, held: u64, amount: u64) -> Call {
    Call::Deposit { asset, channel, expected_held: held.into(), amount: amount.into() }
}

/// Asks until the answer is the wanted one.
pub(crate) async fn until<T: Debug>(read: impl AsyncFn() -> T, wanted: impl Fn(&T) -> bool) -> T {
    let started = std::time::Instant::now();
    loop {
        let value = read().await;
        if wanted(&value) {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "still {value:?}");
        sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) struct Chain {
    anvil: Anvil,
    pub network: Network,
}

impl Deref for Chain {
    type Target = Anvil;

    fn deref(&self) -> &Anvil {
        &self.anvil
    }
}

impl Chain {
    pub(crate) async fn start() -> Self {
        Self::with(&[]).await
    }

    pub(crate) async fn with(flags: &[&str]) -> Self {
        let anvil = Anvil::start(flags).await.unwrap();
        let network =
            evm::deploy(&anvil.http_url(), &Anvil::key(8), Existing::default(), None).await;
        Self { anvil, network: network.unwrap() }
    }

    pub(crate) fn options(&self, url: String) -> Options {
        let Network { adjudicator, consensus_app, payment_app, .. } = self.network;
        let poll = Duration::from_millis(250);
        Options { poll, ..Options::new(url, adjudicator, consensus_app, payment_app) }
    }

    /// A client over a websocket, with a new store.
    pub(crate) async fn node(&self, confirmations: u64) -> Node {
        let confirmations = Some(confirmations);
        Node::start(Options { confirmations, ..self.options(self.ws_url()) }, Seen::default()).await
    }

    /// Makes a call as the peer.
    pub(crate) async fn make(&self, call: &Call) {
        let to = abi::recipient(call, self.network.adjudicator);
        self.send(peer().address(), to, abi::value(call), &abi::encode(call)).await.unwrap();
    }

    pub(crate) async fn holdings(&self, asset: Address, channel: ChannelId) -> Amount {
        let words = [asset.to_word(), channel.to_word()];
        let held = self.read(self.network.adjudicator, "holdings(address,bytes32)", &words).await;
        Amount::from_word(held.unwrap())
    }

    pub(crate) async fn ask(&self, method: &str, params: Value) -> Value {
        self.request(method, params).await.unwrap()
    }

    pub(crate) async fn height(&self) -> u64 {
        quantity(&self.ask("eth_blockNumber", json!([])).await)
    }

    /// How many transactions of ours are in blocks.
    pub(crate) async fn paid_for(&self) -> u64 {
        quantity(&self.ask("eth_getTransactionCount", json!([us().address(), "latest"])).await)
    }

    /// Our transactions in the mempool, by nonce.
    pub(crate) async fn mempool(&self) -> Vec<Value> {
        let pool = self.ask("txpool_content", json!([])).await;
        let accounts = pool["pending"].as_object().unwrap().iter();
        let ours = accounts.filter(|(from, _)| from.parse() == Ok(us().address()));
        let mut pending: Vec<_> = ours
            .flat_map(|(_, by_nonce)| by_nonce.as_object().unwrap().values().cloned())
            .collect();
        pending.sort_by_key(|transaction| quantity(&transaction["nonce"]));
        pending
    }

    /// Waits until our transactions in the mempool make exactly these calls. None is an empty one.
    pub(crate) async fn until_mempool(&self, calls: &[Option<&Call>]) -> Vec<Value> {
        let input =
            |call: &Option<&Call>| const_hex::encode_prefixed(call.map_or(vec![], abi::encode));
        let inputs: Vec<_> = calls.iter().map(input).collect();
        let is_so = |pool: &Vec<Value>| pool.iter().map(|sent| &sent["input"]).eq(&inputs);
        until(async || self.mempool().await, is_so).await
    }

    /// A channel between us and the peer.
    pub(crate) fn ledger(&self, nonce: u64) -> Ledger {
        let participants = vec![us().address(), peer().address()];
        let app = self.network.consensus_app;
        Ledger(FixedPart { participants, nonce, app, challenge_duration: DURATION })
    }

    pub(crate) fn payment(&self, nonce: u64) -> Payment {
        Payment::new(&self.network, nonce)
    }
}

/// A payment channel from the peer to us, whose window lasts `DURATION`.
pub(crate) struct Payment(FixedPart);

impl Payment {
    pub(crate) const FUNDS: u64 = 1000;

    pub(crate) fn new(network: &Network, nonce: u64) -> Self {
        let participants = vec![peer().address(), us().address()];
        Self(FixedPart { participants, nonce, app: network.payment_app, challenge_duration: 1 })
    }

    pub(crate) fn id(&self) -> ChannelId {
        self.0.id()
    }

    pub(crate) fn begin(&self, total: u64) -> Call {
        self.call(true, total)
    }

    pub(crate) fn claim(&self, total: u64) -> Call {
        self.call(false, total)
    }

    fn call(&self, begins: bool, total: u64) -> Call {
        let (payer, payee) = ((peer().address(), Self::FUNDS.into()), (us().address(), 0.into()));
        let mut state = VariablePart::new(Outcome::payment(ETH, payer, payee), 1, false);
        state.app_data = window_data(DURATION);
        let signatures = [peer(), us()].map(|key| key.sign(state.hash(self.id()))).into();
        Call::Claim {
            fixed: self.0.clone(),
            opening: SignedPart { state, signatures },
            begin: begins.then(|| peer().sign(begin_hash(self.id()))),
            voucher: Some(Voucher::sign(self.id(), total.into(), &peer())),
        }
    }
}

pub(crate) struct Ledger(pub FixedPart);

impl Ledger {
    pub(crate) fn id(&self) -> ChannelId {
        self.0.id()
    }

    pub(crate) fn outcome(guarantees: Vec<Allocation>, ours: u64, theirs: u64) -> Outcome {
        let balances = [(us().address(), ours.into()), (peer().address(), theirs.into())];
        Outcome::ledger(ETH, guarantees, balances)
    }

    pub(crate) fn signed(&self, outcome: Outcome, turn: u64, is_final: bool) -> SignedPart {
        let state = VariablePart::new(outcome, turn, is_final);
        let signatures = [us(), peer()].map(|key| key.sign(state.hash(self.id()))).into();
        SignedPart { state, signatures }
    }

    pub(crate) fn support(&self, turn: u64) -> Support {
        Support { proof: vec![], candidate: self.signed(Self::outcome(vec![], 6, 4), turn, false) }
    }

    pub(crate) fn challenge(&self, support: Support) -> Call {
        let challenger = peer().sign(challenge_hash(support.candidate.state.hash(self.id())));
        Call::Challenge { fixed: self.0.clone(), support, challenger }
    }

    pub(crate) fn checkpoint(&self, turn: u64) -> Call {
        Call::Checkpoint { fixed: self.0.clone(), support: self.support(turn) }
    }
}
