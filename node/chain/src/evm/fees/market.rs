//! What the chain asks at one block, and the most that the node will pay.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use nitro_protocols::Amount;
use tokio::time::Instant;

use super::{Bidding, Urgency, cost, data::DataPrice, divide, percent};
use crate::{
    chains::{self, DataFee, FeeModel},
    evm::{
        eth::{Action, Header},
        provider::{Fault, Provider},
    },
};

/// The part of its stake that a call may spend: half with a deadline, and else a hundredth.
const DEFENCE_DIVISOR: u64 = 2;
const ROUTINE_DIVISOR: u64 = 100;
/// However much is at stake, a higher offer than this many times the price buys nothing.
const MOST_TIMES_PRICE: u64 = 8;
/// Twelve doublings lead from this part of the cap to the cap.
const LEAST_STEP_DIVISOR: u64 = 4096;
/// The node's calls carry about one byte for this much gas, and use more than this much each.
const GAS_PER_BYTE: u64 = 40;
const GAS_PER_TRANSACTION: u64 = 100_000;
const DATA_PRICE_LASTS: Duration = Duration::from_secs(60);

/// Reads a chain's prices.
pub(in crate::evm) struct Pricing {
    model: FeeModel,
    /// The operator's limit, in wei per gas.
    fixed_cap: Option<Amount>,
    data: Mutex<Option<(Instant, DataPrice)>>,
}

impl Pricing {
    pub(in crate::evm) fn new(chain_id: u64, fixed_cap: Option<Amount>) -> Self {
        Self { model: chains::of(chain_id).fees, fixed_cap, data: Mutex::default() }
    }

    pub(in crate::evm) async fn market(
        &self,
        provider: &Provider,
        head: &Header,
    ) -> Result<Market, Fault> {
        let tip = provider.tip(head).await?;
        if self.last_data().is_none_or(|(read_at, _)| read_at.elapsed() >= DATA_PRICE_LASTS) {
            let data = Box::pin(DataPrice::read(provider, self.model.data_fee, head.at())).await?;
            *self.data.lock().unwrap_or_else(PoisonError::into_inner) =
                Some((Instant::now(), data));
        }
        Ok(self.with_tip(head, tip))
    }

    /// The market as far as the head shows it, for when the provider names no prices.
    pub(in crate::evm) fn guess(&self, head: &Header) -> Market {
        let market = self.with_tip(head, divide(head.base_fee_per_gas.unwrap_or_default(), 8));
        Market { tip: market.tip.max(market.least_step()), ..market }
    }

    fn last_data(&self) -> Option<(Instant, DataPrice)> {
        *self.data.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_tip(&self, head: &Header, tip: Amount) -> Market {
        // The tip is one provider's word, and the cap follows it. Without a base fee it is the
        // whole price, and nothing tells a false one from a spike.
        let most = head.base_fee_per_gas.map(|base| base.max(self.model.ordinary_cap.into()));
        let tip = most.map_or(tip, |most| tip.min(most));
        Market {
            base: head.base_fee_per_gas.unwrap_or_default(),
            tip: tip.max(self.model.least_tip.into()),
            data: self.last_data().map(|(_, data)| data).unwrap_or_default(),
            model: self.model,
            fixed_cap: self.fixed_cap,
        }
    }
}

/// Prices are in wei per gas, and costs in wei.
#[derive(Debug, Clone, Copy)]
pub(in crate::evm) struct Market {
    pub base: Amount,
    tip: Amount,
    data: DataPrice,
    model: FeeModel,
    fixed_cap: Option<Amount>,
}

impl Market {
    /// What a unit of gas costs now.
    pub(in crate::evm) fn price(&self) -> Amount {
        self.capped(self.base.saturating_add(self.tip))
    }

    /// What transactions that use this much gas cost now, with their data.
    pub(in crate::evm) fn budget(&self, gas: u64) -> Amount {
        cost(gas, self.price()).saturating_add(self.data_budget(gas))
    }

    /// The same, for gas that is spent later.
    pub(in crate::evm) fn budget_with_margin(&self, gas: u64) -> Amount {
        let price = self.capped(percent(self.price(), 200));
        cost(gas, price).saturating_add(percent(self.data_budget(gas), 200))
    }

    /// What the chain takes from the balance for `action`, besides its value and its gas.
    pub(in crate::evm) fn surcharge(&self, action: &Action) -> Amount {
        match self.model.data_fee {
            DataFee::OpStack => self.data_fee(action),
            DataFee::None | DataFee::Arbitrum => Amount::ZERO,
        }
    }

    /// The most of `action`'s gas limit that pays for its data and not for running it.
    pub(in crate::evm) fn data_gas(&self, action: &Action) -> u64 {
        match self.model.data_fee {
            DataFee::Arbitrum => {
                let gas = percent(self.data_fee(action), 150).checked_div(self.base);
                gas.map_or(0, |gas| gas.to_u64().unwrap_or(u64::MAX))
            }
            DataFee::None | DataFee::OpStack => 0,
        }
    }

    /// The most that a transaction may offer for each unit of its `gas`, with `worth` wei at stake.
    /// If that is unknown, a defence follows the market and a routine call waits for ordinary fees.
    pub(in crate::evm) fn cap(
        &self,
        worth: Option<Amount>,
        gas: u64,
        has_deadline: bool,
    ) -> Amount {
        let justified = match worth {
            Some(amount) if has_deadline => divide(divide(amount, DEFENCE_DIVISOR), gas),
            Some(amount) => divide(divide(amount, ROUTINE_DIVISOR), gas),
            None if has_deadline => Amount::MAX,
            None => Amount::ZERO,
        };
        let useful = cost(MOST_TIMES_PRICE, self.price());
        self.fixed_cap.unwrap_or(justified.min(useful).max(self.model.ordinary_cap.into()))
    }

    pub(in crate::evm) fn bidding(&self, cap: Amount, urgency: Urgency) -> Bidding {
        Bidding { base: self.base, tip: self.tip, cap, least_step: self.least_step(), urgency }
    }

    fn least_step(&self) -> Amount {
        divide(self.capped(self.model.ordinary_cap.into()), LEAST_STEP_DIVISOR)
    }

    fn capped(&self, price: Amount) -> Amount {
        self.fixed_cap.map_or(price, |cap| price.min(cap))
    }

    fn data_fee(&self, action: &Action) -> Amount {
        self.data.of(1, action.data.len() as u64)
    }

    fn data_budget(&self, gas: u64) -> Amount {
        self.data.of(gas.div_ceil(GAS_PER_TRANSACTION), gas / GAS_PER_BYTE)
    }
}
