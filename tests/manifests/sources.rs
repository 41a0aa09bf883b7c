//! Files, directories and standard input.

use std::fs::File;

use machine_api_provider_ibmcloud::manifests::Sources;

use crate::support::*;

#[test]
fn a_directory_gives_its_manifests_and_not_what_editors_leave() {
    let named = |name| set_with("shop-web", name);
    let mut desk = Desk::new().with("d/a.yaml", named("a")).with("d/b.yml", named("b"));
    for litter in ["a.yaml~", ".a.yaml.swp", ".#a.yaml", "#a.yaml#", "._a.yaml", "README.md", "old.yaml/a.yaml"] {
        desk = desk.with(&format!("d/{litter}"), "{");
    }
    desk.run("validate --offline -f d -f ./d/a.yaml").exits(0).says(&["2 MachineSets"]);
}

#[test]
fn a_directory_without_manifests_or_with_a_dangling_link_is_an_error() {
    let desk = Desk::new().with("empty/notes.txt", "").with("d/a.yaml", SET);
    std::os::unix::fs::symlink("nowhere", desk.0.path().join("d/b.yaml")).unwrap();
    desk.run("validate --offline -f empty -f d").has_errors(2).says(&["empty:", "no .yaml"]).says(&["d/b.yaml: error"]);
}

#[test]
fn standard_input_and_the_namespace_flag() {
    let desk = Desk::new().with("f.yaml", SET);
    let input = File::open(desk.0.path().join("f.yaml")).unwrap();
    Run::of(desk.vsictl("validate --offline -n staging -f -").stdin(input))
        .exits(0)
        .says(&["<stdin>:25: warning", "Secret staging/web-boot is not among the files"]);
}

#[test]
fn each_load_is_fresh_and_the_fingerprint_follows_the_contents() {
    let desk = Desk::new().with("d/a.yaml", SET);
    let sources = Sources::new(&[desk.0.path().join("d")], None);
    let first = sources.fingerprint();
    let desk = desk.with("d/a.yaml", SET);
    assert_eq!(sources.fingerprint(), first);

    let desk = desk.with("d/a.yaml", set_with("replicas: 2", "replicas: 3"));
    let second = sources.fingerprint();
    assert_ne!(second, first);
    assert_eq!(sources.load().unwrap().sets[0].spec.replicas, Some(3));

    let _desk = desk.with("d/b.yaml", "");
    assert_ne!(sources.fingerprint(), second);
    assert!(sources.load().is_err(), "the good file alone must not be acted on");
}
