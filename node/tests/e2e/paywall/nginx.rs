//! nginx as Debian installs it, with a plain `proxy_pass`.

use std::fs;

use tempfile::TempDir;
use tokio::{
    net::{TcpSocket, TcpStream},
    process::Child,
};

use crate::harness::*;

/// A loopback port that is nobody else's, also while its server is down.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn number(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    pub fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }
}

/// Dropping it kills the process.
pub struct Nginx {
    process: Child,
    port: Port,
    dir: TempDir,
}

impl Nginx {
    /// `more` holds directives to put beside `proxy_pass`.
    pub async fn start(port: Port, upstream: &str, more: &str) -> Self {
        let address = port.address();
        let server = format!(
            "server {{ listen {address}; location / {{ proxy_pass {upstream}; {more} }} }}"
        );
        Self::with(port, &server).await
    }

    /// `blocks` go inside `http`, and listen on `port`.
    pub async fn with(port: Port, blocks: &str) -> Self {
        let (dir, address) = (TempDir::with_prefix("nitro-nginx-").unwrap(), port.address());
        // The first line of `http` is Debian's. The second lets any user run it.
        let config = format!(
            "daemon off; master_process off; pid pid; events {{ worker_connections 768; }}
            http {{
                sendfile on; tcp_nopush on; gzip on;
                access_log off; client_body_temp_path body; proxy_temp_path proxy;
                fastcgi_temp_path fastcgi; scgi_temp_path scgi; uwsgi_temp_path uwsgi;
                {blocks}
            }}"
        );
        fs::write(dir.path().join("nginx.conf"), config).unwrap();
        Self { process: run(&dir, &address).await, port, dir }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    pub async fn kill(&mut self) {
        self.process.kill().await.unwrap();
    }

    pub async fn start_again(&mut self) {
        self.process = run(&self.dir, &self.port.address()).await;
    }
}

async fn run(dir: &TempDir, address: &str) -> Child {
    let mut command = isolated("nginx");
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    command.args(["-c", "nginx.conf", "-e", "error.log", "-p"]).arg(dir.path());
    let process = command.spawn().expect("these tests need nginx");
    until("nginx to listen", || TcpStream::connect(address), Result::is_ok).await.unwrap();
    process
}
