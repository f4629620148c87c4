//! What must hold of `--rollback`, with a COMMAND, through a manager, and below a `run`.

use super::{
    managers::managed, restarts::restart, runners::below_a_runner, scenarios::Scenario, *,
};
use crate::{
    job::Serving,
    model::{Exit, Outcome, duration::FOREVER},
    os::fake::{Client, FakeProcess, Fate, Injection},
};
use proptest::{prelude::*, sample::select};

prop_compose! {
    fn with_rollback()(
        mut scenario in prop_oneof![restart(), managed(), below_a_runner()]
            .prop_filter("a restart", |it| it.plan.is_restart()),
        script in select(&["rollback", "rollback", "rollback", "0.1", "forever"][..]),
        holds: bool,
    ) -> Scenario {
        let Plan::Restart(plan) = &mut scenario.plan else { unreachable!() };
        plan.rollback = Some(script.into());
        plan.holds_connections = holds && !plan.overlaps;
        plan.stop.drain = Some(millis(1000));
        let machine = &mut scenario.machine;
        // A manager starts the service itself here, as it does when its runner has exited.
        if let (Some(manager), Some(_)) = (&mut machine.manager, machine.line.runner) {
            manager.wants_it_up = true;
        }
        machine.own_signals.clear();
        machine.has_gates = true;
        machine.network.clients = (0..40).map(|count| Client::new(millis(200 * count), millis(50))).collect();
        machine.old_code = vec![FakeProcess { listens: true, listens_after: millis(300), ..FakeProcess::new(0, "shop") }];
        scenario
    }
}

proptest! {
    #![proptest_config(crate::model::seeded(400))]
    #[test]
    fn the_old_code_serves_again_and_a_hold_lasts_until_then(scenario in with_rollback()) {
        let ended = check_with(&scenario, None);
        let plan = scenario.plan.restart().unwrap();
        let is_given_up = ended.job.ready.has_failed() || ended.job.overlap.has_gone_back;
        assert_eq!(ended.job.has_rolled_back().is_some(), is_given_up);
        if !ended.job.ready.has_failed() || plan.rollback != Some("rollback".into()) {
            return Ok(());
        }
        let machine = &ended.machine;
        let can_be_stopped = plan.stop.stopping.schedule.kill.is_some() || plan.launch.is_none();
        // An old release that is about to exit by itself may be all that there is to go back to.
        let is_dying = |it: &FakeProcess| it.of_service && it.exits_at != FOREVER;
        if can_be_stopped && !(plan.overlaps && scenario.machine.processes.iter().any(is_dying)) {
            assert_eq!((ended.job.has_rolled_back(), ended.job.serving()), (Some(true), Some(Serving::Old)), "{}", ended.story());
        }
        let has_served = scenario.machine.release.last().unwrap().accepts;
        if plan.holds_connections && !has_served && !ended.job.targets().is_empty() && ended.job.gate.planned().is_some() {
            let changes = &machine.network.gate_changes;
            let first_hold = changes.iter().position(|it| it.1.is_some()).unwrap();
            let lifted = changes[first_hold..].iter().find(|it| it.1.is_none()).unwrap().0;
            let server = &machine[machine.listener().unwrap()];
            assert!(Machine::UPTIME + lifted > server.start, "the gate has lifted before that");
            assert!(machine.network.clients.iter().all(|it| it.fate != Fate::Refused), "{} {changes:?}", ended.story());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 50, ..crate::model::seeded(12) })]
    #[test]
    fn its_word_is_true_when_a_read_fails_or_it_is_interrupted(scenario in with_rollback()) {
        let ended = check_with(&scenario, None);
        for injection in ended.machine.failing_reads(ended.machine.reads / 20 + 1) {
            check_with(&scenario, Some(injection));
        }
        for share in 0..20 {
            let mut scenario = scenario.clone();
            scenario.machine.own_signals.push_back((ended.machine.now * share / 20, Signal::INT));
            assert_eq!(check_with(&scenario, None).verdict.exit, Exit::Signal(Signal::INT));
        }
    }
}

fn check_with(scenario: &Scenario, injection: Option<Injection>) -> Ended {
    let ended = scenario.perform(injection);
    let (job, machine) = (&ended.job, &ended.machine);
    assert_eq!(machine.network.gate(), None, "no gate is left");
    assert!(machine.network.last_answers.is_empty());
    if job.has_rolled_back().is_some() {
        assert!(
            ended.verdict.outcome >= Some(Outcome::NotReady),
            "a rollback is no success"
        );
    }
    if job.has_rolled_back() == Some(true) {
        let serves = machine.listener().is_some_and(|it| machine[it].accepts);
        assert!(
            serves,
            "rolled_back means that it serves; {}",
            ended.story()
        );
    }
    if job.release.has_old_code == Some(false) {
        assert!(
            job.second_try.is_none(),
            "nothing is started if the script fails"
        );
    }
    ended
}
