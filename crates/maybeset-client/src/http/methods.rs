//! The shared traits for a filter on an HTTP server.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use maybeset::prelude::*;
use maybeset::{Error, Estimate, Hasher, Info, Key, Result};
use serde_json::json;
use ureq::http::Method;

use super::{Http, NO_HASHER};

impl Http {
    fn report(&self) -> Result<(Info, Estimate)> {
        let fields = self.connection.json(Method::GET, "", None)?;
        fields.as_object().and_then(Info::from_json).ok_or_else(|| self.connection.strange())
    }

    fn numbers<K: Key>(&self, call: &str, keys: &[K]) -> Result<Vec<u32>> {
        let mut numbers = Vec::new();
        self.ask(call, keys, &mut numbers).map(|()| numbers)
    }

    fn tell_time(&self, field: &str, value: Duration) -> Result<()> {
        self.connection
            .json(Method::POST, "/time", Some(json!({ field: value.as_secs_f64() })))
            .map(drop)
    }
}

impl maybeset::Sealed for Http {}

impl Query for Http {
    fn contains(&self, key: impl Key) -> Result<bool> {
        Ok(self.contains_many(&[key])?[0])
    }

    fn contains_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        Ok(self.numbers("/check", keys)?.into_iter().map(|number| number != 0).collect())
    }

    fn info(&self) -> Result<Info> {
        Ok(self.report()?.0)
    }

    /// The server's quick estimate.
    fn estimate(&self) -> Result<Estimate> {
        self.quick_estimate()
    }

    fn quick_estimate(&self) -> Result<Estimate> {
        Ok(self.report()?.1)
    }

    fn hasher(&self) -> Result<Hasher> {
        Err(Error::refused(self.locator(), "unsupported", NO_HASHER.into(), None))
    }

    fn empty_like(&self) -> Result<Filter> {
        self.download()?.empty_like()
    }

    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.download()?.save(path)
    }

    fn save_new(&self, path: impl AsRef<Path>) -> Result<()> {
        self.download()?.save_new(path)
    }

    fn write_to(&self, mut writer: impl Write) -> Result<()> {
        let body = self.connection.send(self.connection.request(Method::GET, "/snapshot"), ())?;
        let copied = std::io::copy(&mut body.into_reader(), &mut writer);
        copied.map(drop).map_err(|error| self.connection.failed("download", error))
    }
}

impl Insert for Http {
    fn insert(&self, key: impl Key) -> Result<bool> {
        Ok(self.insert_many(&[key])?[0])
    }

    fn insert_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.change("/add", keys)
    }

    fn insert_if_absent(&self, key: impl Key) -> Result<bool> {
        Ok(self.insert_many_if_absent(&[key])?[0])
    }

    fn insert_many_if_absent<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.change("/add-if-absent", keys)
    }

    fn clear(&self) -> Result<()> {
        self.connection.json(Method::POST, "/clear", Some(json!({}))).map(drop)
    }
}

impl Remove for Http {
    fn remove_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.change("/remove", keys)
    }
}

impl Count for Http {
    fn count_many<K: Key>(&self, keys: &[K]) -> Result<Vec<u32>> {
        self.numbers("/count", keys)
    }
}

impl Expire for Http {
    fn advance_to(&self, time: SystemTime) -> Result<()> {
        let before_1970 = |_| Error::Invalid {
            name: "time",
            value: format!("{time:?}"),
            expected: "1970 or later".into(),
        };
        self.tell_time("time", time.duration_since(UNIX_EPOCH).map_err(before_1970)?)
    }

    fn set_max_jump(&self, limit: Duration) -> Result<()> {
        self.tell_time("max_jump", limit)
    }
}
