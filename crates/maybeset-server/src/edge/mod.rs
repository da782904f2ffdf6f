//! An edge copy's knowledge of how old each of its filters is.
//!
//! That is kept in a file in the folder, so that a copy can restart while its origin is away. The file
//! also marks the folder as one whose filters may be replaced and deleted.

mod sync;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arc_swap::ArcSwap;
use axum::http::{HeaderValue, Uri};
use maybeset::Query;
use serde_json::{Map, Value, json};
pub use sync::follow;

use crate::folder::Folder;
use crate::name::Name;
use crate::refusal::{Code, Refusal, Result};
use crate::{Follow, access};

const RECORD: &str = ".edge.json";

/// The last time that a filter was found equal to the origin's.
pub struct Synced {
    /// The origin's version, which the copy's answers carry, and the state of its breaker.
    pub version: HeaderValue,
    pub degraded: bool,
    /// The version in the copy's own file, which shows whether something else has changed that.
    local: Option<u64>,
    at: SystemTime,
}

impl Synced {
    /// It goes by the wall clock, which counts a restart or a suspension. A clock that was set back
    /// makes the copy older, never younger.
    pub fn age(&self) -> Duration {
        let age = self.at.elapsed().unwrap_or_else(|ahead| ahead.duration());
        Duration::from_millis(age.as_millis() as u64)
    }

    fn is_of_the_file(&self, folder: &Folder, name: &Name) -> bool {
        local_version(folder, name).is_ok_and(|version| version == self.local)
    }

    fn to_json(&self) -> Value {
        let at = self.at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        let version = self.version.to_str().ok();
        json!({"version": version, "degraded": self.degraded, "local": self.local, "at": at})
    }

    fn from_json(fields: &Value) -> Option<Self> {
        Some(Self {
            version: fields["version"].as_str()?.try_into().ok()?,
            degraded: fields["degraded"].as_bool()?,
            local: fields["local"].as_u64(),
            at: UNIX_EPOCH.checked_add(Duration::from_millis(fields["at"].as_u64()?))?,
        })
    }
}

#[derive(Clone, Default)]
struct Known {
    /// Each filter that should be here, with its last sync if it has had one.
    filters: BTreeMap<Name, Option<Arc<Synced>>>,
    /// Whether the origin has said which those are.
    listed: bool,
}

pub struct Edge {
    follow: Follow,
    only: Vec<Name>,
    record: PathBuf,
    known: ArcSwap<Known>,
    pub failures: AtomicU64,
}

pub fn validate(follow: &Follow) -> Result<(), String> {
    let usable = follow.origin.parse::<Uri>().is_ok_and(|url| {
        matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none()
    });
    if !usable || follow.origin.contains('@') {
        return Err(
            "invalid origin: expected a URL such as http://127.0.0.1:8080, with no password \
                    or query"
                .into(),
        );
    }
    if follow.sync_every.is_zero() || follow.max_age <= follow.sync_every {
        return Err(format!(
            "invalid sync period {:?}: expected more than zero, and less than {:?} (--max-age)",
            follow.sync_every, follow.max_age
        ));
    }
    follow.only.iter().try_for_each(|name| Name::new(name).map(drop).map_err(|why| why.message))?;
    follow.token.iter().try_for_each(|token| access::check_token(token, "origin's"))
}

/// A folder that is served as an origin may gain filters that no later sync must delete.
pub fn disown(folder: &Folder) {
    // One that cannot be written to gains none.
    let _ = std::fs::remove_file(folder.path.join(RECORD));
}

impl Edge {
    pub fn new(follow: &Follow, folder: &Folder) -> Result<Self> {
        let edge = Self {
            follow: Follow { origin: follow.origin.trim_end_matches('/').into(), ..follow.clone() },
            only: follow.only.iter().map(|name| Name::new(name)).collect::<Result<_>>()?,
            record: folder.path.join(RECORD),
            known: ArcSwap::default(),
            failures: AtomicU64::new(0),
        };
        let record: Value = match std::fs::read(&edge.record) {
            // After a power loss it may be empty, and the copies then wait for a sync.
            Ok(bytes) => serde_json::from_slice(&bytes).unwrap_or_default(),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(Refusal::io("read the record of syncs")(error));
            }
            Err(_) if folder.list()?.is_empty() => Value::Null,
            Err(_) => {
                return Err(Refusal::invalid(
                    "it has filters of its own, which an edge copy would replace or delete; give an \
                     empty folder",
                ));
            }
        };
        let mut known = Known::default();
        if record["origin"] == edge.follow.origin {
            known.listed = record["listed"] == true && record["only"] == json!(follow.only);
            for (name, fields) in record["filters"].as_object().into_iter().flatten() {
                let Some(name) = Name::new(name).ok().filter(|name| edge.wants(name)) else {
                    continue;
                };
                let synced =
                    Synced::from_json(fields).filter(|synced| synced.is_of_the_file(folder, &name));
                known.filters.insert(name, synced.map(Arc::new));
            }
        }
        edge.known.store(Arc::new(known));
        edge.save().map(|()| edge)
    }

    fn wants(&self, name: &Name) -> bool {
        self.only.is_empty() || self.only.contains(name)
    }

    pub fn max_age(&self) -> Duration {
        self.follow.max_age
    }

    /// The filters that should be here, whether or not they have been copied yet.
    pub fn names(&self) -> Vec<Name> {
        self.known.load().filters.keys().cloned().collect()
    }

    /// Fails until the origin has said which filters it has, lest a copy of this copy delete its own.
    pub fn expect_listed(&self) -> Result<()> {
        if self.known.load().listed { Ok(()) } else { Err(never_synced()) }
    }

    /// A filter's last sync, however long ago.
    pub fn last(&self, name: &Name) -> Result<Arc<Synced>> {
        let known = self.known.load();
        match known.filters.get(name) {
            Some(Some(synced)) => Ok(synced.clone()),
            None if known.listed || !self.wants(name) => Err(Refusal::no_filter(name)),
            _ => Err(never_synced()),
        }
    }

    /// A filter's last sync, if that is recent enough to answer from.
    pub fn fresh(&self, name: &Name) -> Result<Arc<Synced>> {
        let synced = self.last(name)?;
        let (age, limit) = (synced.age(), self.max_age());
        if age <= limit {
            return Ok(synced);
        }
        let message = format!(
            "this edge copy was last synced {age:?} ago, past the limit of {limit:?} (--max-age), so \
             it may lack keys; ask the origin"
        );
        Err(Refusal::new(Code::Stale, message))
    }

    /// Only the thread that syncs calls this.
    fn update(&self, change: impl FnOnce(&mut Known)) {
        let mut known = Known::clone(&self.known.load());
        change(&mut known);
        self.known.store(Arc::new(known));
    }

    fn save(&self) -> Result<()> {
        let known = self.known.load();
        let filters: Map<_, _> = (known.filters.iter())
            .map(|(name, synced)| (name.to_string(), synced.as_deref().map(Synced::to_json).into()))
            .collect();
        let Follow { origin, only, .. } = &self.follow;
        let record =
            json!({"origin": origin, "only": only, "listed": known.listed, "filters": filters});
        let next = self.record.with_extension("next");
        std::fs::write(&next, format!("{record}\n"))
            .and_then(|()| std::fs::rename(&next, &self.record))
            .map_err(Refusal::io("write the record of syncs"))
    }
}

fn local_version(folder: &Folder, name: &Name) -> Result<Option<u64>> {
    Ok(folder.open(name)?.file.info()?.version)
}

fn never_synced() -> Refusal {
    Refusal::new(Code::Stale, "this edge copy has yet to sync with its origin; ask the origin")
}
