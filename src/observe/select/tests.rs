//! Properties of selection, over random process trees.

use super::*;
use crate::{
    model::{Containers, Endpoint, Fault, LookKind, Mark, Pattern, Pid, Selector, Style, User},
    observe::{context::Scope, track::look::look},
    os::{
        Reader,
        fake::{Existence, Fake, FakeProcess, Machine},
    },
};
use proptest::{prelude::*, sample::Index};
use std::sync::Arc;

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

fn machine() -> impl Strategy<Value = Machine> {
    let rarely = || prop::bool::weighted(0.1);
    let process = (
        any::<Index>(),
        prop::sample::select(&LINES[..]),
        0..2u32,
        rarely(),
        rarely(),
        rarely(),
    );
    (
        prop::collection::vec(process, 2..24),
        any::<(Index, bool)>(),
    )
        .prop_map(|(drawn, (own, lists))| {
            let own = 1 + own.index(drawn.len() - 1);
            let parents: Vec<_> = drawn
                .iter()
                .enumerate()
                .map(|(n, drawn)| (n > 0).then(|| drawn.0.index(n)))
                .collect();
            let mut processes = Vec::new();
            for (n, &(_, line, uid, contained, zombie, listens)) in drawn.iter().enumerate() {
                // gracestop may have come in from outside the namespace, and then PID 1 is not its
                // ancestor.
                let parent = parents[n]
                    .filter(|_| !(n == own && contained))
                    .map_or(0, |parent| parent + 1);
                let line = if n == own {
                    "gracestop stop shop"
                } else {
                    line
                };
                let is_zombie = zombie && n != own && !parents.contains(&Some(n));
                let life = if is_zombie {
                    Existence::Zombie
                } else {
                    Existence::Live
                };
                processes.push(FakeProcess {
                    uid,
                    contained,
                    life,
                    listens,
                    ..FakeProcess::new(parent, line)
                });
            }
            Machine {
                lists_children: lists,
                ..Machine::new(own + 1, processes)
            }
        })
}

fn shop() -> Selector {
    Selector::Pattern(Pattern::new("shop".into(), Style::default()).unwrap())
}

fn query() -> impl Strategy<Value = Query> {
    let pids = prop::collection::vec((1..26).prop_map(|n| Pid::new(n).unwrap()), 1..6)
        .prop_map(Selector::Pids);
    let main = prop_oneof![
        Just(vec![shop()]),
        Just(vec![Selector::Names(vec!["worker".into(), "tail".into()])]),
        Just(vec![Selector::Ports(vec![Endpoint {
            is_localhost: false,
            address: None,
            port: crate::os::fake::PORT
        }])]),
        pids.clone().prop_map(|pids| vec![pids]),
        pids.prop_map(|pids| vec![shop(), pids]),
    ];
    let containers =
        prop::sample::select(&[Containers::Spare, Containers::Match, Containers::Ignore][..]);
    let user = prop::option::of((0..2u32).prop_map(|uid| Selector::Users(vec![User::Id(uid)])));
    let exclude = prop::collection::vec(Just(b"keep".to_vec()), 0..2);
    (main, user, containers, any::<bool>(), exclude).prop_map(
        |(mut selectors, user, containers, children, exclude)| {
            selectors.extend(user);
            Query {
                selectors,
                containers,
                children,
                exclude,
                ..Query::default()
            }
        },
    )
}

/// A second, plain statement of what a match is.
fn is_match(machine: &Machine, query: &Query, pid: Pid) -> bool {
    let process = &machine[pid];
    let holds = |selector: &Selector| match selector {
        Selector::Pattern(_) => process.line.contains("shop"),
        Selector::Pids(pids) => pids.contains(&pid),
        Selector::Ports(_) => process.listens,
        Selector::Names(_) => ["worker", "tail"]
            .iter()
            .any(|name| process.line.starts_with(name)),
        Selector::Users(users) => users.contains(&User::Id(process.uid)),
        _ => unreachable!("they are not generated"),
    };
    process.is_live()
        && query.selectors.iter().all(holds)
        && !(query.containers == Containers::Ignore && process.contained)
}

fn reader(machine: Machine) -> Reader {
    Reader::unguarded(Arc::new(Fake::new(machine)))
}

fn select_on(machine: Machine, query: Query) -> Selection {
    let reader = reader(machine);
    let scope = Scope::read(&reader, query).unwrap();
    let situation = Default::default();
    select(&Context::new(&reader, &scope, &situation), Vec::new())
        .unwrap()
        .selection
}

proptest! {
    #![proptest_config(crate::model::seeded(2000))]

    #[test]
    fn targets_are_matches_and_their_descendants_but_never_our_own_line(
        machine in machine(),
        query in query(),
    ) {
        check_targets(&machine, &query);
    }
}

fn check_targets(machine: &Machine, query: &Query) {
    let selection = select_on(machine.clone(), query.clone());
    let targets: Vec<Pid> = selection
        .found
        .iter()
        .map(|found| found.process.pid)
        .collect();
    let with_ancestors = |pid| Vec::from_iter([pid].into_iter().chain(machine.ancestors(pid)));
    let own_line = with_ancestors(machine.own);
    let has_text = |pid: &Pid| !own_line.contains(pid) && machine[*pid].line.contains("keep");
    let excluded = |pid| !query.exclude.is_empty() && with_ancestors(pid).iter().any(has_text);

    for (found, &pid) in selection.found.iter().zip(&targets) {
        let ancestors = machine.ancestors(pid);
        assert!(pid != Pid::INIT);
        assert!(!own_line.contains(&pid));
        assert!(!excluded(pid));
        assert_eq!(targets.iter().filter(|&&other| other == pid).count(), 1);
        assert_eq!(found.matched, is_match(machine, query, pid));
        assert!(found.matched || query.children && targets.contains(&ancestors[0]));
        assert_eq!(
            found.above.map(|id| targets[id]),
            ancestors.into_iter().find(|pid| targets.contains(pid))
        );
    }
    // Nothing is dropped in silence.
    for (pid, process) in machine.all() {
        let descends = query.children
            && process.is_live()
            && process
                .parent
                .is_some_and(|parent| targets.contains(&parent));
        let spared = selection
            .spared
            .iter()
            .any(|spared| spared.process.pid == pid);
        if (descends || is_match(machine, query, pid)) && pid != machine.own && !excluded(pid) {
            assert!(targets.contains(&pid) != spared, "PID {pid}");
        }
    }
}

fn shop_query() -> Query {
    Query {
        selectors: vec![shop()],
        children: true,
        ..Query::default()
    }
}

#[test]
fn a_list_of_children_does_not_count_once_either_pid_has_a_new_owner() {
    for (reused, targets) in [(None, 2), (Pid::new(3), 1), (Pid::new(4), 1)] {
        let machine =
            Machine::beside_gracestop([FakeProcess::new(1, "shop"), FakeProcess::new(3, "worker")]);
        let machine = Machine {
            reused,
            has_handles: false,
            ..machine
        };
        assert_eq!(
            select_on(machine, shop_query()).found.len(),
            targets,
            "{reused:?}"
        );
    }
}

#[test]
fn a_process_that_cannot_be_read_is_an_unknown_and_one_that_is_gone_is_not() {
    let cases = [
        (Fault::Gone, None),
        (Fault::Hidden, Some(Outcome::Denied)),
        (Fault::Failed("EMFILE".into()), Some(Outcome::Error)),
    ];
    for (fault, outcome) in cases {
        let mut machine = Machine::beside_gracestop([FakeProcess::new(1, "other")]);
        machine.break_read("command", 3, fault);
        let selection = select_on(machine, shop_query());
        assert!(selection.found.is_empty());
        assert_eq!(
            selection
                .unknowns
                .first()
                .map(|unknown| unknown.problem.outcome),
            outcome
        );
    }
}

#[test]
fn a_near_miss_that_cannot_be_read_costs_only_its_hint() {
    let mut machine = Machine::beside_gracestop([FakeProcess::new(1, "SHOP")]);
    assert_eq!(
        select_on(machine.clone(), shop_query()).warnings[0].code,
        Code::Hint
    );
    machine.break_read("status", 3, Fault::Failed("EIO".into()));
    let selection = select_on(machine, shop_query());
    assert!(selection.unknowns.is_empty());
    assert!(selection.warnings.is_empty());
}

#[test]
fn a_shell_that_may_be_a_peer_is_no_target() {
    let mut machine = Machine::beside_gracestop([
        FakeProcess::new(1, "sh -c shop"),
        FakeProcess::new(3, "gracestop"),
    ]);
    machine.break_read("children", 3, Fault::Failed("EIO".into()));
    let selection = select_on(machine, shop_query());
    assert!(selection.found.is_empty());
    assert_eq!(selection.unknowns[0].problem.outcome, Outcome::Error);
}

#[test]
fn the_text_of_exclude_in_a_subshell_or_a_peer_drops_nothing() {
    let caller = "sh -c gracestop --exclude keep";
    for (above, below, targets) in [
        (caller, "cat", 1),
        ("sh keep", "gracestop", 1),
        ("sh keep", "cat", 0),
    ] {
        let processes = [
            (0, "init"),
            (1, caller),
            (2, "gracestop"),
            (1, above),
            (4, below),
            (4, "shop"),
        ];
        let machine = Machine::new(
            3,
            processes.map(|(parent, line)| FakeProcess::new(parent, line)),
        );
        let query = Query {
            exclude: vec!["keep".into()],
            ..shop_query()
        };
        assert_eq!(
            select_on(machine, query).found.len(),
            targets,
            "{above}, {below}"
        );
    }
}

#[test]
fn an_orphan_is_found_when_its_parent_exits_between_two_reads() {
    let exited = FakeProcess {
        life: Existence::Zombie,
        ..FakeProcess::new(1, "launcher")
    };
    let machine = Machine::new(
        1,
        [
            FakeProcess::new(0, "gracestop"),
            exited,
            FakeProcess::new(2, "daemon"),
        ],
    );
    let reader = reader(Machine {
        reused: Pid::new(3),
        ..machine
    });
    let scope = Scope::unread(Query {
        children: true,
        purpose: Purpose::Run,
        ..Query::default()
    });
    let situation = Default::default();
    let context = Context::new(&reader, &scope, &situation);
    let found = look(&context, None, LookKind::Plain, Mark(1)).0.found;
    assert_eq!(
        Vec::from_iter(found.iter().map(|found| found.process.pid.get())),
        [3]
    );
}
