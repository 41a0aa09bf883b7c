//! Whether the watcher can see, for the kubelet's probes and for an alert.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use ibmcloud_provider::machine::{Machine, MachineKey};
use parking_lot::Mutex;

use crate::diagnose::assessment::Assessment;
use crate::diagnose::inspector::vsi_id;
use crate::metrics::{BindAddress, Server, WatchGauges};
use crate::output::{self, spooled};

/// What came of the last try at reading a Machine's VSI.
enum Look {
    Pending,
    Answered,
    Failed(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Sight {
    Starting,
    Ready,
    Blind(String),
}

#[derive(Default)]
struct State {
    has_begun: bool,
    /// What keeps it from starting, or from following the cluster.
    obstacle: Option<String>,
    /// Only for Machines whose verdict takes a VSI.
    looks: BTreeMap<MachineKey, Look>,
}

impl State {
    /// One VSI that can be read is enough: the others' verdicts are still worth having.
    fn sight(&self) -> Sight {
        let any = |wanted: fn(&Look) -> bool| self.looks.values().any(wanted);
        let failure = || self.looks.values().find_map(|it| if let Look::Failed(why) = it { Some(why) } else { None });
        match &self.obstacle {
            Some(why) => Sight::Blind(why.clone()),
            None if any(|look| matches!(look, Look::Answered)) => Sight::Ready,
            None if !self.has_begun || any(|look| matches!(look, Look::Pending)) => Sight::Starting,
            None => failure().map_or(Sight::Ready, |why| Sight::Blind(format!("no VSI can be read: {why}"))),
        }
    }
}

pub(super) struct Readiness {
    state: Mutex<State>,
    gauges: WatchGauges,
}

impl Readiness {
    pub(super) fn new(gauges: WatchGauges) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), gauges })
    }

    /// `/healthz` passes for as long as the thread that does the work answers. A restart cures nothing else.
    pub(super) async fn serve(self: &Arc<Self>, address: &BindAddress) -> anyhow::Result<Option<Server>> {
        let readiness = self.clone();
        let ready = async move || match readiness.state.lock().sight() {
            Sight::Ready => (StatusCode::OK, "ok".into()),
            Sight::Starting => (StatusCode::SERVICE_UNAVAILABLE, "starting".into()),
            Sight::Blind(why) => (StatusCode::SERVICE_UNAVAILABLE, output::clean(why)),
        };
        Server::start("probes", address, Router::new().route("/healthz", get("ok")).route("/readyz", get(ready))).await
    }

    pub(super) fn set_obstacle(&self, obstacle: Option<String>) {
        self.change(|state| state.obstacle = obstacle);
    }

    pub(super) fn begin(&self, machines: &[Arc<Machine>]) {
        let looks = machines.iter().map(|machine| (machine.key(), Look::Pending)).collect();
        self.change(|state| *state = State { has_begun: true, obstacle: None, looks });
    }

    pub(super) fn note(&self, stored: &Machine, assessment: &Assessment) {
        let look = match (&assessment.instance, &assessment.inconclusive) {
            (Some(_), _) => Look::Answered,
            (None, Some(why)) if vsi_id(stored).is_some() => Look::Failed(why.clone()),
            (None, _) => return self.forget(&stored.key()),
        };
        self.change(|state| _ = state.looks.insert(stored.key(), look));
    }

    pub(super) fn forget(&self, key: &MachineKey) {
        self.change(|state| _ = state.looks.remove(key));
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        let (before, had_obstacle) = (state.sight(), state.obstacle.clone());
        change(&mut state);
        let after = state.sight();
        let unread = state.looks.values().filter(|look| !matches!(look, Look::Answered)).count();
        self.gauges.unread_vsis.set(unread.try_into().unwrap_or(i64::MAX));
        self.gauges.ready.set((after == Sight::Ready).into());
        match (before, after) {
            // Each failed call to IBM Cloud has its own trace id, which is no news.
            (Sight::Blind(_), Sight::Blind(_)) if had_obstacle == state.obstacle => {}
            (_, Sight::Blind(why)) => spooled::warning(format_args!("not ready, and trying again: {why}")),
            (Sight::Blind(_), Sight::Ready) => spooled::note("ready again"),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeing<const N: usize>(looks: [Look; N]) -> State {
        let key = |n: usize| MachineKey { namespace: "ns".into(), name: n.to_string() };
        State { has_begun: true, obstacle: None, looks: (0..).map(key).zip(looks).collect() }
    }

    #[test]
    fn it_is_ready_once_it_has_read_a_vsi_or_has_none_to_read() {
        let failed = || Look::Failed("denied".into());
        assert_eq!(State::default().sight(), Sight::Starting);
        assert_eq!(seeing([failed(), Look::Pending]).sight(), Sight::Starting);
        assert_eq!(seeing([]).sight(), Sight::Ready);
        assert_eq!(seeing([failed(), Look::Answered]).sight(), Sight::Ready);
        assert!(matches!(seeing([failed()]).sight(), Sight::Blind(_)));
        let cut_off = State { obstacle: Some("no answer".into()), ..seeing([Look::Answered]) };
        assert_eq!(cut_off.sight(), Sight::Blind("no answer".into()));
    }
}
