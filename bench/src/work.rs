//! The rows of the speed table, the same for either kind of node. Every payment is of 1 wei.

use super::{
    load::{Load, Sample},
    process,
};
use crate::prelude::*;

/// What each side deposits into each ledger, in wei.
pub(super) const DEPOSIT: u64 = 1_000_000_000_000_000;
/// What each payment channel holds.
pub(super) const CAPACITY: u64 = 1_000_000_000;
const CHANNELS: usize = 8;

/// A payer, a hub and a payee, with ledgers between them.
pub(super) trait PaymentPath {
    const CONCURRENCY: Concurrency;

    fn pids(&self) -> Vec<u32>;

    /// Returns once the channel can be paid on.
    async fn open(&self) -> Result<ChannelId>;

    /// Returns once the payee has stored the payment.
    async fn pay(&self, channel: ChannelId) -> Result<()>;

    /// Has the payer sign a voucher, and takes it to the payee.
    async fn carry_voucher(&self, channel: ChannelId) -> Result<()>;

    /// Returns once all three have closed it.
    async fn close(&self, channel: ChannelId) -> Result<()>;

    /// What the payee says that it has been paid.
    async fn received(&self, channel: ChannelId) -> Result<Amount>;

    /// Checks the ledgers against the payments made, once their channels have closed.
    async fn audit(&self) -> Result<()>;
}

/// How many operations a kind of node is given at once.
pub(super) struct Concurrency {
    pub(super) payments: usize,
    pub(super) vouchers: usize,
    pub(super) cycles: usize,
    /// The most payments that one measurement may make.
    pub(super) most_payments: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Work {
    Payments,
    Vouchers,
    Cycles,
    FirstPayment,
    OnePayment,
}

impl Work {
    pub(super) const ALL: [Self; 5] =
        [Self::Payments, Self::Vouchers, Self::Cycles, Self::FirstPayment, Self::OnePayment];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Payments => "Payments stored at the payee",
            Self::Vouchers => "Vouchers, each signed and checked",
            Self::Cycles => "Open, pay, close through a hub",
            Self::FirstPayment => "Time to first payment",
            Self::OnePayment => "One payment at a time",
        }
    }

    /// Whether it is judged by its time rather than by its rate.
    pub(super) fn is_latency(self) -> bool {
        matches!(self, Self::FirstPayment | Self::OnePayment)
    }

    pub(super) async fn measure<L: PaymentPath>(self, path: &L, time: Duration) -> Result<Sample> {
        let paying = |in_flight| Load { in_flight, count: L::CONCURRENCY.most_payments, time };
        let sample = match self {
            Self::Payments => payments(path, paying(L::CONCURRENCY.payments)).await?,
            Self::OnePayment => payments(path, paying(1)).await?,
            Self::Vouchers => {
                let load = Load::timed(L::CONCURRENCY.vouchers, time);
                on_channels(path, load, async |id| path.carry_voucher(id).await).await?
            }
            Self::Cycles => cycles(path, paying(L::CONCURRENCY.cycles)).await?,
            Self::FirstPayment => first_payments(path, paying(1)).await?,
        };
        path.audit().await?;
        Ok(sample)
    }
}

pub(super) async fn payments(path: &impl PaymentPath, load: Load) -> Result<Sample> {
    on_channels(path, load, async |id| path.pay(id).await).await
}

pub(super) async fn cycles(path: &impl PaymentPath, load: Load) -> Result<Sample> {
    let cycle = async |_| path.close(open_and_pay(path).await?).await;
    load.run(&path.pids(), cycle).await
}

async fn open_and_pay(path: &impl PaymentPath) -> Result<ChannelId> {
    let channel = path.open().await?;
    path.pay(channel).await.map(|()| channel)
}

/// Each channel is closed before the next is asked for, off the clock.
async fn first_payments(path: &impl PaymentPath, load: Load) -> Result<Sample> {
    let times = RefCell::new(Vec::new());
    let timed = async |_| {
        let start = Instant::now();
        let channel = open_and_pay(path).await?;
        times.borrow_mut().push(start.elapsed());
        path.close(channel).await
    };
    load.run(&[], timed).await?;
    let times = times.take();
    let elapsed = times.iter().sum();
    // The system counts CPU time too coarsely to leave the closes out of it.
    Sample::of(1, times, elapsed, None)
}

/// Spreads the callers over new channels, and checks that the payee holds all that they paid.
async fn on_channels(
    path: &impl PaymentPath,
    load: Load,
    pay: impl AsyncFn(ChannelId) -> Result<()>,
) -> Result<Sample> {
    let mut channels = Vec::new();
    for _ in 0..CHANNELS.min(load.in_flight) {
        channels.push((open_and_pay(path).await?, Cell::new(1)));
    }
    let counted = async |caller: usize| {
        let (id, paid) = &channels[caller % channels.len()];
        paid.set(paid.get() + 1);
        pay(*id).await
    };
    let sample = load.run(&path.pids(), counted).await?;
    for (id, paid) in &channels {
        check("the payee's channel", path.received(*id).await?, paid.get().into())?;
    }
    try_join_all(channels.iter().map(|(id, _)| path.close(*id))).await?;
    Ok(sample)
}

pub(super) fn check(what: &str, found: Amount, expected: Amount) -> Result<()> {
    ensure!(found == expected, "the balances do not add up: {what} has {found}, not {expected}");
    Ok(())
}

/// The peak memory of the path's largest node, in bytes.
pub(super) fn memory(path: &impl PaymentPath) -> Option<u64> {
    process::peak_memory(&path.pids())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A path whose payee loses one payment.
    struct Leaky(Cell<u64>);

    impl PaymentPath for Leaky {
        const CONCURRENCY: Concurrency =
            Concurrency { payments: 1, vouchers: 1, cycles: 1, most_payments: 9 };

        fn pids(&self) -> Vec<u32> {
            Vec::new()
        }

        async fn open(&self) -> anyhow::Result<ChannelId> {
            Ok(ChannelId::ZERO)
        }

        async fn pay(&self, _: ChannelId) -> anyhow::Result<()> {
            self.0.set(self.0.get() + 1);
            Ok(())
        }

        async fn carry_voucher(&self, channel: ChannelId) -> anyhow::Result<()> {
            self.pay(channel).await
        }

        async fn close(&self, _: ChannelId) -> anyhow::Result<()> {
            Ok(())
        }

        async fn received(&self, _: ChannelId) -> anyhow::Result<Amount> {
            Ok((self.0.get() - 1).into())
        }

        async fn audit(&self) -> anyhow::Result<()> {
            Ok(())
        }
    }

    #[tokio::test]
    async fn a_lost_payment_fails_the_measurement() {
        let path = Leaky(Cell::new(0));
        let error = Work::Payments.measure(&path, Duration::MAX).await.unwrap_err();
        assert!(error.to_string().ends_with("the payee's channel has 9, not 10"), "{error}");
    }
}
