//! A RedisBloom filter as the source of a copy: a dump in a file, or a key on a server.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use maybeset::{Code, Error, Handle};
use maybeset_client::ValkeyFilter;

use super::locating::is_remote;
use super::passwords;
use crate::messages;

fn locator(name: &Path) -> Option<String> {
    name.to_str().filter(|name| ValkeyFilter::is_locator(name)).map(passwords::restore)
}

/// A filter in memory that carries it.
pub fn load(name: &Path) -> Result<Handle> {
    let Some(locator) = locator(name) else {
        ensure!(
            !is_remote(name)?,
            "{}: --format redisbloom is for a file or a redis:// locator",
            name.display()
        );
        return Ok(Handle::new(maybeset_foreign::redisbloom::read(name)?));
    };
    let fetched = maybeset_client::redisbloom::fetch(&locator)?;
    if fetched.added_meanwhile > 0 {
        messages::say(format_args!(
            "warning: {}: it gained {} keys while it was being read, which the copy may lack; stop \
             its writers and copy it again, or add the recent keys to the copy",
            name.display(),
            fetched.added_meanwhile
        ));
    }
    Ok(Handle::new(fetched.filter))
}

/// The error for a filter that could not be opened, or a better one if it is RedisBloom's.
pub fn explain(name: &Path, error: anyhow::Error) -> anyhow::Error {
    let code = error.downcast_ref().map(Error::code);
    let is_redisbloom = matches!(code, Some(Code::NotFound | Code::Invalid))
        && locator(name).is_some_and(|locator| maybeset_client::redisbloom::is_at(&locator));
    match is_redisbloom {
        true => anyhow!("{}: it is a RedisBloom filter; give --format redisbloom", name.display()),
        false => error,
    }
}
