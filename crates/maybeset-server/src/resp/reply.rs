//! Replies in both versions of the protocol, and the errors among them.

use std::borrow::Cow;

use maybeset::Code;

use crate::model::Error;

/// A command's name and arguments.
pub type Words<'a> = &'a [&'a [u8]];

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub enum Refusal {
    /// The whole text, as Redis or RedisBloom words it.
    Text(Cow<'static, str>),
    /// The number of arguments is wrong.
    Arity,
    /// The filter was made by the other family of commands.
    WrongType,
    Model(Error),
}

pub const SYNTAX: Refusal = Refusal::text("ERR syntax error");
pub const NOT_FOUND: Refusal = Refusal::text("ERR not found");
pub const NOT_AN_INTEGER: Refusal = Refusal::text("ERR value is not an integer or out of range");

impl Refusal {
    pub const fn text(text: &'static str) -> Self {
        Self::Text(Cow::Borrowed(text))
    }

    pub fn is(&self, code: Code) -> bool {
        matches!(self, Self::Model(error) if error.code == code)
    }

    /// This refusal, or `other` if it says that there is no such filter.
    pub fn or_if_missing(self, other: Self) -> Self {
        if self.is(Code::NotFound) { other } else { self }
    }

    fn to_text(&self, command: &str) -> Cow<'_, str> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            Self::Arity => format!("ERR wrong number of arguments for '{command}' command").into(),
            Self::WrongType => {
                "WRONGTYPE Operation against a key holding the wrong kind of value".into()
            }
            Self::Model(Error { code, message, .. }) => {
                let class = match code {
                    Code::Forbidden => "NOPERM",
                    Code::ReadOnly => "READONLY",
                    _ => "ERR",
                };
                format!("{class} {message}").into()
            }
        }
    }
}

impl From<String> for Refusal {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Model(error)
    }
}

impl From<maybeset::Error> for Refusal {
    fn from(error: maybeset::Error) -> Self {
        Self::Model(error.into())
    }
}

/// A word that a client sent, cut short for a message.
pub fn quoted(word: &[u8]) -> String {
    format!("'{}'", String::from_utf8_lossy(&word[..word.len().min(128)]))
}

pub fn is(word: &[u8], name: &str) -> bool {
    word.eq_ignore_ascii_case(name.as_bytes())
}

pub fn number<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

pub enum Reply {
    Status(&'static str),
    Integer(i64),
    /// A boolean, or in version 2 an integer.
    Flag(bool),
    Null,
    Bytes(Vec<u8>),
    List(Vec<Reply>),
    /// In version 2, a list of the labels and the values in turn.
    Map(Vec<(Reply, Reply)>),
    /// A map of one pair, or in version 2 a list of its value.
    Field(&'static str, Box<Reply>),
}

pub const OK: Reply = Reply::Status("OK");

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Bytes(text.into().into())
    }

    pub fn count(count: impl TryInto<i64>) -> Self {
        Self::Integer(count.try_into().unwrap_or(i64::MAX))
    }
}

/// The replies that a client has yet to be sent.
#[derive(Default)]
pub struct Output {
    pub bytes: Vec<u8>,
    pub is_version_3: bool,
    /// The errors among them that have not been counted.
    pub errors: u64,
}

impl Output {
    fn head(&mut self, mark: u8, number: impl itoa::Integer) {
        self.bytes.push(mark);
        self.bytes.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
    }

    /// The head of a list, whose items must follow.
    pub fn list(&mut self, len: usize) {
        self.head(b'*', len);
    }

    /// Each flag in turn. With `as_integers`, they are never booleans.
    #[inline]
    pub fn flags(&mut self, flags: &[bool], as_integers: bool) {
        let words = match self.is_version_3 && !as_integers {
            true => [*b"#f\r\n", *b"#t\r\n"],
            false => [*b":0\r\n", *b":1\r\n"],
        };
        self.bytes.extend(flags.iter().flat_map(|&flag| words[usize::from(flag)]));
    }

    pub fn reply(&mut self, reply: &Reply) {
        match reply {
            Reply::Status(text) => {
                [b"+", text.as_bytes(), b"\r\n"].iter().for_each(|part| self.bytes.extend(*part))
            }
            Reply::Integer(number) => self.head(b':', *number),
            Reply::Flag(flag) => self.flags(&[*flag], false),
            Reply::Null if self.is_version_3 => self.bytes.extend(b"_\r\n"),
            Reply::Null => self.bytes.extend(b"$-1\r\n"),
            Reply::Bytes(bytes) => {
                self.head(b'$', bytes.len());
                self.bytes.extend_from_slice(bytes);
                self.bytes.extend_from_slice(b"\r\n");
            }
            Reply::List(items) => {
                self.list(items.len());
                items.iter().for_each(|item| self.reply(item));
            }
            Reply::Field(label, value) => {
                self.head(if self.is_version_3 { b'%' } else { b'*' }, 1);
                if self.is_version_3 {
                    self.reply(&Reply::Status(label));
                }
                self.reply(value);
            }
            Reply::Map(pairs) => {
                if self.is_version_3 {
                    self.head(b'%', pairs.len())
                } else {
                    self.list(2 * pairs.len())
                }
                pairs
                    .iter()
                    .flat_map(|(label, value)| [label, value])
                    .for_each(|item| self.reply(item));
            }
        }
    }

    /// An error may quote the client, whose line endings must not end it.
    pub fn refuse(&mut self, command: &str, refusal: &Refusal) {
        let text = refusal.to_text(command);
        self.bytes.push(b'-');
        self.bytes
            .extend(text.bytes().map(|byte| if byte.is_ascii_control() { b' ' } else { byte }));
        self.bytes.extend_from_slice(b"\r\n");
        self.errors += 1;
    }

    pub fn result(&mut self, command: &str, result: &Result<Reply>) {
        match result {
            Ok(reply) => self.reply(reply),
            Err(refusal) => self.refuse(command, refusal),
        }
    }
}
