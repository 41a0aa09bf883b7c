//! [`output`] for the commands that run until they are stopped. Nothing here blocks; see [`spool`].

use std::fmt::Display;

use anyhow::Context as _;
use tokio::signal::unix::{SignalKind, signal};

use super::output;
use crate::spool;

/// A failure to write is ignored: the work goes on whether or not anyone can read about it.
pub(super) fn line(text: String) {
    spool::OUT.send(move || drop(output::line(text)));
}

pub(super) fn note(text: impl Display) {
    to_stderr(output::note, text);
}

pub(super) fn warning(text: impl Display) {
    to_stderr(output::warning, text);
}

pub(super) fn error(text: impl Display) {
    to_stderr(output::error, text);
}

pub(super) fn remark(text: impl Display) {
    to_stderr(output::remark, text);
}

fn to_stderr(print: fn(String), text: impl Display) {
    let text = text.to_string();
    spool::ERR.send(move || print(text));
}

/// Completes on SIGINT or SIGTERM. They no longer end the process, so from here on it must print only through a spool.
pub(super) fn interruption() -> anyhow::Result<impl Future<Output = ()>> {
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
