//! Open, pay, close and withdraw over a payer, a hub and a payee of any make.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};

use crate::{
    client::*,
    harness::*,
    party::{Kind, Party},
};

const DAY: u64 = 86_400;

pub struct Plot {
    /// Who opens each ledger. The other side closes the first, and the opener the second.
    pub leaders: [usize; 2],
    pub closer: usize,
    /// Our nodes are killed after each step, and stay down while go-nitro begins some.
    pub kills: bool,
}

pub struct Story {
    pub parties: [Party; 3],
}

/// go-nitro misreads the blocks of later forks, and acts only once more blocks have come.
pub async fn with_chain(test: impl AsyncFnOnce(&Net)) {
    let net = Net::with_anvil_flags(&["--hardfork", "shanghai"]).await;
    let mine = async {
        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            net.anvil.mine(1).await.unwrap();
        }
    };
    tokio::select! { () = mine => {}, () = test(&net) => {} }
}

pub async fn tell(kinds: [Kind; 3], Plot { leaders, closer, kills }: Plot) {
    with_chain(async |net| {
        let mut story = Story::start(net, kinds).await;
        let hops = [(leaders[0], 1 - leaders[0]), (leaders[1], 3 - leaders[1])];
        let mut ledgers = Vec::new();
        for (leader, follower) in hops {
            ledgers.push(story.open_ledger(leader, follower).await);
        }
        story.across_kill(kills, 0, async |_| {}).await;
        // At once, so that a leader of go-nitro's queues its proposals.
        let channels = join_all([(); 3].map(|()| story.open_channel())).await;
        for (amount, total) in [(1, "0x1"), (30, "0x1f"), (11, "0x2a")] {
            let payment = json!({ "Amount": amount, "Channel": channels[0] });
            let pay = async |api: &V1| drop(api.call("pay", payment).await);
            story.across_kill(kills && amount == 30, 0, pay).await;
            let read = || story.api(2).call("get_payment_channel", json!({ "Id": channels[0] }));
            until("the payment", read, |read| read["Balance"]["PaidSoFar"] == total).await;
        }
        let close = async |api: &V1| {
            for id in &channels {
                api.call("close_payment_channel", json!({ "ChannelId": id })).await;
            }
        };
        story.across_kill(kills, closer, close).await;
        for id in &channels {
            story.all_complete(&[0, 1, 2], &format!("VirtualDefund-{id}")).await;
        }
        story.across_kill(kills, 0, async |_| {}).await;
        for ((asker, other), id) in [(hops[0].1, hops[0].0), hops[1]].into_iter().zip(&ledgers) {
            let closing = story.api(asker).call("close_ledger_channel", json!({ "ChannelId": id }));
            story.all_complete(&[asker, other], &text(&closing.await)).await;
        }
        let gains = join_all(story.parties.iter().map(|party| net.gain(&party.node, ETH))).await;
        assert_eq!(gains, [-42, 0, 42]);
        assert_eq!(net.anvil.balance(ETH, net.network.adjudicator).await.unwrap(), Amount::ZERO);
        story.check_alive();
    })
    .await;
}

impl Story {
    /// The ends know only the hub.
    pub async fn start(net: &Net, [payer, hub, payee]: [Kind; 3]) -> Self {
        let hub = Party::start(net, "hub", hub, None).await;
        let boot = Some(hub.multiaddr.as_str());
        let (payer, payee) = tokio::join!(
            Party::start(net, "payer", payer, boot),
            Party::start(net, "payee", payee, boot)
        );
        let parties = [payer, hub, payee];
        join_all(parties.iter().map(Party::until_published)).await;
        Self { parties }
    }

    pub fn api(&self, party: usize) -> &V1 {
        &self.parties[party].api
    }

    pub fn address(&self, party: usize) -> Address {
        self.parties[party].node.address
    }

    pub async fn open_ledger(&self, leader: usize, follower: usize) -> String {
        let payload = opening(self.address(leader), self.address(follower), [DEPOSIT; 2], DAY);
        let started = self.api(leader).call("create_ledger_channel", payload).await;
        self.opened(&[leader, follower], started).await
    }

    pub async fn open_channel(&self) -> String {
        let mut payload = opening(self.address(0), self.address(2), [100, 0], DAY);
        payload["Intermediaries"] = json!([self.address(1)]);
        self.opened(&[0, 1, 2], self.api(0).call("create_payment_channel", payload).await).await
    }

    pub async fn close_channel(&self, closer: usize, id: &str) {
        let closing = self.api(closer).call("close_payment_channel", json!({ "ChannelId": id }));
        self.all_complete(&[0, 1, 2], &text(&closing.await)).await;
    }

    async fn opened(&self, parties: &[usize], started: Value) -> String {
        self.all_complete(parties, &text(&started["Id"])).await;
        text(&started["ChannelId"])
    }

    async fn all_complete(&self, parties: &[usize], objective: &str) {
        for party in parties {
            self.parties[*party].completes(objective).await;
        }
    }

    /// Has `actor` begin a step. With `kills`, our other nodes are down meanwhile, and an actor of
    /// ours is restarted just before.
    async fn across_kill(&mut self, kills: bool, actor: usize, step: impl AsyncFnOnce(&V1)) {
        let ours: Vec<_> = (0..3).filter(|at| kills && self.parties[*at].is_ours()).collect();
        for &at in &ours {
            // A line that was sent and not yet marked so is repeated, which go-nitro's memory
            // store does not survive once the ledger has opened.
            let node = &self.parties[at].node;
            let is_drained = |peers: &Vec<Peer>| peers.iter().all(|peer| peer.queued == 0);
            until("an empty queue", async || node.list_peers().await.unwrap(), is_drained).await;
        }
        for &at in &ours {
            self.parties[at].node.kill().await;
        }
        if ours.contains(&actor) {
            self.parties[actor].revive().await;
        }
        step(self.api(actor)).await;
        for at in ours.into_iter().filter(|at| *at != actor) {
            self.parties[at].revive().await;
        }
    }

    pub fn check_alive(&mut self) {
        self.parties.iter_mut().for_each(Party::check_alive);
    }
}
