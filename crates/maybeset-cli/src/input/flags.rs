//! The flags that say what the input is.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use encoding_rs::Encoding;

use super::source::Source;
use super::{Input, Purpose, compression, encoding};
use crate::overlap::{self, FileId};

pub(super) const HEADING: &str = "When reading input";

#[derive(clap::Args)]
pub struct Reading {
    /// The input, one key a line, which may be compressed. With none, or with -, standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    layout: Layout,
}

#[derive(clap::Args, Clone, Default)]
pub(super) struct Layout {
    /// Take the key from this column (a name, or a number from 1) or JSON path (user.id). Repeat it
    /// for a compound key
    #[arg(long = "field", value_name = "FIELD", help_heading = HEADING)]
    pub fields: Vec<String>,

    /// The type of the records [default: by the file's extension]
    #[arg(id = "input", long, value_name = "TYPE", ignore_case = true, help_heading = HEADING)]
    pub format: Option<Format>,

    /// What separates columns [default: the comma, semicolon, tab or | that the header uses]
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = HEADING)]
    pub delimiter: Option<u8>,

    /// The first row names the columns, though no field is given by name
    #[arg(long, help_heading = HEADING)]
    pub header: bool,

    /// The first row is a record like the others
    #[arg(long, conflicts_with = "header", help_heading = HEADING)]
    pub no_header: bool,

    /// A quotation mark in CSV or TSV is an ordinary character
    #[arg(long, help_heading = HEADING)]
    pub no_quotes: bool,

    /// What to do with a record that is malformed or has no usable key
    #[arg(long, value_name = "ACTION", default_value = "error", help_heading = HEADING)]
    pub bad_records: BadRecords,

    /// Read text in this encoding, such as gbk or windows-1252, and write it as UTF-8
    #[arg(long, value_name = "LABEL", value_parser = encoding::by_label, help_heading = HEADING)]
    pub encoding: Option<&'static Encoding>,

    /// Records end with NUL, not with a newline
    #[arg(short, long, help_heading = HEADING)]
    pub zero_terminated: bool,

    /// The field of `--time`, for the commands that take it.
    #[arg(skip)]
    pub time: Option<String>,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Lines,
    Csv,
    Tsv,
    #[value(alias = "ndjson")]
    Jsonl,
}

#[derive(clap::ValueEnum, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum BadRecords {
    #[default]
    Error,
    Skip,
    Pass,
}

fn delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected one ASCII character, or tab".into()),
    }
}

impl Format {
    /// By its extension, or by the one before that of a compressor.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let mut extensions = name.split_once('.')?.1.rsplit('.');
        match extensions.find(|extension| !compression::EXTENSIONS.contains(extension))? {
            "csv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            "jsonl" | "ndjson" | "json" => Some(Self::Jsonl),
            _ => None,
        }
    }
}

impl Layout {
    pub fn terminator(&self) -> u8 {
        if self.zero_terminated { 0 } else { b'\n' }
    }

    /// The fields of the key, and then that of the time.
    pub fn wanted(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().chain(&self.time).map(String::as_str)
    }
}

impl Reading {
    /// One file, with none of the flags. A line that can be no entry is skipped, as it may have been
    /// when the filter was built.
    pub fn plain(file: &Path) -> Self {
        let (format, bad_records) = (Some(Format::Lines), BadRecords::Skip);
        let layout = Layout { format, bad_records, ..Layout::default() };
        Self { files: vec![file.into()], layout }
    }

    pub fn names_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Looks at every file before any is read, and refuses one that is among the `outputs`.
    pub fn open(
        &self,
        purpose: Purpose,
        outputs: &[(&str, Option<FileId>)],
    ) -> Result<Input<'static>> {
        ensure!(
            purpose != Purpose::List || self.layout.bad_records != BadRecords::Pass,
            "this command prints no records, so it cannot pass any; use --bad-records skip"
        );
        let standard = [PathBuf::from("-")];
        let paths = if self.files.is_empty() { &standard[..] } else { &self.files };
        let sources = paths.iter().map(|path| Source::new(path)).collect::<Result<Vec<_>>>()?;
        for source in &sources {
            overlap::refuse(&[&[(source.name(), source.id())], outputs].concat())?;
        }
        Ok(Input::new(sources, self.layout.clone(), purpose))
    }
}
