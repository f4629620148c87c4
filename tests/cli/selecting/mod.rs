//! Which processes are targets, and which are spared.

mod explain;
mod hints;
mod origins;
mod pidfiles;
mod ports;
mod selectors;
mod sparing;
mod unix;
