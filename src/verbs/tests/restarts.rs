//! What must hold of every restart, when reads fail and whenever it is interrupted.

use super::{
    scenarios::{Scenario, scenario},
    *,
};
use crate::{
    model::{
        Accepted, Check, Endpoint, Exit, Launch, Outcome, Query, Readiness, Restart, Selector, Url,
        duration::FOREVER,
    },
    os::fake::{self, FakeProcess, Injection, Reaction},
};
use proptest::prelude::*;
use std::collections::BTreeSet;

const PORT: Endpoint = Endpoint {
    is_localhost: false,
    address: None,
    port: fake::PORT,
};

/// A server that listens after 300 ms, perhaps below a start script that exits before that.
fn release(has_script: bool, life: Duration) -> Vec<FakeProcess> {
    let script = FakeProcess {
        exits_at: millis(100),
        ..FakeProcess::new(0, "sh start")
    };
    let server = FakeProcess {
        listens: true,
        listens_after: millis(300),
        exits_at: life,
        ..FakeProcess::new(0, "shop")
    };
    has_script
        .then_some(script)
        .into_iter()
        .chain([server])
        .collect()
}

pub fn readiness(has_checks: bool) -> Readiness {
    let url = Url {
        statuses: Default::default(),
        text: "http://shop/".into(),
        shown: "http://shop/".into(),
        port: fake::PORT,
    };
    let checks = vec![Check::Url(url), Check::Command("0.2".into())];
    Readiness {
        ports: vec![PORT],
        checks: if has_checks { checks } else { Vec::new() },
        timeout: millis(1500),
        check_timeout: millis(1000),
        min_uptime: millis(200),
        ..Readiness::default()
    }
}

fn restart_plan(stop: Stop, holds_connections: bool, has_checks: bool) -> Plan {
    let launch = Launch {
        pidfile: Some("pid".into()),
        ..Launch::default()
    };
    Plan::Restart(Box::new(Restart {
        log: None,
        pidfile: None,
        rollback: None,
        stop,
        holds_connections,
        overlaps: false,
        launch: Some(launch),
        readiness: readiness(has_checks),
        identities: Vec::new(),
    }))
}

prop_compose! {
    pub fn restart()(
        mut scenario in scenario().prop_filter("a stop", |it| it.plan.stop().is_some()),
        [has_script, has_checks, holds, drains, fails]: [bool; 5],
        accepts in prop::bool::weighted(0.85),
        has_gates in prop::bool::weighted(0.85),
        clients in clients::clients(),
    ) -> Scenario {
        let machine = &mut scenario.machine;
        machine.network.clients = clients;
        machine.processes.iter_mut().find(|process| process.of_service).unwrap().listens = true;
        machine.release = release(has_script, if fails { millis(200) } else { FOREVER });
        machine.release.last_mut().unwrap().accepts = accepts;
        machine.has_gates = has_gates;
        let stop = Stop {
            drain: drains.then_some(millis(300)),
            ok: [Outcome::Absent, Outcome::Forced, Outcome::Respawned].map(Accepted::Outcome).into(),
            ..scenario.plan.stop().unwrap().clone()
        };
        scenario.plan = restart_plan(stop, holds, has_checks);
        scenario
    }
}

proptest! {
    #![proptest_config(crate::model::seeded(300))]

    #[test]
    fn they_hold_without_faults(scenario in restart()) {
        let ended = check_with(&scenario, None);
        let is_old_gone = old(&ended).all(|process| !process.is_live());
        if ended.job.journal().interruption.is_none() && is_old_gone {
            let server = scenario.machine.release.last().unwrap();
            let works = server.exits_at == FOREVER && server.accepts;
            let exit = Exit::Code(if works { 0 } else { 10 });
            assert_eq!(ended.verdict.exit, exit, "a stop that is complete leads to a start");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 50, ..crate::model::seeded(12) })]

    #[test]
    fn they_hold_when_a_read_fails(scenario in restart()) {
        // Most of the reads are those of one look, repeated.
        for injection in check_with(&scenario, None).machine.failing_reads(11) {
            check_with(&scenario, Some(injection));
        }
    }
}

/// This restart leads through every kind of wait that a restart has.
pub fn longest_restart(has_checks: bool) -> Scenario {
    let java = FakeProcess {
        reaction: Reaction::Stays,
        listens: true,
        of_service: true,
        ..FakeProcess::new(1, "java")
    };
    let machine = Machine {
        release: release(true, FOREVER),
        latency: millis(5),
        ..Machine::beside_gracestop([java])
    };
    let stop = Stop {
        stopping: Stopping {
            pre_stop: Some("0.1".into()),
            thread_dump: true,
            ..stopping("TERM/0.2/KILL/1")
        },
        drain: Some(millis(3000)),
        settle: Some(millis(100)),
        ok: vec![Accepted::Outcome(Outcome::Forced)],
        ..Stop::default()
    };
    let plan = restart_plan(stop, true, has_checks);
    let query = Query {
        selectors: vec![Selector::Names(vec!["java".into(), "shop".into()])],
        ..named_shop()
    };
    Scenario {
        machine,
        plan,
        query,
    }
}

#[test]
fn an_interruption_in_any_wait_ends_it_at_once_but_for_hup_from_the_hook_on() {
    let scenario = longest_restart(true);
    let mut waits = BTreeSet::new();
    for signal in [Signal::INT, Signal::HUP] {
        for moment in 0..check_with(&scenario, None).log.sleeps {
            let mut sleeps = 0..;
            let mut then = None;
            let interrupt = |job: &Job, machine: &mut Machine| {
                if sleeps.next() == Some(moment) {
                    machine.own_signals.push_back((machine.now, signal));
                    let has_hook = machine.processes.iter().any(|it| it.line == "sh -c hook");
                    then = Some((machine.now, machine.sent.len(), job.started(), has_hook));
                    waits.insert(describe_wait(job));
                }
            };
            let Scenario {
                machine,
                plan,
                query,
            } = scenario.clone();
            let ended = perform_with(machine, plan, query, interrupt);
            check(&scenario, &ended);

            let (at, sent, started, has_hook) = then.unwrap();
            if signal == Signal::HUP && has_hook {
                assert_eq!(ended.verdict.exit, Exit::Code(0));
            } else {
                assert_eq!(ended.verdict.exit, Exit::Signal(signal));
                assert!(ended.machine.now < at + millis(10));
                assert_eq!(ended.machine.sent.len(), sent);
                assert_eq!(ended.job.started(), started);
            }
        }
    }
    let expected = "Read/searching Read/selected Look/planned Hook/planned Read/planned Drain/planned \
                    Step/planned Dump/planned Fence/planned Exits/planned Settling/gone Read/gone \
                    Readiness/gone Readiness/checking Readiness/soaking";
    for name in expected.split_whitespace() {
        assert!(waits.contains(name), "{name} is not among {waits:?}");
    }
}

#[test]
fn a_port_that_opens_is_seen_within_milliseconds() {
    let mut scenario = longest_restart(false);
    scenario.machine.latency = Duration::ZERO;
    let ended = check_with(&scenario, None);
    let ready_after = ended.job.ready.end.unwrap().unwrap();
    assert!(
        (millis(300)..millis(320)).contains(&ready_after),
        "{ready_after:?}"
    );
}

fn check_with(scenario: &Scenario, injection: Option<Injection>) -> Ended {
    let ended = scenario.perform(injection);
    check(scenario, &ended);
    ended
}

fn check(scenario: &Scenario, ended: &Ended) {
    clients::check(ended);
    let machine = &ended.machine;
    let checks = [
        (
            "COMMAND never runs beside the old release",
            releases_do_not_overlap(ended),
        ),
        (
            "exit 0 means that the new release accepts",
            success_is_true(ended),
        ),
        (
            "only the old release is signalled",
            machine.sent.iter().all(|sent| machine[sent.to].of_service),
        ),
        (
            "a hold comes before the first signal",
            is_held_in_time(scenario, ended),
        ),
        (
            "no check is left running",
            !machine
                .processes
                .iter()
                .any(|it| it.line == "sh -c hook" && it.is_live()),
        ),
    ];
    for (property, holds) in checks {
        assert!(
            holds,
            "broken: {property}; {:?}, {:?}, {:?}, {:?}",
            machine.injection, machine.broken_reads, ended.verdict.outcome, machine.sent
        );
    }
}

fn old(ended: &Ended) -> impl Iterator<Item = &FakeProcess> {
    ended
        .machine
        .processes
        .iter()
        .filter(|process| process.of_service)
}

fn releases_do_not_overlap(ended: &Ended) -> bool {
    let mut all = ended.machine.processes.iter();
    let Some(new) = all.find(|process| process.session.is_some()) else {
        return true;
    };
    old(ended).all(|old| {
        old.exit
            .is_some_and(|(at, _)| Machine::UPTIME + at <= new.start)
    })
}

fn success_is_true(ended: &Ended) -> bool {
    let machine = &ended.machine;
    let listener = machine
        .listener()
        .filter(|&pid| machine[pid].session.is_some() && machine[pid].accepts);
    ended.verdict.exit != Exit::Code(0) || listener.is_some() && machine.pidfile == listener
}

fn is_held_in_time(scenario: &Scenario, ended: &Ended) -> bool {
    let machine = &ended.machine;
    let Some(first) = machine
        .sent
        .first()
        .filter(|_| scenario.plan.restart().unwrap().holds_connections)
    else {
        return true;
    };
    let had_listener =
        old(ended).any(|it| it.listens && it.exit.is_none_or(|(at, _)| at >= first.at));
    let mut before = machine
        .network
        .gate_changes
        .iter()
        .filter(|&&(at, _)| at < first.at);
    !had_listener || before.next_back().is_some_and(|(_, mode)| mode.is_some())
}
