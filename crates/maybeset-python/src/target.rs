//! The filter that keys are meant for, as far as it decides how they are read.

use std::cell::OnceCell;

use maybeset::Info;
use maybeset_records::compound;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::held::InUse;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The keys are stored or removed, so a file is a list of entries.
    Entries,
    /// Each row gets an answer.
    Lookups,
}

pub struct Target<'a> {
    pub purpose: Purpose,
    settings: Settings<'a>,
}

enum Settings<'a> {
    Known(&'a Info),
    /// Reading them may take a request, so that waits until a key needs them.
    Of(&'a InUse<'a>, OnceCell<Box<Info>>),
}

impl<'a> Target<'a> {
    pub fn new(filter: &'a InUse<'a>, purpose: Purpose) -> Self {
        Self { purpose, settings: Settings::Of(filter, OnceCell::new()) }
    }

    pub fn like(info: &'a Info, purpose: Purpose) -> Self {
        Self { purpose, settings: Settings::Known(info) }
    }

    pub fn info(&self, py: Python<'_>) -> PyResult<&Info> {
        match &self.settings {
            Settings::Known(info) => Ok(info),
            Settings::Of(filter, known) => match known.get() {
                Some(info) => Ok(info),
                None => filter.read_info(py).map(|info| &**known.get_or_init(|| info.into())),
            },
        }
    }

    /// Fails unless it takes compound keys.
    pub fn expect_compound(&self, py: Python<'_>) -> PyResult<()> {
        let info = self.info(py)?;
        if let Some(format) = info.foreign_format {
            return Err(PyValueError::new_err(format!(
                "a {format} filter has no compound keys; pass the text that its tool hashed"
            )));
        }
        let checked = compound::check_for(info.keys, info.match_rule);
        checked.map_err(|message| PyValueError::new_err(message.for_python()))
    }
}
