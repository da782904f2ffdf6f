//! The log: one JSON object a line, on standard error. It never holds a key or a token.
//!
//! Writing blocks if standard error is a full pipe, so an async worker must not log.

use std::io::{Write, stderr};
use std::time::SystemTime;

use serde_json::{Value, json};

pub fn info(event: &str, fields: Value) {
    write("info", event, fields);
}

pub fn warn(event: &str, fields: Value) {
    write("warn", event, fields);
}

pub fn error(event: &str, fields: Value) {
    write("error", event, fields);
}

fn write(level: &str, event: &str, fields: Value) {
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    let mut line = json!({"time": time, "level": level, "event": event});
    if let (Some(line), Value::Object(fields)) = (line.as_object_mut(), fields) {
        line.extend(fields);
    }
    // If standard error is gone, there is nowhere left to say so.
    let _ = stderr().write_all(format!("{line}\n").as_bytes());
}
