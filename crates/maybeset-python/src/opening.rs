//! The ways to get a filter. Each gives an [`Opened`], which Python wraps in the class for its kind.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use maybeset::Error;
use maybeset::prelude::*;
use maybeset_client::Remote;
use maybeset_foreign::ForeignFilter;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::batch;
use crate::column::any_keys;
use crate::errors::OrRaise;
use crate::held::Held;
use crate::settings::Settings;

#[pyclass(module = "maybeset._native")]
pub struct Opened {
    held: Option<Held>,
    #[pyo3(get)]
    kind: &'static str,
    #[pyo3(get)]
    may_have_lost_writes: bool,
    #[pyo3(get)]
    is_remote: bool,
}

impl Opened {
    fn new(info: maybeset::Info, held: Held) -> Self {
        let (kind, may_have_lost_writes) = (info.kind.name(), info.may_have_lost_writes);
        Self { held: Some(held), kind, may_have_lost_writes, is_remote: false }
    }

    pub fn in_memory(filter: maybeset::Result<Filter>) -> PyResult<Self> {
        let filter = filter.or_raise()?;
        Ok(Self::new(filter.info().or_raise()?, Held::memory(filter)))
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
    batch::each_of(keys, |keys| any_keys!(keys, |keys| builder.extend(keys)))?;
    Opened::in_memory(py.detach(|| builder.finish().map(Filter::Static)))
}

#[pyfunction]
pub fn load(py: Python<'_>, path: PathBuf, token: Option<&str>) -> PyResult<Opened> {
    Opened::in_memory(py.detach(|| match remote_at(&path, token)? {
        Some(remote) => remote.download(),
        None => Filter::load(path),
    }))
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
        if let Some(remote) = remote_at(&path, token)? {
            return open_remote(remote, &settings.0, create, readonly);
        }
        let file = match (create, readonly) {
            (true, _) => FilterFile::open_or_create(path, &settings.0),
            (false, false) => FilterFile::open(path),
            (false, true) => FilterFile::open_read_only(path),
        }?;
        file.expect(&settings.0)?;
        Ok(Opened::new(file.info()?, Held::file(file)))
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
        let format = format.parse()?;
        if create && !path.exists() {
            match ForeignFilter::new(format, &settings.0)?.save_new(&path) {
                Ok(()) | Err(Error::Exists { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        let filter = ForeignFilter::open(&path, format, &settings.0)?;
        let (info, readonly) = (filter.info()?, readonly.then(|| path.as_path().into()));
        Ok(Opened { kind: "foreign", ..Opened::new(info, Held::foreign(filter, readonly)) })
    };
    py.detach(open).or_raise()
}

#[pyfunction]
pub fn delete(py: Python<'_>, locator: &str, token: Option<&str>) -> PyResult<()> {
    let remote = remote_at(locator.as_ref(), token).or_raise()?;
    let remote =
        remote.ok_or_else(|| PyValueError::new_err("not a locator; delete a file as any other"))?;
    py.detach(|| remote.delete()).or_raise()
}

#[pyfunction]
pub fn without_password(name: PathBuf) -> OsString {
    name.to_str()
        .map_or_else(|| name.clone().into(), |name| maybeset_client::without_password(name).into())
}

/// The filter on a server, if the name is a locator.
pub fn remote_at(name: &Path, token: Option<&str>) -> maybeset::Result<Option<Remote>> {
    let locator = name.to_str().filter(|name| Remote::is_locator(name));
    let remote = locator.map(Remote::at).transpose()?;
    Ok(remote.map(|remote| token.into_iter().fold(remote, Remote::token)))
}

fn open_remote(
    remote: Remote,
    options: &Options,
    create: bool,
    readonly: bool,
) -> maybeset::Result<Opened> {
    if create {
        remote.create(options)?;
    }
    let info = remote.info()?;
    options.expect(&info)?;
    Ok(Opened { is_remote: true, ..Opened::new(info, Held::remote(remote, readonly)) })
}
