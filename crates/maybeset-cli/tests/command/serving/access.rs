//! Tokens, and what keeps web pages away.

use super::SMALL;
use super::server::Server;
use crate::sandbox::{Sandbox, wait_until};

const TOKENS: [(&str, &str); 3] = [
    ("MAYBESET_QUERY_TOKEN", "token-of-query"),
    ("MAYBESET_SNAPSHOT_TOKEN", "token-of-snapshot"),
    ("MAYBESET_ADMIN_TOKEN", "token-of-admin"),
];

const OPEN: [&str; 3] = ["GET /", "GET /healthz", "GET /openapi.json"];
const QUERY: [&str; 6] = [
    "GET /metrics",
    "GET /filters",
    "GET /filters/f",
    "GET /filters/f/check",
    "POST /filters/f/check",
    "POST /filters/f/count",
];

#[test]
fn every_route_needs_its_grade_and_no_more() {
    let sandbox = Sandbox::new();
    let server = Server::with_variables(&sandbox, "d --log-requests", &TOKENS);
    let document = server.get("/openapi.json").json();
    let mut routes = 0;
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().filter(|key| *key != "parameters") {
            let route = format!("{} {}", method.to_uppercase(), path.replace("{name}", "f"));
            let needed = match route.as_str() {
                route if OPEN.contains(&route) => None,
                route if QUERY.contains(&route) => Some(0),
                "GET /filters/f/snapshot" => Some(1),
                _ => Some(2),
            };
            let status = |token: &str| server.send(&route, &[("Authorization", token)], "").status;
            assert_eq!(server.send(&route, &[], "").status == 401, needed.is_some(), "{route}");
            for wrong in
                ["Bearer token-of-", "Bearer token-of-admin2", "Basic token-of-admin", "Bearer"]
            {
                assert_eq!(status(wrong) == 401, needed.is_some(), "{route} {wrong}");
            }
            for (grade, (_, token)) in TOKENS.into_iter().enumerate() {
                let status = status(&format!("Bearer {token}"));
                assert!(
                    status != 401 && (status == 403) == (Some(grade) < needed),
                    "{route} {token}"
                );
            }
            routes += 1;
        }
    }
    assert_eq!(routes, 20);
    assert!(server.log().iter().all(|line| !line.to_string().contains("token-of")));
}

#[test]
fn a_description_says_whether_this_token_may_change_the_filter() {
    let sandbox = Sandbox::new();
    let open = Server::with_filter(&sandbox, SMALL);
    assert_eq!(open.get("/filters/f").json()["writable"], true);
    let server = Server::with_variables(&sandbox, "d", &TOKENS);
    for ((_, token), writable) in TOKENS.into_iter().zip([false, false, true]) {
        let token = format!("Bearer {token}");
        let get = |route| server.send(route, &[("Authorization", &token)], "").json();
        assert_eq!(get("GET /filters/f")["writable"], writable);
        assert_eq!(get("GET /filters")["filters"][0]["writable"], writable);
    }
    let edge = Server::start(&sandbox, &format!("copy --follow {}", open.url()));
    wait_until("a sync", || edge.get("/filters/f").status == 200);
    assert_eq!(edge.get("/filters/f").json()["writable"], false);
}

#[test]
fn tokens_can_come_from_a_file() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "tokens",
        "\u{feff}# in rotation\r\nAdmin old # ann\r\n\nadmin  \"new\"\nquery reader\n",
    );
    let server = Server::start(&sandbox, "d --tokens tokens");
    let create = |token| server.send("PUT /filters/f", &[("Authorization", token)], SMALL);
    create("Bearer reader").refuses(403, "forbidden", "needs admin");
    create("Bearer old").is(201);
    create("bearer new").is(200);
    assert_eq!(server.get("/filters").is(401).header("WWW-Authenticate"), "Bearer");
}

/// The folder is a file, so that nothing would listen even if a check were missing.
#[test]
fn it_does_not_start_open_to_others() {
    let sandbox = Sandbox::new();
    sandbox.write("d", "");
    for reach in ["--listen 0.0.0.0:0", "--listen [::]:0", "--allow-host filters.test"] {
        sandbox.run(&format!("serve d {reach}")).fails(&["needs a token", "MAYBESET_ADMIN_TOKEN"]);
    }
    sandbox.bash("MAYBESET_ADMIN_TOKEN= maybeset serve d").fails(&["admin token", "not empty"]);
    sandbox.bash("MAYBESET_QUERY_TOKEN=t maybeset serve d --listen 0.0.0.0:0").fails(&["folder"]);
    for (tokens, phrase) in
        [("", "no tokens"), ("hush\n", "line 1"), ("query hush\nadmin hush", "same token")]
    {
        sandbox.write("tokens", tokens);
        assert!(!sandbox.run("serve d --tokens tokens").fails(&[phrase]).stderr.contains("hush"));
    }
}

#[test]
fn on_loopback_a_foreign_host_is_refused() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, "d");
    let ask = |server: &Server, host| server.send("GET /healthz", &[("Host", host)], "");
    for host in ["localhost", "LOCALHOST:80", "127.0.0.1:8080", "[::1]:8080", "[::1]"] {
        ask(&server, host).is(200);
    }
    for host in ["filters.test", "localhost.filters.test:80", "127.0.0.1.filters.test"] {
        ask(&server, host).refuses(403, "forbidden", "--allow-host");
    }
    let proxied = Server::with_variables(&sandbox, "d --allow-host filters.test", &TOKENS);
    ask(&proxied, "filters.test:443").is(200);
    ask(&proxied, "other.test").is(403);
}

#[test]
fn requests_from_other_sites_are_refused() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    for header in [
        ("Origin", "http://other.test"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
        ("Sec-Fetch-Site", "cross-site"),
        ("Sec-Fetch-Site", "same-site"),
    ] {
        server.send("POST /filters/f/add", &[header], "a").refuses(403, "forbidden", "other sites");
        server.send("GET /filters/f/snapshot", &[header], "").is(403);
    }
    server.send("POST /filters/f/add", &[("Origin", &server.url())], "a").answers("1");
    let link = [("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Mode", "navigate")];
    server.send("GET /", &link, "").is(200);
    server.send("GET /filters/f/snapshot", &link, "").is(403);
}
