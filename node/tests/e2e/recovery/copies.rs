//! Yesterday's copy of the data directory is put back.

use std::fs;

use super::close_everything;
use crate::harness::*;

#[tokio::test]
async fn an_old_directory_is_noticed_and_its_channels_close_with_todays_balances() {
    let net = Net::start().await;
    let mut line = net.line(1, ETH, &[]).await;
    let (closed, kept) = (line.open_channel(100).await, line.open_channel(100).await);
    line.payer().pay_through(kept, 3).await;

    let alice = &mut line.nodes[0];
    let (dir, copy) = (alice.data_dir(), alice.path("yesterday"));
    let leaked =
        alice.create_token(CreateToken::new("leaked".into(), vec![Scope::Admin])).await.unwrap();
    alice.stop().await;
    Ran::of(isolated("cp").arg("-a").arg(&dir).arg(&copy)).await.ok();
    alice.start().await;
    alice.revoke_token(RevokeToken::new(leaked.token.token_id)).await.unwrap();

    let later = line.open_channel(100).await;
    for (id, amount) in [(closed, 10), (kept, 20), (later, 40)] {
        line.payer().pay_through(id, amount).await;
    }
    line.close_channel(0, closed).await;

    let alice = &mut line.nodes[0];
    alice.stop().await;
    assert!(!alice.log().contains("old copy"));
    fs::remove_dir_all(&dir).unwrap();
    fs::rename(&copy, &dir).unwrap();
    alice.start().await;

    assert_eq!(alice.until_channel(closed, ChannelStatus::Complete).await.paid, 10.into());
    alice.until_channel(later, ChannelStatus::Open).await;
    for (id, paid) in [(kept, 23), (later, 40)] {
        until("the voucher", || alice.channel(id), |c| c.enforceable && c.paid == paid.into())
            .await;
    }
    assert!(alice.log().contains("this store is an old copy"));
    let revived = Client::connect(&alice.rpc_url(), &leaked.secret.unwrap()).await;
    assert_eq!(revived.unwrap_err(), Error::Unauthorized);
    let refusal = alice.pay(Pay::new(kept).amount(1)).await.unwrap_err();
    assert_eq!(refusal.kind(), Some(ErrorKind::WrongStatus));
    assert!(refusal.to_string().contains("can only be closed"), "{refusal}");

    close_everything(&line, 0).await;
    assert_eq!(line.gains(&net).await, [-73, 0, 73]);
}
