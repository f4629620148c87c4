//! One file for each verb. A verb calls phases in order, and reads from top to bottom.

mod list;
mod overlap;
mod restart;
mod run;
mod stop;
#[cfg(test)]
mod tests;
mod wait;

use crate::{model::Plan, runtime::Runtime};

/// Returns when the command is over. The job then has all that its verdict needs.
pub fn perform(mut runtime: Runtime) {
    let rt = &mut runtime;
    // The job also knows whether the verb was cut short, and why.
    let _ = match rt.job.plan.clone() {
        Plan::List { explain } => list::list(rt, explain),
        Plan::Wait { timeout, .. } => wait::until_gone(rt, timeout),
        Plan::WaitUntilReady(_) => wait::until_ready(rt),
        Plan::Stop(plan) => stop::stop(rt, &plan),
        Plan::Restart(plan) => restart::restart(rt, &plan),
        Plan::Run(plan) => run::run(rt, &plan),
    };
    runtime.finish();
}
