use nitro_protocols::Amount;
use nitro_store::MemoryStore;

use super::*;
use crate::{
    api::{ErrorKind, SetTerms},
    core::{env::Env, testing::*},
};

fn set_terms(env: &mut Env, params: SetTerms) {
    env.policy.set_terms(&env.ctx, &mut env.storage, &env.channels, &params).unwrap();
    commit(env);
}

#[test]
fn an_override_holds_for_one_peer_until_it_is_cleared_even_across_a_restart() {
    let store = MemoryStore::default();
    let start = || env_on(1, &store, |config| config.channel_fee_ppm = 10_000);
    let fee = |peer| start().policy.channel_fee(address(peer), Address::ZERO, 1000.into());
    set_terms(&mut start(), SetTerms::new(address(2)).channel_fee(3));
    assert_eq!([fee(2), fee(3)], [13.into(), 10.into()]);
    set_terms(&mut start(), SetTerms::new(address(2)).channel_fee_ppm(0u32).merge(true));
    assert_eq!(fee(2), 3.into());
    set_terms(&mut start(), SetTerms::new(address(2)));
    assert_eq!(fee(2), 10.into());
}

#[test]
fn a_burst_of_strangers_ledgers_does_not_hold_up_a_neighbours() {
    let mut policy = env(1).policy;
    let accepted = (0..1000).filter(|_| policy.pace_ledger(false, NOW).is_ok()).count();
    assert_eq!(accepted as u64, LEDGER_BURST);
    assert!(policy.pace_ledger(true, NOW).is_ok());
    let later = [(); 2].map(|()| policy.pace_ledger(false, NOW + LEDGER_INTERVAL).is_ok());
    assert_eq!(later, [true, false]);
}

#[test]
fn a_ledger_funds_only_what_its_guarantees_leave() {
    let ([env, _], ledger, _) = pair(&MemoryStore::default());
    let best = |peer, amount: u64| {
        let (me, amount) = (env.ctx.me(), Amount::from(amount));
        let need = super::Need { payer: me, funder: me, asset: Address::ZERO, amount };
        let best = env.policy.best_ledger(&env.channels, address(peer), None, need);
        best.map_err(|refusal| refusal.error.kind)
    };
    assert_eq!(best(2, 50), Ok(ledger));
    assert_eq!(best(2, 51), Err(ErrorKind::InsufficientFunds));
    assert_eq!(best(3, 1), Err(ErrorKind::NoLedger));
}
