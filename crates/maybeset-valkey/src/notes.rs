//! A server's notes on a filter. They belong to one version, so a filter that takes its name never inherits an expiry.

use maybeset::integration::Notes;

use crate::request::Request;
use crate::session::{Abort, Session};
use crate::version::{NOTES, Version, read_notes};

impl Session {
    fn notes_text(&mut self, version: &Version) -> Result<String, Abort> {
        let request = Request::read("HGET", &self.meta).arg(format!("{NOTES}{}", version.id));
        let reply = self.round(vec![request])?.pop().unwrap_or_default();
        Ok(self.nodes.read::<Option<String>>(reply)?.unwrap_or_default())
    }

    pub(crate) fn notes(&mut self, version: &Version) -> Result<Notes, Abort> {
        Ok(read_notes(Some(self.notes_text(version)?)))
    }

    pub(crate) fn set_notes(&mut self, version: &Version, notes: Notes) -> Result<(), Abort> {
        let ([expiry, options], field) = (notes.to_words(), format!("{NOTES}{}", version.id));
        let (mut text, new) = (self.notes_text(version)?, format!("{expiry} {options}"));
        while text != new {
            text = self.swap_field(version, &field, text, &new)?;
        }
        Ok(())
    }
}
