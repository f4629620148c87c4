//! Whether the arguments and the variables of a process are still those of its start, and lead to its program.

use super::snapshot::Snapshot;
use crate::{
    model::Escaped,
    os::launch::program::{self, Place},
    programs::{
        interpreters::{self, Operand},
        kinds::{file_name, is_comm_of},
        variables::names_a_descriptor,
    },
};
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::Path,
};

const REWRITTEN: &str = "it has rewritten its arguments";

/// A title leaves the rest of the arguments' place filled with zeroes, or runs on past its end. Most
/// begin like `nginx: master`.
pub fn arguments(old: &Snapshot) -> Result<Vec<OsString>, String> {
    let is_padded = memchr::memmem::find(&old.command, b"\0\0\0").is_some();
    let first_word = old.command.split(|byte| b" \0".contains(byte)).next();
    let is_a_title = is_padded || first_word.is_some_and(|it| it.ends_with(b":"));
    match old.command.strip_suffix(b"\0") {
        Some(words) if !is_a_title => Ok(words.split(|&byte| byte == 0).map(text).collect()),
        _ => Err(REWRITTEN.into()),
    }
}

pub fn variables(old: &Snapshot) -> Result<BTreeMap<OsString, OsString>, String> {
    let mut variables = BTreeMap::new();
    for entry in old.environment.split_inclusive(|&byte| byte == 0) {
        let (Some(equals @ 1..), [.., 0]) = (memchr::memchr(b'=', entry), entry) else {
            return Err("it has written over its environment".into());
        };
        let (name, value) = (&entry[..equals], &entry[equals + 1..entry.len() - 1]);
        if names_a_descriptor(name) {
            let name = Escaped(name);
            return Err(format!("it was handed an open socket, as its {name} shows"));
        }
        // Of two with one name, a program sees the first.
        variables.entry(text(name)).or_insert(text(value));
    }
    Ok(variables)
}

/// Checks that `args` would start the same program in `directory`, or a later release of it. If the kernel
/// has put the interpreter of a `#!` line before them, that is taken off again.
pub fn find_program(
    old: &Snapshot,
    kernel_name: &[u8],
    args: &mut Vec<OsString>,
    variables: &BTreeMap<OsString, OsString>,
    directory: &Path,
) -> Result<(), String> {
    let place = Place::new(directory, variables);
    let words = Vec::from_iter(args.iter().map(|word| word.as_bytes()));
    // The kernel names a process for the path that it was started by, whatever has become of that since.
    let was_started_by =
        |word: &[u8]| word.contains(&b'/') && is_comm_of(file_name(word), kernel_name);

    let found = program::executable(words[0], &place);
    if !found.is_ok_and(|path| old.program.is_named_by(&path) || was_started_by(words[0])) {
        if words[0].contains(&b' ') {
            return Err(REWRITTEN.into());
        }
        let program = Escaped::of(&old.program.path);
        return Err(format!(
            "its first argument does not lead to its program, {program}"
        ));
    }
    check_script(&words, directory)?;
    // The search of PATH would pass on to the system's Python, which is the same program.
    let environment = variables.get(OsStr::new("VIRTUAL_ENV"));
    if words[0].starts_with(b"python") && environment.is_some_and(|it| !directory.join(it).exists())
    {
        return Err("its virtual environment is gone".into());
    }

    if let [interpreter, script, ..] = words[..] {
        let has_its_line = |path: &Path| {
            program::first_line(path).trim_ascii_end() == [b"#!", interpreter].concat()
        };
        if was_started_by(script)
            && program::executable(script, &place).is_ok_and(|it| has_its_line(&it))
        {
            args.remove(0);
        }
    }
    Ok(())
}

/// The rehearsal of any start looks for a script with a known ending. This looks for one that is a path.
fn check_script(words: &[&[u8]], directory: &Path) -> Result<(), String> {
    let operand = interpreters::operand(file_name(words[0]), words[1..].iter().copied());
    let Some(Operand::Script(script @ ([b'/', ..] | [b'.', b'/', ..]))) = operand else {
        return Ok(());
    };
    let path = directory.join(text(script));
    // Node completes the name.
    if path.exists() || path.with_extension("js").exists() {
        return Ok(());
    }
    Err(format!("its script {} cannot be found", Escaped(script)))
}

fn text(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).into()
}
