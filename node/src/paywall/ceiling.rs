//! A request that is charged the most that it can cost, and lowered to its real cost once the upstream
//! has stated that, or has reported its tokens.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, header, request::Parts};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use nitro_rpc::Amount;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout, timeout_at},
};

use super::{
    BLAMELESS_DELAY, Caller, Paywall, Response,
    forward::{Failure, StatedCost},
    hold::Sale,
    meter::Stop,
    offer::set,
    relay::{self, Chunks, READ_WITHIN},
    rule::Tariff,
    spool::Spool,
    upload::Upload,
    usage::{self, Events, Tally},
};
use crate::web::{self, Body};

/// The node gives a ceiling back after an hour, so a response must end well before that.
const LONGEST_RESPONSE: Duration = Duration::from_secs(50 * 60);
const MOST_BODY_MIB: usize = 32;
/// A body of up to this size takes no room, so that large ones cannot keep it out.
const SMALL_BODY: usize = 256 << 10;
/// For the bodies of all requests together.
pub(super) const BODY_ROOM: usize = 512 << 20;

/// A sale whose cost is still to be found.
pub(super) struct Bill {
    pub(super) sale: Sale,
    pub(super) tariff: Tariff,
    pub(super) upload: Upload,
    pub(super) began: Instant,
    /// It has no body and only reads or deletes, so its response need not report tokens.
    pub(super) is_tokenless: bool,
    /// The paywall asked the upstream for usage, and the client did not.
    pub(super) hides_usage: bool,
}

/// What a response has shown of its cost so far.
struct Reading {
    stated: Option<HeaderValue>,
    tally: Tally,
    format: Format,
    /// The bytes passed on, or none once the client has gone.
    sent: Option<u64>,
    /// How long the client has kept the upstream waiting.
    delay: Duration,
    /// The end of a body of known length. It waits for the cost to be stored.
    last: Bytes,
}

enum Format {
    Unread,
    Json(Spool),
    Events(Events),
}

impl Paywall {
    /// Changes a request so that its response reports usage that the paywall can read. Says whether the
    /// client had not asked for that, and gives the room that the body takes in memory.
    pub(super) async fn ask_for_usage(
        &self,
        head: &mut Parts,
        body: &mut Body,
    ) -> Result<(bool, Option<OwnedSemaphorePermit>), Failure> {
        head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if !head.uri.path().trim_end_matches('/').ends_with("/completions") {
            return Ok((false, None));
        }
        let take_room = |bytes: usize| {
            self.shared
                .body_room
                .clone()
                .try_acquire_many_owned(bytes as u32)
                .map_err(|_| Failure::NoRoom)
        };
        let (mut whole, mut room) = (Vec::new(), take_room(0)?);
        let read = async {
            while let Some(frame) = body.frame().await {
                let failure = |error| {
                    if Failure::is_false_body(&error) {
                        Failure::FalseBody
                    } else {
                        Failure::Abandoned
                    }
                };
                let data = frame.map_err(failure)?.into_data().unwrap_or_default();
                if whole.len() + data.len() > MOST_BODY_MIB << 20 {
                    return Err(Failure::TooLarge(MOST_BODY_MIB));
                }
                whole.extend(data);
                room.merge(take_room(whole.len().saturating_sub(SMALL_BODY + room.num_permits()))?);
            }
            Ok(())
        };
        timeout(self.upstream_timeout(None), read).await.map_err(|_| Failure::Abandoned)??;
        let changed = usage::asking_for_usage(&whole);
        let hides_usage = changed.is_some();
        head.headers.remove(header::CONTENT_LENGTH);
        *body = web::full(changed.unwrap_or(whole));
        Ok((hides_usage, Some(room)))
    }

    pub(super) async fn relay_and_bill(
        self: &Arc<Self>,
        response: http::Response<Incoming>,
        caller: Caller,
        bill: Bill,
    ) -> Response {
        let (mut head, body) = response.into_parts();
        let stated = head.extensions.remove().map(|StatedCost(cost)| cost);
        let kind =
            head.headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
        let format = match (&stated, bill.tariff.rates) {
            (Some(_), _) | (_, None) => Format::Unread,
            _ if kind.to_ascii_lowercase().starts_with(b"text/event-stream") => {
                Format::Events(Events::new(bill.hides_usage))
            }
            _ => Format::Json(Spool::new()),
        };
        let (tally, delay, last) = Default::default();
        let mut reading = Reading { stated, tally, format, sent: Some(0), delay, last };
        if body.is_end_stream() {
            let cost = self.cost(&bill, &reading, None);
            set(&mut head.headers, web::CHARGED, cost);
            bill.sale.finish(cost).await;
            return Response::from_parts(head, web::full(""));
        }
        // A body of known length has no trailer. For any other, the buyer asks for the cost afterwards.
        let is_known =
            body.size_hint().exact().is_some() && matches!(reading.format, Format::Unread);
        let known = is_known.then(|| self.cost(&bill, &reading, None));
        match known {
            Some(cost) => set(&mut head.headers, web::CHARGED, cost),
            None => {
                head.headers.remove(header::CONTENT_LENGTH);
                set(&mut head.headers, web::LENGTH, "unknown");
            }
        }
        let ((chunks, response), paywall) = (relay::streamed(head, &caller), self.clone());
        self.shared.tasks.spawn(async move {
            let read =
                timeout_at(bill.began + LONGEST_RESPONSE, reading.pump(body, &chunks, &caller));
            let stop = match paywall.shared.halt.run_until_cancelled(read).await {
                None => Some(Stop::PaywallStops),
                Some(end) => end.unwrap_or(Err(Stop::Client)).err(),
            };
            let cost = known
                .filter(|_| stop.is_none())
                .unwrap_or_else(|| paywall.cost(&bill, &reading, stop));
            let (request_id, ceiling) = (bill.sale.request_id.clone(), bill.sale.credit.amount);
            let charged = if bill.sale.finish(cost).await { cost } else { ceiling };
            match (stop, reading.sent) {
                (None, Some(sent)) if known.is_none() => {
                    paywall.shared.deliveries.record(&request_id, sent, Some(charged))
                }
                (None, Some(_)) => drop(timeout(READ_WITHIN, chunks.send(Ok(reading.last))).await),
                _ => relay::cut(chunks, stop.unwrap_or(Stop::Client), &caller).await,
            }
        });
        response
    }

    /// What stays charged for a response that has ended, whole or after `stop`.
    fn cost(&self, bill: &Bill, reading: &Reading, stop: Option<Stop>) -> Amount {
        let (ceiling, asset) = (bill.sale.credit.amount, bill.tariff.price.asset);
        let (request_id, units) = (bill.sale.request_id.as_str(), &self.options.units);
        let cost = match (stop, &reading.stated, bill.tariff.rates) {
            (Some(Stop::PaywallStops), ..) => Amount::ZERO,
            (Some(Stop::UpstreamBroke), ..) if bill.upload.is_finished() => Amount::ZERO,
            (_, Some(stated), _) => {
                let quantity = String::from_utf8_lossy(stated.as_bytes()).parse();
                quantity.and_then(|it| units.amount_rounded_up(&it, asset)).unwrap_or_else(
                    |fault| {
                        tracing::warn!(
                            request_id,
                            fault,
                            "cannot read the upstream's Nitro-Cost, so nothing is charged"
                        );
                        Amount::ZERO
                    },
                )
            }
            // The tokens that were reported before a break are not all that were used.
            (Some(_), ..) | (None, None, None) => ceiling,
            (None, None, Some(rates)) => match reading.tally.cost(&rates) {
                Some(cost) => cost,
                None if reading.tally.has_failed => Amount::ZERO,
                None if bill.is_tokenless => rates.per_request,
                None => {
                    tracing::warn!(
                        request_id,
                        "the upstream reported no usage, so the most is charged"
                    );
                    ceiling
                }
            },
        };
        if cost > ceiling {
            let [cost, upto] = [cost, ceiling].map(|amount| units.show(amount, asset));
            tracing::warn!(
                request_id,
                cost,
                upto,
                "a request cost more than can be charged: raise its 'upto'"
            );
            self.shared.metrics.over_ceiling.inc();
        }
        cost.min(ceiling)
    }
}

impl Reading {
    /// Reads the body to its end even if the client leaves, since the cost may come last.
    async fn pump(
        &mut self,
        mut body: Incoming,
        chunks: &Chunks,
        caller: &Caller,
    ) -> Result<(), Stop> {
        let is_sized = body.size_hint().exact().is_some() && matches!(self.format, Format::Unread);
        while let Some(frame) = body.frame().await {
            let blame =
                if self.delay > BLAMELESS_DELAY { Stop::Client } else { Stop::UpstreamBroke };
            let data = match frame.map_err(|_| blame)?.into_data() {
                Ok(data) => data,
                Err(frame) => {
                    let stated = frame.trailers_ref().and_then(|trailers| trailers.get(web::COST));
                    self.stated = stated.cloned().or(self.stated.take());
                    continue;
                }
            };
            let data = match &mut self.format {
                Format::Events(events) => {
                    events.push(&data, &mut self.tally).ok_or(Stop::Client)?
                }
                Format::Json(spool) => {
                    if spool.push(&data).is_err() {
                        self.format = Format::Unread;
                    }
                    data
                }
                Format::Unread => data,
            };
            if is_sized && body.is_end_stream() {
                self.last = data;
            } else {
                self.send(data, chunks, caller).await;
            }
        }
        match std::mem::replace(&mut self.format, Format::Unread) {
            Format::Events(mut events) => {
                let rest = events.end_event(&mut self.tally);
                self.send(rest.into(), chunks, caller).await;
            }
            Format::Json(spool) => self.tally.add(spool.json().await.unwrap_or_default()),
            Format::Unread => {}
        }
        Ok(())
    }

    async fn send(&mut self, data: Bytes, chunks: &Chunks, caller: &Caller) {
        let Some(sent) = self.sent.filter(|_| !data.is_empty()) else { return };
        let (began, length) = (Instant::now(), data.len() as u64);
        let is_taken = matches!(timeout(READ_WITHIN, chunks.send(Ok(data))).await, Ok(Ok(())));
        self.sent = is_taken.then_some(sent + length);
        self.delay += began.elapsed();
        if !is_taken {
            caller.gone.cancel();
        }
    }
}
