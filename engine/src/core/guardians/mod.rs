//! Keeps each of the node's guardians up to date, with the channels' briefs and a copy of the store.
//! It owns the connections to them, and says which commits a majority of them has.
//!
//! Until a commit is *safe* in that sense, its messages, acknowledgements and calls on chain are
//! kept back, apart from payments and defences. So to the peers, a store that is restored from the
//! guardians is one that has merely crashed. Nothing that a guardian says changes a channel.

mod backlog;
mod calls;
mod copy;
mod lineage;
mod session;

use nitro_protocols::{ChannelId, Millis};
use nitro_store::{Batch, Store, StoreError, Table, replica::Cipher};

use self::{
    backlog::Commits,
    calls::HeldCalls,
    copy::{Origin, Standing},
    lineage::Lineage,
    session::Session,
};
use crate::{
    chain::ChainCommand,
    core::{
        channels::{Channels, LoadedChannel},
        env::Env,
        transport::Transport,
    },
    figures::Cover,
    link::{LinkCommand, LinkEvent},
};

/// How often the figures for `/health` are worked out while they change only by degrees.
const REPORT_GAP: Millis = 1000;
/// How long a start waits to hear whether the node has been replaced, and how long a commit may
/// be unsafe before the node counts as held up.
const PATIENCE: Millis = 5000;

pub(crate) struct Guardians {
    sessions: Vec<Session>,
    lineage: Lineage,
    cipher: Cipher,
    calls: HeldCalls,
    /// The last commit that a majority of the members has.
    safe: u64,
    /// The oldest commit that a message waits for.
    awaited: Option<u64>,
    /// When the wait for the next safe commit began, while something is kept back.
    held_since: Option<Millis>,
    /// Until when the start waits for the guardians. None once that is over.
    starts_by: Option<Millis>,
    reported_at: Millis,
}

impl Guardians {
    /// None if the node has no guardians. It must come before the first step, which cranks every
    /// channel and so shows it to each guardian.
    pub(crate) fn restore(env: &mut Env) -> Result<Option<Self>, StoreError> {
        if !env.store().scan(Table::Ward, 0, 1)?.is_empty() {
            let cause =
                "this store is a guardian's: run `nitro guardian`, or give another data-dir";
            return Err(StoreError::Refused(cause.into()));
        }
        let Some(lineage) = Lineage::open(env)? else { return Ok(None) };
        let sessions = env.config.guardians.iter().map(|(address, multiaddr)| {
            let is_neighbour = env.channels.neighbours().any(|peer| peer == *address);
            Session::new(*address, multiaddr.clone(), is_neighbour)
        });
        Ok(Some(Self {
            sessions: sessions.collect(),
            lineage,
            cipher: Cipher::new(&env.ctx.signer, env.config.network),
            calls: HeldCalls::default(),
            safe: 0,
            awaited: None,
            held_since: None,
            starts_by: Some(env.ctx.now + PATIENCE),
            reported_at: 0,
        }))
    }

    fn members(&self) -> impl Iterator<Item = &Session> {
        self.sessions.iter().filter(|session| self.lineage.members().contains(&session.address))
    }

    /// How many members make a majority. With no members, it is none.
    fn quorum(&self) -> usize {
        let count = self.lineage.members().len();
        count.min(count / 2 + 1)
    }

    /// The sessions, and what their copies are made from.
    fn split(&mut self) -> (&mut [Session], Origin<'_>) {
        let (standing, is_urgent) = (self.standing(), self.held_since.is_some());
        let Self { sessions, lineage, cipher, .. } = self;
        (sessions, Origin { lineage, cipher, standing, is_urgent })
    }

    fn standing(&self) -> Standing {
        let heard = self.sessions.iter().filter(|it| it.copy.has_shown || it.has_answered());
        let is_checked = match self.quorum() {
            // This may be an empty store of a key whose true copy is at the others.
            0 => 2 * heard.count() > self.sessions.len(),
            quorum => self.members().filter(|session| session.copy.has_shown).count() >= quorum,
        };
        let claims = self.members().filter(|session| session.copy.has_been_claimed).count();
        match (is_checked, claims >= self.quorum()) {
            (false, _) => Standing::Unchecked,
            (true, false) => Standing::Checked,
            (true, true) => Standing::Elected,
        }
    }

    /// Takes an event if it concerns a guardian's connection, and says whether it did. It fails if
    /// the event proves that this store is an old copy.
    pub(crate) fn take(
        &mut self,
        channels: &Channels,
        now: Millis,
        event: &LinkEvent,
    ) -> Result<bool, StoreError> {
        let (sessions, origin) = self.split();
        for session in sessions {
            if session.take(channels, origin, now, event)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether callers and peers must wait, because this may be an old copy that has woken up.
    /// Guardians that do not answer delay a start only for a moment.
    pub(crate) fn is_starting(&mut self, now: Millis) -> bool {
        let answered = self.sessions.iter().filter(|session| session.has_answered()).count();
        let is_heard = 2 * answered > self.sessions.len()
            && (self.quorum() == 0 || self.replicated() >= self.lineage.changed_in);
        // The clock may have been set back.
        self.starts_by.take_if(|by| is_heard || !(now + 1..=now + PATIENCE).contains(by));
        self.starts_by.is_some()
    }

    /// Whether peers are waiting for this node, because its guardians do not answer.
    pub(crate) fn is_held_up(&self, now: Millis) -> bool {
        self.held_since.is_some_and(|since| since.abs_diff(now) >= PATIENCE)
    }

    /// Notes a channel that this step is about to save.
    pub(crate) fn note(&mut self, loaded: &LoadedChannel, now: Millis) {
        let id: ChannelId = loaded.channel().id();
        let channel = (!loaded.plan.dormant).then(|| loaded.channel());
        self.sessions.iter_mut().for_each(|session| session.backlog.note(id, channel, now));
    }

    /// The last commit that a majority of the members has acknowledged in this run.
    fn replicated(&self) -> u64 {
        let mut commits: Vec<u64> = self.members().filter_map(|it| it.copy.acknowledged).collect();
        commits.sort_unstable_by(|a, b| b.cmp(a));
        match self.quorum().checked_sub(1) {
            Some(place) => commits.get(place).copied().unwrap_or_default(),
            None => self.lineage.changes.newest(),
        }
    }

    /// Lets go of the messages whose commits have become safe, and begins to rely on a guardian that
    /// has got the whole store. It comes before the transport's flush.
    pub(crate) fn release(&mut self, transport: &mut Transport, batch: &mut Batch) {
        if self.replicated() > self.safe {
            (self.safe, self.held_since) = (self.replicated(), None);
        }
        if self.quorum() > 0 && self.replicated() >= self.lineage.changed_in {
            self.lineage.forget_old_runs(batch);
        }
        // One joins at a time, so that any majority before a change overlaps any majority after it.
        let members = self.lineage.members();
        let mut others = self.sessions.iter().filter(|it| !members.contains(&it.address));
        if let Some(joining) = others.find(|session| session.copy.acknowledged.is_some())
            && self.safe >= self.lineage.changed_in
        {
            self.lineage.enlist(joining.address, batch);
        }
        if let Some(delivery) = transport.native().filter(|_| self.quorum() > 0) {
            delivery.begin_holding();
            delivery.release_held(self.safe);
        }
    }

    /// Numbers a batch that is about to be committed.
    pub(crate) fn number(&mut self, batch: &mut Batch, now: Millis) {
        let needed = self.sessions.iter().map(|session| session.copy.needs_from()).min();
        self.lineage.changes.note(batch, needed.unwrap_or_default());
        self.sessions.iter_mut().for_each(|session| session.copy.note_commit(now));
        if self.quorum() == 0 {
            self.safe = self.lineage.changes.newest();
        }
    }

    /// After the commit, keeps back what must wait for it, and adds what the guardians lack.
    pub(crate) fn flush(
        &mut self,
        env: &mut Env,
        chain: &mut Vec<ChainCommand>,
        link: &mut Vec<LinkCommand>,
    ) -> Result<(), StoreError> {
        let commits = Commits { newest: self.lineage.changes.newest(), safe: self.safe };
        if let Some(delivery) = env.transport.native() {
            delivery.hold_for(commits.newest);
            self.awaited = delivery.held_for();
        }
        *chain = self.calls.pass(std::mem::take(chain), commits.newest, commits.safe);
        let is_holding = self.awaited > Some(self.safe) || !self.calls.is_empty();
        self.held_since = is_holding.then(|| self.held_since.unwrap_or(env.ctx.now));
        let (store, (sessions, origin)): (&dyn Store, _) = (env.store(), self.split());
        for session in sessions {
            session.flush((&env.channels, commits), (store, origin), env.ctx.now, link)?;
        }
        Ok(())
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        let (standing, is_urgent) = (self.standing(), self.held_since.is_some());
        let origin = Origin { lineage: &self.lineage, cipher: &self.cipher, standing, is_urgent };
        let is_due = self.awaited.is_some_and(|commit| commit <= self.safe);
        let sessions = self.sessions.iter().filter_map(|session| session.deadline(origin));
        sessions.chain(self.starts_by).chain(is_due.then_some(0)).min()
    }

    pub(crate) fn cover(&self, channels: &Channels, now: Millis) -> Vec<Cover> {
        let cover = |session: &Session| {
            let is_member = self.lineage.members().contains(&session.address);
            // Until it has the commit that made it a member, a restore would not rely on it.
            let is_relied_on = is_member && self.safe >= self.lineage.changed_in;
            session.cover(channels, is_relied_on, is_member && self.is_held_up(now), now)
        };
        self.sessions.iter().map(cover).collect()
    }

    /// The cover, if it is time to report it. A guardian that has fallen behind is reported at
    /// once, so that nobody who has been told of a payment can read that it is covered when it is not.
    pub(crate) fn new_cover(&mut self, channels: &Channels, now: Millis) -> Option<Vec<Cover>> {
        let has_news = self.sessions.iter_mut().fold(false, |any, it| it.take_news() | any);
        (has_news || self.reported_at.abs_diff(now) >= REPORT_GAP).then(|| {
            self.reported_at = now;
            self.cover(channels, now)
        })
    }
}
