//! A static filter builds from any list.

use maybeset::Error;
use maybeset::prelude::*;

use crate::case::*;
use crate::image::Image;

#[test]
fn no_keys_make_a_filter_that_reports_none() {
    let filter = Static::new([""; 0], 0.5).unwrap();
    let file = FilterFile::hold(Image::of(&filter).load().unwrap());
    assert_eq!(hits(&filter, &ints(0..1000)) + hits(&*file, &ints(0..1000)), 0);
    assert!(!filter.contains("").unwrap());
    let estimate = filter.estimate().unwrap();
    assert_eq!((estimate.keys, estimate.rate), (0.0, 0.0));
}

#[test]
fn repeats_and_order_make_no_difference() {
    let image = |keys: &[u64]| Image::of(&Static::new(keys, 1e-6).unwrap());
    assert_eq!(image(&[1, 1, 2]), image(&[1, 2]));
    assert_holds(&image(&[1, 1, 2]).load().unwrap(), &[1, 2]);
    assert_eq!(image(&vec![7; 100_000]), image(&[7]));
    let mut keys = ints(0..20_000).repeat(3);
    keys.reverse();
    assert_eq!(image(&keys), image(&ints(0..20_000)));
}

#[test]
fn every_count_up_to_2000_builds_and_holds_its_keys() {
    let keys = ints(0..2000);
    for count in 0..=2000 {
        for keys_as in [KeyType::Bytes, KeyType::Int] {
            let rate = [0.5, 1e-2, 1e-6, 1e-18][count % 4];
            let options = Options::new().keys(keys_as).rate(rate).seed(count as u64);
            let filter = Static::from_options(&keys[..count], &options).unwrap();
            assert_holds(&filter, &keys[..count]);
            assert_eq!(filter.estimate().unwrap().keys, count as f64);
        }
    }
}

#[test]
fn every_width_of_fingerprint_holds_its_keys() {
    for bits in 1..60 {
        let (filter, keys) =
            (Case::of(Kind::Static).filled(3000, 0.5f64.powi(bits)), ints(0..3000));
        // The widest are rounded up.
        let width = filter.info().unwrap().fingerprint_bits.unwrap() as i32;
        assert!(width == bits || bits > 57 && width > bits, "{width} bits, not {bits}");
        assert_holds(&filter, &keys);
        assert!(keys.iter().all(|key| filter.contains(key).unwrap()));
    }
}

#[test]
fn a_builder_takes_batches_and_goes_on_after_an_invalid_key() {
    let options = Options::new().keys(KeyType::Int).rate(EXACT);
    let mut builder = Static::from_options([5000], &options).unwrap().builder();
    builder.extend(0..600).unwrap();
    let result = builder.extend(["600", "x", "6000"]);
    assert!(matches!(result, Err(Error::NotAnInteger { index: 1, .. })), "{result:?}");
    builder.extend(601..1000).unwrap();
    let whole = Static::from_options(0..1000, &options).unwrap();
    assert_eq!(Image::of(&builder.finish().unwrap()), Image::of(&whole));
}

#[test]
fn it_takes_no_capacity() {
    let result = Static::from_options([1], &Options::new().capacity(10));
    assert!(matches!(result, Err(Error::Invalid { name: "capacity", .. })), "{result:?}");
}

#[test]
fn a_file_refuses_keys_before_acting_on_them() {
    let file = FilterFile::hold(Case::of(Kind::Static).filled(100, EXACT));
    let result = file.insert_after(&[500], |_| -> Result<(), Error> { panic!("acted") });
    assert!(matches!(result, Err(Error::Unsupported { .. })), "{result:?}");
}

#[test]
fn lookups_during_rebuilds_see_the_keys_of_every_version() {
    let case = Case::of(Kind::Static);
    let file = FilterFile::hold(case.filled(1000, 1e-6));
    crate::threads::read_during(&*file, &ints(0..1000), || {
        (1..=20).for_each(|version| case.filled(1000 * version, 1e-6).save(file.path()).unwrap());
    });
    assert_holds(&*file, &ints(0..20_000));
}
