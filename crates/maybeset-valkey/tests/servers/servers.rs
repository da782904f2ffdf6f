//! Real servers on loopback: `MAYBESET_TEST_SERVER`, or else `valkey-server` or `redis-server`.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use redis::{Connection, FromRedisValue, RedisResult};
use tempfile::TempDir;

pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Below the range from which the system hands out ports, so that it stays free until it is used.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next =
        || 10_000 + ((std::process::id() * 503 + TAKEN.fetch_add(1, Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(next)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

fn program() -> PathBuf {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect();
    let on_path = |name| folders.iter().map(|folder| folder.join(name)).find(|path| path.exists());
    (std::env::var_os("MAYBESET_TEST_SERVER").map(PathBuf::from))
        .or_else(|| on_path("valkey-server").or_else(|| on_path("redis-server")))
        .expect("scripts/test installs a server")
}

pub struct Server {
    pub port: u16,
    pub settings: String,
    folder: TempDir,
    pub process: Child,
}

impl Server {
    /// `settings` are further arguments, apart by spaces.
    pub fn start(settings: &str) -> Self {
        let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
        let server = Self {
            process: Self::spawn(port, &folder, settings),
            port,
            folder,
            settings: settings.into(),
        };
        server.wait_for_start();
        server
    }

    fn spawn(port: u16, folder: &TempDir, settings: &str) -> Child {
        // A Sentinel needs a file to write to.
        std::fs::write(folder.path().join("server.conf"), "").unwrap();
        Command::new(program())
            .arg("server.conf")
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
            .args(["--repl-diskless-sync-delay", "0", "--enable-module-command", "yes"])
            .args(settings.split_whitespace())
            .current_dir(folder)
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    }

    fn wait_for_start(&self) {
        let answers = || {
            self.try_call::<()>("PING")
                .map_or_else(|error| error.code() == Some("NOAUTH"), |()| true)
        };
        wait_until("the server answers", answers);
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        self.process.wait().unwrap();
    }

    /// Kills it, and starts another on its port and its files.
    pub fn restart(&mut self, settings: &str) {
        self.kill();
        self.settings = settings.into();
        self.process = Self::spawn(self.port, &self.folder, &self.settings);
        self.wait_for_start();
    }

    /// Another server, once it has synced with this one.
    pub fn replica(&self, settings: &str) -> Self {
        let replica = Self::start(&format!("--replicaof 127.0.0.1 {} {settings}", self.port));
        let has = |server: &Self, text: &str| server.call::<String>("INFO").contains(text);
        wait_until("it has synced", || {
            has(&replica, "master_link_status:up")
                && has(self, &format!("port={},state=online", replica.port))
        });
        replica
    }

    pub fn locator(&self, name: &str) -> String {
        format!("redis://127.0.0.1:{}/{name}", self.port)
    }

    pub fn connect(&self) -> RedisResult<Connection> {
        redis::Client::open(("127.0.0.1", self.port))?.get_connection()
    }

    /// Runs a command whose words are apart by spaces.
    pub fn try_call<T: FromRedisValue>(&self, command: &str) -> RedisResult<T> {
        redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).query(&mut self.connect()?)
    }

    #[track_caller]
    pub fn call<T: FromRedisValue>(&self, command: &str) -> T {
        self.try_call(command).unwrap()
    }

    /// Whether it has run a command since its counts were reset. One that it refused does not count.
    pub fn has_run(&self, command: &str) -> bool {
        let (counts, start) =
            (self.call::<String>("INFO commandstats"), format!("cmdstat_{command}:calls="));
        counts.contains(&start) && !counts.contains(&format!("{start}0"))
    }

    pub fn keys(&self) -> Vec<String> {
        self.call("KEYS *")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
