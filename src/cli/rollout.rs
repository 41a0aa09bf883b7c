//! `vsictl rollout`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use chrono::Utc;
use ibmcloud_provider::lifecycle::without_traces;
use ibmcloud_provider::machine::{Machine, MachineKey, format_duration};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::{Instant, sleep};

use super::args::{Namespace, StateDir, positive_duration};
use super::lookup;
use crate::manifests::Kind;
use crate::output;
use crate::standalone::rollout::{Amount, Request, Rollout, Stage};
use crate::standalone::{BootCheck, Fleet, State, is_settled, set_of, status_line};

const EXAMPLES: &str = "\
Examples:
  # After an edit of the set's image or user data: one Machine at a time, and each only once its successor has joined
  vsictl rollout workers --wait

  vsictl rollout workers --max-surge 25% --max-unavailable 1
  vsictl rollout workers --all
  vsictl rollout workers --cancel

A running `vsictl reconcile` carries it out. Giving the command again changes the limits, or waits for the same rollout.";

const POLL: Duration = Duration::from_millis(250);
/// A loop takes a request up within a second, or about three after an edit.
const TAKE_UP: Duration = Duration::from_secs(10);
/// How long one Machine may be waited for before output without a bar says so.
const STALL: Duration = Duration::from_secs(60);
/// Long enough for systemd to start a loop again.
const WITHOUT_LOOP: Duration = Duration::from_secs(30);

/// Replace the outdated Machines of a standalone MachineSet, a few at a time
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The MachineSet
    #[arg(value_name = "SET")]
    name: String,
    /// How many VSIs there may be above replicas: a number, or a percentage that is rounded up [default: 1]
    #[arg(long, value_name = "COUNT|PERCENT")]
    max_surge: Option<Amount>,
    /// How many Machines fewer than replicas may be in service: a number, or a percentage that is rounded down [default: 0]
    #[arg(long, value_name = "COUNT|PERCENT")]
    max_unavailable: Option<Amount>,
    /// Replace the Machines that are current too
    #[arg(long)]
    all: bool,
    /// Stop the rollout, and delete its new Machines that are above replicas
    #[arg(long, conflicts_with_all = ["max_surge", "max_unavailable", "all"])]
    cancel: bool,
    /// Wait, and exit with 0 once it is done, or with 1 if it halts or is ended
    #[arg(long)]
    wait: bool,
    /// Stop waiting after this long; the rollout goes on
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, requires = "wait")]
    timeout: Option<Duration>,
    #[command(flatten)]
    state: StateDir,
    #[command(flatten)]
    namespace: Namespace,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let mut state = State::open(&self.state.dir)?;
        let (set, was_open) = state.edit(Utc::now(), |edit| {
            let fleet = edit.fleet_after(&Fleet::default())?;
            let order = self.order(&fleet);
            order.iter().try_for_each(|(set, rollout)| edit.put_rollout(set, rollout))?;
            Ok(order.map(|(set, _)| (set.clone(), fleet.rollouts.get(&set).is_some_and(|it| it.is_open()))))
        })??;
        if self.cancel && !was_open {
            output::line(output::clean(format_args!("machineset/{} has no rollout under way", set.name)))?;
            return Ok(ExitCode::SUCCESS);
        }
        let fleet = state.fleet()?;
        if !self.cancel && fleet.boot_watch.as_ref().is_some_and(|it| it.check == BootCheck::None.to_string()) {
            output::warning(
                "with --boot-check none, a new VSI counts as joined once it runs, so a bad image halts nothing",
            );
        }
        if !state.has_loop() && fleet.rollouts.get(&set).is_some_and(|it| it.is_open()) {
            output::note("no `vsictl reconcile` is running on this state; nothing happens until one does");
        }
        self.follow(&state, &set, fleet).await
    }

    /// The set, and its rollout as it is to be stored.
    fn order(&self, fleet: &Fleet) -> anyhow::Result<(MachineKey, Rollout)> {
        let name = self.name.strip_prefix("machineset/").unwrap_or(&self.name);
        let subject = lookup::find(fleet, Kind::MachineSet, name, &self.namespace)?;
        let set = fleet.sets.get(&subject.key).with_context(|| format!("{subject} is deleted"))?;
        let mut rollout = fleet.rollouts.get(&subject.key).map(|stored| (**stored).clone()).unwrap_or_default();
        if self.cancel {
            rollout.cancel();
            return Ok((subject.key, rollout));
        }
        let request =
            Request { at: Utc::now(), max_surge: self.max_surge, max_unavailable: self.max_unavailable, all: self.all };
        Ok((subject.key, rollout.with_request(request, set)?))
    }

    /// Waits until the loop has taken the order up or, with `--wait`, until the rollout has ended or halted.
    async fn follow(&self, state: &State, set: &MachineKey, mut fleet: Fleet) -> anyhow::Result<ExitCode> {
        let (began, mut loop_seen, mut progress) = (Instant::now(), Instant::now(), Progress::new());
        loop {
            let rollout = fleet.rollouts.get(set).with_context(|| format!("machineset/{} is deleted", set.name))?;
            let (has_loop, waited) = (state.has_loop(), began.elapsed());
            let is_taken_up = rollout.request.is_none() && !(self.cancel && rollout.is_open());
            let is_late = !is_taken_up && has_loop && waited >= TAKE_UP;
            // An ending run can wait for a Machine, and a request waits behind it.
            if is_late && rollout.open_run().is_none_or(|run| run.stage == Stage::Rolling) {
                progress
                    .note_once("the loop has not taken this up. It does not while an edit waits, and its log says so");
            }
            let has_ended = !rollout.is_open() || rollout.halt.is_some();
            if has_ended || (!self.wait && (is_taken_up || is_late || !has_loop)) {
                drop(progress);
                return self.conclude(rollout, rollout.explain(set, &fleet));
            }
            if has_loop {
                loop_seen = Instant::now();
            }
            let stands = || rollout.explain(set, &fleet);
            if let Some(timeout) = self.timeout.filter(|timeout| waited >= *timeout) {
                let awaited =
                    awaited(rollout, set, &fleet).map(|line| format!(" It waits for {line}")).unwrap_or_default();
                bail!("after {}, {}. It goes on.{awaited}", format_duration(timeout), stands());
            }
            ensure!(
                loop_seen.elapsed() < WITHOUT_LOOP,
                "{}, and no loop is running. It goes on when one does.",
                stands()
            );
            if self.wait {
                progress.show(rollout, set, &fleet)?;
            }
            sleep(POLL).await;
            fleet = state.fleet_after(&fleet)?;
        }
    }

    fn conclude(&self, rollout: &Rollout, message: String) -> anyhow::Result<ExitCode> {
        let is_done = rollout.run.as_ref().is_some_and(|run| run.stage == Stage::Done);
        ensure!(rollout.halt.is_none() && (rollout.is_open() || is_done || self.cancel), message);
        output::line(output::clean(message))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The Machine that the rollout has been waiting for longest, and its status.
fn awaited(rollout: &Rollout, set: &MachineKey, fleet: &Fleet) -> Option<String> {
    let run = rollout.open_run()?;
    let is_awaited = |it: &Machine| it.is_deleting() || (run.is_newcomer(it) && !is_settled(it));
    let members = fleet.machines.values().filter(|it| set_of(it).as_ref() == Some(set) && is_awaited(it));
    let longest = members.min_by_key(|it| it.metadata.deletion_timestamp.or(it.metadata.creation_timestamp))?;
    Some(output::clean(format_args!("{}: {}", longest.name(), status_line(longest))))
}

/// A bar where standard error is a terminal, and otherwise a line for each Machine that is replaced.
struct Progress {
    bar: ProgressBar,
    last: String,
    has_noted: bool,
    /// What is waited for, and since when, until that has been said.
    awaited: (Option<String>, Option<Instant>),
}

impl Progress {
    fn new() -> Self {
        let style = ProgressStyle::with_template("[{bar:20}] {pos}/{len} {elapsed} {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, last: String::new(), has_noted: false, awaited: (None, None) }
    }

    fn note_once(&mut self, text: &str) {
        if !std::mem::replace(&mut self.has_noted, true) {
            self.bar.suspend(|| output::note(text));
        }
    }

    fn note_stall(&mut self, awaited: Option<String>) {
        let gist = awaited.as_deref().map(without_traces);
        if gist != self.awaited.0 {
            self.awaited = (gist, Some(Instant::now()));
        } else if let Some((line, _)) = awaited.zip(self.awaited.1.take_if(|since| since.elapsed() >= STALL)) {
            output::note(format_args!("it waits for {line}"));
        }
    }

    fn show(&mut self, rollout: &Rollout, set: &MachineKey, fleet: &Fleet) -> anyhow::Result<()> {
        let Some(run) = rollout.open_run().filter(|_| rollout.request.is_none()) else { return Ok(()) };
        let awaited = awaited(rollout, set, fleet);
        if self.bar.is_hidden() {
            self.note_stall(awaited);
            let line = output::clean(rollout.explain(set, fleet));
            return if std::mem::replace(&mut self.last, line) == self.last {
                Ok(())
            } else {
                output::line(&self.last)
            };
        }
        self.bar.set_length(run.old.len() as u64);
        self.bar.set_position(run.replaced(set, fleet) as u64);
        self.bar.set_message(awaited.unwrap_or_default());
        Ok(())
    }
}
