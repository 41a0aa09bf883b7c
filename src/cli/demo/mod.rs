//! `vsictl demo`. See `docs/demo.md`.
//!
//! A [`Script`] is the manifests and an [`Incident`] what befalls them. The [`Director`] moves the clock and the mock,
//! the [`Cast`] remembers what the loop reported, and [`checks`] holds both against the mock's history.

mod cast;
mod checks;
mod clock;
mod consoles;
mod director;
mod incident;
mod kubelet;
mod outcome;
mod screen;
mod script;
mod summary;
#[cfg(test)]
mod tests;
mod wording;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context as _;
use clap::ValueHint;
use ibmcloud_provider::Clock as _;
use ibmcloud_provider::cloud::IbmCloud;
use mock_ibmcloud::MockCloud;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tracing::Level;
use tracing::subscriber::{NoSubscriber, set_default};

use self::cast::Cast;
use self::checks::Facts;
use self::clock::SteppedClock;
use self::consoles::Watched;
use self::director::Director;
use self::incident::Incident;
use self::kubelet::Kubelets;
use self::screen::Screen;
use self::script::Script;
use self::summary::Summary;
use super::args::{Format, Output};
use super::{output, spooled};
use crate::manifests::{Manifests, Sources};
use crate::spool;
use crate::standalone::{BootCheck, Goal, Loop, Reporter, State};

const EXAMPLES: &str = "\
Examples:
  vsictl demo
  vsictl demo --incident ignition-outage
  vsictl demo -f fleet.yaml -o json";

/// Watch the real loop handle an incident in a mock cloud; needs no account, cluster or network
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// What goes wrong
    #[arg(long, value_name = "NAME", default_value = "stuck-once")]
    incident: Incident,
    /// Rehearse with these manifests, but never their endpoints or API keys; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// The namespace of objects that name none [default: openshift-machine-api]
    #[arg(short = 'n', long, value_name = "NAME", requires = "paths")]
    namespace: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let own = (!self.paths.is_empty()).then(|| Sources::new(&self.paths, self.namespace.as_deref()).load());
        let own = own.transpose()?;
        own.iter().flat_map(|manifests| manifests.warnings.iter()).for_each(output::remark);

        // The log would tell the same story again, in other times. `-v` shows it.
        let _quiet = (!tracing::enabled!(Level::INFO)).then(|| set_default(NoSubscriber::new()));
        tokio::select! {
            biased;
            () = spooled::interruption()? => anyhow::bail!("the demo was interrupted"),
            code = self.show(own) => code,
        }
    }

    async fn show(&self, own: Option<Manifests>) -> anyhow::Result<ExitCode> {
        let format = self.output.format;
        let open_port = |cloud: &MockCloud| cloud.open_guest_port(0).ok();
        let summary = Summary::of(&rehearse(self.incident, own, open_port, &Screen::new(format)).await?);

        let text = match format {
            Format::Text => summary.text(output::wants_colour(&std::io::stdout())),
            Format::Json => serde_json::to_string_pretty(&summary)?,
        };
        // The summary is the result, so it waits for its reader.
        let (done, printed) = oneshot::channel();
        spool::OUT.send(move || drop(done.send(output::line(text))));
        printed.await??;
        summary.conclude()
    }
}

/// Plays `incident` to its end. `open_port` fails on a system that routes only 127.0.0.1, as macOS does.
async fn rehearse(
    incident: Incident,
    own: Option<Manifests>,
    open_port: impl FnOnce(&MockCloud) -> Option<u16>,
    screen: &Screen,
) -> anyhow::Result<Facts> {
    let dir = tempfile::Builder::new().prefix("vsictl-demo-").tempdir().context("cannot make a temporary directory")?;
    let clock = Arc::new(SteppedClock::new());
    let cloud = MockCloud::builder().clock(clock.for_mock()).start()?;
    let script = Script::new(incident, own, &cloud, dir.path())?;
    let cast = Arc::new(Mutex::new(Cast::new(incident, &script, cloud.clone())));

    let listener = cast.clone();
    let reporter: Reporter = Arc::new(move |report| listener.lock().hear(report));
    let (connector, state) = (Arc::new(Watched::new(IbmCloud::new(clock.clone())?)), dir.path().join("state"));
    let mut fleet =
        Loop::new(clock.clone(), connector.clone(), script.sources.clone(), State::claim(&state)?, reporter);
    // With these fixed, no manifest can lead anywhere but to the mock. The client uses no proxy for loopback.
    fleet.endpoints = Some(script.manifests.endpoints.clone());
    fleet.api_key = Some(cloud.api_key().into());
    fleet.boot_check = match incident {
        Incident::NameMismatch => BootCheck::Nodes,
        _ => open_port(&cloud).map_or(BootCheck::Nodes, BootCheck::Tcp),
    };
    if fleet.boot_check == BootCheck::Nodes {
        fleet.lookout = Some(Arc::new(Kubelets::new(cloud.clone(), cast.clone())));
    }
    let (boot_check, activity, start) = (fleet.boot_check.clone(), fleet.activity.clone(), clock.now());
    screen.introduce(incident, &script, &boot_check);

    let director =
        Director { incident, script: &script, cloud: &cloud, clock: &clock, cast: &cast, activity, connector, state };
    director.set_the_scene()?;
    let mut cues = Ok(Vec::new());
    fleet.run(Goal::Forever, async { cues = director.direct(screen).await }).await?;
    cloud.guest_port().context("a mock guest could not answer its boot check; try a higher `ulimit -n`")?;

    let players = cast.lock().players.clone();
    let (history, counts, end) = (cloud.history(), cloud.counts(), clock.now());
    Ok(Facts {
        incident,
        built_in: script.built_in,
        step: script.step(),
        boot_check,
        start,
        end,
        cues: cues?,
        players,
        history,
        counts,
    })
}
