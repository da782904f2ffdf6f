//! Plans, against the filters that they describe.

use std::time::{Duration, UNIX_EPOCH};

use maybeset::prelude::*;
use maybeset::{Error, Needs, Plan};

use crate::case::attainable;

const WINDOW: Duration = Duration::from_secs(3600);

fn options(kind: Kind, capacity: u64, rate: f64) -> Options {
    Options::new().kind(kind).capacity(capacity).rate(if rate > 0.0 {
        attainable(kind, rate)
    } else {
        rate
    })
}

/// A filter that has been given `count` keys; a window, that many in each of three windows.
fn built(options: &Options, count: u64) -> Result<Filter, Error> {
    let keys =
        |range: std::ops::Range<u64>| range.map(|n| format!("k{n}.test")).collect::<Vec<_>>();
    match Plan::new(options)?.kind {
        Kind::Static => Static::from_options(keys(0..count), &options.clone().sized_for(count))
            .map(Filter::Static),
        Kind::Window => {
            let filter = Filter::from_options(&options.clone().window(WINDOW).caller_time())?;
            for quarter in 0..12 {
                filter.advance_to(UNIX_EPOCH + WINDOW / 4 * quarter as u32)?;
                let first = quarter * count;
                filter.insert_many(&keys(first..first + count.div_ceil(4)))?;
            }
            Ok(filter)
        }
        _ => {
            let filter = Filter::from_options(options)?;
            filter.insert_many(&keys(0..count)).map(|_| filter)
        }
    }
}

#[test]
fn a_planned_size_is_the_built_filter_s() {
    for &kind in Kind::ALL {
        for capacity in [1, 10, 999, 20_000] {
            for rate in [0.3, 1e-2, 1e-6, 1e-15] {
                for rule in [MatchRule::Exact, MatchRule::Domain, MatchRule::Phrase] {
                    let options = options(kind, capacity, rate).match_rule(rule);
                    let plan = Plan::new(&options).unwrap();
                    let info = built(&options, capacity).unwrap().info().unwrap();
                    assert_eq!(
                        (plan.bytes, plan.capacity),
                        (info.bytes, info.capacity),
                        "{info:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn headroom_and_counter_bits_are_counted() {
    let options = Options::new().capacity(1000).headroom(1.5).counter_bits(8);
    let plan = Plan::new(&options).unwrap();
    assert_eq!((plan.kind, plan.expected_keys, plan.capacity), (Kind::Counting, 1000, 1500));
    assert_eq!(plan.bytes, built(&options, 0).unwrap().info().unwrap().bytes);
}

#[test]
fn a_forecast_is_what_happens_when_the_count_was_too_low() {
    let absent: Vec<u64> = (0..2_000_000).collect();
    for &kind in Kind::ALL {
        let options = options(kind, 20_000, 0.01);
        let plan = Plan::new(&options).unwrap();
        for count in [20_000, 40_000, 200_000] {
            let (Some(forecast), filter) = (plan.forecast(count), built(&options, count)) else {
                assert!(built(&options, count).unwrap_err().to_string().contains("is full"));
                assert!(kind == Kind::Cuckoo && count > 20_000);
                continue;
            };
            let filter = filter.unwrap();
            let hits = filter.contains_many(&absent).unwrap().iter().filter(|&&hit| hit).count();
            let ratio = hits as f64 / absent.len() as f64 / forecast.rate;
            let noise = if kind == Kind::Elastic { 4.0 / (hits as f64).sqrt() } else { 0.15 };
            assert!((ratio - 1.0).abs() < noise, "{kind} with {count}: {ratio}");
            assert_eq!(filter.info().unwrap().bytes, forecast.bytes, "{kind} with {count}");
            assert!(!kind.grows() || forecast.rate <= 0.01);
        }
    }
}

#[test]
fn the_textbook_numbers_are_the_textbook_s() {
    let plan = Plan::new(&options(Kind::Classic, 1_000_000, 0.01)).unwrap();
    let textbook = plan.textbook();
    assert_eq!((textbook.bits, textbook.hashes, plan.hashes), (9_585_059, 7, Some(7)));
    assert!((textbook.rate - 0.010_039_2).abs() < 1e-7, "{textbook:?}");
}

#[test]
fn memory_and_a_rate_give_the_most_keys_that_fit() {
    for &kind in Kind::ALL {
        for bytes in [if kind == Kind::Elastic { 1 << 16 } else { 4096 }, 1 << 20, 1 << 30] {
            let plan = Plan::within(bytes, &Options::new().kind(kind).rate(1e-4)).unwrap();
            assert!(plan.bytes <= bytes, "{plan:?}");
            let one_more = Plan::new(&options(kind, plan.capacity + 1, 1e-4)).unwrap();
            assert!(one_more.bytes > bytes, "{one_more:?}");
        }
    }
}

#[test]
fn memory_and_a_capacity_give_a_rate_as_low_as_any_that_fits() {
    for &kind in Kind::ALL {
        // At 4e-4 a bloom is smaller than at some higher rates.
        for rate in [0.05, 4e-4, 1e-7, 1e-18] {
            let bytes = Plan::new(&options(kind, 1_000_000, rate)).unwrap().bytes;
            let plan = Plan::within(bytes, &Options::new().kind(kind).capacity(1_000_000)).unwrap();
            assert!(
                plan.bytes <= bytes && plan.rate <= attainable(kind, rate),
                "{plan:?} for {rate}"
            );
            assert_eq!(format!("{:.2e}", plan.rate).parse(), Ok(plan.rate));
        }
    }
}

#[test]
fn sizes_rise_with_capacity_up_to_a_trillion_keys() {
    for &kind in Kind::ALL {
        let most = if kind == Kind::Static { 9 } else { 12 };
        for power in 6..=most {
            let plan = Plan::new(&options(kind, 10u64.pow(power), 1e-6)).unwrap();
            let bits_per_key = 8.0 * plan.bytes as f64 / plan.expected_keys as f64;
            let each = if kind == Kind::Counting { bits_per_key / 4.0 } else { bits_per_key };
            assert!((20.0..50.0).contains(&each), "{plan:?}");
            assert!(plan.forecast(plan.expected_keys).unwrap().rate <= 1.0001e-6, "{plan:?}");
            assert!(plan.forecast(u64::MAX).is_none_or(|forecast| forecast.rate > 0.99));
        }
    }
}

#[test]
fn degenerate_input_is_refused_with_the_valid_range() {
    let says = |plan: Result<Plan, Error>, words: &str| {
        let message = plan.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    };
    for &kind in Kind::ALL {
        for capacity in [0, 10u64.pow(18)] {
            says(Plan::new(&options(kind, capacity, 0.01)), "1 to 10^13");
            says(
                Plan::within(1 << 20, &Options::new().kind(kind).capacity(capacity)),
                "1 to 10^13",
            );
        }
        for rate in [0.0, 1.0, 2.0, -1.0, f64::NAN] {
            says(Plan::new(&options(kind, 100, rate)), "below 1");
            says(Plan::within(1 << 20, &Options::new().kind(kind).rate(rate)), "below 1");
        }
        says(Plan::within(0, &Options::new().kind(kind)), "expected at least");
        says(Plan::within(1000, &options(kind, 1_000_000, 0.01)), "expected at least");
    }
    says(Plan::new(&options(Kind::Static, 4_000_000_000, 0.01)), "3 x 10^9");
}

#[test]
fn needs_pick_a_kind_that_meets_them() {
    let asked = Options::new().capacity(1000);
    for (needs, kind) in [
        (Needs::new(), Kind::Bloom),
        (Needs::new().deletes(), Kind::Cuckoo),
        (Needs::new().unknown_count(), Kind::Elastic),
        (Needs::new().deletes().unknown_count(), Kind::Elastic),
        (Needs::new().expiry(WINDOW).unknown_count(), Kind::Window),
        (Needs::new().fixed_list().unknown_count(), Kind::Static),
    ] {
        let advice = needs.untrusted_keys().recommend(&asked).unwrap();
        let info = built(&advice.options, 10).unwrap().info().unwrap();
        assert_eq!((advice.kind, info.kind, info.hash), (kind, kind, "keyed"));
    }
    let exacting = Options::new().rate(1e-15);
    assert_eq!(Needs::new().unknown_count().recommend(&exacting).unwrap().kind, Kind::Scalable);
    let huge = Options::new().capacity(10u64.pow(10));
    assert_eq!(Needs::new().fixed_list().recommend(&huge).unwrap().kind, Kind::Bloom);
}

#[test]
fn needs_that_conflict_are_named() {
    for (needs, names) in [
        (Needs::new().deletes().expiry(WINDOW), "deletes, expiry"),
        (Needs::new().fixed_list().deletes(), "a fixed list, deletes"),
        (Needs::new().fixed_list().expiry(WINDOW), "a fixed list, expiry"),
    ] {
        assert!(needs.recommend(&Options::new()).unwrap_err().to_string().contains(names));
    }
}
