//! What clients send as they connect and leave.

use super::about;
use crate::model::DATABASES;
use crate::resp::client::Client;
use crate::resp::reply::{
    NOT_AN_INTEGER, OK, Refusal, Reply, Result, SYNTAX, Words, is, number, quoted,
};

const LONGEST_NAME: usize = 1024;

pub fn unknown_subcommand(words: Words) -> Refusal {
    format!(
        "ERR unknown subcommand {} of {}, or wrong number of arguments",
        quoted(words[1]),
        quoted(words[0])
    )
    .into()
}

/// A token is the password, and the user's name is passed over. As over HTTP, a server with no token ignores one.
fn log_in(client: &mut Client, token: &[u8]) -> Result<()> {
    if client.front.service.tokens.are_required() { client.log_in(token) } else { Ok(()) }
}

pub fn auth(client: &mut Client, words: Words) -> Result<Reply> {
    let ([_, token] | [_, _, token]) = words else { return Err(SYNTAX) };
    log_in(client, token).map(|()| OK)
}

fn checked_name(name: &[u8]) -> Result<Option<Vec<u8>>> {
    if name.len() > LONGEST_NAME || !name.iter().all(u8::is_ascii_graphic) {
        return Err(Refusal::text(
            "ERR Client names cannot contain spaces, newlines or special characters.",
        ));
    }
    Ok((!name.is_empty()).then(|| name.into()))
}

pub fn hello(client: &mut Client, words: Words) -> Result<Reply> {
    let is_version_3 = match words.get(1).map(|version| number::<i64>(version)) {
        None => client.output.is_version_3,
        Some(Some(version @ 2..=3)) => version == 3,
        Some(Some(_)) => return Err(Refusal::text("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Refusal::text("ERR Protocol version is not an integer or out of range"));
        }
    };
    let (mut rest, mut name) = (words.get(2..).unwrap_or_default(), client.name.clone());
    loop {
        rest = match rest {
            [] => break,
            [option, _, token, rest @ ..] if is(option, "auth") => {
                log_in(client, token).map(|()| rest)?
            }
            [option, given, rest @ ..] if is(option, "setname") => {
                name = checked_name(given)?;
                rest
            }
            _ => return Err(format!("ERR Syntax error in HELLO option {}", quoted(rest[0])).into()),
        };
    }
    if client.needs_login() {
        return Err(Refusal::text(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH \
             <user> <pass> option can be used",
        ));
    }
    (client.output.is_version_3, client.name) = (is_version_3, name);
    let role = if client.front.service.edge.is_some() { "replica" } else { "master" };
    let fields = [
        ("server", Reply::text("maybeset")),
        ("version", Reply::text(about::REDIS_VERSION)),
        ("proto", Reply::count(2 + u8::from(is_version_3))),
        ("id", Reply::count(client.id)),
        ("mode", Reply::text("standalone")),
        ("role", Reply::text(role)),
        ("modules", about::modules()),
    ];
    Ok(Reply::Map(fields.into_iter().map(|(label, value)| (Reply::text(label), value)).collect()))
}

pub fn quit(client: &mut Client, _: Words) -> Result<Reply> {
    client.is_leaving = true;
    Ok(OK)
}

pub fn ping(_: &mut Client, words: Words) -> Result<Reply> {
    match words {
        [_] => Ok(Reply::Status("PONG")),
        [_, text] => Ok(Reply::Bytes(text.to_vec())),
        _ => Err(Refusal::Arity),
    }
}

pub fn select(client: &mut Client, words: Words) -> Result<Reply> {
    let database = u8::try_from(number::<i64>(words[1]).ok_or(NOT_AN_INTEGER)?).ok();
    client.database = database
        .filter(|&number| number < DATABASES)
        .ok_or(Refusal::text("ERR DB index is out of range"))?;
    Ok(OK)
}

pub fn client(client: &mut Client, words: Words) -> Result<Reply> {
    Ok(match &words[1..] {
        [what] if is(what, "id") => Reply::count(client.id),
        [what] if is(what, "getname") => client.name.clone().map_or(Reply::Null, Reply::Bytes),
        [what, name] if is(what, "setname") => {
            client.name = checked_name(name)?;
            OK
        }
        [what, _, _] if is(what, "setinfo") => OK,
        // Many clients ask for these as they connect. There are never any to send.
        [what, ..] if is(what, "maint_notifications") => OK,
        _ => return Err(unknown_subcommand(words)),
    })
}
