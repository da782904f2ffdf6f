//! `maybeset measure`

mod filling;
mod keys;
mod plot;
mod report;
mod speed;
mod verdict;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use maybeset::prelude::*;
use maybeset::{Info, Plan};

use crate::creating::Creating;
use crate::input::{Input, Purpose, Reading};
use crate::output::{Output, ReaderGone};
use crate::overlap::{self, FileId};
use crate::stored::Stored;
use crate::values;
use filling::{Maker, options_of};
use keys::{Form, Keys, List};
use plot::Point;
use report::Report;
use verdict::{DECISIVE_HITS, Sample, Verdict};

const DEFAULT_CAPACITY: u64 = 1_000_000;
/// Without `--samples`: enough for a verdict, within these bounds.
const SAMPLES: [f64; 2] = [1e6, 2e7];
const TIMED_KEYS: u64 = 500_000;
const PLOT_POINTS: u32 = 16;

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
    let (report, picture) = match &args.filter {
        Some(path) => existing(args, path, input.transpose()?),
        None => new(args, input.transpose()?),
    }?;
    let text = if args.json { format!("{}\n", report.json()) } else { report.text() };
    match Output::standard()?.text(text) {
        Err(error) if error.is::<ReaderGone>() => {}
        result => result?,
    }
    if let Some((path, picture)) = args.plot.as_deref().zip(picture) {
        Output::create(path)?.text(picture)?;
    }
    Ok(ExitCode::from(u8::from(report.verdict() == Verdict::Broken)))
}

impl Args {
    /// The most of the user's absent keys to keep.
    fn own_samples(&self) -> u64 {
        self.samples.unwrap_or(SAMPLES[1] as u64)
    }

    fn threads(&self) -> Vec<usize> {
        if !self.threads.is_empty() {
            return self.threads.iter().map(|&count| count.into()).collect();
        }
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        (0..).map(|power| 1 << power).take_while(|&count| count < cores).chain([cores]).collect()
    }
}

fn existing(args: &Args, path: &Path, input: Option<Input>) -> Result<(Report, Option<String>)> {
    let filter = Stored::open_whole(path)?;
    args.creating.expect(&filter).with_context(|| path.display().to_string())?;
    let form = Form::of(&filter.info()?);
    let absent = match input {
        Some(input) => Keys::Own(List::read(input, form, args.own_samples())?),
        None => Keys::Generated { form, stored: false },
    };
    let report = look_up(args, &filter, &absent)?;
    let Report { ref info, model, sample, .. } = report;
    let draw = |_| {
        // A window holds a generation more than its capacity covers.
        let full = info.capacity as f64 * if info.kind == Kind::Window { 1.25 } else { 1.0 };
        let fill = model.keys / full;
        let plan = Plan::new(&options_of(info))?;
        anyhow::Ok(plot::svg(&plan, (1.1 * fill).max(2.0), &[Point { fill, sample }]))
    };
    let picture = args.plot.as_ref().map(draw).transpose()?;
    Ok((report, picture))
}

fn new(args: &Args, input: Option<Input>) -> Result<(Report, Option<String>)> {
    let options = match args.creating.model()? {
        Some(model) => options_of(&model.info()?),
        None => args.creating.options()?,
    };
    let (maker, stored, absent) = prepare(args, options, input)?;
    let count = maker.count_at(args.fill);
    let (filter, live) = (maker.filled(count, &stored)?, maker.live(count));
    let mut report = look_up(args, &filter, &absent)?;
    report.missing = Some(count - stored.found_in(&filter, live)?);
    drop(filter);
    if maker.plan.kind != Kind::Static {
        stored.with(0..count.min(TIMED_KEYS).min(maker.plan.capacity), |keys| {
            args.threads().into_iter().try_for_each(|threads| {
                report.speeds.push(speed::inserts(|| maker.empty(), keys, threads)?);
                Ok(())
            })
        })?;
    }
    let draw = |_| {
        let widest = args.fill.max(2.0);
        let mut points = vec![Point { fill: args.fill, sample: report.sample }];
        for fill in (1..=PLOT_POINTS).map(|step| widest * f64::from(step) / f64::from(PLOT_POINTS))
        {
            let count = maker.count_at(fill);
            let possible =
                maker.plan.forecast(count).is_some() && maker.live(count).end <= stored.len();
            if possible && fill != args.fill {
                let lookups =
                    report.sample.lookups.min(SAMPLES[0] as u64).max(report.sample.lookups / 8);
                let hits = absent.found_in(&maker.filled(count, &stored)?, 0..lookups)?;
                let fill = count as f64 / maker.plan.capacity as f64;
                points.push(Point { fill, sample: Sample { lookups, hits } });
            }
        }
        anyhow::Ok(plot::svg(&maker.plan, widest, &points))
    };
    let picture = args.plot.as_ref().map(draw).transpose()?;
    Ok((report, picture))
}

/// Settles the capacity, and gives the keys to store and those to look up.
fn prepare(args: &Args, options: Options, input: Option<Input>) -> Result<(Maker, Keys, Keys)> {
    // Every kind is filled to some capacity here, so ask as for one that has no default.
    let no_capacity = options.clone().kind(Kind::Bloom).needs_capacity();
    let sized = |capacity: u64| {
        Maker::new(if no_capacity { options.clone().capacity(capacity) } else { options.clone() })
    };
    let form = Form::of(&sized(1)?.empty()?.info()?);
    let Some(input) = input else {
        let [stored, absent] = [true, false].map(|stored| Keys::Generated { form, stored });
        return Ok((sized(DEFAULT_CAPACITY)?, stored, absent));
    };
    let to_store = |maker: &Maker| maker.live(maker.count_at(args.fill)).end;
    let most = to_store(&sized(SAMPLES[1] as u64)?).saturating_add(args.own_samples());
    let list = List::read(input, form, most)?;
    let maker = sized(((list.len() as f64 / 2.0 / args.fill.max(1.0)) as u64).max(1))?;
    let (count, found) = (to_store(&maker), list.len());
    ensure!(
        count < found,
        "the input has {found} distinct keys, and it takes {count} to fill the filter and more to \
         look up; give more keys, or a lower --capacity"
    );
    let (stored, absent) = list.split(count, form)?;
    Ok((maker, Keys::Own(stored), Keys::Own(absent)))
}

/// Measures all that lookups can tell.
fn look_up(args: &Args, filter: &(impl Query + Sync), absent: &Keys) -> Result<Report> {
    ensure!(absent.len() > 0, "the input has no absent keys to look up");
    let info @ Info { rate, .. } = filter.info()?;
    let own_keys = matches!(absent, Keys::Own(_));
    let enough = (DECISIVE_HITS / rate).ceil().clamp(SAMPLES[0], SAMPLES[1]) as u64;
    let wanted = if own_keys { args.own_samples() } else { args.samples.unwrap_or(enough) };
    let lookups = wanted.min(absent.len());
    let sample = Sample { lookups, hits: absent.found_in(filter, 0..lookups)? };
    let speeds = absent.with(0..lookups.min(TIMED_KEYS), |keys| {
        args.threads().into_iter().map(|threads| speed::lookups(filter, keys, threads)).collect()
    })?;
    Ok(Report { info, model: filter.quick_estimate()?, sample, own_keys, missing: None, speeds })
}
