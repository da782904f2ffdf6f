//! Measured rates against error models that are worked out here, apart from the crate's own.
//!
//! Each count of false positives is bounded on both sides: a hash that is weak on structured keys
//! can be too good on one set as easily as too bad on another.

use std::collections::BTreeSet;
use std::ops::Range;

use maybeset::Plan;
use maybeset::prelude::*;

use crate::case::*;
use crate::image::{BYTES, FILL, GEOMETRY, Image, PARAMETERS, RATE, entry};

/// Standard deviations of sampling noise that are allowed.
const SIGMAS: f64 = 4.0;

/// How far one filter of some thousands of blocks may lie from the mean of all such filters.
const SCATTER: f64 = 0.03;

/// The rate of blocks of eight 64-bit lanes, when the probes that land in each are Poisson.
fn blocked_rate(blocks: f64, probes: f64, keys: f64) -> f64 {
    let load = keys * probes / blocks;
    let (mut chance, mut passes) = ((-load).exp(), 0.0);
    for landed in 1..1000 {
        chance *= load / f64::from(landed);
        passes += chance * (1.0 - (63.0f64 / 64.0).powi(landed)).powi(8);
    }
    passes.powf(probes)
}

/// The rate of a filter of this geometry with `keys` stored.
pub fn model(kind: Kind, image: &Image, keys: u64) -> f64 {
    let word = |layer, word| image.word(entry(layer, word)) as f64;
    let blocked =
        |layer, keys| blocked_rate(word(layer, BYTES) / 64.0, word(layer, GEOMETRY), keys);
    match kind {
        Kind::Bloom => blocked(0, keys as f64),
        Kind::Classic => {
            let (bits, hashes) = (word(0, GEOMETRY), word(0, GEOMETRY + 1));
            (1.0 - (-hashes * keys as f64 / bits).exp()).powf(hashes)
        }
        Kind::Counting => {
            let counters = 8.0 * word(0, BYTES) / image.word(PARAMETERS) as f64;
            blocked_rate(counters / 512.0, word(0, GEOMETRY), keys as f64)
        }
        Kind::Cuckoo => {
            // Each stored key is in one of an absent key's two buckets, with its fingerprint, or not.
            let (buckets, fingerprints) = (word(0, GEOMETRY), word(0, GEOMETRY + 1).exp2() - 1.0);
            1.0 - (1.0 - 2.0 / buckets / fingerprints).powf(keys as f64)
        }
        Kind::Static => f64::from_bits(image.word(RATE)).log2().floor().exp2(),
        Kind::Scalable | Kind::Window => {
            let layers = 0..image.layers();
            1.0 - layers.map(|layer| 1.0 - blocked(layer, word(layer, FILL))).product::<f64>()
        }
        _ => panic!("state the error model of {kind}"),
    }
}

/// A family of distinct keys, by their numbers below 2^22.
#[derive(Clone, Copy, Debug)]
enum Keys {
    Stride(u64),
    /// The number's bits in reverse, so that only the high bits differ.
    Reversed,
    /// The number in both halves of the word, which cancel if they are folded together.
    Doubled,
    Negative,
    Urls,
    Padded,
}

impl Keys {
    fn int(self, number: u64) -> u64 {
        match self {
            Self::Stride(stride) => number * stride,
            Self::Reversed => number.reverse_bits(),
            Self::Doubled => number << 32 | number,
            Self::Negative => !number,
            Self::Urls | Self::Padded => unreachable!("{self:?} are text"),
        }
    }

    fn text(self, n: u64) -> String {
        match self {
            Self::Urls => {
                format!("https://shop{}.example.com/items/{}?page={}", n % 50, n / 500, n / 50 % 10)
            }
            _ => format!("{n:012}"),
        }
    }

    /// Gives an empty filter of any kind the first `stored` keys.
    fn fill(self, empty: Filter, stored: u64) -> Filter {
        match self {
            Self::Urls | Self::Padded => {
                with_keys(empty, &Vec::from_iter((0..stored).map(|n| self.text(n))))
            }
            _ => with_keys(empty, &Vec::from_iter((0..stored).map(|n| self.int(n)))),
        }
    }

    /// Inserts the keys or looks them up, and counts the answers that are `true`.
    fn run(self, filter: &Filter, numbers: Range<u64>, insert: bool) -> u64 {
        fn answer<K: maybeset::Key>(filter: &Filter, keys: Vec<K>, insert: bool) -> u64 {
            let answers =
                if insert { filter.insert_many(&keys) } else { filter.contains_many(&keys) };
            count(&answers.unwrap()) as u64
        }
        let batch = |start: u64| {
            let numbers = start..numbers.end.min(start + 8192);
            match self {
                Self::Urls | Self::Padded => {
                    answer(filter, numbers.map(|n| self.text(n)).collect(), insert)
                }
                _ => answer(filter, numbers.map(|n| self.int(n)).collect(), insert),
            }
        };
        numbers.clone().step_by(8192).map(batch).sum()
    }

    fn insert(self, filter: &Filter, numbers: Range<u64>) {
        self.run(filter, numbers, true);
    }

    fn hits(self, filter: &Filter, numbers: Range<u64>) -> f64 {
        self.run(filter, numbers, false) as f64
    }
}

const SEQUENTIAL: Keys = Keys::Stride(1);

#[track_caller]
pub fn assert_hits(hits: f64, expected: f64, scatter: f64) {
    println!("  {hits} hits, {expected:.0} expected: {:.3}", hits / expected);
    let allowed = SIGMAS * expected.max(1.0).sqrt() + scatter * expected;
    assert!((hits - expected).abs() <= allowed, "{hits} hits, not {expected:.0} ± {allowed:.0}");
}

/// Stores the first `stored` keys, and checks the rate on enough others for 5,000 hits. Gives the
/// measured rate as a multiple of the model's.
fn assert_follows_model(empty: Filter, keys: Keys, stored: u64) -> f64 {
    let filter = &keys.fill(empty, stored);
    assert_eq!(keys.hits(filter, 0..stored), stored as f64, "false negatives");
    let info = filter.info().unwrap();
    print!("  {keys:?} with {} at {:e}:", info.hash, info.rate);
    let rate = model(info.kind, &Image::of(filter), stored);
    assert!(info.overfull || rate <= info.rate, "the model gives {rate}");
    let lookups = (5000.0 / rate) as u64;
    let hits = keys.hits(filter, stored..stored + lookups);
    assert_hits(hits, 5000.0, SCATTER);
    assert_near(filter.estimate().unwrap().rate, rate, 2.0 * SCATTER);
    assert_near(filter.quick_estimate().unwrap().rate, rate, SCATTER);
    hits / 5000.0
}

/// A filter whose rate is near 1% with 210,000 keys.
fn sampled_filter(case: Case) -> Filter {
    match case.kind {
        // It has spent about a quarter of its rate by its third layer.
        Kind::Scalable => case.filter_for(210_000, 0.04),
        // One generation has a fifth of the rate, and these keys overflow into a second layer.
        Kind::Window => case.filter(700_000, 0.07),
        _ => case.filter(210_000, 0.01),
    }
}

#[test]
fn structured_integers_meet_the_model() {
    let powers_of_two = [0, 1, 3, 8, 12, 16, 24, 32, 42].map(|power| Keys::Stride(1 << power));
    let powers_of_ten = [1, 3, 6, 9, 12].map(|power| Keys::Stride(10u64.pow(power)));
    let others = [Keys::Reversed, Keys::Doubled, Keys::Negative];
    let families = [&powers_of_two[..], &powers_of_ten, &others].concat();
    for case in Case::each_sampled() {
        let ratio = |&keys| assert_follows_model(sampled_filter(case), keys, 210_000);
        let mean = families.iter().map(ratio).sum::<f64>() / families.len() as f64;
        // The mean of so many is steady enough to show a hash that is slightly worse on all.
        assert_near(mean, 1.0, 0.025);
    }
}

#[test]
fn every_hash_and_key_type_meets_the_model() {
    for case in Case::all().filter(|case| !case.can().moves) {
        for keys in [SEQUENTIAL, Keys::Stride(1_000_000_000)] {
            assert_follows_model(sampled_filter(case), keys, 210_000);
        }
    }
}

#[test]
fn similar_text_meets_the_model() {
    for case in Case::each_sampled().map(|case| Case { keys: KeyType::Bytes, ..case }) {
        for keys in [Keys::Urls, Keys::Padded] {
            assert_follows_model(sampled_filter(case), keys, 210_000);
        }
    }
}

#[test]
fn layouts_for_rates_too_low_to_sample_meet_the_model_when_overfilled() {
    for case in Case::each_sampled().filter(|case| case.can().overfills()) {
        let (mut probes, mut hashes) = (BTreeSet::new(), BTreeSet::new());
        let families = [SEQUENTIAL, Keys::Stride(1 << 32), Keys::Reversed].into_iter().cycle();
        for (rate, keys) in [1e-4, 1e-6, 1e-9, 1e-12, 1e-14, 1e-16, 1e-18].into_iter().zip(families)
        {
            let filter = case.filter(100_000, rate);
            let image = Image::of(&filter);
            assert!(model(case.kind, &image, 100_000) <= rate);
            let mut loads = (100_000..).step_by(5000);
            let stored = loads.find(|&keys| model(case.kind, &image, keys) > 5e-3).unwrap();
            hashes.insert(filter.info().unwrap().hash);
            assert_follows_model(filter, keys, stored);
            probes.insert(image.word(entry(0, GEOMETRY)));
        }
        assert_eq!(Vec::from_iter(hashes), ["fast128", "fast64"]);
        if case.kind == Kind::Bloom {
            assert!((2..=6).all(|count| probes.contains(&count)), "only {probes:?} are tested");
        }
    }
}

#[test]
fn the_probe_counts_that_only_late_layers_use_meet_the_model() {
    let empty = Image::of(&Case::of(Kind::Bloom).filter(100_000, 1e-18));
    for probes in 7..=12 {
        let image = empty.forged(&[(entry(0, GEOMETRY), probes)]);
        let mut loads = (100_000..).step_by(5000);
        let stored = loads.find(|&keys| model(Kind::Bloom, &image, keys) > 5e-3).unwrap();
        let filter = image.load().unwrap();
        assert_follows_model(filter, SEQUENTIAL, stored);
    }
}

#[test]
fn a_bloom_of_many_segments_meets_the_model() {
    let filter = Case::of(Kind::Bloom).filter(2_000_000, 1e-4);
    let image = Image::of(&filter);
    assert!(image.word(entry(0, GEOMETRY)) > 1 && image.word(entry(0, GEOMETRY + 1)) > 1);
    assert_follows_model(filter, SEQUENTIAL, 3_000_000);
}

#[test]
fn tiny_filters_meet_their_rate_on_average() {
    const LOOKUPS: u64 = 8000;
    const SEEDS: u64 = 300;
    for case in Case::each_sampled() {
        for capacity in [1, 2, 5, 10, 100] {
            let (mut hits, mut expected) = (0.0, 0.0);
            for seed in 0..SEEDS {
                let filter = SEQUENTIAL.fill(case.seeded(capacity, 1e-4, seed), capacity);
                hits += SEQUENTIAL.hits(&filter, capacity..capacity + LOOKUPS);
                expected += filter.estimate().unwrap().rate * LOOKUPS as f64;
            }
            // The rate that the bits imply is free of sampling noise, and the hits confirm it.
            assert!(expected <= 1e-4 * (SEEDS * LOOKUPS) as f64, "{expected} for {capacity} keys");
            assert_hits(hits, expected, 0.0);
        }
    }
}

/// The rates that the bits of full filters imply, one for each seed.
fn implied_rates(options: &Options, capacity: u64, seeds: u64) -> Vec<f64> {
    let rate = |seed| {
        let filter = Filter::from_options(&options.clone().seed(capacity << 32 | seed)).unwrap();
        SEQUENTIAL.fill(filter, capacity).estimate().unwrap().rate
    };
    (0..seeds).map(rate).collect()
}

/// Rounding up to whole blocks hides a size that is too small, except at the capacities that just
/// fill them.
#[test]
fn a_bloom_of_any_tiny_capacity_seldom_misses_its_rate() {
    const SEEDS: u64 = 30;
    let mut misses = 0;
    for capacity in 1..=200 {
        let rates = implied_rates(&Case::of(Kind::Bloom).options(capacity, 1e-4), capacity, SEEDS);
        let mean = rates.iter().sum::<f64>() / SEEDS as f64;
        assert!(mean <= 1e-4, "{mean} for {capacity} keys");
        misses += rates.iter().filter(|&&rate| rate > 1e-4).count();
    }
    assert!(misses <= 30, "{misses} of 6000");
}

#[test]
fn tiny_shards_meet_the_rate_though_their_shares_are_uneven() {
    for capacity in (1..=100).map(|share| 64 * share) {
        let options = Case::of(Kind::Bloom).options(capacity, EXACT).shards(64);
        let mean = implied_rates(&options, capacity, 5).iter().sum::<f64>() / 5.0;
        assert!(mean <= EXACT, "{mean} for {capacity} keys");
    }
}

#[test]
fn the_rate_has_no_floor() {
    for case in Case::each_sampled() {
        for rate in [1e-2, 1e-3, 1e-4, 1e-5, 1e-6] {
            let filter = SEQUENTIAL.fill(case.filter(10_000, rate), 10_000);
            let implied = filter.estimate().unwrap().rate;
            // A classic filter has no margin, so half of them are a little above their mean.
            let margin = if case.kind == Kind::Classic { 1.1 } else { 1.0 };
            assert!(implied <= rate * margin, "{implied} at {rate}");
            let lookups = (3000.0 / rate).min(if rate < 1e-5 { 1e7 } else { 3e6 });
            let hits = SEQUENTIAL.hits(&filter, 10_000..10_000 + lookups as u64);
            assert_hits(hits, implied * lookups, 0.0);
        }
    }
}

#[test]
fn a_growing_filter_meets_its_rate_at_every_layer_boundary() {
    const ABSENT: Range<u64> = 1 << 40..(1 << 40) + 200_000;
    for case in Case::each_sampled().filter(|case| case.can().grows) {
        for start in [10, 100] {
            let filter = case.filter(start, 0.01);
            let (mut stored, mut layers, mut rate) = (0, 1, 0.0);
            while stored < 1_000_000 {
                let end = stored + 1 + stored / 200;
                SEQUENTIAL.insert(&filter, stored..end);
                stored = end;
                if filter.info().unwrap().layers > layers {
                    layers += 1;
                    rate = filter.estimate().unwrap().rate;
                    assert!(rate <= 0.01, "{rate} with {stored} keys, from {start}");
                    assert_hits(SEQUENTIAL.hits(&filter, ABSENT), rate * 200_000.0, 0.0);
                }
            }
            // One generation of a window has a fifth of the rate, and its overflow little of that.
            let least = if case.can().expires { 0.0001 } else { 0.003 };
            assert!(layers > 10 && rate > least, "{layers} layers spent {rate}");
            assert_eq!(SEQUENTIAL.hits(&filter, 0..stored), stored as f64);
            assert_near(filter.estimate().unwrap().keys, stored as f64, 0.015);
            assert_near(filter.quick_estimate().unwrap().keys, stored as f64, 0.015);
        }
    }
}

/// A million keys fill too few layers to show whether their rates have a bounded sum.
#[test]
fn a_scalable_filter_is_planned_to_meet_its_rate_up_to_a_trillion_keys() {
    for start in [10, 100] {
        let plan = Plan::new(&Case::of(Kind::Scalable).options(start, 0.01)).unwrap();
        for keys in (6..=12).map(|power| 10u64.pow(power)) {
            let rate = plan.forecast(keys).unwrap().rate;
            assert!((0.003..=0.01).contains(&rate), "{rate} with {keys} keys, from {start}");
        }
    }
}

/// The rate of an `elastic` filter that has had so many distinct keys, by the rule in the format's manual.
fn elastic_rate(promised: f64, keys: u64) -> f64 {
    let (mut held, mut rate) = (0.0, 0.0);
    while held < keys as f64 {
        let many = f64::max(held, 1_048_576.0);
        let left = f64::max(promised / 2.0 - rate, (promised - rate) / 8.0);
        let added = f64::min(many / 4.0, keys as f64 - held);
        rate += added / (5.0 * many / left).log2().ceil().exp2();
        held += added;
    }
    rate
}

/// It ends with 500 times the keys that it starts with room for.
#[test]
fn an_elastic_filter_meets_the_model_far_past_its_capacity() {
    const STORED: u64 = 2_500_000;
    let of = |keys, keyed| Case { kind: Kind::Elastic, keyed, keys };
    for (case, keys) in [
        (of(KeyType::Int, false), SEQUENTIAL),
        (of(KeyType::Int, false), Keys::Reversed),
        (of(KeyType::Int, true), Keys::Stride(1 << 32)),
        (of(KeyType::Bytes, false), Keys::Urls),
    ] {
        let filter = case.filter(5000, 0.007);
        keys.insert(&filter, 0..STORED);
        assert_eq!(keys.hits(&filter, 0..STORED), STORED as f64, "false negatives");
        let rate = elastic_rate(0.007, STORED);
        assert_hits(keys.hits(&filter, STORED..STORED + 4_000_000), rate * 4e6, 0.0);
        assert_near(filter.estimate().unwrap().rate, rate, 0.01);
        assert_near(filter.quick_estimate().unwrap().rate, filter.estimate().unwrap().rate, 1e-9);
    }
}

#[test]
fn an_elastic_filter_is_planned_to_keep_half_its_rate_up_to_a_hundred_billion_keys() {
    for promised in [0.007, 1e-3, 1e-6, 1e-9, 1e-12] {
        let plan = Plan::new(&Options::new().kind(Kind::Elastic).rate(promised)).unwrap();
        for keys in (0..=11).map(|power| 10u64.pow(power)) {
            let rate = plan.forecast(keys).unwrap().rate;
            assert!(rate <= promised / 2.0, "{rate} with {keys} keys at {promised}");
            assert_near(rate, elastic_rate(promised, keys), 0.01);
        }
    }
}

#[test]
fn another_seed_gives_other_false_positives() {
    for case in Case::all().filter(|case| !case.keyed && !case.can().moves) {
        let [a, b] = [1, 2].map(|seed| {
            let filter = SEQUENTIAL.fill(case.seeded(10_000, 0.3, seed), 10_000);
            filter.contains_many(&ints(10_000..510_000)).unwrap()
        });
        let both = a.iter().zip(&b).filter(|&(&a, &b)| a && b).count();
        assert_hits(both as f64, (count(&a) * count(&b)) as f64 / 500_000.0, 0.0);
    }
}
