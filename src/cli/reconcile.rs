//! `vsictl reconcile`.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use ibmcloud_provider::cloud::IbmCloud;
use ibmcloud_provider::machine::{format_duration, parse_duration};
use ibmcloud_provider::{Clock, SystemClock};

use super::args::{Cluster, Files, Output, Running, SettingFlags, StateDir, positive_duration};
use super::journal;
use crate::manifests::api_key_from_environment;
use crate::metrics::Metrics;
use crate::output::spooled;
use crate::standalone::{BootCheck, BootWatch, Cause, Ending, Goal, Loop, Permits, State, time_to_settle};

const EXAMPLES: &str = "\
Examples:
  # Keep the fleet until stopped, and replace once each VSI that shows no sign of boot
  vsictl reconcile -f fleet.yaml

  # In a pipeline: exit 0 once every Machine has joined and is healthy, and 1 with the reasons if not
  vsictl reconcile -f fleet/ --boot-check 'http://{ip}:8080/healthz' --until-settled --timeout 40m

  # Take the VSIs over again after the state was lost
  vsictl reconcile -f fleet/ --adopt --until-settled";

/// How many lines say what is wrong. `vsictl status` has the rest.
const MOST_LINES: usize = 20;

/// Create, watch, replace and delete VSIs as the manifests say
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    state: StateDir,
    /// What shows that a guest has booted: auto (the probe and the console), tcp:PORT, a URL with {ip} or {name}, nodes, or none
    /// [default: the last one given for this state, with its boot watch flags; at first, auto]
    #[arg(long, value_name = "CHECK", requires_if("nodes", "Cluster"))]
    boot_check: Option<BootCheck>,
    #[command(flatten)]
    cluster: Cluster,
    /// Exit once every Machine has joined, is healthy and is in its pools, and surplus ones are gone
    #[arg(long)]
    until_settled: bool,
    /// Give up after this long [default: twice the boot deadline, and 15m]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, requires = "until_settled")]
    timeout: Option<Duration>,
    /// Delete the Machines and MachineSets that the manifests no longer hold
    #[arg(long)]
    prune: bool,
    /// How long an edit to the files waits if it would delete a joined Machine, or drop what keeps a VSI [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    delete_delay: Option<Duration>,
    /// Take over VSIs that are named for the manifests and that the state does not know
    #[arg(long)]
    adopt: bool,
    /// Go on although the endpoints or the cluster differ from those that the state was run against
    #[arg(long)]
    accept_endpoints: bool,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settings: SettingFlags,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let clock: Arc<dyn Clock> = Arc::new(SystemClock);
        let sources = self.files.sources();
        let cluster = self.cluster.connect_for_nodes()?;
        let state = State::claim(&self.state.dir)?;
        let watch = BootWatch::choose(self.boot_check.clone(), self.settings.given(), &state.fleet()?)?;

        let (mut cloud, mut metrics, mut _server) = (IbmCloud::new(clock.clone())?, None, None);
        if let Some(address) = &self.running.metrics_bind_address {
            let metrics = metrics.insert(Metrics::for_state(clock.clone(), &self.state.dir)?);
            (_server, cloud) = (metrics.serve(address).await?, metrics.count_calls(cloud));
        }
        watch.note(self.boot_check.is_some(), &self.settings.given()).into_iter().for_each(spooled::note);
        if cluster.is_none() {
            spooled::note("nothing is drained: without --kubeconfig, a VSI is deleted with whatever runs on it");
        }

        let reporter = journal::reporter(self.output.format, clock.clone());
        let mut fleet = Loop::new(clock, Arc::new(cloud), sources, state, reporter);
        fleet.options.settings = watch.settings()?;
        fleet.options.poll_interval = self.running.poll_interval.unwrap_or(fleet.options.poll_interval);
        fleet.permits = Permits { prune: self.prune, adopt: self.adopt, accept_endpoints: self.accept_endpoints };
        fleet.delete_delay = self.delete_delay.unwrap_or(fleet.delete_delay);
        fleet.remember = Some(watch.stored());
        (fleet.boot_check, fleet.cluster, fleet.metrics) = (watch.check, cluster, metrics);
        fleet.api_key = api_key_from_environment();

        let enough = time_to_settle(fleet.options.settings.boot_deadline);
        let goal = if self.until_settled { Goal::Settled(self.timeout.unwrap_or(enough)) } else { Goal::Forever };
        conclude(goal, &fleet.run(goal, spooled::interruption()?).await?)
    }
}

fn conclude(goal: Goal, Ending { cause, fleet, problems }: &Ending) -> anyhow::Result<ExitCode> {
    let headline = match (goal, cause) {
        (Goal::Forever, _) => {
            spooled::note("stopped; the VSIs stay as they are");
            return Ok(ExitCode::SUCCESS);
        }
        (_, Cause::Settled) => {
            spooled::note(format_args!("settled; Machines: {}", fleet.machines.len()));
            return Ok(ExitCode::SUCCESS);
        }
        (_, Cause::NeedsPerson) => "the fleet cannot settle without a person".into(),
        (_, Cause::Stopped) => "stopped before the fleet had settled".into(),
        (Goal::Settled(timeout), Cause::TimedOut) => {
            format!("the fleet has not settled in {}", format_duration(timeout))
        }
    };
    let more = problems.len().checked_sub(MOST_LINES).filter(|more| *more > 0);
    let more = more.map(|more| format!("and {more} more, which `vsictl status` shows"));
    let lines: Vec<String> =
        [headline].into_iter().chain(problems.iter().take(MOST_LINES).cloned()).chain(more).collect();
    anyhow::bail!(lines.join("\n"))
}
