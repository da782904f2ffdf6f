//! Keyword arguments as the engine's options, and its reports as dictionaries.

use std::time::{Duration, UNIX_EPOCH};

use maybeset::integration::{INFO_FIELDS, OPTIONS, Value, ValueType};
use maybeset::{Error, Estimate, Info, KeyRef, Options};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDelta, PyDict};

use crate::batch;
use crate::errors::OrRaise;

#[pyclass(frozen, module = "maybeset._native")]
pub struct Settings(pub Options);

#[pymethods]
impl Settings {
    /// An argument that is `None` keeps its default.
    #[new]
    #[pyo3(signature = (**arguments))]
    fn new(arguments: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let mut options = Options::new();
        for (name, value) in arguments.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
            let name: &str = name.extract()?;
            let Some(option) = OPTIONS.iter().find(|option| option.name == name) else {
                return Err(PyTypeError::new_err(format!("unexpected keyword argument '{name}'")));
            };
            (option.set)(&mut options, read(name, option.value_type, &value)?).or_raise()?;
        }
        options.validate().or_raise()?;
        Ok(Self(options))
    }
}

fn read(name: &str, value_type: ValueType, value: &Bound<'_, PyAny>) -> PyResult<Value> {
    Ok(match value_type {
        ValueType::Flag => Value::Flag(value.is_truthy()?),
        ValueType::Whole(range) => Value::Whole(whole(name, value, range)?),
        ValueType::Number | ValueType::Rate => Value::Number(value.extract()?),
        ValueType::Text | ValueType::Choice(_) => Value::Text(value.extract()?),
        ValueType::List => Value::List(strings(name, value)?),
        ValueType::Duration => Value::Duration(duration(name, value)?),
        ValueType::Time => Value::Time(UNIX_EPOCH + duration(name, value)?),
    })
}

/// The texts of a batch of keys. Names may also come in one string, with commas between them.
fn strings(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    if let Some(names) = value.extract().ok().filter(|_| name == "drop_params") {
        return Ok(vec![names]);
    }
    let mut strings = Vec::new();
    batch::each_of(value, |keys| {
        keys.iter().try_for_each(|key| {
            strings.push(match key {
                KeyRef::Bytes(text) => String::from_utf8(text.into()).map_err(|_| {
                    Error::invalid("exception", text.escape_ascii(), "text in UTF-8, or an integer")
                })?,
                KeyRef::Signed(int) => int.to_string(),
                KeyRef::Unsigned(int) => int.to_string(),
                _ => return Err(Error::OtherHasher),
            });
            Ok(())
        })
    })?;
    Ok(strings)
}

/// The fields of `maybeset info`, with times in seconds.
pub fn info_fields(py: Python<'_>, report: (Info, Estimate)) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    for field in INFO_FIELDS {
        match (field.get)(&report) {
            None => fields.set_item(field.name, py.None()),
            Some(Value::Flag(flag)) => fields.set_item(field.name, flag),
            Some(Value::Whole(whole)) => fields.set_item(field.name, whole),
            Some(Value::Number(number)) => fields.set_item(field.name, number),
            Some(Value::Text(text)) => fields.set_item(field.name, text),
            Some(Value::List(list)) => fields.set_item(field.name, list),
            Some(Value::Duration(length)) => fields.set_item(field.name, length.as_secs_f64()),
            Some(Value::Time(time)) => fields.set_item(
                field.name,
                time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
            ),
        }?;
    }
    Ok(fields)
}

/// An integer, or a float such as `1e6` that equals one.
pub fn whole<T: TryFrom<i128>>(name: &str, value: &Bound<'_, PyAny>, range: &str) -> PyResult<T> {
    let number = match value.extract::<i128>() {
        Ok(int) => Some(int),
        Err(_) => Some(value.extract::<f64>()?)
            .filter(|float| float.fract() == 0.0)
            .map(|float| float as i128),
    };
    number.and_then(|number| number.try_into().ok()).ok_or_else(|| {
        PyValueError::new_err(format!("invalid {name} {value}: expected a whole number, {range}"))
    })
}

/// Seconds, or a `timedelta`.
pub fn duration(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Duration> {
    let is_delta = value.is_instance_of::<PyDelta>();
    let seconds = if is_delta { value.call_method0("total_seconds")? } else { value.clone() };
    Value::seconds(seconds.extract()?).ok_or_else(|| {
        PyValueError::new_err(format!(
            "invalid {name} {value}: expected a number of seconds, from 0 up"
        ))
    })
}
