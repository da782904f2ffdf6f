//! Refusing to write to a file that the same command is reading.

use std::fs::Metadata;
use std::path::Path;

use crate::sys;

/// A regular file, under whatever name. Terminals, pipes and `/dev/null` may be shared freely.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId((u64, u64));

impl FileId {
    pub fn of(metadata: &Metadata) -> Option<Self> {
        metadata.is_file().then(|| Self(sys::file_identity(metadata)))
    }

    pub fn at(path: &Path) -> Option<Self> {
        Self::of(&path.metadata().ok()?)
    }

    pub fn of_standard_output() -> Option<Self> {
        Self::of(&sys::unbuffered(std::io::stdout()).ok()?.metadata().ok()?)
    }
}

/// Whether a file, which need not exist, is in a folder or below it.
pub fn lies_in(file: &Path, folder: &Path) -> bool {
    let parent = std::path::absolute(file).ok().and_then(|file| file.parent()?.canonicalize().ok());
    parent
        .zip(folder.canonicalize().ok())
        .is_some_and(|(parent, folder)| parent.starts_with(folder))
}

/// Fails if any two of the names are for the same file.
pub fn refuse(files: &[(&str, Option<FileId>)]) -> anyhow::Result<()> {
    for (index, (name, id)) in files.iter().enumerate() {
        if let Some((other, _)) = files[..index].iter().find(|other| id.is_some() && other.1 == *id)
        {
            anyhow::bail!("{other} and {name} are the same file");
        }
    }
    Ok(())
}
