//! The Lua scripts. Each may be run twice with the same outcome, so any call can be sent again.

use std::sync::LazyLock;

/// Joins files into one script. With `allow-oom`, it runs even on a server that is at its limit.
macro_rules! script {
    ($flags:literal: $($file:literal),+) => {
        concat!("#!lua", $flags, "\n", $(include_str!($file)),+)
    };
}

/// A script that runs often enough to be called by its hash.
pub(crate) struct Loaded {
    pub(crate) text: &'static str,
    pub(crate) hash: String,
}

fn loaded(text: &'static str) -> Loaded {
    Loaded { text, hash: redis::Script::new(text).get_hash().into() }
}

/// Setting bits takes no memory, so a server at its limit goes on taking keys.
pub(crate) static PUT: LazyLock<Loaded> = LazyLock::new(|| {
    loaded(script!(" flags=allow-oom":
        "clock.lua", "set.lua", "hold.lua", "claims.lua", "call.lua", "put.lua"))
});
pub(crate) static CLAIM: LazyLock<Loaded> = LazyLock::new(|| {
    loaded(script!("": "clock.lua", "hold.lua", "claims.lua", "call.lua", "claim.lua"))
});
pub(crate) static RENEW: LazyLock<Loaded> =
    LazyLock::new(|| loaded(script!(" flags=allow-oom": "clock.lua", "claims.lua", "renew.lua")));
pub(crate) static GUARD: LazyLock<Loaded> =
    LazyLock::new(|| loaded(script!(" flags=allow-oom": "clock.lua", "rebuild.lua", "guard.lua")));
pub(crate) static TURN: LazyLock<Loaded> = LazyLock::new(|| loaded(include_str!("turn.lua")));
pub(crate) static ALL_LOADED: [&LazyLock<Loaded>; 5] = [&PUT, &CLAIM, &RENEW, &GUARD, &TURN];

pub(crate) const SWITCH: &str =
    script!(" flags=allow-oom": "clock.lua", "rebuild.lua", "switch.lua");
pub(crate) const GROW: &str = include_str!("grow.lua");
pub(crate) const LEASE: &str = include_str!("lease.lua");
pub(crate) const KEEP: &str = include_str!("keep.lua");
pub(crate) const ABANDON: &str = include_str!("abandon.lua");
pub(crate) const DROP: &str = include_str!("drop.lua");
pub(crate) const SWAP: &str = include_str!("swap.lua");
