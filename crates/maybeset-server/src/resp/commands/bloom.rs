//! The options and the reports of the `BF` commands.

use maybeset::integration::LayerFill;
use maybeset::{Kind, WhenFull};

use super::Call;
use crate::model::Reader;
use crate::resp::fill::{fixed_capacity, items, layers};
use crate::resp::recipe::{
    Family, MOST_CAPACITY, MOST_EXPANSION, Profile, Recipe, resembles_further,
};
use crate::resp::reply::{NOT_FOUND, Refusal, Reply, Result, Words, is, number, quoted};

const FAMILY: Option<Family> = Some(Family::Bloom);

/// The options of `BF.INFO`, and the labels of their values.
const FIELDS: [(&str, &str); 5] = [
    ("capacity", "Capacity"),
    ("size", "Size"),
    ("filters", "Number of filters"),
    ("items", "Number of items inserted"),
    ("expansion", "Expansion rate"),
];

fn rate(word: &[u8]) -> Option<f64> {
    number(word).filter(|rate: &f64| !rate.is_nan())
}

fn is_rate(rate: &f64) -> bool {
    *rate > 0.0 && *rate < 1.0
}

pub fn reserve(words: Words) -> Result<Recipe> {
    let mut recipe = Recipe::new(Family::Bloom);
    let rate = Some(rate(words[2]).ok_or(Refusal::text("ERR bad error rate"))?).filter(is_rate);
    recipe.set_rate(
        rate.ok_or(Refusal::text("ERR error rate must be in the range (0.000000, 1.000000)"))?,
    );
    recipe.options.capacity = match number(words[3]).ok_or(Refusal::text("ERR bad capacity"))? {
        capacity @ 1..=MOST_CAPACITY => Some(capacity as u64),
        _ => return Err(Refusal::text("ERR capacity must be in the range [1, 1073741824]")),
    };
    let (mut rest, mut expansion, mut is_fixed, mut stray) = (&words[4..], None, false, None);
    while let Some(&word) = rest.first() {
        let len = match recipe.take_further(rest)? {
            0 if is(word, "expansion") => {
                let factor = rest.get(1).ok_or(Refusal::text("ERR no expansion"))?;
                expansion = Some(number::<i64>(factor).ok_or(Refusal::text("ERR bad expansion"))?);
                2
            }
            0 if is(word, "nonscaling") => {
                is_fixed = true;
                1
            }
            // RedisBloom passes over any word. Only one that cannot be a misspelt option of ours is safe to.
            0 => match stray.replace(word) {
                None if word.iter().all(u8::is_ascii_alphabetic) && !resembles_further(word) => 1,
                first => {
                    return Err(
                        format!("ERR unknown option {}", quoted(first.unwrap_or(word))).into()
                    );
                }
            },
            len => len,
        };
        rest = &rest[len..];
    }
    recipe.tuning.expansion = match (expansion, is_fixed) {
        (None | Some(0), true) => 0,
        (_, true) => return Err(Refusal::text("Nonscaling filters cannot expand")),
        (None, false) => recipe.tuning.expansion,
        (Some(factor @ 0..=MOST_EXPANSION), false) => factor as u16,
        _ => return Err(Refusal::text("ERR expansion must be in the range [0, 32768]")),
    };
    Ok(recipe)
}

/// RedisBloom knows these options by their first letters.
pub fn insert_options(words: Words) -> Result<(Option<Recipe>, usize)> {
    let (mut recipe, mut at, mut creates, mut is_fixed) =
        (Recipe::new(Family::Bloom), 2, true, false);
    loop {
        let (word, value) =
            (*words.get(at).ok_or(Refusal::Arity)?, words.get(at + 1).ok_or(Refusal::Arity));
        let starts = |start: &str| word.get(..start.len()).is_some_and(|own| is(own, start));
        if starts("i") {
            value?;
            recipe.tuning.expansion = if is_fixed { 0 } else { recipe.tuning.expansion };
            return Ok((creates.then_some(recipe), at + 1));
        } else if starts("noc") || starts("non") {
            (creates, is_fixed, at) =
                (creates && !starts("noc"), is_fixed || starts("non"), at + 1);
            continue;
        } else if starts("c") {
            let capacity = number(value?).filter(|capacity| (1..=MOST_CAPACITY).contains(capacity));
            recipe.options.capacity = Some(capacity.ok_or(Refusal::text("Bad capacity"))? as u64);
        } else if starts("er") {
            recipe.set_rate(rate(value?).filter(is_rate).ok_or(Refusal::text("Bad error rate"))?);
        } else if starts("ex") {
            let factor = number(value?).filter(|factor| (0..=MOST_EXPANSION).contains(factor));
            recipe.tuning.expansion = factor.ok_or(Refusal::text("Bad expansion"))? as u16;
        } else {
            return Err(Refusal::text("Unknown argument received"));
        }
        at += 2;
    }
}

pub fn card(call: &Call) -> Result<Reply> {
    Ok(Reply::count(call.read(FAMILY, |reader, _| Ok(items(&layers(reader)?)))?.unwrap_or(0)))
}

fn values(reader: &Reader, profile: Profile) -> Result<[Reply; 5]> {
    let (layers, info) = (layers(reader)?, &reader.metadata.state.info);
    let grows = info.kind.grows()
        || info.kind == Kind::Bloom && info.when_full.is_none_or(|choice| choice == WhenFull::Grow);
    Ok([
        Reply::count(match profile.is_fixed() {
            true => fixed_capacity(reader, &layers),
            false => layers.iter().map(|layer| layer.capacity).sum(),
        }),
        Reply::count(layers.iter().map(|layer| layer.bytes).sum::<u64>()),
        Reply::count(layers.len()),
        Reply::count(items(&layers)),
        match profile.tuning.expansion {
            factor @ 1.. if grows => Reply::count(factor),
            _ => Reply::Null,
        },
    ])
}

pub fn info(call: &Call) -> Result<Reply> {
    if call.words.len() > 3 {
        return Err(Refusal::Arity);
    }
    let mut fields = FIELDS.into_iter().zip(call.read(FAMILY, values)?.ok_or(NOT_FOUND)?);
    let Some(wanted) = call.words.get(2) else {
        return Ok(Reply::Map(
            fields.map(|((_, label), value)| (Reply::Status(label), value)).collect(),
        ));
    };
    let ((_, label), value) = fields
        .find(|((option, _), _)| is(wanted, option))
        .ok_or(Refusal::text("Invalid information value"))?;
    Ok(Reply::Field(label, Box::new(value)))
}

pub fn debug(call: &Call) -> Result<Reply> {
    let lines = call.read(FAMILY, |reader, _| {
        let (layers, info) = (layers(reader)?, &reader.metadata.state.info);
        let (hashes, rate) = (info.hashes.unwrap_or(0), info.rate);
        let line = |&LayerFill { bytes, capacity, fill }: &LayerFill| {
            let bits = 8 * bytes;
            format!("bytes:{bytes} bits:{bits} hashes:{hashes} hashwidth:64 capacity:{capacity} size:{fill} ratio:{rate}")
        };
        Ok([format!("size:{}", items(&layers))].into_iter().chain(layers.iter().map(line)).map(Reply::text).collect())
    });
    lines?.map(Reply::List).ok_or(NOT_FOUND)
}
