//! The limits on each filter's size, on the size of all, and on their number.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use maybeset::Code;

use super::error::{Error, Result};
use super::name::Name;
use crate::config::Limits;

/// The largest header, and a page after each of the most layers.
const MOST_PADDING: u64 = 1088 << 10;

/// About what a new file takes beyond its bits.
const NEW_FILE: u64 = 8 << 10;

/// A folder of more filters than this is not counted for each request, but for about one part in 20 of the time.
const FEW_FILTERS: usize = 100;
const COUNT_LIFE: u32 = 20;

/// The bytes that one filter may have.
pub struct Quota {
    pub limits: Limits,
    /// The bytes that the other filters take.
    pub others: u64,
}

impl Quota {
    /// The size that it may reach.
    pub fn most_bytes(&self) -> u64 {
        self.limits.filter_bytes.min(self.limits.total_bytes.saturating_sub(self.others))
    }

    /// Refuses a filter whose bits take this many bytes.
    pub fn check(&self, bytes: u64) -> Result<()> {
        let Limits { filter_bytes, total_bytes, .. } = self.limits;
        let left = total_bytes.saturating_sub(self.others);
        let limit = if bytes > filter_bytes {
            format!("one filter may have {filter_bytes} (--max-filter-size)")
        } else if bytes > left {
            format!("{left} are left of the {total_bytes} for all filters (--max-total-size)")
        } else {
            return Ok(());
        };
        Err(Error::new(Code::TooLarge, format!("the filter would take {bytes} bytes, and {limit}")))
    }

    /// Refuses a snapshot that is too long even once its header and checksums are left out.
    pub fn check_snapshot(&self, len: u64) -> Result<()> {
        self.check(bits_in(len))
    }
}

/// The least that the bits of a snapshot of this length take.
pub fn bits_in(len: u64) -> u64 {
    (len - len / 1024).saturating_sub(MOST_PADDING)
}

/// Gives the size of each file in the folder.
type Sizes<'a> = &'a dyn Fn() -> Result<Vec<(Name, u64)>>;

/// What a folder holds, and what is promised to the writes in progress.
pub struct Usage {
    limits: Limits,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// As last counted, with all that has been reserved since.
    filters: usize,
    bytes: u64,
    /// Until when those may be used.
    good_until: Option<Instant>,
    reserved_bytes: u64,
    /// The filters that are being made, with the number of reservations for each.
    new: HashMap<Name, usize>,
}

/// Room that counts towards the totals until this is dropped.
#[derive(Default)]
pub struct Reservation {
    usage: Option<Arc<Usage>>,
    bytes: u64,
    new: Option<Name>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Some(mut state) = self.usage.as_deref().map(Usage::state) else { return };
        state.reserved_bytes -= self.bytes;
        if let Some(name) = self.new.take()
            && let Some(count @ 2..) = state.new.remove(&name)
        {
            state.new.insert(name, count - 1);
        }
    }
}

impl State {
    fn count(&mut self, sizes: Sizes) -> Result<()> {
        let (started, mut sizes) = (Instant::now(), sizes()?);
        sizes.retain(|(name, _)| !self.new.contains_key(name));
        self.filters = sizes.len() + self.new.len();
        self.bytes = sizes.iter().fold(self.reserved_bytes, |sum, file| sum.saturating_add(file.1));
        let life = started.elapsed() * COUNT_LIFE;
        self.good_until = (self.filters > FEW_FILTERS).then(|| Instant::now() + life);
        Ok(())
    }
}

impl Usage {
    pub fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self { limits, state: Mutex::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Checks a filter that has `size` now, if it exists, and is to have `bytes`. An earlier count may be too high, so
    /// only a new one leads to a refusal.
    fn check(
        &self,
        state: &mut State,
        size: Option<u64>,
        bytes: u64,
        sizes: Sizes,
    ) -> Result<Quota> {
        let check = |state: &State| {
            let most = self.limits.filters;
            if size.is_none() && state.filters >= most {
                let message =
                    format!("the limit of {most} filters (--max-filters) is reached; delete one");
                return Err(Error::new(Code::TooLarge, message));
            }
            let others = state.bytes.saturating_sub(size.unwrap_or(0));
            let quota = Quota { limits: self.limits, others };
            quota.check(bytes).map(|()| quota)
        };
        match check(state) {
            Ok(quota) if state.good_until.is_some_and(|end| Instant::now() < end) => Ok(quota),
            _ => state.count(sizes).and_then(|()| check(state)),
        }
    }

    /// The quota for a filter that has `size` now, if it exists.
    pub fn quota(&self, size: Option<u64>, sizes: Sizes) -> Result<Quota> {
        self.check(&mut self.state(), size, 0, sizes)
    }

    /// Sets aside what that filter needs in order to have `bytes` in all.
    pub fn reserve(
        self: &Arc<Self>,
        name: &Name,
        size: Option<u64>,
        bytes: u64,
        sizes: Sizes,
    ) -> Result<Reservation> {
        let mut state = self.state();
        self.check(&mut state, size, bytes, sizes)?;
        let (bytes, new) =
            (bytes.saturating_sub(size.unwrap_or(0)), size.is_none().then(|| name.clone()));
        state.reserved_bytes += bytes;
        state.bytes = state.bytes.saturating_add(bytes);
        if let Some(name) = &new {
            *state.new.entry(name.clone()).or_default() += 1;
            (state.filters, state.bytes) =
                (state.filters + 1, state.bytes.saturating_add(NEW_FILE));
        }
        Ok(Reservation { usage: Some(self.clone()), bytes, new })
    }
}
