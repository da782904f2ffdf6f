//! Lookups in the filter that a file held at one moment.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use super::mapped::{Mapped, PROPERTIES};
use crate::backend::{AsBackend, Backend, Count, GuardStatus, Properties, Query};
use crate::keys::{Hasher, KeyRef, Keys, Match, with_slice};
use crate::kinds::Engine;
use crate::types::{Change, Error, Estimate, Info, Kind, LayerFill, Notes, Result, Stopped};

/// The filter that a [`FilterFile`](crate::FilterFile) held at one moment, for lookups. It sees later
/// inserts, but does not move on if the file is replaced, and so never takes a lock or opens a file.
pub struct Snapshot(pub(super) Arc<Mapped>);

impl Snapshot {
    /// A number that differs for each filter that this process has opened.
    pub fn identity(&self) -> u64 {
        self.0.number
    }

    /// The filter's kind.
    pub fn kind(&self) -> Kind {
        self.0.filter.store().spec().kind()
    }

    /// What a [guard](crate::Guard) must know of it. Ask after the lookups that this is to describe.
    pub fn guard_status(&self) -> Result<GuardStatus> {
        self.0.status()
    }

    /// Whether a guard may be rebuilding it. A `false` is certain.
    pub fn may_be_rebuilding(&self) -> bool {
        self.0.may_be_rebuilding()
    }

    /// The [size](Info::bytes) that the filter would grow to with this many more new
    /// [digests](Hasher::most_digests), or `None`
    /// if it would not grow.
    pub fn grown_bytes(&self, keys: u64) -> Result<Option<u64>> {
        self.0.filter.grown_bytes(keys)
    }

    /// Has this handle refuse keys that would take an `elastic` filter past a size. That kind also grows
    /// for repeated keys, which [`grown_bytes`](Self::grown_bytes) cannot foresee.
    pub fn limit_growth(&self, bytes: u64) {
        self.0.filter.store().most_bytes.store(bytes, std::sync::atomic::Ordering::Relaxed);
    }
}

impl Backend for Snapshot {
    fn properties(&self) -> &'static Properties {
        &PROPERTIES
    }

    fn name(&self) -> &Path {
        self.0.filter.name()
    }

    fn report(&self) -> Result<Info> {
        self.0.with(Backend::report)
    }

    fn fullness(&self, scan: bool) -> Result<Estimate> {
        self.0.fullness(scan)
    }

    fn find(&self, keys: Keys<'_>, found: &mut [bool]) -> Result<()> {
        with_slice!(keys, |keys| self.0.find(keys, found))
    }

    fn find_one(&self, key: KeyRef<'_>) -> Result<bool> {
        self.0.find_one(key)
    }

    fn find_matches(&self, keys: Keys<'_>) -> Result<Vec<Match>> {
        self.0.find_matches(keys)
    }

    fn counts(&self, keys: Keys<'_>, counts: &mut [u32]) -> Result<()> {
        self.0.counts(keys, counts)
    }

    fn notes(&self) -> Result<Notes> {
        self.0.with(Backend::notes)
    }

    fn layer_fills(&self) -> Result<Vec<LayerFill>> {
        self.0.with(Backend::layer_fills)
    }

    fn key_hasher(&self) -> Result<Option<Hasher>> {
        self.0.filter.key_hasher()
    }

    fn change(&self, _: Change, _: Keys<'_>, _: &mut [bool]) -> Result<(), Stopped> {
        Err(Error::ReadOnly { path: self.name().into() }.into())
    }

    fn write_file(&self, _: &mut dyn Write) -> Result<()> {
        Err(self.unsupported("be copied from a snapshot, as its writers must wait meanwhile"))
    }
}

impl AsBackend for Snapshot {
    type Backend = Self;

    fn backend(&self) -> &Self {
        self
    }
}

impl Query for Snapshot {}
impl Count for Snapshot {}
