//! The sign by which an `--out-dir` says that it lacks some of its shards.

use std::path::Path;

/// It is in an output folder from the start of a run until every shard is finished.
pub const UNFINISHED: &str = "unfinished";
/// The hidden folder that holds it, and the journal.
pub const OWN_FOLDER: &str = ".maybeset";

/// Whether a run has begun to write this folder and has not finished.
pub fn is_unfinished(folder: &Path) -> bool {
    folder.join(OWN_FOLDER).join(UNFINISHED).exists()
}
