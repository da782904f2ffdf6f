//! What is particular to `elastic`: growth beside removals, exact counts, unions, and its space.

use std::collections::HashMap;

use maybeset::prelude::*;
use maybeset::{Code, Plan};

use crate::case::*;
use crate::image::Image;
use crate::random::Random;
use crate::threads::{race, read_during};

fn elastic(rate: f64) -> Filter {
    Case::of(Kind::Elastic).filter(1, rate)
}

macro_rules! in_both_stores {
    ($($name:ident),+ $(,)?) => {$(
        #[test]
        fn $name() {
            checks::$name::<Filter>();
            checks::$name::<FilterFile>();
        }
    )+};
}

in_both_stores! {
    counts_are_exact_through_growth_unions_and_removals,
    one_key_added_a_million_times_takes_little_room,
    endless_churn_and_clears_never_use_up_its_layers,
    lookups_see_every_key_while_it_grows,
    filters_of_any_sizes_are_merged,
}

mod checks {
    use super::*;

    pub fn counts_are_exact_through_growth_unions_and_removals<S: Store>() {
        let (filter, mut random) = (S::hold(elastic(EXACT)), Random::new(1));
        let mut counts = HashMap::<u64, u32>::new();
        for step in 1..=200 {
            let keys = random.keys(3000, 300 * step);
            match random.below(4) {
                0 => {
                    let held =
                        |key| counts.get_mut(key).filter(|held| **held > 0).map(|held| *held -= 1);
                    let expected: Vec<bool> =
                        keys.iter().map(held).map(|held| held.is_some()).collect();
                    assert!(filter.remove_many(&keys).unwrap() == expected, "step {step}");
                    continue;
                }
                1 => filter.union_with(&with_keys(twin(&*filter), &keys)).unwrap(),
                _ => _ = filter.insert_many(&keys).unwrap(),
            }
            keys.iter().for_each(|&key| *counts.entry(key).or_default() += 1);
        }
        let all = ints(0..61_000);
        let expected: Vec<u32> =
            all.iter().map(|key| counts.get(key).map_or(0, |&held| held)).collect();
        assert!(filter.count_many(&all).unwrap() == expected);
        assert!(Image::of(&*filter).load().unwrap().count_many(&all).unwrap() == expected);
        let distinct = expected.iter().filter(|&&held| held > 0).count() as f64;
        assert_eq!(filter.quick_estimate().unwrap().keys, distinct);
        assert_near(filter.estimate().unwrap().keys, distinct, 1e-9);
    }

    pub fn one_key_added_a_million_times_takes_little_room<S: Store>() {
        let (filter, copies) = (S::hold(elastic(1e-9)), vec![7; 1_000_000]);
        assert_eq!(count(&filter.insert_many(&copies).unwrap()), 1);
        assert!(filter.info().unwrap().bytes < 100_000);
        filter.insert_many(&ints(100..100_000)).unwrap();
        assert_eq!(filter.count(7).unwrap(), 1_000_000);
        assert_eq!(count(&filter.remove_many(&copies).unwrap()), 1_000_000);
        assert!(!filter.contains(7).unwrap());
    }

    pub fn endless_churn_and_clears_never_use_up_its_layers<S: Store>() {
        let filter = S::hold(elastic(1e-9));
        for round in 0..150 {
            filter.clear().unwrap();
            filter.insert_many(&ints(0..round).repeat(1 + round as usize % 5)).unwrap();
        }
        filter.clear().unwrap();
        filter.insert_many(&ints(0..65_000)).unwrap();
        let bytes = filter.info().unwrap().bytes;
        for oldest in (0..2_000_000).step_by(5000) {
            assert_eq!(count(&filter.remove_many(&ints(oldest..oldest + 5000)).unwrap()), 5000);
            filter.insert_many(&ints(oldest + 65_000..oldest + 70_000)).unwrap();
        }
        assert_eq!(hits(&*filter, &ints(1_900_000..2_065_000)), 65_000);
        assert!(filter.info().unwrap().bytes <= 5 * bytes);
    }

    pub fn lookups_see_every_key_while_it_grows<S: Store>() {
        for _ in 0..3 {
            let (filter, first) = (S::hold(elastic(1e-9)), ints(0..500));
            filter.insert_many(&first).unwrap();
            let grow = |thread: usize| {
                let keys = ints(500..300_000);
                let batches = keys.chunks([1000, 4096][thread]);
                batches
                    .map(|keys| count(&filter.insert_many_if_absent(keys).unwrap()))
                    .sum::<usize>()
            };
            read_during(&*filter, &first, || {
                assert_eq!(race(2, grow).iter().sum::<usize>(), 299_500)
            });
        }
    }

    pub fn filters_of_any_sizes_are_merged<S: Store>() {
        for (ours, theirs) in [(0, 1), (1, 200_000), (200_000, 10), (70_000, 70_000)] {
            let filter = S::hold(with_keys(elastic(1e-6), &ints(0..ours)));
            let other = Case::of(Kind::Elastic).filter(theirs * 20, 1e-6);
            filter.union_with(&with_keys(other, &ints(ours..ours + theirs))).unwrap();
            filter.insert_many(&ints(ours + theirs..300_000)).unwrap();
            assert_eq!(count(&filter.remove_many(&ints(0..150_000)).unwrap()), 150_000);
            assert_holds(&*filter, &ints(150_000..300_000));
            assert!(filter.estimate().unwrap().rate < 1e-6);
        }
    }
}

/// At this rate thousands of keys match an earlier one's entry, and entries have several lengths.
#[test]
fn removing_keys_after_much_growth_spares_those_that_they_collide_with() {
    let (filter, keys) = (elastic(0.5), ints(0..4_000_000));
    assert!(keys.len() - count(&filter.insert_many(&keys).unwrap()) > 1000);
    let (leaving, staying): (Vec<u64>, Vec<u64>) = keys.iter().partition(|&key| key % 2 == 0);
    assert_eq!(count(&filter.remove_many(&leaving).unwrap()), leaving.len());
    assert_holds(&filter, &staying);
    assert_eq!(count(&filter.remove_many(&staying).unwrap()), staying.len());
    assert_eq!(filter.estimate().unwrap().keys, 0.0);
    assert_eq!(filter.quick_estimate().unwrap().rate, 0.0);
}

#[test]
fn its_answers_depend_only_on_the_order_of_the_keys_in_each_part() {
    let (whole, by_part) = (elastic(0.5), elastic(0.5));
    let hasher = whole.hasher().unwrap();
    let keys: Vec<_> = (0..2_000_000).map(|key| hasher.hash(key).unwrap()).collect();
    let new = whole.insert_many_if_absent(&keys).unwrap();
    assert!(keys.len() - count(&new) > 100);
    race(4, |part| {
        let own = keys.iter().zip(&new).filter(|(key, _)| key.part(4) == part);
        let (keys, new): (Vec<_>, Vec<bool>) = own.map(|(&key, &new)| (key, new)).unzip();
        assert!(by_part.insert_many_if_absent(&keys).unwrap() == new);
    });
}

#[test]
fn a_union_that_would_pass_the_rate_is_refused_and_changes_nothing() {
    let filter = elastic(1e-3);
    let shard =
        |number: u64| with_keys(twin(&filter), &ints(number << 32..(number << 32) + 1_000_000));
    let merged = (0..100).take_while(|&number| filter.union_with(&shard(number)).is_ok()).count();
    assert!((10..100).contains(&merged), "{merged}");
    let before = filter.quick_estimate().unwrap();
    assert_eq!(filter.union_with(&shard(200)).unwrap_err().code(), Code::Unsupported);
    assert_eq!(filter.quick_estimate().unwrap(), before);
    filter.insert_many(&ints(1 << 50..(1 << 50) + 1_000_000)).unwrap();
    assert!(filter.quick_estimate().unwrap().rate < 1e-3);
}

#[test]
fn keys_that_were_chosen_to_collide_are_refused_in_bounded_space() {
    let filter = Case::of(Kind::Elastic).filter(100_000, 1e-9);
    let (hasher, bytes) = (filter.hasher().unwrap(), filter.info().unwrap().bytes);
    let keys = (0..).map(|key: u64| hasher.hash(key).unwrap()).filter(|key| key.part(64) == 0);
    let keys: Vec<_> = keys.take(60_000).collect();
    let error = filter.insert_many(&keys).unwrap_err();
    assert!(error.to_string().contains("use a keyed filter"), "{error}");
    assert_holds(&filter, &keys[..2000]);
    assert!(filter.info().unwrap().bytes < 10 * bytes);
}

/// The mean of the planned bits for a key, over sizes from a million to 10^11.
fn mean_bits(kind: Kind, rate: f64) -> f64 {
    let plan = Plan::new(&Options::new().kind(kind).rate(rate)).unwrap();
    let sizes = (0..100).map(|step| 10f64.powf(6.025 + 0.05 * f64::from(step)));
    sizes.map(|keys| 8.0 * plan.forecast(keys as u64).unwrap().bytes as f64 / keys).sum::<f64>()
        / 100.0
}

#[test]
fn its_space_follows_the_rate_and_averages_less_than_a_scalable_filter_s() {
    let rates = [1e-3, 3e-4, 1e-4, 1e-6, 1e-9, 1e-12];
    let means = rates.map(|rate| mean_bits(Kind::Elastic, rate));
    assert!(means.is_sorted(), "{means:?}");
    for (rate, mean) in rates.into_iter().zip(means) {
        assert!(mean < mean_bits(Kind::Scalable, rate), "{mean} at {rate}");
    }
}

#[test]
fn a_rate_that_it_cannot_keep_is_refused_with_advice() {
    let error = Elastic::new(1e-13).unwrap_err().to_string();
    assert!(error.contains("at least 1.0e-12") && error.contains("scalable"), "{error}");
}
