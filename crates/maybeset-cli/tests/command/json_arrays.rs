//! A JSON array, whose elements are the records.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn parsed(text: impl AsRef<[u8]>) -> Value {
    serde_json::from_slice(text.as_ref()).unwrap()
}

#[test]
fn the_elements_are_the_keys_however_the_array_is_laid_out() {
    let (sandbox, array) = (Sandbox::new(), json!(["free money", "a\"],\\", 7]));
    for text in
        [format!("{array}"), format!("\n{array:#}\n"), format!("{array:#}").replace('\n', "\r\n")]
    {
        sandbox.write("list.json", &text);
        for source in ["", "list.json", "--input json"] {
            sandbox.feed(&format!("build f.mbs --force {source}"), &text).succeeds();
            let keys = "free money\na\"],\\\n7\n";
            assert_eq!(sandbox.members("f.mbs", &format!("{keys}[\n]\n")), keys);
        }
    }
    sandbox.feed("build d.mbs --match domain", "[\"a.example\", \"*.b.example\"]").succeeds();
    sandbox.assert_holds("d.mbs", "x.a.example\nx.b.example\n");
}

#[test]
fn dedup_and_check_write_an_array() {
    let sandbox = Sandbox::new();
    let records = |ids: std::ops::Range<usize>| {
        Value::from_iter(ids.map(|n| json!({"id": n % 30_000, "text": ["a b", {"n": n}]})))
    };
    sandbox.write("wide", format!("{:#}", records(0..40_000)));
    sandbox.write("tight", format!("{}", records(0..40_000)));
    for flags in ["wide", "tight", "wide --state s.mbs"] {
        let outcome = sandbox.run(&format!("dedup --field id --duplicates d {flags}"));
        assert!(parsed(&outcome.succeeds().stdout) == records(0..30_000));
        assert!(parsed(sandbox.read("d")) == records(30_000..40_000));
    }
    sandbox.run("dedup --field id --state s.mbs tight").succeeds().prints("[]\n");
    sandbox.write("ids", "1\n3\n");
    sandbox.run("build f.mbs ids").succeeds();
    for flags in ["", "--confirm ids"] {
        let outcome = sandbox.feed(&format!("check f.mbs {flags}"), "[1, 2, \"3\"]");
        outcome.succeeds().prints("[\n  1,\n  \"3\"\n]\n");
    }
    sandbox.feed("check f.mbs", "[2]").exits(1).prints("[]\n");
    sandbox.feed("dedup", "[\n]\n").succeeds().prints("[]\n");
}

#[test]
fn several_arrays_make_one_but_do_not_mix_with_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("a.json", "[\n1,\n2\n]\n[\n2,\n3\n]\n");
    sandbox.write("b.json", "[3,4]");
    sandbox.write("lines", "5\n");
    assert_eq!(parsed(sandbox.run("dedup a.json b.json").succeeds().text()), json!([1, 2, 3, 4]));
    sandbox.run("dedup b.json lines").fails(&["lines: a JSON array"]);
    sandbox.run("build f.mbs b.json lines").succeeds();
    sandbox.assert_holds("f.mbs", "3\n4\n5\n");
}

#[test]
fn an_output_file_is_replaced_only_by_an_array_with_all_its_elements() {
    let sandbox = Sandbox::new();
    sandbox.feed("dedup --output out.json", "[1, 2, 1]").succeeds();
    sandbox.feed("dedup --output out.json", "[1, 2, 3]").succeeds();
    sandbox.feed("dedup --output out.json", "[1, 3]").fails(&["--force"]);
    assert_eq!(parsed(sandbox.read("out.json")), json!([1, 2, 3]));
}

#[test]
fn elements_come_out_before_the_array_ends() {
    let sandbox = Sandbox::new();
    let mut dedup = sandbox.start("dedup --field k");
    dedup.send("[\n {\"k\": 1},\n {\"k\": 1},\n {\"k\"");
    dedup.stdout.wait_for("{\"k\":1}");
    dedup.send(": 2}\n]");
    dedup.finish().succeeds().prints("[\n  {\"k\":1},\n  {\"k\":2}\n]\n");
}

#[test]
fn a_fault_has_its_line_and_the_records_before_it_are_still_an_array() {
    let sandbox = Sandbox::new();
    for (rest, fault) in [
        (" {\"j\": 2}\n]", "is missing"),
        (" {\"k\": 2 3}\n]", "not a JSON record"),
        (" {\"k\": \"2\n]", "not closed"),
        (" {\"k\": 2", "never closed"),
        ("] and more", "text follows"),
    ] {
        let outcome = sandbox.feed("dedup --field k", format!("[\n {{\n\"k\": 1\n }},\n{rest}"));
        outcome.fails(&["standard input:5:", fault]).prints("[\n  {\"k\":1}\n]\n");
    }
    sandbox.feed("dedup --input json", "{\"k\":1}\n").fails(&["--input jsonl"]);
    let object = "{\n  \"words\": [\n    \"a\"\n  ]\n}\n";
    for text in ["// Words\n[\"a\"]\n", "{\"words\": [\"a\"]}"] {
        sandbox.write("list.json", text);
        sandbox.run("build f.mbs list.json").fails(&["JSON", "--input lines"]);
    }
    sandbox.feed("dedup --field k --input jsonl", "[\n{\"k\":1}\n]\n").fails(&["--input json;"]);
    sandbox.feed("build f.mbs", object).fails(&["JSON object", "--input lines"]);
}

#[test]
fn lines_that_start_with_a_bracket_are_lines() {
    let sandbox = Sandbox::new();
    for lines in [
        "[2024-03-01 10:00:00] up\n",
        "[INFO] up\n[WARN\n",
        "[1] Done\n",
        "[section]\na=1\n",
        "[\n\\\n]\n",
        "[\n",
        "[1,2]\n[3,4]\n",
        "[ 12.5] eth0\n",
    ] {
        sandbox.feed("dedup", lines).succeeds().prints(lines);
        sandbox.feed("build f.mbs --force", lines).succeeds();
        sandbox.assert_holds("f.mbs", lines);
    }
    sandbox.feed("dedup --input lines", "[1,1]\n").succeeds().prints("[1,1]\n");
    let mut dedup = sandbox.start("dedup");
    dedup.echo("[INFO] up\n");
    dedup.finish().succeeds();
}
