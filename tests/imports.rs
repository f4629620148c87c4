//! Who may import whom. docs/architecture.md gives the reasons.

use regex::Regex;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::LazyLock,
};

/// Each layer, and the others that it may use.
const LAYERS: [(&str, &[&str]); 11] = [
    ("programs", &[]),
    ("model", &["programs"]),
    ("os", &["programs", "model"]),
    ("job", &["programs", "model"]),
    ("observe", &["programs", "model", "os"]),
    ("report", &["programs", "model", "job"]),
    ("cli", &["programs", "model"]),
    ("runtime", &["model", "job", "observe", "os"]),
    (
        "phases",
        &["programs", "model", "job", "observe", "runtime"],
    ),
    (
        "verbs",
        &["model", "job", "observe", "os", "runtime", "phases"],
    ),
    (
        "app",
        &[
            "model", "os", "job", "observe", "report", "cli", "runtime", "verbs",
        ],
    ),
];

/// These reach the system through `os` or not at all, so that they run on the invented machine.
const SEALED: [&str; 8] = [
    "programs", "model", "job", "observe", "report", "runtime", "phases", "verbs",
];

macro_rules! regex {
    ($text:expr) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).unwrap());
        &*REGEX
    }};
}

/// What one file names. Its module goes by a path such as `crate::job::net`.
struct File {
    /// The names that its `use` lines bring in, each with its path.
    imports: BTreeMap<String, String>,
    /// Every path that it needs itself. One that it only passes on with `pub use` is none.
    paths: Vec<String>,
}

struct Source(BTreeMap<String, File>);

impl File {
    fn parse(text: &str) -> File {
        // In a module within the file, `super` is the file itself.
        let code = regex!(r"(?m)^\s*//.*|^ +use super::[^;]*;").replace_all(text, "");
        let uses = regex!(r"(?m)^ *(pub\S* )?use ([\w:{},\s*]*);");
        let mut imports = BTreeMap::new();
        let mut paths = Vec::new();
        for line in uses.captures_iter(&code) {
            for item in flatten(&line[2]) {
                let (path, name) = item.split_once(" as ").unwrap_or((&item, &item));
                let name = name.rsplit("::").next().unwrap();
                imports.insert(name.to_owned(), path.to_owned());
                if line.get(1).is_none() {
                    paths.push(path.to_owned());
                }
            }
        }
        let rest = uses.replace_all(&code, "");
        let written_out = regex!(r"\w+(::\w+)+").find_iter(&rest);
        paths.extend(written_out.map(|path| path.as_str().to_owned()));
        File { imports, paths }
    }
}

/// `a::b` and `a::c::d` for `a::{b, c::d}`.
fn flatten(tree: &str) -> Vec<String> {
    let mut prefixes = vec![String::new()];
    let mut paths = Vec::new();
    for part in regex!(r"([^{},]*)([{},]|$)").captures_iter(tree) {
        let name = part[1].trim();
        let path = format!("{}{name}", prefixes.last().unwrap());
        if &part[2] == "{" {
            prefixes.push(path);
            continue;
        }
        if !name.is_empty() {
            paths.push(path.trim_end_matches("::self").to_owned());
        }
        if &part[2] == "}" {
            prefixes.pop();
        }
    }
    paths
}

impl Source {
    fn of_gracestop() -> Source {
        let mut source = Source(BTreeMap::new());
        source.read(
            "crate",
            concat!(env!("CARGO_MANIFEST_DIR"), "/src").as_ref(),
        );
        source
    }

    fn of(files: &[(&str, &str)]) -> Source {
        let parse = |&(name, text): &(&str, &str)| (format!("crate::{name}"), File::parse(text));
        Source(files.iter().map(parse).collect())
    }

    fn read(&mut self, module: &str, folder: &Path) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = match path.file_stem().unwrap().to_str().unwrap() {
                "lib" | "main" => continue,
                "mod" => module.to_owned(),
                stem => format!("{module}::{stem}"),
            };
            if path.is_dir() {
                self.read(&name, &path);
            } else {
                let text = fs::read_to_string(path).unwrap();
                self.0.insert(name, File::parse(&text));
            }
        }
    }

    /// The module that defines what `path` names in `from`. `None` for another crate's.
    fn resolve(&self, from: &str, path: &str) -> Option<String> {
        let mut module = from.to_owned();
        let mut rest = path;
        while !rest.is_empty() {
            let (name, after) = rest.split_once("::").unwrap_or((rest, ""));
            let child = format!("{module}::{name}");
            let import = self.0.get(&module).and_then(|file| file.imports.get(name));
            match (name, import) {
                ("crate", _) => module = name.into(),
                ("super", _) => module.truncate(module.rfind("::")?),
                _ if self.0.contains_key(&child) => module = child,
                (_, Some(import)) if import.split("::").next() != Some(name) => {
                    module = self.resolve(&module, import)?;
                    if name.starts_with(char::is_uppercase) {
                        break;
                    }
                }
                _ if rest == path => return None,
                _ => break,
            }
            rest = after;
        }
        Some(module)
    }

    fn used_by(&self, module: &str) -> BTreeSet<String> {
        let paths = self.0[module].paths.iter();
        let used = paths.filter_map(|path| self.resolve(module, path));
        used.filter(|it| it != module && self.0.contains_key(it))
            .collect()
    }

    fn breaches(&self) -> Vec<String> {
        let layer = |module: &str| module.split("::").nth(1).unwrap().to_owned();
        let is_of_the_system = regex!(concat!(
            r"^(std::(env|fs|net::[TU]|process|thread|io::std|time::(Instant|SystemTime))",
            r"|Instant::|SystemTime::|io::std|nix::|rustix::|sysinfo::)"
        ));
        let mut found = Vec::new();
        for (module, file) in &self.0 {
            let own = layer(module);
            let row = LAYERS.iter().find(|row| row.0 == own);
            let (_, allowed) = row.unwrap_or_else(|| panic!("{own} has no row in LAYERS"));
            let mut used = Vec::from_iter(self.used_by(module));
            used.retain(|it| layer(it) != own && !allowed.contains(&layer(it).as_str()));
            if SEALED.contains(&own.as_str()) {
                // That one is only a table of names.
                let paths = file
                    .paths
                    .iter()
                    .filter(|it| *it != "nix::sys::signal::Signal");
                used.extend(paths.filter(|it| is_of_the_system.is_match(it)).cloned());
            }
            found.extend(used.iter().map(|it| format!("{module} uses {it}")));
        }
        found
    }

    /// The imports that close a circle, each with the way round it.
    fn circles(&self) -> Vec<String> {
        let mut circles = Vec::new();
        let mut done = BTreeSet::new();
        for module in self.0.keys() {
            self.walk(module, &mut Vec::new(), &mut done, &mut circles);
        }
        circles
    }

    fn walk(
        &self,
        module: &str,
        way: &mut Vec<String>,
        done: &mut BTreeSet<String>,
        circles: &mut Vec<String>,
    ) {
        if let Some(start) = way.iter().position(|earlier| earlier == module) {
            circles.push(way[start..].join(" > "));
        } else if done.insert(module.into()) {
            way.push(module.into());
            for next in self.used_by(module) {
                self.walk(&next, way, done, circles);
            }
            way.pop();
        }
    }
}

#[test]
fn each_layer_uses_only_what_it_may() {
    let breaches = Source::of_gracestop().breaches();
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = Source::of_gracestop().circles();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_breach_is_seen_however_it_is_written() {
    let breaches = |code| Source::of(&[("job", code), ("os", ""), ("model", "")]).breaches();
    for (code, breach) in [
        ("use crate::os::Reader;", "crate::os"),
        (
            "use crate::{model::{Pid, Port}, os::{self, Reader}};",
            "crate::os",
        ),
        ("let text = super::os::open();", "crate::os"),
        ("use std::{fmt, fs::File};", "std::fs::File"),
        ("let now = Instant::now();", "Instant::now"),
    ] {
        assert_eq!(breaches(code), [format!("crate::job uses {breach}")]);
    }
    assert!(breaches("use crate::model::{Pid, os};\n// not crate::os").is_empty());
}

#[test]
fn a_circle_is_seen_through_a_name_that_is_passed_on() {
    let circles = |code| {
        let top = ("job", "pub use gate::Gate;\npub use drain::Drain;");
        Source::of(&[
            top,
            ("job::gate", "use super::Drain;"),
            ("job::drain", code),
        ])
        .circles()
    };
    for code in [
        "use crate::job::Gate;",
        "use super::gate;",
        "use crate::job;\njob::Gate::new()",
    ] {
        assert_eq!(circles(code), ["crate::job::drain > crate::job::gate"]);
    }
    assert!(circles("use std::fmt;").is_empty());
}
