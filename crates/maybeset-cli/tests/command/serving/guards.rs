//! A guard whose filter is on a server.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use maybeset::{Code, Error, Guard};

use super::SMALL;
use super::server::Server;
use crate::sandbox::{Sandbox, urls, wait_until};

fn guard(server: &Server) -> Result<Guard, Error> {
    Guard::over(maybeset_client::open(server.url() + "/f")?)
}

#[test]
fn a_rebuild_keeps_what_other_clients_add_meanwhile() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, r#"{"kind": "scalable", "capacity": 1000}"#);
    server.post("/filters/f/add", "deleted").is(200);
    let (guard, rows, done) = (guard(&server).unwrap(), Mutex::new(vec![]), AtomicBool::new(false));
    let adders: [&(dyn Fn(&str) + Sync); 3] = [
        &|key| _ = server.post("/filters/f/add", key).is(200),
        &|key| _ = server.post("/filters/f/add-if-absent", key).is(200),
        &|key| _ = sandbox.feed("add d/f.mbs", key).exits(0),
    ];
    let rebuilt = thread::scope(|scope| {
        for (client, add) in adders.into_iter().enumerate() {
            let (rows, done) = (&rows, &done);
            scope.spawn(move || {
                for number in (0..).take_while(|_| !done.load(Relaxed)) {
                    let key = format!("{client}-{number}");
                    rows.lock().unwrap().push(key.clone());
                    add(&key);
                }
            });
        }
        let rebuilt = (0..5).try_for_each(|_| {
            guard.rebuild(|new| {
                let scanned: Vec<String> = rows.lock().unwrap().clone();
                let has_added = |client: usize| {
                    let later = &rows.lock().unwrap()[scanned.len()..];
                    later.iter().filter(|key| key.starts_with(&format!("{client}-"))).count() > 2
                };
                wait_until("adds during the scan", || (0..3).all(has_added));
                new.add_many(&scanned)
            })
        });
        done.store(true, Relaxed);
        rebuilt
    });
    rebuilt.unwrap();
    let rows = rows.into_inner().unwrap();
    assert_eq!(server.post("/filters/f/check", rows.join("\n")).flags(), vec![true; rows.len()]);
    assert!(guard.check(&rows[0]).unwrap().is_some());
    server.post("/filters/f/check", "deleted").answers("0");
    let status = server.post("/filters/f/check?guard", "");
    assert_eq!(
        (status.header("Maybeset-Trust"), server.events("rebuilt").len()),
        ("filled".into(), 5)
    );
}

#[test]
fn a_rebuild_waits_for_a_transaction_on_another_client() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    let (writer, rebuilder) = (guard(&server).unwrap(), guard(&server).unwrap());
    let rows = Mutex::new(vec![]);
    let write = writer.begin_write(&["a"]).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| rebuilder.rebuild(|new| new.add_many(&rows.lock().unwrap())).unwrap());
        wait_until("the rebuild to look", || server.get("/metrics").text().contains("open_writes"));
        rows.lock().unwrap().push("a");
        write.committed();
    });
    server.post("/filters/f/check", "a").answers("1");
}

#[test]
fn a_rebuild_fails_rather_than_lose_keys_that_the_quota_refused() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, "d --max-filter-size 100kB");
    server.put("/filters/f", r#"{"kind": "scalable", "capacity": 1000}"#).is(201);
    let rebuilt = guard(&server).unwrap().rebuild(|new| {
        server.post("/filters/f/add", urls(0..50_000)).refuses(409, "full", "--max-filter-size");
        new.add_many(&["a"])
    });
    assert!(rebuilt.is_err() && server.events("rebuilt").is_empty());
}

#[test]
fn a_key_that_is_committed_during_a_rebuild_is_kept() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    let id = server.post("/filters/f/claim", "a").header("Maybeset-Claim");
    // The rebuild may fail, since the claim has only the digest of its key.
    let _ = guard(&server).unwrap().rebuild(|new| {
        server.post(&format!("/filters/f/commit?claim={id}"), "").is(204);
        new.add_many(&["b"])
    });
    server.post("/filters/f/check", "a").answers("1");
}

#[test]
fn an_edge_copy_cannot_be_a_guard_s_filter() {
    let sandbox = Sandbox::new();
    let origin = Server::with_filter(&sandbox, SMALL);
    origin.post("/filters/f/add", "a").is(200);
    let edge = Server::start(&sandbox, &format!("copy --follow {}", origin.url()));
    wait_until("a sync", || edge.get("/readyz").status == 200);
    let error = guard(&edge).err().unwrap();
    assert!(error.code() == Code::Unsupported && error.to_string().contains("origin"), "{error}");
}
