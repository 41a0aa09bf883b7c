//! The `-f` arguments: files, directories and standard input.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ibmcloud_provider::text::printable;

use super::reader::Reader;
use super::{Diagnostics, Manifests};

/// The namespace of an object that names none.
pub(crate) const DEFAULT_NAMESPACE: &str = "openshift-machine-api";
const MAX_FILE_MIB: usize = 32;

/// Where manifests come from.
#[derive(Clone)]
pub struct Sources {
    sources: Vec<Source>,
    namespace: String,
}

#[derive(Clone)]
enum Source {
    Path(PathBuf),
    /// What can be read only once.
    Kept(Input),
}

/// One file's bytes, or why there are none.
#[derive(Clone, Hash)]
struct Input {
    name: Arc<str>,
    bytes: Result<Arc<[u8]>, String>,
}

/// Differs whenever the files' names or contents do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint(u64);

impl Sources {
    /// Files and directories. Standard input (`-`) and pipes are read now, and kept.
    pub fn new(paths: &[PathBuf], namespace: Option<&str>) -> Self {
        let mut seen = HashSet::new();
        let sources = paths.iter().filter(|path| seen.insert(*path)).map(|path| {
            if path == Path::new("-") {
                Source::Kept(Input::read("<stdin>", Ok(io::stdin().lock())))
            } else if fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir()) {
                Source::Kept(Input::open(path))
            } else {
                Source::Path(path.clone())
            }
        });
        Self { sources: sources.collect(), namespace: namespace.unwrap_or(DEFAULT_NAMESPACE).into() }
    }

    /// Text in memory, called `name` in diagnostics.
    pub fn from_text(name: &str, text: &str) -> Self {
        Self::new(&[], None).with_text(name, text)
    }

    /// These sources, and text in memory after them.
    #[must_use]
    pub(crate) fn with_text(mut self, name: &str, text: &str) -> Self {
        self.sources.push(Source::Kept(Input::read(name, Ok(text.as_bytes()))));
        self
    }

    /// Reads everything afresh. With any error there are no manifests, and the diagnostics include the warnings.
    pub fn load(&self) -> Result<Manifests, Diagnostics> {
        let manifests = self.read();
        if manifests.warnings.has_errors() { Err(manifests.warnings) } else { Ok(manifests) }
    }

    /// Tells whether a load is worth it, without parsing. Take it before the load, so that no edit is missed.
    pub fn fingerprint(&self) -> Fingerprint {
        let mut hasher = DefaultHasher::new();
        self.inputs().hash(&mut hasher);
        Fingerprint(hasher.finish())
    }

    /// As much as could be read, with the errors among its warnings. It is only fit for finding further problems.
    pub(crate) fn read(&self) -> Manifests {
        let mut reader = Reader::new(&self.namespace);
        self.inputs().iter().for_each(|input| reader.read(&input.name, &input.bytes));
        reader.finish()
    }

    fn inputs(&self) -> Vec<Input> {
        let (mut inputs, mut seen) = (Vec::new(), HashSet::new());
        for source in &self.sources {
            match source {
                Source::Kept(input) => inputs.push(input.clone()),
                Source::Path(path) => match files(path) {
                    Ok(mut files) => {
                        files.retain(|file| seen.insert(fs::canonicalize(file).unwrap_or_else(|_| file.clone())));
                        inputs.extend(files.iter().map(|file| Input::open(file)));
                    }
                    Err(error) => inputs.push(Input::read(&path.to_string_lossy(), Err::<File, _>(error))),
                },
            }
        }
        inputs
    }
}

/// `path` itself, or the manifests directly within it.
fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    // A dangling link stays, so that it is reported as a missing file.
    files.retain(|file| is_manifest(file) && (file.is_file() || !file.exists()));
    files.sort();
    if files.is_empty() { Err(io::Error::other("the directory has no .yaml, .yml or .json file")) } else { Ok(files) }
}

fn is_manifest(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    !name.starts_with(['.', '#', '~']) && [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
}

impl Input {
    fn open(path: &Path) -> Self {
        Self::read(&path.to_string_lossy(), File::open(path))
    }

    fn read(name: &str, from: io::Result<impl Read>) -> Self {
        const MAX_BYTES: usize = MAX_FILE_MIB << 20;
        let mut bytes = Vec::new();
        let bytes = match from.and_then(|from| from.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)) {
            Ok(0..=MAX_BYTES) => Ok(bytes.into()),
            Ok(_) => Err(format!("the file is larger than the limit of {MAX_FILE_MIB} MiB")),
            Err(error) => Err(format!("cannot be read: {error}")),
        };
        Self { name: printable(name, 1000).into(), bytes }
    }
}
