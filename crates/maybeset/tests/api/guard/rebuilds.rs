//! Rebuilds, and the adds and transactions that overlap them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use maybeset::integration::{Guarding, Holder, NextSecret};
use maybeset::prelude::*;
use maybeset::{Alarm, Code, Error, Guard, Rebuild};

use super::{Site, skips, without_audits};

#[test]
fn collected_false_positives_bring_on_a_rebuild_that_defeats_them() {
    for site in Site::both() {
        let chosen: Vec<_> = site.false_positives().take(200).collect();
        assert!(!chosen.iter().any(|&key| site.has(key)));
        assert_eq!((site.queries.swap(0, SeqCst), site.alarm()), (200, None));
        site.await_rebuild();
        assert!(!chosen.iter().any(|&key| site.has(key)));
        assert!(site.queries.load(SeqCst) < 20 && (0..1000).all(|key| site.has(key)));
    }
}

#[test]
fn enough_deletes_bring_on_a_rebuild_and_a_healthy_filter_has_none() {
    for site in Site::both() {
        assert!(!(1000..100_000).any(|key| site.has(key)));
        std::thread::sleep(Duration::from_millis(1100));
        site.guard.rebuild_if_due(|_| Err(Error::OtherHasher), || Ok(())).unwrap();
        site.rows.lock().unwrap().retain(|&key| key >= 500);
        site.guard.deleted(&Vec::from_iter(0..500u64));
        site.await_rebuild();
        assert!((0..500).filter(|&key| skips(&site.guard, key)).count() > 480);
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
        FilterFile::open_or_create(file.path(), &options).unwrap();
        assert!(file.contains("the KEY 4999 too").unwrap(), "{kind}");
    }
}

#[test]
fn a_rebuilt_filter_opens_with_the_options_that_made_it_and_no_larger_ones() {
    let options = Options::new().capacity(10).rate(0.01).seed(7);
    let site = Site::new(true, options.clone(), 10, |guard| guard);
    let open = |options: Options| FilterFile::open_or_create(site.path(), &options).map(drop);
    assert_eq!(open(options.clone().capacity(5)).unwrap_err().code(), Code::Mismatch);
    site.rows.lock().unwrap().extend(0..1000);
    site.rebuild();
    open(options.clone()).unwrap();
    assert_eq!(open(options.capacity(5000)).unwrap_err().code(), Code::Mismatch);
}

#[test]
fn a_window_keeps_the_time_that_its_caller_gave() {
    let options = Options::new().window(Duration::from_secs(60)).caller_time();
    let window = Arc::new(Filter::from_options(&options).unwrap());
    assert_eq!(Guard::new(window.clone()).unwrap_err().code(), Code::Invalid);
    window.advance_to(std::time::UNIX_EPOCH + Duration::from_secs(1000)).unwrap();
    let guard = without_audits(Guard::new(window.clone()));
    guard.rebuild(|keys| keys.add_many(&["a"])).unwrap();
    assert_eq!(guard.info().unwrap().time, window.info().unwrap().time);
    assert!(!skips(&guard, "a") && skips(&guard, "b"));
}

#[test]
fn a_cuckoo_filter_is_rebuilt_from_keys_that_repeat() {
    let site =
        Site::new(false, Options::new().kind(Kind::Cuckoo).capacity(1000), 1000, |guard| guard);
    site.guard.rebuild(|keys| (0..12).try_for_each(|_| site.keys(keys))).unwrap();
    assert!(site.alarm().is_none() && (0..1000).all(|key| site.has(key)));
}

#[test]
fn every_way_of_adding_during_a_scan_is_kept_even_for_a_key_that_was_reported() {
    let [_, site] = Site::both();
    let (file, keys) = (site.file(), Vec::from_iter(site.false_positives().take(5)));
    let scan = |rebuild: &mut Rebuild| {
        site.guard.add(keys[0])?;
        file.insert(keys[1])?;
        file.insert_if_absent(keys[2])?;
        file.insert_after(&keys[3..4], |_| Ok::<_, Error>(()))?;
        site.guard.adding(&keys[4..], || Ok::<_, Error>(()))?;
        assert!(matches!(file.insert(file.hasher()?.hash(1)?), Err(Error::OtherHasher)));
        rebuild.add_many(&[0])
    };
    site.guard.rebuild(scan).unwrap();
    assert_eq!(file.contains_many(&keys).unwrap(), [true; 5]);
    assert!(file.estimate().unwrap().keys < 10.0);
    assert!(site.path().with_file_name(".f.changes").exists());
    assert_eq!(std::fs::read_dir(site.folder.path()).unwrap().count(), 2);
}

#[test]
fn what_a_rebuild_cannot_record_makes_it_fail() {
    let changes: [fn(&Site) -> maybeset::Result<()>; 3] = [
        |site| site.guard.add_failed(),
        |site| site.file().union_with(&site.first),
        |site| site.first.force_save(site.path()),
    ];
    for change in changes {
        let [_, site] = Site::both();
        assert!(
            site.guard.rebuild(|_| change(&site)).unwrap_err().to_string().contains("cancelled")
        );
        assert!((0..1000).all(|key| site.has(key)));
        site.rebuild();
    }
    let [memory, _] = Site::both();
    assert!(memory.guard.rebuild(|_| memory.guard.add_failed()).is_err());
    assert_eq!(memory.alarm(), Some(Alarm::Bypassed));
}

#[test]
fn a_key_outlasts_the_rebuilds_that_come_before_its_commit() {
    for site in Site::both() {
        let transaction = || {
            (0..3).for_each(|_| site.rebuild());
            site.rows.lock().unwrap().insert(5000);
            Ok::<_, Error>(site.has(5000))
        };
        assert!(site.guard.adding(&[5000u64], transaction).unwrap());
    }
}

#[test]
fn a_commit_that_takes_effect_after_its_caller_gave_up_is_kept() {
    for site in Site::both() {
        assert!(site.guard.adding(&[5000u64], || Err::<(), _>(Error::OtherHasher)).is_err());
        site.rebuild();
        site.rows.lock().unwrap().insert(5000);
        assert!(site.has(5000));
    }
}

#[test]
fn a_rebuilder_that_stops_renewing_its_lease_gives_way() {
    let [_, site] = Site::both();
    let (file, id) = (site.file(), Holder::random().unwrap());
    let lease = Duration::from_millis(100);
    assert!(file.start_rebuild(id, NextSecret::random().unwrap(), lease).unwrap());
    site.write(5000);
    site.rebuild();
    assert!(
        !file.renew_rebuild(id, lease).unwrap() && !file.finish_rebuild(id, &site.first).unwrap()
    );
    assert!(site.has(5000));
}

#[test]
fn a_scan_may_take_longer_than_the_lease() {
    let tune = |guard: Guard| guard.lease(Duration::from_secs(2)).unwrap();
    let site = Site::new(true, Options::new().capacity(10), 10, tune);
    let slowly = |keys: &mut Rebuild| {
        std::thread::sleep(Duration::from_millis(2500));
        site.keys(keys)
    };
    site.guard.rebuild(slowly).unwrap();
    assert_eq!(site.file().info().unwrap().rebuilt, Some(true));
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
    for site in Site::both() {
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
fn the_new_filter_has_room_for_the_keys_added_during_the_scan_and_just_before_the_swap() {
    let kinds = [Kind::Static, Kind::Cuckoo, Kind::Bloom, Kind::Classic, Kind::Counting];
    for (kind, in_file) in kinds.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        let options = Options::new().kind(kind).rate(1e-4);
        let options = if kind == Kind::Static { options } else { options.capacity(10) };
        let site = Site::new(in_file, options, 0, |guard| guard.audit(0.0).unwrap());
        // The old filter may refuse them, and the rebuild has them all the same.
        let add = |keys: std::ops::Range<u64>| _ = site.guard.add_many(&Vec::from_iter(keys));
        let has_scanned = AtomicBool::new(false);
        let scan = |keys: &mut Rebuild| {
            add(10..70_000);
            keys.add_many(&Vec::from_iter(0..10u64))
        };
        std::thread::scope(|scope| {
            // This batch races with the making of the filter.
            let late = scope.spawn(|| {
                while !has_scanned.load(SeqCst) {
                    std::thread::yield_now();
                }
                std::thread::sleep(Duration::from_millis(2));
                add(70_000..140_000);
            });
            let go_on = || {
                has_scanned.store(true, SeqCst);
                Ok::<_, Error>(())
            };
            site.guard.rebuild_while(scan, go_on).unwrap();
            late.join().unwrap();
        });
        assert!(!(0..140_000u64).any(|key| skips(&site.guard, key)), "{kind}");
        assert!(site.guard.info().unwrap().capacity >= 70_000, "{kind}");
    }
}

#[test]
fn a_filter_with_no_room_for_the_recorded_keys_is_not_put_in_place() {
    for kind in [Kind::Static, Kind::Cuckoo, Kind::Bloom, Kind::Classic, Kind::Counting] {
        let [_, site] = Site::both();
        let (file, id, secret) = (site.file(), Holder(1), NextSecret::random().unwrap());
        assert!(file.start_rebuild(id, secret, Duration::from_secs(60)).unwrap());
        file.insert_many(&Vec::from_iter(0..5000u64)).unwrap();
        let options = secret.options(Options::new().kind(kind));
        let options = if kind == Kind::Static { options } else { options.capacity(100) };
        let small = Filter::from_options(&options).unwrap();
        assert_eq!(file.finish_rebuild(id, &small).unwrap_err().code(), Code::Full, "{kind}");
        assert_eq!(file.records(id, 0).unwrap().len(), 5000 * NextSecret::RECORD_BYTES);
        assert!(file.records(id, 1).unwrap().is_empty());
    }
}

#[test]
fn a_scan_whose_caller_has_stopped_is_not_published() {
    for site in Site::both() {
        assert!(site.guard.rebuild_while(|_| Ok(()), || Err(Error::OtherHasher)).is_err());
        assert!((0..1000).all(|key| site.has(key)));
    }
}

#[test]
fn keys_that_panic_or_hang_are_counted_and_hold_up_no_other_guard() {
    let site = Site::new(true, Options::new().capacity(10), 0, |guard| guard);
    let guard = Guard::shared(site.file()).unwrap().lease(Duration::from_secs(1)).unwrap();
    let (guard, mut attempts) = (Arc::new(guard), 0..);
    let ((tell, told), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let keys = move |_: &mut Rebuild| {
        assert_ne!(attempts.next(), Some(0));
        _ = released.recv();
        Ok::<_, Error>(())
    };
    let _schedule = guard.keep_filled(keys, move |error| _ = tell.send(error.to_string()));
    assert!(told.recv().unwrap().contains("panicked"));
    while guard.stats().unwrap().failed_rebuilds < 2 {
        std::thread::sleep(Duration::from_millis(10));
    }
    site.write(1);
    site.rebuild();
    release.send(()).unwrap();
    assert!(told.recv().unwrap().contains("gave no key"));
    assert!(site.has(1) && guard.stats().unwrap().failed_rebuilds == 2);
}
