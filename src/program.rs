//! What this process was started as, and how to write its command lines for people to paste.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

/// One binary is all of these, by the name of its file or of a link to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Program {
    Vsictl,
    /// With the words that the user typed for it.
    Plugin(&'static str),
    /// What oc and kubectl run to complete the plugin's command line.
    Completer,
}

impl Program {
    pub(crate) fn current() -> Self {
        static CURRENT: LazyLock<Program> = LazyLock::new(|| {
            Program::of(&env::args_os().next().unwrap_or_default(), &env::var_os("_").unwrap_or_default())
        });
        *CURRENT
    }

    /// oc also runs `kubectl-vsi`, and does not tell it so. `launcher` is the shell's `$_`, the program that it started.
    fn of(path: &OsStr, launcher: &OsStr) -> Self {
        let [file, launcher] = [path, launcher].map(|path| Path::new(path).file_name().and_then(OsStr::to_str));
        match (file, launcher) {
            (Some("oc-vsi"), _) | (Some("kubectl-vsi"), Some("oc")) => Self::Plugin("oc vsi"),
            (Some("kubectl-vsi"), _) => Self::Plugin("kubectl vsi"),
            (Some("kubectl_complete-vsi" | "oc_complete-vsi"), _) => Self::Completer,
            _ => Self::Vsictl,
        }
    }
}

/// `vsictl`, `oc vsi` or `kubectl vsi`, to begin a command that a message suggests.
pub(crate) fn name() -> &'static str {
    match Program::current() {
        Program::Plugin(name) => name,
        Program::Vsictl | Program::Completer => "vsictl",
    }
}

/// `word` as one word of a shell's command line.
pub(crate) fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@,+=".contains(c);
    // zsh expands a word that begins with `=`.
    if word.is_empty() || word.starts_with('=') || !word.chars().all(is_plain) {
        format!("'{}'", word.replace('\'', r"'\''"))
    } else {
        word.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_name_says_what_runs_and_the_shell_says_who_ran_it() {
        for (path, launcher, program) in [
            ("/bin/vsictl", "/bin/oc", Program::Vsictl),
            ("/kubectl-vsi/vsictl", "", Program::Vsictl),
            ("", "", Program::Vsictl),
            ("/bin/kubectl-vsi", "/bin/oc", Program::Plugin("oc vsi")),
            ("/bin/kubectl-vsi", "/bin/watch", Program::Plugin("kubectl vsi")),
            ("oc-vsi", "", Program::Plugin("oc vsi")),
            ("/bin/oc_complete-vsi", "/bin/oc", Program::Completer),
        ] {
            assert_eq!(Program::of(path.as_ref(), launcher.as_ref()), program, "{path} from {launcher}");
        }
    }

    #[test]
    fn a_shell_reads_a_quoted_word_back_as_it_was() {
        for word in ["", "a b", "it's", "$HOME", "~", "*", "a;b", "\"\\", "#a", "x/api-x:6443/kube:admin"] {
            let script = format!("printf '[%s]' {} end", quoted(word));
            let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
            assert_eq!(String::from_utf8(printed).unwrap(), format!("[{word}][end]"));
        }
        assert_eq!(quoted("x/api-x:6443/kube:admin"), "x/api-x:6443/kube:admin");
    }
}
