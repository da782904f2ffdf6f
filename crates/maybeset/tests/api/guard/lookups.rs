//! Lookups saved, misses, the rate and audits.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use maybeset::prelude::*;
use maybeset::{Alarm, Breaker, Error, Guard};

use super::{Site, skips, without_audits};

fn caching(in_file: bool, expiry: Duration) -> Site {
    let tune = |guard: Guard| without_audits(guard.cache_misses(expiry));
    Site::new(in_file, Options::new().capacity(1000).rate(0.01), 1000, tune)
}

const HOUR: Duration = Duration::from_secs(3600);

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
fn a_row_that_one_lookup_could_not_see_is_found_by_the_next() {
    for site in Site::both() {
        let stale = || Ok::<Option<()>, Error>(None);
        assert_eq!(site.guard.get(7u64, stale).unwrap(), None);
        assert!(site.has(7));
    }
}

#[test]
fn a_batch_asks_the_database_once_and_only_for_what_may_be_there() {
    for site in Site::both() {
        let (keys, wrong) = (Vec::from_iter(0..5000u64), site.false_positives().next().unwrap());
        let mut calls = Vec::new();
        let rows = site.guard.get_many(&[&keys[..], &[wrong]].concat(), |asked| {
            calls.push(asked.len());
            Ok::<_, Error>(asked.iter().map(|&&key| (key < 1000).then_some(key)).collect())
        });
        assert!(rows.unwrap().into_iter().eq((0..5001).map(|key| (key < 1000).then_some(key))));
        let reported = site.first.contains_many(&keys).unwrap().into_iter().filter(|&found| found);
        assert_eq!(calls, [reported.count() + 1]);
        assert!(site.guard.get_many(&[1u64, 2], |_| Ok::<_, Error>(vec![Some(())])).is_err());
    }
}

#[test]
fn an_async_lookup_is_awaited_and_can_move_between_threads() {
    fn run<T>(future: impl Future<Output = T> + Send) -> Poll<T> {
        std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop()))
    }
    let [site, _] = Site::both();
    let get = |key: u64| run(site.guard.get_async(key, async || Ok::<_, Error>(Some(key))));
    let absent = (1000..).find(|&key| skips(&site.guard, key)).unwrap();
    assert!(matches!([get(7), get(absent)], [Poll::Ready(Ok(Some(7))), Poll::Ready(Ok(None))]));
}

#[test]
fn a_key_function_applies_to_lookups_adds_and_rebuilds() {
    let filter = Filter::from_options(&Options::new().capacity(10)).unwrap();
    filter.insert("Ann").unwrap();
    let guard = without_audits(Guard::new(filter)).key(<[u8]>::to_ascii_lowercase);
    assert!(!skips(&guard, "Ann"));
    guard.rebuild(|keys| keys.add_many(&["Ann"])).unwrap();
    guard.add("Bob").unwrap();
    guard.adding(&["Eve"], || Ok::<_, Error>(())).unwrap();
    let lookups = guard.check_many(&["aNN", "BOB", "eve", "Joe"]).unwrap();
    assert!(lookups.iter().map(Option::is_some).eq([true, true, true, false]));
    assert!(!skips(&guard, "ANN"));
}

#[test]
fn a_cached_miss_costs_one_lookup_until_it_is_added() {
    for site in [false, true].map(|in_file| caching(in_file, HOUR)) {
        let key = site.false_positives().next().unwrap();
        assert!(!(0..10_000).any(|_| site.has(key)));
        assert_eq!((site.queries.load(SeqCst), site.alarm()), (1, None));
        site.write(key);
        assert!(site.has(key));
    }
}

#[test]
fn a_cached_miss_expires() {
    let site = caching(true, Duration::from_millis(20));
    let key = site.false_positives().next().unwrap();
    assert!(!site.has(key));
    site.rows.lock().unwrap().insert(key);
    std::thread::sleep(Duration::from_millis(20));
    assert!(site.has(key));
}

#[test]
fn a_key_written_around_its_own_lookup_is_not_remembered_as_absent() {
    for site in [false, true].map(|in_file| caching(in_file, HOUR)) {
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
fn one_spelling_says_nothing_of_another_and_an_entry_clears_what_it_covers() {
    let overfull = |options: Options, key: fn(u32) -> String| {
        let filter = Filter::from_options(&options.capacity(1).rate(0.5)).unwrap();
        filter.insert_many(&Vec::from_iter((0..20_000).map(key))).unwrap();
        Guard::new(filter).unwrap().cache_misses(HOUR).unwrap()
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
fn deletes_leave_the_breaker_closed_whether_or_not_it_is_told() {
    for (site, is_told) in Site::both().into_iter().zip([false, true]) {
        site.rows.lock().unwrap().retain(|&key| key >= 500);
        if is_told {
            site.guard.deleted(&Vec::from_iter(0..500u64));
        }
        assert!((0..1000).all(|key| site.has(key) == (key >= 500)));
        let stats = site.guard.stats().unwrap();
        assert_eq!(
            (stats.alarm, stats.observed.false_positives),
            (None, if is_told { 0 } else { 500 })
        );
        assert!((1000..2000).filter(|&key| skips(&site.guard, key)).count() > 950);
    }
}

#[test]
fn an_overfull_filter_of_any_kind_raises_an_alarm_and_is_rebuilt_larger() {
    for kind in [Kind::Bloom, Kind::Classic, Kind::Counting] {
        let (options, (tell, told)) = (Options::new().kind(kind).capacity(1000), mpsc::channel());
        let site = Site::new(false, options.rate(0.01), 3000, |guard| {
            guard.on_open(move |alarm| tell.send(alarm).unwrap())
        });
        assert!(!(10_000..20_000).any(|key| site.has(key)));
        assert_eq!(
            (site.alarm(), Vec::from_iter(told.try_iter())),
            (Some(Alarm::Rate), vec![Alarm::Rate])
        );
        assert!(site.guard.stats().unwrap().saved > 1000);
        site.await_rebuild();
        assert!((0..100_000).all(|key| site.has(key) == (key < 3000)));
        assert!(site.guard.stats().unwrap().observed.rate < 0.01);
    }
}

#[test]
fn audits_are_random_and_frequent_at_first() {
    let audited = |lookups: u64| {
        let site = Site::new(false, Options::new().capacity(10).rate(1e-12), 10, |guard| guard);
        Vec::from_iter((0..lookups).filter(|key| !skips(&site.guard, key + 10)))
    };
    let runs = Vec::from_iter((0..20).map(|_| audited(1000)));
    assert!(runs[1..].iter().all(|run| *run != runs[0] && run[0] < 300));
    assert!((550..800).contains(&runs.concat().len()));
    assert!((850..1250).contains(&audited(1_000_000).len()));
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
