//! Finding the wanted fields among the columns of a file.

use std::sync::Arc;

use parquet::basic::Type;

use super::file::ParquetFile;
use super::pages::Kept;
use super::scalar::Meaning;
use crate::advice;
use crate::message::{Message, Result};
use crate::options::dotted;
use crate::options::{Purpose, ReadOptions};

/// Where a wanted field is.
pub enum Wanted {
    /// In a leaf column that has one value for each row.
    Leaf { leaf: usize, path: String, is_text: bool },
    /// At a path in the JSON of a column of the root.
    Within { column: usize, path: String },
    /// It is the whole row, as JSON.
    Row,
}

/// What is read from a file.
pub struct Projection {
    pub file: Arc<ParquetFile>,
    /// The fields of the key, and then that of the time.
    pub wanted: Vec<Wanted>,
    /// Whether each record is its row as JSON, and not a [reference](super::reference).
    pub prints_json: bool,
    /// The pages that have been unpacked, if a writer is to want them too.
    pub(super) kept: Option<Kept>,
}

impl Projection {
    pub fn new(file: Arc<ParquetFile>, options: &ReadOptions, purpose: Purpose) -> Result<Self> {
        let names = column_names(&file);
        let mut wanted = match &names[..] {
            _ if !options.fields.is_empty() => Vec::new(),
            [name] => vec![find(&file, name)?],
            _ if purpose == Purpose::List => {
                let text = format!("it has the columns {}", listed(&names));
                return Err(Message::new(text).advise(advice::WHICH_COLUMN));
            }
            _ => vec![Wanted::Row],
        };
        for field in options.wanted() {
            wanted.push(find(&file, field)?);
        }
        if let Some(mark) = options.mark.as_deref().filter(|mark| names.contains(mark)) {
            return Err(crate::mistakes::mark_is_taken(mark));
        }
        let kept = (purpose.prints() && options.writes_parquet).then(Kept::default);
        Ok(Self { wanted, kept, prints_json: purpose.prints() && !options.writes_parquet, file })
    }

    /// The projection of every column, as JSON.
    pub fn whole(file: Arc<ParquetFile>) -> Self {
        Self { file, wanted: Vec::new(), prints_json: true, kept: None }
    }

    /// Whether the JSON of a row has this column of the root.
    pub fn has_in_json(&self, index: usize) -> bool {
        self.prints_json
            || self.wanted.iter().any(|wanted| match wanted {
                Wanted::Leaf { .. } => false,
                Wanted::Within { column, .. } => *column == index,
                Wanted::Row => true,
            })
    }

    /// The leaf of the key, if that is a string in no list.
    pub fn text_leaf(&self) -> Option<usize> {
        match self.wanted.first()? {
            Wanted::Leaf { leaf, is_text: true, .. } => Some(*leaf),
            _ => None,
        }
    }
}

fn column_names(file: &ParquetFile) -> Vec<&str> {
    file.schema().root_schema().get_fields().iter().map(|field| field.name()).collect()
}

fn listed(names: &[&str]) -> String {
    let shown: Vec<_> = names.iter().take(20).map(|name| format!("{name:?}")).collect();
    shown.join(", ") + if names.len() > shown.len() { " and more" } else { "" }
}

/// A field is a column's name, a path from one, a name in another case, or else a number from 1.
fn find(file: &ParquetFile, field: &str) -> Result<Wanted> {
    let (names, path) = (column_names(file), dotted(field));
    let starts_path = |name: &str| {
        path[1..].strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let those = |fits: &dyn Fn(usize, &str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&index| fits(index, names[index])).collect()
    };
    let choices = [
        (those(&|_, name| name == field), None),
        (those(&|_, name| starts_path(name)), Some(&path[1..])),
        (those(&|_, name| name.to_lowercase() == field.trim().to_lowercase()), None),
        (those(&|index, _| field.parse() == Ok(index + 1)), None),
    ];
    let missing = || {
        Message::new(format!("there is no column {field:?}; the columns are {}", listed(&names)))
    };
    let (columns, path) =
        choices.into_iter().find(|choice| !choice.0.is_empty()).ok_or_else(missing)?;
    let (column, schema) = (columns[0], file.schema());
    if let [first, second, ..] = columns[..] {
        let (first, second) = (first + 1, second + 1);
        let text = format!("{field:?} may be column {first} or {second}; give the field by number");
        return Err(Message::new(text));
    }
    let path = path.unwrap_or(names[column]).to_owned();
    let mut may_be_within = false;
    for leaf in (0..schema.num_columns()).filter(|&leaf| schema.get_column_root_idx(leaf) == column)
    {
        let found = schema.column(leaf);
        let (name, is_in_list) = (found.path().parts().join("."), found.max_rep_level() > 0);
        if name == path && !is_in_list {
            let is_text =
                found.physical_type() == Type::BYTE_ARRAY && Meaning::of(&found) == Meaning::Plain;
            return Ok(Wanted::Leaf { leaf, path, is_text });
        }
        may_be_within |= is_in_list || name.starts_with(&format!("{path}."));
    }
    if may_be_within { Ok(Wanted::Within { column, path }) } else { Err(missing()) }
}
