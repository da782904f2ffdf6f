//! Bodies that are sent as lines and are something else. Any bytes can be cut into lines, so each of
//! these would be answered, and wrongly: with "absent" for keys that are there, or by storing junk.

use serde::de::IgnoredAny;

use crate::refusal::{Refusal, Result};

const UNPACK: &str = "is compressed; unpack it first";
const RECODE: &str = "is UTF-16; send it as UTF-8";

const SIGNATURES: [(&[u8], &str); 8] = [
    (b"\x1f\x8b\x08", UNPACK),
    (b"\x28\xb5\x2f\xfd", UNPACK),
    (b"\xfd7zXZ\0", UNPACK),
    (b"BZh91AY&SY", UNPACK),
    (b"PK\x03\x04", UNPACK),
    (b"\xff\xfe", RECODE),
    (b"\xfe\xff", RECODE),
    (
        &maybeset::integration::MAGIC,
        "is a filter, not a list of keys; upload it to /filters/NAME/snapshot",
    ),
];

/// Refuses a body that is no text, by its first bytes.
pub fn expect_text(bytes: &[u8]) -> Result<()> {
    match SIGNATURES.iter().find(|(signature, _)| bytes.starts_with(signature)) {
        Some((_, advice)) => Err(Refusal::invalid(format!("the body {advice}"))),
        None => Ok(()),
    }
}

/// Refuses JSON. A label of `text/plain` does not excuse a batch, as `fetch` gives that to any text.
pub fn expect_lines(bytes: &[u8], labelled: bool) -> Result<()> {
    let (is_batch, is_nested) = match bytes.trim_ascii_start() {
        [b'{', inside @ ..] => (inside.trim_ascii_start().starts_with(b"\"keys\""), true),
        start => (false, start.starts_with(b"[")),
    };
    let is_json = || serde_json::from_slice::<IgnoredAny>(bytes).is_ok();
    let advice = match labelled {
        true if is_batch && is_json() => "",
        false if is_batch || is_nested && is_json() => ", or with `text/plain` if it is lines",
        _ => return Ok(()),
    };
    Err(Refusal::invalid(format!(
        "the body looks like JSON; send {{\"keys\": [...]}} with `Content-Type: application/json`{advice}"
    )))
}
