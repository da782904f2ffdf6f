//! A list of phrases, one to a line, with comments and with whatever separated them in their source.

use maybeset::Options;
use maybeset::integration::{MAX_PHRASE_LENGTH, phrase_length};

use super::Texts;
use super::item::{Found, Item};

const SEPARATORS: [char; 6] = [',', ';', '|', '，', '；', '、'];

pub struct Phrases {
    has_syntax: bool,
    /// The options of a filter that could not have been given a greater phrase length.
    at_the_limit: Option<Box<Options>>,
}

impl Phrases {
    pub(super) fn new(filter: &Options, texts: Texts) -> Self {
        let is_at_the_limit = filter.phrase_length == Some(MAX_PHRASE_LENGTH);
        Self {
            has_syntax: texts == Texts::Lines,
            at_the_limit: is_at_the_limit.then(|| filter.comparison().into()),
        }
    }

    pub(super) fn parse(&self, line: &[u8], found: Found<'_>) {
        // The filter says what is wrong with text that is not UTF-8.
        let Ok(text) = str::from_utf8(line) else { return found(Item::Entry(line)) };
        let phrase = if self.has_syntax { entry(text) } else { text.trim() };
        if phrase.is_empty() {
            return;
        }
        let start = self.at_the_limit.as_ref().map_or(phrase, |filter| start_of(phrase, filter));
        found(Item::Entry(start.as_bytes()));
        if start.len() < phrase.len() {
            found(Item::Shortened);
        }
    }
}

/// The phrase on a line, which is empty for a comment. `#hashtag` and `;_;` are phrases.
pub fn entry(line: &str) -> &str {
    let line = line.trim();
    let after_marks = line.trim_start_matches('#');
    if after_marks.len() < line.len() && after_marks.chars().next().is_none_or(char::is_whitespace)
    {
        return "";
    }
    let bare =
        line.trim_end_matches(|last: char| SEPARATORS.contains(&last) || last.is_whitespace());
    let bare = bare.strip_prefix('"').and_then(|bare| bare.strip_suffix('"')).unwrap_or(bare);
    let is_symbols = bare.chars().all(|letter| letter.is_ascii_punctuation());
    if is_symbols && !bare.is_empty() { line } else { bare }
}

/// As many of a phrase's words as fit. Every text that has the phrase has those.
fn start_of<'a>(phrase: &'a str, filter: &Options) -> &'a str {
    let fits = |text: &str| {
        phrase_length(text.as_bytes(), filter)
            .is_ok_and(|words| words <= MAX_PHRASE_LENGTH as usize)
    };
    if fits(phrase) {
        return phrase;
    }
    let ends: Vec<usize> = phrase.char_indices().map(|(at, _)| at).collect();
    let fitting = ends.partition_point(|&end| fits(&phrase[..end]));
    fitting.checked_sub(1).map_or(phrase, |last| phrase[..ends[last]].trim_end())
}
