//! A must-gather as a source.

use std::path::Path;

use super::ClusterSource;

/// The source's clock stands at the time of gathering.
pub(super) fn open(path: &Path, _namespace: &str) -> anyhow::Result<ClusterSource> {
    anyhow::bail!("cannot read {}", path.display())
}
