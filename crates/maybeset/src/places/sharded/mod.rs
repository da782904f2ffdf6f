//! A filter whose bits are kept elsewhere, cut into shards: its sizing, hashing and file.
//!
//! This serves `maybeset-valkey` and the server module.
//!
//! A *shard* is one of a power-of-two number of equal runs of segments. The top bits of a digest pick
//! it, so a key has the same shard in every layer.

mod probes;
mod stream;

use std::io::Read;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

pub use probes::{PROBE_BYTES, Probe, Probes, STRING_BYTES, put, test};
pub use stream::{Contents, StreamReader, StreamWriter};

pub use super::texts::{Presence, Texts};
use crate::blocks::{BLOCK_BYTES, Geometry, model};
pub use crate::keys::Digest;
use crate::keys::digest::scale;
use crate::keys::rules::Lengths;
use crate::keys::{Hasher, Key, Keys, Match, with_slice};
use crate::kinds::window::{self, time};
use crate::kinds::{Engine, Filter, bloom, definition, scalable};
use crate::store::header::{FIXED_BYTES, Header, KEY_VERSION};
use crate::store::words::{checksum, copy_out};
use crate::store::{IN_USE, Shape, Spec, Store};
use crate::types::options::MAX_SHARD_BITS;
use crate::types::{Error, Estimate, Info, Kind, MatchRule, Options, Result, WhenFull};

/// The most shards that a filter can have.
pub const MAX_SHARDS: u64 = 1 << MAX_SHARD_BITS;

/// The length of a [`Fingerprint`].
pub const FINGERPRINT_BYTES: usize = 10;

/// What a shard keeps of a key while it is claimed: 80 bits of its digest that do not pick the shard.
pub type Fingerprint = [u8; FINGERPRINT_BYTES];

/// The fingerprint of a key's digest.
pub fn fingerprint(digest: Digest) -> Fingerprint {
    let [fingerprint @ .., _, _, _, _, _, _] = digest.to_u128().to_le_bytes();
    fingerprint
}

/// 128 bits from the system's generator.
pub fn random_id() -> Result<String> {
    crate::keys::digest::random().map(|[high, low]| format!("{high:016x}{low:016x}"))
}

/// A layer, without its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layer {
    /// As in a file: in a window its generation plus 1, and otherwise 1.
    pub role: u64,
    shape: Shape,
}

impl Layer {
    /// The size of its bits, over all shards.
    pub fn bytes(&self) -> u64 {
        self.shape.bytes
    }

    /// The keys that it takes, over all shards.
    pub fn capacity(&self) -> u64 {
        self.shape.capacity
    }

    /// The blocks that a key touches.
    pub fn probes(&self) -> u64 {
        self.geometry().probes
    }

    /// The most shards that it can be cut into.
    pub fn most_shards(&self) -> u64 {
        MAX_SHARDS.min(1 << self.geometry().segment_bits)
    }

    /// Its role, bytes, capacity, probes, and the base-2 logarithm of its segments.
    pub fn to_words(&self) -> [u64; 5] {
        let Shape { bytes, capacity, geometry: [probes, segment_bits, ..] } = self.shape;
        [self.role, bytes, capacity, probes, segment_bits]
    }

    /// Reads [`Self::to_words`], unless they make no sense.
    pub fn from_words([role, bytes, capacity, probes, segment_bits]: [u64; 5]) -> Option<Self> {
        let shape = Shape { bytes, capacity, geometry: [probes, segment_bits, 0, 0] };
        let valid = (1..=time::LATEST).contains(&role) && shape.is_in_range();
        (valid && Geometry::accepts(&shape)).then_some(Self { role, shape })
    }

    fn geometry(&self) -> Geometry {
        Geometry::of(&self.shape)
    }
}

/// A filter's settings, and the shards that it is cut into.
#[derive(Clone)]
pub struct ShardedSpec {
    spec: Spec,
    shard_bits: u64,
    /// What it does once it is full, if that was chosen.
    pub when_full: Option<WhenFull>,
    /// Its [`Info::key_version`].
    pub key_version: u32,
}

impl ShardedSpec {
    /// Whether it holds a secret.
    pub fn is_keyed(&self) -> bool {
        self.spec.seed().is_none()
    }

    /// The settings of a new filter with these options.
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { when_full: options.when_full, ..Self::of(options.definition().spec(options)?)? })
    }

    fn of(spec: Spec) -> Result<Self> {
        let refuse = |action, advice| Err(Error::Unsupported { kind: spec.kind(), action, advice });
        if !spec.definition.has_shards {
            return refuse("be kept on Valkey or Redis", "use bloom, scalable or window");
        }
        if spec.has_redisbloom_hash() {
            let action = "be kept on Valkey or Redis if it was made from a RedisBloom filter";
            return refuse(action, "keep it in a file, or under `maybeset serve`");
        }
        if spec.kind() == Kind::Window && time::settings(&spec).1 {
            let action = "take its time from the caller on Valkey or Redis";
            return refuse(action, "there it follows the server's clock");
        }
        Ok(Self {
            shard_bits: spec.shard_bits().unwrap_or(0),
            spec,
            when_full: None,
            key_version: KEY_VERSION,
        })
    }

    /// The settings as they start a file, with any secret, and then the annex.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = [0; FIXED_BYTES];
        copy_out(&Header::new(&self.spec)?.words()[..FIXED_BYTES / 8], &mut bytes);
        Ok([&bytes[..], &self.spec.annex().to_bytes()].concat())
    }

    /// Reads [`Self::to_bytes`], which leaves out [`Self::when_full`], and gives the bytes after that too.
    /// `name` is for messages.
    pub fn from_bytes<'a>(bytes: &'a [u8], name: &Path) -> Result<(Self, &'a [u8])> {
        let (start, mut rest) = bytes.split_at(bytes.len().min(FIXED_BYTES));
        let spec =
            Header::spec(start, u64::MAX, name, definition, |_, annex| rest.read_exact(annex))?;
        Ok((Self::of(spec)?, rest))
    }

    /// Cuts it into `count` shards, rounded down to a power of two and at most [`MAX_SHARDS`].
    pub fn in_shards(self, count: u64) -> Self {
        Self { shard_bits: count.clamp(1, MAX_SHARDS).ilog2().into(), ..self }
    }

    /// How many it is cut into.
    pub fn shards(&self) -> u64 {
        1 << self.shard_bits
    }

    /// The shards that its options asked for, if any.
    pub fn shards_asked(&self) -> Option<u64> {
        self.spec.shard_bits().map(|bits| 1 << bits)
    }

    /// The kind.
    pub fn kind(&self) -> Kind {
        self.spec.kind()
    }

    /// Whether a shard may gain layers.
    pub fn may_grow(&self) -> bool {
        matches!(self.when_full, None | Some(WhenFull::Grow))
    }

    /// The fill at which one shard's part of a layer is full. `index` counts the earlier layers of its role.
    pub fn limit(&self, layer: &Layer, index: usize) -> u64 {
        let share = layer.capacity().div_ceil(self.shards());
        match self.when_full {
            _ if self.kind() != Kind::Bloom || index > 0 => share,
            Some(WhenFull::Overfill) => u64::MAX,
            // Shards fill unevenly, and none may refuse a key before the whole holds its capacity.
            Some(WhenFull::Refuse) if self.shards() > 1 => share + 4 * share.isqrt() + 4,
            _ => (bloom::growth::first_limit(&layer.shape) / self.shards()).max(1),
        }
    }

    /// The way of hashing.
    pub fn hasher(&self) -> &Hasher {
        &self.spec.hasher
    }

    /// Whether a lookup needs the lengths of the entries.
    pub fn covers(&self) -> bool {
        self.spec.hasher.rule.name.covers() || self.spec.hasher.rule.name == MatchRule::Ngram
    }

    /// The digests of keys that are to be stored, and the lengths of their entries.
    pub fn digests(&self, keys: Keys<'_>) -> Result<(Vec<Digest>, u64)> {
        let hasher = self.hasher();
        hasher.rule.name.expect_whole_keys("hash a text into one key")?;
        with_slice!(keys, |keys| {
            let lengths = hasher.check_all(keys)?;
            Ok((keys.iter().map(|key| hasher.digest(key.as_key())).collect(), lengths.0))
        })
    }

    /// Looks up keys among entries of these `lengths`, by having `find` answer for digests.
    pub fn look_up<E: From<Error>>(
        &self,
        keys: Keys<'_>,
        lengths: u64,
        found: &mut [bool],
        mut find: impl FnMut(&[Digest], &mut [bool]) -> Result<(), E>,
    ) -> Result<(), E> {
        match self.spec.hasher.rule.needs_text() {
            true => self.spec.matcher(Lengths(lengths)).answer(&keys.to_vec(), found, find),
            false => find(&self.digests(keys)?.0, found),
        }
    }

    /// Like [`Self::look_up`], but gives every match.
    pub fn matches<E: From<Error>>(
        &self,
        keys: Keys<'_>,
        lengths: u64,
        find: impl FnMut(&[Digest], &mut [bool]) -> Result<(), E>,
    ) -> Result<Vec<Match>, E> {
        self.spec.matcher(Lengths(lengths)).matches(&keys.to_vec(), find)
    }

    /// The shard that holds a digest.
    pub fn shard_of(&self, digest: Digest) -> usize {
        scale(digest.place, self.shards()) as usize
    }

    /// The given probes of each digest in one shard of a layer.
    pub fn probes(
        &self,
        layer: &Layer,
        digests: impl Iterator<Item = Digest>,
        numbers: std::ops::Range<u64>,
    ) -> Probes {
        let (geometry, mut probes) = (layer.geometry(), Probes::default());
        let blocks = (layer.bytes() / BLOCK_BYTES) >> self.shard_bits;
        let is_window = self.kind() == Kind::Window;
        let secret = self.hasher().derived_secret(layer.role).filter(|_| is_window);
        for digest in digests {
            let digest = secret.map_or(digest, |secret| window::rekey(digest, secret));
            let first = self.shard_of(digest) as u64 * blocks;
            for number in numbers.clone() {
                let (block, pattern) = geometry.locate(digest, number);
                probes.push(block as u64 - first, pattern);
            }
        }
        probes
    }

    /// The role of the layers that take keys at a time, in milliseconds since 1970.
    pub fn role_at(&self, time: u64) -> u64 {
        match self.kind() {
            Kind::Window => time::generation_at(&self.spec, time.min(time::LATEST)) + 1,
            _ => IN_USE,
        }
    }

    /// Whether a layer's keys are still reported while those of the `current` role take keys.
    pub fn is_live(&self, layer: &Layer, current: u64) -> bool {
        window::is_live(layer.role, current - 1)
    }

    /// The time at which a layer stops being live, if it does.
    pub fn end_of(&self, layer: &Layer) -> Option<u64> {
        let end = || time::start_of(&self.spec, layer.role + time::GENERATIONS);
        (self.kind() == Kind::Window).then(end)
    }

    /// The layer that follows those of its role. It depends on nothing else, so every shard of a
    /// filter comes to the same one.
    pub fn next_layer(&self, role: u64, before: &[Layer]) -> Result<Layer> {
        let spec = self.spec.clone().with_shard_bits(self.shard_bits);
        let shape = match self.kind() {
            _ if before.len() >= spec.definition.max_layers => None,
            Kind::Window if before.is_empty() => window::head(&spec, 0),
            Kind::Window => window::overflow(&spec, before.iter().map(Layer::capacity).sum()),
            kind => match (kind, before.last()) {
                (Kind::Scalable, None) => Some(scalable::first_shape(&spec)),
                (Kind::Scalable, Some(last)) => {
                    scalable::next_shape(&spec, before.len(), &last.shape)
                }
                (_, None) => Some(bloom::shape(&spec)),
                (_, Some(_)) if !self.may_grow() => None,
                (_, Some(last)) => bloom::growth::next_shape(&spec, before.len(), &last.shape),
            },
        };
        shape
            .map(|shape| Layer { role, shape })
            .ok_or(Error::Full { capacity: spec.capacity_in_keys() })
    }

    /// Whether a shard may have these layers, in this order.
    pub fn accepts(&self, layers: &[Layer]) -> bool {
        let is_window = self.kind() == Kind::Window;
        let counts = usize::from(!is_window)..=self.spec.definition.max_layers;
        counts.contains(&layers.len())
            && layers.is_sorted_by_key(|layer| layer.role)
            && layers.iter().all(|layer| is_window || layer.role == IN_USE)
            && layers.iter().all(|layer| layer.most_shards() >= self.shards())
    }

    /// The contents of a filter with no keys.
    pub fn blank(&self) -> Result<Contents> {
        let first =
            self.spec.definition.keeps_a_layer.then(|| self.next_layer(IN_USE, &[])).transpose()?;
        Ok(Contents {
            layers: first.map(|layer| (layer, 0)).into_iter().collect(),
            ..Contents::default()
        })
    }

    /// An empty filter in memory with these settings, like one that has this first layer.
    pub fn empty_like(&self, first: Option<Layer>) -> Result<Filter> {
        let first = first.filter(|_| self.spec.definition.keeps_a_layer);
        let mut store = Store::new(self.spec.clone(), first.map(|layer| layer.shape))?;
        store.limit(self.when_full, false)?;
        Filter::from_store(store)
    }

    /// What a filter with these contents reports. Its version depends on them and on `id`.
    pub fn report(&self, contents: &Contents, id: &str) -> Result<(Info, Estimate)> {
        let layers = || contents.layers.iter();
        let estimates = layers().map(|(layer, fill)| model::estimate(layer.geometry(), *fill));
        let estimate = estimates.fold(Estimate::default(), Estimate::plus);
        let fill = layers().fold(0, |sum: u64, (_, fill)| sum.saturating_add(*fill));
        let state = layers().flat_map(|(layer, fill)| [layer.role, *fill]);
        let bytes = layers().map(|(layer, _)| layer.bytes()).sum();
        let of_bloom = layers().next().filter(|_| self.kind() == Kind::Bloom);
        let info = Info {
            bytes,
            bits: of_bloom.map(|_| 8 * bytes),
            hashes: of_bloom.map(|(first, _)| first.geometry().hashes()),
            layers: contents.layers.len(),
            shards: Some(self.shards() as u32),
            version: Some(checksum(id.bytes().map(u64::from).chain(state))),
            overfull: self.spec.is_overfull(contents.layers.len(), fill, || Ok(estimate.rate))?,
            when_full: self.when_full,
            may_have_lost_writes: contents.may_have_lost_writes,
            window: (self.kind() == Kind::Window).then(|| time::settings(&self.spec).0),
            time: contents.time.map(|time| UNIX_EPOCH + Duration::from_millis(time)),
            key_version: Some(self.key_version),
            ..self.spec.info_holding(Lengths(contents.lengths))
        };
        Ok((info, self.spec.for_a_key(estimate, Lengths(contents.lengths))))
    }
}
