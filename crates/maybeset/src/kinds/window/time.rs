//! A window's time, in milliseconds since 1970, and its generations.

use std::sync::atomic::{Ordering::Acquire, fence};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::store::header::HeaderWord;
use crate::store::{Spec, Store};
use crate::sys;
use crate::types::options::{WINDOWS, millis};
use crate::types::{Error, Kind, Options, Result};

/// The generations in one window. One more than this is live, so a key lasts from 1 to 1.25 windows.
pub(crate) const GENERATIONS: u64 = 4;

/// Early in the year 3084. Every generation up to then fits a checked word.
pub(crate) const LATEST: u64 = 1 << 45;

/// The second parameter of a window: who tells it the time.
const BY_CLOCK: u64 = 1;
const BY_CALLER: u64 = 2;

/// Without a setting, a caller's time may jump this many windows at once.
const DEFAULT_JUMP: u64 = 10;

/// The parameters of a new window, whose options have been validated.
pub(super) fn parameters(options: &Options) -> Result<[u64; 2]> {
    let window =
        options.window.ok_or_else(|| Error::invalid("window", "(none)", "a length of time"))?;
    Ok([millis(window), if options.has_caller_time() { BY_CALLER } else { BY_CLOCK }])
}

/// The error for keys that come before a window's caller has told it the time.
pub(crate) fn not_told() -> Error {
    let (action, advice) = ("take keys before it is told the time", "call `advance_to` first");
    Error::Unsupported { kind: Kind::Window, action, advice }
}

pub(crate) fn accepts(parameters: [u64; 2]) -> bool {
    matches!(parameters, [window, BY_CLOCK | BY_CALLER] if WINDOWS.contains(&window))
}

/// The length of a window, and whether the caller tells it the time.
pub(crate) fn settings(spec: &Spec) -> (Duration, bool) {
    (Duration::from_millis(spec.parameters[0]), spec.parameters[1] == BY_CALLER)
}

pub(crate) fn generation_at(spec: &Spec, time: u64) -> u64 {
    time * GENERATIONS / spec.parameters[0]
}

/// The first time in a generation.
pub(crate) fn start_of(spec: &Spec, generation: u64) -> u64 {
    generation.saturating_mul(spec.parameters[0]).div_ceil(GENERATIONS)
}

fn since_1970(time: SystemTime) -> u64 {
    let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    elapsed.as_millis().try_into().unwrap_or(u64::MAX)
}

/// The time words of a window's header. Whoever changes them excludes other writers.
#[derive(Clone, Copy)]
pub(super) struct Time<'a>(pub(super) &'a Store);

impl Time<'_> {
    /// The greatest time seen. The word holds one more, so that zero can mean none yet.
    fn stored(self) -> Option<u64> {
        self.0.header().checked(HeaderWord::Time).checked_sub(1)
    }

    fn by_caller(self) -> bool {
        settings(self.0.spec()).1
    }

    fn known(self) -> Option<u64> {
        let clock = (!self.by_caller()).then(|| since_1970(sys::now()).min(LATEST));
        self.stored().max(clock)
    }

    pub(super) fn now(self) -> Option<SystemTime> {
        self.known().map(|time| UNIX_EPOCH + Duration::from_millis(time))
    }

    fn generation_at(self, time: u64) -> u64 {
        generation_at(self.0.spec(), time)
    }

    /// The generation that takes keys now. A lookup sees time pass without writing anything.
    pub(super) fn generation(self) -> u64 {
        self.known().map_or(0, |time| self.generation_at(time))
    }

    /// Whether a writer has moved on from this generation, which it records before it frees a layer.
    /// Earlier reads of the layers are ordered before this one.
    pub(super) fn has_left(self, generation: u64) -> bool {
        fence(Acquire);
        self.stored().is_some_and(|time| self.generation_at(time) > generation)
    }

    /// The generation for a writer, which records the time, so that it can never go back.
    pub(super) fn tick(self) -> Result<u64> {
        let time = self.known().ok_or_else(not_told)?;
        self.0.header().set_checked(HeaderWord::Time, time + 1);
        Ok(self.generation_at(time))
    }

    pub(super) fn advance_to(self, time: SystemTime) -> Result<()> {
        if !self.by_caller() {
            let advice = "make it with the `caller_time` option";
            return Err(Error::Unsupported {
                kind: Kind::Window,
                action: "be told the time while it follows the clock",
                advice,
            });
        }
        let time = since_1970(time);
        let jump = self.stored().map_or(0, |stored| time.saturating_sub(stored));
        if Duration::from_millis(jump) > self.max_jump() {
            return Err(Error::TimeJump {
                jump: Duration::from_millis(jump),
                limit: self.max_jump(),
            });
        }
        if time > LATEST {
            return Err(Error::invalid(
                "time",
                format!("{time} ms after 1970"),
                "a year before 3084",
            ));
        }
        self.0.header().set_checked(HeaderWord::Time, self.stored().unwrap_or(0).max(time) + 1);
        Ok(())
    }

    pub(super) fn forget(self) {
        self.0.header().set_checked(HeaderWord::Time, 0);
    }

    pub(super) fn max_jump(self) -> Duration {
        Duration::from_millis(match self.0.header().checked(HeaderWord::MaxJump) {
            0 => DEFAULT_JUMP * self.0.spec().parameters[0],
            limit => limit,
        })
    }

    pub(super) fn set_max_jump(self, limit: Duration) {
        self.0.header().set_checked(HeaderWord::MaxJump, millis(limit).clamp(1, LATEST));
    }
}
