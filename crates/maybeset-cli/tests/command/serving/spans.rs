//! Saying what matched over HTTP.

use maybeset::Scanner;
use maybeset::prelude::*;
use serde_json::{Value, json};

use super::server::Server;
use crate::sandbox::Sandbox;

const SPAM: &str = r#"{"kind": "static", "match": "phrase", "entries": ["free money", "money back", "kill"],
    "allow": ["kill a process"]}"#;

#[test]
fn spans_come_as_lines_or_json_in_any_unit() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SPAM);
    let lines = server.post("/filters/f/spans", "kill a process\n\n😀 FREE money back, kill\n");
    assert_eq!(lines.is(200).text(), "\n\n5-15 22-26\n");
    let spans = |query: &str| -> Value {
        let keys = json!({"keys": ["a", "😀 FREE money back"]});
        server.post_json(&format!("/filters/f/spans{query}"), &keys.to_string()).is(200).json()["results"].take()
    };
    assert_eq!(spans(""), json!([[], [{"start": 2, "end": 12, "text": "FREE money"}]]));
    let all = json!([[], [{"start": 3, "end": 13}, {"start": 8, "end": 18}]]);
    assert_eq!(spans("?unit=utf16&overlapping"), all);
    assert_eq!(server.get("/filters/f/spans?key=a+kill").is(200).text(), "2-6\n");
    server.get("/filters/f/spans?key=a&unit=words").is(400);
}

#[test]
fn a_locator_masks_and_scans_as_a_file_does() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SPAM);
    let filter = maybeset_client::open(format!("{}/f", server.url())).unwrap();
    let (text, starred) =
        ("é free money back, kill a process", "é ***************, kill a process");
    assert_eq!(filter.mask(text).unwrap(), starred);
    let mut scanner = Scanner::new(&filter).unwrap();
    let pieces = text.split_inclusive('e').map(|piece| scanner.feed(piece).unwrap().text);
    assert_eq!(String::from_iter(pieces) + &scanner.finish().unwrap().text, starred);
}
