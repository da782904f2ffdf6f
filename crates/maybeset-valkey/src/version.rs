//! One version of a filter: its settings, and the names of its keys. `docs/format.md` has the map.

use maybeset::integration::Notes;
use maybeset::integration::sharded::{Layer, MAX_SHARDS, STRING_BYTES, ShardedSpec};
use maybeset::integration::{Holder, NextSecret};
use maybeset::{Error, Result, WhenFull};

use crate::locator::Locator;
use crate::request::KeyName;

/// The layouts on a server. They differ only in the filter's key version, which is their number.
const LAYOUTS: [u8; 2] = [1, 2];

/// The fields of the metadata key. The last two are followed by a version's id.
pub(crate) const CURRENT: &str = "current";
pub(crate) const LENGTHS: &str = "lengths";
/// The field of the metadata key that names a rebuild.
pub(crate) const REBUILD: &str = "rebuild";
pub(crate) const VERSION: &str = "version:";
pub(crate) const RETIRED: &str = "retired:";
pub(crate) const NOTES: &str = "notes:";

/// A window's strings outlive their generation by this many milliseconds, so that one rarely expires
/// under a call that began while it was live.
const GRACE: u64 = 1000;

/// The notes in a field that starts with [`NOTES`].
pub(crate) fn read_notes(text: Option<String>) -> Notes {
    let words = |text: String| {
        text.split_once(' ').and_then(|(a, b)| Some([a.parse().ok()?, b.parse().ok()?]))
    };
    Notes::from_words(text.and_then(words).unwrap_or_default())
}

pub(crate) struct Version {
    pub(crate) id: String,
    pub(crate) spec: ShardedSpec,
    pub(crate) may_have_lost_writes: bool,
    tags: Vec<String>,
    /// Each shard's state key, with which the names of its strings start.
    pub(crate) states: Vec<KeyName>,
}

/// A layer, and its index among those of its role.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct IndexedLayer {
    pub(crate) layer: Layer,
    pub(crate) index: usize,
}

impl IndexedLayer {
    /// Numbers layers that are in the order of their roles.
    pub(crate) fn all(layers: &[Layer]) -> Vec<Self> {
        let roles = layers.chunk_by(|a, b| a.role == b.role);
        roles
            .flat_map(|role| (0..).zip(role).map(|(index, &layer)| Self { layer, index }))
            .collect()
    }

    /// The field of a shard's state that holds its fill.
    pub(crate) fn fill_field(&self) -> String {
        format!("fill:{}.{}", self.layer.role, self.index)
    }
}

impl Version {
    pub(crate) fn new(
        locator: &Locator,
        id: String,
        spec: ShardedSpec,
        may_have_lost_writes: bool,
        tags: Vec<String>,
    ) -> Self {
        let state =
            |(shard, tag)| KeyName::new(format!("{}:{{{tag}}}:{id}:{shard}", locator.key()));
        let states = tags.iter().enumerate().map(state).collect();
        Self { spec: spec.in_shards(tags.len() as u64), id, may_have_lost_writes, tags, states }
    }

    /// The id in the name of any of a version's keys. The filter's other keys have none.
    pub(crate) fn id_in(key: &str) -> Option<&str> {
        key.split(':').nth(3).filter(|id| !id.ends_with('}'))
    }

    pub(crate) fn to_record(&self) -> Result<Vec<u8>> {
        let when_full = self.spec.when_full.map_or(0, |choice| choice as u8);
        let start =
            [self.spec.key_version as u8, when_full << 1 | u8::from(self.may_have_lost_writes)];
        Ok([&start[..], &self.spec.to_bytes()?, self.tags.join(",").as_bytes()].concat())
    }

    pub(crate) fn from_record(locator: &Locator, id: &str, record: &[u8]) -> Result<Self> {
        let damaged = || locator.damaged("its metadata makes no sense");
        let ([layout, flags], rest) = record.split_first_chunk().ok_or_else(damaged)?;
        if !LAYOUTS.contains(layout) {
            return Err(Error::Unknown {
                path: locator.path().into(),
                name: "layout",
                id: (*layout).into(),
            });
        }
        let (mut spec, tags) = ShardedSpec::from_bytes(rest, locator.path())?;
        spec.when_full = WhenFull::ALL.iter().copied().find(|&choice| choice as u8 == flags >> 1);
        spec.key_version = (*layout).into();
        let tags: Vec<String> =
            String::from_utf8_lossy(tags).split(',').map(String::from).collect();
        let is_number = |tag: &String| tag.parse::<u32>().is_ok();
        if !tags.len().is_power_of_two()
            || tags.len() as u64 > MAX_SHARDS
            || !tags.iter().all(is_number)
        {
            return Err(damaged());
        }
        Ok(Self::new(locator, id.into(), spec, flags & 1 != 0, tags))
    }

    /// The name of one of a shard's strings in a layer.
    pub(crate) fn string(&self, shard: usize, indexed: &IndexedLayer, number: u64) -> KeyName {
        let KeyName { text, slot } = &self.states[shard];
        KeyName {
            text: format!("{text}:{}.{}:{number}", indexed.layer.role, indexed.index),
            slot: *slot,
        }
    }

    /// The keys of a shard's claims: their tables, their tickets and their leases.
    pub(crate) fn claim_keys(&self, shard: usize) -> [KeyName; 3] {
        let KeyName { text, slot } = &self.states[shard];
        ["held", "claims", "leases"]
            .map(|name| KeyName { text: format!("{text}:{name}"), slot: *slot })
    }

    /// The lengths of each shard's strings in a layer.
    pub(crate) fn lengths(&self, layer: &Layer) -> impl Iterator<Item = u64> + use<> {
        let bytes = layer.bytes() / self.spec.shards();
        (0..bytes.div_ceil(STRING_BYTES))
            .map(move |number| STRING_BYTES.min(bytes - number * STRING_BYTES))
    }

    /// The names and the lengths of all a shard's strings in a layer.
    pub(crate) fn strings(
        &self,
        shard: usize,
        indexed: &IndexedLayer,
    ) -> impl Iterator<Item = (KeyName, u64)> {
        (0..)
            .zip(self.lengths(&indexed.layer))
            .map(move |(number, length)| (self.string(shard, indexed, number), length))
    }

    /// When a layer's strings expire, in milliseconds since 1970, if they do.
    pub(crate) fn expiry(&self, layer: &Layer) -> Option<u64> {
        self.spec.end_of(layer).map(|end| end.saturating_add(GRACE).min(i64::MAX as u64))
    }
}

/// A rebuild that was running at the last check, or that had lapsed and was not yet cleared away.
#[derive(Clone, Copy)]
pub(crate) struct Rebuild {
    pub(crate) id: Holder,
    pub(crate) secret: NextSecret,
}

impl Rebuild {
    pub(crate) fn read(field: &[u8]) -> Option<Self> {
        let (id, rest) = field.split_at_checked(32)?;
        let id = str::from_utf8(id).ok()?.parse().ok()?;
        Some(Self { id, secret: NextSecret(*rest.first_chunk()?) })
    }
}
