//! Which transactions should be in the mempool now.

use std::collections::{BTreeMap, BTreeSet};

use ethers_core::types::U256;
use futures::future::join_all;
use nitro_protocols::{Address, Amount, ChannelId, Hash, adjudicator::Call};
use tokio::time::Instant;

use super::{MOST_PENDING, Sender, Want, digest};
use crate::evm::{
    Context,
    eth::{Action, Header, PARALLEL},
    fees::{Fees, Market},
    provider::Fault,
    token::{Trial, approve},
    wallet::reserve::{DEPOSIT_GAS, DISPUTE_GAS, cost, least_gas},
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
    pub deadline: Option<u64>,
    /// What its value and its fees must leave in the account.
    pub keep: Amount,
}

impl Job {
    pub(super) fn new(channel: Option<ChannelId>, action: Action, gas: u64) -> Self {
        Self { channel, digest: digest(&action), action, gas, deadline: None, keep: Amount::ZERO }
    }

    /// A mempool wants the account to cover the most that a transaction could cost.
    pub(super) fn within_means(&self, Fees { max, tip }: Fees, balance: Amount) -> Fees {
        let spare = balance.saturating_sub(self.action.value).saturating_sub(self.keep);
        let max = max.min((U256::from(spare) / self.gas.max(1)).into());
        Fees { max, tip: tip.min(max) }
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
    /// The wants to try at this block, the most pressing first.
    pub(super) fn candidates(&self, head: &Header) -> Vec<ChannelId> {
        let done: BTreeSet<_> = self.journal.done().collect();
        let mut wants: Vec<_> = self.wants.iter().collect();
        wants.retain(|(_, want)| !done.contains(&want.digest) && !want.is_resting(head));
        wants.sort_by_cached_key(|(_, want)| {
            let is_new = self.journal.pending_with(want.digest).is_none();
            (want.deadline.is_none(), want.deadline, is_new, want.order)
        });
        wants.into_iter().map(|(channel, _)| *channel).collect()
    }

    /// The candidates that would succeed and that `balance` can pay for, and their approvals.
    pub(super) async fn jobs(
        &mut self,
        candidates: Vec<ChannelId>,
        head: &Header,
        market: &Market,
        balance: &mut Amount,
    ) -> Result<Vec<Job>, Fault> {
        let mut jobs = Vec::new();
        let mut allowance_used = BTreeMap::<Address, Amount>::new();
        let mut unapproved = BTreeMap::<Address, TokenDeposit>::new();
        for channels in candidates.chunks(PARALLEL) {
            let tried = join_all(channels.iter().map(|channel| self.try_want(*channel, head)));
            for (&channel, tried) in channels.iter().zip(tried.await) {
                let Some((job, deposit)) = self.unless_failed(channel, tried, head)? else {
                    continue;
                };
                if let Some(deposit @ TokenDeposit { token, amount, .. }) = deposit {
                    // Deposits share an allowance, so one that is held back must not take it.
                    let is_new = self.journal.pending_with(self.wants[&channel].digest).is_none();
                    if let Some(gas) = self.reserve_from(channel).filter(|_| is_new)
                        && *balance < cost(gas.saturating_add(DEPOSIT_GAS), market.price())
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
                jobs.extend(job.filter(|job| self.afford(job, head, market, balance)));
            }
            if jobs.len() >= MOST_PENDING {
                break;
            }
        }
        // An approval overwrites the allowance, so it waits for the deposits that rely on it.
        for all in unapproved.values().filter(|all| !allowance_used.contains_key(&all.token)) {
            let approval = self.approval(all, head).await;
            let approval = self.unless_failed(all.channel, approval, head)?;
            jobs.extend(approval.filter(|job| self.afford(job, head, market, balance)));
        }
        jobs.truncate(MOST_PENDING);
        Ok(jobs)
    }

    /// A fault of the provider ends the round. Any other is the want's own.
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
                Err(fault)
            }
            Ok(value) => Ok(Some(value)),
        }
    }

    /// Takes the job's cost out of `balance`. A deposit thus never spends the gas of a defence.
    fn afford(&mut self, job: &Job, head: &Header, market: &Market, balance: &mut Amount) -> bool {
        let needed = cost(job.gas, market.price()).saturating_add(job.action.value);
        let mut left = balance.checked_sub(needed);
        let mut lack = "the funds for this call and its gas";
        // One that is in the mempool is not taken out because fees have risen.
        if let Some((gas, what)) = self.gas_to_leave(job)
            && self.journal.pending_with(job.digest).is_none()
        {
            let kept = cost(gas, market.price()).saturating_add(self.leaving());
            if left.take_if(|left| *left < kept).is_some() {
                lack = what;
            }
        }
        if let (None, Some(channel)) = (left, job.channel) {
            self.fail(channel, self.lacks(lack), head);
        }
        *balance = left.unwrap_or(*balance);
        left.is_some()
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

    async fn try_want(&self, channel: ChannelId, head: &Header) -> Result<Tried, Fault> {
        let want = &self.wants[&channel];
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
        let job = self.job(Some(channel), want.action.clone(), head).await?;
        if want.runs_peer_code() && job.gas > MOST_PAYOUT_GAS {
            return Err(Fault::Refused("the payout to both takes too much gas".into()));
        }
        Ok((Some(Job { deadline: want.deadline, ..job }), deposit))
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
        let digest = digest(&action);
        let estimate = self.context.provider.gas_limit(self.account.address(), &action, head).await;
        let gas = match (estimate, self.journal.pending_with(digest)) {
            // A provider's whim is no reason to take a defence out of the mempool.
            (Err(fault), Some((_, sent))) if !matches!(fault, Fault::Reverted(_)) => sent.gas,
            (estimate, _) => estimate?,
        };
        Ok(Job::new(channel, action, gas))
    }
}
