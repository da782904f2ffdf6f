//! The status page in Chromium, driven through WebDriver.

use serde_json::{Value, json};

use super::SMALL;
use super::server::{Server, agent};
use crate::sandbox::{Running, Sandbox, urls, wait_until};

struct Browser {
    session: String,
    _driver: Running,
}

fn post(url: &str, body: &Value) -> Value {
    let mut response = agent().post(url).send(body.to_string()).unwrap();
    let text = response.body_mut().read_to_string().unwrap();
    assert_eq!(response.status(), 200, "{text}");
    serde_json::from_str::<Value>(&text).unwrap()["value"].take()
}

impl Browser {
    fn start(sandbox: &Sandbox) -> Self {
        let driver =
            sandbox.start_bash("HOME=$PWD TMPDIR=$PWD exec chromedriver --port=0 > driver");
        let port = || {
            let said = std::fs::read_to_string(sandbox.path("driver")).ok()?;
            Some(said.split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        };
        wait_until("the driver", || port().is_some());
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted = json!({"alwaysMatch": {"goog:chromeOptions": {"args": arguments}}});
        let sessions = format!("http://127.0.0.1:{}/session", port().unwrap());
        let id = post(&sessions, &json!({"capabilities": wanted}))["sessionId"].take();
        Self { session: format!("{sessions}/{}", id.as_str().unwrap()), _driver: driver }
    }

    fn ask(&self, command: &str, body: Value) -> Value {
        post(&format!("{}/{command}", self.session), &body)
    }

    fn run(&self, script: &str) -> Value {
        self.ask("execute/sync", json!({"script": script, "args": []}))
    }

    /// Types over what the field holds, and presses Enter.
    fn enter(&self, selector: &str, text: &str) {
        let found = self.ask("element", json!({"using": "css selector", "value": selector}));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.ask(&format!("element/{id}/clear"), json!({}));
        self.ask(&format!("element/{id}/value"), json!({"text": format!("{text}\u{e007}")}));
    }

    /// Waits for a visible line that has `text`, and gives it.
    #[track_caller]
    fn line_with(&self, text: &str) -> String {
        let mut line = None;
        wait_until(text, || {
            let page = self.run("return document.body.innerText");
            line =
                page.as_str().unwrap().lines().find(|line| line.contains(text)).map(String::from);
            line.is_some()
        });
        line.unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = agent().delete(&self.session).call();
    }
}

#[test]
#[ignore = "needs Chromium; run scripts/test-server-tools"]
fn the_page_shows_fill_and_rate_and_tries_a_key() {
    let sandbox = Sandbox::new();
    let server = Server::with_filter(&sandbox, SMALL);
    server.post("/filters/f/add", urls(0..499) + "<b>a&b +é").is(200);
    server
        .put("/filters/over", r#"{"capacity": 1000, "rate": 0.01, "when_full": "overfill"}"#)
        .is(201);
    server.post("/filters/over/add", urls(0..3000)).is(200);
    sandbox.write("d/torn.mbs", "junk");

    let browser = Browser::start(&sandbox);
    browser.ask("url", json!({"url": server.url()}));
    let row = browser.line_with("50% of 1,000");
    assert!(
        row.starts_with("f\tok\tbloom\texact\t") && row.ends_with("1.0e-9\tnone\t0\t500"),
        "{row}"
    );
    server.put("/filters/recent", r#"{"window": 3600, "match": "text"}"#).is(201);
    server.post("/filters/recent/add", "a\nA\n").is(200);
    browser.ask("url", json!({"url": server.url()}));
    browser.line_with("of 1 h");
    browser.line_with("\ttext\t");
    browser.line_with("50% duplicates");
    assert!(browser.line_with("overfull").contains("%\t1%\t"));
    browser.line_with("torn.mbs: not a maybeset filter");
    browser.enter("#key", "<b>a&b +é");
    browser.line_with("Maybe: “<b>a&b +é” may be in f.");
    browser.enter("#key", "other");
    browser.line_with("Absent: “other” is not in f.");

    server
        .put("/filters/a", r#"{"kind": "static", "match": "phrase", "entries": ["free money"]}"#)
        .is(201);
    browser.ask("url", json!({"url": server.url()}));
    browser.line_with("static");
    browser.enter("#key", "<i>测 FREE money, free money!");
    browser.line_with("Maybe: “<i>测 FREE money, free money!” has 2 matches in a.");
    let marks =
        browser.run("return [...document.querySelectorAll('mark')].map(mark => mark.innerText)");
    assert_eq!(marks, json!(["FREE money", "free money"]));

    let locked = Server::with_variables(&sandbox, "d", &[("MAYBESET_QUERY_TOKEN", "right")]);
    browser.ask("url", json!({"url": locked.url()}));
    browser.line_with("needs a token");
    browser.enter("#token", "wrong");
    browser.line_with("does not know that token");
    browser.enter("#token", "right");
    browser.line_with("50% of 1,000");

    // To the browser, the other server is another site.
    browser.ask("url", json!({"url": locked.url() + "/healthz"}));
    let add =
        format!("'{}/filters/f/add', {{method: 'POST', mode: 'no-cors', body: 'x'}}", server.url());
    browser.run(&format!("return fetch({add}).then(() => null, () => null)"));
    assert_eq!(server.metric(r#"requests_total{route="add",status="403"}"#), 1.0);
}
