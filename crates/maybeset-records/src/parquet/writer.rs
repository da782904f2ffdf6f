//! Writing the rows that references name to a new file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type};
use tempfile::SpooledData;

use super::copy::{Encoded, Selection};
use super::file::{Shared, guarded, rows_in, system_error};
use super::projection::Projection;
use super::{embedded, reference};
use crate::gathered::Gathered;
use crate::message::{Message, Result};
use crate::options::Marking;

/// A row group that takes more than this before compression is cut into several, which threads can share.
const MAX_GROUP: u64 = 128 << 20;

/// The Parquet file that a [`Batch`](crate::Batch) comes from.
#[derive(Clone)]
pub struct ParquetSource {
    pub(crate) projection: Arc<Projection>,
    pub(crate) marking: Option<Arc<Marking>>,
}

/// Writes rows of Parquet files with the schema, the metadata and the compression that they had. The bytes are
/// the same for any number of threads.
pub struct ParquetWriter {
    path: PathBuf,
    file: SerializedFileWriter<BufWriter<File>>,
    schema: Arc<SchemaDescriptor>,
    has_text_marks: Option<bool>,
    source: Arc<Projection>,
    /// The rows for the next row group, and the row of the source at which that ends.
    selection: Option<(Selection, u64)>,
    encoding: VecDeque<JoinHandle<Result<Encoded>>>,
    threads: usize,
}

impl ParquetWriter {
    /// Starts a `file` like the source. It is to get this `path`, in whose folder large row groups wait.
    pub fn new(file: File, path: &Path, source: ParquetSource, threads: usize) -> Result<Self> {
        let ParquetSource { projection, marking } = source;
        let metadata = projection.file.metadata.file_metadata();
        let (mut root, mut pairs) =
            (metadata.schema_descr().root_schema_ptr(), metadata.key_value_metadata().cloned());
        if let Some(name) = pairs.as_deref().and_then(embedded::ordered_categorical) {
            let text = format!(
                "the column {name} is an ordered categorical, whose order would be lost; save it as text or \
                 as numbers"
            );
            return Err(Message::new(text).within(&projection.file.name));
        }
        if let Some(marking) = &marking {
            root = guarded(&projection.file.name, || with_marks(&root, marking))?.into();
            pairs.iter_mut().for_each(|pairs| embedded::add_column(pairs, marking));
        }
        let properties = WriterProperties::builder().set_key_value_metadata(pairs).build();
        let file = BufWriter::with_capacity(256 << 10, file);
        let file = SerializedFileWriter::new(file, root.clone(), properties.into());
        Ok(Self {
            file: file.map_err(|error| unwritable(path, &error))?,
            path: path.into(),
            schema: SchemaDescriptor::new(root).into(),
            has_text_marks: marking.map(|marking| marking.is_text),
            source: projection,
            selection: None,
            encoding: VecDeque::new(),
            threads,
        })
    }

    /// Says which file the next records are from. It must have the columns of the first.
    pub fn read_from(&mut self, source: ParquetSource) -> Result<()> {
        let (old, new) = (&self.source.file, &source.projection.file);
        if old.id == new.id {
            return Ok(());
        }
        if old.schema().root_schema().get_fields() != new.schema().root_schema().get_fields() {
            let text = format!(
                "its columns differ from those of {}; their rows cannot be written as one table",
                old.name
            );
            return Err(Message::new(text).within(&new.name));
        }
        self.source = source.projection;
        self.end_group()
    }

    /// Takes the next records of the source, in their order.
    pub fn write(&mut self, records: &Gathered) -> Result<()> {
        for record in records.records() {
            let from_source = |row: &reference::Reference| row.file == self.source.file.id;
            let Some(row) = reference::read(record).filter(from_source) else {
                let text = "rows that are held back cannot come from several Parquet files";
                return Err(Message::new(text).within(self.path.display()));
            };
            if self.selection.as_ref().is_some_and(|&(_, end)| row.row >= end) {
                self.end_group()?;
            }
            let (selection, _) =
                self.selection.get_or_insert_with(|| select(&self.source, row.row));
            let number = (row.row - self.source.file.starts[selection.group]) as u32;
            selection.rows.push(number);
            if let Some(text) = row.text {
                if self.source.text_leaf().is_none() {
                    let text = "in Parquet, only a string that is in no list or map can be changed";
                    return Err(Message::new(text).at(&self.source.file.name, row.row + 1));
                }
                selection.texts.push((number, text.into()));
            }
            match self.has_text_marks {
                Some(true) => selection.marks.push(row.mark.unwrap_or_default().into()),
                Some(false) => selection.flags.push(row.mark == Some(b"true")),
                None => {}
            }
        }
        Ok(())
    }

    /// Writes the rest, and the footer.
    pub fn finish(&mut self) -> Result<()> {
        self.end_group()?;
        self.append_all_but(0)?;
        let ended = self.file.finish().and_then(|_| Ok(self.file.inner_mut().flush()?));
        ended.map_err(|error| unwritable(&self.path, &error))
    }

    fn end_group(&mut self) -> Result<()> {
        let Some((mut selection, end)) = self.selection.take() else { return Ok(()) };
        let (Projection { kept, file, .. }, group) = (&*selection.source, selection.group);
        if let Some(kept) = kept {
            selection.unpacked = kept.take(group, end == file.starts[group + 1]);
        }
        self.append_all_but(self.threads.saturating_sub(1))?;
        let folder = self.path.parent().filter(|folder| *folder != Path::new(""));
        let (schema, folder) = (self.schema.clone(), folder.unwrap_or(".".as_ref()).to_owned());
        let encode =
            move || guarded(&selection.source.file.name, || selection.encode(&schema, &folder));
        let thread = thread::Builder::new().spawn(encode);
        self.encoding.push_back(thread.map_err(|error| unwritable(&self.path, &error.into()))?);
        Ok(())
    }

    /// Waits for the oldest row groups, and adds them to the file.
    fn append_all_but(&mut self, left: usize) -> Result<()> {
        while self.encoding.len() > left
            && let Some(thread) = self.encoding.pop_front()
        {
            let encoded = thread.join().expect("its panics are caught")?;
            self.append(encoded).map_err(|error| unwritable(&self.path, &error))?;
        }
        Ok(())
    }

    fn append(&mut self, Encoded { pages, columns }: Encoded) -> ParquetResult<()> {
        let (mut group, mut columns) = (self.file.next_row_group()?, columns.into_iter());
        match pages {
            SpooledData::InMemory(pages) => {
                let pages = Bytes::from(pages.into_inner());
                columns.try_for_each(|column| group.append_column(&pages, column))?;
            }
            SpooledData::OnDisk(pages) => {
                let pages = Shared::new(pages, 256 << 10)?;
                columns.try_for_each(|column| group.append_column(&pages, column))?;
            }
        }
        group.close().map(drop)
    }
}

/// An empty selection that may have this row of the source, and the row at which it ends.
fn select(source: &Arc<Projection>, row: u64) -> (Selection, u64) {
    let (starts, schema) = (&source.file.starts, source.file.schema());
    let group = starts.partition_point(|&start| start <= row) - 1;
    let (start, rows) = (starts[group], starts[group + 1] - starts[group]);
    // To find a row in a column that has lists, every page before it must be unpacked.
    let most = match schema.columns().iter().any(|column| column.max_rep_level() > 0) {
        true => rows,
        false => rows_in(MAX_GROUP, source.file.metadata.row_group(group), 0..schema.num_columns())
            as u64,
    };
    let each = rows.div_ceil(rows.div_ceil(most));
    let end = start + rows.min(((row - start) / each + 1) * each);
    let (rows, texts, flags, marks, unpacked) = Default::default();
    (Selection { source: source.clone(), group, rows, texts, flags, marks, unpacked }, end)
}

fn with_marks(root: &Type, marking: &Marking) -> ParquetResult<Type> {
    let physical = if marking.is_text { Physical::BYTE_ARRAY } else { Physical::BOOLEAN };
    let marks = Type::primitive_type_builder(&marking.name, physical)
        .with_logical_type(marking.is_text.then_some(LogicalType::String))
        .with_repetition(Repetition::REQUIRED);
    let fields = [root.get_fields(), &[marks.build()?.into()]].concat();
    Type::group_type_builder(root.name()).with_fields(fields).build()
}

fn unwritable(path: &Path, error: &ParquetError) -> Message {
    let cause = system_error(error).map_or_else(|| error.to_string(), ToString::to_string);
    Message::new(cause).within("cannot write").within(path.display())
}
