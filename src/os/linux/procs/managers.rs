//! Linux runs the managers' clients, and shows the unit of a process in its cgroup.

use super::{Linux, records};
use crate::{
    model::{Call, Exit, Fact, Pid, Unit, Written},
    os::{launch::client, system::managers::Managers},
};

impl Managers for Linux {
    fn ask_client(&self, call: &Call) -> Fact<(Exit, Written)> {
        client::ask(call)
    }

    fn unit(&self, pid: Pid) -> Option<Unit> {
        records::unit(&self.proc.read(pid.into(), "cgroup").ok()?)
    }
}
