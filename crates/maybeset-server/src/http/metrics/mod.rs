//! `/metrics`, in the text format of Prometheus.

mod exposition;
mod filters;
mod requests;

pub use exposition::Exposition;
pub use filters::Samples;
pub use requests::Requests;
