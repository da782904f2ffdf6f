//! A server module that runs the core's kernel over the strings of a filter on Valkey or Redis, and
//! searches the tables of its claims.
//!
//! It adds no type and keeps no state, and its changes are replicated as a stock script. So it can be
//! loaded or unloaded at any time, on any node.
// Its allocator is the server's, so it cannot run in a test harness. maybeset-valkey's tests load it.
#![cfg(not(test))]

mod hold;

use std::panic::{AssertUnwindSafe, catch_unwind};

use hold::{Call, FREE, OWN, TABLE_BYTES, TAKEN};
use maybeset::integration::sharded::{self, FINGERPRINT_BYTES, PROBE_BYTES};
use valkey_module::raw::{
    KeyType, ModuleOptions, VALKEYMODULE_OPTIONS_HANDLE_ATOMIC_SLOT_MIGRATION,
};
use valkey_module::{Context, Status, ValkeyError, ValkeyResult, ValkeyString, ValkeyValue};

/// What replicas and the append-only file get. It uses the module where that is loaded.
const REPLAY: &str = concat!(
    include_str!("../../maybeset-valkey/src/scripts/set.lua"),
    "set(KEYS, ARGV[1], tonumber(ARGV[2]), #ARGV[1], true)"
);

const REPLAY_HOLD: &str = concat!(
    include_str!("../../maybeset-valkey/src/scripts/hold.lua"),
    "hold(KEYS[1], KEYS[2], ('1'):rep(#ARGV[1] / 10), ARGV[1], ARGV[2], tonumber(ARGV[3]), '', true)"
);

/// The crate names this flag only when it is built for Valkey 9 alone.
const HANDLES_SLOT_MIGRATION: i32 = VALKEYMODULE_OPTIONS_HANDLE_ATOMIC_SLOT_MIGRATION as i32;

const NOT_A_STRING: ValkeyError = ValkeyError::Str("ERR a key is missing or is not a string");
const BAD_PROBES: ValkeyError = ValkeyError::Str("ERR the probes do not fit the strings");
const BAD_TABLES: ValkeyError =
    ValkeyError::Str("ERR the tables do not fit the string or the keys");

/// `MAYBESET.TEST probes key...` answers `1` or `0` for each probe.
fn test(context: &Context, arguments: &[ValkeyString]) -> ValkeyResult {
    let [_, probes, names @ ..] = arguments else { return Err(ValkeyError::WrongArity) };
    answer_from(context, names, |strings| sharded::test(strings, probes))
}

/// `MAYBESET.ABSENT probes per_key key...` answers `1` for each key that fails a probe, and otherwise `0`.
fn absent(context: &Context, arguments: &[ValkeyString]) -> ValkeyResult {
    let [_, probes, per_key, names @ ..] = arguments else { return Err(ValkeyError::WrongArity) };
    let size = (per_key.parse_unsigned_integer()? as usize).checked_mul(PROBE_BYTES);
    let size = size.filter(|&size| size > 0 && probes.len() % size == 0).ok_or(BAD_PROBES)?;
    answer_from(context, names, |strings| {
        // The first probe turns away nearly every absent key.
        let (mut first, mut rest) =
            (Vec::with_capacity(probes.len() / size * PROBE_BYTES), Vec::new());
        probes.chunks_exact(size).for_each(|key| first.extend_from_slice(&key[..PROBE_BYTES]));
        let mut answers = sharded::test(strings, &first)?;
        for (key, _) in probes.chunks_exact(size).zip(&answers).filter(|key| *key.1 == b'1') {
            rest.extend_from_slice(key);
        }
        let passes = sharded::test(strings, &rest)?;
        let mut passes = passes.chunks(size / PROBE_BYTES);
        for answer in &mut answers {
            let is_there = *answer == b'1' && !passes.next()?.contains(&b'0');
            *answer = if is_there { b'0' } else { b'1' };
        }
        Some(answers)
    })
}

/// Replies with what `read` makes of these strings.
fn answer_from(
    context: &Context,
    names: &[ValkeyString],
    read: impl FnOnce(&[&[u8]]) -> Option<Vec<u8>>,
) -> ValkeyResult {
    expect_distinct(names)?;
    let keys: Vec<_> = names.iter().map(|name| context.open_key(name)).collect();
    let strings = keys.iter().map(|key| match key.is_null() || key.key_type() != KeyType::String {
        true => Err(NOT_A_STRING),
        false => key.read()?.ok_or(NOT_A_STRING),
    });
    let strings: Vec<&[u8]> = strings.collect::<Result<_, _>>()?;
    read(&strings).map(ValkeyValue::StringBuffer).ok_or(BAD_PROBES)
}

/// `MAYBESET.PUT probes per_key room key...` answers as `set.lua` does.
fn put(context: &Context, arguments: &[ValkeyString]) -> ValkeyResult {
    let [_, probes, per_key_text, room, names @ ..] = arguments else {
        return Err(ValkeyError::WrongArity);
    };
    expect_distinct(names)?;
    let (per_key, room) =
        (per_key_text.parse_unsigned_integer()? as usize, room.parse_unsigned_integer()?);
    let keys: Vec<_> = names.iter().map(|name| context.open_key_writable(name)).collect();
    // Asking for the bytes of a key that is not there would make it.
    let strings = keys.iter().map(|key| match key.key_type() {
        KeyType::String => key.as_string_dma(),
        _ => Err(NOT_A_STRING),
    });
    let mut strings: Vec<_> = strings.collect::<Result<_, _>>()?;
    let mut strings: Vec<&mut [u8]> = strings.iter_mut().map(|string| &mut **string).collect();
    let answers = sharded::put(&mut strings, probes, per_key, room).ok_or(BAD_PROBES)?;

    let keys = probes.chunks_exact(per_key * PROBE_BYTES).zip(&answers);
    let mut changed = Vec::with_capacity(probes.len());
    keys.filter(|&(_, &answer)| answer == b'1').for_each(|(key, _)| changed.extend_from_slice(key));
    if !changed.is_empty() {
        let count = names.len().to_string();
        let mut replay = vec![REPLAY.as_bytes(), count.as_bytes()];
        replay.extend(names.iter().map(ValkeyString::as_slice));
        replay.extend([&changed[..], per_key_text.as_slice()]);
        context.replicate("EVAL", &replay[..]);
    }
    let count = changed.len() / (per_key * PROBE_BYTES);
    Ok(ValkeyValue::Array(vec![ValkeyValue::StringBuffer(answers), count.into()]))
}

/// `MAYBESET.HOLD held claims answers fingerprints tables ticket holder` answers as `hold.lua` does.
fn hold(context: &Context, arguments: &[ValkeyString]) -> ValkeyResult {
    let [_, held, claims, answers, fingerprints, tables, ticket, holder] = arguments else {
        return Err(ValkeyError::WrongArity);
    };
    expect_distinct(&arguments[1..3])?;
    let (string, records) = (context.open_key_writable(held), context.open_key(claims));
    if string.key_type() != KeyType::String {
        return Err(NOT_A_STRING);
    }
    let of_ticket = |ticket: u64| match records.hash_get(&ticket.to_string()) {
        Ok(Some(record)) if !holder.is_empty() && record.starts_with(holder) => OWN,
        Ok(Some(_)) => TAKEN,
        _ => FREE,
    };
    let call = Call { fingerprints, tables, ticket: ticket.parse_unsigned_integer()? };
    let (mut answers, mut taken) = (answers.to_vec(), Vec::with_capacity(fingerprints.len()));
    let done = hold::hold(&mut string.as_string_dma()?, call, &mut answers, of_ticket, &mut taken);
    if !taken.is_empty() {
        let newest = &tables[tables.len() - TABLE_BYTES..];
        let replay: [&[u8]; 7] =
            [REPLAY_HOLD.as_bytes(), b"2", held, claims, &taken, newest, ticket];
        context.replicate("EVAL", &replay[..]);
    }
    done.ok_or(BAD_TABLES)?;
    let count = taken.len() / FINGERPRINT_BYTES;
    Ok(ValkeyValue::Array(vec![ValkeyValue::StringBuffer(answers), count.into()]))
}

/// A key that was opened twice would be two borrows of the same bytes.
fn expect_distinct(names: &[ValkeyString]) -> Result<(), ValkeyError> {
    let mut sorted: Vec<&[u8]> = names.iter().map(ValkeyString::as_slice).collect();
    sorted.sort_unstable();
    sorted.dedup();
    match names.len() {
        0 => Err(ValkeyError::WrongArity),
        count if count > sorted.len() => Err(ValkeyError::Str("ERR a key is named twice")),
        _ => Ok(()),
    }
}

type Command = fn(&Context, &[ValkeyString]) -> ValkeyResult;

/// A panic that reached the server would end it.
fn guarded(command: Command) -> impl Fn(&Context, Vec<ValkeyString>) -> ValkeyResult {
    move |context, arguments| {
        catch_unwind(AssertUnwindSafe(|| command(context, &arguments)))
            .unwrap_or(Err(ValkeyError::Str("ERR the maybeset module failed")))
    }
}

/// Valkey 9 moves a slot in one step only if every module says that it can. Redis gives that flag no
/// such meaning.
fn start(context: &Context, _: &[ValkeyString]) -> Status {
    if context.server_info("server").field("valkey_version").is_some() {
        context.set_module_options(ModuleOptions::from_bits_retain(HANDLES_SLOT_MIGRATION));
    }
    Status::Ok
}

#[allow(unsafe_code, missing_docs)] // The macro writes the entry points that the server calls.
mod entry {
    use valkey_module::alloc::ValkeyAlloc;

    use super::{absent, guarded, hold, put, start, test};

    valkey_module::valkey_module! {
        name: "maybeset",
        version: 1,
        allocator: (ValkeyAlloc, ValkeyAlloc),
        data_types: [],
        init: start,
        commands: [
            ["maybeset.test", guarded(test), "readonly", 2, -1, 1],
            ["maybeset.put", guarded(put), "write", 4, -1, 1],
            ["maybeset.absent", guarded(absent), "readonly", 3, -1, 1],
            ["maybeset.hold", guarded(hold), "write", 1, 2, 1],
        ],
    }
}
