//! What must hold of the gate, the drain and the count of cut requests, whichever read fails.

use super::{
    scenarios::{Scenario, scenario},
    *,
};
use crate::{
    model::{Code, Concern, Gate},
    os::fake::{Client, Fate, Injection},
};
use proptest::prelude::*;

/// This allows for the latency of the invented machine.
const SLACK: Duration = Duration::from_millis(400);

/// A request that has waited less than this may only have crossed the close.
const BRIEF: Duration = Duration::from_millis(50);

pub fn clients() -> impl Strategy<Value = Vec<Client>> {
    let work = prop_oneof![1..400u64, 400..4000u64, Just(1_000_000)];
    let client = (prop_oneof![Just(0), 0..3000u64], work, any::<bool>());
    let client = client.prop_map(|(comes_at, work, is_busy)| {
        let mut client = Client::new(millis(comes_at), millis(work));
        client.is_busy = is_busy;
        client
    });
    prop::collection::vec(client, 0..6)
}

prop_compose! {
    fn stop_of_a_server()(
        mut scenario in scenario().prop_filter("a stop", |it| it.plan.stop().is_some()),
        clients in clients(),
        drain in prop::option::weighted(0.7, 0..3000u64),
        has_gates in prop::bool::weighted(0.85),
    ) -> Scenario {
        let machine = &mut scenario.machine;
        machine.processes.iter_mut().find(|it| it.of_service).unwrap().listens = true;
        machine.network.clients = clients;
        machine.has_gates = has_gates;
        let stop = scenario.plan.stop().unwrap().clone();
        scenario.plan = Plan::Stop(Stop { drain: drain.map(millis), ..stop });
        scenario
    }
}

proptest! {
    #![proptest_config(crate::model::seeded(400))]
    #[test]
    fn they_hold_without_faults(scenario in stop_of_a_server()) {
        let ended = check_with(&scenario, None);
        if ended.job.journal().interruption.is_none() && !cuts(&ended, BRIEF).is_empty() {
            assert!(ended.job.requests().is_some(), "the requests are counted");
        }
        let has_timed_out = ended.job.journal().warnings.iter().any(|it| it.code == Code::DrainTimeout);
        if ended.log.drain.is_some() && scenario.machine.has_gates && !has_timed_out {
            assert_eq!(cuts(&ended, Duration::ZERO), [], "a drain that has ended has lost nothing");
        }
        let clients = &scenario.machine.network.clients;
        let longest_work = clients.iter().map(|it| it.work).max().unwrap_or_default();
        if scenario.machine.has_gates && ended.job.drain.limit > Some(2 * longest_work + SLACK) {
            assert!(!has_timed_out, "busy clients do not keep a drain");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 50, ..crate::model::seeded(6) })]
    #[test]
    fn they_hold_when_a_read_fails(scenario in stop_of_a_server()) {
        for injection in check_with(&scenario, None).machine.failing_reads(7) {
            check_with(&scenario, Some(injection));
        }
    }
}

fn check_with(scenario: &Scenario, injection: Option<Injection>) -> Ended {
    let ended = scenario.perform(injection);
    check(&ended);
    ended
}

pub fn check(ended: &Ended) {
    let checks = [
        (
            "the gate is renewed in time, and lifted",
            gate_is_tended(ended),
        ),
        (
            "last answers have ended",
            ended.machine.network.last_answers.is_empty(),
        ),
        ("a drain ends on time", drain_ends_on_time(ended)),
        (
            "a cut is never passed over, or invented",
            count_is_true(ended),
        ),
    ];
    for (property, holds) in checks {
        let machine = &ended.machine;
        assert!(
            holds,
            "broken: {property}; {:?}, {:?}, {:?}",
            machine.broken_reads, machine.network, machine.sent
        );
    }
}

fn gate_is_tended(ended: &Ended) -> bool {
    let network = &ended.machine.network;
    let mut pairs = network
        .gate_changes
        .windows(2)
        .filter(|pair| pair[0].1.is_some());
    pairs.all(|pair| pair[1].0 - pair[0].0 < Gate::LEASE / 2) && network.gate().is_none()
}

fn drain_ends_on_time(ended: &Ended) -> bool {
    let first_signal = ended.log.first_step;
    let times = ended.log.drain.zip(first_signal);
    times.is_none_or(|(ends, first_signal)| first_signal <= ends + SLACK)
}

/// When the old release has cut a request that had waited this long, after its first signal.
fn cuts(ended: &Ended, waited: Duration) -> Vec<Duration> {
    let machine = &ended.machine;
    let cut = |client: &Client| match client.fate {
        Fate::Cut(at) if machine[client.server?].of_service && at >= client.comes_at + waited => {
            (machine.sent.first()?.at <= at).then_some(at)
        }
        _ => None,
    };
    machine.network.clients.iter().filter_map(cut).collect()
}

fn count_is_true(ended: &Ended) -> bool {
    let Some(requests) = ended.job.requests() else {
        return true;
    };
    let mut concerns = ended.verdict.concerns.iter();
    let is_told = concerns.any(|&(concern, _)| concern == Concern::RequestsCut);
    let clients = ended.machine.network.clients.iter();
    let all = clients.filter(|it| matches!(it.fate, Fate::Cut(_))).count();
    (cuts(ended, BRIEF).len()..=all).contains(&requests.cut) && is_told == (requests.cut > 0)
}
