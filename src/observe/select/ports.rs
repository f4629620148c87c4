//! What `--port` finds: the listeners, and who holds them.

use crate::{
    model::{
        Code, Endpoint, Fault, Note, Outcome, Pid, Problem, Socket, Subject, Unknown, name_some,
    },
    observe::{
        context::Context,
        net::{
            listeners::{listeners_on, still_open},
            owners::Owners,
        },
    },
    os::Reader,
};
use std::collections::HashSet;

/// What `--port` has found.
pub struct Listeners {
    pub sockets: Vec<Socket>,
    /// The ports on which nothing listens.
    pub idle: Vec<Endpoint>,
}

impl Listeners {
    pub fn on(reader: &Reader, endpoints: &[Endpoint]) -> Result<Listeners, Problem> {
        let sockets =
            listeners_on(reader, endpoints).map_err(|fault| not_looked_up(endpoints, &fault))?;
        let mut seen = HashSet::new();
        let mut idle = endpoints.to_vec();
        idle.retain(|&endpoint| seen.insert(endpoint) && !endpoint.is_served_by(&sockets));
        Ok(Listeners { sockets, idle })
    }

    /// Where other ports have matches, nothing else would show a mistyped one.
    pub fn idle_warnings(&self) -> Vec<Note> {
        if self.sockets.is_empty() {
            return Vec::new();
        }
        let warning = |port| Note::new(Code::NoListener, format!("nothing listens on {port}"));
        self.idle.iter().map(warning).collect()
    }

    /// The processes that hold one, or may. A socket that nobody is seen to hold is an unknown.
    pub fn holders(
        &self,
        context: &Context,
        pids: &[Pid],
        unknowns: &mut Vec<Unknown>,
    ) -> Result<Vec<Pid>, Problem> {
        let first = Owners::of(context.reader, &self.sockets, pids);
        // A listener's owner may have forked and exited while the list was read.
        let missed = still_unowned(context.reader, &self.sockets, &first)?;
        if missed.is_empty() {
            return Ok(first.pids());
        }

        let second = Owners::among_all(context, &missed)?;
        let mut hidden = still_unowned(context.reader, &missed, &second)?;
        hidden.dedup_by_key(|socket| socket.port);
        for Socket { port, .. } in hidden {
            let message = format!(
                "port {port} is in use by a process that cannot be seen; run as its user or as root"
            );
            let problem = Note::new(Code::Hidden, message).means(Outcome::Denied);
            unknowns.push(Unknown::new(Subject::Port, problem));
        }
        Ok([first.pids(), second.pids()].concat())
    }
}

pub fn not_looked_up(endpoints: &[Endpoint], fault: &Fault) -> Problem {
    let ports = name_some(endpoints.iter());
    Problem::unknown(format_args!("look up port {ports}"), fault)
}

fn still_unowned(
    reader: &Reader,
    sockets: &[Socket],
    owners: &Owners,
) -> Result<Vec<Socket>, Problem> {
    let mut unowned = sockets.to_vec();
    unowned.retain(|socket| !owners.has(socket));
    still_open(reader, &unowned).map_err(|fault| Problem::unknown("list the listeners", &fault))
}
