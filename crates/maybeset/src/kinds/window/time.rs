//! A window's time, in milliseconds since 1970, and its generations.
//!
//! A process that opens a window and finds that generations have gone by without a writer cannot tell
//! that *gap* from a clock that is wrong. So the layers that expired in the gap are *held* for another
//! window before they are freed. If the system clock goes back meanwhile, they are live again, and the
//! next writer *delays* them by as much. The window's own time never goes back.

use std::sync::atomic::{Ordering::Acquire, fence};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(crate) use super::clock::LATEST;
use super::clock::{self, Clock};
use crate::store::header::{Header, HeaderWord};
use crate::store::{FREE, Layer, Spec, Store};
use crate::types::options::{WINDOWS, millis};
use crate::types::{Error, Kind, Options, Result};

/// The generations in one window. One more than this is live, so a key lasts from 1 to 1.25 windows.
pub(crate) const GENERATIONS: u64 = 4;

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

/// Whether a layer in this role holds keys that are still reported during generation `now`.
pub(crate) fn is_live(role: u64, now: u64) -> bool {
    role.checked_sub(1).is_some_and(|generation| generation.saturating_add(GENERATIONS) >= now)
}

/// The role by which a layer expires: its own, plus its delay.
fn delayed(layer: &Layer) -> u64 {
    match layer.role() {
        FREE => FREE,
        role => role.saturating_add(layer.extra()),
    }
}

/// The greatest time seen. The word holds one more, so that zero can mean none yet.
fn stored(header: &Header) -> Option<u64> {
    header.checked(HeaderWord::Time).checked_sub(1)
}

/// Refuses a window whose generations cannot be told from the system clock alone.
pub(crate) fn expect_in_step(spec: &Spec, header: &Header) -> Result<()> {
    if clock::skew(header).unsigned_abs() <= 2000 + spec.parameters[0] / 20 {
        return Ok(());
    }
    let action = "move to Valkey or Redis after the system clock was set under it";
    Err(Error::Unsupported { kind: Kind::Window, action, advice: "make a new one there" })
}

/// The clock for a new handle of a window.
pub(super) fn clock_for(store: &Store) -> Clock {
    match settings(store.spec()) {
        (_, true) => Clock::default(),
        _ => Clock::new(
            store.header(),
            stored(store.header()),
            start_of(store.spec(), GENERATIONS + 1),
        ),
    }
}

/// What decides which layers are live.
#[derive(Clone, Copy)]
pub(super) struct Now {
    /// The generation that takes keys.
    pub(super) generation: u64,
    /// While layers are held, the generation that ended the gap, and the present one by the system clock.
    gap: Option<(u64, u64)>,
}

impl Now {
    pub(super) fn is_live(self, layer: &Layer) -> bool {
        is_live(delayed(layer), self.generation) || self.is_revived(layer)
    }

    pub(super) fn is_held(self, layer: &Layer) -> bool {
        self.gap.is_some_and(|(end, _)| !is_live(delayed(layer), end))
    }

    /// Whether a layer is held, and the system clock has come back to a time when it was live.
    fn is_revived(self, layer: &Layer) -> bool {
        let role = delayed(layer);
        let was_live = |(_, by_system)| role <= by_system + 2 && is_live(role, by_system);
        self.gap.is_some_and(was_live) && self.is_held(layer)
    }
}

/// The time words of a window's header. Whoever changes them excludes other writers.
#[derive(Clone, Copy)]
pub(super) struct Time<'a>(pub(super) &'a Store, pub(super) &'a Clock);

impl Time<'_> {
    fn stored(self) -> Option<u64> {
        stored(self.0.header())
    }

    fn by_caller(self) -> bool {
        settings(self.0.spec()).1
    }

    /// The time that the window reports.
    pub(super) fn shown(self) -> Option<SystemTime> {
        let time = if self.by_caller() { self.stored() } else { Some(clock::system()) };
        time.map(|time| UNIX_EPOCH + Duration::from_millis(time))
    }

    fn generation_at(self, time: u64) -> u64 {
        generation_at(self.0.spec(), time)
    }

    /// `system` reads the system clock, which matters only while layers are held.
    fn at(self, time: u64, system: impl FnOnce() -> u64) -> Now {
        let (header, generation) = (self.0.header(), self.generation_at(time));
        let end = header.get(HeaderWord::Gap);
        let by_system = || self.generation_at(clock::by_system(header, system()));
        let holds = end > 0 && generation <= end.saturating_add(GENERATIONS);
        Now { generation, gap: holds.then(|| (end, by_system())) }
    }

    /// The present. A lookup sees time pass without writing anything.
    pub(super) fn now(self) -> Now {
        let time = match self.by_caller() {
            true => self.stored().unwrap_or(0),
            false => self.1.read(self.0.header(), self.stored()).time,
        };
        self.at(time, clock::system)
    }

    /// Whether a writer has moved on from this generation, which it records before it frees a layer.
    /// Earlier reads of the layers are ordered before this one.
    pub(super) fn has_left(self, generation: u64) -> bool {
        fence(Acquire);
        self.stored().is_some_and(|time| self.generation_at(time) > generation)
    }

    /// The present for a writer, which records the time, so that it can never go back.
    pub(super) fn tick(self) -> Result<Now> {
        let (header, stored) = (self.0.header(), self.stored());
        if self.by_caller() {
            return Ok(self.at(stored.ok_or_else(not_told)?, clock::system));
        }
        let reading = self.1.read(header, stored);
        if stored != Some(reading.time) || !reading.is_recorded {
            let system = clock::system();
            if let Some(stored) = stored {
                self.settle_gap(self.generation_at(stored), self.at(reading.time, || system))?;
            }
            self.1.record(header, reading, system);
            header.set_checked(HeaderWord::Time, reading.time + 1);
        }
        Ok(self.at(reading.time, clock::system))
    }

    /// Delays the held layers that are live again, or starts to hold layers if there has been a gap since
    /// the generation of the `last` write.
    fn settle_gap(self, last: u64, now: Now) -> Result<()> {
        if let Some((_, by_system)) = now.gap {
            // The clock went back by a part of a generation more or less, and no key may expire early.
            let delay = (now.generation + 1).saturating_sub(by_system);
            for layer in self.0.layers_in_use()?.into_iter().filter(|layer| now.is_revived(layer)) {
                layer.set_extra(layer.extra().saturating_add(delay));
            }
        } else if self.generation_at(self.1.opened) > last + 1 {
            // The layers of an earlier gap go first, or they would be held again.
            for layer in self.0.layers_in_use()? {
                if !is_live(delayed(layer), last) {
                    self.0.free_layer(layer)?;
                }
            }
            self.0.header().set(HeaderWord::Gap, now.generation);
        }
        Ok(())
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
        for word in [HeaderWord::Skew, HeaderWord::Gap] {
            self.0.header().set(word, 0);
        }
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
