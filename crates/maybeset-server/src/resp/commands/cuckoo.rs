//! The options and the reports of the `CF` commands.

use std::sync::atomic::Ordering::Relaxed;

use maybeset::MatchRule;

use super::Call;
use crate::resp::fill::{items, layers};
use crate::resp::recipe::{Family, MOST_CAPACITY, MOST_EXPANSION, Recipe, resembles_further};
use crate::resp::reply::{NOT_FOUND, OK, Refusal, Reply, Result, Words, is, number, quoted};

const FAMILY: Option<Family> = Some(Family::Cuckoo);

const BAD_CAPACITY: Refusal = Refusal::text("Bad capacity");

const LABELS: [&str; 8] = [
    "Size",
    "Number of buckets",
    "Number of filters",
    "Number of items inserted",
    "Number of items deleted",
    "Bucket size",
    "Expansion rate",
    "Max iterations",
];

fn in_range(name: &str, word: &[u8], least: i64, most: i64) -> Result<u16> {
    match number::<i64>(word).ok_or_else(|| format!("Couldn't parse {name}"))? {
        value if (least..=most).contains(&value) => Ok(value as u16),
        _ => Err(format!("{name}: value must be in the range [{least}, {most}]").into()),
    }
}

fn set_capacity(recipe: &mut Recipe, capacity: i64, least: &str) -> Result<()> {
    if !(2 * i64::from(recipe.tuning.bucket_size)..=MOST_CAPACITY).contains(&capacity) {
        return Err(format!("Capacity must be in the range [{least}, {MOST_CAPACITY}]").into());
    }
    recipe.options.capacity = Some(capacity as u64);
    Ok(())
}

pub fn reserve(words: Words) -> Result<Recipe> {
    let (pairs, []) = words[3..].as_chunks::<2>() else { return Err(Refusal::Arity) };
    let (mut recipe, capacity) =
        (Recipe::new(Family::Cuckoo), number(words[2]).ok_or(BAD_CAPACITY)?);
    for pair @ [name, value] in pairs {
        if is(name, "bucketsize") {
            recipe.tuning.bucket_size = in_range("BUCKETSIZE", value, 1, 255)? as u8;
        } else if is(name, "maxiterations") {
            recipe.tuning.max_iterations = in_range("MAXITERATIONS", value, 1, 65535)?;
        } else if is(name, "expansion") {
            let factor = in_range("EXPANSION", value, 0, MOST_EXPANSION)?;
            recipe.tuning.expansion = if factor == 0 { 0 } else { factor.next_power_of_two() };
        } else if is(name, "error") {
            recipe.options.rate = Some(number(value).ok_or(Refusal::text("Couldn't parse ERROR"))?);
        } else if is(name, "match") || is(name, "seed") {
            recipe.take_further(pair)?;
        } else if resembles_further(name) {
            return Err(format!("ERR a cuckoo filter has no option {}", quoted(name)).into());
        }
    }
    if recipe.options.match_rule.is_some_and(MatchRule::has_features) {
        return Err(Refusal::text(
            "ERR nothing can be removed under that match rule; use BF.RESERVE",
        ));
    }
    set_capacity(&mut recipe, capacity, "2 * BUCKETSIZE")?;
    Ok(recipe)
}

pub fn insert_options(words: Words) -> Result<(Option<Recipe>, usize)> {
    let (mut recipe, mut at, mut creates) = (Recipe::new(Family::Cuckoo), 2, true);
    loop {
        let (word, value) =
            (words.get(at).ok_or(Refusal::Arity)?, words.get(at + 1).ok_or(Refusal::Arity));
        match word.first().map(u8::to_ascii_lowercase) {
            Some(b'i') => return value.map(|_| (creates.then_some(recipe), at + 1)),
            Some(b'n') => (creates, at) = (false, at + 1),
            Some(b'c') => {
                set_capacity(
                    &mut recipe,
                    number(value?).ok_or(BAD_CAPACITY)?,
                    "cf-bucket-size * 2",
                )?;
                at += 2;
            }
            _ => return Err(Refusal::text("Unknown argument received")),
        }
    }
}

pub fn count(call: &Call) -> Result<Reply> {
    match call.read(FAMILY, |reader, _| Ok(reader.count(&[&call.words[2]])?[0])) {
        Err(Refusal::WrongType) => Ok(Reply::Integer(0)),
        count => Ok(Reply::count(count?.unwrap_or(0))),
    }
}

/// The table never needs it.
pub fn compact(call: &Call) -> Result<Reply> {
    match call.read(FAMILY, |_, _| Ok(())) {
        Ok(None) | Err(Refusal::WrongType) => Err(Refusal::text("Cuckoo filter was not found")),
        found => found.map(|_| OK),
    }
}

/// The values that go with [`LABELS`].
fn values(call: &Call) -> Result<[u64; 8]> {
    let values = call.read(FAMILY, |reader, profile| {
        let (info, traffic, tuning) =
            (&reader.metadata.state.info, &reader.filter.traffic, profile.tuning);
        let (layers, bucket_size) = (layers(reader)?, u64::from(tuning.bucket_size.max(1)));
        Ok([
            info.bytes,
            (info.capacity / bucket_size).next_power_of_two(),
            layers.len() as u64,
            items(&layers),
            traffic.removed.load(Relaxed).saturating_sub(traffic.not_removed.load(Relaxed)),
            bucket_size,
            tuning.expansion.into(),
            tuning.max_iterations.into(),
        ])
    });
    values?.ok_or(NOT_FOUND)
}

pub fn info(call: &Call) -> Result<Reply> {
    Ok(Reply::Map(
        LABELS.into_iter().map(Reply::Status).zip(values(call)?.map(Reply::count)).collect(),
    ))
}

pub fn debug(call: &Call) -> Result<Reply> {
    let [_, buckets, tables, items, deletes, size, expansion, iterations] = values(call)?;
    Ok(Reply::text(format!(
        "bktsize:{size} buckets:{buckets} items:{items} deletes:{deletes} filters:{tables} \
         max_iterations:{iterations} expansion:{expansion}"
    )))
}
