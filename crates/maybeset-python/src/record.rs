//! A tuple, or a record of NumPy's, as one key.

use maybeset_records::compound;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::key::{self, is_null, with_key};
use crate::target::Target;
use crate::{memory, text};

/// The object's values, if it is a record. It has one at least.
#[inline]
pub fn values<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
    if key::has_plain_type(object) {
        return Ok(None);
    }
    let values = match object.cast::<PyTuple>() {
        Ok(tuple) => Vec::from_iter(tuple),
        Err(_) if is_numpy_record(object)? => object.try_iter()?.collect::<PyResult<_>>()?,
        Err(_) => return Ok(None),
    };
    if values.is_empty() {
        return Err(PyTypeError::new_err("a key must be a tuple of one value or more, not ()"));
    }
    if values.iter().any(|value| value.is_instance_of::<PyTuple>()) {
        return Err(PyTypeError::new_err(
            "a key must be one flat tuple, and not have another in it",
        ));
    }
    Ok(Some(values))
}

fn is_numpy_record(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    // Looking for an attribute that is not there would cost more than the rest of the call.
    let name = object.get_type().name()?;
    let py = object.py();
    if !["void", "record", "mvoid"].iter().any(|record| name == *record) {
        return Ok(false);
    }
    let Some(dtype) = object.getattr_opt(intern!(py, "dtype"))? else { return Ok(false) };
    Ok(!dtype.getattr(intern!(py, "names"))?.is_none())
}

/// Appends the compound key of several values, and says whether there is one. A null is an empty value.
pub fn append(values: &[Bound<'_, PyAny>], key: &mut Vec<u8>) -> PyResult<bool> {
    let mut texts = text::Texts::default();
    for value in values {
        match with_key(value, |value| texts.push(Some(value))) {
            Err(_) if is_null(value) => texts.push(None),
            pushed => pushed?,
        }
    }
    // A length has 20 digits at most.
    memory::reserve(key, texts.byte_count() + 22 * values.len())?;
    Ok(compound::append(key, (0..values.len()).map(|index| texts.or_empty(index))))
}

/// An object that is the same key and is no record. It gives `None` for `None`, and for a record that has no key.
#[inline]
pub fn flatten<'py>(
    object: &Bound<'py, PyAny>,
    target: &Target<'_>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let Some(values) = values(object)? else {
        return Ok((!object.is_none()).then(|| object.clone()));
    };
    if let [value] = &values[..] {
        return Ok((!is_null(value)).then(|| value.clone()));
    }
    target.expect_compound(object.py())?;
    let mut key = Vec::new();
    let has_key = append(&values, &mut key)?;
    has_key.then(|| key::new_bytes(object.py(), &key).map(Bound::into_any)).transpose()
}

/// [`flatten`] for a call that needs a key.
#[inline]
pub fn expect_key<'py>(
    object: &Bound<'py, PyAny>,
    target: &Target<'_>,
) -> PyResult<Bound<'py, PyAny>> {
    flatten(object, target)?.ok_or_else(|| match object.is_none() {
        true => key::not_a_key(object),
        false => PyValueError::new_err("a record whose values are all null or empty has no key"),
    })
}
