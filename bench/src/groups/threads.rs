//! `threads`: two threads against one, on one shared filter of 200M integers.
//!
//! In each round one thread takes a slice of keys, and two threads take half of another slice
//! each. A turn lasts from the first thread's start to the last one's finish. The insert rounds
//! fill the filter to capacity, and the lookups are of absent keys.
//!
//! Reading the clock costs about as much as a single-key call and stops calls from overlapping, so
//! latencies come from turns of their own. They include one reading of the clock.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use maybeset::prelude::*;

use crate::contenders::maybeset::bloom;
use crate::contenders::{BATCH, count_true};
use crate::keys::{FIRST_ABSENT, KeySet, integers};
use crate::ratio::Ratio;
use crate::rounds::{Series, turns};
use crate::table::{Table, figure, percent};

const CAPACITY: u64 = 200_000_000;
const ROUNDS: u64 = 20;

/// Keys in a turn that is timed as a whole, and in one that is timed call by call.
type Slices = [u64; 2];
const BATCH_SLICES: Slices = [3_000_000, 1_000_000];
const SINGLE_SLICES: Slices = [900_000, 100_000];

pub fn run() -> Result<()> {
    println!("## Two threads on one filter of 200M integers\n");
    let filter = bloom(KeySet::Int, CAPACITY)?;
    // Faults the pages in.
    filter.insert_many(&integers(0..CAPACITY / 100))?;
    filter.clear()?;

    let (mut batch_insert, mut single_insert) = (Work::default(), Work::default());
    let mut next = 0;
    for round in 0..ROUNDS {
        batch_insert.round::<BATCH>(round, BATCH_SLICES, &mut next, |keys| {
            Ok(count_true(&filter.insert_many(keys)?))
        })?;
        single_insert.round::<1>(round, SINGLE_SLICES, &mut next, |keys| {
            Ok(filter.insert(keys[0])?.into())
        })?;
    }
    assert_eq!(next, CAPACITY, "the slices must add up to the capacity");
    let members = filter.contains_many(&integers(CAPACITY - CAPACITY / ROUNDS..CAPACITY))?;
    ensure!(!members.contains(&false), "the shared filter lost keys");

    let (mut batch_lookup, mut single_lookup) = (Work::default(), Work::default());
    let (mut next, mut found) = (FIRST_ABSENT, 0);
    for round in 0..ROUNDS {
        found += batch_lookup.round::<BATCH>(round, BATCH_SLICES, &mut next, |keys| {
            Ok(count_true(&filter.contains_many(keys)?))
        })?;
        found += single_lookup.round::<1>(round, SINGLE_SLICES, &mut next, |keys| {
            Ok(filter.contains(keys[0])?.into())
        })?;
    }

    let mut table = Table::new(&[
        "Work",
        "One thread",
        "Two threads",
        "Ratio",
        "p50 / p99 a call, one thread",
        "p50 / p99 a call, two threads",
    ]);
    table.row(batch_insert.cells("Batch insert"));
    table.row(batch_lookup.cells("Batch lookup"));
    table.row(single_insert.cells("One key, `insert`"));
    table.row(single_lookup.cells("One key, `contains`"));
    table.print();
    println!(
        "A batch is {BATCH} keys. Latencies include {} for the clock. Measured rate {}, at {:.2} \
         bits a key.\n",
        figure(clock_cost(), " ns"),
        percent(found as f64 / (next - FIRST_ABSENT) as f64),
        filter.info()?.bytes as f64 * 8.0 / CAPACITY as f64,
    );
    Ok(())
}

/// One kind of call, measured on one thread and on two. Figures are nanoseconds.
#[derive(Default)]
struct Work {
    per_key: [Series; 2],
    per_call: [Series; 2],
}

impl Work {
    /// Makes calls of `KEYS` keys, from index `next` on, and sums what they return.
    fn round<const KEYS: usize>(
        &mut self,
        round: u64,
        [throughput_slice, latency_slice]: Slices,
        next: &mut u64,
        call: impl Fn(&[u64]) -> Result<u64> + Sync,
    ) -> Result<u64> {
        let mut take = |count| {
            *next += count;
            integers(*next - count..*next)
        };
        let mut total = 0;
        for turn in turns(round, 2) {
            let threads = turn + 1;
            let (sums, nanos) = together(threads, &take(throughput_slice), |keys| {
                keys.chunks(KEYS).map(&call).sum::<Result<u64>>()
            })?;
            total += sums.iter().sum::<u64>();
            self.per_key[turn].push(nanos / throughput_slice as f64);

            let (samples, _) = together(threads, &take(latency_slice), |keys| {
                let (mut sum, mut latencies) = (0, Vec::with_capacity(keys.len() / KEYS));
                for keys in keys.chunks(KEYS) {
                    let start = Instant::now();
                    sum += black_box(call(keys)?);
                    let latency = start.elapsed();
                    if keys.len() == KEYS {
                        latencies.push(latency.as_nanos() as f64);
                    }
                }
                Ok((sum, latencies))
            })?;
            for (sum, latencies) in samples {
                total += sum;
                self.per_call[turn].extend(latencies);
            }
        }
        Ok(total)
    }

    fn cells(&self, name: &str) -> Vec<String> {
        let [one, two] = &self.per_key;
        let mut cells = vec![name.into()];
        cells.extend([one, two].map(|times| figure(times.median(), " ns a key")));
        cells.push(Ratio::Speed.cell(two, one));
        cells.extend(self.per_call.iter().map(|latencies| {
            let (p50, p99) = (latencies.median(), latencies.quantile(0.99));
            let (scale, unit) = if p50 < 1e4 { (1.0, " ns") } else { (1e3, " µs") };
            format!("{} / {}", figure(p50 / scale, ""), figure(p99 / scale, unit))
        }));
        cells
    }
}

/// Divides the keys among threads that start at once. Returns their results and the nanoseconds.
fn together<T: Send>(
    threads: usize,
    keys: &[u64],
    work: impl Fn(&[u64]) -> Result<T> + Sync,
) -> Result<(Vec<T>, f64)> {
    let epoch = Instant::now();
    let ready = AtomicUsize::new(0);
    let worker = |share| {
        // A sleeping barrier would add the time that a core takes to wake.
        ready.fetch_add(1, Ordering::Relaxed);
        while ready.load(Ordering::Relaxed) < threads {
            spin_loop();
        }
        (epoch.elapsed(), work(share), epoch.elapsed())
    };
    thread::scope(|scope| {
        let shares = keys.chunks(keys.len().div_ceil(threads));
        let handles: Vec<_> = shares.map(|share| scope.spawn(move || worker(share))).collect();
        let (mut results, mut first, mut last) = (Vec::new(), u128::MAX, 0);
        for handle in handles {
            let (start, result, end) = handle.join().expect("a benchmark thread panicked");
            results.push(result?);
            first = first.min(start.as_nanos());
            last = last.max(end.as_nanos());
        }
        Ok((results, (last - first) as f64))
    })
}

/// The nanoseconds that timing an empty call reports.
fn clock_cost() -> f64 {
    let mut costs = Series::default();
    costs.extend((0..10_000).map(|_| Instant::now().elapsed().as_nanos() as f64));
    costs.median()
}
