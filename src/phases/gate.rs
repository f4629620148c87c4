//! Making the gate. A drain can do without one, and a hold cannot.

use crate::{
    job::Notice,
    model::Gate,
    observe::net::gate,
    runtime::{CutShort, Runtime},
};

/// Finds out where the gate would stand, and whether it could be made.
pub fn rehearse(rt: &mut Runtime) -> Result<(), CutShort> {
    let Some(gate) = plan(rt)? else {
        return Ok(());
    };
    if let Err(cause) = rt.control.firewall().rehearse_gate(&gate) {
        rt.job.gate.note_refusal(&cause, &mut rt.job.out);
    }
    rt.go_on()
}

/// The gate is planned anew, since the listeners may have changed.
pub fn close(rt: &mut Runtime) -> Result<(), CutShort> {
    let Some(gate) = plan(rt)? else {
        return Ok(());
    };
    match rt.control.firewall().set_gate(&gate) {
        Ok(()) => {
            let now = rt.now();
            rt.job.gate.note_closed(now);
            rt.announce(Notice::Gated);
        }
        Err(cause) => rt.job.gate.note_refusal(&cause, &mut rt.job.out),
    }
    rt.go_on()
}

/// `None` if no gate is wanted, or if it has no place.
fn plan(rt: &mut Runtime) -> Result<Option<Gate>, CutShort> {
    if !rt.job.gate.is_wanted() || rt.targets().is_empty() {
        return Ok(None);
    }
    let earlier = rt.job.gate.plan.places.clone();
    let plan = rt.read(move |it| gate::plan(&it.patiently(), &earlier))?;
    rt.job.gate.note_plan(plan, &mut rt.job.out);
    rt.go_on()?;
    Ok(rt.job.gate.planned())
}
