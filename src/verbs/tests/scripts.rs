//! What comes of hooks and checks that fail or hang, and of another restart.

use super::{restarts::longest_restart, scenarios::Scenario, *};
use crate::{
    model::{Check, Code, Exit, Identity, Outcome, Restart},
    os::fake::{self, FakeProcess},
};

fn stop_after_hook(text: &str, requires_grace: bool) -> Ended {
    let stop = Stop {
        stopping: Stopping {
            pre_stop: Some(text.into()),
            ..stopping("TERM/1")
        },
        requires_grace,
        ..Stop::default()
    };
    let machine = Machine::beside_gracestop([FakeProcess::new(1, "shop")]);
    perform(machine, Plan::Stop(stop), named_shop())
}

fn restart(change: impl FnOnce(&mut Restart, &mut Machine)) -> Ended {
    let Scenario {
        mut machine,
        plan,
        query,
    } = longest_restart(false);
    let mut plan = plan.restart().unwrap().clone();
    change(&mut plan, &mut machine);
    perform(machine, Plan::Restart(Box::new(plan)), query)
}

/// Why a release with these commands as its checks is not ready.
fn failure_of_checks(commands: [&str; 2], warm_after: Duration) -> Option<String> {
    let ended = restart(|plan, machine| {
        plan.readiness.checks = commands.map(|it| Check::Command(it.into())).into();
        machine
            .release
            .last_mut()
            .unwrap()
            .warm_after
            .insert("test", warm_after);
    });
    assert!(!has_live_script(&ended));
    Some(ended.job.ready.end.unwrap().err()?.cause)
}

fn has_live_script(ended: &Ended) -> bool {
    let mut all = ended.machine.processes.iter();
    all.any(|it| it.line == "sh -c hook" && it.is_live())
}

#[test]
fn a_hook_that_hangs_is_killed_and_the_stop_goes_on() {
    let ended = stop_after_hook("forever", false);
    assert!(!has_live_script(&ended));
    assert_eq!(ended.machine.sent[0].at.as_millis(), 2000);
    assert_eq!(ended.warnings(), [Code::HookTimeout]);
    assert_eq!(ended.verdict.outcome, Some(Outcome::Stopped));
}

#[test]
fn a_hook_that_fails_refuses_a_stop_that_must_be_graceful() {
    let ended = stop_after_hook("test", true);
    assert_eq!(ended.verdict.outcome, Some(Outcome::Refused));
    assert_eq!(ended.verdict.error.unwrap().code, Code::HookFailed);
    assert!(ended.machine.sent.is_empty());
}

#[test]
fn a_round_holds_only_if_every_check_does() {
    let failure = failure_of_checks(["0.01", "test"], millis(60_000)).unwrap();
    assert!(
        failure.ends_with("--ready-cmd 2 exited with status 1"),
        "{failure}"
    );
    assert_eq!(failure_of_checks(["0.01", "test"], millis(600)), None);
}

#[test]
fn a_check_that_hangs_is_killed_and_fails_the_round() {
    let failure = failure_of_checks(["forever", "test"], millis(0)).unwrap();
    assert!(
        failure.ends_with("--ready-cmd 1 was killed after 1s (--hook-timeout)"),
        "{failure}"
    );
}

#[test]
fn a_restart_claims_the_old_release_and_its_port() {
    let ended = restart(|_, _| {});
    assert_eq!(ended.verdict.exit, Exit::Code(0));
    let old = Identity::Process(pid(3), ended.machine[pid(3)].start);
    assert_eq!(
        ended.machine.claims[1],
        [old, Identity::Port(fake::PORT.into())]
    );
}

#[test]
fn a_restart_yields_to_a_rival() {
    let ended = restart(|_, machine| machine.rival = Some(pid(7)));
    assert_eq!(ended.verdict.outcome, Some(Outcome::Refused));
    assert_eq!(ended.verdict.error.unwrap().code, Code::RestartUnderWay);
    assert!(ended.machine.sent.is_empty());
}
