//! Refusing to write to a file that the same command is reading.

use std::fs::{File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A regular file, under whatever name. Terminals, pipes and `/dev/null` may be shared freely.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId(u64, u64);

impl FileId {
    pub fn of(metadata: &Metadata) -> Option<Self> {
        metadata.is_file().then(|| Self(metadata.dev(), metadata.ino()))
    }

    pub fn at(path: &Path) -> Option<Self> {
        Self::of(&path.metadata().ok()?)
    }

    pub fn of_standard_output() -> Option<Self> {
        let file = File::from(std::io::stdout().as_fd().try_clone_to_owned().ok()?);
        Self::of(&file.metadata().ok()?)
    }
}

/// Fails if any two of the named files are one.
pub fn refuse(files: &[(&str, Option<FileId>)]) -> anyhow::Result<()> {
    for (index, (name, id)) in files.iter().enumerate() {
        if let Some((other, _)) = files[..index].iter().find(|other| id.is_some() && other.1 == *id)
        {
            anyhow::bail!("{other} and {name} are the same file");
        }
    }
    Ok(())
}
