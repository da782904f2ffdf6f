//! The space that filters take, from the promised figures to arrays past 32-bit arithmetic.

use std::f64::consts::LN_2;
use std::io::{self, Write};

use maybeset::Error;
use maybeset::integration::sharded::{STRING_BYTES, ShardedSpec};
use maybeset::prelude::*;

use crate::case::*;

fn textbook_bits(keys: u64, rate: f64) -> f64 {
    -(keys as f64) * rate.ln() / (LN_2 * LN_2)
}

#[test]
fn classic_is_the_textbook_size_enlarged_for_a_whole_number_of_hashes() {
    for (keys, rate, bits, hashes) in
        [(1_000_000, 0.01, 9_592_955, 7), (10_000_000, 0.001, 143_776_394, 10)]
    {
        let filter = Classic::new(keys, rate).unwrap();
        assert_eq!((filter.bits(), filter.hashes()), (bits, hashes));
    }
}

#[test]
fn classic_holds_2_to_the_26_keys_at_a_thousandth() {
    const KEYS: u64 = 1 << 26;
    let filter = Classic::from_options(&Case::of(Kind::Classic).options(KEYS, 0.001)).unwrap();
    assert_eq!(filter.hashes(), 10);
    assert_near(filter.bits() as f64, textbook_bits(KEYS, 0.001), 1e-5);
    for start in (0..KEYS).step_by(1 << 20) {
        filter.insert_parallel(&ints(start..start + (1 << 20))).unwrap();
    }
    assert_holds(&filter, &(0..KEYS).step_by(101).collect::<Vec<_>>());
    assert_near(hits(&filter, &ints(KEYS..KEYS + 4_000_000)) as f64, 4000.0, 0.065);
    assert_near(filter.estimate().unwrap().keys, KEYS as f64, 0.001);
}

#[test]
fn classic_takes_an_explicit_geometry() {
    for (bits, hashes) in [(1, 1), (63, 2), (513, 128), (100_003, 5)] {
        let filter = Classic::with_geometry(bits, hashes, &Options::new()).unwrap();
        filter.insert_many(&ints(0..1000)).unwrap();
        let copy = Classic::from_bytes(&crate::image::Image::of(&filter).0).unwrap();
        assert_eq!((copy.bits(), copy.hashes()), (bits, hashes));
        assert_holds(&copy, &ints(0..1000));
    }
    for (bits, hashes) in [(0, 1), (u64::MAX, 1), (64, 0), (64, 129)] {
        let result = Classic::with_geometry(bits, hashes, &Options::new());
        assert!(matches!(result, Err(Error::Invalid { .. })), "{result:?}");
    }
}

#[test]
fn bloom_takes_at_most_15_percent_more_than_the_textbook() {
    for keys in [10_000, 12_345, 100_000, 830_000, 10_000_000] {
        for step in 0..=60 {
            let rate = 0.03 * (1e-9f64 / 0.03).powf(f64::from(step) / 60.0);
            let bits = 8 * Bloom::new(keys, rate).unwrap().info().unwrap().bytes;
            let ratio = bits as f64 / textbook_bits(keys, rate);
            assert!((1.0..=1.15).contains(&ratio), "{ratio} for {keys} keys at {rate}");
        }
    }
}

/// The bits for each of a million keys.
fn bits_a_key(filter: &impl Query) -> f64 {
    let bits = 8.0 * filter.info().unwrap().bytes as f64 / 1e6;
    println!("{bits} bits a key");
    bits
}

#[test]
fn counting_takes_at_most_4_point_6_times_the_textbook() {
    for step in 0..=60 {
        let rate = 0.03 * (1e-9f64 / 0.03).powf(f64::from(step) / 60.0);
        let ratio = bits_a_key(&Counting::new(1_000_000, rate).unwrap()) / textbook_bits(1, rate);
        assert!((4.0..=4.6).contains(&ratio), "{ratio} at {rate}");
    }
}

#[test]
fn cuckoo_takes_at_most_13_point_8_bits_a_key_at_a_thousandth() {
    let filter = Case::of(Kind::Cuckoo).filled(1_000_000, 1e-3);
    assert!(bits_a_key(&filter) <= 13.8);
    assert!(hits(&filter, &ints(1_000_000..5_000_000)) <= 4000);
    // Its table is not rounded to a power of two.
    for capacity in (1_000_000..2_100_000).step_by(50_000) {
        let bits = bits_a_key(&Cuckoo::new(capacity, 1e-3).unwrap()) * 1e6 / capacity as f64;
        assert!(bits <= 13.8, "{bits} for {capacity} keys");
    }
}

#[test]
fn static_takes_at_most_1_point_14_bits_a_key_for_each_halving_of_the_rate() {
    for (rate, halvings) in [(1e-2, 7.0), (1.0 / 256.0, 8.0), (1e-3, 10.0), (1e-6, 20.0)] {
        let filter = Case::of(Kind::Static).filled(1_000_000, rate);
        assert!((halvings..=1.14 * halvings).contains(&bits_a_key(&filter)), "at {rate}");
        assert_holds(&filter, &ints(0..1_000_000));
    }
}

/// Grows a filter at 1% until a layer fills with over 1,000 times its first capacity in all.
fn assert_19_bits_a_key_after_growth(start: u64) {
    let filter = Case::of(Kind::Scalable).filter(start, 0.01);
    let mut stored = 0;
    loop {
        let (bytes, end) = (filter.info().unwrap().bytes, stored + 1 + stored / 2000);
        filter.insert_many(&ints(stored..end)).unwrap();
        if stored >= 1000 * start && filter.info().unwrap().bytes > bytes {
            let bits = 8.0 * bytes as f64 / stored as f64;
            println!("{bits:.2} bits a key for {stored} keys, from {start}");
            return assert!(bits <= 19.0);
        }
        stored = end;
    }
}

#[test]
fn scalable_takes_at_most_19_bits_a_key_after_growing_a_thousandfold() {
    [3, 10, 30, 100, 1000, 4000].into_iter().for_each(assert_19_bits_a_key_after_growth);
}

/// Notes where the set bits of a one-layer filter are as it is written, without keeping it.
struct SetBits {
    layer: std::ops::Range<u64>,
    written: u64,
    positions: Vec<u64>,
}

impl SetBits {
    fn of(filter: &impl Query) -> Vec<u64> {
        let layer = 4096..4096 + filter.info().unwrap().bytes;
        let mut sink = Self { layer, written: 0, positions: Vec::new() };
        filter.write_to(&mut sink).unwrap();
        sink.positions
    }
}

impl Write for SetBits {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let page = &bytes[..bytes.len().min(4096)];
        if page != &[0; 4096][..page.len()] {
            for (at, byte) in (self.written..).zip(page).filter(|(at, _)| self.layer.contains(at)) {
                let set = (0..8).filter(|bit| byte >> bit & 1 == 1);
                self.positions.extend(set.map(|bit| 8 * (at - self.layer.start) + bit));
            }
        }
        self.written += page.len() as u64;
        Ok(page.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn keys_spread_over_more_than_2_to_the_33_bits() {
    // Each key may cost a huge page, so there are few.
    const KEYS: u64 = 150;
    let classic = Classic::with_geometry(3 << 32, 1, &Options::new()).unwrap();
    for filter in [Filter::Classic(classic), Case::of(Kind::Bloom).filter(1_270_000_000, 0.01)] {
        let bits = 8 * filter.info().unwrap().bytes;
        assert_near(bits as f64, (3u64 << 32) as f64, 0.1);
        filter.insert_many(&ints(0..KEYS)).unwrap();
        assert!((0..KEYS).all(|key| filter.contains(key).unwrap()));
        assert_near(filter.quick_estimate().unwrap().keys, KEYS as f64, 0.01);

        let positions = SetBits::of(&filter);
        let share = |pick: &dyn Fn(u64) -> bool| {
            positions.iter().filter(|&&at| pick(at)).count() as f64 / positions.len() as f64
        };
        for third in 0..3 {
            assert_near(share(&|at| at * 3 / bits == third), 1.0 / 3.0, 0.4);
            // A 32-bit hash stretched over the classic filter would reach every third bit only.
            assert_near(share(&|at| at % 3 == third), 1.0 / 3.0, 0.4);
        }
    }
}

/// Of a filter just past 2^33 bits, 32-bit arithmetic would reach only the first half.
fn assert_both_halves_are_used(filter: Filter) {
    let bits = 8 * filter.info().unwrap().bytes;
    assert!(bits > 1 << 33, "{bits}");
    filter.insert_many(&ints(0..40)).unwrap();
    assert_holds(&filter, &ints(0..40));
    let halves: Vec<bool> = SetBits::of(&filter).iter().map(|&at| at > bits / 2).collect();
    assert_near(count(&halves) as f64 / halves.len() as f64, 0.5, 0.6);
}

#[test]
fn counters_spread_over_more_than_2_to_the_33_bits() {
    assert_both_halves_are_used(Case::of(Kind::Counting).filter(215_000_000, 0.01));
}

#[test]
fn fingerprints_spread_over_more_than_2_to_the_33_bits() {
    assert_both_halves_are_used(Case::of(Kind::Cuckoo).filter(830_000_000, 0.01));
}

/// A sharded spec tells where the probes fall without any memory for the bits.
#[test]
fn every_probe_spreads_over_the_blocks_of_a_trillion_keys() {
    let options = Options::new().capacity(1_000_000_000_000).rate(1e-6);
    let spec = ShardedSpec::new(&options).unwrap();
    let layer = spec.blank().unwrap().layers[0].0;
    let (digests, _) = spec.digests(maybeset::Keys::Unsigned(&ints(0..2000))).unwrap();
    assert!(layer.probes() > 1);
    for number in 0..layer.probes() {
        let probes = spec.probes(&layer, digests.iter().copied(), number..number + 1);
        let mut quarters = [0.0; 4];
        for probe in probes.iter() {
            let byte = probes.strings[probe.string] * STRING_BYTES + probe.offset as u64;
            quarters[(4 * byte / layer.bytes()) as usize] += 1.0;
        }
        quarters.into_iter().for_each(|found| assert_near(found, 500.0, 0.2));
    }
}

#[test]
fn an_estimate_from_more_than_2_to_the_33_set_bits_is_in_range() {
    let (bits, hashes) = (1 << 44, 7);
    let estimate = maybeset::Estimate::of_classic(bits / 2, bits, hashes);
    assert_near(estimate.keys, bits as f64 * LN_2 / hashes as f64, 1e-9);
    assert_near(estimate.rate, 1.0 / 128.0, 1e-9);
}
