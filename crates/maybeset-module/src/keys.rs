//! The server's keys. Each change to one is replicated as the stock command that makes it.
//!
//! The crate's own keys have no sorted sets, and copy the name of a hash's field at each use.
#![allow(unsafe_code)]

use std::borrow::Borrow;
use std::ffi::{CStr, c_int};
use std::ops::Deref;
use std::ptr::{self, null_mut};
use std::sync::OnceLock;

use smallvec::SmallVec;
use valkey_module::{Context, ValkeyError, ValkeyResult, ValkeyString, raw};

/// Calls a function of the server, which has set all those that are used here before it runs a command.
macro_rules! api {
    ($name:ident($($argument:expr),*)) => {
        (raw::$name.expect("the server has this function"))($($argument),*)
    };
}

pub const STRING: isize = raw::REDISMODULE_KEYTYPE_STRING;
pub const HASH: isize = raw::REDISMODULE_KEYTYPE_HASH;
pub const SORTED_SET: isize = raw::REDISMODULE_KEYTYPE_ZSET;

/// The end of the list of fields in a call on a hash.
const END: *const raw::RedisModuleString = ptr::null();

/// Something for each key of a command. Allocations are the largest cost of a small call.
pub type Few<T> = SmallVec<[T; 6]>;

/// A text that is made once, and never freed.
pub struct Constant(&'static str, OnceLock<ValkeyString>);

// SAFETY: only commands use it, and the server runs one at a time.
unsafe impl Sync for Constant {}

impl Constant {
    pub const fn new(text: &'static str) -> Self {
        Self(text, OnceLock::new())
    }
}

impl Deref for Constant {
    type Target = ValkeyString;

    fn deref(&self) -> &ValkeyString {
        self.1.get_or_init(|| text(self.0))
    }
}

pub fn text(bytes: impl AsRef<[u8]>) -> ValkeyString {
    ValkeyString::create_from_slice(null_mut(), bytes.as_ref())
}

pub fn decimal(number: u64) -> ValkeyString {
    text(itoa::Buffer::new().format(number))
}

/// A key that is open, and that need not exist. No other `Key` may have its name meanwhile, as a change
/// through one would leave the other pointing at freed memory. A method for one type does nothing to a key of
/// another.
pub struct Key<'a> {
    pub context: &'a Context,
    pub name: &'a ValkeyString,
    /// It is null for a key that is only read and is not there.
    open: *mut raw::RedisModuleKey,
    is_writable: bool,
}

impl<'a> Key<'a> {
    /// Opens all the keys of a command. `kind` gives the type that each must have, if it exists.
    pub fn open_all(
        context: &'a Context,
        names: &'a [ValkeyString],
        is_writable: bool,
        kind: impl Fn(usize) -> isize,
    ) -> ValkeyResult<Few<Self>> {
        let mut sorted: Few<&[u8]> = names.iter().map(ValkeyString::as_slice).collect();
        sorted.sort_unstable();
        if sorted.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(ValkeyError::Str("ERR a key is named twice"));
        }
        let mode = raw::REDISMODULE_READ | if is_writable { raw::REDISMODULE_WRITE } else { 0 };
        let mut keys = Few::with_capacity(names.len());
        for (index, name) in names.iter().enumerate() {
            // SAFETY: the context and the name outlive the key, which borrows them.
            let open = unsafe { api!(RedisModule_OpenKey(context.ctx, name.inner, mode as c_int)) };
            if is_writable && open.is_null() {
                return Err(ValkeyError::Str("TRYAGAIN a key is in use"));
            }
            let key = Self { context, name, open, is_writable };
            if ![raw::REDISMODULE_KEYTYPE_EMPTY, kind(index)].contains(&key.kind()) {
                return Err(ValkeyError::WrongType);
            }
            keys.push(key);
        }
        Ok(keys)
    }

    fn kind(&self) -> isize {
        // SAFETY: the key is open or null, and the server takes both.
        unsafe { api!(RedisModule_KeyType(self.open)) as isize }
    }

    pub fn exists(&self) -> bool {
        self.kind() != raw::REDISMODULE_KEYTYPE_EMPTY
    }

    /// A string's bytes, a hash's fields or a set's members.
    pub fn len(&self) -> u64 {
        // SAFETY: the key is open or null, and the server takes both.
        unsafe { api!(RedisModule_ValueLength(self.open)) as u64 }
    }

    /// The key for a call that changes it, which is then never null.
    fn to_change(&self) -> *mut raw::RedisModuleKey {
        assert!(self.is_writable, "the key was opened to be read");
        self.open
    }

    fn replicate<'b>(
        &'b self,
        command: &CStr,
        arguments: impl IntoIterator<Item = &'b ValkeyString>,
    ) {
        replicate(self.context, command, [self.name].into_iter().chain(arguments));
    }

    pub fn unlink(&mut self) {
        if self.exists() {
            // SAFETY: the key is open, and nothing borrows its value.
            unsafe { api!(RedisModule_UnlinkKey(self.to_change())) };
            self.replicate(c"UNLINK", []);
        }
    }

    /// The time is in milliseconds since 1970.
    pub fn expire_at(&mut self, time: u64) {
        let time = time.min(i64::MAX as u64);
        // SAFETY: the key is open, and nothing borrows its value, which may move.
        unsafe { api!(RedisModule_SetAbsExpire(self.to_change(), time as i64)) };
        self.replicate(c"PEXPIREAT", [&decimal(time)]);
    }

    fn string(&mut self, mode: u32) -> Option<*mut [u8]> {
        (self.kind() == STRING).then(|| {
            let mut length = 0;
            // SAFETY: the key is open and holds a string.
            let start =
                unsafe { api!(RedisModule_StringDMA(self.open, &mut length, mode as c_int)) };
            ptr::slice_from_raw_parts_mut(start.cast(), length)
        })
    }

    pub fn bytes(&mut self) -> Option<&[u8]> {
        // SAFETY: the bytes stay where they are until the key is used again, which the borrow rules out.
        self.string(raw::REDISMODULE_READ).map(|bytes| unsafe { &*bytes })
    }

    /// The caller must replicate what it changes.
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        self.to_change();
        // SAFETY: the server has made the bytes this key's alone, and they stay where they are until the key
        // is used again, which the borrow rules out.
        self.string(raw::REDISMODULE_WRITE).map(|bytes| unsafe { &mut *bytes })
    }

    /// Pads a string with zeros until it has this length.
    pub fn lengthen(&mut self, length: u64) {
        if self.len() < length {
            // SAFETY: the key is open, and nothing borrows its value, which may move.
            unsafe { api!(RedisModule_StringTruncate(self.to_change(), length as usize)) };
            self.replicate(c"SETRANGE", [&decimal(length - 1), &text([0])]);
        }
    }

    pub fn field(&self, field: &ValkeyString) -> Option<ValkeyString> {
        let mut value: *mut raw::RedisModuleString = null_mut();
        if !self.open.is_null() {
            // SAFETY: the key is open, and the list is one field, the place for its value, and its end.
            unsafe { api!(RedisModule_HashGet(self.open, 0, field.inner, &raw mut value, END)) };
        }
        (!value.is_null()).then(|| ValkeyString::from_redis_module_string(self.context.ctx, value))
    }

    pub fn set_fields(&mut self, fields: &[[&ValkeyString; 2]]) {
        for [field, value] in fields {
            // SAFETY: the key is open, and the list is one field, its value, and its end.
            unsafe {
                api!(RedisModule_HashSet(self.to_change(), 0, field.inner, value.inner, END))
            };
        }
        self.replicate(c"HSET", fields.as_flattened().iter().copied());
    }

    pub fn remove_field(&mut self, field: &ValkeyString) {
        let delete = raw::REDISMODULE_HASH_DELETE;
        // SAFETY: the key is open, and the list is one field, the mark that deletes it, and its end.
        if unsafe { api!(RedisModule_HashSet(self.to_change(), 0, field.inner, delete, END)) } > 0 {
            self.replicate(c"HDEL", [field]);
        }
    }

    pub fn set_score(&mut self, member: &ValkeyString, score: u64) {
        // SAFETY: the key is open, and the flags may be null.
        unsafe {
            api!(RedisModule_ZsetAdd(self.to_change(), score as f64, member.inner, null_mut()))
        };
        self.replicate(c"ZADD", [&decimal(score), member]);
    }

    pub fn remove_member(&mut self, member: &ValkeyString) {
        // SAFETY: the key is open, and the place for the count may be null.
        unsafe { api!(RedisModule_ZsetRem(self.to_change(), member.inner, null_mut())) };
        self.replicate(c"ZREM", [member]);
    }

    /// The member with the highest score that is no more than `most`, and that score.
    pub fn highest_up_to(&mut self, most: f64) -> Option<(ValkeyString, f64)> {
        if self.kind() != SORTED_SET {
            return None;
        }
        let mut score = 0.0;
        // SAFETY: the key is open and holds a sorted set, which does not change before the range is stopped.
        let member = unsafe {
            api!(RedisModule_ZsetLastInScoreRange(self.open, f64::NEG_INFINITY, most, 0, 0));
            let member = api!(RedisModule_ZsetRangeCurrentElement(self.open, &mut score));
            api!(RedisModule_ZsetRangeStop(self.open));
            member
        };
        let owned = || ValkeyString::from_redis_module_string(self.context.ctx, member);
        (!member.is_null()).then(|| (owned(), score))
    }
}

impl Drop for Key<'_> {
    fn drop(&mut self) {
        // SAFETY: the key is open or null, and is not used again.
        unsafe { api!(RedisModule_CloseKey(self.open)) };
    }
}

fn replicate<'a>(
    context: &Context,
    command: &CStr,
    arguments: impl Iterator<Item = &'a ValkeyString>,
) {
    let all: SmallVec<[_; 8]> = arguments.map(|argument| argument.inner).collect();
    let (command, format) = (command.as_ptr(), c"v".as_ptr());
    // SAFETY: the format stands for an array of strings and its length. The server takes its own share of each.
    unsafe { api!(RedisModule_Replicate(context.ctx, command, format, all.as_ptr(), all.len())) };
}

/// Has replicas and the append-only file run a script, for changes that were made to strings in place.
pub fn replay<'a>(
    script: &ValkeyString,
    keys: &[impl Borrow<Key<'a>>],
    arguments: &[&ValkeyString],
) {
    let Some(first) = keys.first() else { return };
    let (count, names) = (decimal(keys.len() as u64), keys.iter().map(|key| key.borrow().name));
    let all = [script, &count].into_iter().chain(names).chain(arguments.iter().copied());
    replicate(first.borrow().context, c"EVAL", all);
}
