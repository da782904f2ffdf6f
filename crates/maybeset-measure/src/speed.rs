//! Throughput and latency, with several threads on one filter.

use std::hint::black_box;
use std::panic::resume_unwind;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use maybeset::prelude::*;
use maybeset::{KeyRef, Result};

/// The keys in a call that counts for throughput.
const BATCH: usize = 4096;

/// The timing of one operation at one thread count.
pub struct Speed {
    /// `lookup` or `insert`.
    pub operation: &'static str,
    /// The threads that shared the filter.
    pub threads: usize,
    /// The throughput of all the threads together, in batches.
    pub keys_per_second: f64,
    /// The median time of a call with one key.
    pub p50: Duration,
    /// The 99th percentile of that time.
    pub p99: Duration,
}

pub fn lookups(filter: &(impl Query + Sync), keys: &[KeyRef], threads: usize) -> Result<Speed> {
    let same = || Ok(filter);
    measure(
        "lookup",
        keys,
        threads,
        same,
        |f, keys| f.contains_many(keys),
        |f, key| f.contains(key),
    )
}

/// Each run starts from an `empty` filter.
pub fn inserts(
    empty: impl Fn() -> Result<Filter>,
    keys: &[KeyRef],
    threads: usize,
) -> Result<Speed> {
    measure("insert", keys, threads, empty, |f, keys| f.insert_many(keys), |f, key| f.insert(key))
}

fn measure<F: Sync>(
    operation: &'static str,
    keys: &[KeyRef],
    threads: usize,
    prepare: impl Fn() -> Result<F>,
    many: impl Fn(&F, &[KeyRef]) -> Result<Vec<bool>> + Sync,
    one: impl Fn(&F, KeyRef) -> Result<bool> + Sync,
) -> Result<Speed> {
    let filter = prepare()?;
    let spans = in_parallel(keys, threads, |keys| {
        let start = Instant::now();
        keys.chunks(BATCH).try_for_each(|keys| black_box(many(&filter, keys)).map(drop))?;
        Ok((start, Instant::now()))
    })?;
    let whole = spans.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let elapsed = whole.map_or(Duration::ZERO, |(start, end)| end - start);
    drop(filter);

    let filter = prepare()?;
    let timed = |&key: &KeyRef| {
        let start = Instant::now();
        black_box(one(&filter, key)).map(|_| start.elapsed())
    };
    let times: Vec<Vec<_>> = in_parallel(keys, threads, |keys| keys.iter().map(timed).collect())?;
    let mut times = times.concat();
    let mut percentile = |percent: usize| {
        let index = (times.len() - 1) * percent / 100;
        *times.select_nth_unstable(index).1
    };
    let keys_per_second = keys.len() as f64 / elapsed.as_secs_f64().max(1e-9);
    Ok(Speed { operation, threads, keys_per_second, p50: percentile(50), p99: percentile(99) })
}

/// Runs `work` on a share of the keys in each thread, all starting at once.
fn in_parallel<T: Send>(
    keys: &[KeyRef],
    threads: usize,
    work: impl Fn(&[KeyRef]) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let gate = Barrier::new(threads);
    let run = |index: usize| {
        gate.wait();
        work(&keys[keys.len() * index / threads..keys.len() * (index + 1) / threads])
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|index| scope.spawn(move || run(index))).collect();
        let ended = workers.into_iter().map(thread::ScopedJoinHandle::join);
        ended.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}
