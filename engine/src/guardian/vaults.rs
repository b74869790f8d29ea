//! Owns the guardian's copies of its wards' stores, and which connection may write each. A copy is
//! a run of segments and a head, all of which only the ward can read. Segments stay on disk.

use super::wire::{Claim, CopyAnswer, CopyRequest, Refusal};
use crate::{link::ConnectionId, prelude::*};

/// A segment's key is its vault's, and then its position in these bits.
const POSITION_BITS: u32 = 40;
/// What a segment costs besides its bytes.
const ROW_BYTES: u64 = 64;
const MAX_SEGMENT_BYTES: usize = 160 << 10;
/// For a head or a proof, which stay in memory.
const MAX_SEALED_BYTES: usize = 2048;
/// An answer takes no further segment at this size. With the largest it still fits in a frame.
const READ_BYTES: u64 = 80 << 10;
/// More than one step can append.
const DELETED_PER_STEP: u64 = 1024;

/// Which segments make up a copy.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Extent {
    first: u64,
    end: u64,
    bytes: u64,
    /// Where the last pass began, and the size from there on.
    pass_from: u64,
    pass_bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Row {
    ward: Address,
    claim: Option<Claim>,
    head: Option<Bytes>,
    /// What the head vouches for.
    whole: Extent,
    /// The segments on disk, with those that are yet to be deleted or vouched for.
    stored_from: u64,
    stored_to: u64,
}

struct Vault {
    key: u64,
    row: Row,
    /// The connection that has claimed it, and the copy with all that it has appended.
    writer: Option<(ConnectionId, Extent)>,
}

pub(super) struct Vaults {
    limit: u64,
    vaults: BTreeMap<Address, Vault>,
    /// Those with a row to write, or segments to delete.
    unsaved: BTreeSet<Address>,
    /// The connections whose claim a higher epoch has ended.
    pub(super) outranked: Vec<ConnectionId>,
}

impl Vaults {
    /// The copies of nodes that are no longer guarded stay on disk.
    pub(super) fn restore(store: &dyn Store, limit: u64) -> Result<Self, StoreError> {
        let mut vaults = BTreeMap::new();
        store.for_each(Table::Vault, |key, row: Row| {
            vaults.insert(row.ward, Vault { key, row, writer: None });
        })?;
        Ok(Self { limit, vaults, unsaved: BTreeSet::new(), outranked: Vec::new() })
    }

    pub(super) fn answer(
        &mut self,
        (ward, connection): (Address, ConnectionId),
        request: CopyRequest,
        store: &dyn Store,
        batch: &mut Batch,
    ) -> Result<CopyAnswer, StoreError> {
        let key = self.vaults.len() as u64;
        let vault = self.vaults.entry(ward).or_insert_with(|| {
            self.unsaved.insert(ward);
            Vault { key, row: Row { ward, ..Row::default() }, writer: None }
        });
        let answer = match request {
            CopyRequest::Look => return Ok(vault.held()),
            CopyRequest::Read { skip } => return vault.read(store, skip),
            CopyRequest::Claim(claim) => vault.claim(connection, claim, batch).map(|outranked| {
                self.outranked.extend(outranked);
                vault.held()
            }),
            CopyRequest::Append { begins_pass, segment, head, ends_pass } => {
                let head = head.map(|head| (head, ends_pass));
                vault.append(connection, begins_pass, &segment, head, self.limit, batch)
            }
        };
        self.unsaved.insert(ward);
        Ok(answer.unwrap_or_else(CopyAnswer::Refused))
    }

    pub(super) fn flush(&mut self, batch: &mut Batch) {
        self.unsaved.retain(|ward| {
            let Some(vault) = self.vaults.get_mut(ward) else { return false };
            let Row { stored_from, whole, .. } = vault.row;
            let kept = whole.first.min(stored_from + DELETED_PER_STEP);
            (stored_from..kept).for_each(|at| batch.delete(Table::Segment, vault.key_of(at)));
            vault.row.stored_from = kept;
            batch.put(Table::Vault, vault.key, &vault.row);
            kept < whole.first
        });
    }

    /// How many nodes could be restored from here, and the bytes that their copies take.
    pub(super) fn census(&self) -> (usize, u64) {
        let whole = self.vaults.values().filter(|vault| vault.row.head.is_some());
        whole.fold((0, 0), |(count, bytes), vault| (count + 1, bytes + vault.row.whole.bytes))
    }
}

impl Vault {
    fn key_of(&self, position: u64) -> u64 {
        self.key << POSITION_BITS | position
    }

    fn held(&self) -> CopyAnswer {
        let proof = self.row.claim.as_ref().map(|claim| claim.proof.clone());
        CopyAnswer::Held { proof, head: self.row.head.clone() }
    }

    /// Gives the connection of a lower epoch that was writing.
    fn claim(
        &mut self,
        connection: ConnectionId,
        claim: Claim,
        batch: &mut Batch,
    ) -> Result<Option<ConnectionId>, Refusal> {
        let held = self.row.claim.as_ref().map(|held| held.epoch);
        if claim.proof.len() > MAX_SEALED_BYTES {
            return Err(Refusal::Invalid);
        } else if held > Some(claim.epoch) {
            return Ok(None);
        }
        let Row { whole, stored_to, .. } = self.row;
        (whole.end..stored_to).for_each(|at| batch.delete(Table::Segment, self.key_of(at)));
        let last = self.writer.replace((connection, whole)).map(|(last, _)| last);
        let outranked = last.filter(|last| *last != connection && held < Some(claim.epoch));
        (self.row.claim, self.row.stored_to) = (Some(claim), whole.end);
        Ok(outranked)
    }

    /// A refusal ends the claim, since whatever follows on the connection would leave a gap.
    fn append(
        &mut self,
        connection: ConnectionId,
        begins_pass: bool,
        segment: &Bytes,
        head: Option<(Bytes, bool)>,
        limit: u64,
        batch: &mut Batch,
    ) -> Result<CopyAnswer, Refusal> {
        let claimed = self.writer.take_if(|(writer, _)| *writer == connection);
        let (_, mut extent) = claimed.ok_or(Refusal::NotClaimed)?;
        let size = segment.len() as u64 + ROW_BYTES;
        let head_bytes = head.as_ref().map_or(0, |(head, _)| head.len());
        if segment.len() > MAX_SEGMENT_BYTES || head_bytes > MAX_SEALED_BYTES {
            return Err(Refusal::Invalid);
        } else if extent.bytes + size > limit || (extent.end + 1) >> POSITION_BITS != 0 {
            return Err(Refusal::Full);
        }
        if begins_pass {
            (extent.pass_from, extent.pass_bytes) = (extent.end, 0);
        }
        if !segment.is_empty() {
            batch.put(Table::Segment, self.key_of(extent.end), segment);
            (extent.end, extent.bytes) = (extent.end + 1, extent.bytes + size);
            (extent.pass_bytes, self.row.stored_to) = (extent.pass_bytes + size, extent.end);
        }
        if let Some((head, ends_pass)) = head {
            if ends_pass {
                (extent.first, extent.bytes) = (extent.pass_from, extent.pass_bytes);
            }
            (self.row.head, self.row.whole) = (Some(head), extent);
        }
        self.writer = Some((connection, extent));
        Ok(CopyAnswer::Stored { room: limit.saturating_sub(extent.bytes) })
    }

    fn read(&self, store: &dyn Store, skip: u64) -> Result<CopyAnswer, StoreError> {
        let (Extent { first, end, .. }, mut bytes) = (self.row.whole, 0);
        let mut segments: Vec<Bytes> = Vec::new();
        for position in first.saturating_add(skip)..end {
            let segment = store.load::<Bytes>(Table::Segment, self.key_of(position))?;
            let Some(segment) = segment.filter(|_| bytes < READ_BYTES) else { break };
            bytes += segment.len() as u64 + ROW_BYTES;
            segments.push(segment);
        }
        Ok(CopyAnswer::Segments(segments))
    }
}
