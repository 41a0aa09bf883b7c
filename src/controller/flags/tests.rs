use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn parse(line: &str) -> Result<Flags, UsageError> {
    Flags::parse(&line.split_whitespace().collect::<Vec<_>>())
}

fn timing(line: &str) -> [u128; 3] {
    let timing = parse(line).unwrap().lease_timing();
    [timing.duration, timing.renew_deadline, timing.retry_period].map(|time| time.as_millis())
}

#[test]
fn gates_add_up_and_only_the_migration_gate_counts() {
    let flags =
        parse("--feature-gates=AWSDedicatedHosts=false,MachineAPIMigration=true, -feature-gates New=1").unwrap();
    assert!(flags.options.migration_gate);
    assert_eq!(flags.unknown_gates, ["AWSDedicatedHosts", "New"]);
    assert!(!parse("--feature-gates=").unwrap().options.migration_gate);
}

#[test]
fn lease_times_follow_the_duration_unless_given() {
    assert_eq!(timing("--leader-elect"), [120_000, 110_000, 20_000]);
    assert_eq!(timing("--leader-elect --leader-elect-lease-duration=6s"), [6000, 5500, 1000]);
    assert_eq!(timing("--leader-elect --leader-elect-renew-deadline=11s"), [120_000, 11_000, 2000]);
    assert_eq!(timing("--leader-elect --leader-elect-retry-period=1s"), [120_000, 110_000, 1000]);
}

#[test]
fn a_mistake_is_refused_by_name() {
    for (line, expected) in [
        ("--leader-elect true --namespace=a", r#"unexpected argument "true""#),
        ("-- --namespace=a", r#"unexpected argument "--""#),
        ("---v=3", "unexpected argument"),
        ("--namspace=a", "not defined: --namspace; did you mean --namespace?"),
        ("--namespace", "--namespace needs a value"),
        ("--namespace=a/b", "name of a namespace"),
        ("--logtostderr=yes", "--logtostderr: must be true or false"),
        ("--feature-gates=MachineAPIMigration", "A=true,B=false"),
        ("--boot-deadline=30s", "--boot-deadline: must be a duration of 1m or more"),
        ("--poll-interval=0", "--poll-interval: must be a duration"),
        ("--max-concurrent-reconciles=0", "1 or more"),
        ("--health-addr=9440", "--health-addr: must be HOST:PORT"),
        ("--leader-elect --leader-elect-renew-deadline=2m", "renew-deadline must be shorter"),
        ("--leader-elect --leader-elect-retry-period=100s", "retry-period"),
        ("--leader-elect --leader-elect-lease-duration=1000000h", "from 1s to 24h"),
    ] {
        let error = parse(line).unwrap_err().to_string();
        assert!(error.contains(expected), "{line}: {error}");
    }
}

#[test]
fn the_manual_has_every_flag() {
    let manual = include_str!("../../../docs/controller.md");
    for (name, _) in table::known().into_iter().filter(|(name, _)| *name != "h") {
        assert!(manual.contains(&format!("`--{name}`")), "--{name}");
    }
}

#[test]
fn every_flag_in_the_help_has_an_effect_of_its_own() {
    let unknown = |name| Settings::default().set(name, "1").unwrap_err().message;
    for (name, ..) in table::FLAGS {
        assert_ne!(table::apply(&mut Flags::default(), name, "1"), Err(unknown(name)), "--{name}");
    }
}

const SAMPLES: &[(&str, &str)] = &[
    ("namespace", "openshift-machine-api"),
    ("namespace", ""),
    ("kubeconfig", "--a=b"),
    ("feature-gates", "A=true,MachineAPIMigration=true"),
    ("leader-elect", "true"),
    ("leader-elect", "F"),
    ("leader-elect-lease-duration", "2m17s"),
    ("logtostderr", "true"),
    ("vmodule", "machine*=4"),
    ("v", "-1"),
    ("health-addr", "[::1]:0"),
    ("trial-slots", "7"),
    ("log-format", "json"),
];

fn word() -> impl Strategy<Value = String> {
    let value = prop_oneof![".{0,12}", "[0-9]{0,22}(\\.[0-9]{0,3})?(h|m|s|ns)?", "[\\[\\]:=,0-9a]{0,8}"];
    let flag = (prop::sample::select(table::known()), value).prop_map(|((name, _), value)| format!("--{name}={value}"));
    prop_oneof![4 => flag, 1 => "[-=v]{0,4}", 1 => ".*", 1 => Just("--leader-elect".to_string())]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9440), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_spelling_of_a_flag_means_the_same(
        line in prop::collection::vec((prop::sample::select(SAMPLES), "--?", any::<bool>()), 0..8),
    ) {
        let (mut plain, mut spelt) = (Vec::new(), Vec::new());
        for ((name, value), dashes, apart) in line {
            plain.push(format!("--{name}={value}"));
            spelt.extend(match (table::known().contains(&(name, true)), apart) {
                (true, true) if value == "true" => vec![format!("{dashes}{name}")],
                (false, true) => vec![format!("{dashes}{name}"), value.into()],
                _ => vec![format!("{dashes}{name}={value}")],
            });
        }
        prop_assert_eq!(format!("{:?}", Flags::parse(&spelt).unwrap()), format!("{:?}", Flags::parse(&plain).unwrap()));
    }

    #[test]
    fn any_line_gives_usable_flags_or_an_error_fit_to_print(line in prop::collection::vec(word(), 0..4)) {
        match Flags::parse(&line) {
            Ok(flags) => prop_assert!(flags.workers >= 1 && !flags.options.poll_interval.is_zero()),
            Err(error) => prop_assert!(!error.0.is_empty() && !error.0.contains(char::is_control), "{error:?}"),
        }
    }

    #[test]
    fn a_leader_always_gives_up_before_others_take_over(millis in 1000..86_400_000_u64) {
        let [duration, renew, retry] = timing(&format!("--leader-elect --leader-elect-lease-duration={millis}ms"));
        prop_assert!(0 < retry && retry < renew && renew < duration);
    }
}
