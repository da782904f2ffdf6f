//! The names of a table's columns, finding fields among them, and what a row can be.

use std::sync::Arc;

use crate::cells::{Cell, Dialect};
use crate::message::{Message, excerpt};

/// What a parser makes of one row.
pub enum Parsed {
    /// A record with every wanted field. The parser has copied out their values.
    Record,
    Header(Columns),
    /// A comment or a directive, which is printed in its place.
    Comment,
    /// An empty row, a title, or the header again.
    Nothing,
    Bad(Message),
}

#[derive(Clone)]
pub struct Columns {
    source: Arc<str>,
    pub dialect: Dialect,
    names: Vec<String>,
}

pub fn number(field: &str) -> Option<usize> {
    field.parse::<usize>().ok()?.checked_sub(1)
}

pub fn is_number(field: &str) -> bool {
    number(field).is_some()
}

/// Whether a line is a comment by its form. `#tag`, `#ff0000` and `#,name` could be rows.
pub fn is_comment(line: &[u8]) -> bool {
    matches!(line, [b'#'] | [b'#', b' ' | b'#', ..]) || is_directive(line)
}

/// Whether a line is like `#Version: 1.0`.
pub fn is_directive(line: &[u8]) -> bool {
    let Some(rest @ [b'A'..=b'Z', ..]) = line.strip_prefix(b"#") else { return false };
    let word = rest.iter().take_while(|&&byte| byte.is_ascii_alphabetic() || byte == b'-').count();
    rest[word..].starts_with(b": ")
}

/// The first name of a header may have the mark that makes the header a comment.
fn uncommented(name: &str) -> &str {
    name.trim_start_matches(['#', ' '])
}

impl Columns {
    pub fn new(source: &Arc<str>, row: &[u8], dialect: Dialect) -> Option<Self> {
        let mut cells = Vec::new();
        dialect.split(row, &mut cells).ok()?;
        Some(Self::of_cells(source, row, &cells, dialect))
    }

    pub fn of_cells(source: &Arc<str>, row: &[u8], cells: &[Cell], dialect: Dialect) -> Self {
        let mut name = Vec::new();
        let names = cells.iter().map(|cell| {
            cell.copy(row, &mut name);
            String::from_utf8_lossy(&name).trim().into()
        });
        Self { source: source.clone(), dialect, names: names.collect() }
    }

    /// Whether each could be a column's name, as a number, a URL or a mail address could not.
    pub fn are_names(&self) -> bool {
        let is_name = |name: &String| {
            name.starts_with(char::is_alphabetic) && !name.contains([':', '@', '/'])
        };
        self.names.iter().all(is_name)
    }

    /// Whether each is such a name and is one word, as the parts of a sentence are not.
    pub fn are_identifiers(&self) -> bool {
        self.are_names() && self.names.iter().all(|name| !name.contains(' '))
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
        let mut first = named(|name| uncommented(name).to_lowercase());
        first.retain(|&at| at == 0 && !self.names[0].is_empty());
        let choices = [named(str::to_owned), named(str::to_lowercase), first, numbered];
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
