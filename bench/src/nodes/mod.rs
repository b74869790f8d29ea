//! Our own payer, hub and payee, and their chain.

mod guardian;
mod node;
mod relay;

use std::process::Command;

use nitro_chain::tools::PAYMENT_APP;

use super::work::{Concurrency, DEPOSIT, PaymentPath, check};
use crate::prelude::*;

pub(super) use self::{guardian::Guardian, node::Node};

/// What each account starts with, in wei.
pub(super) const FUNDS: u64 = 10_000_000_000_000_000_000;

/// anvil with the contracts on it, and a directory for the nodes' data.
pub(super) struct Testbed {
    pub(super) anvil: Anvil,
    pub(super) network: Network,
    dir: PathBuf,
}

impl Testbed {
    pub(super) async fn start(dir: &Path) -> Result<Self> {
        let (anvil, artifacts) = (Anvil::start(&[]).await?, Artifacts::fetch().await?);
        let network = Network {
            chain_id: Anvil::CHAIN_ID,
            adjudicator: anvil.deploy(&artifacts.adjudicator).await?,
            consensus_app: anvil.deploy(&artifacts.consensus_app).await?,
            payment_app: anvil.deploy(PAYMENT_APP.creation).await?,
            takes_claims: true,
        };
        Ok(Self { anvil, network, dir: dir.into() })
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    /// `nitro run` or `nitro guardian` on this chain, with a key that this funds.
    async fn command(&self, name: &str, key: &Signer, data_dir: &Path) -> Result<Command> {
        self.anvil.set_balance(key.address(), FUNDS.into()).await?;
        let mut command = Command::new(std::env::current_exe()?);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("NITRO_KEY", const_hex::encode(*key.secret()));
        command.arg(name).arg("--data-dir").arg(data_dir);
        command.args(["--chain-url", &self.anvil.ws_url(), "--confirmations", "0"]);
        command.args(["--adjudicator", &self.network.adjudicator.to_string()]);
        command.args(["--consensus-app", &self.network.consensus_app.to_string()]);
        command.args(["--payment-app", &self.network.payment_app.to_string()]);
        Ok(command)
    }

    /// What an account holds, with what it has paid for gas added back.
    async fn worth(&self, owner: Address) -> Result<Amount> {
        let balance = self.anvil.balance(Address::ZERO, owner).await?;
        Ok(balance.saturating_add(self.anvil.fees_paid(owner).await?))
    }
}

pub(super) struct Nodes {
    pub(super) payer: Node,
    pub(super) hub: Node,
    pub(super) payee: Node,
    /// The payer's ledgers with the hub, then the payee's.
    ledgers: [Vec<ChannelId>; 2],
    /// All that the payer has paid the payee.
    pub(super) paid: Cell<u64>,
    /// All that the payer has been paid by others.
    pub(super) earned: Cell<u64>,
}

impl Nodes {
    /// Starts the three nodes, and opens this many ledgers on each side of the hub.
    pub(super) async fn start(
        testbed: &Testbed,
        ledgers: u64,
        delay: Option<Duration>,
    ) -> Result<Self> {
        let node = || Node::start(testbed, delay);
        let (payer, hub, payee) = tokio::try_join!(node(), node(), node())?;
        let link = async |left: &Node, right: &Node| {
            left.connect(right).await?;
            try_join_all((0..ledgers).map(|_| left.open_ledger(right))).await
        };
        let ledgers = tokio::try_join!(link(&payer, &hub), link(&hub, &payee))?.into();
        let nodes = Self { payer, hub, payee, ledgers, paid: 0.into(), earned: 0.into() };
        // Warm up: the payer's first channel includes finding the payee.
        let channel = nodes.open().await?;
        nodes.pay(channel).await?;
        nodes.close(channel).await?;
        Ok(nodes)
    }

    /// Restarts each in turn, and gives the longest time that one took to be healthy again.
    pub(super) async fn restart(&mut self) -> Result<Duration> {
        let mut longest = Duration::ZERO;
        for node in [&mut self.payer, &mut self.hub, &mut self.payee] {
            let start = std::time::Instant::now();
            node.restart().await?;
            longest = longest.max(start.elapsed());
        }
        self.payer.connect(&self.hub).await?;
        self.hub.connect(&self.payee).await?;
        self.payer.connect(&self.payee).await?;
        Ok(longest)
    }

    /// Closes every ledger, and checks each account on chain.
    pub(super) async fn close_and_audit(self, testbed: &Testbed) -> Result<()> {
        let sides = [&self.payer, &self.payee].into_iter().zip(&self.ledgers);
        let ledgers = sides.flat_map(|(end, ids)| ids.iter().map(move |id| (end, *id)));
        try_join_all(ledgers.map(|(end, id)| async move {
            end.finish(end.close_ledger_channel(CloseChannel::new(id)).await?).await
        }))
        .await?;
        let (paid, earned) = (self.paid.get(), self.earned.get());
        for (name, node, expected) in [
            ("the payer's account", &self.payer, FUNDS + earned - paid),
            ("the hub's account", &self.hub, FUNDS),
            ("the payee's account", &self.payee, FUNDS + paid),
        ] {
            check(name, testbed.worth(node.address).await?, expected.into())?;
        }
        Ok(())
    }
}

impl PaymentPath for Nodes {
    /// One payer behind a hub may hold 56 of the 64 places in the payee's ledger.
    const CONCURRENCY: Concurrency =
        Concurrency { payments: 1024, vouchers: 1024, cycles: 56, most_payments: u64::MAX };

    fn pids(&self) -> Vec<u32> {
        vec![self.payer.pid(), self.hub.pid(), self.payee.pid()]
    }

    async fn open(&self) -> Result<ChannelId> {
        self.payer.open_channel(&[self.hub.address], &self.payee).await
    }

    async fn pay(&self, channel: ChannelId) -> Result<()> {
        self.payer.pay(Pay::new(channel).amount(1).wait_for_payee(true)).await?;
        self.paid.set(self.paid.get() + 1);
        Ok(())
    }

    async fn carry_voucher(&self, channel: ChannelId) -> Result<()> {
        let voucher = self.payer.create_voucher(CreateVoucher::new(channel, 1.into())).await?;
        self.payee.receive_voucher(voucher.into()).await?;
        self.paid.set(self.paid.get() + 1);
        Ok(())
    }

    async fn close(&self, channel: ChannelId) -> Result<()> {
        let started = self.payer.close_payment_channel(CloseChannel::new(channel)).await?;
        self.payer.finish(started).await?;
        tokio::try_join!(self.hub.finish(started), self.payee.finish(started)).map(drop)
    }

    async fn received(&self, channel: ChannelId) -> Result<Amount> {
        Ok(self.payee.get_payment_channel(GetChannel::new(channel)).await?.paid)
    }

    /// Channels that are still open were never paid on, so what they lock counts for the paying
    /// side.
    async fn audit(&self) -> Result<()> {
        let hops = [(&self.payer, &self.hub), (&self.hub, &self.payee)];
        for ((left, right), ids) in hops.into_iter().zip(&self.ledgers) {
            let (mut kept, mut gained) = (Amount::ZERO, Amount::ZERO);
            for id in ids {
                let ledger = left.get_ledger_channel(GetChannel::new(*id)).await?;
                kept = Amount::saturating_sum([kept, ledger.my_balance, ledger.locked]);
                let ledger = right.get_ledger_channel(GetChannel::new(*id)).await?;
                gained = gained.saturating_add(ledger.my_balance);
            }
            let (deposited, paid) = (DEPOSIT * ids.len() as u64, self.paid.get());
            check("the paying side of a hop", kept, (deposited - paid).into())?;
            check("the paid side of a hop", gained, (deposited + paid).into())?;
        }
        Ok(())
    }
}
