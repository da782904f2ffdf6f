//! Reaching a server: passwords, ACLs, databases and TLS.

use std::io::Write;
use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use maybeset::prelude::*;
use maybeset_valkey::ValkeyFilter;
use tempfile::TempDir;

use crate::cluster::{Nodes, info};
use crate::failures::growing;
use crate::keys::*;
use crate::servers::{Server, free_port, wait_until};

fn at(who: &str, port: u16, rest: &str) -> ValkeyFilter {
    ValkeyFilter::at(&format!("redis://{who}127.0.0.1:{port}/{rest}")).unwrap()
}

#[test]
fn a_password_is_used_and_never_shown() {
    let server = Server::start("--requirepass hunter2/@x");
    let filter = at(":hunter2%2F@x@", server.port, "2/f");
    filter.create(&Options::new().capacity(10)).unwrap();
    assert!(at("", server.port, "2/f").password("hunter2/@x").insert(1).unwrap());
    for (filter, phrase) in [
        (at("", server.port, "f"), "needs a password"),
        (at(":hunter2@", server.port, "f"), "refused the user or the password"),
        (at("me:hunter2@", server.port, "f"), "refused the user or the password"),
        (at(":hunter2/@x@", server.port, "f"), "no such filter"),
        (at(":hunter2/@x@", server.port, "99/f"), "out of range"),
        (at(":hunter2@", free_port(), "f"), "cannot connect"),
    ] {
        let error = filter.contains(1).unwrap_err();
        let shown = format!("{error} {error:?} {filter:?}");
        assert!(shown.contains(phrase) && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn users_need_only_the_rights_that_the_manual_names() {
    let server = Server::start("");
    let rights = "~maybeset:f ~maybeset:f:* +@read +@connection";
    let last = "-@dangerous +time +info +cluster|slots";
    server.call::<()>(&format!("ACL SETUSER reader on >r {rights} {last}"));
    server.call::<()>(&format!("ACL SETUSER writer on >w {rights} +@write +@scripting {last}"));
    let (reader, writer) = (at("reader:r@", server.port, "f"), at("writer:w@", server.port, "f"));
    writer.create(&options(Kind::Window, 10, EXACT)).unwrap();
    writer.insert_many(&ints(0..500)).unwrap();
    assert_holds(&reader, 0..500);
    assert_holds(&reader.download().unwrap(), 0..500);
    assert_fails(reader.insert(501), "no permissions");
    assert_fails(at("writer:w@", server.port, "g").create(&Options::new()), "ermissions");
    server.call::<()>("ACL SETUSER reader -info");
    assert_fails(reader.contains(1), "give the user +info");
    writer.delete().unwrap();
    assert!(server.keys().is_empty());
}

#[test]
fn the_module_keeps_users_to_their_rights() {
    let nodes = Nodes::single(true);
    let server = &nodes.0[0];
    nodes.create("f", &options(Kind::Bloom, 1000, EXACT));
    let rights = "+@read +@connection -@dangerous +time +info +cluster|slots +maybeset.test";
    let writes = format!("+@write +@scripting {rights} +maybeset.add +maybeset.claim");
    server.call::<()>(&format!("ACL SETUSER reader on >r ~maybeset:f ~maybeset:f:* {rights}"));
    server.call::<()>(&format!("ACL SETUSER writer on >w ~maybeset:f ~maybeset:f:* {writes}"));
    server.call::<()>(&format!("ACL SETUSER fenced on >f ~maybeset:f %R~maybeset:f:* {writes}"));
    at("writer:w@", server.port, "f").insert_many(&ints(0..500)).unwrap();
    assert_holds(&at("reader:r@", server.port, "f"), 0..500);
    assert!(!server.has_run("evalsha") && !server.has_run("getrange"));
    for who in ["reader:r@", "fenced:f@"] {
        assert_fails(at(who, server.port, "f").insert(500), "ermissions");
    }
    assert!(!nodes.at("f").contains(500).unwrap());
}

/// A certificate for these names that signs itself, its key, and the settings for a server with them.
fn certificate(folder: &TempDir, names: &str) -> [String; 3] {
    let make = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert -subj /CN=test \
         -addext subjectAltName={names} -addext basicConstraints=critical,CA:FALSE"
    );
    let made = Command::new("openssl").args(make.split_whitespace()).current_dir(folder).output();
    assert!(made.unwrap().status.success());
    let [cert, key] = ["cert", "key"].map(|name| folder.path().join(name).display().to_string());
    let settings = format!("--tls-cert-file {cert} --tls-key-file {key} --tls-ca-cert-file {cert}");
    [cert, key, settings]
}

#[test]
fn tls_checks_both_certificates() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let [cert, key, settings] = certificate(&folder, "IP:127.0.0.1");
    let server = Server::start(&format!("--tls-port {port} {settings}"));
    let with = |options: String| {
        ValkeyFilter::at(&format!("rediss://127.0.0.1:{port}/f?{options}")).unwrap()
    };
    let filter = with(format!("cacert={cert}&cert={cert}&key={key}"));
    filter.create(&Options::new().capacity(100)).unwrap();
    assert_eq!(filter.insert_many(&[1, 2, 1]).unwrap(), [true, true, false]);
    assert_fails(with(format!("cert={cert}&key={key}")).contains(1), "certificate");
    assert_fails(with(format!("cacert={cert}")).contains(1), "cannot connect");
    let fresh = with(format!("cacert={cert}&cert={cert}&key={key}"));
    drop(filter);
    assert!(at_maxclients(&server, || fresh.contains(1)).unwrap());
}

#[test]
fn a_tls_cluster_may_announce_addresses_that_its_certificate_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let [cert, _, settings] = certificate(&folder, "DNS:localhost");
    let nodes = Nodes::cluster_with(false, false, &|| {
        format!("--tls-port {} --tls-cluster yes --tls-auth-clients no {settings}", free_port())
    });
    let (_, port): (String, u16) = nodes.0[0].call("CONFIG GET tls-port");
    let at = |host| ValkeyFilter::at(&format!("rediss://{host}:{port}/f?cacert={cert}")).unwrap();
    at("localhost").create(&growing()).unwrap();
    assert_eq!(count(&at("localhost").insert_many(&ints(0..500)).unwrap()), 500);
    assert!(nodes.0.iter().all(|node| !node.keys().is_empty()));
    assert_fails(at("127.0.0.1").contains(1), "certificate");
}

/// Makes a call while the server takes no more clients, until it has turned one away.
fn at_maxclients<T: Send>(server: &Server, call: impl FnOnce() -> T + Send) -> T {
    let mut only = server.connect().unwrap();
    let mut run = |command: &str| -> String {
        redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).query(&mut only).unwrap()
    };
    run("CONFIG RESETSTAT");
    run("CONFIG SET maxclients 1");
    std::thread::scope(|scope| {
        let caller = scope.spawn(call);
        wait_until("a client is turned away", || !run("INFO").contains("rejected_connections:0"));
        run("CONFIG SET maxclients 100");
        caller.join().unwrap()
    })
}

#[test]
fn a_server_at_maxclients_is_tried_again() {
    let server = Server::start("");
    server.call::<()>("ACL SETUSER me on >secret ~* +@all");
    for who in ["", "me:secret@"] {
        at_maxclients(&server, || at(who, server.port, "1/f").create(&growing())).unwrap();
    }
}

#[test]
fn a_server_that_is_busy_with_a_script_is_tried_again() {
    let server = Server::start("--busy-reply-threshold 1");
    at("", server.port, "1/f").create(&growing()).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| server.try_call::<()>("EVAL while(true)do\tend 0").unwrap_err());
        wait_until("it is busy", || server.try_call::<()>("PING").is_err());
        let refused = at("", server.port, "1/f?timeout=1s").insert(1);
        let caller = scope.spawn(|| at("", server.port, "1/f").insert(1));
        std::thread::sleep(Duration::from_millis(50));
        server.call::<()>("SCRIPT KILL");
        assert_fails(refused, "tried for 1s");
        assert!(caller.join().unwrap().unwrap());
    });
}

#[test]
fn a_timeout_can_be_as_short_as_ten_milliseconds() {
    let server = Server::start("");
    at("", server.port, "f").create(&growing()).unwrap();
    let filter = at("", server.port, "f?timeout=10ms");
    wait_until("it answers in time", || filter.contains(1).is_ok());
    server.call::<()>("CLIENT PAUSE 60000");
    assert_fails(filter.contains(1), "no answer (tried for 10ms)");
}

#[test]
fn a_server_that_cannot_keep_a_filter_is_refused_by_name() {
    let sentinel = Server::start("--sentinel");
    assert_fails(at("", sentinel.port, "1/f").create(&growing()), "is a Sentinel");
    let old = "redis_version:6.2.6\r\nrun_id:1\r\nrole:master\r\n";
    for (reply, phrase) in [
        (format!("${}\r\n{old}\r\n", old.len()), "runs Redis 6.2.6; maybeset needs Redis 7.0"),
        ("$0\r\n\r\n".into(), "no run_id"),
        ("HTTP/1.1 400 Bad Request\r\n".into(), "is not a Valkey or Redis server"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let filter = at("", listener.local_addr().unwrap().port(), "f");
        let client = std::thread::spawn(move || filter.contains(1));
        let (mut stream, _) = listener.accept().unwrap();
        stream.write_all(reply.as_bytes()).unwrap();
        assert_fails(client.join().unwrap(), phrase);
    }
}

#[test]
fn a_server_without_wait_takes_writes_only_if_they_need_not_wait() {
    let server = Server::start("--rename-command WAIT HIDDEN");
    let filter = at("", server.port, "f");
    filter.create(&growing()).unwrap();
    let _replica = server.replica("");
    let changes = info(&server, "rdb_changes_since_last_save");
    assert_fails(at("", server.port, "f").insert(1), "refused WAIT");
    assert_eq!(info(&server, "rdb_changes_since_last_save"), changes);
    assert!(at("", server.port, "f?wait=0").insert(1).unwrap());
}
