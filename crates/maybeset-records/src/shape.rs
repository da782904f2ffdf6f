//! Lines that are not the keys they would be taken for, as the first of them show.

use maybeset::{KeyType, MatchRule, Options};

use crate::advice;
use crate::fields::DELIMITERS;
use crate::lists;
use crate::message::{Message, Result, excerpt};
use crate::mistakes::ONE_OBJECT;

/// This many lines show the shape of a list.
const SAMPLE: usize = 1000;

/// Looks at the start of a list whose lines are to be stored one by one.
pub struct Shape {
    rule: MatchRule,
    /// The lines so far that are neither blank nor comments.
    lines: usize,
    is_object: bool,
    blocklist: Sign,
    columns: Sign,
    trailing_spaces: Sign,
    leading_spaces: Sign,
}

/// The lines that have some sign, and what to say of the first.
#[derive(Default)]
struct Sign {
    count: usize,
    message: Option<Message>,
}

impl Sign {
    fn note(&mut self, weight: usize, message: impl FnOnce() -> Message) {
        self.count += weight;
        self.message.get_or_insert_with(message);
    }

    fn if_most_of(&self, lines: usize, at_least: usize) -> Option<Message> {
        self.message.clone().filter(|_| self.count >= at_least && 2 * self.count > lines)
    }
}

impl Shape {
    /// `None` if a filter with these options reads any list, or refuses by itself what is no key.
    pub fn for_filter(filter: &Options) -> Option<Self> {
        let rule = filter.match_rule.unwrap_or_default();
        let reads_blocklists = matches!(rule, MatchRule::Domain | MatchRule::UrlPrefix);
        (filter.keys != Some(KeyType::Int) && !reads_blocklists).then(|| Self {
            rule,
            lines: 0,
            is_object: false,
            blocklist: Sign::default(),
            columns: Sign::default(),
            trailing_spaces: Sign::default(),
            leading_spaces: Sign::default(),
        })
    }

    /// Whether it has seen enough.
    pub fn is_settled(&self) -> bool {
        self.lines >= SAMPLE
    }

    /// Takes the next lines, and fails if most of those so far are not keys.
    pub fn check<'a>(&mut self, lines: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        for line in lines {
            if self.is_settled() {
                break;
            }
            if self.rule != MatchRule::Phrase && lists::is_bare_word(line) {
                (self.lines, self.is_object) = (self.lines + 1, false);
                continue;
            }
            // A long line shows its shape at its two ends.
            let (start, rest) = line.split_at(line.len().min(512));
            let end = &rest[rest.len().saturating_sub(8)..];
            self.look_at(&String::from_utf8_lossy(&[start, end].concat()))?;
        }
        let refusal = (self.blocklist.if_most_of(self.lines, 1))
            .or_else(|| self.columns.if_most_of(self.lines, 2))
            .or_else(|| self.trailing_spaces.if_most_of(self.lines, 2));
        refusal.map_or(Ok(()), |message| Err(message.advise(advice::LINES)))
    }

    /// A warning for a list that is indented, as a list of source lines may rightly be.
    pub fn warning(&self) -> Option<Message> {
        self.leading_spaces.if_most_of(self.lines, 2)
    }

    fn look_at(&mut self, line: &str) -> Result<()> {
        let text = line.trim();
        if text.is_empty() || text.starts_with(['#', '!', ';']) {
            return Ok(());
        }
        self.lines += 1;
        if std::mem::replace(&mut self.is_object, self.lines == 1 && text == "{")
            && text.starts_with('"')
        {
            return Err(Message::new(ONE_OBJECT).advise(advice::LINES));
        }
        let example = || excerpt(line.as_bytes());
        let wildcards = || is_wildcard(text).then_some("a list of domains");
        if let Some(syntax) = lists::syntax_of(text).or_else(wildcards) {
            // A title speaks for all the rules under it, whatever their form.
            let weight = if text.starts_with('[') { SAMPLE } else { 1 };
            self.blocklist.note(weight, || {
                let text = format!("it looks like {syntax}, with lines such as {}", example());
                Message::new(text).advise(advice::BLOCKLIST)
            });
        }
        if self.rule == MatchRule::Phrase {
            let weight = separators(lists::phrase_in(text));
            if weight > 0 {
                self.columns.note(weight, || {
                    let text =
                        format!("its lines hold several phrases or columns, as {} does", example());
                    Message::new(text + "; put one phrase on each line").advise(advice::FIELD)
                });
            }
        }
        if self.rule == MatchRule::Exact {
            let spaces = |which: &str| {
                let text =
                    format!("its lines {which} with spaces, which count, as in {}", example());
                Message::new(text).advise(advice::SPACES)
            };
            if line.ends_with(char::is_whitespace) && !line.ends_with('\r') {
                self.trailing_spaces.note(1, || spaces("end"));
            } else if line.starts_with(char::is_whitespace) {
                self.leading_spaces.note(1, || spaces("start"));
            }
        }
        Ok(())
    }
}

/// Whether it is like `*.example.com`, and not like `*.txt`.
fn is_wildcard(line: &str) -> bool {
    line.strip_prefix("*.").is_some_and(|name| lists::is_ordinary(name.as_bytes()))
}

/// 1 if a phrase is cut as a table's row is, and 2 if it has so many separators that it is a list.
fn separators(phrase: &str) -> usize {
    let is_tight = |around: &[u8]| match *around {
        [b'0'..=b'9', b',', b'0'..=b'9'] => false,
        [_, b'\t', _] => true,
        [_, b',' | b';' | b'|', after] => after != b' ',
        _ => false,
    };
    if !phrase.contains(char::is_alphanumeric) {
        return 0;
    }
    let is_code = ["{\"", "[\"", "['"].iter().any(|start| phrase.starts_with(start));
    if is_code || phrase.matches([',', ';', '|', '，', '、']).count() >= 5 {
        return 2;
    }
    // Dictionaries of Chinese put a word's frequency after it.
    let has_count = phrase.split_once(' ').is_some_and(|(word, rest)| {
        let is_han = |letter| matches!(letter, '\u{3400}'..='\u{9fff}');
        word.chars().all(is_han)
            && rest.split(' ').next().is_some_and(|count| count.parse::<u64>().is_ok())
    });
    let tight = phrase.as_bytes().windows(3).filter(|around| is_tight(around)).count();
    (tight + phrase.matches('、').count() + usize::from(has_count)).min(2)
}

/// Whether the first records look like those of a table, or like JSON objects.
pub fn has_fields<'a>(records: impl Iterator<Item = &'a [u8]>) -> bool {
    let records: Vec<&[u8]> = records.filter(|record| !record.is_empty()).take(20).collect();
    let all_have = |delimiter| records.iter().all(|record| record.contains(delimiter));
    !records.is_empty() && records.iter().all(|record| record.starts_with(b"{\""))
        || records.len() > 1 && DELIMITERS.iter().any(all_have)
}
