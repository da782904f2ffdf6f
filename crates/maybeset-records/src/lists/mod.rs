//! The entries of a list, under the rules whose lists have a syntax: hosts, URL prefixes and phrases.
//!
//! This only finds the entries. The match rule decides whether one is valid, and how it is spelled.

mod adblock;
mod blocklist;
mod clash;
mod hosts_file;
mod item;
mod names;
mod phrases;
mod plain;
mod resolvers;
mod zone;

use maybeset::{MatchRule, Options};

use blocklist::Blocklist;
pub use blocklist::{is_bare_word, syntax_of};
pub use item::Item;
use names::Urls;
pub use names::is_ordinary;
use phrases::Phrases;
pub use phrases::entry as phrase_in;

use crate::batch::Batch;
use crate::findings::Findings;
use crate::message::Message;

pub enum List {
    Hosts(Blocklist),
    Phrases(Phrases),
}

/// What the texts of a list are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Texts {
    Lines,
    /// Lines that the user has asked to be taken as they stand.
    PlainLines,
    /// The values of a field, or the elements of an array.
    Values,
}

impl List {
    /// `None` if each text is an entry as it stands, to a filter with these options.
    pub fn for_filter(filter: &Options, texts: Texts) -> Option<Self> {
        let (has_values, url_hosts) = (texts == Texts::Values, filter.url_hosts == Some(true));
        let urls = match filter.match_rule? {
            MatchRule::Phrase => return Some(Self::Phrases(Phrases::new(filter, texts))),
            MatchRule::UrlPrefix => Urls::Entries,
            // The rule's first version takes anything for its host. A URL in a field has always stood for
            // that, and a line of a list never has.
            MatchRule::Domain if filter.match_version == Some(1) => match has_values {
                true => Urls::Hosts,
                false => Urls::Refused,
            },
            MatchRule::Domain if url_hosts && has_values => return None,
            MatchRule::Domain if url_hosts => Urls::Hosts,
            MatchRule::Domain => Urls::Refused,
            _ => return None,
        };
        Some(Self::Hosts(Blocklist::new(urls)))
    }

    /// Calls `found` with all that one text holds.
    pub fn parse(&mut self, text: &[u8], found: &mut dyn FnMut(Item<'_>)) {
        match self {
            Self::Hosts(list) => list.parse(text, found),
            Self::Phrases(list) => list.parse(text, found),
        }
    }

    /// Turns the keys of a batch into one record for each entry.
    pub fn read(&mut self, batch: &mut Batch) {
        let (source, mut findings) = (batch.source.clone(), Findings::default());
        let mut unusable = std::mem::take(&mut batch.tally);
        batch.replace_keys(|text, line, push| {
            self.parse(text, &mut |item| match item {
                Item::Entry(entry) => {
                    findings.note_entry(entry);
                    push(entry);
                }
                Item::Overriding(entry) => findings.note_overriding(entry),
                Item::Exception { entry, is_important } => {
                    let place = || Message::new(format_args!("{source}:{line}"));
                    findings.note_exception(entry, is_important, place);
                }
                Item::Shortened => {
                    findings.shortened.record(|| Message::new(format_args!("{source}:{line}")));
                }
                Item::Unfit(reason) => findings.unfit.record(|| reason.message().at(&source, line)),
                Item::Junk(reason) => unusable.record(|| reason.message().at(&source, line)),
            });
        });
        if matches!(self, Self::Phrases(_)) {
            findings.top_level.clear();
        }
        (batch.tally, batch.findings) = (unusable, findings);
    }
}
