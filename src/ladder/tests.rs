//! The ladder against a simulated engine: its properties over random families and event orders.

use super::*;
use crate::model::{Masks, ProcessKind, SignalSet};
use proptest::{prelude::*, sample::Index};

#[derive(Clone, Debug)]
struct Actor {
    above: Option<Id>,
    handling: SignalHandling,
    denied: bool,
    born: Duration,
    /// How long after a graceful signal it exits, if it does.
    drain: Option<Duration>,
    /// When it exits by itself.
    dies: Duration,
    unkillable: bool,
}

#[derive(Clone, Debug)]
struct Scenario {
    plan: Plan,
    /// In order of birth.
    actors: Vec<Actor>,
    interrupt: Duration,
    /// Looks come unasked at this interval.
    poll: Duration,
}

fn seconds(range: std::ops::Range<u64>) -> impl Strategy<Value = Duration> + Clone {
    range.prop_map(Duration::from_secs)
}

fn scenario() -> impl Strategy<Value = Scenario> {
    let pipe = || prop::option::weighted(0.2, 0..2u64);
    let kind = prop::sample::select(
        &[ProcessKind::Service, ProcessKind::Service, ProcessKind::Shell, ProcessKind::Su][..],
    );
    let handling =
        (kind, any::<u64>(), pipe(), pipe()).prop_map(|(kind, caught, reads, writes)| SignalHandling {
            kind,
            masks: Some(Masks { caught: SignalSet(caught), ..Masks::default() }),
            reads,
            writes: [writes, None],
        });
    let sometime =
        |odds| prop::option::weighted(odds, seconds(0..70)).prop_map(|time| time.unwrap_or(FOREVER));
    let rarely = || prop::bool::weighted(0.08);
    let born = prop_oneof![3 => Just(Duration::ZERO), 1 => seconds(1..60)];
    let actor = (
        any::<Option<Index>>(),
        handling,
        rarely(),
        born,
        prop::option::weighted(0.8, seconds(0..12)),
        sometime(0.2),
        rarely(),
    );
    let actors = prop::collection::vec(actor, 1..10).prop_map(|mut drawn| {
        drawn.sort_by_key(|actor| actor.3);
        let actor = |(id, (above, handling, denied, born, drain, dies, unkillable)): (
            Id,
            (Option<Index>, _, _, _, _, _, _),
        )| {
            Actor {
                above: above.filter(|_| id > 0).map(|above| above.index(id)),
                handling,
                denied,
                born,
                drain,
                dies,
                unkillable,
            }
        };
        drawn.into_iter().enumerate().map(actor).collect()
    });
    // Each step has a signal of its own, so that the log tells them apart.
    let schedule = (prop::collection::vec(seconds(0..40), 0..4), prop::option::weighted(0.7, seconds(0..5)))
        .prop_map(|(waits, kill)| {
            let steps = [Signal::TERM, Signal::INT, Signal::HUP]
                .into_iter()
                .zip(&waits)
                .map(|(signal, &wait)| Step { signal, wait });
            Schedule { steps: steps.collect(), kill: kill.or(waits.is_empty().then_some(Duration::ZERO)) }
        });
    (schedule, any::<[bool; 3]>(), prop::bool::weighted(0.2), actors, sometime(0.2), seconds(1..9)).prop_map(
        |(schedule, [pre_stop, before_kill, thread_dump], signal_all, actors, interrupt, poll)| Scenario {
            plan: Plan { schedule, signal_all, pre_stop, before_kill, thread_dump },
            actors,
            interrupt,
            poll,
        },
    )
}

/// What the simulated engine knows. Errands take no time, so steps begin at the sums of their waits.
struct World<'a> {
    scenario: &'a Scenario,
    now: Duration,
    /// For each target found so far: when it was found, when it exits, and whether that is known.
    found: Vec<(Duration, Duration, bool)>,
    sent: Vec<Vec<Signal>>,
}

impl World<'_> {
    fn look(&mut self, events: &mut Vec<Event>) {
        for actor in self.scenario.actors[self.found.len()..].iter().filter(|actor| actor.born <= self.now) {
            events.push(Event::Found { above: actor.above, handling: actor.handling, denied: actor.denied });
            self.found.push((self.now, actor.dies, false));
            self.sent.push(Vec::new());
        }
        events.push(Event::Looked { still: true });
    }

    fn in_reach(&self, id: Id) -> bool {
        !self.found[id].2 && !self.scenario.actors[id].denied
    }

    fn was_asked(&self, id: Id) -> bool {
        self.sent[id].iter().any(|signal| ![Signal::STOP, Signal::CONT, Signal::KILL].contains(signal))
    }

    /// The holding rules, stated a second time.
    fn is_held(&self, id: Id, step: Step, began: Duration) -> bool {
        let actors = &self.scenario.actors;
        let holds = |above: Id| match actors[above].handling {
            SignalHandling { kind: ProcessKind::Shell, masks, .. } => {
                masks.unwrap().caught.has(step.signal)
                    && self.now < began + (step.wait / 3).min(Duration::from_secs(10))
            }
            handling => handling.kind == ProcessKind::Service,
        };
        let feeds = |other: Id| {
            other != id
                && actors[id]
                    .handling
                    .reads
                    .is_some_and(|pipe| actors[other].handling.writes[0] == Some(pipe))
        };
        let wrote_lately = |other: Id| {
            let (_, exit, gone) = self.found[other];
            !actors[other].denied && (!gone || self.now < exit + Duration::from_secs(1))
        };
        let mut above = std::iter::successors(actors[id].above, |&above| actors[above].above);
        !self.scenario.plan.signal_all
            && (above.any(|above| self.in_reach(above) && holds(above))
                || (0..self.found.len()).any(|other| wrote_lately(other) && feeds(other)))
    }

    /// Checks one signal against everything that must hold of it, and lets the target react.
    fn receive(&mut self, id: Id, signal: Signal) {
        let (actor, schedule) = (&self.scenario.actors[id], &self.scenario.plan.schedule);
        let graceful: Duration = schedule.steps.iter().map(|step| step.wait).sum();
        assert!(self.in_reach(id), "only live targets are signalled");
        assert!(signal == Signal::CONT || !self.sent[id].contains(&signal), "each signal goes out once");
        if let Some(index) = schedule.steps.iter().position(|step| step.signal == signal) {
            let (step, began) =
                (schedule.steps[index], schedule.steps[..index].iter().map(|step| step.wait).sum());
            let last_call = index + 1 == schedule.steps.len()
                && self.now >= graceful - step.wait / 10
                && !self.was_asked(id);
            assert!(last_call || !self.is_held(id, step, began), "a held target gets only the last call");
            assert!(last_call || self.found[id].0 <= began, "clean-up work gets only the last call");
            assert_ne!(actor.handling.kind, ProcessKind::Su);
            self.found[id].1 = self.found[id].1.min(actor.drain.map_or(FOREVER, |drain| self.now + drain));
        } else if signal != Signal::CONT {
            assert!(schedule.kill.is_some() && self.now >= graceful, "force comes last, and only if planned");
            let excused = schedule.steps.is_empty()
                || actor.handling.kind == ProcessKind::Su
                || self.found[id].0 > graceful;
            assert!(excused || self.was_asked(id), "nobody is killed unasked");
            if signal == Signal::KILL && !actor.unkillable {
                self.found[id].1 = self.now;
            }
        }
        self.sent[id].push(signal);
    }

    /// The other side of the holding rules: a target that nobody holds is not kept waiting.
    fn check_nobody_waits(&self) {
        let mut began = Duration::ZERO;
        for &step in &self.scenario.plan.schedule.steps {
            for id in (0..self.found.len())
                .filter(|_| began <= self.now && self.now < began + step.wait.mul_f32(0.8))
            {
                let actor = &self.scenario.actors[id];
                let due = self.in_reach(id) && actor.born.is_zero() && actor.handling.kind != ProcessKind::Su;
                assert!(!due || self.is_held(id, step, began) || self.sent[id].contains(&step.signal));
            }
            began += step.wait;
        }
    }
}

/// `cut` interrupts after that many rounds, which can fall between STOP and KILL.
fn simulate(scenario: &Scenario, cut: usize) {
    let mut ladder = Ladder::new(&scenario.plan);
    let mut world = World { scenario, now: Duration::ZERO, found: Vec::new(), sent: Vec::new() };
    let (mut events, mut interrupted) = (Vec::new(), false);
    world.look(&mut events);
    for round in 0.. {
        assert!(round < 1000, "the ladder spins");
        for (id, found) in
            world.found.iter_mut().enumerate().filter(|(_, found)| found.1 <= world.now && !found.2)
        {
            (found.1, found.2) = (world.now, true);
            events.push(Event::Exited(id));
        }
        interrupted = world.now >= scenario.interrupt || round == cut;
        events.extend(interrupted.then_some(Event::Interrupted));
        let frozen = world.sent.iter().any(|sent| sent.contains(&Signal::STOP));
        for action in ladder.step(world.now, std::mem::take(&mut events)) {
            match action {
                Action::Send { signal, to, .. } => {
                    assert!(
                        !interrupted || (signal == Signal::KILL && frozen),
                        "an interruption ends all sending"
                    );
                    to.into_iter().for_each(|id| world.receive(id, signal));
                }
                Action::Run(Task::Look | Task::LookFrozen) => world.look(&mut events),
                Action::Run(Task::Dump) => events.push(Event::Dumping { any: true }),
                Action::Run(_) => events.push(Event::Done),
                Action::Ignored(..) => unreachable!("no actor ignores a signal"),
            }
        }
        if ladder.finished() {
            break;
        } else if events.is_empty() {
            world.check_nobody_waits();
            let exits = world.found.iter().filter(|found| !found.2).map(|found| found.1.max(world.now));
            let poll = scenario.poll * (world.now.as_secs() / scenario.poll.as_secs() + 1) as u32;
            // While only denied targets are left, a look could find a child long after its step.
            let poll = if (0..world.found.len()).any(|id| world.in_reach(id)) { poll } else { FOREVER };
            world.now = exits.chain([ladder.deadline(), scenario.interrupt, poll]).min().unwrap();
            if world.now == poll {
                world.look(&mut events);
            }
        }
    }

    let Schedule { steps, kill } = &scenario.plan.schedule;
    let planned = steps.iter().map(|step| step.wait).chain(*kill).sum::<Duration>();
    assert!(world.now <= planned + DUMP_WAIT + FOLLOW_WAIT, "it ends within its steps");
    for (id, sent) in world.sent.iter().enumerate() {
        let (gone, killed) = (world.found[id].2, sent.contains(&Signal::KILL));
        assert_eq!(ladder.fate(id) == Some(Outcome::Stopped), gone && !killed);
        assert_eq!(ladder.fate(id) == Some(Outcome::Forced), gone && killed);
        assert!(ladder.fate(id).is_some() || interrupted);
        assert!(gone || killed || !sent.contains(&Signal::STOP), "nobody is left suspended");
    }
}

proptest! {
    #![proptest_config(crate::model::seeded(5000))]

    #[test]
    fn properties_hold(scenario in scenario(), cut in 0..60usize) {
        simulate(&scenario, cut);
    }
}

fn ladder(schedule: &str) -> Ladder {
    let schedule = schedule.parse().unwrap();
    Ladder::new(&Plan {
        schedule,
        signal_all: false,
        pre_stop: false,
        before_kill: false,
        thread_dump: false,
    })
}

fn found(above: Option<Id>, handling: SignalHandling) -> Event {
    Event::Found { above, handling, denied: false }
}

fn term(id: Id, occasion: SendReason) -> Action {
    Action::Send { signal: Signal::TERM, to: vec![id], occasion }
}

#[test]
fn a_target_that_a_signal_misses_is_denied_and_holds_nobody() {
    let mut ladder = ladder("TERM/30s");
    let family = [found(None, SignalHandling::default()), found(Some(0), SignalHandling::default())];
    assert_eq!(ladder.step(Duration::ZERO, family)[0], term(0, SendReason::Step));
    assert_eq!(ladder.step(Duration::ZERO, [Event::Missed(0)]).first(), Some(&term(1, SendReason::Later)));
    assert_eq!(ladder.fate(0), Some(Outcome::Denied));
}

#[test]
fn a_trap_that_resets_itself_still_holds() {
    let mut ladder = ladder("TERM/30s");
    let shell = |caught| SignalHandling {
        kind: ProcessKind::Shell,
        masks: Some(Masks { caught: SignalSet(caught), ..Masks::default() }),
        ..SignalHandling::default()
    };
    assert_eq!(
        ladder.step(Duration::ZERO, [found(None, shell(!0)), found(Some(0), SignalHandling::default())])[0],
        term(0, SendReason::Step)
    );
    assert_eq!(ladder.step(Duration::from_secs(1), [Event::Changed(0, shell(0))]), []);
    assert_eq!(ladder.step(ladder.deadline(), [])[0], term(1, SendReason::Later));
}
