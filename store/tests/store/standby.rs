//! A standby whose database goes away.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use crate::{IDENTITY, home, server::Postgres};

/// Passes connections on to `server`, and cuts connection n at its client's nth write.
fn cut_ever_later(listener: &TcpListener, server: &str, cuts: &mpsc::Sender<()>) {
    for (writes, client) in listener.incoming().enumerate() {
        let (mut client, mut server) = (client.unwrap(), TcpStream::connect(server).unwrap());
        let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut from, &mut to));
        let cuts = cuts.clone();
        thread::spawn(move || {
            let mut bytes = vec![0; 1 << 16];
            for write in 0..=writes {
                match client.read(&mut bytes).unwrap_or(0) {
                    0 => break,
                    length if write < writes => drop(server.write_all(&bytes[..length])),
                    _ => _ = cuts.send(()),
                }
            }
            [client, server].iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        });
    }
}

#[test]
fn a_standby_outlasts_connections_that_are_cut_ever_later() {
    let (server, dir) = (Postgres::start(), tempfile::tempdir().unwrap());
    let url = server.url();
    drop(home(&dir, Some(&url)).open(IDENTITY).unwrap());
    let place = url.split(['@', '/']).nth(3).unwrap().to_owned();
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let relayed = url.replace(&place, &relay.local_addr().unwrap().to_string());
    let (report, cuts) = mpsc::channel();
    thread::spawn(move || cut_ever_later(&relay, &place, &report));

    drop(home(&dir, Some(&relayed)).stand_by(IDENTITY, || true).unwrap().unwrap());
    assert!(cuts.try_iter().count() > 10);
}

#[test]
fn a_standby_does_not_wait_for_a_login_that_is_refused() {
    let (server, dir) = (Postgres::start(), tempfile::tempdir().unwrap());
    let url = server.url();
    for (url, cause) in [
        (url.replace('@', "x@"), "password authentication failed"),
        (format!("{url}-misspelt"), "does not exist"),
        (format!("{url}?sslmode=require"), "does not support TLS"),
    ] {
        let error = home(&dir, Some(&url)).stand_by(IDENTITY, || false).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
