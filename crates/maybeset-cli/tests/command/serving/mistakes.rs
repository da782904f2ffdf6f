//! A request that is not what it seems gets the answer that was meant, or a refusal.

use std::io::Read;

use super::SMALL;
use super::server::Server;
use crate::sandbox::Sandbox;

const TEXT: (&str, &str) = ("Content-Type", "text/plain;charset=UTF-8");

#[test]
fn a_byte_order_mark_is_no_part_of_a_body() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, &format!("\u{feff}{SMALL}"));
    server.post("/filters/f/add", "\u{feff}a\r\nb\r\n").answers("1 1");
    server.post("/filters/f/check", "b\na").answers("1 1");
    let reply = server.post_json("/filters/f/check", "\u{feff}{\"keys\": [\"a\"]}").is(200);
    assert_eq!(reply.json()["results"][0], true);
}

#[test]
fn what_is_not_text_is_not_taken_for_lines() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    sandbox.bash("echo a > a; gzip -k a; tar cf a.tar a").succeeds();
    let mut fastest_bzip2 = Vec::new();
    let mut encoder = bzip2::read::BzEncoder::new(&b"a\n"[..], bzip2::Compression::new(1));
    encoder.read_to_end(&mut fastest_bzip2).unwrap();
    // pzstd puts a skippable frame, which holds a length, before each real one.
    let frame = zstd::encode_all(&b"a\n"[..], 1).unwrap();
    let pzstd = [&b"P*M\x18\x04\0\0\0"[..], &(frame.len() as u32).to_le_bytes(), &frame].concat();
    for (body, why) in [
        (sandbox.read("a.gz"), "compressed"),
        (fastest_bzip2, "compressed with bzip2"),
        (pzstd, "compressed with zstd"),
        (sandbox.read("a.tar"), "tar archive"),
        (b"\xff\xfea\0\n\0".into(), "UTF-16"),
        (b"\xfe\xff\0a\0\n".into(), "UTF-16"),
        (sandbox.read("d/f.mbs"), "snapshot"),
    ] {
        server.post("/filters/f/add", &body).refuses(400, "invalid", why);
        server.send("POST /filters/f/check", &[TEXT], &body).refuses(400, "invalid", why);
    }
    let packed = server.send("POST /filters/f/add", &[("Content-Encoding", "br")], "a");
    packed.refuses(415, "invalid", "Content-Encoding");
    assert_eq!(server.get("/filters/f").json()["estimated_keys"], 0);
    server.post("/filters/f/add", b"\xff\n\xfe\n\xff\n").answers("1 1 0");
}

#[test]
fn lines_that_end_with_a_bare_return_are_not_stored_as_one_key() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    server.post("/filters/f/add", "a\rb\r").refuses(400, "invalid", "bare CR");
}

#[test]
fn json_is_not_taken_for_lines() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    let as_text = |body| server.send("POST /filters/f/add", &[TEXT], body);
    as_text(r#"{"keys":["a"]}"#).refuses(400, "invalid", "application/json");
    for json in [r#"["a", "b"]"#, r#"{"key": "a"}"#] {
        server.post("/filters/f/add", json).refuses(400, "invalid", "text/plain");
        as_text(json).answers("1");
    }
    as_text("{\"keys\": 1}\n{\"keys\": 2}").answers("1 1");
    server.post("/filters/f/add", "[::1]\n{\"id\": 1}").answers("1 1");
}

#[test]
fn keys_or_options_in_the_wrong_place_are_not_ignored() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    server.post("/filters/f/add", "a\nb").answers("1 1");
    for route in [
        "POST /filters/f/add?key=c",
        "POST /filters/f/check?key=a",
        "POST /filters/f/clear?key=a",
        "DELETE /filters/f?key=a",
        "PUT /filters/g?capacity=10",
    ] {
        server.send(route, &[], "").refuses(400, "invalid", "no query");
    }
    server.post("/filters/f/clear", "a").refuses(400, "invalid", "/filters/f/remove");
    server.post("/filters/f/check", "a\nb").answers("1 1");
    assert_eq!(server.names(), ["f"]);
}
