//! A whole command: the request becomes a job, its verb runs it, and the report tells of it.

use crate::{
    cli::{self, Order, Request},
    job::{Job, Notice},
    model::{Code, Exit, Note, Outcome, Output, Query},
    observe::managers::selection::is_for_its_manager,
    os::{
        self, Host, Reader,
        console::{self, Console, StatusLine, StatusStyle},
        terminal, users,
    },
    report::Report,
    runtime::{Progress, Runtime},
    verbs,
};
use std::{
    io,
    process::ExitCode,
    time::{Duration, Instant},
};

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    if let Some(result) = os::run_if_editor() {
        return u8::from(result.is_err()).into();
    }
    let exit = match cli::parse(std::env::args_os().collect()) {
        Request::Job(orders) => perform(choose(*orders)),
        Request::Help(help) => exit_after(console::ignore_closed_pipe(help.print())),
        Request::Completions(script) => exit_after(console::write_stdout(script.as_bytes())),
        Request::WrongUsage { message, code } => {
            console::write_stderr(&message);
            Exit::Code(code)
        }
    };
    if let Exit::Signal(signal) = exit {
        os::die_of(signal);
    }
    exit.code().into()
}

fn exit_after(written: io::Result<()>) -> Exit {
    if let Err(error) = written {
        console::write_stderr(&format!(
            "gracestop: error: cannot write to stdout: {error}\n"
        ));
        return Exit::Code(Outcome::Error.code());
    }
    Exit::Code(0)
}

/// The first order stands, unless no manager runs the matches and there is a second.
fn choose((first, second): (Order, Option<Order>)) -> Order {
    let (_, query, _) = &first;
    // If the processes cannot be read, either job says so.
    let is_managed = |system| is_for_its_manager(&Reader::new(system), query) == Ok(true);
    match second {
        Some(by_itself) if !os::open().is_ok_and(is_managed) => by_itself,
        _ => first,
    }
}

fn perform((plan, query, output): Order) -> Exit {
    let mut job = Job::new(plan, &query);
    let mut screen = Screen::new(output, query.clone());
    if let Err(error) = run(&mut job, query, &mut screen) {
        screen.fail(&mut job, Code::System, format!("{error:#}"));
    }
    screen.finish(&mut job)
}

/// Fails only before the job has begun.
fn run(job: &mut Job, query: Query, screen: &mut Screen) -> anyhow::Result<()> {
    let procs = os::open()?;
    if job.plan.is_restart() {
        os::hide_arguments_of_restart();
    }
    let mut host = if job.plan.is_run() {
        Host::for_supervising(screen.began)?
    } else {
        Host::for_selecting(screen.began)?
    };
    verbs::perform(Runtime::new(
        job,
        &mut host,
        screen,
        Reader::new(procs),
        query,
    ));
    Ok(())
}

/// Puts a job's report on the standard streams.
struct Screen {
    output: Output,
    query: Query,
    colour: bool,
    began: Instant,
    console: Console,
    user_names: users::Names,
}

impl Screen {
    fn new(output: Output, query: Query) -> Screen {
        let style = if output.live && terminal::can_redraw() {
            StatusStyle::Live
        } else {
            StatusStyle::Heartbeat
        };
        Screen {
            output,
            query,
            colour: terminal::can_colour(),
            began: Instant::now(),
            console: Console::new(style),
            user_names: users::Names::default(),
        }
    }

    fn render<T>(&self, job: &Job, part: impl FnOnce(&Report) -> T) -> T {
        part(&Report {
            job,
            query: &self.query,
            output: self.output,
            colour: self.colour,
            user_name: &|uid| self.user_names.of(uid),
        })
    }

    fn fail(&self, job: &mut Job, code: Code, message: String) {
        let problem = Note::new(code, message).means(Outcome::Error);
        job.out.now = self.began.elapsed();
        job.out.journal.problems.push(problem);
    }

    /// Says how the job ended, writes its result, and returns the way to exit.
    fn finish(mut self, job: &mut Job) -> Exit {
        let verdict = job.verdict();
        self.console.set_status(None);
        self.console
            .write(self.render(job, |report| report.summary(&verdict)));
        self.console.close();

        let result = self.render(job, |report| {
            report.result(&verdict, terminal::width(io::stdout()))
        });
        if job.journal().interruption.is_some() {
            // Whoever interrupts does not want to wait for a stalled reader.
            console::write_stdout_unless_stalled(result);
        } else if let Err(error) = console::write_stdout(result.as_bytes()) {
            self.fail(
                job,
                Code::Output,
                format!("cannot write the result: {error}"),
            );
            let verdict = job.verdict();
            self.console
                .write(self.render(job, |report| report.conclusion(&verdict)));
            self.console.close();
            return verdict.exit;
        }
        verdict.exit
    }
}

impl Progress for Screen {
    fn notice(&mut self, job: &Job, notice: &Notice) {
        match notice {
            Notice::Question => {
                self.console.flush(console::STALL);
                console::write_question(&self.render(job, |report| {
                    report.notice(notice, || terminal::width(io::stdin()))
                }));
            }
            _ => self.console.write(self.render(job, |report| {
                report.notice(notice, || terminal::width(io::stderr()))
            })),
        }
        if let Notice::HookStarts(_) | Notice::StopCmdStarts = notice {
            // The hook writes to stderr too, and should come after this line.
            self.console.set_status(None);
            self.console.flush(Duration::from_millis(20));
        }
    }

    fn idle(&mut self, job: &Job, has_hook: bool) {
        // A line that is redrawn would garble what the hook writes.
        if has_hook && self.console.redraws() {
            return self.console.set_status(None);
        }
        let status = self.render(job, |report| report.status());
        let status = status.map(|(text, countdown)| StatusLine {
            text,
            countdown: countdown.map(|(what_follows, ends)| (what_follows, self.began + ends)),
        });
        self.console.set_status(status);
    }
}
