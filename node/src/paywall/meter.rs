//! Streams a response as far as it is paid for, and credits back the rest.

use std::{
    collections::HashMap,
    future::pending,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::stream;
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use nitro_rpc::{Amount, ChannelId, scheme::Price};
use tokio::{
    sync::{mpsc, watch},
    task::yield_now,
    time::{Instant, sleep_until, timeout},
};

use super::{BLAMELESS_DELAY, Caller, Paywall, Response, hold::Sale, upload::Upload};
use crate::web;

const READ_WITHIN: Duration = Duration::from_secs(60);
/// The longest wait for a top-up whose new channel is held up by a withdrawal.
const WITHDRAWAL_TIME: Duration = Duration::from_secs(30 * 60);
const QUEUED_TOP_UPS: usize = 16;

type Chunks = mpsc::Sender<Result<Bytes, Stop>>;

/// The responses that take top-ups, by the id of their request.
#[derive(Default)]
pub(super) struct Streams(Mutex<HashMap<String, TopUpSender>>);

#[derive(Clone)]
pub(super) struct TopUpSender {
    pub(super) price: Price,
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
    /// Charged for bytes, and not yet sent.
    left: Amount,
    top_ups: mpsc::Receiver<Sale>,
    /// The buyer's last top-up was refused because our node was away.
    outage: Arc<AtomicBool>,
    /// The last channel that refused a top-up because it is closing.
    closed: watch::Receiver<ChannelId>,
    is_listed: bool,
}

/// Why a body was cut off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stop {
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
        let mut streams = paywall.streams.lock();
        let is_listed =
            can_top_up && !price.per_byte.is_zero() && !streams.contains_key(&first.request_id);
        if is_listed {
            streams.insert(
                first.request_id.clone(),
                TopUpSender { price, top_ups: sender, outage: outage.clone(), closed: tell_closed },
            );
        }
        let left = first.credit.amount.saturating_sub(price.per_request);
        Self {
            paywall: paywall.clone(),
            price,
            first,
            upload,
            latest: None,
            left,
            top_ups,
            outage,
            closed,
            is_listed,
        }
    }

    /// How many of `wanted` bytes may go, once at least one is paid for.
    async fn allow(&mut self, wanted: usize) -> Option<usize> {
        while self.left < self.price.per_byte {
            let top_up = self.next_top_up().await?;
            self.left = self.left.saturating_add(top_up.credit.amount);
            if let Some(used_up) = self.latest.replace(top_up) {
                used_up.finish_in_full().await;
            }
        }
        let bytes = self.price.bytes_for(self.left).min(wanted as u64);
        self.left = self.left.saturating_sub(self.price.of_bytes(bytes));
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
                    let until = self.paywall.node.withdrawing_until();
                    since = until.filter(|until| *until > since && *until < began + WITHDRAWAL_TIME)?;
                }
            }
        }
    }

    async fn finish_charges(mut self, stop: Option<Stop>) {
        if self.is_listed {
            self.paywall.streams.lock().remove(&self.first.request_id);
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
            Some(Stop::Client) => self.outage.load(Relaxed) || !self.paywall.node.is_up(),
            None => false,
        };
        let mut first_cost = self.first.credit.amount;
        if is_sellers_fault {
            first_cost = first_cost.saturating_sub(self.price.per_request);
        }
        match self.latest {
            Some(latest) => {
                let cost = latest.credit.amount.saturating_sub(self.left);
                latest.finish(cost).await;
            }
            None => first_cost = first_cost.saturating_sub(self.left),
        }
        self.first.finish(first_cost).await;
    }
}

impl Paywall {
    pub(super) async fn relay(
        &self,
        response: http::Response<Incoming>,
        caller: Caller,
        mut meter: Option<Meter>,
    ) -> Response {
        let (head, body) = response.into_parts();
        if body.is_end_stream() {
            if let Some(meter) = meter {
                meter.finish_charges(None).await;
            }
            return Response::from_parts(head, web::full(""));
        }
        let (chunks, queued) = mpsc::channel(1);
        let (halt, is_sized) = (self.halt.clone(), body.size_hint().exact().is_some());
        self.tasks.spawn(async move {
            let end = tokio::select! {
                biased;
                () = chunks.closed() => Err(Stop::Client),
                () = halt.cancelled() => Err(Stop::PaywallStops),
                end = pump(body, &chunks, &mut meter) => end,
            };
            // Finish the charges before the client sees the end of the body, so that its next
            // request finds the credit.
            if let Some(meter) = meter {
                if !is_sized && let Ok(length) = end {
                    meter.paywall.deliveries.record(&meter.first.request_id, length);
                }
                meter.finish_charges(end.err()).await;
            }
            let Err(stop) = end else { return };
            let cut = async {
                chunks.send(Err(stop)).await.ok();
                chunks.closed().await;
            };
            if timeout(READ_WITHIN, cut).await.is_err() {
                caller.gone.cancel();
                chunks.closed().await;
            }
        });
        let start = (queued, caller.cut_when_sent);
        let frames = stream::unfold(start, |(mut queued, cut_when_sent)| async move {
            let Ok(data) = queued.recv().await? else {
                cut_when_sent.cancel();
                // Yield, so that hyper polls the connection again and flushes what it has buffered.
                yield_now().await;
                return pending().await;
            };
            Some((Ok(Frame::data(data)), (queued, cut_when_sent)))
        });
        Response::from_parts(head, StreamBody::new(frames).boxed_unsync())
    }
}

/// Passes `body` on as far as it is paid for, and returns its length if all of it was sent.
async fn pump(
    mut body: impl Body<Data = Bytes> + Unpin,
    chunks: &Chunks,
    meter: &mut Option<Meter>,
) -> Result<u64, Stop> {
    let (mut length, mut delay) = (0, Duration::ZERO);
    while let Some(frame) = body.frame().await {
        let blame = if delay > BLAMELESS_DELAY { Stop::Client } else { Stop::UpstreamBroke };
        let Ok(mut data) = frame.map_err(|_| blame)?.into_data() else { continue };
        length += data.len() as u64;
        let came = Instant::now();
        while !data.is_empty() {
            // Reserve room in the queue first, so that no byte is charged that cannot be sent.
            let room = timeout(READ_WITHIN, chunks.reserve()).await.ok().and_then(Result::ok);
            let room = room.ok_or(Stop::Client)?;
            let allowed = match meter {
                Some(meter) => meter.allow(data.len()).await.ok_or(Stop::Client)?,
                None => data.len(),
            };
            room.send(Ok(data.split_to(allowed)));
        }
        delay += came.elapsed();
    }
    Ok(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_break_is_the_clients_fault_once_it_has_held_the_upstream_up() {
        for (pause, blame) in [(100, Stop::UpstreamBroke), (600, Stop::Client)] {
            let frame = || Ok(Frame::data(Bytes::from("x")));
            let body = StreamBody::new(stream::iter([frame(), frame(), frame(), Err(())]));
            let (chunks, mut queued): (Chunks, _) = mpsc::channel(1);
            let read = async {
                for _ in 0..3 {
                    tokio::time::advance(Duration::from_millis(pause)).await;
                    queued.recv().await.unwrap().unwrap();
                }
            };
            let mut meter = None;
            let (end, ()) = tokio::join!(biased; pump(body, &chunks, &mut meter), read);
            assert_eq!(end, Err(blame));
        }
    }
}
