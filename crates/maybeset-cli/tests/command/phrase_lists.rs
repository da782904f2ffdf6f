//! The lists that a phrase filter is built from.

use crate::sandbox::Sandbox;

#[test]
fn comments_and_the_separators_after_phrases_are_no_part_of_any() {
    let sandbox = Sandbox::new();
    let list =
        "# spam words\n####\n测试词,\n样例词，\n\"free money\",\n#hashtag\n;_;\nc++;\n末尾词";
    sandbox.feed("build f.mbs --match phrase", list).succeeds();
    let found = "有测试词吗\n样例词\n末尾词\nfree money\na #hashtag\n;_;\nc++\n";
    assert_eq!(sandbox.members("f.mbs", &format!("# spam words\nhashtag\n;_\n{found}")), found);
    sandbox.feed("build g.mbs --match phrase --input lines", "# 1 fan\n").succeeds();
    sandbox.assert_holds("g.mbs", "your #1 fan\n");
}

#[test]
fn lines_of_several_phrases_or_columns_are_refused() {
    let sandbox = Sandbox::new();
    for list in [
        "spam,1\nscam,2\n",
        "spam\tads\nscam\tfraud\n",
        "一词、二词、三词",
        "a b,c d,e f",
        "一词|二词|三词",
        "['a', 'b']",
        r#"{"words": ["a"]}"#,
        "一词 12 n\n二词 7 v\n",
    ] {
        sandbox.feed("build f.mbs --match phrase", list).fails(&["--field", "--input lines"]);
    }
    sandbox.feed("build f.mbs --match phrase", "win 1,000 now\nbuy, buy\n").succeeds();
}

#[test]
fn the_phrase_length_fits_the_list() {
    let sandbox = Sandbox::new();
    let han = |count| ('一'..).take(count).collect::<String>() + "\n";
    for flags in ["", "--kind static", "--capacity 9"] {
        for (words, length) in [(3, 16), (20, 20), (48, 48)] {
            sandbox
                .feed(&format!("build f.mbs --force --match phrase {flags}"), han(words))
                .succeeds();
            assert_eq!(sandbox.info("f.mbs")["phrase_length"], length);
            assert_eq!(sandbox.members("f.mbs", &(han(words - 1) + &han(words))), han(words));
        }
    }
    sandbox.feed("build g.mbs --phrase-length 16", han(20)).fails(&[":1:", "16"]);
}

#[test]
fn a_phrase_past_every_length_is_matched_by_its_start() {
    let sandbox = Sandbox::new();
    let words = |count| (0..count).map(|n| format!("word{n} ")).collect::<String>() + "\n";
    sandbox.write("list", format!("spam\n{}", words(60)));
    sandbox.run("build f.mbs --match phrase list").exits(0).says(&["first 48 words", "list:2"]);
    assert_eq!(sandbox.members("f.mbs", &(words(47) + &words(60))), words(60));
    sandbox.feed("check f.mbs --confirm list", words(60)).exits(0).prints(words(60));
}

#[test]
fn an_allowed_phrase_excuses_the_matches_in_it() {
    let sandbox = Sandbox::new();
    sandbox.write("allow", "# harmless\nkill a process,\n");
    sandbox
        .feed("build f.mbs --match phrase --field word --allow allow", "word\nkill\n")
        .succeeds();
    assert_eq!(sandbox.members("f.mbs", "kill a process\nkill him\n"), "kill him\n");
}
