//! What a lookup reads.

use maybeset::integration::{AsBackend, Backend};
use maybeset::{Count, Handle, Query, Snapshot};

pub enum Source {
    /// The filter that a file held at one moment, which takes no lock.
    File(Snapshot),
    /// A filter on Valkey, where every call is a request.
    Remote(Handle),
}

impl Source {
    /// A number that differs for each filter that has had the name.
    pub(super) fn identity(&self) -> u64 {
        match self {
            Self::File(snapshot) => snapshot.identity(),
            // A replica does not say.
            Self::Remote(handle) => handle
                .backend()
                .guarding()
                .and_then(|guarding| guarding.status().ok())
                .map_or(0, |status| status.identity),
        }
    }
}

impl AsBackend for Source {
    type Backend = dyn Backend;

    fn backend(&self) -> &Self::Backend {
        match self {
            Self::File(snapshot) => snapshot,
            Self::Remote(handle) => handle.backend(),
        }
    }
}

impl Query for Source {}
impl Count for Source {}
