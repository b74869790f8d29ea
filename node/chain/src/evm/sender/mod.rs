//! Lands the calls that the engine wants.
//!
//! Each round plans afresh from the newest block: which calls are still to land and would succeed
//! ([`jobs`]), and which nonce and fees each gets ([`queue`]). A nonce whose call is no longer
//! wanted goes to another call, or to an empty transaction.
//!
//! A deposit lands once whatever happens to the journal, as it names the holdings it expects.
//! The journal keeps a restart from paying for a second try, and lets it outbid the first.
//! The wallet's [`transfers`] and [`collections`] share the queue, and give way to a defence.
//!
//! A defence is a call with a deadline. It needs only the account's nonce and a provider that takes
//! transactions. If anything else cannot be read, the round goes on with a guess.

mod broadcast;
mod bundles;
mod collections;
mod jobs;
mod journal;
mod queue;
mod settle;
mod transfers;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use nitro_engine::chain::{ChainEvent, Ledgers};
use nitro_protocols::{Address, Amount, ChannelId, Hash, adjudicator::Call};
use tokio::time::Instant;

pub(super) use self::journal::check_parts;
use self::{broadcast::Refusal, bundles::Company, journal::Journal};
use super::{
    Context, abi,
    account::Account,
    driver::Pace,
    eth::{Action, Header},
    fees::Market,
    port::{Engine, Interrupt},
    provider::Fault,
    reader::View,
    wallet::book::Deposits,
};

/// Transactions in the mempool at once. Calls with a deadline come first, by their worth.
const MOST_PENDING: usize = 64;
const PROBLEMS_SHOWN: usize = 8;

struct Want {
    call: Call,
    /// Of its transaction, which a claim may share with others.
    action: Action,
    digest: Hash,
    company: Company,
    deadline: Option<u64>,
    /// In wei, if the engine knows.
    worth: Option<Amount>,
    /// Earlier wants go first.
    order: u64,
    /// As last told to the engine.
    failure: Option<Fault>,
    /// It failed at this block, and is tried again at the next or at this time.
    failed_at: Option<(Hash, Instant)>,
    /// Transactions paid for that did not land it.
    strikes: u32,
    /// Times in a row that the provider has refused every offer for it.
    refusals: u32,
    barred_until: Option<Instant>,
}

impl Want {
    fn is_deposit(&self) -> bool {
        matches!(self.call, Call::Deposit { .. })
    }

    /// The most that its gas may cost, in wei. A claim in a window that has begun does nothing but
    /// gain its worth. Any other call may be a step that a whole ledger's payout waits for.
    fn budget(&self) -> Option<Amount> {
        self.worth.filter(|_| matches!(self.call, Call::Claim { begin: None, .. }))
    }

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

/// What one round plans by.
struct Round<'a> {
    head: &'a Header,
    market: Market,
    /// The account's native asset, and its first unused nonce, at `head`.
    balance: Amount,
    next_nonce: u64,
}

pub(super) struct Sender<'a> {
    context: &'a Context,
    account: &'a Account,
    retry: Duration,
    journal: Journal,
    wants: BTreeMap<ChannelId, Want>,
    wants_seen: u64,
    /// The channels of which the engine is told once they have no transaction left.
    recalls: BTreeSet<ChannelId>,
    /// The block and time of the last plan, while nothing else has changed.
    planned: Option<(Hash, Instant)>,
    /// The changes that the transfers and the collections had had by then.
    changes_planned: u64,
    /// Since when each confirmed nonce of a transfer has had no receipt.
    unexplained: BTreeMap<u64, Instant>,
    /// The nonces for which the provider has refused every offer.
    refused: BTreeMap<u64, Refusal>,
    /// By the account's next nonce, the number and hash of the first head that showed it.
    sightings: BTreeMap<u64, (u64, Hash)>,
    /// This round has replaced a failed reading with a guess, so it starts nothing but defences.
    is_guessing: bool,
    /// The stored transfers have been held against the chain.
    has_compared: bool,
    failures: Vec<ChainEvent>,
    stale_deposits: Vec<(ChannelId, Address)>,
    is_capped: bool,
    /// As they were when a deposit was last wanted.
    ledgers: Ledgers,
}

impl<'a> Sender<'a> {
    pub(super) fn new(
        context: &'a Context,
        account: &'a Account,
        engine: &mut Engine,
        pace: Pace,
    ) -> Self {
        let pays_gas = account.address() == context.account.address();
        Self {
            context,
            account,
            retry: pace.retry,
            journal: Journal::load(engine, &context.book, pays_gas),
            wants: BTreeMap::new(),
            wants_seen: 0,
            recalls: BTreeSet::new(),
            planned: None,
            changes_planned: 0,
            unexplained: BTreeMap::new(),
            refused: BTreeMap::new(),
            sightings: BTreeMap::new(),
            is_guessing: false,
            has_compared: false,
            failures: Vec::new(),
            stale_deposits: Vec::new(),
            is_capped: false,
            ledgers: Ledgers::default(),
        }
    }

    pub(super) fn want(
        &mut self,
        channel: ChannelId,
        call: Call,
        deadline: Option<u64>,
        worth: Option<Amount>,
    ) {
        self.planned = None;
        if let Some(same) = self.wants.get_mut(&channel).filter(|want| want.call == call) {
            same.barred_until.take_if(|_| deadline != same.deadline);
            (same.deadline, same.worth) = (deadline, worth);
            return;
        }
        let to = Some(abi::recipient(&call, self.context.network.adjudicator));
        let action = Action { to, value: abi::value(&call), data: abi::encode(&call) };
        self.wants_seen += 1;
        let want = Want {
            worth,
            company: Company::of(&call),
            call,
            digest: action.digest(),
            action,
            deadline,
            order: self.wants_seen,
            failure: None,
            failed_at: None,
            strikes: 0,
            refusals: 0,
            barred_until: None,
        };
        self.wants.insert(channel, want);
    }

    pub(super) fn drop_want(&mut self, channel: ChannelId) {
        if self.wants.remove(&channel).is_some() {
            self.planned = None;
        }
    }

    pub(super) fn recall(&mut self, channel: ChannelId) {
        self.recalls.insert(channel);
        self.planned = None;
    }

    pub(super) fn has_want(&self, channel: &ChannelId) -> bool {
        self.wants.contains_key(channel)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.planned.is_none() || self.journal.pending().next().is_some()
    }

    fn deposits(&self) -> Deposits {
        let done: BTreeSet<_> = self.journal.done().collect();
        let mut deposits = Deposits::default();
        for want in self.wants.values().filter(|want| !done.contains(&want.digest)) {
            if let Call::Deposit { asset, amount, .. } = want.call {
                let sum = deposits.amounts.entry(asset).or_default();
                *sum = sum.saturating_add(amount);
                deposits.count += 1;
            }
        }
        deposits
    }

    /// Tells the wallet what it must leave for deposits.
    pub(super) fn publish_deposits(&self) {
        if self.account.address() == self.context.account.address() {
            self.context.book.deposits.send_replace(self.deposits());
        }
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
        let capped = "a transaction is waiting, and the maximum fee per gas or what the account \
                      can spare allows no higher offer";
        self.is_capped.then(|| capped.to_owned()).into_iter().chain(failing.take(PROBLEMS_SHOWN))
    }

    pub(super) async fn send(&mut self, view: &View, engine: &Engine) -> Result<(), Interrupt> {
        let Context { book, collections, .. } = self.context;
        let (head, changes) = (view.head.hash, book.changes() + collections.changes());
        if std::mem::replace(&mut self.changes_planned, changes) != changes {
            self.planned = None;
        }
        if self.planned.is_some_and(|(block, at)| block == head && at.elapsed() < self.retry) {
            return Ok(());
        }
        self.planned = Some((head, Instant::now()));
        if self.wants.values().any(Want::is_deposit) {
            self.ledgers = engine.ledgers().await?;
        }
        let result = self.round(view).await;
        if result.is_err() {
            self.planned = None;
        }
        for failure in std::mem::take(&mut self.failures) {
            engine.tell(failure).await?;
        }
        let quiet = self.recalls.iter().copied().filter(|id| self.journal.is_quiet(*id));
        for channel in quiet.collect::<Vec<_>>() {
            self.recalls.remove(&channel);
            engine.tell(ChainEvent::Recalled { channel }).await?;
        }
        result
    }

    async fn round(&mut self, view: &View) -> Result<(), Interrupt> {
        (self.is_capped, self.is_guessing) = (false, false);
        let Context { provider, book, pricing, .. } = self.context;
        let has_transfers = !self.open_transfers().is_empty();
        self.has_compared |= !has_transfers;
        let wallet_has_work = has_transfers || !self.collections().is_empty();
        if self.wants.is_empty() && self.journal.slots.is_empty() && !wallet_has_work {
            return Ok(self.journal.save(book).await?);
        }
        let head = &view.head;
        let next_nonce = self.settle(view).await?;
        self.publish_deposits();
        let mut candidates = self.candidates(head);
        if candidates.is_empty() && self.journal.pending().next().is_none() && !wallet_has_work {
            return Ok(self.journal.save(book).await?);
        }
        let balance = provider.balance(Address::ZERO, self.account.address(), head.at());
        let (balance, market) = tokio::join!(balance, self.context.market(head));
        let balance = self.or_guess(balance, Amount::MAX)?;
        let market = self.or_guess(market, pricing.guess(head))?;
        if self.is_guessing {
            candidates.retain(|id| self.wants[id].deadline.is_some() || self.journal.serves(*id));
        }
        self.bundle(&mut candidates);

        let (round, mut left) = (Round { head, market, balance, next_nonce }, balance);
        let mut jobs = self.jobs(candidates, &round, &mut left).await?;
        let transfers = self.transfer_jobs(&round, left).await;
        self.add_collections(&mut jobs, &transfers, &round, left).await;
        let outgoing = self.queue(jobs, transfers, &round).await?;
        self.journal.save(book).await?;
        self.broadcast(outgoing, head).await
    }

    /// A failed reading ends the round, unless a defence is waiting.
    fn or_guess<T>(&mut self, reading: Result<T, Fault>, guess: T) -> Result<T, Fault> {
        reading.or_else(|fault| {
            let done: BTreeSet<_> = self.journal.done().collect();
            if !self.wants.values().any(|it| it.deadline.is_some() && !done.contains(&it.digest)) {
                return Err(fault);
            }
            tracing::debug!(%fault, "sending defences in spite of a failed reading");
            self.is_guessing = true;
            Ok(guess)
        })
    }

    /// Rests a want until the chain moves. The engine hears of each reason once.
    fn fail(&mut self, channel: ChannelId, fault: Fault, head: &Header) {
        let Some(want) = self.wants.get_mut(&channel) else { return };
        if let Want { company: Company::Bundled, digest, .. } = *want {
            return self.unbundle(digest);
        }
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
