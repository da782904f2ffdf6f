//! A server module that looks up, stores and claims the keys of a filter on Valkey or Redis, in place of the
//! client's scripts.
//!
//! It adds no type and keeps no state, and its changes are replicated as stock commands and scripts. So it
//! can be loaded or unloaded at any time, on any node.
// Its allocator is the server's, so it cannot run in a test harness. maybeset-valkey's tests load it.
#![cfg(not(test))]

mod bits;
mod call;
mod claims;
mod keys;
mod shard;
mod tables;

use std::panic::{AssertUnwindSafe, catch_unwind};

use keys::{HASH, Key, STRING};
use tables::{FREE, Table, Tables};
use valkey_module::raw::{
    ModuleOptions, VALKEYMODULE_OPTIONS_HANDLE_ATOMIC_SLOT_MIGRATION,
    VALKEYMODULE_OPTIONS_SKIP_COMMAND_VALIDATION,
};
use valkey_module::{Context, Status, ValkeyError, ValkeyResult, ValkeyString, ValkeyValue};

/// Valkey 9 moves a slot in one step only if every module says that it can. The second flag spares it looking up
/// each command that is replicated. The crate names them only when it is built for Valkey 9 alone.
const VALKEY_OPTIONS: u32 = VALKEYMODULE_OPTIONS_HANDLE_ATOMIC_SLOT_MIGRATION
    | VALKEYMODULE_OPTIONS_SKIP_COMMAND_VALIDATION;

const BAD_PROBES: ValkeyError =
    ValkeyError::Str("ERR a string is missing, or the probes do not fit the strings");

/// `MAYBESET.TEST probes string...` answers `1` or `0` for each probe.
fn test(context: &Context, arguments: &[ValkeyString]) -> ValkeyResult {
    let [_, probes, names @ ..] = arguments else { return Err(ValkeyError::WrongArity) };
    let mut strings = Key::open_all(context, names, false, |_| STRING)?;
    bits::test(&mut strings, probes).map(ValkeyValue::StringBuffer).ok_or(BAD_PROBES)
}

/// `MAYBESET.ADD call probes layers fill receipt key...` answers as `put.lua` does.
fn add(context: &Context, arguments: &[ValkeyString]) -> ValkeyResult {
    shard::run(context, arguments, false)
}

/// `MAYBESET.CLAIM call probes layers fill receipt key...` answers as `claim.lua` does.
fn claim(context: &Context, arguments: &[ValkeyString]) -> ValkeyResult {
    shard::run(context, arguments, true)
}

/// `MAYBESET.PUT probes per_key room string...` answers as `set.lua` does. It is for the script that a replica
/// is sent.
fn put(context: &Context, arguments: &[ValkeyString]) -> ValkeyResult {
    let [_, probes, per_key, room, names @ ..] = arguments else {
        return Err(ValkeyError::WrongArity);
    };
    let (per_key, room) = (per_key.parse_unsigned_integer()?, room.parse_unsigned_integer()?);
    let mut strings = Key::open_all(context, names, true, |_| STRING)?;
    let (answers, count) =
        bits::set(&mut strings, probes, per_key as usize, room).ok_or(BAD_PROBES)?;
    Ok(ValkeyValue::Array(vec![ValkeyValue::StringBuffer(answers), (count as i64).into()]))
}

/// `MAYBESET.HOLD held claims fingerprints table ticket` puts keys in a table, and answers 1. It is for the
/// script that a replica is sent, whose keys are known to be free.
fn hold(context: &Context, arguments: &[ValkeyString]) -> ValkeyResult {
    let [_, _, _, fingerprints, table, ticket] = arguments else {
        return Err(ValkeyError::WrongArity);
    };
    let ((fingerprints, []), Some((table, []))) = (fingerprints.as_chunks(), Table::read(table))
    else {
        return Err(ValkeyError::Str("ERR the keys or the table make no sense"));
    };
    let tables = Tables { next_ticket: ticket.parse_unsigned_integer()?, list: vec![table] };
    let mut keys = Key::open_all(context, &arguments[1..3], true, |index| [STRING, HASH][index])?;
    let [held, claims] = &mut keys[..] else { return Err(ValkeyError::WrongArity) };
    let answers = &mut vec![FREE; fingerprints.len()];
    claims::take([held, claims], &tables, (fingerprints, answers), |_, _| FREE)?;
    Ok(ValkeyValue::Integer(1))
}

type Command = fn(&Context, &[ValkeyString]) -> ValkeyResult;

/// A panic that reached the server would end it.
fn guarded(command: Command) -> impl Fn(&Context, Vec<ValkeyString>) -> ValkeyResult {
    move |context, arguments| {
        catch_unwind(AssertUnwindSafe(|| command(context, &arguments)))
            .unwrap_or(Err(ValkeyError::Str("ERR the maybeset module failed")))
    }
}

/// Redis gives the flags in [`VALKEY_OPTIONS`] no such meaning.
fn start(context: &Context, _: &[ValkeyString]) -> Status {
    if context.server_info("server").field("valkey_version").is_some() {
        context.set_module_options(ModuleOptions::from_bits_retain(VALKEY_OPTIONS as i32));
    }
    Status::Ok
}

#[allow(unsafe_code, missing_docs)] // The macro writes the entry points that the server calls.
mod entry {
    use valkey_module::alloc::ValkeyAlloc;

    use super::{add, claim, guarded, hold, put, start, test};

    valkey_module::valkey_module! {
        name: "maybeset",
        version: 1,
        allocator: (ValkeyAlloc, ValkeyAlloc),
        data_types: [],
        init: start,
        commands: [
            ["maybeset.test", guarded(test), "readonly", 2, -1, 1],
            ["maybeset.add", guarded(add), "write", 6, -1, 1],
            ["maybeset.claim", guarded(claim), "write deny-oom", 6, -1, 1],
            ["maybeset.put", guarded(put), "write", 4, -1, 1],
            ["maybeset.hold", guarded(hold), "write", 1, 2, 1],
        ],
    }
}
