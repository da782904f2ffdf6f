//! The guard: lookups saved, false positives remembered, the breaker, audits and rebuilds.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use maybeset::prelude::*;
use maybeset::{Alarm, Breaker, Error, Guard, Rebuild};
use tempfile::TempDir;

/// A table, the guard in front of it, and a copy of the filter that the guard started with.
struct Site {
    rows: Mutex<HashSet<u64>>,
    queries: AtomicU64,
    guard: Guard,
    first: Filter,
    folder: TempDir,
}

impl Site {
    fn new(in_file: bool, options: Options, rows: u64, tune: impl FnOnce(Guard) -> Guard) -> Self {
        let (folder, rows) = (tempfile::tempdir().unwrap(), Vec::from_iter(0..rows));
        let (path, first) = (folder.path().join("f"), Filter::from_options(&options).unwrap());
        first.insert_many(&rows).unwrap();
        first.save(&path).unwrap();
        let guard = match in_file {
            true => Guard::shared(FilterFile::open(path).unwrap()),
            false => Guard::new(Filter::load(path).unwrap()),
        };
        let (rows, guard) = (Mutex::new(rows.into_iter().collect()), tune(guard.unwrap()));
        Self { rows, queries: 0.into(), guard, first, folder }
    }

    /// With 1,000 rows at 1%, no audits, and the filter in memory and then in a file.
    fn both() -> [Self; 2] {
        let options = || Options::new().capacity(1000).rate(0.01);
        [false, true]
            .map(|file| Self::new(file, options(), 1000, |guard| guard.audit(0.0).unwrap()))
    }

    fn has(&self, key: u64) -> bool {
        let query = || {
            self.queries.fetch_add(1, SeqCst);
            Ok::<_, Error>(self.rows.lock().unwrap().get(&key).copied())
        };
        self.guard.get(key, query).unwrap().is_some()
    }

    fn write(&self, key: u64) {
        self.rows.lock().unwrap().insert(key);
        self.guard.add(key).unwrap();
    }

    fn keys(&self, rebuild: &mut Rebuild) -> maybeset::Result<()> {
        let keys = Vec::from_iter(self.rows.lock().unwrap().iter().copied());
        rebuild.add_many(&keys)
    }

    fn false_positives(&self) -> impl Iterator<Item = u64> {
        (1 << 40..).filter(|&key| self.first.contains(key).unwrap())
    }
}

#[test]
fn absent_keys_are_not_looked_up_and_the_observed_rate_is_the_true_one() {
    for site in Site::both() {
        assert!((0..300_000).all(|key| site.has(key) == (key < 1000)));
        let (stats, rate) = (site.guard.stats().unwrap(), site.first.estimate().unwrap().rate);
        assert_eq!((stats.run, stats.saved), (site.queries.load(SeqCst), 300_000 - stats.run));
        assert_eq!((stats.observed.false_positives, stats.alarm), (stats.run - 1000, None));
        assert!((0.9..1.1).contains(&(stats.observed.rate / rate)), "{stats:?}");
    }
}

#[test]
fn a_false_positive_costs_one_lookup_until_it_is_added() {
    for site in Site::both() {
        let key = site.false_positives().next().unwrap();
        assert!(!(0..1_000_000).any(|_| site.has(key)));
        assert_eq!((site.queries.load(SeqCst), site.guard.alarm().unwrap()), (1, None));
        site.write(key);
        assert!(site.has(key));
    }
}

#[test]
fn a_key_written_around_its_own_lookup_is_not_remembered_as_absent() {
    for site in Site::both() {
        let mut keys = site.false_positives();
        let during = keys.next().unwrap();
        let stale = || Ok::<Option<()>, Error>(None).inspect(|_| site.write(during));
        site.guard.get(during, stale).unwrap();
        assert!(site.has(during));

        let added_first = keys.next().unwrap();
        site.guard.add(added_first).unwrap();
        assert!(!site.has(added_first));
        site.rows.lock().unwrap().insert(added_first);
        assert!(site.has(added_first));
    }
}

#[test]
fn an_add_through_another_handle_clears_the_memory_too() {
    let [_, site] = Site::both();
    let key = site.false_positives().next().unwrap();
    assert!(!site.has(key));
    site.rows.lock().unwrap().insert(key);
    FilterFile::open(site.folder.path().join("f")).unwrap().insert(key).unwrap();
    assert!(site.has(key));
}

#[test]
fn one_spelling_says_nothing_of_another_and_an_entry_clears_what_it_covers() {
    let overfull = |options: Options, key: fn(u32) -> String| {
        let filter = Filter::from_options(&options.capacity(1).rate(0.5)).unwrap();
        filter.insert_many(&Vec::from_iter((0..20_000).map(key))).unwrap();
        Guard::new(filter).unwrap()
    };
    let has = |guard: &Guard, key, row: Option<()>| {
        guard.get(key, || Ok::<_, Error>(row)).unwrap().is_some()
    };

    let guard = overfull(Options::new().keys(KeyType::Int), |n| n.to_string());
    assert!(!has(&guard, "042", None) && !has(&guard, "042", Some(())));
    assert!(has(&guard, "42", Some(())));

    let guard = overfull(Options::new().match_rule(MatchRule::Domain), |n| format!("{n}.test"));
    assert!(!has(&guard, "a.example.com", None) && !has(&guard, "a.example.com", Some(())));
    guard.add("example.com").unwrap();
    assert!(has(&guard, "a.example.com", Some(())));
}

#[test]
fn chosen_false_positives_open_the_breaker_and_a_rebuild_defeats_them() {
    for in_file in [false, true] {
        let (tell, told) = mpsc::channel();
        let options = Options::new().capacity(1000).rate(0.001);
        let site = Site::new(in_file, options, 1000, |guard| {
            guard.on_open(move |alarm| tell.send(alarm).unwrap())
        });
        let chosen: Vec<_> = site.false_positives().take(200).collect();
        assert!(!chosen.iter().any(|&key| site.has(key)));
        assert_eq!(told.try_iter().collect::<Vec<_>>(), [Alarm::Rate]);
        assert!(!(5000..5100).any(|key| site.has(key)));
        assert_eq!(site.queries.swap(0, SeqCst), 300);

        site.guard.rebuild(|keys| site.keys(keys)).unwrap();
        assert!(!chosen.iter().any(|&key| site.has(key)));
        assert!(site.queries.load(SeqCst) < 10 && site.guard.alarm().unwrap().is_none());
        assert!((0..1000).all(|key| site.has(key)));
    }
}

#[test]
fn an_overfull_filter_of_any_kind_opens_the_breaker_and_is_rebuilt_larger() {
    for kind in [Kind::Bloom, Kind::Classic, Kind::Counting] {
        let site =
            Site::new(false, Options::new().kind(kind).capacity(1000).rate(0.01), 3000, |guard| {
                guard
            });
        assert!(!(10_000..20_000).any(|key| site.has(key)));
        assert_eq!(site.guard.alarm().unwrap(), Some(Alarm::Rate));
        site.guard.rebuild(|keys| site.keys(keys)).unwrap();
        assert!((0..100_000).all(|key| site.has(key) == (key < 3000)));
        assert!(site.guard.stats().unwrap().observed.rate < 0.01);
    }
}

#[test]
fn every_kind_is_rebuilt_with_its_settings_and_a_secret() {
    let folder = tempfile::tempdir().unwrap();
    for &kind in Kind::ALL {
        let options = Options::new().kind(kind).rate(1e-4).phrase_length(3);
        let options = match kind {
            Kind::Static => options,
            Kind::Counting => options.capacity(1).counter_bits(8),
            Kind::Window => options.window(Duration::from_secs(3600)),
            _ => options.capacity(1),
        };
        let file = Arc::new(
            FilterFile::open_or_create(folder.path().join(kind.name()), &options).unwrap(),
        );
        let (old, guard) = (file.info().unwrap(), Guard::shared(file.clone()).unwrap());
        guard
            .rebuild(|keys| keys.add_many(&Vec::from_iter((0..5000).map(|n| format!("key {n}")))))
            .unwrap();
        let new = file.info().unwrap();
        let settings = |info: &maybeset::Info| {
            (info.kind, info.rate, info.phrase_length, info.counter_bits, info.window)
        };
        assert_eq!((settings(&new), new.hash, new.overfull), (settings(&old), "keyed", false));
        assert!(file.contains("the KEY 4999 too").unwrap(), "{kind}");
    }
}

#[test]
fn an_audit_exposes_a_writer_that_bypassed_the_filter() {
    let site =
        Site::new(false, Options::new().capacity(1000), 1000, |guard| guard.audit(0.01).unwrap());
    assert!(!(100_000..200_000).any(|key| site.has(key)));
    assert!((850..1150).contains(&site.guard.stats().unwrap().audits));
    site.rows.lock().unwrap().extend(1000..3000);
    let wrong = (1000..3000).filter(|&key| !site.has(key)).count();
    let stats = site.guard.stats().unwrap();
    assert!(wrong < 1000 && (stats.missed, stats.alarm) == (1, Some(Alarm::Bypassed)));
    assert!((0..3000).all(|key| site.has(key)));
}

#[test]
fn a_failed_add_opens_the_breaker() {
    for in_file in [false, true] {
        let (options, (tell, told)) =
            (Options::new().kind(Kind::Cuckoo).capacity(10), mpsc::channel());
        let site = Site::new(in_file, options, 0, |guard| {
            guard.on_open(move |alarm| tell.send(alarm).unwrap())
        });
        let other = Guard::shared(FilterFile::open(site.folder.path().join("f")).unwrap()).unwrap();
        site.rows.lock().unwrap().extend(0..1000);
        assert!(site.guard.add_many(&Vec::from_iter(0..1000u64)).is_err());
        assert!((0..1000).all(|key| site.has(key)));
        assert_eq!(Vec::from_iter(told.try_iter()), [Alarm::Bypassed]);
        assert_eq!(other.alarm().unwrap().is_some(), in_file);
        site.guard.rebuild(|rebuild| site.keys(rebuild)).unwrap();
        assert_eq!((site.guard.alarm().unwrap(), other.alarm().unwrap()), (None, None));
    }
}

#[test]
fn an_add_that_fails_during_a_rebuild_leaves_the_breaker_open() {
    for site in Site::both() {
        std::thread::scope(|scope| {
            site.guard.rebuild(|rebuild| {
                scope.spawn(|| site.guard.add_failed().unwrap());
                while site.guard.alarm()?.is_none() {
                    std::thread::yield_now();
                }
                site.keys(rebuild)
            })
        })
        .unwrap();
        assert_eq!(site.guard.alarm().unwrap(), Some(Alarm::Bypassed));
    }
}

#[test]
fn no_key_is_missed_while_rebuilds_race_with_writers() {
    for site in Site::both() {
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let written = (1000..).take_while(|_| !done.load(SeqCst)).inspect(|&key| {
                    site.write(key);
                    assert!(site.has(key) && site.has(key / 2), "{key}");
                });
                written.count() as u64
            });
            for _ in 0..20 {
                let slowly = |keys: &mut Rebuild| {
                    site.keys(keys).inspect(|()| std::thread::sleep(Duration::from_millis(1)))
                };
                site.guard.rebuild(slowly).unwrap();
                std::thread::sleep(Duration::from_millis(1));
            }
            done.store(true, SeqCst);
            let written = writer.join().unwrap();
            assert!(written > 0 && (0..1000 + written).all(|key| site.has(key)));
        });
    }
}

#[test]
fn a_rebuild_that_fails_or_calls_back_leaves_the_old_filter() {
    let [memory, file] = Site::both();
    assert!(file.guard.rebuild(|_| file.guard.add(1)).is_err());
    for site in [memory, file] {
        assert!(site.guard.rebuild(|_| site.guard.rebuild(|_| Ok::<_, Error>(()))).is_err());
        site.write(5000);
        assert!((0..1000).chain([5000]).all(|key| site.has(key)));
        assert_eq!(site.guard.stats().unwrap().rebuilds, 0);
    }
}

#[test]
fn rebuilds_go_on_by_the_period_until_the_schedule_is_dropped() {
    let guard =
        Arc::new(Guard::new(Filter::from_options(&Options::new().capacity(9)).unwrap()).unwrap());
    let ((tell, told), mut attempts) = (mpsc::channel(), 0..);
    let keys = move |keys: &mut Rebuild| match attempts.next() {
        Some(0) => keys.add_many(&["a"]),
        _ => Err(Error::OtherHasher),
    };
    let schedule =
        guard.rebuild_every(Duration::from_millis(1), keys, move |error| tell.send(error).unwrap());
    assert!(matches!(told.recv().unwrap(), Error::OtherHasher));
    drop(schedule);
    // This ends when the thread does.
    told.iter().for_each(drop);
    assert_eq!(guard.get("a", || Ok::<_, Error>(Some(1))).unwrap(), Some(1));
}

#[test]
fn reports_that_come_in_one_lump_do_not_open_a_breaker() {
    let breaker = Breaker::new(&Bloom::new(1000, 0.01).unwrap()).unwrap();
    breaker.absent(990_000);
    assert!((0..10_000).all(|key| breaker.false_positive(key).unwrap()));
    assert!(!breaker.false_positive("42").unwrap() && !breaker.is_open());
    (10_000..14_000).for_each(|key| _ = breaker.false_positive(key).unwrap());
    assert!(breaker.is_open());
}
