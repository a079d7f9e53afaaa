//! Draws the dashboard's three pages: every JVM, one JVM, and a thread's stack.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Wrap};
use vmd_proto::v1::{BusyThread, Vm};

use super::dashboard::{Dashboard, List, Opened, Stack};
use super::readings::{Collector, Reading, Usage};
use super::table::Fit::{Number, Rest, Text};
use super::table::{self, Column, column};
use crate::heap_report::printable;
use crate::jps::short_name;

const BAR_CELLS: usize = 20;
/// The heading and two threads. In a low terminal, the tables above give way to keep these.
const LEAST_THREAD_ROWS: u16 = 3;

const VM_COLUMNS: [Column; 11] = [
    column("PID", Number(5), 0),
    column("USER", Text(10), 8),
    column("CPU%", Number(5), 2),
    column("HEAP", Number(6), 3),
    column("MAX", Number(6), 6),
    column("ALLOC/s", Number(7), 5),
    column("GC%", Number(4), 4),
    column("THREADS", Number(7), 9),
    column("UP", Number(6), 10),
    column("VM", Text(14), 7),
    column("NAME", Rest(12), 1),
];
const SPACE_COLUMNS: [Column; 4] = [
    column("SPACE", Text(10), 0),
    column("USED", Number(6), 1),
    column("SIZE", Number(6), 2),
    column("", Text(BAR_CELLS + 2), 3),
];
const COLLECTOR_COLUMNS: [Column; 4] = [
    column("COUNT", Number(6), 0),
    column("TOTAL", Number(7), 2),
    column("MEAN", Number(7), 3),
    column("COLLECTOR", Rest(12), 1),
];
const THREAD_COLUMNS: [Column; 5] = [
    column("TID", Number(5), 4),
    column("CPU%", Number(5), 0),
    column("STATE", Text(13), 3),
    column("THREAD", Text(28), 1),
    column("AT", Rest(16), 2),
];

pub(super) fn draw(frame: &mut Frame, dashboard: &Dashboard) {
    let [title_row, mut body, key_row] = Layout::vertical([Length(1), Fill(1), Length(1)]).areas(frame.area());
    let ended = dashboard.opened.as_ref().filter(|opened| opened.has_ended);
    let ended = ended.map(|opened| format!("{} has ended. This is the last that was seen.", opened.reading.vm.pid));
    if let Some(notice) = dashboard.trouble.clone().or(ended) {
        let notice = printable(&notice);
        let rows = notice.chars().count().div_ceil(body.width.max(1).into()) as u16;
        frame.render_widget(wrapped(notice).reversed(), take_rows(&mut body, rows));
    }
    let (title, keys) = match &dashboard.opened {
        None => {
            draw_vms(frame, body, &dashboard.vms);
            let count = dashboard.vms.rows.len();
            (format!("jtop: {count} JVM{}", if count == 1 { "" } else { "s" }), "q quit  Enter open  Up/Down choose")
        }
        Some(Opened { stack: Some(stack), reading, .. }) => {
            draw_stack(frame, body, stack);
            (title(reading), "q quit  Esc back  Enter update  Up/Down scroll")
        }
        Some(opened) => {
            draw_vm(frame, body, opened);
            (title(&opened.reading), "q quit  Enter stack  Esc list  Up/Down choose")
        }
    };
    frame.render_widget(Line::from(printable(&title)).bold(), title_row);
    frame.render_widget(Line::from(keys).dim(), key_row);
}

fn take_rows(area: &mut Rect, rows: u16) -> Rect {
    let [taken, rest] = Layout::vertical([Length(rows), Fill(1)]).areas(*area);
    *area = rest;
    taken
}

fn wrapped<'a>(text: impl Into<ratatui::text::Text<'a>>) -> Paragraph<'a> {
    Paragraph::new(text).wrap(Wrap { trim: false })
}

fn draw_vms(frame: &mut Frame, area: Rect, vms: &List<Reading>) {
    let row = |reading: &Reading| {
        [
            reading.vm.pid.to_string(),
            reading.vm.user.clone(),
            or_dash(reading.cpu_percent, percent),
            or_dash(reading.heap.map(|heap| heap.used), size),
            or_dash(reading.heap.and_then(|heap| heap.max), size),
            or_dash(reading.allocation_rate, size),
            or_dash(reading.gc_percent, percent),
            or_dash(reading.threads(), |threads| threads.to_string()),
            or_dash(reading.uptime_seconds(), time),
            engine(&reading.vm),
            name(&reading.vm).to_owned(),
        ]
    };
    table::draw(frame, area, &VM_COLUMNS, vms.rows.iter().map(row), Some(vms.cursor()));
}

fn draw_vm(frame: &mut Frame, mut area: Rect, opened: &Opened) {
    let reading = &opened.reading;
    let figures = pack(figures(reading), area.width.into());
    let rows = figures.len() as u16;
    frame.render_widget(Paragraph::new(figures), take_rows(&mut area, rows + 1));

    // With its heading and a blank line, if that leaves room for the threads.
    let mut room_for = |rows: usize| {
        let height = rows as u16 + 2;
        (rows > 0 && area.height >= height + LEAST_THREAD_ROWS).then(|| take_rows(&mut area, height))
    };
    let (spaces, collectors) = (reading.spaces(), reading.collectors());
    if let Some(area) = room_for(spaces.len()) {
        table::draw(frame, area, &SPACE_COLUMNS, spaces.into_iter().map(space_row), None);
    }
    if let Some(area) = room_for(collectors.len()) {
        table::draw(frame, area, &COLLECTOR_COLUMNS, collectors.iter().map(collector_row), None);
    }
    match opened.trouble.as_ref().filter(|_| !opened.has_ended) {
        Some(trouble) => frame.render_widget(wrapped(format!("No threads: {}", printable(trouble))), area),
        None => {
            let rows = opened.threads.rows.iter().map(thread_row);
            table::draw(frame, area, &THREAD_COLUMNS, rows, Some(opened.threads.cursor()));
        }
    }
}

fn draw_stack(frame: &mut Frame, area: Rect, stack: &Stack) {
    let lines = stack.text.lines().skip(stack.first_line).take(area.height.into());
    let lines: Vec<_> = lines.map(|line| Line::from(printable(&line.replace('\t', "  ")))).collect();
    frame.render_widget(wrapped(lines), area);
}

fn title(reading: &Reading) -> String {
    let vm = &reading.vm;
    format!("{} {}  {}  {}  up {}", vm.pid, name(vm), engine(vm), vm.user, or_dash(reading.uptime_seconds(), time))
}

fn figures(reading: &Reading) -> Vec<String> {
    let Some(heap) = reading.heap else { return vec!["It publishes no counters.".to_owned()] };
    let mut figures = vec![
        format!("CPU {}%", or_dash(reading.cpu_percent, percent)),
        format!("Heap {} of {}", size(heap.used), or_dash(heap.max, size)),
        format!("Alloc {}/s", or_dash(reading.allocation_rate, size)),
        format!("GC {}%", or_dash(reading.gc_percent, percent)),
        format!("Threads {}", or_dash(reading.threads(), |threads| threads.to_string())),
    ];
    figures.extend(reading.last_cause().map(|cause| format!("Last GC: {}", printable(cause))));
    figures
}

/// Fills lines without breaking an item.
fn pack(items: Vec<String>, width: usize) -> Vec<Line<'static>> {
    const GAP: &str = "   ";
    let mut lines: Vec<Line> = Vec::new();
    for item in items {
        match lines.last_mut().filter(|line| line.width() + GAP.len() + item.len() <= width) {
            Some(line) => line.push_span(GAP.to_owned() + &item),
            None => lines.push(item.into()),
        }
    }
    lines
}

fn space_row((name, usage): (&str, Usage)) -> [String; 4] {
    let filled = (usage.used / usage.committed.max(1.0) * BAR_CELLS as f64).round() as usize;
    let bar = format!("[{:BAR_CELLS$}]", "|".repeat(filled.min(BAR_CELLS)));
    [name.to_owned(), size(usage.used), size(usage.committed), bar]
}

fn collector_row(&Collector { name, count, seconds }: &Collector) -> [String; 4] {
    [count.to_string(), time(seconds), or_dash((count > 0.0).then(|| seconds / count), time), name.to_owned()]
}

fn thread_row(busy: &BusyThread) -> [String; 5] {
    let thread = busy.thread.as_ref();
    let place = thread.and_then(|thread| thread.frames.first()).map(|frame| {
        let line = frame.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}.{}{line}", frame.class_name.rsplit('.').next().unwrap_or_default(), frame.method)
    });
    let (state, name) = thread.map(|thread| (thread.state.clone(), thread.name.clone())).unwrap_or_default();
    [busy.host_thread_id.to_string(), percent(busy.cpu_percent), state, name, place.unwrap_or_default()]
}

fn name(vm: &Vm) -> &str {
    if vm.service.is_empty() { short_name(&vm.main) } else { &vm.service }
}

/// Such as "OpenJDK 17".
fn engine(vm: &Vm) -> String {
    let release = vm.java_version.trim_start_matches("1.").split(['.', '-']).next().unwrap_or_default();
    format!("{} {release}", vm.vm_name.split(' ').next().unwrap_or_default())
}

fn or_dash(value: Option<f64>, show: impl Fn(f64) -> String) -> String {
    value.filter(|value| value.is_finite()).map_or_else(|| "-".to_owned(), show)
}

fn percent(value: f64) -> String {
    format!("{value:.1}")
}

fn size(bytes: f64) -> String {
    match bytes / 1024.0 {
        kilobytes @ ..1000.0 => format!("{kilobytes:.0}K"),
        kilobytes @ ..1_024_000.0 => format!("{:.1}M", kilobytes / 1024.0),
        kilobytes => format!("{:.1}G", kilobytes / 1024.0 / 1024.0),
    }
}

fn time(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        0 => format!("{:.1}ms", seconds * 1000.0),
        1..60 => format!("{seconds:.1}s"),
        60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        3600..86_400 => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
        _ => format!("{}d{:02}h", whole / 86_400, whole / 3600 % 24),
    }
}
