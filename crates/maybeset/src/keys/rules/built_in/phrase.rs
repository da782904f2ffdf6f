//! The `phrase` rule: cut a text into words, and try every run of them.
//!
//! A text with symbols is read in more than one way. It is read without its marks of emphasis, so that
//! `free **money**` has `free money`, and also as it stands, so that `f***` can be an entry. Under loose
//! matching it is read as it stands, without any symbols, with the letters between symbols joined, and with only
//! single letters joined.

use super::super::{Lengths, Place, Rule};
use super::fold::{Class, Folding};
use super::words::{Word, Words};

/// A long text is cut into words this many bytes at a time, which keeps them in the cache.
const WINDOW: usize = 16 << 10;

fn folding(rule: Rule) -> Folding {
    match rule.version {
        1 => Folding::First,
        _ if rule.loose => Folding::Loose,
        _ => Folding::Plain,
    }
}

pub(super) fn entry<'a>(
    rule: Rule,
    key: &[u8],
    scratch: &'a mut [Words; 2],
) -> Result<&'a Words, String> {
    // Its letters would all become U+FFFD, and match any other such text but never its own.
    str::from_utf8(key).map_err(|_| "it is not UTF-8; decode it first")?;
    let words = stored_words(rule, key, scratch);
    match words.len() {
        0 => Err("it is blank, and would match every text".into()),
        length if length > rule.longest.into() => Err(format!(
            "it has {length} words (or characters, in a script without spaces), and the filter's \
             phrase length is {}",
            rule.longest
        )),
        _ => Ok(words),
    }
}

/// An entry that starts or ends with a symbol keeps them all, or `c++` would match every `c`.
pub(super) fn stored_words<'a>(rule: Rule, key: &[u8], scratch: &'a mut [Words; 2]) -> &'a Words {
    let [words, bare] = scratch;
    words.cut(key, folding(rule));
    if !rule.loose || has_outer_symbol(words.list()) {
        return words;
    }
    without_symbols(words, bare, |_| false);
    bare
}

#[inline]
pub(super) fn candidates(
    rule: Rule,
    key: &[u8],
    held: Lengths,
    [words, other]: &mut [Words; 2],
    mut visit: impl FnMut(&[u8], Place),
) {
    let (mut start, mut size) = (0, WINDOW);
    while start < key.len() {
        let rest = &key[start..];
        words.cut(&rest[..rest.len().min(size)], folding(rule));
        let done =
            if size < rest.len() { last_start(words, held.longest() as usize) } else { rest.len() };
        readings(
            rule,
            words,
            other,
            held,
            #[inline(always)]
            |text, first, last| {
                if first < done {
                    visit(text, Place::words(start + first..start + last));
                }
            },
        );
        (start, size) = (start + done, if done == 0 { 2 * size } else { WINDOW });
    }
}

/// Visits each run of a held length in each reading, with the start and the end that it has in the text.
#[inline]
fn readings(
    rule: Rule,
    words: &Words,
    other: &mut Words,
    held: Lengths,
    mut visit: impl FnMut(&[u8], usize, usize),
) {
    let has_gap = |run: &[Word]| run.iter().any(|word| word.follows_gap);
    if rule.loose && words.list().iter().any(Word::is_symbol) {
        runs(words, held, has_outer_symbol, &mut visit);
        without_symbols(words, other, |_| false);
        runs(other, held, |_| true, &mut visit);
        without_symbols(words, other, |_| true);
        runs(other, held, has_gap, &mut visit);
        // In `k.i.l.l,you` the last symbol parts two words.
        let is_single = |index: usize| {
            let letters = words.run(index..index + 1).iter().filter(|&&byte| byte & 0xc0 != 0x80);
            !words.list()[index].is_symbol() && letters.take(2).count() == 1
        };
        without_symbols(words, other, |index| {
            index >= 2 && is_single(index - 2) && is_single(index)
        });
        return runs(other, held, has_gap, &mut visit);
    }
    runs(words, held, |_| true, &mut visit);
    if rule.version > 1 && words.list().iter().any(is_emphasis) {
        without_emphasis(words, other);
        runs(other, held, has_gap, &mut visit);
    }
}

#[inline]
fn runs(
    words: &Words,
    held: Lengths,
    is_wanted: impl Fn(&[Word]) -> bool,
    visit: &mut impl FnMut(&[u8], usize, usize),
) {
    for length in held.iter() {
        for (first, run) in words.list().windows(length).enumerate() {
            if is_wanted(run) {
                visit(words.run(first..first + length), run[0].start, run[length - 1].end);
            }
        }
    }
}

fn has_outer_symbol(run: &[Word]) -> bool {
    run.first().is_some_and(Word::is_symbol) || run.last().is_some_and(Word::is_symbol)
}

fn is_emphasis(word: &Word) -> bool {
    matches!(word.initial, b'*' | b'_' | b'~' | b'`')
}

/// Leaves out each run of such marks that has a space on just one side, as in Markdown.
fn without_emphasis(words: &Words, plain: &mut Words) {
    plain.clear();
    let (list, mut at, mut follows_gap) = (words.list(), 0, false);
    for run in list.chunk_by(|a, b| is_emphasis(a) && is_emphasis(b) && !b.follows_space) {
        let indices = at..at + run.len();
        at = indices.end;
        let precedes_space = list.get(at).is_none_or(|next| next.follows_space);
        if is_emphasis(&run[0]) && run[0].follows_space != precedes_space {
            follows_gap = true;
        } else {
            indices.for_each(|index| plain.copy(words, index, std::mem::take(&mut follows_gap)));
        }
    }
}

/// `joins` says whether the letters at an index go on the word that only symbols part them from.
fn without_symbols(words: &Words, bare: &mut Words, joins: impl Fn(usize) -> bool) {
    bare.clear();
    for (index, is_attached) in attachments(words.list()) {
        // An apostrophe does not join, or `he'll` would be `hell`.
        if is_attached && joins(index) && words.list()[index - 1].initial != b'\'' {
            bare.join(words, index);
        } else {
            bare.copy(words, index, false);
        }
    }
}

/// The index of each word that is no symbol, and whether it is letters that only symbols part from the
/// letters before.
fn attachments(list: &[Word]) -> impl Iterator<Item = (usize, bool)> {
    let mut follows_letter = false;
    list.iter().enumerate().filter_map(move |(index, word)| {
        follows_letter &= !word.follows_space;
        let is_letter = word.class == Class::Letter;
        (!word.is_symbol())
            .then(|| (index, std::mem::replace(&mut follows_letter, is_letter) && is_letter))
    })
}

pub(super) fn settled(rule: Rule, text: &[u8], longest: usize, words: &mut Words) -> usize {
    words.cut(text, folding(rule));
    last_start(words, longest)
}

/// The start of the last `longest` words, counting only those that are words in every reading. The very
/// last may yet grow, and so no run that starts earlier depends on what follows.
fn last_start(words: &Words, longest: usize) -> usize {
    let apart = attachments(words.list()).filter(|&(_, is_attached)| !is_attached);
    let starts: Vec<usize> = apart.map(|(index, _)| words.list()[index].start).collect();
    starts.len().checked_sub(longest.max(1)).map_or(0, |index| starts[index])
}
