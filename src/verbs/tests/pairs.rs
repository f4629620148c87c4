//! What must hold of `run` during overlaps, whenever `restart` is killed, the manager stops the service,
//! or a release exits. The `restart` here is invented; `runners.rs` has the real one.

use super::{scenarios::Scenario, *};
use crate::{
    model::{Exit, Side, duration::FOREVER},
    os::fake::{Cue, Existence, FakeProcess, Injection, Reaction},
};
use proptest::{prelude::*, sample::select};

/// The length of the schedule.
const TIME_FOR_A_STOP: Duration = Duration::from_secs(3);
const LIMIT: Duration = Duration::from_secs(40);

/// What a `restart` does that is not killed: with a good release, a bad one, and one that turns sick.
const DEPLOYS: [&[Cue]; 3] = [
    &[Cue::Serve(Side::New), Cue::Signal(Side::Old)],
    &[Cue::Serve(Side::Old), Cue::Signal(Side::New)],
    &[
        Cue::Serve(Side::New),
        Cue::Serve(Side::Old),
        Cue::Signal(Side::New),
    ],
];

fn tenths(range: std::ops::Range<u64>) -> impl Strategy<Value = Duration> {
    range.prop_map(|tenths| millis(100 * tenths + 3))
}

prop_compose! {
    fn cues()(
        deploy in select(&DEPLOYS[..]),
        pauses in prop::collection::vec(tenths(0..12), 6),
        killed_after in 1..7usize,
    ) -> Vec<(Duration, Cue)> {
        let mut cues = [&[Cue::Call, Cue::Start], deploy].concat();
        cues.truncate(killed_after);
        cues.push(Cue::HangUp);
        pauses.into_iter().zip(cues).collect()
    }
}

prop_compose! {
    /// A command with a helper, which outlives it and so becomes a child of `run`.
    fn release(status: u8)(
        reaction in select(vec![Reaction::Dies, Reaction::Drains(millis(700)), Reaction::Stays]),
        life in prop::option::weighted(0.3, tenths(0..80)),
    ) -> [FakeProcess; 2] {
        let (exits_at, status) = (life.unwrap_or(FOREVER), Exit::Code(status));
        let command = FakeProcess { reaction, exits_at, status, ..FakeProcess::new(2, "shop") };
        [command, FakeProcess::new(3, "helper")]
    }
}

prop_compose! {
    fn overlaps()(
        old in release(1),
        new in release(2),
        deploys in prop::collection::vec(cues(), 1..4),
        stop in prop::option::weighted(0.4, tenths(0..80)),
        latency in select(&[0, 5, 60][..]),
        has_handles: bool,
    ) -> Scenario {
        let old = old.map(|it| FakeProcess { life: Existence::Unborn, of_service: true, ..it });
        let mut machine = Machine {
            release: new.into(),
            own_signals: stop.map(|at| (at, Signal::TERM)).into_iter().collect(),
            latency: millis(latency),
            has_handles,
            ..Machine::beside_gracestop(old)
        };
        machine.line.cues = deploys.concat().into();
        let query = Query { children: true, ..Query::default() };
        Scenario { machine, plan: run_plan(stopping("TERM/2/KILL/1"), LIMIT), query }
    }
}

proptest! {
    #![proptest_config(crate::model::seeded(1000))]
    #[test]
    fn one_copy_remains_and_run_ends_with_it(scenario in overlaps()) {
        let ended = scenario.perform(None);
        let end = end_of_service(&scenario, &ended);
        check_losers(&ended, end, TIME_FOR_A_STOP);

        let machine = &ended.machine;
        assert!(releases(machine).all(|(_, it)| !it.is_live()), "run leaves nothing");
        assert!(machine.now >= end.min(LIMIT), "run lives as long as the service");
        assert!(machine.now < end + millis(1000) + TIME_FOR_A_STOP, "and no longer; {}", ended.story());
        for (pid, _) in releases(machine) {
            // A TERM that comes late in a stop is passed on, and means "quit now".
            let is_passed_on = |at| scenario.machine.own_signals.iter().any(|it| it.0 == at);
            let terms = machine.sent.iter().filter(|it| it.to == pid && it.signal == Signal::TERM);
            let by_run = terms.filter(|it| !is_passed_on(it.at));
            let before = |at| by_run.clone().filter(|sent| sent.at > at).count();
            let repeats = signalled_by_restart(machine, pid).map(before).sum::<usize>();
            assert!(by_run.count() <= 1 && repeats == 0, "a second TERM; {}", ended.story());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 50, ..crate::model::seeded(15) })]
    #[test]
    fn a_read_that_fails_only_delays_that(scenario in overlaps()) {
        for read in (0..scenario.perform(None).machine.reads).step_by(3) {
            let ended = scenario.perform(Some(Injection::Once(read)));
            let end = end_of_service(&scenario, &ended);
            check_losers(&ended, end, 2 * TIME_FOR_A_STOP + millis(5000));
        }
    }
}

#[test]
fn run_exits_as_the_release_did_that_had_the_clients() {
    let release = |status, life| FakeProcess {
        reaction: Reaction::Drains(millis(500)),
        status: Exit::Code(status),
        exits_at: millis(life),
        ..FakeProcess::new(2, "shop")
    };
    for (deploy, old_life, new_life, status) in [
        (DEPLOYS[0], 9000, 9000, 2),
        (DEPLOYS[0], 9000, 300, 2),
        (DEPLOYS[1], 9000, 9000, 1),
        (&DEPLOYS[0][..1], 9000, 150, 1),
        (&[], 250, 9000, 2),
    ] {
        let old = FakeProcess {
            life: Existence::Unborn,
            ..release(1, old_life)
        };
        let mut machine = Machine::beside_gracestop([old]);
        machine.release = vec![release(2, new_life)];
        let cues = [&[Cue::Call, Cue::Start], deploy, &[Cue::HangUp]].concat();
        machine.line.cues = cues.into_iter().map(|cue| (millis(100), cue)).collect();
        let plan = run_plan(stopping("TERM/2/KILL/1"), FOREVER);
        assert_eq!(
            perform(machine, plan, Query::default()).verdict.exit,
            Exit::Code(status)
        );
    }
}

fn releases(machine: &Machine) -> impl Iterator<Item = (Pid, &FakeProcess)> {
    machine
        .all()
        .filter(|(_, it)| it.of_service || it.is_new_release())
}

fn exit_time(machine: &Machine, pid: Pid) -> Duration {
    machine[pid].exit.map_or(FOREVER, |(at, _)| at)
}

/// The times at which `restart` has signalled this command.
fn signalled_by_restart(machine: &Machine, pid: Pid) -> impl Iterator<Item = Duration> {
    let cues = machine.line.done.iter().filter(move |(_, cue, commands)| {
        matches!(cue, Cue::Signal(side) if commands.get(*side as usize) == Some(&pid))
    });
    cues.map(|it| it.0)
}

/// For each overlap that has ended: when, and the commands of its winner and its loser. This is worked out
/// from what `restart` has done and from who has exited, and not from what `run` believes.
fn outcomes(machine: &Machine) -> Vec<(Duration, Pid, Pid)> {
    let mut outcomes = Vec::new();
    let (mut chosen, mut signalled) = (Side::Old, None);
    for (at, cue, commands) in &machine.line.done {
        match (cue, &commands[..]) {
            (Cue::Call, _) => (chosen, signalled) = (Side::Old, None),
            (Cue::Serve(side), _) => chosen = *side,
            (Cue::Signal(side), _) => signalled = Some(*side),
            (Cue::HangUp, &[_, _]) => {
                let [ours, other] = [chosen, chosen.other()].map(|it| commands[it as usize]);
                let has_failed = exit_time(machine, ours) < exit_time(machine, other).min(*at);
                if has_failed && signalled.is_none() {
                    outcomes.push((*at, other, ours));
                } else {
                    outcomes.push((*at, ours, other));
                }
            }
            _ => {}
        }
    }
    outcomes
}

/// When the service has ended, or was told to: from then on no command lives that `restart` has not signalled.
fn end_of_service(scenario: &Scenario, ended: &Ended) -> Duration {
    let machine = &ended.machine;
    let end_of = |pid: Pid| {
        let signalled = signalled_by_restart(machine, pid).next();
        let lost = outcomes(machine).into_iter().find(|it| it.2 == pid);
        let times = [signalled, lost.map(|it| it.0)];
        times
            .into_iter()
            .flatten()
            .fold(exit_time(machine, pid), Duration::min)
    };
    let commands = releases(machine).filter(|(_, it)| it.line == "shop");
    let last = commands.map(|(pid, _)| end_of(pid)).max().unwrap();
    let stop = scenario
        .machine
        .own_signals
        .front()
        .map_or(LIMIT, |it| it.0);
    last.min(stop)
}

fn check_losers(ended: &Ended, end: Duration, time: Duration) {
    let machine = &ended.machine;
    let stop = ended.machine.now.min(LIMIT);
    // A helper has the PID after that of its command.
    let both = |command: Pid| [command, pid(command.get() as usize + 1)];
    for (at, winner, loser) in outcomes(machine) {
        if at + time < end.min(stop) {
            let is_gone = |pid| exit_time(machine, pid) <= at + time;
            assert!(both(loser).into_iter().all(is_gone), "two copies remain");
        }
        let next_call = machine
            .line
            .done
            .iter()
            .find(|it| it.0 >= at && it.1 == Cue::Call);
        let until = next_call.map_or(end, |it| it.0.min(end));
        let mut sent = machine
            .sent
            .iter()
            .filter(|it| both(winner).contains(&it.to));
        assert!(
            sent.all(|it| it.at >= until),
            "the release that has the clients is signalled"
        );
    }
}
