//! anvil with the contracts on it.

use std::{collections::BTreeMap, sync::Mutex};

use futures::future::join_all;
use nitro_chain::{
    evm::abi,
    tools::{Anvil, Artifacts, FIRST_PAYMENT_APP, PAYMENT_APP, fixtures},
};
use nitro_protocols::{Hash, Network, Signer, adjudicator::Window, keccak};

use super::*;

/// What each node's account starts with, of every asset: 1,000 ETH.
const FUNDS: &str = "1000000000000000000000";

/// A chain that mines each transaction at once.
pub struct Net {
    pub anvil: Anvil,
    pub network: Network,
    tokens: Mutex<Vec<Address>>,
    /// One account mints, and anvil gives two transactions at once the same nonce.
    minting: tokio::sync::Mutex<()>,
}

/// Nodes with an open ledger between each and the next. `ledgers[i]` was proposed by `nodes[i]`.
pub struct Line {
    pub nodes: Vec<Node>,
    pub ledgers: Vec<ChannelId>,
    pub asset: Address,
}

impl Net {
    pub async fn start() -> Self {
        Self::with_anvil_flags(&[]).await
    }

    /// Its nodes are configured with the first payment app.
    pub async fn on_first_app() -> Self {
        let net = Self::start().await;
        let payment_app = net.anvil.deploy(FIRST_PAYMENT_APP.creation).await.unwrap();
        Self { network: Network { payment_app, takes_claims: false, ..net.network }, ..net }
    }

    pub async fn with_anvil_flags(flags: &[&str]) -> Self {
        let anvil = Anvil::start(flags).await.unwrap();
        let artifacts = Artifacts::fetch().await.unwrap();
        let network = Network {
            chain_id: anvil
                .request::<Amount>("eth_chainId", serde_json::json!([]))
                .await
                .map(int)
                .unwrap() as u64,
            adjudicator: anvil.deploy(&artifacts.adjudicator).await.unwrap(),
            consensus_app: anvil.deploy(&artifacts.consensus_app).await.unwrap(),
            payment_app: anvil.deploy(PAYMENT_APP.creation).await.unwrap(),
            takes_claims: true,
        };
        Self { anvil, network, tokens: Mutex::default(), minting: Default::default() }
    }

    /// Deploys `USDC`, of 6 decimals and with EIP-3009. The nodes made from now on allow it and hold some.
    pub async fn token(&self) -> Address {
        let token = self.anvil.deploy(fixtures::SIGNING_TOKEN).await.unwrap();
        self.tokens.lock().unwrap().push(token);
        token
    }

    /// A funded node that is not started yet. Its key follows from its name.
    ///
    /// It needs no confirmations, takes free ports, matches any deposit, and claims amounts that are
    /// smaller than the gas. All that is set by variables, so that a flag overrides it.
    pub async fn prepare(&self, name: &str, flags: &[&str]) -> Node {
        let key = Signer::from_bytes(&keccak(name.as_bytes()).0).unwrap();
        let tokens = self.tokens.lock().unwrap().clone();
        self.anvil.set_balance(key.address(), FUNDS.parse().unwrap()).await.unwrap();
        for token in &tokens {
            let _turn = self.minting.lock().await;
            self.anvil.mint(*token, key.address(), FUNDS.parse().unwrap()).await.unwrap();
        }
        let tokens: Vec<_> = tokens.iter().map(Address::to_string).collect();
        let env = [
            ("NITRO_KEY", const_hex::encode(*key.secret())),
            ("NITRO_CHAIN_URL", self.anvil.ws_url()),
            ("NITRO_ADJUDICATOR", self.network.adjudicator.to_string()),
            ("NITRO_CONSENSUS_APP", self.network.consensus_app.to_string()),
            ("NITRO_PAYMENT_APP", self.network.payment_app.to_string()),
            ("NITRO_ALLOW_TOKEN", tokens.join(",")),
            ("NITRO_CONFIRMATIONS", "0".into()),
            ("NITRO_CLAIM_DUST", "true".into()),
            ("NITRO_MAX_DEPOSIT", FUNDS.into()),
            ("NITRO_RPC_ADDR", "127.0.0.1:0".into()),
        ];
        Node::new(name, key, flags, BTreeMap::from(env))
    }

    /// A node as [`Net::prepare`] makes it, started and healthy.
    pub async fn node(&self, name: &str, flags: &[&str]) -> Node {
        let mut node = self.prepare(name, flags).await;
        node.start().await;
        node
    }

    /// alice, `hub1` and so on, and bob, with [`DEPOSIT`] of `asset` on each side of each ledger.
    pub async fn line(&self, hubs: usize, asset: Address, flags: &[&str]) -> Line {
        let hubs = (1..=hubs).map(|number| format!("hub{number}"));
        let mut nodes = Vec::new();
        for name in ["alice".into()].into_iter().chain(hubs).chain(["bob".into()]) {
            nodes.push(self.prepare(&name, flags).await);
        }
        join_all(nodes.iter_mut().map(Node::start)).await;
        Line::of(nodes, asset).await
    }

    /// What the node's account has gained on chain since it was funded, apart from gas.
    pub async fn gain(&self, node: &Node, asset: Address) -> i128 {
        let balance = int(self.anvil.balance(asset, node.address).await.unwrap());
        let gas = if asset == ETH { self.gas_spent(node).await } else { 0 };
        balance + gas - FUNDS.parse::<i128>().unwrap()
    }

    /// In wei.
    pub async fn gas_spent(&self, node: &Node) -> i128 {
        int(self.anvil.fees_paid(node.address).await.unwrap())
    }

    /// What the adjudicator holds for a ledger.
    pub async fn holdings(&self, ledger: ChannelId, asset: Address) -> i128 {
        let words = [asset.to_word(), ledger.to_word()];
        let held = self.anvil.read(self.network.adjudicator, "holdings(address,bytes32)", &words);
        int(Amount::from_word(held.await.unwrap()))
    }

    /// A payment channel's claim window.
    pub async fn window(&self, channel: ChannelId) -> Window {
        let data = Anvil::calldata("windowOf(bytes32)", &[channel.to_word()]);
        let returned = self.anvil.call(self.network.payment_app, &data).await.unwrap();
        let words = returned.as_chunks::<32>().0;
        abi::window(Hash(words[0]), Hash(words[1]))
    }

    /// Waits until the channel's window has begun and has this total.
    pub async fn until_claimed(&self, channel: ChannelId, total: u64) -> Window {
        let is_claimed = |window: &Window| window.has_begun() && window.total == total.into();
        until("a claim", || self.window(channel), is_claimed).await
    }

    /// Lets the last deadline that the node shows pass, and gives its ledgers as they were. Once all
    /// have passed it adds a second, which is what the settlement of a window takes.
    pub async fn pass_deadlines(&self, node: &Node) -> Vec<LedgerChannel> {
        let channels = node.list_payment_channels(List::new()).await.unwrap().items;
        let ledgers = node.list_ledger_channels(List::new()).await.unwrap().items;
        let disputes =
            ledgers.iter().map(|l| &l.dispute).chain(channels.iter().map(|c| &c.dispute));
        if let Some(last) = disputes.flatten().filter_map(|dispute| dispute.deadline).max() {
            let wait = (last.0 / 1000).saturating_sub(self.anvil.block_time().await.unwrap());
            self.anvil.advance_time(wait.max(1)).await.unwrap();
        }
        ledgers
    }
}

impl Line {
    /// Connects running nodes, and opens their ledgers.
    pub async fn of(nodes: Vec<Node>, asset: Address) -> Self {
        let opens =
            nodes.windows(2).map(|pair| pair[0].open_ledger(&pair[1], asset, DEPOSIT, DEPOSIT));
        Self { ledgers: join_all(opens).await, nodes, asset }
    }

    pub fn payer(&self) -> &Node {
        &self.nodes[0]
    }

    pub fn payee(&self) -> &Node {
        &self.nodes[self.nodes.len() - 1]
    }

    /// Opens a payment channel from the first node to the last, and waits for all to see it open.
    pub async fn open_channel(&self, amount: u64) -> ChannelId {
        let path: Vec<_> = self.nodes[1..].iter().collect();
        self.payer().open_channel(&path, self.asset, amount).await
    }

    /// Has `nodes[closer]` close the channel, and waits for all to see it complete.
    pub async fn close_channel(&self, closer: usize, id: ChannelId) {
        let closer = &self.nodes[closer];
        closer.finish(closer.close_payment_channel(CloseChannel::new(id)).await).await;
        for node in &self.nodes {
            node.until_channel(id, ChannelStatus::Complete).await;
        }
    }

    /// Closes every ledger, and waits for both sides to see its payout.
    pub async fn close_ledgers(&self) {
        join_all(self.nodes.windows(2).zip(&self.ledgers).map(|(pair, &id)| async move {
            pair[0].finish(pair[0].close_ledger_channel(CloseChannel::new(id)).await).await;
            pair[1].until_ledger(id, ChannelStatus::Complete).await;
        }))
        .await;
    }

    /// Each node's [`Net::gain`].
    pub async fn gains(&self, net: &Net) -> Vec<i128> {
        join_all(self.nodes.iter().map(|node| net.gain(node, self.asset))).await
    }
}
