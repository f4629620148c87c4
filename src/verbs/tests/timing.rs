//! When each signal goes out. On the invented clock that is exact, however loaded the real machine
//! is.

use super::*;
use crate::{
    model::{Code, Concern, Exit, Layout, Outcome, duration::FOREVER},
    os::fake::{Existence, FakeProcess, Injection, Reaction},
};

fn process(parent: usize, line: &str, reaction: Reaction) -> FakeProcess {
    FakeProcess {
        reaction,
        ..FakeProcess::new(parent, line)
    }
}

/// The first of `processes` is PID 3.
fn stop_with(plan: Plan, processes: impl IntoIterator<Item = FakeProcess>) -> Ended {
    perform(Machine::beside_gracestop(processes), plan, named_shop())
}

fn stop(schedule: &str, processes: impl IntoIterator<Item = FakeProcess>) -> Ended {
    stop_with(plan(schedule), processes)
}

/// Starts `processes` as the command of `run`.
fn run(plan: Plan, processes: impl IntoIterator<Item = FakeProcess>) -> Ended {
    stop_with(
        plan,
        processes.into_iter().map(|process| FakeProcess {
            life: Existence::Unborn,
            ..process
        }),
    )
}

impl Ended {
    /// Each signal to this PID, with its time cut to a tenth of a second.
    fn signals(&self, to: usize) -> Vec<String> {
        let sent = self.machine.sent.iter().filter(|sent| sent.to == pid(to));
        sent.map(|sent| {
            format!(
                "{} {}",
                sent.signal,
                (sent.at.as_millis() / 100) as f64 / 10.0
            )
        })
        .collect()
    }

    pub(super) fn warnings(&self) -> Vec<Code> {
        self.job
            .journal()
            .warnings
            .iter()
            .map(|warning| warning.code)
            .collect()
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_worker_is_asked_when_its_master_is_gone() {
    let ended = stop(
        "TERM/30/KILL/5",
        [
            process(1, "shop", Reaction::Drains(millis(2500))),
            process(3, "worker", Reaction::Dies),
        ],
    );
    assert_eq!(ended.signals(3), ["TERM 0"]);
    assert_eq!(ended.signals(4), ["TERM 2.5"]);
    assert_eq!(ended.verdict.exit, Exit::Code(0));
}

#[test]
fn a_target_that_a_signal_cannot_reach_holds_nobody_and_gets_a_second_to_follow() {
    for (follows_at, outcome) in [(900, Outcome::Stopped), (1100, Outcome::Denied)] {
        let master = FakeProcess {
            denied: true,
            exits_at: millis(follows_at),
            ..FakeProcess::new(1, "shop")
        };
        let ended = stop("TERM/30", [master, process(3, "worker", Reaction::Dies)]);
        assert_eq!(ended.signals(4), ["TERM 0"]);
        assert_eq!(ended.verdict.outcome, Some(outcome));
    }
}

#[test]
fn a_trap_holds_for_a_third_of_the_step_and_ten_seconds_at_most() {
    for (schedule, asked) in [("TERM/9", "TERM 3"), ("TERM/60", "TERM 10")] {
        let ended = stop(
            schedule,
            [
                process(1, "sh shop", Reaction::Stays),
                process(3, "worker", Reaction::Dies),
            ],
        );
        assert_eq!(ended.signals(4), [asked]);
    }
}

#[test]
fn a_filter_gets_a_second_after_its_writer() {
    let writer = FakeProcess {
        writes: Some(1),
        ..process(1, "shop", Reaction::Drains(millis(2000)))
    };
    let reader = FakeProcess {
        reads: Some(1),
        ..FakeProcess::new(1, "shop")
    };
    assert_eq!(stop("TERM/30", [writer, reader]).signals(4), ["TERM 3"]);
}

#[test]
fn a_pipe_from_su_does_not_hold_the_child_that_su_waits_for() {
    let su = FakeProcess {
        writes: Some(1),
        exits_with_last_child: true,
        ..FakeProcess::new(3, "su")
    };
    let child = FakeProcess {
        reads: Some(1),
        ..FakeProcess::new(4, "worker")
    };
    assert_eq!(
        stop("TERM/30", [FakeProcess::new(1, "sh shop"), su, child]).signals(5),
        ["TERM 0"]
    );
}

#[test]
fn the_last_call_comes_later_for_a_target_that_would_only_die() {
    let workers = [
        process(3, "worker", Reaction::Stays),
        process(3, "worker", Reaction::Dies),
    ];
    let ended = stop(
        "TERM/20/KILL/5",
        [process(1, "shop", Reaction::Stays)]
            .into_iter()
            .chain(workers),
    );
    assert_eq!(ended.signals(4), ["TERM 18", "KILL 20"]);
    assert_eq!(ended.signals(5), ["TERM 19.8"]);
    assert_eq!(ended.warnings(), [Code::Concern(Concern::LastCall)]);
}

#[test]
fn with_no_kill_the_last_call_passes_over_the_workers_of_a_master_that_drains() {
    let worker = || process(3, "worker", Reaction::Stays);
    assert_eq!(
        stop("TERM/10", [process(1, "shop", Reaction::Stays), worker()]).signals(4),
        NOTHING
    );
    assert_eq!(
        stop("TERM/10", [process(1, "shop", Reaction::Ignores), worker()]).signals(4),
        ["TERM 9"]
    );
}

#[test]
fn a_filter_and_su_are_held_through_the_last_call() {
    let shop = FakeProcess {
        writes: Some(1),
        ..process(5, "worker", Reaction::Stays)
    };
    let tee = FakeProcess {
        reads: Some(1),
        ..FakeProcess::new(3, "tee")
    };
    let ended = stop(
        "TERM/10/KILL/5",
        [
            FakeProcess::new(1, "sh shop"),
            tee,
            FakeProcess::new(3, "su"),
            shop,
        ],
    );
    assert_eq!(ended.signals(4), ["KILL 10"]);
    assert_eq!(ended.signals(5), ["KILL 10"]);
}

#[test]
fn an_ignored_signal_that_was_sent_later_is_a_warning_only_if_the_target_stays() {
    for (exits_at, warnings) in [
        (millis(5000), &[][..]),
        (FOREVER, &[Code::SignalIgnored][..]),
    ] {
        let helper = FakeProcess {
            exits_at,
            ..process(3, "helper", Reaction::Ignores)
        };
        let ended = stop("TERM/10", [FakeProcess::new(1, "shop"), helper]);
        assert_eq!(ended.signals(4), ["TERM 0"]);
        assert_eq!(ended.warnings(), warnings);
    }
}

#[test]
fn cont_goes_only_to_a_suspended_target() {
    let suspended = FakeProcess {
        suspended: true,
        ..FakeProcess::new(1, "shop")
    };
    let ended = stop(
        "TERM/10",
        [suspended, process(1, "shop", Reaction::Drains(millis(500)))],
    );
    assert_eq!(ended.signals(3), ["TERM 0", "CONT 0"]);
    assert_eq!(ended.signals(4), ["TERM 0"]);
}

#[test]
fn the_time_of_a_hook_is_outside_the_grace_period() {
    let hooked = Stopping {
        pre_stop: Some("forever".into()),
        before_kill: Some("0.5".into()),
        ..stopping("TERM/1/KILL/5")
    };
    let plan = stop_plan(hooked, None);
    let ended = stop_with(plan, [process(1, "shop", Reaction::Stays)]);
    assert_eq!(ended.signals(3), ["TERM 2", "KILL 3.5"]);
    assert_eq!(ended.warnings(), [Code::HookTimeout]);
}

#[test]
fn no_signal_waits_long_for_a_slow_look_and_an_interruption_not_at_all() {
    let machine = Machine {
        latency: millis(20_000),
        ..Machine::beside_gracestop([process(1, "shop", Reaction::Stays)])
    };
    let ended = perform(machine.clone(), plan("TERM/1/HUP/1/KILL/5"), named_shop());
    assert_eq!(ended.signals(3), ["TERM 20", "HUP 22", "KILL 33"]);
    assert_eq!(
        ended.verdict.outcome,
        Some(Outcome::Error),
        "no look has shown its last children"
    );

    let interrupted = Machine {
        own_signals: [(millis(500), Signal::INT)].into(),
        ..machine
    };
    let ended = perform(interrupted, plan("TERM/1"), named_shop());
    assert_eq!(ended.machine.now, millis(500));
    assert_eq!(ended.verdict.exit, Exit::Signal(Signal::INT));
}

#[test]
fn an_interruption_after_stop_still_kills() {
    let machine = Machine {
        has_marks: false,
        latency: millis(900),
        // The search, the diagnosis and the first look of the fence come before STOP.
        own_signals: [(millis(2800), Signal::TERM)].into(),
        ..Machine::beside_gracestop([FakeProcess::new(1, "shop")])
    };
    assert_eq!(
        perform(machine, plan("KILL/5"), named_shop()).signals(3),
        ["STOP 2.7", "KILL 2.8"]
    );
}

#[test]
fn threads_are_dumped_whenever_a_last_deadline_passes() {
    let dumping = |schedule| Stopping {
        thread_dump: true,
        ..stopping(schedule)
    };
    let java = |parent| [process(parent, "java shop", Reaction::Stays)];
    assert_eq!(
        stop_with(stop_plan(dumping("TERM/5/KILL/5"), None), java(1)).signals(3),
        ["TERM 0", "QUIT 5", "KILL 6"]
    );
    assert_eq!(
        stop_with(stop_plan(dumping("TERM/5"), None), java(1)).signals(3),
        ["TERM 0", "QUIT 5"]
    );
    let limited = run(run_plan(dumping("TERM/5/KILL/5"), millis(60_000)), java(2));
    assert_eq!(
        limited.signals(3),
        ["QUIT 60", "TERM 61", "QUIT 66", "KILL 67"]
    );
}

#[test]
fn the_descendants_of_a_command_get_a_second_to_end() {
    for (ends_at, signals) in [(2900, &[][..]), (3100, &["TERM 3"][..])] {
        let command = FakeProcess {
            exits_at: millis(2000),
            ..FakeProcess::new(2, "shop")
        };
        let filter = FakeProcess {
            exits_at: millis(ends_at),
            ..FakeProcess::new(3, "gzip")
        };
        let ended = run(run_plan(stopping("TERM/30"), FOREVER), [command, filter]);
        assert_eq!(ended.signals(4), signals);
        assert_eq!(ended.verdict.exit, Exit::Code(0));
    }
}

#[test]
fn a_shell_that_looks_new_gets_half_a_second_to_end() {
    for (ends_at, outcome) in [(1400, Outcome::Stopped), (1600, Outcome::Respawned)] {
        let shell = FakeProcess {
            exits_at: millis(ends_at),
            ..FakeProcess::new(1, "sh shop")
        };
        let is_due = |job: &Job| matches!(job.waiting, Waiting::Step(..));
        assert_eq!(stop_beside_newcomer(None, shell, is_due), Some(outcome));
    }
}

#[test]
fn settle_comes_before_the_final_look() {
    for (settle, outcome) in [(0, Outcome::Stopped), (500, Outcome::Respawned)] {
        let settle = Some(millis(settle));
        // That is after the reads of the target's status and of what it may have left.
        let is_due = |job: &Job| {
            let mut exits = job.targets().iter().filter_map(|(_, target)| target.ended);
            exits.any(|exit| exit + millis(2) <= job.elapsed())
        };
        assert_eq!(
            stop_beside_newcomer(settle, FakeProcess::new(1, "shop"), is_due),
            Some(outcome)
        );
    }
}

/// Stops a service that drains for 1 s. `newcomer` starts when the loop first sleeps with `is_due`.
fn stop_beside_newcomer(
    settle: Option<Duration>,
    newcomer: FakeProcess,
    is_due: fn(&Job) -> bool,
) -> Option<Outcome> {
    let machine = Machine {
        latency: millis(1),
        ..Machine::beside_gracestop([process(1, "shop", Reaction::Drains(millis(1000)))])
    };
    let mut newcomer = Some(newcomer);
    let ended = perform_with(
        machine,
        stop_plan(stopping("TERM/30"), settle),
        named_shop(),
        |job, machine| {
            if let Some(process) = newcomer.take_if(|_| is_due(job)) {
                machine.spawn(process);
            }
        },
    );
    ended.verdict.outcome
}

#[test]
fn signals_that_go_out_one_by_one_share_a_line_each_second() {
    let link = |parent, line| process(parent, line, Reaction::Drains(millis(30)));
    let chain = [link(1, "shop")]
        .into_iter()
        .chain((3..53).map(|parent| link(parent, "worker")));
    assert_eq!(stop("TERM/30", chain).log.lines, [1, 34, 16]);
}

#[test]
fn children_that_live_shorter_than_a_look_do_not_hold_up_kill() {
    let cases = [
        (plan("TERM/1/KILL/5"), 1, Existence::Live),
        (
            run_plan(stopping("TERM/1/KILL/5"), Duration::ZERO),
            2,
            Existence::Unborn,
        ),
    ];
    for (plan, parent, life) in cases {
        let shop = FakeProcess {
            life,
            ..process(parent, "shop", Reaction::Stays)
        };
        let machine = Machine {
            latency: millis(20),
            ..Machine::beside_gracestop([shop])
        };
        let ended = perform_with(machine, plan, named_shop(), fork_briefly);
        assert_eq!(ended.verdict.outcome, Some(Outcome::Forced));
        let elapsed = ended.job.elapsed();
        assert!(elapsed < millis(1300), "{elapsed:?}");
    }
}

/// Each look finds a child of PID 3 that shows no mark, and that is gone before it can get one.
fn fork_briefly(_: &Job, machine: &mut Machine) {
    if machine[pid(3)].is_live() {
        let exits_at = machine.now + millis(30);
        machine.spawn(FakeProcess {
            exits_at,
            ..FakeProcess::new(3, "worker")
        });
    }
}

#[test]
fn under_a_manager_a_respawn_is_watched_for_until_it_comes() {
    let cases = [
        (None, 1500, Outcome::Respawned, 1500),
        (None, 2500, Outcome::Stopped, 2000),
        (Some(9000), 2500, Outcome::Respawned, 2500),
        (Some(0), 500, Outcome::Stopped, 0),
    ];
    for (settle, restart_at, outcome, ends_at) in cases {
        let settle = settle.map(millis);
        let machine =
            Machine::beside_gracestop([FakeProcess::new(1, "runsv"), FakeProcess::new(3, "shop")]);
        let ended = perform_with(
            machine,
            stop_plan(stopping("TERM/30"), settle),
            named_shop(),
            |_, machine| {
                if machine.now >= millis(restart_at) && machine.children(pid(3)).is_empty() {
                    machine.spawn(FakeProcess::new(3, "shop"));
                }
            },
        );
        assert_eq!(ended.job.journal().warnings[0].code, Code::Supervised);
        assert_eq!(ended.verdict.outcome, Some(outcome));
        assert!((millis(ends_at)..millis(ends_at + 250)).contains(&ended.machine.now));
    }
}

#[test]
fn a_slow_look_says_nothing_of_the_time_after_its_start() {
    let latency = millis(2500);
    let stop_below = |parent: FakeProcess, respawns_at: Duration| {
        let server = process(3, "shop", Reaction::Drains(millis(3000)));
        let mut machine = Machine::beside_gracestop([parent, server]);
        machine.latency = latency;
        perform_with(machine, plan("TERM/30"), named_shop(), |_, machine| {
            if machine.now >= respawns_at && machine.children(pid(3)).is_empty() {
                machine.spawn(FakeProcess::new(3, "shop"));
            }
        })
    };
    // Below any other parent, the stop ends with its first final look.
    let began = stop_below(FakeProcess::new(1, "cron"), FOREVER).machine.now - latency;

    let script = FakeProcess::new(1, "sh start.sh");
    let looping = stop_below(script.clone(), FOREVER);
    assert_eq!(looping.warnings(), [Code::Supervised]);
    let exits_at = began + millis(200);
    let ending = stop_below(FakeProcess { exits_at, ..script }, FOREVER);
    assert_eq!(ending.warnings(), []);

    // The first look just misses this respawn, and ends after the 2 s of the watch.
    let respawned = stop_below(FakeProcess::new(1, "runsv"), began - millis(1));
    assert_eq!(respawned.verdict.outcome, Some(Outcome::Respawned));
}

#[test]
fn a_fork_from_between_the_search_and_the_signal_is_no_clean_up_work() {
    let server = FakeProcess {
        layout: Some(Layout { code: 1, stack: 1 }),
        ..process(1, "shop", Reaction::Drains(millis(10)))
    };
    let machine = Machine::beside_gracestop([server]);
    // The loop first sleeps when the search has been made, and has not yet been acted on.
    let ended = perform_with(machine, plan("TERM/30"), named_shop(), |_, machine| {
        if machine.processes.len() == 3 {
            machine.copy(pid(3));
        }
    });
    assert_eq!(ended.verdict.outcome, Some(Outcome::Stopped));
    assert!(!ended.machine[pid(4)].is_live());
    assert!(ended.machine.now < millis(100));
}

#[test]
fn the_copy_of_a_child_that_was_unread_at_first_is_not_missed() {
    let with_layout = |stack, process| FakeProcess {
        layout: Some(Layout { code: 1, stack }),
        ..process
    };
    let stop_despite = |injection| {
        let mut worker = process(3, "worker", Reaction::Drains(Duration::ZERO));
        worker.leaves_a_copy = true;
        let server = process(1, "shop", Reaction::Forwards);
        let mut machine =
            Machine::beside_gracestop([with_layout(0, server), with_layout(1, worker)]);
        machine.injection = injection;
        perform(machine, plan("TERM/1/KILL/1"), named_shop())
    };
    for read in 0..stop_despite(None).machine.reads {
        let ended = stop_despite(Some(Injection::Once(read)));
        let is_left = ended.machine.processes[2..]
            .iter()
            .any(FakeProcess::is_live);
        assert!(
            !is_left || ended.verdict.outcome == Some(Outcome::Error),
            "read {read}"
        );
    }
}
