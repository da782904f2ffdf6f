//! Mappings of private memory and of files.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw};

use super::Mapping;
use super::sigbus::FaultGuard;

const HUGE_PAGE: usize = 2 << 20;

struct Mapped {
    /// It comes first, so that it is dropped before `map`.
    _guard: Option<FaultGuard>,
    map: MmapRaw,
    /// The bytes before the first huge page of private memory. It is `None` for a file.
    padding: Option<usize>,
}

/// Private zeroed memory. It is backed only as it is touched, by huge pages where the system offers
/// them, which makes probes of a big filter about 1.6 times as fast.
pub(crate) fn map_anonymous(bytes: usize) -> io::Result<Box<dyn Mapping>> {
    let map = MmapRaw::from(MmapOptions::new().len(bytes + HUGE_PAGE).map_anon()?);
    let padding = map.as_ptr().align_offset(HUGE_PAGE);
    // The hint stops at `bytes`, so that the tail does not occupy a whole huge page.
    #[cfg(target_os = "linux")]
    let _ = map.advise_range(memmap2::Advice::HugePage, padding, bytes);
    Ok(Box::new(Mapped { _guard: None, map, padding: Some(padding) }))
}

/// The span starts at a multiple of 4,096. A fault detaches every mapping of the `group`.
pub(super) fn map_file(
    file: &File,
    group: u64,
    span: Range<u64>,
    writable: bool,
) -> io::Result<Box<dyn Mapping>> {
    assert!(span.start.is_multiple_of(64));
    let mut options = MmapOptions::new();
    options.offset(span.start).len((span.end - span.start) as usize);
    let map = if writable { options.map_raw(file) } else { options.map_raw_read_only(file) }?;
    Ok(guarded(map, group))
}

/// The start of a file, with changes that stay in this process.
pub(super) fn copy_first_page(file: &File, group: u64) -> io::Result<Box<dyn Mapping>> {
    // SAFETY: the mapping is made raw at once, so no reference to its bytes is ever taken.
    let map = unsafe { MmapOptions::new().len(64).map_copy(file) }?;
    Ok(guarded(map.into(), group))
}

fn guarded(map: MmapRaw, group: u64) -> Box<dyn Mapping> {
    // SAFETY: the guard is dropped before the mapping, and the users of a file's mapping already
    // allow for other processes changing it.
    let guard = unsafe { FaultGuard::new(group, map.as_ptr(), map.len()) };
    Box::new(Mapped { _guard: Some(guard), map, padding: None })
}

// SAFETY: `map` owns the memory. Private memory starts on a huge page and has that much to spare, and
// a file's starts as far into a page as its offset does, which is a multiple of 64.
unsafe impl Mapping for Mapped {
    fn start(&self) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(self.padding.unwrap_or(0))
    }

    fn sync(&self) -> io::Result<()> {
        if self.padding.is_none() { self.map.flush() } else { Ok(()) }
    }

    fn release(&self, bytes: Range<usize>) {
        // SAFETY: it only reads a setting, which every Unix system has.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let (start, end) = (bytes.start.next_multiple_of(page), bytes.end / page * page);
        if let Some(padding) = self.padding.filter(|_| start < end) {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: these are whole pages within `bytes`. Dropping them acts as a store of zero to each
            // word, which atomics allow at any time. It is only a hint, so failure does no harm.
            let _ =
                unsafe { self.map.unchecked_advise_range(advice, padding + start, end - start) };
        }
    }

    /// Linux caches a file in pieces of up to 2 MiB, and writes a whole piece back for one changed
    /// bit. Calling part of a piece cold splits it into pages, unless another process has it mapped.
    fn expect_small_change(&self, bytes: Range<usize>) {
        // SAFETY: this advice changes no memory and unmaps none. Failure does no harm.
        #[cfg(target_os = "linux")]
        let _ = unsafe {
            let start = self.start().wrapping_add(bytes.start).cast();
            rustix::mm::madvise(start, bytes.len(), rustix::mm::Advice::LinuxCold)
        };
        let _ = bytes;
    }
}
