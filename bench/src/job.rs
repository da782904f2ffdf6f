//! Runs commands: under the stopwatch for their time and memory, or piped back for their output.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::rounds::Series;
use crate::table::figure;

/// A command line and its standard input.
#[derive(Clone)]
pub struct Job {
    program: PathBuf,
    args: Vec<OsString>,
    input: Input,
}

#[derive(Clone)]
pub enum Input {
    Nothing,
    /// `command < FILE`
    Redirect(PathBuf),
    /// `cat FILE | command`
    Pipe(PathBuf),
}

/// What a job used in each round.
#[derive(Clone, Default)]
pub struct Usage {
    pub seconds: Series,
    pub peak_mib: Series,
    pub bytes_written: Series,
}

impl Usage {
    /// The median time, as a table cell.
    pub fn time(&self) -> String {
        figure(self.seconds.median(), " s")
    }

    /// The highest peak, as a table cell.
    pub fn memory(&self) -> String {
        figure(self.peak_mib.max(), " MiB")
    }
}

impl Job {
    pub fn maybeset(command: &str) -> Self {
        Self::new("target/release/maybeset").arg(command)
    }

    /// A command that `bench/install` provides.
    pub fn peer(name: &str) -> Self {
        Self::new(&format!(".tools/bin/{name}"))
    }

    /// The same job, done by release 0.1.0.
    pub fn of_first_release(&self) -> Self {
        Self { program: Self::peer("maybeset-0.1.0").program, ..self.clone() }
    }

    /// DuckDB or Polars, which takes a file, and a field if it is JSON Lines, as its arguments.
    pub fn data_frame(peer: &str) -> Self {
        let script = Self::new("bench/python/distinct.py").program;
        Self::new(".tools/frames/bin/python").arg(script).arg(peer)
    }

    /// A bash script in the C locale, which takes the job's arguments as `$1` and so on.
    pub fn shell(script: &str) -> Self {
        let args = ["LC_ALL=C", "bash", "-o", "pipefail", "-c", script, "bash"];
        Self { program: "env".into(), args: args.map(Into::into).into(), input: Input::Nothing }
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    pub fn new(path_in_repository: &str) -> Self {
        Self {
            program: Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path_in_repository),
            args: Vec::new(),
            input: Input::Nothing,
        }
    }

    pub fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn input(self, input: Input) -> Self {
        Self { input, ..self }
    }

    /// Runs the job with its output sent to `/dev/null`, and adds a round to `usage`.
    pub fn time(&self, usage: &mut Usage) -> Result<()> {
        let mut stopwatch = Command::new(env::current_exe()?.with_file_name("stopwatch"));
        stopwatch.arg(&self.program);
        let report = self.run(stopwatch, |output| Ok(std::io::read_to_string(output)?))?;
        let figures: Vec<f64> =
            report.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
        let [seconds, kib, bytes] = figures[..] else { bail!("no report from the stopwatch") };
        usage.seconds.push(seconds);
        usage.peak_mib.push(kib / 1024.0);
        usage.bytes_written.push(bytes);
        Ok(())
    }

    /// Runs the job and hands its output to `read`, which must take all of it.
    pub fn output<T>(&self, read: impl FnOnce(ChildStdout) -> Result<T>) -> Result<T> {
        self.run(Command::new(&self.program), read)
    }

    /// Runs the job and counts the lines of its output.
    pub fn lines(&self) -> Result<u64> {
        self.output(|output| {
            let (mut output, mut lines) = (BufReader::new(output), 0);
            while output.skip_until(b'\n')? > 0 {
                lines += 1;
            }
            Ok(lines)
        })
    }

    fn run<T>(
        &self,
        mut command: Command,
        read: impl FnOnce(ChildStdout) -> Result<T>,
    ) -> Result<T> {
        let name = self.program.display();
        let mut cat = None;
        let stdin = match &self.input {
            Input::Nothing => Stdio::null(),
            Input::Redirect(path) => File::open(path)?.into(),
            Input::Pipe(path) => {
                let cat = cat.insert(Command::new("cat").arg(path).stdout(Stdio::piped()).spawn()?);
                cat.stdout.take().expect("the output is piped").into()
            }
        };
        command.args(&self.args).stdin(stdin).stdout(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        // The command holds the pipe open, which would leave `cat` blocked if the child stopped.
        drop(command);

        let result = read(child.stdout.take().expect("the output is piped"));
        let status = child.wait()?;
        let fed = cat.map(|mut cat| cat.wait()).transpose()?;
        ensure!(status.success(), "{name} ended with {status}");
        ensure!(fed.is_none_or(|cat| cat.success()), "{name} did not get all of its input");
        result
    }
}
