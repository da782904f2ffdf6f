//! The match rules: what each one joins and keeps apart, the texts it stores, and its rate.

use std::time::Duration;

use maybeset::prelude::*;
use maybeset::{Confirmation, Error};

fn options(rule: MatchRule) -> Options {
    Options::new().match_rule(rule).rate(1e-12)
}

fn holding(kind: Kind, options: Options, entries: &[impl maybeset::Key]) -> Filter {
    let options = match kind {
        Kind::Static => return Filter::Static(Static::from_options(entries, &options).unwrap()),
        Kind::Window => options.window(Duration::from_secs(3600)),
        _ => options,
    };
    let capacity = entries.len().max(1) as u64;
    let filter = Filter::from_options(&options.kind(kind).capacity(capacity)).unwrap();
    filter.insert_many(entries).unwrap();
    filter
}

#[track_caller]
fn expect(rule: MatchRule, entries: &[&str], matching: &[&str], others: &[&str]) {
    let filter = holding(Kind::Bloom, options(rule), entries);
    for (keys, wanted) in [(entries, true), (matching, true), (others, false)] {
        assert_eq!(filter.contains_many(keys).unwrap(), vec![wanted; keys.len()], "{keys:?}");
        keys.iter().for_each(|key| assert_eq!(filter.contains(key).unwrap(), wanted, "{key:?}"));
    }
}

/// The bits of a filter that holds one entry. They depend on nothing but the text that is stored.
fn bits(rule: MatchRule, entry: &str) -> Vec<u8> {
    let filter =
        Classic::with_geometry(4096, 20, &Options::new().match_rule(rule).keys(KeyType::Bytes));
    let (filter, mut bytes) = (filter.unwrap(), Vec::new());
    filter.insert(entry).unwrap();
    filter.write_to(&mut bytes).unwrap();
    bytes[4096..4608].into()
}

/// If a new URL or Unicode library changes one of these, saved filters would miss keys.
#[test]
fn each_rule_stores_its_pinned_texts() {
    use MatchRule::{Domain, Phrase, Url};
    let pins = [
        (Url, "HTTP://Example.COM:80", "http://example.com/"),
        (Url, " https://example.com:443/a/./b/../c?Q=1#top ", "https://example.com/a/c?Q=1"),
        (
            Url,
            "https://Bücher.example/é ü?q=é '",
            "https://xn--bcher-kva.example/%C3%A9%20%C3%BC?q=%C3%A9%20%27",
        ),
        (Url, "https://faß.de/%7e~{}|^[]`", "https://xn--fa-hia.de/%7E~%7B%7D%7C%5E%5B%5D%60"),
        (Url, "https:\\\\U:P@0x7f.1\\a", "https://U:P@127.0.0.1/a"),
        (Url, "http://[2001:DB8:0:0::1]:8080", "http://[2001:db8::1]:8080/"),
        (Url, "SSH://Git@Host.Example/Repo", "ssh://Git@host.example/Repo"),
        (Url, "http://a.test/%c3%a9a%az?%e4%", "http://a.test/%C3%A9a%az?%E4%"),
        (Url, "Note: see #1", "Note: see #1"),
        (Url, "Example.com/#a", "Example.com/#a"),
        (Domain, "*.Example.COM.", "example.com"),
        (Domain, "Bücher.example", "xn--bcher-kva.example"),
        (Domain, "faß.de", "xn--fa-hia.de"),
        (Domain, "例子。测试", "xn--fsqu00a.xn--0zwm56d"),
        (Domain, "ＥＸＡＭＰＬＥ．com", "example.com"),
        (Domain, "0x7f.1", "127.0.0.1"),
        (Domain, "[::FFFF:10.0.0.1]:80", "10.0.0.1"),
        (Domain, "2001:DB8:0:0::1", "2001:db8::1"),
        (Domain, "r.q.p.o.n.m.l.k.j.i.h.g.f.e.d.c.b.a", "p.o.n.m.l.k.j.i.h.g.f.e.d.c.b.a"),
        (Phrase, " Free\t MONEY_2! ", "free money_2 !"),
        (Phrase, "ＦＲＥＥ\u{3000}ﬁsh", "free fish"),
        (Phrase, "STRAẞE Straße ΟΔΟΣ οδος", "strasse strasse οδοσ οδοσ"),
        (Phrase, "Café don’t", "cafe\u{301} don ' t"),
        (Phrase, "Acme™ Ltd℠ donʼt 👍🏽", "acme ® ltd ® don ' t 👍 🏽"),
        (Phrase, "免费iPhone，ｶﾞス", "免 费 iphone , カ\u{3099} ス"),
        (Phrase, "so\u{ad}ft\u{200b}ly ❤\u{fe0f}", "softly ❤"),
        (Phrase, "น้ำ 가", "น\u{e49}\u{e4d} า \u{1100}\u{1161}"),
    ];
    for (rule, entry, stored) in pins {
        assert!(bits(rule, entry) == bits(MatchRule::Exact, stored), "{rule}: {entry:?}");
    }
}

#[test]
fn spellings_of_a_url_are_one_key() {
    expect(
        MatchRule::Url,
        &["https://bücher.example/a/b?x=1", "no URL", ""],
        &["HTTPS://XN--BCHER-KVA.example:443/a/c/../b?x=1#part"],
        &["http://bücher.example/a/b?x=1", "https://bücher.example/A/b?x=1", "no url", "no URL#"],
    );
}

#[test]
fn a_domain_covers_its_subdomains_wherever_a_host_is_written() {
    expect(
        MatchRule::Domain,
        &["example.com", "bücher.example", "ads.site.test"],
        &[
            "https://A.Example.COM:8443/x",
            "a.example.com.",
            " example.com ",
            "me@example.com",
            "mailto:me@example.com?subject=a@b.test",
            "Ann Lee <ann@mail.example.com>",
            "J. Lee ann@example.com",
            "Ann <ann@example.com>,",
            "\"example.com\"",
            "me@example.com;",
            "a#b@example.com",
            "SRS0=ab/c=site.test=ann@example.com",
            "\"a.b c\"@example.com",
            "example.com\tann@site.test",
            "ann@example.com bob@site.test",
            "https://example.com\tann@site.test",
            "https://site.test @example.com/",
            "\"Sales/Support\" <help@example.com>",
            "<https://example.com/x>",
            "\u{3000}example.com\u{a0}",
            "example.com:8080/path?to=me@site.test",
            "//cdn.example.com/x.js",
            "https:example.com",
            "https://site.test:pass@example.com/",
            "https://example.com\\@site.test/",
            "https://%65xample.com/",
            "https://example.com 200 OK",
            "bad%label.example.com",
            "xn--.ü.example.com",
            "a..example.com",
            "shop.XN--BCHER-KVA.example",
            "https://BÜCHER.example/",
            "1.2.3.4.5.6.7.8.9.10.11.12.13.14.15.16.17.18.ads.site.test",
        ],
        &[
            "notexample.com",
            "example.com.site.test",
            "com",
            "site.test",
            "https://site.test/example.com",
            "https://site.test/?u=me@example.com",
            "https://site.test/<example.com>",
            "site.test/<me@example.com>",
            "https://example.com@site.test/",
            "example.com@site.test",
            "",
            "...",
            "://",
        ],
    );
}

#[test]
fn an_address_matches_only_itself() {
    expect(
        MatchRule::Domain,
        &["10.1.2.3", "2001:db8::1"],
        &["http://10.1.2.3:80/", "10.1.2.3:53", "http://167838211/", "[2001:DB8:0::1]:443"],
        &["110.1.2.3", "10.1.2.30", "9.10.1.2.3", "a.10.1.2.3", "10.1.2.3.test", "2001:db8::1:1"],
    );
}

#[test]
fn a_false_positive_on_a_top_level_domain_blocks_nothing() {
    // So overfull that every probe succeeds.
    let filter = Bloom::from_options(&options(MatchRule::Domain).capacity(1).rate(0.5)).unwrap();
    filter.insert_many(&(0..20_000).map(|n| format!("a.b{n}.test")).collect::<Vec<_>>()).unwrap();
    filter.insert("10.0.0.1").unwrap();
    let found = filter.contains_many(&["com", "example.com", "www.example.com"]).unwrap();
    assert_eq!(found, [false, false, true]);
}

#[test]
fn a_phrase_is_found_on_word_boundaries_and_in_unspaced_text() {
    expect(
        MatchRule::Phrase,
        &["free money", "敏感词", "ass", "c++", "가을", "👍"],
        &[
            "Get FREE   Money!",
            "ｆｒｅｅ\u{a0}ｍｏｎｅｙ",
            "领取free money吧",
            "这里有敏感词吗",
            "敏 感\u{200b}词",
            "(ass)",
            "Free Money™",
            "👍🏽",
            "I like C++.",
        ],
        &["carefree money", "free moneybags", "free the money", "敏感的词", "class", "c", "가", ""],
    );
    let filter = holding(Kind::Bloom, options(MatchRule::Phrase), &["free money"]);
    assert!(filter.contains(b"\xff free money\xfe").unwrap());
    assert!(matches!(filter.insert(b"\xb6\xc4\xb2\xa9"), Err(Error::NotAnEntry { .. })));
    assert!(filter.contains("word ".repeat(50_000) + "free money").unwrap());
}

#[test]
fn what_cannot_be_an_entry_is_refused_before_any_is_stored() {
    let long = "a b c d";
    let hosts = ["", " ", "0.0.0.0 example.com", "a..b", "||example.com^", "ex*mple.com", "."];
    let domain = hosts.map(|entry| (options(MatchRule::Domain), entry));
    let phrase = ["", " \u{200b}", long].map(|entry| (Options::new().phrase_length(3), entry));
    for (options, entry) in domain.into_iter().chain(phrase) {
        let filter = Bloom::from_options(&options.clone().capacity(10)).unwrap();
        let refused = [
            filter.insert_many(&["first", entry]).unwrap_err(),
            Static::from_options(["first", entry], &options).unwrap_err(),
        ];
        assert!(refused.iter().all(|error| matches!(error, Error::NotAnEntry { index: 1, .. })));
        assert!(!filter.contains("first").unwrap());
    }
    for options in [
        options(MatchRule::Url).keys(KeyType::Int),
        options(MatchRule::Domain).phrase_length(3),
        options(MatchRule::Domain).rate(1e-18),
        Options::new().phrase_length(0),
        Options::new().phrase_length(49),
    ] {
        assert!(matches!(options.validate(), Err(Error::Invalid { .. })), "{options:?}");
    }
}

#[test]
fn the_rule_and_the_lengths_travel_with_every_kind() {
    let folder = tempfile::tempdir().unwrap();
    for &kind in Kind::ALL {
        let path = folder.path().join(kind.name());
        let options = options(MatchRule::Domain).keyed();
        holding(kind, options, &["example.com"; 4]).save(&path).unwrap();
        let reader = FilterFile::open_read_only(&path).unwrap();
        assert_eq!(reader.info().unwrap().match_rule, MatchRule::Domain);
        assert!(reader.contains("a.example.com").unwrap(), "{kind}");
        let error = reader.expect(&Options::new().match_rule(MatchRule::Url)).unwrap_err();
        assert_eq!(error.to_string(), "match rule differs: it is domain, not url");
        if kind == Kind::Static {
            continue;
        }
        // Each way of inserting brings a length of its own.
        let writer = FilterFile::open(&path).unwrap();
        assert!(writer.insert("one").unwrap());
        assert!(writer.insert_if_absent("a.example.com").unwrap());
        writer.insert_after(&["a.b.c.four"], |_| Ok::<_, Error>(())).unwrap();
        writer.insert(writer.hasher().unwrap().hash("a.b.c.d.five").unwrap()).unwrap();
        let keys = ["x.one", "x.a.b.c.four", "x.a.b.c.d.five"];
        assert_eq!(reader.contains_many(&keys).unwrap(), [true; 3], "{kind}");
        assert_eq!(Filter::load(&path).unwrap().contains_many(&keys).unwrap(), [true; 3]);
    }
}

#[test]
fn single_inserts_and_unions_bring_their_lengths() {
    let make = |rule| Bloom::from_options(&options(rule).capacity(10)).unwrap();
    let (mut ours, theirs) = (make(MatchRule::Domain), make(MatchRule::Domain));
    ours.insert_mut("example.com").unwrap();
    theirs.insert("ads.site.test").unwrap();
    ours.union_with(&theirs).unwrap();
    assert_eq!(ours.contains_many(&["a.example.com", "a.ads.site.test"]).unwrap(), [true; 2]);
    let error = ours.union_with(&make(MatchRule::Phrase)).unwrap_err();
    assert!(matches!(error, Error::Mismatch { name: "match rule", .. }));
}

#[test]
fn an_entry_is_counted_and_removed_under_any_spelling() {
    let filter = Counting::from_options(&options(MatchRule::Domain).capacity(10)).unwrap();
    filter.insert_many(&["example.com", "EXAMPLE.com."]).unwrap();
    assert_eq!(filter.count("a.example.com").unwrap(), 2);
    let removed = filter.remove_many(&["a.example.com", "Example.com", "example.com"]).unwrap();
    assert_eq!(removed, [false, true, true]);
    assert!(!filter.contains("a.example.com").unwrap());
}

#[test]
fn a_hashed_entry_is_refused_by_lookups_rather_than_called_absent() {
    let filter = holding(Kind::Bloom, options(MatchRule::Domain), &["example.com"]);
    let hashed = filter.hasher().unwrap().hash("a.example.com").unwrap();
    assert!(matches!(filter.contains(hashed), Err(Error::Invalid { .. })));
    let exact = holding(Kind::Bloom, options(MatchRule::Exact), &["a"]);
    assert!(matches!(exact.insert(hashed), Err(Error::OtherHasher)));
    let hashed = exact.hasher().unwrap().hash("example.com").unwrap();
    assert!(matches!(filter.contains_many(&[hashed]), Err(Error::OtherHasher)));
}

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
    let entries: Vec<_> = (0..16_000).map(|n| "a.".repeat(n % 16) + &format!("in{n}")).collect();
    let hosts: Vec<_> = (0..50_000).map(|n| "a.".repeat(20) + &format!("out{n}")).collect();
    for kind in [Kind::Bloom, Kind::Classic, Kind::Counting, Kind::Cuckoo, Kind::Static] {
        expect_rate(&holding(kind, options(MatchRule::Domain).rate(0.05), &entries), &hosts);
    }
}

#[test]
fn the_rate_holds_for_a_starting_position_when_every_length_is_listed() {
    let entries: Vec<_> = (0..16_000).map(|n| format!("in{n}") + &" a".repeat(n % 4)).collect();
    let filter = holding(Kind::Bloom, Options::new().phrase_length(4).rate(0.05), &entries);
    // The runs that start after the first word are the same in every text, and are not reported.
    assert!(!filter.contains("b c d").unwrap());
    expect_rate(&filter, &(0..50_000).map(|n| format!("out{n} b c d")).collect::<Vec<_>>());
}

#[test]
fn confirming_against_the_list_leaves_only_true_matches() {
    type Text = fn(u32) -> String;
    let cases: [(Options, Text, Text); 5] = [
        (options(MatchRule::Exact), |n| format!("k{n}"), |n| format!("k{n}")),
        (Options::new().keys(KeyType::Int), |n| format!("{n}"), |n| format!("+0{n}")),
        (options(MatchRule::Url), |n| format!("http://h{n}"), |n| format!("HTTP://H{n}/#a")),
        (options(MatchRule::Domain), |n| format!("d{n}.test"), |n| format!("me@a.d{n}.test")),
        (options(MatchRule::Phrase), |n| format!("w{n} x"), |n| format!("a W{n}  x b")),
    ];
    for (options, entry, key) in cases {
        let list: Vec<_> = (0..1000).map(entry).collect();
        let filter = holding(Kind::Static, options.rate(0.5), &list);
        let reported: Vec<_> =
            (500..5000).map(key).filter(|key| filter.contains(key).unwrap()).collect();
        assert!(reported.len() > 550);
        let mut exact = Confirmation::new(&filter).unwrap();
        reported.iter().for_each(|key| exact.suspect(key).unwrap());
        list.iter().for_each(|entry| exact.listed(entry).unwrap());
        let confirmed = reported.into_iter().filter(|key| exact.is_confirmed(key).unwrap());
        assert!(confirmed.eq((500..1000).map(key)));
    }
}
