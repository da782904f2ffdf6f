//! A record whose key fields are empty or null is in no filter, and repeats no other record.

use crate::sandbox::Sandbox;

const TABLE: &str = "id,email,team\n1,a,x\n2,,x\n3,a,x\n4,\"\",\n5,,\n6,,x\n";

#[test]
fn dedup_keeps_and_counts_them_in_every_run() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", TABLE);
    let dedup = "dedup --field email --state s.mbs --duplicates dropped t.csv";
    let outcome = sandbox.run(dedup);
    outcome.exits(0).prints(TABLE.replace("3,a,x\n", ""));
    outcome.says(&["kept 4 records with an empty key, such as t.csv:3"]);
    assert_eq!(sandbox.text("dropped"), "id,email,team\n3,a,x\n");
    sandbox.run(dedup).exits(0).prints(TABLE.replace("3,a,x\n", "").replace("1,a,x\n", ""));
    assert_eq!(sandbox.members("s.mbs", "a\n\n"), "a\n");
}

#[test]
fn a_compound_key_is_empty_only_if_all_its_parts_are() {
    let outcome = Sandbox::new().feed("dedup --field email --field team", TABLE);
    outcome.prints("id,email,team\n1,a,x\n2,,x\n4,\"\",\n5,,\n").says(&["kept 2 records"]);
}

#[test]
fn null_is_an_empty_key_under_any_key_type_or_rule() {
    let records = "{\"u\":{\"k\":null}}\n{\"u\":{\"k\":\"\"}}\n{\"u\":null}\n".repeat(5000);
    for flags in ["", "--keys int", "--match domain", "--match url"] {
        let outcome = Sandbox::new().feed(&format!("dedup --field u.k {flags}"), &records);
        outcome.exits(0).prints(&records).says(&["kept 15000 records"]);
    }
}

#[test]
fn lists_skip_them_and_check_finds_them_absent() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", TABLE);
    sandbox.write("list", "a\n");
    sandbox.run("build f.mbs --counter-bits 4 --field email t.csv").exits(0).says(&["skipped 4"]);
    // The empty line is a key, and must not match the empty cells.
    sandbox.feed("dedup --state f.mbs", "\n").succeeds();
    for flags in ["", "--confirm list"] {
        let check = |more| sandbox.run(&format!("check f.mbs --field email t.csv {flags} {more}"));
        check("").prints("id,email,team\n1,a,x\n3,a,x\n").says(&["no match for 4 records"]);
        check("-v").exits(0).prints("id,email,team\n2,,x\n4,\"\",\n5,,\n6,,x\n");
        check("-vc").prints("4\n");
    }
    let counts = sandbox.run("check f.mbs --field email --counts t.csv");
    counts.prints("count\tid,email,team\n2\t1,a,x\n2\t3,a,x\n");
}
