//! What two filters must share to be merged, and their union and intersection word by word.

use std::sync::atomic::Ordering::Relaxed;

use super::options::overlap_text;
use super::{classic, limit};
use crate::blocks::{Geometry, model};
use crate::store::header::HeaderWord;
use crate::store::{CHUNK, Store};
use crate::types::{Ability, Error, Estimate, Kind, Result, WhenFull};

/// How two filters are merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    /// The result holds the keys of both.
    Union,
    /// The result holds the keys that are in both.
    Intersection,
}

/// Names the first difference, in the terms that the filters were made with where possible.
pub(super) fn expect_same_keys(ours: &Store, theirs: &Store) -> Result<()> {
    let (a, b) = (ours.spec(), theirs.spec());
    Error::unless_equal("kind", a.kind(), b.kind())?;
    ours.require(Ability::Merge)?;
    Error::unless_equal("key type", a.hasher.keys, b.hasher.keys)?;
    Error::unless_equal("match rule", a.hasher.rule.name, b.hasher.rule.name)?;
    let mut options = b.info().options();
    for flag in [&mut options.loose, &mut options.url_hosts] {
        flag.get_or_insert(false);
    }
    options.drop_params.get_or_insert_default();
    options.expect_rule(&a.info())?;
    Error::unless_equal("overlap", overlap_text(a.info().overlap), overlap_text(options.overlap))?;
    Error::unless_equal("seed", a.seed_text(), b.seed_text())?;
    if a.hasher.seed != b.hasher.seed {
        return Error::unless_equal(
            "secret",
            "its own",
            "the other filter's; make one of them like the other",
        );
    }
    if !a.exceptions.has_all(&b.exceptions) {
        let theirs = "the other filter's; build one filter from both lists";
        return Error::unless_equal("set of exceptions", "its own", theirs);
    }
    if !a.definition.grows() {
        Error::unless_equal("capacity", a.capacity_in_keys(), b.capacity_in_keys())?;
    }
    Error::unless_equal("rate", format!("{:?}", a.rate), format!("{:?}", b.rate))?;
    Error::unless_equal("hash", a.hasher.function.name(), b.hasher.function.name())
}

fn expect_same_words(ours: &Store, theirs: &Store) -> Result<()> {
    if ours.layers_in_use()?.len() > 1 || theirs.layers_in_use()?.len() > 1 {
        let (action, advice) =
            ("be merged once it has grown", "add the keys, or build both with a larger capacity");
        return Err(Error::Unsupported { kind: ours.spec().kind(), action, advice });
    }
    let (a, b) = (ours.layer(0)?.shape, theirs.layer(0)?.shape);
    Error::unless_equal("size in bytes", a.bytes, b.bytes)?;
    Error::unless_equal("geometry", format!("{:?}", a.geometry), format!("{:?}", b.geometry))
}

/// Refuses a union that would be far past its rate, unless `ours` is to overfill. It cannot grow
/// instead, as the keys are not at hand.
fn expect_room(ours: &Store, theirs: &Store) -> Result<()> {
    if ours.when_full() == WhenFull::Overfill {
        return Ok(());
    }
    let (spec, layer) = (ours.spec(), ours.layer(0)?);
    let words = layer.data.iter().zip(&*theirs.layer(0)?.data);
    let ones =
        words.map(|(a, b)| u64::from((a.load(Relaxed) | b.load(Relaxed)).count_ones())).sum();
    let (keys, rate) = if spec.kind() == Kind::Classic {
        let [bits, hashes, ..] = layer.shape.geometry;
        let keys = Estimate::keys_from_bits(ones, bits, hashes);
        (keys, classic::rate_at(bits, hashes, keys))
    } else {
        let geometry = Geometry::of(&layer.shape);
        (geometry.keys_for(ones), model::rate(geometry, geometry.keys_for(ones)))
    };
    match keys > spec.capacity as f64 && rate > limit::highest_rate(spec) {
        true => Err(Error::Full { capacity: spec.capacity_in_keys() }),
        false => Ok(()),
    }
}

/// Takes over what the other filter's header says of its keys. Call it before any of them is stored.
pub(super) fn inherit_state(ours: &Store, theirs: &Store, how: Combine) {
    if theirs.may_have_lost_writes() {
        ours.header().set(HeaderWord::Lost, 1);
    }
    ours.header().set_key_version(ours.header().key_version().min(theirs.header().key_version()));
    if how == Combine::Union {
        ours.header().add_lengths(theirs.header().lengths());
    }
}

/// Merges `theirs` into `ours`, and says whether any bit changed. Each word changes in one store, so
/// lookups go on, and a kill loses no key that should stay.
pub(super) fn combine_words(
    ours: &Store,
    theirs: &Store,
    how: Combine,
    before_loss: &mut dyn FnMut(),
) -> Result<bool> {
    let _held = ours.exclusive()?;
    expect_same_keys(ours, theirs)?;
    expect_same_words(ours, theirs)?;
    match how {
        Combine::Union => expect_room(ours, theirs)?,
        Combine::Intersection => {
            before_loss();
            ours.advance_epoch();
        }
    }
    let layer = ours.layer(0)?;
    ours.mark_dirty(layer, (0..layer.data.len()).step_by(CHUNK / 8))?;
    inherit_state(ours, theirs, how);
    let most = match how {
        Combine::Union => layer.fill().saturating_add(theirs.fill()?),
        Combine::Intersection => layer.fill(),
    };
    layer.set_fill(most);
    let mut changed = false;
    for (word, other) in layer.data.iter().zip(&*theirs.layer(0)?.data) {
        let (a, b) = (word.load(Relaxed), other.load(Relaxed));
        let combined = if how == Combine::Union { a | b } else { a & b };
        word.store(combined, Relaxed);
        changed |= combined != a;
    }
    layer.set_fill((ours.spec().definition.fill_from_bits)(ours.spec(), layer).min(most));
    Ok(changed)
}
