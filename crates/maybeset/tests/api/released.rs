//! Files that the first release wrote. Every later one must open them and give the same answers, so
//! **neither the files nor `answers.txt` are ever made again**. A new format gets a folder of its own.

use std::path::{Path, PathBuf};

use maybeset::prelude::*;

use crate::case::*;

/// Each file holds the first 200. The texts have every length at which a hash changes its method.
fn keys(info: &maybeset::Info) -> Vec<String> {
    let key = |n: i64| match (info.keys, info.match_rule) {
        (KeyType::Int, _) => (n - 100).wrapping_mul(0x0123_4567_89ab_cdef).to_string(),
        (_, MatchRule::Url) => format!("HTTP://Bücher.example:80/a/../{n}?q=%7e|#top"),
        (_, MatchRule::Domain) => format!("{}Bücher-{n}.example", "a.".repeat(n as usize % 3)),
        (_, MatchRule::Phrase) => format!("Ｓｔｒａße{n}{}", " 中文".repeat(n as usize % 3)),
        _ => format!("{}{n}", "é".repeat(n as usize % 200 * 2 / 3)),
    };
    (0..1200).map(key).collect()
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1")
}

/// The settings, and the numbers of the absent keys that it reports.
fn answers(filter: &impl Query) -> String {
    let info = filter.info().unwrap();
    let found = filter.contains_many(&keys(&info)).unwrap();
    assert_eq!(found[..200], [true; 200], "false negatives");
    let wrong: Vec<usize> = (200..found.len()).filter(|&n| found[n]).collect();
    let maybeset::Info { kind, hash, keys, match_rule, capacity, rate, bytes, layers, .. } = info;
    format!("{kind} {hash} {keys} {match_rule} {capacity} {rate:e} {bytes} {layers} {wrong:?}")
}

#[test]
fn files_of_format_1_give_their_answers_and_take_more_keys() {
    let expected = std::fs::read_to_string(folder().join("answers.txt")).unwrap();
    assert_eq!(expected.lines().count() + 1, folder().read_dir().unwrap().count());
    for (name, expected) in expected.lines().map(|line| line.split_once(": ").unwrap()) {
        let (path, scratch) = (folder().join(name), Folder::new());
        assert_eq!(answers(&Filter::load(&path).unwrap()), expected, "{name}");
        std::fs::copy(&path, scratch.path(name)).unwrap();
        let file = FilterFile::open(scratch.path(name)).unwrap();
        assert_eq!(answers(&file), expected, "{name}");

        let info = file.info().unwrap();
        let (keys, can) = (keys(&info), abilities(info.kind));
        if can.removes {
            assert_eq!(file.remove_many(&keys[..50]).unwrap(), [true; 50], "{name}");
        }
        if can.changes {
            let end = if can.grows || info.kind == Kind::Bloom { keys.len() } else { 250 };
            if info.kind == Kind::Classic {
                file.set_when_full(maybeset::WhenFull::Overfill).unwrap();
            }
            file.insert_many(&keys[200..end]).unwrap();
            file.close().unwrap();
            assert_holds(&Filter::load(scratch.path(name)).unwrap(), &keys[50..end]);
        }
    }
}
