//! `--mark`

use crate::sandbox::Sandbox;

#[test]
fn every_record_stays_and_gets_the_field_in_its_own_syntax() {
    for (name, input, output) in [
        (
            "a.jsonl",
            "{\"t\": \"a\" } \r\n{\"t\":null}\n{\"t\":\"a\",\"in\":{\"dup\":1}}",
            "{\"t\": \"a\",\"dup\":false} \r\n{\"t\":null,\"dup\":false}\n{\"t\":\"a\",\"in\":{\"dup\":1},\"dup\":true}\n",
        ),
        (
            "a.json",
            "[{\"t\": 1},\n {\"t\": 1}]",
            "[\n  {\"t\":1,\"dup\":false},\n  {\"t\":1,\"dup\":true}\n]\n",
        ),
        (
            "a.csv",
            "# made today\r\nt;n\r\n\"a;\";1\r\nb\r\nb;2;;\r\n",
            "# made today\r\nt;n;dup\r\n\"a;\";1;false\r\nb;;false\r\nb;2;true\r\n",
        ),
        ("a.tsv", "t\na\na\n", "t\tdup\na\tfalse\na\ttrue\n"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(name, input);
        for state in ["", "--state s.mbs"] {
            sandbox
                .run(&format!("dedup --mark dup --field t {name} {state}"))
                .exits(0)
                .prints(output);
        }
    }
}

#[test]
fn with_units_the_mark_has_the_text_that_repeats() {
    let (sandbox, dedup) = (Sandbox::new(), "dedup --mark dup --field t --by line");
    let outcome = sandbox.feed(dedup, "t\n\"a,\nb\nb\na,\"\nc\n");
    outcome.succeeds().prints("t,dup\n\"a,\nb\nb\na,\",\"b\na,\"\nc,\n");
    let outcome = sandbox.feed(dedup, r#"{"t":"\"\n\""}"#);
    outcome.succeeds().prints(r#"{"t":"\"\n\"","dup":"\""}"#.to_owned() + "\n");
}

#[test]
fn check_marks_the_records_that_match() {
    let sandbox = Sandbox::new();
    sandbox.feed("build f.mbs", "a\n").succeeds();
    let outcome = sandbox.feed("check f.mbs --field t --mark hit --stats", "t\na\nb\nc\n");
    outcome
        .exits(0)
        .prints("t,hit\na,true\nb,false\nc,false\n")
        .says(&["1 marked as they match, 2 kept"]);
    sandbox.feed("check f.mbs --field t --mark hit", "t\nb\n").succeeds();
}

#[test]
fn a_record_that_cannot_take_the_mark_is_refused() {
    for (flags, input, message) in [
        ("--field t", "{\"t\":1,\"dup\":0}\n", "field \"dup\" already"),
        ("--field t", "{\"t\":1,\"\\u0064up\":0}\n", "field \"dup\" already"),
        ("--field t", "t,Dup\n1,0\n", "field \"dup\" already"),
        ("--field 0 --input jsonl", "[1]\n", "cannot take a mark"),
        ("--field 1 --input blanks", "a b\n", "a log cannot take a mark"),
        ("--field t", "# t,n\n1,2\n", "header is a comment"),
    ] {
        Sandbox::new().feed(&format!("dedup --mark dup {flags}"), input).fails(&[message]);
    }
}

#[test]
fn a_state_is_consulted_and_left_as_it_is() {
    let sandbox = Sandbox::new();
    sandbox.feed("dedup --state s.mbs", "a\n").exits(0);
    sandbox.write("in/a.csv", "t\na\nb\nb\n");
    sandbox.run("dedup in --field t --state s.mbs --mark dup --out-dir look").succeeds();
    assert_eq!(sandbox.text("look/a.csv"), "t,dup\na,true\nb,false\nb,true\n");
    sandbox.run("dedup in --field t --state s.mbs").succeeds().prints("t\nb\n");
    sandbox.run("dedup in --field t --state s.mbs --mark dup --out-dir look").succeeds();
    assert_eq!(sandbox.text("look/a.csv"), "t,dup\na,true\nb,true\nb,true\n");
}
