//! Recovers the states and outcomes that others showed to the adjudicator.
//!
//! Only a challenge logs its state. The rest comes from the call behind a log. A call that cannot
//! be found never holds an update back, or a transaction too large to trace would blind the node:
//! it is looked for again, also after a restart, and reported when it turns up.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use ethers_core::types::Bytes;
use futures::{StreamExt, stream};
use nitro_engine::Stopped;
use nitro_protocols::{
    Address, ChannelId, Hash,
    adjudicator::{Call, Evidence, Recorded, Support},
};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Live, pages::Log, trace::trace};
use crate::{
    effects,
    evm::{
        Context,
        abi::{self, Event},
        eth::PARALLEL,
        port::Engine,
    },
};

pub(super) const PART: &str = "unsolved";
/// Searches for one transaction's calls after each start. The pause between them doubles.
const SEARCHES: u32 = 10;
/// Confirmed transactions whose calls are still looked for.
const MOST_OVERDUE: usize = 256;
/// So that one cheat cannot crowd out the other channels.
const MOST_OVERDUE_PER_CHANNEL: usize = 8;

const LONGEST_TRACE: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
struct Transaction {
    to: Option<Address>,
    #[serde(default)]
    input: Bytes,
}

/// What one transaction did to one channel.
struct Case {
    logs: Vec<Log>,
    evidence: Vec<Evidence>,
    /// The engine has yet to hear of `evidence`.
    is_untold: bool,
    is_solved: bool,
    searches: u32,
    next_search: Instant,
    /// The transaction's input, and its trace, which goes on arriving while the client does other work.
    tracing: Option<(Bytes, AbortOnDropHandle<Option<Vec<Call>>>)>,
    /// The cursor has passed it.
    is_overdue: bool,
}

/// A channel, the hash of a block and a transaction in it.
type Key = (ChannelId, Hash, Hash);

fn key(log: &Log) -> Key {
    (log.channel, log.block_hash, log.transaction)
}

pub(super) struct Inquiry<'a> {
    context: &'a Context,
    pause: Duration,
    cases: BTreeMap<Key, Case>,
    saved: Vec<Key>,
}

impl<'a> Inquiry<'a> {
    pub(super) fn new(context: &'a Context, engine: &mut Engine, pause: Duration) -> Self {
        let stored = engine.load::<Vec<Vec<Log>>>(PART).into_iter();
        let cases: BTreeMap<_, _> =
            stored.filter_map(|logs| Some((key(logs.first()?), Case::new(logs)))).collect();
        Self { context, pause, saved: cases.keys().copied().collect(), cases }
    }

    pub(super) fn is_due(&self) -> bool {
        self.cases.values().any(Case::is_due)
    }

    /// A hidden call matters only while the engine cannot do without it.
    pub(super) fn problem(&self, live: &Live) -> Option<String> {
        let mut unsolved = self.cases.iter().filter(|(_, case)| !case.is_solved);
        let ((channel, _, transaction), _) = unsolved
            .find(|((channel, ..), _)| live.get(channel).is_some_and(|it| it.lacks_evidence))?;
        Some(format!(
            "cannot see what transaction {transaction} did to channel {channel}: that needs a \
             provider with debug_traceTransaction or trace_transaction, over HTTP if the trace \
             exceeds 32 MiB"
        ))
    }

    /// Looks for the calls behind `logs`. Names the channels with late evidence to report.
    pub(super) async fn pursue(&mut self, logs: &[Log]) -> Vec<(ChannelId, Address)> {
        let mut current = BTreeMap::<_, Vec<_>>::new();
        for log in logs.iter().filter(|log| needs_call(log)) {
            current.entry(key(log)).or_default().push(log.clone());
        }
        self.cases.retain(|key, case| case.is_overdue || current.contains_key(key));
        for (key, logs) in current {
            self.cases.entry(key).or_insert_with(|| Case::new(logs)).is_overdue = false;
        }
        let due = self.cases.values_mut().filter(|case| case.is_due());
        let searches: Vec<_> = due.map(|case| case.search(self.context, self.pause)).collect();
        let searches = stream::iter(searches).buffer_unordered(PARALLEL);
        searches.take_until(sleep(self.context.provider.timeout())).count().await;

        let late = self.cases.values().filter(|case| case.is_overdue && case.is_untold);
        late.map(|case| (case.logs[0].channel, case.logs[0].asset)).collect()
    }

    /// For a channel with these logs after the cursor, oldest first.
    pub(super) fn evidence(&self, channel: ChannelId, logs: &[&Log]) -> Vec<Evidence> {
        let all = (channel, Hash::ZERO, Hash::ZERO)..=(channel, Hash([255; 32]), Hash([255; 32]));
        let mut late: Vec<_> = self.cases.range(all).map(|(_, case)| case).collect();
        late.retain(|case| case.is_overdue);
        late.sort_by_key(|case| case.logs[0].block);
        let mut evidence: Vec<_> = late.iter().flat_map(|case| case.evidence.clone()).collect();
        for logs in logs.chunk_by(|a, b| key(a) == key(b)) {
            evidence.extend(logs.iter().filter_map(|log| match &log.event {
                Event::Challenged(support) => support.as_deref().cloned().map(Evidence::State),
                _ => None,
            }));
            let case = self.cases.get(&key(logs[0]));
            evidence.extend(case.iter().flat_map(|case| case.evidence.clone()));
        }
        evidence
    }

    /// Stores the cases that a restart from `cursor` would not come upon, and moves past them.
    /// What was found must reach the engine next.
    pub(super) async fn move_to(&mut self, cursor: u64, engine: &Engine) -> Result<(), Stopped> {
        let mut passed: Vec<_> = self.cases.iter().collect();
        // One that was solved late stays stored until the engine has its evidence.
        passed.retain(|(_, it)| it.logs[0].block <= cursor && (!it.is_solved || it.is_overdue));
        passed.sort_by_key(|(_, case)| Reverse(case.logs[0].block));
        let mut counts = BTreeMap::<ChannelId, usize>::new();
        passed.retain(|((channel, ..), _)| {
            *counts.entry(*channel).and_modify(|count| *count += 1).or_insert(1)
                <= MOST_OVERDUE_PER_CHANNEL
        });
        passed.truncate(MOST_OVERDUE);
        let (keys, logs): (Vec<Key>, Vec<_>) =
            passed.into_iter().map(|(key, case)| (*key, &case.logs)).unzip();
        if keys != self.saved {
            engine.save(PART, &logs).await?;
        }
        self.cases.retain(|key, case| {
            (case.is_overdue, case.is_untold) = (case.logs[0].block <= cursor, false);
            !case.is_overdue || (!case.is_solved && keys.contains(key))
        });
        self.saved = keys;
        Ok(())
    }
}

fn needs_call(log: &Log) -> bool {
    matches!(log.event, Event::Payout { .. } | Event::Other)
}

impl Case {
    /// `logs` is not empty.
    fn new(logs: Vec<Log>) -> Self {
        let (evidence, next_search) = (Vec::new(), Instant::now());
        Self {
            logs,
            evidence,
            is_untold: false,
            is_solved: false,
            searches: 0,
            next_search,
            tracing: None,
            is_overdue: true,
        }
    }

    fn is_due(&self) -> bool {
        match &self.tracing {
            Some((_, task)) => task.is_finished(),
            None => {
                !self.is_solved && self.searches < SEARCHES && self.next_search <= Instant::now()
            }
        }
    }

    async fn search(&mut self, context: &Context, pause: Duration) {
        if self.tracing.is_none() {
            self.next_search = Instant::now() + pause * (1 << self.searches);
            self.searches += 1;
            self.read_transaction(context).await;
        }
        let Some((input, task)) = &mut self.tracing else { return };
        let (input, calls) = (input.clone(), task.await);
        self.tracing = None;
        if let Ok(Some(calls)) = calls {
            self.is_solved = self.explain(calls);
        } else {
            // Anyone can plant a call in calldata, so what is found there settles nothing.
            self.explain(abi::search(&input));
        }
    }

    /// Starts a trace unless the transaction's own call accounts for its logs.
    async fn read_transaction(&mut self, Context { provider, network, .. }: &Context) {
        let Log { channel, transaction, .. } = self.logs[0];
        let params = [json!(transaction)];
        let sent = provider.request::<Transaction>("eth_getTransactionByHash", &params);
        let Ok(Transaction { to, input }) = sent.await else { return };

        // Even a direct call can hide others: a payout runs its recipient's code.
        self.is_solved = to == Some(network.adjudicator) && self.explain(abi::decode(&input));
        if !self.is_solved {
            let trace = trace(provider.each(), network.adjudicator, channel, transaction);
            let task = tokio::spawn(async { timeout(LONGEST_TRACE, trace).await.ok()? });
            self.tracing = Some((input, AbortOnDropHandle::new(task)));
        }
    }

    /// Takes the evidence of `calls`, in the order made. True if they account for every log.
    fn explain(&mut self, calls: impl IntoIterator<Item = Call>) -> bool {
        let channel = self.logs[0].channel;
        let mut holdings = self.logs.iter().filter_map(|log| match log.event {
            Event::Payout { held } => Some(held),
            _ => None,
        });
        let (mut evidence, mut logs_explained) = (Vec::new(), 0);
        let concluded = |candidate| Evidence::State(Support { proof: Vec::new(), candidate });
        let left = |payout: effects::Payout| Evidence::Remainder(payout.remainder);
        for call in calls.into_iter().filter(|call| call.channel() == channel) {
            logs_explained += match call {
                Call::Deposit { .. } | Call::Challenge { .. } | Call::Claim { .. } => 0,
                Call::ConcludeAndTransferAll { .. } => 2,
                _ => 1,
            };
            let mut held = || holdings.next().unwrap_or_default();
            match call {
                Call::Deposit { .. } | Call::Challenge { .. } | Call::Claim { .. } => {}
                Call::Checkpoint { support, .. } => evidence.push(Evidence::State(support)),
                Call::Conclude { candidate, .. } => evidence.push(concluded(candidate)),
                Call::ConcludeAndTransferAll { candidate, .. } => {
                    let outcome = candidate.state.outcome.clone();
                    let from = Recorded { state_hash: Hash::ZERO, outcome };
                    evidence.push(concluded(candidate));
                    evidence.extend(effects::transfer(&from, held(), &[]).map(left));
                }
                Call::TransferAll { from, .. } => {
                    evidence.extend(effects::transfer(&from, held(), &[]).map(left));
                }
                Call::Transfer { from, indices, .. } => {
                    evidence.extend(effects::transfer(&from, held(), &indices).map(left));
                }
                Call::Reclaim { source, index, target, .. } => {
                    let remainder = effects::reclaim(&source, index, &target);
                    evidence.extend(remainder.map(Evidence::Remainder));
                }
            }
        }
        self.is_untold |= self.evidence != evidence;
        self.evidence = evidence;
        logs_explained >= self.logs.len()
    }
}
