//! The size of a new channel. It grows with what the buyer has spent at that seller, so that few
//! channels pay a hub's fee, and shrinks to what the hubs say they can carry.

use std::time::Duration;

use futures::future::OptionFuture;
use nitro_engine::api::types::*;
use tokio::time::timeout;

use super::Buyer;
use crate::scheme::Terms;

const FIRST_REQUESTS: u64 = 100;
const GROWTH: u64 = 4;
/// Each round of quotes halves the range in which the largest size lies.
const MAX_QUOTES: usize = 12;
/// Past this, the sizes are tried without knowing whether they fit.
const QUOTING_TIME: Duration = Duration::from_secs(5);

/// What a new channel is for.
#[derive(Clone, Copy)]
pub(super) struct Need {
    /// The cost of the request that is waiting for it.
    pub(super) amount: Amount,
    /// What the token's limit leaves.
    pub(super) limit: Option<Amount>,
    /// The most that was spent on one recent channel to the seller.
    pub(super) used: Amount,
}

fn times(amount: Amount, n: u64) -> Amount {
    amount.checked_mul(n.into()).unwrap_or(Amount::MAX)
}

fn part(amount: Amount, n: u64) -> Amount {
    amount.checked_div(n.into()).unwrap_or_default()
}

/// Rounds down, since a remainder that no request fits would stay locked.
fn whole(size: Amount, step: Amount) -> Amount {
    size.checked_div(step).and_then(|count| count.checked_mul(step)).unwrap_or(size)
}

/// The share of `funds` that a channel may lock. It leaves most of them for other sellers at first,
/// and ends with all, so that the last of a budget does not go through many small channels.
fn share(funds: Amount, used: Amount) -> Amount {
    if funds <= times(used, 2) {
        funds
    } else {
        part(funds, 4).max(part(funds, 2).min(times(used, GROWTH)))
    }
}

impl Buyer {
    /// The most that was spent on one of the `open` channels, or on the last one opened.
    pub(super) async fn used(&self, terms: &Terms, open: &[PaymentChannel]) -> Amount {
        let last = self.purchases.last_opened((terms.recipient, terms.currency));
        let last = last.map(|id| self.engine.get_payment_channel(GetChannel::new(id)));
        let last = OptionFuture::from(last).await.and_then(Result::ok);
        open.iter()
            .chain(&last)
            .map(|it| it.paid.saturating_sub(it.returned))
            .max()
            .unwrap_or_default()
    }

    /// The sizes to try, largest first. The smaller ones are for when the first fails after all.
    pub(super) async fn sizes(
        &self,
        terms: &Terms,
        params: &Authorize,
        Need { amount, used, .. }: Need,
        funds: Amount,
        hubs: Option<Vec<Address>>,
    ) -> Vec<Amount> {
        if let Some(deposit) = params.deposit {
            return vec![deposit.max(amount)];
        }
        let (first, step) = match terms.price().is_metered() {
            true => (params.max_price, 1.into()),
            false => (times(amount, FIRST_REQUESTS), amount),
        };
        let wanted =
            whole(first.max(times(used, GROWTH)).min(share(funds, used)), step).max(amount);
        let mut quote = QuoteChannel::new(terms.recipient, wanted).asset(terms.currency);
        quote.intermediaries = hubs;
        let fitting = timeout(QUOTING_TIME, self.largest(quote, amount, step, funds)).await;
        let size = fitting.ok().flatten().unwrap_or(wanted);
        let smaller = |n| whole(part(size, n), step).max(amount);
        let mut sizes = vec![size, smaller(16), smaller(256), amount];
        sizes.dedup();
        sizes
    }

    /// The largest size, from `least` up to the quote's, that the hubs can carry and that `funds`
    /// cover with its fee. None if not even the least fits.
    async fn largest(
        &self,
        quote: QuoteChannel,
        least: Amount,
        step: Amount,
        funds: Amount,
    ) -> Option<Amount> {
        let fits = |size: Amount| {
            let mut quote = quote.clone();
            quote.amount = size;
            async move {
                let quoted = self.engine.quote_channel(quote).await;
                quoted.is_ok_and(|quoted| size.saturating_add(quoted.fee) <= funds)
            }
        };
        let (mut fitting, mut too_large) = (least, quote.amount);
        if too_large == least || fits(too_large).await {
            return Some(too_large);
        }
        if !fits(least).await {
            return None;
        }
        for _ in 0..MAX_QUOTES {
            let half = whole(part(too_large.saturating_sub(fitting), 2), step);
            if half.is_zero() {
                break;
            }
            let middle = fitting.saturating_add(half);
            *(if fits(middle).await { &mut fitting } else { &mut too_large }) = middle;
        }
        Some(fitting)
    }
}
