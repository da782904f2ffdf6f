//! The rules `domain` and `url-prefix`.

use maybeset::Error;
use maybeset::prelude::*;

use super::{expect, holding, options};

#[test]
fn a_domain_covers_its_subdomains_wherever_a_host_is_written() {
    expect(
        options(MatchRule::Domain),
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
        options(MatchRule::Domain),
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

const IN_TEXT: [&str; 45] = [
    "query[A] bad.example from 192.0.2.1",
    r#"{"host":"bad.example"}"#,
    r#"{"url":"https:\/\/www.bad.example\/a"}"#,
    r#"{"text":"see\nbad.example"}"#,
    "[a](https://bad.example/)",
    r#"10.0.0.1 - - [01/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 5 "http://BAD.example/x" "-""#,
    "GET /r?u=https%3A%2F%2Fbad.example%2F HTTP/1.1",
    "1,bad.example,2",
    "http://ok.test/a,bad.example",
    "host=bad.example&to=me@ok.test",
    "dns.log:bad.example",
    "/var/www/bad.example/index",
    "<b>bad.example</b>",
    "Go to _bad.example_...",
    "wait...bad.example!",
    "IP ok.test.53 > bad.example.443: Flags",
    "\x1b[31mbad.example\x1b[0m",
    "请访问bad.example领取",
    "https://ok.test/看bad.example",
    "好的。bad.example。ok",
    "访问bad。example吧",
    "看ｂａｄ．ｅｘａｍｐｌｅ吧",
    "bad.example에서 보세요",
    "see b\u{200b}ad.example now",
    "see http://%62ad.example/ now",
    "C2 at hxxps://bad[.]example/x, sadly",
    "bad(dot)example",
    "bad [.] example",
    "C2 at hxxp://www (dot) bad [ . ] example/x, sadly",
    "bad.example [.] Then more",
    "GET /r?u=https%253A%252F%252Fbad%252Eexample%252F HTTP/1.1",
    "GET /r?u=https%25253A%25252F%25252Fbad.example HTTP/1.1",
    r#"{"log":"{\"m\":\"see\\nbad.example\"}"}"#,
    "<a href=bad&amp;#46;example>",
    "Besuche Bücher.example!",
    "看 例え.test 吧",
    r#"{"m":"see b\u00fccher.example"}"#,
    r#"{"m":"\u001b[31mbad.example"}"#,
    "x bad%2eexample",
    "<a href=bad&#46;example>",
    "UDP Rcv A (3)www(3)bad(7)example(0)",
    "_bad.example_",
    "bad.example...lol",
    "bad.example.443",
    "mail from <a@mx.bad.example> refused",
];

#[test]
fn a_record_that_is_not_one_host_is_searched() {
    for rule in [MatchRule::Domain, MatchRule::UrlPrefix] {
        expect(
            options(rule),
            &["bad.example", "bücher.example", "例え.test", "*.zip"],
            &IN_TEXT,
            &[
                "see notbad.example or not-bad.example",
                "see bad.example.test now",
                "see ébad.example now",
                "from bad.example@ok.test today",
                "bad example",
                "a zip file, a .zip file",
                "https://ok.test/?u=bad.example",
            ],
        );
    }
}

#[test]
fn a_name_in_a_script_without_spaces_is_found_among_other_such_letters() {
    for rule in [MatchRule::Domain, MatchRule::UrlPrefix] {
        let entries =
            ["例子.中国", "xn--r8jz45g.test", "bad.公司", "我的site.example", "ตัวอย่าง.ไทย"];
        expect(
            options(rule),
            &entries,
            &[
                "请访问例子.中国领取",
                "请访问www.例子.中国领取.谢谢",
                "1.请访问例子[.]中国/a",
                "看https://例子.中国吧",
                "看 例子。中国 吧",
                "これは例え.testです",
                "これは例え。testです",
                "去bad.公司看看",
                "这是我的site.example啊",
                "ดูที่ตัวอย่าง.ไทยนะครับ",
                &format!("{0}例子.中国{0}", "很长".repeat(2000)),
            ],
            &[
                "请访问子.中国领取",
                "例子.中文",
                "https://坏例子.中国/",
                "notbad.公司吧",
                "举个例子。中国很大",
            ],
        );
        let filter = holding(Kind::Static, options(rule), &entries);
        assert_eq!(filter.mask("请访问www.例子.中国领取").unwrap(), "请访问*********领取");
        let filter = holding(Kind::Static, options(rule).allow(["例子.中国"]), &["坏例子.中国"]);
        assert!(filter.contains("坏例子.中国").unwrap());
    }
}

#[test]
fn a_filter_of_version_1_does_not_search() {
    let options = options(MatchRule::Domain).match_version(1);
    expect(options, &["https://bad.example/a", "com", "::1"], &["[::1]", "a.com"], &IN_TEXT[..5]);
}

#[test]
fn addresses_are_found_in_running_text() {
    expect(
        options(MatchRule::Domain),
        &["192.000.002.010", "2001:db8::1"],
        &[
            "192.0.2.10",
            "from 192.0.2.10:53.",
            "from 192.0.2.10.53 on",
            "ip-192.0.2.10 or 192.0.2.9",
            "at 192[.]0[.]2[.]10",
            "get http://0xc000020a/ now",
            "from 2001:db8::1.",
            "from [IPv6:2001:DB8:0::1] and",
            "get http://[2001:db8::1]:80/ now",
        ],
        &[
            "192.0.2.8",
            "http://192.000.002.010/",
            "at 192.0.2.100",
            "at 1192.0.2.10",
            "at 2001:db8::1a",
        ],
    );
}

#[test]
fn an_entry_that_would_cover_more_than_it_says_is_refused() {
    let filter = holding(Kind::Bloom, options(MatchRule::Domain), &["a.test"]);
    let of_urls = holding(Kind::Bloom, options(MatchRule::Domain).url_hosts(), &["a.test"]);
    for (entry, cause) in [
        ("https://docs.example/d/abc", "url_hosts"),
        ("docs.example?a", "url_hosts"),
        ("me@mail.example", "mail address"),
        ("com", "*.zip"),
        ("3600", "number"),
    ] {
        assert!(filter.insert(entry).unwrap_err().to_string().contains(cause), "{entry}");
        of_urls.insert(entry).unwrap();
    }
    for filter in [&filter, &of_urls] {
        assert!(matches!(filter.insert("192.0.2.0/24"), Err(Error::NotAnEntry { .. })));
        let entries =
            ["https://b.test/", "@c.test", ".d.test", "*.zip", "192.0.2.7/32", "e[.]test"];
        assert_eq!(filter.insert_many(&entries).unwrap(), [true; 6]);
    }
}

#[test]
fn a_prefix_covers_the_subdomains_and_the_paths_below_it() {
    expect(
        options(MatchRule::UrlPrefix),
        &[
            "bad.example/kit/",
            "http://all.example",
            "docs.example/d?id=5",
            "app.example/#/x",
            "192.0.2.7/a(b)",
        ],
        &[
            "https://www.bad.example/kit/a?x=1",
            "ftp://me@BAD.example.:21/kit",
            "bad.example/kit?a#b",
            "http://bad.example//a/../%6Bit/",
            "http://bad.example\\kit\\a",
            "https://a.all.example/any/thing",
            "https://docs.example/d?id=5#top",
            "https://docs.example/d/?id=5#/route",
            "https://app.example#/x",
            "See bad.example/kit.",
            "(https://bad.example:8443/kit), or",
            "1,https://bad.example/kit,200",
            "请访问bad.example/kit领取",
            r#"{"u":"https:\/\/bad.example\/kit\/a"}"#,
            "at hxxp://bad[.]example/kit/a[.]php now",
            "[a](http://192.0.2.7/a(b))",
            "GET https://ok.test/?u=https%3A%2F%2Fbad.example%2Fkit%2Fa",
            "GET https://ok.test/?u=https%253A%252F%252Fbad.example%252Fkit%252Fa",
            "at bad [.] example/kit now",
            "GET https://ok.test/?u=https://bad.example/kit&x=1",
            r#"{"u":"https://docs.example/d?id\u003d5"}"#,
        ],
        &[
            "https://bad.example/",
            "https://bad.example/kitchen",
            "https://bad.example/Kit/",
            "https://bad.example/a/kit/",
            "https://bad.example/kit/../a",
            "https://bad.example/?/kit/",
            "https://notbad.example/kit/",
            "https://docs.example/d",
            "https://docs.example/d?id=55",
            "https://app.example/",
            "see bad.example /kit/",
        ],
    );
}

#[test]
fn a_long_run_of_names_and_slashes_is_searched_to_its_end() {
    let filter = holding(Kind::Bloom, options(MatchRule::UrlPrefix), &["bad.example/kit"]);
    assert!(filter.contains(format!("see {}bad.example/kit", "a.b/".repeat(20_000))).unwrap());
}
