//! Sources that are not the lines they are taken for. Any bytes can be cut into lines, so each of these
//! would give keys that match nothing.

use anyhow::{Result, ensure};
use maybeset::MatchRule;

use super::Batch;

/// Looks at the first batch of a source whose records end with a newline.
pub fn look_for(batch: &mut Batch, rule: MatchRule) -> Result<()> {
    let (source, bytes) = (&batch.source, &batch.buffer[..batch.bytes_read]);
    ensure!(
        !matches!(bytes.get(257..263), Some(b"ustar\0" | b"ustar "))
            || !bytes[..100].ends_with(b"\0"),
        "{source}: it is a tar archive; pipe it through `tar -xO`"
    );
    let is_wide = |pair: &[u8]| (pair[0] == 0) != (pair[1] == 0);
    if bytes.get(..6).is_some_and(|start| start.chunks(2).all(is_wide)) {
        let advice = "it looks like UTF-16; give --encoding utf-16le or utf-16be";
        batch.notes.push(format!("warning: {source}: {advice}"));
    } else if rule == MatchRule::Phrase && str::from_utf8(bytes).is_err() {
        let advice = "it is not UTF-8, so phrases may be missed; give its --encoding";
        batch.notes.push(format!("warning: {source}: {advice}"));
    }
    Ok(())
}

/// For a batch that is a whole source without a newline. A list is refused, since the filter would
/// outlast the warning.
pub fn look_for_bare_returns(batch: &mut Batch, is_list: bool) -> Result<()> {
    if batch.buffer[..batch.bytes_read].trim_ascii_end().contains(&b'\r') {
        let message = format!("{}: {BARE_RETURNS}", batch.source);
        ensure!(!is_list, message);
        batch.notes.push(format!("warning: {message}"));
    }
    Ok(())
}

pub const BARE_RETURNS: &str = "the lines end with a bare CR; convert them with `tr '\\r' '\\n'`";
