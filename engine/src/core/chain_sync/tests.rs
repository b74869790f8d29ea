use super::*;
use crate::core::testing::*;

#[test]
fn the_node_is_blind_until_a_reading_and_again_when_that_is_old_or_the_provider_is_lost() {
    let mut env = env(1);
    let mut sync = ChainSync::restore(env.store(), HOUR).unwrap();
    let as_of = sync.handle(&mut env, reading(1, &[])).unwrap();
    assert!(env.ctx.blind, "a reading counts only once the channels have been cranked");
    for (now, is_blind) in [(NOW + HOUR - 1, false), (NOW + HOUR, true), (NOW, false)] {
        env.ctx.now = now;
        sync.mark_read(&mut env, as_of);
        assert_eq!(env.ctx.blind, is_blind);
    }
    sync.handle(&mut env, ChainEvent::Lost).unwrap();
    assert!(env.ctx.blind);
}

#[test]
fn the_cursor_is_saved_with_any_other_write_and_alone_only_when_it_has_moved_far() {
    let mut env = env(1);
    let mut sync = ChainSync::restore(env.store(), HOUR).unwrap();
    for (cursor, has_write, saved) in
        [(1, false, 1), (64, false, 1), (65, false, 65), (66, true, 66)]
    {
        sync.handle(&mut env, ChainEvent::Scanned { cursor }).unwrap();
        if has_write {
            save_journal(&mut env, &Bytes::from("journal"));
        }
        sync.flush(&mut env.storage.batch);
        commit(&mut env);
        let restored = ChainSync::restore(env.store(), HOUR).unwrap();
        assert_eq!(restored.progress(&env).unwrap().0, Some(saved));
    }
}
