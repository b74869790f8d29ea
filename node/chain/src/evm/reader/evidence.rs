//! Recovers the states and outcomes that others showed to the adjudicator.
//!
//! Only a challenge logs its state. The rest comes from the call behind a log. A call that cannot
//! be found never holds an update back, or a transaction too large to trace would blind the node:
//! it is looked for again, and reported when it turns up.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, stream};
use nitro_protocols::{
    Address, ChannelId, Hash,
    adjudicator::{Call, Evidence, Recorded, Support},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    logs::Log,
    trace::{Frame, trace},
};
use crate::{
    effects,
    evm::{
        Context,
        abi::{self, Event},
        eth::PARALLEL,
    },
};

/// Searches for one transaction's calls. The pause between them doubles.
const SEARCHES: u32 = 10;
/// Confirmed transactions whose calls are still looked for.
const MOST_OVERDUE: usize = 256;

/// What one transaction did to one channel.
struct Case {
    logs: Vec<Log>,
    evidence: Vec<Evidence>,
    is_solved: bool,
    searches: u32,
    next_search: Instant,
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
}

impl<'a> Inquiry<'a> {
    pub(super) fn new(context: &'a Context, pause: Duration) -> Self {
        Self { context, pause, cases: BTreeMap::new() }
    }

    pub(super) fn is_due(&self) -> bool {
        self.cases.values().any(Case::is_due)
    }

    pub(super) fn problem(&self) -> Option<String> {
        let ((channel, _, transaction), _) = self.cases.iter().find(|(_, case)| !case.is_solved)?;
        Some(format!(
            "cannot see what transaction {transaction} did to channel {channel}: \
             that needs a provider with debug_traceTransaction or trace_transaction"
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

        let late = self.cases.values().filter(|case| case.is_overdue && case.is_solved);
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

    /// The engine has what was found, and its cursor is at this block.
    pub(super) fn reported(&mut self, cursor: u64) {
        let mut overdue = 0;
        self.cases.retain(|_, case| {
            case.is_overdue = case.logs[0].block <= cursor;
            overdue += usize::from(case.is_overdue && !case.is_solved);
            let is_open = !case.is_solved && case.searches < SEARCHES && overdue <= MOST_OVERDUE;
            !case.is_overdue || is_open
        });
    }
}

fn needs_call(log: &Log) -> bool {
    matches!(log.event, Event::Payout { .. } | Event::Other)
}

impl Case {
    /// `logs` is not empty.
    fn new(logs: Vec<Log>) -> Self {
        let (evidence, next_search) = (Vec::new(), Instant::now());
        Self { logs, evidence, is_solved: false, searches: 0, next_search, is_overdue: false }
    }

    fn is_due(&self) -> bool {
        !self.is_solved && self.searches < SEARCHES && self.next_search <= Instant::now()
    }

    async fn search(&mut self, context: &Context, pause: Duration) {
        self.next_search = Instant::now() + pause * (1 << self.searches);
        self.searches += 1;
        let hash = self.logs[0].transaction;
        let params = [json!(hash)];
        let sent = context.provider.request::<Frame>("eth_getTransactionByHash", &params);
        let Ok(Frame { to, input, .. }) = sent.await else { return };

        // Even a direct call can hide others: a payout runs its recipient's code.
        if to == Some(context.network.adjudicator) && self.explain(abi::decode(&input)) {
            return;
        }
        // Anyone can plant a call in calldata, so that is only the last resort.
        match trace(context, hash).await {
            Some(inputs) => self.explain(inputs.iter().filter_map(|input| abi::decode(input))),
            None => self.explain(abi::search(&input)),
        };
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
        for call in calls.into_iter().filter(|call| channel_of(call) == channel) {
            logs_explained += match call {
                Call::Deposit { .. } | Call::Challenge { .. } => 0,
                Call::ConcludeAndTransferAll { .. } => 2,
                _ => 1,
            };
            let mut held = || holdings.next().unwrap_or_default();
            match call {
                Call::Deposit { .. } | Call::Challenge { .. } => {}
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
        self.evidence = evidence;
        self.is_solved = logs_explained >= self.logs.len();
        self.is_solved
    }
}

fn channel_of(call: &Call) -> ChannelId {
    match call {
        Call::Deposit { channel, .. }
        | Call::TransferAll { channel, .. }
        | Call::Transfer { channel, .. }
        | Call::Reclaim { channel, .. } => *channel,
        Call::Challenge { fixed, .. }
        | Call::Checkpoint { fixed, .. }
        | Call::Conclude { fixed, .. }
        | Call::ConcludeAndTransferAll { fixed, .. } => fixed.id(),
    }
}
