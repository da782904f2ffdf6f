//! What the rate holds for under each rule.

use maybeset::prelude::*;

use super::{holding, options};

/// The share of `keys` that are reported is within the promise, and near the filter's own estimate.
fn expect_rate(filter: &Filter, keys: &[String]) {
    let hits = filter.contains_many(keys).unwrap().into_iter().filter(|&hit| hit).count();
    let (rate, info) = (hits as f64 / keys.len() as f64, filter.info().unwrap());
    let estimate = filter.estimate().unwrap().rate;
    assert!(hits > 500 && rate < 1.05 * info.rate, "{}: {rate}", info.kind);
    assert!((0.85..1.15).contains(&(rate / estimate)), "{}: {rate} against {estimate}", info.kind);
}

#[test]
fn the_rate_holds_for_a_host_when_every_label_count_is_listed() {
    let entries: Vec<_> = (0..16_000).map(|n| format!("*.{}in{n}", "a.".repeat(n % 16))).collect();
    let hosts: Vec<_> = (0..50_000).map(|n| "a.".repeat(20) + &format!("out{n}")).collect();
    for kind in [Kind::Bloom, Kind::Classic, Kind::Counting, Kind::Cuckoo, Kind::Static] {
        expect_rate(&holding(kind, options(MatchRule::Domain).rate(0.05), &entries), &hosts);
    }
}

#[test]
fn the_rate_holds_for_a_starting_position_when_every_length_is_listed() {
    let entries: Vec<_> = (0..16_000).map(|n| format!("in{n}") + &" a".repeat(n % 4)).collect();
    let filter = holding(Kind::Bloom, Options::new().phrase_length(4).rate(0.2), &entries);
    // The runs that start after the first word are the same in every text, and are not reported.
    assert!(!filter.contains("b c d").unwrap());
    expect_rate(&filter, &(0..50_000).map(|n| format!("out{n} b c d")).collect::<Vec<_>>());
}

fn hits(filter: &Filter, keys: impl Iterator<Item = String>) -> usize {
    filter.contains_many(&Vec::from_iter(keys)).unwrap().into_iter().filter(|&hit| hit).count()
}

#[test]
fn the_rate_holds_for_a_key_under_the_rules_that_only_respell_it() {
    let urls = |name: &str, count| {
        Vec::from_iter((0..count).map(|n| format!("http://a.test/{name}?n={n}")))
    };
    for rule in [MatchRule::Text, MatchRule::Url, MatchRule::Crawl] {
        let filter = holding(Kind::Bloom, options(rule).rate(0.05), &urls("in", 5000));
        expect_rate(&filter, &urls("out", 20_000));
    }
}

#[test]
fn the_rate_holds_for_a_url_when_every_label_count_and_depth_is_listed() {
    let url = |host: String, depth: usize| {
        host + &"/a".repeat(depth.min(16)) + if depth > 16 { "?q#/r" } else { "" }
    };
    let entries = (0..16_000).map(|n| url(format!("*.{}in{n}", "a.".repeat(n % 16)), n % 19));
    let filter =
        holding(Kind::Bloom, options(MatchRule::UrlPrefix).rate(0.1), &Vec::from_iter(entries));
    expect_rate(
        &filter,
        &Vec::from_iter((0..8000).map(|n| url("a.".repeat(20) + &format!("out{n}"), 17))),
    );
}

#[test]
fn the_rate_holds_for_each_host_in_a_text() {
    let entries = Vec::from_iter((0..16_000).map(|n| format!("*.{}in{n}", "a.".repeat(n % 16))));
    let filter = holding(Kind::Bloom, options(MatchRule::Domain).rate(0.02), &entries);
    let deep = "a.".repeat(16);
    let hits = hits(&filter, (0..20_000).map(|n| format!("from {deep}x{n} to {deep}y{n}.")));
    assert!((600..840).contains(&hits), "{hits}");
}

#[test]
fn the_rate_holds_for_each_word_though_a_text_is_read_in_several_ways() {
    let entries = Vec::from_iter((0..16_000).map(|n| format!("in{n}") + &" a".repeat(n % 4)));
    for options in [Options::new(), Options::new().loose()] {
        let filter = holding(Kind::Bloom, options.phrase_length(4).rate(0.008), &entries);
        // Ten words and symbols. With the lone symbols a false positive would be in every text.
        let text = |n| format!("a{n} *b{n} c{n}-d{n} e{n}.f{n} g{n}");
        assert!(!filter.contains("* a - a . a").unwrap());
        let hits = hits(&filter, (0..20_000).map(text));
        assert!((200..1600).contains(&hits), "{hits}");
    }
}
