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

/// A stored format: a field may only be added.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub evidence: Evidence,
    /// The record with which `watch` judged the VSI, so that `explain` comes to the same verdict.
    #[serde(default)]
    pub record: Option<String>,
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
        self.write(&Sample { evidence: evidence.clone(), record: None })?;
        self.prune()
    }

    /// Stores the record of a previewed Machine with its VSI's sample, if there is one.
    pub(crate) fn annotate(&self, previewed: &Machine) -> anyhow::Result<()> {
        let sampled = previewed.record().ok().filter(|record| record.console.is_some()).and_then(|record| record.vsi);
        let Some(sample) = sampled.and_then(|vsi| load(&self.path(&vsi.id))) else { return Ok(()) };
        let record = previewed.metadata.annotations.get(annotation::RECORD).cloned();
        if sample.record == record { Ok(()) } else { self.write(&Sample { record, ..sample }) }
    }

    /// Makes the directory, and deletes the samples that have expired and the oldest beyond the cap.
    pub(crate) fn prune(&self) -> anyhow::Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.dir);
        made.with_context(|| format!("cannot make {}", self.dir.display()))?;
        let mut files = self.files()?;
        files.sort_by_key(|(_, sample)| Reverse(sample.evidence.taken_at));
        let live =
            files.iter().take(Evidence::CAP).take_while(|(_, sample)| sample.evidence.expires_at() > self.clock.now());
        for (path, _) in files.iter().skip(live.count()) {
            fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))?;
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
