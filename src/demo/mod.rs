//! Runs the real loop through an incident in a mock cloud. See `docs/demo.md`.
//!
//! `inputs` writes the manifests, and `incident` says what goes wrong. `driver` moves the clock and the mock, `tracker`
//! records what the loop reports, and `checks` compares that with the mock's history.

mod ca;
mod checks;
mod driver;
mod facts;
mod incident;
mod inputs;
mod kubelet;
pub mod mock_setup;
mod outcome;
mod rollout;
mod screen;
mod summary;
mod system;
#[cfg(test)]
mod tests;
mod tracker;
mod wording;

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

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
pub(crate) use self::system::routes_all_of_loopback;
use self::tracker::Tracker;
use crate::manifests::Manifests;
use crate::standalone::{BootCheck, Goal, Loop, Reporter, State};

/// Runs `incident` to its end. Unless the system [`routes_all_of_loopback`], no guest `can_be_probed`.
pub(crate) async fn run_incident(
    incident: Incident,
    own: Option<Manifests>,
    can_be_probed: bool,
    screen: &Screen,
) -> anyhow::Result<Facts> {
    system::allow_open_files();
    let dir = tempfile::Builder::new().prefix("vsictl-demo-").tempdir().context("cannot make a temporary directory")?;
    // It starts at the present, by which certificates and holds in manifests are judged. One that ran at a fixed multiple
    // of real time would turn a busy computer's hiccup into a missed deadline.
    let clock = Arc::new(ManualClock::new(Utc::now().trunc_subsecs(0)));
    let cloud = MockCloud::builder().clock(clock.for_mock()).start()?;
    // On any other port, a guest's address is this host itself.
    let probe_port = can_be_probed.then(|| cloud.ssh_port());
    let inputs = Inputs::new(incident, own, &cloud, probe_port, dir.path())?;
    let tracker = Arc::new(Mutex::new(Tracker::new(incident, &inputs, cloud.clone())));

    let listener = tracker.clone();
    let reporter: Reporter = Arc::new(move |report| listener.lock().on_report(report));
    let (connector, state) = (Arc::new(IbmCloud::new(clock.clone())?), dir.path().join("state"));
    let mut fleet =
        Loop::new(clock.clone(), connector.clone(), inputs.sources.clone(), State::claim(&state)?, reporter);
    // With these fixed, no manifest can lead anywhere but to the mock. The client uses no proxy for loopback.
    fleet.endpoints = Some(inputs.manifests.endpoints.clone());
    fleet.api_key = Some(cloud.api_key().into());
    fleet.options.settings.probe_ports = probe_port.into_iter().collect();
    fleet.boot_check = BootCheck::Auto;
    if incident == Incident::NameMismatch || !can_be_probed {
        fleet.boot_check = BootCheck::Nodes;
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
        is_loop_paused: Cell::new(false),
    };
    driver.prepare()?;
    let mut running = pin!(fleet.run(Goal::Forever, std::future::pending()));
    // It shares a task with the driver, so it is polled again as soon as the pause ends.
    let running = poll_fn(|cx| if driver.is_loop_paused.get() { Poll::Pending } else { running.as_mut().poll(cx) });
    let events = tokio::select! {
        biased;
        events = driver.run(screen) => events?,
        ending = running => anyhow::bail!("the loop has ended: {:?}", ending?.cause),
    };
    cloud.guest_port().context("a mock guest could not listen for the probe; try a higher `ulimit -n`")?;

    let machines = tracker.lock().machines.clone();
    let rollout = tracker.lock().rollout.clone();
    let (history, counts, end) = (cloud.history(), cloud.counts(), clock.now());
    Ok(Facts {
        incident,
        built_in: inputs.built_in,
        step: inputs.step(),
        boot_check,
        start,
        end,
        events,
        machines,
        rollout,
        history,
        counts,
    })
}
