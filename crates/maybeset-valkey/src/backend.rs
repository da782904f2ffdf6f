//! A [`ValkeyFilter`] as a backend.

use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use maybeset::integration::{Abilities, AsBackend, Backend, Properties, Replace, save_with};
use maybeset::{
    Ability, Change, Estimate, Filter, Hasher, Info, Insert, Keys, Load, Query, Result, Stopped,
};

use crate::filter::ValkeyFilter;
use crate::session::{Abort, Session};
use crate::version::Version;

static PROPERTIES: Properties = Properties {
    description: "a filter on Valkey or Redis",
    abilities: Abilities {
        insert: true,
        remove: false,
        count: false,
        clear: true,
        merge: false,
        set_time: false,
    },
    in_process: false,
    is_remote: true,
    has_checksums: false,
};

/// The keys that are in flight at once. One version of the filter answers for them all.
const STRIP: usize = 4096;
/// With the module, a command costs more than its keys unless each shard gets hundreds of them.
const LONG_STRIP: usize = 8 * STRIP;

/// Cuts a batch into strips. An empty batch has one, so that a filter that is not there is an error.
fn strips(session: &mut Session, len: usize) -> Result<impl Iterator<Item = Range<usize>> + use<>> {
    let size = if len > STRIP && session.has_module()? { LONG_STRIP } else { STRIP };
    Ok((0..len.max(1)).step_by(size).map(move |start| start..len.min(start + size)))
}

impl ValkeyFilter {
    fn on_current<T>(
        &self,
        work: impl FnMut(&mut Session, &Version) -> Result<T, Abort>,
    ) -> Result<T> {
        self.session(|session| session.on_current(work))
    }

    fn survey(&self, expect_whole: bool) -> Result<(Info, Estimate)> {
        self.on_current(|session, version| {
            let mut layers = session.survey(version)?;
            if expect_whole {
                session.expect_whole(version, &layers)?;
            }
            Ok(version.spec.report(&session.contents(version, &mut layers)?, &version.id)?)
        })
    }

    /// Its file, under a temporary name. The header depends on all that follows it, so a file cannot
    /// be written in order.
    fn spool(&self) -> Result<tempfile::NamedTempFile> {
        let file = tempfile::NamedTempFile::new()
            .map_err(|error| self.locator.failed("hold a copy", error))?;
        self.on_current(|session, version| session.download(version, file.as_file(), file.path()))?;
        Ok(file)
    }
}

impl Backend for ValkeyFilter {
    fn properties(&self) -> &'static Properties {
        &PROPERTIES
    }

    fn name(&self) -> &Path {
        self.locator.path()
    }

    fn address(&self) -> Option<String> {
        let ((host, port), locator) = (&self.locator.address, &self.locator);
        let host = host.replace("localhost", "127.0.0.1");
        Some(format!("redis://{host}:{port}/{}/{}", locator.database, locator.name))
    }

    fn report(&self) -> Result<Info> {
        Ok(self.survey(true)?.0)
    }

    fn fullness(&self, _scan: bool) -> Result<Estimate> {
        Ok(self.survey(false)?.1)
    }

    fn find(&self, keys: Keys<'_>, found: &mut [bool]) -> Result<()> {
        self.session(|session| {
            for strip in strips(session, keys.len())? {
                let (keys, found) = (keys.slice(strip.clone()), &mut found[strip.clone()]);
                let result = session.on_current(|session, version| {
                    if version.spec.covers() {
                        session.check()?;
                    }
                    version.spec.look_up(keys, session.lengths, found, |digests, found| {
                        session.find(version, digests, found)
                    })
                });
                result.map_err(|error| Stopped::from(error).after(strip.start).cause)?;
            }
            Ok(())
        })
    }

    fn change(&self, how: Change, keys: Keys<'_>, answers: &mut [bool]) -> Result<(), Stopped> {
        if how == Change::Remove {
            return Err(self.unsupported(Ability::Remove.action()).into());
        }
        if keys.len() > STRIP {
            self.hasher()?.check_keys(keys)?;
        }
        self.session(|session| {
            for strip in strips(session, keys.len())? {
                // The shards do not stop at the same key, so any key may be without an answer.
                let (keys, mut known) = (keys.slice(strip.clone()), Vec::new());
                session.in_doubt = false;
                let result = session.on_current(|session, version| {
                    session.put(version, keys, how == Change::Insert, &mut known)
                });
                for (answer, known) in answers[strip.clone()].iter_mut().zip(&known) {
                    *answer = *known == Some(true);
                }
                if let Err(cause) = result {
                    let done = known.iter().take_while(|known| known.is_some()).count();
                    return Err(
                        Stopped { done, in_doubt: session.in_doubt, cause }.after(strip.start)
                    );
                }
            }
            Ok(())
        })
    }

    /// Puts an empty filter in its place, so the servers need room for both for a moment.
    fn remove_all(&self) -> Result<()> {
        let spec = self.on_current(|_, version| Ok(version.spec))?;
        self.session(|session| {
            session.publish(spec, Some(spec.shards()), &spec.blank()?, None, true)
        })
    }

    fn has_seen_lost_writes(&self) -> bool {
        self.known.has_seen_lost_writes.load(Relaxed)
    }

    fn accept_lost_writes(&self) -> Result<()> {
        self.on_current(Session::accept_lost_writes)
    }

    fn key_hasher(&self) -> Result<Option<Hasher>> {
        self.on_current(|_, version| Ok(Some(*version.spec.hasher())))
    }

    fn to_memory(&self) -> Result<Filter> {
        Filter::load(self.spool()?.path())
    }

    fn empty_copy(&self) -> Result<Filter> {
        self.on_current(|session, version| {
            let first = session.survey(version)?.first().map(|surveyed| surveyed.indexed.layer);
            Ok(version.spec.empty_like(first)?)
        })
    }

    fn write_file(&self, writer: &mut dyn Write) -> Result<()> {
        let copied = self.spool()?.reopen().and_then(|mut file| std::io::copy(&mut file, writer));
        copied.map(drop).map_err(|error| self.locator.failed("download", error))
    }

    /// It goes a few strings at a time, and need not fit in memory.
    fn save_as(&self, path: &Path, replace: Replace) -> Result<()> {
        self.on_current(|session, version| {
            save_with(path, version.spec.is_keyed(), replace, |file| {
                session.download(version, file, path)
            })
        })
    }
}

impl AsBackend for ValkeyFilter {
    type Backend = Self;

    fn backend(&self) -> &Self {
        self
    }
}

impl Query for ValkeyFilter {}
impl Insert for ValkeyFilter {}
