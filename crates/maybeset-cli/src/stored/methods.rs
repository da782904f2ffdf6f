//! The shared traits for a [`Stored`] filter.

use std::time::{Duration, SystemTime};

use maybeset::Hasher;
use maybeset::prelude::*;
use maybeset_client::forward;

use super::Stored;

macro_rules! pass_on {
    ($stored:ident.$method:ident($($argument:ident)?)) => {
        match $stored {
            Stored::File(file) => file.$method($($argument)?),
            Stored::Server(remote) => remote.$method($($argument)?),
            Stored::Foreign(filter) => filter.$method($($argument)?),
            Stored::Copy(filter) => filter.$method($($argument)?),
        }
    };
}

impl maybeset::Sealed for Stored {}

impl Query for Stored {
    forward!(pass_on: Query);
    forward!(pass_on: hasher() -> Hasher;);
}

impl Insert for Stored {
    forward!(pass_on: Insert);
}

impl Remove for Stored {
    forward!(pass_on: remove_many<K>(keys: &[K]) -> Vec<bool>;);
}

impl Count for Stored {
    forward!(pass_on: count_many<K>(keys: &[K]) -> Vec<u32>;);
}

impl Expire for Stored {
    forward!(pass_on: advance_to(time: SystemTime) -> (); set_max_jump(limit: Duration) -> (););
}
