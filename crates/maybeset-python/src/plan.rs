//! Sizes and rates worked out in advance.

use maybeset::{Needs, Plan};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::settings::{Settings, duration, whole};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Wanted<'py> {
    deletes: bool,
    unknown_count: bool,
    expiry: Option<Bound<'py, PyAny>>,
    fixed_list: bool,
    untrusted_keys: bool,
}

impl Wanted<'_> {
    fn needs(&self) -> PyResult<Needs> {
        let mut needs = match &self.expiry {
            Some(time) => Needs::new().expiry(duration("expiry", time)?),
            None => Needs::new(),
        };
        needs = if self.deletes { needs.deletes() } else { needs };
        needs = if self.unknown_count { needs.unknown_count() } else { needs };
        needs = if self.fixed_list { needs.fixed_list() } else { needs };
        Ok(if self.untrusted_keys { needs.untrusted_keys() } else { needs })
    }
}

#[derive(IntoPyObject)]
struct Fields {
    kind: &'static str,
    expected_keys: u64,
    capacity: u64,
    rate: f64,
    bytes: u64,
    hashes: Option<u32>,
    reason: Option<&'static str>,
}

#[pyclass(frozen, module = "maybeset._native")]
pub struct Planned {
    plan: Plan,
    reason: Option<&'static str>,
}

#[pymethods]
impl Planned {
    /// Without `needs`, the kind is the one in the settings.
    #[new]
    fn new(
        settings: &Settings,
        memory: Option<Bound<'_, PyAny>>,
        needs: Option<Wanted<'_>>,
    ) -> PyResult<Self> {
        let advice = needs.map(|wanted| wanted.needs()?.recommend(&settings.0).or_raise());
        let advice = advice.transpose()?;
        let memory = memory.map(|bytes| whole("memory", &bytes, "in bytes")).transpose()?;
        let plan = match (&advice, memory) {
            (Some(advice), _) => advice.plan(memory),
            (None, Some(bytes)) => Plan::within(bytes, &settings.0),
            (None, None) => Plan::new(&settings.0),
        };
        Ok(Self { plan: plan.or_raise()?, reason: advice.map(|advice| advice.reason) })
    }

    fn fields(&self) -> Fields {
        let Plan { kind, expected_keys, capacity, rate, bytes, hashes, .. } = self.plan;
        Fields {
            kind: kind.name(),
            expected_keys,
            capacity,
            rate,
            bytes,
            hashes,
            reason: self.reason,
        }
    }

    fn forecast(&self, keys: &Bound<'_, PyAny>) -> PyResult<Option<(u64, f64)>> {
        let then = self.plan.forecast(whole("keys", keys, "from 0 up")?);
        Ok(then.map(|then| (then.bytes, then.rate)))
    }
}
