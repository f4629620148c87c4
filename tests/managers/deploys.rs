//! What a deploy loses, by the kind of release and the way to restart. Each manager's own file runs this.

use crate::harness::{
    deploys::{HEALTH, Load, install, rollback_to},
    http::server_at,
    *,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Good,
    CrashesAtStart,
    Answers503,
    TurnsSick,
    CrashesLater,
}

const KINDS: [Kind; 5] = [
    Kind::Good,
    Kind::CrashesAtStart,
    Kind::Answers503,
    Kind::TurnsSick,
    Kind::CrashesLater,
];

/// The release that serves, and how many there have been.
struct Deploys<'a> {
    w: &'a World,
    /// The last words of `restart`, which say what it is to replace.
    service: &'a str,
    serving: String,
    count: usize,
}

/// Writes the script `service`, which the manager is to run as `orders`.
pub fn prepare(w: &World) {
    install(w, "first", "", "");
    let (gracestop, current) = (w.path("bin/gracestop"), w.path("current"));
    let [gracestop, current] = [gracestop.display(), current.display()];
    w.script(
        "service",
        &format!("exec {gracestop} run --chdir {current} -- ./start"),
    );
}

/// `own_restart` is the manager's own way to restart the service.
pub fn prove(w: &World, manager: &str, own_restart: &str) {
    w.json("wait --service orders --ready 8080", 0);
    let mut deploys = Deploys::new(w, "--service orders");
    let runner = parent(w.ready("first"));
    let overlaps = KINDS.map(|kind| deploys.by_overlap(kind));
    assert_eq!(
        running("shop").into_iter().map(parent).collect::<Vec<_>>(),
        [runner]
    );

    // The manager still restarts it after a crash. From then on it runs without `run`.
    let current = w.path("current");
    w.script(
        "service",
        &format!("cd {} && exec ./start", current.display()),
    );
    kill(running("shop")[0], libc::SIGKILL);
    w.nth_ready(&deploys.serving, 2);
    let holds = KINDS.map(|kind| deploys.by_hold(kind));
    let controls = KINDS.map(|kind| deploys.by_manager(kind, own_restart));
    w.json("stop --service orders", 0);
    report(manager, overlaps, holds, controls);
}

#[test]
fn deploys_with_no_manager() {
    sandboxed(&[Root], |w| {
        install(w, "first", "", "");
        let start = "cd current && setsid -f ./start >>../../log 2>&1";
        w.sh(start).exits(0);
        w.ready("first");
        let mut deploys = Deploys::new(w, "--name shop --chdir current --log log -- ./start");
        let overlaps = KINDS.map(|kind| deploys.by_overlap(kind));
        let holds = KINDS.map(|kind| deploys.by_hold(kind));
        let script = format!("pkill -x shop; pidwait -x shop; {start}");
        let controls = KINDS.map(|kind| deploys.by_manager(kind, &script));
        report("no manager", overlaps, holds, controls);
    });
}

fn report(manager: &str, overlaps: [Load; 5], holds: [Load; 5], controls: [Load; 5]) {
    for (index, kind) in KINDS.iter().enumerate() {
        let cell = |load: &Load| {
            let slowest = load.slowest().as_millis();
            format!("{} of {}, {slowest} ms", load.failed(), load.sent())
        };
        let cells = [&overlaps[index], &holds[index], &controls[index]].map(cell);
        print(&format!(
            "| {manager} | {kind:?} | {} |\n",
            cells.join(" | ")
        ));
        assert!(
            controls[index].failed() > 0,
            "the control lost nothing, so {kind:?} proves nothing"
        );
    }
}

impl<'a> Deploys<'a> {
    fn new(w: &'a World, service: &'a str) -> Self {
        let serving = "first".to_owned();
        Deploys {
            w,
            service,
            serving,
            count: 0,
        }
    }

    /// The release waits in its start for the file `NAME.go`. Returns its name.
    fn install(&mut self, kind: Kind) -> String {
        self.count += 1;
        let name = format!("r{}", self.count);
        let wait = format!("until test -e ../../{name}.go; do sleep 0.05; done");
        match kind {
            Kind::CrashesAtStart => install(
                self.w,
                &name,
                &format!("{wait}; echo no database; exit 1"),
                "",
            ),
            Kind::Answers503 => install(self.w, &name, &wait, "unavailable"),
            _ => install(self.w, &name, &wait, &format!("sick={name}.sick")),
        }
        name
    }

    /// Lets the release go on with its start, and then go wrong if it is to.
    fn let_go(&self, name: &str, kind: Kind, load: &Load) {
        self.w.write(&format!("{name}.go"), "");
        if matches!(kind, Kind::TurnsSick | Kind::CrashesLater) {
            until("its clients", || (load.answered_by(name) > 0).then_some(()));
        }
        match kind {
            Kind::TurnsSick => self.w.write(&format!("{name}.sick"), ""),
            Kind::CrashesLater => kill(self.w.ready(name), libc::SIGKILL),
            _ => {}
        }
    }

    fn await_start(&self, name: &str) {
        until("its start", || {
            self.w.events(&format!("started {name}")).pop()
        });
    }

    fn by_overlap(&mut self, kind: Kind) -> Load {
        // Nobody waits: the old release answers these while the new one is held in its start.
        let count = if kind == Kind::Good { 1000 } else { 20 };
        self.by_gracestop(kind, "--overlap", |load| load.wait_for_more(count))
    }

    fn by_hold(&mut self, kind: Kind) -> Load {
        self.by_gracestop(kind, "--hold-connections", |_| {})
    }

    fn by_gracestop(&mut self, kind: Kind, way: &str, during_start: impl Fn(&Load)) -> Load {
        let name = self.install(kind);
        let times = match kind {
            Kind::Answers503 => "--ready-timeout 6s",
            Kind::TurnsSick | Kind::CrashesLater => "--min-uptime 1h",
            _ => "--min-uptime 0",
        };
        let rollback = rollback_to(&self.serving);
        let service = self.service;
        let line = format!("gracestop restart {way} {HEALTH} {times} {rollback} --json {service}");
        let (done, load) = Load::during(|load| {
            let restart = self.w.spawn(&line);
            self.await_start(&name);
            during_start(load);
            self.let_go(&name, kind, load);
            let done = restart.finish();
            load.wait_for_more(20);
            done
        });

        if kind == Kind::Good {
            let json = done.exits(0).json();
            assert_eq!((json.warnings(), json.concerns()), (vec![], vec![]));
            self.serving = name.clone();
        } else {
            let json = done.exits(10).json();
            assert!(
                json["serving"] == "old" && json["rolled_back"] == true,
                "{json:?}"
            );
        }
        match kind {
            Kind::Good => assert_eq!(load.failed(), 0, "{way}"),
            Kind::TurnsSick | Kind::CrashesLater => {}
            _ => assert_eq!(
                (load.failed(), load.answered_by(&name)),
                (0, 0),
                "{way} {kind:?}"
            ),
        }
        assert_eq!(server_at("127.0.0.1:8080").as_ref(), Some(&self.serving));
        assert_eq!(running("shop").len(), 1);
        load
    }

    /// The control: a script that restarts, and goes back as soon as the release has shown its fault.
    fn by_manager(&mut self, kind: Kind, own_restart: &str) -> Load {
        let (w, name) = (self.w, self.install(kind));
        let back = format!(
            "busybox ln -sfn releases/{} current; {own_restart}",
            self.serving
        );
        if kind == Kind::Good {
            self.serving = name.clone();
        }
        let deploy = |load: &Load| {
            let restart = w.spawn_sh(own_restart);
            self.await_start(&name);
            self.let_go(&name, kind, load);
            restart.finish();
            if kind == Kind::Answers503 {
                // Until then it is still its start script, which pkill would miss.
                w.ready(&name);
            }
            if kind != Kind::Good {
                let starts = w.events(&format!("ready {}", self.serving)).len();
                w.sh(&back);
                w.nth_ready(&self.serving, starts + 1);
            }
            load.wait_for_more(20);
        };
        Load::during(deploy).1
    }
}
