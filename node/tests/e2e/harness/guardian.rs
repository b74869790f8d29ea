//! One `nitro guardian` process.

use std::fs;

use serde_json::Value;

use super::*;

pub struct Guardian {
    /// Its settings, files and process. It serves no RPC.
    pub process: Node,
    pub multiaddr: String,
}

impl Guardian {
    /// A funded guardian of these nodes, started and healthy.
    pub async fn of(net: &Net, name: &str, wards: &[Address]) -> Self {
        let mut process = net.prepare(name, &[]).await;
        let wards: Vec<_> = wards.iter().map(Address::to_string).collect();
        process.subcommand = "guardian";
        process.env.insert("NITRO_GUARD", wards.join(","));
        let mut guardian = Self { process, multiaddr: String::new() };
        guardian.start().await;
        guardian
    }

    pub async fn start(&mut self) {
        let earlier = self.process.log().len();
        self.process.spawn();
        let read = async || {
            let log = self.process.log().split_off(earlier);
            let (before, _) = log.split_once("/health")?;
            Some(before.rsplit_once("http://")?.1.to_owned())
        };
        let addr = until("a guardian's start", read, Option::is_some).await.unwrap();
        // This is where the harness looks for a process's port.
        fs::write(self.process.data_dir().join("rpc.url"), format!("ws://{addr}")).unwrap();
        let health = self.process.until_health(|status, _| status == 200).await;
        self.multiaddr = health["multiaddrs"][0].as_str().unwrap().into();
    }
}

impl Node {
    /// Restarts the node with this guardian in place of any other, and waits for its cover.
    pub async fn guard_by(&mut self, guardian: &Guardian) {
        self.stop().await;
        self.env.insert("NITRO_GUARDIAN", guardian.multiaddr.clone());
        self.start().await;
        self.until_covered().await;
    }

    /// Waits until its first guardian is ready, and holds its store and all its channels.
    pub async fn until_covered(&self) {
        let is_ready = |it: &Value| it["problem"].is_null() && it["hasStore"] == true;
        self.until_cover(|it| is_ready(it) && it["uncoveredChannels"] == 0).await;
    }

    pub async fn until_cover(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        let is_wanted = |_, body: &Value| body["guardians"].get(0).is_some_and(&wanted);
        self.until_health(is_wanted).await["guardians"][0].take()
    }

    /// `nitro restore --guardian` into its data directory, with nothing but its key.
    pub async fn restore_from(&self, guardian: &Guardian) -> Ran {
        let mut restore = nitro();
        restore
            .args(["restore", "--guardian", &guardian.multiaddr])
            .env("NITRO_KEY", &self.env["NITRO_KEY"]);
        Ran::of(restore.arg("--data-dir").arg(self.data_dir())).await
    }

    /// Loses the disk of a node that is down, and restores the node from its guardian.
    pub async fn wipe(&self, guardian: &Guardian) {
        fs::remove_dir_all(self.data_dir()).unwrap();
        self.restore_from(guardian).await.ok();
    }
}
