//! Who may import whom. docs/architecture.md gives the reasons.

use regex::Regex;
use std::{fs, path::Path};

/// Each module, and the others that it may use.
const MODULES: [(&str, &[&str]); 9] = [
    ("programs", &[]),
    ("model", &["programs"]),
    ("os", &["programs", "model"]),
    ("job", &["programs", "model"]),
    ("observe", &["programs", "model", "os"]),
    ("report", &["programs", "model", "job"]),
    ("cli", &["programs", "model"]),
    ("runtime", &["model", "job", "observe", "os"]),
    ("app", &["model", "os", "job", "report", "cli", "runtime"]),
];

/// These reach the system through `os` or not at all, so that they run on the invented machine.
const SEALED: [&str; 6] = ["programs", "model", "job", "observe", "report", "runtime"];
const SYSTEM_PARTS_OF_STD: [&str; 5] = ["env", "fs", "net", "process", "thread"];
const SYSTEM_NAMES: &str = r"\b(Instant|SystemTime|nix::|rustix::|sysinfo::|std(in|out|err)\(\))";

/// The first name of each path below `root`: `a` and `c` for `root::{a::b, c}`.
fn names_below(root: &str, code: &str) -> Vec<String> {
    let start = Regex::new(&format!(r"\b({root}::)+")).unwrap();
    let token = Regex::new(r"\w+|\S").unwrap();
    let mut names = Vec::new();
    for path in start.find_iter(code) {
        let mut depth = 0;
        let mut previous = "";
        for token in token
            .find_iter(&code[path.end()..])
            .map(|token| token.as_str())
        {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                name if depth <= 1 && ["", "{", ","].contains(&previous) => names.push(name.into()),
                _ => {}
            }
            if depth == 0 {
                break;
            }
            previous = token;
        }
    }
    names
}

/// What this code of `module` uses, and may not.
fn breaches(module: &str, source: &str) -> Vec<String> {
    let row = |name: &str| MODULES.iter().find(|(known, _)| *known == name);
    let (_, allowed) = row(module).unwrap_or_else(|| panic!("{module} has no row in MODULES"));
    let code = Regex::new(r"(?m)^\s*//.*").unwrap().replace_all(source, "");

    let mut found = [names_below("crate", &code), names_below("super", &code)].concat();
    found.retain(|name| row(name).is_some() && name != module && !allowed.contains(&name.as_str()));
    if SEALED.contains(&module) {
        let mut of_std = names_below("std", &code);
        of_std.retain(|name| SYSTEM_PARTS_OF_STD.contains(&name.as_str()));
        found.extend(of_std);
        let system_names = Regex::new(SYSTEM_NAMES).unwrap();
        found.extend(
            system_names
                .find_iter(&code)
                .map(|name| name.as_str().into()),
        );
    }
    found
}

fn check(module: &str, path: &Path) {
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            check(module, &entry.unwrap().path());
        }
    } else {
        let found = breaches(module, &fs::read_to_string(path).unwrap());
        assert!(found.is_empty(), "{} may not use {found:?}", path.display());
    }
}

#[test]
fn each_module_uses_only_what_it_may() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if !["lib", "main"].contains(&module) {
            check(module, &path);
        }
    }
}

#[test]
fn a_breach_is_seen_however_it_is_written() {
    let cases = [
        ("use crate::os::Reader;", "os"),
        (
            "use crate::{model::{Id, Pid}, observe::Context};",
            "observe",
        ),
        ("let text = super::super::report::line();", "report"),
        ("use std::{fmt, fs::File};", "fs"),
        ("let now = Instant::now();", "Instant"),
    ];
    for (code, breach) in cases {
        assert_eq!(breaches("job", code), [breach]);
    }
    assert!(breaches("job", "use crate::model::{Id, os};\n// not crate::os").is_empty());
}
