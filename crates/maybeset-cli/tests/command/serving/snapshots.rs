//! Whole filters, down and up.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;

use super::server::Server;
use super::{MUTABLE, SMALL};
use crate::sandbox::{Sandbox, urls};

#[test]
fn a_snapshot_of_any_kind_is_a_file_and_can_be_uploaded() {
    for options in MUTABLE {
        let sandbox = Sandbox::new();
        let server = Server::with_filter(&sandbox, options);
        server.post("/filters/f/add", urls(0..2000)).is(200);
        let snapshot = server.get("/filters/f/snapshot").is(200).body;
        sandbox.write("copy.mbs", &snapshot);
        sandbox.assert_sealed("copy.mbs");
        server.put("/filters/g/snapshot", &snapshot).is(201);
        assert_eq!(server.post("/filters/g/check", urls(0..2000)).flags(), [true; 2000]);
    }
}

#[test]
fn the_etag_changes_with_the_contents_and_only_then() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, MUTABLE[0]);
    let keys = urls(0..20_000);
    server.post("/filters/f/add", &keys).is(200);
    let tag = server.get("/filters/f/snapshot").header("ETag");
    let ask = |server: &Server, tag: &str| {
        server.send("GET /filters/f/snapshot", &[("If-None-Match", tag)], "")
    };
    assert!(ask(&server, &format!("\"other\", W/{tag}")).is(304).body.is_empty());

    sandbox.write("keys", keys.repeat(10));
    thread::scope(|scope| {
        let command = scope.spawn(|| _ = sandbox.run("add d/f.mbs keys").exits(0));
        let client = scope.spawn(|| (0..10).for_each(|_| _ = server.post("/filters/f/add", &keys)));
        while !command.is_finished() || !client.is_finished() {
            ask(&server, &tag).is(304);
        }
    });
    server.stop();
    let server = Server::start(&sandbox, "d");
    ask(&server, &tag).is(304);
    server.post("/filters/f/add", "new").is(200);
    assert_ne!(ask(&server, &tag).is(200).header("ETag"), tag);
}

#[test]
fn a_bad_upload_changes_nothing() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, "d --flush-every 1h");
    server.put("/filters/f", SMALL).is(201);
    let empty = server.get("/filters/f/snapshot").body;
    server.post("/filters/f/add", "a").is(200);

    let flipped = |at: usize| [&empty[..at], &[empty[at] ^ 1], &empty[at + 1..]].concat();
    let cut = |len: usize| empty[..len].to_vec();
    let longer = [&empty[..], b"x"].concat();
    for bad in
        [cut(0), cut(100), cut(empty.len() - 1), flipped(0), flipped(70), flipped(5000), longer]
    {
        server.put("/filters/f/snapshot", &bad).refuses(400, "damaged", "the snapshot");
        server.put("/filters/g/snapshot", &bad).is(400);
    }
    server.put("/filters/g/snapshot", sandbox.read("d/f.mbs")).refuses(400, "invalid", "in use");
    let if_match = [("If-Match", "\"0\"")];
    server.send("PUT /filters/f/snapshot", &if_match, &empty).refuses(412, "exists", "has changed");
    let if_any = [("If-Match", "*")];
    server.send("PUT /filters/f/snapshot", &if_any, &empty).refuses(400, "invalid", "If-Match");
    let only_new = [("If-None-Match", "*")];
    server.send("PUT /filters/f/snapshot", &only_new, &empty).refuses(412, "exists", "");

    let mut stream = TcpStream::connect(&server.address).unwrap();
    let length = empty.len() + 1;
    write!(
        stream,
        "PUT /filters/f/snapshot HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    )
    .unwrap();
    stream.write_all(&empty).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let _ = stream.read_to_end(&mut Vec::new());

    server.post("/filters/f/check", "a").answers("1");
    assert_eq!(std::fs::read_dir(sandbox.path("d")).unwrap().count(), 1);
    server.send("PUT /filters/g/snapshot", &only_new, &empty).is(201);
}

#[test]
fn a_filter_is_replaced_whole_under_load() {
    let sandbox = Sandbox::new();
    let server = &Server::start(&sandbox, "d");
    sandbox.feed("build a.mbs --capacity 100k --rate 1e-12", urls(0..200)).succeeds();
    sandbox
        .feed("build b.mbs --kind scalable --capacity 1k --keyed --rate 1e-12", urls(100..300))
        .succeeds();
    let upload = |file| server.put("/filters/f/snapshot", sandbox.read(file));
    upload("a.mbs").is(201);
    let whole =
        |first: usize| Vec::from_iter((0..300).map(|key| (first..first + 200).contains(&key)));
    let uploads = &std::sync::OnceLock::new();
    thread::scope(|scope| {
        for (path, keys) in [("/filters/f/check", urls(0..300)), ("/filters/f/add", urls(100..200))]
        {
            scope.spawn(move || {
                while uploads.get().is_none() {
                    let flags = server.post(path, &keys).flags();
                    assert!(flags == whole(0) || flags == whole(100) || flags == [false; 100]);
                }
            });
        }
        let statuses = ["b.mbs", "a.mbs"].repeat(8).into_iter().map(|file| upload(file).status);
        assert_eq!(*uploads.get_or_init(|| Vec::from_iter(statuses)), [200; 16]);
    });
}

#[test]
fn a_stalled_download_holds_up_no_writer() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, r#"{"capacity": 8e6}"#);
    let mut stream = TcpStream::connect(&server.address).unwrap();
    write!(
        stream,
        "GET /filters/f/snapshot HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    )
    .unwrap();
    stream.read_exact(&mut [0]).unwrap();
    server.post("/filters/f/add", "a").answers("1");
    let rest = stream.read_to_end(&mut Vec::new()).unwrap();
    assert!(rest as u64 > sandbox.size("d/f.mbs"));
}
