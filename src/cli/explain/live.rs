//! What can be seen of a Machine now. Each part may fail, and the explanation goes on without it.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use ibmcloud_provider::cloud::{CloudError, Instance};
use ibmcloud_provider::lifecycle::GuestEvidence;
use ibmcloud_provider::machine::names::annotation;
use ibmcloud_provider::machine::{Machine, Verdict};
use tokio::time::timeout;

use super::Args;
use super::dossier::{Dossier, Manager};
use super::report::time_in;
use crate::cli::inspect::go::Forecast;
use crate::cli::inspect::{Inspector, Look, Place, Source, vsi_id};
use crate::manifests::{API_KEY_VARIABLE, api_key_from_environment};

/// Whoever was paged should not sit through the retries of a cloud that is down.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Live {
    /// The cloud's answer for the VSI's id, where `None` is a 404.
    pub vsi: Option<Option<Instance>>,
    pub guest_evidence: Option<GuestEvidence>,
    pub look: Option<Look>,
    /// For a Machine that is booting, a look as at its deadline.
    pub at_deadline: Option<Look>,
    pub go: Option<Forecast>,
    pub gaps: Vec<String>,
}

impl Live {
    pub(super) async fn gather(args: &Args, source: &Source, dossier: &Dossier) -> Self {
        let mut live = Self::default();
        let Some(machine) = &dossier.machine else { return live };
        let standalone = dossier.manager == Manager::Standalone;
        if standalone && args.target.paths.is_empty() && api_key_from_environment().is_none() {
            let gap = format!("The VSI as it is now: IBM Cloud was not asked, without -f or {API_KEY_VARIABLE}.");
            live.gaps.push(gap);
            return live;
        }
        let boot_check = args.boot_check.clone().unwrap_or_default();
        let inspector = args.settings.settings().and_then(|given| args.target.inspector(source, &boot_check, given));
        // Under another boot check than the loop's, a stuck machine could pass for one that has joined.
        let may_judge = dossier.unreadable.is_none() && (!standalone || args.boot_check.is_some());
        match inspector {
            Ok(inspector) => live.see(&inspector, machine, dossier, may_judge).await,
            Err(error) => live.gaps.push(format!("The VSI as it is now: {error:#}")),
        }
        live
    }

    async fn see(&mut self, inspector: &Inspector, machine: &Machine, dossier: &Dossier, may_judge: bool) {
        let id = vsi_id(machine);
        let (vsi, guest_evidence) = tokio::join!(
            timeout(PATIENCE, read_vsi(inspector, machine, id.as_deref())),
            inspector.guest_evidence(machine, id.as_deref())
        );
        match guest_evidence {
            Ok(guest_evidence) => self.guest_evidence = Some(guest_evidence),
            Err(error) => self.gaps.push(format!("The signs of boot as they are now: {error}.")),
        }
        match vsi
            .map_err(|_| "IBM Cloud has not answered in time".into())
            .and_then(|read| read.map_err(|e| e.to_string()))
        {
            Ok(vsi) => {
                self.vsi = id.map(|_| vsi);
                if may_judge && timeout(PATIENCE, self.judge(inspector, machine, dossier)).await.is_err() {
                    self.gaps.push("What a pass would do: it has not come to an end in time.".into());
                }
            }
            Err(cause) => self.gaps.push(format!("The VSI as it is now, as IBM Cloud could not be asked: {cause}.")),
        }
        if dossier.manager == Manager::GoProvider {
            self.go = Some(Forecast::of(&inspector.host, machine, self.vsi.as_ref().and_then(Option::as_ref)).await);
        }
    }

    async fn judge(&mut self, inspector: &Inspector, machine: &Machine, dossier: &Dossier) {
        let mut machine = Arc::new(machine.clone());
        if let Some(record) = dossier.watched_record.clone().filter(|_| dossier.manager == Manager::GoProvider) {
            Arc::make_mut(&mut machine).metadata.annotations.insert(annotation::RECORD.into(), record);
        }
        let look = self.look.insert(inspector.look(&machine).await);
        let deadline = time_in(&look.finding()).filter(|_| look.after.verdict() == Some(Verdict::Booting));
        if let Some(left) = deadline.and_then(|deadline| (deadline - Utc::now()).to_std().ok()) {
            // The message has whole seconds.
            let engine = inspector.future_engine(left + Duration::from_secs(2));
            self.at_deadline = Some(Look::take(&engine, &inspector.host, &machine).await);
        }
    }
}

/// Without an id this only finds out whether the cloud answers.
async fn read_vsi(inspector: &Inspector, machine: &Machine, id: Option<&str>) -> Result<Option<Instance>, CloudError> {
    let place = Place::of(machine);
    let Some(id) = id else { return inspector.cloud(&place).await?.account().await.map(|_| None) };
    let (cloud, vpc_id) = inspector.visit(&place).await?;
    let found = cloud.instance(&vpc_id, id, Duration::ZERO).await?;
    let user_data = inspector.host.user_data(machine).await.and_then(Result::ok).unwrap_or_default();
    Ok(found.map(|vsi| vsi.without_user_data(&user_data)))
}
