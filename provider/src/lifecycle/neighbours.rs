//! The guests that tell a silent guest from a blocked way to it: those in the same subnet and security groups.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt as _;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;

use super::host::Host;
use super::probes::Target;
use crate::Monotonic;
use crate::machine::{Machine, Record};

/// How many are tried.
const TRIED: usize = 3;
/// While the way is blocked, every overdue Machine asks. An old "no" will do for them, as it deletes nothing.
const BLOCKED_MEMORY: Duration = Duration::from_secs(10);

/// What decides whether this host can reach a VSI.
#[derive(PartialEq, Eq, Hash)]
struct Network {
    vpc_id: String,
    subnet: String,
    security_groups: Option<String>,
}

impl Network {
    fn of(record: &Record) -> Option<Self> {
        let vsi = record.vsi.as_ref()?;
        let field = |name: &str| vsi.built_from.get(&format!("primaryNetworkInterface.{name}")).cloned();
        Some(Self { vpc_id: vsi.vpc_id().into(), subnet: field("subnet")?, security_groups: field("securityGroups") })
    }
}

#[derive(Default)]
pub(super) struct Neighbours {
    blocked: Mutex<HashMap<Network, Monotonic>>,
}

impl Neighbours {
    /// Whether `reaches` holds for a neighbour of `machine`. It is given that neighbour, and its VSI with `ports`.
    pub(super) async fn any<F: Future<Output = bool>>(
        &self,
        host: &dyn Host,
        machine: &Machine,
        ports: &[u16],
        now: Monotonic,
        reaches: impl Fn(Arc<Machine>, Target) -> F,
    ) -> bool {
        let Some(network) = machine.record().ok().as_ref().and_then(Network::of) else { return false };
        if self.blocked.lock().get(&network).is_some_and(|since| now.since(*since) < BLOCKED_MEMORY) {
            return false;
        }
        let others = host.machines().await.unwrap_or_default().into_iter().filter(|other| other.key() != machine.key());
        let mut tries: FuturesUnordered<F> =
            likeliest(others, &network, ports).into_iter().map(|(other, target)| reaches(other, target)).collect();
        while let Some(reached) = tries.next().await {
            if reached {
                return true;
            }
        }
        self.blocked.lock().insert(network, now);
        false
    }
}

/// The running guests in `network`, and of those the first that were last known to answer or refuse.
fn likeliest(
    machines: impl Iterator<Item = Arc<Machine>>,
    network: &Network,
    ports: &[u16],
) -> Vec<(Arc<Machine>, Target)> {
    let neighbour = |machine: Arc<Machine>| {
        let (record, shown) = (machine.record().ok()?, &machine.status.provider_status);
        let runs = shown.instance_state.as_deref() == Some("running") && !machine.is_deleting();
        let address = machine.status.internal_ip()?.parse().ok()?;
        let target = Target { vsi: shown.instance_id.clone()?, address, ports: ports.into() };
        let odds = (record.probe.shows_reach(), machine.has_joined_by(&record));
        (runs && Network::of(&record)? == *network).then_some((odds, machine, target))
    };
    let mut found: Vec<_> = machines.filter_map(neighbour).collect();
    found.sort_by_key(|(odds, ..)| Reverse(*odds));
    found.into_iter().take(TRIED).map(|(_, machine, target)| (machine, target)).collect()
}
