//! The ways to get a filter. Each gives an [`Opened`], which Python wraps in the class for its kind.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use maybeset::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::batch;
use crate::column::{Columns, any_keys};
use crate::errors::OrRaise;
use crate::handle::Held;
use crate::settings::Settings;

#[pyclass(module = "maybeset._native")]
pub struct Opened {
    held: Option<Held>,
    #[pyo3(get)]
    kind: &'static str,
    #[pyo3(get)]
    may_have_lost_writes: bool,
}

impl Opened {
    fn new(info: maybeset::Info, held: Held) -> Self {
        let (kind, may_have_lost_writes) = (info.kind.name(), info.may_have_lost_writes);
        Self { held: Some(held), kind, may_have_lost_writes }
    }

    pub fn in_memory(filter: maybeset::Result<Filter>) -> PyResult<Self> {
        let filter = filter.or_raise()?;
        Ok(Self::new(filter.info().or_raise()?, Held::Memory(filter)))
    }

    pub fn take(&mut self) -> PyResult<Held> {
        self.held.take().ok_or_else(|| PyValueError::new_err("the filter has a handle already"))
    }
}

#[pyfunction]
pub fn create(settings: &Settings) -> PyResult<Opened> {
    Opened::in_memory(Filter::from_options(&settings.0))
}

#[pyfunction]
pub fn build_static(keys: &Bound<'_, PyAny>, settings: &Settings) -> PyResult<Opened> {
    let py = keys.py();
    let mut builder = Static::from_options([""; 0], &settings.0).or_raise()?.builder();
    for column in Columns::new(keys)? {
        batch::run(py, &|work| py.detach(work), &column?, &mut Vec::<bool>::new(), |keys| {
            any_keys!(keys, |keys| builder.extend(keys)).map(|()| Vec::new())
        })?;
    }
    Opened::in_memory(py.detach(|| builder.finish().map(Filter::Static)))
}

#[pyfunction]
pub fn load(py: Python<'_>, path: PathBuf) -> PyResult<Opened> {
    Opened::in_memory(py.detach(|| Filter::load(path)))
}

#[pyfunction]
pub fn from_bytes(py: Python<'_>, data: &[u8]) -> PyResult<Opened> {
    Opened::in_memory(py.detach(|| Filter::from_bytes(data)))
}

#[pyfunction]
pub fn open(
    py: Python<'_>,
    path: PathBuf,
    settings: &Settings,
    create: bool,
    readonly: bool,
) -> PyResult<Opened> {
    let open = || {
        let file = match (create, readonly) {
            (true, _) => FilterFile::open_or_create(path, &settings.0),
            (false, false) => FilterFile::open(path),
            (false, true) => FilterFile::open_read_only(path),
        }?;
        file.expect(&settings.0)?;
        Ok(Opened::new(file.info()?, Held::File(Mutex::new(Some(Arc::new(file))))))
    };
    py.detach(open).or_raise()
}
