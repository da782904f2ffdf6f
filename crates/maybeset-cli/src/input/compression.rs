//! Unpacking gzip, zstd, xz and bzip2, which are known by their contents and not by a file's name.

use std::io::{self, BufReader, ErrorKind, Read};

use super::signature::{Peeked, Signature, agrees, exactly};

/// The extensions that say nothing about the records inside.
pub const EXTENSIONS: [&str; 5] = ["gz", "zst", "zstd", "xz", "bz2"];

#[derive(Clone, Copy)]
enum Packing {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    Zip,
}

/// Each goes on until it holds a byte that text does not.
fn signatures() -> [(Signature, Packing); 7] {
    let bzip2 = |rest: &[Signature]| [exactly(b"BZh"), vec![b'1'..=b'9'], rest.concat()].concat();
    [
        (exactly(b"\x1f\x8b\x08"), Packing::Gzip),
        (exactly(b"\x28\xb5\x2f\xfd"), Packing::Zstd),
        // A skippable frame, with which pzstd starts.
        ([vec![0x50..=0x5f], exactly(b"\x2a\x4d\x18")].concat(), Packing::Zstd),
        (exactly(b"\xfd7zXZ\0"), Packing::Xz),
        // A block's mark, its checksum, and the top of an index below 900,000.
        (bzip2(&[exactly(b"1AY&SY"), vec![0..=255; 4], vec![0..=6]]), Packing::Bzip2),
        (bzip2(&[exactly(b"\x17\x72\x45\x38\x50\x90")]), Packing::Bzip2),
        (exactly(b"PK\x03\x04"), Packing::Zip),
    ]
}

pub fn unpacked(reader: Box<dyn Read>) -> io::Result<Box<dyn Read>> {
    let signatures = signatures();
    let peeked = Peeked::new(reader, &signatures)?;
    // A stream that ends inside a signature is a truncated archive, unless it could be text.
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let is_binary = peeked.start.len() > 1 && !peeked.start.iter().all(is_text);
    let found = signatures.iter().find(|(known, _)| is_binary && agrees(known, &peeked.start));
    let Some(&(_, packing)) = found else { return Ok(peeked.resume(0)) };
    let packed = BufReader::with_capacity(128 << 10, peeked.resume(0));
    let (name, decoder): (_, Box<dyn Read>) = match packing {
        Packing::Gzip => ("gzip", Box::new(flate2::bufread::MultiGzDecoder::new(packed))),
        Packing::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(packed)?;
            // As much as `zstd --long` may ask for.
            decoder.window_log_max(31)?;
            ("zstd", Box::new(decoder))
        }
        Packing::Xz => ("xz", Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(packed))),
        Packing::Bzip2 => ("bzip2", Box::new(bzip2::bufread::MultiBzDecoder::new(packed))),
        Packing::Zip => {
            return Err(io::Error::other(
                "it is a zip archive or a workbook; pipe it through `unzip -p`, or save it as CSV",
            ));
        }
    };
    Ok(Box::new(Unpacking { name, decoder }))
}

/// Puts the decoders' errors in the same words.
struct Unpacking {
    name: &'static str,
    decoder: Box<dyn Read>,
}

impl Read for Unpacking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| {
            if error.raw_os_error().is_some() || error.kind() == ErrorKind::StorageFull {
                return error;
            }
            io::Error::other(format!("the {} data is truncated or damaged ({error})", self.name))
        })
    }
}
