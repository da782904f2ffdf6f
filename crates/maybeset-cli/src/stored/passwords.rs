//! Keeping the passwords in locators out of every message.
//!
//! They are taken out of the arguments before anything else sees those, and put back only to connect.

use std::ffi::OsString;
use std::sync::OnceLock;

use maybeset_client::without_password;

/// Each argument that held a password, without it and with it.
static HIDDEN: OnceLock<Vec<(String, String)>> = OnceLock::new();

pub fn hide(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut hidden = Vec::new();
    for argument in &mut arguments {
        let whole = argument.to_string_lossy().into_owned();
        let shown = without_password(&whole);
        if shown != whole {
            *argument = shown.clone().into();
            hidden.push((shown, whole));
        }
    }
    HIDDEN.get_or_init(|| hidden);
    arguments
}

/// The locator as it was given. In its argument it may follow a flag and `=`.
pub(super) fn restore(locator: &str) -> &str {
    let mut hidden = HIDDEN.get().into_iter().flatten();
    let found = hidden.find_map(|(shown, whole)| whole.get(shown.strip_suffix(locator)?.len()..));
    found.unwrap_or(locator)
}
