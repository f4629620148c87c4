//! What must hold of every restart with `--overlap`, when reads fail and whenever it is interrupted.

use super::{
    restarts::{longest_restart, restart},
    scenarios::Scenario,
    *,
};
use crate::{
    job::Serving,
    model::{Exit, Outcome},
    os::fake::{Client, FakeProcess, Fate, Injection},
};
use proptest::prelude::*;
use std::collections::BTreeSet;

fn with_overlap(mut scenario: Scenario) -> Scenario {
    let Plan::Restart(restart) = &mut scenario.plan else {
        unreachable!()
    };
    restart.overlaps = true;
    restart.holds_connections = false;
    restart.stop.drain = Some(millis(3000));
    let steady = (0..40).map(|count| Client::new(millis(100 * count), millis(150)));
    scenario.machine.network.clients = steady.collect();
    scenario
}

prop_compose! {
    fn overlap()(
        scenario in restart(),
        is_healthy in prop::bool::weighted(0.8),
        life in prop::option::weighted(0.3, 100..1500u64),
    ) -> Scenario {
        let mut scenario = with_overlap(scenario);
        let server = scenario.machine.release.last_mut().unwrap();
        server.is_healthy = is_healthy;
        server.exits_at = life.map_or(server.exits_at, millis);
        scenario
    }
}

proptest! {
    #![proptest_config(crate::model::seeded(300))]
    #[test]
    fn they_hold_without_faults(scenario in overlap()) {
        let ended = check_with(&scenario, None);
        assert_ne!(ended.verdict.outcome, Some(Outcome::Error));
        is_one_release_left(&ended);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 50, ..crate::model::seeded(8) })]
    #[test]
    fn they_hold_when_a_read_fails(scenario in overlap()) {
        for injection in check_with(&scenario, None).machine.failing_reads(11) {
            check_with(&scenario, Some(injection));
        }
    }
}

#[test]
fn an_interruption_before_the_first_signal_goes_back_and_fails_no_client() {
    let scenario = with_overlap(longest_restart(true));
    let mut waits = BTreeSet::new();
    for moment in 0..check_with(&scenario, None).log.sleeps {
        let mut sleeps = 0..;
        let mut was_untouched = false;
        let interrupt = |job: &Job, machine: &mut Machine| {
            if sleeps.next() == Some(moment) {
                machine.own_signals.push_back((machine.now, Signal::INT));
                was_untouched = machine.sent.is_empty();
            }
            waits.insert(describe_wait(job));
        };
        let Scenario {
            machine,
            plan,
            query,
        } = scenario.clone();
        let ended = perform_with(machine, plan, query, interrupt);
        check(&scenario, &ended);
        is_one_release_left(&ended);

        assert_eq!(ended.verdict.exit, Exit::Signal(Signal::INT));
        assert_eq!(!is_old_touched(&ended), was_untouched);
        let fates = ended
            .machine
            .network
            .clients
            .iter()
            .map(|client| client.fate);
        assert!(
            !fates
                .into_iter()
                .any(|fate| matches!(fate, Fate::Refused | Fate::Cut(_)))
        );
    }
    let expected = "Read/planned Readiness/overlapping Readiness/checking Hook/overlapping \
                    Drain/overlapping Read/back Step/back Read/gone";
    for name in expected.split_whitespace() {
        assert!(waits.contains(name), "{name} is not among {waits:?}");
    }
}

#[test]
fn a_release_that_dies_while_the_old_one_drains_is_given_up() {
    let mut scenario = with_overlap(longest_restart(true));
    scenario
        .machine
        .network
        .clients
        .push(Client::new(millis(0), millis(3000)));
    scenario.machine.release.last_mut().unwrap().exits_at = millis(2000);
    let ended = check_with(&scenario, None);
    assert_eq!(
        (ended.verdict.exit, ended.job.serving()),
        (Exit::Code(10), Some(Serving::Old))
    );
    assert!(ended.machine.sent.is_empty());
}

#[test]
fn going_back_for_a_child_that_may_not_be_signalled_is_no_success() {
    let Scenario {
        machine,
        plan,
        query,
    } = with_overlap(longest_restart(true));
    let mut has_forked = false;
    let ended = perform_with(machine, plan, query, |job, machine| {
        if job.is_overlapping() && !std::mem::replace(&mut has_forked, true) {
            let parent = machine.listeners()[0];
            machine.spawn(FakeProcess {
                parent: Some(parent),
                listens: false,
                denied: true,
                ..machine[parent].clone()
            });
        }
    });
    assert_eq!(
        (ended.verdict.exit, ended.job.serving()),
        (Exit::Code(6), Some(Serving::Old))
    );
    is_one_release_left(&ended);
}

fn check_with(scenario: &Scenario, injection: Option<Injection>) -> Ended {
    let ended = scenario.perform(injection);
    check(scenario, &ended);
    ended
}

fn check(scenario: &Scenario, ended: &Ended) {
    let machine = &ended.machine;
    let new_server = machine
        .listeners()
        .into_iter()
        .find(|&pid| machine[pid].is_new_release());
    let checks = [
        (
            "a release that fails its checks gets no client",
            bad_release_gets_no_client(scenario, ended),
        ),
        (
            "only one release is signalled, and nobody else",
            only_one_release_is_signalled(ended),
        ),
        (
            "exit 0 means that the new release serves, and is in the pid file",
            ended.verdict.exit != Exit::Code(0)
                || new_server.is_some()
                    && machine.pidfile == new_server
                    && old(ended).all(|it| !it.is_live()),
        ),
        (
            "an error or a refusal has a cause",
            !matches!(
                ended.verdict.outcome,
                Some(Outcome::Error | Outcome::Refused)
            ) || ended.verdict.error.is_some(),
        ),
        (
            "nothing is traced",
            machine.traced_until.is_none_or(|time| time <= machine.now),
        ),
        (
            "while both listen, clients are steered",
            machine.listeners().len() < 2 || machine.network.steered_to.is_some(),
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
    ended.machine.processes.iter().filter(|it| it.of_service)
}

fn is_old_touched(ended: &Ended) -> bool {
    ended
        .machine
        .sent
        .iter()
        .any(|sent| ended.machine[sent.to].of_service)
}

/// An old release that is untouched is left alone, with its pid file, and with nothing that steers.
fn is_one_release_left(ended: &Ended) {
    let machine = &ended.machine;
    // An interruption also ends a way back that a failure has begun. The last line then names what is left.
    if ended.job.ready.has_failed() && ended.job.journal().interruption.is_some() {
        return;
    }
    if !is_old_touched(ended) && old(ended).any(|it| it.listens && it.is_live()) {
        assert!(
            !machine
                .processes
                .iter()
                .any(|it| it.is_new_release() && it.is_live())
        );
        assert_eq!((machine.pidfile, machine.network.steered_to), (None, None));
    }
    if ended.verdict.exit == Exit::Code(0) {
        assert_eq!(machine.network.steered_to, None);
    }
}

fn bad_release_gets_no_client(scenario: &Scenario, ended: &Ended) -> bool {
    let machine = &ended.machine;
    let has_url = !scenario.plan.restart().unwrap().readiness.checks.is_empty();
    let is_bad =
        |it: &FakeProcess| it.is_new_release() && (!it.accepts || has_url && !it.is_healthy);
    let has_old_failed = old(ended).any(|it| it.listens && !it.is_live()) && !is_old_touched(ended);
    let mut servers = machine
        .network
        .clients
        .iter()
        .filter_map(|client| client.server);
    has_old_failed || !servers.any(|server| is_bad(&machine[server]))
}

fn only_one_release_is_signalled(ended: &Ended) -> bool {
    let signalled = || {
        ended
            .machine
            .sent
            .iter()
            .map(|sent| &ended.machine[sent.to])
    };
    signalled().all(|it| it.of_service) || signalled().all(FakeProcess::is_new_release)
}
