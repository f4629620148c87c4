//! What must hold of every command, on any machine, whichever read fails.

use super::{
    scenarios::{Scenario, scenario},
    *,
};
use crate::{
    model::{Exit, Outcome},
    os::fake::{FakeProcess, Injection},
};
use proptest::prelude::*;

/// This allows for the latency of the invented machine, and for exits that are polled.
const SLACK: Duration = Duration::from_millis(700);

proptest! {
    #![proptest_config(crate::model::seeded(3000))]

    #[test]
    fn they_hold_without_faults(scenario in scenario()) {
        let ended = check_with(&scenario, None);
        assert_ne!(ended.verdict.outcome, Some(Outcome::Error));
        signals_keep_their_order_and_times(&scenario, &ended);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 50, ..crate::model::seeded(24) })]

    #[test]
    fn they_hold_when_a_read_fails(scenario in scenario()) {
        for injection in check_with(&scenario, None).machine.failing_reads(1) {
            check_with(&scenario, Some(injection));
        }
    }
}

fn check_with(scenario: &Scenario, injection: Option<Injection>) -> Ended {
    let ended = scenario.perform(injection);
    let checks = [
        (
            "success means that nothing of the service lives",
            success_is_true(&ended),
        ),
        (
            "while a target can be asked, one has been or a timed hold runs",
            nobody_waits_for_nothing(&ended),
        ),
        (
            "nothing is left suspended",
            nothing_is_left_suspended(scenario, &ended),
        ),
        (
            "only the service is signalled or marked",
            only_the_service_is_touched(&ended),
        ),
        ("it returns on time", returns_on_time(scenario, &ended)),
    ];
    for (property, holds) in checks {
        assert!(
            holds,
            "broken: {property}; {injection:?}, {:?}, {:?}, {:?}",
            ended.machine.broken_reads, ended.verdict.outcome, ended.machine.sent
        );
    }
    ended
}

fn success_is_true(ended: &Ended) -> bool {
    // `--ok` can turn the other two into exit code 0.
    let says_gone = matches!(
        ended.verdict.outcome,
        Some(Outcome::Stopped | Outcome::Forced | Outcome::Absent)
    );
    let is_success = says_gone || ended.verdict.exit == Exit::Code(0);
    !is_success
        || !ended
            .machine
            .processes
            .iter()
            .any(|process| process.of_service && process.is_live())
}

fn nobody_waits_for_nothing(ended: &Ended) -> bool {
    // What could not be read is not asked, and the outcome says so.
    if ended.verdict.outcome == Some(Outcome::Error) {
        return true;
    }
    let machine = &ended.machine;
    let lives_at = |process: &FakeProcess, time| {
        process.of_service
            && process.start <= Machine::UPTIME + time
            && process.exit.is_none_or(|(at, _)| time < at)
    };
    let is_at_work = |pid, process: &FakeProcess, time| {
        let is_clean_up_work = process.start > Duration::ZERO;
        is_clean_up_work
            || machine
                .sent
                .iter()
                .any(|sent| sent.to == pid && sent.at <= time)
    };
    let is_stuck = |time| {
        let live = || machine.all().filter(|(_, process)| lives_at(process, time));
        // The hold of a pipe runs for a second after an exit.
        let has_recent_exit = machine
            .processes
            .iter()
            .filter_map(|process| process.exit)
            .any(|(at, _)| at <= time && time < at + millis(1000) + SLACK);
        live().any(|(_, process)| !process.denied && process.line != "su")
            && !live().any(|(pid, process)| is_at_work(pid, process, time))
            && !has_recent_exit
    };
    ended.log.steps.iter().all(|(_, countdown)| {
        let began = countdown.ends - countdown.length;
        let times = (1..).map(|tenths| began + millis(100 * tenths));
        !times
            .take_while(|&time| time < countdown.ends.min(machine.now))
            .any(is_stuck)
    })
}

fn nothing_is_left_suspended(scenario: &Scenario, ended: &Ended) -> bool {
    // Without a handle, a target whose start time can no longer be read gets no signal at all.
    let is_out_of_reach = |pid| {
        !ended.machine.has_handles
            && ended
                .machine
                .broken_reads
                .iter()
                .any(|read| (read.0, read.1) == ("stat", pid))
    };
    let was_suspended = |pid| {
        scenario
            .machine
            .all()
            .any(|(before, process)| before == pid && process.suspended)
    };
    let mut left = ended
        .machine
        .all()
        .filter(|(_, process)| process.is_live() && process.suspended);
    left.all(|(pid, _)| was_suspended(pid) || is_out_of_reach(pid))
}

fn only_the_service_is_touched(ended: &Ended) -> bool {
    let machine = &ended.machine;
    machine.sent.iter().all(|sent| machine[sent.to].of_service)
        && machine
            .processes
            .iter()
            .all(|process| process.of_service || process.mark.is_none())
}

fn returns_on_time(scenario: &Scenario, ended: &Ended) -> bool {
    let stopping = scenario.plan.stopping().cloned().unwrap_or_default();
    let steps: Duration = stopping
        .schedule
        .steps
        .iter()
        .map(|step| step.wait)
        .chain(stopping.schedule.kill)
        .sum();
    let hooks = stopping.hook_timeout
        * [&stopping.pre_stop, &stopping.before_kill]
            .into_iter()
            .flatten()
            .count() as u32;
    let dumps = millis(2000) * u32::from(stopping.thread_dump);
    // The wait for a denied target, the looks, and a fence that a broken read keeps from closing.
    let fence = if ended.machine.broken_reads.is_empty() {
        0
    } else {
        10_000
    };
    let fixed = millis(1000) + 2 * SLACK + millis(fence);
    let planned = match scenario.plan {
        Plan::Wait { timeout, .. } => timeout,
        Plan::Run(Run { limit, .. }) => limit + millis(1000) + steps + hooks + dumps,
        _ => steps + hooks + dumps,
    };
    ended.machine.now <= planned + fixed
}

/// The rules of docs/internals.md, stated a second time.
fn signals_keep_their_order_and_times(scenario: &Scenario, ended: &Ended) {
    let before = &scenario.machine;
    let machine = &ended.machine;
    let stopping = scenario.plan.stopping().cloned().unwrap_or_default();
    let lives_at = |pid: Pid, time| machine[pid].exit.is_none_or(|(at, _)| time < at);
    let interruption = before
        .own_signals
        .front()
        .filter(|_| !scenario.plan.is_run())
        .map(|&(at, _)| at);

    // More than a second into its stop, `run` passes a TERM of its own on to the command.
    let mut all_sent = machine.sent.clone();
    if let (Plan::Run(run), Some(&(at, signal))) = (&scenario.plan, before.own_signals.front()) {
        let (command, _) = before.all().find(|(_, it)| it.of_service).unwrap();
        let passed_on = all_sent.iter().position(|sent| {
            (sent.to, sent.signal) == (command, signal) && (at..at + millis(50)).contains(&sent.at)
        });
        if let Some(index) = passed_on.filter(|_| at > run.limit + millis(1000)) {
            all_sent.remove(index);
        }
    }

    for (index, sent) in all_sent.iter().enumerate() {
        let earlier = &all_sent[..index];
        let is_repeat = earlier
            .iter()
            .any(|other| (other.to, other.signal) == (sent.to, sent.signal));
        assert!(
            !matches!(scenario.plan, Plan::Wait { .. }),
            "wait sends nothing"
        );
        assert!(
            !is_repeat || matches!(sent.signal, Signal::CONT | Signal::QUIT),
            "each signal goes out once"
        );
        if interruption.is_some_and(|at| sent.at > at + millis(50)) {
            assert_eq!(sent.signal, Signal::KILL);
            assert!(earlier.iter().any(|other| other.signal == Signal::STOP));
        }
        match sent.signal {
            Signal::CONT => assert!(
                sent.was_suspended || is_repeat,
                "CONT is for a suspended target"
            ),
            Signal::QUIT => assert!(stopping.thread_dump && machine[sent.to].line == "java"),
            Signal::STOP | Signal::KILL => {
                assert!(
                    stopping.schedule.kill.is_some(),
                    "force comes only if planned"
                );
                assert!(
                    ended.log.steps.iter().all(|(_, step)| step.ends <= sent.at),
                    "force comes last"
                );
            }
            signal => {
                let (_, step) = ended
                    .log
                    .steps
                    .iter()
                    .find(|step| step.0 == signal)
                    .expect("its step was announced");
                let is_last = stopping
                    .schedule
                    .steps
                    .last()
                    .is_some_and(|last| last.signal == signal);
                let is_last_call = is_last && sent.at >= step.ends - step.length / 10;
                let is_new = machine[sent.to].start > Machine::UPTIME + step.ends - step.length;
                assert!(
                    is_last_call || !is_new || machine[sent.to].is_fork,
                    "clean-up work gets only the last call"
                );
                if machine[sent.to].start > Duration::ZERO {
                    continue;
                }
                let is_master = |&above: &Pid| {
                    before[above].of_service
                        && !before[above].denied
                        && !["su", "sh start"].contains(&&*before[above].line)
                };
                // In `run`, the targets are found late, and one whose parent is gone has nobody
                // above it.
                let mut line = before.ancestors(sent.to);
                line.truncate(
                    line.iter()
                        .position(|&above| scenario.plan.is_run() && !lives_at(above, sent.at))
                        .unwrap_or(line.len()),
                );
                let is_held = line
                    .iter()
                    .any(|above| is_master(above) && lives_at(*above, sent.at));
                assert!(
                    is_last_call || stopping.signal_all || !is_held,
                    "a held target gets only the last call"
                );
                let has_child = before
                    .all()
                    .any(|(pid, child)| child.parent == Some(sent.to) && lives_at(pid, sent.at));
                assert!(
                    before[sent.to].line != "su" || !has_child,
                    "su is not asked while it has a child"
                );
            }
        }
    }
}
