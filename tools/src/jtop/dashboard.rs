//! What jtop is showing, and how keys and news change that.

use ratatui::termion::event::Key;
use vmd_proto::v1::BusyThread;

use super::readings::Reading;

const PAGE_ROWS: isize = 10;

/// An error is the line that says why there is none.
pub(super) enum News {
    Vms(Result<Vec<Reading>, String>),
    Threads { pid: u32, threads: Result<Vec<BusyThread>, String> },
}

/// Rows that are sorted anew at each update. Once the user has moved the cursor, it follows the row that it is on.
pub(super) struct List<T> {
    pub rows: Vec<T>,
    id: fn(&T) -> u32,
    chosen: Option<u32>,
}

impl<T> List<T> {
    fn new(rows: Vec<T>, id: fn(&T) -> u32) -> Self {
        Self { rows, id, chosen: None }
    }

    pub fn cursor(&self) -> usize {
        self.rows.iter().position(|row| Some((self.id)(row)) == self.chosen).unwrap_or(0)
    }

    fn move_cursor(&mut self, rows: isize) {
        self.chosen = self.rows.get(moved(self.cursor(), rows, self.rows.len())).map(self.id);
    }

    fn choose(&mut self) -> Option<&T> {
        self.move_cursor(0);
        self.rows.get(self.cursor())
    }
}

fn moved(row: usize, by: isize, count: usize) -> usize {
    row.saturating_add_signed(by).min(count.saturating_sub(1))
}

/// It stays as it was when it was asked for, so that it can be read.
pub(super) struct Stack {
    pub text: String,
    pub first_line: usize,
}

/// The page of one JVM.
pub(super) struct Opened {
    pub reading: Reading,
    pub has_ended: bool,
    pub threads: List<BusyThread>,
    pub trouble: Option<String>,
    pub stack: Option<Stack>,
}

impl Opened {
    fn new(reading: &Reading) -> Self {
        let threads = List::new(Vec::new(), |busy: &BusyThread| busy.host_thread_id);
        Self { reading: reading.clone(), has_ended: false, threads, trouble: None, stack: None }
    }
}

pub(super) struct Dashboard {
    pub vms: List<Reading>,
    pub trouble: Option<String>,
    pub opened: Option<Opened>,
    /// Whether the command line named a VM.
    has_name: bool,
}

impl Dashboard {
    pub fn new(readings: Vec<Reading>, has_name: bool) -> Self {
        let mut dashboard =
            Self { vms: List::new(readings, |reading| reading.vm.pid), trouble: None, opened: None, has_name };
        dashboard.open_the_named();
        dashboard
    }

    fn open_the_named(&mut self) {
        if let ([only], true) = (&self.vms.rows[..], self.has_name) {
            self.opened = Some(Opened::new(only));
        }
    }

    /// The VM whose threads are wanted.
    pub fn watched_pid(&self) -> Option<u32> {
        self.opened.as_ref().filter(|opened| !opened.has_ended).map(|opened| opened.reading.vm.pid)
    }

    pub fn learn(&mut self, news: News) {
        match news {
            News::Vms(Err(trouble)) => self.trouble = Some(trouble),
            News::Vms(Ok(readings)) => {
                (self.vms.rows, self.trouble) = (readings, None);
                let Some(opened) = &mut self.opened else { return };
                let found = self.vms.rows.iter().find(|reading| reading.vm.pid == opened.reading.vm.pid);
                opened.has_ended = found.is_none();
                match found {
                    // A VM drops its counters just before it ends, and its last figures should stay.
                    Some(reading) if reading.counters.is_none() && opened.reading.counters.is_some() => {}
                    Some(reading) => opened.reading = reading.clone(),
                    // A service that has restarted.
                    None if opened.stack.is_none() => self.open_the_named(),
                    None => {}
                }
            }
            News::Threads { pid, threads } => {
                let Some(opened) = self.opened.as_mut().filter(|opened| opened.reading.vm.pid == pid) else { return };
                opened.trouble = threads.map(|threads| opened.threads.rows = threads).err();
            }
        }
    }

    /// Returns false to quit.
    pub fn press(&mut self, key: Key) -> bool {
        match key {
            Key::Char('q') | Key::Ctrl('c') => return false,
            Key::Char('\n' | 'l') | Key::Right => self.go_in(),
            Key::Esc | Key::Backspace | Key::Left | Key::Char('h') => self.go_back(),
            Key::Up | Key::Char('k') => self.move_cursor(-1),
            Key::Down | Key::Char('j') => self.move_cursor(1),
            Key::PageUp => self.move_cursor(-PAGE_ROWS),
            Key::PageDown => self.move_cursor(PAGE_ROWS),
            Key::Home => self.move_cursor(isize::MIN),
            Key::End => self.move_cursor(isize::MAX),
            _ => {}
        }
        true
    }

    fn go_in(&mut self) {
        match &mut self.opened {
            None => self.opened = self.vms.choose().map(Opened::new),
            Some(opened) => {
                // Too idle by now to be listed, a thread keeps the stack that is shown.
                let is_listed = |id| opened.threads.rows.iter().any(|busy| busy.host_thread_id == id);
                if opened.stack.is_none() || opened.threads.chosen.is_some_and(is_listed) {
                    let thread = opened.threads.choose().and_then(|busy| busy.thread.as_ref());
                    opened.stack = thread.map(|thread| Stack { text: thread.text.clone(), first_line: 0 });
                }
            }
        }
    }

    fn go_back(&mut self) {
        if self.opened.as_mut().and_then(|opened| opened.stack.take()).is_none() {
            self.opened = None;
        }
    }

    fn move_cursor(&mut self, rows: isize) {
        match &mut self.opened {
            None => self.vms.move_cursor(rows),
            Some(Opened { stack: Some(stack), .. }) => {
                stack.first_line = moved(stack.first_line, rows, stack.text.lines().count());
            }
            Some(opened) => opened.threads.move_cursor(rows),
        }
    }
}
