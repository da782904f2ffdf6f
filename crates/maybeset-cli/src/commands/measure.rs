//! `maybeset measure`

use std::num::NonZero;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{HumanBytes, HumanCount};
use maybeset::prelude::*;
use maybeset_measure::{CONFIDENCE, Error, KeyList, Measurement, Report, Verdict, options_of};

use crate::creating::Creating;
use crate::input::{Input, Purpose, Reading};
use crate::output::{Output, ReaderGone};
use crate::overlap::{self, FileId};
use crate::stored;
use crate::values::{self, brief};

const EXAMPLES: &str = "\
Without FILTER, it fills a new one in memory, by default a bloom of 1M keys at rate 1e-6. The exit
status is 1 if the promise is broken, and 0 if it is kept or the sample is too small to tell.

Examples:
  maybeset measure --capacity 1M --rate 1% --plot rate.svg
  maybeset measure --kind cuckoo --rate 1e-3 --from urls.txt
  maybeset measure block.mbs --samples 1e9 --json";

/// Test a filter's rate against its promise, and time it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("files", |files| files.long("from").num_args(1).help(
    "Use these keys, not generated ones; - is standard input. FILTER must hold none of them. A new \
     filter stores the first of them (half, without --capacity), and the rest are looked up"
)))]
pub struct Args {
    /// An existing filter, which is only read
    filter: Option<PathBuf>,

    #[command(flatten)]
    reading: Reading,

    /// The absent keys to look up [default: enough for a verdict, from 1M to 20M]
    #[arg(long, value_name = "N", value_parser = values::count, allow_hyphen_values = true)]
    samples: Option<u64>,

    /// Fill the new filter to this multiple of its capacity
    #[arg(long, value_name = "X", default_value_t = 1.0, conflicts_with = "filter")]
    #[arg(allow_hyphen_values = true)]
    fill: f64,

    /// The thread counts to time, such as 1,8 [default: 1, 2, 4 and so on, up to the cores]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Vec<u16>,

    /// Draw rate against fill in this file
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    creating: Creating,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    ensure!(args.samples != Some(0), "invalid --samples 0: expected at least 1");
    ensure!((0.001..=1000.0).contains(&args.fill), "invalid --fill: expected 0.001 to 1000");
    let id = |path: &Option<PathBuf>| path.as_deref().and_then(FileId::at);
    let outputs =
        [("standard output", FileId::of_standard_output()), ("the --plot", id(&args.plot))];
    for read in [("the filter", id(&args.filter)), ("the --like filter", args.creating.model_id())]
    {
        overlap::refuse(&[read, outputs[0], outputs[1]])?;
    }
    let input = args.reading.names_files().then(|| args.reading.open(Purpose::List, &outputs));
    if let Some(path) = &args.plot {
        // Above all, `measure --plot f.mbs` must not draw over the filter that it was meant to test.
        let is_svg = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg"));
        ensure!(is_svg, "{}: --plot takes the picture to write, ending in .svg", path.display());
    }
    let report = measure(args, input.transpose()?)?;
    let text = if args.json { format!("{}\n", report.json()) } else { text(&report) };
    match Output::standard()?.text(text) {
        Err(error) if error.is::<ReaderGone>() => {}
        result => result?,
    }
    if let (Some(path), Some(plot)) = (&args.plot, &report.plot) {
        let (capacity, rate) = (HumanCount(plot.plan.capacity), brief(plot.plan.rate));
        let title = format!("The {} filter of capacity {capacity} at rate {rate}", plot.plan.kind);
        Output::create(path)?.text(plot.svg(&title))?;
    }
    Ok(ExitCode::from(u8::from(report.verdict() == Verdict::Broken)))
}

fn measure(args: &Args, input: Option<Input>) -> Result<Report> {
    let threads = args.threads.iter().filter_map(|&count| NonZero::new(count.into())).collect();
    let measurement = Measurement { samples: args.samples, threads, plot: args.plot.is_some() };
    let given = args.creating.options()?;
    if let Some(path) = &args.filter {
        let filter = stored::open_whole(path)?;
        args.creating.expect(&filter, &given).with_context(|| path.display().to_string())?;
        let keys = input.map(|input| read(input, measurement.list_for_existing(&filter.info()?)?));
        return Ok(measurement.of_existing(&filter, keys.transpose()?)?);
    }
    let options = match args.creating.model(&given)? {
        Some(model) => options_of(&model.info()?),
        None => given,
    };
    let keys = input.map(|input| read(input, measurement.list_for_new(&options, args.fill)?));
    match measurement.of_new(&options, args.fill, keys.transpose()?) {
        Err(error @ Error::TooFewKeys { .. }) => {
            bail!("{error}; give more keys, or a lower --capacity")
        }
        result => Ok(result?),
    }
}

fn read(input: Input, mut list: KeyList) -> Result<KeyList> {
    // With this filter the reader refuses what is not an integer, and leaves other keys as they are.
    let plain = Bloom::from_options(&Options::new().capacity(1).keys(list.key_type()))?;
    input.for_each(&plain, |batch| {
        batch.texts().try_for_each(|key| list.add(key))?;
        Ok(if list.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(list)
}

fn explanation(report: &Report) -> String {
    match (report.verdict(), report.lookups_needed()) {
        (Verdict::Kept, _) => "the filter delivers the rate that it promises".into(),
        (Verdict::Broken, _) if report.missing > Some(0) => "stored keys are missing".into(),
        (Verdict::Broken, _) if report.info.overfull => {
            "the rate is above the promise, as the filter is past its capacity".into()
        }
        (Verdict::Broken, _) if report.own_keys && report.missing.is_none() => {
            "the rate is above the promise, unless some of those keys were stored".into()
        }
        (Verdict::Broken, _) => "the rate is above the promise".into(),
        (_, Some(needed)) if report.own_keys => {
            format!("the rate is too low for this sample; {needed:e} absent keys would do")
        }
        (_, Some(needed)) => {
            format!("the rate is too low for this sample; --samples {needed:e} would do")
        }
        (_, None) => "this is the rate for a whole text, and the promise is for each position \
                      in one; measure without --from to test it"
            .into(),
    }
}

fn text(report: &Report) -> String {
    let Report { info, model, sample, .. } = report;
    let [low, high] = sample.interval().map(brief);
    let mut lines = vec![
        format!(
            "filter    {}, {}, capacity {}, about {} keys",
            info.kind,
            HumanBytes(info.bytes),
            HumanCount(info.capacity),
            HumanCount(model.keys.round() as u64)
        ),
        format!("promised  {}", brief(info.rate)),
        format!("modelled  {}", brief(model.rate)),
        format!(
            "measured  {} ({} of {} absent keys); {}% interval {low} to {high}",
            brief(sample.rate()),
            HumanCount(sample.hits),
            HumanCount(sample.lookups),
            100.0 * CONFIDENCE
        ),
    ];
    lines.extend(report.missing.map(|keys| format!("missing   {keys} stored keys")));
    lines.push(format!("verdict   {}: {}", report.verdict().name(), explanation(report)));
    lines.push("\n          threads  M keys/s    p50 ns    p99 ns".into());
    lines.extend(report.speeds.iter().map(|speed| {
        format!(
            "{:8}{:9}{:10.2}{:10}{:10}",
            speed.operation,
            speed.threads,
            speed.keys_per_second / 1e6,
            speed.p50.as_nanos(),
            speed.p99.as_nanos()
        )
    }));
    lines.join("\n") + "\n"
}
