//! Owns the calls on chain that wait until the guardians have the commit that wants them. A call
//! that answers a dispute, or only pays out, never waits.

use std::collections::BTreeMap;

use nitro_protocols::{ChannelId, adjudicator::Call};

use crate::chain::ChainCommand;

#[derive(Default)]
pub(super) struct HeldCalls {
    /// Each channel's call, with its commit.
    calls: BTreeMap<ChannelId, (u64, ChainCommand)>,
}

/// Whether a call locks money, or shows a signature of ours in no answer to anything.
fn must_wait(call: &Call, deadline: Option<u64>) -> bool {
    deadline.is_none() && !call.is_payout()
}

impl HeldCalls {
    /// Takes the commands of `commit`, and gives those that may go now that `safe` is replicated.
    pub(super) fn pass(
        &mut self,
        mut commands: Vec<ChainCommand>,
        commit: u64,
        safe: u64,
    ) -> Vec<ChainCommand> {
        for command in &mut commands {
            match command {
                ChainCommand::Want { channel, call, deadline, .. }
                    if commit > safe && must_wait(call, *deadline) =>
                {
                    // Whatever the channel wanted before must not land meanwhile.
                    let channel = *channel;
                    let wanted = std::mem::replace(command, ChainCommand::Drop { channel });
                    self.calls.insert(channel, (commit, wanted));
                }
                ChainCommand::Want { channel, .. } | ChainCommand::Drop { channel } => {
                    self.calls.remove(channel);
                }
                ChainCommand::Read { .. } | ChainCommand::Recall { .. } => {}
            }
        }
        self.calls.retain(|_, (commit, wanted)| {
            commands.extend((*commit <= safe).then(|| wanted.clone()));
            *commit > safe
        });
        commands
    }

    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }
}
