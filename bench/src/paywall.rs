//! One `nitro paywall` process and its upstream. It sells `/paid` for 1 wei, and passes the rest on free.

use std::{net::SocketAddr, process::Command};

use crate::{
    load::until,
    nodes::Node,
    prelude::*,
    process::{Process, free_ports},
    web::Upstream,
};

pub(crate) const PAID: &str = "/paid";
pub(crate) const UNPRICED: &str = "/free";

pub(crate) struct Paywall {
    pub(crate) address: SocketAddr,
    pub(crate) process: Process,
    pub(crate) upstream: Upstream,
}

impl Paywall {
    pub(crate) async fn start(seller: &Node) -> Result<Self> {
        let (upstream, [port]) = (Upstream::start().await?, free_ports()?);
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let mut command = Command::new(std::env::current_exe()?);
        command.env_clear().arg("paywall").arg("--data-dir").arg(seller.data_dir());
        command.args(["--listen", &address.to_string(), "--price", &format!("{PAID}=1wei")]);
        command.args(["--upstream", &format!("http://{}", upstream.address)]);
        let mut process =
            Process::spawn(&mut command, &seller.data_dir().with_file_name("paywall.log"))?;
        let is_up =
            async || Ok(process.check_running().map(|()| TcpStream::connect(address))?.await.ok());
        until("the paywall", is_up).await?;
        Ok(Self { address, process, upstream })
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}
