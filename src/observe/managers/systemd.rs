//! Questions about the units that gracestop comes across, for which nobody has named systemd. They go
//! through `systemctl`, since no file shows a unit's settings as they are in force.

use crate::{
    model::{Call, Exit, Inheritance, Pid, Unit},
    observe::context::Context,
    os::Reader,
    programs::clients::routes,
};
use std::{collections::HashMap, ffi::OsString, os::unix::ffi::OsStringExt, time::Duration};

const TIME_TO_REPLY: Duration = Duration::from_secs(5);
/// A user's systemd lets its user in whatever the group.
const NO_GROUP: u32 = 65_534;

/// What systemd says about a unit.
#[derive(Clone, Copy)]
pub struct UnitState {
    pub main: Option<Pid>,
    /// The process of an `ExecStop=` line or the like, while one runs.
    pub control: Option<Pid>,
    pub restarts: bool,
}

/// The states that have been read, so that systemd is asked only once about each unit.
#[derive(Default)]
pub struct UnitStates(HashMap<Unit, Option<UnitState>>);

impl UnitStates {
    /// Returns `None` if systemd cannot be asked.
    pub fn of(&mut self, reader: &Reader, unit: &Unit) -> Option<UnitState> {
        let entry = self.0.entry(unit.clone());
        *entry.or_insert_with(|| unit_state(reader, unit))
    }
}

fn unit_state(reader: &Reader, unit: &Unit) -> Option<UnitState> {
    let properties = b"--property=MainPID,ControlPID,Restart";
    let reply = systemctl(reader, unit.user, &[b"show", properties, b"--", &unit.name])?;
    let value = |key| reply.lines().find_map(|line| line.strip_prefix(key));
    Some(UnitState {
        main: value("MainPID=")?.parse().ok(),
        control: value("ControlPID=")?.parse().ok(),
        restarts: value("Restart=")? != "no",
    })
}

/// The systemd service that the process belongs to.
pub fn unit_of(reader: &Reader, pid: Pid) -> Option<Unit> {
    let unit = reader.about("its cgroup", pid, |system, pid| Ok(system.unit(pid)));
    unit.ok()?
}

/// Whether systemd runs an `ExecStop=` of the targets' unit just now.
pub fn is_in_stop_step(context: &Context) -> bool {
    let mut targets = context.situation.targets.values();
    let unit = targets.find_map(|target| unit_of(context.reader, target.pid));
    let state = unit.and_then(|unit| unit_state(context.reader, &unit));
    state.is_some_and(|state| state.control.is_some())
}

/// The socket unit that listens on a port, and the services that it starts.
pub fn units_on_port(reader: &Reader, user: Option<u32>, port: u16) -> Option<Vec<Vec<u8>>> {
    let reply = systemctl(reader, user, &[b"list-sockets", b"--no-legend", b"--full"])?;
    // A line holds an address, a socket unit, and what that starts.
    for mut words in reply.lines().map(str::split_whitespace) {
        let address = words.next().unwrap_or_default();
        if address.ends_with(&format!(":{port}")) {
            let is_unit = |word: &&str| word.ends_with(".socket") || word.ends_with(".service");
            return Some(words.filter(is_unit).map(Vec::from).collect());
        }
    }
    None
}

/// Returns the reply of the system's systemd, or that of the one which `user` has.
fn systemctl(reader: &Reader, user: Option<u32>, args: &[&[u8]]) -> Option<String> {
    let mut words = vec![OsString::from("systemctl")];
    words.extend(user.map(|_| "--user".into()));
    words.extend(args.iter().map(|arg| OsString::from_vec(arg.to_vec())));
    let call = Call {
        words,
        variables: Vec::from_iter(user.map(routes::runtime_directory)),
        inherits: Inheritance::Nothing,
        user: user.unwrap_or(0),
        group: NO_GROUP,
    };
    let reader = reader.with_timeout(TIME_TO_REPLY);
    let result = reader.one("systemd's reply", move |system| system.ask_client(&call));
    let (exit, written) = result.ok()?;
    (exit == Exit::Code(0)).then(|| String::from_utf8_lossy(&written.stdout).into())
}
