//! From one source after another to batches of records, by the syntax that each has.

use std::io::Read;

use anyhow::Result;
use maybeset::MatchRule;

use super::fields::{Columns, Fields};
use super::flags::{Format, Layout};
use super::host_list::HostList;
use super::lines::Lines;
use super::source::Source;
use super::{Batch, Purpose, mistakes};

enum Syntax {
    Lines,
    Hosts(HostList),
    Fields(Box<Fields>),
}

/// What holds for every source of a run.
pub struct Reader {
    pub layout: Layout,
    pub purpose: Purpose,
    pub rule: MatchRule,
    /// Those of the first table, if records are printed under its header.
    pub columns: Option<Columns>,
}

/// A source that is being read.
pub struct Opened {
    pub lines: Lines,
    syntax: Syntax,
}

impl Reader {
    pub fn reads_host_lists(&self) -> bool {
        self.purpose == Purpose::List
            && self.rule == MatchRule::Domain
            && self.layout.wanted().next().is_none()
    }

    pub fn open(&self, source: &Source, bytes: Box<dyn Read>) -> Result<Opened> {
        let (layout, format) = (&self.layout, self.layout.format.or(source.format()));
        let syntax = if self.reads_host_lists() {
            Syntax::Hosts(HostList::default())
        } else if layout.wanted().next().is_some() || layout.header || format == Some(Format::Csv) {
            Syntax::Fields(Box::new(Fields::new(layout, format, self.purpose)?))
        } else {
            Syntax::Lines
        };
        Ok(Opened { lines: Lines::new(source.name().into(), bytes, layout)?, syntax })
    }

    /// Fills `batch` with the records that have arrived. `false` at the end of the source.
    pub fn read(&mut self, opened: &mut Opened, batch: &mut Batch) -> Result<bool> {
        let skip_empty = self.purpose == Purpose::List && matches!(opened.syntax, Syntax::Lines);
        let more = opened.lines.read(batch, skip_empty)?;
        if more && batch.first_line == 1 && self.layout.terminator() == b'\n' {
            mistakes::look_for(batch, self.rule)?;
            if opened.lines.has_ended() && !matches!(opened.syntax, Syntax::Hosts(_)) {
                mistakes::look_for_bare_returns(batch, self.purpose == Purpose::List)?;
            }
        }
        match &mut opened.syntax {
            Syntax::Lines => {}
            Syntax::Hosts(list) => list.read(batch),
            Syntax::Fields(fields) if more => fields.read(batch, &mut self.columns),
            Syntax::Fields(fields) => fields.finish(&batch.source)?,
        }
        Ok(more)
    }
}
