//! The rules under which several spellings are one key.

use maybeset::prelude::*;

use super::{expect, holding, options};

#[test]
fn spellings_of_a_url_are_one_key() {
    expect(
        options(MatchRule::Url),
        &["https://bücher.example/a/b?x=1", "no URL", ""],
        &["HTTPS://XN--BCHER-KVA.example:443/a/c/../b?x=1#part"],
        &["http://bücher.example/a/b?x=1", "https://bücher.example/A/b?x=1", "no url", "no URL#"],
    );
}

#[test]
fn needless_escapes_a_final_dot_and_defanging_make_no_difference_to_a_url() {
    expect(
        options(MatchRule::Url),
        &["http://bad.example/~a/login", "hxxp://worse[.]example/x"],
        &[
            "http://bad.example/%7Ea/login",
            "http://bad.example/~a/%6Cogin",
            "http://bad.example./~a/login",
            "hXXp://bad(dot)example/~a/login",
            "http[://]bad[.]example/~a/login",
            "http://worse.example/x",
        ],
        &[
            "http://bad.example/~a%2Flogin",
            "http://bad.example/%257Ea/login",
            "https://worse.example/x",
        ],
    );
}

#[test]
fn a_route_is_a_page_of_its_own() {
    for rule in [MatchRule::Url, MatchRule::Crawl] {
        expect(
            options(rule),
            &["https://example.com/#/a", "https://example.com/b"],
            &["https://example.com#/%61", "https://example.com/b#top"],
            &["https://example.com/", "https://example.com/#/b", "https://example.com/b#!/b"],
        );
    }
}

#[test]
fn a_crawl_ignores_the_order_of_a_query_and_its_tracking() {
    let page = ["https://a.test/p?id=1&q=x+y&t=1&t=2", "https://a.test/"];
    let others = ["https://a.test/p?id=2&q=x+y&t=1&t=2", "https://a.test/p?id=1&q=x+y&t=2&t=1"];
    let own = ["https://a.test/?REF=a", "https://a.test/?trk_a=1&sid=2"];
    expect(
        options(MatchRule::Crawl),
        &page,
        &[
            "https://a.test/p?t=1&utm_source=a&q=x%20y&t=2&fbclid=b&id=1#c",
            "https://a.test?",
            "https://a.test?gclid=1",
        ],
        &[others, own].concat(),
    );
    expect(
        Options::new().drop_params(["Ref, sid", "trk_*"]),
        &page,
        &own,
        &["https://a.test/?refs=1"],
    );
}

#[test]
fn what_a_rule_drops_takes_no_further_column_or_parameter_with_it() {
    for [one, other] in [
        ["http://a.test/p#top\t200", "http://a.test/p#top\t404"],
        ["http://a.test/p#top 200", "http://a.test/p#top 404"],
        ["http://a.test/a\t1", "http://a.test/a1"],
        ["http://a.test/?gclid=a 200", "http://a.test/?gclid=a 404"],
        ["http://a.test/?utm_source=a;id=1", "http://a.test/?utm_source=a;id=2"],
        ["http://a.test/?utm_source=a?id=1", "http://a.test/?utm_source=a?id=2"],
    ] {
        expect(options(MatchRule::Url), &[one], &[], &[other]);
        expect(options(MatchRule::Crawl), &[one], &[], &[other]);
    }
}

#[test]
fn text_ignores_case_width_and_spacing() {
    expect(
        options(MatchRule::Text),
        &["Ann@Example.com", "0A1B", "José  Díaz", "indirim"],
        &[" ann@example.COM\t", "０ａ１ｂ", "JOSE\u{301}\u{a0}DÍAZ", "İNDİRİM"],
        &["ann @example.com", "Jose Diaz", "JoséDíaz", "0A1", ""],
    );
    let filter = holding(Kind::Bloom, options(MatchRule::Text), &[b"\xb6\xc4"]);
    assert_eq!(filter.contains_many(&[b"\xb6\xc4", b"\xb2\xc4"]).unwrap(), [true, false]);
}
