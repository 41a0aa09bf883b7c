//! What can be seen of a Machine now. Each part may fail, and the explanation goes on without it.

use std::collections::BTreeMap;
use std::time::Duration;

use ibmcloud_provider::cloud::{CloudError, Instance};
use ibmcloud_provider::lifecycle::GuestEvidence;
use ibmcloud_provider::machine::{Machine, Settings, Verdict};
use tokio::time::timeout;

use super::advice::ends_at;
use crate::diagnose::assessment::Assessment;
use crate::diagnose::go::Forecast;
use crate::diagnose::inspector::{Inspector, VpcLocation, vsi_id};
use crate::diagnose::other_platform::{self, Finding};
use crate::diagnose::source::{Source, Target};
use crate::diagnose::stored_machine::{Manager, StoredMachine};
use crate::manifests::{API_KEY_VARIABLE, api_key_from_environment};

/// Someone who was paged should not wait out the retries against a cloud that is down.
const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Live {
    /// The cloud's answer for the VSI's id, where `None` is a 404.
    pub vsi: Option<Option<Instance>>,
    pub guest: Option<GuestEvidence>,
    pub assessment: Option<Assessment>,
    /// For a Machine that is booting, the assessment as at its deadline.
    pub at_deadline: Option<Assessment>,
    pub go: Option<Forecast>,
    pub other_platform: Option<Finding>,
    /// All is from a must-gather.
    pub is_gathered: bool,
    pub gaps: Vec<String>,
}

impl Live {
    pub(super) async fn gather(
        target: &Target,
        source: &dyn Source,
        stored: &StoredMachine,
        flags: &BTreeMap<String, String>,
    ) -> Self {
        let mut live = Self { is_gathered: !source.is_live(), ..Self::default() };
        let Some(machine) = &stored.machine else { return live };
        let standalone = stored.manager == Manager::Standalone;
        if standalone && target.paths.is_empty() && api_key_from_environment().is_none() {
            let gap = format!("The VSI as it is now: IBM Cloud was not asked, without -f or {API_KEY_VARIABLE}.");
            live.gaps.push(gap);
            return live;
        }
        match source.judge(flags).await {
            Ok(judge) if stored.manager == Manager::OtherProvider => live.read_other_platform(&judge, machine).await,
            Ok(judge) => live.read(&judge, machine, stored, stored.unreadable.is_none()).await,
            Err(why) => match source.inspector(Settings::default()) {
                Ok(inspector) => {
                    live.gaps.push(format!("What a pass would do: {why:#}"));
                    live.read(&inspector, machine, stored, false).await;
                }
                Err(error) => live.gaps.push(format!("The VSI as it is now: {error:#}")),
            },
        }
        live
    }

    async fn read(&mut self, inspector: &Inspector, machine: &Machine, stored: &StoredMachine, may_judge: bool) {
        let id = vsi_id(machine);
        let ask = async {
            match self.is_gathered {
                true => {
                    Err("The VSI, its console and its ports: a must-gather has only what the Machine shows.".into())
                }
                false => within_time(read_vsi(inspector, machine, id.as_deref()))
                    .await
                    .map_err(|cause| format!("The VSI as it is now, as IBM Cloud could not be asked: {cause}.")),
            }
        };
        let (vsi, guest) = tokio::join!(ask, inspector.guest_evidence(machine, id.as_deref()));
        match guest {
            Ok(guest) => self.guest = Some(guest),
            Err(error) => self.gaps.push(format!("The signs of boot as they are now: {error}.")),
        }
        let is_under_go = stored.manager == Manager::GoProvider;
        match vsi {
            Ok(vsi) => {
                self.vsi = id.map(|_| vsi);
                if may_judge && timeout(TIMEOUT, self.judge(inspector, stored)).await.is_err() {
                    self.gaps.push("What a pass would do: it has not come to an end in time.".into());
                }
            }
            Err(gap) => {
                self.gaps.push(gap);
                // This provider's own Machines have a stored verdict, which rests on more.
                if let Some(machine) = stored.as_watched().filter(|_| may_judge && is_under_go) {
                    let assessment = inspector.assess_with(&machine, false).await;
                    self.assessment = assessment.instance.is_some().then_some(assessment);
                }
            }
        }
        if is_under_go {
            self.foresee_go(inspector, machine).await;
        }
    }

    pub(super) async fn foresee_go(&mut self, inspector: &Inspector, machine: &Machine) {
        self.go = Some(match &self.assessment {
            Some(assessment) => Forecast::after(&inspector.host, machine, assessment).await,
            None => Forecast::of(&inspector.host, machine, self.vsi.as_ref().and_then(Option::as_ref)).await,
        });
    }

    pub(super) async fn read_other_platform(&mut self, inspector: &Inspector, machine: &Machine) {
        let guest = other_platform::guest(inspector, machine).await;
        self.other_platform = Some(Finding::judge(inspector, machine, &guest));
        self.guest = guest.map_err(|error| self.gaps.push(format!("Nodes and CSRs: {error}."))).ok();
    }

    async fn judge(&mut self, inspector: &Inspector, stored: &StoredMachine) {
        let Some(machine) = stored.as_watched() else { return };
        let mut assessment = inspector.assess(&machine).await;
        if stored.manager == Manager::GoProvider {
            assessment = inspector.confirm_loss(assessment).await;
        }
        let assessment = self.assessment.insert(assessment);
        let deadline = ends_at(&assessment.machine).filter(|_| assessment.machine.verdict() == Some(Verdict::Booting));
        if let Some(left) = deadline.and_then(|deadline| (deadline - inspector.clock.now()).to_std().ok()) {
            // A little later, as the cloud's clock must have passed it too.
            let engine = inspector.future_engine(left + Duration::from_secs(2));
            self.at_deadline = Some(Assessment::of(&engine, &inspector.host, &machine).await);
        }
    }
}

/// The cloud's answer, or why there is none.
pub(super) async fn within_time<T>(read: impl Future<Output = Result<T, CloudError>>) -> Result<T, String> {
    timeout(TIMEOUT, read).await.map_err(|_| "IBM Cloud has not answered in time")?.map_err(|error| error.to_string())
}

/// Without an id this only finds out whether the cloud answers.
async fn read_vsi(inspector: &Inspector, machine: &Machine, id: Option<&str>) -> Result<Option<Instance>, CloudError> {
    let location = VpcLocation::of(machine);
    let Some(id) = id else { return inspector.cloud(&location).await?.account().await.map(|_| None) };
    let (cloud, vpc_id) = inspector.vpc_client(&location).await?;
    let found = cloud.instance(&vpc_id, id, Duration::ZERO).await?;
    let user_data = inspector.host.user_data(machine).await.and_then(Result::ok).unwrap_or_default();
    Ok(found.map(|vsi| vsi.without_user_data(&user_data)))
}
