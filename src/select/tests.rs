//! Properties of selection, over random process trees.

use super::*;
use crate::os::fake::{Fake, FakeProcess};
use proptest::{prelude::*, sample::Index};

const LINES: [&str; 8] = [
    "shop",
    "java shop",
    "sh -c shop",
    "tail shop",
    "gracestop stop shop",
    "sudo shop",
    "worker",
    "worker keep",
];

fn machine() -> impl Strategy<Value = &'static Fake> {
    let rarely = || prop::bool::weighted(0.1);
    let process = (any::<Index>(), prop::sample::select(&LINES[..]), 0..2u32, rarely(), rarely(), rarely());
    (prop::collection::vec(process, 2..24), any::<(Index, bool)>()).prop_map(|(drawn, (own, lists))| {
        let own = 1 + own.index(drawn.len() - 1);
        let parents: Vec<_> =
            drawn.iter().enumerate().map(|(n, drawn)| (n > 0).then(|| drawn.0.index(n))).collect();
        let processes =
            drawn.iter().enumerate().map(|(n, &(_, line, uid, contained, zombie, listens))| FakeProcess {
                // gracestop may have come in from outside the namespace, and then PID 1 is not its ancestor.
                parent: parents[n]
                    .filter(|_| !(n == own && contained))
                    .and_then(|parent| Pid::new(parent + 1)),
                line: if n == own { "gracestop stop shop" } else { line }.into(),
                uid,
                contained,
                zombie: zombie && n != own && !parents.contains(&Some(n)),
                listens,
                fault: None,
            });
        let mut machine = Fake::new(Pid::new(own + 1).unwrap(), processes.collect());
        machine.lists_children = lists;
        &*Box::leak(Box::new(machine))
    })
}

fn shop() -> Criteria {
    Criteria { pattern: Pattern::new("shop".into(), Style::default()).ok(), ..Criteria::default() }
}

fn criteria() -> impl Strategy<Value = Criteria> {
    let pids = prop::collection::vec((1..26).prop_map(|n| Pid::new(n).unwrap()), 1..6);
    let main = prop_oneof![
        Just(shop()),
        Just(Criteria { names: vec!["worker".into(), "tail".into()], ..Criteria::default() }),
        Just(Criteria { ports: vec![Fake::PORT], ..Criteria::default() }),
        pids.clone().prop_map(|pids| Criteria { pids, ..Criteria::default() }),
        pids.prop_map(|pids| Criteria { pids, ..shop() }),
    ];
    let containers = prop::sample::select(&[Containers::Spare, Containers::Match, Containers::Ignore][..]);
    (main, prop::collection::vec(0..2u32, 0..2), containers).prop_map(|(main, users, containers)| Criteria {
        users,
        containers,
        ..main
    })
}

/// A second, plain statement of what a match is.
fn is_match(machine: &Fake, criteria: &Criteria, pid: Pid) -> bool {
    let process = machine.get(pid).unwrap();
    !process.zombie
        && (criteria.pattern.is_none() || process.line.contains("shop"))
        && (criteria.pids.is_empty() || criteria.pids.contains(&pid))
        && (criteria.ports.is_empty() || process.listens)
        && (criteria.names.is_empty() || ["worker", "tail"].iter().any(|name| process.line.starts_with(name)))
        && (criteria.users.is_empty() || criteria.users.contains(&process.uid))
        && !(criteria.containers == Containers::Ignore && process.contained)
}

fn with_ancestors(machine: &Fake, pid: Pid) -> Vec<Pid> {
    std::iter::successors(Some(pid), |&pid| machine.get(pid).unwrap().parent).collect()
}

impl std::fmt::Debug for Fake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "gracestop is {} in {:#?}", self.own, self.processes)
    }
}

proptest! {
    #![proptest_config(crate::model::seeded(2000))]

    #[test]
    fn targets_are_matches_and_their_descendants_but_never_our_own_line(
        machine in machine(), criteria in criteria(), children: bool, exclude: bool,
    ) {
        let exclude = Vec::from_iter(exclude.then(|| "keep".into()));
        let scope = Scope { children, exclude, commands: true, ..Scope::new(machine).unwrap() };
        let family = select(&scope, &criteria).unwrap().family;
        let targets: Vec<Pid> = family.targets.iter().map(|target| target.process.pid()).collect();
        let own_line = with_ancestors(machine, machine.own);
        let excluded = |pid| !scope.exclude.is_empty() && with_ancestors(machine, pid).iter()
            .any(|pid| !own_line.contains(pid) && machine.get(*pid).unwrap().line.contains("keep"));

        for (target, &pid) in family.targets.iter().zip(&targets) {
            let line = with_ancestors(machine, pid);
            prop_assert!(pid != Pid::INIT && !own_line.contains(&pid) && !excluded(pid));
            prop_assert_eq!(targets.iter().filter(|&&other| other == pid).count(), 1);
            prop_assert_eq!(target.matched, is_match(machine, &criteria, pid));
            prop_assert!(target.matched || children && targets.contains(&line[1]));
            prop_assert_eq!(target.above.map(|id| targets[id]), line[1..].iter().copied().find(|pid| targets.contains(pid)));
        }
        // Nothing is dropped in silence.
        for pid in (1..=machine.processes.len()).filter_map(Pid::new) {
            let process = machine.get(pid).unwrap();
            let descends = children && !process.zombie && process.parent.is_some_and(|parent| targets.contains(&parent));
            let spared = family.spared.iter().any(|(process, _)| process.pid() == pid);
            if (descends || is_match(machine, &criteria, pid)) && pid != machine.own && !excluded(pid) {
                prop_assert!(targets.contains(&pid) != spared, "PID {}", pid);
            }
        }
    }
}

fn process(parent: u32, line: &str) -> FakeProcess {
    FakeProcess { parent: Pid::new(parent), line: line.into(), ..FakeProcess::default() }
}

/// The PIDs of `others` start at 3.
fn beside_gracestop(others: impl IntoIterator<Item = FakeProcess>) -> Fake {
    let processes = [process(0, "init"), process(1, "gracestop")].into_iter().chain(others);
    Fake::new(Pid::new(2).unwrap(), processes.collect())
}

fn shop_on(machine: Fake) -> Family {
    let scope = Scope { commands: true, ..Scope::new(Box::leak(Box::new(machine))).unwrap() };
    select(&scope, &shop()).unwrap().family
}

#[test]
fn a_list_of_children_does_not_count_once_either_pid_has_a_new_owner() {
    for (reused, targets) in [(None, 2), (Pid::new(3), 1), (Pid::new(4), 1)] {
        let mut machine = beside_gracestop([process(1, "shop"), process(3, "worker")]);
        machine.reused = reused;
        assert_eq!(shop_on(machine).targets.len(), targets, "{reused:?}");
    }
}

#[test]
fn a_process_that_cannot_be_read_is_a_gap_and_one_that_is_gone_is_not() {
    let cases = [
        (Fault::Gone, None),
        (Fault::Hidden, Some(Outcome::Denied)),
        (Fault::Failed("EMFILE".into()), Some(Outcome::Error)),
    ];
    for (fault, outcome) in cases {
        let family = shop_on(beside_gracestop([FakeProcess { fault: Some(fault), ..process(1, "other") }]));
        assert!(family.targets.is_empty());
        assert_eq!(family.unknowns.first().map(|gap| gap.outcome), outcome);
    }
}

#[test]
fn the_text_of_exclude_in_a_subshell_or_a_peer_drops_nothing() {
    let caller = "sh -c gracestop --exclude keep";
    for (above, below, targets) in [(caller, "cat", 1), ("sh keep", "gracestop", 1), ("sh keep", "cat", 0)] {
        let ours = [process(0, "init"), process(1, caller), process(2, "gracestop")];
        let theirs = [process(1, above), process(4, below), process(4, "shop")];
        let machine = Box::leak(Box::new(Fake::new(Pid::new(3).unwrap(), [ours, theirs].concat())));
        let scope = Scope { commands: true, exclude: vec!["keep".into()], ..Scope::new(machine).unwrap() };
        assert_eq!(select(&scope, &shop()).unwrap().family.targets.len(), targets, "{above}, {below}");
    }
}

#[test]
fn an_orphan_is_found_when_its_parent_exits_between_two_reads() {
    let exited = FakeProcess { zombie: true, ..process(1, "launcher") };
    let mut machine = Fake::new(Pid::INIT, vec![process(0, "gracestop"), exited, process(2, "daemon")]);
    machine.reused = Pid::new(3);
    let found = look(&Scope::below_us(Box::leak(Box::new(machine)), Vec::new()), &[], 0).new.targets;
    assert_eq!(Vec::from_iter(found.iter().map(|target| target.process.pid().get())), [3]);
}
