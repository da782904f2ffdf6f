//! The same filters through Redis clients, HTTP and the command.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Barrier;

use super::client::{Client, RESP, frame, start};
use crate::sandbox::{self, Sandbox, Signal, wait_until};
use crate::serving::server::Server;

#[test]
fn racing_clients_of_every_front_get_one_winner() {
    const KEYS: usize = 3000;
    let sandbox = Sandbox::new();
    let (server, mut client) = start(&sandbox, "--flush-every 50ms");
    client.expect("BF.RESERVE f 1e-12 500 => +OK");
    let (lines, barrier) =
        (String::from_iter((0..KEYS).map(|key| format!("{key}\n"))), Barrier::new(7));
    let by_resp = |depth: usize| {
        let (mut client, adds) =
            (Client::of(&server), Vec::from_iter((0..KEYS).map(|key| format!("BF.ADD f {key}"))));
        barrier.wait();
        adds.chunks(depth)
            .flat_map(|adds| client.pipeline(adds))
            .map(|reply| reply == ":1")
            .collect::<Vec<_>>()
    };
    let by_http = || {
        barrier.wait();
        let lines = Vec::from_iter(lines.split_inclusive('\n'));
        lines
            .chunks(20)
            .flat_map(|lines| server.post("/filters/f/add", lines.concat()).flags())
            .collect()
    };
    let by_command = || {
        barrier.wait();
        let printed = sandbox.feed("dedup --state d/f.mbs", &lines).exits(0).text();
        let printed: HashMap<_, _> =
            printed.lines().map(|line| (line.parse::<usize>().unwrap(), ())).collect();
        (0..KEYS).map(|key| printed.contains_key(&key)).collect()
    };
    let wins = std::thread::scope(|scope| {
        let mut racers =
            Vec::from([1, 1, 3, 3, 64].map(|depth| scope.spawn(move || by_resp(depth))));
        racers.extend([scope.spawn(by_http), scope.spawn(by_command)]);
        Vec::from_iter(racers.into_iter().map(|racer| racer.join().unwrap()))
    });
    for key in 0..KEYS {
        assert_eq!(wins.iter().filter(|wins| wins[key]).count(), 1, "{key}");
    }
}

#[test]
fn no_other_client_comes_between_the_commands_of_a_transaction() {
    let sandbox = Sandbox::new();
    let (server, mut client) = start(&sandbox, "");
    client.expect("CF.ADD c other => :1");
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let mut client = Client::of(&server);
                for _ in 0..100 {
                    let replies = client.pipeline(&[
                        "MULTI",
                        "CF.ADD c a",
                        "CF.COUNT c a",
                        "CF.DEL c a",
                        "EXEC",
                    ]);
                    assert_eq!(replies[4], "[:1 :1 :1]");
                    client.expect("CF.EXISTS c a => :0");
                }
            });
        }
    });
}

#[test]
fn an_acknowledged_add_survives_a_kill() {
    let sandbox = Sandbox::new();
    let (server, mut client) = start(&sandbox, "");
    client.expect("BF.RESERVE f 1e-12 100 => +OK");
    client.write(
        (0..20_000).flat_map(|key| frame(&["BF.ADD", "f", &key.to_string()])).collect::<Vec<_>>(),
    );
    assert!((0..5000).all(|_| client.reply() == ":1"));
    server.signal(Signal::KILL);
    let acknowledged = 5000
        + std::iter::from_fn(|| Some(client.reply())).take_while(|reply| reply == ":1").count();
    server.wait();
    sandbox.assert_holds(
        "d/f.mbs",
        &String::from_iter((0..acknowledged).map(|key| format!("{key}\n"))),
    );
}

#[test]
fn a_filter_from_elsewhere_answers_both_families_and_is_followed_when_it_changes() {
    let sandbox = Sandbox::new();
    let (server, mut client) = start(&sandbox, "");
    sandbox.feed("build d/list.mbs --kind elastic", "a\n").succeeds();
    client.expect("BF.EXISTS list a => :1 \n CF.EXISTS list a => :1 \n BF.ADD list b => :1 \n CF.DEL list a => :1");
    server.post("/filters/list/check", "a\nb\n").answers("0 1");
    sandbox.feed("build d/list.mbs --kind static --force", "c\n").succeeds();
    client.expect("CF.MEXISTS list b c => [:0 :1] \n BF.ADD list d => -ERR ...static...");
    std::fs::write(sandbox.path("d/broken.mbs"), "not a filter").unwrap();
    client.expect(
        "BF.EXISTS broken a => -ERR ... \n BF.ADD broken a => -ERR ... \n DEL broken => :1",
    );
    sandbox.rename("d/list.mbs", "gone");
    wait_until("the deletion to be seen", || client.call("BF.EXISTS list c") == ":0");
    std::fs::remove_dir_all(sandbox.path("d")).unwrap();
    // Wine keeps a deleted folder for as long as the server has it open.
    if !(cfg!(windows) && sandbox.path("d").exists()) {
        client.expect("BF.EXISTS list c => -ERR cannot look in the folder...");
    }
}

#[test]
fn a_file_that_another_process_has_locked_holds_up_no_other_filter() {
    let sandbox = Sandbox::new();
    let (server, mut waiting) = start(&sandbox, "");
    waiting.expect("BF.ADD locked a => :1 \n BF.ADD free a => :1");
    let file = File::open(sandbox.path("d/locked.mbs")).unwrap();
    sandbox::lock(&file);
    waiting.write(frame(&["BF.ADD", "locked", "b"]));
    Client::of(&server)
        .expect("BF.ADD free b => :1 \n BF.MEXISTS locked a b => [:1 :0] \n PING => +PONG");
    drop(file);
    assert_eq!(waiting.reply(), ":1");
}

#[test]
fn an_edge_copy_answers_and_refuses_changes() {
    let sandbox = Sandbox::new();
    let (origin, mut writer) = start(&sandbox, "");
    writer.expect("BF.ADD user/1 a => :1 \n CF.ADD c a => :1 \n EXPIREAT c 4000000000 => :1");
    let edge =
        Server::start(&sandbox, &format!("e {RESP} --follow {} --sync-every 20ms", origin.url()));
    let mut reader = Client::of(&edge);
    wait_until("a sync", || edge.get("/readyz").status == 200);
    reader.expect(
        "BF.MEXISTS user/1 a b => [:1 :0]
         BF.EXISTS c a => :0
         EXPIRETIME c => :4000000000
         BF.ADD user/1 b => -READONLY ...
         FLUSHALL => -READONLY ...
         DBSIZE => :2",
    );
    writer.expect("BF.ADD user/1 b => :1 \n PERSIST c => :1");
    wait_until("the changes", || {
        reader.pipeline(&["BF.EXISTS user/1 b", "TTL c"]) == [":1", ":-1"]
    });
}

#[cfg(target_os = "linux")]
#[test]
fn an_edge_copy_leaves_an_expiry_to_its_origin() {
    let sandbox = Sandbox::new();
    let (origin, mut writer) = start(&sandbox, "");
    writer.expect("BF.ADD f a => :1 \n EXPIRE f 3600 => :1");
    let follow = format!("e {RESP} --follow {} --sync-every 1d --max-age 2d", origin.url());
    let edge = Server::start(&sandbox, &follow);
    wait_until("a sync", || sandbox.text("e/.edge.json").contains("version"));
    edge.stop();
    origin.stop();
    // Two hours later it cannot know whether the origin has given the filter more time.
    let edge = Server::with_variables(
        &sandbox,
        &follow,
        &[("LD_PRELOAD", &faketime()), ("FAKETIME", "+2h"), ("DONT_FAKE_MONOTONIC", "1")],
    );
    Client::of(&edge).expect("BF.EXISTS f a => :1 \n TTL f => :0");
}

#[cfg(target_os = "linux")]
fn faketime() -> String {
    let found = std::process::Command::new("sh")
        .args(["-c", "find /usr/lib* -maxdepth 3 -name libfaketime.so.1"])
        .output();
    String::from_utf8(found.unwrap().stdout)
        .unwrap()
        .lines()
        .next()
        .expect("libfaketime is installed")
        .into()
}

#[test]
fn metrics_count_hits_duplicates_and_commands() {
    let sandbox = Sandbox::new();
    let (server, mut client) = start(&sandbox, "");
    client.pipeline(&["BF.MADD f a b a", "BF.ADD f a", "BF.EXISTS f a", "BF.EXISTS f z", "GET f"]);
    server.post("/filters/f/check", "a\nb\n").answers("1 1");
    for (metric, value) in [
        ("filter_added_keys_total", 4.0),
        ("filter_duplicate_keys_total", 2.0),
        ("filter_checked_keys_total", 4.0),
        ("filter_hit_keys_total", 3.0),
        ("resp_commands_total{command=\"bf.exists\"}", 2.0),
        ("resp_errors_total", 1.0),
        ("resp_connections", 1.0),
    ] {
        assert_eq!(server.metric(metric), value, "{metric}");
    }
    assert_eq!(server.get("/filters/f").json()["traffic"]["duplicates"], 2);
}
