//! Every command, with what it needs and what runs it.

use super::batches::{Job, Operation};
use super::client::Client;
use super::commands::{Call, about, bloom, connecting, cuckoo, expiry, filters, keyspace};
use super::key_commands::{Answers, KeyCommand, Options};
use super::recipe::Family::{self, Bloom, Cuckoo};
use super::recipe::Recipe;
use super::reply::{Refusal, Reply, Result, Words, is, quoted};
use crate::config::Grade::{self, Add, Admin, Query, Snapshot};

pub enum Action {
    /// It takes keys, which are applied in batches.
    Keys(KeyCommand),
    /// It makes a filter.
    Reserve(fn(Words) -> Result<Recipe>),
    /// It concerns the connection alone.
    Local(fn(&mut Client, Words) -> Result<Reply>),
    /// It runs on a thread that may block.
    Blocking(fn(&Call) -> Result<Reply>),
    Multi,
    Exec,
    Discard,
}

/// Which of a command's arguments name filters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Names {
    None,
    First,
    All,
    /// None does, and it may change any filter.
    Any,
}

pub struct Command {
    pub name: &'static str,
    /// Its words, or if it is negative the fewest that it may have.
    pub arity: i8,
    /// The grade of token that it needs, unless it serves to log in or to leave.
    pub grade: Option<Grade>,
    pub names: Names,
    /// No other Redis client may use its filters meanwhile.
    pub is_exclusive: bool,
    pub action: Action,
}

impl Command {
    /// Whether it changes a filter, which an edge copy refuses to do.
    pub fn writes(&self) -> bool {
        matches!(self.grade, Some(Add | Admin))
    }

    pub fn check_arity(&self, words: Words) -> Result<()> {
        let least = self.arity.unsigned_abs().into();
        if words.len() == least || self.arity < 0 && words.len() > least {
            Ok(())
        } else {
            Err(Refusal::Arity)
        }
    }

    /// The arguments that name filters.
    pub fn keys<'a>(&self, words: Words<'a>) -> Words<'a> {
        match self.names {
            Names::None | Names::Any => &[],
            Names::First => &words[1..2],
            Names::All => &words[1..],
        }
    }

    const fn on(mut self, names: Names) -> Self {
        self.names = names;
        self
    }

    const fn exclusive(mut self) -> Self {
        self.is_exclusive = true;
        self
    }
}

const fn command(name: &'static str, arity: i8, grade: Option<Grade>, action: Action) -> Command {
    Command { name, arity, grade, names: Names::None, is_exclusive: false, action }
}

const fn local(
    name: &'static str,
    arity: i8,
    run: fn(&mut Client, Words) -> Result<Reply>,
) -> Command {
    command(name, arity, Some(Query), Action::Local(run))
}

const fn blocking(
    name: &'static str,
    arity: i8,
    grade: Grade,
    run: fn(&Call) -> Result<Reply>,
) -> Command {
    command(name, arity, Some(grade), Action::Blocking(run)).on(Names::First)
}

const fn keys(
    name: &'static str,
    arity: i8,
    (family, operation): (Family, Operation),
    answers: Answers,
    options: Option<Options>,
) -> Command {
    let grade = match operation {
        Operation::Check => Query,
        Operation::Add | Operation::AddIfAbsent => Add,
        Operation::Remove => Admin,
    };
    let keys = KeyCommand { job: Job { family, operation }, answers, is_list: arity < 0, options };
    command(name, arity, Some(grade), Action::Keys(keys)).on(Names::First)
}

/// The commonest come first.
#[rustfmt::skip]
pub static COMMANDS: &[Command] = &[
    keys("bf.add", 3, (Bloom, Operation::Add), Answers::Flags, None),
    keys("bf.exists", 3, (Bloom, Operation::Check), Answers::Flags, None),
    keys("bf.madd", -3, (Bloom, Operation::Add), Answers::Flags, None),
    keys("bf.mexists", -3, (Bloom, Operation::Check), Answers::Flags, None),
    keys("bf.insert", -4, (Bloom, Operation::Add), Answers::Flags, Some(bloom::insert_options)),
    keys("cf.add", 3, (Cuckoo, Operation::Add), Answers::Stored, None),
    keys("cf.addnx", 3, (Cuckoo, Operation::AddIfAbsent), Answers::Flags, None),
    keys("cf.exists", 3, (Cuckoo, Operation::Check), Answers::Flags, None),
    keys("cf.mexists", -3, (Cuckoo, Operation::Check), Answers::Flags, None),
    keys("cf.insert", -4, (Cuckoo, Operation::Add), Answers::Stored, Some(cuckoo::insert_options)),
    keys("cf.insertnx", -4, (Cuckoo, Operation::AddIfAbsent), Answers::Integers, Some(cuckoo::insert_options)),
    keys("cf.del", 3, (Cuckoo, Operation::Remove), Answers::Flags, None),
    command("multi", 1, Some(Query), Action::Multi),
    command("exec", 1, Some(Query), Action::Exec),
    command("discard", 1, Some(Query), Action::Discard),

    command("bf.reserve", -4, Some(Admin), Action::Reserve(bloom::reserve)).on(Names::First),
    blocking("bf.card", 2, Query, bloom::card),
    blocking("bf.info", -2, Query, bloom::info),
    blocking("bf.debug", 2, Query, bloom::debug),
    blocking("bf.scandump", 3, Snapshot, |call| filters::scan_dump(call, Bloom)),
    blocking("bf.loadchunk", 4, Admin, |call| filters::load_chunk(call, Bloom)).exclusive(),
    blocking("bf.merge", -3, Admin, |call| filters::merge(call, Bloom)).on(Names::All).exclusive(),
    command("cf.reserve", -3, Some(Admin), Action::Reserve(cuckoo::reserve)).on(Names::First),
    blocking("cf.count", 3, Query, cuckoo::count),
    blocking("cf.info", 2, Query, cuckoo::info),
    blocking("cf.debug", 2, Query, cuckoo::debug),
    blocking("cf.compact", -2, Add, cuckoo::compact),
    blocking("cf.scandump", 3, Snapshot, |call| filters::scan_dump(call, Cuckoo)),
    blocking("cf.loadchunk", 4, Admin, |call| filters::load_chunk(call, Cuckoo)).exclusive(),
    blocking("cf.merge", -3, Admin, |call| filters::merge(call, Cuckoo)).on(Names::All).exclusive(),
    blocking("maybeset.info", 2, Query, filters::describe),

    blocking("del", -2, Admin, keyspace::delete).on(Names::All).exclusive(),
    blocking("unlink", -2, Admin, keyspace::delete).on(Names::All).exclusive(),
    blocking("exists", -2, Query, keyspace::exists).on(Names::All),
    blocking("type", 2, Query, keyspace::type_of),
    blocking("rename", 3, Admin, keyspace::rename).on(Names::All).exclusive(),
    blocking("renamenx", 3, Admin, keyspace::rename_new).on(Names::All).exclusive(),
    blocking("keys", 2, Query, keyspace::keys).on(Names::None),
    blocking("scan", -2, Query, keyspace::scan).on(Names::None),
    blocking("dbsize", 1, Query, keyspace::size).on(Names::None),
    blocking("flushdb", -1, Admin, keyspace::flush_database).on(Names::Any).exclusive(),
    blocking("flushall", -1, Admin, keyspace::flush_all).on(Names::Any).exclusive(),
    blocking("memory", -2, Query, keyspace::memory).on(Names::None),
    blocking("save", 1, Add, keyspace::save).on(Names::None),

    blocking("expire", -3, Admin, |call| expiry::set(call, expiry::IN_SECONDS)),
    blocking("pexpire", -3, Admin, |call| expiry::set(call, expiry::IN_MILLIS)),
    blocking("expireat", -3, Admin, |call| expiry::set(call, expiry::AT_SECOND)),
    blocking("pexpireat", -3, Admin, |call| expiry::set(call, expiry::AT_MILLI)),
    blocking("ttl", 2, Query, |call| expiry::get(call, expiry::IN_SECONDS)),
    blocking("pttl", 2, Query, |call| expiry::get(call, expiry::IN_MILLIS)),
    blocking("expiretime", 2, Query, |call| expiry::get(call, expiry::AT_SECOND)),
    blocking("pexpiretime", 2, Query, |call| expiry::get(call, expiry::AT_MILLI)),
    blocking("persist", 2, Admin, expiry::persist),

    command("hello", -1, None, Action::Local(connecting::hello)),
    command("auth", -2, None, Action::Local(connecting::auth)),
    command("quit", -1, None, Action::Local(connecting::quit)),
    local("ping", -1, connecting::ping),
    local("echo", 2, |_, words| Ok(Reply::Bytes(words[1].into()))),
    local("select", 2, connecting::select),
    local("client", -2, connecting::client),
    // Nothing can be watched, but some pools send this as they take a connection back.
    local("unwatch", 1, |_, _| Ok(Reply::Status("OK"))),
    // The command-line client sends this before it looks for large keys.
    local("readonly", 1, |_, _| Ok(Reply::Status("OK"))),
    local("command", -1, describe_commands),
    local("config", -2, about::config),
    local("module", -2, about::module),
    blocking("info", -1, Query, about::info).on(Names::None),
];

pub fn command_names() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().map(|command| command.name)
}

/// A command, and its index in the table.
pub fn find(words: Words) -> Result<(usize, &'static Command)> {
    COMMANDS.iter().enumerate().find(|(_, command)| is(words[0], command.name)).ok_or_else(|| {
        let name = quoted(words[0]);
        if words[0].get(..3).is_some_and(|start| is(start, "bf.") || is(start, "cf.")) {
            let arguments =
                String::from_iter(words[1..].iter().take(4).map(|word| quoted(word) + " "));
            return format!("ERR unknown command {name}, with args beginning with: {arguments}")
                .into();
        }
        format!(
            "ERR unknown command {name}: this is maybeset, which keeps only filters (BF.* and CF.*)"
        )
        .into()
    })
}

fn describe_commands(_: &mut Client, words: Words) -> Result<Reply> {
    let describe = |command: &Command| {
        let (first, last) = match command.names {
            Names::None | Names::Any => (0, 0),
            Names::First => (1, 1),
            Names::All => (1, -1),
        };
        let flags =
            Reply::List(vec![Reply::Status(if command.writes() { "write" } else { "readonly" })]);
        let start = [Reply::text(command.name), Reply::Integer(command.arity.into()), flags];
        Reply::List(start.into_iter().chain([first, last, first].map(Reply::Integer)).collect())
    };
    let named = |name: &&[u8]| find(&[name]).map_or(Reply::Null, |(_, command)| describe(command));
    Ok(match words {
        [_] => Reply::List(COMMANDS.iter().map(describe).collect()),
        [_, what] if is(what, "count") => Reply::count(COMMANDS.len()),
        [_, what] if is(what, "list") => Reply::List(command_names().map(Reply::text).collect()),
        [_, what, names @ ..] if is(what, "info") => Reply::List(names.iter().map(named).collect()),
        [_, what, ..] if is(what, "docs") => Reply::Map(Vec::new()),
        _ => return Err(connecting::unknown_subcommand(words)),
    })
}
