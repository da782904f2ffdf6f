//! Where data goes: a stream, or a file that appears once it is whole.

mod array;
mod background;
mod drain;
mod earlier;
mod file;
mod receipt;
mod sink;
mod stream;
mod whole_records;

pub use background::Background;
pub use file::Form;
pub use receipt::Receipt;
pub use sink::{Sink, Writing};
pub use stream::{Output, ReaderGone};
