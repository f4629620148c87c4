//! Running a manager's client. It runs as the manager's user, and gets no more than COMMAND would.

use super::account::Account;
use crate::{
    model::{Call, Exit, Fact, Fault, Pid, Written},
    os::{TAIL_SIZE, child, failed, null_input, pipe, raw},
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

/// How long a client gets to answer a question.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);
/// pm2 lists the whole environment of each app.
const LONGEST_ANSWER: u64 = 64 << 20;

/// What a client writes to one stream. It is no pipe, so the client can finish a restart after gracestop has gone.
pub struct Transcript(File);

impl Transcript {
    #[cfg(target_os = "linux")]
    fn new() -> io::Result<Transcript> {
        let file = rustix::fs::memfd_create("client", rustix::fs::MemfdFlags::CLOEXEC)?;
        Ok(Transcript(file.into()))
    }

    #[cfg(not(target_os = "linux"))]
    fn new() -> io::Result<Transcript> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn end(&self) -> Vec<u8> {
        let size = self.0.metadata().map_or(0, |metadata| metadata.len());
        let mut end = vec![0; TAIL_SIZE];
        let length = self
            .0
            .read_at(&mut end, size.saturating_sub(TAIL_SIZE as u64));
        end.truncate(length.unwrap_or(0));
        end
    }
}

/// For a call that acts. The main loop hears of its end. Returns its stdout and its stderr.
pub fn start(call: &Call) -> io::Result<(Pid, [Transcript; 2])> {
    let [stdout, stderr] = [Transcript::new()?, Transcript::new()?];
    let pid = spawn(call, stdout.0.try_clone()?.into(), &stderr)?;
    Ok((pid, [stdout, stderr]))
}

/// For a question, outside the main loop.
pub fn ask(call: &Call) -> Fact<(Exit, Written)> {
    let run = || {
        let errors = Transcript::new()?;
        let (reading, writing) = pipe()?;
        let pid = child::spawn_awaited(|| spawn(call, writing.into(), &errors))?;
        let answer = read_until_closed(&reading);
        if answer.is_err() {
            child::kill_group(pid);
        }
        let exit = child::wait_for(pid)?;
        let (stdout, stderr) = (answer?, errors.end());
        io::Result::Ok((exit, Written { stdout, stderr }))
    };
    run().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Fault::Failed(format!("{} is not in PATH", call.program())),
        _ => failed(error, call.program()),
    })
}

fn spawn(call: &Call, stdout: Stdio, errors: &Transcript) -> io::Result<Pid> {
    let account = Account::nearest_to(call.user, call.group);
    let mut command = Command::new(&call.words[0]);
    command.args(&call.words[1..]);
    command
        .env_clear()
        .envs(account.variables(&[]))
        .envs(call.variables.clone());
    if account.ids().is_some() && !call.needs_directory {
        command.current_dir("/");
    }
    command
        .stdin(null_input()?)
        .stdout(stdout)
        .stderr(errors.0.try_clone()?);
    raw::spawn_detached(&mut command, account.ids())
}

fn read_until_closed(pipe: &File) -> io::Result<Vec<u8>> {
    let ends = Instant::now() + TIME_TO_ANSWER;
    let mut answer = Vec::new();
    let mut reader = pipe.take(LONGEST_ANSWER);
    loop {
        match reader.read_to_end(&mut answer) {
            Ok(_) if reader.limit() == 0 => {
                return Err(io::Error::other("its answer does not end"));
            }
            Ok(_) => return Ok(answer),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }

        let left = Timespec::try_from(ends.saturating_duration_since(Instant::now())).ok();
        if poll(&mut [PollFd::new(pipe, PollFlags::IN)], left.as_ref()) == Ok(0) {
            return Err(io::Error::other(format!(
                "no answer within {}s",
                TIME_TO_ANSWER.as_secs()
            )));
        }
    }
}
