//! The `static` kind: a binary fuse filter, solved once for a fixed set of keys.

mod builder;
pub(super) mod layout;

pub use builder::StaticBuilder;
use layout::Layout;

use crate::engine::Engine;
use crate::hash::Digest;
use crate::pipeline::ahead;
use crate::store::{Layer, Packed, Spec, Store};
use crate::{Estimate, Info, Key, Kind, Options, Result};

/// The smallest filter, for a list that is known in full and will not change.
///
/// From a million keys up it takes about 1.13 bits a key for each halving of the rate, where a Bloom
/// filter takes 1.44 or more. It holds up to three billion keys.
///
/// ```
/// # use maybeset::prelude::*;
/// let blocked = Static::new(["ads.example", "spam.example"], 1e-6)?;
/// assert!(blocked.contains("ads.example")?);
/// # Ok::<(), maybeset::Error>(())
/// ```
#[derive(Debug)]
pub struct Static {
    store: Store,
    layer: Layer,
}

impl Static {
    /// A filter of these byte keys. Repeats are fine, and so are no keys at all.
    pub fn new(keys: impl IntoIterator<Item: Key>, rate: f64) -> Result<Self> {
        Self::from_options(keys, &Options::new().rate(rate))
    }

    /// A filter of these keys with the given options. Its capacity is their number.
    pub fn from_options(keys: impl IntoIterator<Item: Key>, options: &Options) -> Result<Self> {
        let mut builder = StaticBuilder::new(options.spec(Kind::Static)?);
        builder.extend(keys)?;
        builder.finish()
    }

    /// Starts another filter with the settings and secret of this one, and none of its keys, for keys
    /// that come in batches.
    pub fn builder(&self) -> StaticBuilder {
        StaticBuilder::new(*self.store.spec())
    }

    /// The cells, unless there are no keys.
    #[inline(always)]
    fn cells(&self) -> Option<(Layout, Packed<'_>)> {
        let layout = Layout::of(&self.layer.shape);
        (layout.segments > 0).then(|| (layout, Packed::new(&self.layer.data, layout.width)))
    }
}

impl Engine for Static {
    fn from_store(store: Store) -> Result<Self> {
        store.expect_kind(Kind::Static)?;
        Ok(Self { layer: store.layer(0)?.clone(), store })
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn blank(&self) -> Result<Store> {
        let spec = Spec { capacity: 1, ..*self.store.spec() };
        Store::new(spec, Layout::for_keys(0, spec.rate, 0).shape(1))
    }

    fn find(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        let Some((layout, cells)) = self.cells() else {
            found.fill(false);
            return Ok(());
        };
        ahead(
            digests,
            found,
            #[inline(always)]
            |&digest| {
                let digest = layout.salted(digest);
                let places = layout.cells_of(digest);
                places.into_iter().for_each(|cell| cells.prefetch(cell));
                (places, layout.fingerprint(digest))
            },
            #[inline(always)]
            |&([a, b, c], fingerprint)| cells.get(a) ^ cells.get(b) ^ cells.get(c) == fingerprint,
        );
        Ok(())
    }

    fn scan(&self) -> Result<Estimate> {
        self.tally()
    }

    fn tally(&self) -> Result<Estimate> {
        let rate = self.cells().map_or(0.0, |(layout, _)| libm::exp2(-(layout.width as f64)));
        Ok(Estimate { keys: self.layer.fill() as f64, rate })
    }

    fn describe(&self, info: &mut Info) -> Result<()> {
        info.fingerprint_bits = Some(Layout::of(&self.layer.shape).width as u32);
        Ok(())
    }
}
