//! The list of tables, and the batch of writes that a commit applies. It does no I/O.

use std::hash::{Hash, Hasher};

use crate::{codec, prelude::*};

/// Declares [`Table`] together with its list, so that no copy of a store can miss a table.
macro_rules! tables {
    ($($(#[$doc:meta])* $name:ident = $number:literal,)*) => {
        /// The kinds of record. The numbers are part of the stored format, and 255 is taken.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum Table {
            $($(#[$doc])* $name = $number,)*
        }

        impl Table {
            /// In order of number.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

tables! {
    /// The chain cursor and the transactions in flight.
    Chain = 1,
    /// One short row for each channel id ever seen.
    Index = 2,
    Channel = 3,
    Idempotency = 4,
    Contact = 5,
    Mailbox = 6,
    /// The delivery layer's counters and registrations.
    Delivery = 7,
    Outbox = 8,
    Event = 9,
    /// The latest proposals that were refused to neighbours.
    Refusal = 10,
    /// Charges whose request ids were chosen by a caller.
    Charge = 11,
    /// Payments that came with a reference.
    Reference = 12,
    StrangerRefusal = 14,
    /// In go-nitro's dialect: lines to send, messages that came early, and peers' multiaddrs.
    GoNitro = 16,
    /// Access tokens: their hashes, scopes and what each has spent.
    Token = 18,
    /// Record 0 marks a store that was restored from a backup.
    Recovery = 19,
    /// Terms that the operator has set for one peer.
    Terms = 20,
    /// The totals of fees earned, and whether there has ever been a token or a charge.
    Accounts = 21,
    /// Charges whose request ids are numbered, by channel and number.
    Request = 22,
    /// Answers to calls with automatic idempotency keys, by session and number.
    AutomaticKey = 23,
    /// Record 0 is the first payment app's address, in a store that has moved from that app.
    FirstApp = 30,
    /// Every sale, in order of time. The next three tables use the same numbers.
    Sale = 31,
    /// Charges of the most that a request can cost, whose real cost is still to come.
    Ceiling = 32,
    /// x402 authorizations that have bought something, until they expire.
    Collection = 33,
    /// Refunds that are on their way from the wallet.
    Repayment = 34,
    /// Every request that this node has bought, in order of time.
    Purchase = 35,
    /// The x402 authorizations that this node has signed, by purchase, until they have expired.
    Debit = 36,
    /// In a guardian's store: each node that it has guarded, and the gas that the node has used.
    Ward = 40,
    /// In a guardian's store: the newest state of each channel of each of those nodes.
    Brief = 41,
    /// In a guardian's store: how the copy of each node's store stands.
    Vault = 42,
    /// In a guardian's store: the encrypted segments of those copies.
    Segment = 43,
    /// By commit, the keys that it wrote, until every guardian has that commit.
    Change = 44,
    /// The journal of the books, in order of time.
    Entry = 50,
    /// By minute, the totals of all entries before that minute.
    Totals = 51,
    /// The sales of a minute, an hour, a day or 32 days, by path and by payer.
    Ranking = 52,
}

impl Table {
    pub(crate) fn numbered(number: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|table| *table as u8 == number)
    }
}

/// One write: a value to put, or none to delete.
pub(crate) type Write = (Table, u64, Option<Vec<u8>>);

/// Writes that become durable together, in order.
#[derive(Debug, Default)]
pub struct Batch {
    writes: Vec<Write>,
    failure: Option<StoreError>,
}

/// Hashes the writes, so that two runs can be compared.
impl Hash for Batch {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.writes.hash(state);
    }
}

impl Batch {
    /// A record that cannot be encoded fails the commit.
    pub fn put<T: Serialize + ?Sized>(&mut self, table: Table, key: u64, record: &T) {
        match codec::encode(record) {
            Ok(bytes) => self.writes.push((table, key, Some(bytes))),
            Err(error) => self.failure = Some(StoreError::Io(format!("{table:?} {key}: {error}"))),
        }
    }

    pub fn delete(&mut self, table: Table, key: u64) {
        self.writes.push((table, key, None));
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.failure.is_none()
    }

    pub(crate) fn of(writes: Vec<Write>) -> Self {
        Self { writes, failure: None }
    }

    pub(crate) fn writes(&self) -> &[Write] {
        &self.writes
    }

    pub(crate) fn into_writes(self) -> Result<Vec<Write>> {
        self.failure.map_or(Ok(self.writes), Err)
    }
}
