//! A [`ForeignFilter`] as a backend.

use std::io::Write;
use std::path::Path;

use maybeset::integration::{Abilities, AsBackend, Backend, Properties, Replace};
use maybeset::{
    Ability, Change, Code, Count, Error, Estimate, Expire, Filter, Info, Insert, Keys, Kind, Query,
    Remove, Result, Stopped,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::Format;
use crate::filter::{ForeignFilter, write};
use crate::fullness::{estimate, is_overfull};
use crate::keys::with_key_bytes;

static PROPERTIES: Properties = Properties {
    description: "a filter in another tool's format",
    abilities: Abilities {
        insert: true,
        remove: false,
        count: false,
        clear: false,
        merge: false,
        set_time: false,
    },
    in_process: true,
    is_remote: false,
    has_checksums: false,
};

impl Backend for ForeignFilter {
    fn properties(&self) -> &'static Properties {
        &PROPERTIES
    }

    fn name(&self) -> &Path {
        &self.name
    }

    /// A Guava or Spark file records no capacity and no rate. It reports those that its size suits best.
    fn report(&self) -> Result<Info> {
        let (state, mut info) = (self.state(), Info::default());
        (info.kind, info.keys) = (Kind::Classic, self.settings.keys);
        (info.foreign_format, info.format) = (Some(self.format.name()), 1);
        info.when_full = self.settings.when_full;
        let stages = state.layout.stages();
        if let [first, ..] = stages[..] {
            (info.capacity, info.rate) = (first.capacity, first.rate);
        }
        info.bytes = stages.iter().map(|stage| stage.bits.bytes().len() as u64).sum();
        info.layers = stages.len();
        let contents = stages.iter().flat_map(|stage| [stage.bits.checksum, stage.bits.ones]);
        info.version = Some(xxh3_64(&contents.flat_map(u64::to_le_bytes).collect::<Vec<_>>()));
        state.layout.describe(&mut info);
        info.overfull = !info.kind.grows() && stages.iter().any(|stage| is_overfull(stage));
        Ok(info)
    }

    fn fullness(&self, _scan: bool) -> Result<Estimate> {
        let state = self.state();
        if let Some(filter) = state.layout.imported() {
            return filter.quick_estimate();
        }
        let estimates = state.layout.stages().into_iter().map(estimate);
        Ok(estimates.fold(Estimate::default(), Estimate::plus))
    }

    fn find(&self, keys: Keys<'_>, found: &mut [bool]) -> Result<()> {
        with_key_bytes(self.format, self.settings.keys, keys, |keys| {
            found.fill(false);
            self.state().layout.find(keys, found);
            Ok(())
        })
    }

    fn change(&self, how: Change, keys: Keys<'_>, answers: &mut [bool]) -> Result<(), Stopped> {
        if how == Change::Remove {
            return Err(self.unsupported(Ability::Remove.action()).into());
        }
        self.expect_writable()?;
        with_key_bytes(self.format, self.settings.keys, keys, |keys| self.put(keys, answers))
    }

    fn to_memory(&self) -> Result<Filter> {
        match self.state().layout.imported() {
            Some(filter) => filter.to_memory(),
            None => Err(self.unsupported("become a maybeset filter, or the model for one")),
        }
    }

    fn write_file(&self, writer: &mut dyn Write) -> Result<()> {
        write(&*self.state().layout, writer, false, "(stream)".as_ref())
    }

    /// It is written in its own format, and for DCSO in gzip if the name ends in `.gz`. A RedisBloom dump
    /// is written as a maybeset filter.
    fn save_as(&self, path: &Path, replace: Replace) -> Result<()> {
        if let Some(filter) = self.state().layout.imported() {
            return filter.save_as(path, replace);
        }
        self.save_file(path, replace)
    }

    fn expect_writable(&self) -> Result<()> {
        if self.format != Format::RedisBloom {
            return Ok(());
        }
        let reason = "a RedisBloom dump takes no keys; turn it into a filter that does with \
                      `maybeset copy --format redisbloom DUMP FILTER`";
        Err(Error::refused(&self.name.to_string_lossy(), Code::Unsupported, reason, None))
    }

    fn flush(&self) -> Result<()> {
        self.flush()
    }

    fn flush_own_changes(&self) -> Result<()> {
        self.flush()
    }
}

impl AsBackend for ForeignFilter {
    type Backend = Self;

    fn backend(&self) -> &Self {
        self
    }
}

impl Query for ForeignFilter {}
impl Insert for ForeignFilter {}
// These three always fail. They let it stand in for a filter of any kind.
impl Remove for ForeignFilter {}
impl Count for ForeignFilter {}
impl Expire for ForeignFilter {}
