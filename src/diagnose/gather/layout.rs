//! What a file holds, by its place. A root is a directory with `namespaces` or `cluster-scoped-resources` in it.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Machine,
    MachineSet,
    HealthCheck,
    Autoscaler,
    Lease,
    Node,
    Request,
    Event,
}

impl Kind {
    /// As an object's `kind` has it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Machine => "Machine",
            Self::MachineSet => "MachineSet",
            Self::HealthCheck => "MachineHealthCheck",
            Self::Autoscaler => "ClusterAutoscaler",
            Self::Lease => "Lease",
            Self::Node => "Node",
            Self::Request => "CertificateSigningRequest",
            Self::Event => "Event",
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Content<'a> {
    /// With the object's name, where the file is named after one.
    Objects(Kind, Option<&'a str>),
    ProviderLog,
    Timestamps,
}

/// The root of a file that is needed, and what the file holds. Secrets are never needed.
pub(super) fn place<'a>(path: &'a str, namespace: &str) -> Option<(String, Content<'a>)> {
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let (&file, folders) = parts.split_last()?;
    // macOS stores a file's attributes under its name with this prefix.
    if file.starts_with("._") {
        return None;
    }
    let (root, content) = match (folders, file) {
        (root, "timestamp") => (root, Content::Timestamps),
        (
            [root @ .., "namespaces", within, "pods", _, "machine-controller", "machine-controller", "logs"],
            "current.log" | "previous.log" | "current.insecure.log" | "previous.insecure.log",
        ) if *within == namespace => (root, Content::ProviderLog),
        _ => {
            let stem = file.strip_suffix(".yaml")?;
            let single = folders.split_last().and_then(|(plural, group)| collection(group, plural, namespace));
            let (root, kind) = single.or_else(|| collection(folders, stem, namespace))?;
            (root, Content::Objects(kind, single.map(|_| stem)))
        }
    };
    Some((root.join("/"), content))
}

fn collection<'p, 'a>(group: &'p [&'a str], plural: &str, namespace: &str) -> Option<(&'p [&'a str], Kind)> {
    let (root, group, is_namespaced) = match group {
        [root @ .., "cluster-scoped-resources", group] => (root, *group, false),
        [root @ .., "namespaces", within, group] if *within == namespace => (root, *group, true),
        _ => return None,
    };
    let kind = match (is_namespaced, group, plural) {
        (true, "machine.openshift.io", "machines") => Kind::Machine,
        (true, "machine.openshift.io", "machinesets") => Kind::MachineSet,
        (true, "machine.openshift.io", "machinehealthchecks") => Kind::HealthCheck,
        (true, "coordination.k8s.io", "leases") => Kind::Lease,
        (true, "core", "events") => Kind::Event,
        (false, "autoscaling.openshift.io", "clusterautoscalers") => Kind::Autoscaler,
        (false, "core", "nodes") => Kind::Node,
        (false, "certificates.k8s.io", "certificatesigningrequests") => Kind::Request,
        _ => return None,
    };
    Some((root, kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_known_by_the_end_of_its_path() {
        let objects = |root: &str, kind, name| Some((root.to_owned(), Content::Objects(kind, name)));
        for (path, expected) in [
            ("./a//b/cluster-scoped-resources/core/nodes/n.corp.yaml", objects("a/b", Kind::Node, Some("n.corp"))),
            ("namespaces/ns/machine.openshift.io/machines.yaml", objects("", Kind::Machine, None)),
            ("namespaces/namespaces/ns/core/events.yaml", objects("namespaces", Kind::Event, None)),
            ("namespaces/other/core/events.yaml", None),
            ("namespaces/ns/core/secrets.yaml", None),
            ("namespaces/ns/cluster.x-k8s.io/machines/a.yaml", None),
            ("cluster-scoped-resources/config.openshift.io/nodes.yaml", None),
            ("cluster-scoped-resources/core/nodes/._n.yaml", None),
            ("namespaces/ns/pods/p/nodelink-controller/nodelink-controller/logs/current.log", None),
        ] {
            assert_eq!(place(path, "ns"), expected, "{path}");
        }
    }
}
