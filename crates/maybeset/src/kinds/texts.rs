//! Storing texts under the rules whose features vote, in a filter of any kind.

use super::engine::{Engine, Mode, STRIP};
use crate::keys::rules::{Lengths, Scratch, Tally};
use crate::keys::{Digest, Key, KeyRef};
use crate::types::{Ability, Error, Kind, Result, Stopped};

/// Sets the flags of the digests that count as held although the filter lacks them.
pub(crate) type AlsoHeld<'a> = &'a mut dyn FnMut(&[Digest], &mut [bool]) -> Result<()>;

/// Stores texts in order, and sets `new[i]` unless enough of the features of text `i` were held. Under
/// [`Mode::IfAbsent`] nothing is stored of any other, so a text is only ever dropped for one that was kept.
///
/// Each is looked up and stored before the next, so the answers do not depend on where batches end.
pub(crate) fn put<K: Key>(
    engine: &impl Engine,
    keys: &[K],
    (new, mode): (&mut [bool], Mode),
    also_held: AlsoHeld<'_>,
) -> Result<(), Stopped> {
    engine.store().prepare_keys(keys)?;
    put_checked(engine, &mut keys.iter().map(Key::as_key), (new, mode), also_held)
}

#[inline(never)]
pub(crate) fn put_one(engine: &impl Engine, key: KeyRef<'_>, mode: Mode) -> Result<bool> {
    let mut new = [false];
    put(engine, &[key], (&mut new, mode), &mut |_, _| Ok(())).map_err(|stopped| stopped.cause)?;
    Ok(new[0])
}

fn put_checked(
    engine: &impl Engine,
    keys: &mut dyn Iterator<Item = KeyRef<'_>>,
    (new, mode): (&mut [bool], Mode),
    also_held: AlsoHeld<'_>,
) -> Result<(), Stopped> {
    let (hasher, mut writer) = (engine.store().hasher(), Writer::default());
    let (mut scratch, mut features) = (Scratch::default(), Vec::new());
    for (index, (key, new)) in keys.zip(new).enumerate() {
        features.clear();
        let lengths = hasher.feature_digests(key, &mut scratch, &mut features);
        let lengths = lengths.map_err(|cause| Stopped::from(cause).after(index))?;
        let put = writer.put(engine, (&features, lengths), mode, also_held);
        *new = put.map_err(|stopped| stopped.after(index))?;
    }
    Ok(())
}

/// Room for storing one text after another.
#[derive(Default)]
pub(crate) struct Writer {
    digests: Vec<Digest>,
    found: Vec<bool>,
    held: Vec<bool>,
    chosen: Vec<Digest>,
}

impl Writer {
    /// Does what [`put`] does for the features of one text, and says whether it is new. What is `also_held` counts
    /// only for that answer, since it may never be stored.
    pub(crate) fn put(
        &mut self,
        engine: &impl Engine,
        (features, lengths): (&[Digest], Lengths),
        mode: Mode,
        also_held: AlsoHeld<'_>,
    ) -> Result<bool, Stopped> {
        let (Self { digests, found, held, chosen }, store) = (self, engine.store());
        let rule = store.hasher().rule;
        digests.clear();
        rule.tagged(features, digests);
        found.resize(digests.len(), false);
        let _turn = store.locks.text();
        find(engine, digests, found)?;
        held.clone_from(found);
        also_held(digests, held)?;
        let stored = Tally::of(found.iter().copied());
        let tally = if held == found { stored } else { Tally::of(held.iter().copied()) };
        let is_new = !rule.is_match(&tally, features.len());
        if is_new || mode == Mode::Always {
            // A window must keep all of a text for as long as its newest feature. Elsewhere a copy only takes room.
            let is_window = store.spec().kind() == Kind::Window;
            let needed = rule.chosen(stored, features).filter(|&index| is_window || !found[index]);
            chosen.clear();
            chosen.extend(needed.map(|index| digests[index]));
            store.header().add_lengths(lengths);
            let mode = if is_window { Mode::Always } else { Mode::IfAbsent };
            put_features(engine, chosen, &mut held[..chosen.len()], mode)?;
        }
        Ok(is_new)
    }
}

/// Looks up any number of digests.
pub(crate) fn find(engine: &impl Engine, digests: &[Digest], found: &mut [bool]) -> Result<()> {
    let mut strips = digests.chunks(STRIP).zip(found.chunks_mut(STRIP));
    strips.try_for_each(|(digests, found)| engine.find_digests(digests, found))
}

/// Stores features, with `flags` as room for their answers. A failure is in doubt if some were stored, as their
/// text may then match.
fn put_features(
    engine: &impl Engine,
    digests: &[Digest],
    flags: &mut [bool],
    mode: Mode,
) -> Result<(), Stopped> {
    engine.store().require(Ability::Insert)?;
    let spec = engine.store().spec();
    let strips = digests.chunks(STRIP).zip(flags.chunks_mut(STRIP));
    for (index, (digests, flags)) in strips.enumerate() {
        engine.put_digests(digests, flags, mode).map_err(|Stopped { done, cause, .. }| {
            let cause = match cause {
                Error::Full { .. } => Error::Full { capacity: spec.capacity_in_keys() },
                cause => cause,
            };
            Stopped { done: 0, in_doubt: index > 0 || done > 0, cause }
        })?;
    }
    Ok(())
}
