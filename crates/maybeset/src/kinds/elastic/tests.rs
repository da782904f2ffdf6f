//! What only billions of keys would otherwise show, with entries that are made short on purpose.

use super::model::{Budget, PARTS, rate_of};
use super::table::Table;
use super::{Elastic, layers};
use crate::prelude::*;

fn ints(range: std::ops::Range<u64>) -> Vec<u64> {
    range.collect()
}

fn hits(filter: &Elastic, keys: &[u64]) -> usize {
    filter.contains_many(keys).unwrap().into_iter().filter(|&found| found).count()
}

fn new(capacity: u64, rate: f64) -> Elastic {
    Elastic::from_options(&Options::new().keys(KeyType::Int).capacity(capacity).rate(rate)).unwrap()
}

fn table(filter: &Elastic) -> Table<'_> {
    Table::of(layers::homes(&filter.store).unwrap()[0].layer)
}

/// Stores keys in entries of this length, whatever the rate allows.
fn insert_short(filter: &Elastic, keys: &[u64], length: u64) {
    let set = |length, allowed| {
        for account in (0..PARTS).map(|part| table(filter).account(part)) {
            account.write(Budget { length, allowed, ..account.read() });
        }
    };
    let usual = table(filter).account(0).length();
    set(length, u64::MAX);
    filter.insert_many(keys).unwrap();
    set(usual, 0);
}

#[test]
fn tables_for_rates_too_low_to_sample_meet_the_model_when_overfilled() {
    for rate in [1e-3, 1e-6, 1e-9, 1e-12] {
        let filter = new(120_000, rate);
        insert_short(&filter, &ints(0..100_000), 25);
        let model = filter.quick_estimate().unwrap();
        assert_eq!(model.rate, model.keys * rate_of(25));
        let (found, expected) = (hits(&filter, &ints(100_000..2_100_000)) as f64, 2e6 * model.rate);
        assert!(
            (found - expected).abs() < 4.0 * expected.sqrt(),
            "{found}, not {expected}, at {rate}"
        );
    }
}

#[test]
fn entries_that_become_shorter_than_an_address_keep_their_answers_and_can_be_removed() {
    let (old, absent) = (ints(0..300), ints(1 << 40..(1 << 40) + 1_000_000));
    let filter = new(1000, 0.005);
    insert_short(&filter, &old, 19);
    let answers = filter.contains_many(&absent).unwrap();
    assert!(answers.iter().filter(|&&found| found).count() > 400);

    // One reaches a large table by growing, and the other by a union.
    let merged = new(1_000_000, 0.005);
    merged.union_with(&filter).unwrap();
    filter.insert_many(&ints(1000..1_000_000)).unwrap();
    filter.remove_many(&ints(1000..1_000_000)).unwrap();
    for filter in [filter, merged] {
        assert!(table(&filter).layout.address_bits > 21);
        assert!(filter.contains_many(&absent).unwrap() == answers);
        filter.insert_many(&absent).unwrap();
        assert!(!filter.remove_many(&old).unwrap().contains(&false));
        assert_eq!(hits(&filter, &absent), absent.len());
    }
}

#[test]
fn a_filter_that_was_saved_while_it_grew_opens_and_goes_on() {
    let (filter, keys) = (new(5000, 1e-9), ints(0..5000));
    filter.insert_many(&keys).unwrap();
    filter.outgrow(1, super::table::Lack::Room).unwrap();
    (0..PARTS).step_by(3).for_each(|part| filter.move_part(part).unwrap());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("growing");
    filter.save(&path).unwrap();
    let saved = [
        Filter::load(&path).map(crate::Handle::new),
        FilterFile::open(&path).map(crate::Handle::new),
    ];
    for saved in saved.map(Result::unwrap) {
        assert_eq!(saved.info().unwrap().layers, 2);
        assert_eq!(saved.count_many(&keys).unwrap(), [1; 5000]);
        assert!(saved.remove(0).unwrap());
        assert_eq!(saved.info().unwrap().layers, 1);
        assert_eq!(saved.count_many(&keys).unwrap().iter().sum::<u32>(), 4999);
    }
}
