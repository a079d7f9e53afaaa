//! A table that drops its lesser columns in a narrow terminal, so that no number is ever cut.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Row, Table, TableState};

use crate::heap_report::printable;

const GAP: usize = 2;

#[derive(Clone, Copy)]
pub(super) enum Fit {
    /// Right-aligned, and as wide as its widest cell but at least this, so that the table holds still.
    Number(usize),
    /// As wide as its widest cell, but at most this.
    Text(usize),
    /// Shares what is left, but is at least this wide.
    Rest(usize),
}

pub(super) struct Column {
    pub heading: &'static str,
    pub fit: Fit,
    /// Higher ranks are dropped first.
    pub rank: u8,
}

pub(super) const fn column(heading: &'static str, fit: Fit, rank: u8) -> Column {
    Column { heading, fit, rank }
}

pub(super) fn draw<const N: usize>(
    frame: &mut Frame,
    area: Rect,
    columns: &[Column; N],
    rows: impl IntoIterator<Item = [String; N]>,
    cursor: Option<usize>,
) {
    let lines = |cells: [String; N]| cells.map(|cell| Line::from(printable(&cell)));
    let headings = columns.each_ref().map(|column| Line::from(column.heading));
    let rows: Vec<_> = rows.into_iter().map(lines).collect();
    let widths: [usize; N] = std::array::from_fn(|index| {
        let widest = rows.iter().chain([&headings]).map(|row| row[index].width()).max().unwrap_or(0);
        match columns[index].fit {
            Fit::Number(least) => widest.max(least),
            Fit::Text(most) => widest.min(most),
            Fit::Rest(least) => least,
        }
    });
    let mut shown: Vec<usize> = (0..N).collect();
    shown.sort_by_key(|&index| columns[index].rank);
    while shown.len() > 1
        && shown.iter().map(|&index| widths[index] + GAP).sum::<usize>() > usize::from(area.width) + GAP
    {
        shown.pop();
    }
    shown.sort_unstable();

    let row = |cells: &[Line<'static>; N]| {
        Row::new(shown.iter().map(|&index| match columns[index].fit {
            Fit::Number(_) => cells[index].clone().right_aligned(),
            _ => cells[index].clone(),
        }))
    };
    let constraints = shown.iter().map(|&index| match columns[index].fit {
        Fit::Rest(_) => Constraint::Min(widths[index] as u16),
        _ => Constraint::Length(widths[index] as u16),
    });
    let table = Table::new(rows.iter().map(row), constraints).header(row(&headings).bold());
    let table = table.column_spacing(GAP as u16).row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(cursor));
}
