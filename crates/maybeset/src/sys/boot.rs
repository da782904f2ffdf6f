//! Telling one boot of the machine from another, in a way that all its containers agree on.

/// What this process can learn of the current boot.
#[derive(Default)]
pub(crate) struct Boot {
    /// The kernel's boot id. `ProcSubset=pid` hides it, and LXC and systemd-nspawn cover it with one
    /// of the container's own, which does not count.
    pub(crate) id: Option<Vec<u8>>,
    /// When the kernel started, in milliseconds since 1970.
    pub(crate) time: Option<u64>,
}

impl Boot {
    pub(crate) fn current() -> Self {
        #[cfg(all(feature = "os", target_os = "linux"))]
        return Self { id: linux::id(), time: linux::start().or_else(start_by_the_clock) };
        #[cfg(all(feature = "os", not(target_os = "linux")))]
        return Self { id: None, time: start_by_the_clock() };
        #[cfg(not(feature = "os"))]
        Self::default()
    }
}

/// The clock less the uptime. It moves when the clock is set, which then looks like another boot.
#[cfg(feature = "os")]
fn start_by_the_clock() -> Option<u64> {
    use std::time::{Duration, UNIX_EPOCH};
    let uptime = Duration::from_millis(super::uptime().try_into().ok()?);
    let start = super::now().duration_since(UNIX_EPOCH).ok()?.checked_sub(uptime)?;
    Some(start.as_millis() as u64)
}

#[cfg(all(feature = "os", target_os = "linux"))]
mod linux {
    use std::fs::File;
    use std::io::Read;
    use std::os::fd::FromRawFd;
    use std::os::unix::fs::MetadataExt;

    use rustix::fs::{PROC_SUPER_MAGIC, fstatfs};

    pub(super) fn id() -> Option<Vec<u8>> {
        let (mut file, mut id) = (File::open("/proc/sys/kernel/random/boot_id").ok()?, Vec::new());
        file.read_to_end(&mut id).ok()?;
        (fstatfs(&file).ok()?.f_type == PROC_SUPER_MAGIC).then(|| id.trim_ascii().into())
    }

    /// Every eventfd shares one inode, which the kernel makes as it starts. Its time is the same in
    /// every namespace, and does not move with the clock.
    #[allow(unsafe_code)]
    pub(super) fn start() -> Option<u64> {
        // SAFETY: the call takes no pointer, and nothing else owns the descriptor that it returns.
        let event = unsafe {
            let descriptor = libc::eventfd(0, libc::EFD_CLOEXEC);
            (descriptor >= 0).then(|| File::from_raw_fd(descriptor))?
        };
        let made = event.metadata().ok()?;
        // A kernel that has not read a clock by then starts in 1970 every time.
        (made.ctime() > 1 << 30)
            .then(|| (made.ctime() * 1000 + made.ctime_nsec() / 1_000_000) as u64)
    }
}
