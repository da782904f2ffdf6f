//! What the kinds of a fixed size do once they hold their capacity.

use maybeset::prelude::*;
use maybeset::{Code, Error, Plan, WhenFull};

use crate::case::*;

fn options(kind: Kind, capacity: u64, rate: f64) -> Options {
    Options::new().kind(kind).capacity(capacity).rate(rate).keys(KeyType::Int)
}

fn in_file(folder: &Folder, options: &Options) -> FilterFile {
    let path = folder.path("f");
    Filter::from_options(options).unwrap().save(&path).unwrap();
    FilterFile::open(path).unwrap()
}

fn measured_rate(filter: &impl Query, samples: u64) -> f64 {
    hits(filter, &ints(1 << 40..(1 << 40) + samples)) as f64 / samples as f64
}

#[test]
fn a_bloom_in_a_file_grows_within_its_rate_and_keeps_every_key() {
    for (capacity, rate) in [(1, 0.01), (1000, 0.5), (20_000, 0.2), (50_000, 0.01), (50_000, 1e-3)]
    {
        let (folder, keys) = (Folder::new(), ints(0..500_000));
        let file = in_file(&folder, &options(Kind::Bloom, capacity, rate));
        let reader = FilterFile::open_read_only(file.path()).unwrap();
        keys[..300].iter().for_each(|key| _ = file.insert(key).unwrap());
        file.insert_many(&keys).unwrap();
        let info = reader.info().unwrap();
        assert!(info.layers > 2 && !info.overfull && info.capacity == capacity, "{info:?}");
        assert_holds(&reader, &keys);
        assert!(keys.iter().step_by(97).all(|key| reader.contains(key).unwrap()));
        assert!(file.estimate().unwrap().rate <= rate, "{capacity} at {rate}");
        assert!(measured_rate(&file, 2_000_000) <= rate * 1.03, "{capacity} at {rate}");
        assert_eq!(count(&file.insert_many(&keys).unwrap()), 0);
    }
}

#[test]
fn a_bloom_does_not_grow_up_to_its_capacity_however_often_its_keys_come() {
    for rate in [0.5, 0.1, 1e-2, 1e-6] {
        for capacity in [1, 100, 30_000] {
            let folder = Folder::new();
            let file = in_file(&folder, &options(Kind::Bloom, capacity, rate));
            file.insert_many(&ints(0..capacity).repeat(3)).unwrap();
            assert_eq!(file.info().unwrap().layers, 1, "{capacity} at {rate}");
        }
    }
}

#[test]
fn a_grown_bloom_is_loaded_and_cleared_but_not_merged() {
    let (folder, keys) = (Folder::new(), ints(0..40_000));
    let file = in_file(&folder, &options(Kind::Bloom, 1000, 1e-2));
    let small = file.empty_like().unwrap();
    file.insert_many(&keys[..10_000]).unwrap();
    let mut loaded = Bloom::load(file.path()).unwrap();
    loaded.insert_many(&keys[10_000..20_000]).unwrap();
    keys[20_000..30_000].iter().for_each(|key| _ = loaded.insert(key).unwrap());
    keys[30_000..].iter().for_each(|key| _ = loaded.insert_mut(key).unwrap());
    assert!(keys.iter().all(|key| loaded.contains(key).unwrap()));
    assert!(loaded.estimate().unwrap().rate <= 1e-2);

    let grown = Filter::Bloom(loaded);
    for refused in [file.union_with(&small), small.union_with(&grown), small.intersect_with(&grown)]
    {
        assert!(refused.unwrap_err().to_string().contains("once it has grown"));
    }
    file.clear().unwrap();
    assert_eq!((hits(&file, &keys), file.info().unwrap().layers), (0, 1));
    small.insert(7).unwrap();
    file.union_with(&small).unwrap();
    file.insert_many(&keys[100..]).unwrap();
    assert!(file.contains(7).unwrap() && hits(&file, &keys[100..]) == keys.len() - 100);
}

#[test]
fn a_bloom_stops_growing_where_its_hash_would_break_its_rate() {
    let plan = Plan::new(&options(Kind::Bloom, 10_000, 1e-9).when_full(WhenFull::Grow)).unwrap();
    assert!(plan.forecast(30_000_000).unwrap().rate <= 1e-9);
    assert_eq!(plan.forecast(200_000_000), None);
}

#[test]
fn a_fixed_size_takes_its_capacity_and_refuses_before_twice_its_rate() {
    for kind in [Kind::Bloom, Kind::Classic, Kind::Counting] {
        for (capacity, rate) in
            [(1, 1e-4), (30, 1e-2), (20_000, 0.3), (20_000, 1e-2), (20_000, 1e-15)]
        {
            let (folder, keys) = (Folder::new(), ints(0..100_000));
            let mut options = options(kind, capacity, rate);
            options.when_full = (kind == Kind::Bloom).then_some(WhenFull::Refuse);
            let file = in_file(&folder, &options);
            let Err(Error::Partial { answers, cause }) = file.insert_many(&keys) else {
                panic!("a {kind} of {capacity} at {rate} took every key");
            };
            let taken = &keys[..answers.len()];
            assert!(cause.code() == Code::Full && taken.len() as u64 >= capacity);
            let reached = file.estimate().unwrap().rate;
            assert!(reached < 2.0 * rate, "a {kind} of {capacity} at {rate} reached {reached}");
            assert_holds(&file, taken);
            assert_eq!(count(&file.insert_many_if_absent(taken).unwrap()), 0);
            assert_eq!(file.insert(keys[taken.len()]).unwrap_err().code(), Code::Full);
            assert_eq!(file.info().unwrap().layers, 1);
        }
    }
}

#[test]
fn a_full_counting_filter_has_room_again_once_keys_are_removed() {
    let (folder, keys) = (Folder::new(), ints(0..5000));
    let file = in_file(&folder, &options(Kind::Counting, 1000, 1e-6));
    file.insert_many(&keys).unwrap_err();
    file.remove_many(&keys[..500]).unwrap();
    assert_eq!(count(&file.insert_many(&keys[4600..]).unwrap()), 400);
}

#[test]
fn in_memory_it_overfills_unless_told_otherwise_and_the_choice_is_saved() {
    let keys = ints(0..20_000);
    for kind in [Kind::Bloom, Kind::Classic, Kind::Counting] {
        let plain = Filter::from_options(&options(kind, 1000, 1e-2)).unwrap();
        plain.insert_many(&keys).unwrap();
        assert!(plain.info().unwrap().overfull && plain.info().unwrap().layers == 1);

        let folder = Folder::new();
        let file = in_file(&folder, &options(kind, 1000, 1e-2).when_full(WhenFull::Overfill));
        file.insert_many(&keys).unwrap();
        assert!(file.info().unwrap().overfull && file.info().unwrap().layers == 1);

        file.clear().unwrap();
        let file =
            FilterFile::open_or_create(file.path(), &Options::new().when_full(WhenFull::Refuse))
                .unwrap();
        for copy in [Filter::load(file.path()).unwrap(), file.empty_like().unwrap()] {
            assert_eq!(copy.insert_parallel(&ints(0..100_000)).unwrap_err().code(), Code::Full);
            assert!(copy.estimate().unwrap().rate < 2e-2);
        }
    }
    let refused = Filter::from_options(&options(Kind::Classic, 10, 0.1).when_full(WhenFull::Grow));
    assert!(refused.unwrap_err().to_string().contains("refuse or overfill"));
}

#[test]
fn threads_that_race_while_a_bloom_grows_have_one_winner() {
    let filter =
        Bloom::from_options(&options(Kind::Bloom, 100, 1e-12).when_full(WhenFull::Grow)).unwrap();
    let keys = ints(0..60_000);
    let race = |size| keys.chunks(size).map(|keys| count(&filter.insert_many(keys).unwrap())).sum();
    let wins: [usize; 3] = std::thread::scope(|scope| {
        [1, 70, 5000].map(|size| scope.spawn(move || race(size))).map(|racer| racer.join().unwrap())
    });
    assert_eq!(wins.iter().sum::<usize>(), keys.len());
}

#[test]
fn a_union_that_would_double_the_rate_of_a_file_is_refused_and_changes_nothing() {
    for kind in [Kind::Bloom, Kind::Classic] {
        let folder = Folder::new();
        let file = in_file(&folder, &options(kind, 1000, 1e-6));
        let other = file.empty_like().unwrap();
        file.insert_many(&ints(0..1000)).unwrap();
        other.insert_many(&ints(0..1000)).unwrap();
        file.union_with(&other).unwrap();
        other.clear().unwrap();
        other.insert_many(&ints(1000..2000)).unwrap();
        assert_eq!(file.union_with(&other).unwrap_err().code(), Code::Full);
        assert_eq!(hits(&file, &ints(1000..2000)), 0);
    }
}
