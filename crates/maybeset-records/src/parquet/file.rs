//! An open Parquet file, and the errors of one that is damaged.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once, PoisonError};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};
use parquet::schema::types::SchemaDescriptor;

use crate::message::{Message, Result};

/// An open Parquet file, which any number of threads may read.
pub struct ParquetFile {
    pub(super) name: Arc<str>,
    /// Tells it from the other files of the run.
    pub(super) id: u32,
    pub(super) metadata: ParquetMetaData,
    /// The first row of each row group, and then the number of rows.
    pub(super) starts: Vec<u64>,
    bytes: Arc<Shared>,
}

impl ParquetFile {
    pub(crate) fn open(name: &str, file: File) -> Result<Arc<Self>> {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        guarded(name, || {
            // Only the headers of pages are read through the buffer.
            let bytes = Arc::new(Shared::new(file, 1024)?);
            let metadata = ParquetMetaDataReader::new().parse_and_finish(&*bytes)?;
            let mut starts = vec![0_u64];
            for group in metadata.row_groups() {
                let rows = u32::try_from(group.num_rows())?;
                starts.push(starts[starts.len() - 1] + u64::from(rows));
            }
            // Some old writers leave the total at zero.
            let total = u64::try_from(metadata.file_metadata().num_rows())?;
            if total > 0 && starts.last() != Some(&total) {
                return Err(damage("its row groups do not add up to its rows"));
            }
            let id = OPENED.fetch_add(1, Relaxed);
            Ok(Arc::new(Self { name: name.into(), id, metadata, starts, bytes }))
        })
    }

    pub(super) fn len(&self) -> u64 {
        self.bytes.len
    }

    pub(super) fn schema(&self) -> &SchemaDescriptor {
        self.metadata.file_metadata().schema_descr()
    }

    pub(super) fn pages(
        &self,
        group: usize,
        leaf: usize,
    ) -> ParquetResult<Box<SerializedPageReader<Shared>>> {
        let group = self.metadata.row_group(group);
        let rows = group.num_rows() as usize;
        SerializedPageReader::new(self.bytes.clone(), group.column(leaf), rows, None).map(Box::new)
    }
}

/// About how many rows of a group take this many bytes in these columns, before compression.
pub fn rows_in(bytes: u64, group: &RowGroupMetaData, leaves: impl Iterator<Item = usize>) -> usize {
    let size: f64 = leaves.map(|leaf| group.column(leaf).uncompressed_size() as f64).sum();
    ((bytes as f64 * group.num_rows() as f64 / size.max(1.0)) as usize).max(1)
}

pub fn damage(what: &str) -> ParquetError {
    ParquetError::General(what.into())
}

/// Runs code that reads a file. The parquet crate panics at some kinds of damage, so a panic is taken for
/// damage too, and is not printed.
pub fn guarded<T>(name: &str, read: impl FnOnce() -> ParquetResult<T>) -> Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                print(panic);
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(read));
    IS_GUARDED.set(was_guarded);
    let text = match result {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(ParquetError::NYI(what))) => format!("this kind of Parquet cannot be read ({what})"),
        Ok(Err(error)) => match system_error(&error) {
            Some(error) => format!("cannot read or copy it: {error}"),
            None => {
                let what = error.to_string().replace("Parquet error: ", "");
                format!("the Parquet data is truncated or damaged ({what})")
            }
        },
        Err(_) => "the Parquet data is damaged".into(),
    };
    Err(Message::new(text).within(name))
}

pub fn system_error(error: &ParquetError) -> Option<&io::Error> {
    let ParquetError::External(cause) = error else { return None };
    cause.downcast_ref::<io::Error>().filter(|error| error.raw_os_error().is_some())
}

/// A file in which each reader has an offset of its own. Those of a plain [`File`] would share one.
pub struct Shared {
    file: Arc<Mutex<File>>,
    len: u64,
    buffer: usize,
}

impl Shared {
    /// Each reader has a `buffer` of this size.
    pub fn new(file: File, buffer: usize) -> io::Result<Self> {
        Ok(Self { len: file.metadata()?.len(), file: Arc::new(file.into()), buffer })
    }
}

pub struct At(Arc<Mutex<File>>, u64);

impl Length for Shared {
    fn len(&self) -> u64 {
        self.len
    }
}

impl ChunkReader for Shared {
    type T = BufReader<At>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::with_capacity(self.buffer, At(self.file.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner).get_bytes(start, length)
    }
}

impl Read for At {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        io::Seek::seek(&mut *file, io::SeekFrom::Start(self.1))?;
        let len = file.read(buffer)?;
        self.1 += len as u64;
        Ok(len)
    }
}
