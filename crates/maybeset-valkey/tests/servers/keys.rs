//! Keys, options, and what is asserted of answers.

use std::ops::Range;
use std::time::Duration;

use maybeset::prelude::*;

/// No test has enough keys to meet a false positive at this rate.
pub const EXACT: f64 = 1e-10;

pub const KINDS: [Kind; 3] = [Kind::Bloom, Kind::Scalable, Kind::Window];

/// A window's generation is so long that no test sees it end.
pub fn options(kind: Kind, capacity: u64, rate: f64) -> Options {
    let options = Options::new().kind(kind).capacity(capacity).rate(rate);
    if kind == Kind::Window {
        options.window(Duration::from_secs(3650 * 24 * 3600))
    } else {
        options
    }
}

/// For `count` keys. A kind that can grow must, several times.
pub fn options_for(kind: Kind, count: u64, rate: f64) -> Options {
    options(kind, if kind.grows() { count / 7 } else { count }, rate)
}

pub fn ints(range: Range<u64>) -> Vec<u64> {
    range.collect()
}

/// Gives numbers below a limit, the same in every run.
pub fn dice() -> impl FnMut(u64) -> u64 {
    let mut state = 1u64;
    move |limit| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % limit
    }
}

pub fn count(answers: &[bool]) -> usize {
    answers.iter().filter(|&&answer| answer).count()
}

pub fn hits(filter: &impl Query, keys: Range<u64>) -> usize {
    count(&filter.contains_many(&ints(keys)).unwrap())
}

#[track_caller]
pub fn assert_holds(filter: &impl Query, keys: Range<u64>) {
    assert_eq!(hits(filter, keys.clone()), keys.count(), "false negatives");
}

pub fn bytes_of(filter: &impl Query) -> Vec<u8> {
    let mut bytes = Vec::new();
    filter.write_to(&mut bytes).unwrap();
    bytes
}

pub fn may_have_lost_writes(filter: &impl Query) -> bool {
    filter.info().unwrap().may_have_lost_writes
}

#[track_caller]
pub fn assert_fails<T>(result: maybeset::Result<T>, phrase: &str) {
    let message = result.err().expect("it succeeded").to_string();
    assert!(message.contains(phrase), "{message}");
}
