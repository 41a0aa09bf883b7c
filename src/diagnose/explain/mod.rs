//! Explains one Machine, or triages them all: reads what is stored, adds what can be seen now, and reports.

mod advice;
mod clocks;
mod detail;
mod evidence;
mod hints;
mod listen;
mod live;
mod other_platform;
mod report;
mod survey;
mod timeline;
mod triage;
mod upkeep;

use std::collections::BTreeMap;

pub(crate) use self::clocks::{Clock, Owner};
use self::live::Live;
pub(crate) use self::report::{Next, Report};
pub(crate) use self::survey::Survey;
pub(crate) use self::timeline::Milestone;
pub(crate) use self::triage::{Case, Group, Triage};
use super::commands::Commands;
use super::samples::Samples;
use super::source::{Neighbours, Target};
use crate::output;

/// If it `listens`, the console is opened for a few seconds first.
pub(crate) async fn explain(
    target: &Target,
    name: &str,
    samples: Option<Samples>,
    flags: &BTreeMap<String, String>,
    listens: bool,
) -> anyhow::Result<Report> {
    let source = target.source()?;
    let mut stored = source.stored_machine(name, samples.clone()).await?;
    if listens {
        listen::briefly(target, &*source, &mut stored).await;
    }
    let has_clocks = stored.machine.as_ref().is_some_and(|machine| !machine.has_joined());
    let neighbours = async { if has_clocks { source.neighbours().await } else { Neighbours::default() } };
    let (live, neighbours) = tokio::join!(Live::gather(target, &*source, &stored, flags), neighbours);
    if let Some((samples, assessment)) = samples.zip(live.assessment.as_ref())
        && let Err(error) = listen::keep(&samples, &stored, &assessment.machine)
    {
        output::warning(format_args!("what was heard is not kept: {error:#}"));
    }
    Ok(Report::new(stored, live, &neighbours, &Commands::new(target), source.now()))
}
