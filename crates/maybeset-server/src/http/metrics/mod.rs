//! `/metrics`, in the text format of Prometheus.

mod commands;
mod exposition;
mod filters;
mod requests;

pub use commands::render_commands;
pub use exposition::Exposition;
pub use filters::Samples;
pub use requests::Requests;
