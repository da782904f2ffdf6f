//! The wanted fields of a Parquet row.

use std::ops::Range;
use std::sync::Arc;

use super::header::Parsed;
use super::json::Paths;
use crate::batch::{slice, without_ending};
use crate::parquet::{Projection, Wanted, values_after};
use crate::value::{Origin, Spelling, Value};

pub struct ParquetRow {
    pub projection: Arc<Projection>,
    /// For each field, the way to it in the row's JSON, if it is looked for there.
    paths: Vec<Option<Paths>>,
}

impl ParquetRow {
    pub fn new(projection: Arc<Projection>) -> Self {
        let paths = projection.wanted.iter().map(|wanted| match wanted {
            // In a record that is printed, the place of the text is wanted too.
            Wanted::Leaf { path, .. } if projection.prints_json => Some(path),
            Wanted::Within { path, .. } => Some(path),
            _ => None,
        });
        let paths =
            paths.map(|path| Some(Paths::new([path?.as_str()].into_iter(), true))).collect();
        Self { projection, paths }
    }

    #[inline]
    pub fn read(&mut self, buffer: &[u8], record: &Range<u32>, values: &mut [Value]) -> Parsed {
        let Projection { wanted, prints_json, .. } = &*self.projection;
        let is_leaf = |wanted: &&Wanted| matches!(wanted, Wanted::Leaf { .. });
        let json = || match prints_json {
            true => without_ending(slice(buffer, record)),
            false => {
                let leaves = wanted.iter().filter(is_leaf).count();
                values_after(buffer, record).nth(leaves).unwrap_or_default()
            }
        };
        let mut leaves = values_after(buffer, record);
        for ((wanted, paths), value) in wanted.iter().zip(&mut self.paths).zip(values) {
            if let Some(paths) = paths
                && let bad @ Parsed::Bad(_) = paths.read(json(), std::slice::from_mut(value))
            {
                return bad;
            }
            let text = match wanted {
                Wanted::Leaf { .. } => leaves.next().unwrap_or_default(),
                Wanted::Within { .. } => continue,
                Wanted::Row => {
                    value.origin = Origin::new(0..json().len(), Spelling::Json);
                    json()
                }
            };
            value.text.clear();
            value.text.extend_from_slice(text);
        }
        Parsed::Record
    }
}
