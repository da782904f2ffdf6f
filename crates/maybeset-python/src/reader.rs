//! Reading keys from a file, with the reader that the command uses.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, OnceLock};

use maybeset::prelude::*;
use maybeset_records::{
    Batch, Hashing, Message, Note, Probation, Purpose, ReadOptions, Reader, Summary,
    parse_delimiter, parse_encoding,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use crate::errors::OrRaise;
use crate::settings::Settings;

/// The arguments of `read_keys` that describe the file.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Arguments {
    field: Vec<String>,
    input: Option<String>,
    delimiter: Option<String>,
    header: Option<bool>,
    no_quotes: bool,
    bad_records: Option<String>,
    encoding: Option<String>,
    zero_terminated: bool,
    /// Every line is a key to look up, even an empty one.
    for_lookups: bool,
}

impl Arguments {
    fn into_options(self) -> PyResult<ReadOptions> {
        Ok(ReadOptions {
            fields: self.field,
            format: parse("input", self.input, str::parse)?,
            delimiter: parse("delimiter", self.delimiter, parse_delimiter)?,
            header: self.header,
            no_quotes: self.no_quotes,
            bad_records: parse("bad_records", self.bad_records, str::parse)?.unwrap_or_default(),
            encoding: parse("encoding", self.encoding, parse_encoding)?,
            zero_terminated: self.zero_terminated,
            ..ReadOptions::default()
        })
    }
}

fn parse<T>(
    name: &str,
    text: Option<String>,
    parser: fn(&str) -> Result<T, &'static str>,
) -> PyResult<Option<T>> {
    let Some(text) = text else { return Ok(None) };
    let invalid = |expected| PyValueError::new_err(format!("invalid {name} {text:?}: {expected}"));
    parser(&text).map(Some).map_err(invalid)
}

/// A binary file that Python has opened. Python does the reading, so Ctrl-C ends a wait on a pipe.
struct PythonFile {
    file: Py<PyAny>,
    /// The exception from a read, to be raised in place of the reader's own error.
    raised: Arc<OnceLock<PyErr>>,
}

impl Read for PythonFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = Python::attach(|py| {
            let bytes = self.file.bind(py).call_method1("read", (buffer.len(),))?;
            Ok(bytes.cast::<PyBytes>()?.as_bytes().read(buffer)?)
        });
        read.map_err(|error| {
            self.raised.get_or_init(|| error);
            io::ErrorKind::Other.into()
        })
    }
}

/// The keys of one file, a batch at a time.
#[pyclass(module = "maybeset._native")]
pub struct KeyReader {
    /// Python's classes must be `Sync`. This is only reached through `&mut self`, and never locked.
    reader: Mutex<Reader>,
    batch: Batch,
    summary: Summary,
    probation: Probation,
    hashing: Hashing,
    raised: Arc<OnceLock<PyErr>>,
}

#[pymethods]
impl KeyReader {
    /// The `settings` are those of a small filter, which decides which keys are valid.
    #[new]
    fn new(
        py: Python<'_>,
        name: &str,
        file: Py<PyAny>,
        arguments: Arguments,
        settings: &Settings,
    ) -> PyResult<Self> {
        let model = Bloom::from_options(&settings.0).or_raise()?;
        let purpose =
            if arguments.for_lookups { Purpose::Lookup { prints: false } } else { Purpose::List };
        let (info, options) = (model.info().or_raise()?, arguments.into_options()?);
        let raised = Arc::new(OnceLock::new());
        let failed = |message| exception(py, &raised, message);
        options.check_for(info.keys, info.match_rule).map_err(failed)?;
        let probation = Probation::new(options.bad_records);
        let mut reader = Reader::new(options, purpose, &info.options());
        reader.open(name, PythonFile { file, raised: Arc::clone(&raised) }).map_err(failed)?;
        Ok(Self {
            summary: reader.summary(),
            probation,
            reader: Mutex::new(reader),
            batch: Batch::default(),
            hashing: Hashing::Check(model.hasher().or_raise()?),
            raised,
        })
    }

    /// Gives the next keys, or `None` at the end. It calls `warn` with each message for the user. The
    /// list's exceptions are appended to `exceptions`, or else warned of.
    fn read<'py>(
        &mut self,
        warn: &Bound<'py, PyAny>,
        exceptions: Option<&Bound<'py, PyList>>,
    ) -> PyResult<Option<Bound<'py, PyList>>> {
        let py = warn.py();
        let Self { reader, batch, summary, probation, hashing, raised } = self;
        let reader = reader.get_mut().expect("it is never locked");
        let failed = |message| exception(py, raised, message);
        let report = |note: &Note| {
            let (Note::Choice(message) | Note::Warning(message)) = note;
            warn.call1((message.for_python(),)).map(drop)
        };
        // A bad record is raised after the keys before it have been given out.
        batch.take_error().map_err(failed)?;
        if !py.detach(|| reader.read(batch)).map_err(failed)? {
            let unused = summary.unused_exceptions().filter(|_| exceptions.is_none());
            summary.notes().iter().chain(&unused).try_for_each(report)?;
            if let Some(list) = exceptions {
                summary.exceptions().try_for_each(|entry| list.append(entry))?;
            }
            summary.check().map_err(|error| failed(probation.explain(error, "taken")))?;
            return Ok(None);
        }
        py.detach(|| {
            if !batch.try_hash(hashing) {
                batch.hash(hashing);
            }
        });
        let keys = PyList::empty(py);
        probation.admit(batch, |batch| {
            batch.texts().try_for_each(|key| keys.append(PyBytes::new(py, key)))
        })?;
        summary.add(batch);
        batch.notes.iter().try_for_each(report)?;
        Ok(Some(keys))
    }
}

fn exception(py: Python<'_>, raised: &OnceLock<PyErr>, message: Message) -> PyErr {
    match raised.get() {
        Some(error) => error.clone_ref(py),
        None => PyValueError::new_err(message.for_python()),
    }
}
