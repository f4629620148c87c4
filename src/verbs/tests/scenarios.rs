//! Random services, machines and commands, for the properties.

use super::*;
use crate::{
    model::{Layout, Query, Schedule, Selector, Step, duration::FOREVER},
    os::fake::{Existence, FakeProcess, Injection, Reaction},
};
use proptest::{prelude::*, sample::Index};

#[derive(Clone, Debug)]
pub struct Scenario {
    pub machine: Machine,
    pub plan: Plan,
    pub query: Query,
}

impl Scenario {
    /// Performs the command on a copy of the machine, on which the `injection` makes a read fail.
    pub(super) fn perform(&self, injection: Option<Injection>) -> Ended {
        let machine = Machine {
            injection,
            ..self.machine.clone()
        };
        perform(machine, self.plan.clone(), self.query.clone())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    StopByName,
    StopByPid,
    Wait,
    Run,
}

/// A stop is drawn twice as often as the others.
const WAYS: [Way; 6] = [
    Way::StopByName,
    Way::StopByName,
    Way::StopByPid,
    Way::StopByPid,
    Way::Wait,
    Way::Run,
];

/// The PID of what started the service. The service's own PIDs follow.
const LAUNCHER: usize = 4;

fn time(range: std::ops::Range<u64>) -> impl Strategy<Value = Duration> + Clone {
    range.prop_map(|tenths| millis(100 * tenths))
}

fn reaction() -> impl Strategy<Value = Reaction> {
    prop_oneof![
        2 => Just(Reaction::Dies),
        1 => Just(Reaction::Ignores),
        2 => Just(Reaction::Stays),
        3 => time(0..25).prop_map(Reaction::Drains),
        1 => Just(Reaction::Forwards),
        1 => time(0..25).prop_map(Reaction::CleansUp),
    ]
}

prop_compose! {
    /// A process of the service, and the choice of its parent.
    fn member()(
        line in prop::sample::select(&["worker", "worker", "shop", "sh start", "su", "java"][..]),
        parent: Index,
        reaction in reaction(),
        reads in prop::option::weighted(0.3, 1..3u64),
        writes in prop::option::weighted(0.4, 1..3u64),
        exits_at in prop::option::weighted(0.15, time(10..60)),
        [forks, suspended, leaves_a_copy] in prop::array::uniform3(prop::bool::weighted(0.15)),
        [denied, survives_kill] in prop::array::uniform2(prop::bool::weighted(0.04)),
    ) -> (FakeProcess, Index) {
        // A parent that exits by itself could orphan a child between two looks, a known limit.
        let has_new_children = forks || matches!(reaction, Reaction::CleansUp(_));
        let process = FakeProcess {
            reaction: if forks || line == "su" { Reaction::Stays } else { reaction },
            exits_at: exits_at.filter(|_| !has_new_children).unwrap_or(FOREVER),
            mirrors_stop: line == "su",
            exits_with_last_child: line == "su" && !forks,
            of_service: true,
            leaves_a_copy: leaves_a_copy && line != "su",
            reads, writes, forks, suspended, denied, survives_kill,
            ..FakeProcess::new(0, line)
        };
        (process, parent)
    }
}

prop_compose! {
    fn stopping()(
        waits in prop::collection::vec(time(0..50), 0..3),
        kill in prop::option::weighted(0.8, time(1..20)),
        pre_stop in prop::option::weighted(0.2, prop::sample::select(&["0.3", "forever"][..])),
        before_kill in prop::option::weighted(0.2, Just("0.3")),
        [signal_all, thread_dump] in prop::array::uniform2(prop::bool::weighted(0.15)),
    ) -> Stopping {
        // Each step has a signal of its own, so that the log tells them apart.
        let steps = [Signal::TERM, Signal::HUP]
            .into_iter()
            .zip(&waits)
            .map(|(signal, &wait)| Step { signal, wait });
        // A schedule cannot be empty.
        let kill = kill.or(waits.is_empty().then_some(millis(500)));
        Stopping {
            stop_cmd: None,
            options: Default::default(),
            poll_interval: millis(1000),
            schedule: Schedule { steps: steps.collect(), kill },
            pre_stop: pre_stop.map(Into::into),
            before_kill: before_kill.map(Into::into),
            hook_timeout: millis(1000),
            signal_all,
            thread_dump,
        }
    }
}

prop_compose! {
    pub fn scenario()(
        way in prop::sample::select(&WAYS[..]),
        members in prop::collection::vec(member(), 1..7),
        launcher in prop::sample::select(&["sh deploy", "su", "wrapper"][..]),
        stopping in stopping(),
        [has_handles, has_marks, lists_children] in
            prop::array::uniform3(prop::bool::weighted(0.75)),
        latency in prop::sample::select(&[0, 0, 5, 60][..]),
        interruption in prop::option::weighted(0.15, 0..6000u64),
        limit in time(0..30),
    ) -> Scenario {
        // Without marks, only a launcher that is known by name can be kept from suspending itself.
        let mirrors_stop = launcher == "su" || launcher == "wrapper" && has_marks;
        let launcher = FakeProcess { mirrors_stop, ..FakeProcess::new(1, launcher) };
        let mut machine = Machine {
            has_handles, has_marks, lists_children,
            latency: millis(latency),
            own_signals: interruption.map(|at| (millis(at), Signal::TERM)).into_iter().collect(),
            ..Machine::beside_gracestop([FakeProcess::new(1, "stranger"), launcher])
        };
        add_service(&mut machine, members, way);

        let mut query = named_shop();
        if way == Way::StopByPid {
            query.selectors = vec![Selector::Pids(vec![pid(LAUNCHER + 1)])];
        }
        let plan = match way {
            Way::StopByName | Way::StopByPid => stop_plan(stopping, None),
            Way::Wait => wait_plan(millis(7000)),
            Way::Run => run_plan(stopping, limit),
        };
        Scenario { machine, plan, query }
    }
}

fn add_service(machine: &mut Machine, members: Vec<(FakeProcess, Index)>, way: Way) {
    for (index, (mut process, parent)) in members.into_iter().enumerate() {
        let is_root =
            index == 0 || way == Way::StopByName && process.line == "shop" && parent.index(2) == 0;
        if is_root {
            process = FakeProcess {
                line: "shop".into(),
                mirrors_stop: false,
                exits_with_last_child: false,
                ..process
            };
        }
        let parent = match (is_root, way) {
            (true, Way::Run) => machine.own,
            (true, _) => pid(LAUNCHER),
            (false, _) => pid(LAUNCHER + 1 + parent.index(index)),
        };
        process.parent = Some(parent);
        process.layout = Some(Layout {
            code: 1,
            stack: index as u64,
        });
        process.life = if way == Way::Run {
            Existence::Unborn
        } else {
            Existence::Live
        };
        // Whoever may signal su may signal its child.
        process.denied &= machine
            .ancestors(parent)
            .into_iter()
            .chain([parent])
            .all(|above| machine[above].line != "su");
        // A process that can be neither marked nor suspended is caught only if it forks more than once.
        process.forks &= machine.has_marks || !machine[parent].mirrors_stop;
        // Without the kernel's lists, one unreadable process hides all children until it exits.
        if !machine.lists_children {
            machine[parent].exits_at = FOREVER;
        }
        machine.processes.push(process);
    }
}
