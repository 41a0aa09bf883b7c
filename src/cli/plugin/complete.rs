//! `kubectl_complete-vsi`. It is given the words after `vsi`, the last of them unfinished, and answers as cobra does:
//! a candidate on each line, perhaps with a tab and a description, and then a directive for the shell.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use clap::{Arg, Command, ValueHint};
use ibmcloud_provider::machine::names::API_VERSION;
use serde::Deserialize;

use super::ON_A_CLUSTER;
use crate::cluster::{Cluster, Collection, Kubeconfigs};
use crate::manifests::DEFAULT_NAMESPACE;
use crate::output;

/// The shell is frozen meanwhile.
const PATIENCE: Duration = Duration::from_secs(3);

const FILES: &str = ":0";
const NO_FILES: &str = ":4";
const DIRECTORIES: &str = ":16";

/// What may stand at the cursor.
#[derive(Debug, PartialEq)]
enum Wanted {
    /// Each with its description.
    Words(Vec<(String, String)>),
    Files,
    Directories,
    Contexts,
    Namespaces,
    /// Objects of the Machine API, by the plurals of their kinds.
    Names(&'static [&'static str]),
}

/// The finished words. clap's own parser gives up on a line that is not complete.
struct Line<'a> {
    command: &'a Command,
    subcommand: Option<&'a str>,
    positionals: Vec<&'a str>,
    values: Vec<(&'a Arg, &'a str)>,
    /// The flag whose value comes next.
    open: Option<&'a Arg>,
}

impl<'a> Line<'a> {
    fn read(root: &'a Command, words: &'a [String]) -> Self {
        let mut line = Self { command: root, subcommand: None, positionals: vec![], values: vec![], open: None };
        for word in words {
            if let Some(flag) = line.open.take() {
                line.values.push((flag, word));
            } else if word.starts_with('-') {
                match line.flag_with_value(word) {
                    Some((flag, Some(value))) => line.values.push((flag, value)),
                    Some((flag, None)) => line.open = Some(flag),
                    None => {}
                }
            } else if let Some(command) = line.command.find_subcommand(word) {
                (line.command, line.subcommand) = (command, Some(command.get_name()));
            } else {
                line.positionals.push(word);
            }
        }
        line
    }

    /// The flag in `word` if it takes a value, and the value if that is in the same word.
    fn flag_with_value<'w>(&self, word: &'w str) -> Option<(&'a Arg, Option<&'w str>)> {
        // Before the subcommand, a flag may be any subcommand's.
        let commands = [self.command].into_iter().chain(self.command.get_subcommands());
        let mut flags = commands.flat_map(Command::get_arguments).filter(|arg| most_values(arg) > 0);
        flags.find_map(|flag| {
            let rest = match word.strip_prefix("--") {
                Some(word) => word.strip_prefix(flag.get_long()?).filter(|it| it.is_empty() || it.starts_with('='))?,
                None => word.strip_prefix('-')?.strip_prefix(flag.get_short()?)?,
            };
            Some((flag, (!rest.is_empty()).then(|| rest.strip_prefix('=').unwrap_or(rest))))
        })
    }

    fn value(&self, long: &str) -> Option<&'a str> {
        self.values.iter().rfind(|(flag, _)| flag.get_long() == Some(long)).map(|(_, value)| *value)
    }

    /// What is wanted in place of `last`, and the part of `last` that it must begin with.
    fn wanted<'w>(&self, last: &'w str) -> (Wanted, &'w str) {
        match (self.open, self.flag_with_value(last)) {
            (Some(flag), _) => (values_of(flag), last),
            (None, Some((flag, Some(value)))) if last.contains('=') => (values_of(flag), value),
            _ if last.starts_with('-') => (self.flags(), last),
            _ => (self.operands(), last),
        }
    }

    fn flags(&self) -> Wanted {
        let shown = self.command.get_arguments().filter(|arg| !arg.is_hide_set());
        Wanted::Words(
            shown.filter_map(|arg| Some(described(format!("--{}", arg.get_long()?), arg.get_help()))).collect(),
        )
    }

    fn operands(&self) -> Wanted {
        if self.command.has_subcommands() {
            let shown = self.command.get_subcommands().filter(|command| !command.is_hide_set());
            return Wanted::Words(shown.map(|it| described(it.get_name().into(), it.get_about())).collect());
        }
        let operand = self.command.get_positionals().find(|arg| self.positionals.is_empty() || most_values(arg) > 1);
        match (operand, self.subcommand) {
            // The Machines of the current context are not those of a must-gather.
            (Some(_), _) if self.value("must-gather").is_some() => Wanted::Words(Vec::new()),
            (Some(_), Some("status")) => Wanted::Names(&["machines", "machinesets"]),
            (Some(_), Some(command)) if ON_A_CLUSTER.contains(&command) => Wanted::Names(&["machines"]),
            (Some(operand), _) => values_of(operand),
            (None, _) => Wanted::Words(Vec::new()),
        }
    }
}

fn most_values(arg: &Arg) -> usize {
    arg.get_num_args().map_or(0, |count| count.max_values())
}

fn described(word: String, description: Option<impl ToString>) -> (String, String) {
    (word, description.map(|text| text.to_string()).unwrap_or_default())
}

fn values_of(arg: &Arg) -> Wanted {
    match (arg.get_long(), arg.get_value_hint()) {
        (Some("context"), _) => Wanted::Contexts,
        (Some("namespace"), _) => Wanted::Namespaces,
        (_, ValueHint::AnyPath | ValueHint::FilePath) => Wanted::Files,
        (_, ValueHint::DirPath) => Wanted::Directories,
        _ => {
            let listed = arg.get_possible_values().into_iter().map(|value| value.get_name().to_owned());
            // A setting's values are in its placeholder, as in `PORTS|none`.
            let placeholders = arg.get_value_names().into_iter().flatten().filter(|name| name.contains('|'));
            let named = placeholders.flat_map(|name| name.split('|')).filter(|word| *word == word.to_lowercase());
            Wanted::Words(listed.chain(named.map(String::from)).map(|word| (word, String::new())).collect())
        }
    }
}

/// A failure offers nothing, and says nothing: it would land in the middle of the user's line.
pub(in crate::cli) fn run(words: &[String]) -> ExitCode {
    let mut root = super::command("kubectl vsi");
    root.build();
    let (last, finished) = words.split_last().map_or(("", words), |(last, finished)| (last.as_str(), finished));
    let line = Line::read(&root, finished);
    let (wanted, prefix) = line.wanted(last);
    let namespace = Some(line.value("namespace").unwrap_or(DEFAULT_NAMESPACE));
    let bare = |names: Vec<String>| names.into_iter().map(|name| (name, String::new())).collect();
    let (candidates, directive) = match wanted {
        Wanted::Words(words) => (words, NO_FILES),
        Wanted::Files => (Vec::new(), FILES),
        Wanted::Directories => (Vec::new(), DIRECTORIES),
        Wanted::Contexts => (bare(contexts(&line)), NO_FILES),
        Wanted::Namespaces => (bare(names(&line, vec![Collection::new("v1", "namespaces", None)])), NO_FILES),
        Wanted::Names(plurals) => {
            let kinds = plurals.iter().map(|plural| Collection::new(API_VERSION, plural, namespace));
            (bare(names(&line, kinds.collect())), NO_FILES)
        }
    };
    let fitting =
        candidates.iter().filter(|(word, _)| word.starts_with(prefix) && !line.positionals.contains(&&**word));
    let lines = fitting.map(|(word, about)| format!("{}\t{about}", output::clean(word)).trim_end().to_owned());
    let answer = lines.chain([directive.into()]).collect::<Vec<_>>().join("\n");
    output::line(answer).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// The shell has not expanded the words yet.
fn kubeconfig(line: &Line) -> Option<PathBuf> {
    let path = Path::new(line.value("kubeconfig")?);
    Some(path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or(path.into()))
}

fn contexts(line: &Line) -> Vec<String> {
    let merged = Kubeconfigs::choose(kubeconfig(line).as_deref()).read().unwrap_or_default();
    merged.contexts.into_iter().map(|context| context.name).collect()
}

#[derive(Deserialize)]
struct Object {
    metadata: Name,
}

#[derive(Deserialize)]
struct Name {
    name: String,
}

/// The names that have come when all are there or the patience ends.
fn names(line: &Line, collections: Vec<Collection>) -> Vec<String> {
    let (kubeconfig, context) = (kubeconfig(line), line.value("context").map(String::from));
    let (sender, lists) = mpsc::channel();
    // A thread, because kube waits for a credential plugin without yielding.
    std::thread::spawn(move || -> anyhow::Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let cluster = Cluster::connect_unattended(kubeconfig.as_deref(), context.as_deref())?;
            for collection in collections {
                drop(sender.send(cluster.list::<Object>(&collection).await?));
            }
            Ok(())
        })
    });
    let began = Instant::now();
    let lists = std::iter::from_fn(|| lists.recv_timeout(PATIENCE.saturating_sub(began.elapsed())).ok());
    lists.flatten().map(|object| object.metadata.name).collect()
}
