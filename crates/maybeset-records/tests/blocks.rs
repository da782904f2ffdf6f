//! The records of a text do not depend on where its blocks end, or on the order in which they are parsed.

use std::io::{Cursor, Read};

use maybeset::Options;
use maybeset_records::{
    BadRecords, Batch, Block, Note, Purpose, ReadOptions, Reader, Result, Row, Text,
};

fn reader(options: &ReadOptions) -> Reader {
    Reader::new(options.clone(), Purpose::Stream, &Options::new())
}

/// Every record with its place and its key, then every note, and then any error.
fn account(batches: Vec<Result<Batch>>) -> Vec<String> {
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    let error = batches.into_iter().try_for_each(|batch| {
        let mut batch = batch?;
        let keys: Vec<_> = batch.texts().collect();
        for (row, record) in batch.selected(&vec![true; keys.len()], true) {
            let what = match row {
                Row::Keyed(index) => {
                    format!("{} {}", batch.place(index), keys[index].escape_ascii())
                }
                row => format!("{row:?}"),
            };
            rows.push(format!("{what} in {}", record.escape_ascii()));
        }
        let text = |(Note::Choice(note) | Note::Warning(note)): &Note| note.to_string();
        notes.extend(batch.notes.iter().map(text));
        batch.take_error()
    });
    rows.into_iter().chain(notes).chain(error.err().map(|error| error.to_string())).collect()
}

/// Reads blocks of `len` bytes by their offsets, admits them all, and then parses them from the last to the first.
fn in_blocks(name: &str, bytes: &[u8], options: &ReadOptions, len: usize) -> Vec<String> {
    let mut text = Text::open(name, Cursor::new(bytes.to_vec()), options, Purpose::Stream).unwrap();
    let (mut reader, mut batches) = (reader(options), Vec::new());
    for offset in (0..).step_by(len) {
        let (mut block, mut batch) = (Block::default(), Batch::default());
        match text.plain() {
            Some(plain) => {
                plain.read(&mut block, (plain.start() + offset, len, false), |buffer, at| {
                    bytes.get(at as usize..).unwrap_or_default().read(buffer)
                })
            }
            None => text.read(&mut block, len),
        }
        let is_last = block.is_last();
        batch.split(block);
        batches.extend(reader.admit(&mut batch).map(|any| any.then_some(batch)).transpose());
        if is_last {
            break;
        }
    }
    batches.iter_mut().rev().flatten().for_each(Batch::parse);
    account(batches)
}

#[track_caller]
fn assert_blocks_change_nothing(name: &str, text: &str, options: &ReadOptions) -> Vec<String> {
    let whole = in_blocks(name, text.as_bytes(), options, Block::MAX_LEN);
    for len in [1, 2, 3, 7, 16, 50, 200] {
        assert_eq!(
            in_blocks(name, text.as_bytes(), options, len),
            whole,
            "{len} bytes of {text:?}"
        );
    }
    whole
}

fn field(name: &str) -> ReadOptions {
    ReadOptions {
        fields: vec![name.into()],
        bad_records: BadRecords::Pass,
        ..ReadOptions::default()
    }
}

/// Texts of sixty pieces each, in every sort of order.
fn jumbles(pieces: &[&str]) -> impl Iterator<Item = String> {
    let mut state = 1_u64;
    let mut piece = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        pieces[(state >> 33) as usize % pieces.len()]
    };
    (0..150).map(move |_| (0..60).map(|_| piece()).collect())
}

#[test]
fn lines_with_marks_and_any_ending() {
    for text in jumbles(&["a", "bc", "\n", "\n", "\r\n", "\u{feff}"]) {
        assert_blocks_change_nothing(
            "list",
            &format!("\u{feff}a\n{text}"),
            &ReadOptions::default(),
        );
    }
}

#[test]
fn tables_with_line_breaks_and_comments_in_their_cells() {
    let mut rows_of_several_lines = 0;
    for (name, start, gap) in [("t.csv", "", ","), ("t.csv", "# note\n", ","), ("t.tsv", "", "\t")]
    {
        for rows in jumbles(&["a", "b", "# ", gap, gap, "\"", "\"\"", "\n", "\n"]) {
            let text = format!("{start}id{gap}name\n1{gap}ann\n{rows}");
            let account = assert_blocks_change_nothing(name, &text, &field("name"));
            rows_of_several_lines +=
                account.iter().filter(|row| row.matches("\\n").count() > 1).count();
        }
    }
    assert!(rows_of_several_lines > 300, "only {rows_of_several_lines}");
}

#[test]
fn logs_whose_columns_change() {
    for rows in jumbles(&["1 2\n", "3 4\n", "5 6 7\n", "#Fields: a b\n", "#Fields: b a\n", "8 9\n"])
    {
        let account =
            assert_blocks_change_nothing("x.log", &format!("#Fields: a b\n{rows}"), &field("a"));
        assert_eq!(account.len(), 61);
    }
}

#[test]
fn json_lines_and_arrays() {
    for lines in
        jumbles(&["{\"a\":1}\n", "{\"a\":\"x\"}\n", "{\"b\":2}\n", "\n", "{\"a\":\n"]).take(20)
    {
        assert_blocks_change_nothing("r.jsonl", &lines, &field("a"));
    }
    for elements in jumbles(&["{\"a\":1},", "{\"a\":\n\"x\"},", "{\"b\":2},", "\n"]).take(20) {
        assert_blocks_change_nothing("r.json", &format!("[\n{elements}{{\"a\":3}}]"), &field("a"));
    }
}

#[test]
fn a_line_may_be_longer_than_many_blocks() {
    let text = ["a", &"b".repeat(70_000), "c", &"d".repeat(17_000), "e"].join("\n");
    let whole = in_blocks("list", text.as_bytes(), &ReadOptions::default(), Block::MAX_LEN);
    assert_eq!(whole.len(), 5);
    for len in [1000, 16_384, 20_000] {
        assert!(in_blocks("list", text.as_bytes(), &ReadOptions::default(), len) == whole);
    }
}

#[test]
fn a_file_that_is_cut_short_ends_there_whatever_later_blocks_hold() {
    let options = ReadOptions::default();
    let text = Text::open("list", &b"a\n"[..], &options, Purpose::Stream).unwrap().plain().unwrap();
    let (mut reader, mut batches) = (reader(&options), Vec::new());
    for (offset, bytes) in [(0, &b"a\nb\n"[..]), (4, b"c\n"), (8, b"x\ny\n")] {
        let (mut block, mut batch) = (Block::default(), Batch::default());
        text.read(&mut block, (offset, 4, false), |buffer, at| {
            (&bytes[(at - offset) as usize..]).read(buffer)
        });
        batch.split(block);
        if reader.admit(&mut batch).unwrap() {
            batch.parse();
            batches.extend(batch.texts().map(<[u8]>::to_vec));
        }
    }
    assert_eq!(batches, [b"a", b"b", b"c"]);
}
