//! Exceptions: what they excuse, and that they travel with the filter.

use maybeset::prelude::*;
use maybeset::{Code, Error};

use super::{holding, options};

#[test]
fn an_allowed_host_is_not_blocked_but_its_neighbour_in_a_text_is() {
    for rule in [MatchRule::Domain, MatchRule::UrlPrefix] {
        let options = options(rule).allow(["Good.example.com"]);
        let filter = holding(Kind::Bloom, options, &["example.com", "ads.good.example.com"]);
        let allowed = ["good.example.com", "http://ads.good.example.com/x", "请看good.example.com"];
        assert_eq!(filter.contains_many(&allowed).unwrap(), [false; 3]);
        let text = "good.example.com/,notgood.example.com";
        assert_eq!(filter.mask(text).unwrap(), "good.example.com/,*******************");
    }
    let filter =
        holding(Kind::Static, options(MatchRule::UrlPrefix).allow(["a.test/ok"]), &["a.test"]);
    assert_eq!(filter.contains_many(&["a.test/ok/1", "a.test/okay"]).unwrap(), [false, true]);
}

#[test]
fn an_exception_does_not_excuse_what_only_starts_or_ends_like_it() {
    let options = options(MatchRule::UrlPrefix).allow(["a.test/ok", "good.a.test"]);
    let filter = holding(Kind::Static, options, &["a.test"]);
    for url in [
        "https://a.test/ok/a,/../../evil",
        "https://a.test/ok%3F/../evil",
        "https://a.test/evil//../ok",
        "https://a.test/oké",
        "https://a.test/ok,evil",
        "http://a%2Dgood.a.test/",
        "http://中good.a.test/",
        "http://-good.a.test/",
    ] {
        assert_eq!(
            filter.contains_many(&[url, &format!("see {url} now")]).unwrap(),
            [true; 2],
            "{url}"
        );
    }
    let allowed = ["See [a](https://a.test/ok).", r#"{"m":"see\ngood.a.test\/a"}"#];
    assert_eq!(filter.contains_many(&allowed).unwrap(), [false; 2]);
}

#[test]
fn an_allowed_phrase_excuses_the_matches_inside_it() {
    let options = Options::new().phrase_length(2).allow(["kill a process"]);
    let filter = holding(Kind::Static, options, &["kill", "process him"]);
    assert!(!filter.contains("How to KILL a process").unwrap());
    assert_eq!(filter.mask("kill a process or kill").unwrap(), "kill a process or ****");
    assert_eq!(filter.mask("kill a process him").unwrap(), "kill a ***********");
}

#[test]
fn a_known_good_key_is_never_a_false_positive_and_no_stored_key_is_lost() {
    let folder = tempfile::tempdir().unwrap();
    let (stored, good) = (Vec::from_iter(0..2000_u64), Vec::from_iter(5000..7000_u64));
    for (&kind, keys) in Kind::ALL.iter().zip(KeyType::ALL.iter().cycle()) {
        let filter = holding(kind, Options::new().keys(*keys).rate(0.3), &stored);
        // An elastic filter this small has hardly any false positives, but it stores one of these below.
        assert!(
            kind == Kind::Elastic || filter.contains_many(&good).unwrap().contains(&true),
            "{kind}"
        );
        let (filter, path) = (filter.allowing(&good).unwrap(), folder.path().join(kind.name()));
        filter.save(&path).unwrap();
        let (file, loaded) = (FilterFile::open(&path).unwrap(), Filter::load(&path).unwrap());
        if kind != Kind::Static {
            file.insert_many(&[9000, 5000]).unwrap();
            file.flush().unwrap();
            assert!(file.contains(9000).unwrap());
        }
        file.verify(|_| {}).unwrap();
        assert_eq!(file.info().unwrap().exceptions, Some(2000));
        for (keys, wanted) in [(&stored, true), (&good, false)] {
            assert_eq!(filter.contains_many(keys).unwrap(), [wanted; 2000], "{kind}");
            assert_eq!(file.contains_many(keys).unwrap(), [wanted; 2000], "{kind}");
            assert!(keys.iter().all(|key| loaded.contains(key.to_string()).unwrap() == wanted));
        }
        // A hashed key could not be compared with the exceptions.
        assert!(filter.contains(filter.hasher().unwrap().hash(5000).unwrap()).is_err());
        let plain = Filter::load(&path).unwrap().allowing([0; 0]).unwrap();
        assert!(plain.contains_many(&good).unwrap().contains(&true), "{kind}");
    }
}

#[test]
fn a_filter_with_exceptions_grows_in_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("f");
    holding(Kind::Scalable, Options::new().allow(["7"]), &[0]).save(&path).unwrap();
    let keys = Vec::from_iter(0..50_000);
    FilterFile::open(&path).unwrap().insert_many(&keys).unwrap();
    let found = Filter::load(&path).unwrap().contains_many(&keys).unwrap();
    assert!(keys.iter().all(|&key| found[key] == (key != 7)));
}

#[test]
fn damage_to_the_exceptions_is_found_and_the_file_does_not_show_them() {
    let (filter, mut bytes) =
        (holding(Kind::Static, Options::new().allow(["ann@a.test"]), &["b"]), Vec::new());
    filter.write_to(&mut bytes).unwrap();
    assert!(!bytes.windows(4).any(|bytes| bytes == b"ann@"));
    for at in [4096, 4111, 8191] {
        let mut bytes = bytes.clone();
        bytes[at] ^= 1;
        assert_eq!(Filter::from_bytes(&bytes).unwrap_err().code(), Code::Damaged);
    }
    assert_eq!(Filter::from_bytes(&bytes[..5000]).unwrap_err().code(), Code::Damaged);
}

#[test]
fn a_merge_never_drops_an_exception() {
    let plain = holding(Kind::Bloom, options(MatchRule::Domain), &["a.test"]);
    let allowing =
        holding(Kind::Bloom, options(MatchRule::Domain).allow(["ok.a.test"]), &["b.test"]);
    assert!(matches!(plain.union_with(&allowing), Err(Error::Mismatch { .. })));
    allowing.union_with(&plain).unwrap();
    allowing.union_with(&allowing.empty_like().unwrap()).unwrap();
    assert_eq!(allowing.contains_many(&["a.test", "ok.a.test"]).unwrap(), [true, false]);
    assert!(plain.expect(&Options::new().allow(["ok.a.test"])).is_err());
    assert!(allowing.expect(&Options::new().allow(["other.a.test"])).is_err());
    allowing.expect(&Options::new().allow(["OK.a.test", "ok.a.test."])).unwrap();
}
