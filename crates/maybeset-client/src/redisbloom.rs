//! Fetching a RedisBloom filter from a live server.
//!
//! A dump is no snapshot, so another filter may take the key's place between two chunks. The header shows
//! that only if the two differ in shape or count. But adds never clear a bit, so the chunks are read twice.

use maybeset::{Code, Error, Filter, Result};
use maybeset_foreign::redisbloom::Loader;
use maybeset_valkey::RedisBloomKey;

/// What [`fetch`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Fetched {
    /// It reports every key that RedisBloom held when the call began.
    pub filter: Filter,
    /// The keys that RedisBloom gained during the call. The filter may lack them.
    pub added_meanwhile: u64,
}

/// Whether the locator leads to a RedisBloom `BF` filter.
pub fn is_at(locator: &str) -> bool {
    RedisBloomKey::at(locator).and_then(|mut key| key.expect_filter()).is_ok()
}

/// Makes a filter that carries the RedisBloom filter at `redis://HOST:PORT/[DATABASE/]KEY`. It fails if that is
/// replaced or deleted meanwhile.
pub fn fetch(locator: &str) -> Result<Fetched> {
    let mut key = RedisBloomKey::at(locator)?;
    key.expect_filter()?;
    let mut loader =
        Loader::new(&header(&mut key)?).map_err(|error| match (error.code(), error) {
            (code, Error::Refused { reason, .. }) => {
                Error::refused(key.locator(), code, reason, None)
            }
            (_, error) => error,
        })?;
    loader.reserve()?;
    load_chunks(&mut key, &mut loader)?;
    load_chunks(&mut key, &mut loader)?;
    let added_meanwhile = loader.keys_added_by(&header(&mut key)?).ok_or_else(|| replaced(&key))?;
    Ok(Fetched { filter: loader.finish()?, added_meanwhile })
}

fn replaced(key: &RedisBloomKey) -> Error {
    let reason = "the filter was replaced or deleted while it was being read; copy it again";
    Error::refused(key.locator(), Code::Refused, reason, None)
}

fn header(key: &mut RedisBloomKey) -> Result<Vec<u8>> {
    Ok(key.scan_dump(0)?.ok_or_else(|| replaced(key))?.1)
}

/// Loads the layers that the header has. Any later one holds only keys that were added meanwhile.
fn load_chunks(key: &mut RedisBloomKey, loader: &mut Loader) -> Result<()> {
    let mut cursor = 1;
    while cursor < loader.last_cursor() {
        let (next, chunk) = key.scan_dump(cursor)?.ok_or_else(|| replaced(key))?;
        let fits = next == cursor + chunk.len() as u64 && loader.load(next, &chunk).is_ok();
        if !fits || loader.has_lost_bits() {
            return Err(replaced(key));
        }
        cursor = next;
    }
    Ok(())
}
