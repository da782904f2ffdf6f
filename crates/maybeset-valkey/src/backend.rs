//! A [`ValkeyFilter`] as a backend.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use maybeset::integration::{Abilities, AsBackend, Backend, Claims, Guarding, Match, Properties};
use maybeset::integration::{LayerFill, Notes, Replace, Trust, save_with, sharded::Layer};
use maybeset::{
    Ability, Change, Claimed, Estimate, Filter, Hasher, Info, Insert, Keys, Load, Query, Result,
    Stopped,
};

use crate::filter::ValkeyFilter;
use crate::put::Action;
use crate::session::{Abort, Session};
use crate::staging::Purpose;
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

impl ValkeyFilter {
    pub(crate) fn on_current<T>(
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
            let contents = session.contents(version, &mut layers)?;
            let (mut info, estimate) = version.spec.report(&contents, &version.id)?;
            info.expires = session.notes(version)?.expires();
            Ok((info, estimate))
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
        self.find_in_strips(keys, found, |_, _| Ok(()))
    }

    fn find_matches(&self, keys: Keys<'_>) -> Result<Vec<Match>> {
        self.on_current(|session, version| {
            session.check()?;
            let lengths = session.lengths;
            version
                .spec
                .matches(keys, lengths, |digests, found| session.find(version, digests, found))
        })
    }

    fn change(&self, how: Change, keys: Keys<'_>, answers: &mut [bool]) -> Result<(), Stopped> {
        let action = match how {
            Change::Insert => Action::Insert,
            Change::InsertIfAbsent => Action::InsertIfAbsent,
            Change::Remove => return Err(self.unsupported(Ability::Remove.action()).into()),
        };
        self.apply(action, keys, |key, answer| answers[key] = answer == Claimed::New).map(drop)
    }

    fn claims(&self) -> Result<&dyn Claims> {
        Ok(self)
    }

    fn guarding(&self) -> Option<&dyn Guarding> {
        Some(self)
    }

    /// Puts an empty filter in its place, so the servers need room for both for a moment.
    fn remove_all(&self) -> Result<()> {
        let (spec, trust) = self
            .on_current(|session, version| Ok((version.spec.clone(), session.trust(version)?)))?;
        let purpose = Purpose::Clear(trust.max(Trust::Incomplete));
        self.session(|session| {
            session.publish(spec.clone(), Some(spec.shards()), &spec.blank()?, None, purpose)
        })
    }

    fn has_seen_lost_writes(&self) -> bool {
        self.known.has_seen_lost_writes.load(Relaxed) || self.known.was_lost_whole.load(Relaxed)
    }

    fn accept_lost_writes(&self) -> Result<()> {
        self.on_current(Session::accept_lost_writes)?;
        self.known.was_lost_whole.store(false, Relaxed);
        Ok(())
    }

    fn notes(&self) -> Result<Notes> {
        self.on_current(Session::notes)
    }

    fn set_notes(&self, notes: Notes) -> Result<()> {
        self.on_current(|session, version| session.set_notes(version, notes))
    }

    fn layer_fills(&self) -> Result<Vec<LayerFill>> {
        self.on_current(|session, version| {
            let mut layers = session.survey(version)?;
            let fill = |(layer, fill): (Layer, u64)| LayerFill {
                bytes: layer.bytes(),
                capacity: layer.capacity(),
                fill,
            };
            Ok(session.contents(version, &mut layers)?.layers.into_iter().map(fill).collect())
        })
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
