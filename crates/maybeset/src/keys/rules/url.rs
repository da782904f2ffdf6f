//! The `url` rule: one spelling for each URL, that of the WHATWG standard without the fragment.

use url::{Position, Url};

/// The key's one spelling, or the key itself if it is no URL.
pub(super) fn spelling<'a>(key: &'a [u8], text: &'a mut Vec<u8>) -> &'a [u8] {
    // Without the need for a host, `Note: see #1` would be a URL with a fragment.
    let url = str::from_utf8(key).ok().and_then(|key| Url::parse(key).ok());
    let Some(url) = url.filter(Url::has_host) else { return key };
    text.clear();
    text.extend(url[..Position::BeforeHost].bytes());
    // The standard leaves the host's case alone under schemes that it does not know, such as `ssh`.
    text.extend(
        url[Position::BeforeHost..Position::BeforePath]
            .bytes()
            .map(|byte| byte.to_ascii_lowercase()),
    );
    let rest = url[Position::BeforePath..Position::AfterQuery].as_bytes();
    for (at, &byte) in rest.iter().enumerate() {
        // Which of these the standard escapes has changed over time, and with it the url crate's
        // output. Escaping them all keeps a key the same whichever release a program is built with.
        if matches!(byte, b'\'' | b'[' | b'\\' | b']' | b'^' | b'`' | b'{' | b'|' | b'}') {
            text.extend(format!("%{byte:02X}").bytes());
        } else {
            text.push(byte);
        }
        // The parser writes its own escapes in upper case, and leaves others as they came.
        if let [.., b'%', high, low] = rest[..=at]
            && high.is_ascii_hexdigit()
            && low.is_ascii_hexdigit()
        {
            let digits = text.len() - 2;
            text[digits..].make_ascii_uppercase();
        }
    }
    text
}
