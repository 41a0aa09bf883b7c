//! Output for the commands that run until they are stopped. Nothing here blocks; see [`spool`].

use std::fmt::Display;
use std::sync::Arc;

use anyhow::Context as _;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use super::print;
use crate::spool;

/// A failure to write is ignored: the work goes on whether or not anyone can read about it.
pub(crate) fn line(text: String) {
    spool::OUT.send(move || drop(print::line(text)));
}

/// As [`line()`], for a command that only reports: `closed` is told once nobody reads it.
pub(crate) fn line_or_notify(text: String, closed: &Arc<Notify>) {
    let closed = closed.clone();
    spool::OUT.send(move || {
        if print::line(text).is_err() || print::reader_left() {
            closed.notify_one();
        }
    });
}

pub(crate) fn note(text: impl Display) {
    to_stderr(print::note, text);
}

pub(crate) fn warning(text: impl Display) {
    to_stderr(print::warning, text);
}

pub(crate) fn error(text: impl Display) {
    to_stderr(print::error, text);
}

pub(crate) fn remark(text: impl Display) {
    to_stderr(print::remark, text);
}

fn to_stderr(write: fn(String), text: impl Display) {
    let text = text.to_string();
    spool::ERR.send(move || write(text));
}

/// Completes on SIGINT or SIGTERM. They no longer end the process, so from here on it must print only through a spool.
pub(crate) fn interruption() -> anyhow::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for signals")?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
    // A task, so that a signal is also heard after the command, while its last lines wait for their reader.
    let listener = tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        spool::hurry();
    });
    Ok(async move { drop(listener.await) })
}
