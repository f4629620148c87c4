//! The real verbs, runtime and selection, on the invented machine.

mod checks;
mod clients;
mod managers;
mod overlaps;
mod pairs;
mod properties;
mod restarts;
mod rollbacks;
mod runners;
mod scenarios;
mod scripts;
mod timing;

use crate::{
    job::{Countdown, Job, Notice, Verdict, Waiting},
    model::{Pid, Plan, Purpose, Query, Run, Selector, Signal, Stop, Stopping},
    os::{
        Reader,
        fake::{Fake, FakeProcess, Machine},
    },
    runtime::{Progress, Runtime},
};
use std::{sync::Arc, time::Duration};

/// A command that has ended, and the machine as it left it.
struct Ended {
    job: Job,
    verdict: Verdict,
    machine: Machine,
    log: Log,
}

impl Ended {
    /// What has happened, for the message of a property that fails.
    fn story(&self) -> String {
        let Machine {
            now,
            injection,
            sent,
            line,
            ..
        } = &self.machine;
        let life = |(pid, it): (Pid, &FakeProcess)| format!("{pid} {} {:?}", it.line, it.exit);
        let lives = Vec::from_iter(self.machine.all().map(life));
        let jobs = [Some(&self.job), self.job.second_try.as_deref()]
            .into_iter()
            .flatten();
        let ends = Vec::from_iter(
            jobs.map(|it| (it.verdict().outcome, it.verdict().error, &it.ready.end)),
        );
        format!(
            "at {now:?}: {ends:?}\n{injection:?}\n{sent:?}\n{:?}\n{lives:?}",
            line.done
        )
    }
}

#[derive(Default)]
struct Log {
    /// The steps that have an end.
    steps: Vec<(Signal, Countdown)>,
    /// For each line about a signal, how many targets it stands for.
    lines: Vec<usize>,
    sleeps: usize,
    /// When the drain had to end, and when the first signal of a step went out.
    drain: Option<Duration>,
    first_step: Option<Duration>,
}

struct Watcher<F> {
    fake: Fake,
    log: Log,
    before_sleep: F,
}

impl<F: FnMut(&Job, &mut Machine)> Progress for Watcher<F> {
    fn notice(&mut self, job: &Job, notice: &Notice) {
        if let Notice::Draining(limit) = notice {
            self.log.drain = Some(job.elapsed() + *limit);
        }
        if let Notice::Sent(signal, to, countdown) = notice {
            self.log.first_step = self.log.first_step.or(countdown.map(|_| job.elapsed()));
            self.log.lines.push(to.len());
            self.log
                .steps
                .extend(countdown.map(|countdown| (*signal, countdown)));
        }
    }

    fn idle(&mut self, job: &Job, _: bool) {
        self.log.sleeps += 1;
        assert!(
            self.log.sleeps < 20_000,
            "the loop spins in {} at {:?}",
            describe_wait(job),
            job.elapsed()
        );
        (self.before_sleep)(job, &mut self.fake.machine());
    }
}

fn perform(machine: Machine, plan: Plan, query: Query) -> Ended {
    perform_with(machine, plan, query, |_, _| {})
}

/// `before_sleep` may change the machine each time the loop is about to sleep.
fn perform_with(
    machine: Machine,
    plan: Plan,
    mut query: Query,
    before_sleep: impl FnMut(&Job, &mut Machine),
) -> Ended {
    if plan.is_run() {
        query.purpose = Purpose::Run;
    }
    let mut fake = Fake::new(machine);
    let reader = Reader::unguarded(Arc::new(fake.clone()));
    let mut job = Job::new(plan, &query);
    let mut watcher = Watcher {
        fake: fake.clone(),
        log: Log::default(),
        before_sleep,
    };
    super::perform(Runtime::new(
        &mut job,
        &mut fake,
        &mut watcher,
        reader,
        query,
    ));
    let machine = fake.machine().clone();
    Ended {
        verdict: job.verdict(),
        job,
        machine,
        log: watcher.log,
    }
}

/// What the loop waits for, and how far the verb has come.
fn describe_wait(job: &Job) -> String {
    let waiting = format!("{:?}", job.waiting);
    let waiting = waiting.split('(').next().unwrap();
    let progress = [
        ("searching", job.targets().is_empty()),
        (
            "planned",
            job.overlap.plan.is_some() || job.gate.planned().is_some(),
        ),
        ("gone", !job.targets().is_empty() && job.tracker.is_closed),
        ("overlapping", job.is_overlapping()),
        ("back", job.overlap.has_gone_back),
        ("checking", job.ready.checks.current.is_some()),
        (
            "soaking",
            job.ready.steady_at().is_some() && job.ready.end.is_none(),
        ),
    ];
    let last = progress.iter().rfind(|(_, holds)| *holds);
    format!("{waiting}/{}", last.map_or("selected", |(name, _)| name))
}

fn stopping(schedule: &str) -> Stopping {
    Stopping {
        schedule: schedule.parse().unwrap(),
        hook_timeout: millis(2000),
        poll_interval: millis(1000),
        ..Stopping::default()
    }
}

fn stop_plan(stopping: Stopping, settle: Option<Duration>) -> Plan {
    Plan::Stop(Stop {
        stopping,
        settle,
        ..Stop::default()
    })
}

fn plan(schedule: &str) -> Plan {
    stop_plan(stopping(schedule), None)
}

fn run_plan(stopping: Stopping, limit: Duration) -> Plan {
    Plan::Run(Run {
        stopping,
        limit,
        ..Run::default()
    })
}

fn wait_plan(timeout: Duration) -> Plan {
    Plan::Wait {
        timeout,
        poll_interval: millis(1000),
    }
}

fn named_shop() -> Query {
    Query {
        selectors: vec![Selector::Names(vec!["shop".into()])],
        children: true,
        ..Query::default()
    }
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn pid(number: usize) -> Pid {
    Pid::new(number).unwrap()
}
