//! The test's side of a [worker](crate::worker): starting one, giving it orders, and killing it.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::case::{Case, Folder};

pub const CASE: &str = "MAYBESET_TEST_CASE";
pub const FILTER: &str = "MAYBESET_TEST_FILTER";

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Lines of text, both ways.
pub struct Link(BufReader<UnixStream>);

impl Link {
    pub fn new(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn send(&mut self, line: impl std::fmt::Display) {
        self.0.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// `None` once the other side has gone.
    pub fn receive(&mut self) -> Option<String> {
        (&mut self.0).lines().next().map(|line| line.expect("the other process hangs"))
    }
}

pub struct Process {
    link: Link,
    /// A forked worker is another worker's child. It ends when its link closes.
    child: Option<Child>,
}

impl Process {
    pub fn start(case: Case, folder: &Folder) -> Self {
        Self::start_by(Command::new(std::env::current_exe().unwrap()), case, folder)
    }

    /// `command` must end in the name of this program.
    pub fn start_by(mut command: Command, case: Case, folder: &Folder) -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        command.args(["--exact", "worker::obeys_orders", "--ignored", "--nocapture"]);
        command.env(CASE, format!("{case:?}")).env(FILTER, folder.filter());
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
        Self { link: Link::new(ours), child: Some(command.spawn().unwrap()) }
    }

    /// A worker that has the filter open for writing.
    pub fn writer(case: Case, folder: &Folder) -> Self {
        let mut process = Self::start(case, folder);
        process.ask("open");
        process
    }

    /// A copy of this worker, which uses the handle that it inherits.
    pub fn fork(&mut self, folder: &Folder) -> Self {
        let path = folder.filter().with_extension("socket");
        let listener = UnixListener::bind(&path).unwrap();
        self.ask("fork");
        std::fs::remove_file(path).unwrap();
        Self { link: Link::new(listener.accept().unwrap().0), child: None }
    }

    pub fn order(&mut self, order: impl std::fmt::Display) {
        self.link.send(order);
    }

    #[track_caller]
    pub fn answer(&mut self) -> Vec<u64> {
        let line = self.link.receive().expect("the worker failed; its message is above");
        line.split_whitespace().map(|number| number.parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn ask(&mut self, order: impl std::fmt::Display) -> Vec<u64> {
        self.order(order);
        self.answer()
    }

    /// `kill -9`.
    pub fn kill(mut self) {
        let mut child = self.child.take().unwrap();
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL), "it had failed already");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

#[track_caller]
pub fn wait_until(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_micros(100));
    }
}

pub fn is_locked(path: &Path) -> bool {
    let file = File::open(path).unwrap();
    // Closing would not do, as another test may be between its fork and its exec.
    file.try_lock().map(|()| file.unlock().unwrap()).is_err()
}
