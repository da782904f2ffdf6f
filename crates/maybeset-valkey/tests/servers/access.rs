//! Reaching a server: passwords, ACLs, databases and TLS.

use std::process::Command;

use maybeset::prelude::*;
use maybeset_valkey::ValkeyFilter;

use crate::keys::*;
use crate::servers::{Server, free_port};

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
    let last = "-@dangerous +time +cluster|slots";
    server.call::<()>(&format!("ACL SETUSER reader on >r {rights} {last}"));
    server
        .call::<()>(&format!("ACL SETUSER writer on >w {rights} +@write +@scripting {last} +info"));
    let (reader, writer) = (at("reader:r@", server.port, "f"), at("writer:w@", server.port, "f"));
    writer.create(&options(Kind::Window, 10, EXACT)).unwrap();
    writer.insert_many(&ints(0..500)).unwrap();
    assert_holds(&reader, 0..500);
    assert_holds(&reader.download().unwrap(), 0..500);
    assert_fails(reader.insert(501), "no permissions");
    assert_fails(at("writer:w@", server.port, "g").create(&Options::new()), "ermissions");
    writer.delete().unwrap();
    assert!(server.keys().is_empty());
}

#[test]
fn tls_checks_both_certificates() {
    let folder = tempfile::tempdir().unwrap();
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert -subj /CN=test \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    assert!(
        Command::new("openssl")
            .args(make.split_whitespace())
            .current_dir(&folder)
            .output()
            .unwrap()
            .status
            .success()
    );
    let ([cert, key], port) =
        (["cert", "key"].map(|name| folder.path().join(name).display().to_string()), free_port());
    let _server = Server::start(&format!(
        "--tls-port {port} --tls-cert-file {cert} --tls-key-file {key} --tls-ca-cert-file {cert}"
    ));
    let with = |options: String| {
        ValkeyFilter::at(&format!("rediss://127.0.0.1:{port}/f?{options}")).unwrap()
    };
    let filter = with(format!("cacert={cert}&cert={cert}&key={key}"));
    filter.create(&Options::new().capacity(100)).unwrap();
    assert_eq!(filter.insert_many(&[1, 2, 1]).unwrap(), [true, true, false]);
    assert_fails(with(format!("cert={cert}&key={key}")).contains(1), "certificate");
    assert_fails(with(format!("cacert={cert}")).contains(1), "cannot connect");
}
