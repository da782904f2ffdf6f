//! `maybeset._native`: turns Python objects into keys and calls the engine. The classes that users
//! see are in `python/maybeset`.

mod arguments;
mod batch;
mod claim;
mod column;
mod command;
mod dry_run;
mod errors;
mod forms;
mod gil;
mod guard;
mod handle;
mod held;
mod key;
mod lost_writes;
mod memory;
mod opening;
mod overfull;
mod plan;
mod reader;
mod record;
mod settings;
mod single;
mod spans;
mod sys;
mod target;
mod text;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        claim::Claim,
        command::run_command,
        guard::{Guard, Lookup, Write},
        handle::Handle,
        opening::{
            Opened, build_static, create, delete, from_bytes, load, open, open_foreign,
            without_password,
        },
        plan::Planned,
        reader::KeyReader,
        settings::Settings,
        single::bind_add,
        spans::{Scanner, masks, spans},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("Container", crate::single::container(module.py())?)?;
        crate::memory::check()?;
        crate::gil::watch_forks()
    }
}
