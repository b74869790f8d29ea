//! Nodes that start from a backup or an old copy of their directory.

mod backups;
mod copies;
mod from_guardians;

use crate::harness::*;

/// Every payment channel that the node lists.
async fn channels(node: &Node) -> Vec<PaymentChannel> {
    let (mut all, mut params) = (Vec::new(), List::new());
    loop {
        let page = node.list_payment_channels(params.clone()).await.unwrap();
        all.extend(page.items);
        let Some(next) = page.next else { return all };
        params = params.after(next);
    }
}

/// Has `nodes[closer]` close all that is open, once it has caught up, and then every ledger.
async fn close_everything(line: &Line, closer: usize) {
    let is_steady = |channel: &PaymentChannel| {
        channel.status.is_final() || (channel.status == ChannelStatus::Open && channel.enforceable)
    };
    let node = &line.nodes[closer];
    let close_what_is_open = || async {
        for channel in channels(node).await {
            if channel.status == ChannelStatus::Open && is_steady(&channel) {
                // Another participant's close may end it first.
                node.close_payment_channel(CloseChannel::new(channel.channel_id)).await.ok();
            }
        }
        let mut unended = Vec::new();
        for node in &line.nodes {
            unended.extend(channels(node).await.into_iter().filter(|c| !c.status.is_final()));
        }
        unended
    };
    until("every channel to end", close_what_is_open, Vec::is_empty).await;
    line.close_ledgers().await;
    for node in &line.nodes {
        assert!(!node.log().contains("in dispute"), "{} went to the chain", node.name);
    }
}
