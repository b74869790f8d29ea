//! Lands the calls that the engine wants.
//!
//! Each round plans afresh from the newest block: which calls are still to land and would succeed
//! ([`jobs`]), and which nonce and fees each gets ([`queue`]). A nonce whose call is no longer
//! wanted goes to another call, or to an empty transaction.
//!
//! A deposit lands once whatever happens to the journal, as it names the holdings it expects.
//! The journal keeps a restart from paying for a second try, and lets it outbid the first.

mod broadcast;
mod jobs;
mod journal;
mod queue;

use std::{collections::BTreeMap, time::Duration};

use nitro_engine::chain::ChainEvent;
use nitro_protocols::{Address, ChannelId, Hash, adjudicator::Call, keccak};
use tokio::time::Instant;

use self::journal::{Attempt, Fate, Journal, Slot};
use super::{
    Context, abi,
    driver::Pace,
    eth::{Action, Header},
    fees::Market,
    port::{Engine, Interrupt},
    provider::{Fault, Provider},
    reader::View,
};

/// Transactions in the mempool at once. Calls with a deadline come first.
const MOST_PENDING: usize = 64;
/// Transactions that a call may cost before it is slowed down: two approvals and a lost race.
const FREE_STRIKES: u32 = 3;
const PROBLEMS_SHOWN: usize = 8;

struct Want {
    call: Call,
    action: Action,
    digest: Hash,
    deadline: Option<u64>,
    /// Earlier wants go first.
    order: u64,
    /// As last told to the engine.
    failure: Option<Fault>,
    /// It failed at this block, and is tried again at the next or at this time.
    failed_at: Option<(Hash, Instant)>,
    /// Transactions paid for that did not land it.
    strikes: u32,
    barred_until: Option<Instant>,
}

impl Want {
    /// When such a call fails, the engine concludes and takes only its own share.
    fn runs_peer_code(&self) -> bool {
        matches!(self.call, Call::ConcludeAndTransferAll { .. })
    }

    fn is_resting(&self, head: &Header) -> bool {
        let failed = self.failed_at.filter(|(block, _)| *block == head.hash);
        let until = failed.map(|(_, until)| until).max(self.barred_until);
        until.is_some_and(|until| Instant::now() < until)
    }
}

fn digest(action: &Action) -> Hash {
    keccak(&[&action.to.unwrap_or_default().0[..], &action.data].concat())
}

pub(super) struct Sender<'a> {
    context: &'a Context,
    retry: Duration,
    journal: Journal,
    wants: BTreeMap<ChannelId, Want>,
    wants_seen: u64,
    /// The block and time of the last plan, while nothing else has changed.
    planned: Option<(Hash, Instant)>,
    failures: Vec<ChainEvent>,
    stale_deposits: Vec<(ChannelId, Address)>,
    is_capped: bool,
}

impl<'a> Sender<'a> {
    pub(super) fn new(context: &'a Context, engine: &mut Engine, pace: Pace) -> Self {
        Self {
            context,
            retry: pace.retry,
            journal: Journal::load(engine),
            wants: BTreeMap::new(),
            wants_seen: 0,
            planned: None,
            failures: Vec::new(),
            stale_deposits: Vec::new(),
            is_capped: false,
        }
    }

    pub(super) fn want(&mut self, channel: ChannelId, call: Call, deadline: Option<u64>) {
        self.planned = None;
        if let Some(same) = self.wants.get_mut(&channel).filter(|want| want.call == call) {
            same.deadline = deadline;
            return;
        }
        let to = Some(self.context.network.adjudicator);
        let action = Action { to, value: abi::value(&call), data: abi::encode(&call) };
        self.wants_seen += 1;
        let want = Want {
            call,
            digest: digest(&action),
            action,
            deadline,
            order: self.wants_seen,
            failure: None,
            failed_at: None,
            strikes: 0,
            barred_until: None,
        };
        self.wants.insert(channel, want);
    }

    pub(super) fn drop_want(&mut self, channel: ChannelId) {
        if self.wants.remove(&channel).is_some() {
            self.planned = None;
        }
    }

    pub(super) fn has_want(&self, channel: &ChannelId) -> bool {
        self.wants.contains_key(channel)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.planned.is_none() || self.journal.pending().next().is_some()
    }

    pub(super) fn take_stale_deposits(&mut self) -> Vec<(ChannelId, Address)> {
        std::mem::take(&mut self.stale_deposits)
    }

    /// A call without a deadline that reverts is routine: the peer's call came first.
    pub(super) fn problems(&self) -> impl Iterator<Item = String> {
        let failing = self.wants.iter().filter_map(|(channel, want)| {
            let failure = want.failure.as_ref()?;
            let matters = want.deadline.is_some() || !matches!(failure, Fault::Reverted(_));
            let call = want.call.name();
            matters.then(|| format!("cannot send `{call}` for channel {channel}: {failure}"))
        });
        let capped = "a transaction is waiting, and the maximum fee per gas allows no higher offer";
        self.is_capped.then(|| capped.to_owned()).into_iter().chain(failing.take(PROBLEMS_SHOWN))
    }

    pub(super) async fn send(&mut self, view: &View, engine: &Engine) -> Result<(), Interrupt> {
        let head = view.head.hash;
        if self.planned.is_some_and(|(block, at)| block == head && at.elapsed() < self.retry) {
            return Ok(());
        }
        self.planned = Some((head, Instant::now()));
        let result = self.round(view, engine).await;
        if result.is_err() {
            self.planned = None;
        }
        for failure in std::mem::take(&mut self.failures) {
            engine.tell(failure).await?;
        }
        result
    }

    async fn round(&mut self, view: &View, engine: &Engine) -> Result<(), Interrupt> {
        self.is_capped = false;
        if self.wants.is_empty() && self.journal.slots.is_empty() {
            return Ok(());
        }
        let Context { provider, account, max_fee_per_gas, .. } = self.context;
        let head = &view.head;
        let next_nonce = self.settle(view).await?;
        let candidates = self.candidates(head);
        if candidates.is_empty() && self.journal.pending().next().is_none() {
            return Ok(());
        }
        let balance = provider.balance(Address::ZERO, account.address(), head.at());
        let (balance, tip) = tokio::try_join!(balance, provider.tip(head))?;
        let base = head.base_fee_per_gas.unwrap_or_default();
        let market = Market { base, tip, cap: *max_fee_per_gas };

        let jobs = self.jobs(candidates, head, &market, balance).await?;
        let outgoing = self.queue(jobs, next_nonce, head, &market, balance).await?;
        if outgoing.iter().any(|transaction| transaction.is_new) {
            self.journal.save(engine).await?;
        }
        Ok(self.broadcast(outgoing, head).await?)
    }

    /// Brings each nonce's fate up to the head, and gives the first that is unused there.
    async fn settle(&mut self, View { head, confirmed, .. }: &View) -> Result<u64, Fault> {
        let Context { provider, account, .. } = self.context;
        let next = provider.nonce(account.address(), head.at()).await?;
        let mut next_confirmed = next;
        if confirmed.number < head.number && self.journal.slots.range(..next).next().is_some() {
            next_confirmed = provider.nonce(account.address(), confirmed.at()).await?;
        }
        let mut reverted = Vec::new();
        for (&nonce, slot) in &mut self.journal.slots {
            match slot.fate {
                Fate::Mined { .. } if nonce >= next => slot.fate = Fate::Unsent,
                Fate::Mined { is_confirmed: true, .. } => {}
                _ if nonce >= next => {}
                before => {
                    let mined = mined(provider, slot).await?;
                    let done = mined.filter(|(_, succeeded)| *succeeded).map(|(it, _)| it.digest);
                    slot.fate = Fate::Mined { done, is_confirmed: nonce < next_confirmed };
                    let want = mined.and_then(|(attempt, _)| self.wants.get_mut(&attempt.channel?));
                    let is_news = !matches!(before, Fate::Mined { .. });
                    if let Some(want) = want.filter(|want| is_news && Some(want.digest) != done) {
                        strike(want, self.retry);
                        let own = mined.filter(|(attempt, _)| attempt.digest == want.digest);
                        reverted.extend(own.and_then(|(attempt, _)| attempt.channel));
                    }
                }
            }
        }
        for channel in reverted {
            self.fail(channel, Fault::Reverted("in its block".into()), head);
        }
        let wants = &self.wants;
        self.journal.slots.retain(|nonce, slot| match slot.fate {
            Fate::Mined { done, is_confirmed: true } => {
                let mut served = slot.attempts.iter().filter_map(|it| wants.get(&it.channel?));
                served.any(|want| Some(want.digest) == done)
            }
            // Further ahead, it belongs to a chain that has been reset.
            _ => *nonce < next.saturating_add(2 * MOST_PENDING as u64),
        });
        Ok(next)
    }

    /// Rests a want until the chain moves. The engine hears of each reason once.
    fn fail(&mut self, channel: ChannelId, fault: Fault, head: &Header) {
        let Some(want) = self.wants.get_mut(&channel) else { return };
        want.failed_at = Some((head.hash, Instant::now() + self.retry));
        if let (Call::Deposit { asset, .. }, Fault::Reverted(_)) = (&want.call, &fault) {
            self.stale_deposits.push((channel, *asset));
        }
        if want.failure.replace(fault.clone()).as_ref() != Some(&fault) {
            let (reverted, reason) = match fault {
                Fault::Reverted(reason) => (true, reason),
                fault => (false, fault.to_string()),
            };
            let call = want.call.name();
            self.failures.push(ChainEvent::CallFailed { channel, call, reverted, reason });
        }
    }
}

/// A recipient or a token can pass every estimate and fail in every block, to drain our gas.
fn strike(want: &mut Want, retry: Duration) {
    want.strikes += 1;
    if want.strikes > FREE_STRIKES && want.deadline.is_none() {
        let pause = retry * (1 << (want.strikes - FREE_STRIKES).min(12));
        want.barred_until = Some(Instant::now() + pause);
    }
}

/// The attempt that used a nonce, if it was one of ours, and whether it succeeded.
async fn mined(provider: &Provider, slot: &Slot) -> Result<Option<(Attempt, bool)>, Fault> {
    for attempt in slot.attempts.iter().rev() {
        match provider.receipt(attempt.hash).await {
            Ok(Some(receipt)) => return Ok(Some((*attempt, receipt.status == 1))),
            // A node that is still indexing refuses every hash that it does not know.
            Ok(None) | Err(Fault::Refused(_)) => {}
            Err(fault) => return Err(fault),
        }
    }
    Ok(None)
}
