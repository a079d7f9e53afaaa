//! Choosing the pages to empty, and emptying them.

use std::sync::atomic::Ordering::Relaxed;

use super::forwarding::Table;
use super::pages::{Bump, Page};
use super::report::CycleReport;
use super::space::Space;
use crate::ObjRef;
use crate::bitmap::BLOCK_SIZE;

/// How many pages one step of the selection deals with.
const SELECT_STEP: usize = 32;

#[derive(Default)]
pub(super) struct Relocation {
    /// The pages that the marking covers, and that are yet to be judged.
    unjudged: Vec<Vec<Page>>,
    /// Those that stay.
    kept: Vec<Page>,
    /// The sparse ones, each with its live bytes.
    candidates: Vec<(usize, Page)>,
    is_ranked: bool,
    /// The relocation set, sparsest first, and how much of it is done.
    tables: Vec<Table>,
    evacuated: usize,
    /// The previous set. A barrier that began before its removal may read it until the next pause.
    removed: Vec<Table>,
    target: Bump,
}

fn clear_marks(space: &Space, page: Page, bitmap: &crate::bitmap::Bitmap) {
    let bytes = if space.pages.is_large(page.start) { BLOCK_SIZE } else { page.size };
    (0..bytes).step_by(BLOCK_SIZE).for_each(|offset| _ = bitmap.take_block(page.start + offset));
}

impl Relocation {
    /// At mark start.
    pub fn start_epoch(&mut self, space: &Space) {
        self.unjudged = vec![space.pages.start_epoch(), std::mem::take(&mut self.kept)];
        (self.is_ranked, self.target) = (false, Bump::default());
    }

    /// No reference to the previous set's old addresses is left.
    pub fn reset(&mut self, space: &Space) {
        self.tables.iter().for_each(|table| space.pages.entry(table.page.start).set_forwarding(None));
        (self.removed, self.evacuated) = (std::mem::take(&mut self.tables), 0);
    }

    /// One step. A page is sparse with more than `limit` percent of garbage. Returns whether the set is complete.
    pub fn select(&mut self, space: &Space, limit: f64, has_finalizable: bool, report: &mut CycleReport) -> bool {
        for _ in 0..SELECT_STEP {
            if let Some(page) = self.unjudged.iter_mut().find_map(Vec::pop) {
                self.judge(space, page, limit, has_finalizable, report);
            } else if !std::mem::replace(&mut self.is_ranked, true) {
                self.rank(space);
            } else if let Some((live, page)) = self.candidates.pop() {
                let table = Table::new(page, &space.marks);
                space.pages.entry(page.start).set_forwarding(Some(table.forwarding()));
                report.small_pages.relocated += live;
                report.forwarding_bytes += table.size();
                self.tables.push(table);
            } else {
                return true;
            }
        }
        false
    }

    fn judge(&mut self, space: &Space, page: Page, limit: f64, has_finalizable: bool, report: &mut CycleReport) {
        let (live, is_large) =
            (space.pages.entry(page.start).live_bytes.swap(0, Relaxed), space.pages.is_large(page.start));
        report.live += live;
        let counts = if is_large { &mut report.large_pages } else { &mut report.small_pages };
        (counts.count, counts.size) = (counts.count + 1, counts.size + page.size);
        if live == 0 {
            counts.empty += page.size;
            return space.pages.free(page);
        }
        if has_finalizable {
            clear_marks(space, page, &space.finalizable);
        }
        if !is_large && (page.size - live) as f64 > page.size as f64 * limit / 100.0 {
            self.candidates.push((live, page));
        } else {
            self.keep(space, page);
        }
    }

    fn keep(&mut self, space: &Space, page: Page) {
        clear_marks(space, page, &space.marks);
        self.kept.push(page);
    }

    fn rank(&mut self, space: &Space) {
        self.candidates.sort_unstable_by_key(|(live, page)| std::cmp::Reverse((*live, page.start)));
        if self.candidates.iter().map(|(live, page)| page.size - live).sum::<usize>() < space.pages.page_size() {
            std::mem::take(&mut self.candidates).into_iter().for_each(|(_, page)| self.keep(space, page));
        }
    }

    /// At relocate start. No page of the set is free yet, so a root that was reported before is left alone.
    #[inline]
    pub fn update_root(&mut self, space: &Space, root: &mut Option<ObjRef>) {
        if let Some(from) = root.map(ObjRef::address)
            && let Some(table) = space.pages.entry(from).forwarding()
        {
            *root = Some(table.relocate(from, |bytes| space.pages.allocate_copy_in(&mut self.target, bytes)));
        }
    }

    /// Empties and frees one page. Returns whether none was left.
    pub fn evacuate(&mut self, space: &Space) -> bool {
        self.removed = Vec::new();
        let Some(table) = self.tables.get(self.evacuated) else { return true };
        table.evacuate(|bytes| space.pages.allocate_copy_in(&mut self.target, bytes));
        space.pages.free(table.page);
        self.evacuated += 1;
        false
    }
}
