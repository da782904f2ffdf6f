//! Asking a server for the dump of a RedisBloom filter.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use maybeset::{Code, Error, Result};
use redis::Value;

use crate::locator::Locator;
use crate::nodes::Nodes;
use crate::request::Request;
use crate::slots::slot_of_key;

/// What `TYPE` says of a RedisBloom `BF` filter.
const BLOOM_TYPE: &str = "MBbloom--";

/// A key on a server or a cluster that is to hold a RedisBloom filter. It is only ever read.
pub struct RedisBloomKey {
    nodes: Nodes,
    key: Vec<u8>,
}

impl RedisBloomKey {
    /// The key that ends a locator like those of [`ValkeyFilter::at`](crate::ValkeyFilter::at). It may be any
    /// bytes, with `%` escapes. This sends nothing.
    pub fn at(locator: &str) -> Result<Self> {
        let (locator, key) = Locator::parse_with_any_key(locator)?;
        Ok(Self { nodes: Nodes::new(Arc::new(locator), Arc::default()), key })
    }

    /// The locator that it was made with, without its password.
    pub fn locator(&self) -> &str {
        &self.nodes.locator.shown
    }

    fn request(&self, command: &str) -> Request {
        Request::at(slot_of_key(&self.key), command).arg(&self.key)
    }

    /// Fails, and says what the key holds, unless that is a RedisBloom `BF` filter.
    pub fn expect_filter(&mut self) -> Result<()> {
        let kind: String = self.nodes.ask_one(self.request("TYPE"))?;
        let reason = match &*kind {
            BLOOM_TYPE => return Ok(()),
            "none" => {
                let missing = io::Error::new(ErrorKind::NotFound, "no such key");
                return Err(self.nodes.locator.failed("open", missing));
            }
            "MBbloomCF" => {
                "it is a RedisBloom cuckoo filter (CF), which cannot be moved; add its keys again"
                    .into()
            }
            "bloomfltr" => {
                "it is a filter of valkey-bloom, which gives no dump; add its keys again".into()
            }
            kind => format!("the key has the type {kind}, and is not a RedisBloom filter"),
        };
        Err(Error::refused(self.locator(), Code::Unsupported, reason, None))
    }

    /// The reply to `BF.SCANDUMP`, or `None` if the key no longer holds a filter.
    pub fn scan_dump(&mut self, cursor: u64) -> Result<Option<(u64, Vec<u8>)>> {
        let request = self.request("BF.SCANDUMP").arg(cursor);
        let reply = self.nodes.exchange(&[request])?.pop().unwrap_or_default();
        let unexpected =
            || self.nodes.locator.refused("its reply to BF.SCANDUMP is not RedisBloom's");
        match reply {
            Value::ServerError(error)
                if error.code() == "WRONGTYPE" || error.details() == Some("not found") =>
            {
                Ok(None)
            }
            refusal @ Value::ServerError(_) => self.nodes.read(refusal),
            Value::Array(pair) => match <[Value; 2]>::try_from(pair) {
                Ok([Value::Int(cursor @ 0..), Value::BulkString(bytes)]) => {
                    Ok(Some((cursor as u64, bytes)))
                }
                _ => Err(unexpected()),
            },
            _ => Err(unexpected()),
        }
    }
}

impl std::fmt::Debug for RedisBloomKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("RedisBloomKey").field(&self.locator()).finish()
    }
}
