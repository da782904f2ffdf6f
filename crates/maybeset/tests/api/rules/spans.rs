//! Saying what matched, in a whole text and in one that comes in pieces.

use maybeset::Scanner;
use maybeset::prelude::*;

use super::{awkward_text, every_rule, holding, options};

fn found<'a>(filter: &impl Query, text: &'a str) -> Vec<&'a str> {
    filter.spans(text).unwrap().into_iter().map(|span| &text[span]).collect()
}

#[test]
fn a_span_is_the_phrase_as_it_stands_in_the_text() {
    let entries = ["free", "free money", "money back", "back", "敏感词", "cafe", "❤"];
    let filter = holding(Kind::Static, options(MatchRule::Phrase), &entries);
    let text = "ＦＲＥＥ\n money back, 有敏 感词吗 free **money** ❤️ café";
    assert_eq!(found(&filter, text), ["ＦＲＥＥ\n money", "back", "敏 感词", "free **money", "❤️"]);
    assert_eq!(filter.mask(text).unwrap(), "****\n***********, 有****吗 ************** ** café");
    let loose = holding(Kind::Static, Options::new().loose(), &entries);
    assert_eq!(
        found(&loose, "(f.r.e.e-) 敏*感*詞! Cafe\u{301}."),
        ["f.r.e.e", "敏*感*詞", "Cafe\u{301}"]
    );
}

#[test]
fn a_span_is_the_whole_host_or_url() {
    let hosts =
        holding(Kind::Static, options(MatchRule::Domain), &["bad.example", "www.bad.example"]);
    let text = "看WWW.bad.example吧, http://a.bad[.]example/x and me@bad.example.";
    assert_eq!(found(&hosts, text), ["WWW.bad.example", "a.bad[.]example", "bad.example"]);
    assert_eq!(found(&hosts, "请访问www.bad.example"), ["www.bad.example"]);
    assert_eq!(found(&hosts, " https://u@a.bad.example:80/x"), ["a.bad.example"]);
    let urls =
        holding(Kind::Static, options(MatchRule::UrlPrefix), &["bad.example/kit", "all.example"]);
    let text = "[a](https://bad.example/kit/a?x=1), bad.example/ok or all.example.";
    assert_eq!(found(&urls, text), ["https://bad.example/kit/a?x=1", "all.example"]);
    for url in [
        "https://bad.example/kit/résumé.pdf?a=b",
        "bad.example/kit/中文",
        "bad.example/kit?a=1,2&b=c",
    ] {
        assert_eq!([found(&urls, url), found(&urls, &format!("see {url}, or"))], [[url]; 2]);
    }
    assert_eq!(found(&urls, "看bad.example/kit吧"), ["bad.example/kit"]);
    assert_eq!(
        found(&hosts, "\x1b[1mbad.example\x1b[0m a\\nbad.exampl\\u0065"),
        ["bad.example", "bad.exampl\\u0065"]
    );
}

#[test]
fn under_the_other_rules_a_span_is_the_whole_key() {
    let folder = tempfile::tempdir().unwrap();
    for rule in [MatchRule::Exact, MatchRule::Text, MatchRule::Url] {
        holding(Kind::Bloom, options(rule), &["a b"]).force_save(folder.path().join("f")).unwrap();
        let file = FilterFile::open_read_only(folder.path().join("f")).unwrap();
        let matches = file.matches(&["a", "a b", "a b c"]).unwrap();
        let spans = (0..3).flat_map(|text| matches.spans(text).map(move |span| (text, span)));
        assert_eq!(Vec::from_iter(spans), [(1, 0..3)]);
    }
}

#[test]
fn a_scanner_holds_back_only_what_could_yet_match() {
    let filter = holding(Kind::Static, options(MatchRule::Phrase), &["free money"]);
    let mut scanner = Scanner::new(&filter).unwrap();
    let steps = ["one two thr", "ee free", " money", "bags free money", " now"].map(|piece| {
        let scanned = scanner.feed(piece).unwrap();
        (scanned.text, scanned.spans.len())
    });
    let steps = steps.each_ref().map(|(text, spans)| (text.as_str(), *spans));
    assert_eq!(
        steps,
        [("one ", 0), ("two ", 0), ("three ", 0), ("free moneybags ", 0), ("**********", 1)]
    );
    assert_eq!(scanner.finish().unwrap().text, " now");
}

#[test]
fn a_scanner_finds_what_is_found_in_the_whole_text_however_it_is_cut() {
    for (seed, options) in
        (0..).zip(every_rule()).filter(|(_, options)| options.url_hosts.is_none())
    {
        let mut random = fastrand::Rng::with_seed(seed);
        let filter = Filter::from_options(&options.clone().capacity(1000)).unwrap();
        let mut entries = |count, most_pieces| {
            let texts = (0..count).map(|_| awkward_text(&mut random, most_pieces));
            Vec::from_iter(texts.filter(|text| filter.hasher().unwrap().hash(text).is_ok()))
        };
        let (listed, allowed) = (entries(150, 3), entries(40, 4));
        filter.insert_many(&listed).unwrap();
        let filter = filter.allowing(&allowed).unwrap();
        let (mut scanner, mut matched) = (Scanner::new(&filter).unwrap(), 0);
        for _ in 0..1500 {
            let mut part = || match random.u8(..4) {
                0 => random.choice(&listed).unwrap().clone(),
                1 => random.choice(&allowed).cloned().unwrap_or_default(),
                _ => awkward_text(&mut random, 4),
            };
            let parts = [(); 12].map(|()| part());
            let mut text = parts[..random.usize(1..=12)].concat();
            if options.match_rule.is_some_and(MatchRule::covers) {
                text += " \"";
            }
            let (mut rest, mut steps) = (&*text, Vec::new());
            while !rest.is_empty() {
                let cut = (random.usize(1..9)..rest.len()).find(|&at| rest.is_char_boundary(at));
                let (piece, more) = rest.split_at(cut.unwrap_or(rest.len()));
                steps.push(scanner.feed(piece).unwrap());
                rest = more;
            }
            steps.push(scanner.finish().unwrap());
            let spans = Vec::from_iter(steps.iter().flat_map(|step| step.spans.clone()));
            assert_eq!(spans, filter.spans(&text).unwrap(), "{text:?} under {options:?}");
            let shown = String::from_iter(steps.iter().map(|step| &*step.text));
            assert_eq!(shown, filter.mask(&text).unwrap(), "{text:?} under {options:?}");
            assert_eq!(spans.is_empty(), !filter.contains(&text).unwrap());
            assert!(spans.iter().all(|span| text.get(span.clone()).is_some()));
            matched += usize::from(!spans.is_empty());
        }
        assert!(matched > 10, "{options:?}");
    }
}

#[test]
fn a_scanner_waits_for_a_dot_that_stands_between_spaces() {
    let filter = holding(Kind::Static, options(MatchRule::Domain), &["bad.example"]);
    let mut scanner = Scanner::new(&filter).unwrap();
    for name in ["bad [.] example", "a (dot) bad [ . ]example", "bad{ dot } example"] {
        let pieces = format!("go to {name} (or not) now");
        let pieces = pieces.split_inclusive(|_| true);
        let shown = String::from_iter(pieces.map(|piece| scanner.feed(piece).unwrap().text));
        assert_eq!(shown, format!("go to {} (or not) ", "*".repeat(name.len())));
        assert_eq!(scanner.finish().unwrap().text, "now");
    }
}

#[test]
fn a_scanner_gets_through_a_long_run_without_a_break() {
    let filter = holding(Kind::Static, options(MatchRule::Phrase), &["free money"]);
    let mut scanner = Scanner::new(&filter).unwrap();
    let pieces = std::iter::repeat_n("--", 200_000).chain(["free", " money"]);
    let shown = String::from_iter(pieces.map(|piece| scanner.feed(piece).unwrap().text));
    assert!(shown + &scanner.finish().unwrap().text == "--".repeat(200_000) + "**********");
}

#[test]
fn a_long_text_has_the_spans_of_its_lines() {
    let mut random = fastrand::Rng::with_seed(1);
    for options in [options(MatchRule::Phrase), Options::new().loose()] {
        let filter = holding(Kind::Static, options, &["a b", "测 a ab", "ß", "* a", "b 試 b b"]);
        let lines = Vec::from_iter((0..30_000).map(|_| awkward_text(&mut random, 12) + " end\n"));
        let (matches, mut start, mut expected) = (filter.matches(&lines).unwrap(), 0, Vec::new());
        for (index, line) in lines.iter().enumerate() {
            expected.extend(matches.spans(index).map(|span| start + span.start..start + span.end));
            start += line.len();
        }
        assert!(expected.len() > 1000 && filter.spans(lines.concat()).unwrap() == expected);
        let far_apart = format!("a{}b", " ".repeat(100_000));
        assert_eq!(found(&filter, &far_apart), [&far_apart]);
    }
}
