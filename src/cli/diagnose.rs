//! `vsictl diagnose`, and how every command shows a diagnosis.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context as _;
use clap::ValueHint;
use ibmcloud_provider::Time;
use ibmcloud_provider::boot::{ConsoleLog, Diagnosis};
use serde::Serialize;

use super::args::Output;
use crate::diagnose::saved_log;
use crate::output::{self, Format};

const AFTER_HELP: &str = "\
Examples:
  vsictl diagnose console.log
  pbpaste | vsictl diagnose - -o json
  vsictl diagnose console.log --user-data worker.ign --created-at 2027-01-31T18:00:00Z

It needs no cloud and no cluster. It exits 0 if the log could be read, whatever it shows.";

/// Far more than IBM Cloud takes.
const MAX_USER_DATA_BYTES: usize = 1 << 20;

/// Say from a saved serial console log where a boot stands, and what stops it
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    /// The log, or - for standard input
    #[arg(value_name = "FILE|-", value_hint = ValueHint::FilePath)]
    log: PathBuf,
    /// The VSI's user data (not its Secret's manifest), to be hidden wherever the log quotes it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    user_data: Option<PathBuf>,
    /// When the VSI was created, which shows whether Ignition ran on it or on the source of its image
    #[arg(long, value_name = "TIME", value_parser = time)]
    created_at: Option<Time>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        let cannot_read = |path: &Path| format!("cannot read {}", path.display());
        let user_data = self.user_data.as_deref().map(|path| read_user_data(path).with_context(|| cannot_read(path)));
        let mut log = ConsoleLog::new(self.created_at, Arc::new(user_data.transpose()?.unwrap_or_default().into()));
        if self.log == Path::new("-") {
            saved_log::read(io::stdin().lock(), &mut log).context("cannot read standard input")?;
        } else {
            let read = File::open(&self.log).and_then(|file| saved_log::read(file, &mut log));
            read.with_context(|| cannot_read(&self.log))?;
        }
        let diagnosis = log.diagnosis();
        if log.is_empty() {
            output::warning("the log is empty; a console shows only what is printed while it is open");
        } else if diagnosis == Diagnosis::default() {
            output::warning("no line tells of a boot; the log must be a serial console's, as plain text");
        } else if diagnosis.pre_booted && self.created_at.is_none() {
            output::warning("a later boot of a VSI that is over a day old looks the same; --created-at tells which");
        }
        match self.output.format {
            Format::Text => output::line(text(&diagnosis))?,
            Format::Json => output::json(&Report::of(&diagnosis))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn time(text: &str) -> Result<Time, &'static str> {
    text.parse().map_err(|_| "must be a time such as 2027-01-31T18:00:00Z")
}

fn read_user_data(path: &Path) -> anyhow::Result<String> {
    let mut text = String::new();
    saved_log::decoded(File::open(path)?).take(MAX_USER_DATA_BYTES as u64).read_to_string(&mut text)?;
    anyhow::ensure!(text.len() < MAX_USER_DATA_BYTES, "it is too large to be user data");
    Ok(text)
}

/// A diagnosis as JSON shows it: its fields, and its words.
#[derive(Debug, Serialize)]
pub(crate) struct Report<'a> {
    #[serde(flatten)]
    diagnosis: &'a Diagnosis,
    finding: String,
    advice: &'static str,
}

impl<'a> Report<'a> {
    pub(crate) fn of(diagnosis: &'a Diagnosis) -> Self {
        Self { diagnosis, finding: diagnosis.finding(), advice: diagnosis.advice() }
    }
}

/// A diagnosis for people, without a last line break.
pub(crate) fn text(diagnosis: &Diagnosis) -> String {
    let helps = match (diagnosis.new_vsi_helps, diagnosis.is_fault()) {
        (true, true) => "possibly: the fault may be this VSI's alone",
        (true, false) => "possibly, if this one gets no further",
        (false, true) => "no: it would meet the same fault",
        (false, false) => "no: this one has reached its real root",
    };
    let mut rows = vec![
        ("Stage:", diagnosis.stage.to_string()),
        ("Cause:", diagnosis.cause.to_string()),
        ("Ignited:", if diagnosis.ignited { "yes" } else { "no" }.into()),
        ("New VSI helps:", helps.into()),
    ];
    let labels = ["Console:"].into_iter().chain(std::iter::repeat(""));
    // A stored diagnosis may have been edited, so its lines are cleaned again.
    rows.extend(labels.zip(diagnosis.lines.iter().map(output::clean)));
    rows.extend(
        Some(diagnosis.advice()).filter(|advice| !advice.is_empty()).map(|advice| ("What to do:", advice.into())),
    );
    let rows: String = rows.iter().map(|(label, value)| format!("\n{label:16}{value}")).collect();
    format!("{}\n{rows}", diagnosis.finding())
}
