//! The hints for a search with no target: what may the user have meant? What cannot be read here only costs
//! a hint.

use super::{choose::choose, matching::is_comm_of_one, resolve::resolve_path, search::Criteria};
use crate::{
    model::{
        Code, Endpoint, Escaped, Fact, Note, Pattern, Pid, Process, Query, Selector, Style,
        shell_word,
    },
    observe::{
        context::Context,
        net::listeners::listeners_on,
        pinned::{ARGUMENTS, Pinned, STATE},
        track::family::Family,
    },
    os::{FileKind, System},
    programs::kinds::{COMM_LENGTH, is_comm_of},
};
use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

/// A longer pattern was not typed by hand, and gets no variants.
const LONGEST_TYPED: usize = 256;

/// A hint gets this long for another pass over all processes, which may touch a slow file system.
const PASS_BUDGET: Duration = Duration::from_secs(2);

/// The hints about one selector.
struct Hints<'a> {
    context: &'a Context<'a>,
    /// The selector's place in the query.
    index: usize,
    near_misses: &'a [Pinned],
}

/// The patterns that the user may have meant, each with the words that suggest it.
pub fn variants(pattern: &Pattern) -> Vec<(&'static str, Pattern)> {
    let (text, style) = (&pattern.text[..], pattern.style);
    if text.len() > LONGEST_TYPED {
        return Vec::new();
    }
    let [mut any_case, mut regex, mut no_word] = [style; 3];
    any_case.ignore_case = true;
    regex.regex |= pattern.has_regex_syntax();
    no_word.word = false;
    let trimmed = text.trim_ascii();
    let mut variants = Vec::new();
    for (words, other_text, other_style) in [
        ("with --ignore-case", text, any_case),
        ("with --regex", text, regex),
        ("without --word", text, no_word),
        ("without the white space around it", trimmed, style),
    ] {
        if other_text != text || other_style != style {
            variants.extend(usable(other_text, other_style).map(|variant| (words, variant)));
        }
    }
    variants
}

/// The pattern, unless gracestop would reject it.
fn usable(text: &[u8], style: Style) -> Option<Pattern> {
    let pattern = Pattern::new(text.into(), style).ok()?;
    pattern.too_broad().is_none().then_some(pattern)
}

/// `variants` are those of PATTERN.
pub fn hints<'a>(
    context: &'a Context<'a>,
    variants: &[(&str, Pattern)],
    near_misses: &[Pid],
) -> Vec<Note> {
    let near_misses = context.readable(near_misses);
    let mut notes = Vec::new();
    for (index, selector) in context.scope.query.selectors.iter().enumerate() {
        let hints = Hints {
            context,
            index,
            near_misses: &near_misses,
        };
        match selector {
            Selector::Pattern(pattern) => {
                for (words, variant) in variants {
                    notes.extend(hints.variant(words, variant));
                }
                let text = String::from_utf8_lossy(&pattern.text);
                notes.extend(hints.port(&text));
                notes.extend(hints.pid(&text));
                notes.extend(unit(&text));
                notes.extend(hints.other_link(Path::new(OsStr::from_bytes(&pattern.text))));
            }
            // A longer list is not typed by hand.
            Selector::Pids(pids) if pids.len() == 1 => {
                notes.extend(hints.port(&pids[0].to_string()))
            }
            Selector::Names(names) => {
                for name in names {
                    notes.extend(hints.cut_name(name).or_else(|| hints.name_as_pattern(name)));
                }
            }
            Selector::Exes(paths) => notes.extend(hints.other_executable(paths)),
            _ => {}
        }
    }
    notes
}

fn hint(found: &Process, message: String) -> Option<Note> {
    Some(Note::new(Code::Hint, message).about(found.pid))
}

/// `systemctl` would take the pattern for a unit.
fn unit(text: &str) -> Option<Note> {
    let unit = shell_word(text.as_bytes());
    let message = format!("for a unit of systemd, use --service {unit}");
    text.ends_with(".service")
        .then(|| Note::new(Code::Hint, message))
}

impl Hints<'_> {
    fn variant(&self, words: &str, variant: &Pattern) -> Option<Note> {
        let found = self.target_of(variant.clone())?;
        hint(&found, format!("the pattern would match {found} {words}"))
    }

    fn port(&self, text: &str) -> Option<Note> {
        let endpoint: Endpoint = text.parse().ok()?;
        let has_port = !self.context.scope.query.endpoints().is_empty();
        let listeners = || listeners_on(self.context.reader, &[endpoint]).unwrap_or_default();
        if has_port || listeners().is_empty() {
            return None;
        }
        let message =
            format!("something listens on that port; to select it, use --port {endpoint}");
        Some(Note::new(Code::Hint, message))
    }

    /// `kill` would take the pattern for a PID.
    fn pid(&self, text: &str) -> Option<Note> {
        let pid = text.parse().ok()?;
        let found = self.context.readable(&[pid]).pop()?;
        let message = format!("{found} has that PID; to select it, use --pid {pid}");
        hint(&found, message)
    }

    fn name_as_pattern(&self, name: &[u8]) -> Option<Note> {
        let found = self.target_of(usable(name, Style::default())?)?;
        let name = Escaped(name);
        let message = format!("'{name}' would match {found} as PATTERN, without --name");
        hint(&found, message)
    }

    /// `ps` and `top` show the kernel's name, and a longer one that a process gives itself is lost.
    fn cut_name(&self, name: &[u8]) -> Option<Note> {
        let is_cut = |process: &&Pinned| {
            let comm = &process.stat.comm;
            let is_explained = process.called().is_some_and(|it| is_comm_of(it, comm));
            is_comm_of(name, comm)
                && (name.len() == COMM_LENGTH || name.len() > COMM_LENGTH && !is_explained)
        };
        let cut = self.near_misses.iter().filter(is_cut).cloned().collect();
        let found = self.target_among(cut, None)?;
        let message = format!(
            "the kernel calls {found} '{}', but cuts names at {COMM_LENGTH} bytes, so others may \
             share that; use its program's whole name, or --pid {}",
            Escaped(&found.stat.comm),
            found.pid,
        );
        hint(&found, message)
    }

    /// A process runs another file than it was started as if a `current` link has moved, a file has been renamed, or it is a script.
    fn other_executable(&self, paths: &[PathBuf]) -> Option<Note> {
        let paths = paths.to_vec();
        let found = self.target_where(STATE, move |system, pid| {
            Ok(is_comm_of_one(&paths, &system.stat(pid)?.comm))
        })?;
        let exe = Escaped::of(found.exe.as_ref()?);
        let message = format!("{found} was started under that name, but runs {exe}");
        hint(&found, message)
    }

    fn other_link(&self, path: &Path) -> Option<Note> {
        if !path.as_os_str().as_bytes().contains(&b'/') {
            return None;
        }
        let (real, kind) = resolve_path(self.context.reader, path).ok()?;
        if kind == FileKind::Missing {
            return None;
        }
        let shown = Escaped::of(&real).to_string();
        let given = path.to_owned();
        let found = self.target_where(ARGUMENTS, move |system, pid| {
            names_path(system, pid, &given, &real)
        })?;
        let message = format!(
            "{found} names {shown} by another path, and PATTERN is compared as text; \
             see gracestop list --pid {}",
            found.pid
        );
        hint(&found, message)
    }

    /// The first target that there would be if this test took the selector's place.
    fn target_where(
        &self,
        topic: &'static str,
        test: impl Fn(&dyn System, Pid) -> Fact<bool> + Send + Sync + 'static,
    ) -> Option<Arc<Process>> {
        // The search has not kept what the exact selectors pick.
        if self.context.scope.query.is_exact() {
            return None;
        }
        let reader = self.context.reader.with_budget(PASS_BUDGET);
        let passed = reader.filter(topic, &self.context.all_pids().ok()?, test);
        self.target_among(self.context.readable(&passed), None)
    }

    fn target_of(&self, pattern: Pattern) -> Option<Arc<Process>> {
        self.target_among(self.near_misses.to_vec(), Some(Selector::Pattern(pattern)))
    }

    /// The first target that there would be with `other` in the selector's place, or without it.
    fn target_among(&self, pins: Vec<Pinned>, other: Option<Selector>) -> Option<Arc<Process>> {
        let query: Arc<Query> = Arc::new(self.context.scope.query.replacing(self.index, other));
        let criteria = Criteria::new(&query, None);
        let mut family = Family::new(self.context, 0);
        let suspects = criteria.keep_suspects(self.context.reader, pins);
        choose(&mut family, &query, suspects);
        Some(Arc::clone(&family.members.first()?.pinned.process))
    }
}

/// Whether an argument leads to `real`, or into it. Only one that looks like the file is looked up,
/// since a look-up can mount a file system.
fn names_path(system: &dyn System, pid: Pid, given: &Path, real: &Path) -> Fact<bool> {
    let looks_alike = |path: &Path| {
        [given, real].iter().any(|wanted| {
            path.file_name() == wanted.file_name()
                || path.extension().is_some() && path.extension() == wanted.extension()
        })
    };
    for arg in system.command(pid)?.args() {
        let value = arg.rsplit(|&byte| byte == b'=').next().unwrap_or(arg);
        let path = Path::new(OsStr::from_bytes(value));
        let resolved = || system.resolve(&system.cwd(pid)?.join(path));
        if path.starts_with(real) || looks_alike(path) && resolved().is_ok_and(|it| it.0 == real) {
            return Ok(true);
        }
    }
    Ok(false)
}
