//! Which VSI is a Machine's, and how the Machine comes to show it.

use chrono::TimeDelta;

use crate::cloud::{CloudError, ErrorKind, Instance};
use crate::machine::names::{annotation, label};
use crate::machine::{
    Address, Claim, Location, Machine, Problem, ProviderId, ProviderSpec, Record, RecordedVsi, SpecReading, Tagging,
};

/// Whether the VSI that was read by the claimed id is indeed the Machine's.
pub(crate) fn check(claim: &Claim, machine: &Machine, vpc_id: &str, vsi: &Instance) -> Result<(), CloudError> {
    let mismatch = if vsi.vpc_id != vpc_id {
        "is in another VPC than the Machine's".into()
    } else if !claim.confirmed && vsi.name != machine.name() {
        format!("is called {}", vsi.name)
    } else {
        return Ok(());
    };
    let message = format!(
        "the Machine names VSI {}, which {mismatch} and is left alone. \
         If this Machine is a copy of another, remove its spec.providerID",
        vsi.id
    );
    Err(CloudError::new(ErrorKind::NeedsPerson, message))
}

/// Refuses a spec in which any of `problems` is found.
pub(crate) fn refuse(problems: &[Problem]) -> Result<(), CloudError> {
    match problems {
        [] => Ok(()),
        _ => Err(CloudError::new(ErrorKind::FixSpec, format!("invalid providerSpec: {}", Problem::join(problems)))),
    }
}

/// Refuses a spec that does not even say where to look for a VSI.
pub(crate) fn locatable(reading: &SpecReading) -> Result<(), CloudError> {
    let locates = |field: &str| ["", "region", "vpc", "resourceGroup", "networkResourceGroup"].contains(&field);
    if reading.problems.iter().any(|problem| locates(&problem.field)) { refuse(&reading.problems) } else { Ok(()) }
}

/// How a VSI came to be a Machine's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// We created it.
    Created,
    /// The Go provider created it, or we did and the record is lost.
    TakenOver,
    /// This Machine is not known to have created it.
    Adopted,
}

/// Records `vsi` as the Machine's. What was noted of an earlier VSI goes, apart from signs of boot, which carry their id.
pub(crate) fn remember(
    record: &mut Record,
    vsi: &Instance,
    location: Location,
    origin: Origin,
    reading: &SpecReading,
    skew: TimeDelta,
) {
    if record.vsi.as_ref().is_some_and(|earlier| earlier.id != vsi.id) {
        *record = Record {
            creating: record.creating.take(),
            user_data: record.user_data.take(),
            boot: record.boot.take(),
            ..record.take_lasting()
        };
    }
    match &mut record.replacement {
        Some(replacement) if replacement.old_vsi == vsi.id => replacement.old_gone_at = None,
        Some(replacement) => replacement.finding = None,
        None => {}
    }
    if record.vsi.is_none() && origin == Origin::Created {
        // Nobody else can have tagged a new VSI, which saves asking.
        record.tags = Tagging { owned: super::tagging::wanted(&reading.spec), ..Tagging::default() };
    }
    let recorded = record.vsi.get_or_insert_with(|| RecordedVsi {
        id: vsi.id.clone(),
        location: location.clone(),
        created_at: vsi.created_at,
        clock_ahead_seconds: skew.as_seconds_f64().ceil() as u32,
        adopted: origin == Origin::Adopted,
        ran: false,
        deadline: None,
        held_until: None,
        built_from: Default::default(),
        image: None,
    });
    recorded.location = location;
    recorded.created_at = vsi.created_at;
    recorded.ran |= vsi.shows_that_it_ran();
    if recorded.adopted && vsi.image.is_some() {
        recorded.image.clone_from(&vsi.image);
    }
    if recorded.built_from.is_empty() && reading.problems.is_empty() {
        recorded.built_from = reading.spec.fixed_fields();
    }
    record.missing_since = None;
}

/// Shows the VSI's status in the annotation that `oc get machines` prints.
pub(crate) fn annotate_state(machine: &mut Machine, vsi: &Instance) {
    machine.metadata.annotations.insert(annotation::INSTANCE_STATE.into(), vsi.status.to_string());
}

/// Shows the VSI's id and status in the Machine's status.
pub(crate) fn show_state(machine: &mut Machine, vsi: &Instance) {
    machine.status.provider_status.instance_id = Some(vsi.id.clone());
    machine.status.provider_status.instance_state = Some(vsi.status.to_string());
}

/// Gives the Machine the providerID, labels and addresses by which the rest of the cluster matches it to a Node.
pub(crate) fn publish(machine: &mut Machine, vsi: &Instance, account: &str, region: &str, node_domain: Option<&str>) {
    show_state(machine, vsi);
    annotate_state(machine, vsi);
    if ProviderId::instance_in(machine.spec.provider_id.as_deref()) != Some(&vsi.id) {
        let cluster = machine.metadata.label(label::CLUSTER).unwrap_or_default();
        machine.spec.provider_id = Some(ProviderId { account, cluster, instance: &vsi.id }.to_string());
    }
    for (key, value) in [(label::REGION, region), (label::ZONE, &vsi.zone), (label::INSTANCE_TYPE, &vsi.profile)] {
        machine.metadata.labels.insert(key.into(), value.into());
    }
    let address = |kind: &str, address| Address { kind: kind.into(), address };
    let names = dns_names(machine, node_domain).into_iter().map(|name| address("InternalDNS", name));
    machine.status.addresses = match vsi.address {
        Some(ip) => names.chain([address("InternalIP", ip.to_string())]).collect(),
        None => Vec::new(),
    };
}

/// Labels a spot Machine, for OpenShift's health check, and its Node. A label that someone else has set stays.
pub(crate) fn label_spot(machine: &mut Machine, record: &mut Record, vsi: &Instance, spec: &ProviderSpec) {
    let was_labelled = record.interruptible;
    record.interruptible = vsi.spot && (spec.is_spot() || was_labelled);
    if record.interruptible {
        machine.metadata.labels.insert(label::INTERRUPTIBLE.into(), String::new());
        machine.spec.set_node_label(label::INTERRUPTIBLE, Some(""));
    } else if was_labelled {
        machine.metadata.labels.remove(label::INTERRUPTIBLE);
        machine.spec.set_node_label(label::INTERRUPTIBLE, None);
    }
}

/// The Node names that the approver will accept for this Machine.
pub(crate) fn dns_names(machine: &Machine, node_domain: Option<&str>) -> Vec<String> {
    let name = machine.name();
    [name.to_owned()].into_iter().chain(node_domain.map(|domain| format!("{name}.{domain}"))).collect()
}
