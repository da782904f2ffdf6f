//! `dedup --by`

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// What is left of each text, after one that has the lines and the paragraphs "old" and "old\nold too".
fn trimmed(flags: &str, texts: &[&str]) -> Vec<String> {
    let texts = ["old\n\nold too", "old\nold too"].iter().chain(texts);
    let input: String = texts.map(|text| format!("{}\n", json!({"t": text}))).collect();
    let output = Sandbox::new().feed(&format!("dedup --field t {flags}"), input).exits(0).text();
    let texts = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let texts = texts.map(|record| record["t"].as_str().unwrap().to_owned());
    texts.skip(if flags.contains("line") { 1 } else { 2 }).collect()
}

#[test]
fn a_repeated_line_goes_with_its_ending_and_blank_lines_stay() {
    let texts = [
        "old\na",
        "b\nold\n\nc",
        "d\n\nold\nold too",
        "e\r\nold\r\n",
        "f\nf\nf",
        "\nold\n \n",
        " \n",
    ];
    assert_eq!(trimmed("--by line", &texts), ["a", "b\n\nc", "d", "e\r\n", "f", " \n"]);
}

#[test]
fn a_repeated_paragraph_goes_with_the_blank_lines_after_it() {
    let texts = [
        "old\n\n\na\nold",
        "b\n \nold\n\nc\n",
        "d\n\nold\n",
        "old\r\nold too\r\n\r\ne",
        "old\n\nold",
    ];
    assert_eq!(trimmed("--by paragraph", &texts), ["a\nold", "b\n \nc\n", "d\n", "e"]);
}

#[test]
fn a_least_length_in_characters_protects_short_units() {
    let texts = ["old\nold too", "日本語\n日本語", "日本語です\n日本語です"];
    let flags = "--by paragraph --min-length 4";
    assert_eq!(trimmed(flags, &["old\n\nold too"]), ["old"]);
    assert_eq!(
        trimmed("--by line --min-length 4", &texts),
        ["old", "old", "日本語\n日本語", "日本語です"]
    );
}

#[test]
fn the_rest_of_a_record_keeps_its_bytes_in_every_format() {
    for (name, input, output) in [
        (
            "a.jsonl",
            r#"{"n": 1.0, "t": "\u00e9\ud83d\ude00\n\"x\/\u000aé😀\nend\t" , "z":NaN}"#,
            r#"{"n": 1.0, "t": "\u00e9\ud83d\ude00\n\"x\/\u000aend\t" , "z":NaN}"#,
        ),
        (
            "a.json",
            r#"[{"t":"a\nb"},{"t":"b"},{"t":"b\nc"}]"#,
            "[\n  {\"t\":\"a\\nb\"},\n  {\"t\":\"c\"}\n]",
        ),
        (
            "a.csv",
            "t;n\r\n\"a\"\"\nb\";1\r\nb;2\r\n;3\r\n\"a\"\"\nc\"\"\";4",
            "t;n\r\n\"a\"\"\nb\";1\r\n;3\r\n\"c\"\"\";4",
        ),
        ("a.tsv", "n\tt\n1\ta\n2\ta\n3\tb", "n\tt\n1\ta\n3\tb"),
        ("a.log", "n t\n1 a\n2 a", "n t\n1 a"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(name, input);
        for state in ["", "--state s.mbs"] {
            let outcome = sandbox.run(&format!("dedup --by line --field t {name} {state}"));
            outcome.exits(0).prints(format!("{output}\n"));
        }
    }
}

#[test]
fn the_stats_and_the_duplicates_say_what_went() {
    let (sandbox, input) = (Sandbox::new(), "t\n\"a\nb\"\n\"b\nc\"\n\"a\nc\"\n");
    let outcome = sandbox.feed("dedup --by line --field t --stats --duplicates gone", input);
    outcome.says(&["3 records, 1 kept whole, 1 shortened, 1 left empty, 6 lines, 3 duplicates"]);
    assert_eq!(sandbox.text("gone"), "t\n\"a\nc\"\n");
}

#[test]
fn a_unit_that_the_filter_refuses_stops_the_run_or_stays() {
    let (dedup, input) = ("dedup --by line --field t --keys int", "t\n1\n\"1\nx\n2\"\n3\n");
    Sandbox::new().feed(dedup, input).fails(&["standard input:3"]).prints("t\n1\n");
    let outcome = Sandbox::new().feed(&format!("{dedup} --bad-records pass"), input);
    outcome.exits(0).prints("t\n1\n\"x\n2\"\n3\n");
}
