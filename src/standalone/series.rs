//! The metrics that only a standalone fleet has. They are built from its state at each scrape.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Weak;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::fleet::set_of;
use super::state::Store;

#[derive(Debug)]
pub(super) struct Series {
    /// Weak, so that the state is released with the loop.
    pub store: Weak<Store>,
    pub state_dir: String,
}

impl Collector for Series {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Some(fleet) = self.store.upgrade().map(|store| store.fleet().clone()) else { return Ok(()) };
        let mut gauge = |name, help, series: Vec<(Vec<(&str, &str)>, usize)>| {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            series.into_iter().try_for_each(|(mut labels, value)| {
                labels.push(("state_dir", &self.state_dir));
                metric.encode_family(&labels)?.encode_gauge(&(value as u64))
            })
        };
        let outdated: Vec<_> =
            fleet.machines.iter().filter(|(_, machine)| !fleet.outdated(machine).is_empty()).collect();
        let series = outdated.iter().map(|(key, _)| (vec![("name", &*key.name), ("namespace", &key.namespace)], 1));
        let help = "1 for each Machine whose VSI is not what its set or its manifest would build now.";
        gauge("ibmcloud_provider_outdated", help, series.collect())?;

        let mut counts: BTreeMap<_, _> = fleet.sets.keys().map(|set| (set, 0)).collect();
        for set in outdated.iter().filter_map(|(_, machine)| set_of(machine)) {
            counts.get_mut(&set).into_iter().for_each(|count| *count += 1);
        }
        let series =
            counts.iter().map(|(set, count)| (vec![("machineset", &*set.name), ("namespace", &set.namespace)], *count));
        gauge("ibmcloud_provider_outdated_machines", "The outdated Machines of each set.", series.collect())?;

        let series = fleet.rollouts.iter().filter(|(_, rollout)| rollout.is_open()).map(|(set, rollout)| {
            let state = if rollout.halt.is_some() { "halted" } else { "rolling" };
            (vec![("machineset", &*set.name), ("namespace", &set.namespace), ("state", state)], 1)
        });
        gauge("ibmcloud_provider_rollout", "1 for each set whose rollout has not ended.", series.collect())
    }
}
