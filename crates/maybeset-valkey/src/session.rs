//! One caller's connections, and what it knows of the filter.

use std::sync::Arc;
use std::time::{Duration, Instant};

use maybeset::integration::sharded::random_id;
use maybeset::{Error, Kind, Result};
use redis::{FromRedisValue, ToRedisArgs, Value};

use crate::history::{SERVERS, Verdict};
use crate::locator::Locator;
use crate::nodes::{KnownNodes, Nodes};
use crate::request::{KeyName, Request};
use crate::scripts;
use crate::shard::{LAYERS, Shard};
use crate::version::{
    CURRENT, IndexedLayer, LENGTHS, NOTES, REBUILD, Rebuild, VERSION, Version, read_notes,
};

/// How soon a module that was loaded is noticed. One that was unloaded is noticed at once.
const LOOK_FOR_MODULE: Duration = Duration::from_secs(5);

/// The most probes in one command, which keep a server without the module busy for some 40 ms.
pub(crate) const MOST_PROBES: usize = 4096;

/// Why work on a version stopped.
pub(crate) enum Abort {
    /// It is no longer the current one, and the work must start again.
    Replaced,
    Error(Error),
}

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(crate) struct Session {
    pub(crate) nodes: Nodes,
    pub(crate) locator: Arc<Locator>,
    pub(crate) meta: KeyName,
    /// This id and a call's number name that call on the server, so that it can recognise a repeat.
    pub(crate) id: String,
    pub(crate) calls: u64,
    /// Keys were sent to be stored, and their answers never came.
    pub(crate) in_doubt: bool,
    /// A filter that has expired counts as deleted, as it does for a server.
    honours_expiry: bool,
    version: Option<Arc<Version>>,
    /// The work in hand has not yet been seen to be on the current version.
    unchecked: bool,
    /// The lengths of the entries, as of that check.
    pub(crate) lengths: u64,
    /// The text of the filter's history, as of that check.
    pub(crate) history: String,
    pub(crate) verdict: Option<Verdict>,
    /// The rebuild that was running then.
    pub(crate) rebuild: Option<Rebuild>,
    /// When a shard last said that it has claims, which an insert must then be checked against.
    pub(crate) met_claims: Option<Instant>,
    shards: Vec<Option<Shard>>,
    /// Whether every primary has the module, and when that was asked.
    module: Option<(bool, Instant)>,
}

impl Session {
    pub(crate) fn new(locator: &Arc<Locator>, known: &Arc<KnownNodes>) -> Result<Self> {
        Ok(Self {
            nodes: Nodes::new(locator.clone(), known.clone()),
            locator: locator.clone(),
            meta: KeyName::new(locator.key()),
            id: random_id()?,
            calls: 0,
            in_doubt: false,
            honours_expiry: known.is_served(),
            version: None,
            unchecked: true,
            lengths: 0,
            history: String::new(),
            verdict: None,
            rebuild: None,
            met_claims: None,
            shards: Vec::new(),
            module: None,
        })
    }

    /// The id of the current version, if there is a filter.
    pub(crate) fn current(&mut self) -> Result<Option<String>> {
        let request = Request::read("HMGET", &self.meta).arg(CURRENT).arg(SERVERS);
        let (id, history): (_, Option<String>) = self.nodes.ask_one(request)?;
        self.take_history(history.unwrap_or_default());
        Ok(id)
    }

    pub(crate) fn has_expired(&mut self, id: &str) -> Result<bool> {
        let request = Request::read("HGET", &self.meta).arg(format!("{NOTES}{id}"));
        Ok(read_notes(self.nodes.ask_one(request)?).has_expired())
    }

    fn load(&mut self) -> Result<Arc<Version>> {
        let mut missing = None;
        loop {
            let id = self.current()?.ok_or_else(|| self.locator.not_found())?;
            if missing.as_ref() == Some(&id) {
                return Err(self.locator.damaged("its settings are missing"));
            }
            if self.honours_expiry && self.has_expired(&id)? {
                return Err(self.locator.not_found());
            }
            let request = Request::read("HGET", &self.meta).arg(format!("{VERSION}{id}"));
            if let Some(record) = self.nodes.ask_one::<Option<Vec<u8>>>(request)? {
                let version = Arc::new(Version::from_record(&self.locator, &id, &record)?);
                (self.shards, self.verdict) = (vec![None; version.states.len()], None);
                return Ok(self.version.insert(version).clone());
            }
            missing = Some(id);
        }
    }

    /// Whether the filter's rule has features, as far as this session knows. Work on it checks that.
    pub(crate) fn has_features(&mut self) -> Result<bool> {
        Ok(self.version.clone().map_or_else(|| self.load(), Ok)?.spec.hasher().has_features())
    }

    /// Lets work be done on a version that is not yet current. The next call loads the current one again.
    pub(crate) fn turn_to_staged(&mut self, staged: &Version) {
        (self.version, self.unchecked) = (None, false);
        self.shards = vec![None; staged.states.len()];
    }

    /// Does `work` on a version that was the current one at some time during the call.
    pub(crate) fn on_current<T>(
        &mut self,
        mut work: impl FnMut(&mut Self, &Version) -> Result<T, Abort>,
    ) -> Result<T> {
        loop {
            let version = self.version.clone().map_or_else(|| self.load(), Ok)?;
            self.unchecked = true;
            let writes_sent = self.nodes.writes_sent;
            // Keys that an old version refuses may suit the current one.
            let result = match work(self, &version) {
                Err(Abort::Error(error @ Error::Io { .. })) => return Err(error),
                result => self.check().and(result),
            };
            // A call that fails may have stored some of its keys, which are then acknowledged too.
            let result = match result {
                Err(Abort::Replaced) => result,
                _ if self.nodes.writes_sent > writes_sent => {
                    let recorded = self.record_servers(&version);
                    result.and_then(|value| recorded.map(|()| value))
                }
                _ => result.and_then(|value| self.may_have_lost_writes(&version).map(|_| value)),
            };
            match result {
                Ok(value) => return Ok(value),
                Err(Abort::Replaced) => self.version = None,
                Err(Abort::Error(error)) => return Err(error),
            }
        }
    }

    /// Exchanges requests about the version in hand. The first round also checks that it is current.
    pub(crate) fn round(&mut self, mut requests: Vec<Request>) -> Result<Vec<Value>, Abort> {
        if !self.unchecked {
            return Ok(self.nodes.exchange(&requests)?);
        }
        type Text = Option<String>;
        let known = self.version.as_ref().map_or("", |version| &version.id);
        let fields =
            Request::read("HMGET", &self.meta).arg(CURRENT).arg(LENGTHS).arg(SERVERS).arg(REBUILD);
        requests.push(fields.arg(format!("{NOTES}{known}")));
        let mut replies = self.nodes.exchange(&requests)?;
        let (id, lengths, history, rebuild, notes): (
            Text,
            Option<u64>,
            Text,
            Option<Vec<u8>>,
            Text,
        ) = self.nodes.read(replies.pop().unwrap_or_default())?;
        self.unchecked = false;
        let has_expired = self.honours_expiry && read_notes(notes).has_expired();
        if has_expired || id.as_ref() != self.version.as_ref().map(|version| &version.id) {
            return Err(Abort::Replaced);
        }
        self.lengths = lengths.ok_or_else(|| self.locator.damaged("its metadata is incomplete"))?;
        self.take_history(history.unwrap_or_default());
        self.rebuild = rebuild.as_deref().and_then(Rebuild::read);
        Ok(replies)
    }

    /// Checks that the version is still current, unless a round has done so already.
    pub(crate) fn check(&mut self) -> Result<(), Abort> {
        self.round(Vec::new()).map(drop)
    }

    pub(crate) fn check_again(&mut self) -> Result<(), Abort> {
        self.unchecked = true;
        self.check()
    }

    /// Changes a field of the metadata if it is still `old`, and gives it as it is then.
    pub(crate) fn swap_field<T: FromRedisValue + ToRedisArgs>(
        &mut self,
        version: &Version,
        field: &str,
        old: T,
        new: &T,
    ) -> Result<T, Abort> {
        let request = Request::script(scripts::SWAP, &self.meta, &[]).arg(&version.id).arg(field);
        self.nodes.ask_one::<Option<T>>(request.arg(old).arg(new))?.ok_or(Abort::Replaced)
    }

    /// A shard that [`Self::read_shards`] has been asked for.
    pub(crate) fn shard(&self, shard: usize) -> &Shard {
        self.shards[shard].as_ref().expect("shards are read before they are used")
    }

    /// Reads the state of those shards that have not been seen yet, or of all if `refresh`.
    pub(crate) fn read_shards(
        &mut self,
        version: &Version,
        shards: impl Iterator<Item = usize>,
        refresh: bool,
    ) -> Result<(), Abort> {
        let shards: Vec<usize> =
            shards.filter(|&shard| refresh || self.shards[shard].is_none()).collect();
        if shards.is_empty() {
            return Ok(());
        }
        let is_window = version.spec.kind() == Kind::Window;
        let requests = shards.iter().map(|&shard| &version.states[shard]).flat_map(|state| {
            let time = is_window.then(|| Request::at(state.slot, "TIME"));
            [Request::read("HGET", state).arg(LAYERS)].into_iter().chain(time)
        });
        let mut replies = self.round(requests.collect())?.into_iter();
        for shard in shards {
            let listed: Option<Vec<u8>> = self.nodes.read(replies.next().unwrap_or_default())?;
            let time = is_window
                .then(|| self.nodes.read(replies.next().unwrap_or_default()))
                .transpose()?;
            let time = time.map_or(0, |(seconds, micros): (u64, u64)| {
                seconds.saturating_mul(1000) + micros / 1000
            });
            let state = &version.states[shard];
            let Some(listed) = listed else { return Err(self.missing(state)) };
            let read = Shard::read(&version.spec, listed, time);
            self.shards[shard] = Some(read.ok_or_else(|| {
                self.locator.damaged(format!("the key {} makes no sense", state.text))
            })?);
        }
        Ok(())
    }

    /// The failure for a key that is gone: its version was replaced, or else the filter is damaged.
    fn missing(&mut self, key: &KeyName) -> Abort {
        self.check_again().err().unwrap_or_else(|| {
            let detail = format!(
                "the key {} is missing or cut short, as if it was evicted or deleted",
                key.text
            );
            self.locator.damaged(detail).into()
        })
    }

    /// Handles a string that was not there. That is damage, unless the shard's layer has expired.
    pub(crate) fn expect_expired(
        &mut self,
        version: &Version,
        shard: usize,
        indexed: IndexedLayer,
    ) -> Result<(), Abort> {
        self.read_shards(version, [shard].into_iter(), true)?;
        if !self.shard(shard).live(&version.spec).any(|live| live == indexed) {
            return Ok(());
        }
        let strings: Vec<_> = version.strings(shard, &indexed).collect();
        let requests: Vec<_> =
            strings.iter().map(|(name, _)| Request::read("STRLEN", name)).collect();
        let lengths: Vec<u64> = self.nodes.ask(&requests)?;
        let wrong = strings.iter().zip(lengths).find(|((_, length), found)| length != found);
        Err(self.missing(wrong.map_or(&strings[0].0, |((name, _), _)| name)))
    }

    /// Whether to use the module. A server that will not say has none.
    pub(crate) fn has_module(&mut self) -> Result<bool> {
        if let Some((has, asked)) = self.module
            && asked.elapsed() < LOOK_FOR_MODULE
        {
            return Ok(has);
        }
        let ask =
            |slots: &Vec<u16>| Request::at(slots[0], "COMMAND").arg("INFO").arg("maybeset.add");
        let requests: Vec<_> = self.nodes.primaries()?.iter().map(ask).collect();
        let has = self
            .nodes
            .exchange(&requests)?
            .iter()
            .all(|reply| matches!(reply.as_sequence(), Some([Value::Array(_)])));
        self.module = Some((has, Instant::now()));
        Ok(has)
    }

    pub(crate) fn do_without_module(&mut self) {
        self.module = Some((false, Instant::now()));
    }
}
