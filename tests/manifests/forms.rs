//! Manifests as people really have them all mean the same.

use machine_api_provider_ibmcloud::manifests::{Kind, Sources};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn assert_same_set(content: impl AsRef<[u8]>) {
    let desk = Desk::new().with("f", content);
    let read = Sources::new(&[desk.0.path().join("f")], None).load().unwrap_or_else(|errors| panic!("{errors}"));
    assert_eq!(read.sets, load(SET).sets);
    assert_eq!(read.warnings.to_string(), "");
}

fn set_as_json() -> Value {
    serde_saphyr::from_str(SET).unwrap()
}

#[test]
fn a_plain_set_is_read_with_its_place_and_the_default_namespace() {
    let manifests = load(&format!("# A comment\n{SET}"));
    let [set] = &manifests.sets[..] else { panic!() };
    assert_eq!((set.metadata.key().to_string(), set.spec.replicas), (format!("{NAMESPACE}/shop-web"), Some(2)));
    assert_eq!(manifests.declared[0].spec.primary_network_interface.security_groups, ["shop-nodes", "shop-https"]);
    assert_eq!(manifests.origin(Kind::MachineSet, &set.metadata.key()).unwrap().to_string(), "f.yaml:2");
}

#[test]
fn files_saved_on_windows() {
    let windows = format!("\u{feff}{}", SET.replace('\n', "\r\n"));
    assert_same_set(&windows);
    assert_same_set(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_same_set(windows.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    assert_same_set(format!("{}---\n{windows}", key_secret()));
}

#[test]
fn json_alone_in_lists_and_as_jq_prints_it() {
    let (set, other) = (set_as_json(), json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "b"}}));
    assert_same_set(set.to_string());
    assert_same_set(format!("{set:#}").replace("  ", "\t"));
    assert_same_set(json!({"kind": "List", "items": [other, {"kind": "MachineSetList", "items": [set]}]}).to_string());
    assert_same_set(json!([other, set]).to_string());
    assert_same_set(format!("{other:#}\n{set:#}\n"));
    assert_same_set(format!(r#"{{"kind":"ConfigMap","data":{{"a":"\ud83d\ude80 \/"}}}}{set}"#));
    validate(format!("{other}\n\n{}", set.to_string().replace("eu-gb-2", "jp-tok-1"))).says(&["f.yaml:3: error"]);
}

#[test]
fn empty_documents_and_unrelated_kinds_are_skipped() {
    let kinds = ["MachineHealthCheck", "ControlPlaneMachineSet"];
    let others = kinds.map(|kind| format!("---\napiVersion: machine.openshift.io/v1\nkind: {kind}\nspec: <x>\n"));
    assert_same_set(format!("---\n# nothing\n---\n{SET}...\n{}---\n", others.concat()));
}

#[test]
fn a_list_pasted_in_at_column_zero() {
    assert_same_set(set_with("[shop-nodes, shop-https]", "[\n  \"shop-nodes\",\n  \"shop-https\"\n]"));
}

#[test]
fn quoted_numbers() {
    assert_same_set(set_with("replicas: 2", "replicas: \"2\""));
    assert_same_set(set_with("replicas: 2", "replicas: 2.0"));
    assert_eq!(load(&set_with("replicas: 2", "replicas: null")).sets[0].spec.replicas, None);
    let spec = &load(&set_with_field("bootVolume: {sizeGiB: '120'}\n          secureBoot: yes")).declared[0].spec;
    assert_eq!((spec.boot_volume.size_gib, spec.secure_boot), (Some(120), Some(true)));
}

#[test]
fn text_that_looks_like_a_number_keeps_its_spelling() {
    let text =
        set_with_field("tags: [{name: cost, value: 0042}]").replace("labels: {", "labels: {ocp: 4.10, blank: , ");
    let manifests = load(&text);
    let labels = &manifests.sets[0].spec.template.metadata.labels;
    assert_eq!((&*labels["ocp"], &*labels["blank"]), ("4.10", ""));
    assert_eq!(manifests.declared[0].spec.tags[0].text(), "cost:0042");
}

#[test]
fn own_keys_win_over_merged_ones_and_earlier_merges_over_later() {
    assert_same_set(set_with(
        "          vpc: shop-vpc\n",
        "          <<: [&first {vpc: shop-vpc, image: other}, {vpc: other, zone: other}, *first]\n",
    ));
}

#[test]
fn keys_in_another_case_are_read_and_flagged_where_a_cluster_would_not() {
    let manifests = load(&set_with("replicas:", "Replicas:").replace("vpc:", "VPC:"));
    assert_eq!((manifests.sets[0].spec.replicas, &*manifests.declared[0].spec.vpc), (Some(2), "shop-vpc"));
    assert_eq!(
        manifests.warnings.to_string(),
        "f.yaml:6: warning: MachineSet shop-web: spec.Replicas: is read as replicas, but a cluster takes only that spelling"
    );
}

#[test]
fn an_export_from_a_cluster_keeps_what_shows_that_it_is_one() {
    let manifests = load(include_str!("exported.yaml"));
    let machine = &manifests.machines[0];
    assert_eq!(manifests.warnings.to_string(), "");
    assert_eq!((machine.metadata.uid.as_deref(), machine.set_name()), (Some("3c2e"), Some("shop-web")));
    assert!(machine.status.node_ref.is_some());
}

#[test]
fn harmless_unknown_keys_outside_the_provider_spec_are_warnings_that_point_to_the_right_one() {
    let warns = |text: String, parts: &[&str]| {
        validate(text).exits(0).says(parts);
    };
    warns(set_with("selector:", "selectors:"), &["f.yaml:7: warning", "did you mean selector?"]);
    warns(format!("{SET}        taints: []\n"), &["f.yaml:26: warning", "belongs at spec.template.spec.taints"]);
    warns(format!("{SET}      tags: []\n"), &["belongs at spec.template.spec.providerSpec.value.tags"]);
    warns(set_with_field("tags: [{name: a/b}]"), &["f.yaml:26: warning", "is not a valid tag"]);
    let misspelt = "name: shop-web\n  annotations: {ibmcloud-provider/replacment: disabled}";
    warns(set_with("name: shop-web", misspelt), &["f.yaml:5: warning", "did you mean replacement?"]);
}

#[test]
fn a_file_that_is_cut_off_anywhere_is_never_taken_in_silence() {
    let whole = load(SET).declared.remove(0).spec;
    let secrets = key_secret() + &user_data_secret(STUB) + "---\n";
    for end in 0..SET.len() {
        let Ok(cut) = Sources::from_text("f", &format!("{secrets}{}", &SET[..end])).load() else { continue };
        let is_silent = cut.warnings.is_empty();
        assert!(!is_silent || cut.declared.iter().all(|declared| declared.spec == whole), "{}", &SET[..end]);
    }
    for rest in ["", "userDataSecret:", "userDataSecret:\n            name:"] {
        let cut = set_with("userDataSecret: {name: web-boot}", rest);
        validate(cut).exits(0).says(&["warning", "userDataSecret", "without user data", "cut off"]);
    }
    assert_eq!(load(&set_with("{name: web-boot}", "null")).warnings.to_string(), "");
}

#[test]
fn a_set_of_none_is_valid() {
    validate(set_with("replicas: 2", "replicas: 0")).exits(0).says(&["1 MachineSet and 0 Machines ask for 0 VSIs"]);
}

#[test]
fn overrides_come_from_the_status_of_every_infrastructure() {
    let vpc = infrastructure("{name: VPC, url: 'https://vpc.invalid/v1'}, {name: COS, url: x}");
    let manifests =
        load(&format!("{vpc}{}{}", infrastructure(""), infrastructure("{name: IAM, url: 'http://i.invalid'}")));
    assert_eq!(
        manifests.endpoints,
        [("VPC", "https://vpc.invalid/v1"), ("IAM", "http://i.invalid")].into_iter().collect()
    );
    assert_eq!(manifests.warnings.to_string(), "");
    validate(vpc.replace("serviceEndpoints", "serviceEndpoint")).says(&["did you mean serviceEndpoints?"]);
    validate(vpc.replace("status: {platformStatus", "spec: {platformSpec")).says(&["belongs at status.platformStatus"]);
}

proptest! {
    #[test]
    fn no_slip_of_the_hand_panics_or_shows_the_key(at: prop::sample::Index, cut in 0..12_usize, typed in "[-:&*<>{}\\[\\]'\"|!%@#é\t\n a0]{0,3}") {
        let mut text = format!("{SET}{}", secret("cloud-key", &format!("stringData:\n  ibmcloud_api_key: {KEY}")));
        let at = at.index(text.len());
        text.replace_range(at..(at + cut).min(text.len()), &typed);
        let said = Sources::from_text("f", &text).load().map_or_else(|errors| errors.to_string(), |read| format!("{read:?}"));
        prop_assert!(!said.contains("hunter2"), "{said}");
    }
}
