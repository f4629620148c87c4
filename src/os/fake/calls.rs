//! What the invented manager does when its client is called, and when its service exits.

use super::{FakeManager, FakeProcess, Machine, Mishap};
use crate::model::{Call, Exit, Fact, Fault, Pid, Signal, Written, duration::FOREVER};
use std::time::Duration;

const TIME_TO_KILL: Duration = Duration::from_secs(2);
const TIME_FOR_A_CALL: Duration = Duration::from_millis(50);
/// After so many starts in a row, the manager gives up.
const MOST_STARTS: usize = 3;

impl Machine {
    pub(super) fn manager(&mut self) -> &mut FakeManager {
        self.manager.as_mut().expect("a client needs a manager")
    }

    pub(super) fn ask_client(&mut self, call: &Call) -> Fact<(Exit, Written)> {
        self.advance_to(self.now + TIME_FOR_A_CALL);
        let manager = self.manager();
        let main = manager.main.map_or(0, Pid::get);
        let has = |word: &str| call.words.iter().any(|it| it == word);
        let (status, answer) = match (has("supervisorctl"), has("status"), main) {
            (true, true, 0) => (3, "shop STOPPED Not started\n".into()),
            (true, true, _) => (0, format!("shop RUNNING pid {main}\n")),
            (false, true, 0) => (0, "down: /: 1s\n".into()),
            (false, true, _) => (0, format!("run: /: (pid {main}) 1s\n")),
            (true, false, 0) if has("pid") => (7, "0\n".into()),
            _ if has("pid") => (0, format!("{main}\n")),
            _ => (0, String::new()),
        };
        let (status, answer) = match manager.count_call() {
            None => (status, answer),
            Some(Mishap::Fails) => (2, String::new()),
            Some(Mishap::FailsAfterwards) => (1, answer),
            Some(Mishap::Says(nonsense)) => (0, nonsense.into()),
            Some(Mishap::Hangs) => {
                self.advance_to(self.now + Duration::from_secs(15));
                return Err(Fault::Failed("no answer".into()));
            }
        };
        let (stdout, stderr) = (answer.into_bytes(), Vec::new());
        Ok((Exit::Code(status), Written { stdout, stderr }))
    }

    pub(super) fn start_client(&mut self, call: &Call) -> Pid {
        let client = self.spawn(FakeProcess {
            exits_at: self.now + TIME_FOR_A_CALL,
            ..FakeProcess::new(self.own.get() as usize, "client")
        });
        match self.manager().count_call() {
            None => self.act(call, client),
            Some(Mishap::Fails) => self[client].status = Exit::Code(2),
            Some(Mishap::FailsAfterwards) => {
                self[client].status = Exit::Code(1);
                self.act(call, client);
            }
            Some(Mishap::Hangs) => self[client].exits_at = FOREVER,
            Some(Mishap::Says(nonsense)) => self.manager().written.stdout = nonsense.into(),
        }
        client
    }

    fn act(&mut self, call: &Call, client: Pid) {
        let has = |verbs: &[&str]| {
            call.words
                .iter()
                .any(|it| verbs.iter().any(|verb| it == verb))
        };
        if has(&["stop", "down", "-d"]) {
            self.manager().wants_it_up = false;
        }
        if has(&["start", "restart", "up", "-u", "-du"]) {
            self.manager().wants_it_up = true;
            self.manager().starts = 0;
        }
        let Some(main) = self.manager().main else {
            return self.start_if_wanted();
        };
        if !has(&["stop", "down", "-d", "restart", "term", "-du"]) {
            return;
        }
        if has(&["supervisorctl"]) {
            self[client].exits_at = FOREVER;
            self.manager().waiting = Some(client);
            self[main].exits_at = self[main].exits_at.min(self.now + TIME_TO_KILL);
        }
        self.deliver(main, Signal::TERM);
    }

    pub(super) fn tell_manager_of_exit(&mut self, pid: Pid) {
        let Some(manager) = self.manager.as_mut().filter(|it| it.main == Some(pid)) else {
            return;
        };
        manager.main = None;
        if let Some(client) = manager.waiting.take() {
            self[client].exits_at = self.now + TIME_FOR_A_CALL;
        }
        self.start_if_wanted();
    }

    fn start_if_wanted(&mut self) {
        let manager = self.manager();
        if manager.wants_it_up && manager.starts < MOST_STARTS {
            manager.starts += 1;
            let parent = manager.pid;
            self.manager().main = Some(self.start_release(parent));
        }
    }
}
