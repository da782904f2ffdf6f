//! Compressed output.

use std::io::{Read, Seek};

use maybeset_records::{Compression, compress, decompress};

#[test]
fn its_bytes_do_not_depend_on_where_the_writes_end() {
    let mut chance = fastrand::Rng::with_seed(1);
    let text: String = (0..40_000).map(|_| format!("word {}\n", chance.u32(..5000))).collect();
    for compression in [Compression::Gzip, Compression::Zstd, Compression::Xz, Compression::Bzip2] {
        let [ours, theirs] = [777, 200_000].map(|len| {
            let (mut file, mut bytes) = (tempfile::tempfile().unwrap(), Vec::new());
            let mut writer = compress(file.try_clone().unwrap(), Some(compression)).unwrap();
            text.as_bytes().chunks(len).for_each(|piece| writer.write_all(piece).unwrap());
            writer.end().unwrap();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            bytes
        });
        assert!(ours == theirs, "{compression}");
        let unpacked = std::io::read_to_string(decompress(std::io::Cursor::new(ours)).unwrap());
        assert!(unpacked.unwrap() == text);
    }
}
