//! Where in a key a candidate was found.

use std::ops::Range;

#[derive(Clone, Copy)]
pub(crate) struct Place {
    start: usize,
    end: usize,
    /// Zero, or where its host ends. That tells the hosts of a text apart, though one may be read with
    /// several starts and its URL with several ends.
    host_end: usize,
}

impl Place {
    #[inline(always)]
    pub(crate) fn words(span: Range<usize>) -> Self {
        Self::at_host(span, 0)
    }

    #[inline(always)]
    pub(super) fn at_host(span: Range<usize>, host_end: usize) -> Self {
        Self { start: span.start, end: span.end, host_end }
    }

    /// The same place in another text, given where a start and an end lie there.
    pub(super) fn moved(
        self,
        start: impl Fn(usize) -> usize,
        end: impl Fn(usize) -> usize,
    ) -> Self {
        Self { start: start(self.start), end: end(self.end), host_end: end(self.host_end) }
    }

    /// The bytes that users are shown.
    pub(crate) fn span(self) -> Range<usize> {
        self.start..self.end
    }

    /// Whether a match that users are shown at `span` may be this one.
    pub(crate) fn is_shown_at(self, span: &Range<usize>) -> bool {
        match self.host_end {
            0 => self.span() == *span,
            host_end => (span.start..=span.end).contains(&host_end),
        }
    }

    /// The start and end by which places are compared. Candidates with equal ones are one match, and an
    /// exception excuses the matches that lie within its own.
    pub(crate) fn bounds(self) -> (usize, usize) {
        if self.host_end == 0 { (self.start, self.end) } else { (self.host_end, self.host_end) }
    }
}
