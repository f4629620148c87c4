//! What must hold of `restart --overlap` below a `run`, at every moment at which it could be killed.
//! The `run` here is invented; `pairs.rs` has the real one.

use super::{restarts::readiness, scenarios::Scenario, *};
use crate::{
    job::Serving,
    model::{Exit, Message, Outcome, Restart, Side, Successor, duration::FOREVER},
    os::fake::{Client, FakeManager, FakeProcess, Fate, Injection, Reaction},
};
use proptest::{prelude::*, sample::select};

const RUNNER: usize = 4;
const OLD: usize = 5;

prop_compose! {
    pub fn below_a_runner()(
        manager in select(&["supervisord", "runsv shop"][..]),
        by_service: bool,
        reaction in select(vec![Reaction::Dies, Reaction::Drains(millis(700)), Reaction::Stays]),
        [old_life, new_life, sick_after] in prop::array::uniform3(prop::option::weighted(0.2, 400..2500u64)),
        is_healthy in prop::bool::weighted(0.8),
    ) -> Scenario {
        let time = |time: Option<u64>| time.map_or(FOREVER, millis);
        let server = FakeProcess { listens: true, reaction, ..FakeProcess::new(RUNNER, "shop") };
        let old = FakeProcess { of_service: true, exits_at: time(old_life), ..server.clone() };
        let (exits_at, sick_after) = (time(new_life), time(sick_after));
        let new = FakeProcess { listens_after: millis(300), exits_at, sick_after, is_healthy, ..server };
        let runner = FakeProcess::new(3, "gracestop run shop");
        let mut machine = Machine {
            manager: Some(FakeManager::new(pid(3), Some(pid(RUNNER)))),
            release: vec![new],
            ..Machine::beside_gracestop([FakeProcess::new(1, manager), runner, old])
        };
        // Otherwise its own start of the service would be taken for one of gracestop's.
        machine.manager.as_mut().unwrap().wants_it_up = false;
        machine.line.runner = Some(pid(RUNNER));
        machine.line.commands = vec![pid(OLD)];
        machine.network.clients = (0..40).map(|count| Client::new(millis(100 * count), millis(150))).collect();

        let mut query = Query {
            asks_manager: true,
            overlaps: true,
            successor: Successor::Manager(None),
            ..named_shop()
        };
        // Only the environment would tell supervisord's name for the service, and there is none here.
        if by_service || manager == "supervisord" {
            query.selectors = vec![Selector::Service("shop".parse().unwrap())];
        }
        let stop = Stop { stopping: stopping("0/5"), drain: Some(millis(1000)), ..Stop::default() };
        let mut readiness = readiness(true);
        readiness.min_uptime = millis(1200);
        let plan = Restart { stop, overlaps: true, readiness, ..Restart::default() };
        Scenario { machine, plan: Plan::Restart(Box::new(plan)), query }
    }
}

proptest! {
    #![proptest_config(crate::model::seeded(200))]
    #[test]
    fn a_good_release_takes_over_and_a_bad_one_is_stopped(scenario in below_a_runner()) {
        let ended = check_with(&scenario, None);
        let (machine, new) = (&ended.machine, &scenario.machine.release[0]);
        if scenario.machine[pid(OLD)].exits_at != FOREVER {
            return Ok(());
        }
        if new.is_healthy && new.exits_at == FOREVER && new.sick_after == FOREVER {
            assert_eq!(ended.job.serving(), Some(Serving::New));
            assert!(!machine[pid(OLD)].is_live());
            assert_eq!(machine.sent[0].signal, Signal::QUIT, "that is the runner's signal");
            let mut fates = machine.network.clients.iter().map(|client| client.fate);
            assert!(!fates.any(|fate| matches!(fate, Fate::Refused | Fate::Cut(_))));
        } else if !new.is_healthy {
            assert_eq!((ended.verdict.exit, machine.listeners()), (Exit::Code(10), vec![pid(OLD)]));
            let mut servers = machine.network.clients.iter().filter_map(|client| client.server);
            assert!(servers.all(|server| server == pid(OLD)));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 50, ..crate::model::seeded(8) })]
    #[test]
    fn that_holds_when_a_read_fails(scenario in below_a_runner()) {
        for injection in check_with(&scenario, None).machine.failing_reads(97) {
            check_with(&scenario, Some(injection));
        }
    }

    #[test]
    fn and_whenever_it_is_interrupted(scenario in below_a_runner()) {
        for tenths in 0..30 {
            let mut scenario = scenario.clone();
            scenario.machine.own_signals.push_back((millis(100 * tenths), Signal::INT));
            check_with(&scenario, None);
        }
    }
}

fn check_with(scenario: &Scenario, injection: Option<Injection>) -> Ended {
    let Scenario {
        mut machine,
        plan,
        query,
    } = scenario.clone();
    machine.injection = injection;
    let ended = perform_with(machine, plan, query, |_, machine| {
        check_what_run_knows(machine)
    });
    let machine = &ended.machine;
    check_what_run_knows(machine);

    assert!(
        machine
            .manager
            .as_ref()
            .unwrap()
            .main
            .is_none_or(|it| it == pid(RUNNER))
    );
    if ended.verdict.exit == Exit::Code(0) {
        let server = machine
            .listener()
            .expect("exit 0 means that something serves");
        assert!(machine[server].is_new_release() && machine.listeners().len() == 1);
        assert_eq!(chosen(machine), Side::New);
    }
    let has_cause = ended.verdict.error.is_some();
    assert!(
        has_cause
            || !matches!(
                ended.verdict.outcome,
                Some(Outcome::Error | Outcome::Refused)
            )
    );
    ended
}

/// The release that the runner would keep, if both lived.
fn chosen(machine: &Machine) -> Side {
    let side = |message: &Message| match message {
        Message::Serve(side) => Some(*side),
        _ => None,
    };
    machine
        .line
        .said
        .iter()
        .rev()
        .find_map(side)
        .unwrap_or(Side::Old)
}

fn check_what_run_knows(machine: &Machine) {
    let commands = &machine.line.commands;
    let kept = commands.get(chosen(machine) as usize);
    for sent in &machine.sent {
        assert!(
            commands.contains(&sent.to),
            "neither the runner nor its manager is signalled"
        );
        assert_ne!(
            Some(&sent.to),
            kept,
            "the release that the runner keeps is never signalled"
        );
        let message = Message::Signalled(sent.signal, vec![sent.to]);
        assert!(
            machine.line.said.contains(&message),
            "the runner knows of each signal"
        );
    }
    if machine.listeners().len() == 2 {
        assert_eq!(
            machine.listener().as_ref(),
            kept,
            "the runner keeps the release that has the clients"
        );
    }
}
