//! The DHT: serving records, publishing ours, and finding a peer's.

use std::collections::HashMap;

use libp2p::{
    kad::{
        self, GetClosestPeersOk, GetRecordOk, InboundRequest, QueryId, QueryResult, Quorum, Record,
        store::{MemoryStore, MemoryStoreConfig, RecordStore},
    },
    multiaddr::Protocol,
};

use super::record;
use crate::prelude::*;

pub(super) const PROTOCOL: StreamProtocol = StreamProtocol::new("/nitro/kad/1.0.0");
const HOUR: Duration = Duration::from_secs(3600);
const QUERY_WITHIN: Duration = Duration::from_secs(10);
const MAX_RECORDS: usize = 16_384;
const MAX_RECORD_BYTES: usize = 1024;
const MAX_SEARCHES: usize = 256;

pub(super) type Dht = kad::Behaviour<MemoryStore>;

pub(super) fn dht(me: PeerId) -> Dht {
    let mut config = kad::Config::new(PROTOCOL);
    config
        .set_query_timeout(QUERY_WITHIN)
        .set_record_filtering(kad::StoreInserts::FilterBoth)
        .set_record_ttl(Some(24 * HOUR))
        .set_publication_interval(Some(4 * HOUR));
    let limits = MemoryStoreConfig {
        max_records: MAX_RECORDS,
        max_value_bytes: MAX_RECORD_BYTES,
        ..Default::default()
    };
    let mut dht = Dht::with_config(me, MemoryStore::with_config(me, limits), config);
    dht.set_mode(Some(kad::Mode::Server));
    // go-nitro adds a peer to its routing table only if that peer can name another, so keep a dummy
    // entry that nobody can dial.
    dht.add_address(&PeerId::random(), Protocol::Memory(1).into());
    dht
}

enum Query {
    /// Dropped when the peer has our record, or will not take it.
    Publication(#[expect(dead_code, reason = "only its drop counts")] oneshot::Sender<()>),
    Record(Address),
    Places(Address, PeerId),
}

pub(super) struct Directory {
    own: Record,
    queries: HashMap<QueryId, Query>,
}

impl Directory {
    pub(super) fn new(dht: &mut Dht, own: Record) -> Self {
        dht.store_mut().put(own.clone()).ok();
        Self { own, queries: HashMap::new() }
    }

    /// Gives a new peer our record, without which go-nitro panics when it answers us. Also asks
    /// for the peer's: it publishes that only every four hours, and a restart loses our copy.
    pub(super) fn greet(
        &mut self,
        dht: &mut Dht,
        (peer_id, peer): (PeerId, Address),
        done: oneshot::Sender<()>,
    ) {
        let query = dht.put_record_to(self.own.clone(), [peer_id].into_iter(), Quorum::One);
        self.queries.insert(query, Query::Publication(done));
        if dht.store_mut().get(&record::key(peer)).is_none() {
            dht.get_record(record::key(peer));
        }
    }

    pub(super) fn search(&mut self, dht: &mut Dht, peer: Address) {
        let is_for_peer = |query: &Query| match query {
            Query::Record(sought) | Query::Places(sought, _) => *sought == peer,
            Query::Publication(_) => false,
        };
        if self.queries.len() < MAX_SEARCHES && !self.queries.values().any(is_for_peer) {
            self.queries.insert(dht.get_record(record::key(peer)), Query::Record(peer));
        }
    }

    /// Returns a peer that was searched for, and the places where it may be.
    pub(super) fn handle(
        &mut self,
        dht: &mut Dht,
        event: kad::Event,
    ) -> Option<(PeerId, Vec<Multiaddr>)> {
        let (id, result, is_last) = match event {
            kad::Event::OutboundQueryProgressed { id, result, step, .. } => (id, result, step.last),
            kad::Event::InboundRequest { request: InboundRequest::PutRecord { record, .. } } => {
                keep(dht, record?);
                return None;
            }
            _ => return None,
        };
        let found = match &result {
            QueryResult::GetRecord(Ok(GetRecordOk::FoundRecord(found))) => {
                keep(dht, found.record.clone())
            }
            _ => None,
        };
        match (self.queries.remove(&id)?, found, result) {
            (Query::Record(peer), Some(peer_id), _) => {
                dht.query_mut(&id).into_iter().for_each(|mut query| query.finish());
                self.queries.insert(dht.get_closest_peers(peer_id), Query::Places(peer, peer_id));
                Some((peer_id, Vec::new()))
            }
            (Query::Places(_, peer_id), _, QueryResult::GetClosestPeers(Ok(closest))) => {
                let GetClosestPeersOk { peers, .. } = closest;
                Some((peer_id, peers.into_iter().find(|info| info.peer_id == peer_id)?.addrs))
            }
            (query, ..) => {
                self.queries.extend((!is_last).then_some((id, query)));
                None
            }
        }
    }
}

/// Stores a record if it is good and the newest. Gives the peer id of any good one.
fn keep(dht: &mut Dht, record: Record) -> Option<PeerId> {
    let entry = record::read(&record)?;
    let store = dht.store_mut();
    let old = store.get(&record.key).map(|old| (record::read(&old), old.expires));
    // Keep our own record, which is the only one without an expiry, and any newer record.
    if old.is_none_or(|(old, expires)| {
        expires.is_some() && old.is_none_or(|old| old.seconds <= entry.seconds)
    }) {
        let expires = Some(std::time::Instant::now() + 24 * HOUR);
        store.put(Record { publisher: None, expires, ..record }).ok();
    }
    Some(entry.peer_id)
}
