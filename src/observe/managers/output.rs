//! The end of what a managed service has written. A file is read with the rights of the manager's user,
//! since that user chooses where it is. What cannot be read here only costs a hint.

use super::questions::run;
use crate::{
    model::{Call, Exit, Inheritance, Lines, Managed, Pid},
    observe::context::Context,
    os::System,
    programs::{clients::Services, managers::LOGGERS},
};
use anstream::adapter::strip_bytes;
use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

/// The report shows this many lines.
const LINES: usize = 20;

/// The last lines of each stream. The service was started `age` ago at most. Its old release wrote to
/// `files`, and the user has named `log`.
pub fn tails(
    context: &Context,
    log: Option<PathBuf>,
    files: &[PathBuf],
    age: Duration,
) -> Vec<Lines> {
    let Some(service) = &context.scope.managed else {
        return Vec::new();
    };
    let manager = &service.manager;
    let tail = |file: PathBuf| Call {
        inherits: Inheritance::VariablesAndDirectory,
        ..manager.run(vec!["tail".into(), "-n20".into(), "--".into(), file.into()])
    };
    let mut calls = Vec::from_iter(log.map(tail));
    if calls.is_empty() {
        calls = questions(context, service, age);
        calls.extend(all_files(context, service, files).into_iter().map(tail));
    }

    let lines = |call| match run(context.reader, manager, call) {
        Ok((Exit::Code(0), written)) => lines_of([written.stdout, written.stderr].concat()),
        _ => Vec::new(),
    };
    calls.into_iter().map(lines).collect()
}

/// Joins the `tails`, without the lines that the `earlier` ones had already.
pub fn end_of(mut tails: Vec<Lines>, earlier: &[Lines]) -> Vec<u8> {
    for (now, before) in tails.iter_mut().zip(earlier) {
        // The first line of a tail may be cut.
        let is_old = |count: &usize| {
            before.ends_with(&now[1..*count]) && before.ends_with(&now[count - 1..*count])
        };
        let old = (1..=now.len()).rev().find(is_old);
        now.drain(..old.unwrap_or(0));
    }
    tails.retain(|lines| !lines.is_empty());
    // Each stream gets its share, or old lines in one stream could hide the new ones in another.
    let share = LINES / tails.len().max(1);
    let ends = tails
        .iter()
        .flat_map(|lines| &lines[lines.len().saturating_sub(share)..]);
    Vec::from_iter(ends.cloned()).join(&b'\n')
}

/// The lines come without colours, and without the headings of pm2.
fn lines_of(output: Vec<u8>) -> Lines {
    let output = strip_bytes(&output).into_vec();
    let is_heading = |line: &[u8]| line.starts_with(b"[TAILING]") || line.ends_with(b" lines:");
    let lines = output.split(|&byte| byte == b'\n');
    lines
        .filter(|line| !line.is_empty() && !is_heading(line))
        .map(Vec::from)
        .collect()
}

/// These calls show what the manager has kept itself.
fn questions(context: &Context, service: &Managed, age: Duration) -> Vec<Call> {
    let manager = &service.manager;
    let tails = (manager.client.tails)(&manager.route, &service.entries[0].id, age.as_secs() + 1);
    let call = |words: Vec<String>| {
        if words[0] == manager.client.program() {
            manager.call(words.iter().map(String::as_str))
        } else {
            // The journal is often closed to a user, and says itself whose lines are whose.
            let call = manager.run(words.into_iter().map(Into::into).collect());
            Call {
                user: context.reader.own_user(),
                ..call
            }
        }
    };
    tails.into_iter().map(call).collect()
}

/// runit and s6 keep nothing. A service writes to their logger, or to where they write themselves.
fn all_files(context: &Context, service: &Managed, known: &[PathBuf]) -> Vec<PathBuf> {
    // The workers of a cluster share the output of pm2's daemon, and write elsewhere.
    if service.has_no_listener() {
        return Vec::new();
    }
    let mut files = known.to_vec();
    if let Services::OneInItsDirectory = service.manager.client.services {
        if files.is_empty() {
            files = files_of(context, &[service.manager.process.pid]);
        }
        let directory = Path::new(&service.entries[0].id).join("log");
        files.extend(file_of_logger(context, &directory));
    }
    files
}

/// The regular files to which these processes have their stdout and stderr.
pub fn files_of(context: &Context, pids: &[Pid]) -> Vec<PathBuf> {
    let streams = |system: &dyn System, &pid: &Pid| {
        let paths = [system.stream(pid, 1)?, system.stream(pid, 2)?];
        Ok(paths.map(|path| path.filter(|path| system.owner_of(path).is_some())))
    };
    let each = context.reader.each("its output", pids, streams);
    let mut files = Vec::from_iter(each.into_iter().flatten().flatten().flatten());
    files.dedup();
    files
}

fn file_of_logger(context: &Context, directory: &Path) -> Option<PathBuf> {
    let own = directory.to_owned();
    let works_there = move |system: &dyn System, pid| Ok(system.cwd(pid)? == own);
    let all = context.all_pids().ok()?;
    let there = context.readable(&context.reader.filter("its directory", &all, works_there));
    let logger = there.iter().find(|it| it.is_one_of(LOGGERS))?;
    let last = logger.command.as_ref().ok()?.args().last()?;
    Some(directory.join(OsStr::from_bytes(last)).join("current"))
}

#[test]
fn lines_that_were_there_before_are_left_out() {
    let lines = |text: &str| lines_of(text.replace(' ', "\n").into());
    for (before, now, shown) in [
        ("a b c", "a b c", ""),
        ("a b c", "b c d e", "d e"),
        ("aa b c", "a b c d", "d"),
        ("a b", "c d", "c d"),
        ("", "c", "c"),
    ] {
        assert_eq!(
            lines_of(end_of(vec![lines(now)], &[lines(before)])),
            lines(shown)
        );
    }
}
