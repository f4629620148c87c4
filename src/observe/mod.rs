//! Reads the system through `os`, and decides nothing. Nothing here signals or prints, and every fact
//! comes through a `Reader`.

pub mod births;
pub mod diagnose;
pub mod lineage;
pub mod managers;
pub mod net;
pub mod pinned;
pub mod ready;
pub mod scope;
pub mod select;
pub mod spare;
pub mod track;
