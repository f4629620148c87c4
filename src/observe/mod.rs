//! Reads the system through `os`, and decides nothing. Nothing here signals or prints, and every fact
//! comes through a `Reader`. Each read gets its `Context` from the `Observer`.

pub mod as_started;
mod births;
mod context;
pub mod diagnose;
mod lineage;

pub mod managers;
pub mod net;
mod observer;
mod pinned;
pub mod ready;
mod select;
mod spare;
pub mod track;

pub use births::Moment;
pub use context::{LOOK_READ_TIMEOUT, Situation};
pub use observer::Observer;
pub use pinned::Pinned;
