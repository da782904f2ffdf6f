//! One command, with the slot that decides where it goes.

use redis::{Cmd, ToRedisArgs, Value};

use crate::scripts::Loaded;
use crate::slots::slot_of_key;

/// A key's name, and its slot.
#[derive(Clone)]
pub(crate) struct KeyName {
    pub(crate) text: String,
    pub(crate) slot: u16,
}

impl KeyName {
    pub(crate) fn new(text: String) -> Self {
        Self { slot: slot_of_key(text.as_bytes()), text }
    }
}

/// Whether a reply says that the server lacks the command, or that the user may not run it.
pub(crate) fn is_unavailable(reply: &Value) -> bool {
    let Value::ServerError(error) = reply else { return false };
    error.code() == "NOPERM"
        || error.details().is_some_and(|why| why.starts_with("unknown command"))
}

pub(crate) struct Request {
    pub(crate) slot: u16,
    pub(crate) command: Cmd,
    /// Its reply counts only once the replicas that the locator asks for have it.
    pub(crate) writes: bool,
}

impl Request {
    /// For the node that has this slot.
    pub(crate) fn at(slot: u16, command: &str) -> Self {
        Self { slot, command: redis::cmd(command), writes: false }
    }

    pub(crate) fn read(command: &str, key: &KeyName) -> Self {
        Self::at(key.slot, command).arg(&key.text)
    }

    pub(crate) fn write(command: &str, key: &KeyName) -> Self {
        Self { writes: true, ..Self::read(command, key) }
    }

    /// Runs a script on keys of one slot.
    pub(crate) fn script(script: &str, first: &KeyName, others: &[KeyName]) -> Self {
        Self::script_by("EVAL", script, first, others)
    }

    pub(crate) fn loaded(script: &Loaded, first: &KeyName, others: &[KeyName]) -> Self {
        Self::script_by("EVALSHA", &script.hash, first, others)
    }

    fn script_by(command: &str, script: &str, first: &KeyName, others: &[KeyName]) -> Self {
        let request = Self { writes: true, ..Self::at(first.slot, command) };
        request.arg(script).arg(1 + others.len()).arg(&first.text).keys(others)
    }

    pub(crate) fn arg(mut self, argument: impl ToRedisArgs) -> Self {
        self.command.arg(argument);
        self
    }

    pub(crate) fn keys(self, keys: &[KeyName]) -> Self {
        keys.iter().fold(self, |request, key| request.arg(&key.text))
    }
}
