//! `GET /metrics`. Every label's values are fixed, apart from the node's own assets and guardians.

use std::fmt;

use nitro_engine::{
    api::{
        ChannelStatus::{Closing, Disputed, Open, Proposed},
        ObjectiveKind::{DirectDefund, DirectFund, TopUp, VirtualDefund, VirtualFund},
        ObjectiveStatus::{Completed, Failed},
    },
    figures::{COMMIT_SECONDS, Cover, Figures, RefusalCause},
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};

use super::{ChainFigures, prelude::*};

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const KINDS: [ObjectiveKind; 5] = [DirectFund, DirectDefund, VirtualFund, VirtualDefund, TopUp];

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
pub(super) struct Reading {
    pub(super) engine: Figures,
    pub(super) chain: ChainFigures,
    pub(super) is_ready: bool,
    pub(super) connections: usize,
}

impl Reading {
    pub(super) fn text(self) -> String {
        let mut registry = Registry::with_prefix("nitro");
        registry.register_collector(Box::new(self));
        let mut body = String::new();
        // Writing to a string cannot fail.
        text::encode(&mut body, &registry).ok();
        body
    }

    fn payments(&self, out: &mut Writer<'_>) -> fmt::Result {
        let counts = &self.engine.counts;
        let (mut rises, mut amounts) = (Vec::new(), Vec::new());
        let directions =
            [("sent", &counts.sent), ("received", &counts.received), ("relayed", &counts.relayed)];
        for (direction, flows) in directions {
            for asset in self.engine.standing.funds.keys() {
                let flow = flows.get(asset).copied().unwrap_or_default();
                let labels = vec![("direction", direction.into()), ("asset", asset.to_string())];
                rises.push((labels.clone(), flow.rises as f64));
                amounts.push((labels, float(flow.amount)));
            }
        }
        out.counter("payments", "Calls that paid.", one(counts.payments as f64))?;
        out.counter("vouchers", "Rises of a payment channel's total.", rises)?;
        out.counter("paid", "What was paid, in the asset's smallest unit.", amounts)?;
        let refused = one(counts.refused_calls as f64);
        out.counter("refused_calls", "Calls that the engine refused.", refused)
    }

    fn channels(&self, out: &mut Writer<'_>) -> fmt::Result {
        let Figures { counts, standing, .. } = &self.engine;
        let count = |count: Option<&u64>| count.copied().unwrap_or_default() as f64;
        let kinds = [("ledger", &standing.ledgers), ("payment", &standing.payment_channels)];
        let channels = kinds.into_iter().flat_map(|(kind, counts)| {
            [Proposed, Open, Closing, Disputed].map(|status| {
                let labels = vec![("kind", kind.into()), ("status", status.to_string())];
                (labels, count(counts.get(&status)))
            })
        });
        out.gauge("channels", "Channels that have not ended.", channels)?;
        let running = KINDS
            .map(|kind| (vec![("kind", kind.to_string())], count(standing.running.get(&kind))));
        out.gauge("objectives_running", "Opens, top-ups and closes that are under way.", running)?;
        let ended = KINDS.into_iter().flat_map(|kind| {
            [Completed, Failed].map(|status| {
                let labels = vec![("kind", kind.to_string()), ("status", status.to_string())];
                (labels, count(counts.ended.get(&(kind, status))))
            })
        });
        let refused = RefusalCause::ALL.map(|cause| {
            (vec![("cause", cause.name().into())], count(standing.refused.get(&cause)))
        });
        out.counter("refused_channels", "Payment channels that it has refused to peers.", refused)?;
        out.counter("objectives", "Opens, top-ups and closes that have ended.", ended)
    }

    fn funds(&self, out: &mut Writer<'_>) -> fmt::Result {
        let standing = &self.engine.standing;
        let (mut held, mut at_risk, mut fees) = (Vec::new(), Vec::new(), Vec::new());
        for (asset, funds) in &standing.funds {
            let series = |label, value: &str, amount| {
                (vec![(label, value.into()), ("asset", asset.to_string())], float(amount))
            };
            held.push(series("state", "spendable", funds.spendable));
            held.push(series("state", "receivable", funds.receivable));
            held.push(series("state", "locked", funds.locked));
            at_risk.push(series("reason", "disputed", funds.disputed));
            at_risk.push(series("reason", "unenforceable", funds.unenforceable));
            fees.push(series("kind", "channel", funds.channel_fees));
            fees.push(series("kind", "capacity", funds.capacity_fees));
        }
        out.gauge("funds", "What the ledgers hold, in the asset's smallest unit.", held)?;
        out.gauge("funds_at_risk", "This node's share of channels that need care.", at_risk)?;
        out.counter("fees_earned", "Fees earned, in the asset's smallest unit.", fees)?;
        let low = standing.funds.keys().map(|asset| {
            (vec![("asset", asset.to_string())], standing.low_on_capacity.contains(asset).into())
        });
        out.gauge("low_on_capacity", "1 if a seller can receive little more.", low)?;
        let deadline = one(standing.next_deadline.map_or(0.0, |at| (at.0 / 1000) as f64));
        let help = "When the first challenge on chain finalises, or 0.";
        out.gauge("dispute_deadline_timestamp_seconds", help, deadline)
    }

    fn load(&self, out: &mut Writer<'_>) -> fmt::Result {
        let Figures { counts, standing, queues } = &self.engine;
        let queues = queues.iter().copied().chain([("outbox", standing.unacknowledged)]);
        let depths = queues.map(|(name, depth)| (vec![("queue", name.into())], depth as f64));
        out.gauge("queue_depth", "What waits in each queue.", depths)?;
        let peers = one(standing.connected_peers as f64);
        out.gauge("peers_connected", "Peers with a connection.", peers)?;
        out.gauge("rpc_connections", "Open RPC connections.", one(self.connections as f64))?;
        let help = "From taking a batch that changes a channel to having it on disk.";
        let buckets: Vec<_> = COMMIT_SECONDS.into_iter().zip(counts.commits).collect();
        let (sum, count) = (counts.commit_time.as_secs_f64(), counts.commits.iter().sum());
        out.0
            .encode_descriptor("commit_duration_seconds", help, None, MetricType::Histogram)?
            .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    }

    fn chain(&self, out: &mut Writer<'_>) -> fmt::Result {
        let chain = &self.chain;
        for (name, help, value) in [
            ("ready", "1 if /health answers 200.", f64::from(self.is_ready)),
            ("problems", "How many problems /health lists.", chain.problems as f64),
            ("chain_head", "The newest block that the provider has named.", chain.head as f64),
            ("chain_lag_blocks", "Confirmed blocks with unread logs.", chain.lag_blocks as f64),
            ("chain_lag_seconds", "Since the chain was last read.", chain.lag_seconds as f64),
            ("gas_balance_wei", "What the account that pays gas holds.", float(chain.gas_balance)),
            ("short_of_gas", "1 if it could not pay for a dispute.", f64::from(chain.short_of_gas)),
            ("provider_rationed", "1 if a provider keeps limiting us.", f64::from(chain.rationed)),
        ] {
            out.gauge(name, help, one(value))?;
        }
        Ok(())
    }

    fn guardians(&self, out: &mut Writer<'_>) -> fmt::Result {
        let standing = &self.engine.standing;
        if standing.guardians.is_empty() {
            return Ok(());
        }
        let named = |it: &Cover| ("guardian", it.address.to_string());
        let mut each = |name, help, value: fn(&Cover) -> f64| {
            out.gauge(name, help, standing.guardians.iter().map(|it| (vec![named(it)], value(it))))
        };
        each("guardian_connected", "1 if it answers and guards us.", |it| it.connected.into())?;
        each("guardian_watching", "1 if it reads the chain.", |it| it.watching.into())?;
        each("guardian_has_gas", "1 if it could pay for our defence.", |it| it.has_gas.into())?;
        each("guardian_lag_seconds", "The oldest state it lacks.", |it| it.lag_seconds as f64)?;
        each("guardian_has_store", "1 if it could restore us.", |it| it.has_store.into())?;
        each("guardian_store_lag_seconds", "The oldest commit it lacks.", |it| {
            it.store_lag_seconds as f64
        })?;
        each("guardian_uncovered_channels", "Channels in which it lacks a state.", |it| {
            it.uncovered_channels as f64
        })?;
        let uncovered = standing.guardians.iter().flat_map(|it| {
            standing.funds.keys().map(move |asset| {
                let amount = it.uncovered.get(asset).copied().unwrap_or_default();
                (vec![named(it), ("asset", asset.to_string())], float(amount))
            })
        });
        out.gauge("guardian_uncovered", "The most that it could not defend.", uncovered)
    }
}

impl Collector for Reading {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut out = Writer(encoder);
        let parts =
            [Self::payments, Self::channels, Self::funds, Self::load, Self::chain, Self::guardians];
        parts.iter().try_for_each(|part| part(self, &mut out))
    }
}

struct Writer<'a>(DescriptorEncoder<'a>);

trait Series: IntoIterator<Item = (Labels, f64)> {}

impl<T: IntoIterator<Item = (Labels, f64)>> Series for T {}

impl Writer<'_> {
    fn gauge(&mut self, name: &str, help: &str, series: impl Series) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        series.into_iter().try_for_each(|(labels, value)| match labels.is_empty() {
            true => metric.encode_gauge(&value),
            false => metric.encode_family(&labels)?.encode_gauge(&value),
        })
    }

    fn counter(&mut self, name: &str, help: &str, series: impl Series) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        series.into_iter().try_for_each(|(labels, value)| match labels.is_empty() {
            true => metric.encode_counter::<NoLabelSet, _, u64>(&value, None),
            false => {
                metric.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&value, None)
            }
        })
    }
}

fn one(value: f64) -> impl Series {
    [(Labels::new(), value)]
}

/// Prometheus holds floats, which are exact up to 2^53.
fn float(amount: Amount) -> f64 {
    amount.to_string().parse().unwrap_or(f64::MAX)
}
