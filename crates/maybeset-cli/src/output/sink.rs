//! The choice between standard output and `--output`.

use std::path::PathBuf;

use anyhow::Result;

use super::file::OutputFile;
use super::receipt::Receipt;
use super::stream::Output;
use crate::input::{Batch, Gathered};
use crate::overlap::FileId;

#[derive(clap::Args)]
pub struct Writing {
    /// Write the records to this file, which appears only once it is whole. It is compressed if its
    /// name ends in .gz, .zst, .xz or .bz2
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Replace the --output file even if it has records that the new one lacks
    #[arg(long, requires = "output")]
    force: bool,
}

impl Writing {
    /// The name and the identity of what is written, to compare with other files.
    pub fn id(&self) -> (&'static str, Option<FileId>) {
        match &self.output {
            Some(path) => ("the --output", FileId::at(path)),
            None => ("standard output", FileId::of_standard_output()),
        }
    }

    /// A run `resumes` if it leaves out the records that earlier runs wrote.
    pub fn open(&self, resumes: bool) -> Result<Sink> {
        Ok(match &self.output {
            Some(path) => Sink::File(OutputFile::create(path, self.force, resumes)?.into()),
            None => Sink::Stream(Output::standard()?),
        })
    }
}

pub enum Sink {
    Stream(Output),
    File(Box<OutputFile>),
    /// A file that is in place. Any more records make a longer one, which replaces it.
    Finished {
        path: PathBuf,
        is_array: bool,
    },
}

impl Sink {
    /// Makes the output a JSON array if the batch is from one.
    pub fn prepare_for(&mut self, batch: &Batch) {
        match self {
            Self::Stream(stream) if batch.is_array() => stream.open_array(),
            Self::File(file) if batch.is_array() => file.open_array(),
            _ => {}
        }
    }

    /// Ends an array that others read as it is written. Call it however the run ends, so that the records
    /// that were written can be parsed.
    pub fn close_array(&mut self) -> Result<()> {
        self.stream().map_or(Ok(()), Output::close_array)
    }

    /// Writes records, each with its ending, and gives the number of bytes written so far.
    pub fn records<'a>(&mut self, records: impl Iterator<Item = &'a [u8]>) -> Result<u64> {
        self.gathered(&records.collect())
    }

    /// Writes records that have been gathered, and gives the number of bytes written so far.
    pub fn gathered(&mut self, records: &Gathered) -> Result<u64> {
        match self {
            Self::Stream(stream) => stream.records(records).map(|()| stream.written()),
            Self::File(file) => file.records(records.bytes()),
            Self::Finished { path, is_array } => {
                let file = match is_array {
                    true => OutputFile::longer_array_than(path)?,
                    false => OutputFile::longer_than(path)?,
                };
                *self = Self::File(file.into());
                self.gathered(records)
            }
        }
    }

    pub fn stream(&mut self) -> Option<&mut Output> {
        match self {
            Self::Stream(stream) => Some(stream),
            Self::File(_) | Self::Finished { .. } => None,
        }
    }

    /// Whether the records are thrown away.
    pub fn is_discarded(&self) -> bool {
        matches!(self, Self::Stream(stream) if stream.is_null_device())
    }

    /// The way to learn how much of what is written has been delivered.
    pub fn receipt(&self) -> Result<Receipt> {
        match self {
            Self::Stream(stream) => stream.receipt(),
            Self::File(_) | Self::Finished { .. } => Ok(Receipt::AtTheEnd),
        }
    }

    /// Ends the output. It answers `false` if a signal came first, and a file then does not appear.
    pub fn finish(&mut self) -> Result<bool> {
        let Self::File(file) = self else { return Ok(true) };
        let finished = Self::Finished { path: file.path().into(), is_array: file.is_array() };
        match std::mem::replace(self, finished) {
            Self::File(file) => file.finish(),
            _ => Ok(true),
        }
    }
}
