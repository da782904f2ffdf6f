//! RedisBloom's dumps, and the filters that carry them.

mod model;

use std::fs;
use std::ops::Range;

use maybeset::prelude::*;
use maybeset::{Code, Handle};
use maybeset_foreign::redisbloom::{self, BadChunk, Loader};
use maybeset_foreign::{ForeignFilter, Format};
use model::Model;
use xxhash_rust::xxh3::xxh3_64;

/// A filter that carries the keys 0 to 99, and holds 100 to 199 itself. It is never made again.
const PINNED: &[u8] = include_bytes!("carried.mbs");

fn keys(numbers: Range<u32>) -> Vec<String> {
    numbers.map(|number| number.to_string()).collect()
}

fn urls(numbers: Range<u32>) -> Vec<String> {
    numbers.map(|number| format!("https://example.org/p/{number}")).collect()
}

fn imported(model: &Model) -> Filter {
    let mut loader = Loader::new(&model.header()).unwrap();
    for (cursor, chunk) in model.replies(1 << 24).into_iter().filter(|(cursor, _)| *cursor > 1) {
        loader.load(cursor, &chunk).unwrap();
    }
    let bytes = loader.bytes();
    let filter = loader.finish().unwrap();
    assert_eq!(filter.info().unwrap().bytes, bytes);
    filter
}

fn grown() -> Model {
    Model::new(0.01, 100, 2).with(urls(0..2000))
}

fn hits(filter: &impl Query, keys: &[String]) -> usize {
    filter.contains_many(keys).unwrap().into_iter().filter(|&found| found).count()
}

fn bytes_of(filter: &impl Query) -> Vec<u8> {
    let mut bytes = Vec::new();
    filter.write_to(&mut bytes).unwrap();
    bytes
}

fn open_dump(contents: impl AsRef<[u8]>) -> maybeset::Result<ForeignFilter> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    let opened = ForeignFilter::open(&file, Format::RedisBloom, &Options::new());
    assert_eq!(redisbloom::read(&file).is_ok(), opened.is_ok());
    opened
}

#[test]
fn the_model_gives_redisblooms_published_dump_and_layers() {
    let dump = Model::new(0.1, 10, 2).with(["item1"]).raw();
    assert_eq!(
        dump.iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
        "0100000000000000010000000500000002000000080000000000000040000000000000000100000000000000\
         9a9999999999a93f4af7d49edef01840050000000a00000000000000000108008000042000"
    );
    let small = Model::new(0.01, 10, 2).with(keys(0..100));
    let bits = Vec::from_iter(small.layers.iter().map(|layer| 8 * layer.bits.len()));
    assert_eq!((small.keys(), bits), (99, vec![128, 256, 576, 1280]));
    let large = Model::new(0.001, 100, 2).with(keys(0..4000));
    assert_eq!((large.keys(), large.layers.len(), large.layers[5].keys), (3997, 6, 897));
    let layers = [1, 2, 4].map(|by| Model::new(0.01, 4, by).with(keys(0..100)).layers.len());
    assert_eq!(layers, [23, 5, 4]);
}

#[test]
fn every_answer_is_redisblooms() {
    let fixed = Model::new(0.01, 2000, 0).with(urls(0..2000));
    let many_layers = Model::new(0.01, 2, 1).with(keys(0..600));
    assert!(many_layers.layers.len() > 200);
    for (model, asked) in
        [(grown(), urls(0..6000)), (fixed, urls(0..6000)), (many_layers, keys(0..1200))]
    {
        let expected = Vec::from_iter(asked.iter().map(|key| model.contains(key)));
        let filter = imported(&model);
        let handles = [
            Handle::new(Filter::from_bytes(&bytes_of(&filter)).unwrap()),
            Handle::new(filter),
            Handle::new(open_dump(model.raw()).unwrap()),
            Handle::new(open_dump(model.lines().concat()).unwrap()),
        ];
        for handle in handles {
            assert!(handle.contains_many(&asked).unwrap() == expected);
            assert!(
                asked.iter().zip(&expected).all(|(key, &is)| handle.contains(key).unwrap() == is)
            );
            let info = handle.info().unwrap();
            assert_eq!((info.hash, info.rate), ("redisbloom", 0.01));
            assert_eq!(info.redisbloom_keys, Some(model.keys()));
            assert_eq!(handle.quick_estimate().unwrap().keys, model.keys() as f64);
        }
    }
    assert!(imported(&Model::new(0.01, 10, 2).with(["-7"])).contains(-7).unwrap());
}

#[test]
fn new_keys_keep_the_rate_that_was_asked_of_redisbloom() {
    let absent = keys(1_000_000..1_400_000);
    // A full fixed filter has spent the whole rate, so its new keys add up to a hundredth of it.
    for (old, expansion, most_added) in [(0, 2, 0.005), (5000, 2, 0.0025), (5000, 0, 0.0001)] {
        let model = Model::new(0.01, 5000, expansion).with(keys(0..old));
        let filter = imported(&model);
        let before = hits(&filter, &absent);
        let new = filter.insert_many(&keys(0..100_000)).unwrap();
        assert!(!new[..old as usize].contains(&true));
        assert_eq!(hits(&filter, &keys(0..100_000)), 100_000);
        let (after, estimate) = (hits(&filter, &absent), filter.estimate().unwrap());
        assert!(after > before && (after - before) as f64 <= most_added * 400_000.0);
        assert!(
            (after as f64 / 400_000.0 / estimate.rate - 1.0).abs() < 0.15,
            "{after} {estimate:?}"
        );
        assert!(expansion == 0 || estimate.rate < 0.01);
        let counted = model.keys() as usize + new.iter().filter(|&&new| new).count();
        assert_eq!(filter.quick_estimate().unwrap().keys, counted as f64);
    }
}

#[test]
fn the_estimate_shows_that_small_layers_miss_a_low_rate() {
    let filter = imported(&Model::new(1e-9, 50, 2).with(keys(0..50)));
    let measured = hits(&filter, &keys(1_000_000..2_000_000)) as f64 / 1e6;
    let estimated = filter.estimate().unwrap().rate;
    assert!((0.4..2.5).contains(&(measured / estimated)), "{measured} {estimated}");
}

#[test]
fn chunks_may_come_in_any_order_and_size_but_all_must_come() {
    let model = grown();
    let chunks = |most| model.replies(most).into_iter().filter(|(cursor, _)| *cursor > 1);
    let mut small = Vec::from_iter(chunks(13));
    small.sort_by_key(|(_, chunk)| xxh3_64(chunk));
    let load = |chunks: &[(u64, Vec<u8>)]| {
        let mut loader = Loader::new(&model.header()).unwrap();
        for (cursor, chunk) in chunks.iter().chain(chunks) {
            loader.load(*cursor, chunk).unwrap();
        }
        loader
    };
    for missing in 0..chunks(1000).count() {
        let mut rest = Vec::from_iter(chunks(1000));
        rest.remove(missing);
        let loader = load(&rest);
        assert!(!loader.is_complete());
        assert!(loader.finish().unwrap_err().to_string().contains("a chunk is missing"));
    }
    let mut loader = load(&small);
    assert!(loader.is_complete() && !loader.has_lost_bits() && loader.expansion() == Some(2));
    let last = loader.last_cursor();
    for (cursor, length, refusal) in [
        (0, 0, BadChunk::Data),
        (9, 0, BadChunk::Data),
        (8, 8, BadChunk::Data),
        (146, 2, BadChunk::TooBig),
        (last + 1, 2, BadChunk::TooBig),
        (last + 1, 1, BadChunk::Offset),
        (u64::MAX, 1, BadChunk::Offset),
    ] {
        assert_eq!(loader.load(cursor, &vec![0xff; length]), Err(refusal));
    }
    loader.load(101, &[0; 100]).unwrap();
    assert!(loader.has_lost_bits());
    assert!(bytes_of(&loader.finish().unwrap()) == bytes_of(&imported(&model)));
}

#[test]
fn layers_need_not_be_whole_words() {
    let mut model = Model::new(0.01, 10, 2).with(keys(0..11));
    for (layer, bytes) in model.layers.iter_mut().zip([13, 29]) {
        (layer.bits, layer.keys) = (vec![0x5b; bytes], 0);
    }
    let (filter, asked) = (imported(&model), keys(0..2000));
    let expected = Vec::from_iter(asked.iter().map(|key| model.contains(key)));
    assert!(expected.contains(&true) && filter.contains_many(&asked).unwrap() == expected);
    let [first, second] = [(8.0, 104.0), (9.0, 232.0)]
        .map(|(hashes, bits)| 0.625f64.powf(hashes) + 20.0 * 0.625 * 0.625 / (hashes * bits));
    assert!((filter.estimate().unwrap().rate - (first + second - first * second)).abs() < 1e-12);
}

#[test]
fn a_header_that_is_wrong_or_old_is_refused_by_name() {
    let header = grown().header();
    let changed = |at: usize, byte| {
        let mut header = header.clone();
        header[at] = byte;
        header
    };
    for (header, code, phrase) in [
        (vec![1; 38], Code::Unsupported, "cuckoo"),
        (changed(12, 1), Code::Unsupported, "32-bit hash"),
        (changed(72, 10), Code::Unsupported, "power of two"),
        (changed(72, 64), Code::Damaged, "layer 0"),
        (changed(12, 21), Code::Damaged, "unknown options"),
        (changed(0, 0), Code::Damaged, "add up"),
        (changed(28, 0x81), Code::Damaged, "layer 0"),
        (changed(60, 9), Code::Damaged, "layer 0"),
        (header[..284].to_vec(), Code::Damaged, "284 bytes"),
        (vec![0; 20], Code::Damaged, "20 bytes"),
    ] {
        let error = Loader::new(&header).unwrap_err();
        assert!(error.code() == code && error.to_string().contains(phrase), "{error}");
    }
    let sized = |bytes: u64| {
        let sizes = [bytes, 8 * bytes].map(u64::to_le_bytes).concat();
        [&header[..20], &sizes, &header[36..]].concat()
    };
    assert!(Loader::new(&sized(1 << 39)).unwrap().bytes() > 1 << 39);
    assert!(Loader::new(&sized(1 << 60)).unwrap_err().to_string().contains("1 TiB"));
    assert!(open_dump(sized(1 << 39)).unwrap_err().to_string().contains("a chunk is missing"));
}

#[test]
fn a_dump_is_read_as_it_was_saved_or_refused() {
    let (model, lines) = (grown(), grown().lines());
    let (text, raw) = (lines.concat(), model.raw());
    for text in [
        format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")),
        text.replace('/', "\\/").replace("\"\"", "null").replace(", ", ","),
        lines[..lines.len() - 1].concat().trim_end().into(),
    ] {
        assert_eq!(hits(&open_dump(text).unwrap(), &urls(0..2000)), 2000);
    }
    // The count of keys starts a raw dump, and 91 is a bracket.
    let bracketed = Model::new(1e-9, 100, 2).with(keys(0..91)).raw();
    assert!(bracketed[0] == b'[' && open_dump(bracketed).unwrap().contains(90).unwrap());
    let wide = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (contents, phrase) in [
        (text.replace(&lines[3], "").into_bytes(), "a chunk is missing"),
        (lines[..3].concat().into(), "a chunk is missing"),
        (raw[..raw.len() - 1].into(), "a chunk is missing"),
        (raw.repeat(2), "too long"),
        (text.repeat(2).into(), "a second dump"),
        (lines[1..].concat().into(), "line 1 is not the header"),
        (text.replace("[145,", "[146,").into(), "line 2 does not fit"),
        (text[..text.len() - 50].into(), "BASE64"),
        (format!("[1, \"{}=\"]", "A".repeat(51)).into(), "cuckoo"),
        (wide, "UTF-16"),
        (Vec::new(), "it is empty"),
        (PINNED.into(), "needs no format"),
    ] {
        let error = open_dump(contents).unwrap_err().to_string();
        assert!(error.contains(phrase), "{error}");
    }
    assert!(open_dump(raw).unwrap().insert("a").unwrap_err().to_string().contains("maybeset copy"));
    let made = ForeignFilter::new(Format::RedisBloom, &Options::new());
    assert!(made.unwrap_err().to_string().contains("only read"));
}

#[test]
fn a_file_grows_and_is_cleared_under_other_handles() {
    let folder = tempfile::tempdir().unwrap();
    let (path, filter) = (folder.path().join("f.mbs"), imported(&grown()));
    filter.save(&path).unwrap();
    let (writer, reader) =
        (FilterFile::open(&path).unwrap(), FilterFile::open_read_only(&path).unwrap());
    let all = urls(0..9000);
    let new = filter.insert_many(&all).unwrap();
    assert!(writer.insert_many(&all).unwrap() == new && hits(&reader, &all) == 9000);
    assert!(!writer.insert(&all[0]).unwrap() && !filter.insert(&all[0]).unwrap());
    assert!(bytes_of(&reader) == bytes_of(&filter));
    assert_eq!(hits(&reader.empty_like().unwrap(), &all), 0);

    writer.clear().unwrap();
    filter.clear().unwrap();
    writer.flush().unwrap();
    let saved = Filter::from_bytes(&bytes_of(&writer)).unwrap();
    let (opened, loaded) = (FilterFile::open(&path).unwrap(), Filter::load(&path).unwrap());
    for handle in
        [Handle::new(filter), Handle::new(saved), Handle::new(loaded), Handle::new(opened)]
    {
        assert_eq!((hits(&handle, &all), hits(&reader, &all)), (0, 0));
        let info = handle.info().unwrap();
        assert_eq!((info.redisbloom_keys, info.layers), (None, 1));
        assert_eq!(handle.quick_estimate().unwrap().keys, 0.0);
        assert!(handle.insert(&all[0]).unwrap());
        handle.insert_all(&all).unwrap();
        assert_eq!(hits(&handle, &all), 9000);
        handle.clear().unwrap();
    }
}

#[test]
fn exceptions_hide_old_keys_too() {
    let filter = imported(&grown()).allowing(urls(5..6)).unwrap();
    let filter = Filter::from_bytes(&bytes_of(&filter)).unwrap();
    assert_eq!(filter.contains_many(&urls(4..7)).unwrap(), [true, false, true]);
}

#[test]
fn damage_to_the_old_bits_never_hides_a_key() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("f.mbs");
    // A file of over 8 MiB is checked only as it is read.
    for capacity in [100, 7_000_000] {
        let mut bytes = bytes_of(&imported(&Model::new(0.01, capacity, 2).with(["a"])));
        let arrays = 8192 + 24;
        let last_set =
            bytes[..arrays + capacity as usize].iter().rposition(|&byte| byte != 0).unwrap();
        assert!(last_set >= arrays);
        for at in [arrays - 8, last_set] {
            let byte = std::mem::take(&mut bytes[at]);
            fs::write(&path, &bytes).unwrap();
            let answer = FilterFile::open_read_only(&path).and_then(|file| file.contains("a"));
            assert_eq!(answer.unwrap_err().code(), Code::Damaged);
            assert_eq!(Filter::load(&path).unwrap_err().code(), Code::Damaged);
            bytes[at] = byte;
        }
    }
}

#[test]
fn the_file_of_such_a_filter_never_changes() {
    let filter = imported(&Model::new(0.01, 10, 2).with(keys(0..100)));
    filter.insert_all(&keys(100..200)).unwrap();
    assert!(bytes_of(&filter) == PINNED);
    assert_eq!(hits(&Filter::from_bytes(PINNED).unwrap(), &keys(0..200)), 200);
}
