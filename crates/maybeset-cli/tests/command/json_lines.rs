//! `--field` on JSON Lines.

use crate::sandbox::Sandbox;

#[test]
fn a_value_is_the_key_that_a_line_of_its_text_would_be() {
    let sandbox = Sandbox::new();
    let keys = "42\né\"/😀\n12345678901234567890123\ntrue\n[1, 2]\n";
    let values = [
        "42",
        "\"42\"",
        r#""\u00e9\"\/\ud83d\ude00""#,
        "12345678901234567890123",
        "true",
        "[1, 2]",
    ];
    let records: String = values.map(|value| format!("{{\"\\u006b\" : {value} }}\r\n")).concat();
    sandbox.write("r.ndjson", &records);
    sandbox.feed("build lines.mbs", keys).succeeds();
    sandbox.run("check lines.mbs --field k r.ndjson").succeeds().prints(&records);
    sandbox.run("build json.mbs --field k r.ndjson").succeeds();
    sandbox.assert_holds("json.mbs", keys);
}

#[test]
fn a_path_goes_through_objects_arrays_and_dotted_names() {
    let sandbox = Sandbox::new();
    sandbox.feed("build f.mbs", "yes\n").succeeds();
    for (path, record) in [
        ("a", r#"{"ab":"no","x":{"a":"no"},"s":"\"a\":\"no\"","a":"yes"}"#),
        ("a", r#"{"a":"no","a":"yes"}"#),
        ("a.b", r#"{"b":"no","a":{"a":{"b":"no"},"b":"yes"}}"#),
        (".a.b", r#"{"a":1,"a.b":"yes"}"#),
        ("a.1.b", r#"{"a":[{"b":"no"},{"b":"yes"}]}"#),
        (".a[1].b", r#"{"a":[{"b":"no"},{"b":"yes"}]}"#),
        ("[0]", r#"["yes","no"]"#),
    ] {
        let outcome = sandbox.feed(&format!("check -c f.mbs --input jsonl --field {path}"), record);
        outcome.succeeds().prints("1\n");
    }
}

#[test]
fn fields_may_share_a_part_of_their_path() {
    let record = |a: u32, b: u32| format!("{{\"u\":{{\"a\":{a},\"b\":{b}}}}}\n");
    let distinct = [record(1, 1), record(1, 2), record(2, 1)].concat();
    let outcome =
        Sandbox::new().feed("dedup --field u.a --field u.b", format!("\n{distinct}").repeat(2));
    outcome.succeeds().prints(distinct);
}

#[test]
fn a_record_that_is_malformed_or_lacks_the_field_is_bad() {
    let (sandbox, good) = (Sandbox::new(), "{\"k\":1}\n");
    let deep = format!("{{\"k\":2,\"x\":{}", "[".repeat(100_000));
    for bad in ["{}", "{\"K\":2}", "{\"k\":2", "{\"k\":2}x", "{\"k\":2,}", "7", &deep] {
        sandbox.write("r.jsonl", format!("{good}\n{bad}\n{good}"));
        sandbox.run("dedup --field k r.jsonl").fails(&["r.jsonl:3:"]).prints(good);
        sandbox.run("build f.mbs --field k r.jsonl").fails(&["r.jsonl:3:"]);
        let passed = sandbox.run("dedup --field k r.jsonl --bad-records pass");
        passed.exits(0).says(&["passed 1 bad record,"]).prints(format!("{good}{bad}\n"));
    }
}

#[test]
fn json_that_is_not_one_record_a_line_gets_advice() {
    Sandbox::new().feed("dedup --field k", "{\n  \"k\": 1\n}\n").fails(&[":1:", "jq -c"]);
}

#[test]
fn python_s_nan_is_a_missing_value_and_its_infinity_a_number() {
    let line = |k: &str| format!("{{\"a\": [NaN, -Infinity], \"b\": \"\\\" NaN\", \"k\": {k}}}\n");
    let kept = ["1", "NaN", "NaN", "Infinity", "-Infinity", "\"NaN\""].map(line).concat();
    let outcome =
        Sandbox::new().feed("dedup --field k", format!("{kept}{}{}", line("1"), line("Infinity")));
    outcome.exits(0).says(&["kept 2 records with an empty key"]).prints(kept);
}

#[test]
fn a_bad_record_keeps_its_place_and_line_in_either_half_of_a_long_batch() {
    let sandbox = Sandbox::new();
    for bad in [100, 900] {
        let line = |at| if at == bad { "oops\n".into() } else { format!("{{\"k\":{at}}}\n") };
        let lines = |end| (1..end).map(line).collect::<String>();
        sandbox.write("in.jsonl", lines(1001));
        let place = format!("in.jsonl:{bad}:");
        sandbox.run("dedup --field k in.jsonl").fails(&[&place]).prints(lines(bad));
        let passed = sandbox.run("dedup --field k --bad-records pass in.jsonl");
        passed.exits(0).says(&["passed 1 bad", &place]).prints(lines(1001));
    }
}

#[test]
fn a_field_that_looks_like_a_locator_with_a_password_is_left_as_it_is() {
    let records = "{\"https://example.com/@id\": 1}\n{\"https://example.com/@id\": 2}\n";
    for flag in ["--field ", "--field="] {
        let command = format!("dedup --input jsonl {flag}https://example.com/@id");
        Sandbox::new().feed(&command, records.repeat(2)).succeeds().prints(records);
    }
}
