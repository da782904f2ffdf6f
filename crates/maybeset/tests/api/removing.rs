//! What the kinds that remove keys promise.

use std::collections::HashMap;

use maybeset::Error;
use maybeset::prelude::*;

use crate::case::*;
use crate::image::Image;
use crate::random::Random;
use crate::rates::{assert_hits, model};
use crate::threads::{race, read_during};

in_every_store! { removing:
    any_sequence_of_calls_agrees_with_a_map_of_counts,
    removing_every_key_leaves_an_empty_filter,
    a_removal_with_an_invalid_key_is_refused_whole,
    racing_removals_have_one_winner,
    lookups_during_churn_see_every_key_that_stays,
}

fn any_sequence_of_calls_agrees_with_a_map_of_counts<S: Store>(case: Case) {
    const KEYS: u64 = 400;
    for (seed, rate) in [0.3, 1e-2, 1e-5, EXACT].into_iter().enumerate() {
        let mut random = Random::new(seed as u64);
        let mut filter = S::hold(case.filter(4 * KEYS, rate));
        let mut counts = HashMap::<u64, u32>::new();
        for step in 1..=if S::IS_FILE { 150 } else { 600 } {
            let mut keys = random.keys(30, KEYS);
            let action = random.below(5);
            let mut expected = Vec::new();
            // A false positive is not stored by insert-if-absent, and must not be removed.
            keys.retain(|&key| {
                let held = counts.entry(key).or_default();
                let (answer, after) = match action {
                    0 | 1 if *held < 3 => (*held == 0, *held + 1),
                    2 if rate == EXACT => (*held == 0, 1.max(*held)),
                    3 | 4 if *held > 0 || rate == EXACT => (*held > 0, held.saturating_sub(1)),
                    _ => return false,
                };
                expected.push(answer);
                *held = after;
                true
            });
            let answers = match action {
                0 => keys.iter().map(|key| filter.insert(key)).collect(),
                1 => filter.insert_many(&keys),
                2 => filter.insert_many_if_absent(&keys),
                3 => keys.iter().map(|key| filter.remove(key)).collect(),
                _ => filter.remove_many(&keys),
            };
            for (answer, expected) in answers.unwrap().into_iter().zip(expected) {
                let false_positive = rate != EXACT && action < 2 && !answer;
                assert!(answer == expected || false_positive, "step {step} at {rate}");
            }
            if step % 100 == 0 {
                filter = S::hold(Image::of(&*filter).load().unwrap());
            }
            let all = ints(0..KEYS);
            let found = match case.can().counts {
                true => filter.count_many(&all).unwrap(),
                false => filter.contains_many(&all).unwrap().into_iter().map(u32::from).collect(),
            };
            for (key, found) in all.iter().zip(found) {
                let held = counts.get(key).copied().unwrap_or(0);
                let held = if case.can().counts { held } else { held.min(1) };
                assert!(
                    found == held || found > held && rate != EXACT,
                    "key {key}, step {step} at {rate}"
                );
            }
        }
    }
}

fn removing_every_key_leaves_an_empty_filter<S: Store>(case: Case) {
    for rate in RATES {
        let (filter, keys) = (S::hold(case.filled(10_000, rate)), ints(0..10_000));
        assert_eq!(count(&filter.remove_many(&keys[..5000]).unwrap()), 5000);
        assert_holds(&*filter, &keys[5000..]);
        assert!(hits(&*filter, &keys[..5000]) as f64 <= 5000.0 * rate);
        assert_near(filter.quick_estimate().unwrap().keys, 5000.0, 0.02);
        assert_eq!(count(&filter.remove_many(&keys[5000..]).unwrap()), 5000);
        assert_eq!(count(&filter.remove_many(&keys).unwrap()), 0);
        assert_alike(case, &*filter, &twin(&*filter));
    }
}

fn a_removal_with_an_invalid_key_is_refused_whole<S: Store>(case: Case) {
    if case.keys == KeyType::Int {
        let filter = S::hold(case.filled(100, EXACT));
        let result = filter.remove_many(&["1", "x"]);
        assert!(matches!(result, Err(Error::NotAnInteger { index: 1, .. })), "{result:?}");
        assert_holds(&*filter, &ints(0..100));
    }
}

fn racing_removals_have_one_winner<S: Store>(case: Case) {
    let (filter, keys) = (S::hold(case.filled(20_000, EXACT)), ints(0..20_000));
    let answers = race(4, |thread| {
        let batches = keys[..10_000].chunks([20, 64, 100, 500][thread]);
        batches.flat_map(|batch| filter.remove_many(batch).unwrap()).collect::<Vec<_>>()
    });
    let winners = |key: usize| answers.iter().filter(|answers| answers[key]).count();
    assert_eq!((0..10_000).find(|&key| winners(key) != 1), None);
    assert_eq!(hits(&*filter, &keys[..10_000]), 0);
    assert_holds(&*filter, &keys[10_000..]);
}

/// The filter is small and full, so that a cuckoo keeps moving the keys that stay.
fn lookups_during_churn_see_every_key_that_stays<S: Store>(case: Case) {
    // The fingerprints of the second straddle words, and are too wide to compare a bucket at once.
    for rate in [1e-3, 1e-9] {
        let (filter, staying) = (S::hold(case.filter(1000, rate)), ints(0..950));
        filter.insert_many(&staying).unwrap();
        let churn = || {
            for round in 10..400 {
                let passing = ints(100 * round..100 * (round + 1));
                filter.insert_many(&passing).unwrap();
                assert_eq!(count(&filter.remove_many(&passing).unwrap()), 100);
            }
        };
        read_during(&*filter, &staying, churn);
    }
}

#[test]
fn churn_at_full_capacity_keeps_the_rate() {
    const KEYS: u64 = 200_000;
    for case in Case::removing().filter(|case| case.keys == KeyType::Int) {
        let filter = case.filled(KEYS, 0.01);
        for oldest in (0..3 * KEYS).step_by(1000) {
            assert_eq!(count(&filter.remove_many(&ints(oldest..oldest + 1000)).unwrap()), 1000);
            filter.insert_many(&ints(oldest + KEYS..oldest + KEYS + 1000)).unwrap();
        }
        assert_holds(&filter, &ints(3 * KEYS..4 * KEYS));
        assert!(!filter.info().unwrap().overfull);
        assert_near(filter.quick_estimate().unwrap().keys, KEYS as f64, 0.005);
        // The keys that were removed are reported no more often than any others.
        let rate = match case.can().moves {
            true => filter.estimate().unwrap().rate,
            false => model(case.kind, &Image::of(&filter), KEYS),
        };
        assert!(rate <= 0.01, "{rate}");
        let expected = 3.0 * KEYS as f64 * rate;
        assert_hits(hits(&filter, &ints(0..3 * KEYS)) as f64, expected, 0.03);
    }
}

#[test]
fn removing_a_key_spares_one_that_it_collides_with() {
    for case in Case::removing() {
        let filter = case.filter(1, 0.9);
        // A lone key sets too few counters for another to pass them all.
        let stored = ints(match case.kind {
            Kind::Counting => 0..100,
            Kind::Elastic => 1 << 40..(1 << 40) + 20_000,
            _ => 0..1,
        });
        filter.insert_many(&stored).unwrap();
        let colliding = (1000..).filter(|key| filter.contains(key).unwrap()).take(20);
        for key in colliding.collect::<Vec<u64>>() {
            assert!(!filter.insert(key).unwrap());
            assert_eq!(count(&filter.remove_many(&stored).unwrap()), stored.len());
            assert!(filter.contains(key).unwrap());
            filter.insert_many(&stored).unwrap();
            assert!(filter.remove(key).unwrap());
            assert_holds(&filter, &stored);
        }
    }
}

#[test]
fn a_removal_from_a_file_is_seen_at_once_and_sealed_by_a_flush() {
    for case in Case::removing() {
        // Many chunks, so that some fingerprints straddle two.
        let (writer, keys) = (FilterFile::hold(case.filled(100_000, EXACT)), ints(0..100_000));
        let reader = FilterFile::open_read_only(writer.path()).unwrap();
        for removed in [0..1, 1..20, 20..50_000] {
            writer.remove_many(&keys[removed.clone()]).unwrap();
            assert_eq!(hits(&reader, &keys[removed]), 0);
            assert!(reader.verify(|_| {}).unwrap().dirty_chunks > 0);
            writer.flush().unwrap();
        }
        assert_eq!(hits(&Filter::load(writer.path()).unwrap(), &keys), 50_000);
    }
}
