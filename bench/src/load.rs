//! Keeps a number of operations in flight, and times each.

use futures::{TryStreamExt, stream::FuturesUnordered};

use super::process;
use crate::prelude::*;

/// How long anything may take before the benchmark gives up on it.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

/// A load, which ends after `count` operations or after `time`, whichever comes first.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub(super) in_flight: usize,
    pub(super) count: u64,
    pub(super) time: Duration,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub(super) in_flight: usize,
    /// Operations a second.
    pub(super) rate: f64,
    pub(super) p50: Duration,
    pub(super) p99: Duration,
    /// The CPU time of one operation, in the nodes and the client together.
    pub(super) cpu: Option<Duration>,
}

impl Load {
    pub(super) fn timed(in_flight: usize, time: Duration) -> Self {
        Self { in_flight, count: u64::MAX, time }
    }

    pub(super) fn counted(in_flight: usize, count: u64) -> Self {
        Self { in_flight, count, time: Duration::MAX }
    }

    /// Each caller, known by its number, starts an operation when its last has ended.
    pub(super) async fn run(
        self,
        pids: &[u32],
        operation: impl AsyncFn(usize) -> Result<()>,
    ) -> Result<Sample> {
        let (begun, times) = (Cell::new(0), RefCell::new(Vec::new()));
        let (cpu, start) = (process::cpu_time(pids), Instant::now());
        let caller = async |number| {
            let mut last = Instant::now();
            while begun.get() < self.count && (begun.get() == 0 || last - start < self.time) {
                begun.set(begun.get() + 1);
                operation(number).await?;
                let now = Instant::now();
                times.borrow_mut().push(now - std::mem::replace(&mut last, now));
            }
            anyhow::Ok(())
        };
        let callers: FuturesUnordered<_> = (0..self.in_flight).map(caller).collect();
        // One stall detector serves all callers, since a timer for each call would add to the
        // measured cost.
        let stalled = async {
            let mut seen = None;
            while seen.replace(begun.get()) != Some(begun.get()) {
                tokio::time::sleep(PATIENCE).await;
            }
        };
        tokio::select! {
            // tokio makes a task yield after 128 operations. All callers share this task, so each
            // one that was woken after that would be polled in vain.
            done = tokio::task::unconstrained(callers.try_collect::<()>()) => done?,
            () = stalled => anyhow::bail!("no operation has ended for {PATIENCE:?}"),
        }
        let elapsed = start.elapsed();
        let cpu = process::cpu_time(pids).zip(cpu).map(|(end, start)| end.saturating_sub(start));
        Sample::of(self.in_flight, times.take(), elapsed, cpu)
    }
}

impl Sample {
    pub(super) fn of(
        in_flight: usize,
        mut times: Vec<Duration>,
        elapsed: Duration,
        cpu: Option<Duration>,
    ) -> Result<Self> {
        times.sort_unstable();
        let count = times.len();
        let percentile = |share: usize| {
            let rank = (count * share).div_ceil(100).saturating_sub(1);
            times.get(rank).copied().context("nothing was measured")
        };
        Ok(Self {
            in_flight,
            rate: count as f64 / elapsed.as_secs_f64(),
            p50: percentile(50)?,
            p99: percentile(99)?,
            cpu: cpu.map(|cpu| cpu.div_f64(count as f64)),
        })
    }
}

/// The round with the median rate, or the slower of the middle two.
pub(super) fn median(mut rounds: Vec<Sample>) -> Option<Sample> {
    rounds.sort_by(|a, b| b.rate.total_cmp(&a.rate));
    rounds.get(rounds.len() / 2).copied()
}

/// Asks again and again until there is an answer.
pub(super) async fn until<T>(
    what: &str,
    mut ask: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let answer = async {
        loop {
            if let Some(answer) = ask().await? {
                return Ok(answer);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, answer).await.with_context(|| format!("waiting for {what}"))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let times = (1..=200).rev().map(Duration::from_millis).collect();
        let second = Duration::from_secs(1);
        let sample = Sample::of(1, times, 2 * second, Some(second)).unwrap();
        assert_eq!((sample.p50.as_millis(), sample.p99.as_millis()), (100, 198));
        assert_eq!((sample.rate, sample.cpu), (100.0, Some(Duration::from_millis(5))));
        assert!(Sample::of(1, Vec::new(), second, None).is_err());
    }
}
