//! `phrases`: finding the spans of 100,000 phrases, against the aho-corasick crate and pyahocorasick.
//!
//! The peers match bytes, so they also find a phrase inside a word, and miss one with other spacing. The
//! crate ignores ASCII case, and pyahocorasick is given text that is in lower case already.

use std::collections::HashSet;
use std::hint::black_box;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use anyhow::{Result, ensure};
use maybeset::prelude::*;

use super::inputs::write_lines;
use crate::args::Args;
use crate::job::Job;
use crate::prose::{PHRASES, message, phrase};
use crate::ratio::Ratio;
use crate::rounds::{Series, timed, turns};
use crate::table::{Table, figure};

const MESSAGES: u64 = 200_000;
const ROUNDS: usize = 20;

pub fn run(args: &Args) -> Result<()> {
    println!("## The spans of 100,000 phrases\n");
    let phrases = Vec::from_iter((0..PHRASES).map(phrase));
    let messages = Vec::from_iter((0..MESSAGES).map(message));
    let mut table = Table::new(&["Work", "Ours", "Against", "Ratio"]);
    in_rust(&mut table, &phrases, &messages)?;
    let list = write_lines("phrases.txt", phrases.into_iter(), args)?;
    let texts = write_lines("messages.txt", messages.into_iter(), args)?;
    let race = Job::new("bench/python/run").arg("phrases.py").arg(&list.path).arg(&texts.path);
    let report = race.output(|output| Ok(std::io::read_to_string(output)?))?;
    let mut all = Vec::new();
    for line in report.lines() {
        let (mut fields, mut series) = (line.split('\t'), Series::default());
        let name = fields.next().unwrap_or_default();
        series.extend(fields.map(str::parse).collect::<Result<Vec<f64>, _>>()?);
        all.push((name, series));
    }
    for (call, ours) in &all[1..] {
        speed_row(&mut table, &format!("Python, `{call}`"), ours, all[0].0, &all[0].1);
    }
    table.print();
    Ok(())
}

fn in_rust(table: &mut Table, phrases: &[String], messages: &[String]) -> Result<()> {
    let options = Options::new().match_rule(MatchRule::Phrase);
    let bloom = Filter::from_options(&options.clone().sized_for(PHRASES))?;
    bloom.insert_many(phrases)?;
    let filters = [bloom, Filter::Static(Static::from_options(phrases, &options)?)];
    let listed: HashSet<&str> = phrases.iter().map(String::as_str).collect();
    for (message, filter) in messages.iter().zip(filters.iter().cycle()) {
        ensure!(filter.spans(message)? == plain_spans(message, &listed), "wrong in {message:?}");
    }
    let mut builder = AhoCorasick::builder();
    builder.match_kind(MatchKind::LeftmostLongest).ascii_case_insensitive(true);
    let peers = [
        ("aho-corasick", builder.build(phrases)?),
        ("Its DFA", builder.kind(Some(AhoCorasickKind::DFA)).build(phrases)?),
    ];
    let mut times: [Series; 6] = Default::default();
    for (round, part) in (0..).zip(messages.chunks(messages.len() / ROUNDS)) {
        for turn in turns(round, times.len()) {
            let (spans, seconds) = timed(|| match turn {
                0 | 1 => part.iter().map(|text| Ok(filters[turn].spans(text)?.len())).sum(),
                2 | 3 => part.chunks(100).map(|texts| count(&filters[turn - 2], texts)).sum(),
                _ => Ok(part.iter().map(|text| peers[turn - 4].1.find_iter(text).count()).sum()),
            })?;
            black_box::<usize>(spans);
            times[turn].push(seconds * 1e9 / part.iter().map(String::len).sum::<usize>() as f64);
        }
    }
    for (index, filter) in filters.iter().enumerate() {
        let info = filter.info()?;
        for ((name, peer), theirs) in peers.iter().zip(&times[4..]) {
            for (call, ours) in [("spans", &times[index]), ("matches", &times[2 + index])] {
                speed_row(table, &format!("`{}`, `{call}`", info.kind), ours, name, theirs);
            }
            let [ours, theirs] = [info.bytes as f64, peer.memory_usage() as f64];
            let size = |bytes: f64| figure(bytes / f64::from(1 << 20), " MiB");
            let cost = format!("cost {}x", figure(ours / theirs, ""));
            table.row([
                format!("`{}`: memory", info.kind),
                size(ours),
                format!("{name} {}", size(theirs)),
                cost,
            ]);
        }
    }
    Ok(())
}

fn count(filter: &Filter, texts: &[String]) -> Result<usize> {
    let matches = filter.matches(texts)?;
    Ok((0..texts.len()).map(|text| matches.spans(text).count()).sum())
}

fn speed_row(table: &mut Table, work: &str, ours: &Series, name: &str, peer: &Series) {
    let speed = |series: &Series| figure(1e3 / series.median(), " MB/s");
    let ratio = Ratio::Speed.peer_cell(ours, peer);
    table.row([work.into(), speed(ours), format!("{name} {}", speed(peer)), ratio]);
}

/// The right answer, by trying every start and end of a word.
fn plain_spans(message: &str, listed: &HashSet<&str>) -> Vec<Range<usize>> {
    let text = message.to_ascii_lowercase();
    let is_letter = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_alphabetic);
    let ends = Vec::from_iter((1..=text.len()).filter(|&at| is_letter(at - 1) && !is_letter(at)));
    let mut spans: Vec<Range<usize>> = Vec::new();
    let starts = (0..text.len()).filter(|&at| is_letter(at) && !is_letter(at.wrapping_sub(1)));
    for (word, start) in starts.enumerate() {
        let end = ends[word..].iter().take(5).rfind(|&&end| listed.contains(&text[start..end]));
        let is_free = spans.last().is_none_or(|last| last.end <= start);
        spans.extend(end.filter(|_| is_free).map(|&end| start..end));
    }
    spans
}
