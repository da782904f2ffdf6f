//! The keys that have two forms, and which of them a filter may hold.
//!
//! A UUID is its text. Binary data in a NumPy `S` array is refused, since a final zero there may be
//! padding or a part of the key. Release 0.1.0 stored a UUID from Arrow as its 16 bytes, and a key from
//! such an array without its final zeros. A filter of that [key version](maybeset::Info::key_version) may
//! hold a key in either form, so it is asked for both.

use maybeset::{Change, Error, Handle, KeyRef, Keys, Query, Stopped};

use crate::column::{Rows, Special, bytes, unpadded};

type Answers<A> = Result<Vec<A>, Error>;

pub fn find(filter: &Handle, rows: Rows<'_>) -> Answers<bool> {
    let find = |keys: Keys<'_>| filter.find(keys);
    in_both(filter, rows, find, find, |first, second| first || second)
}

pub fn counts(filter: &Handle, rows: Rows<'_>) -> Answers<u32> {
    let counts = |keys: Keys<'_>| filter.counts(keys);
    in_both(filter, rows, counts, counts, u32::saturating_add)
}

pub fn change(filter: &Handle, how: Change, rows: Rows<'_>) -> Answers<bool> {
    change_by(filter, how, rows, |keys, answers| filter.change(how, keys, answers))
}

/// Applies a change through `make`, and takes account of keys that are stored in their other form.
pub fn change_by(
    filter: &Handle,
    how: Change,
    rows: Rows<'_>,
    make: impl FnOnce(Keys<'_>, &mut [bool]) -> Result<(), Stopped>,
) -> Answers<bool> {
    let apply = |keys: Keys<'_>| {
        let mut answers = vec![false; keys.len()];
        match make(keys, &mut answers) {
            Ok(()) => Ok(answers),
            Err(stopped) => Err(stopped.into_error(answers)),
        }
    };
    let join = |answer, found: bool| answer && (how == Change::Remove || !found);
    in_both(filter, rows, apply, |keys| filter.find(keys), join)
}

/// Has `ask` say which keys are new, in the form that the filter stores.
pub fn are_new(
    filter: &Handle,
    rows: Rows<'_>,
    ask: impl FnOnce(Keys<'_>) -> Answers<bool>,
) -> Answers<bool> {
    in_both(filter, rows, ask, |keys| filter.find(keys), |new, found| new && !found)
}

/// Has `act` answer for the keys in the form that the filter stores. If it may hold some in a second
/// form, `look` answers for those, and `join` makes one answer of the two.
fn in_both<A: Copy>(
    filter: &Handle,
    rows: Rows<'_>,
    act: impl FnOnce(Keys<'_>) -> Answers<A>,
    look: impl FnOnce(Keys<'_>) -> Answers<A>,
    join: impl Fn(A, A) -> A,
) -> Answers<A> {
    if matches!(rows.special, Special::None) {
        return act(rows.keys);
    }
    let info = filter.info()?;
    if info.key_version >= Some(2) {
        return rows.with_keys(act);
    }
    let both = |stored: Keys<'_>, other: Keys<'_>, indices: &[usize]| {
        let other = other.to_vec();
        let second = look(Keys::Any(&Vec::from_iter(indices.iter().map(|&index| other[index]))))?;
        let mut answers = act(stored)?;
        for (&index, second) in indices.iter().zip(second) {
            answers[index] = join(answers[index], second);
        }
        Ok(answers)
    };
    match rows.special {
        // A key can be removed only in the form that it was stored in, so these kinds keep to the old one.
        Special::Uuids(indices) if info.kind.removes() => {
            rows.with_keys(|text| both(rows.keys, text, indices))
        }
        Special::Uuids(indices) => rows.with_keys(|text| both(text, rows.keys, indices)),
        _ => {
            let whole = || rows.keys.iter().map(bytes);
            let trimmed = Vec::from_iter(whole().map(|key| KeyRef::Bytes(unpadded(key))));
            let padded = whole().enumerate().filter(|(_, key)| key.ends_with(&[0]));
            both(Keys::Any(&trimmed), rows.keys, &Vec::from_iter(padded.map(|(index, _)| index)))
        }
    }
}
