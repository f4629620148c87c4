//! `gracestop wait`, which sends nothing.

use crate::{
    observe::Observer,
    phases::{ready, select, settle::settle, stop},
    runtime::{CutShort, Runtime},
};
use std::time::Duration;

pub fn until_gone(rt: &mut Runtime, timeout: Duration) -> Result<(), CutShort> {
    select::targets(rt)?;
    if rt.targets().is_empty() {
        return Ok(());
    }
    stop::by_waiting(rt, timeout)?;
    settle(rt)
}

pub fn until_ready(rt: &mut Runtime) -> Result<(), CutShort> {
    for warning in rt.require(Observer::resolve)? {
        rt.warn(warning);
    }
    ready::await_ready(rt)
}
