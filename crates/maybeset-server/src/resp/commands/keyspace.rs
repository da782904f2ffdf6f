//! Redis's own commands on keys, as far as they make sense for filters.

use maybeset::Code;

use super::Call;
use crate::model::{Name, Reader};
use crate::resp::glob;
use crate::resp::recipe::{Family, Profile};
use crate::resp::reply::{NOT_AN_INTEGER, OK, Refusal, Reply, Result, SYNTAX, is, number, quoted};

/// A longer pattern could take seconds over many long names.
const LONGEST_PATTERN: usize = 2048;

pub fn delete(call: &Call) -> Result<Reply> {
    Ok(Reply::count(call.front.service.catalog.delete_all(&call.names)?))
}

pub fn exists(call: &Call) -> Result<Reply> {
    let found = call.names.iter().map(|name| call.front.service.exists(name).map(usize::from));
    Ok(Reply::count(found.sum::<Result<usize, _>>()?))
}

fn type_name(family: Option<Family>) -> &'static str {
    match family {
        Some(Family::Bloom) => "MBbloom--",
        Some(Family::Cuckoo) => "MBbloomCF",
        None => "none",
    }
}

pub fn type_of(call: &Call) -> Result<Reply> {
    Ok(Reply::Status(type_name(call.read(None, |_, profile| Ok(profile.family()))?)))
}

/// Says whether the filter has the new name.
fn move_to(call: &Call, replace: bool) -> Result<bool> {
    match call.front.service.catalog.rename(&call.names[0], &call.names[1], replace) {
        Ok(()) => Ok(true),
        Err(error) if error.code == Code::Exists => Ok(false),
        Err(error) => Err(Refusal::from(error).or_if_missing(Refusal::text("ERR no such key"))),
    }
}

pub fn rename(call: &Call) -> Result<Reply> {
    move_to(call, true).map(|_| OK)
}

pub fn rename_new(call: &Call) -> Result<Reply> {
    move_to(call, false).map(Reply::count)
}

/// The filters of the client's database that it may use.
fn names(call: &Call) -> Result<Vec<Name>> {
    let mut names = call.front.service.known_names(&call.access)?;
    names.retain(|name| name.database() == call.database);
    Ok(names)
}

fn matching(call: &Call, pattern: &[u8]) -> Result<Vec<Name>> {
    if pattern.len() > LONGEST_PATTERN {
        return Err(format!("ERR a pattern may have {LONGEST_PATTERN} bytes").into());
    }
    Ok(names(call)?.into_iter().filter(|name| glob::matches(pattern, &name.key())).collect())
}

fn list(names: &[Name]) -> Reply {
    Reply::List(names.iter().map(|name| Reply::Bytes(name.key())).collect())
}

pub fn keys(call: &Call) -> Result<Reply> {
    Ok(list(&matching(call, &call.words[1])?))
}

/// The count is only a hint. Each call would have to list the whole folder, so the first gives every name.
pub fn scan(call: &Call) -> Result<Reply> {
    number::<u64>(&call.words[1]).ok_or(Refusal::text("ERR invalid cursor"))?;
    let (pairs, []) = call.words[2..].as_chunks::<2>() else { return Err(SYNTAX) };
    let (mut pattern, mut wanted) = (&b"*"[..], None);
    for [option, value] in pairs {
        if is(option, "match") {
            pattern = value;
        } else if is(option, "type") {
            wanted = Some(value);
        } else if !is(option, "count") || number::<i64>(value).ok_or(NOT_AN_INTEGER)? < 1 {
            return Err(SYNTAX);
        }
    }
    let mut names = matching(call, pattern)?;
    if let Some(wanted) = wanted {
        let is_wanted = |reader: &Reader| {
            Ok(Profile::of(reader, None)
                .is_ok_and(|profile| is(wanted, type_name(Some(profile.family())))))
        };
        names.retain(|name| call.front.service.read_here(name, is_wanted).unwrap_or(false));
    }
    Ok(Reply::List(vec![Reply::text("0"), list(&names)]))
}

pub fn size(call: &Call) -> Result<Reply> {
    Ok(Reply::count(names(call)?.len()))
}

fn flush(call: &Call, names: impl FnOnce() -> Result<Vec<Name>>) -> Result<Reply> {
    match &call.words[1..] {
        [] => {}
        [how] if is(how, "async") || is(how, "sync") => {}
        _ => return Err(SYNTAX),
    }
    call.front.service.catalog.delete_all(&names()?)?;
    Ok(OK)
}

pub fn flush_database(call: &Call) -> Result<Reply> {
    flush(call, || names(call))
}

pub fn flush_all(call: &Call) -> Result<Reply> {
    flush(call, || Ok(call.front.service.names(&call.access)?))
}

pub fn memory(call: &Call) -> Result<Reply> {
    let [_, what, key, ..] = &call.words[..] else { return Err(Refusal::Arity) };
    if !is(what, "usage") {
        return Err(format!("ERR unknown subcommand {}", quoted(what)).into());
    }
    let name = Name::of_key(call.database, key)?;
    call.access.expect_covers(&name)?;
    match call.front.service.read_here(&name, |reader| Ok(reader.metadata.state.info.bytes)) {
        Err(error) if error.code == Code::NotFound => Ok(Reply::Null),
        bytes => Ok(Reply::count(bytes?)),
    }
}

pub fn save(call: &Call) -> Result<Reply> {
    call.front.service.flush()?;
    Ok(OK)
}
