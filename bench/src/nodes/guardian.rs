//! One `nitro guardian` process, behind a relay that delays every byte.

use super::{Nodes, Testbed, relay::Relay};
use crate::{
    load::until,
    prelude::*,
    process::{Process, free_ports},
    web,
};

pub(crate) struct Guardian {
    process: Process,
    _relay: Relay,
    /// Dropped after the process, which writes to it.
    _dir: TempDir,
}

impl Guardian {
    /// Restarts the three nodes with a new guardian, and returns once they all rely on it.
    pub(crate) async fn of(nodes: &mut Nodes, testbed: &Testbed, delay: Duration) -> Result<Self> {
        let (dir, key) = (TempDir::new_in(testbed.dir())?, Signer::from_bytes(&rand::random())?);
        let mut command = testbed.command("guardian", &key, &dir.path().join("data")).await?;
        let [port, health] = free_ports()?;
        command.args(["--listen", &format!("/ip4/127.0.0.1/tcp/{port}")]);
        command.args(["--rpc-addr", &format!("127.0.0.1:{health}")]);
        for node in [&nodes.payer, &nodes.hub, &nodes.payee] {
            command.args(["--guard", &node.address.to_string()]);
        }
        let mut process = Process::spawn(&mut command, &dir.path().join("log"))?;
        let read_multiaddr = async || {
            process.check_running()?;
            let health = web::health((Ipv4Addr::LOCALHOST, health).into()).await.ok();
            Ok(health.and_then(|it| it["multiaddrs"][0].as_str().map(String::from)))
        };
        let multiaddr = until("a guardian to start", read_multiaddr).await?;
        let relay = Relay::start((Ipv4Addr::LOCALHOST, port).into(), delay).await?;
        let multiaddr =
            multiaddr.replace(&format!("/tcp/{port}/"), &format!("/tcp/{}/", relay.port));
        for node in [&mut nodes.payer, &mut nodes.hub, &mut nodes.payee] {
            node.add_guardian(&multiaddr);
        }
        nodes.restart().await?;
        for node in [&nodes.payer, &nodes.hub, &nodes.payee] {
            let has_store = async || {
                let health = node.health().await?;
                Ok((health["guardians"][0]["hasStore"] == true).then_some(()))
            };
            until("a guardian's copy", has_store).await?;
        }
        Ok(Self { process, _relay: relay, _dir: dir })
    }

    pub(crate) fn check_running(&mut self) -> Result<()> {
        self.process.check_running()
    }
}
