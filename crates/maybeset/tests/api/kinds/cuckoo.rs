//! Room for the capacity, and refusals that lose nothing.

use maybeset::Error;
use maybeset::prelude::*;

use crate::case::*;
use crate::image::Image;

fn case() -> Case {
    Case::of(Kind::Cuckoo)
}

#[test]
fn it_accepts_its_capacity_at_every_small_size() {
    let keys = ints(0..2000);
    for capacity in 1..=2000 {
        // The narrowest fingerprints give a key the fewest pairs of buckets.
        for seed in 0..if capacity <= 300 { 100 } else { 3 } {
            let filter = case().seeded(
                capacity,
                [0.5, 1e-3, 1e-9][seed as usize % 3],
                seed << 32 | capacity,
            );
            let keys = &keys[..capacity as usize];
            let result = filter.insert_many(keys).map_err(|error| error.to_string());
            assert_eq!(result.err(), None, "{capacity} keys with seed {seed}");
            assert_holds(&filter, keys);
            assert!(!filter.info().unwrap().overfull);
        }
    }
}

#[test]
fn a_large_table_of_the_narrowest_fingerprints_accepts_its_capacity() {
    let filter = case().filled(4_000_000, 0.5);
    assert_eq!(filter.info().unwrap().fingerprint_bits, Some(8));
    assert_holds(&filter, &ints(0..4_000_000));
}

#[test]
fn every_width_of_fingerprint_holds_and_removes_its_keys() {
    let mut widths = Vec::new();
    for halvings in 4..60 {
        let (filter, keys) = (case().filled(3000, 0.5f64.powi(halvings)), ints(0..3000));
        assert_eq!(count(&filter.remove_many(&keys[..1500]).unwrap()), 1500);
        assert_holds(&filter, &keys[1500..]);
        assert_eq!(filter.estimate().unwrap().keys, 1500.0);
        widths.push(filter.info().unwrap().fingerprint_bits.unwrap());
    }
    assert!((8..=62).all(|width| widths.contains(&width)), "{widths:?}");
}

#[test]
fn a_refused_insert_changes_nothing() {
    fn check<S: Store>(rate: f64) {
        let filter = S::hold(case().filled(2000, rate));
        let (mut accepted, mut refused) = (ints(0..2000), 0);
        for key in 2000.. {
            let before = Image::of(&*filter);
            match filter.insert(key) {
                Ok(_) => accepted.push(key),
                Err(error) => {
                    assert!(matches!(error, Error::Full { capacity: 2000 }), "{error}");
                    assert_eq!(Image::of(&*filter), before);
                    refused += 1;
                }
            }
            if refused == 100 {
                break;
            }
        }
        assert_holds(&*filter, &accepted);
        assert_eq!(filter.estimate().unwrap().keys, accepted.len() as f64);
        assert_eq!(filter.quick_estimate().unwrap().keys, accepted.len() as f64);

        filter.remove_many(&accepted[1000..]).unwrap();
        filter.insert_many(&ints(10_000..11_000)).unwrap();
        assert_holds(&*filter, &accepted[..1000]);
    }
    RATES.into_iter().for_each(check::<Filter>);
    RATES.into_iter().for_each(check::<FilterFile>);
}

#[test]
fn a_batch_that_fills_it_answers_for_exactly_the_keys_that_were_stored() {
    fn check<S: Store>(capacity: u64) {
        let (filter, keys) = (S::hold(case().filter(capacity, EXACT)), ints(0..2 * capacity));
        let Err(Error::Partial { answers, cause }) = filter.insert_many(&keys) else {
            panic!("the batch should have stopped part-way");
        };
        assert!(matches!(*cause, Error::Full { .. }), "{cause}");
        assert!(answers.len() as f64 > 1.01 * capacity as f64 && count(&answers) == answers.len());
        assert_holds(&*filter, &keys[..answers.len()]);
        assert_eq!(hits(&*filter, &keys), answers.len());
    }
    [100, 50_000].into_iter().for_each(check::<Filter>);
    [100, 50_000].into_iter().for_each(check::<FilterFile>);
}

#[test]
fn a_key_added_100_000_times_is_stored_8_times_and_then_refused() {
    let filter = case().filter(10_000, EXACT);
    filter.insert_many(&ints(0..9000)).unwrap();
    let bytes = filter.info().unwrap().bytes;
    for copy in 0..100_000 {
        match filter.insert(-1) {
            Ok(new) => assert!(copy < 8 && new == (copy == 0), "copy {copy}"),
            Err(error) => {
                assert!(copy >= 8 && matches!(error, Error::Repeated), "copy {copy}: {error}")
            }
        }
    }
    assert!(!filter.insert_if_absent(-1).unwrap());
    assert_eq!(filter.info().unwrap().bytes, bytes);
    assert_eq!(count(&filter.remove_many(&[-1; 100]).unwrap()), 8);
    assert_holds(&filter, &ints(0..9000));
}

#[test]
fn two_keys_with_one_fingerprint_take_a_slot_each() {
    let filter = case().filled(1, 0.5);
    let double = (1u64..).find(|key| filter.contains(key).unwrap()).unwrap();
    assert!(!filter.insert_if_absent(double).unwrap());
    assert_eq!(filter.estimate().unwrap().keys, 1.0);
    assert!(!filter.insert(double).unwrap());
    assert!(filter.remove(0).unwrap() && filter.contains(double).unwrap());
    assert!(filter.remove(double).unwrap());
    assert_eq!(hits(&filter, &[0, double]), 0);
}
