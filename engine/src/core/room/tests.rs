use nitro_protocols::{Address, ChannelId, RoomRequest};

use super::choice::{Occupancy, Tenant};

const LIMIT: usize = 16;

/// Channel `n` of `payer`, for 10 with 1 paid, and idle for `n` ms.
fn tenant(n: u8, payer: u8) -> Tenant {
    let payer = Address([payer; 20]);
    let (id, amount, frees) = (ChannelId([n; 32]), 10.into(), 9.into());
    Tenant {
        id,
        payer,
        source: payer,
        amount,
        frees,
        idle_for: n.into(),
        is_evictable: true,
        ..Tenant::default()
    }
}

fn ledger(tenants: impl IntoIterator<Item = Tenant>, spare: u64) -> Occupancy {
    let tenants: Vec<_> = tenants.into_iter().collect();
    Occupancy { taken: tenants.len(), tenants, spare: spare.into() }
}

fn full() -> Occupancy {
    ledger((1..=16).map(|n| tenant(n, n)), 1000)
}

fn request(payer: u8, amount: u64) -> RoomRequest {
    let payer = Address([payer; 20]);
    RoomRequest {
        channel: ChannelId::ZERO,
        payer,
        source: payer,
        amount: amount.into(),
        limit: LIMIT,
    }
}

fn evicted(ledger: &Occupancy, requests: &[RoomRequest]) -> Vec<u8> {
    ledger.choose(requests.iter()).iter().map(|id| id.0[0]).collect()
}

#[test]
fn the_idlest_goes_after_any_that_is_used_up() {
    let mut ledger = full();
    assert_eq!(evicted(&ledger, &[request(99, 10)]), [16]);
    ledger.tenants[2].is_used_up = true;
    assert_eq!(evicted(&ledger, &[request(99, 10), request(98, 10)]), [3, 16]);
}

#[test]
fn a_source_above_its_share_goes_before_idler_ones() {
    let ledger = ledger((1..=16).map(|n| tenant(n, if n <= 3 { 1 } else { n })), 1000);
    assert_eq!(evicted(&ledger, &[request(99, 10)]), [3]);
}

#[test]
fn a_source_above_its_share_evicts_only_what_has_long_been_idle() {
    let mut ledger = ledger((1..=16).map(|n| tenant(n, if n <= 2 { 1 } else { n })), 1000);
    assert!(!ledger.could_fit(&request(1, 10)));
    ledger.tenants[6].is_long_idle = true;
    assert_eq!(evicted(&ledger, &[request(1, 10)]), [7]);
}

#[test]
fn one_payer_never_holds_every_place() {
    let mut ledger = ledger((1..=14).map(|n| tenant(n, 1)), 1000);
    assert!(!ledger.could_fit(&request(1, 10)) && ledger.could_fit(&request(2, 10)));
    ledger.tenants[0].is_used_up = true;
    assert_eq!(evicted(&ledger, &[request(1, 10)]), [1]);
}

#[test]
fn a_channel_that_is_leaving_spares_another() {
    let mut ledger = full();
    ledger.tenants[0].is_leaving = true;
    assert_eq!(evicted(&ledger, &[request(99, 10)]), [0; 0]);
    assert_eq!(evicted(&ledger, &[request(99, 10), request(98, 10), request(97, 10)]), [16]);
}

#[test]
fn nothing_is_evicted_for_a_channel_that_would_still_not_fit() {
    let idle = |n| Tenant { is_long_idle: true, ..tenant(n, n) };
    let ledger = ledger((1..=3).map(idle), 5);
    assert_eq!(evicted(&ledger, &[request(99, 33)]), [0; 0]);
    assert_eq!(evicted(&ledger, &[request(99, 23)]), [3, 2]);
}

#[test]
fn a_protected_channel_stays_for_now_but_counts_as_room_to_come() {
    let mut ledger = full();
    ledger.tenants.iter_mut().for_each(|tenant| tenant.is_protected = true);
    assert!(evicted(&ledger, &[request(99, 10)]).is_empty() && ledger.could_fit(&request(99, 10)));
}
