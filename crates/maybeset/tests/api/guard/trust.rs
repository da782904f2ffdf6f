//! When a guard stops believing its filter's "absent", and who else learns of that.

use std::sync::{Arc, mpsc};

use maybeset::prelude::*;
use maybeset::{Alarm, Error, Guard};

use super::{Site, skips, without_audits};

fn other_guard(site: &Site) -> Guard {
    without_audits(Guard::shared(site.file()))
}

#[test]
fn an_empty_filter_is_not_used_by_any_guard_until_it_is_filled() {
    for in_file in [false, true] {
        let site = Site::new(in_file, Options::new().capacity(1000), 0, |guard| guard);
        site.rows.lock().unwrap().extend(0..1000);
        site.write(1000);
        assert!((0..=1000).all(|key| site.has(key)));
        let other = other_guard(&site);
        assert_eq!([site.alarm(), other.alarm().unwrap()], [Some(Alarm::Unfilled); 2]);
        site.await_rebuild();
        assert_eq!((site.alarm(), skips(&other, 5000), skips(&other, 5)), (None, in_file, false));
    }
}

#[test]
fn a_guard_that_can_fill_a_shared_filter_does_not_take_it_on_trust() {
    let [memory, file] = Site::both();
    for site in [&memory, &file] {
        assert_eq!(site.alarm(), None);
        site.guard.schedule_rebuilds(None);
    }
    assert_eq!((memory.alarm(), file.alarm()), (None, Some(Alarm::Unfilled)));
}

#[test]
fn a_keyed_file_of_the_first_release_is_rebuilt_once_by_a_guard_that_can() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("f");
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1/bloom-keyed-bytes.mbs");
    std::fs::copy(released, &path).unwrap();
    let file = FilterFile::open_or_create(path, &Options::new().capacity(1)).unwrap();
    let guard = Guard::shared(file).unwrap();
    assert_eq!(guard.alarm().unwrap(), None);
    guard.schedule_rebuilds(None);
    assert_eq!(guard.alarm().unwrap(), Some(Alarm::Unfilled));
    guard.rebuild_if_due(|keys| keys.add_many(&["row"]), || Ok(())).unwrap();
    let next = Guard::shared(FilterFile::open(folder.path().join("f")).unwrap()).unwrap();
    next.schedule_rebuilds(None);
    assert_eq!((next.alarm().unwrap(), skips(&next, "row")), (None, false));
}

#[test]
fn a_filter_that_is_cleared_intersected_or_replaced_is_not_believed() {
    let damages: &[fn(&Site)] = &[
        |site| site.file().clear().unwrap(),
        |site| site.file().intersect_with(&site.file().empty_like().unwrap()).unwrap(),
        |site| site.first.force_save(site.path()).unwrap(),
        |site| {
            Filter::load(site.path().with_extension("old"))
                .unwrap()
                .force_save(site.path())
                .unwrap()
        },
        |site| crate::system::mv(&site.path().with_extension("old"), &site.path()),
        |site| crate::system::copy_in_place(&site.path().with_extension("old"), &site.path()),
        #[cfg(unix)]
        |site| _ = std::fs::copy(site.path().with_extension("old"), site.path()).unwrap(),
    ];
    for (index, damage) in damages.iter().enumerate() {
        let [_, site] = Site::both();
        site.rebuild();
        std::fs::copy(site.path(), site.path().with_extension("old")).unwrap();
        (1000..1100).for_each(|key| site.write(key));
        let reader =
            without_audits(Guard::shared(FilterFile::open_read_only(site.path()).unwrap()));
        damage(&site);
        // A file that is moved into place is noticed at the next write.
        site.write(1100);
        assert!(!skips(&reader, 1100), "{index}");
        assert!(site.alarm().is_some() && (0..=1100).all(|key| site.has(key)), "{index}");
        // Nothing shows in a filter that was filled elsewhere.
        assert!(index == 2 || other_guard(&site).alarm().unwrap().is_some(), "{index}");
        site.await_rebuild();
        assert!(site.alarm().is_none() && (0..=1100).all(|key| site.has(key)), "{index}");
    }
}

#[test]
fn a_backup_that_is_put_back_while_no_guard_runs_is_not_believed() {
    // The files to restore, whether a rebuild follows the backup, and whether an add follows the restore.
    let (filter, both) = (&["f"][..], &["f", ".f.changes"][..]);
    let cases = [
        (filter, false, false),
        (filter, false, true),
        (filter, true, false),
        (both, false, false),
    ];
    for case @ (names, is_rebuilt, is_added_to) in cases {
        let [_, site] = Site::both();
        site.rebuild();
        let paths = names.iter().map(|name| site.path().with_file_name(name));
        let backup = Vec::from_iter(paths.map(|path| (std::fs::read(&path).unwrap(), path)));
        let first_file = site.path().with_extension("first");
        std::fs::hard_link(site.path(), &first_file).unwrap();
        match is_rebuilt {
            true => site.guard.rebuild(|keys| keys.add_many(&[1000])).unwrap(),
            false => site.write(1000),
        }
        // A guard that merely starts again goes on using the filter.
        let path = site.path();
        drop(site.guard);
        let start = || without_audits(Guard::shared(FilterFile::open(&path).unwrap()));
        assert_eq!(start().alarm().unwrap(), None, "{case:?}");

        if is_rebuilt {
            // A file system may give a later filter the first one's inode.
            crate::system::mv(&first_file, &path);
        }
        if names == both {
            std::thread::sleep(std::time::Duration::from_millis(1100));
        }
        backup.iter().for_each(|(bytes, path)| std::fs::write(path, bytes).unwrap());
        if is_added_to {
            (2000..2003).for_each(|key| _ = FilterFile::open(&path).unwrap().insert(key).unwrap());
        }
        let guard = start();
        assert!(!skips(&guard, 1000) && guard.alarm().unwrap().is_some(), "{case:?}");
        guard.rebuild(|keys| keys.add_many(&[1000])).unwrap();
        assert_eq!((guard.alarm().unwrap(), start().alarm().unwrap()), (None, None), "{case:?}");
    }
}

#[test]
fn a_rebuilt_filter_that_has_lost_the_file_beside_it_is_not_believed() {
    let [_, site] = Site::both();
    site.rebuild();
    std::fs::remove_file(site.path().with_file_name(".f.changes")).unwrap();
    assert_eq!(other_guard(&site).alarm().unwrap(), Some(Alarm::Bypassed));
    site.rebuild();
    assert_eq!(other_guard(&site).alarm().unwrap(), None);
}

#[test]
fn a_guard_that_starts_while_a_writer_is_changing_that_file_raises_no_alarm() {
    let [_, site] = Site::both();
    site.rebuild();
    let path = site.path().with_file_name(".f.changes");
    let (whole, file) = (std::fs::read(&path).unwrap(), site.file());
    std::thread::scope(|scope| {
        let mut starting = None;
        let half_write = |_: &[bool]| {
            std::fs::write(&path, []).unwrap();
            starting = Some(scope.spawn(|| other_guard(&site).alarm().unwrap()));
            std::thread::sleep(std::time::Duration::from_millis(200));
            std::fs::write(&path, &whole).unwrap();
            Ok::<_, Error>(())
        };
        file.insert_after(&Vec::from_iter(1000..1010u64), half_write).unwrap();
        assert_eq!(starting.unwrap().join().unwrap(), None);
    });
}

#[test]
fn a_filter_in_memory_that_is_cleared_behind_its_guard_is_not_believed() {
    let filter = Arc::new(Filter::from_options(&Options::new().capacity(10)).unwrap());
    filter.clear().unwrap();
    filter.insert("a").unwrap();
    let guard = without_audits(Guard::new(filter.clone()));
    assert!(skips(&guard, "b"));
    filter.clear().unwrap();
    assert!(!skips(&guard, "a"));
}

#[test]
fn a_file_that_may_have_lost_writes_is_not_believed() {
    let tune = |guard: Guard| guard.lease(std::time::Duration::from_secs(1)).unwrap();
    let site = Site::new(true, Options::new().capacity(1000), 1000, tune);
    site.rebuild();
    site.write(1000);
    // The state of a file that was open during another boot.
    let file = std::fs::File::options().write(true).open(site.path()).unwrap();
    crate::system::write_at(&file, b"OPother!", 8 * 32);
    assert_eq!(other_guard(&site).alarm().unwrap(), Some(Alarm::Bypassed));
    assert_eq!(site.alarm(), Some(Alarm::Bypassed));
    site.await_rebuild();
    assert_eq!((site.alarm(), site.file().info().unwrap().may_have_lost_writes), (None, false));
}

#[test]
fn an_audit_exposes_a_writer_to_every_guard_and_no_schedule_hides_it_again() {
    let site = Site::new(true, Options::new().capacity(1000), 1000, |guard| guard);
    site.rows.lock().unwrap().extend(1000..3000);
    let wrong = (1000..3000).filter(|&key| !site.has(key)).count();
    let stats = site.guard.stats().unwrap();
    assert!(wrong < 300 && (stats.missed, stats.alarm) == (1, Some(Alarm::Bypassed)));
    assert_eq!(other_guard(&site).alarm().unwrap(), Some(Alarm::Bypassed));
    std::thread::sleep(std::time::Duration::from_millis(1100));
    site.guard.rebuild_if_due(|_| Err(Error::OtherHasher), || Ok(())).unwrap();
    assert!((0..3000).all(|key| site.has(key)));
    site.rebuild();
    assert_eq!(site.alarm(), None);
}

#[test]
fn a_failed_add_opens_the_breaker() {
    for in_file in [false, true] {
        let (options, (tell, told)) =
            (Options::new().kind(Kind::Cuckoo).capacity(10), mpsc::channel());
        let site = Site::new(in_file, options, 1, |guard| {
            guard.on_open(move |alarm| tell.send(alarm).unwrap())
        });
        let other = other_guard(&site);
        site.rows.lock().unwrap().extend(0..1000);
        assert!(site.guard.add_many(&Vec::from_iter(0..1000u64)).is_err());
        assert!((0..1000).all(|key| site.has(key)));
        assert_eq!(Vec::from_iter(told.try_iter()), [Alarm::Bypassed]);
        assert_eq!(other.alarm().unwrap().is_some(), in_file);
        site.await_rebuild();
        assert_eq!((site.guard.alarm().unwrap(), other.alarm().unwrap()), (None, None));
    }
}

#[test]
fn a_transaction_runs_though_its_keys_have_no_room() {
    let guard = without_audits(Guard::new(Filter::Static(Static::new(["a"], 1e-9).unwrap())));
    assert!(!guard.adding(&["b"], || Ok::<_, Error>(skips(&guard, "b"))).unwrap());
    assert_eq!(guard.alarm().unwrap(), Some(Alarm::Bypassed));
}

#[test]
fn a_failed_add_is_reported_once_the_filter_can_be_reached_even_if_its_guard_is_gone() {
    let [_, site] = Site::both();
    site.rebuild();
    let (other, away) = (other_guard(&site), site.path().with_extension("away"));
    std::fs::rename(site.path(), &away).unwrap();
    let mut has_run = false;
    assert!(
        site.guard
            .adding(&[5000], || Ok::<_, Error>(std::mem::replace(&mut has_run, true)))
            .is_err()
    );
    assert_eq!((has_run, site.alarm()), (false, None));
    assert!(site.guard.add(5000).is_err() && !skips(&site.guard, 5000));
    assert!(site.guard.has_failed_adds() && site.guard.report_failed_adds().is_err());
    let path = site.path();
    drop(site.guard);
    std::fs::rename(&away, path).unwrap();
    while skips(&other, 5000) {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert_eq!(other.alarm().unwrap(), Some(Alarm::Bypassed));
}
