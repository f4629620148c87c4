//! What must hold of the checks of a restart that keeps its clients away, by steering or by a hold.

use super::{restarts::longest_restart, scenarios::Scenario, *};
use crate::{
    job::Serving,
    model::{Check, Exit, Url, duration::FOREVER},
    os::fake::{self, Client, Injection},
};
use proptest::{prelude::*, sample::subsequence};

/// The checks that can see the new release while it has no clients, and those that cannot.
const DIRECT: [&str; 3] = ["http://shop/", "curl shop", "test"];
const THROUGH_PROXY: [&str; 2] = ["http://proxy/", "curl proxy"];
const MIN_UPTIME: Duration = Duration::from_millis(2500);

#[derive(Clone, Debug)]
struct Case {
    overlaps: bool,
    /// Each check comes with the age from which the new release passes it.
    checks: Vec<(&'static str, Duration)>,
    sick_after: Duration,
}

prop_compose! {
    fn case()(
        overlaps: bool,
        checks in subsequence([&DIRECT[..], &THROUGH_PROXY].concat(), 1..=5).prop_shuffle(),
        ages in prop::collection::vec(prop::option::weighted(0.9, 0..2000u64), 5),
        sick_after in prop::option::weighted(0.25, 500..2400u64),
    ) -> Case {
        let ages = ages.into_iter().map(|age| age.map_or(FOREVER, millis));
        let checks = checks.into_iter().zip(ages).collect();
        Case { overlaps, checks, sick_after: sick_after.map_or(FOREVER, millis) }
    }
}

fn check_named(text: &str) -> Check {
    if !text.starts_with("http") {
        return Check::Command(text.into());
    }
    Check::Url(Url {
        statuses: Default::default(),
        text: text.into(),
        shown: text.into(),
        port: fake::PORT,
    })
}

fn scenario_of(case: &Case) -> Scenario {
    let mut scenario = longest_restart(false);
    let Plan::Restart(restart) = &mut scenario.plan else {
        unreachable!()
    };
    restart.overlaps = case.overlaps;
    restart.holds_connections = !case.overlaps;
    restart.readiness.checks = case.checks.iter().map(|it| check_named(it.0)).collect();
    restart.readiness.timeout = millis(8000);
    restart.readiness.check_timeout = millis(30_000);
    restart.readiness.min_uptime = MIN_UPTIME;

    let server = scenario.machine.release.last_mut().unwrap();
    server.warm_after = case.checks.iter().copied().collect();
    server.sick_after = case.sick_after;
    let steady = (0..60).map(|count| Client::new(millis(100 * count), millis(20)));
    scenario.machine.network.clients = steady.collect();
    scenario
}

fn run(case: &Case, injection: Option<Injection>) -> Ended {
    let mut scenario = scenario_of(case);
    scenario.machine.injection = injection;
    let ended = perform(scenario.machine, scenario.plan, scenario.query);
    let machine = &ended.machine;

    // When a restart has given up, its gate has to lift whatever runs behind it.
    let has_lifted = |time| !case.overlaps && time >= ended.job.elapsed() - millis(20);
    let clients = machine.network.clients.iter();
    let of_new = clients.filter(|it| it.server.is_some_and(|pid| machine[pid].is_new_release()));
    if let Some(first) = of_new
        .map(|it| it.accepted_at)
        .min()
        .filter(|&it| !has_lifted(it))
    {
        for (check, _) in case.checks.iter().filter(|it| DIRECT.contains(&it.0)) {
            let mut passes = machine.passes.iter();
            assert!(
                passes.any(|pass| pass.check == *check && pass.at <= first),
                "a client has reached the new release before '{check}' held"
            );
        }
    }
    ended
}

proptest! {
    #![proptest_config(crate::model::seeded(200))]
    #[test]
    fn no_client_comes_before_the_checks_and_success_means_that_they_have_kept_holding(case in case()) {
        let ended = run(&case, None);
        let is_good = case.sick_after == FOREVER && case.checks.iter().all(|it| it.1 != FOREVER);
        assert_eq!(ended.verdict.exit, Exit::Code(if is_good { 0 } else { 10 }));
        if case.overlaps && !is_good {
            assert_eq!(ended.job.serving(), Some(Serving::Old));
            assert!(ended.machine.sent.iter().all(|it| ended.machine[it.to].is_new_release()));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 50, ..crate::model::seeded(4) })]
    #[test]
    fn no_client_comes_before_the_checks_when_a_read_fails(case in case()) {
        for injection in run(&case, None).machine.failing_reads(97) {
            run(&case, Some(injection));
        }
    }
}

#[test]
fn a_release_that_turns_sick_while_the_old_one_drains_is_given_up() {
    let mut scenario = scenario_of(&Case {
        overlaps: true,
        checks: vec![("curl shop", Duration::ZERO)],
        sick_after: millis(4000),
    });
    scenario
        .machine
        .network
        .clients
        .push(Client::new(millis(0), millis(5000)));
    let ended = perform(scenario.machine, scenario.plan, scenario.query);
    assert_eq!(
        (ended.verdict.exit, ended.job.serving()),
        (Exit::Code(10), Some(Serving::Old))
    );
}
