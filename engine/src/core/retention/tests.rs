use nitro_store::MemoryStore;

use super::*;
use crate::{
    api::CloseChannel,
    core::{lifecycle, testing::*},
};

#[test]
fn an_ended_channel_is_unlisted_after_the_retention_and_kept_while_its_ledger_holds_funds() {
    let (mut nodes, ledger, id) = pair(&MemoryStore::default());
    granted(lifecycle::close(&mut nodes[0], &CloseChannel::new(id), false));
    exchange(&mut nodes);
    let [mut env, _] = nodes;
    commit(&mut env);
    for (retention, age, kept) in [
        (None, 9 * HOUR, Kept::All),
        (Some(HOUR), HOUR - 1, Kept::All),
        (Some(HOUR), HOUR, Kept::Record),
    ] {
        env.ctx.now = NOW + age;
        Pruning::new(retention).prune(&mut env).unwrap();
        commit(&mut env);
        assert_eq!(env.channels.directory().kept(id), Some(kept));
        assert_eq!(env.channels.directory().kept(ledger), Some(Kept::All));
    }
    assert_eq!(env.read(id, |_| ()).unwrap(), None);
}
