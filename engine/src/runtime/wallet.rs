//! The handle's calls that need the wallet as well as the core. They wait for the chain, so they run
//! in the caller's task and not on the engine's thread.

use tokio::{task::JoinSet, time::timeout};

use super::Handle;
use crate::{
    chain::{self, Funds, Holding, Order, Purse, WalletError},
    prelude::*,
};

/// How long `get_balance` waits for the chain before it answers without the on-chain figures.
const CHAIN_TIMEOUT: Duration = Duration::from_secs(5);

impl Handle {
    /// What the node has, by asset. The ledgers' figures come even if the chain does not answer.
    pub async fn get_balance(&self) -> Result<Balance, Error> {
        let positions = self.positions().await?;
        let mut asked = JoinSet::new();
        for asset in positions.iter().map(|position| position.asset) {
            let (wallet, ledgers) = (self.wallet.clone(), ledgers(&positions));
            asked.spawn(async move {
                let silent = WalletError::Unavailable("the chain provider does not answer".into());
                (
                    asset,
                    timeout(CHAIN_TIMEOUT, wallet.funds(asset, &ledgers))
                        .await
                        .unwrap_or(Err(silent)),
                )
            });
        }
        let answers = asked.join_all().await;
        let problem = answers.iter().find_map(|(_, funds)| funds.as_ref().err());
        let assets = positions.iter().map(|position| {
            let funds = answers.iter().find(|(asset, _)| *asset == position.asset);
            asset_balance(position, funds.and_then(|(_, funds)| funds.clone().ok()))
        });
        Ok(Balance { assets: assets.collect(), problem: problem.map(WalletError::to_string) })
    }

    /// The node's sales and the fees that it has earned, and the gas that its channels have cost.
    pub async fn get_earnings(&self) -> Result<Earnings, Error> {
        let positions = self.positions().await?;
        let gas_spent = self.wallet.gas_spent().await?;
        let earned = |Position { asset, channel_fees, capacity_fees, sales, refunds, .. }| {
            AssetEarnings { asset, channel_fees, capacity_fees, sales, refunds }
        };
        Ok(Earnings::new(positions.into_iter().map(earned).collect(), gas_spent))
    }

    /// Starts a transfer to an outside address, once for each idempotency key.
    pub async fn send_from_wallet(&self, params: SendFromWallet) -> Result<Transfer, Error> {
        if params.amount.is_some() == (params.all == Some(true)) {
            return Err(Error::invalid("give exactly one of amount and all"));
        }
        let positions = self.positions().await?;
        let defended = if params.spend_reserve == Some(true) { &[][..] } else { &positions };
        let order = Order {
            id: params.idempotency_key.unwrap_or_else(|| Hash(rand::random()).to_string()),
            from: if params.from_gas_account == Some(true) { Purse::Gas } else { Purse::Own },
            to: params.to,
            asset: params.asset.unwrap_or_default(),
            amount: params.amount,
        };
        let id = order.id.clone();
        match self.wallet.send(order, &ledgers(defended)).await {
            Ok(transfer) => Ok(transfer.into()),
            // The transfer may have been accepted. A caller that gave no key needs its id to find out.
            Err(error @ WalletError::Unavailable(_)) => {
                Err(Error::from(error).with("transferId", id))
            }
            Err(WalletError::Insufficient { asset, holding, amount, fee }) => {
                let Holding { account, balance, reserve, deposits } = *holding;
                let [held, kept, promised, asked] =
                    self.symbols.show_all([balance, reserve, deposits, amount], asset);
                let gas = self.symbols.show(fee, Address::ZERO);
                let message = format!(
                    "{account} holds {held}, of which {kept} is kept to defend channels and \
                     {promised} for deposits, so it cannot spare {asked} and {gas} for gas"
                );
                Err((Error::new(ErrorKind::InsufficientFunds, message).with("asset", asset))
                    .with("balance", balance)
                    .with("gasReserve", reserve)
                    .with("deposits", deposits)
                    .with("amount", amount)
                    .with("fee", fee))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub async fn get_transfer(&self, params: GetTransfer) -> Result<Transfer, Error> {
        let transfer = self.wallet.transfer(&params.transfer_id).await?;
        let unknown = || Error::new(ErrorKind::UnknownTransfer, "no transfer has that id");
        transfer.map(Transfer::from).ok_or_else(unknown)
    }

    /// The guarantees of each ledger that the gas reserve must cover.
    pub(super) async fn defended(&self) -> Result<Vec<usize>, Error> {
        Ok(ledgers(&self.positions().await?))
    }

    /// By asset, the native one first.
    async fn positions(&self) -> Result<Vec<Position>, Error> {
        self.call(Request::ListPositions).await
    }
}

/// The number of guarantees in each ledger, from which the wallet works out its gas reserve.
fn ledgers(positions: &[Position]) -> Vec<usize> {
    positions.iter().flat_map(|position| position.guarantees.iter().copied()).collect()
}

fn asset_balance(position: &Position, funds: Option<Funds>) -> AssetBalance {
    let Position { asset, spendable, receivable, locked, in_dispute, .. } = *position;
    let with_gas_key = funds.filter(|funds| funds.gas.account != funds.own.account);
    AssetBalance {
        asset,
        on_chain: funds.map(|funds| funds.own.balance),
        in_gas_account: with_gas_key.map(|funds| funds.gas.balance),
        gas_reserve: funds.map(|funds| funds.gas.reserve),
        spendable,
        receivable,
        locked,
        in_dispute,
    }
}

impl From<chain::Transfer> for Transfer {
    fn from(transfer: chain::Transfer) -> Self {
        let chain::Transfer { order, from, amount, kept_for_tokens, status, hash, reason } =
            transfer;
        let (Order { id, to, asset, .. }, hash) = (order, hash.map(|hash| hash.to_string()));
        Self { transfer_id: id, status, from, to, asset, amount, kept_for_tokens, hash, reason }
    }
}

impl From<WalletError> for Error {
    fn from(error: WalletError) -> Self {
        let of = |kind| Self::new(kind, error.to_string());
        match &error {
            WalletError::Invalid(_) => of(ErrorKind::InvalidParams),
            WalletError::IdReused(_) => of(ErrorKind::IdempotencyConflict),
            WalletError::Busy(other) => of(ErrorKind::Busy).with("transferId", other),
            WalletError::NotWorthGas { .. } => of(ErrorKind::NotWorthGas),
            WalletError::TooMany(_) => of(ErrorKind::Busy),
            WalletError::Unavailable(_) => of(ErrorKind::WalletUnavailable),
            WalletError::Insufficient { .. } => of(ErrorKind::InsufficientFunds),
        }
    }
}
