//! The system calls that the standard library and Tokio have no portable form of.

#[cfg(target_os = "linux")]
mod socket_owner;

use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpStream;

/// Raises the process's limit on open files as far as it may.
pub fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// The files and connections that the process may have open.
pub fn open_file_limit() -> usize {
    getrlimit(Resource::Nofile)
        .current
        .and_then(|limit| limit.try_into().ok())
        .unwrap_or(usize::MAX)
}

/// Has Linux close the connection once the peer has accepted no data for `limit`.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn set_send_timeout(stream: &TcpStream, limit: Duration) {
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(stream).set_tcp_user_timeout(Some(limit));
}

/// A path that leads to an open file, even one that has no name.
pub fn path_of(file: &File) -> PathBuf {
    format!("/dev/fd/{}", file.as_raw_fd()).into()
}

/// Whether the path still leads to an open file or folder.
pub fn is_at(file: &File, path: &Path) -> bool {
    let id = |metadata: Metadata| (metadata.dev(), metadata.ino());
    file.metadata().is_ok_and(|open| path.metadata().map(id).ok() == Some(id(open)))
}

/// Whether the other end of a loopback connection belongs to this process's user, if the system says.
#[cfg(target_os = "linux")]
pub fn is_from_own_user(stream: &TcpStream) -> Option<bool> {
    /// `nobody`, who also stands for every user that a user namespace does not map.
    const OVERFLOW_UID: u32 = 65534;
    let owner = socket_owner::socket_owner(stream.peer_addr().ok()?, stream.local_addr().ok()?)?;
    // Had the connection been reset, its addresses might be those of someone else's by now.
    stream.peer_addr().ok()?;
    let is_own = owner == rustix::process::geteuid().as_raw();
    (!is_own || owner != OVERFLOW_UID).then_some(is_own)
}

#[cfg(not(target_os = "linux"))]
pub fn is_from_own_user(_stream: &TcpStream) -> Option<bool> {
    None
}
