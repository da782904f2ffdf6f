//! gzip, zstd, xz and bzip2.

use std::io::{Read, Write};

use crate::sandbox::{Sandbox, urls};

const PACKINGS: [&str; 4] = ["gzip", "zstd", "xz", "bzip2"];

pub fn pack(packing: &str, text: impl AsRef<[u8]>) -> Vec<u8> {
    let (text, mut packed) = (text.as_ref(), Vec::new());
    let mut encoder: Box<dyn Read> = match packing {
        "gzip" => Box::new(flate2::read::GzEncoder::new(text, flate2::Compression::fast())),
        "zstd" => Box::new(zstd::stream::read::Encoder::new(text, 1).unwrap()),
        "xz" => Box::new(liblzma::read::XzEncoder::new(text, 0)),
        _ => Box::new(bzip2::read::BzEncoder::new(text, bzip2::Compression::fast())),
    };
    encoder.read_to_end(&mut packed).unwrap();
    packed
}

#[test]
fn every_member_is_read_from_a_file_or_a_pipe() {
    let (sandbox, text) = (Sandbox::new(), urls(0..12_000));
    for packing in PACKINGS {
        // A member may be empty, and may end in the middle of a line.
        let packed =
            ["", &text[..1001], "", &text[1001..]].map(|part| pack(packing, part)).concat();
        sandbox.write("any-name", &packed);
        sandbox.run("dedup any-name any-name").succeeds().prints(&text);
        sandbox.feed("dedup", &packed).succeeds().prints(&text);
        sandbox.feed("build --force f.mbs", &packed).succeeds();
        assert_eq!(sandbox.info("f.mbs")["capacity"], 14_400);
        sandbox.assert_holds("f.mbs", &text);
    }
}

#[test]
fn zstd_may_start_with_a_skippable_frame() {
    let packed = [b"\x50\x2a\x4d\x18\x02\0\0\0..", &pack("zstd", "a\n")[..]].concat();
    Sandbox::new().feed("dedup", packed).succeeds().prints("a\n");
}

#[test]
fn a_truncated_archive_is_an_error_and_gives_no_torn_line() {
    let (sandbox, text) = (Sandbox::new(), urls(0..2000));
    for packing in PACKINGS {
        let packed = pack(packing, &text);
        let len = packed.len();
        let twice = packed.repeat(2);
        for cut in [15, len / 2, len - 4, len - 1, len + 1, len + 20, 2 * len - 1] {
            sandbox.write("cut", &twice[..cut]);
            let outcome = sandbox.run("dedup cut");
            let printed = outcome.fails(&["cut:", packing, "truncated"]).text();
            assert!(text.starts_with(&printed) && (printed.is_empty() || printed.ends_with('\n')));
        }
        sandbox.run("build f.mbs cut").fails(&["truncated"]);
        assert_eq!(sandbox.files(), ["cut"]);
    }
    sandbox.feed("dedup", b"\x1f\x8b").fails(&["gzip", "truncated"]);
}

#[test]
fn text_that_starts_like_an_archive_is_text() {
    for line in [
        &b"B"[..],
        b"BZh",
        b"BZh9",
        b"BZh91AY&SY",
        b"BZh91AY&SY is the magic",
        b"\x1f",
        b"(",
        b"P*M",
    ] {
        let whole = [line, b"\n"].concat();
        Sandbox::new().feed("dedup", line).succeeds().prints(&whole);
        Sandbox::new().feed("dedup", &whole).succeeds().prints(&whole);
    }
}

#[test]
fn a_short_first_line_on_a_slow_pipe_comes_out_at_once() {
    for line in ["\n", "a\n", "B\n", "BZh9\n", "(\n", "PK\n"] {
        let sandbox = Sandbox::new();
        let mut dedup = sandbox.start("dedup");
        dedup.echo(line);
        dedup.finish().succeeds().prints(line);
    }
}

#[test]
fn a_flushed_gzip_stream_is_followed_as_it_comes() {
    let sandbox = Sandbox::new();
    let mut dedup = sandbox.start("dedup");
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    for line in ["a\n", "b\n"] {
        encoder.write_all(line.as_bytes()).and_then(|()| encoder.flush()).unwrap();
        dedup.send(std::mem::take(encoder.get_mut()));
        dedup.stdout.wait_for(line);
    }
    dedup.send(encoder.finish().unwrap());
    dedup.finish().succeeds();
}

#[test]
fn a_compressed_filter_and_a_zip_archive_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.feed("build f.mbs --keyed", "a\n").succeeds();
    sandbox.feed("dedup", pack("gzip", sandbox.read("f.mbs"))).fails(&["is a filter"]).prints("");
    sandbox.feed("dedup", b"PK\x03\x04\x14\0\n").fails(&["unzip -p"]).prints("");
}

#[test]
fn zeros_after_a_member_are_padding() {
    for packing in ["gzip", "bzip2", "xz"] {
        let packed = [pack(packing, "a\n"), vec![0; 300_000], pack(packing, "b\n"), vec![0; 512]];
        Sandbox::new().feed("dedup", packed.concat()).succeeds().prints("a\nb\n");
    }
    let spoiled = [&pack("gzip", "a\n")[..], b"\0\0 and then some text"].concat();
    Sandbox::new().feed("dedup", spoiled).fails(&["damaged"]);
}

#[test]
fn a_format_that_is_not_read_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let starts: [(&[u8], &str); 9] = [
        (b"PAR1\x15\x04\x15", "Parquet"),
        (b"\x04\x22\x4d\x18\x64", "lz4"),
        (b"7z\xbc\xaf\x27\x1c", "7z"),
        (b"Rar!\x1a\x07\x01\0", "RAR"),
        (b"\x1f\x9d\x90", "compress"),
        (b"\x5d\0\0\x80\0\xff\xff\xff\xff", "lzma"),
        (b"ARROW1\0\0", "Arrow"),
        (b"Obj\x01", "Avro"),
        (b"SQLite format 3\0", "SQLite"),
    ];
    for (start, name) in starts {
        let data = [start, b"\nabc\n"].concat();
        sandbox.feed("dedup", &data).fails(&[name]).prints("");
        sandbox.feed("build f.mbs", pack("gzip", &data)).fails(&[name]);
    }
    sandbox.write("list.br", b"\x8b\x01\x80a\nb\n\x03");
    sandbox.run("dedup list.br").fails(&["Brotli"]);
    sandbox.write("example.com.br", "PAR1\nObj\n");
    sandbox.run("dedup example.com.br").succeeds().prints("PAR1\nObj\n");
}
