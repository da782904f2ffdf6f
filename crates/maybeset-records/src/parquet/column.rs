//! One leaf column of a row group, some rows at a time.

use parquet::basic::Type;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
    Int64Type, Int96Type,
};
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use super::file::damage;
use super::pages::Pages;
use super::scalar::{Meaning, Stored};

/// The levels of some rows. Each list is empty if its greatest level is zero.
#[derive(Default)]
pub struct Levels {
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
    pub len: usize,
}

/// A column, and the values of the rows that were read last. A null has a level and no value.
pub struct Typed<T: DataType> {
    reader: ColumnReaderImpl<T>,
    pub values: Vec<T::T>,
}

impl<T: DataType> Typed<T> {
    pub fn new(column: ColumnDescPtr, pages: Pages) -> Self {
        Self { reader: ColumnReaderImpl::new(column, Box::new(pages)), values: Vec::new() }
    }

    pub fn read(&mut self, rows: usize, levels: &mut Levels) -> Result<()> {
        let Levels { definitions, repetitions, len } = levels;
        definitions.clear();
        repetitions.clear();
        self.values.clear();
        let read;
        (read, _, *len) = self.reader.read_records(
            rows,
            Some(definitions),
            Some(repetitions),
            &mut self.values,
        )?;
        expect_rows(read == rows)
    }

    pub fn skip(&mut self, rows: usize) -> Result<()> {
        expect_rows(self.reader.skip_records(rows)? == rows)
    }
}

fn expect_rows(has_them: bool) -> Result<()> {
    if has_them { Ok(()) } else { Err(damage("a column has too few rows")) }
}

/// A [`Typed`] of any type.
trait Values: Send {
    fn read(&mut self, rows: usize, levels: &mut Levels) -> Result<()>;
    fn get(&self, index: usize) -> Stored<'_>;
}

impl<T: DataType> Values for Typed<T>
where
    for<'a> &'a T::T: Into<Stored<'a>>,
{
    fn read(&mut self, rows: usize, levels: &mut Levels) -> Result<()> {
        Self::read(self, rows, levels)
    }

    fn get(&self, index: usize) -> Stored<'_> {
        (&self.values[index]).into()
    }
}

/// A place in a column, which moves on by one value or null at a time.
pub struct Cursor {
    values: Box<dyn Values>,
    levels: Levels,
    level: usize,
    value: usize,
    defined: i16,
    pub meaning: Meaning,
}

impl Cursor {
    pub fn new(column: ColumnDescPtr, pages: Pages) -> Self {
        let (defined, meaning) = (column.max_def_level(), Meaning::of(&column));
        let values: Box<dyn Values> = match column.physical_type() {
            Type::BOOLEAN => Box::new(Typed::<BoolType>::new(column, pages)),
            Type::INT32 => Box::new(Typed::<Int32Type>::new(column, pages)),
            Type::INT64 => Box::new(Typed::<Int64Type>::new(column, pages)),
            Type::INT96 => Box::new(Typed::<Int96Type>::new(column, pages)),
            Type::FLOAT => Box::new(Typed::<FloatType>::new(column, pages)),
            Type::DOUBLE => Box::new(Typed::<DoubleType>::new(column, pages)),
            Type::BYTE_ARRAY => Box::new(Typed::<ByteArrayType>::new(column, pages)),
            Type::FIXED_LEN_BYTE_ARRAY => {
                Box::new(Typed::<FixedLenByteArrayType>::new(column, pages))
            }
        };
        Self { values, levels: Levels::default(), level: 0, value: 0, defined, meaning }
    }

    /// Goes to the first of the next rows.
    pub fn read(&mut self, rows: usize) -> Result<()> {
        (self.level, self.value) = (0, 0);
        self.values.read(rows, &mut self.levels)
    }

    #[inline]
    pub fn definition(&self) -> i16 {
        if self.defined == 0 { 0 } else { self.levels.definitions[self.level] }
    }

    /// It is zero at the start of a row, and after the last.
    pub fn repetition(&self) -> i16 {
        self.levels.repetitions.get(self.level).copied().unwrap_or(0)
    }

    #[inline]
    pub fn value(&self) -> Option<Stored<'_>> {
        (self.definition() == self.defined).then(|| self.values.get(self.value))
    }

    #[inline]
    pub fn advance(&mut self) {
        self.value += usize::from(self.definition() == self.defined);
        self.level += 1;
    }
}
