//! Streams a response as far as it is paid for, and credits back the rest.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use futures::stream;
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use nitro_rpc::{Amount, scheme::Price};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout},
};

use super::{Caller, Paywall, Response, forward::Upload, till::Sale};
use crate::web;

const READ_WITHIN: Duration = Duration::from_secs(60);
/// A client that holds a response up for longer can make the upstream give up, to earn a refund.
const BLAMELESS_DELAY: Duration = Duration::from_secs(1);
const QUEUED_TOP_UPS: usize = 16;

type Chunks = mpsc::Sender<io::Result<Frame<Bytes>>>;
type Inlet = (Price, mpsc::Sender<Sale>);

/// The responses that take top-ups, by the id of their request.
#[derive(Default)]
pub(super) struct Streams(Mutex<HashMap<String, Inlet>>);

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
    is_listed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stop {
    UpstreamBroke,
    /// The client left, stopped reading or paying, or held up an upstream that then broke.
    Client,
}

impl Streams {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Inlet>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn find(&self, id: &str) -> Option<Inlet> {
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
        let (inlet, top_ups) = mpsc::channel(QUEUED_TOP_UPS);
        let mut streams = paywall.streams.lock();
        let is_listed =
            can_top_up && !price.per_byte.is_zero() && !streams.contains_key(&first.request_id);
        if is_listed {
            streams.insert(first.request_id.clone(), (price, inlet));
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
            is_listed,
        }
    }

    /// How many of `wanted` bytes may go, once at least one is paid for.
    async fn allow(&mut self, wanted: usize) -> Option<usize> {
        while self.left < self.price.per_byte {
            let patience = self.paywall.options.top_up_timeout;
            let top_up = timeout(patience, self.top_ups.recv()).await.ok()??;
            self.left = self.left.saturating_add(top_up.credit.amount);
            self.latest = Some(top_up);
        }
        let bytes = self.price.bytes_for(self.left).min(wanted as u64);
        self.left = self.left.saturating_sub(self.price.of_bytes(bytes));
        Some(bytes as usize)
    }

    async fn settle(mut self, stop: Option<Stop>) {
        if self.is_listed {
            self.paywall.streams.lock().remove(&self.first.request_id);
        }
        let till = &self.paywall.till;
        self.top_ups.close();
        while let Some(unused) = self.top_ups.recv().await {
            till.refund(&unused, unused.credit.amount).await;
        }
        let is_broken = stop == Some(Stop::UpstreamBroke) && self.upload.is_finished();
        let mut of_first = if is_broken { self.price.per_request } else { Amount::ZERO };
        match &self.latest {
            Some(latest) => drop(till.refund(latest, self.left).await),
            None => of_first = of_first.saturating_add(self.left),
        }
        till.refund(&self.first, of_first).await;
    }
}

async fn settle(meter: &mut Option<Meter>, stop: Option<Stop>) {
    if let Some(meter) = meter.take() {
        meter.settle(stop).await;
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
            settle(&mut meter, None).await;
            return Response::from_parts(head, web::full(""));
        }
        let (chunks, mut queued) = mpsc::channel(1);
        self.tasks.spawn(async move {
            let stop = tokio::select! {
                biased;
                () = caller.cut.cancelled() => Some(Stop::Client),
                () = chunks.closed() => Some(Stop::Client),
                end = pump(body, &chunks, &mut meter) => end.err(),
            };
            // Before the end is seen, so that the client's next request finds the credit.
            settle(&mut meter, stop).await;
            if stop.is_some() {
                let error = Err(io::Error::other("the response was cut off"));
                if timeout(READ_WITHIN, chunks.send(error)).await.is_err() {
                    caller.cut.cancel();
                    chunks.closed().await;
                }
            }
        });
        let frames = stream::poll_fn(move |context| queued.poll_recv(context));
        Response::from_parts(head, StreamBody::new(frames).boxed_unsync())
    }
}

async fn pump(
    mut body: impl Body<Data = Bytes> + Unpin,
    chunks: &Chunks,
    meter: &mut Option<Meter>,
) -> Result<(), Stop> {
    let mut delay = Duration::ZERO;
    while let Some(frame) = body.frame().await {
        let blame = if delay > BLAMELESS_DELAY { Stop::Client } else { Stop::UpstreamBroke };
        let Ok(mut data) = frame.map_err(|_| blame)?.into_data() else { continue };
        let came = Instant::now();
        while !data.is_empty() {
            // Room first, so that nothing is counted that cannot be sent.
            let room = timeout(READ_WITHIN, chunks.reserve()).await.ok().and_then(Result::ok);
            let room = room.ok_or(Stop::Client)?;
            let allowed = match meter {
                Some(meter) => meter.allow(data.len()).await.ok_or(Stop::Client)?,
                None => data.len(),
            };
            room.send(Ok(Frame::data(data.split_to(allowed))));
        }
        delay += came.elapsed();
    }
    Ok(())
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
