//! The newest block and the newest confirmed one, neither of which may go back.

use std::time::Duration;

use nitro_engine::{Millis, Stopped, api::Timestamp};
use nitro_protocols::Hash;
use tokio::time::Instant;

use crate::{
    chains::{self, Finality},
    evm::{
        Context,
        eth::{At, Header},
        pace::Pace,
        port::Engine,
        provider::{Fault, Provider},
    },
};

const STALE_AFTER_SECONDS: u64 = 600;
const STALE: &str = "its newest block is more than 10 minutes old";
/// The journal's part for the newest block of which a reading was reported.
pub(super) const PART: &str = "reported";

/// The newest block.
#[derive(Debug, Clone, Copy)]
pub(super) struct Head {
    pub header: Header,
    /// The node's clock just before it was asked for.
    pub as_of: Millis,
    pub at: Instant,
}

pub(super) fn is_stale(header: &Header) -> bool {
    (Timestamp::now().0 / 1000).saturating_sub(header.timestamp) > STALE_AFTER_SECONDS
}

/// The newest block that a second provider calls confirmed. One that fails or is stuck has no say.
async fn confirmed_by(provider: &Provider, finality: Finality) -> Option<u64> {
    let head = provider.header(At::Latest).await.ok().filter(|head| !is_stale(head))?.number;
    let tag = match finality {
        Finality::Depth(depth) => return Some(head.saturating_sub(depth.saturating_sub(1))),
        Finality::Safe => At::Safe,
        Finality::Finalized => At::Finalized,
    };
    Some(provider.header(tag).await.map_or(head, |tagged| tagged.number))
}

pub(super) struct Blocks<'a> {
    context: &'a Context,
    pace: Pace,
    pub head: Option<Head>,
    /// The number and time of the newest block seen, also by an earlier run.
    highest: (u64, u64),
    saved: u64,
    confirmed: Option<Header>,
    /// The newest block when that was fetched.
    pub confirmed_for: Option<Hash>,
    /// No block before this one is taken as the newest confirmed.
    least_confirmed: u64,
    has_tag: bool,
    /// The provider in use calls a later block confirmed than another does.
    pub awaits_other: bool,
    /// Why the newest block may not be the chain's newest. The node then takes on no new risk.
    pub doubt: Option<String>,
    is_idle: bool,
}

impl<'a> Blocks<'a> {
    pub(super) fn new(
        context: &'a Context,
        cursor: Option<u64>,
        engine: &mut Engine,
        pace: Pace,
    ) -> Self {
        let (cursor, saved) = (cursor.unwrap_or_default(), engine.load::<u64>(PART));
        Self {
            context,
            pace,
            head: None,
            highest: (cursor.max(saved), Timestamp::now().0 / 1000),
            saved,
            confirmed: None,
            confirmed_for: None,
            least_confirmed: cursor,
            has_tag: false,
            awaits_other: false,
            doubt: None,
            is_idle: false,
        }
    }

    pub(super) fn problem(&self) -> Option<String> {
        let provider = &self.context.provider;
        let doubt = self.doubt.as_ref().map(|doubt| {
            format!("the node defends its channels but takes on no new risk: {provider} {doubt}")
        });
        let idle = || format!("the chain is idle, or the provider is stuck: {STALE}");
        doubt.or_else(|| self.is_idle.then(idle))
    }

    /// The last head, if it is so new that a provider's slower backends may not have had it yet.
    pub(super) fn recent_head(&self) -> Option<Head> {
        self.head.filter(|head| head.at.elapsed() < self.pace.retry)
    }

    pub(super) async fn fetch_head(&mut self) -> Result<Head, Fault> {
        let Context { provider, network, .. } = self.context;
        let (as_of, at) = (Timestamp::now().0, Instant::now());
        let header = provider.header(At::Latest).await?;
        if !self.context.is_development() {
            // An old reading would hide a challenge, or make a deposit vanish. Only a development
            // chain is ever wound back. A later time shows that the highest number was false.
            let (highest, time) = self.highest;
            if header.number < highest && header.timestamp <= time {
                let reason =
                    format!("it is at block {}, and we have read {highest}", header.number);
                let last = self.head.filter(|last| last.at.elapsed() < 2 * self.pace.idle);
                return last.ok_or(Fault::Refused(reason));
            }
            self.highest = (header.number, header.timestamp.min(as_of / 1000));
            self.is_idle = is_stale(&header);
            self.doubt = match self.is_idle {
                true if chains::of(network.chain_id).is_never_idle => {
                    Some(format!("is behind, as {STALE}"))
                }
                true if provider.is_syncing().await => Some("is still syncing".into()),
                _ => None,
            };
            if self.doubt.is_some() {
                provider.doubt();
            }
        }
        self.go_back_to(header.number);
        Ok(*self.head.insert(Head { header, as_of, at }))
    }

    /// After a reorganisation of confirmed blocks.
    pub(super) fn go_back_to(&mut self, number: u64) {
        self.least_confirmed = self.least_confirmed.min(number);
        self.confirmed.take_if(|confirmed| confirmed.number > number);
    }

    /// The newest block known to be confirmed, found without a request. At worst that is block 0.
    pub(super) fn last_confirmed(&self, head: &Header) -> Header {
        match self.context.finality {
            Finality::Depth(0 | 1) if !self.context.provider.has_several() => *head,
            _ => self.confirmed.unwrap_or(Header { number: 0, timestamp: 0, ..*head }),
        }
    }

    /// The newest block that every provider calls confirmed.
    pub(super) async fn fetch_confirmed(&mut self, head: &Header) -> Result<Header, Fault> {
        let Context { provider, network, finality, .. } = self.context;
        let deep = |depth: u64| head.number.saturating_sub(depth.saturating_sub(1));
        let tagged = match *finality {
            Finality::Depth(depth) => Err(deep(depth)),
            tag => {
                let at = if tag == Finality::Safe { At::Safe } else { At::Finalized };
                match provider.header(at).await {
                    Ok(header) => Ok(header),
                    Err(Fault::Refused(_)) if !self.has_tag => {
                        Err(deep(chains::of(network.chain_id).fallback_depth))
                    }
                    Err(fault) => return Err(fault),
                }
            }
        };
        self.has_tag |= tagged.is_ok();
        let number = tagged.map_or_else(|number| number, |header| header.number);
        let mut witnesses = Vec::new();
        for other in provider.others() {
            witnesses.extend(confirmed_by(&other, *finality).await.map(|number| (other, number)));
        }
        let agreed = witnesses.iter().fold(number, |least, (_, theirs)| least.min(*theirs));
        self.awaits_other = agreed < number;
        let mut confirmed = match (agreed.max(self.least_confirmed), tagged) {
            (number, _) if number >= head.number => *head,
            (number, Ok(header)) if number == header.number => header,
            (number, _) => provider.header(At::Block(number)).await?,
        };
        // A false time would finalise a challenge early.
        for (other, _) in &witnesses {
            let time = other.header(confirmed.at()).await.map_or(u64::MAX, |it| it.timestamp);
            confirmed.timestamp = confirmed.timestamp.min(time);
        }
        (self.least_confirmed, self.confirmed_for) = (confirmed.number, Some(head.hash));
        Ok(*self.confirmed.insert(confirmed))
    }

    /// The newest block whose logs a provider's slowest backend is sure to have. Such a backend
    /// ends a range at its own head without saying so.
    pub(super) fn indexed(&self, head: &Header) -> u64 {
        const LAG: Duration = Duration::from_secs(60);
        if self.context.is_development() {
            return head.number;
        }
        let block_time = chains::of(self.context.network.chain_id).block_time;
        head.number.saturating_sub(LAG.div_duration_f64(block_time) as u64)
    }

    /// Keeps the next run from believing a provider that has not reached what this one reports.
    pub(super) async fn save(&mut self, head: &Header, engine: &Engine) -> Result<(), Stopped> {
        if !self.context.is_development() && self.saved != head.number {
            self.saved = head.number;
            engine.save(PART, &head.number).await?;
        }
        Ok(())
    }
}
