//! Which transactions should be in the mempool now.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use futures::future::join_all;
use nitro_protocols::{Address, Amount, ChannelId, Hash, adjudicator::Call};
use tokio::time::Instant;

use super::{MOST_PENDING, Round, Sender, Want, bundles::Terms, settle::FREE_STRIKES};
use crate::evm::{
    Context,
    eth::{Action, Gas, Header, PARALLEL},
    fees::{Fees, Market, cost},
    provider::Fault,
    token::{Trial, approve},
    wallet::reserve::{DEPOSIT_GAS, DISPUTE_GAS, least_gas},
};

/// Several times what it takes to conclude and pay two plain accounts.
const MOST_PAYOUT_GAS: u64 = 600_000;
const RESERVE: &str = "the funds for this deposit and the gas to defend every ledger";

/// A transaction without its nonce and fees.
#[derive(Debug, Clone)]
pub(super) struct Job {
    pub channel: Option<ChannelId>,
    pub action: Action,
    pub digest: Hash,
    pub gas: u64,
    /// The estimate alone, without room for the state to change.
    least_gas: u64,
    pub deadline: Option<u64>,
    worth: Option<Amount>,
    /// The most that its gas may cost.
    budget: Option<Amount>,
    /// No offer may cost more, even to make way for the nonces behind it.
    most_fee: Option<Amount>,
    /// What its value and its fees must leave in the account.
    pub keep: Amount,
}

impl Job {
    pub(super) fn new(channel: Option<ChannelId>, action: Action, gas: u64) -> Self {
        Self {
            channel,
            digest: action.digest(),
            gas,
            least_gas: gas,
            deadline: None,
            worth: Some(action.value),
            budget: None,
            most_fee: None,
            keep: Amount::ZERO,
            action,
        }
    }

    pub(super) fn costing_at_most(self, fee: Amount) -> Self {
        Self { most_fee: Some(fee), ..self }
    }

    /// The most that it may offer for a unit of gas.
    pub(super) fn cap(&self, market: &Market) -> Amount {
        let worth = if self.most_fee.is_some() { Some(Amount::MAX) } else { self.worth };
        let cap = market.cap(worth, self.gas, self.deadline.is_some());
        let within_budget = self.budget.and_then(|all| all.checked_div(self.least_gas.into()));
        within_budget.map_or(cap, |most| cap.min(most))
    }

    /// The most that it takes from the account at today's prices.
    pub(super) fn cost(&self, market: &Market) -> Amount {
        self.cost_at(market.price(), market)
    }

    fn cost_at(&self, price: Amount, market: &Market) -> Amount {
        let gas = cost(self.gas, price.min(self.cap(market)));
        Amount::saturating_sum([self.action.value, gas, market.surcharge(&self.action)])
    }

    pub(super) fn within_means(&self, fees: Fees, round: &Round<'_>) -> Fees {
        let spare = round.balance.saturating_sub(self.action.value).saturating_sub(self.keep);
        let most = spare.min(self.most_fee.unwrap_or(Amount::MAX));
        fees.within(most.saturating_sub(round.market.surcharge(&self.action)), self.gas)
    }
}

/// A deposit of tokens that we hold, and that the adjudicator expects.
#[derive(Clone, Copy)]
struct TokenDeposit {
    channel: ChannelId,
    token: Address,
    amount: Amount,
    allowance: Amount,
}

/// A want that would not revert. Only a token deposit may lack its job, for want of approval.
type Tried = (Option<Job>, Option<TokenDeposit>);

impl Sender<'_> {
    /// The wants to try at this block, in the order in which they get funds and nonces: those
    /// with a deadline first, and among them the most valuable.
    pub(super) fn candidates(&self, head: &Header) -> Vec<ChannelId> {
        let done: BTreeSet<_> = self.journal.done().collect();
        let mut wants: Vec<_> = self.wants.iter().collect();
        wants.retain(|(_, want)| !done.contains(&want.digest) && !want.is_resting(head));
        wants.sort_by_cached_key(|(_, want)| {
            let is_new = self.journal.pending_with(want.digest).is_none();
            let worth = Reverse(want.worth.unwrap_or(Amount::MAX));
            let defence = want.deadline.map(|deadline| (worth, deadline));
            (defence.is_none(), defence, is_new, worth, want.order)
        });
        wants.into_iter().map(|(channel, _)| *channel).collect()
    }

    /// The candidates that would succeed and that `balance` can pay for, and their approvals.
    pub(super) async fn jobs(
        &mut self,
        candidates: Vec<ChannelId>,
        round: &Round<'_>,
        balance: &mut Amount,
    ) -> Result<Vec<Job>, Fault> {
        let Round { head, market, .. } = round;
        let mut jobs = Vec::new();
        let mut allowance_used = BTreeMap::<Address, Amount>::new();
        let mut unapproved = BTreeMap::<Address, TokenDeposit>::new();
        for channels in candidates.chunks(PARALLEL) {
            // The rest are routine and new, and would keep the defences waiting for the provider.
            let is_pressing = |id| self.wants[id].deadline.is_some() || self.journal.serves(*id);
            if self.is_guessing && !channels.iter().any(is_pressing) {
                break;
            }
            let tried = join_all(channels.iter().map(|channel| self.try_want(*channel, round)));
            for (&channel, tried) in channels.iter().zip(tried.await) {
                let Some((job, deposit)) = self.unless_failed(channel, tried, head)? else {
                    continue;
                };
                if let Some(deposit @ TokenDeposit { token, amount, .. }) = deposit {
                    // Deposits share an allowance, so one that is held back must not take it.
                    let is_new = self.journal.pending_with(self.wants[&channel].digest).is_none();
                    if let Some(gas) = self.reserve_from(channel).filter(|_| is_new)
                        && *balance < market.budget(gas.saturating_add(DEPOSIT_GAS))
                    {
                        self.fail(channel, self.lacks(RESERVE), head);
                        continue;
                    }
                    let used = allowance_used.get(&token).copied().unwrap_or_default();
                    if job.is_none() || used.saturating_add(amount) > deposit.allowance {
                        (unapproved.entry(token))
                            .and_modify(|all| all.amount = all.amount.saturating_add(amount))
                            .or_insert(deposit);
                        continue;
                    }
                    allowance_used.insert(token, used.saturating_add(amount));
                }
                jobs.extend(job.and_then(|job| self.afford(job, round, balance)));
            }
            if jobs.len() >= MOST_PENDING {
                break;
            }
        }
        // An approval overwrites the allowance, so it waits for the deposits that rely on it.
        for all in unapproved.values().filter(|all| !allowance_used.contains_key(&all.token)) {
            let approval = self.approval(all, head).await;
            let approval = self.unless_failed(all.channel, approval, head)?;
            jobs.extend(approval.and_then(|job| self.afford(job, round, balance)));
        }
        jobs.truncate(MOST_PENDING);
        share_spare_funds(&mut jobs, round, *balance);
        Ok(jobs)
    }

    /// A fault of the provider is a failed reading. Any other is the want's own.
    fn unless_failed<T>(
        &mut self,
        channel: ChannelId,
        result: Result<T, Fault>,
        head: &Header,
    ) -> Result<Option<T>, Fault> {
        let runs_peer_code = self.wants.get(&channel).is_some_and(|want| want.runs_peer_code());
        match result {
            // The peer's code can also fail by running out of gas.
            Err(Fault::Refused(reason)) if runs_peer_code => {
                self.fail(channel, Fault::Reverted(reason), head);
                Ok(None)
            }
            Err(fault @ (Fault::Reverted(_) | Fault::Refused(_))) => {
                self.fail(channel, fault, head);
                Ok(None)
            }
            Err(fault) => {
                // If the provider chokes on this very call, the next round goes on without it.
                let want = self.wants.get_mut(&channel).filter(|want| want.deadline.is_none());
                if let Some(want) = want.filter(|it| self.journal.pending_with(it.digest).is_none())
                {
                    want.barred_until = Some(Instant::now() + self.retry);
                }
                self.or_guess(Err(fault), None)
            }
            Ok(value) => Ok(Some(value)),
        }
    }

    /// Takes the job's cost out of `balance`. A deposit thus never spends the gas of a defence.
    fn afford(&mut self, mut job: Job, round: &Round<'_>, balance: &mut Amount) -> Option<Job> {
        let Round { head, market, .. } = round;
        // A defence that is short of funds needs them for the price more than for spare gas.
        if job.deadline.is_some() && *balance < cost(2, job.cost(market)) {
            job.gas = job.least_gas;
        }
        let mut left = balance.checked_sub(job.cost(market));
        // It may land with less than the suggested tip, so it offers what there is.
        let covers_base = !market.base.is_zero() && *balance > job.cost_at(market.base, market);
        if job.deadline.is_some() && covers_base {
            left = left.or(Some(Amount::ZERO));
        }
        let mut lack = "the funds for this call and its gas";
        if let Some((gas, what)) = self.gas_to_leave(&job) {
            job.keep = market.budget(gas).saturating_add(self.leaving());
            // One that is in the mempool is not taken out because fees have risen.
            let is_new = self.journal.pending_with(job.digest).is_none();
            if left.take_if(|left| is_new && *left < job.keep).is_some() {
                lack = what;
            }
        }
        if let (None, Some(channel)) = (left, job.channel) {
            self.fail(channel, self.lacks(lack), head);
        }
        *balance = left.unwrap_or(*balance);
        left.map(|_| job)
    }

    /// Peers must not be able to drain the reserve. Nor must they be able to stop the operator's
    /// own deposits, by swelling it with worthless channels.
    fn reserve_from(&self, channel: ChannelId) -> Option<u64> {
        let is_deposit = self.wants.get(&channel).is_some_and(Want::is_deposit);
        let is_requested = is_deposit && self.ledgers.requested.contains(&channel);
        is_requested.then(|| least_gas(&self.ledgers.guarantees))
    }

    fn gas_to_leave(&self, job: &Job) -> Option<(u64, &'static str)> {
        let reserve = job.channel.and_then(|channel| self.reserve_from(channel));
        let own = (DISPUTE_GAS, "the funds for this deposit and the gas to get it back");
        reserve.map(|gas| (gas, RESERVE)).or((!job.action.value.is_zero()).then_some(own))
    }

    fn lacks(&self, what: &str) -> Fault {
        Fault::Refused(format!("the account {} lacks {what}", self.account.address()))
    }

    async fn try_want(&self, channel: ChannelId, round: &Round<'_>) -> Result<Tried, Fault> {
        let (want, head) = (&self.wants[&channel], round.head);
        let mut deposit = None;
        if let Call::Deposit { asset: token, expected_held, amount, .. } = want.call
            && token != Address::ZERO
        {
            let allowance = self.allowance(channel, token, expected_held, amount, head).await?;
            deposit = Some(TokenDeposit { channel, token, amount, allowance });
            if allowance < amount {
                return Ok((None, deposit));
            }
        }
        let data_gas = round.market.data_gas(&want.action);
        let may_risk = want.deadline.is_some() && want.strikes < FREE_STRIKES;
        let may_guess = may_risk && !want.runs_peer_code();
        let job = match self.job(Some(channel), want.action.clone(), head).await {
            Err(fault @ Fault::Reverted(_)) if may_risk => {
                self.second_opinion(channel, &want.action, head).await.ok_or(fault)?
            }
            Err(_) if may_guess => {
                let gas = guessed_gas(&want.action).saturating_add(data_gas).min(head.gas_limit);
                Job::new(Some(channel), want.action.clone(), gas)
            }
            job => job?,
        };
        if want.runs_peer_code() && job.gas > MOST_PAYOUT_GAS.saturating_add(data_gas) {
            return Err(Fault::Refused("the payout to both takes too much gas".into()));
        }
        let Terms { deadline, worth, budget } = self.terms(want);
        let job = Job { deadline, worth, budget, ..job };
        if job.budget.is_some() && job.cap(&round.market) < round.market.base {
            return Err(Fault::Refused("its gas would cost more than it gains".into()));
        }
        Ok((Some(job), deposit))
    }

    /// The job, if another provider finds that it succeeds. One provider must not veto a defence.
    async fn second_opinion(
        &self,
        channel: ChannelId,
        action: &Action,
        head: &Header,
    ) -> Option<Job> {
        let (others, from) = (self.context.provider.others(), self.account.address());
        let estimates = join_all(others.iter().map(|other| other.gas(from, action, head))).await;
        let Gas { estimate, limit } = estimates.into_iter().flatten().max_by_key(|it| it.limit)?;
        Some(Job { least_gas: estimate, ..Job::new(Some(channel), action.clone(), limit) })
    }

    /// Checks all of a token deposit but its allowance, so that no approval is paid for in vain.
    async fn allowance(
        &self,
        channel: ChannelId,
        token: Address,
        expected_held: Amount,
        amount: Amount,
        head: &Header,
    ) -> Result<Amount, Fault> {
        let Context { provider, network, .. } = self.context;
        let (owner, adjudicator, at) = (self.account.address(), network.adjudicator, head.at());
        let held = [token.to_word(), channel.to_word()];
        let allowed = [owner.to_word(), adjudicator.to_word()];
        let (held, allowance, balance) = tokio::try_join!(
            provider.view(adjudicator, "holdings(address,bytes32)", &held, at),
            provider.view(token, "allowance(address,address)", &allowed, at),
            provider.balance(token, owner, at),
        )?;
        if held != expected_held.to_word() {
            return Err(Fault::Reverted("held != expectedHeld".into()));
        }
        if balance < amount {
            return Err(self.lacks("the tokens for this deposit"));
        }
        Trial { provider, adjudicator, token }.delivers(owner, amount).await?;
        Ok(Amount::from_word(allowance))
    }

    /// For exactly the deposits that wait.
    async fn approval(&self, all: &TokenDeposit, head: &Header) -> Result<Job, Fault> {
        let approving = |amount| {
            let action = approve(all.token, self.context.network.adjudicator, amount);
            self.job(Some(all.channel), action, head)
        };
        match approving(all.amount).await {
            // Some tokens change an allowance only by way of zero.
            Err(Fault::Reverted(_)) if !all.allowance.is_zero() => approving(Amount::ZERO).await,
            job => job,
        }
    }

    /// Fails if the action would revert at `head`.
    pub(super) async fn job(
        &self,
        channel: Option<ChannelId>,
        action: Action,
        head: &Header,
    ) -> Result<Job, Fault> {
        let digest = action.digest();
        let estimate = self.context.provider.gas(self.account.address(), &action, head).await;
        let Gas { estimate, limit } = match (estimate, self.journal.pending_with(digest)) {
            // A provider's whim is no reason to take a defence out of the mempool.
            (Err(fault), Some((_, sent))) if !matches!(fault, Fault::Reverted(_)) => {
                Gas { estimate: sent.gas, limit: sent.gas }
            }
            (estimate, _) => estimate?,
        };
        Ok(Job { least_gas: estimate, ..Job::new(channel, action, limit) })
    }
}

/// Has each job that keeps a reserve also keep what the others may spend, so that their highest
/// offers together leave it whole. `left` remains after all of them, at today's prices.
fn share_spare_funds(jobs: &mut [Job], round: &Round<'_>, left: Amount) {
    let count = jobs.iter().filter(|job| !job.keep.is_zero()).count() as u64;
    for job in jobs.iter_mut().filter(|job| !job.keep.is_zero()) {
        let others = round.balance.saturating_sub(left).saturating_sub(job.cost(&round.market));
        let spare = left.saturating_sub(job.keep);
        let share = spare.checked_div(count.into()).unwrap_or(spare);
        job.keep = Amount::saturating_sum([job.keep, others, spare.saturating_sub(share)]);
    }
}

/// About twice what a challenge, a claim or a conclusion of this size takes.
fn guessed_gas(action: &Action) -> u64 {
    250_000 + 70 * action.data.len() as u64
}
