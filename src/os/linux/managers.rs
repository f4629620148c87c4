//! Questions to managers. Those about a unit that gracestop merely comes across go through the system's
//! own `systemctl`, since no file shows a unit's settings as they are in force.

use super::{
    procs::Linux,
    records::{self, decimal, lines, words},
};
use crate::{
    model::{Call, Exit, Fact, Fault, Pid, Unit, UnitState, Written},
    os::{child, failed, system::managers::Managers, users, with_mask},
};
use nix::sys::signal::SigSet;
use std::{
    ffi::OsStr,
    io::{self, Read},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    process::{Command, Stdio},
};

/// The caller's PATH does not choose what gracestop runs as root.
const PATH: &str = "/usr/bin:/bin:/run/current-system/sw/bin";
/// The group that a user's systemd is asked with. It lets its user in whatever the group.
const NO_GROUP: u32 = 65_534;

impl Managers for Linux {
    fn ask_client(&self, call: &Call) -> Fact<(Exit, Written)> {
        crate::os::launch::client::ask(call)
    }

    fn unit(&self, pid: Pid) -> Option<Unit> {
        records::unit(&self.proc.read(pid.into(), "cgroup").ok()?)
    }

    fn unit_state(&self, unit: &Unit) -> Fact<UnitState> {
        let mut show = systemctl(unit.user);
        show.args(["show", "--property=MainPID,ControlPID,Restart", "--"]);
        show.arg(OsStr::from_bytes(&unit.name));
        let answer = output(show).map_err(|error| failed(error, "systemctl"))?;
        let value = |key: &str| {
            let value = lines(&answer).find_map(|line| line.strip_prefix(key.as_bytes()));
            value.ok_or_else(|| Fault::Failed("systemctl gives no answer".into()))
        };
        Ok(UnitState {
            main: decimal(value("MainPID=")?),
            control: decimal(value("ControlPID=")?),
            restarts: value("Restart=")? != b"no",
        })
    }

    fn units_on_port(&self, user: Option<u32>, port: u16) -> Fact<Vec<Vec<u8>>> {
        let mut list = systemctl(user);
        list.args(["list-sockets", "--no-legend", "--full"]);
        let answer = output(list).map_err(|error| failed(error, "systemctl"))?;
        // A line holds an address, a socket unit, and what that starts.
        let suffix = format!(":{port}");
        for line in lines(&answer) {
            let mut words = words(line);
            let address = words.next().unwrap_or_default();
            if address.ends_with(suffix.as_bytes()) {
                let is_unit =
                    |word: &&[u8]| word.ends_with(b".socket") || word.ends_with(b".service");
                return Ok(words.filter(is_unit).map(<[u8]>::to_vec).collect());
            }
        }
        Ok(Vec::new())
    }
}

fn systemctl(user: Option<u32>) -> Command {
    let mut command = Command::new("systemctl");
    command.env_clear().env("PATH", PATH);
    if let Some(user) = user {
        command.arg("--user");
        command.env("XDG_RUNTIME_DIR", format!("/run/user/{user}"));
        if user != users::own() {
            command.uid(user).gid(NO_GROUP);
        }
    }
    command
}

fn output(mut command: Command) -> io::Result<Vec<u8>> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut stdout = None;
    let child = child::spawn_awaited(|| {
        // This thread blocks every signal, and the child would inherit that.
        let mut child = with_mask(SigSet::empty(), || command.spawn())?;
        stdout = child.stdout.take();
        Ok(Pid::new(child.id()).expect("a child has a PID"))
    })?;

    let mut answer = Vec::new();
    let read = stdout.expect("it is piped").read_to_end(&mut answer);
    let exit = child::wait_for(child)?;
    read?;
    if exit != Exit::Code(0) {
        return Err(io::Error::other(format!("it {exit}")));
    }
    Ok(answer)
}
