//! Lands one contract, from an account that another program may be using at the same time.

use std::time::Duration;

use ethers_core::{
    types::U256,
    utils::{format_ether, get_contract_address},
};
use nitro_protocols::{Address, Amount, Hash, keccak};
use tokio::time::{Instant, sleep, timeout};

use super::known;
use crate::{
    chains::Chain,
    evm::{
        account::{Account, Declined, hand_over},
        code::Contract,
        eth::{Action, At, Header},
        fees::{Bidding, Fees, Pricing, cost},
        is_development,
        provider::{Fault, Provider},
    },
};

const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// A pending transaction is sent again this often, in case the mempool has dropped it.
const RESEND_EVERY: Duration = Duration::from_secs(10);
/// Its tip doubles once this many blocks have passed it over.
const PATIENCE_BLOCKS: u64 = 5;
/// How often another transaction may take its nonce.
const MOST_NONCES: usize = 8;

pub(super) struct Creator<'a> {
    pub provider: &'a Provider,
    pub account: &'a Account,
    pub chain: Chain,
    pub pricing: Pricing,
    pub has_deployer: bool,
}

/// The newest offer that the provider has taken.
#[derive(Clone, Copy)]
struct Sent {
    nonce: u64,
    gas: u64,
    fees: Fees,
    hash: Hash,
    /// The head when these fees were first offered.
    block: u64,
    at: Instant,
}

enum Outcome {
    Pending(Sent),
    Created,
    Reverted,
    /// Another transaction has the nonce.
    Displaced,
}

impl Creator<'_> {
    pub(super) async fn create(
        &self,
        contract: Contract,
        creation: &Action,
    ) -> Result<Address, Fault> {
        let late = || {
            let from = self.account.address();
            Fault::Refused(format!(
                "it is in no block after {LONGEST_WAIT:?}: look at the pending transactions of {from}"
            ))
        };
        // Boxed, since the future is large and would sit on the stack of every caller.
        timeout(LONGEST_WAIT, Box::pin(self.land(contract, creation))).await.map_err(|_| late())?
    }

    async fn land(&self, contract: Contract, creation: &Action) -> Result<Address, Fault> {
        let through_deployer = self.has_deployer.then(|| known::call(&creation.data));
        let action = through_deployer.as_ref().unwrap_or(creation);
        let from = self.account.address();
        for _ in 0..MOST_NONCES {
            let mut sent = self.send(action).await?;
            let address = match self.has_deployer {
                true => known::address_of(&creation.data),
                false => Address(get_contract_address(from.0, sent.nonce).0),
            };
            loop {
                match self.follow(contract, address, action, sent).await {
                    Ok(Outcome::Pending(newest)) => sent = newest,
                    Ok(Outcome::Created) => return Ok(address),
                    Ok(Outcome::Reverted) => {
                        return Err(Fault::Refused(format!("transaction {} failed", sent.hash)));
                    }
                    Ok(Outcome::Displaced) => break,
                    // The transaction is out, so a provider that falters is asked again.
                    Err(fault) => tracing::debug!(%fault, "cannot follow the transaction"),
                }
                self.pause().await;
            }
        }
        Err(Fault::Refused(format!("another program keeps taking the nonces of {from}")))
    }

    /// Gets a first offer into the mempool, behind the account's other transactions.
    async fn send(&self, action: &Action) -> Result<Sent, Fault> {
        let from = self.account.address();
        'nonce: loop {
            let head = self.provider.header(At::Latest).await?;
            let (mined, nonce) = self.nonces(&head).await?;
            let gas = self.provider.gas(from, action, &head).await?.limit;
            let (bidding, funds) = self.terms(action, gas, &head).await?;
            let first = bidding.offer();
            let mut first_refusal = None;
            for fees in [first].into_iter().chain(bidding.fallbacks(first)) {
                let fees = fees.within(funds, gas);
                let raw = self.account.sign(action, nonce, gas, fees, &head)?;
                let Some(Declined { refusal, .. }) = hand_over(self.provider, &raw).await? else {
                    let (hash, block, at) = (keccak(&raw), head.number, Instant::now());
                    return Ok(Sent { nonce, gas, fees, hash, block, at });
                };
                // A higher offer would replace the transaction that has just taken the nonce.
                if self.nonces(&head).await?.1 != nonce {
                    continue 'nonce;
                }
                first_refusal.get_or_insert(refusal);
            }
            match first_refusal {
                Some(refusal) if nonce == mined => return Err(refusal),
                // A delegated account must wait for its pending transaction.
                _ => sleep(self.chain.block_time.max(Duration::from_secs(1))).await,
            }
        }
    }

    async fn follow(
        &self,
        contract: Contract,
        address: Address,
        action: &Action,
        sent: Sent,
    ) -> Result<Outcome, Fault> {
        let head = self.provider.header(At::Latest).await?;
        if self.provider.nonce(self.account.address(), head.at()).await? > sent.nonce {
            let is_there = async |at| {
                self.provider.code(address, at).await.map(|code| contract.has_code(&code))
            };
            if is_there(head.at()).await? {
                return Ok(Outcome::Created);
            }
            // A provider's answers can be a moment apart, and a wrong verdict would pay twice.
            sleep(Duration::from_secs(1)).await;
            let receipt = self.provider.receipt(sent.hash).await.ok().flatten();
            return Ok(match receipt.map(|receipt| receipt.status) {
                _ if is_there(At::Latest).await? => Outcome::Created,
                Some(1) => Outcome::Pending(sent),
                Some(_) => Outcome::Reverted,
                None => Outcome::Displaced,
            });
        }
        if sent.at.elapsed() < RESEND_EVERY {
            return Ok(Outcome::Pending(sent));
        }
        let (mined, pending) = self.nonces(&head).await?;
        let mut next = Sent { at: Instant::now(), ..sent };
        // Another's transaction may have replaced it. That one is not outbid.
        if pending > sent.nonce && !self.provider.knows(sent.hash).await {
            return Ok(Outcome::Pending(next));
        }
        if mined == sent.nonce && head.number >= sent.block + PATIENCE_BLOCKS {
            let (bidding, funds) = self.terms(action, sent.gas, &head).await?;
            (next.fees, next.block) =
                (bidding.outbid(sent.fees).within(funds, sent.gas), head.number);
        }
        let raw = self.account.sign(action, next.nonce, next.gas, next.fees, &head)?;
        Ok(Outcome::Pending(match hand_over(self.provider, &raw).await?.map(|it| it.refusal) {
            None => Sent { hash: keccak(&raw), ..next },
            Some(_) => Sent { at: next.at, ..sent },
        }))
    }

    /// The account's first nonce that is in no block, and the first that is in no mempool either.
    async fn nonces(&self, head: &Header) -> Result<(u64, u64), Fault> {
        let from = self.account.address();
        let mined = self.provider.nonce(from, head.at()).await?;
        Ok((mined, self.provider.nonce(from, At::Pending).await.unwrap_or(mined).max(mined)))
    }

    /// The offers to make, and what the account has for the gas. Fails if that is too little.
    async fn terms(
        &self,
        action: &Action,
        gas: u64,
        head: &Header,
    ) -> Result<(Bidding, Amount), Fault> {
        let from = self.account.address();
        let (market, balance) = tokio::try_join!(
            self.pricing.market(self.provider, head),
            self.provider.balance(Address::ZERO, from, head.at()),
        )?;
        let bidding = market.bidding(market.cap(Some(Amount::MAX), gas, false), None);
        if bidding.offer().max < market.base {
            let base = market.base;
            let reason = format!("the base fee is {base} wei: raise max-fee-per-gas, or wait");
            return Err(Fault::Refused(reason));
        }
        let needed = cost(gas, market.price()).saturating_add(market.surcharge(action));
        if balance < needed {
            let (needed, coin) = (format_ether(U256::from(needed)), self.chain.coin);
            let needed = needed.trim_end_matches('0').trim_end_matches('.');
            let reason = format!("{from} holds {balance} wei, and the gas needs {needed} {coin}");
            return Err(Fault::Refused(reason));
        }
        Ok((bidding, balance.saturating_sub(market.surcharge(action))))
    }

    async fn pause(&self) {
        sleep(Duration::from_millis(if is_development(self.chain.id) { 20 } else { 1000 })).await;
    }
}
