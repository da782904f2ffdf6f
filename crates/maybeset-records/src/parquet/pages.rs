//! The pages of a column. Those that were unpacked for their keys are kept a while for the writer.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::Result;

/// The most that is kept of one column of a row group. Its dictionary is kept at any size, as both sides must
/// hold that whole.
const MAX_KEPT: usize = 16 << 20;

/// A writer that takes no row of a group never asks for its pages, so the oldest go once there are this many.
const MAX_BYTES: usize = 48 << 20;

/// The first pages of one column of a row group.
#[derive(Clone)]
pub struct Start {
    group: usize,
    pub leaf: usize,
    pages: VecDeque<Page>,
    bytes: usize,
}

#[derive(Clone, Default)]
pub struct Kept(Arc<Mutex<VecDeque<Start>>>);

impl Kept {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Start>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(&self, group: usize, leaf: usize) {
        let mut starts = self.lock();
        // The writer may be about to ask for the group that has just been read.
        while starts.front().is_some_and(|oldest| oldest.group + 1 < group)
            && starts.iter().map(|start| start.bytes).sum::<usize>() > MAX_BYTES
        {
            starts.pop_front();
        }
        starts.push_back(Start { group, leaf, pages: VecDeque::new(), bytes: 0 });
    }

    /// Says whether the next page is wanted too.
    fn add(&self, (group, leaf): (usize, usize), page: &Page) -> bool {
        let mut starts = self.lock();
        let start = starts.iter_mut().rfind(|start| (start.group, start.leaf) == (group, leaf));
        start.is_some_and(|start| {
            start.pages.push_back(page.clone());
            start.bytes += page.buffer().len();
            start.bytes < MAX_KEPT
        })
    }

    /// Gives what there is of a group. It forgets the groups before it, and this one if it `is_done`.
    pub fn take(&self, group: usize, is_done: bool) -> Vec<Start> {
        let mut starts = self.lock();
        let taken = starts.iter().filter(|start| start.group == group).cloned().collect();
        starts.retain(|start| start.group >= group + usize::from(is_done));
        taken
    }
}

pub struct Pages {
    packed: Box<dyn PageReader>,
    /// The next ones, if they have been unpacked already.
    unpacked: VecDeque<Page>,
    /// Where to keep them, under their group and leaf.
    keeping: Option<(Kept, (usize, usize))>,
}

impl Pages {
    pub fn after(start: Option<&Start>, packed: Box<dyn PageReader>) -> Self {
        let unpacked = start.map(|start| start.pages.clone()).unwrap_or_default();
        Self { packed, unpacked, keeping: None }
    }

    pub fn keeping_in(self, kept: &Kept, (group, leaf): (usize, usize)) -> Self {
        kept.begin(group, leaf);
        Self { keeping: Some((kept.clone(), (group, leaf))), ..self }
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        if let Some(page) = self.unpacked.front().cloned() {
            return self.skip_next_page().map(|()| Some(page));
        }
        let page = self.packed.get_next_page()?;
        self.keeping
            .take_if(|(kept, place)| !page.as_ref().is_some_and(|page| kept.add(*place, page)));
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.packed.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.unpacked.pop_front();
        self.keeping = None;
        // A look passes over any page that has no data, as reading does.
        self.packed.peek_next_page()?;
        self.packed.skip_next_page()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
