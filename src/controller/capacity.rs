//! The annotations from which the autoscaler learns the size of a set that has no Machine.

use std::collections::BTreeMap;

use ibmcloud_provider::cloud::Profile;

const CPU: &str = "machine.openshift.io/vCPU";
const MEMORY: &str = "machine.openshift.io/memoryMb";
const GPU: &str = "machine.openshift.io/GPU";
const CPU_COPY: &str = "capacity.cluster-autoscaler.kubernetes.io/cpu";
const MEMORY_COPY: &str = "capacity.cluster-autoscaler.kubernetes.io/memory";
const GPU_COPY: &str = "capacity.cluster-autoscaler.kubernetes.io/gpu-count";
const GPU_TYPE: &str = "capacity.cluster-autoscaler.kubernetes.io/gpu-type";
const LABELS: &str = "capacity.cluster-autoscaler.kubernetes.io/labels";
const ARCH: &str = "kubernetes.io/arch=";

/// The resource under which each maker's device plugin offers its cards.
const GPU_RESOURCES: [(&str, &str); 3] =
    [("nvidia", "nvidia.com/gpu"), ("amd", "amd.com/gpu"), ("intel", "habana.ai/gaudi")];

type Annotations = BTreeMap<String, String>;

/// Makes `annotations` describe `profile`. What the profile leaves unknown stays as it is.
pub(super) fn describe(annotations: &mut Annotations, profile: &Profile) {
    for (key, copy, value, unit) in [
        (CPU, CPU_COPY, profile.vcpus.map(u64::from), 1),
        (MEMORY, MEMORY_COPY, profile.memory_gib.map(|gib| u64::from(gib) * 1024), 1 << 20),
        (GPU, GPU_COPY, profile.gpus.map(u64::from), 1),
    ] {
        let Some(value) = value else { continue };
        let old = annotations.insert(key.into(), value.to_string()).and_then(|old| old.parse::<u64>().ok());
        // The autoscaler reads only the copy, which its operator makes once and never updates. A copy that agrees with
        // our old value follows it. Any other is a person's override.
        if let Some(old) = old.filter(|old| *old != value)
            && let Some(copy) = annotations.get_mut(copy)
            && quantity(copy) == Some(u128::from(old) * unit)
        {
            *copy = (u128::from(value) * unit).to_string();
        }
    }
    describe_gpu_type(annotations, profile);
    if let Some(architecture) = &profile.architecture {
        let labels = annotations.entry(LABELS.into()).or_default();
        let mut entries: Vec<&str> = labels.split(',').map(str::trim).filter(|entry| !entry.is_empty()).collect();
        if !entries.iter().any(|entry| entry.starts_with(ARCH)) {
            let ours = format!("{ARCH}{architecture}");
            entries.push(&ours);
            *labels = entries.join(",");
        }
    }
}

/// Left to itself, the autoscaler's operator takes every GPU for an NVIDIA one.
fn describe_gpu_type(annotations: &mut Annotations, profile: &Profile) {
    let maker = profile.gpu_manufacturer.as_deref().filter(|_| profile.gpus.is_some_and(|gpus| gpus > 0));
    let Some((_, resource)) = GPU_RESOURCES.iter().find(|(name, _)| Some(*name) == maker) else { return };
    let present = annotations.entry(GPU_TYPE.into()).or_default();
    if present.is_empty() || GPU_RESOURCES.iter().any(|(_, known)| known == present) {
        *present = (*resource).into();
    }
}

/// A Kubernetes quantity that is a whole number.
fn quantity(text: &str) -> Option<u128> {
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = |suffixes: [&str; 5]| suffixes.iter().zip(0..).find(|(known, _)| **known == suffix).map(|(_, n)| n);
    let decimal = power(["", "k", "M", "G", "T"]).map(|n| 1000_u128.pow(n));
    let scale = decimal.or_else(|| power(["", "Ki", "Mi", "Gi", "Ti"]).map(|n| 1024_u128.pow(n)))?;
    number.parse::<u128>().ok()?.checked_mul(scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(vcpus: u32, memory_gib: u32, gpu: Option<&str>) -> Profile {
        let mut profile = Profile::default();
        (profile.vcpus, profile.memory_gib) = (Some(vcpus), Some(memory_gib));
        (profile.gpus, profile.gpu_manufacturer) = (Some(gpu.map_or(0, |_| 8)), gpu.map(Into::into));
        profile.architecture = Some("s390x".into());
        profile
    }

    fn described(before: &[(&str, &str)], profile: &Profile) -> Annotations {
        let mut annotations = before.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        describe(&mut annotations, profile);
        let settled = annotations.clone();
        describe(&mut annotations, profile);
        assert_eq!(annotations, settled, "a second look changes nothing");
        settled
    }

    #[test]
    fn a_new_set_gets_size_and_architecture() {
        let after = described(&[], &profile(4, 16, None));
        assert_eq!([CPU, MEMORY, GPU, LABELS].map(|key| &after[key]), ["4", "16384", "0", "kubernetes.io/arch=s390x"]);
        assert_eq!(after.len(), 4);
    }

    #[test]
    fn copies_follow_a_new_profile_and_overrides_stay() {
        for copy in ["17179869184", "16Gi", "16384Mi"] {
            let before =
                [(CPU, "4"), (CPU_COPY, "3"), (MEMORY, "16384"), (MEMORY_COPY, copy), (GPU, "0"), (GPU_COPY, "0")];
            let after = described(&before, &profile(8, 32, Some("nvidia")));
            assert_eq!([CPU, CPU_COPY, MEMORY_COPY, GPU_COPY].map(|key| &after[key]), ["8", "3", "34359738368", "8"]);
        }
    }

    #[test]
    fn the_gpu_type_is_the_makers_unless_a_person_chose_another() {
        let gpu_type = |before| described(&[(GPU_TYPE, before)], &profile(8, 32, Some("amd")))[GPU_TYPE].clone();
        assert_eq!(
            ["", "nvidia.com/gpu", "example.com/slice"].map(gpu_type),
            ["amd.com/gpu", "amd.com/gpu", "example.com/slice"]
        );
    }

    #[test]
    fn labels_that_are_there_win() {
        let labels = |before| described(&[(LABELS, before)], &profile(4, 16, None))[LABELS].clone();
        assert_eq!(labels("a=b,"), "a=b,kubernetes.io/arch=s390x");
        assert_eq!(labels("a=b, kubernetes.io/arch=amd64"), "a=b, kubernetes.io/arch=amd64");
    }

    #[test]
    fn unknown_is_not_zero() {
        assert_eq!(described(&[(CPU, "4")], &Profile::default()), [(CPU.into(), "4".into())].into());
    }
}
