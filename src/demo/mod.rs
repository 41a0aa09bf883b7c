//! Runs the real loop through an incident in a mock cloud. See `docs/demo.md`.
//!
//! `inputs` writes the manifests, and `incident` says what goes wrong. `driver` moves the clock and the mock, `tracker`
//! records what the loop reports, and `checks` compares that with the mock's history.

mod checks;
mod driver;
mod facts;
mod incident;
mod inputs;
mod kubelet;
pub mod mock_setup;
mod outcome;
mod screen;
mod summary;
#[cfg(test)]
mod tests;
mod tracker;
mod wording;

use std::sync::Arc;

use anyhow::Context as _;
use chrono::{SubsecRound as _, Utc};
use ibmcloud_provider::Clock as _;
use ibmcloud_provider::cloud::IbmCloud;
use ibmcloud_provider::testkit::ManualClock;
use mock_ibmcloud::MockCloud;
use parking_lot::Mutex;

use self::driver::Driver;
use self::facts::Facts;
pub(crate) use self::incident::Incident;
use self::inputs::Inputs;
use self::kubelet::Kubelets;
pub(crate) use self::screen::Screen;
pub(crate) use self::summary::Summary;
use self::tracker::Tracker;
use crate::manifests::Manifests;
use crate::standalone::{BootCheck, Goal, Loop, Reporter, State};

/// Runs `incident` to its end. `open_port` fails on a system that routes only 127.0.0.1, as macOS does.
pub(crate) async fn run_incident(
    incident: Incident,
    own: Option<Manifests>,
    open_port: impl FnOnce(&MockCloud) -> Option<u16>,
    screen: &Screen,
) -> anyhow::Result<Facts> {
    let dir = tempfile::Builder::new().prefix("vsictl-demo-").tempdir().context("cannot make a temporary directory")?;
    // It starts at the present, by which certificates and holds in manifests are judged. One that ran at a fixed multiple
    // of real time would turn a busy computer's hiccup into a missed deadline.
    let clock = Arc::new(ManualClock::new(Utc::now().trunc_subsecs(0)));
    let cloud = MockCloud::builder().clock(clock.for_mock()).start()?;
    let inputs = Inputs::new(incident, own, &cloud, dir.path())?;
    let tracker = Arc::new(Mutex::new(Tracker::new(incident, &inputs, cloud.clone())));

    let listener = tracker.clone();
    let reporter: Reporter = Arc::new(move |report| listener.lock().on_report(report));
    let (connector, state) = (Arc::new(IbmCloud::new(clock.clone())?), dir.path().join("state"));
    let mut fleet =
        Loop::new(clock.clone(), connector.clone(), inputs.sources.clone(), State::claim(&state)?, reporter);
    // With these fixed, no manifest can lead anywhere but to the mock. The client uses no proxy for loopback.
    fleet.endpoints = Some(inputs.manifests.endpoints.clone());
    fleet.api_key = Some(cloud.api_key().into());
    fleet.boot_check = match incident {
        Incident::NameMismatch => BootCheck::Nodes,
        _ => open_port(&cloud).map_or(BootCheck::Nodes, BootCheck::Tcp),
    };
    if fleet.boot_check == BootCheck::Nodes {
        fleet.node_source = Some(Arc::new(Kubelets::new(cloud.clone(), tracker.clone())));
    }
    let (boot_check, activity, start) = (fleet.boot_check.clone(), fleet.activity.clone(), clock.now());
    screen.introduce(incident, &inputs, &boot_check);

    let driver = Driver {
        incident,
        inputs: &inputs,
        cloud: &cloud,
        clock: &clock,
        tracker: &tracker,
        activity,
        connector,
        state,
    };
    driver.prepare()?;
    let mut events = Ok(Vec::new());
    fleet.run(Goal::Forever, async { events = driver.run(screen).await }).await?;
    cloud.guest_port().context("a mock guest could not answer its boot check; try a higher `ulimit -n`")?;

    let machines = tracker.lock().machines.clone();
    let (history, counts, end) = (cloud.history(), cloud.counts(), clock.now());
    Ok(Facts {
        incident,
        built_in: inputs.built_in,
        step: inputs.step(),
        boot_check,
        start,
        end,
        events: events?,
        machines,
        history,
        counts,
    })
}
