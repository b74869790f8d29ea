//! Real engine cores on virtual time. In these tests A pays B through the hub I.
//!
//! The judge checks the protocol's rules at every step of each, and `finish` counts the money.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod capacity;
mod carrying;
mod cash_out_liars;
mod cash_outs;
mod closing;
mod credit;
mod defaults;
mod disputes;
mod drains;
mod ending;
mod evictions;
mod fees;
mod gas;
mod go_nitro;
mod guardian_copies;
mod guardians;
mod hub;
mod idle_capacity;
mod ledgers;
mod limits;
mod line;
mod opening;
mod orders;
mod payouts;
mod planted_faults;
mod promises;
mod proposals;
mod records;
mod references;
mod released;
mod restarts;
mod restored_money;
mod restored_peers;
mod restores;
mod retention;
mod reused_ids;
mod rollbacks;
mod room;
mod routes;
mod seeds;
mod stalled_top_ups;
mod steps;
mod successors;
mod terms;
mod token_limits;
mod top_ups;
mod upgrades;
mod wallets;
mod windows;
mod withdrawals;
