//! Finds and merges kubeconfig files as kubectl does.

use std::collections::BTreeSet;
use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail};
use kube::config::{Kubeconfig, KubeconfigError};

/// One kubeconfig file, or a list of them as in `KUBECONFIG`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Kubeconfigs {
    Flag(PathBuf),
    Variable(PathBuf),
    Home,
}

impl Kubeconfigs {
    /// The first of `--kubeconfig`, `KUBECONFIG` and `~/.kube/config`. An empty value counts as none.
    pub(crate) fn choose(flag: Option<&Path>) -> Self {
        let flag = flag.filter(|path| !path.as_os_str().is_empty()).map(|path| Self::Flag(path.into()));
        let variable = env::var_os("KUBECONFIG").filter(|value| !value.is_empty());
        flag.or(variable.map(|value| Self::Variable(value.into()))).unwrap_or(Self::Home)
    }

    /// Whether this value of `--kubeconfig` is a list, which kubectl takes only in `KUBECONFIG`.
    pub(crate) fn is_list(flag: &Path) -> bool {
        env::split_paths(flag).count() > 1 && !flag.exists()
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        match self {
            Self::Flag(path) if !Self::is_list(path) => vec![path.clone()],
            Self::Flag(list) | Self::Variable(list) => env::split_paths(list).collect(),
            Self::Home => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        }
    }

    /// The first file to define a name wins. One that is missing is passed over, and one that is broken is an error.
    pub(crate) fn read(&self) -> Result<Kubeconfig> {
        let (paths, mut merged) = (self.paths(), None::<Kubeconfig>);
        for path in &paths {
            let subject = if paths.len() > 1 { path.display().to_string() } else { "it".into() };
            let mut file = match Kubeconfig::read_from(path) {
                Ok(file) => file,
                Err(KubeconfigError::ReadConfig(error, _)) if error.kind() == ErrorKind::NotFound => continue,
                Err(KubeconfigError::ReadConfig(error, _)) => bail!("{subject} cannot be read: {error}"),
                // kube's parse error quotes the file, credentials included.
                Err(_) => bail!("{subject} is not a valid kubeconfig"),
            };
            if let Some(name) = defined_twice(&file) {
                bail!("{subject} defines {name:?} twice");
            }
            // kubectl writes an empty one where there is none, and kube would let that win.
            file.current_context.take_if(|name| name.is_empty());
            let both = merged.unwrap_or_default().merge(file);
            merged = Some(both.map_err(|error| anyhow!("{subject} does not fit the files before it: {error}"))?);
        }
        merged.context(if paths.len() > 1 { "none of its files exists" } else { "it does not exist" })
    }
}

fn defined_twice(file: &Kubeconfig) -> Option<&String> {
    let contexts = file.contexts.iter().map(|it| ("context", &it.name));
    let clusters = file.clusters.iter().map(|it| ("cluster", &it.name));
    let users = file.auth_infos.iter().map(|it| ("user", &it.name));
    let mut seen = BTreeSet::new();
    contexts.chain(clusters).chain(users).find(|entry| !seen.insert(*entry)).map(|(_, name)| name)
}

impl std::fmt::Display for Kubeconfigs {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Flag(path) => write!(formatter, "the kubeconfig {}", path.display()),
            Self::Variable(list) => write!(formatter, "KUBECONFIG ({})", list.display()),
            Self::Home => write!(formatter, "~/.kube/config, the default without --kubeconfig or KUBECONFIG"),
        }
    }
}
