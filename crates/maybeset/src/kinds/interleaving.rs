//! Model checks of claiming a key, of growth and of rotation.
//!
//! shuttle runs the real engine, and may switch threads at each [`step`](crate::store::step::step): every
//! access to a lock, a lane, a fill counter or a header word. It does not model weak memory orders.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, FailurePersistence, Runner, thread};

use super::Engine;
use crate::blocks::Blocks;
use crate::prelude::*;
use crate::store::step::IS_CHECKING;

/// Runs `check` under many schedules: random ones, and those with up to three forced switches.
fn explore(check: impl Fn() + Clone + Send + Sync + 'static) {
    let mut config = Config::new();
    (config.stack_size, config.failure_persistence) = (1 << 20, FailurePersistence::None);
    IS_CHECKING.set(true);
    Runner::new(RandomScheduler::new_from_seed(1, 300), config.clone()).run(check.clone());
    Runner::new(PctScheduler::new_from_seed(1, 4, 700), config).run(check);
    IS_CHECKING.set(false);
}

type Racer = fn(&Filter) -> Vec<u64>;

/// Inserts the keys one by one, and gives those that it won.
fn singly(filter: &Filter, keys: &[u64]) -> Vec<u64> {
    let wins = |key: &u64| {
        let new = filter.insert_if_absent(key).unwrap();
        assert!(filter.contains(key).unwrap(), "an acknowledged key is absent");
        new
    };
    keys.iter().copied().filter(wins).collect()
}

fn together(filter: &Filter, keys: &[u64]) -> Vec<u64> {
    let new = filter.insert_many_if_absent(keys).unwrap();
    assert!(!filter.contains_many(keys).unwrap().contains(&false), "an acknowledged key is absent");
    keys.iter().zip(new).filter_map(|(&key, new)| new.then_some(key)).collect()
}

/// Key 0 is there from the start, and the racers add 1 to 4 between them.
fn race(options: Options, racers: [Racer; 3]) {
    let (start, mut bytes) = (Filter::from_options(&options.rate(1e-4)).unwrap(), Vec::new());
    let _ = start.advance_to(UNIX_EPOCH + Duration::from_secs(600));
    start.insert(0).unwrap();
    start.write_to(&mut bytes).unwrap();
    explore(move || {
        let filter = Arc::new(Filter::from_bytes(&bytes).unwrap());
        let racers = racers.map(|racer| {
            let filter = filter.clone();
            thread::spawn(move || racer(&filter))
        });
        assert!((0..3).all(|_| filter.contains(0).unwrap()), "an old key is absent");
        let mut won: Vec<u64> =
            racers.into_iter().flat_map(|racer| racer.join().unwrap()).collect();
        won.sort_unstable();
        assert_eq!(won, [1, 2, 3, 4], "each key has one winner");
        assert_eq!(filter.contains_many(&[0, 1, 2, 3, 4]).unwrap(), [true; 5]);
        assert_eq!(filter.quick_estimate().unwrap().keys, 5.0);
        let layers = filter.store().layers_in_use().unwrap();
        // Writers to different parts may each take the last room.
        let is_exact = filter.part_count() == 1;
        let is_overfilled = layers.iter().any(|layer| layer.fill() > layer.shape.capacity);
        assert!(!(is_exact && is_overfilled), "overfilled");
    });
}

const RACERS: [Racer; 3] = [
    |filter| singly(filter, &[1, 2, 0]),
    |filter| together(filter, &[2, 1, 3]),
    |filter| [together(filter, &[4]), singly(filter, &[3])].concat(),
];

#[test]
fn a_claim_has_one_winner() {
    race(Options::new().capacity(5), RACERS);
}

#[test]
fn so_it_has_where_each_key_takes_its_own_stripe() {
    race(Options::new().capacity(5).shards(2), RACERS);
}

#[test]
fn growth_keeps_every_key_and_its_one_winner() {
    race(Options::new().kind(Kind::Scalable).capacity(1), RACERS);
}

#[test]
fn so_does_a_move_to_a_larger_table() {
    race(Options::new().kind(Kind::Elastic).capacity(1), RACERS);
}

#[test]
fn so_does_a_rotation() {
    let rotate: Racer = |filter| {
        filter.advance_to(UNIX_EPOCH + Duration::from_secs(620)).unwrap();
        RACERS[2](filter)
    };
    let window = Options::new().window(Duration::from_secs(60)).caller_time().capacity(4);
    race(window, [RACERS[0], RACERS[1], rotate]);
}

#[test]
#[should_panic = "each key has one winner"]
fn the_check_finds_a_claim_without_a_lock() {
    let unlocked: Racer = |filter| {
        let blocks = Blocks::of(filter.store().layer(0).unwrap());
        let is_new = |&key: &u64| blocks.insert(filter.store().prepare_key(key).unwrap());
        let won: Vec<u64> = (1..=4).filter(is_new).collect();
        filter.store().layer(0).unwrap().add_fill(won.len() as u64);
        won
    };
    race(Options::new().capacity(5), [unlocked, unlocked, |_| Vec::new()]);
}
