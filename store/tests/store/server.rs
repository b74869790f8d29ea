//! A PostgreSQL server of a test's own, which cannot outlive it. The node's tests use it too.

use std::{
    env, fs,
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use tempfile::TempDir;

pub(crate) const PASSWORD: &str = "hunter2-of-the-tests";
/// The server refuses to run as root.
const NOBODY: u32 = 65534;
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs its arguments until its standard input closes, which the kernel does however we end.
const WATCHDOG: &str = r#""$@" </dev/null >log 2>&1 &
read -r keeps
kill -QUIT $!; wait
[ -n "$keeps" ] || rm -rf "$PWD""#;

pub(crate) struct Postgres {
    dir: TempDir,
    port: u16,
    watchdog: Option<Child>,
}

impl Postgres {
    pub(crate) fn start() -> Self {
        Self::with_files(&[])
    }

    /// Each text is added to the end of a file in the server's data directory.
    pub(crate) fn with_files(files: &[(&str, &str)]) -> Self {
        let dir = TempDir::with_prefix("nitro-postgres-").unwrap();
        if dir.path().metadata().unwrap().uid() == 0 {
            chown(&dir, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut server = Self { dir, port: 0, watchdog: None };
        server.append("password", PASSWORD);
        let mut init = server.command(program("initdb"));
        init.args(["-D", "data", "-U", "nitro", "-A", "scram-sha-256", "--pwfile", "password"]);
        let made = init.args(["--no-sync", "--no-locale", "-E", "UTF8"]).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        files.iter().for_each(|(name, text)| server.append(&format!("data/{name}"), text));
        // Another process may take a free port first.
        for _ in 0..20 {
            server.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            if server.listens() {
                return server;
            }
        }
        panic!("PostgreSQL does not start: {}", server.read("log"));
    }

    /// Of an empty database.
    pub(crate) fn url(&self) -> String {
        self.url_of("postgres")
    }

    /// Creates another database, and gives its URL.
    pub(crate) fn create(&self, name: &str) -> String {
        self.sql(&self.url(), &format!("CREATE DATABASE {name}"));
        self.url_of(name)
    }

    /// What the statement prints.
    pub(crate) fn sql(&self, url: &str, statement: &str) -> String {
        let output =
            self.command(program("psql")).args([url, "-XAtc", statement]).output().unwrap();
        assert!(output.status.success(), "{statement}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// Ends the server as a crash would, and starts it again at the same port.
    pub(crate) fn restart(&mut self) {
        self.halt();
        let began = Instant::now();
        while !self.listens() {
            assert!(began.elapsed() < PATIENCE, "{}", self.read("log"));
        }
    }

    fn url_of(&self, name: &str) -> String {
        format!("postgres://nitro:{PASSWORD}@127.0.0.1:{}/{name}", self.port)
    }

    fn listens(&mut self) -> bool {
        fs::remove_file(self.dir.path().join("log")).ok();
        let mut shell = self.command("/bin/sh".into());
        shell.args(["-c", WATCHDOG, "postgres-watchdog"]).arg(program("postgres"));
        shell.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
        shell.args(["-c", "shared_buffers=16MB", "-c", "dynamic_shared_memory_type=mmap"]);
        self.watchdog = Some(shell.stdin(Stdio::piped()).process_group(0).spawn().unwrap());
        let began = Instant::now();
        loop {
            let log = self.read("log");
            if log.contains("ready to accept connections") {
                return true;
            }
            if log.contains("database system is shut down") {
                self.halt();
                return false;
            }
            assert!(began.elapsed() < PATIENCE, "PostgreSQL does not start: {log}");
            sleep(Duration::from_millis(10));
        }
    }

    /// Ends the server as a crash would.
    pub(crate) fn halt(&mut self) {
        if let Some(mut watchdog) = self.watchdog.take() {
            std::io::Write::write_all(&mut watchdog.stdin.take().unwrap(), b"keep\n").ok();
            watchdog.wait().ok();
        }
    }

    /// As the owner of the directory, and deaf to the caller's `PG*` variables.
    fn command(&self, program: PathBuf) -> Command {
        let (owner, mut command) = (self.dir.path().metadata().unwrap(), Command::new(program));
        command.current_dir(&self.dir).env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C");
        if owner.uid() == NOBODY {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.path().join(name)).unwrap_or_default()
    }

    fn append(&self, name: &str, text: &str) {
        let (path, owner) = (self.dir.path().join(name), self.dir.path().metadata().unwrap());
        fs::write(&path, format!("{}{text}\n", self.read(name))).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, Some(owner.uid()), None).unwrap();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.halt();
    }
}

/// Debian keeps the server's programs off the `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let mut folders: Vec<_> = versions.map(|entry| entry.unwrap().path().join("bin")).collect();
    folders.sort_by(|a, b| b.cmp(a));
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let has_server = |folder: &&PathBuf| Path::exists(&folder.join("initdb"));
    folders.iter().find(has_server).expect("these tests need PostgreSQL installed").join(name)
}
