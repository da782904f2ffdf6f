//! The test's side of a [worker](crate::worker): starting one, giving it orders, and killing it.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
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

    /// A worker in a mount namespace of its own, after the shell has run `mounts` there.
    pub fn after_mounting(case: Case, folder: &Folder, mounts: &str) -> Self {
        let mut command = with_mounts(folder, mounts);
        command.arg(std::env::current_exe().unwrap());
        Self::start_by(command, case, folder)
    }

    /// A name by which this process reaches what the worker has at `path`.
    pub fn view_of(&self, path: &Path) -> PathBuf {
        format!("/proc/{}/root{}", self.child.as_ref().unwrap().id(), path.display()).into()
    }

    /// `command` must end in the name of this program.
    fn start_by(mut command: Command, case: Case, folder: &Folder) -> Self {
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

    pub fn wait(mut self) -> ExitStatus {
        assert_eq!(self.link.receive(), None, "it lives on");
        self.child.take().unwrap().wait().unwrap()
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

/// Runs its further arguments in a mount namespace of their own. In `mounts`, `$0` is the folder.
fn with_mounts(folder: &Folder, mounts: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c"]);
    command.arg(format!(r#"{mounts} && exec "$@""#)).arg(folder.path());
    command
}

/// Whether this machine permits these mounts. If not, it says that the test is skipped.
pub fn can_mount(spare: &Folder, mounts: &str) -> bool {
    let probe = with_mounts(spare, mounts).arg("true").output();
    let permitted = probe.as_ref().is_ok_and(|output| output.status.success());
    if !permitted {
        // Written directly, as the runner hides what a passing test prints.
        let _ = writeln!(std::io::stderr(), "skipped: cannot run {mounts}: {probe:?}");
    }
    permitted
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
