//! The flags that say what the input is.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use maybeset_records::{
    BadRecords, Encoding, Format, ReadOptions, parse_delimiter, parse_encoding,
};

pub(super) const HEADING: &str = "When reading input";

#[derive(clap::Args, Default)]
pub struct Reading {
    /// The input, one key a line, which may be compressed, or a folder of such files. With none, or with -, standard input
    #[arg(value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,

    /// Take the key from this column (a name, or a number from 1) or JSON path (user.id). Repeat it
    /// for a compound key
    #[arg(long = "field", value_name = "FIELD", help_heading = HEADING)]
    fields: Vec<String>,

    /// The type of the records. blanks splits fields as awk does, and json is one array [default: by the
    /// file's extension and first record]
    #[arg(id = "input", long, value_name = "TYPE", ignore_case = true, help_heading = HEADING)]
    #[arg(value_parser = formats())]
    format: Option<Format>,

    /// What separates columns [default: the comma, semicolon, tab or | that the header uses]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter, help_heading = HEADING)]
    delimiter: Option<u8>,

    /// The first row names the columns, though no field is given by name
    #[arg(long, help_heading = HEADING)]
    header: bool,

    /// The first row is a record like the others
    #[arg(long, conflicts_with = "header", help_heading = HEADING)]
    no_header: bool,

    /// A quotation mark in CSV or TSV is an ordinary character
    #[arg(long, help_heading = HEADING)]
    no_quotes: bool,

    /// What to do with a record that is malformed or has no usable key
    #[arg(long, value_name = "ACTION", default_value = "error", help_heading = HEADING)]
    #[arg(value_parser = bad_record_actions())]
    bad_records: BadRecords,

    /// Read text in this encoding, such as gbk or windows-1252, and write it as UTF-8
    #[arg(long, value_name = "LABEL", value_parser = parse_encoding, help_heading = HEADING)]
    encoding: Option<&'static Encoding>,

    /// Records end with NUL, not with a newline
    #[arg(short, long, help_heading = HEADING)]
    zero_terminated: bool,
}

fn formats() -> impl TypedValueParser<Value = Format> {
    let jsonl = PossibleValue::new("jsonl").alias("ndjson");
    let names = ["lines", "csv", "tsv", "blanks"].map(PossibleValue::new).into_iter();
    let names = names.chain([jsonl, "json".into(), "parquet".into()]);
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

fn bad_record_actions() -> impl TypedValueParser<Value = BadRecords> {
    PossibleValuesParser::new(["error", "skip", "pass"]).try_map(|name| name.parse())
}

impl Reading {
    pub fn has_compound_key(&self) -> bool {
        self.options().fields.len() > 1
    }

    pub fn probation(&self) -> maybeset_records::Probation {
        maybeset_records::Probation::new(self.bad_records)
    }

    /// What ends a record.
    pub fn terminator(&self) -> u8 {
        self.options().terminator()
    }

    /// Reads one file, as it is read when no flag is given.
    pub fn of(file: &Path) -> Self {
        Self { files: vec![file.into()], ..Self::default() }
    }

    pub fn names_files(&self) -> bool {
        !self.files.is_empty()
    }

    pub(super) fn options(&self) -> ReadOptions {
        ReadOptions {
            fields: self.fields.clone(),
            format: self.format,
            delimiter: self.delimiter,
            header: (self.header || self.no_header).then_some(self.header),
            no_quotes: self.no_quotes,
            bad_records: self.bad_records,
            encoding: self.encoding,
            zero_terminated: self.zero_terminated,
            ..ReadOptions::default()
        }
    }
}
