//! What one read leaves for the next, and the reads that need that. A read that finds new targets
//! returns them too, in the order of their ids.

use super::{
    context::{Context, LOOK_READ_TIMEOUT, READ_TIMEOUT, Scope, Situation},
    diagnose,
    managers::{Supervision, selection},
    net::requests::{self, Watch},
    pinned::Pinned,
    ready::{knocks::Knocks, service::ServiceTracker},
    select::{self, Selected, final_look::final_look, resolve::resolve},
    track::{descent::Descent, look},
};
use crate::{
    model::{
        Code, Cuts, Diagnosis, Fact, FinalLook, FinalQuestions, Look, LookKind, Mark, Note,
        Outcome, Pid, Problem, Process, Query, Readiness, Selection, ServiceLook, Signal, Socket,
        Survey, TargetId,
    },
    os::Reader,
};
use std::{collections::HashMap, sync::Arc, time::Duration};

/// After this long the first signal goes out, and the requests are not counted.
const TIME_FOR_SURVEY: Duration = Duration::from_secs(1);

pub struct Observer {
    quick: Reader,
    patient: Reader,
    scope: Scope,
    situation: Situation,
    mark: Mark,
    /// The search leaves the next two. The first is `None` unless descendants are followed.
    descent: Option<Descent>,
    supervisions: Vec<Supervision>,
    watch: Option<Watch>,
    service: ServiceTracker,
    knocks: Knocks,
}

impl Observer {
    pub fn new(mut reader: Reader, query: Query, mark: Mark) -> Observer {
        reader.keeps_commands = query.shows_commands;
        Observer {
            quick: reader.with_timeout(LOOK_READ_TIMEOUT),
            patient: reader.with_timeout(READ_TIMEOUT),
            scope: Scope::unread(query),
            situation: Situation::default(),
            mark,
            descent: None,
            supervisions: Vec::new(),
            watch: None,
            service: ServiceTracker::default(),
            knocks: Knocks::default(),
        }
    }

    /// The situation is dropped afterwards, since it holds a descriptor for each target.
    pub fn in_situation<T>(
        &mut self,
        situation: Situation,
        read: impl FnOnce(&mut Observer) -> T,
    ) -> T {
        self.situation = situation;
        let found = read(self);
        self.situation = Situation::default();
        found
    }

    /// A read that holds up a deadline goes by this context.
    pub fn quickly(&self) -> Context<'_> {
        Context::new(&self.quick, &self.scope, &self.situation)
    }

    pub fn patiently(&self) -> Context<'_> {
        Context::new(&self.patient, &self.scope, &self.situation)
    }

    /// Checks the selectors' values, and returns the warnings about them.
    pub fn resolve(&mut self) -> Result<Vec<Note>, Problem> {
        let mut warnings = Vec::new();
        let query = resolve(&self.patient, &self.scope.query, &mut warnings)?;
        self.scope = Scope::read(&self.patient, query)?;
        selection::resolve_service(&self.patient, &mut self.scope, &mut warnings)?;
        Ok(warnings)
    }

    pub fn search(&mut self) -> Result<(Selection, Vec<Pinned>), Problem> {
        let warnings = self.resolve()?;
        let selected = if self.scope.query.asks_manager && self.scope.query.service().is_none() {
            selection::select_service_of_matches(&self.patient, &mut self.scope, warnings)?
        } else {
            select::select(&self.patiently(), warnings)?
        };
        Ok(self.keep(selected))
    }

    /// Searches once more for the managed service that the first search has found.
    pub fn search_for_service(&mut self) -> Result<(Selection, Vec<Pinned>), Problem> {
        if self.scope.managed.is_none() {
            let message =
                "gracestop run has ended with its command, and no manager is known to start it";
            return Err(Note::new(Code::Unmanaged, message).means(Outcome::Error));
        }
        self.scope.select_only_the_service();
        let selected = select::select(&self.patiently(), Vec::new())?;
        Ok(self.keep(selected))
    }

    /// See `select::select_release`.
    pub fn select_release(&mut self, known: &[Arc<Process>]) -> (Selection, Vec<Pinned>) {
        let selected = select::select_release(&self.patiently(), known);
        self.keep(selected)
    }

    /// Only what holds for the whole command is kept.
    pub fn begin_anew(&mut self) {
        self.descent = None;
        self.supervisions.clear();
        self.watch = None;
        self.service = ServiceTracker::default();
        self.knocks = Knocks::default();
    }

    fn keep(&mut self, selected: Selected) -> (Selection, Vec<Pinned>) {
        self.watch = None;
        self.descent = selected.descent;
        self.supervisions = selected.supervisions;
        (selected.selection, selected.pins)
    }

    pub fn look(&mut self, kind: LookKind) -> (Look, Vec<Pinned>) {
        let context = Context::new(&self.quick, &self.scope, &self.situation);
        look::look(&context, self.descent.as_mut(), kind, self.mark)
    }

    pub fn final_look(&mut self, questions: &FinalQuestions) -> FinalLook {
        final_look(&self.patiently(), &self.supervisions, questions)
    }

    /// This is called before the command of `run` starts.
    pub fn note_inherited_children(&mut self) -> Result<Vec<Pid>, Problem> {
        self.scope.inherited_children = look::own_descendants(&self.patiently())?;
        let children = self.scope.inherited_children.iter();
        Ok(children.map(|child| child.pid).collect())
    }

    /// `signals` has each target's last graceful one. What is not read within `budget` is left out.
    pub fn diagnose(
        &mut self,
        signals: &HashMap<TargetId, Signal>,
        budget: Duration,
    ) -> Vec<(TargetId, Option<Diagnosis>)> {
        let reader = self.quick.with_budget(budget);
        diagnose::diagnose(
            &Context::new(&reader, &self.scope, &self.situation),
            signals,
        )
    }

    /// Counts the requests in flight, and begins to watch the connections.
    pub fn survey(&mut self) -> Option<Survey> {
        let reader = self.quick.with_budget(TIME_FOR_SURVEY);
        let context = Context::new(&reader, &self.scope, &self.situation);
        requests::survey(&context, &mut self.watch)
    }

    /// Takes another reading of the connections, unless that takes longer than `budget`.
    pub fn sample(&mut self, budget: Duration) {
        if let Some(watch) = &mut self.watch {
            watch.sample(&self.quick.with_budget(budget));
        }
    }

    pub fn count_cuts(&mut self) -> Option<Cuts> {
        self.watch.take()?.finish(&self.patient)
    }

    pub fn look_at_service(&mut self, readiness: &Readiness) -> ServiceLook {
        self.situation.is_about_release = self.situation.launched.is_some();
        let context = Context::new(&self.quick, &self.scope, &self.situation);
        self.service.look(&context, readiness)
    }

    /// Whether each of these listeners has accepted a connection of gracestop's.
    pub fn knock(&mut self, listeners: &[Socket]) -> Vec<(Socket, Fact<bool>)> {
        self.knocks.poll(&self.quick, listeners)
    }
}
