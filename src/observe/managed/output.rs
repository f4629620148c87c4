//! The end of what a managed service has written. It is read with the rights of the manager's user,
//! since that user chooses where it is. What cannot be read here only costs a hint.

use super::questions::run;
use crate::{
    model::{Call, Exit, Pid},
    observe::context::Context,
    os::System,
    programs::{clients::Services, managers::LOGGERS},
};
use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

/// `files` are those that it is known to write to. It was started `age` ago at most.
pub fn end_of(context: &Context, mut files: Vec<PathBuf>, age: Duration) -> Vec<u8> {
    let Some(service) = &context.scope.managed else {
        return Vec::new();
    };
    let manager = &service.manager;
    let id = &service.entries[0].id;
    if files.is_empty() && matches!(manager.client.services, Services::OneInItsDirectory) {
        files = match file_of_logger(context, &Path::new(id).join("log")) {
            Some(file) => vec![file],
            None => files_of(context, &[manager.process.pid]),
        };
    }

    let tail =
        |file: PathBuf| manager.run(vec!["tail".into(), "-n20".into(), "--".into(), file.into()]);
    let tail = |file| Call {
        needs_directory: true,
        ..tail(file)
    };
    let ask = |words: Vec<String>| match words[0] == manager.client.program() {
        true => manager.call(words.iter().map(String::as_str)),
        false => manager.run(words.into_iter().map(Into::into).collect()),
    };
    let calls: Vec<Call> = if files.is_empty() {
        let tails = (manager.client.tails)(&manager.route, id, age.as_secs() + 1);
        tails.into_iter().map(ask).collect()
    } else {
        files.into_iter().map(tail).collect()
    };

    let mut output = Vec::new();
    for call in calls {
        if let Ok((Exit::Code(0), written)) = run(context.reader, manager, call) {
            output.extend([written.stdout.trim_ascii(), b"\n", &written.stderr].concat());
        }
    }
    output
}

/// The regular files to which these processes have their stdout and stderr.
pub fn files_of(context: &Context, pids: &[Pid]) -> Vec<PathBuf> {
    let streams = |system: &dyn System, &pid: &Pid| {
        let paths = [system.stream(pid, 1)?, system.stream(pid, 2)?]
            .into_iter()
            .flatten();
        Ok(Vec::from_iter(
            paths.filter(|path| system.owner_of(path).is_some()),
        ))
    };
    let each = context.reader.each("its output", pids, streams);
    let mut files = Vec::from_iter(each.into_iter().flatten().flatten());
    files.dedup();
    files
}

fn file_of_logger(context: &Context, directory: &Path) -> Option<PathBuf> {
    let own = directory.to_owned();
    let works_there = move |system: &dyn System, pid| Ok(system.cwd(pid)? == own);
    let pids = context
        .reader
        .filter("its directory", &context.all_pids().ok()?, works_there);
    let logger = context
        .readable(&pids)
        .into_iter()
        .find(|it| it.is_one_of(LOGGERS))?;
    let last = logger.command.as_ref().ok()?.args().last()?;
    Some(directory.join(OsStr::from_bytes(last)).join("current"))
}
