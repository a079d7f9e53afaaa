//! Runs the dashboard. Keys, signals and the answers of the API arrive apart, so a stuck VM never delays a key.

use std::io::{self, BufWriter};
use std::time::Duration;

use ratatui::Terminal;
use ratatui::backend::TermionBackend;
use ratatui::termion::event::Key;
use ratatui::termion::input::TermRead;
use ratatui::termion::raw::IntoRawMode;
use ratatui::termion::screen::IntoAlternateScreen;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tonic::Code;
use vmd_proto::v1::GetBusyThreadsRequest;

use super::dashboard::{Dashboard, News};
use super::readings::{Reader, Reading};
use super::view;
use crate::client::describe;
use crate::session::Session;

/// The first rates are taken over no more than this, so that they appear soon.
const FIRST_DELAY: Duration = Duration::from_millis(400);
const MOST_THREADS: u32 = 200;

pub(super) async fn show(reader: Reader, first: Vec<Reading>, delay: Duration) -> io::Result<()> {
    let (mut resized, mut terminated) = (signal(SignalKind::window_change())?, signal(SignalKind::terminate())?);
    let mut interrupted = signal(SignalKind::interrupt())?;
    // Dropping this restores the terminal.
    let screen = BufWriter::new(io::stdout().into_raw_mode()?.into_alternate_screen()?);
    let mut terminal = Terminal::new(TermionBackend::new(screen))?;
    terminal.clear()?;

    let (mut keys, (sender, mut news)) = (read_keys()?, unbounded_channel());
    let (mut dashboard, session) = (Dashboard::new(first, reader.has_name()), reader.session.clone());
    tokio::spawn(follow_vms(reader, delay, sender.clone()));
    // A set ends its tasks when it is dropped.
    let mut watch = (None, JoinSet::new());
    loop {
        if watch.0 != dashboard.watched_pid() {
            let follow = |pid| follow_threads(session.clone(), pid, delay, sender.clone());
            watch = (dashboard.watched_pid(), dashboard.watched_pid().map(follow).into_iter().collect());
        }
        terminal.draw(|frame| view::draw(frame, &dashboard))?;
        tokio::select! {
            key = keys.recv() => if !key.is_some_and(|key| dashboard.press(key)) { return Ok(()) },
            Some(news) = news.recv() => dashboard.learn(news),
            _ = resized.recv() => {}
            _ = terminated.recv() => return Ok(()),
            _ = interrupted.recv() => return Ok(()),
        }
    }
}

/// The channel closes when the terminal does.
fn read_keys() -> io::Result<UnboundedReceiver<Key>> {
    let (sender, keys) = unbounded_channel();
    let read = move || io::stdin().keys().map_while(Result::ok).try_for_each(|key| sender.send(key));
    std::thread::Builder::new().spawn(read).map(|_| keys)
}

async fn follow_vms(mut reader: Reader, delay: Duration, news: UnboundedSender<News>) {
    sleep(delay.min(FIRST_DELAY)).await;
    while news.send(News::Vms(reader.read().await.map_err(|status| describe(&status)))).is_ok() {
        sleep(delay).await;
    }
}

async fn follow_threads(mut session: Session, pid: u32, delay: Duration, news: UnboundedSender<News>) {
    let mut interval = delay.min(FIRST_DELAY);
    loop {
        let (vm, interval_ms) = (pid.to_string(), interval.as_millis() as u32);
        let request = GetBusyThreadsRequest { vm, limit: MOST_THREADS, interval_ms, ..Default::default() };
        let reply = session.client.get_busy_threads(request).await;
        let failure = reply.as_ref().err().map(tonic::Status::code);
        let threads = reply.map(|reply| reply.into_inner().threads).map_err(|status| describe(&status));
        // Asking again for what a role may not have would only fill the audit log.
        if news.send(News::Threads { pid, threads }).is_err() || failure == Some(Code::PermissionDenied) {
            return;
        } else if failure.is_some() {
            sleep(delay).await;
        }
        interval = delay;
    }
}
