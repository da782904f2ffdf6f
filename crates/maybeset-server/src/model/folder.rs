//! A folder with one file for each filter.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use maybeset::integration::{self, AsBackend, Backend, Holder, Notes, Replace, save_with};
use maybeset::{Code, Filter, FilterFile, Handle, Options, Query};
use ring::digest::{SHA256, digest};

use super::error::{Error, Result};
use super::name::Name;
use super::quota::{Quota, Reservation, Usage};
use super::storage::{Storage, Stored, is_missing};
use crate::config::Limits;

const EXTENSION: &str = ".mbs";

/// The file of a longer name has the start of it and a hash, which leaves room for the names of the files beside it.
const LONGEST_STEM: usize = 200;

/// The file that has such a name in full.
const NAME_EXTENSION: &str = ".name";

const SECRET: &str = ".secret";

/// The start of a file that keeps a filter's name while its dump is loaded. No program takes it for a filter.
const PLACEHOLDER: &str = "maybeset: a dump is being loaded in place of this file. ";

pub struct Folder {
    pub path: PathBuf,
    usage: Arc<Usage>,
    secret: Mutex<Option<[u8; 16]>>,
}

fn stem(name: &Name) -> String {
    if name.len() <= LONGEST_STEM {
        return name.to_string();
    }
    let hash = digest(&SHA256, name.as_bytes());
    let hash = String::from_iter(hash.as_ref().iter().map(|byte| format!("{byte:02x}")));
    format!("{}={hash}", &name[..LONGEST_STEM / 2])
}

impl Folder {
    pub(super) fn new(path: PathBuf, limits: Limits) -> Result<Self> {
        fs::create_dir_all(&path).map_err(Error::io("use it as a folder"))?;
        Ok(Self { path, usage: Usage::new(limits), secret: Mutex::default() })
    }

    pub fn file_name(name: &Name) -> String {
        stem(name) + EXTENSION
    }

    pub fn path_of(&self, name: &Name) -> PathBuf {
        self.path.join(Self::file_name(name))
    }

    /// The file that spells a long name out.
    fn name_file(&self, name: &Name) -> Option<PathBuf> {
        (name.len() > LONGEST_STEM).then(|| self.path.join(stem(name) + NAME_EXTENSION))
    }

    fn name_of(&self, file: &str) -> Option<Name> {
        let start = file.strip_suffix(EXTENSION)?;
        let name = match start.contains('=') {
            true => Name::new(
                &fs::read_to_string(self.path.join(format!("{start}{NAME_EXTENSION}"))).ok()?,
            ),
            false => Name::new(start),
        };
        name.ok().filter(|name| stem(name) == start)
    }

    /// The path for a file that is about to be made.
    pub(super) fn path_for_new(&self, name: &Name) -> Result<PathBuf> {
        if let Some(path) = self.name_file(name).filter(|path| !path.exists()) {
            save_with(&path, false, Replace::Anything, |mut file| {
                file.write_all(name.as_bytes()).map_err(Error::io("write the filter's name"))
            })?;
        }
        Ok(self.path_of(name))
    }

    fn forget_name(&self, name: &Name) {
        // One that stays does no harm.
        let _ = self.name_file(name).map(fs::remove_file);
    }

    fn size_of(&self, name: &Name) -> Option<u64> {
        self.path_of(name).metadata().ok().filter(|file| file.is_file()).map(|file| file.len())
    }

    fn sizes(&self) -> Result<Vec<(Name, u64)>> {
        let with_size = |name| self.size_of(&name).map(|size| (name, size));
        Ok(self.names()?.into_iter().filter_map(with_size).collect())
    }

    /// The quota for a filter of this name, in place of any that is there.
    pub(super) fn quota(&self, name: &Name) -> Result<Quota> {
        self.usage.quota(self.size_of(name), &|| self.sizes())
    }

    /// A secret that is drawn once for the folder.
    pub fn secret(&self) -> Result<[u8; 16]> {
        let mut known = self.secret.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(secret) = *known {
            return Ok(secret);
        }
        let (path, drawn) = (self.path.join(SECRET), Holder::random()?.0.to_le_bytes());
        let write = |mut file: &File| file.write_all(&drawn).map_err(Error::io("write a secret"));
        match save_with(&path, true, Replace::Nothing, write) {
            Err(error) if error.code == Code::Exists => {}
            saved => saved?,
        }
        let secret = fs::read(path).map_err(Error::io("read the folder's secret"))?.try_into();
        let damaged = |_| {
            Error::new(Code::Damaged, format!("the folder's file {SECRET} is damaged; delete it"))
        };
        Ok(*known.insert(secret.map_err(damaged)?))
    }

    /// Keeps a name for the load with this id, so that nothing answers for it meanwhile, even after a restart. It
    /// takes the place of an earlier load, and fails with `Exists` if the name is a filter's.
    pub fn put_placeholder(&self, name: &Name, id: Holder) -> Result<()> {
        let replace = self.placeholder(name).is_some();
        save_with(&self.path_for_new(name)?, false, replace, |mut file| {
            write!(file, "{PLACEHOLDER}{id}").map_err(Error::io("start the load"))
        })
    }

    /// The id of the load for which the name is kept.
    pub fn placeholder(&self, name: &Name) -> Option<Holder> {
        let (file, mut text) = (integration::open(&self.path_of(name)).ok()?, String::new());
        file.take(256).read_to_string(&mut text).ok()?;
        text.strip_prefix(PLACEHOLDER)?.parse().ok()
    }
}

impl Storage for Folder {
    fn names(&self) -> Result<Vec<Name>> {
        let (failed, mut names) = (Error::io("list the folder"), Vec::new());
        for entry in fs::read_dir(&self.path).map_err(&failed)? {
            let entry = entry.map_err(&failed)?;
            let name = entry.file_name().to_str().and_then(|file| self.name_of(file));
            let is_file =
                || entry.file_type().is_ok_and(|of| of.is_file()) || entry.path().is_file();
            names.extend(name.filter(|_| is_file()));
        }
        names.sort_unstable();
        Ok(names)
    }

    fn expiries(&self) -> Result<Vec<(Name, SystemTime)>> {
        let due =
            |name| integration::peek(&self.path_of(&name)).ok()?.1.expires().map(|at| (name, at));
        Ok(self.names()?.into_iter().filter_map(due).collect())
    }

    fn exists(&self, name: &Name) -> Result<bool> {
        Ok(!is_missing(&self.path_of(name))?)
    }

    /// A file that the server may not write to is opened for lookups.
    fn open(&self, name: &Name) -> Result<Stored> {
        let path = self.path_of(name);
        let (file, is_writable) = match FilterFile::open(&path) {
            Err(error) if error.code() == Code::ReadOnly => {
                (FilterFile::open_read_only(path)?, false)
            }
            Err(_) if self.placeholder(name).is_some() => {
                let message = "a dump is being loaded into it, and lacks a chunk; load the rest, or delete it";
                return Err(Error::new(Code::Damaged, format!("{name}: {message}")));
            }
            opened => (opened?, true),
        };
        let file = Arc::new(file);
        Ok(Stored { handle: Handle::shared(file.clone()), file: Some(file), is_writable })
    }

    fn reserve(&self, name: &Name, bytes: u64) -> Result<Reservation> {
        self.usage.reserve(name, self.size_of(name), bytes, &|| self.sizes())
    }

    fn create(&self, name: &Name, options: &Options, notes: Notes) -> Result<()> {
        let filter = Filter::from_options(options)?;
        filter.set_notes(notes)?;
        Ok(filter.save_new(self.path_for_new(name)?)?)
    }

    fn put(&self, name: &Name, filter: &Handle, replace: Replace) -> Result<()> {
        Ok(filter.backend().save_as(&self.path_for_new(name)?, replace)?)
    }

    fn delete(&self, name: &Name) -> Result<()> {
        match integration::delete(&self.path_of(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::no_filter(name));
            }
            removed => removed.map_err(Error::io("delete the filter"))?,
        }
        self.forget_name(name);
        Ok(())
    }

    fn delete_if_expired(&self, name: &Name) -> Result<()> {
        let file = FilterFile::open_read_only(self.path_of(name))?;
        file.while_unchanged(
            || {
                if file.notes()?.has_expired() { self.delete(name) } else { Ok(()) }
            },
        )?
    }

    fn sync(&self) -> Result<()> {
        File::open(&self.path)
            .and_then(|folder| folder.sync_all())
            .map_err(Error::io("flush the folder"))
    }

    fn rename(&self, from: &Name, to: &Name, replace: bool) -> Result<()> {
        integration::rename(&self.path_of(from), &self.path_for_new(to)?, replace)?;
        self.forget_name(from);
        Ok(())
    }

    fn temporary_file(&self) -> Result<File> {
        match tempfile::tempfile_in(&self.path) {
            Err(error) if error.kind() != ErrorKind::StorageFull => tempfile::tempfile(),
            file => file,
        }
        .map_err(Error::io("make a temporary file"))
    }
}
