//! A text cut into words, each of which knows where it stood.
//!
//! A *word* is a run of letters and digits in a script that is written with spaces, with any underscores
//! between them. Every other character is a word by itself, be it Han, kana, Thai, punctuation or an
//! emoji.

use std::ops::Range;

use super::fold::{Class, Folding, fold};

#[derive(Clone, Copy)]
pub(super) struct Word {
    /// Where it ends in the folded text. The next one starts after one space.
    folded_end: usize,
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) class: Class,
    /// The first byte of its folded text.
    pub(super) initial: u8,
    pub(super) follows_space: bool,
    /// Symbols were left out just before it, or inside it.
    pub(super) follows_gap: bool,
}

impl Word {
    pub(super) fn is_symbol(&self) -> bool {
        self.class == Class::Symbol
    }
}

#[derive(Default)]
pub(super) struct Words {
    /// The folded words, with one space between them.
    text: Vec<u8>,
    list: Vec<Word>,
}

impl Words {
    pub(super) fn text(&self) -> &[u8] {
        &self.text
    }

    pub(super) fn list(&self) -> &[Word] {
        &self.list
    }

    pub(super) fn len(&self) -> usize {
        self.list.len()
    }

    /// The folded text of a run of words.
    #[inline(always)]
    pub(super) fn run(&self, words: Range<usize>) -> &[u8] {
        &self.text[self.folded_start(words.start)..self.list[words.end - 1].folded_end]
    }

    #[inline(always)]
    fn folded_start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.list[before].folded_end + 1)
    }

    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.list.clear();
    }

    pub(super) fn cut(&mut self, key: &[u8], folding: Folding) {
        self.clear();
        self.text.reserve(key.len() + key.len() / 2);
        self.list.reserve(key.len().min(1 << 16) / 3);
        let mut last = Class::Space;
        fold(
            key,
            folding,
            #[inline(always)]
            |class, bytes, source| {
                let is_letter = folding == Folding::First && bytes == b"_";
                let class = if is_letter { Class::Letter } else { class };
                match (last, class) {
                    (_, Class::Space) | (Class::Space, Class::Nothing) => last = Class::Space,
                    (_, Class::Nothing) => self.lengthen(&[], source.end),
                    (Class::Letter, Class::Letter) => self.lengthen(bytes, source.end),
                    (_, Class::Mark) if last != Class::Space => self.lengthen(bytes, source.end),
                    (Class::Symbol, Class::Letter)
                        if folding == Folding::Plain && self.join_underscores() =>
                    {
                        self.lengthen(bytes, source.end);
                        last = class;
                    }
                    _ => {
                        let word = Word {
                            folded_end: 0,
                            start: source.start,
                            end: source.end,
                            class: if class == Class::Mark { Class::Symbol } else { class },
                            initial: bytes[0],
                            follows_space: last == Class::Space,
                            follows_gap: false,
                        };
                        self.push(word, bytes);
                        last = word.class;
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn push(&mut self, word: Word, bytes: &[u8]) {
        if !self.list.is_empty() {
            self.text.push(b' ');
        }
        self.text.extend(bytes.iter().map(u8::to_ascii_lowercase));
        self.list.push(Word { folded_end: self.text.len(), ..word });
    }

    /// Adds to the last word.
    #[inline(always)]
    fn lengthen(&mut self, bytes: &[u8], end: usize) {
        self.text.extend(bytes.iter().map(u8::to_ascii_lowercase));
        if let Some(last) = self.list.last_mut() {
            (last.folded_end, last.end) = (self.text.len(), end);
        }
    }

    /// If the last words are underscores that follow a letter, makes them a part of its word.
    fn join_underscores(&mut self) -> bool {
        let is_attached = |word: &Word| word.initial == b'_' && !word.follows_space;
        let index = self.list.iter().rposition(|word| !is_attached(word));
        let joins = |&index: &usize| self.list[index].class == Class::Letter;
        let Some(index) = index.filter(joins) else { return false };
        let underscores = self.text.split_off(self.list[index].folded_end);
        self.text.extend(underscores.into_iter().filter(|&byte| byte != b' '));
        self.list.truncate(index + 1);
        true
    }

    /// Appends a word of another text, after a gap if symbols before it were left out.
    pub(super) fn copy(&mut self, other: &Self, index: usize, follows_gap: bool) {
        self.push(Word { follows_gap, ..other.list[index] }, other.run(index..index + 1));
    }

    /// Makes a word of another text the end of the last one.
    pub(super) fn join(&mut self, other: &Self, index: usize) {
        self.lengthen(other.run(index..index + 1), other.list[index].end);
        if let Some(last) = self.list.last_mut() {
            last.follows_gap = true;
        }
    }
}
