//! A RedisBloom dump. The filter that it would be copied to answers for it.

use std::io::{self, Write};

use maybeset::{Error, Filter, Info, Kind, Query, Result};

use super::source::Source;
use crate::layout::{Layout, Stage};
use crate::redisbloom::{self, FORMAT, Header};

pub(super) struct Dump {
    header: Header,
    filter: Filter,
    /// A hash of the file.
    version: u64,
}

pub(super) fn read(source: &mut Source<'_>) -> Result<Dump> {
    let (loader, version) = redisbloom::load_file(source.reader, source.left, source.path)?;
    Ok(Dump { header: loader.header().clone(), filter: loader.finish()?, version })
}

pub(super) fn never_written() -> Error {
    Error::invalid("format", FORMAT, "another, as RedisBloom's dumps are only read")
}

impl Layout for Dump {
    fn stages(&self) -> Vec<&Stage> {
        Vec::new()
    }

    fn find(&self, keys: &[&[u8]], found: &mut [bool]) {
        let answers = self.filter.contains_many(keys).expect("a filter in memory takes any bytes");
        found.iter_mut().zip(answers).for_each(|(found, answer)| *found |= answer);
    }

    fn put(&mut self, _keys: &[&[u8]], _new: &mut Vec<bool>) -> Result<()> {
        Err(never_written())
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.filter.write_to(out).map_err(|error| match error {
            Error::Io { source, .. } => source,
            error => io::Error::other(error),
        })
    }

    fn describe(&self, info: &mut Info) {
        let Header { arrays, rate, expansion } = &self.header;
        info.kind = if expansion.is_some() { Kind::Scalable } else { Kind::Classic };
        (info.capacity, info.rate, info.hash) = (arrays[0].capacity, *rate, FORMAT);
        (info.bytes, info.layers) = (self.header.bytes(), arrays.len());
        (info.version, info.redisbloom_keys) = (Some(self.version), Some(self.header.keys()));
    }

    fn imported(&self) -> Option<&Filter> {
        Some(&self.filter)
    }
}
