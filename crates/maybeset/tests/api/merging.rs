//! Union and intersection, and the differences that rule them out.

use maybeset::Error;
use maybeset::prelude::*;

use crate::case::*;
use crate::image::Image;
use crate::threads::race;

in_every_store! { all:
    a_union_has_the_bits_of_both_sets_or_is_refused,
    an_intersection_keeps_the_shared_keys_or_is_refused,
    every_mismatch_is_named_and_changes_nothing,
}

in_every_store! { each_kind: a_union_loses_no_racing_insert }

fn like(filter: &impl Query, keys: std::ops::Range<u64>) -> Filter {
    with_keys(twin(filter), &ints(keys))
}

fn a_union_has_the_bits_of_both_sets_or_is_refused<S: Store>(case: Case) {
    for rate in RATES {
        let filter = S::hold(like(&case.overfilling(1800, rate), 0..1000));
        let merged = filter.union_with(&like(&*filter, 500..1500));
        if !case.can().merges {
            return assert!(matches!(merged, Err(Error::Unsupported { .. })), "{merged:?}");
        }
        merged.unwrap();
        assert_holds(&*filter, &ints(0..1500));
        let whole = Image::of(&like(&*filter, 0..1500));
        assert!(case.can().moves || Image::of(&*filter).bits(0) == whole.bits(0));
        assert_near(filter.estimate().unwrap().keys, 1500.0, 0.03);
        assert_near(filter.quick_estimate().unwrap().keys, 1500.0, 0.03);
        assert!(!filter.info().unwrap().overfull);

        filter.union_with(&like(&*filter, 1500..2500)).unwrap();
        assert_eq!(filter.info().unwrap().overfull, !case.can().grows);
    }
}

fn an_intersection_keeps_the_shared_keys_or_is_refused<S: Store>(case: Case) {
    let filter = S::hold(like(&case.filter(1000, EXACT), 0..1000));
    let merged = filter.intersect_with(&like(&*filter, 500..1500));
    if !case.can().merges || case.can().counts {
        return assert!(matches!(merged, Err(Error::Unsupported { .. })), "{merged:?}");
    }
    merged.unwrap();
    assert_holds(&*filter, &ints(500..1000));
    assert_eq!(hits(&*filter, &ints(0..2000)), 500);
}

fn every_mismatch_is_named_and_changes_nothing<S: Store>(case: Case) {
    if !case.can().merges {
        return;
    }
    let filter = S::hold(with_keys(case.filter(1000, 0.01), &ints(0..1000)));
    let before = Image::of(&*filter);
    let keys = if case.keys == KeyType::Int { KeyType::Bytes } else { KeyType::Int };
    let mut others = vec![
        ("key type", Case { keys, ..case }.filter(1000, 0.01)),
        ("seed", Case { keyed: !case.keyed, ..case }.filter(1000, 0.01)),
        ("rate", case.filter(1000, 0.010_001)),
        match case.options(1000, 0.01) {
            options if case.keyed => ("secret", Filter::from_options(&options).unwrap()),
            options => ("seed", Filter::from_options(&options.seed(1)).unwrap()),
        },
    ];
    others.extend((!case.can().grows).then(|| ("capacity", case.filter(1001, 0.01))));
    let kinds = Kind::ALL.iter().filter(|&&kind| kind != case.kind);
    others.extend(kinds.map(|&kind| ("kind", Case { kind, ..case }.filter(1000, 0.01))));
    for (difference, other) in others {
        let other = with_keys(other, &[5000]);
        for result in [filter.union_with(&other), filter.intersect_with(&other)] {
            let named = matches!(result, Err(Error::Mismatch { name, .. }) if name == difference);
            assert!(named, "{result:?} for another {difference}");
        }
    }
    assert_eq!(Image::of(&*filter), before);
}

fn a_union_loses_no_racing_insert<S: Store>(case: Case) {
    if !case.can().merges {
        return;
    }
    let filter = S::hold(case.filter(110_000, 1e-4));
    let other = like(&*filter, 90_000..100_000);
    race(2, |thread| {
        for batch in ints(0..90_000).chunks(300) {
            match thread {
                0 => filter.union_with(&other).unwrap(),
                _ => _ = filter.insert_many(batch).unwrap(),
            }
        }
    });
    assert_holds(&*filter, &ints(0..100_000));
}

#[test]
fn merging_a_filter_with_itself_keeps_its_keys() {
    for case in Case::each_kind().filter(|case| case.can().merges) {
        let filter = case.filled(1000, 0.01);
        filter.union_with(&filter).unwrap();
        assert_eq!(filter.intersect_with(&filter).is_ok(), !case.can().counts);
        assert_holds(&filter, &ints(0..1000));
    }
}

#[test]
fn classic_filters_of_one_size_in_bytes_but_other_geometry_are_refused() {
    let make = |bits, hashes| {
        // So overfull that every geometry has the same rate, and only the positions differ.
        Classic::with_geometry(bits, hashes, &Options::new().capacity(1_000_000)).unwrap()
    };
    for other in [make(1001, 3), make(1000, 4)] {
        let result = make(1000, 3).union_with(&other);
        assert!(matches!(result, Err(Error::Mismatch { name: "geometry", .. })), "{result:?}");
    }
}
