//! Running a manager's client. It runs as the manager's user, and gets no more than COMMAND would.

use super::account::Account;
use crate::{
    model::{Call, Exit, Fact, Fault, Inheritance, Pid, Written},
    os::{
        TAIL_SIZE, child, control::ClientCalls, failed, is_ready, null_input, pipe, raw, read_at,
    },
};
use rustix::event::PollFlags;
use std::{
    fs::File,
    io::{self, Read},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

/// The PATH of a client that inherits nothing. The caller's does not choose what gracestop runs unasked.
const SYSTEM_PATH: &str = "/usr/bin:/bin:/run/current-system/sw/bin";
/// How long a client gets to reply to a question.
const TIME_TO_REPLY: Duration = Duration::from_secs(15);
/// pm2 lists the whole environment of each app.
const LONGEST_REPLY: u64 = 64 << 20;

/// Runs a queued call once its stdin has closed. With no line there, gracestop has gone early, and the old
/// server may still have its port. So the processes of `$0` then get two minutes to exit.
const QUEUE: &str = r#"
if read -r _; then read -r _; else
    tenths=0
    for pid in $0; do
        while kill -0 $pid 2>/dev/null && [ $((tenths += 1)) -lt 1200 ]; do sleep 0.1; done
    done
fi
exec "$@" </dev/null"#;

/// What a client writes to one stream. It is no pipe, so the client can finish a restart after gracestop has gone.
struct Transcript(File);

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

    fn end(&self) -> Vec<u8> {
        let size = self.0.metadata().map_or(0, |metadata| metadata.len());
        let most = TAIL_SIZE as u64;
        read_at(&self.0, size.saturating_sub(most), most).unwrap_or_default()
    }
}

/// The calls that act on a service. The main loop hears of their ends.
#[derive(Default)]
pub struct Calls {
    latest: Option<RunningCall>,
    /// The queued call comes with the socket whose close it waits for. Every other call has that as its stdin.
    queued: Option<io::Result<(RunningCall, OwnedFd)>>,
}

struct RunningCall {
    pid: Pid,
    stdout: Transcript,
    stderr: Transcript,
}

impl RunningCall {
    fn start(call: &Call, stdin: Stdio) -> io::Result<RunningCall> {
        let (stdout, stderr) = (Transcript::new()?, Transcript::new()?);
        let pid = spawn(call, stdin, stdout.0.try_clone()?.into(), &stderr)?;
        Ok(RunningCall {
            pid,
            stdout,
            stderr,
        })
    }
}

impl ClientCalls for Calls {
    fn start(&mut self, call: &Call) -> io::Result<Pid> {
        let stdin = match &self.queued {
            Some(Ok((_, cue))) => cue.try_clone()?.into(),
            // A stop must not be asked for unless its start is sure to follow.
            Some(Err(error)) => return Err(error.kind().into()),
            None => null_input()?.into(),
        };
        Ok(self.latest.insert(RunningCall::start(call, stdin)?).pid)
    }

    fn queue(&mut self, call: &Call, leftovers: &[Pid]) {
        let mut call = call.clone();
        let pids = Vec::from_iter(leftovers.iter().map(Pid::to_string)).join(" ");
        let waiting = ["/bin/sh", "-c", QUEUE, &pids];
        call.words.splice(..0, waiting.map(Into::into));
        let start = || {
            let (cue, awaited) = UnixStream::pair()?;
            let running = RunningCall::start(&call, OwnedFd::from(awaited).into())?;
            Ok((running, cue.into()))
        };
        self.queued = Some(start());
    }

    fn let_go(&mut self) -> io::Result<Pid> {
        let (running, cue) = self.queued.take().expect("it has been queued")?;
        rustix::io::write(&cue, b"\n")?;
        Ok(self.latest.insert(running).pid)
    }

    fn take_output(&mut self) -> Written {
        self.latest.take().map_or(Written::default(), |it| Written {
            stdout: it.stdout.end(),
            stderr: it.stderr.end(),
        })
    }
}

/// Runs a client that only reads, and waits for it outside the main loop.
pub fn ask(call: &Call) -> Fact<(Exit, Written)> {
    let run = || {
        let errors = Transcript::new()?;
        let (reading, writing) = pipe()?;
        let pid =
            child::spawn_awaited(|| spawn(call, null_input()?.into(), writing.into(), &errors))?;
        let reply = read_until_closed(&reading);
        if reply.is_err() {
            child::kill_group(pid);
        }
        let exit = child::wait_for(pid)?;
        let (stdout, stderr) = (reply?, errors.end());
        io::Result::Ok((exit, Written { stdout, stderr }))
    };
    run().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Fault::Failed(format!("{} is not in PATH", call.program())),
        _ => failed(error, call.program()),
    })
}

fn spawn(call: &Call, stdin: Stdio, stdout: Stdio, errors: &Transcript) -> io::Result<Pid> {
    let account = Account::nearest_to(call.user, call.group);
    let mut command = Command::new(&call.words[0]);
    command.args(&call.words[1..]);
    command.env_clear();
    if call.inherits == Inheritance::Nothing {
        command.env("PATH", SYSTEM_PATH);
    } else {
        command.envs(account.variables(&[]));
    }
    command.envs(call.variables.clone());
    if account.ids().is_some() && call.inherits != Inheritance::VariablesAndDirectory {
        command.current_dir("/");
    }
    command
        .stdin(stdin)
        .stdout(stdout)
        .stderr(errors.0.try_clone()?);
    raw::spawn_detached(&mut command, account.setup())
}

fn read_until_closed(pipe: &File) -> io::Result<Vec<u8>> {
    let ends = Instant::now() + TIME_TO_REPLY;
    let mut reply = Vec::new();
    let mut reader = pipe.take(LONGEST_REPLY);
    loop {
        match reader.read_to_end(&mut reply) {
            Ok(_) if reader.limit() == 0 => {
                return Err(io::Error::other("its answer does not end"));
            }
            Ok(_) => return Ok(reply),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }

        let left = ends.saturating_duration_since(Instant::now());
        if is_ready(pipe, PollFlags::IN, left) == Ok(false) {
            let seconds = TIME_TO_REPLY.as_secs();
            return Err(io::Error::other(format!("no answer within {seconds}s")));
        }
    }
}
