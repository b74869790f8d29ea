//! A new channel to a seller: its path and its fee.

use nitro_engine::api::types::*;
use tokio::time::Instant;

use super::{Buyer, sizing::Need, unacceptable, waiting::WITHDRAWAL_TIME};
use crate::scheme::{MAX_HUBS, Terms};

/// The largest fee, in millionths of the channel's size, however large a budget the caller gave.
const MAX_FEE_PPM: u32 = 100_000;
/// After this long, an opening is given up unless a withdrawal holds it.
const OPENING_TIMEOUT_MS: u64 = 30_000;
/// Paths that are tried for one size of channel.
const MAX_PATHS: usize = 3;

/// The size of a channel, and its hubs. Without hubs, the node searches for a route.
type Candidate = (Amount, Option<Vec<Address>>);

impl Buyer {
    /// Adds to `fee` what hubs are paid, and what they may still keep of a channel that fails.
    pub(super) async fn open(
        &self,
        terms: &Terms,
        params: &Authorize,
        need: Need,
        fee: &mut Amount,
    ) -> Result<ChannelId, CallError> {
        let for_price = params.max_pay.unwrap_or(params.max_price);
        let budget = params.budget.unwrap_or(for_price);
        let deadline = Instant::now() + WITHDRAWAL_TIME;
        'ledgers: loop {
            let ledgers = self.usable_ledgers(terms, deadline).await?;
            let ids: Vec<_> = ledgers.iter().map(|ledger| ledger.channel_id).collect();
            let mut failure = unacceptable("no channel could be opened");
            let mut has_met_fee = false;
            for (size, path) in self.candidates(terms, params, need, &ledgers).await? {
                // The node's default limit comes last, since terms accepted with a hub may allow more.
                let raised = (budget > for_price && params.default_fee != Some(true))
                    .then(|| Some(size.millionths(MAX_FEE_PPM)));
                for max_fee in raised.into_iter().chain([None]) {
                    let mut create = CreatePaymentChannel::new(terms.recipient, size)
                        .fee_budget(budget.saturating_sub(need.amount).saturating_sub(*fee))
                        .fees_spent(*fee)
                        .asset(terms.currency);
                    (create.intermediaries, create.max_fee) = (path.clone(), max_fee);
                    let error = match self.try_open(create, fee, deadline).await? {
                        Ok(channel) => return Ok(channel),
                        Err(error) => error,
                    };
                    if Instant::now() < deadline && self.is_withdrawing(&ids).await? {
                        continue 'ledgers;
                    }
                    let is_fee = error.kind == ErrorKind::PriceTooHigh;
                    // The first refused fee is the one that the caller would have to allow.
                    if !has_met_fee {
                        has_met_fee = is_fee;
                        failure =
                            if is_fee { self.fee_refusal(error, terms, size, need) } else { error };
                    }
                    if !is_fee {
                        break;
                    }
                }
            }
            return Err(failure);
        }
    }

    /// Names the token's limit as the cause if that cannot cover the price and the fee, since no
    /// higher `maxFee` would help then.
    fn fee_refusal(&self, error: CallError, terms: &Terms, size: Amount, need: Need) -> CallError {
        let fee: Option<Amount> = error.data.get("fee").and_then(|it| it.as_str()?.parse().ok());
        let total = need.amount.saturating_add(fee.unwrap_or_default());
        let Some(left) = need.limit.filter(|left| *left < total) else {
            return error.with("channelSize", size);
        };
        let [leaves, takes] = self.engine.symbols().show_all([left, total], terms.currency);
        let message = format!(
            "the token's limit leaves {leaves}, and the price with the hub's fee is {takes}: use a \
             token with a higher limit"
        );
        let error = CallError::new(ErrorKind::SpendingLimit, message).with("asset", terms.currency);
        error.with("remaining", left).with("amount", total)
    }

    /// The channels to try, best first. The best is one that replaces an evicted channel for no fee.
    async fn candidates(
        &self,
        terms: &Terms,
        params: &Authorize,
        need: Need,
        ledgers: &[LedgerChannel],
    ) -> Result<Vec<Candidate>, CallError> {
        let funds = ledgers.iter().map(|ledger| ledger.my_balance).max().unwrap_or_default();
        // A channel counts against its token's limit for as long as it is open.
        let funds = funds.min(need.limit.unwrap_or(Amount::MAX));

        let evictions = self.engine.free_replacements(terms.recipient, terms.currency).await?;
        let free = evictions.into_iter().max_by_key(|it| it.left).and_then(|mut eviction| {
            let size = eviction.left.min(funds).min(params.deposit.unwrap_or(Amount::MAX));
            eviction.path.pop();
            (size >= need.amount).then_some((size, Some(eviction.path)))
        });
        let first_path = paths(terms, need.amount, ledgers).into_iter().next().flatten();
        let others =
            self.sizes(terms, params, need, funds, first_path).await.into_iter().flat_map(|size| {
                paths(terms, size, ledgers).into_iter().map(move |path| (size, path))
            });
        Ok(free.into_iter().chain(others).collect())
    }

    /// Tries one size and path. After the inner error another may be tried, and after the outer none.
    async fn try_open(
        &self,
        create: CreatePaymentChannel,
        fee: &mut Amount,
        deadline: Instant,
    ) -> Result<Result<ChannelId, CallError>, CallError> {
        let payee = create.payee;
        let started = match self.engine.create_payment_channel(create).await {
            Ok(started) => started,
            Err(error) => {
                let kept = error.data.get("feePaid").and_then(|it| it.as_str()?.parse().ok());
                *fee = fee.saturating_add(kept.unwrap_or_default());
                return Ok(Err(error));
            }
        };
        let wait = WaitObjective::new(started.objective_id).timeout_ms(OPENING_TIMEOUT_MS);
        let mut objective = self.engine.wait_objective(wait.clone()).await?;
        while objective.status == ObjectiveStatus::Running && Instant::now() < deadline {
            let is_held = self.is_held(objective.channel_id).await?;
            let timeout = if is_held { OPENING_TIMEOUT_MS } else { 0 };
            objective = self.engine.wait_objective(wait.clone().timeout_ms(timeout)).await?;
            if !is_held {
                break;
            }
        }
        *fee = fee.saturating_add(self.engine.fees_at_stake(objective.channel_id).await?);
        let why = objective.reason.or(objective.waiting_for).unwrap_or_default();
        let error = |kind| CallError::new(kind, format!("cannot open a channel to {payee}: {why}"));
        Ok(match (objective.status, objective.refused_fee) {
            (ObjectiveStatus::Completed, _) => Ok(objective.channel_id),
            (ObjectiveStatus::Running, _) => {
                let cancel = CancelObjective::new(objective.objective_id);
                self.engine.cancel_objective(cancel).await.ok();
                return Err(error(ErrorKind::PeerUnreachable));
            }
            (_, Some(refused)) => {
                let error = error(ErrorKind::PriceTooHigh).with("fee", refused.fee);
                Err(error.with("maxFee", refused.max_fee))
            }
            (_, None) => Err(error(ErrorKind::InsufficientFunds)),
        })
    }
}

/// The paths to try: direct, or through one of the seller's hubs, wherever our ledger can fund the
/// channel. If there is none, the only entry is `None`, which has the node search for a route.
fn paths(terms: &Terms, size: Amount, ledgers: &[LedgerChannel]) -> Vec<Option<Vec<Address>>> {
    let reaches = |peer| ledgers.iter().any(|l| l.counterparty == peer && l.my_balance >= size);
    let hubs = terms.method_details.hubs.iter().take(MAX_HUBS).filter(|hub| reaches(**hub));
    let direct = reaches(terms.recipient).then(Vec::new);
    let known = direct.into_iter().chain(hubs.map(|hub| vec![*hub])).take(MAX_PATHS);
    let known: Vec<_> = known.map(Some).collect();
    if known.is_empty() { vec![None] } else { known }
}
