//! Keys in, answers out.

use serde_json::json;

use super::server::Server;
use super::{MUTABLE, SMALL};
use crate::sandbox::{Sandbox, assert_near, urls};

const BINARY: (&str, &str) = ("Content-Type", "application/octet-stream");

fn framed(keys: &[&[u8]]) -> Vec<u8> {
    keys.iter().flat_map(|key| [&(key.len() as u32).to_le_bytes(), *key].concat()).collect()
}

#[test]
fn every_kind_adds_checks_and_clears() {
    for options in MUTABLE {
        let sandbox = Sandbox::new();
        let server = Server::with_filter(&sandbox, options);
        server.post("/filters/f/add", "a\nb\na\n").answers("1 1 0");
        server.post("/filters/f/add-if-absent", "b\nc\nc\n").answers("0 1 0");
        server.post("/filters/f/check", "a\nb\nc\nd\n").answers("1 1 1 0");
        server.post("/filters/f/check", "").answers("");
        server.post("/filters/f/clear", "").is(200);
        server.post("/filters/f/check", "a\nc\n").answers("0 0");
    }
}

#[test]
fn add_always_stores_and_add_if_absent_does_not() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, MUTABLE[3]);
    server.post("/filters/f/add", "a\n".repeat(12) + "b").is(200);
    server.post("/filters/f/add-if-absent", "b").answers("0");
    server.post("/filters/f/count", "a\nb\nc").answers("12 1 0");
    server.post("/filters/f/remove", "a\nb\nc").answers("1 1 0");
    let counts = server.post_json("/filters/f/count", r#"{"keys": ["a", "b"]}"#).json();
    assert_eq!(counts["results"], json!([11, 0]));
}

#[test]
fn a_key_is_the_same_in_every_format_and_no_byte_splits_it() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    let keys: [&[u8]; 7] = [b"a\nb", b"c d", b"\0", b"a+b/c==", b"\xff\xfe", b"", "é\"".as_bytes()];
    server.send("POST /filters/f/add", &[BINARY], framed(&keys)).answers("1 1 1 1 1 1 1");
    let json =
        r#"{"keys": ["a\nb", "c d", "\u0000", "a+b/c==", {"base64": "//4="}, "", "é\"", "a"]}"#;
    let results = &server.post_json("/filters/f/check", json).json()["results"];
    assert_eq!(*results, json!([true, true, true, true, true, true, true, false]));
    server.post("/filters/f/check", b"c d\r\n\0\n\xff\xfe\n\xff\na+b/c==").answers("1 1 1 0 1");
    for key in ["a%0Ab", "c+d", "c%20d", "%00", "a%2Bb/c==", "%FF%fe", ""] {
        server.get(&format!("/filters/f/check?key={key}")).answers("1");
    }
    server.get("/filters/f/check?key=a").answers("0");
}

#[test]
fn integers_keep_all_64_bits_and_equal_their_text() {
    for keys in ["bytes", "int"] {
        let sandbox = Sandbox::new();
        let server =
            Server::with_filter(&sandbox, &json!({"keys": keys, "capacity": 99}).to_string());
        let json = r#"{"keys": [18446744073709551615, -9223372036854775808, 9007199254740993]}"#;
        server.post_json("/filters/f/add", json).is(200);
        let lines = "18446744073709551615\n-9223372036854775808\n9007199254740993\n";
        sandbox.assert_holds("d/f.mbs", lines);
        server.post("/filters/f/check", format!("{lines}9007199254740992")).answers("1 1 1 0");
    }
}

#[test]
fn an_empty_line_is_answered_but_never_stored() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    server.post("/filters/f/add", "\na\n\r\n\nb\n\n").answers("0 1 0 0 1 0");
    server.get("/filters/f/check?key=").answers("0");
}

#[test]
fn a_blocklist_gives_the_entries_that_it_gives_the_command() {
    let sandbox = Sandbox::new();
    let options = r#"{"match": "domain", "capacity": 99, "rate": 1e-9, "seed": 0}"#;
    let server = Server::with_filter(&sandbox, options);
    let list = "# ads\n0.0.0.0 a.example b.example\n127.0.0.1 localhost\n||c.example^\n\
                @@||d.example^\n0.0.0.0 a.example e.example f..example\nb.example\n";
    let reply = server.post("/filters/f/add", list).answers("0 1 0 1 0 1 0");
    assert_eq!(reply.header("Maybeset-Skipped"), "2");
    sandbox.feed("build d/g.mbs --match domain --rate 1e-9", list).exits(0);
    for name in ["f", "g"] {
        let hosts = "a.example\nb.example\nwww.c.example\nd.example\ne.example\nlocalhost";
        server.post(&format!("/filters/{name}/check"), hosts).answers("1 1 1 0 1 0");
    }
    let unusable = server.post("/filters/f/add", "# ads\nexample.com/ads\n");
    assert_eq!(unusable.refuses(400, "bad_key", "path")["index"], 1);
}

#[test]
fn a_blocklist_that_fills_a_filter_is_answered_up_to_its_last_whole_line() {
    let sandbox = Sandbox::new();
    let options = r#"{"kind": "cuckoo", "match": "domain", "capacity": 100, "rate": 1e-9}"#;
    let server = Server::with_filter(&sandbox, options);
    let line = |n| format!("0.0.0.0 a{n}.example b{n}.example c{n}.example\n");
    let list: String = (0..1000).map(line).collect();
    let refusal = server.post("/filters/f/add", list).refuses(409, "full", "100");
    let lines = refusal["results"].as_array().unwrap().len();
    let last_hosts = format!("c{}.example\nc{lines}.example", lines - 1);
    server.post("/filters/f/check", last_hosts).answers("1 0");
}

#[test]
fn a_line_of_ten_megabytes_is_one_key() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    let lines = "x".repeat(10_000_000) + "\nz\n";
    server.post("/filters/f/add", &lines).answers("1 1");
    sandbox.assert_holds("d/f.mbs", &lines);
}

#[test]
fn a_bad_key_is_located_and_its_batch_changes_nothing() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, r#"{"keys": "int", "capacity": 99}"#);
    let refusal =
        server.post("/filters/f/add", "1\n\n\n2\nthree\n\n").refuses(400, "bad_key", "three");
    assert_eq!(refusal["index"], 4);
    for bad in
        ["1.5", "1e3", "18446744073709551616", "null", "true", "[2]", r#"{"base64": "!"}"#, "{}"]
    {
        let reply = server.post_json("/filters/f/add", &format!(r#"{{"keys": [1, {bad}]}}"#));
        assert_eq!(reply.refuses(400, "bad_key", "")["index"], 1, "{bad}");
    }
    let whole = framed(&[b"1", b"22"]);
    for len in 6..whole.len() {
        let reply = server.send("POST /filters/f/add", &[BINARY], &whole[..len]);
        assert_eq!(reply.refuses(400, "bad_key", "ends inside")["index"], 1);
    }
    server.post("/filters/f/check", "1\n2").answers("0 0");
}

#[test]
fn a_request_that_could_be_misread_is_refused() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    for bad in [
        "",
        "[]",
        "{}",
        r#"{"key": []}"#,
        r#"{"keys": "a"}"#,
        r#"{"keys": ["a"], "keys": []}"#,
        r#"{"keys": ["a""#,
        r#"{"keys": []} x"#,
    ] {
        server.post_json("/filters/f/check", bad).refuses(400, "invalid", "JSON");
    }
    server.post("/filters/f/check", r#"{"keys": ["a"]}"#).refuses(400, "invalid", "Content-Type");
    let csv = [("Content-Type", "text/csv")];
    server.send("POST /filters/f/check", &csv, "a").refuses(415, "invalid", "text/csv");
    for query in ["", "?keys=a", "?key=a?b=1&c=2"] {
        server.get(&format!("/filters/f/check{query}")).refuses(400, "invalid", "key=");
    }
    server.get("/filters/f/add").refuses(405, "invalid", "openapi.json");
    server.get("/filter").refuses(404, "not_found", "openapi.json");
    server.post("/filters/g/check", "a").refuses(404, "not_found", "\"g\"");
    server.post("/filters/f/remove", "a").refuses(400, "unsupported", "cuckoo");
    server.post("/filters/f/count", "a").refuses(400, "unsupported", "counting");
}

#[test]
fn a_full_filter_tells_which_keys_it_took() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, r#"{"kind": "cuckoo", "capacity": 100}"#);
    let refusal = server.post("/filters/f/add", urls(0..1000)).refuses(409, "full", "100");
    let taken = refusal["results"].as_array().unwrap().len();
    assert!((100..1000).contains(&taken));
    sandbox.assert_holds("d/f.mbs", &urls(0..taken));
}

#[test]
fn each_answer_has_the_version_and_the_true_rate() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, r#"{"capacity": 5000, "rate": 0.01, "seed": 1}"#);
    let version = |reply: super::server::Reply| reply.header("Maybeset-Version");
    let empty = version(server.get("/filters/f/check?key=a"));
    let added = version(server.post("/filters/f/add", urls(0..15_000)));
    assert_ne!(added, empty);
    assert_eq!(version(server.post("/filters/f/add", urls(0..10))), added);
    assert_eq!(sandbox.info("d/f.mbs")["version"], added);

    let reply = server.post("/filters/f/check", urls(20_000..40_000));
    let rate: f64 = reply.header("Maybeset-Estimated-Rate").parse().unwrap();
    assert_near(reply.flags().iter().filter(|&&found| found).count() as f64 / 20_000.0, rate, 0.1);
    let expected = json!({"results": [], "version": added, "estimated_rate": rate, "degraded": false, "age": null});
    assert_eq!(server.post_json("/filters/f/check", r#"{"keys": []}"#).json(), expected);
}

#[test]
fn a_window_can_be_told_the_time() {
    let sandbox = Sandbox::new();
    let server =
        Server::with_filter(&sandbox, r#"{"window": 60, "caller_time": true, "capacity": 99}"#);
    let tell = |json| server.post_json("/filters/f/time", json);
    tell(r#"{"time": 1000}"#).is(200);
    server.post("/filters/f/add", "a").answers("1");
    tell(r#"{"time": 1059.9}"#).is(200);
    tell(r#"{"time": 9000}"#).refuses(400, "invalid", "jumps");
    for bad in [
        "{}",
        r#"{"time": -1}"#,
        r#"{"time": 1e300}"#,
        r#"{"time": "1"}"#,
        r#"{"time": 1, "tim": 1}"#,
    ] {
        tell(bad).refuses(400, "invalid", "time");
    }
    server.post("/filters/f/check", "a").answers("1");
    tell(r#"{"time": 9000, "max_jump": 8000}"#).is(200);
    server.post("/filters/f/check", "a").answers("0");
}

#[test]
fn a_body_that_is_not_the_filter_s_sort_of_list_is_refused() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    server.post("/filters/f/add", "0.0.0.0 a.example\n").refuses(400, "invalid", "hosts file");
    server.post("/filters/f/add", "PAR1\x15\n").refuses(400, "invalid", "Parquet");

    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, r#"{"match": "domain", "capacity": 9}"#);
    let ranges = "192.0.2.0/24\na.example\n198.51.100.0/24\n";
    server.post("/filters/f/add", ranges).refuses(400, "bad_key", "range");
    server.post("/filters/f/add", "local=/a.example/\n@@||b.example^\n").answers("1 0");
}

#[test]
fn a_list_of_phrases_may_have_comments_and_commas() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, r#"{"match": "phrase", "capacity": 9}"#);
    server.post("/filters/f/add", "# spam\nfree money,\n").answers("0 1");
    server.post("/filters/f/check", "# spam\nfree money\n").answers("0 1");
}
