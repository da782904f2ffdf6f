//! The breaker, the metrics, the log and the OpenAPI document.

use maybeset::integration::OPTIONS;
use serde_json::{Value, json};

use super::SMALL;
use super::server::Server;
use crate::sandbox::{Sandbox, assert_near, urls};

const ONE_PERCENT: &str =
    r#"{"capacity": 10000, "rate": 0.01, "seed": 1, "when_full": "overfill"}"#;

/// Checks keys that were never added, and reports those that the filter claims.
fn check_and_report(server: &Server, keys: &str) -> bool {
    let found = server.post("/filters/f/check", keys).flags();
    let wrong: String = keys
        .split_inclusive('\n')
        .zip(found)
        .filter_map(|(key, found)| found.then_some(key))
        .collect();
    server.post("/filters/f/false-positives", wrong).is(200).header("Maybeset-Degraded") == "true"
}

fn is_degraded(server: &Server) -> bool {
    server.get("/filters/f/check?key=a").header("Maybeset-Degraded") == "true"
}

#[test]
fn reports_degrade_an_overfull_filter_until_it_is_replaced() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, ONE_PERCENT);
    server.post("/filters/f/add", urls(0..10_000)).is(200);
    let healthy = server.get("/filters/f/snapshot").body;
    assert!(!check_and_report(&server, &urls(100_000..150_000)));
    let replacements: [&dyn Fn(); 3] = [
        &|| _ = server.put("/filters/f/snapshot", &healthy).is(200),
        &|| _ = server.post("/filters/f/clear", "").is(200),
        &|| _ = sandbox.feed("build d/f.mbs --force", "b\n").succeeds(),
    ];
    for replace in replacements {
        server.post("/filters/f/add", urls(0..30_000)).is(200);
        assert!(check_and_report(&server, &urls(200_000..205_000)));
        assert_eq!(server.post_json("/filters/f/add", r#"{"keys": [1]}"#).json()["degraded"], true);
        assert!(is_degraded(&server) && server.metric("filter_degraded") == 1.0);
        replace();
        assert!(!is_degraded(&server));
    }
    assert_eq!(server.events("degraded").len(), 3);
}

#[test]
fn a_report_counts_once_and_only_for_a_key_that_the_filter_claims() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    server.post("/filters/f/add", "a").is(200);
    server.post("/filters/f/false-positives", "a\nb\na").answers("1 0 0");
    server.post("/filters/f/false-positives", "a\n".repeat(10_000) + &urls(0..1000)).is(200);
    assert_eq!(server.get("/filters/f").json()["observed"]["false_positives"], 1);
    assert!(!is_degraded(&server));
}

#[test]
fn the_three_rates_in_the_metrics_agree() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, ONE_PERCENT);
    server.post("/filters/f/add", urls(0..20_000)).is(200);
    check_and_report(&server, &urls(100_000..120_000));
    assert_near(server.metric("filter_fill_ratio"), 2.0, 0.05);
    let estimated = server.metric("filter_estimated_rate");
    assert!(estimated > 10.0 * server.metric("filter_promised_rate"));
    assert_near(server.metric("filter_sampled_rate"), estimated, 0.15);
    assert_near(server.metric("filter_reported_rate"), estimated, 0.15);
    assert_eq!(server.metric("filter_checked_keys_total"), 20_000.0);
}

#[test]
fn the_sampled_rate_is_real_under_every_rule_and_key_type() {
    for more in
        [r#""keys": "int""#, r#""match": "url""#, r#""match": "domain""#, r#""match": "phrase""#]
    {
        let sandbox = Sandbox::new();
        let server = Server::with_filter(
            &sandbox,
            &format!(r#"{{"capacity": 10, "rate": 0.1, "when_full": "overfill", {more}}}"#),
        );
        assert_eq!(server.metric("filter_sampled_rate"), 0.0);
        let end = if more.contains("domain") { ".test" } else { "" };
        let keys: String = (0..5000).map(|key| format!("{key}{end}\n")).collect();
        server.post("/filters/f/add", keys).is(200);
        assert!(server.metric("filter_sampled_rate") > 0.9, "{more}");
    }
}

#[test]
fn requests_are_counted_timed_and_logged_without_their_keys() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, "d --log-requests");
    server.put("/filters/f", SMALL).is(201);
    for name in ["f", "f", "g"] {
        server.get(&format!("/filters/{name}/check?key=private"));
    }
    assert_eq!(server.metric(r#"requests_total{route="check_one",status="200"}"#), 2.0);
    assert_eq!(server.metric(r#"requests_total{route="check_one",status="404"}"#), 1.0);
    assert_eq!(
        server.metric(r#"request_duration_seconds_bucket{route="check_one",le="+Inf"}"#),
        3.0
    );
    assert!(server.metric(r#"request_duration_seconds_sum{route="check_one"}"#) > 0.0);
    let line = &server.events("request")[3];
    assert!(
        line["route"] == "check_one" && line["filter"] == "g" && line["status"] == 404,
        "{line}"
    );
    assert!(server.log().iter().all(|line| !line.to_string().contains("private")));
}

#[test]
fn the_log_warns_once_of_a_filter_that_is_overfull_or_may_lack_keys() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, "d --flush-every 1h");
    server.put("/filters/f", r#"{"capacity": 1000, "when_full": "overfill"}"#).is(201);
    for (keys, warnings) in [(0..900, 0), (900..2000, 1), (2000..3000, 1)] {
        server.post("/filters/f/add", urls(keys)).is(200);
        assert_eq!(server.events("overfull").len(), warnings);
    }
    assert_eq!(server.events("overfull")[0]["capacity"], 1000);

    let mut bytes = sandbox.read("d/f.mbs");
    assert_eq!(&bytes[256..258], b"OP", "the boot id follows this mark");
    bytes[258] ^= 1;
    sandbox.write("d/cut.mbs", bytes);
    server.post("/filters/cut/check", "a").is(200);
    server.post("/filters/cut/add", "a").is(200);
    let warnings = server.events("may_have_lost_writes");
    assert_eq!((warnings.len(), &warnings[0]["filter"]), (1, &"cut".into()));
}

fn assert_references_resolve(part: &Value, document: &Value) {
    if let Some(reference) = part["$ref"].as_str() {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference}");
    }
    let fields = part.as_object().into_iter().flat_map(|fields| fields.values());
    let inner = fields.chain(part.as_array().into_iter().flatten());
    inner.for_each(|part| assert_references_resolve(part, document));
}

#[test]
fn the_openapi_document_describes_every_route_and_field() {
    let sandbox = Sandbox::new();
    let server =
        Server::with_filter(&sandbox, r#"{"window": 60, "caller_time": true, "match": "phrase"}"#);
    let document = server.get("/openapi.json").json();
    assert_references_resolve(&document, &document);
    for methods in document["paths"].as_object().unwrap().values() {
        for (_, operation) in
            methods.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters")
        {
            assert!(operation["summary"].is_string(), "{operation}");
        }
    }
    let schemas = &document["components"]["schemas"];
    let options = schemas["Options"]["properties"].as_object().unwrap();
    assert!(OPTIONS.iter().all(|option| options[option.name]["description"] == option.description));
    assert_eq!(options["kind"]["enum"][0], "bloom");
    assert_eq!(schemas["Filter"]["properties"]["seed"]["type"], json!(["integer", "null"]));
    for (schema, reply) in [
        ("Filter", server.get("/filters/f")),
        ("Answers", server.post_json("/filters/f/check", r#"{"keys": []}"#)),
        ("Refusal", server.post_json("/filters/f/check", r#"{"keys": [null]}"#)),
    ] {
        for field in reply.json().as_object().unwrap().keys() {
            assert!(schemas[schema]["properties"][field].is_object(), "{field}");
        }
    }
}
