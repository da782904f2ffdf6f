//! The names of a table's columns, finding fields among them, and what a row can be.

use std::sync::Arc;

use super::cells::Dialect;
use crate::message::{Message, excerpt};

/// What a parser makes of one row.
pub enum Parsed {
    /// A record with every wanted field. The parser has copied out their values.
    Record,
    Header(Columns),
    /// An empty row, a title, or the header again.
    Nothing,
    Bad(Message),
}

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

    /// The number of columns that have a name.
    pub fn named_count(&self) -> usize {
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

    /// The one column that a field means.
    pub fn find(&self, field: &str, by_name: bool) -> Result<usize, Message> {
        match self.matching(field, by_name)[..] {
            [column] => Ok(column),
            [first, second, ..] => Err(Message::new(format!(
                "columns {} and {} are both named {field:?}; give the field by number",
                first + 1,
                second + 1
            ))),
            [] => Err(Message::new(format!("there is no column {field:?}"))),
        }
    }

    /// Refuses columns whose rows would be misread under the `first` header.
    pub fn expect_same(&self, first: &Self) -> Result<(), Message> {
        if self.joined().to_lowercase() == first.joined().to_lowercase() {
            return Ok(());
        }
        Err(Message::new(format!(
            "the header is {}, but that of {} is {}; their rows cannot be printed as one table",
            excerpt(self.joined().as_bytes()),
            first.source,
            excerpt(first.joined().as_bytes())
        )))
    }

    fn joined(&self) -> String {
        let delimiter = char::from(self.dialect.delimiter);
        self.names.join(&delimiter.to_string()).trim_end_matches(delimiter).to_owned()
    }
}
