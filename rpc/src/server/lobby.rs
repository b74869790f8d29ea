//! The connections that have not shown a token yet.
//!
//! Anyone can open one and say nothing, so they count against no limit that callers share, and a
//! new one is never refused. A full lobby closes the oldest connection of the address that has the
//! most. A caller then needs only to send its request before it becomes that one.

use std::{
    collections::HashMap,
    net::Ipv6Addr,
    sync::{MutexGuard, PoisonError},
};

use rustix::process::{Resource, getrlimit};

use super::prelude::*;

const SMALLEST: usize = 64;

pub(super) struct Lobby {
    capacity: usize,
    seats: Mutex<Seats>,
}

#[derive(Default)]
struct Seats {
    last: u64,
    /// By number, and so by age.
    taken: BTreeMap<u64, (IpAddr, CancellationToken)>,
    per_source: HashMap<IpAddr, usize>,
}

/// One connection's stay in the lobby.
pub(super) struct Seat {
    lobby: Arc<Lobby>,
    number: u64,
    /// The connection must close, to make room.
    pub(super) evicted: CancellationToken,
}

impl Lobby {
    /// It has room for all `callers` to connect at once, but takes at most a quarter of the
    /// process's open files: a store that cannot open a file stops the node.
    pub(super) fn new(callers: usize) -> Arc<Self> {
        let files = getrlimit(Resource::Nofile).current.and_then(|most| most.try_into().ok());
        let capacity = callers.min(files.unwrap_or(usize::MAX) / 4).max(SMALLEST);
        Arc::new(Self { capacity, seats: Mutex::default() })
    }

    pub(super) fn enter(self: &Arc<Self>, peer: IpAddr) -> Seat {
        let mut seats = self.seats();
        if seats.taken.len() >= self.capacity {
            seats.evict();
        }
        seats.last += 1;
        let (number, source, evicted) = (seats.last, source(peer), CancellationToken::new());
        seats.taken.insert(number, (source, evicted.clone()));
        *seats.per_source.entry(source).or_default() += 1;
        Seat { lobby: self.clone(), number, evicted }
    }

    fn seats(&self) -> MutexGuard<'_, Seats> {
        self.seats.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Seats {
    fn evict(&mut self) {
        let most = self.per_source.values().max();
        let oldest = self.taken.iter().find(|(_, (source, _))| self.per_source.get(source) == most);
        if let Some(evicted) = oldest.map(|(number, _)| *number).and_then(|it| self.free(it)) {
            evicted.cancel();
        }
    }

    fn free(&mut self, number: u64) -> Option<CancellationToken> {
        let (source, evicted) = self.taken.remove(&number)?;
        if let Some(count @ 2..) = self.per_source.remove(&source) {
            self.per_source.insert(source, count - 1);
        }
        Some(evicted)
    }
}

impl Seat {
    pub(super) fn leave(&self) {
        self.lobby.seats().free(self.number);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.leave();
    }
}

/// One IPv6 host has a whole /64 to choose its address from.
fn source(peer: IpAddr) -> IpAddr {
    match peer.to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_pushes_out_only_its_own_connections() {
        let lobby = Lobby::new(0);
        let caller = lobby.enter([192, 0, 2, 1].into());
        let from_one_host = |last| lobby.enter([0x2001, 0xdb8, 0, 0, 0, 0, 0, last].into());
        let flood: Vec<_> = (0..1000).map(from_one_host).collect();
        assert!(!caller.evicted.is_cancelled());
        let first_kept = flood.iter().position(|seat| !seat.evicted.is_cancelled());
        assert_eq!(first_kept, Some(1000 - (SMALLEST - 1)));

        drop((caller, flood));
        assert!(lobby.seats().per_source.is_empty());
    }
}
