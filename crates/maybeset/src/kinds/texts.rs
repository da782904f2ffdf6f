//! Storing texts under the rules whose features vote, in a filter of any kind.

use super::engine::{Engine, Mode, STRIP};
use crate::keys::rules::Scratch;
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
    let (store, hasher) = (engine.store(), engine.store().hasher());
    let (mut scratch, mut digests, mut flags) = (Scratch::default(), Vec::new(), Vec::new());
    for (index, (key, new)) in keys.zip(new).enumerate() {
        let stopped = |cause| Stopped::from(cause).after(index);
        digests.clear();
        let lengths = hasher.feature_digests(key, &mut scratch, &mut digests).map_err(stopped)?;
        flags.resize(digests.len(), false);
        let _turn = store.locks.text();
        find(engine, &digests, &mut flags).map_err(stopped)?;
        also_held(&digests, &mut flags).map_err(stopped)?;
        let votes = flags.iter().filter(|&&is_held| is_held).count();
        let is_new = votes < hasher.rule.votes_needed(digests.len());
        if is_new || mode == Mode::Always {
            store.header().add_lengths(lengths);
            put_features(engine, &digests, &mut flags).map_err(|stopped| stopped.after(index))?;
        }
        *new = is_new;
    }
    Ok(())
}

/// Looks up any number of digests.
pub(crate) fn find(engine: &impl Engine, digests: &[Digest], found: &mut [bool]) -> Result<()> {
    let mut strips = digests.chunks(STRIP).zip(found.chunks_mut(STRIP));
    strips.try_for_each(|(digests, found)| engine.find_digests(digests, found))
}

/// Stores features, with `flags` as room for their answers. A failure is in doubt if some were stored, as their
/// text may then match.
pub(crate) fn put_features(
    engine: &impl Engine,
    digests: &[Digest],
    flags: &mut [bool],
) -> Result<(), Stopped> {
    engine.store().require(Ability::Insert)?;
    let spec = engine.store().spec();
    // A window must keep all of a text for as long as its newest feature. Elsewhere a copy only takes room.
    let mode = if spec.kind() == Kind::Window { Mode::Always } else { Mode::IfAbsent };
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
