//! Checks that the crates depend on each other in one direction only.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

/// What a crate may use, besides all that those may use. `None` for a crate with no place yet.
fn directly_below(name: &str) -> Option<&'static [&'static str]> {
    Some(match name {
        "cenote-format" | "cenote-kernels" | "cenote-store" | "xtask" => &[],
        "cenote-media" => &["cenote-format"],
        "cenote-dataset" => &["cenote-store", "cenote-media"],
        "cenote-version" | "cenote-order" | "cenote-arrow" => &["cenote-dataset"],
        "cenote-loader" => &["cenote-order", "cenote-kernels"],
        "cenote-tch" => &["cenote-loader"],
        "cenote-tables" => &["cenote-arrow"],
        "cenote-tql" => &["cenote-version", "cenote-order", "cenote-tables"],
        "cenote-interop" => &["cenote-version", "cenote-tables"],
        "cenote-crawl" => &["cenote-interop"],
        "cenote-viewer" | "cenote-cluster" => &["cenote-tql"],
        "cenote" => &["cenote-tch", "cenote-crawl", "cenote-viewer", "cenote-cluster"],
        "cenote-cli" | "cenote-benches" => &["cenote"],
        "cenote-python" | "cenote-integration-tests" => &["cenote-cli"],
        _ => return None,
    })
}

fn may_use(user: &str, used: &str) -> bool {
    let below = directly_below(user).unwrap_or_default();
    below.iter().any(|&lower| lower == used || may_use(lower, used))
}

/// Crates that users install, and that must build with no libtorch.
const FRONT_ENDS: [&str; 2] = ["cenote-cli", "cenote-python"];

type Packages<'a> = BTreeMap<&'a str, &'a Value>;

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn violations(metadata: &Value) -> Vec<String> {
    let packages: Packages = list(&metadata["packages"]).map(|p| (text(&p["name"]), p)).collect();
    let mut found = Vec::new();
    for (&name, package) in &packages {
        if directly_below(name).is_none() {
            found.push(format!("{name} has no place in xtask/src/layering.rs"));
            continue;
        }
        for dependency in list(&package["dependencies"]) {
            let used = text(&dependency["name"]);
            let allowed = if used == "cenote-integration-tests" {
                // Its servers are for any crate's tests.
                dependency["kind"] == "dev"
            } else if (name, used) == ("cenote-tql", "cenote-loader") {
                // Its tests stream views, but an edit to the loader must not rebuild the engine.
                dependency["kind"] == "dev"
            } else if packages.contains_key(used) {
                may_use(name, used)
            } else if matches!(used, "tch" | "torch-sys") {
                name == "cenote-tch"
            } else if used.starts_with("datafusion") || used.starts_with("ballista") {
                name == "cenote-tql" || may_use(name, "cenote-tql")
            } else {
                true
            };
            if !allowed {
                found.push(format!("{name} may not use {used}"));
            }
        }
        if FRONT_ENDS.contains(&name) {
            let mut reached = BTreeSet::new();
            for feature in package["features"].as_object().unwrap().keys() {
                enable(&packages, name, feature, &mut reached);
            }
            enable(&packages, name, "", &mut reached);
            if reached.iter().any(|&(name, _)| name == "cenote-tch") {
                found.push(format!("{name} needs libtorch"));
            }
        }
    }
    found
}

/// Adds to `reached` every (crate, feature) of ours that turning on this one brings in.
fn enable<'a>(
    packages: &Packages<'a>,
    name: &'a str,
    feature: &'a str,
    reached: &mut BTreeSet<(&'a str, &'a str)>,
) {
    let Some(package) = packages.get(name) else { return };
    if !reached.insert((name, feature)) {
        return;
    }
    let mut optional = Vec::new();
    for entry in list(&package["features"][feature]).map(text) {
        if let Some(used) = entry.strip_prefix("dep:") {
            optional.push(used);
        } else if let Some((used, feature)) = entry.split_once('/') {
            // `crate?/feature` matches no name, which is right: it brings no crate in.
            optional.push(used);
            enable(packages, used, feature, reached);
        } else {
            enable(packages, name, entry, reached);
        }
    }
    for dependency in list(&package["dependencies"]).filter(|d| d["kind"] != "dev") {
        let used = text(&dependency["name"]);
        if dependency["optional"] != true || optional.contains(&used) {
            let default = if dependency["uses_default_features"] == true { "default" } else { "" };
            for feature in list(&dependency["features"]).map(text).chain([default]) {
                enable(packages, used, feature, reached);
            }
        }
    }
}

/// The violations after one edit to the real manifest of `name`.
fn violations_after(name: &str, edit: impl FnOnce(&mut Value)) -> Vec<String> {
    let mut metadata = crate::workspace::metadata().unwrap();
    let packages = metadata["packages"].as_array_mut().unwrap();
    edit(packages.iter_mut().find(|package| package["name"] == name).unwrap());
    violations(&metadata)
}

fn violations_after_adding(name: &str, dependency: Value) -> Vec<String> {
    violations_after(name, |package| {
        package["dependencies"].as_array_mut().unwrap().push(dependency)
    })
}

#[test]
fn the_workspace_keeps_its_layers() {
    assert_eq!(violations(&crate::workspace::metadata().unwrap()), [""; 0]);
}

#[test]
fn a_dependency_against_the_layers_is_found() {
    for (name, used) in [
        ("cenote-format", "cenote-store"),
        ("cenote-dataset", "cenote-version"),
        ("cenote-loader", "cenote-version"),
        ("cenote-interop", "cenote-loader"),
        ("cenote-tql", "cenote-loader"),
        ("cenote-loader", "tch"),
        ("cenote", "torch-sys"),
        ("cenote-version", "datafusion"),
        ("cenote-interop", "datafusion-common"),
    ] {
        let found = violations_after_adding(name, json!({ "name": used }));
        assert!(found.contains(&format!("{name} may not use {used}")), "{name}, {used}: {found:?}");
    }
}

#[test]
fn every_way_for_the_cli_to_need_libtorch_is_found() {
    let by_feature = json!({ "name": "cenote", "features": ["tch"] });
    for found in [
        violations_after_adding("cenote-cli", json!({ "name": "cenote-tch" })),
        violations_after_adding("cenote-cli", by_feature),
        violations_after("cenote-cli", |cli| cli["features"]["gpu"] = json!(["cenote/tch"])),
        violations_after("cenote", |cenote| cenote["features"]["tql"] = json!(["tch"])),
    ] {
        assert!(found.contains(&"cenote-cli needs libtorch".to_owned()), "{found:?}");
    }
}

#[test]
fn an_unknown_crate_is_found() {
    let found = violations_after("xtask", |package| package["name"] = json!("cenote-extra"));
    assert!(found.contains(&"cenote-extra has no place in xtask/src/layering.rs".to_owned()));
}
