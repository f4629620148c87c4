//! The hooks and checks of the invented machine. The text of each says what it does:
//!
//! | Text | It |
//! | --- | --- |
//! | `0.2` | takes this long, and succeeds |
//! | `rollback` | puts the old code back |
//! | `test` | asks nobody, and holds once the new release is warm |
//! | `curl shop`, `http://shop/` | asks the service |
//! | `curl proxy`, `http://proxy/` | asks a proxy, which is a client like any other |

use super::{FakeProcess, Machine, machine::Pass};
use crate::model::{
    Callee, Exit, Fetch, GateMode, Pid, Script, ScriptRole, Side,
    duration::{self, FOREVER},
};
use std::time::Duration;

const TIME_TO_ANSWER: Duration = Duration::from_millis(30);

impl Machine {
    pub(super) fn start_script(&mut self, script: &Script) -> Pid {
        let text = script.text.to_str().unwrap();
        let (time, holds) = match text {
            "rollback" => {
                self.release = self.old_code.clone();
                (TIME_TO_ANSWER, true)
            }
            "test" => {
                let server = self.all().filter(|(_, it)| it.is_new_release()).last();
                self.judge(text, server.map(|(pid, _)| pid))
            }
            "curl shop" | "curl proxy" => self.ask(text, script.passage.as_ref().map(|it| it.side)),
            _ => (duration::parse_limit(text).unwrap_or(FOREVER), true),
        };
        if script.role == ScriptRole::Check && script.passage.is_some() {
            match text {
                "curl shop" => self.callees.push(Callee::Service),
                "curl proxy" => self.callees.push(Callee::Other),
                _ => {}
            }
        }
        let pid = self.spawn(FakeProcess {
            exits_at: self.now.saturating_add(time),
            status: Exit::Code(u8::from(!holds)),
            ..FakeProcess::new(self.own.get() as usize, "sh -c hook")
        });
        self[pid].group = Some(pid);
        pid
    }

    pub(super) fn fetch(&mut self, fetch: &Fetch) {
        if fetch.only_at.is_some() && fetch.url.contains("proxy") {
            self.answer = Some((self.now, None));
            return;
        }
        let (time, holds) = self.ask(&fetch.url, Some(Side::New));
        let status = if holds { 200 } else { 503 };
        self.answer = Some((self.now + time.min(fetch.timeout), Some(status)));
    }

    /// How long it takes, and whether it holds.
    fn ask(&mut self, check: &str, side: Option<Side>) -> (Duration, bool) {
        let server = match side.filter(|_| !check.contains("proxy")) {
            Some(Side::Old) => self.listeners().first().copied(),
            Some(Side::New) => self.listeners().pop(),
            None if self.network.gate() == Some(GateMode::Hold) => return (FOREVER, false),
            None => self.listener(),
        };
        self.judge(check, server)
    }

    fn judge(&mut self, check: &str, server: Option<Pid>) -> (Duration, bool) {
        let Some(server) = server.map(|pid| &self[pid]) else {
            return (TIME_TO_ANSWER, false);
        };
        let age = Machine::UPTIME + self.now - server.start;
        let warm_after = server.warm_after.get(check).copied().unwrap_or_default();
        let holds = server.is_healthy && (warm_after..server.sick_after).contains(&age);
        if holds && server.is_new_release() {
            let (at, check) = (self.now + TIME_TO_ANSWER, check.into());
            self.passes.push(Pass { at, check });
        }
        (TIME_TO_ANSWER, holds)
    }
}
