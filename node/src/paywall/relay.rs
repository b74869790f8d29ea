//! Streams an upstream's response to the client, and cuts it off in a way that the client can see.

use std::{future::pending, time::Duration};

use bytes::Bytes;
use futures::stream;
use http::{StatusCode, response::Parts};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use tokio::{
    sync::mpsc,
    task::yield_now,
    time::{Instant, timeout},
};

use super::{
    BLAMELESS_DELAY, Caller, Paywall, Response,
    meter::{Meter, Stop},
};
use crate::web;

pub(super) const READ_WITHIN: Duration = Duration::from_secs(60);

pub(super) type Chunks = mpsc::Sender<Result<Bytes, Stop>>;

impl Paywall {
    pub(super) async fn relay(
        &self,
        mut response: http::Response<Incoming>,
        caller: Caller,
        mut meter: Option<Meter>,
    ) -> Response {
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            caller.tunnel.lead_to(&mut response);
        }
        let (head, body) = response.into_parts();
        if body.is_end_stream() {
            if let Some(meter) = meter {
                meter.finish_charges(None).await;
            }
            return Response::from_parts(head, web::full(""));
        }
        let (chunks, response) = streamed(head, &caller);
        let (shared, is_sized) = (self.shared.clone(), body.size_hint().exact().is_some());
        self.shared.tasks.spawn(async move {
            let end = tokio::select! {
                biased;
                () = chunks.closed() => Err(Stop::Client),
                () = shared.halt.cancelled() => Err(Stop::PaywallStops),
                end = pump(body, &chunks, &mut meter) => end,
            };
            // Finish the charges before the client sees the end of the body, so that its next
            // request finds the credit.
            if let Some(meter) = meter {
                if !is_sized && let Ok(length) = end {
                    shared.deliveries.record(meter.request_id(), length, None);
                }
                meter.finish_charges(end.err()).await;
            }
            if let Err(stop) = end {
                cut(chunks, stop, &caller).await;
            }
        });
        response
    }
}

/// A response whose body is whatever is queued. It ends whole when the queue is dropped.
pub(super) fn streamed(head: Parts, caller: &Caller) -> (Chunks, Response) {
    let (chunks, queued): (Chunks, _) = mpsc::channel(1);
    let start = (queued, caller.cut_when_sent.clone());
    let frames = stream::unfold(start, |(mut queued, cut_when_sent)| async move {
        let Ok(data) = queued.recv().await? else {
            cut_when_sent.cancel();
            // Yield, so that hyper polls the connection again and flushes what it has buffered.
            yield_now().await;
            return pending().await;
        };
        Some((Ok(Frame::data(data)), (queued, cut_when_sent)))
    });
    (chunks, Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
}

/// Breaks the client's connection, once it has been sent what is queued.
pub(super) async fn cut(chunks: Chunks, stop: Stop, caller: &Caller) {
    let cut = async {
        chunks.send(Err(stop)).await.ok();
        chunks.closed().await;
    };
    if timeout(READ_WITHIN, cut).await.is_err() {
        caller.gone.cancel();
        chunks.closed().await;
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
