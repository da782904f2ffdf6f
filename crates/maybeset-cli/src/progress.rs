//! The progress bar.

use std::io::{IsTerminal, Write, stderr};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::interrupt;

/// Work that is over sooner than this shows no bar.
const SHOW_AFTER: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);

/// Set once a bar has been shown.
static BARS: OnceLock<MultiProgress> = OnceLock::new();

/// Keeps any bar off the screen during `action`.
pub fn without_bar(action: impl FnOnce()) {
    let Some(bars) = BARS.get() else { return action() };
    bars.suspend(action);
    return_cursor();
}

/// Moves the cursor to the start of the bar's row. At the end of the row, the echo of Ctrl-C would
/// wrap to the next one, and that row would be erased in place of the bar.
fn return_cursor() {
    let _ = stderr().write_all(b"\r");
}

/// A bar of bytes, drawn if standard error is a terminal and the work takes a while.
pub struct Progress {
    bar: ProgressBar,
    done: u64,
    shown: bool,
    draw_at: Option<Instant>,
}

impl Progress {
    pub fn new(label: &'static str, total: Option<u64>) -> Self {
        let template = match total {
            Some(_) => "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}, {eta} left",
            None => "{msg} {spinner} {bytes} {bytes_per_sec}, {elapsed}",
        };
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let bar = ProgressBar::hidden().with_style(style).with_message(label);
        if let Some(total) = total {
            bar.set_length(total);
        }
        let draw_at = stderr().is_terminal().then(|| Instant::now() + SHOW_AFTER);
        Self { bar, done: 0, shown: false, draw_at }
    }

    /// Never draws the bar. Use it when the terminal is the input or the output.
    pub fn hide(&mut self) {
        self.draw_at = None;
    }

    pub fn advance(&mut self, bytes: u64) {
        self.done += bytes;
        if self.draw_at.is_none_or(|time| Instant::now() < time) {
            return;
        }
        if !self.shown {
            // Show no bar unless it can be erased when a signal ends the process.
            let Ok(()) = interrupt::around_exit(|exit| without_bar(exit)) else {
                return self.hide();
            };
            BARS.get_or_init(MultiProgress::new).add(self.bar.clone());
            self.shown = true;
        }
        self.bar.set_position(self.done);
        return_cursor();
        self.draw_at = Some(Instant::now() + REDRAW);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
