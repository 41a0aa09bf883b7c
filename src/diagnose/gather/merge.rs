//! Makes one gather of the chosen roots, and says what it lacks.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use anyhow::{Context as _, anyhow};
use ibmcloud_provider::machine::Machine;
use ibmcloud_provider::stamp;

use super::choose::choose;
use super::collect::{Collector, Root, Skipped};
use super::guests::Doubt;
use super::history::History;
use super::layout::Kind;
use super::object::Object;
use super::{Gather, log};
use crate::cluster::{Parsed, RecordedEvent, Unreadable, short_name};
use crate::controller::LEASE;
use crate::output::first_few;

const WHAT_TO_GATHER: &str = "Run `oc adm must-gather`, or both `oc adm inspect --dest-dir=gather \
    clusteroperator/machine-api` and `oc adm inspect --dest-dir=gather nodes,csr`";

/// `cut` is why an archive was not read to its end.
pub(super) fn merge(mut found: Collector<'_>, cut: Option<io::Error>, namespace: &str) -> anyhow::Result<Gather> {
    let cut = cut.map(|error| format!("the archive is cut short or damaged ({error})"));
    let Some(choice) = choose(&found.roots)? else { return Err(no_machines(found, cut, namespace)) };
    let mut all = Root { skipped: found.unlisted, ..Root::default() };
    let mut numbers = Vec::new();
    for root in choice.chosen.iter().filter_map(|path| found.roots.remove(path)) {
        numbers.push(root.number);
        absorb(&mut all, root);
    }

    let at = choice.stamps.map(|stamps| stamps.moment(all.newest)).or(all.newest);
    let at = at.context("it has no timestamp file, and no time in its objects")?;
    let mut gather = Gather { at, is_stamped: choice.stamps.is_some(), ..Gather::default() };
    for ((kind, name), kept) in all.objects {
        gather.add(kind, name, kept.object, namespace);
    }
    let machines = gather.machines.values().map(|machine| &**machine.known());
    let doubts = [
        (!gather.guests.saved.has_nodes(), Doubt::NoNodes),
        (cut.is_some(), Doubt::ArchiveCut),
        (all.incomplete.contains(&Kind::Node), Doubt::NodeSkipped),
        (gather.guests.lacks_most_nodes(machines), Doubt::SomeNodes),
    ];
    gather.guests.lacks_a_request |= cut.is_some() || all.incomplete.contains(&Kind::Request);
    gather.guests.began = choice.stamps.map(|stamps| stamps.start);
    gather.guests.doubt = doubts.into_iter().find_map(|(applies, doubt)| applies.then_some(doubt));

    let warnings = &mut gather.warnings;
    warnings.extend(cut.map(|cut| format!("{cut}; what came before that is used, so Machines may be missing")));
    warnings.extend(choice.stamps.and_then(|stamps| stamps.earlier).map(|earlier| {
        format!(
            "a run at {} wrote to the same directory, and may have left objects that were gone since",
            stamp(earlier)
        )
    }));
    if !choice.left_out.is_empty() {
        warnings.push(format!("left out, as part of another gather: {}", first_few(&choice.left_out)));
    }
    warnings.extend(skips(all.skipped));
    if let Some(doubt @ (Doubt::NoNodes | Doubt::SomeNodes)) = gather.guests.doubt {
        warnings.push(format!("{}, so no Machine is judged by the lack of one. {WHAT_TO_GATHER}", doubt.describe()));
    }
    if !gather.guests.saved.has_requests() {
        warnings.push("the gather has no CSRs that can be read: the cluster had none, or they were left out".into());
    }
    if found.events.is_trimmed || found.log.is_trimmed {
        warnings.push("there are too many events or log lines to keep, so the oldest are left out".into());
    }
    gather.events = timelines(found.events, found.log, &numbers);
    Ok(gather)
}

fn absorb(all: &mut Root, root: Root) {
    for (key, kept) in root.objects {
        if all.objects.get(&key).is_none_or(|other| kept.outranks(other)) {
            all.objects.insert(key, kept);
        }
    }
    all.incomplete.extend(root.incomplete);
    all.newest = all.newest.max(root.newest);
    all.skipped.more += root.skipped.more;
    root.skipped.named.into_iter().for_each(|text| all.skipped.add(text));
}

impl Gather {
    fn add(&mut self, kind: Kind, name: String, object: Object, namespace: &str) {
        match (kind, object) {
            (_, Object::Machine(machine)) => drop(self.machines.insert(name, machine)),
            (Kind::Machine, Object::Lost(cause)) => {
                let mut machine = Machine::default();
                (machine.metadata.namespace, machine.metadata.name) = (namespace.into(), name.clone());
                self.machines.insert(name, Parsed::Partial(Arc::new(machine), Unreadable::Copy(cause)));
            }
            (_, Object::Set(set)) => drop(self.sets.insert(name, set)),
            (_, Object::Node(node)) => self.guests.saved.add_node(name, node),
            (Kind::Node, Object::Lost(_)) => drop(self.guests.skipped.insert(short_name(&name))),
            (_, Object::Request(request)) => self.guests.saved.add_request(name, request),
            (Kind::Request, Object::Lost(_)) => self.guests.lacks_a_request = true,
            (_, Object::HealthCheck(check)) => self.health_checks.push(*check),
            (Kind::Autoscaler, Object::Plain(autoscaler)) if name == "default" => self.autoscaler = Some(autoscaler),
            (Kind::Lease, Object::Plain(lease)) if name == LEASE => self.lease = Some(lease),
            (_, Object::Plain(_) | Object::Lost(_)) => {}
        }
    }
}

fn timelines(events: History, lines: History, roots: &[usize]) -> BTreeMap<String, Vec<RecordedEvent>> {
    let mut timelines = BTreeMap::<_, Vec<_>>::new();
    for (machine, entries) in events.of_roots(roots) {
        timelines.insert(machine, entries.into_iter().map(|it| RecordedEvent { at: it.last, ..it.event }).collect());
    }
    for (machine, entries) in lines.of_roots(roots) {
        let events = timelines.entry(machine).or_default();
        let added: Vec<_> = entries.into_iter().filter_map(|entry| log::as_event(entry, events)).collect();
        events.extend(added);
    }
    timelines.values_mut().for_each(|events| events.sort_by_key(|event| event.at));
    timelines
}

fn skips(skipped: Skipped) -> impl Iterator<Item = String> {
    let more = (skipped.more > 0).then(|| format!("{} more", skipped.more));
    skipped.named.into_iter().chain(more).map(|text| format!("skipped {text}"))
}

fn no_machines(found: Collector<'_>, cut: Option<String>, namespace: &str) -> anyhow::Error {
    let advice = match (cut, found.inner_archive) {
        (Some(cut), _) => format!(" as far as it can be read: {cut}"),
        (None, Some(archive)) if found.roots.is_empty() => {
            format!(". It holds the archive {archive}: name that instead")
        }
        (None, _) if found.roots.is_empty() => ", nor anything else of a gather. Name the directory that has \
            `namespaces` in it, or one above that; links within it are not followed"
            .into(),
        (None, _) => format!(
            ". The cluster has none, or they were not gathered: `oc adm inspect ns/{namespace}` leaves them out, and so \
             does another product's must-gather image. {WHAT_TO_GATHER}"
        ),
    };
    let mut all = Root { skipped: found.unlisted, ..Root::default() };
    found.roots.into_values().for_each(|root| absorb(&mut all, root));
    let skipped: String = skips(all.skipped).map(|text| format!("\n{text}")).collect();
    anyhow!("it has no Machines of namespace {namespace}{advice}{skipped}")
}
