//! `check -o` and `check --mask`.

use crate::sandbox::Sandbox;

fn with_phrases() -> Sandbox {
    let sandbox = Sandbox::new();
    let phrases = "free money\nmoney back\n测试\n😀\nsay \"hi\"\n666\n";
    sandbox.feed("build f.mbs --match phrase", phrases).succeeds();
    sandbox
}

#[test]
fn each_match_is_printed_as_it_stands() {
    let sandbox = with_phrases();
    let text = "clean\nFREE  money back, 有测试吗\r\n";
    sandbox.feed("check -o f.mbs", text).succeeds().prints("FREE  money\n测试\n");
    sandbox.feed("check -oz f.mbs", "free\nmoney\0").succeeds().prints("free\nmoney\0");
    sandbox.feed("check -o f.mbs", "clean\n").exits(1).prints("");
    sandbox.feed("check -o f.mbs --field a", "a,b\n测试,😀\n").succeeds().prints("测试\n");
    sandbox.feed("check -o -v f.mbs", text).fails(&["cannot be used with"]);
    sandbox.feed("check -o f.mbs --field a --field b", "a,b\n").fails(&["one --field"]);
}

#[test]
fn a_mask_prints_every_record() {
    let sandbox = with_phrases();
    let text = "clean\n\nFREE money back, 有测试吗\r\n";
    sandbox
        .feed("check --mask f.mbs", text)
        .succeeds()
        .prints("clean\n\n***************, 有**吗\r\n");
    sandbox.feed("check --mask f.mbs", "clean\n").succeeds().prints("clean\n");
}

#[test]
fn a_mask_changes_only_the_field_and_keeps_the_record_well_formed() {
    let sandbox = with_phrases();
    for (name, field, records, masked) in [
        (
            "a.csv",
            "b",
            "a,b\n测试,测试\n1,\n2,\"\"\"x\"\" say \"\"hi\"\", free\nmoney\"\n",
            "a,b\n测试,**\n1,\n2,\"\"\"x\"\" ********, ****\n*****\"\n",
        ),
        ("a.log", "2", "测试  a测试b 测试\n", "测试  a**b 测试\n"),
        (
            "a.jsonl",
            "u.t",
            r#"{"n":NaN,"t":"666","u":{"t":"\u00e9\\ \u6d4b\u8bd5 \ud83d\ude00 free\nmoney \"!"}}
{"u":{"t":666}}
{"u":{"t":["say \"hi\"",666,"\u00e9 666"]}}
"#,
            r#"{"n":NaN,"t":"666","u":{"t":"\u00e9\\ ** * ****\n***** \"!"}}
{"u":{"t":"***"}}
{"u":{"t":["********","***","\u00e9 ***"]}}
"#,
        ),
    ] {
        sandbox.write(name, records);
        sandbox.run(&format!("check --mask f.mbs --field {field} {name}")).exits(0).prints(masked);
    }
    sandbox.write("a.json", r#"[{"t": "a 测试"}, {"t": "b"}]"#);
    let array = sandbox.run("check --mask f.mbs --field t a.json").succeeds().text();
    let array: serde_json::Value = serde_json::from_str(&array).unwrap();
    assert_eq!(array, serde_json::json!([{"t": "a **"}, {"t": "b"}]));
}

#[test]
fn every_value_of_a_repeated_name_is_looked_up() {
    let sandbox = with_phrases();
    sandbox.write("list", "free money\nmoney back\n测试\n😀\nsay \"hi\"\n666\n");
    let clean = "{\"t\":\"a\",\"t\":\"b\",\"u\":{\"t\":\"a\"},\"u\":{\"t\":\"b\"}}\n";
    for (field, record) in [
        ("t", r#"{"t":"free money","t":"free money"}"#),
        ("t", r#"{"t":"free money","t":"ok"}"#),
        ("t", r#"{"t":"free money","n":NaN,"\u0074":"a free money","t":null}"#),
        ("t", r#"{"t":1,"t":2,"t":3,"t":4,"t":["free money"],"t":""}"#),
        ("u.t", r#"{"u":{"t":"free money","t":"ok"},"u":{"t":"free money"},"u.t":"ok"}"#),
    ] {
        let (record, check) = (format!("{record}\n"), format!("check f.mbs --field {field}"));
        // The second half of a long batch may be parsed apart.
        let records = clean.repeat(300) + &record + clean;
        let run = |flags: &str| sandbox.feed(&format!("{check} {flags}"), &records);
        run("--mask").succeeds().prints(records.replace("free money", "**********"));
        run("-o").succeeds().prints("free money\n".repeat(record.matches("free").count()));
        for exactly in ["", "--confirm list"] {
            run(exactly).succeeds().prints(&record);
            run(&format!("-v {exactly}")).succeeds().prints(clean.repeat(301));
        }
    }
    let array = r#"[{"t":"free money","t":"ok"}]"#;
    sandbox.feed("check -o f.mbs --field t", array).succeeds().prints("free money\n");
    let table = "t,t\nfree money,ok\n";
    sandbox.feed("check --mask f.mbs --field t", table).fails(&["both named"]).prints("");
}

#[test]
fn only_the_last_value_of_a_repeated_name_is_stored() {
    let (sandbox, record) = (Sandbox::new(), "{\"a\":1,\"b\":5,\"a\":2}\n");
    sandbox.feed("build f.mbs --field a --kind counting --keys int", record).succeeds();
    assert_eq!(sandbox.members("f.mbs", "1\n2\n"), "2\n");
    sandbox.feed("dedup --field a", format!("{record}{{\"a\":2}}\n")).succeeds().prints(record);
    let asked = "{\"a\":\"x\",\"a\":2,\"b\":5,\"a\":3}\n";
    sandbox.feed("check f.mbs --field a --counts", asked).succeeds().prints(format!("1\t{asked}"));
    sandbox.feed("build g.mbs --field a --field b", record).succeeds();
    sandbox.feed("check g.mbs --field a --field b", asked).succeeds().prints(asked);
}

#[test]
fn the_hosts_in_a_log_are_found_without_a_field() {
    let sandbox = Sandbox::new();
    sandbox.feed("build f.mbs --match domain", "bad.example\n").succeeds();
    sandbox.write("access.log", "1 \"GET /\" \"http://www.bad.example/a\"\n2 \"GET /\" \"-\"\n");
    sandbox.run("check -o f.mbs access.log").succeeds().prints("www.bad.example\n");
    sandbox.run("check -v f.mbs access.log").succeeds().prints("2 \"GET /\" \"-\"\n");
}

#[test]
fn the_crawl_rule_drops_the_parameters_that_its_state_was_given() {
    let (sandbox, page) = (Sandbox::new(), "http://a.test/?a=1&b=2\n");
    sandbox
        .feed("dedup --state s --drop-params ref,sid --drop-params x_*", page)
        .exits(0)
        .prints(page);
    sandbox
        .feed("dedup --state s", "http://a.test/?b=2&ref=1&x_y=2&a=1&gclid=3\n")
        .succeeds()
        .prints("");
    sandbox.feed("dedup --state s --drop-params ref", page).fails(&["parameters to drop"]);
}
