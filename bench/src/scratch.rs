//! Data files and folders under `bench/target/data`, which are made afresh and deleted after use.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub struct ScratchFile {
    pub path: PathBuf,
    keep: bool,
}

impl ScratchFile {
    /// Reserves a path with no file at it yet. With `keep`, the file outlives the run.
    pub fn new(name: &str, keep: bool) -> Result<Self> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/data");
        fs::create_dir_all(&folder)?;
        let file = Self { path: folder.join(name), keep };
        file.remove()?;
        Ok(file)
    }

    pub fn remove(&self) -> Result<()> {
        let remove = if self.path.is_dir() { fs::remove_dir_all } else { fs::remove_file };
        match remove(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result.with_context(|| format!("cannot remove {}", self.path.display())),
        }
    }
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        if !self.keep
            && let Err(error) = self.remove()
        {
            eprintln!("bench: {error:#}");
        }
    }
}
