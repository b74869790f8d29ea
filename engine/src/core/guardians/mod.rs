//! Keeps each of the node's guardians up to date. It owns the connections to them, reads the
//! channels, and stores nothing: each new connection begins by asking what the guardian holds.
//!
//! No other job waits for this one, and nothing that a guardian says changes a channel.

mod backlog;
mod session;

use nitro_protocols::{Address, ChannelId, Millis};
use nitro_store::{StoreError, Table};

use self::session::Session;
use crate::{
    core::{
        channels::{Channels, LoadedChannel},
        env::Env,
    },
    figures::Cover,
    link::{LinkCommand, LinkEvent},
};

/// How often the figures for `/health` are worked out while they change only by degrees.
const REPORT_GAP: Millis = 1000;

pub(crate) struct Guardians {
    sessions: Vec<Session>,
    reported_at: Millis,
}

impl Guardians {
    /// Must come before the first step, which cranks every channel and so shows it to each guardian.
    pub(crate) fn restore(env: &Env) -> Result<Self, StoreError> {
        if !env.store().scan(Table::Ward, 0, 1)?.is_empty() {
            let cause =
                "this store is a guardian's: run `nitro guardian`, or give another data-dir";
            return Err(StoreError::Refused(cause.into()));
        }
        let session = |(address, multiaddr): &(Address, String)| {
            let is_neighbour = env.channels.neighbours().any(|peer| peer == *address);
            Session::new(*address, multiaddr.clone(), is_neighbour)
        };
        Ok(Self { sessions: env.config.guardians.iter().map(session).collect(), reported_at: 0 })
    }

    /// Takes an event if it concerns a guardian's connection, and says whether it did.
    pub(crate) fn take(&mut self, channels: &Channels, now: Millis, event: &LinkEvent) -> bool {
        self.sessions.iter_mut().any(|session| session.take(channels, now, event))
    }

    /// Notes a channel that this step is about to save.
    pub(crate) fn note(&mut self, loaded: &LoadedChannel, now: Millis) {
        let id: ChannelId = loaded.channel().id();
        let channel = (!loaded.plan.dormant).then(|| loaded.channel());
        self.sessions.iter_mut().for_each(|session| session.backlog.note(id, channel, now));
    }

    /// Adds what is to be sent once this step's channels are on disk.
    pub(crate) fn flush(&mut self, channels: &Channels, now: Millis, out: &mut Vec<LinkCommand>) {
        self.sessions.iter_mut().for_each(|session| session.flush(channels, now, out));
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        self.sessions.iter().filter_map(Session::deadline).min()
    }

    pub(crate) fn cover(&self, channels: &Channels, now: Millis) -> Vec<Cover> {
        self.sessions.iter().map(|session| session.cover(channels, now)).collect()
    }

    /// The cover, if it is time to report it. A guardian that has fallen behind is reported at
    /// once, so that nobody who has been told of a payment can read that it is covered when it is not.
    pub(crate) fn new_cover(&mut self, channels: &Channels, now: Millis) -> Option<Vec<Cover>> {
        let has_news = self.sessions.iter_mut().fold(false, |any, it| it.take_news() | any);
        let is_due = !self.sessions.is_empty() && self.reported_at.abs_diff(now) >= REPORT_GAP;
        (has_news || is_due).then(|| {
            self.reported_at = now;
            self.cover(channels, now)
        })
    }
}
