//! Work that a payer keeps up while nodes stop and start, and the audit of all that it was told.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::try_join_all;
use tokio::{sync::watch, task::JoinSet};

use crate::harness::*;

/// Payments in flight on the main channel. Every other worker waits for the payee.
const WORKERS: usize = 16;

/// What the payer has acknowledged.
#[derive(Debug, Default)]
struct Told {
    /// By worker. A payment's key is its worker and this count, so an unanswered one is retried.
    payments: [u64; WORKERS],
    paid: Amount,
    paid_at_payee: Amount,
    /// The short-lived channels, and what was paid in each.
    channels: BTreeMap<ChannelId, Amount>,
}

/// Pays in one channel, and meanwhile opens, pays in and closes others.
#[derive(Clone)]
pub struct Load {
    channel: ChannelId,
    path: Vec<Address>,
    told: Arc<watch::Sender<Told>>,
}

/// The load on one connection. A worker ends when the payer stops or dies.
pub struct Running(JoinSet<Result<(), Error>>);

impl Load {
    pub async fn new(line: &Line) -> Self {
        let channel = line.open_channel(DEPOSIT * 9 / 10).await;
        let path = line.nodes[1..].iter().map(|node| node.address).collect();
        Self { channel, path, told: Arc::default() }
    }

    /// Returns once the payee has stored `payments` more.
    pub async fn run(&self, payer: &Client, payments: u64) -> Running {
        let at_payee = |told: &Told| told.payments.iter().skip(1).step_by(2).sum::<u64>();
        let goal = at_payee(&self.told.borrow()) + payments;
        let mut workers = JoinSet::new();
        for worker in 0..=WORKERS {
            let (load, payer) = (self.clone(), payer.clone());
            workers.spawn(async move {
                loop {
                    match worker {
                        WORKERS => load.churn(&payer).await?,
                        _ => load.pay(&payer, worker).await?,
                    }
                }
            });
        }
        let mut told = self.told.subscribe();
        tokio::select! {
            _ = within("payments", told.wait_for(|told| at_payee(told) >= goal)) => {}
            end = workers.join_next() => panic!("the load ended: {end:?}"),
        }
        Running(workers)
    }

    async fn pay(&self, payer: &Client, worker: usize) -> Result<(), Error> {
        let key = format!("{worker}-{}", self.told.borrow().payments[worker]);
        let waits = worker % 2 == 1;
        let params = Pay::new(self.channel).amount(1).wait_for_payee(waits).idempotency_key(key);
        let Paid { paid, .. } = match payer.pay(params).await {
            Err(error) if error.kind() == Some(ErrorKind::NotConfirmed) => return Ok(()),
            answer => answer?,
        };
        self.told.send_modify(|told| {
            told.payments[worker] += 1;
            told.paid = told.paid.max(paid);
            if waits {
                told.paid_at_payee = told.paid_at_payee.max(paid);
            }
        });
        Ok(())
    }

    /// Finishes what an interrupted round left, and opens the next channel.
    async fn churn(&self, payer: &Client) -> Result<(), Error> {
        let wait = |id| payer.wait_objective(WaitObjective::new(id));
        let running = payer.list_objectives(List::new().status(ObjectiveStatus::Running)).await?;
        for objective in running.items {
            wait(objective.objective_id).await?;
        }
        let open = payer.list_payment_channels(List::new().status(ChannelStatus::Open)).await?;
        for id in open.items.iter().map(|open| open.channel_id).filter(|id| *id != self.channel) {
            let Paid { paid, .. } = payer.pay(Pay::new(id).total(3)).await?;
            self.told.send_modify(|told| _ = told.channels.insert(id, paid));
            payer.close_payment_channel(CloseChannel::new(id)).await?;
        }
        let (payee, hubs) = self.path.split_last().unwrap();
        let params = CreatePaymentChannel::new(*payee, 10.into()).intermediaries(hubs);
        let id = payer.create_payment_channel(params).await?.channel_id;
        self.told.send_modify(|told| _ = told.channels.insert(id, Amount::ZERO));
        Ok(())
    }

    /// Holds that both ends still have what was acknowledged.
    pub async fn check(&self, line: &Line) {
        let (paid, at_payee) = (self.told.borrow().paid, self.told.borrow().paid_at_payee);
        assert!(line.payer().channel(self.channel).await.paid >= paid, "the payer forgot");
        assert!(line.payee().channel(self.channel).await.paid >= at_payee, "the payee forgot");
    }

    /// Holds that every objective completes, and that the chain pays out each payment once.
    pub async fn audit(&self, net: &Net, line: &Line) {
        let payer = line.payer();
        try_join_all((0..WORKERS).map(|worker| self.pay(payer, worker))).await.unwrap();
        let payments: u64 = self.told.borrow().payments.iter().sum();
        assert_eq!(payer.channel(self.channel).await.paid, payments.into());

        until_idle(line).await;
        let open = payer.list_payment_channels(List::new().status(ChannelStatus::Open)).await;
        for channel in open.unwrap().items {
            line.close_channel(0, channel.channel_id).await;
        }
        until_idle(line).await;
        let channels = self.told.borrow().channels.clone();
        for (id, paid) in &channels {
            let channel = line.payee().channel(*id).await;
            assert!(
                channel.status == ChannelStatus::Complete && channel.paid >= *paid,
                "{channel:?}"
            );
        }
        assert!(!channels.is_empty());

        let total = total_paid(payer).await;
        assert_eq!(total_paid(line.payee()).await, total);
        line.close_ledgers().await;
        assert_eq!(line.gains(net).await, [-total, 0, total]);
        println!("{payments} payments and {} channels add up", channels.len());
    }
}

impl Running {
    /// Holds that no call failed but for a stopped payer.
    pub async fn end(mut self) {
        self.0.abort_all();
        while let Some(end) = self.0.join_next().await {
            match end {
                Ok(Err(Error::Connection(_))) => {}
                Ok(end) => assert_eq!(end.unwrap_err().kind(), Some(ErrorKind::ShuttingDown)),
                Err(error) => assert!(error.is_cancelled(), "{error}"),
            }
        }
    }
}

async fn until_idle(line: &Line) {
    for node in &line.nodes {
        let with = async |status| node.list_objectives(List::new().status(status)).await.unwrap();
        let what = format!("{}'s objectives to end", node.name);
        until(&what, || with(ObjectiveStatus::Running), |page| page.items.is_empty()).await;
        assert_eq!(with(ObjectiveStatus::Failed).await.items, [], "{}", node.name);
    }
}

async fn total_paid(node: &Node) -> i128 {
    let (mut total, mut params) = (0, List::new());
    loop {
        let page = node.list_payment_channels(params.clone()).await.unwrap();
        total += page.items.iter().map(|channel| int(channel.paid)).sum::<i128>();
        let Some(next) = page.next else { return total };
        params = params.after(next);
    }
}
