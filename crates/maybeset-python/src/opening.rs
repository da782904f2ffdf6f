//! The ways to get a filter. Each gives an [`Opened`], which Python wraps in the class for its kind.

use std::ffi::OsString;
use std::path::PathBuf;

use maybeset::prelude::*;
use maybeset::{Handle, Info};
use maybeset_client::{ForeignFile, Place, ValkeyFilter, locate};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::batch;
use crate::errors::OrRaise;
use crate::held::Held;
use crate::settings::Settings;
use crate::target::{Purpose, Target};

#[pyclass(module = "maybeset._native")]
pub struct Opened {
    held: Option<Held>,
    #[pyo3(get)]
    kind: &'static str,
    #[pyo3(get)]
    pub may_have_lost_writes: bool,
    #[pyo3(get)]
    is_remote: bool,
    #[pyo3(get)]
    is_overfull: bool,
    #[pyo3(get)]
    is_new_on_valkey: bool,
}

impl Opened {
    fn new(held: Held, info: &Info, is_remote: bool) -> Self {
        let kind = if info.foreign_format.is_some() { "foreign" } else { info.kind.name() };
        Self {
            held: Some(held),
            kind,
            may_have_lost_writes: info.may_have_lost_writes,
            is_remote,
            is_overfull: info.overfull,
            is_new_on_valkey: false,
        }
    }

    fn stored(handle: Handle, info: &Info) -> Self {
        let is_remote = handle.properties().is_remote;
        Self::new(Held::until_closed(handle), info, is_remote)
    }

    pub fn in_memory(filter: maybeset::Result<Filter>) -> PyResult<Self> {
        let filter = filter.or_raise()?;
        let info = filter.info().or_raise()?;
        Ok(Self::new(Held::in_memory(filter), &info, false))
    }

    pub fn take(&mut self) -> PyResult<Held> {
        self.held.take().ok_or_else(|| PyValueError::new_err("the filter has a handle already"))
    }
}

#[pyfunction]
pub fn create(settings: &Settings) -> PyResult<Opened> {
    Opened::in_memory(Filter::from_options(&settings.0))
}

/// Reading the keys may add to the list of `exceptions`.
#[pyfunction]
pub fn build_static(
    keys: &Bound<'_, PyAny>,
    settings: &Settings,
    exceptions: &Bound<'_, PyAny>,
) -> PyResult<Opened> {
    let py = keys.py();
    let empty = Static::from_options([""; 0], &settings.0).or_raise()?;
    let (info, mut builder) = (empty.info().or_raise()?, empty.builder());
    batch::each_of(keys, Target::like(&info, Purpose::Entries), |keys| {
        builder.extend(keys.iter())
    })?;
    let found: Vec<String> = exceptions.extract()?;
    let exceptions = settings.0.allow.iter().flatten().chain(&found);
    Opened::in_memory(py.detach(|| Filter::Static(builder.finish()?).allowing(exceptions)))
}

#[pyfunction]
pub fn load(py: Python<'_>, path: PathBuf, token: Option<&str>) -> PyResult<Opened> {
    Opened::in_memory(py.detach(|| locate(path, token)?.load()))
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
    token: Option<&str>,
) -> PyResult<Opened> {
    let open = || {
        let is_on_valkey = path.to_str().is_some_and(ValkeyFilter::is_locator);
        let place = locate(path, token)?;
        let is_new_on_valkey = create && is_on_valkey && !place.exists()?;
        let handle = open_at(&*place, &settings.0, create, readonly)?;
        if let Some(choice) = settings.0.when_full {
            handle.set_when_full(choice)?;
        }
        let info = handle.info()?;
        settings.0.expect(&info)?;
        Ok(Opened { is_new_on_valkey, ..Opened::stored(handle, &info) })
    };
    py.detach(open).or_raise()
}

#[pyfunction]
pub fn open_foreign(
    py: Python<'_>,
    path: PathBuf,
    format: &str,
    settings: &Settings,
    create: bool,
    readonly: bool,
) -> PyResult<Opened> {
    let open = || {
        let place = ForeignFile { path, format: format.parse()?, options: settings.0.clone() };
        let handle = open_at(&place, &settings.0, create, readonly)?;
        let info = handle.info()?;
        Ok(Opened::stored(handle, &info))
    };
    py.detach(open).or_raise()
}

#[pyfunction]
pub fn delete(py: Python<'_>, locator: &str, token: Option<&str>) -> PyResult<()> {
    let place = locate(locator, token).or_raise()?;
    if place.address().is_none() {
        return Err(PyValueError::new_err("not a locator; delete a file as any other"));
    }
    py.detach(|| place.delete()).or_raise()
}

#[pyfunction]
pub fn without_password(name: PathBuf) -> OsString {
    name.to_str()
        .map_or_else(|| name.clone().into(), |name| maybeset_client::without_password(name).into())
}

fn open_at(
    place: &dyn Place,
    options: &Options,
    create: bool,
    readonly: bool,
) -> maybeset::Result<Handle> {
    let handle = if create { place.open_or_create(options) } else { place.open(!readonly) }?;
    Ok(if readonly { handle.read_only() } else { handle })
}
