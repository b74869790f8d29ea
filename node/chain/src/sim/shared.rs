//! A [`Chain`] on the wall clock, for nodes that share a process.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use nitro_engine::{
    Stopped,
    api::Timestamp,
    chain::{ChainInput, ChainPort, Transfer, Wallet},
};
use nitro_protocols::{Address, Amount, ChannelId, Network};
use tokio::sync::{oneshot, watch};

use super::{Chain, Client, wallet::Accounts};
use crate::Health;

/// How often an idle driver looks at the clock.
const TICK: Duration = Duration::from_secs(1);

/// A chain in memory that mines each call at once, and an empty block every second.
#[derive(Debug, Clone)]
pub struct SharedChain {
    pub(super) blocks: watch::Sender<Chain>,
    /// By node and id. They last as long as the money that they moved.
    pub(super) transfers: Arc<Mutex<BTreeMap<(Address, String), Transfer>>>,
}

impl Default for SharedChain {
    fn default() -> Self {
        Self::new()
    }
}

fn wall_seconds() -> u64 {
    Timestamp::now().0 / 1000
}

impl SharedChain {
    pub fn new() -> Self {
        Self { blocks: watch::Sender::new(Chain::new(wall_seconds())), transfers: Arc::default() }
    }

    pub fn network(&self) -> Network {
        self.blocks.borrow().network()
    }

    pub fn fund(&self, asset: Address, owner: Address, amount: Amount) {
        self.blocks.send_modify(|chain| chain.fund(asset, owner, amount));
    }

    pub fn balance(&self, asset: Address, owner: Address) -> Amount {
        self.blocks.borrow().balance(asset, owner)
    }

    pub fn holdings(&self, asset: Address, channel: ChannelId) -> Amount {
        self.blocks.borrow().holdings(asset, channel)
    }

    /// How many transactions `account` has sent.
    pub fn sent_by(&self, account: Address) -> usize {
        self.blocks.borrow().transactions().filter(|sent| sent.sender == account).count()
    }

    /// The chain client of the node that has this account.
    pub fn client(&self, account: Address) -> Driver {
        let (deposits, spent) = Default::default();
        let accounts =
            Accounts { chain: self.clone(), gas: account, own: account, deposits, spent };
        Driver { accounts, health: Default::default() }
    }

    /// Brings block time up to the clock, acts, and wakes the drivers if there is a new block.
    fn advance<T: Default>(&self, act: impl FnOnce(&mut Chain) -> T) -> T {
        let mut result = T::default();
        self.blocks.send_if_modified(|chain| {
            let (height, now) = (chain.height(), wall_seconds());
            if now > chain.time() {
                chain.mine(now);
            }
            result = act(chain);
            chain.height() > height
        });
        result
    }
}

/// Serves one engine from a [`SharedChain`].
#[derive(Debug)]
pub struct Driver {
    accounts: Accounts,
    health: watch::Sender<Health>,
}

impl Driver {
    /// For a node whose payouts go to another account than the one that deposits.
    pub fn paid_at(mut self, own: Address) -> Self {
        self.accounts.own = own;
        self
    }

    pub fn network(&self) -> Network {
        self.accounts.chain.network()
    }

    pub fn wallet(&self) -> Arc<dyn Wallet> {
        Arc::new(self.accounts.clone())
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    /// Ends when the engine stops.
    pub async fn run(self, mut port: ChainPort) {
        let mut client = Client::new(self.accounts.gas, 1, port.cursor);
        let mut blocks = self.accounts.chain.blocks.subscribe();
        loop {
            while let Ok(command) = port.commands.try_recv() {
                client.command(command);
            }
            if self.poll(&mut client, &port).await.is_err() {
                return;
            }
            tokio::select! {
                command = port.commands.recv() => match command {
                    Some(command) => client.command(command),
                    None => return,
                },
                _ = blocks.changed() => {}
                () = tokio::time::sleep(TICK) => {}
            }
        }
    }

    async fn poll(&self, client: &mut Client, port: &ChainPort) -> Result<(), Stopped> {
        let Accounts { chain, gas: account, deposits, spent, .. } = &self.accounts;
        let now = Timestamp::now().0;
        let (mut events, head, channels) =
            chain.advance(|chain| (client.send(chain), chain.height(), client.touched(chain)));
        deposits.send_replace(client.waiting_deposits());
        let mut ours = Vec::new();
        if !channels.is_empty() {
            let (reply, answer) = oneshot::channel();
            port.inputs.send(ChainInput::Interest { channels, reply }).await?;
            ours = answer.await.map_err(|_| Stopped)?;
        }
        events.push(client.read_up_to(&chain.blocks.borrow(), head, now, ours));
        for event in events {
            port.inputs.send(ChainInput::Event(event)).await?;
        }
        let spent =
            std::mem::take(&mut *spent.lock().unwrap_or_else(std::sync::PoisonError::into_inner));
        if !spent.is_empty() {
            let (journal, reply) = (Default::default(), oneshot::channel().0);
            port.inputs.send(ChainInput::SaveJournal { journal, spent, reply }).await?;
        }
        let gas_balance = chain.balance(Address::ZERO, *account);
        self.health.send_replace(Health {
            caught_up: true,
            head,
            gas_balance,
            ..Health::default()
        });
        Ok(())
    }
}
