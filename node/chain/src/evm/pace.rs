//! How often the client asks, and what that costs.
//!
//! A defence has hours, so an idle node polls slowly. Only work in flight is followed closely,
//! and less so the longer nothing happens.

use std::time::Duration;

use tokio::time::Instant;

use super::{Context, reader::batches_per_poll};

/// Between an idle node's polls on a public chain.
pub const DEFAULT_POLL: Duration = Duration::from_secs(30);
const POLLS_PER_SCAN: u32 = 10;
const POLLS_PER_GAS_READING: u32 = 20;

#[derive(Debug, Clone, Copy)]
pub(super) struct Pace {
    /// Between polls just after something has happened.
    pub busy: Duration,
    pub idle: Duration,
    /// The least time between polls, however fast blocks and commands come.
    pub least: Duration,
    /// Between tries of what failed.
    pub retry: Duration,
    /// Between searches of the logs while no live channel changes.
    pub scan: Duration,
    /// Between an idle node's readings of its gas balance.
    pub gas: Duration,
}

impl Pace {
    pub(super) fn of(context: &Context) -> Self {
        const SECOND: Duration = Duration::from_secs(1);
        if context.is_development() {
            let millis = [50, 250, 0, 1000, 0, 1000];
            let [busy, idle, least, retry, scan, gas] = millis.map(Duration::from_millis);
            return Self { busy, idle, least, retry, scan, gas };
        }
        let block_time = crate::chains::of(context.network.chain_id).block_time;
        let idle = context.poll;
        Self {
            busy: block_time.clamp(SECOND, 4 * SECOND).min(idle),
            idle,
            least: SECOND.min(idle),
            retry: (15 * SECOND).min(idle),
            // Half a poll less, or a poll that comes a moment early would put these off to the next.
            scan: POLLS_PER_SCAN * idle - idle / 2,
            gas: POLLS_PER_GAS_READING * idle - idle / 2,
        }
    }

    /// Between polls while work is in flight and nothing has happened for `calm`.
    pub(super) fn after(&self, calm: Duration) -> Duration {
        (calm / 8).clamp(self.busy, self.idle)
    }
}

/// Bounds how often something costly is done, so that no peer can use up a provider's plan.
pub(super) struct Allowance {
    interval: Duration,
    burst: u32,
    /// When all that has been taken will have been earned back.
    full_at: Instant,
}

impl Allowance {
    /// Allows `burst` at once, and one more in each `interval`.
    pub(super) fn new(burst: u32, interval: Duration) -> Self {
        Self { interval, burst, full_at: Instant::now() }
    }

    pub(super) fn has_room(&self) -> bool {
        self.full_at <= Instant::now() + self.burst * self.interval
    }

    pub(super) fn take(&mut self) -> bool {
        let has_room = self.has_room();
        if has_room {
            self.full_at = self.full_at.max(Instant::now()) + self.interval;
        }
        has_room
    }
}

/// Requests to a provider, and their price in Infura's credits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub requests: u64,
    pub credits: u64,
}

impl Usage {
    pub fn add(&mut self, method: &str, requests: u64) {
        self.requests += requests;
        self.credits += requests * if method == "eth_getLogs" { 255 } else { 80 };
    }
}

/// The most that an idle node with this many live channels asks of its first provider in a day, at the
/// default pace on a public chain.
pub fn daily_requests(live_channels: usize) -> Usage {
    let polls = 24 * 3600 / DEFAULT_POLL.as_secs();
    let (batches, needs_logs) = batches_per_poll(live_channels);
    let scans = if needs_logs { polls } else { polls / u64::from(POLLS_PER_SCAN) };
    let mut usage = Usage::default();
    usage.add("eth_getBlockByNumber", polls + 2 * scans);
    usage.add("eth_call", polls * batches as u64);
    usage.add("eth_getLogs", scans);
    // The balance, the tip, and on an OP Stack chain up to three readings of the data fee.
    usage.add("eth_getBalance", 5 * polls / u64::from(POLLS_PER_GAS_READING));
    usage
}
