//! The `phrase` rule.

use maybeset::Error;
use maybeset::integration::phrase_length;
use maybeset::prelude::*;

use super::{expect, holding, options};

#[test]
fn a_phrase_is_found_on_word_boundaries_and_in_unspaced_text() {
    expect(
        options(MatchRule::Phrase),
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

const DISGUISED: [&str; 13] = [
    "测*试*词",
    "测，试，词",
    "測試詞",
    "free-money",
    "free_money",
    "f.r.e.e money",
    r#"{"m":"f.r.e.e-money"}"#,
    "so,f.r.e.e money",
    "ꜰʀᴇᴇ ᴍᴏɴᴇʏ",
    "frее mоnеу",
    "FRЕЕ МОNЕY",
    "fréé møney",
    "free 💰 money",
];

#[test]
fn neither_a_dotted_capital_nor_emphasis_hides_a_phrase() {
    let entries = ["indirim", "free money", "测试词", "f***", "a_b"];
    let texts = [
        "İNDİRİM",
        "i\u{307}ndirim",
        "free **money**",
        "_free money_",
        "__free__ ~~money~~",
        r#"{"m":"hi\nfree\tmoney"}"#,
        r"\u6d4b\u8bd5\u8bcd",
        "\x1b[31mindirim\x1b[0m",
    ];
    let others = ["f", "f *", "free * money", "a b", "x_a_b"];
    expect(options(MatchRule::Phrase), &entries, &texts, &[&others[..], &DISGUISED].concat());
    expect(options(MatchRule::Phrase).match_version(1), &entries, &[], &texts);
}

#[test]
fn loose_matching_sees_through_symbols_accents_and_look_alikes() {
    expect(
        Options::new().loose(),
        &["free money", "测试词", "後裡", "c++", "🖕", "hell", "modern", "e-mail", "спам", "काम"],
        &[&DISGUISED[..], &["后里", "I like C++.", "a🖕b", "E mail", "СПАМ", "cпaм"]].concat(),
        &["carefree money", "free the money", "测试的词", "c", "👍", "he'll", "modem", "कम"],
    );
}

#[test]
fn the_length_of_a_phrase_is_known_before_a_filter_is_made() {
    let length = |entry: &str, options| phrase_length(entry.as_bytes(), &options).unwrap();
    assert_eq!(length(&"词".repeat(60), options(MatchRule::Phrase)), 60);
    assert_eq!(length("a-b c", options(MatchRule::Phrase)), 4);
    assert_eq!(length("a-b c", Options::new().loose()), 3);
}
