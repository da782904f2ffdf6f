//! What the server says of itself, in the fields that clients and their test suites read.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use super::Call;
use crate::model::DATABASES;
use crate::resp::client::Client;
use crate::resp::glob;
use crate::resp::reply::{Refusal, Reply, Result, Words, is};

/// The releases whose commands it follows. Clients choose what to send by them.
pub const REDIS_VERSION: &str = "7.2.4";
const BLOOM_VERSION: i64 = 20_800;

pub fn modules() -> Reply {
    let fields = [("name", Reply::text("bf")), ("ver", Reply::Integer(BLOOM_VERSION))];
    Reply::List(vec![Reply::Map(
        fields.into_iter().map(|(label, value)| (Reply::text(label), value)).collect(),
    )])
}

pub fn module(_: &mut Client, words: Words) -> Result<Reply> {
    if is(words[1], "list") {
        Ok(modules())
    } else {
        Err(Refusal::text("ERR maybeset has only MODULE LIST"))
    }
}

pub fn config(_: &mut Client, words: Words) -> Result<Reply> {
    if !is(words[1], "get") {
        return Err(Refusal::text(
            "ERR maybeset has only CONFIG GET; its settings are the flags of `maybeset serve`",
        ));
    }
    let databases = DATABASES.to_string();
    let settings = [
        ("databases", &*databases),
        ("save", ""),
        ("appendonly", "no"),
        ("maxmemory-policy", "noeviction"),
    ];
    let is_wanted = |name: &str| {
        words[2..]
            .iter()
            .take(100)
            .filter(|pattern| pattern.len() <= 100)
            .any(|pattern| glob::matches(&pattern.to_ascii_lowercase(), name.as_bytes()))
    };
    let wanted = settings.into_iter().filter(|(name, _)| is_wanted(name));
    Ok(Reply::Map(wanted.map(|(name, value)| (Reply::text(name), Reply::text(value))).collect()))
}

fn keyspace(call: &Call) -> Result<String> {
    let mut counts = BTreeMap::<u8, usize>::new();
    for name in call.front.service.names(&call.access)? {
        *counts.entry(name.database()).or_default() += 1;
    }
    Ok(counts.iter().map(|(database, keys)| format!("db{database}:keys={keys}\r\n")).collect())
}

pub fn info(call: &Call) -> Result<Reply> {
    let (front, asked) = (&call.front, &call.words[1..]);
    let is_named = |section: &str| asked.iter().any(|word| is(word, section));
    let wants_all = asked.is_empty() || ["all", "default", "everything"].into_iter().any(is_named);
    let (version, bits) = (env!("CARGO_PKG_VERSION"), usize::BITS);
    let (process, uptime) = (std::process::id(), front.started.elapsed().as_secs());
    let commands: u64 = front.counts.commands.iter().map(|(_, count)| count.load(Relaxed)).sum();
    let role = if front.service.edge.is_some() { "slave" } else { "master" };
    // Some clients ask on connecting, and a list of the filters on Valkey takes a scan of all its keys.
    let lists = is_named("keyspace") || wants_all && front.service.catalog.folder.is_some();
    let sections = [
        (
            "Server",
            format!(
                "redis_version:{REDIS_VERSION}\r\nserver_name:maybeset\r\nmaybeset_version:{version}\r\n\
                 redis_mode:standalone\r\narch_bits:{bits}\r\nprocess_id:{process}\r\nuptime_in_seconds:{uptime}\r\n"
            ),
        ),
        ("Clients", format!("connected_clients:{}\r\n", front.counts.connections.load(Relaxed))),
        (
            "Memory",
            format!(
                "used_memory:{}\r\nmaxmemory:{}\r\nmaxmemory_policy:noeviction\r\n",
                front.service.open_bytes(),
                front.service.limits.total_bytes
            ),
        ),
        ("Persistence", "loading:0\r\n".into()),
        (
            "Stats",
            format!(
                "total_commands_processed:{commands}\r\ntotal_error_replies:{}\r\n",
                front.counts.errors.load(Relaxed)
            ),
        ),
        ("Replication", format!("role:{role}\r\nconnected_slaves:0\r\n")),
        (
            "Modules",
            format!(
                "module:name=bf,ver={BLOOM_VERSION},api=1,filters=0,usedby=[],using=[],options=[]\r\n"
            ),
        ),
        ("Cluster", "cluster_enabled:0\r\n".into()),
        ("Keyspace", if lists { keyspace(call)? } else { String::new() }),
    ];
    let wanted = sections.into_iter().filter(|(title, _)| wants_all || is_named(title));
    Ok(Reply::text(
        Vec::from_iter(wanted.map(|(title, lines)| format!("# {title}\r\n{lines}"))).join("\r\n"),
    ))
}
