//! Reading commands: arrays of bulk strings, or lines of words as a person types them.
//!
//! Nothing is copied, and a command that arrives in pieces is read once.

use std::ops::Range;

/// The longest line of words, as in Redis.
const LONGEST_LINE: usize = 64 << 10;

/// A count has at most this many digits.
const MOST_DIGITS: usize = 10;

/// The commands that are read before any is run.
const MOST_COMMANDS: usize = 16 << 10;

/// What one command may have.
#[derive(Clone, Copy, Debug)]
pub struct FrameLimits {
    /// Its bytes, with their framing.
    pub bytes: usize,
    /// Its name and its arguments, if it is an array.
    pub words: usize,
}

/// Why nothing more can be read from a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    /// It breaks the protocol, in the way that the text says.
    Syntax(&'static str),
    /// It is past [`FrameLimits::bytes`].
    TooLong,
    /// It is past [`FrameLimits::words`].
    TooManyWords,
    /// A web page can make a browser send one, with commands in its body.
    HttpRequest,
}

/// The commands that have been found in a connection's input.
#[derive(Default)]
pub struct Frames {
    words: Vec<Range<u32>>,
    /// For each whole command, the end of its words and the end of its bytes.
    commands: Vec<(u32, u32)>,
    /// The bytes that have been read, and the words that the command in hand still lacks.
    at: usize,
    lacking: usize,
    /// The bytes after `at` that are known to hold no line feed.
    searched: usize,
    /// A fault in a line, which may have been changed before that was found.
    fault: Option<Malformed>,
}

/// Reads a number and its line ending from `at`, and gives it with their end, or `None` if they have yet to come.
#[inline(always)]
fn count(input: &[u8], at: usize, what: &'static str) -> Result<Option<(usize, usize)>, Malformed> {
    let mut value = 0u64;
    for (index, &byte) in input[at..].iter().enumerate() {
        match byte {
            b'0'..=b'9' if index < MOST_DIGITS => value = 10 * value + u64::from(byte - b'0'),
            b'\r' if index > 0 => {
                return match input.get(at + index + 1) {
                    None => Ok(None),
                    Some(b'\n') => {
                        Ok(Some((value.try_into().unwrap_or(usize::MAX), at + index + 2)))
                    }
                    Some(_) => Err(Malformed::Syntax(what)),
                };
            }
            _ => return Err(Malformed::Syntax(what)),
        }
    }
    Ok(None)
}

impl Frames {
    /// Reads on in `input`, which starts as it did at the last call. The commands before a fault can still be run.
    pub fn read(&mut self, input: &mut [u8], limits: FrameLimits) -> Result<(), Malformed> {
        self.fault.map_or(Ok(()), Err)?;
        while self.at < input.len() && self.commands.len() < MOST_COMMANDS {
            let is_whole = match (self.lacking, input[self.at]) {
                (0, b'*') => self.read_count(input, limits)? && self.read_words(input, limits)?,
                (0, _) => self.read_line(input, limits)?,
                _ => self.read_words(input, limits)?,
            };
            if !is_whole {
                break;
            }
            self.commands.push((self.words.len() as u32, self.at as u32));
        }
        Ok(())
    }

    fn start(&self) -> (usize, usize) {
        self.commands.last().map_or((0, 0), |&(words, bytes)| (words as usize, bytes as usize))
    }

    fn read_count(&mut self, input: &[u8], limits: FrameLimits) -> Result<bool, Malformed> {
        let Some((words, end)) = count(input, self.at + 1, "invalid multibulk length")? else {
            return Ok(false);
        };
        if words > limits.words {
            return Err(Malformed::TooManyWords);
        }
        (self.lacking, self.at) = (words, end);
        Ok(true)
    }

    fn read_words(&mut self, input: &[u8], limits: FrameLimits) -> Result<bool, Malformed> {
        let most = self.start().1 + limits.bytes;
        while self.lacking > 0 {
            match input.get(self.at) {
                None => return Ok(false),
                Some(b'$') => {}
                Some(_) => return Err(Malformed::Syntax("expected '$'")),
            }
            let Some((len, start)) = count(input, self.at + 1, "invalid bulk length")? else {
                return Ok(false);
            };
            let end = start.saturating_add(len);
            if end.saturating_add(2) > most {
                return Err(Malformed::TooLong);
            }
            match input.get(end..end + 2) {
                None => return Ok(false),
                Some(b"\r\n") => self.words.push(start as u32..end as u32),
                Some(_) => {
                    return Err(Malformed::Syntax("a bulk string is longer than its length says"));
                }
            }
            (self.lacking, self.at) = (self.lacking - 1, end + 2);
        }
        Ok(true)
    }

    fn read_line(&mut self, input: &mut [u8], limits: FrameLimits) -> Result<bool, Malformed> {
        let (rest, longest) = (&input[self.at..], limits.bytes.min(LONGEST_LINE));
        // This refuses the other protocols that a browser speaks, which all start with such a byte.
        let ends = |byte: &u8| byte.is_ascii_control() && !b"\t\r".contains(byte);
        let len = rest[self.searched..].iter().position(ends).map(|len| self.searched + len);
        self.searched = if len.is_some() { 0 } else { rest.len() };
        let line = match len {
            _ if len.unwrap_or(rest.len()) >= longest => {
                return Err(Malformed::Syntax("too big inline request"));
            }
            None => return Ok(false),
            Some(len) if rest[len] == b'\n' => &rest[..len],
            Some(_) => return Err(Malformed::Syntax("a control character in an inline request")),
        };
        let last_word =
            line.trim_ascii_end().rsplit(|&byte| byte == b' ').next().unwrap_or_default();
        if last_word.starts_with(b"HTTP/")
            || line.get(..5).is_some_and(|start| start.eq_ignore_ascii_case(b"host:"))
        {
            return Err(Malformed::HttpRequest);
        }
        let end = self.at + line.len();
        split(&mut input[..end], self.at, &mut self.words)
            .inspect_err(|&fault| self.fault = Some(fault))?;
        self.at = end + 1;
        Ok(true)
    }

    /// The number of whole commands. An empty line is one, which has no words.
    pub fn len(&self) -> usize {
        self.commands.len()
    }

    /// Whether there is no whole command.
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    /// The words of all the whole commands.
    pub fn words<'a>(&self, input: &'a [u8]) -> Vec<&'a [u8]> {
        let word = |range: &Range<u32>| &input[range.start as usize..range.end as usize];
        self.words[..self.start().0].iter().map(word).collect()
    }

    /// Cuts those words into commands.
    pub fn commands<'a, T>(&self, words: &'a [T]) -> Vec<&'a [T]> {
        let mut start = 0;
        let next = |&(end, _): &(u32, u32)| {
            &words[std::mem::replace(&mut start, end as usize)..end as usize]
        };
        self.commands.iter().map(next).collect()
    }

    /// Forgets the first commands, and gives the bytes that the caller must take off the start of the input.
    pub fn consume(&mut self, commands: usize) -> usize {
        let Some((words, bytes)) = self.commands.drain(..commands).next_back() else { return 0 };
        self.words.drain(..words as usize);
        self.words.iter_mut().for_each(|word| *word = word.start - bytes..word.end - bytes);
        self.commands.iter_mut().for_each(|end| *end = (end.0 - words, end.1 - bytes));
        if self.words.is_empty() {
            self.words.shrink_to(MOST_COMMANDS);
        }
        self.at -= bytes as usize;
        bytes as usize
    }
}

/// Cuts the line that starts at `at` into words. One in quotes is unescaped where it stands.
fn split(line: &mut [u8], mut at: usize, words: &mut Vec<Range<u32>>) -> Result<(), Malformed> {
    const UNBALANCED: Malformed = Malformed::Syntax("unbalanced quotes in request");
    loop {
        at += line[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        let start = at;
        let end = match line.get(at) {
            None => return Ok(()),
            Some(&quote @ (b'"' | b'\'')) => {
                let mut end = start;
                at += 1;
                while *line.get(at).ok_or(UNBALANCED)? != quote {
                    let (byte, len) = unescape(&line[at..], quote);
                    (line[end], end, at) = (byte, end + 1, at + len);
                }
                at += 1;
                if line.get(at).is_some_and(|byte| !byte.is_ascii_whitespace()) {
                    return Err(UNBALANCED);
                }
                end
            }
            Some(_) => {
                at += line[at..].iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
                // Redis would take such a quote for the start of a quoted part.
                if line[start..at].iter().any(|byte| b"\"'".contains(byte)) {
                    return Err(UNBALANCED);
                }
                at
            }
        };
        words.push(start as u32..end as u32);
    }
}

/// The first byte that quoted text stands for, and the length of its spelling.
fn unescape(text: &[u8], quote: u8) -> (u8, usize) {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).unwrap_or(0) as u8;
    match (quote, text) {
        (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
        (b'"', [b'\\', b'x', high, low, ..])
            if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() =>
        {
            (digit(high) << 4 | digit(low), 4)
        }
        (b'"', [b'\\', b'n', ..]) => (b'\n', 2),
        (b'"', [b'\\', b'r', ..]) => (b'\r', 2),
        (b'"', [b'\\', b't', ..]) => (b'\t', 2),
        (b'"', [b'\\', b'b', ..]) => (8, 2),
        (b'"', [b'\\', b'a', ..]) => (7, 2),
        (b'"', [b'\\', byte, ..]) => (*byte, 2),
        _ => (text[0], 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: FrameLimits = FrameLimits { bytes: 100, words: 5 };

    /// The commands in a stream that arrives `step` bytes at a time, with `|` between their words.
    fn read(stream: &[u8], step: usize) -> (Vec<String>, Option<Malformed>) {
        let (mut frames, mut input, mut found) = (Frames::default(), Vec::new(), Vec::new());
        for piece in stream.chunks(step) {
            input.extend(piece);
            let fault = frames.read(&mut input, LIMITS).err();
            let words = frames.words(&input);
            let text =
                |command: &[&[u8]]| String::from_utf8_lossy(&command.join(&b'|')).into_owned();
            found.extend(frames.commands(&words).into_iter().map(text));
            input.drain(..frames.consume(frames.len()));
            if fault.is_some() {
                return (found, fault);
            }
        }
        (found, None)
    }

    #[test]
    fn commands_are_the_same_wherever_the_stream_is_cut() {
        let stream = b"*2\r\n$1\r\na\r\n$4\r\n\r\n*1\r\n\r\nPING  x\n*0\r\nb \"c\\x41\\n d\" 'e\\'' \"\"\r\n*1\r\n$0\r\n\r\n*1\r\n$1";
        for step in 1..=stream.len() {
            let (found, fault) = read(stream, step);
            assert_eq!(found, ["a|\r\n*1", "", "PING|x", "", "b|cA\n d|e'|", ""], "{step}");
            assert_eq!(fault, None);
        }
    }

    #[test]
    fn a_refused_line_is_not_read_again_once_it_is_unescaped() {
        let (mut frames, mut input) = (Frames::default(), *b"\"*1\\r\\n$4\\r\\nPING\\r\\n\"x\n");
        for _ in 0..2 {
            assert!(frames.read(&mut input, LIMITS).is_err() && frames.is_empty());
        }
    }

    #[test]
    fn a_fault_is_found_before_the_rest_of_its_frame_comes() {
        let syntax = |fault| matches!(fault, Some(Malformed::Syntax(_)));
        for step in [1, 1000] {
            let after_ping = |stream: &[u8]| {
                let (found, fault) = read(&[b"PING\r\n", stream].concat(), step);
                assert_eq!(found, ["PING"]);
                fault
            };
            assert_eq!(after_ping(b"*6\r\n"), Some(Malformed::TooManyWords));
            assert_eq!(after_ping(b"*1\r\n$100\r\n"), Some(Malformed::TooLong));
            assert_eq!(
                after_ping(b"POST / HTTP/1.1\r\nFLUSHALL\r\n"),
                Some(Malformed::HttpRequest)
            );
            for stream in [
                &b"*-1"[..],
                b"*\r",
                b"*99999999999",
                b"*1\r\n:1",
                b"*1\r\n$1\r\nabc",
                b"\x16\x03",
                b"a \"b\n",
            ] {
                assert!(syntax(after_ping(stream)), "{stream:?}");
            }
            assert!(syntax(after_ping(&[b'a'; 100])));
        }
    }
}
