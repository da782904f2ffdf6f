//! What each command does, other than those that take keys.

pub mod about;
pub mod bloom;
pub mod connecting;
pub mod cuckoo;
pub mod expiry;
pub mod filters;
pub mod keyspace;

use std::sync::Arc;

use maybeset::Code;

use super::front::Front;
use super::recipe::{Family, Profile};
use super::reply::Result;
use crate::model::{Access, Name, Reader};

/// A command that has passed the checks of access, on a thread that may block.
pub struct Call {
    pub front: Arc<Front>,
    pub access: Access,
    pub database: u8,
    /// The filters that it names.
    pub names: Vec<Name>,
    pub words: Vec<Vec<u8>>,
}

impl Call {
    /// Reads the first filter, if there is one. With a `family`, it must answer to that.
    fn read<T>(
        &self,
        family: Option<Family>,
        work: impl FnOnce(&Reader, Profile) -> Result<T>,
    ) -> Result<Option<T>> {
        let read = |reader: &Reader| {
            Ok(Profile::of(reader, family).and_then(|profile| work(reader, profile)))
        };
        match self.front.service.read_here(&self.names[0], read) {
            Err(error) if error.code == Code::NotFound => Ok(None),
            result => result?.map(Some),
        }
    }
}
