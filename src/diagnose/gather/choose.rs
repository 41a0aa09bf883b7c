//! Which roots make up the one gather that is meant. Two gathers are never blended.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use ibmcloud_provider::machine::names::label;
use ibmcloud_provider::{Time, stamp};

use super::collect::Root;
use super::layout::Kind;
use super::object::Object;
use super::time::{LONGEST_RUN, Stamps};
use crate::output::first_few;

type Roots = BTreeMap<String, Root>;

pub(super) struct Choice {
    /// The paths of the roots. The first has Machines.
    pub chosen: Vec<String>,
    /// Those of another gather, which has no Machines.
    pub left_out: Vec<String>,
    pub stamps: Option<Stamps>,
}

/// What tells a root of one gather from a root of another.
struct Origin<'a> {
    path: &'a str,
    /// The directory of the run that wrote it, which has a root for each image.
    run: &'a str,
    stamps: Option<Stamps>,
    newest: Option<Time>,
    has_machines: bool,
    clusters: BTreeSet<&'a str>,
}

impl<'a> Origin<'a> {
    fn of(path: &'a str, root: &'a Root, roots: &Roots) -> Self {
        let above = || path.rmatch_indices('/').map(|(end, _)| &path[..end]).chain((!path.is_empty()).then_some(""));
        let stamps_in = |folder: &str| roots.get(folder)?.stamps;
        let is_named = |folder: &&str| folder.rsplit('/').next().is_some_and(|it| it.starts_with("must-gather.local."));
        let run = [path].into_iter().chain(above()).find(is_named);
        let run = run.or_else(|| above().find(|folder| stamps_in(folder).is_some())).unwrap_or(path);
        let clusters = root.objects.values().filter_map(|kept| match &kept.object {
            Object::Machine(machine) => machine.known().metadata.label(label::CLUSTER),
            _ => None,
        });
        Self {
            path,
            run,
            stamps: root.stamps.or_else(|| stamps_in(run)),
            newest: root.newest,
            has_machines: root.objects.keys().any(|(kind, _)| *kind == Kind::Machine),
            clusters: clusters.collect(),
        }
    }

    fn goes_with(&self, other: &Self) -> bool {
        let is_apart = self.stamps.zip(other.stamps).is_some_and(|(a, b)| (a.start - b.start).abs() > LONGEST_RUN);
        let is_labelled = !self.clusters.is_empty() && !other.clusters.is_empty();
        self.run == other.run && !is_apart && !(is_labelled && self.clusters.is_disjoint(&other.clusters))
    }

    fn describe(&self) -> String {
        let time = self.stamps.map(|stamps| stamps.start).or(self.newest).map(stamp);
        let cluster = self.clusters.first().map(|cluster| format!("cluster {cluster}"));
        let facts = cluster.into_iter().chain(time).collect::<Vec<_>>().join(", ");
        let path = if self.path.is_empty() { "." } else { self.path };
        if facts.is_empty() { path.into() } else { format!("{path} ({facts})") }
    }
}

/// None if no root has Machines.
pub(super) fn choose(roots: &Roots) -> anyhow::Result<Option<Choice>> {
    let mut origins: Vec<_> = roots.iter().map(|(path, root)| Origin::of(path, root, roots)).collect();
    // The one that says most leads, and of those the latest.
    origins.sort_by_key(|it| std::cmp::Reverse((it.has_machines, !it.clusters.is_empty(), it.newest)));
    let Some(first) = origins.first().filter(|first| first.has_machines) else { return Ok(None) };
    let (chosen, others): (Vec<_>, Vec<_>) = origins.iter().partition(|origin| origin.goes_with(first));
    let rivals: Vec<_> = others.iter().filter(|other| other.has_machines).map(|other| other.describe()).collect();
    if !rivals.is_empty() {
        bail!(
            "it holds more than one gather: {} and {}. Name the directory of one; an archive must be unpacked for that",
            first.describe(),
            first_few(rivals)
        );
    }
    let has_objects = |origin: &&Origin<'_>| roots.get(origin.path).is_some_and(|root| !root.objects.is_empty());
    Ok(Some(Choice {
        chosen: chosen.iter().map(|origin| origin.path.into()).collect(),
        left_out: others.into_iter().filter(has_objects).map(Origin::describe).collect(),
        stamps: first.stamps,
    }))
}
