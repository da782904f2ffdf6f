//! A body in memory is understood as the same bytes in a file are.

use std::io::{Cursor, Read};

use maybeset::{MatchRule, Options};
use maybeset_records::body::{self, Line};
use maybeset_records::{Batch, Compression, Mark, Purpose, ReadOptions, Reader, Result};

fn from_file(bytes: &[u8], purpose: Purpose, rule: MatchRule) -> Result<Vec<Vec<u8>>> {
    let mut reader = Reader::new(ReadOptions::default(), purpose, &Options::new().match_rule(rule));
    reader.open("list", Cursor::new(bytes.to_vec()))?;
    let (mut batch, mut keys) = (Batch::default(), Vec::new());
    while reader.read(&mut batch)? {
        keys.extend(batch.texts().map(Vec::from));
    }
    Ok(keys)
}

fn from_body(bytes: &[u8], purpose: Purpose, rule: MatchRule) -> Result<Vec<Vec<u8>>> {
    let mut keys = Vec::new();
    for line in body::lines(body::text(bytes).unwrap(), purpose, &Options::new().match_rule(rule))?
    {
        match line {
            Line::Key(key) => keys.push(key.into()),
            Line::Hosts { entries, .. } => keys.extend(entries),
            Line::Phrase(phrase) => keys.push(phrase),
            Line::Blank | Line::Unfit(_) | Line::Unusable(_) => {}
        }
    }
    Ok(keys)
}

#[test]
fn a_body_and_a_file_give_the_same_keys() {
    let lists: [&[u8]; 12] = [
        b"a\n\xef\xbb\xbfb\n",
        b"a \nb \n",
        b"# words\n#tag\nfree money,\n",
        b"",
        b"\n\r\n",
        b"a\r\n\nb\r\r\n \nc\r",
        b"\xef\xbb\xbfa\n\xff\n",
        b"a.example\rb.example\r",
        b"a\rb\n",
        b"a\n\rb\rc",
        b"0.0.0.0 a.example b.example laptop # caf\xe9\n127.0.0.1 localhost",
        b"[Adblock]\n||a.example^\n@@||b.example^\nminer.js\nexample.com/ads\n",
    ];
    for list in lists {
        for purpose in [Purpose::List, Purpose::Stream, Purpose::Lookup { prints: false }] {
            for rule in
                [MatchRule::Exact, MatchRule::Domain, MatchRule::UrlPrefix, MatchRule::Phrase]
            {
                let (body, file) = (from_body(list, purpose, rule), from_file(list, purpose, rule));
                assert_eq!(body.ok(), file.ok(), "{} {purpose:?} {rule}", list.escape_ascii());
            }
        }
    }
}

#[test]
fn every_level_of_bzip2_and_the_frames_of_pzstd_are_recognised() {
    for level in 1..=9 {
        let (level, mut packed) = (bzip2::Compression::new(level), Vec::new());
        bzip2::read::BzEncoder::new(&b"a\n"[..], level).read_to_end(&mut packed).unwrap();
        assert_eq!(body::text(&packed), Err(Mark::Compressed(Compression::Bzip2)));
    }
    assert_eq!(body::text(b"P*M\x18\x04\0\0\0"), Err(Mark::Compressed(Compression::Zstd)));
}

#[test]
fn text_that_starts_like_an_archive_is_text() {
    for text in ["BZh", "BZh91AY&SY", "BZh91AY&SY and more\n", "PK", "P*M\n", "("] {
        assert_eq!(Mark::of(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn data_that_is_compressed_three_times_is_refused() {
    let mut packed = b"a\n".to_vec();
    for _ in 0..3 {
        packed = zstd::encode_all(&packed[..], 1).unwrap();
    }
    let error = from_file(&packed, Purpose::List, MatchRule::Exact).unwrap_err();
    assert_eq!(error.to_string(), "list: cannot read: it is compressed with zstd; unpack it first");
}

#[test]
fn a_body_of_binary_data_is_refused() {
    let junk = Vec::from_iter((0..=255_u8).rev());
    for purpose in [Purpose::List, Purpose::Lookup { prints: false }] {
        let refusal = body::lines(&junk, purpose, &Options::new()).err().unwrap();
        assert!(refusal.to_string().contains("binary data"));
        assert_eq!(body::lines(b"caf\xe9\n", purpose, &Options::new()).unwrap().count(), 1);
    }
}
