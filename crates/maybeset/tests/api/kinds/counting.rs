//! Counts, and counters that stick.

use maybeset::Error;
use maybeset::prelude::*;

use crate::case::*;
use crate::image::Image;
use crate::rates::{assert_hits, model};
use crate::threads::race;

const WIDTHS: [(u32, u32); 2] = [(4, 15), (8, 255)];

fn counting(bits: u32, capacity: u64, rate: f64) -> Filter {
    Filter::from_options(&Options::new().counter_bits(bits).capacity(capacity).rate(rate)).unwrap()
}

fn stuck(filter: &impl Query) -> u64 {
    filter.info().unwrap().stuck_counters.unwrap()
}

#[test]
fn a_count_rises_and_falls_until_it_sticks_at_the_top() {
    fn check<S: Store>((bits, top): (u32, u32)) {
        let filter = S::hold(counting(bits, 100_000, 0.01));
        assert_eq!(filter.info().unwrap().counter_bits, Some(bits));
        for before in 0..top - 1 {
            assert_eq!(filter.insert("a").unwrap(), before == 0);
            assert!(!filter.insert_if_absent("a").unwrap());
            assert_eq!(filter.count_many(&["a", "b"]).unwrap(), [before + 1, 0]);
        }
        for after in (0..top - 1).rev() {
            assert!(filter.remove("a").unwrap());
            assert_eq!(filter.count("a").unwrap(), after);
        }
        assert!(!filter.remove("a").unwrap());
        assert_eq!(stuck(&*filter), 0);

        filter.insert_many(&vec!["a"; top as usize]).unwrap();
        filter.remove_many(&["a"; 1000]).unwrap();
        // One counter in each lane of its one block.
        assert_eq!((filter.count("a").unwrap(), stuck(&*filter)), (top, 8));
        assert_eq!(stuck(&Image::of(&*filter).load().unwrap()), 8);
        filter.clear().unwrap();
        assert_eq!((filter.count("a").unwrap(), stuck(&*filter)), (0, 0));
    }
    WIDTHS.into_iter().for_each(check::<Filter>);
    WIDTHS.into_iter().for_each(check::<FilterFile>);
}

#[test]
fn a_key_added_300_times_and_removed_299_loses_no_key() {
    for (bits, _) in WIDTHS {
        for rate in [0.5, 1e-2, EXACT] {
            let (filter, keys) = (counting(bits, 101, rate), ints(0..101));
            filter.insert_many(&[0; 300]).unwrap();
            filter.insert_many(&keys[1..]).unwrap();
            assert_eq!(count(&filter.remove_many(&[0; 299]).unwrap()), 299);
            assert_holds(&filter, &keys);
        }
    }
}

#[test]
fn a_key_added_100_000_times_spills_into_no_other_counter() {
    for (bits, top) in WIDTHS {
        let (often, enough) = (counting(bits, 10, 1e-6), counting(bits, 10, 1e-6));
        often.insert_many(&vec![7; 100_000]).unwrap();
        enough.insert_many(&vec![7; top as usize]).unwrap();
        assert_eq!(Image::of(&often), Image::of(&enough));
    }
}

#[test]
fn the_stuck_counters_that_are_reported_are_those_in_the_file() {
    for (bits, top) in WIDTHS {
        let filter = counting(bits, 1000, 1e-4);
        for key in 0..1000 {
            filter.insert_many(&vec![key; key * 7 % (top as usize * 3 / 4)]).unwrap();
        }
        filter.remove_many(&[1, 2, 3]).unwrap();
        let image = Image::of(&filter);
        let counters = image.bits(0).iter().flat_map(|&byte| {
            (0..8).step_by(bits as usize).map(move |shift| u32::from(byte) >> shift & top)
        });
        let at_top = counters.filter(|&counter| counter == top).count() as u64;
        assert!(at_top > 100);
        assert_eq!(stuck(&filter), at_top);
    }
}

#[test]
fn counts_are_never_low_and_are_high_at_about_the_rate() {
    const KEYS: u64 = 200_000;
    for (bits, _) in WIDTHS {
        let (filter, keys) = (counting(bits, KEYS, 0.01), ints(0..KEYS));
        for stride in [1, 2, 3] {
            filter.insert_many(&Vec::from_iter((0..KEYS).step_by(stride))).unwrap();
        }
        let inserts = |key: u64| {
            [1, 2, 3].iter().filter(|&&stride| key.is_multiple_of(stride)).count() as u32
        };
        let counts = filter.count_many(&keys).unwrap();
        assert!(keys.iter().all(|&key| counts[key as usize] >= inserts(key)));
        let high = keys.iter().filter(|&&key| counts[key as usize] > inserts(key)).count();
        let rate = model(Kind::Counting, &Image::of(&filter), KEYS);
        assert_hits(high as f64, KEYS as f64 * rate, 0.03);
    }
}

#[test]
fn it_answers_as_a_bloom_of_the_same_keys_does() {
    for (bits, _) in WIDTHS {
        for rate in [0.2, 1e-2, 1e-6] {
            let (stored, asked) = (ints(0..30_000), ints(0..200_000));
            let bloom = Bloom::new(10_000, rate).unwrap();
            let filter = counting(bits, 10_000, rate);
            assert!(filter.insert_many(&stored).unwrap() == bloom.insert_many(&stored).unwrap());
            assert!(filter.contains_many(&asked).unwrap() == bloom.contains_many(&asked).unwrap());
            assert_eq!(filter.estimate().unwrap(), bloom.estimate().unwrap());
        }
    }
}

#[test]
fn it_is_overfull_only_while_it_holds_too_many_keys() {
    let filter = counting(4, 5000, 0.01);
    filter.insert_many(&ints(0..6000)).unwrap();
    assert!(filter.info().unwrap().overfull);
    filter.remove_many(&ints(5000..6000)).unwrap();
    assert!(!filter.info().unwrap().overfull);
}

#[test]
fn a_filter_within_its_capacity_is_seldom_called_overfull() {
    let case = Case::of(Kind::Counting);
    for capacity in [1, 2, 10, 50, 100, 1000] {
        for rate in [0.5, 1e-2, 1e-6] {
            let filled = |seed| with_keys(case.seeded(capacity, rate, seed), &ints(0..capacity));
            let warned = (0..200).filter(|&seed| filled(seed).info().unwrap().overfull).count();
            assert!(warned <= 2, "{warned} of 200 with {capacity} keys at {rate}");
        }
    }
}

#[test]
fn racing_inserts_are_all_counted() {
    fn check<S: Store>() {
        let (filter, keys) = (S::hold(counting(8, 5000, EXACT)), ints(0..5000));
        race(8, |thread| {
            for batch in keys.repeat(3).chunks(50 + 100 * thread) {
                filter.insert_many(batch).unwrap();
            }
        });
        assert!(filter.count_many(&keys).unwrap() == [24; 5000]);
    }
    check::<Filter>();
    check::<FilterFile>();
}

#[test]
fn counters_have_4_or_8_bits_and_belong_to_this_kind() {
    let options = Options::new().capacity(100);
    for bits in [0, 1, 5, 16] {
        let error = Counting::from_options(&options.clone().counter_bits(bits)).unwrap_err();
        assert!(error.to_string().contains("4 or 8"), "{error}");
    }
    let error = Cuckoo::from_options(&options.counter_bits(4)).unwrap_err();
    assert!(error.to_string().contains("counting"), "{error}");
    let result = Counting::new(100, 0.01).unwrap().expect(&Options::new().counter_bits(8));
    assert!(matches!(result, Err(Error::Mismatch { name: "counter bits", .. })), "{result:?}");
}
