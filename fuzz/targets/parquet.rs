//! Any bytes as a Parquet file, under the flags that their first byte picks.
#![no_main]

use std::sync::LazyLock;

use tempfile::TempDir;

const CALLS: [&str; 5] = [
    "dedup --field text",
    "dedup --field user.id --field text --bad-records skip",
    "dedup --field text --output out.parquet --force",
    "dedup --field text --by line --output out.parquet --force",
    "dedup --field id --mark seen --output out.parquet --force",
];

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&call, file)) = data.split_first() else { return };
    std::fs::write(FOLDER.path().join("in.parquet"), file).unwrap();
    // So that a seed starts with a letter: A for the first.
    let call = CALLS[usize::from(call.wrapping_sub(b'A')) % CALLS.len()];
    let words = ["maybeset"].into_iter().chain(call.split(' ')).chain(["in.parquet"]);
    let arguments = words.map(|word| match word.ends_with(".parquet") {
        true => FOLDER.path().join(word).into_os_string(),
        false => word.into(),
    });
    maybeset_cli::run(Vec::from_iter(arguments));
});
