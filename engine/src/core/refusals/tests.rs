use nitro_store::MemoryStore;

use super::*;
use crate::core::testing::*;

fn id(number: usize) -> ChannelId {
    ChannelId(keccak(&number.to_be_bytes()).0)
}

fn restart(refusals: &mut Refusals, env: &mut Env) {
    refusals.flush(&mut env.storage.batch);
    commit(env);
    *refusals = Refusals::restore(env.store()).unwrap();
}

#[test]
fn a_refusal_keeps_its_first_reason_and_binds_only_its_sender() {
    let mut env = env(1);
    let mut refusals = Refusals::restore(env.store()).unwrap();
    refusals.insert(&env, address(2), id(0), "too large");
    for _ in 0..2 {
        refusals.withdraw(&env, address(2), id(0));
        let reason = |from| refusals.reason(&env, address(from), id(0)).unwrap();
        assert_eq!([reason(2), reason(3)], [Some("too large".into()), None]);
        restart(&mut refusals, &mut env);
    }
}

#[test]
fn a_flood_from_a_stranger_pushes_out_only_strangers_refusals() {
    let ([mut env, _], ..) = pair(&MemoryStore::default());
    let (neighbour, stranger) = (address(2), address(3));
    let mut refusals = Refusals::restore(env.store()).unwrap();
    refusals.withdraw(&env, neighbour, id(0));
    (0..=RETAINED_REFUSALS).for_each(|number| refusals.withdraw(&env, stranger, id(number)));
    restart(&mut refusals, &mut env);
    let is_kept = |from, number| refusals.reason(&env, from, id(number)).unwrap().is_some();
    assert!(is_kept(neighbour, 0) && is_kept(stranger, 1) && !is_kept(stranger, 0));
}
