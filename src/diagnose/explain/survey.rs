//! A short look at every Machine and its Node. Only those that store no verdict are judged afresh.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use futures::future::join_all;
use ibmcloud_provider::Time;
use ibmcloud_provider::machine::Machine;
use tokio::sync::OnceCell;

use super::evidence::no_requests;
use super::live::{Live, within_time};
use super::report::Report;
use crate::diagnose::commands::Commands;
use crate::diagnose::inspector::{Inspector, VpcLocation, vsi_id};
use crate::diagnose::samples::Samples;
use crate::diagnose::source::{ClusterSource, Neighbours, Source, Target};
use crate::diagnose::stored_machine::{Manager, StoredMachine};

/// A listing this old will do, and the previews then share it.
const LISTING_AGE: Duration = Duration::from_secs(10);

/// Looks at one source, as often as wanted.
pub(crate) struct Survey<'a> {
    source: Box<dyn Source + 'a>,
    pub(super) commands: Commands,
    samples: Option<Samples>,
    flags: BTreeMap<String, String>,
    /// Started when the first Machine needs it, as it watches every Node.
    inspector: OnceCell<Inspector>,
}

/// The Machines at one moment.
pub(crate) struct Look {
    pub reports: Vec<Report>,
    /// What could not be seen.
    pub gaps: Vec<String>,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(
        target: &'a Target,
        samples: Option<Samples>,
        flags: BTreeMap<String, String>,
    ) -> anyhow::Result<Self> {
        Ok(Self::over(target.source()?, target, samples, flags))
    }

    /// The same for the source that `target` has given already.
    pub(crate) fn of_cluster(
        source: ClusterSource,
        target: &Target,
        samples: Option<Samples>,
        flags: BTreeMap<String, String>,
    ) -> Self {
        Self::over(Box::new(source), target, samples, flags)
    }

    fn over(
        source: Box<dyn Source + 'a>,
        target: &Target,
        samples: Option<Samples>,
        flags: BTreeMap<String, String>,
    ) -> Self {
        Self { source, commands: Commands::new(target), samples, flags, inspector: OnceCell::new() }
    }

    pub(crate) fn now(&self) -> Time {
        self.source.now()
    }

    /// Reports on the `wanted` Machines, without their clocks.
    pub(crate) async fn look(&self, wanted: impl Fn(&Machine) -> bool) -> anyhow::Result<Look> {
        self.look_among(wanted, &Neighbours::default()).await
    }

    /// Reports on every Machine.
    pub(super) async fn look_closely(&self) -> anyhow::Result<Look> {
        self.look_among(|_| true, &self.source.neighbours().await).await
    }

    async fn look_among(&self, wanted: impl Fn(&Machine) -> bool, neighbours: &Neighbours) -> anyhow::Result<Look> {
        let mut fleet = self.source.stored_fleet(self.samples.clone()).await?;
        fleet.retain(|stored| stored.machine.as_deref().is_some_and(&wanted));
        let mut gaps = fleet.first().map(|stored| stored.gaps.clone()).unwrap_or_default();
        let mut lives = HashMap::new();
        let is_in_cluster = |it: &&StoredMachine| it.manager != Manager::Standalone && it.unreadable.is_none();
        let in_cluster: Vec<&StoredMachine> = fleet.iter().filter(is_in_cluster).collect();
        if !in_cluster.is_empty() {
            let inspector = self.inspector.get_or_try_init(|| self.source.judge(&self.flags)).await?;
            lives = judge(inspector, &in_cluster, &mut gaps).await;
        }
        let (now, commands) = (self.now(), &self.commands);
        let report = |stored: StoredMachine| {
            let live = lives.remove(&stored.key.name).unwrap_or_default();
            Report::new(stored, *live, neighbours, commands, now)
        };
        let reports: Vec<Report> = fleet.into_iter().map(report).collect();
        gaps.extend(neighbours.gaps.iter().filter(|_| reports.iter().any(|it| !it.clocks.is_empty())).cloned());
        Ok(Look { reports, gaps })
    }
}

/// What can be seen of each Machine, by its name. They are of one namespace. A `Live` takes kilobytes, hence the box.
async fn judge(inspector: &Inspector, fleet: &[&StoredMachine], gaps: &mut Vec<String>) -> HashMap<String, Box<Live>> {
    let (mut lives, mut under_go, is_gathered) = (HashMap::new(), Vec::new(), inspector.is_offline);
    for (stored, machine) in fleet.iter().filter_map(|stored| Some((stored, stored.as_watched()?))) {
        let mut live = Box::new(Live { is_gathered, ..Live::default() });
        if stored.manager == Manager::OtherProvider {
            live.read_other_platform(inspector, &machine).await;
        } else {
            match inspector.guest_evidence(&machine, vsi_id(&machine).as_deref()).await {
                Ok(guest) => live.guest = Some(guest),
                Err(error) => live.gaps.push(format!("Nodes and CSRs: {error}.")),
            }
        }
        // A Machine that has joined needs none, and this provider has judged its own by what it could see.
        let needs_requests = !machine.has_joined() && stored.manager != Manager::Controller;
        let lacks_requests = needs_requests && live.guest.as_ref().is_some_and(|guest| guest.requests_forbidden);
        for gap in live.gaps.drain(..).chain(lacks_requests.then(|| no_requests(is_gathered))) {
            gaps.extend((!gaps.contains(&gap)).then_some(gap));
        }
        under_go.extend((stored.manager == Manager::GoProvider).then_some(machine));
        lives.insert(stored.key.name.clone(), live);
    }
    let locations = under_go.iter().map(|machine| VpcLocation::of(machine)).collect();
    let reached = if is_gathered { HashSet::new() } else { reach(inspector, locations, gaps).await };
    let with_cloud = |machine: &Machine| reached.contains(&VpcLocation::of(machine));
    under_go.sort_by_key(|machine| machine.key());
    for (machine, assessment) in under_go.iter().zip(inspector.assess_all_with(under_go.clone(), with_cloud).await) {
        let Some(live) = lives.get_mut(machine.name()) else { continue };
        let assessment = inspector.confirm_loss(assessment).await;
        live.assessment = Some(assessment).filter(|it| !it.is_offline || it.instance.is_some());
        if !machine.has_joined() {
            live.foresee_go(inspector, machine).await;
        }
    }
    if is_gathered && !under_go.is_empty() {
        gaps.push("The VSIs, their consoles and their ports: a must-gather has only what the Machines show.".into());
    }
    lives
}

/// The locations whose VSIs can be listed. Each is asked once, so that a cloud that is down costs one timeout.
async fn reach(inspector: &Inspector, locations: HashSet<VpcLocation>, gaps: &mut Vec<String>) -> HashSet<VpcLocation> {
    let list = async |location| {
        let (cloud, vpc_id) = inspector.vpc_client(location).await?;
        cloud.instances(&vpc_id, LISTING_AGE).await
    };
    let answers = join_all(locations.iter().map(|location| within_time(list(location)))).await;
    let mut reached = HashSet::new();
    for (location, answer) in locations.iter().zip(answers) {
        match answer.map_err(|cause| format!("The VSIs as they are now, as IBM Cloud could not be asked: {cause}.")) {
            Ok(_) => drop(reached.insert(location.clone())),
            Err(gap) if gaps.contains(&gap) => {}
            Err(gap) => gaps.push(gap),
        }
    }
    reached
}
