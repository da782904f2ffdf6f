//! Any text as a locator. Making a handle sends nothing, and nothing that is shown has the password.
#![no_main]

use maybeset_client::{Remote, without_password};

const PASSWORD: &str = "\u{f8ff}hunter2";

libfuzzer_sys::fuzz_target!(|text: &str| {
    // These options name files, which would be read.
    let names_file = ["cert", "key", "%", "\t", "\n", "\r"].iter().any(|part| text.contains(part));
    if text.contains(PASSWORD) || names_file && text.contains('?') {
        return;
    }
    let _ = (Remote::at(text), without_password(text));
    let (password, rest) = text.split_once(' ').unwrap_or(("", text));
    for locator in [
        format!("redis://me:{PASSWORD}{password}@{rest}"),
        format!("redis://me:{password}{PASSWORD}@{rest}"),
    ] {
        let shown = format!(
            "{:?} {}",
            Remote::at(&locator).map_err(|error| error.to_string()),
            without_password(&locator)
        );
        assert!(!shown.contains("hunter2") || text.contains("hunter2"), "{shown}");
    }
});
