//! What must hold of every command that goes through a manager, whatever its client does.

use super::{scenarios::Scenario, *};
use crate::{
    model::{Accepted, Exit, Outcome, Readiness, Restart, Successor, duration::FOREVER},
    os::fake::{FakeManager, FakeProcess, Injection, Mishap, Reaction},
};
use proptest::{prelude::*, sample::select};

const MISHAPS: [Mishap; 7] = [
    Mishap::Fails,
    Mishap::FailsAfterwards,
    Mishap::Hangs,
    Mishap::Says(""),
    Mishap::Says("\n"),
    Mishap::Says("HTTP ERROR 502\n"),
    Mishap::Says("[]\n"),
];

/// Each process is the parent of the next.
fn release(has_script: bool, server: FakeProcess) -> Vec<FakeProcess> {
    let script = FakeProcess {
        exits_with_last_child: true,
        ..FakeProcess::new(0, "sh start")
    };
    has_script
        .then_some(script)
        .into_iter()
        .chain([server])
        .collect()
}

prop_compose! {
    pub fn managed()(
        manager in select(&["supervisord", "runsv shop", "s6-supervise shop"][..]),
        [restarts, has_script]: [bool; 2],
        [runs, accepts, lasts] in prop::array::uniform3(prop::bool::weighted(0.8)),
        reaction in select(vec![Reaction::Dies, Reaction::Drains(millis(700)), Reaction::Ignores]),
    ) -> Scenario {
        let server = FakeProcess { listens: true, ..FakeProcess::new(0, "shop") };
        let mut processes = vec![FakeProcess::new(1, manager)];
        for process in release(has_script, FakeProcess { reaction, ..server.clone() }) {
            let parent = Some(pid(processes.len() + 2));
            processes.extend(runs.then_some(FakeProcess { parent, of_service: true, ..process }));
        }
        let exits_at = if lasts { FOREVER } else { millis(400) };
        let new = FakeProcess { listens_after: millis(300), accepts, exits_at, ..server };
        let machine = Machine {
            manager: Some(FakeManager::new(pid(3), runs.then_some(pid(4)))),
            release: release(has_script, new),
            ..Machine::beside_gracestop(processes)
        };

        let stop = Stop {
            stopping: stopping("0/5"),
            ok: [Outcome::Absent, Outcome::Forced].map(Accepted::Outcome).into(),
            ..Stop::default()
        };
        let readiness = Readiness {
            ports: vec![crate::os::fake::PORT.into()],
            timeout: millis(4000),
            check_timeout: millis(1000),
            min_uptime: millis(1000),
            ..Readiness::default()
        };
        let query = Query {
            selectors: vec![Selector::Service("shop".parse().unwrap())],
            asks_manager: true,
            successor: if restarts { Successor::Manager(None) } else { Successor::None },
            ..named_shop()
        };
        let plan = match restarts {
            true => Plan::Restart(Box::new(Restart { stop, readiness, ..Restart::default() })),
            false => Plan::Stop(stop),
        };
        Scenario { machine, plan, query }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 50, ..crate::model::seeded(60) })]

    #[test]
    fn success_is_true_when_each_call_in_turn_goes_wrong(scenario in managed()) {
        let calls = check_with(&scenario, None, None).machine.manager.unwrap().calls;
        for call in 0..calls {
            for mishap in MISHAPS {
                check_with(&scenario, Some((call, mishap)), None);
            }
        }
    }

    #[test]
    fn a_good_release_is_ready_and_never_runs_beside_the_old_one(scenario in managed()) {
        let ended = check_with(&scenario, None, None);
        let machine = &ended.machine;
        let mut old = machine.processes.iter().filter(|it| it.of_service);
        // runit and s6 send no KILL.
        let never_ends = old.clone().any(|it| it.parent == Some(pid(3)) && it.is_live());
        let new = machine.release.last().unwrap();
        let is_good = !scenario.plan.is_restart() || new.accepts && new.exits_at == FOREVER;
        let code = if never_ends { 5 } else if is_good { 0 } else { 10 };
        assert_eq!(ended.verdict.exit, Exit::Code(code));

        if let Some(new) = machine.processes.iter().find(|it| it.is_new_release()) {
            assert!(old.all(|it| it.exit.is_some_and(|(at, _)| Machine::UPTIME + at <= new.start)));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 50, ..crate::model::seeded(12) })]

    #[test]
    fn success_is_true_when_a_read_fails(scenario in managed()) {
        for injection in check_with(&scenario, None, None).machine.failing_reads(7) {
            check_with(&scenario, None, Some(injection));
        }
    }

    #[test]
    fn an_interrupted_restart_leaves_its_manager_wanting_the_service(scenario in managed()) {
        let was_wanted = scenario.machine.manager.as_ref().unwrap().wants_it_up;
        for tenths in 0..20 {
            let mut scenario = scenario.clone();
            scenario.machine.own_signals.push_back((millis(100 * tenths), Signal::INT));
            let manager = check_with(&scenario, None, None).machine.manager.unwrap();
            assert!(manager.wants_it_up || !was_wanted || !scenario.plan.is_restart());
        }
    }
}

fn check_with(
    scenario: &Scenario,
    mishap: Option<(usize, Mishap)>,
    injection: Option<Injection>,
) -> Ended {
    let mut machine = scenario.machine.clone();
    machine.injection = injection;
    machine.manager.as_mut().unwrap().mishap = mishap;
    let ended = perform(machine, scenario.plan.clone(), scenario.query.clone());

    let machine = &ended.machine;
    let manager = machine.manager.as_ref().unwrap();
    let is_old_gone = !machine
        .processes
        .iter()
        .any(|it| it.of_service && it.is_live());
    let is_true = if scenario.plan.is_restart() {
        let server = machine.listener().map(|pid| &machine[pid]);
        server.is_some_and(|it| it.is_new_release() && it.accepts && it.exits_at == FOREVER)
    } else {
        manager.main.is_none() && !manager.wants_it_up
    };
    let context = format!("{mishap:?}, {injection:?}, {:?}", ended.verdict.outcome);
    assert!(
        ended.verdict.exit != Exit::Code(0) || is_old_gone && is_true,
        "success must mean that the service is gone, or is new and serves; {context}"
    );
    assert!(
        machine
            .sent
            .iter()
            .all(|sent| sent.to == pid(5) && machine[sent.to].of_service),
        "only what the manager leaves is signalled; {context}"
    );
    ended
}
