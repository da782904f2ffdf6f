//! The Lua scripts. Each may be run twice with the same outcome, so any call can be sent again.

use std::sync::LazyLock;

/// Setting bits takes no memory, so a server at its limit goes on taking keys.
pub(crate) const PUT: &str =
    concat!("#!lua flags=allow-oom\n", include_str!("set.lua"), include_str!("put.lua"));
pub(crate) const GROW: &str = include_str!("grow.lua");
pub(crate) const LEASE: &str = include_str!("lease.lua");
pub(crate) const KEEP: &str = include_str!("keep.lua");
pub(crate) const SWITCH: &str = include_str!("switch.lua");
pub(crate) const ABANDON: &str = include_str!("abandon.lua");
pub(crate) const DROP: &str = include_str!("drop.lua");
pub(crate) const SWAP: &str = include_str!("swap.lua");

/// Those that run often enough to be called by their hashes.
pub(crate) const CALLED_BY_HASH: [&str; 1] = [PUT];
pub(crate) static PUT_HASH: LazyLock<String> =
    LazyLock::new(|| redis::Script::new(PUT).get_hash().into());
