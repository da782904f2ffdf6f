//! The `static` kind: a binary fuse filter, solved once for a fixed set of keys.

mod builder;
pub(crate) mod layout;
mod solver;

pub use builder::StaticBuilder;
use layout::Layout;

use super::engine::Engine;
use crate::batch::pipeline::{ahead, prefetch};
use crate::keys::{Digest, Key};
use crate::store::{Definition, Layer, Spec, Store};
use crate::types::{Abilities, Estimate, Info, Kind, Options, Result, WhenFull};

pub(super) static DEFINITION: Definition = Definition {
    kind: Kind::Static,
    abilities: Abilities {
        insert: false,
        remove: false,
        count: false,
        clear: false,
        merge: false,
        set_time: false,
    },
    forgets: false,
    moves_keys: false,
    has_shards: false,
    when_full: &[WhenFull::Refuse],
    max_layers: 1,
    keeps_a_layer: true,
    default_capacity: Some(1),
    // The hash is chosen before the keys are counted. At the largest count, this leaves collisions a
    // thousandth of the rate.
    most_keys: Some(layout::MAX_KEYS / 100),
    parameters: |_| Ok([0; 2]),
    accepts_parameters: |parameters| parameters == [0; 2],
    first_shape: |spec| Some(Layout::for_keys(0, spec.probe_rate(), 0).shape(1)),
    accepts_shape: |_, shape| layout::accepts(shape),
    stripes: |_| 1,
    fill_from_bits: |_, layer| layer.fill(),
    forecast: layout::forecast,
};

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
        let mut builder = StaticBuilder::new(DEFINITION.spec(options)?);
        builder.extend(keys)?;
        builder.finish()
    }

    /// Starts another filter with the settings and secret of this one, and none of its keys, for keys
    /// that come in batches.
    pub fn builder(&self) -> StaticBuilder {
        StaticBuilder::new(self.store.spec().clone())
    }

    /// The layout, unless there are no keys.
    #[inline(always)]
    fn layout(&self) -> Option<Layout> {
        Some(Layout::of(&self.layer.shape)).filter(|layout| layout.segments > 0)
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

    fn into_store(self) -> Store {
        self.store
    }

    fn empty_store(&self) -> Result<Store> {
        let spec = Spec { capacity: 1, ..self.store.spec().clone() };
        let first = (DEFINITION.first_shape)(&spec);
        Store::new(spec, first)
    }

    fn find_digests(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        let Some(layout) = self.layout() else {
            found.fill(false);
            return Ok(());
        };
        // SAFETY: the builder wrote its last cell before it made `self`, and no writer of filters
        // changes a static layer. If another program overwrites the file, the answers are discarded.
        #[allow(unsafe_code)]
        let cells = unsafe { self.layer.data.frozen() };
        ahead(
            digests,
            found,
            #[inline(always)]
            |&digest| {
                let digest = layout.salted(digest);
                let bits = layout.cells_of(digest).map(|cell| cell * layout.width);
                bits.into_iter().for_each(|bit| prefetch(cells.address(bit)));
                (bits, layout.fingerprint(digest))
            },
            #[inline(always)]
            |&([a, b, c], fingerprint)| {
                (cells.bits_from(a) ^ cells.bits_from(b) ^ cells.bits_from(c)) & layout.mask()
                    == fingerprint
            },
        );
        Ok(())
    }

    fn words_read(&self, _: &Layer, digests: &[Digest], visit: &mut dyn FnMut(usize)) {
        let Some(layout) = self.layout() else { return };
        for cell in digests.iter().flat_map(|&digest| layout.cells_of(layout.salted(digest))) {
            visit((cell * layout.width / 64) as usize);
            visit((((cell + 1) * layout.width - 1) / 64) as usize);
        }
    }

    fn estimate_from_bits(&self) -> Result<Estimate> {
        self.estimate_from_fill()
    }

    fn estimate_from_fill(&self) -> Result<Estimate> {
        let rate = Layout::of(&self.layer.shape).rate();
        Ok(Estimate { keys: self.layer.fill() as f64, rate })
    }

    fn describe(&self, info: &mut Info) -> Result<()> {
        info.fingerprint_bits = Some(Layout::of(&self.layer.shape).width as u32);
        Ok(())
    }
}
