//! Lines, tables and labelled messages. Nothing here panics on a closed pipe, as `println!` does.

use std::fmt::Display;
use std::io::{self, Write as _};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context as _;
use clap::builder::styling::{AnsiColor, Style};
use ibmcloud_provider::Time;
use ibmcloud_provider::text::printable;
use serde::Serialize;

use super::escape;

/// For people or for programs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

/// The longest line or cell that is printed in full.
const LINE_LIMIT: usize = 2000;

static READER_LEFT: AtomicBool = AtomicBool::new(false);

/// Prints `text` and a line break. Text from outside goes through [`clean`] first, unless it is within JSON.
///
/// A closed pipe is no error: the command carries on, and its exit code keeps its meaning.
pub(crate) fn line(text: impl Display) -> anyhow::Result<()> {
    let text = escape::line(&text.to_string());
    match writeln!(anstream::stdout().lock(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            READER_LEFT.store(true, Ordering::Relaxed);
            Ok(())
        }
        result => result.context("cannot write to standard output"),
    }
}

/// Whether stdout has turned out to be a closed pipe. A command that only reports stops then.
pub(crate) fn reader_left() -> bool {
    READER_LEFT.load(Ordering::Relaxed)
}

/// Prints `value` as indented JSON.
pub(crate) fn json(value: &impl Serialize) -> anyhow::Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

pub(crate) fn yaml(value: &impl Serialize) -> anyhow::Result<()> {
    let yaml = escape::yaml(value)?;
    line(yaml.strip_suffix('\n').unwrap_or(&yaml))
}

/// One line without anything that a terminal would act on.
pub(crate) fn clean(text: impl Display) -> String {
    printable(&text.to_string(), LINE_LIMIT)
}

/// Columns as `kubectl get` aligns them. It cleans each cell, and keeps the widths of earlier rows for a watch.
#[derive(Debug, Default)]
pub(crate) struct Table {
    widths: Vec<usize>,
}

impl Table {
    /// The lines of `rows`, without a last line break. The header is a row like any other.
    pub(crate) fn render<C: Display>(&mut self, rows: impl IntoIterator<Item = impl IntoIterator<Item = C>>) -> String {
        let rows: Vec<Vec<String>> = rows.into_iter().map(|row| row.into_iter().map(clean).collect()).collect();
        for row in &rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        let line = |row: &Vec<String>| {
            let cells: String = row.iter().zip(&self.widths).map(|(cell, width)| format!("{cell:width$}   ")).collect();
            cells.trim_end().to_owned()
        };
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

/// Whether `stream` shows colour. [`line()`] and the labelled messages strip it by themselves where it does not.
pub(crate) fn wants_colour(stream: &impl anstream::stream::RawStream) -> bool {
    anstream::AutoStream::choice(stream) != anstream::ColorChoice::Never
}

/// The items under a title, unless there are none.
pub(crate) fn list<'a>(title: &str, items: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let item = |text: &String| text.lines().map(clean).collect::<Vec<_>>().join("\n    ");
    let items: String = items.into_iter().map(|text| format!("\n  - {}", item(text))).collect();
    (!items.is_empty()).then(|| format!("{title}:{items}"))
}

pub(crate) fn note(text: impl Display) {
    labelled("note", Style::new(), text);
}

pub(crate) fn warning(text: impl Display) {
    labelled("warning", AnsiColor::Yellow.on_default(), text);
}

pub(crate) fn error(text: impl Display) {
    labelled("error", AnsiColor::Red.on_default(), text);
}

/// Further lines of `text` are indented under the first.
fn labelled(label: &str, style: Style, text: impl Display) {
    let style = style.bold();
    let text = text.to_string().lines().map(clean).collect::<Vec<_>>().join("\n  ");
    to_stderr(format_args!("{style}{label}:{style:#} {text}"));
}

/// Prints on stderr a line that has a label of its own, such as a finding in a manifest.
pub(crate) fn remark(text: impl Display) {
    to_stderr(clean(text));
}

fn to_stderr(text: impl Display) {
    // There is nowhere left to report a failure to write here.
    let _ = writeln!(anstream::stderr().lock(), "{text}");
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The time since `born` in its largest sensible unit, as `kubectl get` shows it.
pub(crate) fn age(born: Time, now: Time) -> String {
    match (now - born).num_seconds().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..10_800 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// The first few of `items`, and how many more there are.
pub(crate) fn first_few(items: impl IntoIterator<Item: ToString, IntoIter: ExactSizeIterator>) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(5).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if items.len() == 0 { first } else { format!("{first} and {} more", items.len()) }
}
