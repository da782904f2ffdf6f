//! All the filters of a server or a cluster.

use maybeset::Result;
use maybeset::integration::Notes;

use crate::filter::ValkeyFilter;
use crate::locator::{Locator, PREFIX};
use crate::nodes::KnownNodes;
use crate::request::Request;
use crate::version::{CURRENT, NOTES, read_notes};

/// The filters in one database of a server, or in a cluster. They share connections, so a process that forks must
/// not use it.
#[derive(Debug)]
pub struct ValkeyDatabase(ValkeyFilter);

impl ValkeyDatabase {
    /// Takes a [locator](ValkeyFilter::at) without a filter's name. This sends nothing.
    pub fn at(locator: &str) -> Result<Self> {
        Ok(Self(ValkeyFilter::new(
            Locator::parse_database(locator)?,
            KnownNodes::with_spare_connections(),
        )))
    }

    /// One of its filters, which need not exist. Once it has expired it counts as deleted, in every call.
    /// The name must have no colon, brace or wildcard.
    pub fn filter(&self, name: &str) -> ValkeyFilter {
        ValkeyFilter::new(self.0.locator.named(name), self.0.known.for_another())
    }

    /// Fails unless a server answers.
    pub fn connect(&self) -> Result<()> {
        self.0.session(|session| session.nodes.primaries().map(drop))
    }

    /// The name and the notes of each filter. It reads the name of every key, which is slow on a large database.
    pub fn list(&self) -> Result<Vec<(String, Notes)>> {
        self.0.session(|session| {
            let mut keys = session.scan(&format!("{PREFIX}*"))?;
            keys.retain(|key| !key.text[PREFIX.len()..].contains(':'));
            keys.sort_by(|a, b| a.text.cmp(&b.text));
            keys.dedup_by(|a, b| a.text == b.text);
            let ids: Vec<_> =
                keys.iter().map(|key| Request::read("HGET", key).arg(CURRENT)).collect();
            // Another program's key may be of another type.
            let ids = session
                .nodes
                .exchange(&ids)?
                .into_iter()
                .map(|id| session.nodes.read::<Option<String>>(id).ok().flatten());
            let found: Vec<_> =
                keys.iter().zip(ids).filter_map(|(key, id)| Some((key, id?))).collect();
            let requests = found
                .iter()
                .map(|(key, id)| Request::read("HGET", key).arg(format!("{NOTES}{id}")));
            let texts = session.nodes.ask::<Option<String>>(&Vec::from_iter(requests))?;
            let listed = found
                .iter()
                .zip(texts)
                .map(|((key, _), text)| (key.text[PREFIX.len()..].to_owned(), read_notes(text)));
            Ok(listed.collect())
        })
    }
}
