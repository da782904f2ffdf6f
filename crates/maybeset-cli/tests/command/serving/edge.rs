//! `--follow`: a read-only copy of another server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use super::server::Server;
use super::{MUTABLE, SMALL};
use crate::sandbox::{Sandbox, Signal, urls, wait_until};

pub fn follow(sandbox: &Sandbox, origin: &Server, arguments: &str) -> Server {
    Server::start(sandbox, &format!("{arguments} --follow {} --sync-every 20ms", origin.url()))
}

#[track_caller]
pub fn wait_for_key(edge: &Server, name: &str, key: &str) {
    wait_until(key, || edge.post(&format!("/filters/{name}/check"), key).text() == "1\n");
}

/// Waits until the origin's copies have begun so many more syncs.
pub fn wait_for_syncs(origin: &Server, syncs: u32) {
    let lists = || {
        let is_counted = origin.get("/metrics").text().contains(r#"requests_total{route="list""#);
        if is_counted { origin.metric(r#"requests_total{route="list""#) } else { 0.0 }
    };
    let before = lists();
    wait_until("syncs", || lists() >= before + f64::from(syncs));
}

/// Takes a connection and its request, and gives the first line of that.
fn accept(origin: &TcpListener) -> (TcpStream, String) {
    let stream = origin.accept().unwrap().0;
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
    reader.read_exact(&mut vec![0; length.map_or(0, |length| length.parse().unwrap())]).unwrap();
    (stream, head[0].clone())
}

fn age(edge: &Server) -> f64 {
    edge.get("/filters/f/check?key=a").is(200).header("Maybeset-Age").parse().unwrap()
}

#[test]
fn a_copy_follows_filters_of_every_kind_as_they_come_change_and_go() {
    let sandbox = Sandbox::new();
    let origin = Server::start(&sandbox, "d");
    let edge = follow(&sandbox, &origin, "copy");
    for options in MUTABLE.into_iter().chain([r#"{"kind": "elastic", "rate": 1e-12}"#]) {
        origin.put("/filters/f", options).is(201);
        origin.post("/filters/f/add", urls(0..1000)).is(200);
        let version = origin.post("/filters/f/add", "a").header("Maybeset-Version");
        wait_until("the version", || edge.get("/filters/f").json()["version"] == version);
        assert_eq!(edge.post("/filters/f/check", urls(0..1000)).flags(), [true; 1000]);
        origin.send("DELETE /filters/f", &[], "").is(204);
        wait_until("the copy to go", || !sandbox.path("copy/f.mbs").exists());
        edge.post("/filters/f/check", "a").is(404);
    }
}

#[test]
fn a_copy_takes_only_the_filters_named_and_no_changes() {
    let sandbox = Sandbox::new();
    let origin = Server::with_filter(&sandbox, SMALL);
    origin.put("/filters/g", SMALL).is(201);
    origin.post("/filters/g/add", "a").is(200);
    let edge = follow(&sandbox, &origin, "copy --only g,h");
    wait_for_key(&edge, "g", "a");
    assert_eq!(edge.names(), ["g"]);
    edge.get("/filters/f/check?key=a").is(404);
    for route in [
        "POST /filters/g/add",
        "POST /filters/g/clear",
        "PUT /filters/new",
        "DELETE /filters/g",
        "PUT /filters/g/snapshot",
    ] {
        edge.send(route, &[], "").refuses(403, "read_only", "origin");
    }
}

#[test]
fn an_unchanged_filter_is_not_sent_again_even_after_a_restart() {
    let sandbox = Sandbox::new();
    let origin = Server::with_filter(&sandbox, SMALL);
    origin.post("/filters/f/add", "a").is(200);
    for _ in 0..2 {
        let edge = follow(&sandbox, &origin, "copy");
        wait_for_key(&edge, "f", "a");
        wait_for_syncs(&origin, 3);
        edge.stop();
    }
    assert_eq!(origin.metric(r#"requests_total{route="changes",status="200"}"#), 1.0);
}

#[test]
fn without_its_origin_a_copy_answers_until_it_is_too_old() {
    let sandbox = Sandbox::new();
    let origin = Server::with_filter(&sandbox, SMALL);
    origin.post("/filters/f/add", "a").is(200);
    let edge = follow(&sandbox, &origin, "copy");
    wait_for_key(&edge, "f", "a");
    wait_until("a record", || sandbox.text("copy/.edge.json").contains("version"));

    // A paused origin keeps its port, which another test could otherwise take.
    origin.signal(Signal::STOP);
    wait_until("the copy to age", || age(&edge) > 1.0);
    edge.signal(Signal::KILL);
    edge.wait();
    let edge = follow(&sandbox, &origin, "copy");
    assert!(age(&edge) > 1.0);
    assert!(
        edge.post_json("/filters/f/check", r#"{"keys": []}"#).json()["age"].as_f64() > Some(1.0)
    );
    edge.post("/filters/f/check", "a\nb").answers("1 0");
    edge.stop();

    let edge = follow(&sandbox, &origin, "copy --max-age 1s");
    edge.post("/filters/f/check", "a").refuses(503, "stale", "--max-age");
    edge.get("/filters/f/check?key=a").is(503);
    edge.get("/filters/f/snapshot").is(503);
    assert_eq!(edge.get("/filters/f").json()["stale"], true);
    assert_eq!(edge.metric("filter_up"), 0.0);
    edge.get("/readyz").refuses(503, "stale", "--max-age");
    let copy = edge.url() + "/f";
    assert!(sandbox.info(&copy)["age"].as_f64() > Some(1.0));
    assert!(sandbox.run(&format!("info {copy}")).text().contains("\nage "));
    origin.signal(Signal::CONT);
    wait_for_key(&edge, "f", "a");
}

#[test]
fn a_copy_needs_only_the_snapshot_grade_and_answers_nothing_without_it() {
    let sandbox = Sandbox::new();
    let tokens = [("MAYBESET_QUERY_TOKEN", "q"), ("MAYBESET_SNAPSHOT_TOKEN", "s")];
    let origin = Server::with_variables(&sandbox, "d", &tokens);
    sandbox.feed("build d/f.mbs", "a\n").succeeds();
    let arguments = format!("copy --follow {} --sync-every 20ms", origin.url());
    for (token, why) in [("wrong", "401"), ("q", "needs snapshot")] {
        let edge = Server::with_variables(&sandbox, &arguments, &[("MAYBESET_TOKEN", token)]);
        wait_until(why, || {
            edge.events("sync_failed").iter().any(|line| line["error"].to_string().contains(why))
        });
        edge.post("/filters/f/check", "a").refuses(503, "stale", "yet to sync");
        edge.get("/readyz").is(503);
    }
    wait_for_key(
        &Server::with_variables(&sandbox, &arguments, &[("MAYBESET_TOKEN", "s")]),
        "f",
        "a",
    );
}

#[test]
fn damage_at_the_origin_spares_the_copy_and_a_changed_copy_is_mended() {
    let sandbox = Sandbox::new();
    let origin = Server::with_filter(&sandbox, SMALL);
    origin.post("/filters/f/add", "a").is(200);
    let edge = follow(&sandbox, &origin, "copy");
    wait_for_key(&edge, "f", "a");
    sandbox.feed("build copy/f.mbs --force", "b\n").succeeds();
    wait_for_key(&edge, "f", "a");
    // In place, as a move takes two steps under Wine, and between them the filter counts as deleted.
    let mut file = std::fs::File::options().write(true).open(sandbox.path("d/f.mbs")).unwrap();
    file.write_all(&[b'x'; 4096]).unwrap();
    wait_until("a failure", || edge.metric("sync_failures_total") > 1.0);
    edge.post("/filters/f/check", "a").answers("1");
}

#[test]
fn a_copy_that_is_replaced_while_the_origin_answers_is_mended() {
    let sandbox = Sandbox::new();
    sandbox.feed("build f.mbs", "a\n").succeeds();
    let delta = Server::start(&sandbox, ".").post("/filters/f/changes", "").body;
    let origin = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = origin.local_addr().unwrap();
    let edge =
        Server::start(&sandbox, &format!("copy --follow http://{address} --sync-every 20ms"));
    // Answers one request, and says whether that was for a delta. The list has no version, so each sync asks.
    let serve = |meanwhile: &dyn Fn()| {
        let (mut stream, request) = accept(&origin);
        meanwhile();
        let is_delta = request.contains("/changes");
        write!(stream, "HTTP/1.1 200 OK\r\nETag: \"1\"\r\nConnection: close\r\n\r\n").unwrap();
        stream
            .write_all(if is_delta { &delta } else { br#"{"filters": [{"name": "f"}]}"# })
            .unwrap();
        is_delta
    };
    assert_eq!([serve(&|| {}), serve(&|| {}), serve(&|| {})], [false, true, false]);
    assert!(serve(&|| {
        sandbox.feed("build copy/f.mbs --force", "b\n").succeeds();
    }));
    wait_for_key(&edge, "f", "a");
}

#[test]
fn a_copy_of_a_copy_counts_the_whole_age_and_is_degraded_with_the_origin() {
    let sandbox = Sandbox::new();
    let origin = Server::with_filter(&sandbox, SMALL);
    origin.post("/filters/f/add", urls(0..100)).is(200);
    let near = follow(&sandbox, &origin, "near");
    let far = follow(&sandbox, &near, "far");
    origin.post("/filters/f/false-positives", urls(0..100)).is(200);
    wait_until("the mark", || far.get("/filters/f").json()["degraded"] == true);
    origin.signal(Signal::STOP);
    wait_until("the copy to age", || age(&far) > 0.5);
}

#[test]
fn a_folder_with_filters_of_its_own_is_not_made_a_copy() {
    let sandbox = Sandbox::new();
    let origin = Server::start(&sandbox, "d");
    sandbox.feed("build mine.mbs", "a\n").succeeds();
    let serve = |rest: &str| sandbox.run(&format!("serve . --listen 127.0.0.1:0 --follow {rest}"));
    serve(&origin.url()).fails(&["filters of its own"]);
    serve(&origin.address).fails(&["invalid origin"]);
    serve(&format!("{} --max-age 1s", origin.url())).fails(&["sync period"]);
    serve(&format!("{} --only ../f", origin.url())).fails(&["invalid name"]);
    assert!(sandbox.path("mine.mbs").exists());
}

#[test]
fn a_copy_that_has_served_as_an_origin_keeps_its_filters() {
    let sandbox = Sandbox::new();
    let origin = Server::start(&sandbox, "d");
    follow(&sandbox, &origin, "copy").stop();
    Server::start(&sandbox, "copy").put("/filters/mine", SMALL).is(201);
    let again = format!("serve copy --listen 127.0.0.1:0 --follow {}", origin.url());
    sandbox.run(&again).fails(&["filters of its own"]);
}

#[test]
fn a_window_is_not_answered_for_by_a_clock_that_is_ahead_of_the_origin_s() {
    let sandbox = Sandbox::new();
    sandbox.feed("build w.mbs --window 10m --capacity 100", "a\n").succeeds();
    let delta = Server::start(&sandbox, ".").post("/filters/w/changes", "").body;
    let origin = TcpListener::bind("127.0.0.1:0").unwrap();
    let arguments = format!("copy --follow http://{}", origin.local_addr().unwrap());
    let edge = Server::start(&sandbox, &arguments);
    for body in [br#"{"filters": [{"name": "w"}]}"#, &delta[..]] {
        let (mut stream, _) = accept(&origin);
        let head = "Date: Mon, 01 Jan 2024 00:00:00 GMT\r\nETag: \"1\"\r\nConnection: close";
        write!(stream, "HTTP/1.1 200 OK\r\n{head}\r\n\r\n").unwrap();
        stream.write_all(body).unwrap();
    }
    wait_until("the failure", || !edge.events("sync_failed").is_empty());
    assert!(edge.events("sync_failed")[0]["error"].as_str().unwrap().contains("clock"));
    edge.post("/filters/w/check", "a").refuses(503, "stale", "");
}
