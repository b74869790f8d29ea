//! Counts how far a response is paid for, takes its top-ups, and credits back the rest.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use nitro_rpc::{Amount, ChannelId, scheme::Price};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

use super::{Paywall, hold::Sale, upload::Upload};

/// The longest wait for a top-up whose new channel is held up by a withdrawal.
const WITHDRAWAL_TIME: Duration = Duration::from_secs(30 * 60);
const QUEUED_TOP_UPS: usize = 16;

/// The responses that take top-ups, by the id of their request.
#[derive(Default)]
pub(super) struct Streams(Mutex<HashMap<String, TopUpSender>>);

#[derive(Clone)]
pub(super) struct TopUpSender {
    pub(super) price: Price,
    /// The sale that a top-up adds to.
    pub(super) sale_id: Option<u64>,
    pub(super) top_ups: mpsc::Sender<Sale>,
    outage: Arc<AtomicBool>,
    closed: watch::Sender<ChannelId>,
}

pub(super) struct Meter {
    paywall: Arc<Paywall>,
    price: Price,
    first: Sale,
    upload: Upload,
    /// The top-up in use.
    latest: Option<Sale>,
    /// All that has been charged for bytes.
    charged: Amount,
    sent: u64,
    top_ups: mpsc::Receiver<Sale>,
    /// The buyer's last top-up was refused because our node was away.
    outage: Arc<AtomicBool>,
    /// The last channel that refused a top-up because it is closing.
    closed: watch::Receiver<ChannelId>,
    is_listed: bool,
}

/// Why a body was cut off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    UpstreamBroke,
    PaywallStops,
    /// The client left, stopped reading or paying, or held up an upstream that then broke.
    Client,
}

impl TopUpSender {
    pub(super) fn note_outage(&self, is_node_away: bool) {
        self.outage.store(is_node_away, Relaxed);
    }

    pub(super) fn note_closed(&self, channel: ChannelId) {
        self.closed.send_replace(channel);
    }
}

impl Streams {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, TopUpSender>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn find(&self, id: &str) -> Option<TopUpSender> {
        self.lock().get(id).cloned()
    }
}

impl Meter {
    pub(super) fn new(
        paywall: &Arc<Paywall>,
        price: Price,
        first: Sale,
        upload: Upload,
        can_top_up: bool,
    ) -> Self {
        let (sender, top_ups) = mpsc::channel(QUEUED_TOP_UPS);
        let outage = Arc::<AtomicBool>::default();
        let (tell_closed, closed) = watch::channel(ChannelId::ZERO);
        let mut streams = paywall.shared.streams.lock();
        let is_listed =
            can_top_up && price.is_metered() && !streams.contains_key(&first.request_id);
        if is_listed {
            streams.insert(
                first.request_id.clone(),
                TopUpSender {
                    price,
                    sale_id: first.credit.sale_id,
                    top_ups: sender,
                    outage: outage.clone(),
                    closed: tell_closed,
                },
            );
        }
        let charged = first.credit.amount.saturating_sub(price.per_request);
        Self {
            paywall: paywall.clone(),
            price,
            first,
            upload,
            latest: None,
            charged,
            sent: 0,
            top_ups,
            outage,
            closed,
            is_listed,
        }
    }

    pub(super) fn request_id(&self) -> &str {
        &self.first.request_id
    }

    /// How many of `wanted` bytes may go, once at least one is paid for.
    pub(super) async fn allow(&mut self, wanted: usize) -> Option<usize> {
        while self.price.bytes_for(self.charged) <= self.sent {
            let top_up = self.next_top_up().await?;
            self.charged = self.charged.saturating_add(top_up.credit.amount);
            if let Some(used_up) = self.latest.replace(top_up) {
                used_up.finish_in_full().await;
            }
        }
        let bytes = (self.price.bytes_for(self.charged) - self.sent).min(wanted as u64);
        self.sent += bytes;
        Some(bytes as usize)
    }

    /// Waits for a top-up, once all that was paid for has been sent. The buyer's time runs from the
    /// end of a withdrawal, since it may need a new channel and none opens meanwhile.
    async fn next_top_up(&mut self) -> Option<Sale> {
        let (began, patience) = (Instant::now(), self.paywall.options.top_up_timeout);
        let mut since = began;
        loop {
            tokio::select! {
                top_up = self.top_ups.recv() => return top_up,
                // The close waits for our charges, and the buyer's new channel for the close.
                Ok(()) = self.closed.changed() => {
                    let closed = *self.closed.borrow_and_update();
                    let sales = self.latest.iter_mut().chain([&mut self.first]);
                    sales.filter(|sale| sale.channel == closed).for_each(Sale::release);
                }
                () = sleep_until(since + patience) => {
                    let until = self.paywall.shared.node.withdrawing_until();
                    since = until.filter(|until| *until > since && *until < began + WITHDRAWAL_TIME)?;
                }
            }
        }
    }

    pub(super) async fn finish_charges(mut self, stop: Option<Stop>) {
        if self.is_listed {
            self.paywall.shared.streams.lock().remove(&self.first.request_id);
        }
        self.top_ups.close();
        while let Some(unused) = self.top_ups.recv().await {
            unused.finish(Amount::ZERO).await;
        }
        let is_sellers_fault = match stop {
            Some(Stop::UpstreamBroke) => self.upload.is_finished(),
            Some(Stop::PaywallStops) => true,
            // If our node is away, a top-up that needs a new channel fails at the buyer without
            // reaching us. That is still our fault.
            Some(Stop::Client) => self.outage.load(Relaxed) || !self.paywall.shared.node.is_up(),
            None => false,
        };
        let mut first_cost = self.first.credit.amount;
        if is_sellers_fault {
            first_cost = first_cost.saturating_sub(self.price.per_request);
        }
        let left = self.charged.saturating_sub(self.price.of_bytes(self.sent));
        match self.latest {
            Some(latest) => {
                let cost = latest.credit.amount.saturating_sub(left);
                latest.finish(cost).await;
            }
            None => first_cost = first_cost.saturating_sub(left),
        }
        self.first.finish(first_cost).await;
    }
}
