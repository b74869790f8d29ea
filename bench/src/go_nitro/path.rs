//! A payer, a hub and a payee of go-nitro's.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{GoNitro, node::Node};
use crate::{
    prelude::*,
    work::{CAPACITY, Concurrency, DEPOSIT, PaymentPath, check},
};

/// go-nitro acts on a deposit two blocks later.
const BLOCK_TIME: Duration = Duration::from_millis(50);
/// Its nodes publish their addresses to each other after they have connected, and do not say when.
const DISCOVERY: Duration = Duration::from_millis(500);

pub(super) struct Nodes {
    payer: Node,
    hub: Node,
    payee: Node,
    ledgers: [ChannelId; 2],
    paid: Cell<u64>,
    totals: RefCell<HashMap<ChannelId, u64>>,
}

/// Asks `from` for a channel, with these shares for itself and for `to`.
async fn create(
    method: &str,
    [from, to]: [&Node; 2],
    hubs: &[Address],
    shares: [u64; 2],
) -> Result<ChannelId> {
    #[derive(Deserialize)]
    struct Created {
        #[serde(rename = "ChannelId")]
        channel: ChannelId,
    }

    let allocations = [(from, shares[0]), (to, shares[1])]
        .map(|(node, amount)| json!({ "Destination": node.address.to_word(), "Amount": amount }));
    let request = json!({
        "CounterParty": to.address,
        "Intermediaries": hubs,
        "ChallengeDuration": 86_400,
        "Outcome": [{ "Asset": Address::ZERO, "Allocations": allocations }],
    });
    Ok(from.call::<Created>(method, request).await?.channel)
}

async fn balance(node: &Node, method: &str, id: ChannelId, field: &str) -> Result<Amount> {
    let channel: Value = node.call(method, json!({ "Id": id })).await?;
    Ok(Amount::deserialize(&channel["Balance"][field])?)
}

impl Nodes {
    pub(super) async fn start(go: &GoNitro) -> Result<Self> {
        let hub = Node::start(go, None).await?;
        let end = || Node::start(go, Some(&hub));
        let (payer, payee) = tokio::try_join!(end(), end())?;
        tokio::time::sleep(DISCOVERY).await;
        let link = async |pair: [&Node; 2]| {
            let id = create("create_ledger_channel", pair, &[], [DEPOSIT; 2]).await?;
            for node in pair {
                node.completed("DirectFunding", id).await?;
            }
            anyhow::Ok(id)
        };
        let links =
            async { anyhow::Ok([link([&payer, &hub]).await?, link([&hub, &payee]).await?]) };
        let mine = async {
            loop {
                tokio::time::sleep(BLOCK_TIME).await;
                if let Err(error) = go.anvil.mine(1).await {
                    return error;
                }
            }
        };
        let ledgers = tokio::select! {
            ledgers = links => ledgers?,
            error = mine => return Err(error.into()),
        };
        let nodes = Self { payer, hub, payee, ledgers, paid: 0.into(), totals: RefCell::default() };
        let channel = nodes.open().await?;
        nodes.pay(channel).await?;
        nodes.close(channel).await?;
        Ok(nodes)
    }

    /// Counts a payment, and gives the channel's total with it.
    fn count(&self, channel: ChannelId) -> u64 {
        self.paid.set(self.paid.get() + 1);
        *self.totals.borrow_mut().entry(channel).and_modify(|total| *total += 1).or_insert(1)
    }
}

impl PaymentPath for Nodes {
    /// A payee freezes at its 1,001st voucher from a peer, and a channel takes one caller of
    /// `create_voucher` at a time.
    const CONCURRENCY: Concurrency =
        Concurrency { payments: 32, vouchers: 8, cycles: 16, most_payments: 960 };

    fn pids(&self) -> Vec<u32> {
        [&self.payer, &self.hub, &self.payee].map(|node| node.process.pid()).into()
    }

    async fn open(&self) -> Result<ChannelId> {
        let (ends, hubs) = ([&self.payer, &self.payee], [self.hub.address]);
        let id = create("create_payment_channel", ends, &hubs, [CAPACITY, 0]).await?;
        for end in ends {
            end.completed("VirtualFund", id).await?;
        }
        Ok(id)
    }

    async fn pay(&self, channel: ChannelId) -> Result<()> {
        let total = self.count(channel);
        self.payer.call::<Value>("pay", json!({ "Channel": channel, "Amount": 1 })).await?;
        self.payee.reached(&channel.to_string(), total).await
    }

    async fn carry_voucher(&self, channel: ChannelId) -> Result<()> {
        self.count(channel);
        let payment = json!({ "Channel": channel, "Amount": 1 });
        let voucher: Box<RawValue> = self.payer.call("create_voucher", payment).await?;
        self.payee.call::<Value>("receive_voucher", voucher).await.map(drop)
    }

    async fn close(&self, channel: ChannelId) -> Result<()> {
        // A hub panics at the close of a channel that it has yet to see open.
        self.hub.completed("VirtualFund", channel).await?;
        self.payer.call::<Value>("close_payment_channel", json!({ "ChannelId": channel })).await?;
        for node in [&self.payer, &self.hub, &self.payee] {
            node.completed("VirtualDefund", channel).await?;
        }
        Ok(())
    }

    async fn received(&self, channel: ChannelId) -> Result<Amount> {
        balance(&self.payee, "get_payment_channel", channel, "PaidSoFar").await
    }

    async fn audit(&self) -> Result<()> {
        let paid = self.paid.get();
        let ends = [(&self.payer, DEPOSIT - paid), (&self.payee, DEPOSIT + paid)];
        for ((node, expected), id) in ends.into_iter().zip(self.ledgers) {
            let found = balance(node, "get_ledger_channel", id, "MyBalance").await?;
            check("a ledger of go-nitro's", found, expected.into())?;
        }
        Ok(())
    }
}
