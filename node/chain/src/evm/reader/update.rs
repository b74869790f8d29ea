//! The second step of a reading: the confirmed block, the logs, and the calls behind them.

use std::collections::BTreeMap;

use nitro_protocols::{
    Address, Amount, ChannelId,
    adjudicator::{Logged, OnChain, Report, Status},
};
use tokio::time::Instant;

use super::{
    Look, Reader, View,
    blocks::Head,
    pages::Log,
    patrol::batches_per_poll,
    states::{Readings, Undeployed, as_told},
};
use crate::{
    chains::Finality,
    evm::{
        abi::Event,
        eth::Header,
        port::{Engine, Interrupt},
        provider::Fault,
    },
};

/// Channels to report, and their assets.
type Due = BTreeMap<ChannelId, Address>;

fn unchanged(channel: ChannelId, reading: OnChain) -> Report {
    let (latest, confirmed, evidence) = (reading, reading, Vec::new());
    Report {
        channel,
        latest,
        confirmed,
        is_latest_only: false,
        challenged: false,
        evidence,
        logged: Logged::default(),
    }
}

/// The transactions behind one channel's logs, after which it has these `holdings`.
fn logged(logs: &[&Log], mut holdings: Amount) -> Logged {
    let deposits = logs.iter().filter(|log| log.event == Event::Deposited);
    let mut payouts = Vec::new();
    for log in logs.iter().rev() {
        if let Event::Payout { held } = log.event {
            payouts.push((log.transaction, held.saturating_sub(holdings)));
            holdings = held;
        }
    }
    payouts.reverse();
    Logged { deposits: deposits.map(|log| log.transaction).collect(), payouts }
}

impl Reader<'_> {
    /// Reports all that has changed. The view's confirmed block is fetched anew only if a channel
    /// or the caller needs it.
    pub(in crate::evm) async fn read(
        &mut self,
        Look { head, latest }: Look,
        needs_confirmed: bool,
        engine: &Engine,
    ) -> Result<View, Interrupt> {
        let has_news = latest.is_some();
        if let Some(mut latest) = latest {
            let result = self.update(head, &mut latest, needs_confirmed, engine).await;
            if let Err(Interrupt::Provider(_)) = result {
                // A dispute goes on by the newest block alone, up to its payout.
                latest.retain(|channel, _| self.changed.contains_key(channel));
                self.tell_latest(latest, &head.header, engine).await?;
            }
            result?;
        } else {
            self.see(self.told.filter(|(_, is_sighted)| *is_sighted).map(|_| head));
            self.tell(&head.header, Vec::new(), engine).await?;
        }
        Ok(View {
            head: head.header,
            confirmed: self.blocks.last_confirmed(&head.header),
            has_news,
        })
    }

    /// Notes that every challenge up to this block has been read.
    fn see(&mut self, head: Option<Head>) {
        if self.blocks.doubt.is_some() {
            self.lose_sight();
        } else if let Some(head) = head.filter(|head| head.at >= self.sighted_at) {
            (self.as_of, self.sighted_at) = (head.as_of, head.at);
        }
    }

    /// Whether something that was not found is to be looked for again, even without a new block.
    pub(super) fn is_search_due(&self) -> bool {
        let (retry, scanner) = (self.pace.retry, &self.scanner);
        let pause = if scanner.has_failed() { retry.max(self.pace.scan) } else { retry };
        let is_overdue = self.scanned_at.is_some_and(|at| at.elapsed() >= pause);
        ((scanner.has_failed() || scanner.lag() > 0) && is_overdue)
            || self.lookback.is_due()
            || self.inquiry.is_due()
    }

    async fn update(
        &mut self,
        head: Head,
        latest: &mut Readings,
        needs_confirmed: bool,
        engine: &Engine,
    ) -> Result<(), Interrupt> {
        let header = head.header;
        let is_new_block = self.told.is_none_or(|(told, _)| told != header.hash);
        let mut due = self.changed.clone();
        due.extend(self.asked_assets.iter().filter(|(channel, _)| latest.contains_key(channel)));
        let may_be_confirmed = is_new_block || self.blocks.awaits_other;
        let unconfirmed = self.live.values().filter(|it| it.is_unconfirmed && may_be_confirmed);
        due.extend(unconfirmed.map(|it| (it.channel, it.asset)));

        let is_time = batches_per_poll(self.live.len()).1
            || self.scanned_at.is_none_or(|at| at.elapsed() >= self.pace.scan);
        let searches = !due.keys().all(|channel| self.is_as_known(channel))
            || self.is_search_due()
            || (is_time && is_new_block);
        let reports = if searches {
            self.search(&header, due, latest, engine).await?
        } else {
            let is_free = matches!(self.context.finality, Finality::Depth(0 | 1));
            if needs_confirmed || is_free || self.blocks.awaits_other || self.has_work_in_flight() {
                self.confirmed_time = self.blocks.fetch_confirmed(&header).await?.timestamp;
            }
            self.forget_asked(&due);
            due.into_keys().map(|channel| unchanged(channel, latest[&channel])).collect()
        };

        // The logs stand in for the channels that the patrol has not reached at this block.
        let has_logs = searches && self.scanner.reached == header.number;
        let seen = self.patrol.done.map(|began| if has_logs { head } else { began });
        let is_sighted = self.told.is_some_and(|(_, is_sighted)| is_sighted && !is_new_block)
            || seen.is_some_and(|seen| seen.header.hash == header.hash);
        self.see(if is_sighted { Some(head) } else { seen });
        self.told = Some((header.hash, is_sighted));
        let has_reports = !reports.is_empty();
        self.tell(&header, reports, engine).await?;
        if has_reports {
            self.take_stock(engine).await?;
        }
        Ok(())
    }

    /// Whether the newest block shows what the engine already knows to be confirmed. Anyone can make
    /// the engine ask about such a channel, by proposing a ledger, so it must cost little. With several
    /// providers it is checked all the same, since "nothing has landed" can be a lie too.
    fn is_as_known(&self, channel: &ChannelId) -> bool {
        let known = self.live.get(channel).filter(|_| !self.changed.contains_key(channel));
        let is_undisputed =
            |told: OnChain| told.status == Status::default() && !told.window.has_begun();
        known.is_some_and(|known| !known.is_unconfirmed && is_undisputed(as_told(known)))
            && self.context.provider.others().is_empty()
    }

    fn forget_asked(&mut self, reported: &Due) {
        self.asked.retain(|channel| !reported.contains_key(channel));
        self.asked_assets.retain(|channel, _| !reported.contains_key(channel));
    }

    /// Reports on the channels that are `due` and those that the logs name. The engine must be
    /// told of them next.
    async fn search(
        &mut self,
        head: &Header,
        mut due: Due,
        latest: &mut Readings,
        engine: &Engine,
    ) -> Result<Vec<Report>, Interrupt> {
        let provider = &self.context.provider;
        while let Some((block, channels)) = self.forks.undo(provider, head).await? {
            self.scanner.go_back_to(block);
            self.blocks.go_back_to(block);
            self.changed.extend(channels);
        }
        let confirmed = self.blocks.fetch_confirmed(head).await?;
        let settled = confirmed.number.min(self.blocks.indexed(head));
        self.scanned_at = Some(Instant::now());
        self.pages.begin();
        let mut logs = self.scanner.scan(&mut self.pages, (settled, head.number), engine).await?;
        self.pages.begin();
        self.lookback.search(&mut self.pages, head.number, &mut logs, engine).await?;
        due.extend(&self.changed);
        due.extend(logs.iter().map(|log| (log.channel, log.asset)));
        due.extend(self.inquiry.pursue(&logs).await);

        let reports = self.reports(&due, (head, &confirmed), latest, &logs).await?;
        if !self.changed.is_empty() {
            self.blocks.save(head, engine).await?;
        }
        let unsettled = reports.iter().filter(|report| report.is_latest_only);
        self.confirmed_time = confirmed.timestamp;
        self.changed = unsettled.map(|report| (report.channel, due[&report.channel])).collect();
        self.forget_asked(&due);
        self.forks.mark(&confirmed, due.into_iter());
        self.scanner.advance();
        self.inquiry.move_to(self.scanner.cursor(), engine).await?;
        Ok(reports)
    }

    async fn reports(
        &mut self,
        due: &Due,
        (head, confirmed): (&Header, &Header),
        latest: &mut Readings,
        logs: &[Log],
    ) -> Result<Vec<Report>, Fault> {
        let (provider, mut targets) = (&self.context.provider, Vec::from_iter(due.clone()));
        let mut unread = targets.clone();
        unread.retain(|(channel, _)| !latest.contains_key(channel));
        self.states.read(provider, &unread, (head.number, Undeployed::Fault), None, latest).await?;
        let mut settled = Readings::new();
        if confirmed.number == head.number {
            settled.extend(due.keys().map(|channel| (*channel, latest[channel])));
        } else {
            let at = (confirmed.number, Undeployed::Empty);
            self.steady.note(due.keys().copied(), latest, head);
            match self.states.read(provider, &targets, at, None, &mut settled).await {
                Err(Fault::Refused(_)) => {
                    let mut steady = self.steady.confirmed(provider, &self.live, confirmed).await?;
                    steady.append(&mut settled);
                    settled = steady;
                    targets.retain(|(channel, _)| settled.contains_key(channel));
                }
                read => read?,
            }
        }
        // Logs and readings were asked for by number, which may have come to mean other blocks.
        if !due.is_empty() && provider.header(head.at()).await?.hash != head.hash {
            self.scanner.forget();
            return Err(Fault::Refused("the chain was reorganised while it was read".into()));
        }
        let contested = self.audit.contested(&targets, confirmed, (&settled, latest)).await;

        let mut by_channel = BTreeMap::<_, Vec<_>>::new();
        logs.iter().for_each(|log| by_channel.entry(log.channel).or_default().push(log));
        let report = |&channel: &ChannelId| {
            let logs = by_channel.get(&channel).map_or(&[][..], Vec::as_slice);
            let at = |block: &Header, readings: &Readings| {
                let mut logs = logs.iter().filter(|log| log.block <= block.number);
                let payout_seen = logs.any(|log| matches!(log.event, Event::Payout { .. }));
                OnChain { payout_seen, ..readings.get(&channel).copied().unwrap_or_default() }
            };
            Report {
                channel,
                latest: at(head, latest),
                confirmed: at(confirmed, &settled),
                is_latest_only: contested.contains(&channel) || !settled.contains_key(&channel),
                challenged: logs.iter().any(|log| matches!(log.event, Event::Challenged(_))),
                evidence: self.inquiry.evidence(channel, logs),
                logged: logged(logs, at(head, latest).holdings),
            }
        };
        Ok(due.keys().map(report).collect())
    }
}
