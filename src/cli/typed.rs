//! The words of the command line as they were typed.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};

use crate::cluster::Kubeconfigs;
use crate::program::quoted;

/// The flags that users of kubectl also put before the subcommand. Each takes a value.
const LEADING_FLAGS: [&str; 6] = ["-n", "--namespace", "--context", "--kubeconfig", "-o", "--output"];

/// Moves the subcommand in front of the flags, which are its own. `words` lacks the program's name.
pub(super) fn subcommand_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let mut at = 0;
    while let Some(word) = words.get(at).map(|word| word.to_string_lossy()) {
        match &*word {
            flag if LEADING_FLAGS.contains(&flag) => at += 2,
            flag if LEADING_FLAGS.iter().chain(&["-v", "--verbose"]).any(|known| flag.starts_with(known)) => at += 1,
            // The next word may be this flag's value. clap names the flag in its error.
            flag if flag.starts_with('-') => break,
            _ => {
                words[..=at].rotate_right(1);
                break;
            }
        }
    }
    words
}

/// Whether the command would work on a cluster's Machines if it only named a cluster.
pub(super) fn has_cluster_form(root: &Command, matches: &ArgMatches) -> bool {
    let Some((name, given)) = matches.subcommand() else { return false };
    let flag = |long| root.find_subcommand(name)?.get_arguments().find(|arg| arg.get_long() == Some(long));
    let source = |long| given.value_source(flag(long)?.get_id().as_str());
    flag("context").is_some() && source("filename") != Some(ValueSource::CommandLine)
}

/// Says how to run the command of `words`, which found no state, on a cluster.
pub(super) fn cluster_form(words: &[OsString]) -> String {
    let current = Kubeconfigs::choose(None).read().ok().and_then(|merged| merged.current_context);
    let (flags, operands) = without_state(words);
    let vsictl = match current {
        Some(context) => {
            format!("For the cluster of your current context:\n  vsictl{flags} --context {}", quoted(context))
        }
        None => format!(
            "For a cluster, name its kubeconfig, as you have no current context:\n  vsictl{flags} --kubeconfig FILE"
        ),
    };
    format!("{vsictl}{operands}\nOr with the plugin, which needs no flag after `oc login`:\n  oc vsi{flags}{operands}")
}

/// The words up to `--`, and those from there on, each quoted and after a space.
fn without_state(words: &[OsString]) -> (String, String) {
    let (flags, operands) = words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    let (mut flags, mut kept) = (flags.iter(), Vec::new());
    while let Some(word) = flags.next() {
        if word == "--state" {
            flags.next();
        } else if !word.to_string_lossy().starts_with("--state=") {
            kept.push(word);
        }
    }
    let spaced = |word: &OsString| format!(" {}", quoted(word));
    (kept.into_iter().map(spaced).collect(), operands.iter().map(spaced).collect())
}
