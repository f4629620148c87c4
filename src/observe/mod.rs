//! Reads the system through `os`, and decides nothing. Nothing here signals or prints, and every fact
//! comes through a `Reader`. `observer.rs` has the way in.

mod births;
mod context;
mod diagnose;
mod lineage;

mod managers;
mod net;
mod observer;
mod pinned;
mod ready;
mod select;
mod spare;
mod track;

pub use births::Moment;
pub use context::Situation;
pub use observer::{LOOK_READ_TIMEOUT, Observer, is_for_its_manager};
pub use pinned::Pinned;
