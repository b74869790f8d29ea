//! The real contracts and the `sim` chain side by side. Every call goes to both and they must
//! agree, so each test that uses this holds the model to the contracts too.

use std::collections::BTreeSet;

use nitro_chain::{
    evm::abi,
    sim::Chain,
    tools::{Anvil, Artifacts, Error, FIRST_PAYMENT_APP, PAYMENT_APP, fixtures},
};
use nitro_protocols::{
    Address, Amount, ChannelId, FixedPart, Hash, Network, Outcome, Signer,
    adjudicator::{Call, Recorded, Status, Window},
};
use serde_json::json;

use crate::channel::{Channel, concluded};

pub(crate) const NATIVE: Address = Address::ZERO;
/// Of every ledger here, and of channels under the first app, in seconds.
pub(crate) const CHALLENGE_DURATION: u64 = 100;
/// Of every other payment channel.
pub(crate) const WINDOW: u64 = 100;

pub(crate) struct Twin {
    pub anvil: Anvil,
    pub model: Chain,
    pub network: Network,
    pub first_app: Address,
    pub token: Address,
    /// A contract that refuses ether.
    pub refuser: Address,
    /// Sends every call and pays every deposit, so no participant's balance pays for gas.
    pub sender: Address,
    channels: u64,
}

/// A payer, a hub and a payee, who hold nothing on chain.
pub(crate) fn keys() -> [Signer; 3] {
    [1, 2, 3].map(|byte| Signer::from_bytes(&[byte; 32]).unwrap())
}

pub(crate) fn addresses() -> [Address; 3] {
    keys().map(|key| key.address())
}

/// A channel of 100 from the payer to the payee, of which `paid` has been paid.
pub(crate) fn payment(asset: Address, paid: u64) -> Outcome {
    let [payer, _, payee] = addresses();
    Outcome::payment(asset, (payer, (100 - paid).into()), (payee, paid.into()))
}

/// The payer's ledger with the hub, without guarantees.
pub(crate) fn balances(asset: Address, payers: u64, hubs: u64) -> Outcome {
    let [payer, hub, _] = addresses();
    Outcome::ledger(asset, [], [(payer, payers.into()), (hub, hubs.into())])
}

impl Twin {
    pub(crate) async fn start() -> Self {
        let anvil = Anvil::start(&[]).await.unwrap();
        // As in the model, time stands still until a test moves it.
        anvil.request::<()>("anvil_setBlockTimestampInterval", json!([0])).await.unwrap();
        let artifacts = Artifacts::fetch().await.unwrap();
        let deploy = async |code: &[u8]| anvil.deploy(code).await.unwrap();
        let network = Network {
            chain_id: Anvil::CHAIN_ID,
            adjudicator: deploy(&artifacts.adjudicator).await,
            consensus_app: deploy(&artifacts.consensus_app).await,
            payment_app: deploy(PAYMENT_APP.creation).await,
            takes_claims: true,
        };
        let (token, refuser) = (deploy(fixtures::TOKEN).await, deploy(fixtures::REFUSER).await);
        let first_app = deploy(FIRST_PAYMENT_APP.creation).await;
        let mut model =
            Chain::on(network, anvil.block_time().await.unwrap()).with_first_app(first_app);
        let sender = Anvil::key(0).address();
        model.refuse_ether(refuser);
        model.fund(NATIVE, sender, u64::MAX.into());
        model.fund(token, sender, u64::MAX.into());
        let twin = Self { anvil, model, network, first_app, token, refuser, sender, channels: 0 };
        twin.supply(token).await;
        twin
    }

    /// Lets the sender deposit a token on the real chain.
    pub(crate) async fn supply(&self, token: Address) {
        self.anvil.mint(token, self.sender, u64::MAX.into()).await.unwrap();
        let words = [self.network.adjudicator.to_word(), Amount::MAX.to_word()];
        let approve = Anvil::calldata("approve(address,uint256)", &words);
        self.anvil.send(self.sender, token, Amount::ZERO, &approve).await.unwrap();
    }

    pub(crate) fn channel(&mut self, keys: &[Signer], app: Address) -> Channel {
        self.channels += 1;
        let participants = keys.iter().map(Signer::address).collect();
        let (nonce, challenge_duration) = (self.channels, CHALLENGE_DURATION);
        Channel {
            fixed: FixedPart { participants, nonce, app, challenge_duration },
            keys: keys.into(),
        }
    }

    /// A new ledger between the payer and the hub.
    pub(crate) fn ledger(&mut self) -> Channel {
        self.channel(&keys()[..2], self.network.consensus_app)
    }

    pub(crate) fn payment_channel(&mut self) -> Channel {
        let mut channel = self.channel(&keys(), self.network.payment_app);
        channel.fixed.challenge_duration = 1;
        channel
    }

    pub(crate) fn first_app_channel(&mut self) -> Channel {
        self.channel(&keys(), self.first_app)
    }

    /// Sends a call to the real contracts alone. Gives its gas, or why it reverts.
    pub(crate) async fn send_real(&self, call: &Call) -> Result<u64, String> {
        let (value, data) = (abi::value(call), abi::encode(call));
        let to = abi::recipient(call, self.network.adjudicator);
        match self.anvil.send(self.sender, to, value, &data).await {
            Ok(receipt) => Ok(receipt.gas_used),
            Err(Error::Reverted(reason)) => Err(reason),
            Err(error) => panic!("{error}"),
        }
    }

    /// Sends a call to both.
    pub(crate) async fn send(&mut self, call: &Call) -> Result<u64, String> {
        let real = self.send_real(call).await;
        let modelled = self.model.execute(self.sender, call).map_err(|revert| revert.0.into());
        assert_eq!(modelled, real.clone().map(drop), "the model (left) differs on {call:?}");
        if real.is_ok() {
            let channel = self.model.transactions().next_back().unwrap().channel;
            assert_eq!(self.model.status(channel), self.status(channel).await, "after {call:?}");
            assert_eq!(self.model.window(channel), self.window(channel).await, "after {call:?}");
        }
        real
    }

    pub(crate) async fn accepts(&mut self, call: Call) -> u64 {
        self.send(&call).await.unwrap_or_else(|why| panic!("{} reverted: {why}", call.name()))
    }

    pub(crate) async fn refuses(&mut self, call: Call, reason: &str) {
        assert_eq!(self.send(&call).await, Err(reason.into()), "{call:?}");
    }

    /// Concludes a channel.
    pub(crate) async fn finalise(&mut self, channel: &Channel, outcome: &Outcome) -> Recorded {
        self.accepts(channel.conclude(outcome, 2)).await;
        concluded(outcome)
    }

    /// Finalises a payment channel by its window, with `paid` claimed.
    pub(crate) async fn settle(
        &mut self,
        channel: &Channel,
        asset: Address,
        paid: u64,
    ) -> Recorded {
        self.accepts(channel.begin(&payment(asset, 0), Some(paid))).await;
        self.wait(WINDOW).await;
        let settled = channel.settled(asset, paid);
        self.accepts(channel.challenge(&settled)).await;
        self.wait(1).await;
        channel.recorded(&settled)
    }

    /// What the last call, a transfer or a `reclaim`, left of its outcome.
    pub(crate) fn remainder(&self) -> Recorded {
        self.model.transactions().next_back().unwrap().remainder.clone().unwrap()
    }

    pub(crate) async fn wait(&mut self, seconds: u64) {
        let time = self.model.time() + seconds;
        self.model.mine(time);
        self.anvil.request::<serde_json::Value>("evm_mine", json!([time])).await.unwrap();
        assert_eq!(self.anvil.block_time().await.unwrap(), time);
    }

    pub(crate) async fn status(&self, channel: ChannelId) -> Status {
        let (to, words) = (self.network.adjudicator, [channel.to_word()]);
        abi::status(self.anvil.read(to, "statusOf(bytes32)", &words).await.unwrap())
    }

    pub(crate) async fn window(&self, channel: ChannelId) -> Window {
        let data = Anvil::calldata("windowOf(bytes32)", &[channel.to_word()]);
        let returned = self.anvil.call(self.network.payment_app, &data).await.unwrap();
        let words = returned.as_chunks::<32>().0;
        abi::window(Hash(words[0]), Hash(words[1]))
    }

    pub(crate) async fn real_holdings(&self, asset: Address, channel: ChannelId) -> Amount {
        let (to, words) = (self.network.adjudicator, [asset.to_word(), channel.to_word()]);
        Amount::from_word(self.anvil.read(to, "holdings(address,bytes32)", &words).await.unwrap())
    }

    pub(crate) async fn holdings(&self, asset: Address, channel: ChannelId) -> Amount {
        let real = self.real_holdings(asset, channel).await;
        assert_eq!(self.model.holdings(asset, channel), real);
        real
    }

    /// What the payer, the hub and the payee have been paid.
    pub(crate) async fn paid_out(&self, asset: Address) -> [Amount; 3] {
        let mut paid = [Amount::ZERO; 3];
        for (owner, paid) in addresses().into_iter().zip(&mut paid) {
            *paid = self.anvil.balance(asset, owner).await.unwrap();
            assert_eq!(self.model.balance(asset, owner), *paid);
        }
        paid
    }

    /// The events of the newest block, as their names' hashes.
    pub(crate) async fn last_events(&self) -> BTreeSet<String> {
        let filter = json!([{"fromBlock": "latest", "address": self.network.adjudicator}]);
        let logs: Vec<serde_json::Value> = self.anvil.request("eth_getLogs", filter).await.unwrap();
        logs.iter().map(|log| log["topics"][0].as_str().unwrap().into()).collect()
    }
}
