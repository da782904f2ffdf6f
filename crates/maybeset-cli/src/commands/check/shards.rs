//! `check --out-dir`

use std::path::Path;

use anyhow::Result;
use maybeset::{Handle, Query};
use serde_json::json;

use super::{Args, check};
use crate::counts::Counts;
use crate::input::Input;
use crate::shards::{Dependency, Shards, hash_of_file};

pub fn run(
    args: &Args,
    (input, folder): (Input<'static>, &Path),
    filter: &Handle,
) -> Result<Counts> {
    let mut shards = Shards::open(input, folder, false)?;
    let files = [Some(&args.filter), args.confirm.as_ref()].into_iter().flatten();
    // A server's filter may have changed unseen, and a window changes with the time.
    let is_known = files.clone().all(|path| path.is_file()) && filter.info()?.window.is_none();
    let hashes = files.filter(|_| is_known).map(|path| hash_of_file(path));
    let command = json!({
        "check": hashes.collect::<Result<Vec<_>>>()?,
        "format": args.foreign.settings(),
        "invert-match": args.invert_match,
        "mask": args.mask,
    });
    let dependency = if is_known { Dependency::Nothing } else { Dependency::Unknown };
    shards.plan(dependency, command, args.writing.force)?;
    shards.start(&[])?;
    let mut hint = None;
    let ended = shards.unfinished().into_iter().try_for_each(|index| {
        let mut output = shards.begin(index)?;
        let counts = check(args, shards.input(index)?, filter, &mut output, &mut hint)?;
        shards.end(index, output, counts, None).map(drop)
    });
    let counts = shards.finish(ended.map(|()| true))?.unwrap_or_default();
    super::give_hint(args, &counts, hint);
    Ok(counts)
}
