//! What the caller says about the input, and what the keys are for.

use std::path::Path;
use std::str::FromStr;

use encoding_rs::Encoding;
use maybeset::{KeyType, MatchRule};

use crate::marks::Compression;
use crate::message::Result;

/// How to find the keys. By default each line is one.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The columns (names, or numbers from 1) or JSON paths of the key. Several make a compound key.
    pub fields: Vec<String>,
    /// The column or JSON path of each record's time.
    pub time: Option<String>,
    /// The type of the records. Without it, the source's extension or first record decides.
    pub format: Option<Format>,
    /// What separates columns. Without it, the header decides.
    pub delimiter: Option<u8>,
    /// Whether the first row names the columns. A table needs it if every field is a number.
    pub header: Option<bool>,
    /// A quotation mark in CSV or TSV is an ordinary character.
    pub no_quotes: bool,
    /// What to do with a record that is malformed or has no usable key.
    pub bad_records: BadRecords,
    /// The encoding of text that has no byte-order mark. Without it, bytes pass unchanged.
    pub encoding: Option<&'static Encoding>,
    /// Records end with NUL, not with a newline.
    pub zero_terminated: bool,
    /// The keys are these parts of the one field. See [`Batch::gather_trimmed`](crate::Batch::gather_trimmed).
    pub units: Option<Units>,
    /// The name of a field to add to the records. See [`Batch::gather_marked`](crate::Batch::gather_marked).
    pub mark: Option<String>,
    /// The records go to a [`ParquetWriter`](crate::ParquetWriter), and mean nothing to anyone else. Without it,
    /// the record of a Parquet row is a line of JSON.
    pub writes_parquet: bool,
}

impl ReadOptions {
    /// Fails if these options make keys that a filter of this key type and rule cannot take.
    pub fn check_for(&self, keys: KeyType, rule: MatchRule) -> Result<()> {
        if self.fields.len() > 1 { crate::compound::check_for(keys, rule) } else { Ok(()) }
    }

    /// What ends a record.
    pub fn terminator(&self) -> u8 {
        if self.zero_terminated { 0 } else { b'\n' }
    }

    /// The fields of the key, and then that of the time.
    pub(crate) fn wanted(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().chain(&self.time).map(String::as_str)
    }

    pub(crate) fn wants_fields(&self) -> bool {
        self.wanted().next().is_some()
    }
}

/// What the caller does with the keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It stores the keys and prints some of the records. An empty line is a key like any other.
    Stream,
    /// It only looks the keys up. An empty line is a key like any other.
    Lookup {
        /// Whether it prints records. If so, every table must have the same header.
        prints: bool,
    },
    /// It stores or removes the entries of a list. An empty line is no entry, as it would match every
    /// empty line later. Lists of hosts, URL prefixes and phrases have syntaxes of their own.
    List,
}

impl Purpose {
    /// Whether the caller prints records.
    pub fn prints(self) -> bool {
        matches!(self, Self::Stream | Self::Lookup { prints: true })
    }
}

/// The type of a source's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Plain lines, which have no fields.
    Lines,
    /// A table whose delimiter is a comma, a semicolon, a tab or `|`.
    Csv,
    /// A table whose delimiter is a tab.
    Tsv,
    /// A log whose fields lie between runs of spaces and tabs, as awk finds them.
    Blanks,
    /// JSON Lines.
    Jsonl,
    /// A JSON array, whose elements are the records.
    Json,
    /// A Parquet file, whose rows are the records.
    Parquet,
}

impl Format {
    /// Goes by the file's extension, or by the one before that of a compressor.
    pub fn of_file(name: &str) -> Option<Self> {
        let name = Path::new(name).file_name()?.to_string_lossy().to_ascii_lowercase();
        let mut name = name.as_str();
        while let Some((stem, extension)) = name.rsplit_once('.')
            && Compression::of_extension(extension).is_some()
        {
            name = stem;
        }
        // A log that has been rotated ends with a number or a date.
        let unrotated = name.trim_end_matches(|last: char| "0123456789.-_:".contains(last));
        if unrotated.ends_with(".log") || unrotated.ends_with("_log") {
            return Some(Self::Blanks);
        }
        match name.rsplit_once('.')?.1 {
            "csv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            "jsonl" | "ndjson" => Some(Self::Jsonl),
            "json" => Some(Self::Json),
            "parquet" | "parq" | "pq" => Some(Self::Parquet),
            _ => None,
        }
    }
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "lines" => Ok(Self::Lines),
            "csv" => Ok(Self::Csv),
            "tsv" => Ok(Self::Tsv),
            "blanks" => Ok(Self::Blanks),
            "jsonl" | "ndjson" => Ok(Self::Jsonl),
            "json" => Ok(Self::Json),
            "parquet" => Ok(Self::Parquet),
            _ => Err("expected lines, csv, tsv, blanks, jsonl, json or parquet"),
        }
    }
}

/// What to do with a record that is malformed or has no usable key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BadRecords {
    /// Stop with an error, after the records before it.
    #[default]
    Error,
    /// Leave it out.
    Skip,
    /// Keep it among the rows to print, without a key.
    Pass,
}

impl FromStr for BadRecords {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "error" => Ok(Self::Error),
            "skip" => Ok(Self::Skip),
            "pass" => Ok(Self::Pass),
            _ => Err("expected error, skip or pass"),
        }
    }
}

/// Parses a [delimiter](ReadOptions::delimiter) as people type it, or says what was expected.
pub fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected one ASCII character, or tab"),
    }
}

/// Finds an [encoding](ReadOptions::encoding) by its label, or says what was expected.
pub fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or(
        "expected a label of the WHATWG Encoding Standard, such as gbk, shift_jis, windows-1252 or \
         utf-16le",
    )
}

/// The parts of a field that are its keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A line that is not blank.
    Line,
    /// The lines between two blank ones.
    Paragraph,
}

/// How a field is cut into keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Units {
    /// What they are.
    pub unit: Unit,
    /// One with fewer characters than this, apart from the spaces around it, is no key and always stays.
    pub min_length: usize,
}

impl FromStr for Unit {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "line" => Ok(Self::Line),
            "paragraph" => Ok(Self::Paragraph),
            _ => Err("expected line or paragraph"),
        }
    }
}

/// The field that is added.
pub struct Marking {
    pub name: String,
    /// Whether its values are strings, and not true or false.
    pub is_text: bool,
}

/// `tags[0].name`, `.tags[0].name` and `tags.0.name` all become `.tags.0.name`.
pub fn dotted(path: &str) -> String {
    let mut parts = path.split('[');
    let mut path = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        path = match part.split_once(']') {
            Some((index, rest)) if index.parse::<u32>().is_ok() => {
                format!("{}.{index}{rest}", path.trim_end_matches('.'))
            }
            _ => format!("{path}[{part}"),
        };
    }
    format!(".{}", path.strip_prefix('.').unwrap_or(&path))
}
