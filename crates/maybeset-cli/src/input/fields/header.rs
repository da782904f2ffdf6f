//! The names of a table's columns, and finding fields among them.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::cells::Dialect;
use super::excerpt;

#[derive(Clone)]
pub struct Columns {
    source: Arc<str>,
    pub dialect: Dialect,
    names: Vec<String>,
}

fn number(field: &str) -> Option<usize> {
    field.parse::<usize>().ok()?.checked_sub(1)
}

pub fn is_number(field: &str) -> bool {
    number(field).is_some()
}

impl Columns {
    pub fn new(source: &Arc<str>, row: &[u8], dialect: Dialect) -> Option<Self> {
        let (mut cells, mut name) = (Vec::new(), Vec::new());
        dialect.split(row, &mut cells).ok()?;
        let names = cells.iter().map(|cell| {
            cell.copy(row, &mut name);
            String::from_utf8_lossy(&name).trim().into()
        });
        Some(Self { source: source.clone(), dialect, names: names.collect() })
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// How many have a name.
    pub fn filled(&self) -> usize {
        self.names.iter().filter(|name| !name.is_empty()).count()
    }

    /// The columns that a field may mean: those of that very name, or else of that name in another
    /// case, or else of that number.
    pub fn matching(&self, field: &str, by_name: bool) -> Vec<usize> {
        let named = |spell: fn(&str) -> String| -> Vec<usize> {
            let wanted = spell(field.trim());
            (0..self.len()).filter(|&at| by_name && spell(&self.names[at]) == wanted).collect()
        };
        let numbered = number(field).filter(|&at| at < self.len()).into_iter().collect();
        let choices = [named(str::to_owned), named(str::to_lowercase), numbered];
        choices.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
    }

    pub fn only(&self, field: &str, by_name: bool) -> Result<usize> {
        match self.matching(field, by_name)[..] {
            [column] => Ok(column),
            [first, second, ..] => bail!(
                "columns {} and {} are both named {field:?}; give the field by number",
                first + 1,
                second + 1
            ),
            [] => bail!("there is no column {field:?}"),
        }
    }

    /// Refuses columns whose rows would be misread under the `first` header.
    pub fn expect_same(&self, first: &Self) -> Result<()> {
        let names = |columns: &Self| {
            let names = columns.names.join(&char::from(columns.dialect.delimiter).to_string());
            names.trim_end_matches(char::from(columns.dialect.delimiter)).to_owned()
        };
        ensure!(
            names(self).to_lowercase() == names(first).to_lowercase(),
            "the header is {}, but that of {} is {}; their rows cannot be printed as one table",
            excerpt(names(self).as_bytes()),
            first.source,
            excerpt(names(first).as_bytes())
        );
        Ok(())
    }
}
