//! `gracestop wait`, and the checks of readiness.

mod readiness;
mod ready_log;
