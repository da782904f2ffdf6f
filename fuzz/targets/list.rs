//! Any bytes as the command's input, under the flags that its first byte picks.
#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use maybeset::prelude::*;
use tempfile::TempDir;

/// The filter, and the flags. `build` reads lists in a way of its own.
const CALLS: [&str; 24] = [
    "check exact",
    "check exact -z --encoding latin1",
    "check int --bad-records pass",
    "check exact --input csv --field url",
    "check exact --input csv --field 2 --field 1 --no-header --bad-records skip",
    "check url --input tsv --field url --no-quotes",
    "check int --input csv --field id --delimiter ; --encoding utf-16le",
    "check exact --input jsonl --field user.id",
    "check url --input jsonl --field url --bad-records pass",
    "check window --input csv --field url --time ts",
    "check window --input jsonl --field url --time ts --bad-records skip",
    "check domain",
    "check phrase",
    "build built --force --match domain",
    "build built --force --match url-prefix",
    "build built --force --match phrase",
    "build built --force --match ngram",
    "build built --force --match near",
    "build built --force",
    "check exact --field url",
    "check window --input blanks --field 1 --time 2 --bad-records skip",
    "check exact --input json --field user.id --bad-records pass",
    "check exact --input json",
    "build built --force --kind elastic --capacity 1",
];

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let (folder, small) = (tempfile::tempdir().unwrap(), Options::new().capacity(10).rate(0.1));
    for (name, options) in [
        ("exact", small.clone()),
        ("int", small.clone().keys(KeyType::Int)),
        ("url", small.clone().match_rule(MatchRule::Url)),
        ("domain", small.clone().match_rule(MatchRule::Domain)),
        ("phrase", small.clone().match_rule(MatchRule::Phrase)),
        ("window", small.window(Duration::from_secs(60)).caller_time()),
    ] {
        let filter = Filter::from_options(&options).unwrap();
        let _ = filter.insert("example.com");
        filter.save(folder.path().join(name)).unwrap();
    }
    folder
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&call, list)) = data.split_first() else { return };
    let input = FOLDER.path().join("input");
    std::fs::write(&input, list).unwrap();
    // So that a seed starts with a letter: A for the first.
    let call = CALLS[usize::from(call.wrapping_sub(b'A')) % CALLS.len()];
    let mut arguments =
        Vec::from_iter(["maybeset"].into_iter().chain(call.split(' ')).map(Into::into));
    arguments[2] = FOLDER.path().join(&arguments[2]).into_os_string();
    arguments.push(input.into());
    maybeset_cli::run(arguments);
});
