//! The job's reads. They run in the background, so that the loop keeps its deadlines and answers
//! signals however slow they are.

use super::Runtime;
use crate::{
    job::{Event, Finding, Task},
    model::{Fault, Id, Problem, Query, Selection, duration::FOREVER},
    observe::{
        diagnose::{diagnose, explain, find_jvms, rewritten_jars, surroundings},
        net::{gate::plan_gate, requests, requests::Watch, rivals::check_ports},
        pinned::Pinned,
        ready::service::{listeners_now, ports_in_time_wait},
        scope::Scope,
        select::{final_look::final_look, select},
        track::{
            look::{has_leftovers, look},
            statuses::statuses,
        },
    },
    os::Reader,
};
use std::{sync::Arc, time::Duration};

/// How long one read may be blocked before a search goes on without it.
const READ_TIMEOUT: Duration = Duration::from_secs(1);
/// The same while a deadline is running. The next look tries again.
pub const LOOK_READ_TIMEOUT: Duration = Duration::from_millis(250);

/// After this long the first signal goes out, and the requests are not counted.
const TIME_FOR_SURVEY: Duration = Duration::from_secs(1);

/// The result of some work in the background.
pub enum Completed {
    Task {
        finding: Finding,
        /// The scope from now on, if the task has made one.
        scope: Option<Box<Scope>>,
        /// The new targets, in the order of their ids.
        pins: Vec<Pinned>,
    },
    Failed(Problem),
    /// These polled targets are gone.
    Poll(Vec<Id>),
}

impl From<Finding> for Completed {
    fn from(finding: Finding) -> Completed {
        Completed::Task {
            finding,
            scope: None,
            pins: Vec::new(),
        }
    }
}

impl Runtime<'_> {
    pub(super) fn start(&mut self, task: Task) {
        let searching = self.reader.with_timeout(READ_TIMEOUT);
        let looking = self.reader.with_timeout(LOOK_READ_TIMEOUT);
        let scope = self.scope.clone();
        match task {
            Task::Search => {
                let query = self.query.clone();
                self.in_background(move || {
                    search(&searching, query).unwrap_or_else(Completed::Failed)
                });
            }
            Task::Resolve => {
                let query = self.query.clone();
                self.in_background(move || {
                    resolve(&searching, query).unwrap_or_else(Completed::Failed)
                });
            }
            Task::NotePresentDescendants => {
                self.scope = Scope::below_us(self.query.clone());
                let scope = self.scope.clone();
                if !self.control.has_children() {
                    return self.events.push_back(Event::Read(Finding::Noted));
                }
                self.in_background(
                    move || match scope.without_present_descendants(&searching) {
                        Ok(scope) => Completed::Task {
                            finding: Finding::Noted,
                            scope: Some(Box::new(scope)),
                            pins: Vec::new(),
                        },
                        Err(problem) => Completed::Failed(problem),
                    },
                );
            }
            Task::CheckForLeftovers => {
                let has_children = self.control.has_children();
                if !has_children || !scope.has_preexisting_children() {
                    return self
                        .events
                        .push_back(Event::Read(Finding::Leftovers(has_children)));
                }
                self.in_background(move || {
                    Finding::Leftovers(has_leftovers(&looking, &scope)).into()
                });
            }
            Task::Look { live, next, kind } => {
                let live = Vec::from_iter(live.into_iter().map(|id| (id, self.pins[&id].clone())));
                let mark = self.mark;
                self.in_background(move || {
                    let (look, pins) = look(&looking, &scope, &live, next, kind, mark);
                    Completed::Task {
                        finding: Finding::Look(look),
                        scope: None,
                        pins,
                    }
                });
            }
            Task::Diagnose { targets, budget } => {
                let reader = looking.with_budget(budget);
                let pinned = Vec::from_iter(
                    targets
                        .iter()
                        .map(|(id, signal)| (self.pins[id].clone(), *signal)),
                );
                self.in_background(move || {
                    let diagnoses = targets.iter().zip(diagnose(&reader, &pinned));
                    Finding::Diagnoses(
                        diagnoses
                            .filter_map(|(&(id, _), found)| Some((id, found?)))
                            .collect(),
                    )
                    .into()
                });
            }
            Task::Explain(ids) => {
                let pinned = self.pinned(&ids);
                self.in_background(move || {
                    let explanations = explain(&searching, &scope, &pinned);
                    Finding::Explanations(ids.into_iter().zip(explanations).collect()).into()
                });
            }
            Task::Statuses => self.read_statuses(looking),
            Task::Survey(ids) => {
                let reader = looking.with_budget(TIME_FOR_SURVEY);
                let pinned = self.pinned(&ids);
                self.with_watch(move |watch| {
                    Finding::Survey(requests::survey(&reader, watch, &pinned))
                });
            }
            Task::Sample { budget } => {
                let reader = looking.with_budget(budget);
                self.with_watch(move |watch| {
                    if let Some(watch) = watch {
                        watch.sample(&reader);
                    }
                    Finding::Sampled
                });
            }
            Task::CountCuts => self.with_watch(move |watch| {
                Finding::Cuts(watch.take().and_then(|watch| watch.finish(&searching)))
            }),
            Task::PlanGate { targets, earlier } => {
                let pinned = self.pinned(&targets);
                self.in_background(move || {
                    let plan = plan_gate(&searching, &scope, &pinned, &earlier);
                    Finding::GatePlan(plan).into()
                });
            }
            Task::Load { targets, shared } => {
                let pinned = self.pinned(&targets);
                self.in_background(move || {
                    Finding::Load(requests::load(&looking, &pinned, &shared)).into()
                });
            }
            Task::FindJvms(ids) => {
                let pinned = self.pinned(&ids);
                self.in_background(move || {
                    Finding::Jvms(ids.into_iter().zip(find_jvms(&looking, &pinned)).collect())
                        .into()
                });
            }
            Task::FindRewrittenJars(ids) => {
                let pinned = self.pinned(&ids);
                self.in_background(move || {
                    let jars = ids.into_iter().zip(rewritten_jars(&looking, &pinned));
                    Finding::RewrittenJars(jars.filter_map(|(id, jar)| Some((id, jar?))).collect())
                        .into()
                });
            }
            Task::Surroundings(id) => {
                let pinned = self.pins[&id].clone();
                self.in_background(move || {
                    Finding::Surroundings(surroundings(&looking, &pinned)).into()
                });
            }
            Task::CheckPorts { targets, checks } => {
                let pinned = self.pinned(&targets);
                self.in_background(move || {
                    Finding::Ports(check_ports(&searching, &scope, &pinned, &checks)).into()
                });
            }
            Task::Knock(listeners) => {
                let knocks = Arc::clone(&self.knocks);
                self.in_background(move || {
                    let mut knocks = knocks.lock().expect("nothing panics under this lock");
                    Finding::Knocks(looking.at_once(|procs| knocks.poll(procs, &listeners))).into()
                });
            }
            Task::TimeWait(ports) => self.in_background(move || {
                Finding::TimeWait(ports_in_time_wait(&looking, ports)).into()
            }),
            Task::FinalLook(questions) => self.in_background(move || {
                Finding::FinalLook(final_look(&searching, &scope, &questions)).into()
            }),
            Task::Service(readiness) => {
                let service = Arc::clone(&self.service);
                self.in_background(move || {
                    let mut service = service.lock().expect("nothing panics under this lock");
                    Finding::Service(service.look(&looking, &scope, &readiness)).into()
                });
            }
            Task::Listeners(ports) => self
                .in_background(move || Finding::Listeners(listeners_now(&looking, ports)).into()),
        }
    }

    pub(super) fn pinned(&self, ids: &[Id]) -> Vec<Pinned> {
        ids.iter().map(|id| self.pins[id].clone()).collect()
    }

    fn read_statuses(&mut self, reader: Reader) {
        let mut known = Vec::new();
        let mut ids = Vec::new();
        let mut unread = Vec::new();
        for (id, pinned) in self.departed.drain(..) {
            if let Some(exit) = self.reaped.remove(&pinned.pid) {
                known.push((id, exit));
            } else {
                ids.push(id);
                unread.push(pinned);
            }
        }
        self.in_background(move || {
            let read = ids.into_iter().zip(statuses(&reader, &unread));
            known.extend(read.filter_map(|(id, exit)| Some((id, exit?))));
            Finding::Statuses(known).into()
        });
    }

    fn with_watch(&mut self, work: impl FnOnce(&mut Option<Watch>) -> Finding + Send + 'static) {
        let watch = Arc::clone(&self.watch);
        self.in_background(move || {
            work(&mut watch.lock().expect("nothing panics under this lock")).into()
        });
    }

    /// Checks on the targets whose exit the kernel will not report. Returns when to call it again.
    pub(super) fn poll_if_due(&mut self, poll_interval: Duration) -> Duration {
        let Some(last_poll) = self.last_poll.filter(|_| !self.polled.is_empty()) else {
            return FOREVER;
        };
        // Exits follow signals closely, so polling starts fast and slows down.
        let pause = last_poll.saturating_sub(self.last_change) / 8;
        let due = last_poll + pause.clamp(Duration::from_millis(1), poll_interval);
        if self.control.now() < due {
            return due;
        }
        self.last_poll = None;
        let reader = self.reader.with_timeout(LOOK_READ_TIMEOUT);
        let targets = Vec::from_iter(
            self.polled
                .iter()
                .map(|&id| (Arc::clone(&self.pins[&id].pid_ref), id)),
        );
        self.in_background(move || {
            let stats = reader.each("whether it lives", &targets, |procs, (target, _)| {
                target.stat(procs).map(drop)
            });
            let gone = targets
                .iter()
                .zip(stats)
                .filter(|(_, stat)| *stat == Err(Fault::Gone));
            Completed::Poll(gone.map(|(&(_, id), _)| id).collect())
        });
        FOREVER
    }

    fn in_background(&mut self, work: impl FnOnce() -> Completed + Send + 'static) {
        let sender = self.completed_sender.clone();
        self.control
            .in_background(Box::new(move || drop(sender.send(work()))));
    }

    /// Keeps the runtime's part of a result, and returns the job's.
    pub(super) fn complete(&mut self, completed: Completed) -> Event {
        match completed {
            Completed::Task {
                finding,
                scope,
                pins,
            } => {
                if let Some(scope) = scope {
                    self.scope = *scope;
                }
                pins.into_iter().for_each(|pinned| self.admit(pinned));
                Event::Read(finding)
            }
            Completed::Failed(problem) => Event::Failed(problem),
            Completed::Poll(gone) => {
                self.last_poll = Some(self.control.now());
                Event::Exited(gone)
            }
        }
    }

    fn admit(&mut self, pinned: Pinned) {
        let id = self.next_id;
        self.next_id += 1;
        self.reaped.remove(&pinned.pid);
        if !self.control.watch(&pinned.pid_ref, id) {
            self.polled.insert(id);
        }
        self.pins.insert(id, pinned);
    }
}

fn search(reader: &Reader, query: Query) -> Result<Completed, Problem> {
    let scope = Scope::for_query(reader, query)?;
    let (selection, pins, scope) = select(reader, &scope)?;
    Ok(Completed::Task {
        finding: Finding::Selection(selection),
        scope: Some(Box::new(scope)),
        pins,
    })
}

fn resolve(reader: &Reader, query: Query) -> Result<Completed, Problem> {
    let scope = Scope::for_query(reader, query)?;
    let selection = Selection {
        warnings: scope.warnings(),
        ..Selection::default()
    };
    Ok(Completed::Task {
        finding: Finding::Selection(selection),
        scope: Some(Box::new(scope)),
        pins: Vec::new(),
    })
}
