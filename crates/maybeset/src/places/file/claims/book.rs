//! What one handle in one process knows of a file's claims: its own, and those that it follows.
//!
//! Every method is called under the filter's lock.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use super::folder::Folder;
use super::log::{ClaimLog, Event, LogReader};
use super::own::OwnClaims;
use crate::backend::Holder;
use crate::keys::digest;
use crate::places::claim_table::ClaimTable;
use crate::sys::file::FileId;
use crate::sys::marks::{self, Marks};
use crate::sys::uptime;
use crate::types::Result;

/// The file that the claims are about.
struct Site {
    id: FileId,
    marks: Marks,
    folder: Folder,
}

struct Own {
    /// The number of its log and of its mark.
    id: u64,
    is_shared: bool,
    claims: OwnClaims,
}

struct Other {
    log: LogReader,
    table: ClaimTable,
}

impl Other {
    fn catch_up(&mut self, rate: f64) -> io::Result<()> {
        let table = &mut self.table;
        if !self.log.catch_up()? {
            *table = ClaimTable::default();
        }
        self.log.read(|event, digests| {
            match event {
                Event::Claim { id, generation, deadline, .. } => {
                    table
                        .add(id, digests, (generation, deadline), rate)
                        .map_err(io::Error::other)?;
                }
                Event::Bands(_) => {}
                Event::End(id) => table.end(id.holder, id.number, drop),
                Event::Renew(holder, deadline) => _ = table.renew(holder, deadline),
            }
            Ok(())
        })?;
        // The log's writer may be idle, and notes the end of a lease only at its next turn.
        while let Some(holder) = table.lapsed(uptime()) {
            table.end(holder, u64::MAX, drop);
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Book {
    /// It comes first, so that the mark goes before the log does.
    site: Option<Site>,
    own: Option<Own>,
    others: HashMap<u64, Other>,
}

impl Book {
    pub(super) fn has_log(&self) -> bool {
        self.own.is_some()
    }

    pub(super) fn has_own_claims(&self) -> bool {
        self.own.as_ref().is_some_and(|own| !own.claims.table.is_empty())
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_own_claims() && self.others.values().all(|other| other.table.is_empty())
    }

    pub(super) fn forget_others(&mut self) {
        self.others.clear();
        self.site.take_if(|_| self.own.is_none());
    }

    fn site<'a>(site: &'a mut Option<Site>, path: &Path, id: FileId) -> io::Result<&'a mut Site> {
        site.take_if(|site| site.id != id);
        match site {
            Some(site) => Ok(site),
            None => Ok(site.insert(Site {
                id,
                marks: Marks::open(path)?,
                folder: Folder::beside(path)?,
            })),
        }
    }

    /// Reads what is new in the others' logs, and says whether those have all of the others' claims.
    pub(super) fn follow(&mut self, path: &Path, id: FileId, rate: f64) -> io::Result<bool> {
        self.change_own(|_| Ok(()))?;
        let site = Self::site(&mut self.site, path, id)?;
        let (mut known, own) = (std::mem::take(&mut self.others), self.own.as_ref());
        for id in site.folder.ids()? {
            let mut other = match known.remove(&id) {
                Some(other) => other,
                None if own.is_some_and(|own| own.id == id) => continue,
                None => match site.folder.open_log(id)? {
                    Some(log) => Other { log, table: ClaimTable::default() },
                    None => continue,
                },
            };
            if other.log.is_abandoned() {
                site.folder.remove(id);
                continue;
            }
            other.catch_up(rate)?;
            self.others.insert(id, other);
        }
        Ok(!site.marks.has_any_but(self.others.keys().copied().collect()))
    }

    /// Does what [`ClaimTable::find`] does, for everyone's claims.
    pub(super) fn find(
        &mut self,
        digests: &[u128],
        asked: (Option<Holder>, u64),
        found: &mut dyn FnMut(usize, Holder),
    ) -> Result<()> {
        let others = self.others.values_mut().map(|other| &mut other.table);
        let mut all = others.chain(self.own.as_mut().map(|own| &mut own.claims.table));
        all.try_for_each(|table| table.find(digests, asked, found))
    }

    /// This handle's claims, to which one is about to be added.
    pub(super) fn own_to_add(&mut self, path: &Path, id: FileId) -> io::Result<&mut OwnClaims> {
        let site = Self::site(&mut self.site, path, id)?;
        let own = match &mut self.own {
            Some(own) => own,
            none => {
                let id = digest::random().map_err(io::Error::other)?[0] % marks::IDS;
                let shared = site.folder.create_log(id);
                let is_shared = shared.is_ok();
                let log = shared.or_else(|_| ClaimLog::private())?;
                none.insert(Own { id, is_shared, claims: OwnClaims::new(log) })
            }
        };
        // The others must be able to read the claims, or else to tell that there are some.
        if !site.marks.set(own.id) && !own.is_shared {
            let reason = format!("{} cannot be written", site.folder.path.display());
            return Err(io::Error::other(reason));
        }
        Ok(&mut own.claims)
    }

    /// Ends those of this handle's claims whose leases have run out, and then has `change` work on the
    /// rest. It gives the default if the handle never had any.
    pub(super) fn change_own<T: Default>(
        &mut self,
        change: impl FnOnce(&mut OwnClaims) -> io::Result<T>,
    ) -> io::Result<T> {
        let Some(Own { claims, .. }) = &mut self.own else { return Ok(T::default()) };
        while let Some(holder) = claims.table.lapsed(uptime()) {
            claims.release(holder)?;
        }
        let result = change(claims);
        if let Some(site) = self.site.as_mut().filter(|_| claims.table.is_empty()) {
            site.marks.clear();
        }
        result
    }
}
