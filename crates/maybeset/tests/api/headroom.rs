//! Room for more keys than were counted.

use std::time::Duration;

use maybeset::prelude::*;

fn capacity(options: &Options) -> u64 {
    Filter::from_options(options).unwrap().info().unwrap().capacity
}

#[test]
fn headroom_multiplies_the_capacity_and_rounds_up() {
    for (keys, factor, expected) in [(100, 1.1, 110), (100, 1.0, 100), (3, 1.5, 5), (7, 1e3, 7000)]
    {
        assert_eq!(capacity(&Options::new().capacity(keys).headroom(factor)), expected);
        assert_eq!(capacity(&Options::new().headroom(factor).sized_for(keys)), expected);
    }
    let options = Options::new().capacity(100).headroom(2.0);
    assert_eq!(Classic::with_geometry(4096, 3, &options).unwrap().info().unwrap().capacity, 200);
}

#[test]
fn counted_keys_get_a_fifth_more_unless_the_kind_is_static_or_grows() {
    let counted = Options::new().sized_for(1000);
    for kind in [Kind::Bloom, Kind::Classic, Kind::Counting, Kind::Cuckoo] {
        assert_eq!(capacity(&counted.clone().kind(kind)), 1200);
    }
    assert_eq!(capacity(&counted.clone().kind(Kind::Scalable)), 1000);
    assert_eq!(capacity(&counted.clone().window(Duration::from_secs(1))), 1000);
    assert_eq!(Static::from_options(0..1000, &counted).unwrap().info().unwrap().capacity, 1000);
    assert_eq!(capacity(&counted.capacity(1000)), 1000);
}

#[test]
fn a_filter_agrees_with_the_options_that_made_it() {
    let options = Options::new().capacity(100).headroom(2.0);
    let filter = Bloom::from_options(&options).unwrap();
    filter.expect(&options).unwrap();
    let error = filter.expect(&options.headroom(3.0)).unwrap_err();
    assert_eq!(error.to_string(), "capacity differs: it is 200, not 300");
}

#[test]
fn a_senseless_headroom_is_refused_with_the_valid_range() {
    let refusal = |options: Options| options.validate().unwrap_err().to_string();
    for factor in [0.0, 0.99, -1.0, 1001.0, f64::NAN, f64::INFINITY] {
        assert!(refusal(Options::new().headroom(factor)).contains("1 to 1000"), "{factor}");
    }
    assert!(refusal(Options::new().capacity(10u64.pow(13)).headroom(2.0)).contains("10^13"));
    assert!(refusal(Options::new().kind(Kind::Static).headroom(2.0)).contains("static"));
}
