//! The pass's own looks at a guest: the probe, its neighbours and its console.

use std::hash::{BuildHasher as _, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret as _;

use super::Pass;
use crate::boot::UserData;
use crate::cloud::CloudError;
use crate::lifecycle::console::Request;
use crate::lifecycle::facts::Wish;
use crate::lifecycle::probes::Target;
use crate::lifecycle::{Cohort, GuestQuery, Joining, Probe};
use crate::machine::{Location, Machine};
use crate::{Monotonic, Time};

/// Each write wakes another pass, which need not probe again.
const PROBE_PAUSE: Duration = Duration::from_secs(2);

impl Pass<'_> {
    /// A guest can answer at any time, to a probe in the background or as another Machine's neighbour.
    pub(super) fn collect_answers(&mut self) {
        let Some(probes) = &self.engine.probes else { return };
        let spoken = probes.spoken(&self.machine.key());
        if spoken != self.facts.spoken {
            // The console may have shown by now that the guest got no config.
            (self.facts.spoken, self.facts.console) = (spoken, None);
        }
    }

    pub(super) async fn probe(&mut self, target: &Target, fresh: bool, now: Monotonic) {
        let (key, pause) = (self.machine.key(), PROBE_PAUSE.min(self.engine.options.poll_interval));
        let result = match &self.engine.probes {
            Some(probes) if fresh => probes.fresh(&key, target, now).await,
            Some(probes) => probes.recent(&key, target, pause, self.is_preview, now).await,
            None => None,
        };
        (self.facts.probe, self.facts.console) = (Some((fresh, result)), None);
    }

    pub(super) async fn try_neighbours(&mut self, ports: &[u16], now: Monotonic) {
        let reaches = |neighbour, target| self.reaches(neighbour, target);
        let reached = self.engine.neighbours.any(self.host, &self.machine, ports, now, reaches).await;
        self.facts.neighbour_reached = Some(reached);
        if reached {
            // The way may have opened only now.
            self.facts.forget_signs();
        }
    }

    /// Tries a neighbour in the way that a join is found, and on no port that its own settings leave out.
    async fn reaches(&self, neighbour: Arc<Machine>, mut target: Target) -> bool {
        let (options, metadata) = (&self.engine.options, &neighbour.metadata);
        if options.joining == Joining::Probe {
            let ids = [target.vsi.as_str()];
            let guest = self.host.guest_evidence(&GuestQuery::new(&neighbour, &ids, Some(target.address), true)).await;
            return guest.is_ok_and(|guest| matches!(guest.probe, Some(Probe::Passed | Probe::Failed(_))));
        }
        let of_set = match neighbour.set_name() {
            Some(set) => self.host.set_annotations(&metadata.namespace, set).await,
            None => Ok(Default::default()),
        };
        let (Some(probes), Ok(of_set)) = (&self.engine.probes, of_set) else { return false };
        let (settings, _) = options.settings.overridden_by(&[&of_set, &metadata.annotations]);
        target.ports.retain(|port| settings.probe_ports.contains(port));
        probes.try_neighbour(&neighbour, &target).await.is_ok_and(|answers| answers.shows_reach())
    }

    pub(super) async fn look_at_console(&mut self, id: &str, wish: Wish) {
        let (consoles, key) = (&self.engine.consoles, self.machine.key());
        match wish {
            Wish::Listen { location, created_at, is_running } if consoles.is_due(&key, id, is_running) => {
                // The read of the VSI fails in the same way, and says so.
                let _ = self.listen(&location, id, created_at, is_running).await;
            }
            Wish::HangUp => consoles.hang_up(&key),
            Wish::Listen { .. } | Wish::AsItIs => {}
        }
        self.facts.console = Some(consoles.peek(&key, id));
    }

    async fn listen(&self, at: &Location, id: &str, created_at: Time, is_running: bool) -> Result<(), CloudError> {
        let (access, user_data) = (self.access(at).await?, self.user_data_to_hide().await);
        let credential = (&access.namespace, access.api_key.expose_secret());
        let credential = BuildHasherDefault::<DefaultHasher>::default().hash_one(credential);
        let source = UserData::read(user_data.expose_secret(), created_at).source;
        let (cloud, cohort) =
            (self.engine.connector.connect(&access)?, Cohort::of(&self.machine, &self.reading.spec, source));
        let request = Request { cloud, credential, vsi: id.into(), created_at, is_running, cohort, user_data };
        self.engine.consoles.open(&self.machine.key(), request);
        Ok(())
    }
}
