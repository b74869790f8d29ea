use nitro_store::MemoryStore;

use crate::{
    api::{ErrorKind, EventData},
    core::{env::Env, testing::*},
};

fn push(env: &mut Env) -> u64 {
    let seq = env.storage.log.push(EventData::Shutdown { reason: String::new() }).seq;
    commit(env);
    seq
}

#[test]
fn numbers_carry_on_after_a_restart_and_only_the_newest_events_are_kept() {
    let store = MemoryStore::default();
    let start = || env_on(1, &store, |config| config.retained_events = 2);
    assert_eq!([(); 5].map(|()| push(&mut start())), [1, 2, 3, 4, 5]);
    let check = |after| start().storage.log.check_retained(after).map_err(|error| error.kind);
    assert_eq!(
        [2, 3, 5, 6].map(check),
        [Err(ErrorKind::EventsExpired), Ok(()), Ok(()), Err(ErrorKind::InvalidParams)]
    );
}

#[test]
fn after_a_restore_no_old_number_is_used_or_accepted_again() {
    let mut env = env(1);
    push(&mut env);
    env.storage.log.start_afresh(NOW, &mut env.storage.batch);
    assert!(push(&mut env) > NOW);
    assert_eq!(env.storage.log.check_retained(7).unwrap_err().kind, ErrorKind::EventsExpired);
}
