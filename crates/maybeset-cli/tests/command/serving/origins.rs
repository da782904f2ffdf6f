//! What the pages of other sites may do. `js/test/browser.test.ts` has a browser do it.

use super::server::Server;
use crate::sandbox::Sandbox;

const SITE: &str = "https://app.example";
const ALLOWING: &str = "d --allow-origin HTTPS://App.example:443/ --allow-download open,keyed,gone";
const ADMIN: [(&str, &str); 1] = [("Authorization", "Bearer secret")];

fn start(sandbox: &Sandbox, arguments: &str) -> Server {
    let server = Server::with_variables(sandbox, arguments, &[("MAYBESET_ADMIN_TOKEN", "secret")]);
    for (name, keyed) in [("open", false), ("other", false), ("keyed", true)] {
        let options = format!(r#"{{"capacity": 100, "keyed": {keyed}}}"#);
        server.send(&format!("PUT /filters/{name}"), &ADMIN, options).is(201);
    }
    server
}

fn page<'a>(origin: &'a str, more: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
    [&[("Origin", origin), ("Sec-Fetch-Site", "cross-site")], more].concat()
}

#[test]
fn a_named_origin_follows_a_named_filter_without_a_token() {
    let (sandbox, route) = (Sandbox::new(), "GET /filters/open/snapshot");
    let server = start(&sandbox, ALLOWING);
    let first = server.send(route, &page(SITE, &[]), "").is(200);
    assert_eq!(first.body, server.send(route, &ADMIN, "").body);
    assert_eq!(first.header("Access-Control-Allow-Origin"), SITE);
    assert!(first.header("Access-Control-Expose-Headers").contains("ETag"));

    let asking = page(SITE, &[("Access-Control-Request-Method", "GET")]);
    let leave = server.send("OPTIONS /filters/open/snapshot", &asking, "").is(204);
    assert_eq!(leave.header("Access-Control-Allow-Headers"), "If-None-Match");
    let again = server.send(route, &page(SITE, &[("If-None-Match", &first.header("ETag"))]), "");
    assert_eq!(again.is(304).header("Access-Control-Allow-Origin"), SITE);

    let missing = server.send("GET /filters/gone/snapshot", &page(SITE, &[]), "").is(404);
    assert_eq!(missing.header("Access-Control-Allow-Origin"), SITE);
    server.get("/filters/open/snapshot").is(401);
}

#[test]
fn no_page_gets_a_keyed_filter_though_it_replaces_an_unkeyed_one() {
    let sandbox = Sandbox::new();
    let server = start(&sandbox, ALLOWING);
    server.send("GET /filters/open/snapshot", &page(SITE, &[]), "").is(200);
    let keyed = server.send("GET /filters/keyed/snapshot", &ADMIN, "").is(200).body;
    sandbox.write("d/new", keyed);
    sandbox.rename("d/new", "d/open.mbs");
    for name in ["open", "keyed"] {
        for more in [&[][..], &[("If-None-Match", "*")], &ADMIN] {
            let route = format!("GET /filters/{name}/snapshot");
            server.send(&route, &page(SITE, more), "").refuses(403, "forbidden", "its secret");
        }
    }
}

#[test]
fn every_other_request_of_a_page_is_refused() {
    let sandbox = Sandbox::new();
    let server = start(&sandbox, ALLOWING);
    let refuses = |server: &Server, route: &str, headers: &[(&str, &str)]| {
        let reply = server.send(route, headers, "").is(403);
        assert!(!reply.headers.contains_key("Access-Control-Allow-Origin"), "{route}");
    };
    let document = server.get("/openapi.json").json();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().filter(|key| *key != "parameters") {
            let (method, path) = (method.to_uppercase(), path.replace("{name}", "open"));
            if (&*method, &*path) != ("GET", "/filters/open/snapshot") {
                refuses(&server, &format!("{method} {path}"), &page(SITE, &ADMIN));
                let asking = page(SITE, &[("Access-Control-Request-Method", &method)]);
                refuses(&server, &format!("OPTIONS {path}"), &asking);
            }
        }
    }
    refuses(&server, "GET /filters/other/snapshot", &page(SITE, &[]));
    for origin in
        ["http://app.example", "https://app.example:8443", "https://a.app.example", "null"]
    {
        refuses(&server, "GET /filters/open/snapshot", &page(origin, &[]));
    }
    let renamed =
        server.send("GET /filters/open/snapshot", &page(SITE, &[("Host", "a.example")]), "");
    renamed.refuses(403, "forbidden", "--allow-host");
    refuses(&Server::start(&sandbox, "d"), "GET /filters/open/snapshot", &page(SITE, &[]));
}

#[test]
fn an_origin_is_one_site_and_comes_with_filters() {
    let (sandbox, serve) = (Sandbox::new(), "serve d --listen 127.0.0.1:0 --allow-origin");
    for origin in ["*", "null", "app.example", "https://app.example/page", "https://*.example"] {
        let command = format!("{serve} {origin} --allow-download f");
        sandbox.run(&command).fails(&["invalid origin"]);
    }
    sandbox.run(&format!("{serve} {SITE}")).fails(&["--allow-download"]);
}
