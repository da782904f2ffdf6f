//! What every kind promises to callers that race.

use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use maybeset::integration::Backend;
use maybeset::prelude::*;
use maybeset::{Error, Handle};

use crate::case::*;

const THREADS: usize = 8;

/// Enough for a `bloom` to have several locks at either rate.
const STRIPED: u64 = 1_000_000;

in_every_store! { writable:
    single_inserts_have_one_winner,
    batches_have_one_winner,
    single_inserts_and_batches_together_have_one_winner,
}

in_every_store! { each_writable:
    writers_of_different_keys_lose_none,
    lookups_during_inserts_see_every_acknowledged_key,
    a_key_stored_after_a_racing_clear_is_kept,
}

/// Starts the threads together, and gives what each returns.
pub fn race<T: Send>(threads: usize, run: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, run) = (&Barrier::new(threads), &run);
    std::thread::scope(|scope| {
        let spawn = |thread| {
            scope.spawn(move || {
                start.wait();
                run(thread)
            })
        };
        let running: Vec<_> = (0..threads).map(spawn).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Looks the keys up from two threads, singly and in batches, for as long as `write` runs.
pub fn read_during(filter: &(impl Query + Sync), keys: &[u64], write: impl FnOnce() + Send) {
    // A long batch is open to a race for longer.
    let batch = keys.repeat(4096usize.div_ceil(keys.len()));
    std::thread::scope(|scope| {
        let writer = scope.spawn(write);
        race(2, |thread| {
            while !writer.is_finished() {
                match thread {
                    0 => assert_holds(filter, &batch),
                    _ => assert!(keys.iter().all(|key| filter.contains(key).unwrap())),
                }
            }
        });
    });
}

fn insert_by(case: Case, filter: &impl Insert, keys: &[u64], size: usize) -> Vec<bool> {
    if size == 1 {
        let insert = |key| {
            if case.can().refuses { filter.insert_if_absent(key) } else { filter.insert(key) }
        };
        return keys.iter().map(|key| insert(key).unwrap()).collect();
    }
    keys.chunks(size).flat_map(|batch| case.add(filter, batch)).collect()
}

/// Every thread inserts the same keys, in batches of its size.
fn assert_one_winner<S: Store>(case: Case, total: u64, sizes: [usize; THREADS]) {
    // The keyed hash takes one path at every rate.
    let rates = if case.keyed { &RATES[1..] } else { &RATES };
    for &rate in rates {
        let capacity = match case.can() {
            Abilities { grows: true, .. } => 50,
            Abilities { removes: true, .. } => 2 * total,
            _ => STRIPED,
        };
        let filter = S::hold(case.filter(capacity, rate));
        let keys = ints(0..total);
        // The threads meet often, or one would run ahead and win every key unopposed.
        let meeting = Barrier::new(THREADS);
        let answers = race(THREADS, |thread| {
            let rounds = keys.chunks(keys.len() / 8).map(|keys| {
                meeting.wait();
                let insert = || insert_by(case, &*filter, keys, sizes[thread]);
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(insert))
            });
            // A thread that left early would strand the others at the barrier.
            rounds.collect::<Vec<_>>().into_iter().flat_map(Result::unwrap).collect::<Vec<_>>()
        });
        let winners = |key: usize| answers.iter().filter(|answers| answers[key]).count();
        assert_eq!((0..keys.len()).find(|&key| winners(key) > 1), None, "two winners at {rate}");
        let unclaimed = (0..keys.len()).filter(|&key| winners(key) == 0).count();
        assert!(unclaimed as f64 <= total as f64 * rate, "{unclaimed} with no winner at {rate}");
        assert_holds(&*filter, &keys);
        // A counting filter estimates its keys from its counters; the others count them.
        let error = if case.kind == Kind::Counting { 0.02 } else { rate + 1e-9 };
        assert_near(filter.quick_estimate().unwrap().keys, total as f64, error);
    }
}

fn single_inserts_have_one_winner<S: Store>(case: Case) {
    assert_one_winner::<S>(case, if S::IS_FILE { 400 } else { 8000 }, [1; THREADS]);
}

fn batches_have_one_winner<S: Store>(case: Case) {
    assert_one_winner::<S>(case, 40_000, [500, 500, 500, 1000, 1000, 4096, 5000, 5000]);
}

fn single_inserts_and_batches_together_have_one_winner<S: Store>(case: Case) {
    let total = if S::IS_FILE { 400 } else { 8000 };
    assert_one_winner::<S>(case, total, [1, 1, 1, 7, 16, 64, 100, 2500]);
}

#[test]
fn large_batches_that_meet_in_a_filter_of_many_locks_have_one_winner() {
    for rate in [1e-2, 1e-4, 1e-9] {
        let filter =
            Bloom::from_options(&Options::new().capacity(STRIPED).rate(rate).shards(64).seed(1));
        let (filter, keys) =
            (filter.unwrap(), Vec::from_iter((0..100_000).map(|n| format!("{n}"))));
        let meeting = Barrier::new(4);
        let answers = race(4, |thread| {
            let rounds = keys.chunks(10_000).flat_map(|keys| {
                meeting.wait();
                keys.chunks([100, 2049, 5000, 10_000][thread]).map(|keys| filter.insert_many(keys))
            });
            rounds.collect::<Vec<_>>().into_iter().flat_map(Result::unwrap).collect::<Vec<_>>()
        });
        let winners = |key: usize| answers.iter().filter(|answers| answers[key]).count();
        assert!((0..keys.len()).all(|key| winners(key) == 1), "at {rate}");
        assert!(!filter.contains_many(&keys).unwrap().contains(&false));
        assert_near(filter.quick_estimate().unwrap().keys, keys.len() as f64, 1e-9);
    }
}

#[test]
fn writers_that_own_parts_give_the_answers_and_the_bits_of_one_writer() {
    // It is overfilled, so many answers depend on the order of the keys.
    let options = Options::new().capacity(10_000).rate(1e-4).shards(16).seed(1);
    for owners in [2, 16] {
        let [alone, shared] = [(); 2].map(|()| Bloom::from_options(&options).unwrap());
        assert_eq!(Backend::parts(&shared), 16);
        let hasher = alone.hasher().unwrap();
        let keys = Vec::from_iter((0..60_000).map(|n| hasher.hash(n % 50_000).unwrap()));
        let expected = alone.insert_many(&keys).unwrap();
        race(owners, |owner| {
            let own = keys.iter().zip(&expected).filter(|(key, _)| key.part(owners) == owner);
            let (keys, expected): (Vec<_>, Vec<bool>) = own.unzip();
            let new = keys.chunks(1000).flat_map(|keys: &[&_]| shared.insert_many(keys).unwrap());
            assert!(new.eq(expected));
        });
        let bytes = |filter| Handle::new(filter).to_bytes().unwrap();
        assert!(bytes(alone) == bytes(shared));
    }
    let growing = Filter::from_options(&options).unwrap().keeping_its_rate(None).unwrap();
    assert_eq!(Backend::parts(&growing), 1);
}

fn writers_of_different_keys_lose_none<S: Store>(case: Case) {
    // In a small filter the writers keep meeting in one block. A big one has several locks.
    for (capacity, rate) in [(20_000, 1e-2), (20_000, EXACT), (STRIPED, 1e-2), (STRIPED, 1e-6)] {
        if capacity == STRIPED && (case.can().removes || case.can().expires) {
            continue;
        }
        let filter = S::hold(case.filter_for(capacity, rate));
        let keys = ints(0..capacity.min(400_000));
        let sizes = if S::IS_FILE { [100, 300, 1000, 20_000] } else { [1, 7, 300, 20_000] };
        race(THREADS, |thread| {
            let share = keys.chunks(keys.len() / THREADS).nth(thread).unwrap();
            insert_by(case, &*filter, share, sizes[thread % 4])
        });
        assert_holds(&*filter, &keys);
    }
}

fn lookups_during_inserts_see_every_acknowledged_key<S: Store>(case: Case) {
    const TOTAL: u64 = 100_000;
    for rate in RATES {
        let filter = S::hold(case.filter(if case.can().grows { 50 } else { TOTAL }, rate));
        let stored = AtomicU64::new(0);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for batch in ints(0..TOTAL).chunks(100) {
                    filter.insert_many(batch).unwrap();
                    stored.fetch_add(100, SeqCst);
                }
            });
            loop {
                let (finished, end) = (writer.is_finished(), stored.load(SeqCst));
                let keys: Vec<u64> =
                    (end.saturating_sub(200)..end).chain((0..end).step_by(499)).collect();
                assert_holds(&*filter, &keys);
                assert!(keys.iter().all(|key| filter.contains(key).unwrap()));
                if finished {
                    break;
                }
            }
        });
        assert_eq!(stored.into_inner(), TOTAL);
    }
}

fn a_key_stored_after_a_racing_clear_is_kept<S: Store>(case: Case) {
    // A clear makes a window forget the time too, so this one follows the clock.
    let day = std::time::Duration::from_secs(86_400);
    let filter = S::hold(match case.kind {
        Kind::Window => Filter::Window(Window::new(2000, EXACT, day).unwrap()),
        _ => case.filter_for(2000, EXACT),
    });
    let keys = ints(0..2000);
    for _ in 0..if S::IS_FILE { 10 } else { 100 } {
        case.add(&*filter, &keys);
        let answers = race(3, |thread| match thread {
            0 => filter.clear().map(|()| Vec::new()).unwrap(),
            _ => insert_by(case, &*filter, &keys, 250),
        });
        // Every key was there before, so one that is called new was stored after the clear.
        let found = filter.contains_many(&keys).unwrap();
        for (key, found) in found.into_iter().enumerate() {
            let winners = usize::from(answers[1][key]) + usize::from(answers[2][key]);
            assert_eq!(winners, usize::from(found), "key {key}");
        }
    }
}

#[test]
fn handles_that_race_to_create_a_file_share_it_and_act_once_on_each_key() {
    for case in Case::each_writable() {
        let (folder, keys) = (Folder::new(), ints(0..5000));
        let options = case.options(if case.can().grows { 100 } else { 5000 }, EXACT);
        let acted = race(THREADS, |thread| {
            let file = FilterFile::open_or_create(folder.path("seen"), &options).unwrap();
            start(&file);
            let mut acted = Vec::new();
            for batch in keys.chunks(50 + 13 * thread) {
                let act = |new: &[bool]| {
                    acted.extend(
                        batch.iter().zip(new).filter(|(_, new)| **new).map(|(key, _)| *key),
                    );
                    Ok::<(), Error>(())
                };
                file.insert_after(batch, act).unwrap();
            }
            acted
        });
        let mut acted = acted.concat();
        acted.sort_unstable();
        assert!(acted == keys);
        assert_holds(&Filter::load(folder.path("seen")).unwrap(), &keys);
        assert_eq!(folder.file_count(), 1);
    }
}
