//! Keyword arguments as the engine's options.

use std::time::Duration;

use maybeset::Options;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDelta, PyDict};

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
        for (name, value) in arguments.into_iter().flatten() {
            options = set(options, name.extract()?, &value)?;
        }
        options.validate().or_raise()?;
        Ok(Self(options))
    }
}

fn set(options: Options, name: &str, value: &Bound<'_, PyAny>) -> PyResult<Options> {
    let text = || value.extract::<&str>();
    Ok(match name {
        _ if value.is_none() => options,
        "kind" => options.kind(text()?.parse().or_raise()?),
        "capacity" => options.capacity(whole(name, value, "1 to 10^13")?),
        "rate" => options.rate(value.extract()?),
        "headroom" => options.headroom(value.extract()?),
        "keys" => options.keys(text()?.parse().or_raise()?),
        "match" => options.match_rule(text()?.parse().or_raise()?),
        "phrase_length" => options.phrase_length(whole(name, value, "1 to 48")?),
        "seed" => options.seed(whole(name, value, "0 to 2^64 - 1")?),
        "counter_bits" => options.counter_bits(whole(name, value, "4 or 8")?),
        "shards" => options.shards(whole(name, value, "1 to 4096")?),
        "window" => options.window(duration(name, value)?),
        "keyed" => options.keyed_if(value.is_truthy()?),
        "caller_time" if value.is_truthy()? => options.caller_time(),
        "caller_time" => options,
        _ => return Err(PyTypeError::new_err(format!("unexpected keyword argument '{name}'"))),
    })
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
    // To the microsecond, so that 0.1 is not a hair more than 100 ms.
    let micros = (seconds.extract::<f64>()? * 1e6).round();
    if !(0.0..1e19).contains(&micros) {
        let message = format!("invalid {name} {value}: expected a number of seconds, from 0 up");
        return Err(PyValueError::new_err(message));
    }
    Ok(Duration::from_micros(micros as u64))
}
