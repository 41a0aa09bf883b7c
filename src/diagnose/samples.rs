//! The console samples that `watch` keeps on this computer, one file for each VSI.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write as _};
use std::os::unix::fs::{DirBuilderExt as _, OpenOptionsExt as _};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use ibmcloud_provider::Clock;
use ibmcloud_provider::lifecycle::Evidence;
use ibmcloud_provider::machine::Machine;
use ibmcloud_provider::machine::names::annotation;
use serde::{Deserialize, Serialize};

const SUFFIX: &str = ".sample.json";
/// How many samples without evidence are kept. They are small, and each healthy guest has one until it joins.
const RECORDS_CAP: usize = 2000;

/// A stored format: a field may only be added.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sample {
    pub evidence: Evidence,
    /// The record with which `watch` judged the VSI, so that `explain` comes to the same verdict.
    #[serde(default)]
    pub record: Option<String>,
    /// The engine kept no evidence, as for a healthy boot, and `evidence` only says whose record this is.
    #[serde(default)]
    pub only_record: bool,
}

#[derive(Clone)]
pub(crate) struct Samples {
    dir: PathBuf,
    clock: Arc<dyn Clock>,
}

impl Samples {
    pub(crate) fn new(dir: PathBuf, clock: Arc<dyn Clock>) -> Self {
        Self { dir, clock }
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// The samples that have not expired.
    pub(crate) fn read(&self) -> anyhow::Result<Vec<Sample>> {
        let all = self.files()?.into_iter().map(|(_, sample)| sample);
        Ok(all.filter(|sample| sample.evidence.expires_at() > self.clock.now()).collect())
    }

    pub(super) fn keep(&self, evidence: &Evidence) -> anyhow::Result<()> {
        let record = self.record_of(&evidence.instance_id);
        self.write(&Sample { evidence: evidence.clone(), record, only_record: false })?;
        self.prune()
    }

    /// The record with which a VSI was last judged.
    pub(super) fn record_of(&self, instance_id: &str) -> Option<String> {
        load(&self.path(instance_id))?.record
    }

    /// Stores the record of a previewed Machine, once it holds something that a later look could not see again.
    pub(crate) fn annotate(&self, previewed: &Machine) -> anyhow::Result<()> {
        let seen = previewed.record().ok().filter(|record| record.console.is_some() || record.boot.is_some());
        let Some(vsi) = seen.and_then(|record| record.vsi) else { return Ok(()) };
        let (path, record) = (self.path(&vsi.id), previewed.metadata.annotations.get(annotation::RECORD).cloned());
        match load(&path) {
            Some(Sample { only_record: true, .. }) if previewed.has_joined() => remove(&path),
            Some(sample) if sample.record == record => Ok(()),
            Some(sample) => self.write(&Sample { record, ..sample }),
            None if previewed.has_joined() => Ok(()),
            None => {
                let mut evidence = Evidence::default();
                (evidence.namespace, evidence.machine) =
                    (previewed.metadata.namespace.clone(), previewed.name().into());
                (evidence.instance_id, evidence.created_at, evidence.taken_at) =
                    (vsi.id, vsi.created_at, self.clock.now());
                self.write(&Sample { evidence, record, only_record: true })
            }
        }
    }

    /// Makes the directory, and deletes the samples that have expired and the oldest beyond the cap.
    pub(crate) fn prune(&self) -> anyhow::Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.dir);
        made.with_context(|| format!("cannot make {}", self.dir.display()))?;
        let mut files = self.files()?;
        files.sort_by_key(|(_, sample)| Reverse(sample.evidence.taken_at));
        // Each kind has its own cap, so that healthy boots do not push out the evidence of stuck ones.
        for (only_record, cap) in [(false, Evidence::CAP), (true, RECORDS_CAP)] {
            let of_kind = files.iter().filter(|(_, sample)| sample.only_record == only_record);
            for (index, (path, sample)) in of_kind.enumerate() {
                if index >= cap || sample.evidence.expires_at() <= self.clock.now() {
                    remove(path)?;
                }
            }
        }
        Ok(())
    }

    fn path(&self, instance_id: &str) -> PathBuf {
        self.dir.join(instance_id.replace(|c: char| !c.is_ascii_alphanumeric(), "-") + SUFFIX)
    }

    fn write(&self, sample: &Sample) -> anyhow::Result<()> {
        let (path, draft) = (self.path(&sample.evidence.instance_id), format!(".draft-{}", std::process::id()));
        let write = || {
            let draft = self.dir.join(draft);
            let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(sample)?)?;
            fs::rename(draft, &path)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Only what is ours by name and by content, as the directory may hold other things.
    fn files(&self) -> anyhow::Result<Vec<(PathBuf, Sample)>> {
        let entries = match fs::read_dir(&self.dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot read {}", self.dir.display()))?,
        };
        let paths = entries.flatten().map(|entry| entry.path()).filter(|path| path.to_string_lossy().ends_with(SUFFIX));
        Ok(paths.filter_map(|path| load(&path).map(|sample| (path, sample))).collect())
    }
}

fn remove(path: &Path) -> anyhow::Result<()> {
    fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))
}

fn load(path: &Path) -> Option<Sample> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use ibmcloud_provider::SystemClock;

    use super::*;

    #[test]
    fn only_the_newest_of_the_last_week_stay_and_other_files_are_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let samples = Samples::new(dir.path().into(), Arc::new(SystemClock));
        let keep = |id: &str, age| {
            let mut evidence = Evidence::default();
            (evidence.instance_id, evidence.taken_at) = (id.into(), samples.clock.now() - age);
            samples.keep(&evidence).unwrap();
        };
        fs::write(dir.path().join("mine.sample.json"), "{}").unwrap();

        keep("expired", TimeDelta::days(8));
        keep("oldest", TimeDelta::days(6));
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);

        (0..Evidence::CAP).for_each(|n| keep(&format!("../{n}"), TimeDelta::hours(1)));
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), Evidence::CAP + 1);
        assert!(samples.read().unwrap().iter().all(|sample| sample.evidence.instance_id != "oldest"));
    }
}
