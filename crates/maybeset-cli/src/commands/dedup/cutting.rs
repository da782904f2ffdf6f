//! `--by` and `--min-length`

use clap::builder::{PossibleValuesParser, TypedValueParser};
use maybeset_records::{Unit, Units};

#[derive(clap::Args)]
pub struct Cutting {
    /// Take each line or paragraph of the --field for a key, and cut the repeats out of it. A record that is
    /// left empty is dropped
    #[arg(long, value_name = "UNIT", requires = "fields", conflicts_with = "time")]
    #[arg(value_parser = PossibleValuesParser::new(["line", "paragraph"]).try_map(|name| name.parse::<Unit>()))]
    by: Option<Unit>,

    /// Never cut a line or paragraph of fewer characters than this
    #[arg(long, value_name = "N", requires = "by")]
    min_length: Option<usize>,
}

impl Cutting {
    pub fn units(&self) -> Option<Units> {
        Some(Units { unit: self.by?, min_length: self.min_length.unwrap_or(0) })
    }
}
