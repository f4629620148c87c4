//! Everything that can be read about the system, with a trait for each subject. A read may stall, so
//! it goes through a `Reader`. Where a default says "unsupported" or knows nothing, only Linux has the
//! answer.

pub mod files;
pub mod managers;
pub mod net;
pub mod procs;

pub trait System:
    procs::Procs + net::Net + files::Files + managers::Managers + Send + Sync
{
}
