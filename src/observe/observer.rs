//! Does each of the job's tasks, and keeps what one task leaves for the next.

use super::{
    context::{Context, Scope, Situation},
    diagnose,
    managers::{self, Supervision, output, selection},
    net::{
        gate, leftovers,
        listeners::{listeners_of, listeners_on, still_open},
        overlap,
        requests::{self, Watch},
        rivals,
    },
    pinned::Pinned,
    ready::{
        knocks::{self, Knocks},
        service::ServiceTracker,
    },
    select::{self, Selected, final_look::final_look, resolve::resolve},
    track::{descent::Descent, look, statuses::statuses},
};
use crate::{
    model::{Finding, Mark, Problem, Query, Selection, Task},
    os::Reader,
};
use std::{path::PathBuf, time::Duration};

/// How long one read may be blocked before a search goes on without it.
const READ_TIMEOUT: Duration = Duration::from_secs(1);

/// The same while a deadline is running. The next look tries again.
pub const LOOK_READ_TIMEOUT: Duration = Duration::from_millis(250);

/// After this long the first signal goes out, and the requests are not counted.
const TIME_FOR_SURVEY: Duration = Duration::from_secs(1);

/// For a restart whose COMMAND calls a manager's client: whether that manager runs the matches.
pub fn is_for_its_manager(reader: &Reader, query: &Query) -> bool {
    selection::is_for_its_manager(&reader.with_timeout(READ_TIMEOUT), query)
}

pub struct Observer {
    reader: Reader,
    scope: Scope,
    mark: Mark,
    /// These two come from the first search. This one is `None` unless descendants are followed.
    descent: Option<Descent>,
    supervisions: Vec<Supervision>,
    watch: Option<Watch>,
    service: ServiceTracker,
    knocks: Knocks,
    /// Those to which a managed service wrote before its restart.
    output_files: Vec<PathBuf>,
}

impl Observer {
    pub fn new(mut reader: Reader, query: Query, mark: Mark) -> Observer {
        reader.keeps_commands = query.shows_commands;
        Observer {
            reader,
            scope: Scope::unread(query),
            mark,
            descent: None,
            supervisions: Vec::new(),
            watch: None,
            service: ServiceTracker::default(),
            knocks: Knocks::default(),
            output_files: Vec::new(),
        }
    }

    /// Also returns the new targets that the finding tells of, in the order of their ids.
    pub fn perform(
        &mut self,
        task: Task,
        situation: &Situation,
    ) -> Result<(Finding, Vec<Pinned>), Problem> {
        let reader = &self.reader_for(&task);
        let mut warnings = Vec::new();
        if matches!(task, Task::Search | Task::Resolve) {
            let query = resolve(reader, &self.scope.query, &mut warnings)?;
            self.scope = Scope::read(reader, query)?;
            selection::resolve_service(reader, &mut self.scope, &mut warnings)?;
            if self.scope.query.asks_manager && self.scope.query.service().is_none() {
                let selected =
                    selection::select_service_of_matches(reader, &mut self.scope, warnings)?;
                return Ok(self.keep(selected));
            }
        }

        let context = &Context::new(reader, &self.scope, situation);
        let finding = match task {
            Task::Resolve => Finding::Selection(Selection {
                warnings,
                ..Selection::default()
            }),
            Task::Search | Task::SelectRelease => {
                let selected = match task {
                    Task::Search => select::select(context, warnings)?,
                    _ => select::select_release(context),
                };
                return Ok(self.keep(selected));
            }
            Task::Look(kind) => {
                let (look, pins) = look::look(context, self.descent.as_mut(), kind, self.mark);
                return Ok((Finding::Look(look), pins));
            }
            Task::NoteInheritedChildren => {
                self.scope.inherited_children = look::own_descendants(context)?;
                Finding::Nothing
            }
            Task::CheckForLeftovers => Finding::Leftovers(look::has_leftovers(context)),
            Task::Statuses => Finding::Statuses(statuses(context)),
            Task::FinalLook(questions) => {
                Finding::FinalLook(final_look(context, &self.supervisions, &questions))
            }

            Task::Diagnose { signals, .. } => {
                Finding::Diagnoses(diagnose::diagnose(context, &signals))
            }
            Task::Explain => Finding::Explanations(diagnose::explain(context)),
            Task::FindJvms => Finding::Jvms(diagnose::find_jvms(context)),
            Task::FindRewrittenJars => Finding::RewrittenJars(diagnose::rewritten_jars(context)),
            Task::Surroundings => Finding::Surroundings(diagnose::surroundings(context)),

            Task::CheckPorts(checks) => {
                rivals::check_ports(context, &checks)?;
                Finding::Nothing
            }
            Task::PlanGate { earlier } => Finding::GatePlan(gate::plan(context, &earlier)),
            Task::CheckUrls(urls) => {
                rivals::check_urls(context, &urls)?;
                Finding::Nothing
            }
            Task::PlanOverlap => Finding::OverlapPlan(overlap::plan(context)?),
            Task::ListenersOf(side, pids) => {
                Finding::ListenersOf(side, listeners_of(reader, &pids))
            }
            Task::AnyAccepts(listeners) => {
                Finding::AnyAccepts(knocks::any_accepts(reader, &listeners))
            }
            Task::Load { shared } => Finding::Load(requests::load(context, &shared)),
            Task::Survey => Finding::Survey(requests::survey(context, &mut self.watch)),
            Task::Sample { .. } => {
                self.watch.iter_mut().for_each(|watch| watch.sample(reader));
                Finding::Sampled
            }
            Task::CountCuts => {
                Finding::Cuts(self.watch.take().and_then(|watch| watch.finish(reader)))
            }

            Task::Service(readiness) => Finding::Service(self.service.look(context, &readiness)),
            Task::Listeners(ports) => Finding::Listeners(listeners_on(reader, &ports)),
            Task::Knock(listeners) => Finding::Knocks(self.knocks.poll(reader, &listeners)),
            Task::TimeWait(ports) => Finding::TimeWait(leftovers::in_time_wait(reader, &ports)),

            Task::StopStep => Finding::StopStep(managers::is_in_stop_step(context)),
            Task::AnyOpen(listeners) => {
                Finding::AnyOpen(still_open(reader, &listeners) != Ok(Vec::new()))
            }
            Task::FindOutput => {
                let roots = Vec::from_iter(context.targets().first().map(|it| it.pid));
                self.output_files = output::files_of(context, &roots);
                Finding::Nothing
            }
            Task::Output { log, age } => {
                Finding::Output(output::end_of(context, log, &self.output_files, age))
            }
        };
        Ok((finding, Vec::new()))
    }

    fn keep(&mut self, selected: Selected) -> (Finding, Vec<Pinned>) {
        self.watch = None;
        self.descent = selected.descent;
        self.supervisions = selected.supervisions;
        (Finding::Selection(selected.selection), selected.pins)
    }

    fn reader_for(&self, task: &Task) -> Reader {
        let looking = self.reader.with_timeout(LOOK_READ_TIMEOUT);
        match *task {
            Task::Survey => looking.with_budget(TIME_FOR_SURVEY),
            Task::Diagnose { budget, .. } | Task::Sample { budget } => looking.with_budget(budget),
            Task::Search
            | Task::Resolve
            | Task::NoteInheritedChildren
            | Task::Explain
            | Task::CheckPorts(_)
            | Task::CheckUrls(_)
            | Task::PlanGate { .. }
            | Task::PlanOverlap
            | Task::SelectRelease
            | Task::CountCuts
            | Task::FinalLook(_) => self.reader.with_timeout(READ_TIMEOUT),
            _ => looking,
        }
    }
}
